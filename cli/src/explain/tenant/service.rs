//! A Service: as a load balancer, a mirror, an export or a backend.

use anyhow::Result;
use fairlead_api::tenant_cluster::{ADOPT, MIRROR_OF, SERVICE_ACCEPTED, SERVICE_CLASS, SERVICE_READY, has_remarks};
use fairlead_proto::{Kind as Stored, Reason};
use serde_json::Value;

use super::backend::ServiceObjects;
use super::{Explainer, backend, condition, fails, front, items, key, label, shown, text, verdicts};
use crate::explain::frontend;
use crate::explain::step::{Health, Stage, Step};
use crate::explain::target::Kind;

impl Explainer<'_> {
    pub(super) async fn service(&mut self, service: &Value) -> Result<Vec<Step>> {
        let objects = self.objects(service).await?;
        if label(service, MIRROR_OF).is_some() {
            return self.mirror(service, &objects).await;
        }
        let exported = self.export(service, &objects).await?;
        let unclaimed = match self.unclaimed(service) {
            None => return Ok([self.balancer(service, &objects).await, exported].concat()),
            Some(_) if !exported.is_empty() => return Ok(exported),
            Some(unclaimed) => unclaimed,
        };
        let mut steps = self.users(Kind::Service, key(service)).await?;
        if steps.is_empty() && (objects.is_reached() || self.has_routers(key(service).0).await?) {
            let message = "a Router, an alias or a route in another namespace may send to it: explain that";
            steps.push(Step::at(Stage::Route, "").unknown(message));
            steps.extend(objects.backends().iter().flatten().filter_map(|it| Some(it.pods.as_ref()?.step())));
        }
        Ok(if steps.is_empty() { vec![unclaimed] } else { steps })
    }

    async fn balancer(&mut self, service: &Value, objects: &ServiceObjects) -> Vec<Step> {
        let (namespace, name) = key(service);
        let trace = self.trace(Stored::LoadBalancer, ("Service", namespace, name), &[]).await;
        let [accepted, ready] =
            [SERVICE_ACCEPTED, SERVICE_READY].map(|kind| condition(service, &service["status"], kind));
        let mut steps = vec![self.settings(Stage::Settings, "", accepted)];
        steps.extend(front(&trace, &shown(service), &[]));
        steps.extend(backend::steps(&objects.backends(), &trace));
        frontend::apply(&mut steps, verdicts(&trace));
        for failed in [accepted, ready].into_iter().flatten().filter(fails) {
            self.blame(&mut steps, Stage::Policy, Health::Broken, failed);
        }
        let remark = accepted.filter(|it| !fails(it) && has_remarks(text(&it["message"])));
        self.notes.extend(remark.map(|it| text(&it["message"]).to_owned()));
        steps
    }

    /// Why Fairlead gives a Service no load balancer, if it gives none.
    fn unclaimed(&self, service: &Value) -> Option<Step> {
        let class = service["spec"]["loadBalancerClass"].as_str();
        let marked = items(&service["status"]["conditions"])
            .any(|it| it["type"] == SERVICE_READY || it["type"] == SERVICE_ACCEPTED);
        let adopt = text(&service["metadata"]["annotations"][ADOPT]).trim().to_ascii_lowercase();
        let (message, remedy) = match class {
            _ if service["spec"]["type"] != "LoadBalancer" => (
                format!(
                    "it is of the type {}, and no export, route or Ingress here names it",
                    text(&service["spec"]["type"])
                ),
                "Set its type to LoadBalancer, name it in a route or an Ingress, or export it.",
            ),
            Some(SERVICE_CLASS) => return None,
            Some(class) => (
                format!("its loadBalancerClass is {class}, which is another implementation's"),
                "Create it again with the class fairlead.dev/lb, or with none.",
            ),
            None if adopt == "false" => ("fairlead.dev/adopt is false".into(), "Remove that annotation."),
            None if marked || adopt == "true" => return None,
            None if !adopt.is_empty() => {
                ("fairlead.dev/adopt is neither true nor false".into(), "Correct that annotation.")
            }
            None if !shown(service).is_empty() => (
                "it shows another implementation's address".into(),
                "To move it to Fairlead, annotate it with fairlead.dev/adopt=true.",
            ),
            None if self.is_off("--classless") => (
                "it has no loadBalancerClass, and the agent's classless is off".into(),
                "Annotate it with fairlead.dev/adopt=true, or create it again with the class fairlead.dev/lb.",
            ),
            None => return None,
        };
        Some(Step::at(Stage::Settings, "").broken(Reason::NotServed, message).remedied_by(remedy))
    }
}
