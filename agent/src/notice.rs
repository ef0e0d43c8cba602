//! Things that a user should hear about, and the Events that carry them.

use fairlead_proto::names;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, ObjectRef, Write};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};

pub(crate) const MESSAGE_CHARS: usize = 1_000;
const QUOTED_CHARS: usize = 80;

/// One thing to tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    /// Whether something is wrong.
    pub warning: bool,
    /// Whether requests fail or are refused because of it.
    pub fails: bool,
    /// One CamelCase word.
    pub reason: String,
    /// The cause and the remedy, in whole sentences.
    pub message: String,
}

impl Notice {
    /// Something is wrong, and requests fail or are refused because of it.
    pub fn warning(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: true, fails: true, reason: reason.to_owned(), message: message.into() }
    }

    /// Something is wrong, such as a setting that is ignored, but requests are served.
    pub fn caution(reason: &str, message: impl Into<String>) -> Self {
        Self { fails: false, ..Self::warning(reason, message) }
    }

    /// Nothing is wrong.
    pub fn normal(reason: &str, message: impl Into<String>) -> Self {
        Self { warning: false, ..Self::caution(reason, message) }
    }

    /// The same cause as a condition that does not hold.
    pub(crate) fn verdict(&self) -> Verdict {
        Verdict::no(&self.reason, &self.message)
    }

    /// Writes the Event, or moves its time if the same one is still there.
    pub(crate) fn announce(&self, about: &ObjectRef, uid: &str, now: Timestamp) -> Write {
        let (key, body) = self.event(about, uid, now);
        Write::apply::<Event>(&key, body)
    }

    /// Writes the Event unless the same one is still there, as it is after a restart.
    pub(crate) fn announce_once(&self, about: &ObjectRef, uid: &str, now: Timestamp) -> Write {
        let (key, body) = self.event(about, uid, now);
        Write::create::<Event>(&key, body)
    }

    /// The name is a hash of the content, so that a repeated write never makes a second Event.
    fn event(&self, about: &ObjectRef, uid: &str, now: Timestamp) -> (Key, Value) {
        let ObjectRef { kind, key } = about;
        let name = names::hashed(&key.name, &format!("{uid}/{}/{}", self.reason, self.message));
        let body = json!({
            "involvedObject": {
                "apiVersion": kind.api_version,
                "kind": kind.name,
                "namespace": key.namespace,
                "name": key.name,
                "uid": uid,
            },
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": self.message.chars().take(MESSAGE_CHARS).collect::<String>(),
            "source": {"component": "fairlead-agent"},
            "reportingComponent": "fairlead-agent",
            "count": 1,
            "firstTimestamp": Time(now),
            "lastTimestamp": Time(now),
        });
        (Key::new(if key.namespace.is_empty() { "default" } else { &key.namespace }, name), body)
    }
}

/// A user's text, cut and escaped to fit in a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(QUOTED_CHARS).collect::<String>())
}
