//! Writes a route's status.

use fairlead_proto::Digest;
use fairlead_runtime::conditions::Verdict;
use serde_json::json;

use super::parents::{Binding, NO_MATCHING_PARENT};
use super::rules::UNSUPPORTED_VALUE;
use super::{Attached, Stored, Subject};
use crate::catalog::Answer;
use crate::gateway::conditions::{self, ACCEPTED, Entries, Moment, sentences};
use crate::marks::GATEWAY_CONTROLLER;
use crate::notice::Notice;

const PARENTS: Entries = Entries { list: "parents", reference: "parentRef", room: 32 };
/// The reasons of `Accepted` that are not the hub's.
const OWN_REASONS: [&str; 5] =
    [ACCEPTED, NO_MATCHING_PARENT, "NotAllowedByListeners", "NoMatchingListenerHostname", UNSUPPORTED_VALUE];

/// What holds for a route under all its parents.
#[derive(Default)]
pub(super) struct Outcome {
    /// The version that the hub was sent.
    pub digest: Option<Digest>,
    /// Why none of it does what it says.
    pub refusal: Option<Notice>,
    /// Why parts do not.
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

pub(super) fn write(subject: &Subject, bindings: &[Binding], outcome: &Outcome) {
    let Subject { pass, kind, route, .. } = *subject;
    for binding in bindings.iter().filter(|binding| binding.refusal.is_none() && outcome.refusal.is_none()) {
        for (socket, _) in &binding.sockets {
            pass.publish(&Attached::key(&binding.key, &socket.name), Attached);
        }
    }

    let answer = outcome.digest.and_then(|digest| {
        pass.answer(&super::id(kind, &subject.target.key)).filter(|answer| answer.describes(digest))
    });
    let awaited = outcome.digest.is_some() && answer.is_none();
    let flawless = outcome.faults.is_empty()
        && outcome.unresolved.is_empty()
        && bindings.iter().all(|binding| binding.refusal.is_none());
    // Good news waits for the hub, so that `Accepted` can be relied on and is written once.
    if awaited && flawless {
        return;
    }
    let references: Vec<_> = bindings.iter().map(|binding| json!(binding.reference)).collect();
    let moment = Moment { generation: route.meta.generation, now: pass.now() };
    let status = PARENTS.restate(&route.status(), &references, moment, |index, conditions| {
        let refusal = bindings[index].refusal.as_ref().or(outcome.refusal.as_ref());
        let from_hub = conditions.current(ACCEPTED).is_some_and(|old| !OWN_REASONS.contains(&old.reason.as_str()));
        match refusal {
            Some(refusal) => conditions.set(ACCEPTED, refusal.verdict()),
            None if awaited && from_hub => {}
            None => conditions.set(ACCEPTED, accepted(answer, &outcome.notes)),
        }
        conditions.set_resolved_refs(&outcome.unresolved);
        let partly = conditions::summary(&outcome.faults).filter(|_| refusal.is_none());
        conditions.set("PartiallyInvalid", partly.map(|fault| Verdict::yes(&fault.reason, fault.message)));
    });
    if let Some(status) = status {
        pass.write(conditions::write(subject.target.clone(), subject.stamp, status));
    }
}

fn accepted(answer: Option<&Answer>, notes: &[Notice]) -> Verdict {
    let hub = match answer {
        Some(Answer::Refusal(refusal)) => return Verdict::no(&refusal.reason, &refusal.message),
        Some(Answer::Status(status)) => status.conditions.iter().find(|condition| condition.r#type == ACCEPTED),
        None => None,
    };
    match hub.filter(|hub| hub.reason != ACCEPTED) {
        Some(hub) => Verdict { holds: hub.holds, ..Verdict::yes(&hub.reason, &hub.message) },
        None => Verdict::yes(ACCEPTED, sentences("The route is accepted.", notes)),
    }
}
