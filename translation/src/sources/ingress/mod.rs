//! Serves Ingresses: one Route for each Ingress, on the load balancer of its class.
//!
//! ```text
//! Ingress ─▶ annotations ─▶ hosts ─▶ effects, paths, https ─▶ rules ─▶ forwarding ─▶ Route
//!    ▲  └──▶ certificates ─────────▶ balancer ─▶ LoadBalancer
//!    └─ address ◀── balancer_status ◀──┘  ▲
//! IngressClass ─▶ classes ────────────────┘
//! ```

mod access;
mod address;
mod annotations;
mod backends;
mod balancer;
mod balancer_status;
mod canary;
mod certificates;
mod classes;
mod conflict;
mod default_certificate;
mod effects;
mod forwarding;
mod hosts;
mod https;
mod issued;
mod objects;
mod own_urls;
mod passthrough;
mod paths;
mod rules;
mod snippets;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use fairlead_api::tenant_cluster::ACCEPTED;
use fairlead_proto::put::Object;
use fairlead_proto::{Attachment, Kind, Reason, Route, names, validate};
use fairlead_runtime::uninstall::Found;
use fairlead_runtime::{Key, ObjectRef, Write};
use k8s_openapi::api::networking::v1 as networking;
use serde::Deserialize;
use serde_json::json;

use self::annotations::Behaviour;
pub use self::annotations::{ANNOTATIONS, Annotation, Support};
use self::classes::{Balancer, Classes, Membership};
use self::conflict::Claim;
use self::https::SecureHosts;
use self::issued::Issued;
use self::objects::{Class, Ingress};
use self::rules::Built;
use crate::cache::Watched;
use crate::catalog::Answer;
use crate::checks::near_miss;
use crate::engine::{Job, JobContext, Reader, Registry};
use crate::notice::{Notice, condition};
use crate::policies::{OwnUrls, Owner};
use crate::{catalog, engine, hub_names, transport};

const JOB: Job = Job::new("ingress", plan);
/// How long that may take before it is told.
const PENDING_GRACE: Duration = Duration::from_secs(10);

/// An Ingress that is being planned, and where it is served.
#[derive(Clone, Copy)]
struct Site<'s, 'a> {
    cx: &'s JobContext<'a>,
    key: &'s Key,
    ingress: &'s Ingress,
    balancer: &'s Balancer,
    behaviour: &'s Behaviour,
}

impl<'a> Site<'_, 'a> {
    fn claim(&self) -> Claim {
        Claim {
            empty: false,
            is_issued: false,
            created: self.ingress.created,
            ingress: self.key.clone(),
            certificate: None,
        }
    }

    fn owner<'o>(&'o self, own_urls: OwnUrls<'o>) -> Owner<'o, 'a> {
        Owner { cx: self.cx, kind: "Ingress", key: self.key, route: "-", own_urls, name_of: annotations::name_of }
    }
}

pub(crate) fn register(registry: &mut Registry) {
    registry.for_each::<Ingress>(JOB);
    registry.for_each::<Class>(balancer::CLASS_JOB);
    registry.watch_contents();
    registry.at_start(balancer::SHARED_JOB.on(&Key::default()));
}

