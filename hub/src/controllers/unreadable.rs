//! Reports each object that the hub cannot read, with an Event. Such an object's status may be just as unreadable.

use std::collections::HashMap;

use fairlead_api::names;
use fairlead_proto::Reason;
use fairlead_runtime::{Key, ObjectRef, Revision, Write};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Controller, Task, Wakeups};
use crate::changes::Change;
use crate::controllers::Reconciler;

/// How often the Event is written again. The API server deletes it after an hour.
const REPEAT: SignedDuration = SignedDuration::from_mins(30);
const CAUSE_CHARS: usize = 600;

/// Writes the Events about unreadable objects.
#[derive(Default)]
pub struct UnreadableController {
    /// The version of each unreadable object that an Event reports, and when that Event is due again.
    reported: HashMap<ObjectRef, (Revision, Timestamp)>,
}

impl Controller for UnreadableController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        match change {
            Change::Unreadable(object) => wakeups.now(Task::Unreadable, [object.clone().into()]),
            Change::Resync(namespace) if namespace.is_empty() => {
                wakeups.now(Task::Unreadable, wakeups.cluster.unreadable.keys().cloned().map(Box::new));
            }
            _ => {}
        }
    }
}

impl Reconciler<'_, UnreadableController> {
    pub(super) fn unreadable(&mut self, target: &ObjectRef) {
        let told = self.state.reported.remove(target);
        let Some((revision, cause)) = self.cluster.unreadable.get(target) else { return };
        let ObjectRef { kind, key } = target;
        let name = fairlead_proto::names::hashed(&key.name, &format!("{}/unreadable", revision.uid));
        let event = Key::new(if key.namespace.is_empty() { "default" } else { &key.namespace }, name);

        let failed = self.failure::<Event>(&event).is_some();
        let current = told.filter(|(told, until)| told == revision && self.now < *until && !failed);
        if current.is_none() {
            let cause: String = cause.chars().take(CAUSE_CHARS).collect();
            let message = format!(
                "The hub cannot read this {}, so it goes on with the last version that it has read, if any: {cause}. \
                 Undo the edit, or upgrade the hub if a newer release wrote it.",
                kind.name
            );
            let involved_object = ObjectReference {
                api_version: Some(kind.api_version.to_string()),
                kind: Some(kind.name.to_string()),
                namespace: Some(key.namespace.to_string()),
                name: Some(key.name.to_string()),
                uid: Some(revision.uid.to_string()),
                ..Default::default()
            };
            let body = Event {
                involved_object,
                type_: Some("Warning".into()),
                reason: Some(Reason::Unreadable.to_string()),
                message: Some(message),
                source: Some(EventSource { component: Some(names::HUB.into()), host: None }),
                reporting_component: Some(names::HUB.into()),
                count: Some(1),
                first_timestamp: Some(Time(self.now)),
                last_timestamp: Some(Time(self.now)),
                ..Default::default()
            };
            self.out.writes.push(Write::apply::<Event>(&event, body));
        }
        let (revision, until) = current.unwrap_or_else(|| (revision.clone(), self.now + REPEAT));
        self.out.revisit(Task::Unreadable(target.clone().into()), until, self.now);
        self.state.reported.insert(target.clone(), (revision, until));
    }
}
