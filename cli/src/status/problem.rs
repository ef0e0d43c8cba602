//! What is wrong with one object.

use fairlead_proto::Reason;
use fairlead_runtime::conditions;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use serde::Serialize;

/// An object, by the name that its owner knows.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub kind: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub tenant: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    pub name: String,
}

#[derive(Serialize)]
pub struct Problem {
    #[serde(flatten)]
    pub subject: Subject,
    pub reason: Reason,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Time>,
}

impl Subject {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), tenant: String::new(), namespace: namespace.into(), name: name.into() }
    }

    pub fn has(self, reason: Reason, message: impl Into<String>) -> Problem {
        Problem { subject: self, reason, message: message.into(), since: None }
    }

    pub fn showing(self, condition: &Condition) -> Problem {
        Problem {
            since: Some(condition.last_transition_time.clone()),
            ..self.has(Reason::parse(&condition.reason), &condition.message)
        }
    }

    /// The first of the `wanted` conditions that does not hold. An object with none of them still waits.
    pub fn judged_by(self, all: &[Condition], wanted: &[&str]) -> Option<Problem> {
        let found: Vec<_> = wanted.iter().filter_map(|kind| conditions::find(all, kind)).collect();
        // A load balancer stays ready while some of its pool's nodes serve, although connections to the others fail.
        match found.iter().find(|condition| condition.status != "True" || Reason::parse(&condition.reason).is_gap()) {
            Some(failed) => Some(self.showing(failed)),
            None => found.is_empty().then(|| self.has(Reason::Pending, "it has no status yet")),
        }
    }

    /// Such as `shop/web in east`.
    pub fn label(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        let within = if self.tenant.is_empty() { "" } else { " in " };
        format!("{}{slash}{}{within}{}", self.namespace, self.name, self.tenant)
    }
}

impl Problem {
    /// Whether the operator asked for this state.
    pub fn is_intended(&self) -> bool {
        matches!(self.reason, Reason::Paused | Reason::Suspended | Reason::Moving)
    }
}
