//! An Ingress. It has no conditions, so the Route that the hub stores is the evidence, and its Events only give causes.

use anyhow::Result;
use fairlead_agent::marks::{DEFAULT_INGRESS_CLASS, INGRESS_CONTROLLER};
use fairlead_proto::{Kind as Stored, Protocol, TraceResponse};
use k8s_openapi::api::core::v1::Event;
use k8s_openapi::api::networking::v1::IngressClass;
use kube::ResourceExt;
use kube::api::ListParams;
use serde_json::Value;

use super::backend::{self, permitted};
use super::{Inquiry, front, items, key, shown, text, verdicts};
use crate::cluster::list;
use crate::explain::frontage;
use crate::explain::step::{Health, Stage, Step};
use crate::output::{age, count};

const EVENTS_SHOWN: usize = 5;

impl Inquiry<'_> {
    pub(super) async fn ingress(&mut self, ingress: &Value) -> Result<Vec<Step>> {
        if let Some(step) = self.unserved_ingress(ingress).await? {
            return Ok(vec![step]);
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
        if stored.is_some_and(|trace| trace.legs.is_empty() && closed(trace) == 0) {
            // It only redirects.
            backends.clear();
        }
        let mut path = front(&trace, &shown(ingress), &[]);
        path.extend(backend::steps(&backends, &trace));
        frontage::apply_shared(&mut path, verdicts(&trace));
        frontage::apply(&mut path, stored.map_or(&[], |trace| &trace.conditions));

        let warnings = self.warnings(ingress).await?;
        let place = Stage::Route.named(format!("Ingress/{name}"));
        let caused = |reasons: &[&str], message: String| {
            let event = warnings.iter().find(|event| reasons.contains(&event.reason.as_deref().unwrap_or_default()));
            let cause = event.and_then(|event| event.message.as_ref()).map(|cause| format!(". {cause}"));
            let reason = event.and_then(|event| event.reason.as_deref()).unwrap_or(reasons[0]);
            place.broken(reason, message + &cause.unwrap_or_default())
        };
        let lacks_backend = path.iter().any(|step| step.stage == Stage::Backend && step.health == Health::Broken);
        let mut steps = vec![match (&trace, stored.map(closed)) {
            (Err(_), _) => place.unknown("an Ingress has no conditions, so only the hub shows what is served"),
            (_, None) => caused(&["Pending", "CanaryUnsupported", "InvalidIngress"], "the hub does not have it".into()),
            (_, Some(rules @ 1..)) if !lacks_backend => caused(
                &["AccessControlUnsupported", "InvalidAnnotation", "InvalidPath", "InvalidIngress", "BackendNotFound"],
                format!("every request gets an error under {}", count(rules, "rule")),
            ),
            _ => place.healthy("the hub has its rules"),
        }];
        for host in stored.map(|trace| uncertified(ingress, trace)).unwrap_or_default() {
            let step = caused(&["InvalidCertificate"], format!("{host} has no certificate, so its handshakes fail"));
            steps.push(Step { stage: Stage::Listener, name: host.into(), ..step });
        }
        self.notes.extend(warnings.iter().take(EVENTS_SHOWN).map(|event| {
            let when = event.last_timestamp.as_ref().map(|time| format!(" of {} ago", age(time.0))).unwrap_or_default();
            let [reason, message] = [&event.reason, &event.message].map(|it| it.as_deref().unwrap_or_default());
            format!("an Event{when}, whose cause may be gone, says {reason}: {message}")
        }));
        steps.extend(path);
        Ok(steps)
    }

    /// Why Fairlead does not serve it, if it does not.
    async fn unserved_ingress(&self, ingress: &Value) -> Result<Option<Step>> {
        let annotated = ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"].as_str();
        let named = ingress["spec"]["ingressClassName"].as_str().or(annotated).map(str::trim);
        let classes = permitted(list::<IngressClass>(&self.cluster.all(), ListParams::default()).await)?;
        let serves = |class: &IngressClass| {
            let is_default = || class.annotations().get(DEFAULT_INGRESS_CLASS).is_some_and(|it| it == "true");
            class.spec.as_ref().is_some_and(|spec| spec.controller.as_deref() == Some(INGRESS_CONTROLLER))
                && named.map_or_else(is_default, |name| class.name_any() == name)
        };
        let use_ours = "Set its ingressClassName to a class of Fairlead's, such as fairlead.";
        let (message, remedy) = match named {
            _ if self.is_off("--ingress") => {
                ("the agent does not serve Ingresses".into(), "Turn on ingress.enabled in the agent's chart.")
            }
            _ if classes.is_none_or(|classes| classes.iter().any(serves)) => return Ok(None),
            Some(name) => (format!("its class {name} is not one of Fairlead's"), use_ours),
            None => ("it names no class, and none of Fairlead's is the default".into(), use_ours),
        };
        Ok(Some(Stage::Settings.named(key(ingress).1).broken("NotServed", message).remedied_by(remedy)))
    }

    /// The agent's, the newest first.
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

/// How many rules answer with an error of Envoy's own.
fn closed(trace: &TraceResponse) -> usize {
    trace.route.iter().flat_map(|route| &route.rules).filter(|rule| rule.status >= 400).count()
}

/// Its TLS hosts whose server has no certificate.
fn uncertified<'a>(ingress: &'a Value, trace: &TraceResponse) -> Vec<&'a str> {
    let listeners = trace.frontages.iter().flat_map(|found| &found.spec).flat_map(|spec| &spec.listeners);
    let bare: Vec<_> = listeners.flat_map(|it| &it.servers).filter(|it| it.certificates.is_empty()).collect();
    let hosts = |entry: &'a Value| match entry.get("hosts") {
        Some(hosts) => items(hosts).collect::<Vec<_>>(),
        None => items(&ingress["spec"]["rules"]).map(|rule| &rule["host"]).collect(),
    };
    let hosts = items(&ingress["spec"]["tls"]).flat_map(hosts).filter_map(Value::as_str);
    hosts.filter(|host| bare.iter().any(|server| server.hostname == *host)).collect()
}
