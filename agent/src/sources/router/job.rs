//! Plans one Router: chooses the spec that serves, publishes its routing, and writes its status.

use std::collections::BTreeSet;

use fairlead_runtime::{Key, Write};
use serde_json::json;

use super::config::Config;
use super::definition::{Router, RouterSpec, RouterStatus};
use super::directory::{Age, Services};
use super::routing::Routing;
use super::{GROUP, KIND, Refusal, status};
use crate::annotations::guard::Guard;
use crate::cache::{Part, Source, Watched};
use crate::checks::conditions as failing;
use crate::dtab::{Compiled, Table};
use crate::engine::{Fact, Job, Pass};
use crate::notice::Notice;

/// What the agent keeps of a Router.
#[derive(PartialEq)]
pub(super) struct Stored {
    generation: Option<i64>,
    pub guard: Guard,
    spec: RouterSpec,
    status: Option<RouterStatus>,
}

impl Watched for Stored {
    const SOURCE: Source =
        Source { group: GROUP, kind: KIND, plural: "routers", versions: &["v1alpha1"], custom: true, part: Part::All };
    const JOB: Option<Job> = Some(Job::new("router", run));
    type Wire = Router;

    fn of(router: Router) -> Self {
        let guard = Guard::of_object(&router.metadata);
        Self { generation: router.metadata.generation, guard, spec: router.spec, status: router.status }
    }

    /// Routes ask only whether it exists, and for its guard. The rest reaches them as a fact.
    fn differs_for_readers(&self, old: &Self) -> bool {
        self.guard != old.guard
    }
}

/// Published under the key of every readable Router. `None`: no spec of it has been accepted.
#[derive(PartialEq)]
pub(super) struct Published(pub Option<Routing>);

impl Fact for Published {}

/// What a serving spec came to.
pub(super) struct Served<'a> {
    pub spec: &'a RouterSpec,
    pub table: Table,
    pub compiled: Compiled,
    /// The namespaces that want a ReferenceGrant.
    pub closed: BTreeSet<String>,
    /// The oldest of the Services for which there is no room.
    pub left_out: Option<Age<'a>>,
}

type Attempt<'a> = Result<(Routing, Served<'a>), Refusal>;

fn run(pass: &Pass, key: &Key) {
    let unreadable = pass.unreadable::<Stored>(key);
    if let Some((uid, cause)) = unreadable
        && let Some(target) = pass.target::<Stored>(key)
    {
        let message = format!("The agent cannot read this Router, and keeps its routes as they are: {cause}.");
        pass.tell(&target, uid, &Notice::warning("Unreadable", message));
    }
    let Some(router) = pass.get::<Stored>(key) else { return };
    let before = router.status.clone().unwrap_or_default();
    if let Some(target) = pass.target::<Stored>(key) {
        failing::report(pass, &target, &before.conditions);
        router.guard.faults.iter().for_each(|fault| pass.tell(&target, &router.revision.uid, fault));
    }

    let (serving, refusal) = match attempt(pass, key, &router.spec, None) {
        Ok(serving) => (Some(serving), None),
        Err(refusal) => {
            let earlier = router.status.as_ref().and_then(|status| status.serving.as_ref());
            (earlier.and_then(|spec| fit(pass, key, spec).ok()), Some(refusal))
        }
    };
    let (routing, served) = serving.unzip();
    pass.publish(key, Published(routing));

    let verdicts = [
        ("Accepted", status::accepted(&router.spec, refusal, served.as_ref())),
        ("ResolvedRefs", status::resolved(pass, key, served.as_ref())),
    ];
    let conditions = verdicts.map(|(kind, it)| it.condition(kind, &before.conditions, router.generation, pass.now()));
    let after = RouterStatus {
        conditions: conditions.into(),
        bound_names: served.as_ref().map_or(0, |served| served.compiled.bound_names as u32),
        unbound_rules: served.as_ref().map(status::unbound_rules).unwrap_or_default(),
        serving: served.map(|served| served.spec.clone()).or_else(|| before.serving.clone()),
    };
    if after != before && unreadable.is_none() {
        pass.write(Write::replace::<Router>(key, &router.revision, vec![("/status", json!(after))]).to_status());
    }
}

fn attempt<'a>(pass: &'a Pass, key: &'a Key, spec: &'a RouterSpec, left_out: Option<Age<'a>>) -> Attempt<'a> {
    let config = Config::of(spec)?;
    let services = Services::new(pass, key, left_out);
    let (routing, compiled) = Routing::of(&config, &services)?;
    Ok((routing, Served { spec, table: config.table, compiled, closed: services.closed.into_inner(), left_out }))
}

/// Serves a spec that was accepted once. If the Services have since outgrown it, the youngest are left out: one Service
/// too many must neither take the others down, nor freeze them with their grants.
pub(super) fn fit<'a>(pass: &'a Pass, key: &'a Key, spec: &'a RouterSpec) -> Attempt<'a> {
    attempt(pass, key, spec, None).or_else(|refusal| {
        // The attempts read every Service that matters. This search is too dear to repeat for a change to any other.
        let services = pass.untracked().services.iter();
        let mut ages: Vec<Age> = services.map(|(key, service)| (service.created, key)).collect();
        ages.sort_unstable();
        let fitting = ages.partition_point(|age| attempt(pass, key, spec, Some(*age)).is_ok());
        attempt(pass, key, spec, Some(ages[fitting.checked_sub(1).ok_or(refusal)?]))
    })
}
