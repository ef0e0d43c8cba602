//! Plans one Router: chooses the spec that serves, publishes its routing, and writes its status.

use fairlead_api::tenant_cluster::{ACCEPTED, Balancing, DOMAIN, RESOLVED_REFS, Router, RouterSpec, RouterStatus};
use fairlead_dtab::router;
use fairlead_dtab::router::{Age, ROUTER, Resolution, Routing};
use fairlead_proto::Reason;
use fairlead_proto::upstream::Algorithm;
use fairlead_runtime::{Key, Write};
use serde_json::json;

use super::status;
use crate::annotations::Guard;
use crate::backend::{Client, grants};
use crate::cache::{Service, Source, Watched};
use crate::checks::conditions as failing;
use crate::engine::{Fact, Job, JobContext};
use crate::notice::Notice;

pub(super) const JOB: Job = Job::new("router", run);
/// What the agent keeps of a Router.
#[derive(PartialEq)]
pub(super) struct Stored {
    generation: Option<i64>,
    pub guard: Guard,
    spec: RouterSpec,
    status: Option<RouterStatus>,
}

impl Watched for Stored {
    const SOURCE: Source = Source::custom(DOMAIN, "Router", "routers", &["v1alpha1"]);
    type Wire = Router;

    fn of(router: Router) -> Self {
        let guard = Guard::of_object(&router.metadata);
        Self { generation: router.metadata.generation, guard, spec: router.spec, status: router.status }
    }

    /// Routes ask only whether a Router exists, and for its guard. The rest reaches them as a fact.
    fn differs_for_readers(&self, old: &Self) -> bool {
        self.guard != old.guard
    }
}

/// The routing of a readable Router, published under its key. `None`: no spec of the Router has been accepted.
#[derive(PartialEq)]
pub(super) struct Published(pub Option<(Client, Routing)>);

impl Fact for Published {}

fn run(cx: &JobContext, key: &Key) {
    let unreadable = cx.unreadable::<Stored>(key);
    if let Some((uid, cause)) = unreadable
        && let Some(target) = cx.target::<Stored>(key)
    {
        let message = format!("The agent cannot read this Router, and keeps its routes as they are: {cause}.");
        cx.out.event_once(&target, uid, &Notice::warning(Reason::Unreadable, message));
    }
    let Some(router) = cx.get::<Stored>(key) else { return };
    let before = router.status.clone().unwrap_or_default();
    if let Some(target) = cx.target::<Stored>(key) {
        failing::report(cx, &target, &before.conditions);
        router.guard.faults.iter().for_each(|fault| cx.out.event_once(&target, &router.revision.uid, fault));
    }

    let (serving, refusal) = match Resolution::of(cx, key, &router.spec, None) {
        Ok(resolution) => (Some((&router.spec, resolution)), None),
        Err(refusal) => (
            before.serving.as_ref().and_then(|spec| Some((spec, Resolution::fitted(cx, key, spec).ok()?))),
            Some(refusal),
        ),
    };
    let (spec, served) = serving.unzip();

    let verdicts = [
        (ACCEPTED, status::accepted(refusal, spec == Some(&router.spec), served.as_ref())),
        (RESOLVED_REFS, status::resolved(cx, key, served.as_ref())),
    ];
    let conditions = verdicts.map(|(kind, it)| it.condition(kind, &before.conditions, router.generation, cx.now()));
    let after = RouterStatus {
        conditions: conditions.into(),
        bound_names: served.as_ref().map_or(0, |served| served.compiled.bound_names as u32),
        unbound_rules: served.as_ref().map(status::unbound_rules).unwrap_or_default(),
        serving: spec.or(before.serving.as_ref()).cloned(),
    };
    let routing = served.zip(spec).map(|(Resolution { routing, .. }, spec)| (client(spec, &routing), routing));
    cx.out.publish(key, Published(routing));
    if after != before && unreadable.is_none() {
        cx.out.write(Write::replace::<Router>(key, &router.revision, vec![("/status", json!(after))]).to_status());
    }
}

fn client(spec: &RouterSpec, routing: &Routing) -> Client {
    Client {
        node_local: spec.node_local == Some(true),
        algorithm: match spec.load_balancer {
            None | Some(Balancing::LeastRequest) => None,
            Some(Balancing::RoundRobin) => Some(Algorithm::RoundRobin),
            Some(Balancing::ConsistentHash) => Some(Algorithm::SourceHash),
        },
        hash_header: routing.hash_header.clone(),
        retry_budget: spec.retry_budget_percent,
        max_concurrent_requests: spec.max_concurrent_requests.unwrap_or(0),
    }
}

impl router::Cluster for JobContext<'_> {
    fn service(&self, key: &Key) -> Option<router::Service<'_>> {
        self.get::<Service>(key).map(|service| view(service))
    }

    fn services(&self, namespace: &str) -> Vec<(&Key, router::Service<'_>)> {
        self.list::<Service>(namespace).into_iter().map(|(key, service)| (key, view(service))).collect()
    }

    /// Untracked, since the search that asks for this is too costly to repeat for a change to any Service.
    fn ages(&self) -> Vec<Age> {
        self.untracked().list::<Service>("").map(|(key, service)| (service.created, key.clone())).collect()
    }

    fn is_granted(&self, namespace: &str, service: &Key) -> bool {
        grants::permits(self, ROUTER, namespace, ("", "Service"), service)
    }
}

fn view(service: &Service) -> router::Service<'_> {
    router::Service { created: service.created, companion_of: service.companion_of.as_deref(), spec: &service.spec }
}
