//! Things that a user should hear about, and the Events that carry them.

pub(crate) use fairlead_proto::validate::quoted;
use fairlead_proto::{Condition, Reason, Refusal, Status, limits, names};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, ObjectRef, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub(crate) const MESSAGE_CHARS: usize = 1_000;

/// A cause that a user should hear about, for an Event, a condition or a problem.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether something is wrong.
    pub warning: bool,
    /// Whether requests fail or are refused for this cause.
    pub fails: bool,
    /// The cause as one word.
    pub reason: Reason,
    /// The cause and the remedy, in whole sentences.
    pub message: String,
}

impl Notice {
    /// Something is wrong, and requests fail or are refused because of it.
    pub fn warning(reason: Reason, message: impl Into<String>) -> Self {
        Self { warning: true, fails: true, reason, message: message.into() }
    }

    /// Something is wrong, such as a setting that is ignored, but requests are served.
    pub fn caution(reason: Reason, message: impl Into<String>) -> Self {
        Self { fails: false, ..Self::warning(reason, message) }
    }

    /// Nothing is wrong.
    pub fn normal(reason: Reason, message: impl Into<String>) -> Self {
        Self { warning: false, ..Self::caution(reason, message) }
    }

    /// Names the object that has the fault, for a reader who looks at another one.
    pub(crate) fn on(self, object: &str) -> Self {
        Self { message: format!("On the {object}: {}", self.message), ..self }
    }

    /// The notice as a condition that does not hold.
    pub(crate) fn verdict(&self) -> Verdict {
        Verdict::no(self.reason.clone(), &self.message)
    }

    /// The write that creates the Event, or moves its time if an equal Event is still there.
    pub fn apply_event(&self, about: &ObjectRef, uid: &str, now: Timestamp) -> Write {
        let (key, body) = self.event(about, uid, now);
        Write::apply::<Event>(&key, body)
    }

    /// The write that creates the Event, unless an equal Event is still there, as after a restart.
    pub(crate) fn create_event(&self, about: &ObjectRef, uid: &str, now: Timestamp) -> Write {
        let (key, body) = self.event(about, uid, now);
        Write::create::<Event>(&key, body)
    }

    /// The Event and its key. The name is a hash of the content, so that a repeated write never makes a second Event.
    fn event(&self, about: &ObjectRef, uid: &str, now: Timestamp) -> (Key, Event) {
        let ObjectRef { kind, key } = about;
        let name = names::hashed(&key.name, &format!("{uid}/{}/{}", self.reason, self.message));
        let text = |text: &str| Some(text.to_owned());
        let body = Event {
            involved_object: ObjectReference {
                api_version: text(&kind.api_version),
                kind: text(&kind.name),
                namespace: text(&key.namespace),
                name: text(&key.name),
                uid: text(uid),
                ..Default::default()
            },
            type_: text(if self.warning { "Warning" } else { "Normal" }),
            reason: text(self.reason.as_str()),
            message: Some(self.message.chars().take(MESSAGE_CHARS).collect()),
            source: Some(EventSource { component: text("fairlead-agent"), host: None }),
            reporting_component: text("fairlead-agent"),
            count: Some(1),
            first_timestamp: Some(Time(now)),
            last_timestamp: Some(Time(now)),
            ..Default::default()
        };
        (Key::new(if key.namespace.is_empty() { "default" } else { &key.namespace }, name), body)
    }
}

impl From<&Refusal> for Notice {
    fn from(refusal: &Refusal) -> Self {
        Self::warning(Reason::parse(&refusal.reason), &refusal.message)
    }
}

impl From<&Condition> for Notice {
    fn from(condition: &Condition) -> Self {
        Self::warning(Reason::parse(&condition.reason), &condition.message)
    }
}

/// The hub's condition of this type in a status.
pub(crate) fn condition<'a>(status: &'a Status, kind: &str) -> Option<&'a Condition> {
    status.conditions.iter().find(|condition| condition.r#type == kind)
}

/// A cause as one clause, of a length that the hub takes.
pub fn fitted(cause: impl AsRef<str>) -> String {
    let mut line = cause.as_ref().split_whitespace().collect::<Vec<_>>().join(" ");
    line.truncate(line.floor_char_boundary(limits::FAULT_BYTES / 2));
    line.trim_end_matches('.').to_owned()
}
