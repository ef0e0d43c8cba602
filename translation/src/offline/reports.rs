//! What the jobs have reported, and what they have looked for in vain.

use std::collections::BTreeSet;

use fairlead_proto::{Problems, Reason, Scope};
use fairlead_runtime::{Action, Key, ObjectRef, Write};
use serde_json::Value;

use super::Driver;
use crate::cache::Part;
use crate::engine::MissingPort;
use crate::notice::Notice;

/// What a job has said about an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// The object's kind.
    pub kind: String,
    /// The object's key.
    pub key: Key,
    /// What the job has said.
    pub notice: Notice,
    /// The Secret whose certificate has expired or is for other hosts, if that is the cause.
    pub certificate: Option<Key>,
}

/// An object that a job has read, and that was never put in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Absent {
    /// The object's kind.
    pub kind: &'static str,
    /// The object's key.
    pub key: Key,
}

impl Finding {
    pub(super) fn new(about: ObjectRef, notice: Notice) -> Self {
        Self { kind: about.kind.name.into(), key: about.key, notice, certificate: None }
    }

    /// Reads the write of an Event. An Event does not say whether requests fail, so a warning reads as a caution.
    pub(super) fn of_event(write: &Write) -> Option<Self> {
        let (Action::Create(event) | Action::Apply(event)) = &write.action else { return None };
        let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let notice = if text("/type") == "Warning" { Notice::caution } else { Notice::normal };
        Some(Self {
            kind: text("/involvedObject/kind").into(),
            key: Key::new(text("/involvedObject/namespace"), text("/involvedObject/name")),
            notice: notice(Reason::parse(text("/reason")), text("/message")),
            certificate: None,
        })
    }
}

impl Driver {
    /// The Events since the last call, the oldest first. Only [`findings`](Self::findings) say whether requests fail.
    pub fn take_events(&mut self) -> Vec<Finding> {
        std::mem::take(&mut self.events)
    }

    /// The present problems that no status shows, as the agent lists them for the plugin.
    pub fn problems(&self) -> Problems {
        self.planner.problems().list(&Scope::default())
    }

    /// The warnings that jobs have told once, as they wrote a Service's status, and then every present problem.
    /// Failures that only repeat a stored status are left out.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let problems =
            self.planner.problems().all().filter(|it| !(it.in_status && it.notice.fails)).map(|it| Finding {
                kind: it.kind.clone(),
                key: it.key.clone(),
                notice: it.notice.clone(),
                certificate: it.certificate.as_ref().map(|(secret, _)| secret.clone()),
            });
        self.news.iter().filter(|it| it.notice.warning).cloned().chain(problems)
    }

    /// The ports that some job's last run has looked for in vain, whether or not their Services exist.
    pub fn missing_ports(&self) -> impl Iterator<Item = &MissingPort> {
        self.missing_ports.values().flatten()
    }

    /// The objects that some job's last run has read by name, and that do not exist.
    pub fn absent(&self) -> BTreeSet<Absent> {
        let read = self.planner.objects_read().filter_map(|(id, key)| {
            let source = self.registry.kinds.iter().find(|kind| kind.id == id)?.source;
            matches!(source.part, Part::All | Part::Metadata).then(|| Absent { kind: source.kind, key: key.clone() })
        });
        read.filter(|it| !self.objects.contains_key(&(it.kind.to_owned(), it.key.clone()))).collect()
    }
}
