//! Serves Ingresses: one load balancer for the tenant, and one Route for each Ingress.
//!
//! ```text
//! Ingress ─▶ annotations, paths ─▶ rules ─▶ Route
//!    ▲  └──▶ certificates ─▶ balancer ─▶ LoadBalancer
//!    └──────── addresses ───────┘
//! ```

mod access;
mod annotations;
mod balancer;
mod certificates;
mod conflict;
mod objects;
mod paths;
mod rules;

use std::net::IpAddr;
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Attachment, Kind, Origin, Route, Rule, names, validate};
use fairlead_runtime::uninstall::Found;
use fairlead_runtime::{Entry, Key, Target, Write};
use k8s_openapi::api::networking::v1 as networking;
use serde::Deserialize;
use serde_json::json;

use self::annotations::Behaviour;
use self::objects::{Class, Ingress};
use crate::catalog::Answer;
use crate::cluster::Watched;
use crate::notice::Notice;
use crate::options::Options;
use crate::planning::{Job, Pass, Registry};

const JOB: Job = Job::new("ingress", plan);
/// How long another controller's address stays in an Ingress of ours. It bounds the writes of a fight over the status.
const FOREIGN_ADDRESS_GRACE: Duration = Duration::from_secs(2);

pub(crate) fn register(registry: &mut Registry, options: &Options) {
    if options.policy.ingress {
        registry.watch::<Ingress>();
        registry.watch::<Class>();
        registry.watch_secrets();
        registry.at_start(balancer::JOB.on(&Key::default()));
    }
}

fn plan(pass: &Pass, key: &Key) {
    let (namespace, name) = (key.namespace.to_string(), key.name.to_string());
    let mut origin = Origin { kind: "Ingress".into(), namespace, name, uid: String::new() };
    let id = (Kind::Route, names::route(&origin));
    // Each change to it starts this job, so reading it untracked leaves no trace of one that is gone.
    let Some(store) = pass.untracked().shelf::<Ingress>().map(|shelf| &shelf.store) else { return };
    if store.unreadable(key).is_some() {
        pass.hold(id);
        return pass.wait();
    }
    let Some(ingress) = store.get(key) else { return };
    if ingress.deleting || !is_ours(pass, ingress) {
        if ingress.shows_ours {
            pass.write(status(key, ingress, &[]));
        }
        return;
    }
    origin.uid = ingress.stamp.uid.to_string();

    let mut notices = Vec::new();
    let behaviour = Behaviour::read(&ingress.annotations, &mut notices);
    let secure_hosts = certificates::ask(pass, key, ingress);
    let (rules, destinations) = rules::build(pass, key, ingress, &behaviour, &secure_hosts, &mut notices);
    let attachment = |port| Attachment { load_balancer: balancer::id(pass).1, port, ..Default::default() };
    let route = Route {
        origin: Some(origin),
        created: ingress.created.unsigned_abs(),
        attachments: [balancer::HTTP, balancer::HTTPS].map(attachment).into(),
        rules,
        destinations,
        ..Default::default()
    };
    match sendable(route, behaviour.is_guarded(), &mut notices) {
        Some(route) => {
            let digest = pass.describe(id.clone(), Object::Route(route), ingress.created, Vec::new());
            notices.extend(pass.answer(&id).filter(|answer| answer.describes(digest)).and_then(objection));
        }
        None => pass.hold(id),
    }

    let front = balancer::join(pass, if ingress.shows_ours { &ingress.shown } else { &[] });
    notices.extend(front.and_then(|front| front.trouble.clone()));
    if let Some(addresses) = front.and_then(|front| front.addresses.as_ref()).filter(|new| **new != ingress.shown) {
        let free = ingress.shows_ours || ingress.shown.is_empty();
        if free || (!addresses.is_empty() && pass.has_lasted("foreign address", FOREIGN_ADDRESS_GRACE)) {
            pass.write(status(key, ingress, addresses));
        }
    }
    let target = Target::of::<networking::Ingress>(key);
    notices.iter().for_each(|notice| pass.tell(&target, &ingress.stamp.uid, notice));
}

/// Takes our addresses out of an Ingress, when the agent leaves for good.
pub(crate) fn purge(found: &Found) -> Option<Write> {
    let ingress = Ingress::of(networking::Ingress::deserialize(&found.object).ok()?);
    ingress.shows_ours.then(|| found.set("/status/loadBalancer", json!({})))
}

fn is_ours(pass: &Pass, ingress: &Ingress) -> bool {
    match &ingress.class {
        Some(name) => pass.get::<Class>(&Key::cluster(&**name)).is_some_and(|class| class.ours),
        None => pass.list::<Class>("").iter().any(|(_, class)| class.ours && class.default),
    }
}

/// The route, if the hub will take it. `None` keeps the last version, which must not outlive a new restriction.
fn sendable(route: Route, guarded: bool, notices: &mut Vec<Notice>) -> Option<Route> {
    let Err(cause) = validate::route(&route) else { return Some(route) };
    let close = |rule: Rule| {
        let Rule { matches, fallback, hostname, single_label, .. } = rule;
        Rule { matches, fallback, hostname, single_label, status: access::FORBIDDEN, ..Default::default() }
    };
    let mut closed = Route { rules: route.rules.into_iter().map(close).collect(), destinations: Vec::new(), ..route };
    while guarded && !closed.rules.is_empty() && validate::route(&closed).is_err() {
        closed.rules.truncate(closed.rules.len() / 2);
    }
    let outcome = if guarded { "it is closed" } else { "its last good version serves" };
    let message = format!("The hub would refuse this Ingress: {cause}. Split it up. Until then {outcome}.");
    notices.push(Notice::warning("InvalidIngress", message));
    guarded.then_some(closed)
}

/// What the hub cannot honour.
fn objection(answer: &Answer) -> Option<Notice> {
    match answer {
        Answer::Refusal(refusal) => Some(Notice::warning(&refusal.reason, &refusal.message)),
        Answer::Status(status) => {
            let failed = status.conditions.iter().find(|found| found.r#type == "Accepted" && !found.holds)?;
            Some(Notice::warning(&failed.reason, &failed.message))
        }
    }
}

fn status(key: &Key, ingress: &Entry<Ingress>, addresses: &[String]) -> Write {
    let entry = |address: &String| match address.parse::<IpAddr>() {
        Ok(_) => json!({"ip": address}),
        Err(_) => json!({"hostname": address}),
    };
    let shown = json!({"ingress": addresses.iter().map(entry).collect::<Vec<_>>()});
    Write::replace::<networking::Ingress>(key, &ingress.stamp, vec![("/status/loadBalancer", shown)]).to_status()
}
