//! One step of a path, and its health.

use fairlead_proto::Reason;
pub use fairlead_proto::reasons::Stage;
use serde::Serialize;

/// How a step is doing, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Health {
    Healthy,
    /// The step cannot be seen from here.
    Unknown,
    /// Traffic passes, but not all is well.
    Degraded,
    /// The step can do nothing until a broken step is mended.
    Waiting,
    Broken,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    #[serde(rename = "step")]
    pub stage: Stage,
    /// Which instance of the stage, such as an address or a port.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

/// A step whose health has yet to be judged.
pub struct StepBuilder(Stage, String);

impl StepBuilder {
    pub fn is(&self, health: Health, message: impl Into<String>) -> Step {
        Step { stage: self.0, name: self.1.clone(), health, reason: None, message: message.into(), remedy: None }
    }

    pub fn healthy(&self, message: impl Into<String>) -> Step {
        self.is(Health::Healthy, message)
    }

    pub fn unknown(&self, message: impl Into<String>) -> Step {
        self.is(Health::Unknown, message)
    }

    pub fn waiting(&self, message: impl Into<String>) -> Step {
        self.is(Health::Waiting, message)
    }

    /// The step of an object whose conditions are about an earlier version.
    pub fn undecided(&self) -> Step {
        self.waiting("the hub has yet to decide on this version")
    }

    /// The step that one of the hub's conditions says is broken.
    pub fn broken_by(&self, condition: &fairlead_proto::Condition) -> Step {
        self.broken(Reason::parse(&condition.reason), &condition.message)
    }

    pub fn degraded(&self, reason: Reason, message: impl Into<String>) -> Step {
        Step { health: Health::Degraded, ..self.broken(reason, message) }
    }

    /// The broken step, with the table's remedy for `reason`.
    pub fn broken(&self, reason: Reason, message: impl Into<String>) -> Step {
        let otherwise = "Correct what the message names. `kubectl describe` shows the object's Events.";
        let remedy = Some(reason.remedy().unwrap_or(otherwise).to_owned());
        Step { reason: Some(reason), remedy, ..self.is(Health::Broken, message) }
    }
}

impl Step {
    /// Begins the step of one instance of `stage`.
    pub fn at(stage: Stage, name: impl ToString) -> StepBuilder {
        StepBuilder(stage, name.to_string())
    }

    pub fn remedied_by(self, remedy: impl Into<String>) -> Self {
        Self { remedy: Some(remedy.into()), ..self }
    }
}

/// Marks the step that a condition's reason is about, or else that of `otherwise`, adding it if the path lacks it. So
/// no failed condition goes unshown, whatever its reason.
pub fn blame(steps: &mut Vec<Step>, otherwise: Stage, health: Health, reason: Reason, message: &str) {
    if !steps.iter().any(|step| step.reason.as_ref() == Some(&reason) && step.health >= health) {
        mark(steps, otherwise, health, reason, message);
    }
}

/// Like [`blame`], but also if a step has that reason already, as it may for another cause.
pub fn mark(steps: &mut Vec<Step>, otherwise: Stage, health: Health, reason: Reason, message: &str) {
    let stage = reason.stage().unwrap_or(otherwise);
    let blamed = |name: &str| Step { health, ..Step::at(stage, name).broken(reason.clone(), message) };
    let mut candidates: Vec<_> = steps.iter_mut().filter(|step| step.stage == stage).collect();
    match candidates.as_mut_slice() {
        [only] if only.reason.is_none() => **only = blamed(&only.name),
        _ => steps.insert(steps.iter().position(|step| step.stage > stage).unwrap_or(steps.len()), blamed("")),
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Reason;

    use super::*;

    #[test]
    fn a_reason_lands_on_its_own_step_and_one_from_a_newer_hub_is_still_shown() {
        let mut steps =
            vec![Step::at(Stage::Address, "").waiting("none"), Step::at(Stage::Proxy, "a/b").healthy("ready")];
        blame(&mut steps, Stage::Policy, Health::Broken, Reason::ProxyNotReady, "down");
        blame(&mut steps, Stage::Policy, Health::Broken, Reason::ProxyNotReady, "said twice");
        blame(&mut steps, Stage::Policy, Health::Broken, Reason::parse("Unheard"), "new");
        let shown: Vec<_> = steps.iter().map(|step| (step.stage, &*step.name, step.health, &*step.message)).collect();
        let expected = [
            (Stage::Policy, "", Health::Broken, "new"),
            (Stage::Address, "", Health::Waiting, "none"),
            (Stage::Proxy, "a/b", Health::Broken, "down"),
        ];
        assert_eq!(shown, expected);
    }
}
