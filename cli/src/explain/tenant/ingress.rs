//! An Ingress. It has no conditions, so the Route that the hub stores is the evidence, and the agent gives the causes.

use std::collections::BTreeMap;

use anyhow::Result;
use fairlead_api::tenant_cluster::OLD_INGRESS_CLASS;
use fairlead_proto::server::Mode;
use fairlead_proto::{Kind as Stored, Protocol, Reason, TraceResponse};
use fairlead_translation::sources::ingress::is_canary;
use k8s_openapi::api::core::v1::Event;
use kube::api::ListParams;
use serde::Deserialize;
use serde_json::Value;

use super::backend::permitted;
use super::{Explainer, backend, front, items, key, shown, text, verdicts};
use crate::cluster::{IngressClasses, Treatment, list};
use crate::explain::step::{Stage, Step};
use crate::explain::{frontend, names};
use crate::output::age;

const EVENTS_SHOWN: usize = 5;

impl Explainer<'_> {
    pub(super) async fn ingress(&mut self, ingress: &Value) -> Result<Vec<Step>> {
        let treatment = IngressClasses::read(self.cluster, &self.agent.arguments).await?.treatment(class(ingress));
        if let Some(step) = self.unserved_ingress(ingress, treatment) {
            return Ok(vec![step]);
        }
        let mut addresses = shown(ingress);
        if treatment == Some(Treatment::ServedWithoutStatus) {
            addresses.clear();
            self.notes
                .push("its status is left to its class's controller, as ingress.otherClassesStatus is off".into());
        }
        let (namespace, name) = key(ingress);
        let paths = items(&ingress["spec"]["rules"]).flat_map(|rule| items(&rule["http"]["paths"]));
        let mut backends = Vec::new();
        for service in paths
            .map(|path| &path["backend"])
            .chain([&ingress["spec"]["defaultBackend"]])
            .filter_map(|it| it.get("service"))
        {
            let port = service["port"].get("number").unwrap_or(&service["port"]["name"]);
            backends.push(self.backend((namespace, text(&service["name"])), port, Protocol::Tcp).await?);
        }
        let trace = self.trace(Stored::Route, ("Ingress", namespace, name), &[]).await;
        let stored = trace.as_ref().ok().filter(|trace| trace.found);
        if stored
            .iter()
            .flat_map(|trace| &trace.route)
            .any(|route| !route.rules.is_empty() && route.rules.iter().all(|rule| rule.redirect.is_some()))
        {
            // It only redirects.
            backends.clear();
        }
        if is_canary(&BTreeMap::deserialize(&ingress["metadata"]["annotations"]).unwrap_or_default()) {
            backends.clear();
            self.notes.push("it is a canary, so explain its main Ingress to follow the way to its backend".into());
        }
        let mut path = front(&trace, &addresses, &[]);
        stored.inspect(|trace| names::add(&mut path, &trace.names));
        path.extend(backend::steps(&backends, &trace));
        frontend::apply_shared(&mut path, verdicts(&trace));
        frontend::apply(&mut path, stored.map_or(&[], |trace| &trace.conditions));

        let place = Step::at(Stage::Route, format!("Ingress/{name}"));
        let mut steps = vec![match (&trace, stored) {
            (Err(_), _) => place.unknown("an Ingress has no conditions, so only the hub shows what is served"),
            (_, None) => place.waiting("the hub does not have it"),
            (_, Some(_)) => place.healthy("the hub has its rules"),
        }];
        let problems = self.problems("Ingress", ingress).await;
        if !problems.iter().flatten().any(|problem| problem.reason == Reason::InvalidCertificate) {
            let bare = stored.map(|trace| uncertified(ingress, trace)).unwrap_or_default();
            let message = "no Ingress gives this host a usable certificate, so its handshakes fail";
            steps.extend(
                bare.into_iter()
                    .map(|host| Step::at(Stage::Certificate, host).broken(Reason::InvalidCertificate, message)),
            );
        }
        // Those who may not ask the agent may still read its Events.
        let warnings = if problems.is_err() { self.warnings(ingress).await? } else { Vec::new() };
        self.notes.extend(warnings.iter().take(EVENTS_SHOWN).map(|event| {
            let when = event.last_timestamp.as_ref().map(|time| format!(" of {} ago", age(time.0))).unwrap_or_default();
            let [reason, message] = [&event.reason, &event.message].map(|it| it.as_deref().unwrap_or_default());
            format!("an Event{when}, whose cause may be gone, says {reason}: {message}")
        }));
        steps.extend(path);
        Ok(steps)
    }

    /// Why Fairlead does not serve an Ingress, if it does not.
    fn unserved_ingress(&self, ingress: &Value, treatment: Option<Treatment>) -> Option<Step> {
        let use_ours = "Set its ingressClassName to a class of Fairlead's, such as fairlead, or add its class to \
                        ingress.otherClasses in the agent's chart.";
        let (message, remedy) = match class(ingress) {
            _ if self.is_off("--ingress") => {
                ("the agent does not serve Ingresses".into(), "Turn on ingress.enabled in the agent's chart.")
            }
            _ if treatment != Some(Treatment::NotServed) => return None,
            Some(name) => (format!("its class {name} is not one of Fairlead's"), use_ours),
            None => ("it names no class, and none of Fairlead's is the default".into(), use_ours),
        };
        Some(Step::at(Stage::Settings, key(ingress).1).broken(Reason::NotServed, message).remedied_by(remedy))
    }

    /// The agent's warning Events about an Ingress, the newest first.
    async fn warnings(&self, ingress: &Value) -> Result<Vec<Event>> {
        let uid = text(&ingress["metadata"]["uid"]);
        let selection =
            ListParams::default().fields(&format!("involvedObject.uid={uid},type=Warning,source=fairlead-agent"));
        let mut events =
            permitted(list::<Event>(&self.cluster.within(key(ingress).0), selection).await)?.unwrap_or_default();
        events.sort_by(|a, b| b.last_timestamp.cmp(&a.last_timestamp));
        Ok(events)
    }
}

/// The class that an Ingress names.
fn class(ingress: &Value) -> Option<&str> {
    let annotated = ingress["metadata"]["annotations"][OLD_INGRESS_CLASS].as_str();
    ingress["spec"]["ingressClassName"].as_str().or(annotated).map(str::trim)
}

/// An Ingress's TLS hosts whose server has no certificate.
fn uncertified<'a>(ingress: &'a Value, trace: &TraceResponse) -> Vec<&'a str> {
    let listeners = trace.frontends.iter().flat_map(|found| &found.spec).flat_map(|spec| &spec.listeners);
    let ending = listeners.flat_map(|it| &it.servers).filter(|it| it.mode() != Mode::TlsPassthrough);
    let bare: Vec<_> = ending.filter(|it| it.certificates.is_empty()).collect();
    let hosts = |entry: &'a Value| match entry.get("hosts") {
        Some(hosts) => items(hosts).collect::<Vec<_>>(),
        None => items(&ingress["spec"]["rules"]).map(|rule| &rule["host"]).collect(),
    };
    let hosts = items(&ingress["spec"]["tls"]).flat_map(hosts).filter_map(Value::as_str);
    hosts.filter(|host| bare.iter().any(|server| server.hostname == *host)).collect()
}
