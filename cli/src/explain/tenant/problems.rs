//! Adds what the agent knows to be wrong with an object, and no status shows, to that object's path.

use fairlead_proto::{Problem, Reason, Scope};
use serde_json::Value;

use super::{Explainer, items, key, text};
use crate::explain::step::{Health, Stage, Step, mark};
use crate::explain::target::Kind;

impl Explainer<'_> {
    /// The present problems of one object, or why the agent does not give them.
    pub(super) async fn problems(&self, kind: &str, object: &Value) -> Result<Vec<Problem>, String> {
        let (namespace, name) = key(object);
        Ok(self
            .agent
            .problems(Scope { kind: kind.into(), namespace: namespace.into(), name: name.into() })
            .await?
            .listed)
    }

    /// Marks each problem of `object` on its path. One that concerns no particular step goes to the object's own.
    pub(super) async fn with_problems(&self, kind: Kind, object: &Value, mut steps: Vec<Step>) -> Vec<Step> {
        let is_route = kind == Kind::Ingress || Kind::ROUTES.contains(&kind);
        let otherwise = if is_route { Stage::Route } else { Stage::Settings };
        match self.problems(kind.name(), object).await {
            Ok(problems) if kind == Kind::Service => apply(&mut steps, otherwise, problems),
            Ok(problems) => apply(&mut steps, otherwise, self.with_causes(object, problems).await),
            // Otherwise the agent's own step says that something cannot be seen.
            Err(why) if self.agent.step.health == Health::Healthy => {
                steps.push(
                    Step::at(otherwise, "").unknown(format!("the agent does not say what it finds wrong: {why}")),
                );
            }
            Err(_) => {}
        }
        steps
    }

    /// Why a companion cannot be made is a problem of its Service, so that takes the place of the route's own.
    async fn with_causes(&self, object: &Value, mut problems: Vec<Problem>) -> Vec<Problem> {
        if problems.iter().all(|problem| problem.reason != Reason::CompanionFailed) {
            return problems;
        }
        let services = self.agent.problems(Scope { kind: "Service".into(), ..Scope::default() }).await;
        let mut causes = services.unwrap_or_default().listed;
        causes.retain(|it| {
            it.reason == Reason::CompanionFailed && super::users::names(object, "Service", (&it.namespace, &it.name))
        });
        if !causes.is_empty() {
            problems.retain(|problem| problem.reason != Reason::CompanionFailed);
        }
        let named =
            |it: Problem| Problem { message: format!("Service {}/{}: {}", it.namespace, it.name, it.message), ..it };
        problems.extend(causes.into_iter().map(named));
        problems
    }

    /// The steps for the certificates that clients refuse at these `listeners` of a Gateway or a ListenerSet.
    pub(super) async fn certificates(&self, owner: &Value, listeners: &[&Value]) -> Vec<Step> {
        let serves = |listener: &Value, problem: &Problem| {
            let secret =
                |it: &Value| format!("{}/{}", it["namespace"].as_str().unwrap_or(key(owner).0), text(&it["name"]));
            items(&listener["tls"]["certificateRefs"]).any(|it| secret(it) == problem.secret)
                && (problem.hosts.is_empty() || problem.hosts.iter().any(|host| listener["hostname"] == *host))
        };
        if listeners.iter().all(|listener| listener["tls"]["certificateRefs"].is_null()) {
            return Vec::new();
        }
        let problems = self.problems(text(&owner["kind"]), owner).await.unwrap_or_default();
        let served = problems.iter().filter(|problem| listeners.iter().any(|listener| serves(listener, problem)));
        served
            .map(|it| Step::at(Stage::Certificate, &it.secret).broken(Reason::parse(&it.reason), &it.message))
            .collect()
    }
}

fn apply(steps: &mut Vec<Step>, otherwise: Stage, problems: Vec<Problem>) {
    if problems.iter().any(|problem| problem.reason == Reason::CompanionFailed) {
        steps.retain(|step| step.reason != Some(Reason::NoDestination));
    }
    let shown = steps.clone();
    for Problem { reason, message, fails, secret, .. } in problems {
        let reason = Reason::parse(&reason);
        let health = if fails { Health::Broken } else { Health::Degraded };
        let is_known = |step: &Step| {
            step.health >= health
                && ([Reason::NoDestination, Reason::ParentNotServing].contains(&reason)
                    || step.reason.as_ref() == Some(&reason))
                && step.health != Health::Waiting
        };
        // The path has found that nothing serves the object, and the agent adds the likely name.
        let vague = match reason {
            Reason::UnknownClass => Some(Reason::NotServed),
            Reason::UnknownParent => Some(Reason::NoParent),
            _ => None,
        };
        if let Some(step) = steps.iter_mut().find(|step| vague.is_some() && step.reason == vague) {
            *step = Step::at(step.stage, &step.name).broken(reason.clone(), message);
        } else if !secret.is_empty() {
            let place = steps.iter().position(|step| step.stage > Stage::Certificate).unwrap_or(steps.len());
            steps.insert(place, Step::at(Stage::Certificate, secret).broken(reason.clone(), message));
        } else if !shown.iter().any(is_known) {
            mark(steps, otherwise, health, reason.clone(), &message);
        }
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Reason;

    use super::*;

    #[test]
    fn each_cause_gets_a_step_unless_the_path_has_found_it() {
        let problem = |reason: Reason, message: &str, fails| Problem {
            reason: reason.to_string(),
            message: message.into(),
            fails,
            ..Problem::default()
        };
        let mut steps = vec![
            Step::at(Stage::Route, "r").healthy("stored"),
            Step::at(Stage::Backend, "b").broken(Reason::BackendNotFound, "none"),
        ];
        let problems = vec![
            problem(Reason::InvalidPath, "/a", true),
            problem(Reason::InvalidPath, "/b", true),
            problem(Reason::BackendNotFound, "again", true),
            problem(Reason::NoDestination, "vaguer", true),
            problem(Reason::IgnoredAnnotations, "x", false),
        ];
        apply(&mut steps, Stage::Route, problems);
        let shown: Vec<_> = steps.iter().map(|step| (step.health, &*step.message)).collect();
        assert_eq!(
            shown,
            [(Health::Broken, "/a"), (Health::Broken, "/b"), (Health::Degraded, "x"), (Health::Broken, "none")]
        );
    }
}
