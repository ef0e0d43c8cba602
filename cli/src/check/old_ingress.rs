//! Converts an Ingress that was written for a beta version of the API.

use fairlead_proto::Reason;
use serde_json::{Value, json};

use super::defaults::entries;
use super::inventory::{Cause, text};

const CURRENT: &str = "networking.k8s.io/v1";

/// Gives an Ingress the present form, and says so if it had another.
pub fn convert(ingress: &mut Value) -> Option<Cause> {
    let version = text(&ingress["apiVersion"]).to_owned();
    let (is_old, mut lacks_type) = (version != CURRENT, false);
    ingress["apiVersion"] = CURRENT.into();
    let spec = ingress.get_mut("spec")?.as_object_mut()?;
    if is_old && let Some(backend) = spec.remove("backend") {
        spec.insert("defaultBackend".into(), converted(backend));
    }
    for rule in entries(spec.get_mut("rules")) {
        for path in entries(rule.get_mut("http").and_then(|http| http.get_mut("paths"))) {
            lacks_type |= !path.contains_key("pathType");
            path.entry("pathType").or_insert("ImplementationSpecific".into());
            if let Some(backend) = path.get_mut("backend").filter(|_| is_old) {
                *backend = converted(backend.take());
            }
        }
    }
    let (message, remedy) = match (is_old, lacks_type) {
        (true, _) => (
            format!("Kubernetes 1.22 and later take no Ingress of {version}. It was checked as one of {CURRENT}."),
            "Convert it, as with `kubectl convert`.",
        ),
        (false, true) => (
            "A path has no pathType, so Kubernetes refuses the Ingress. It was checked as ImplementationSpecific."
                .into(),
            "Give each path a pathType.",
        ),
        (false, false) => return None,
    };
    Some(Cause::difference(Reason::Invalid, message, remedy))
}

fn converted(backend: Value) -> Value {
    let (Some(name), port) = (backend.get("serviceName"), &backend["servicePort"]) else { return backend };
    let port = if port.is_string() { json!({"name": port}) } else { json!({"number": port.as_i64().unwrap_or(0)}) };
    json!({"service": {"name": name, "port": port}})
}