fn plan(cx: &JobContext, key: &Key) {
    let mut origin = engine::origin("Ingress", key, "");
    let id = (Kind::Route, names::route(&origin));
    if cx.unreadable::<Ingress>(key).is_some() {
        cx.out.keep_last(id);
        return cx.out.mark_incomplete();
    }
    let Some(ingress) = cx.get::<Ingress>(key) else { return };
    let (target, classes) = (ObjectRef::of::<networking::Ingress>(key), Classes::list(cx));
    let class = match classes.of(ingress) {
        Some(Ok(class)) if !ingress.deleting => class,
        class => {
            if ingress.shows_ours && !matches!(&class, Some(Ok(class)) if !class.writes_status) {
                cx.out.write(address::status(key, ingress, &[]));
            }
            let is_unknown = |name: &&str| !ingress.deleting && cx.get::<Class>(&Key::cluster(*name)).is_none();
            if let Some(Err(notice)) = class {
                cx.out.event_once(&target, &ingress.revision.uid, &notice);
            } else if let Some(named) = ingress.class.as_deref().filter(is_unknown) {
                near_miss::class(cx, &target, &ingress.revision.uid, "IngressClass", named, classes.names());
            }
            return;
        }
    };
    if ingress.shows_ours {
        transport::note_served(cx);
    }
    origin.uid = ingress.revision.uid.to_string();
    let balancer = class.balancer.clone();

    let mut notices = Vec::new();
    let behaviour = Behaviour::read(key, ingress, &mut notices);
    let site = Site { cx, key, ingress, balancer: &balancer, behaviour: &behaviour };
    let hosts = hosts::settle(&site, &mut notices);
    let issued = Issued::of(&site, &hosts, &mut notices);
    // A canary's host has the TLS of its main Ingress.
    let own =
        if behaviour.canary.is_none() { certificates::secure_hosts(ingress, &hosts, &issued) } else { Vec::new() };
    let secure = SecureHosts::announce(cx, key, &balancer, own);
    let built = match behaviour.canary {
        Some(_) => {
            notices.extend(canary::report(&site, hosts.iter().filter(|it| it.name == it.written).map(|it| &*it.name)));
            Built::default()
        }
        None => rules::build(&site, &hosts, &secure, &mut notices),
    };
    certificates::ask(&site, &hosts, &secure.own, &issued, &built);
    let attachment = |port| Attachment { load_balancer: balancer.id(cx).1, port, ..Default::default() };
    let passed = |(host, to)| Attachment { hostnames: vec![host], stream: vec![to], ..attachment(balancer::HTTPS) };
    let route = Route {
        origin: Some(origin),
        created: ingress.created.unsigned_abs(),
        attachments: [balancer::HTTP, balancer::HTTPS]
            .map(attachment)
            .into_iter()
            .chain(built.streams.into_iter().map(passed))
            .collect(),
        rules: built.rules,
        destinations: built.destinations,
        stream_source_ranges: built.stream_guard.ranges(),
        // While another controller writes the status, the hosts must go on leading to that controller.
        names: issued.request(behaviour.has_no_records || !class.writes_status),
        ..Default::default()
    };
    let answer = match sendable(route, &class, &mut notices) {
        Some(route) => {
            let digest = cx.out.set_desired(id.clone(), Object::Route(route), ingress.created, Vec::new());
            cx.answer(&id).filter(|answer| answer.describes(digest))
        }
        None => {
            cx.out.keep_last(id);
            None
        }
    };
    notices.extend(answer.and_then(|answer| objection(cx, answer, Notice::warning)));

    let is_secure = !secure.own.is_empty();
    notices.extend_from_slice(address::show(&site, ingress, &class, &issued, is_secure, answer));
    hub_names::report(cx, &target, &ingress.revision.uid, hub_names::statuses(answer));
    let mut told = HashSet::new();
    for notice in notices.iter().filter(|notice| told.insert(&notice.message)) {
        cx.out.event_once(&target, &ingress.revision.uid, notice);
    }
}

/// Whether an Ingress with these annotations is a canary, whose requests are in the Route of its main Ingress.
pub fn is_canary(annotations: &BTreeMap<String, String>) -> bool {
    annotations::is_canary(annotations)
}

/// Takes our addresses out of an Ingress, when the agent leaves for good.
pub(crate) fn purge(found: &Found) -> Option<Write> {
    let ingress = Ingress::of(networking::Ingress::deserialize(&found.object).ok()?);
    ingress.shows_ours.then(|| found.set("/status/loadBalancer", json!({})))
}

/// The route, if the hub will take it. `None` keeps the last version, which must not outlive a new restriction.
fn sendable(route: Route, class: &Membership, notices: &mut Vec<Notice>) -> Option<Route> {
    let Err(cause) = validate::route(&route) else { return Some(route) };
    let closed = catalog::closed(&route, !class.guard.is_open());
    let outcome = if closed.is_some() { "its guarded paths answer 403" } else { "its last good version serves" };
    let message = format!("The hub would refuse this Ingress: {cause}. Split it up. Until then {outcome}.");
    notices.push(Notice::warning(Reason::InvalidIngress, message));
    closed
}

/// Whether the hub has stored an object, and finds nothing that keeps it from being served.
fn is_served(answer: &Answer) -> bool {
    matches!(answer, Answer::Status(status) if status.conditions.iter().all(|condition| condition.holds))
}

/// What the hub cannot honour. `in_part` makes the notice if the hub serves the rest of the object.
fn objection(cx: &Reader, answer: &Answer, in_part: fn(Reason, String) -> Notice) -> Option<Notice> {
    let status = match answer {
        Answer::Refusal(refusal) => return Some(Notice::from(refusal)),
        Answer::Status(status) => status,
    };
    let accepted = condition(status, ACCEPTED)?;
    let (reason, message) = (Reason::parse(&accepted.reason), accepted.message.clone());
    match accepted.holds {
        true => (reason != Reason::Accepted && !message.is_empty()).then(|| in_part(reason, message)),
        false if reason == Reason::Pending && !cx.has_lasted("a pending version", PENDING_GRACE) => None,
        false => Some(Notice::warning(reason, message)),
    }
}
