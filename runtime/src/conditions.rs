//! Builds status conditions so that an unchanged verdict gives an unchanged object.

use fairlead_proto::Reason;
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

const MESSAGE_CHARS: usize = 2_000;

/// Whether something holds, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// Whether the condition's status is `True`.
    pub holds: bool,
    /// Why the verdict holds or does not.
    pub reason: Reason,
    /// The cause and the remedy.
    pub message: String,
}

impl Verdict {
    /// A verdict that holds, for a condition with the status `True`.
    pub fn yes(reason: Reason, message: impl Into<String>) -> Self {
        Self { holds: true, reason, message: message.into() }
    }

    /// A verdict that does not hold, for a condition with the status `False`.
    pub fn no(reason: Reason, message: impl Into<String>) -> Self {
        Self { holds: false, ..Self::yes(reason, message) }
    }

    /// The condition of type `kind` that replaces the old one in `before`. Its time moves only when its status does.
    pub fn condition(&self, kind: &str, before: &[Condition], generation: Option<i64>, now: Timestamp) -> Condition {
        let status = if self.holds { "True" } else { "False" };
        let unchanged = find(before, kind).filter(|old| old.status == status);
        let whole_seconds = Timestamp::from_second(now.as_second()).unwrap_or(now);
        Condition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: self.reason.to_string(),
            message: self.message.chars().take(MESSAGE_CHARS).collect(),
            observed_generation: generation,
            last_transition_time: unchanged.map_or(Time(whole_seconds), |old| old.last_transition_time.clone()),
        }
    }

    /// Puts the verdict in `list` as the condition of type `kind`, in the place of the old one if there is one.
    pub fn set(&self, kind: &str, list: &mut Vec<Condition>, generation: Option<i64>, now: Timestamp) {
        let condition = self.condition(kind, list, generation, now);
        match list.iter_mut().find(|old| old.type_ == kind) {
            Some(old) => *old = condition,
            None => list.push(condition),
        }
    }
}

/// The condition of type `kind`.
pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}
