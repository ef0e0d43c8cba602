//! Edits status so that what others wrote stays, and an unchanged verdict changes nothing.

use fairlead_api::tenant_cluster::{GATEWAY_CONTROLLER, PROGRAMMED, RESOLVED_REFS};
use fairlead_proto::Reason;
use fairlead_runtime::conditions::{Verdict, find};
use fairlead_runtime::{Action, ObjectRef, Revision, Write};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::outage;
use crate::notice::Notice;

/// The version of an object that conditions describe, and the time for those that change.
#[derive(Clone, Copy)]
pub(super) struct Observation {
    pub generation: Option<i64>,
    pub now: Timestamp,
}

pub(super) struct Conditions {
    pub list: Vec<Condition>,
    observation: Observation,
}

impl Conditions {
    pub fn new(before: Vec<Condition>, observation: Observation) -> Self {
        Self { list: before, observation }
    }

    pub fn get(&self, kind: &str) -> Option<&Condition> {
        find(&self.list, kind)
    }

    /// The condition, if it is about this version of the object.
    pub fn current(&self, kind: &str) -> Option<&Condition> {
        self.get(kind).filter(|condition| condition.observed_generation == self.observation.generation)
    }

    /// Sets a condition, or removes it.
    pub fn set(&mut self, kind: &str, verdict: impl Into<Option<Verdict>>) {
        let Some(verdict) = verdict.into() else { return self.list.retain(|old| old.type_ != kind) };
        verdict.set(kind, &mut self.list, self.observation.generation, self.observation.now);
    }

    /// Marks `Programmed` as unknown, for as long as the hub is out of reach.
    pub fn mark_unknown(&mut self, outage: &Notice) {
        outage::mark_unknown(&mut self.list, PROGRAMMED, outage, self.observation.generation, self.observation.now);
    }

    pub fn set_resolved_refs(&mut self, unresolved: &[Notice]) {
        let resolved = || Verdict::yes(Reason::ResolvedRefs, "Every reference is resolved.");
        self.set(RESOLVED_REFS, summary(unresolved).map_or_else(resolved, |fault| fault.verdict()));
    }
}

/// One notice with the reason of the first fault, and the messages of all.
pub(super) fn summary(faults: &[Notice]) -> Option<Notice> {
    Some(Notice::warning(faults.first()?.reason.clone(), sentences("", faults)))
}

/// `opening`, and then the message of each notice, once.
pub(super) fn sentences<'a>(opening: &str, notices: impl IntoIterator<Item = &'a Notice>) -> String {
    let mut all = vec![opening];
    for notice in notices {
        if !all.contains(&&*notice.message) {
            all.push(&notice.message);
        }
    }
    all.join(" ").trim().to_owned()
}

/// A list to which several controllers add entries: a route's parents, or a policy's ancestors.
pub(super) struct Entries {
    /// The list's field in the status.
    pub list: &'static str,
    /// The field of an entry that says what it is about.
    pub reference: &'static str,
    /// How many entries the API server takes.
    pub room: usize,
}

/// The list in a policy's status.
pub(super) const ANCESTORS: Entries = Entries { list: "ancestors", reference: "ancestorRef", room: 16 };

impl Entries {
    /// The status with one entry of ours for each of `references`, if that differs from `status`. `edit` gets the
    /// index of a reference and its conditions.
    pub fn restate(
        &self,
        status: &Value,
        references: &[Value],
        observation: Observation,
        mut edit: impl FnMut(usize, &mut Conditions),
    ) -> Option<Value> {
        let before = status[self.list].as_array().map_or(&[][..], Vec::as_slice);
        let is_ours = |entry: &Value| entry["controllerName"] == GATEWAY_CONTROLLER;
        let mut entries = before.to_vec();
        entries.retain(|entry| !is_ours(entry) || references.contains(&entry[self.reference]));
        for (index, reference) in references.iter().enumerate() {
            let place = entries.iter().position(|entry| is_ours(entry) && entry[self.reference] == *reference);
            let old = place.and_then(|place| Vec::deserialize(&entries[place]["conditions"]).ok());
            let mut conditions = Conditions::new(old.unwrap_or_default(), observation);
            edit(index, &mut conditions);
            let entry =
                json!({self.reference: reference, "controllerName": GATEWAY_CONTROLLER, "conditions": conditions.list});
            match place {
                Some(place) => entries[place] = entry,
                None if entries.len() < self.room => entries.push(entry),
                None => {}
            }
        }
        (entries != before).then(|| json!({self.list: entries}))
    }
}

/// The write that replaces the status of the version `revision`.
pub(super) fn write(target: ObjectRef, revision: &Revision, status: Value) -> Write {
    Write { target, status: true, action: Action::Replace(revision.clone(), vec![("/status", status)]) }
}
