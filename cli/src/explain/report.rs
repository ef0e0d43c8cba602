//! The outcome, for programs and for people.

use fairlead_proto::Reason;
use serde::Serialize;

use super::step::{Health, Stage, Step};
use super::target::Kind;
use crate::output::{Table, Text, Tone, count};

#[derive(Default)]
pub struct Findings {
    pub tenant: Option<String>,
    pub steps: Vec<Step>,
    /// What may help, and says nothing certain of the present.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    kind: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tenant: Option<String>,
    /// The health of the worst step.
    pub health: Health,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_broken: Option<Step>,
    steps: Vec<Step>,
    notes: Vec<String>,
}

impl Findings {
    pub fn about(self, kind: Kind, namespace: Option<&str>, name: &str) -> Explanation {
        let mut steps = distinct(self.steps);
        if steps.iter().all(|step| step.health != Health::Broken)
            && let Some(first) = steps.iter_mut().find(|step| step.health == Health::Waiting)
        {
            *first = Step::at(first.stage, &first.name).broken(Reason::Pending, &first.message);
        }
        Explanation {
            kind: kind.name(),
            namespace: namespace.map(str::to_owned),
            name: name.to_owned(),
            tenant: self.tenant,
            health: steps.iter().map(|step| step.health).max().unwrap_or(Health::Unknown),
            first_broken: steps.iter().find(|step| step.health == Health::Broken).cloned(),
            steps,
            notes: distinct(self.notes),
        }
    }
}

/// Drops repeated items, since several ports or parents have most of their path in common.
fn distinct<T: PartialEq>(all: Vec<T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in all {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

impl Explanation {
    pub fn lines(&self) -> Vec<Text> {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}/")).unwrap_or_default();
        let tenant = self.tenant.as_ref().filter(|_| self.kind != Kind::Tenant.name());
        let title = Tone::Strong.of(format!("{} {namespace}{}", self.kind, self.name))
            + tenant.map(|tenant| format!(", of the tenant {tenant}")).unwrap_or_default();
        let mut table = Table::new(&["HEALTH", "STEP", "NAME", "MESSAGE"]);
        for step in &self.steps {
            let name = if step.name.is_empty() { "-" } else { &step.name };
            table.row([label(step.health), step.stage.words().into(), name.into(), step.message.as_str().into()]);
        }
        let notes = self.notes.iter().map(|note| Tone::Faint.of("Note: ") + note);
        let parts = [vec![title], table.lines(), notes.collect(), self.conclusion()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(&Text::default())
    }

    fn conclusion(&self) -> Vec<Text> {
        if let Some(step) = &self.first_broken {
            return advice(Tone::Bad.of("First broken step: "), step);
        }
        let having = |health| self.steps.iter().filter(move |step| step.health == health);
        let mut lines = Vec::new();
        if let Some(step) = having(Health::Degraded).find(|step| step.reason.is_some()) {
            lines = advice(Tone::Warning.of("Nothing is broken. First degraded step: "), step);
        }
        match having(Health::Unknown).count() {
            0 if lines.is_empty() => lines.push(Tone::Good.of("Every step is healthy.")),
            0 => {}
            unseen => lines.push(
                Tone::Warning
                    .of(format!("Nothing that was seen is broken, but {} could not be seen.", count(unseen, "step"))),
            ),
        }
        if self.steps.iter().any(|step| step.stage == Stage::Address) {
            lines.push(Tone::Faint.of("The way from a client to the address is not checked."));
        }
        lines
    }
}

fn advice(heading: Text, step: &Step) -> Vec<Text> {
    let place = format!("{} {}", step.stage.words(), step.name);
    let reason = step.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let mut lines =
        vec![heading + Tone::Strong.of(place.trim_end()) + reason, Text::from("  Cause:  ") + &step.message];
    lines.extend(step.remedy.iter().map(|remedy| Text::from("  Remedy: ") + remedy));
    lines
}

fn label(health: Health) -> Text {
    match health {
        Health::Healthy => Tone::Good.of("healthy"),
        Health::Unknown => Tone::Warning.of("unknown"),
        Health::Degraded => Tone::Warning.of("degraded"),
        Health::Waiting => Tone::Faint.of("waiting"),
        Health::Broken => Tone::Bad.of("BROKEN"),
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Reason;

    use super::*;

    fn explain(steps: Vec<Step>) -> (Health, String) {
        let explanation = Findings { steps, ..Findings::default() }.about(Kind::Service, Some("shop"), "web");
        (explanation.health, explanation.lines().iter().map(|line| line.render(false) + "\n").collect())
    }

    #[test]
    fn a_step_that_was_not_seen_keeps_the_whole_from_being_healthy() {
        let (health, text) =
            explain(vec![Step::at(Stage::Nodes, "").healthy("2"), Step::at(Stage::Pods, "").unknown("far")]);
        assert_eq!(health, Health::Unknown);
        assert!(text.contains("1 step could not be seen") && !text.contains("Every step"), "{text}");
    }

    #[test]
    fn a_step_that_waits_is_the_broken_one_only_if_no_other_is() {
        let waiting = Step::at(Stage::Address, "").waiting("none yet");
        let (_, text) =
            explain(vec![waiting.clone(), Step::at(Stage::ListenerPort, "").broken(Reason::PortsExhausted, "full")]);
        assert!(text.contains("First broken step: listener port (PortsExhausted)"), "{text}");
        let (health, text) = explain(vec![waiting]);
        assert!(health == Health::Broken && text.contains("First broken step: address (Pending)"), "{text}");
    }
}
