//! An export's way to its pods.

use anyhow::Result;
use fairlead_api::tenant_cluster::{DOMAIN, GroupKind};
use fairlead_proto::{Kind as Stored, Reason};
use serde_json::Value;

use super::backend::{ServiceObjects, permitted};
use super::{Explainer, backend, items, key, text};
use crate::explain::frontend;
use crate::explain::step::{Health, Stage, Step};

const SETS: GroupKind = (DOMAIN, "ExportedServiceSet");

impl Explainer<'_> {
    /// The steps of a Service as an export. There are none if no rule selects the Service.
    pub(super) async fn export(&mut self, service: &Value, objects: &ServiceObjects) -> Result<Vec<Step>> {
        let (namespace, name) = key(service);
        let (mut steps, mut listed) = (Vec::new(), false);
        for home in [self.agent.namespace.as_str(), namespace].into_iter().filter(|home| !home.is_empty()) {
            for set in permitted(self.cluster.list_optional(SETS, Some(home)).await)?.into_iter().flatten() {
                let is_it = |entry: &&Value| entry["service"] == format!("{namespace}/{name}");
                let (status, peer) = (&set.data["status"], set.metadata.name.unwrap_or_default());
                let place = Step::at(Stage::Export, format!("to {peer}"));
                for refused in items(&status["refusedServices"]).filter(is_it) {
                    steps.push(place.broken(Reason::parse(text(&refused["reason"])), text(&refused["message"])));
                }
                for exported in items(&status["exportedServices"]).filter(is_it) {
                    let importers: Vec<_> = items(&exported["importers"]).map(text).collect();
                    let importers = if importers.is_empty() { "nobody".into() } else { importers.join(", ") };
                    let message =
                        format!("it is offered as {}, and imported by {importers}", text(&exported["exportedAs"]));
                    let current = self.agent.step.health == Health::Healthy;
                    steps.push(place.is(if current { Health::Healthy } else { Health::Unknown }, message));
                    listed = true;
                }
            }
        }
        // A set's status lists only so many, and not everyone may read it.
        let trace = self.trace(Stored::Export, ("Service", namespace, name), &[]).await;
        let stored = trace.as_ref().ok().filter(|trace| trace.found);
        if steps.is_empty() && stored.is_some() {
            steps.push(Step::at(Stage::Export, "").healthy("the hub stores it"));
        }
        if stored.is_some_and(|trace| trace.backends.is_empty()) {
            self.notes.push("an export gets a backend only while a peer imports it".into());
            steps.extend(objects.backends().iter().flatten().filter_map(|it| Some(it.pods.as_ref()?.step())));
        } else if listed || stored.is_some() {
            steps.extend(backend::steps(&objects.backends(), &trace));
        }
        frontend::apply(&mut steps, stored.map_or(&[], |trace| &trace.conditions));
        Ok(steps)
    }
}
