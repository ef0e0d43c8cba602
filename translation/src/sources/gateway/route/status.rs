//! Writes a route's status.

use fairlead_api::tenant_cluster::{ACCEPTED, GATEWAY_CONTROLLER, PARTIALLY_INVALID, ROUTE_ACCEPTED};
use fairlead_proto::reasons::Owner;
use fairlead_proto::{Digest, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use serde_json::json;

use super::parents::Binding;
use super::{Attached, PortGrant, RouteContext, Stored};
use crate::catalog::Answer;
use crate::checks::conditions as failing;
use crate::engine::KnownProblem;
use crate::hub_names;
use crate::notice::{Notice, condition};
use crate::sources::gateway::conditions::{Entries, Observation, sentences};
use crate::sources::gateway::{conditions, report};

const PARENTS: Entries = Entries { list: "parents", reference: "parentRef", room: 32 };

/// What holds for a route under all its parents.
#[derive(Default)]
pub(super) struct Outcome {
    /// The version that the hub was sent.
    pub digest: Option<Digest>,
    /// The Gateways at which the route is the oldest TCPRoute or UDPRoute for some port.
    pub ports_at: Vec<Key>,
    /// Why no part of the route does what it says.
    pub refusal: Option<Notice>,
    /// Why some parts of the route do not do what they say.
    pub faults: Vec<Notice>,
    pub unresolved: Vec<Notice>,
    pub notes: Vec<Notice>,
}

/// Whether the status has yet to describe this version of the route.
pub(super) fn lags(route: &Stored) -> bool {
    let status = route.status();
    let ours = || {
        status[PARENTS.list].as_array().into_iter().flatten().filter(|it| it["controllerName"] == GATEWAY_CONTROLLER)
    };
    route.meta.generation.is_some_and(|now| ours().all(|entry| entry["conditions"][0]["observedGeneration"] != now))
}

pub(super) fn write(context: &RouteContext, bindings: &[Binding], outcome: &Outcome) {
    let RouteContext { cx, kind, route, .. } = *context;
    failing::report_route(cx, &context.target, &route.status());
    for binding in bindings.iter().filter(|binding| binding.refusal.is_none() && outcome.refusal.is_none()) {
        // It gets no Event, since the Gateway has one and may have thousands of routes.
        if let Some(cause) = binding.outage() {
            let notice = Notice::warning(Reason::ParentNotServing, format!("{cause} Its status has the cause."));
            cx.out.report(KnownProblem::new(&context.target, &notice));
        }
        for (socket, _) in &binding.sockets {
            cx.out.publish(&Attached::key(&binding.key, &socket.name), Attached);
        }
    }

    let answer = outcome
        .digest
        .and_then(|digest| cx.answer(&super::id(kind, &context.target.key)).filter(|answer| answer.describes(digest)));
    hub_names::report(cx, &context.target, &context.revision.uid, hub_names::statuses(answer));
    let progress = |Binding { parent, .. }: &Binding| match outcome.digest {
        Some(_) => answer.map(|answer| accepted(Some(answer), &outcome.notes)),
        None if outcome.ports_at.contains(&parent.gateway) => {
            carried(context, &parent.gateway).map(|it| if it.holds { accepted(None, &outcome.notes) } else { it })
        }
        None => Some(accepted(None, &outcome.notes)),
    };
    let progress: Vec<_> = bindings.iter().map(progress).collect();
    let flawless = outcome.faults.is_empty()
        && outcome.refusal.is_none()
        && outcome.unresolved.is_empty()
        && bindings.iter().all(|binding| binding.refusal.is_none());
    // Good news waits for the hub, so that `Accepted` can be relied on and is written once.
    if !progress.is_empty() && progress.iter().all(Option::is_none) && flawless {
        return;
    }
    let references: Vec<_> = bindings.iter().map(|binding| json!(binding.reference)).collect();
    let observation = Observation { generation: route.meta.generation, now: cx.now() };
    let status = PARENTS.restate(&route.status(), &references, observation, |index, conditions| {
        let refusal = bindings[index].refusal.as_ref().or(outcome.refusal.as_ref());
        let old_reason = conditions.current(ACCEPTED).map(|old| Reason::parse(&old.reason));
        let from_hub = old_reason.is_some_and(|old| old != Reason::Accepted && old.owner() != Some(Owner::Agent));
        // What held keeps its generation, which shows that the edit is not served yet.
        let held = conditions.get(ACCEPTED).is_some_and(|old| old.status == "True");
        match (refusal, &progress[index]) {
            (Some(refusal), _) => conditions.set(ACCEPTED, refusal.verdict()),
            (None, Some(verdict)) if held && verdict.reason == Reason::Pending => {}
            (None, Some(verdict)) => conditions.set(ACCEPTED, verdict.clone()),
            (None, None) if held || from_hub => {}
            (None, None) => conditions.set(ACCEPTED, Verdict::no(Reason::Pending, "Waiting for the hub to serve it.")),
        }
        conditions.set_resolved_refs(&outcome.unresolved);
        let partly = conditions::summary(&outcome.faults).filter(|_| refusal.is_none());
        conditions.set(PARTIALLY_INVALID, partly.map(|fault| Verdict::yes(fault.reason.clone(), fault.message)));
    });
    if let Some(status) = status {
        cx.out.write(conditions::write(context.target.clone(), context.revision, status));
    }
}

/// Whether the hub serves the ports that a TCPRoute or UDPRoute has at `gateway`. `None` while it has not said.
fn carried(RouteContext { cx, target, route, .. }: &RouteContext, gateway: &Key) -> Option<Verdict> {
    let mut all = cx.facts::<PortGrant>(&PortGrant::key(target));
    let request = &all.find(|it| it.gateway == *gateway && it.generation == route.meta.generation)?.request;
    let verdict = match request.digest {
        Some(_) => report::served(cx, request)?,
        None => request.fault.as_ref()?.verdict(),
    };
    let pending = Verdict::no(Reason::Pending, format!("Its Gateway is not served. {}", verdict.message));
    Some(if verdict.holds { verdict } else { pending })
}

fn accepted(answer: Option<&Answer>, notes: &[Notice]) -> Verdict {
    let hub = match answer {
        Some(Answer::Refusal(refusal)) => return Notice::from(refusal).verdict(),
        Some(Answer::Status(status)) => condition(status, ACCEPTED),
        None => None,
    };
    match hub.filter(|hub| hub.reason != Reason::Accepted) {
        Some(hub) => Verdict { holds: hub.holds, ..Notice::from(hub).verdict() },
        None => Verdict::yes(Reason::Accepted, sentences(ROUTE_ACCEPTED, notes)),
    }
}
