//! A Gateway: its class, its listeners and its load balancer.

use anyhow::Result;
use fairlead_api::tenant_cluster::{ACCEPTED, GATEWAY_API, GATEWAY_CONTROLLER, PROGRAMMED, RESOLVED_REFS, has_remarks};
use fairlead_proto::{Kind as Stored, Reason};
use serde_json::Value;

use super::backend::permitted;
use super::{Explainer, backend, condition, fails, front, get, items, key, shown, text, verdicts};
use crate::explain::frontend;
use crate::explain::step::{Health, Stage, Step};
use crate::output::count;

impl Explainer<'_> {
    pub(super) async fn gateway(&mut self, gateway: &Value) -> Result<Vec<Step>> {
        if let Some(step) = self.unserved(gateway).await? {
            return Ok(vec![step]);
        }
        let (namespace, name) = key(gateway);
        let trace = self.trace(Stored::LoadBalancer, ("Gateway", namespace, name), &[]).await;
        let accepted = condition(gateway, &gateway["status"], ACCEPTED);
        let mut steps = vec![self.settings(Stage::Settings, "", accepted)];
        steps.extend(items(&gateway["status"]["listeners"]).map(|listener| self.listener(gateway, listener)));
        steps.extend(front(&trace, &shown(gateway), &[]));
        steps.extend(backend::steps(&[], &trace));
        frontend::apply(&mut steps, verdicts(&trace));
        if let Some(partly) = accepted
            .filter(|it| !fails(it) && it["reason"] == Reason::Accepted.as_str() && has_remarks(text(&it["message"])))
        {
            self.blame(&mut steps, Stage::Settings, Health::Degraded, partly);
        }
        self.blame_gateway(&mut steps, gateway);
        self.notes.push("explain a route to follow its requests to the pods".into());
        Ok(steps)
    }

    /// Marks a Gateway's own failed conditions. `Programmed` repeats, under other reasons, what a step may show
    /// already.
    pub(super) fn blame_gateway(&mut self, steps: &mut Vec<Step>, gateway: &Value) {
        for (kind, stage) in [(ACCEPTED, Stage::Settings), (PROGRAMMED, Stage::Policy)] {
            let Some(failed) = condition(gateway, &gateway["status"], kind).filter(fails) else { continue };
            let shown = |step: &Step| step.health == Health::Broken && step.stage < Stage::Backend;
            let by_listeners = failed["reason"] == Reason::ListenersNotValid.as_str();
            if (kind == ACCEPTED && !by_listeners) || !steps.iter().any(shown) {
                self.blame(steps, stage, Health::Broken, failed);
            }
        }
    }

    /// One entry in the status of a Gateway or a ListenerSet.
    pub(super) fn listener(&self, owner: &Value, status: &Value) -> Step {
        let name = format!("{}/{}", key(owner).1, text(&status["name"]));
        let place = Step::at(Stage::Listener, &name);
        let [accepted, resolved] = [ACCEPTED, RESOLVED_REFS].map(|kind| condition(owner, status, kind));
        match ([accepted, resolved].into_iter().flatten().find(fails), status["attachedRoutes"].as_u64()) {
            _ if self.agent.is_broken() || accepted.is_none() => self.settings(Stage::Listener, &name, accepted),
            (Some(failed), _) => place.broken(Reason::parse(text(&failed["reason"])), text(&failed["message"])),
            (None, Some(routes @ 1..)) => place.healthy(format!("{} attached", count(routes as usize, "route"))),
            (None, _) => place.degraded(Reason::NoRoutes, "no route is attached, so it serves nothing").remedied_by(
                "Name this Gateway in a route's parentRefs, or explain the route that should be attached.",
            ),
        }
    }

    /// The broken step of the object `name`, if the agent does not serve Gateway API.
    pub(super) fn without_gateway_api(&self, name: &str) -> Option<Step> {
        let step = Step::at(Stage::Settings, name).broken(Reason::NotServed, "the agent does not serve Gateway API");
        self.is_off("--gateway-api").then(|| step.remedied_by("Turn on gatewayAPI.enabled in the agent's chart."))
    }

    /// Why Fairlead does not serve a Gateway, if it does not.
    pub(super) async fn unserved(&self, gateway: &Value) -> Result<Option<Step>> {
        let name = text(&gateway["spec"]["gatewayClassName"]);
        let class = permitted(get(self.cluster, (GATEWAY_API, "GatewayClass"), None, name).await)?;
        if let Some(step) = self.without_gateway_api(key(gateway).1) {
            return Ok(Some(step));
        }
        let remedy = "Set the Gateway's gatewayClassName to a class of Fairlead's, such as fairlead.";
        let message = match class {
            Some(None) => format!("there is no GatewayClass {name}"),
            Some(Some(class)) if class["spec"]["controllerName"] != GATEWAY_CONTROLLER => {
                format!("the GatewayClass {name} belongs to {}", text(&class["spec"]["controllerName"]))
            }
            _ => return Ok(None),
        };
        Ok(Some(Step::at(Stage::Settings, key(gateway).1).broken(Reason::NotServed, message).remedied_by(remedy)))
    }
}
