//! A RoutePolicy: whether it is in force, and the paths of the objects that it targets.

use anyhow::Result;
use fairlead_api::tenant_cluster::{ACCEPTED, GATEWAY_CONTROLLER, RESOLVED_REFS};
use serde_json::Value;

use super::backend::permitted;
use super::users::FOLLOWED;
use super::{Explainer, condition, fails, get, items, key, text};
use crate::explain::step::{Health, Stage, Step};
use crate::explain::target::Kind;
use crate::output::count;

impl Explainer<'_> {
    pub(super) async fn route_policy(&mut self, policy: &Value) -> Vec<Step> {
        let kind = Kind::RoutePolicy.name();
        let title = format!("{kind}/{}", key(policy).1);
        if let Some(step) = self.without_gateway_api(&title) {
            return vec![step];
        }
        let entries = items(&policy["status"]["ancestors"]).filter(|it| it["controllerName"] == GATEWAY_CONTROLLER);
        let conditions = entries.flat_map(|entry| [ACCEPTED, RESOLVED_REFS].map(|it| condition(policy, entry, it)));
        let conditions: Vec<_> = conditions.flatten().collect();
        let mut steps = vec![self.settings(Stage::Settings, &title, conditions.first().copied())];
        // The agent's list of problems is more exact, since it says whether requests fail.
        if self.problems(kind, policy).await.is_err() {
            for failed in conditions.into_iter().filter(fails) {
                self.blame(&mut steps, Stage::Settings, Health::Broken, failed);
            }
        }
        steps
    }

    /// The paths of a policy's first few targets.
    pub(super) async fn targets(&mut self, policy: &Value) -> Result<Vec<Step>> {
        let (namespace, mut targets, mut steps) = (key(policy).0, Vec::new(), Vec::new());
        for target in items(&policy["spec"]["targetRefs"]).map(|it| (text(&it["kind"]), text(&it["name"]))) {
            targets.extend((!targets.contains(&target)).then_some(target));
        }
        for &(kind, name) in targets.iter().take(FOLLOWED) {
            let Some(kind) = Kind::parse(kind) else {
                self.notes.push(format!("explain a route of the {kind} {name} to follow its requests"));
                continue;
            };
            let Some(found) = permitted(get(self.cluster, kind.resource(), Some(namespace), name).await)? else {
                steps.push(Step::at(Stage::Route, name).unknown(format!("you may not read {}s", kind.name())));
                continue;
            };
            // The policy's own step says that a target is missing.
            let Some(target) = found else { continue };
            let path = match kind {
                Kind::Gateway => self.gateway(&target).await?,
                _ => self.route(kind, &target).await?,
            };
            steps.extend(self.with_problems(kind, &target, path).await);
        }
        if targets.len() > FOLLOWED {
            let more = count(targets.len() - FOLLOWED, "more target");
            steps.push(Step::at(Stage::Route, "").unknown(format!("{more} not followed")));
        }
        Ok(steps)
    }
}
