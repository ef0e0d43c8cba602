//! Fills in what an API server adds to an object, as far as the agent's jobs rely on it.
//!
//! The jobs know the defaults of Gateway API's optional fields themselves, except that of an HTTPRoute's `rules`.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Map, Value, json};

use super::inventory::text;

const FIRST_NODE_PORT: usize = 30_000;
const NODE_PORTS: usize = 2_768;
/// How many NodePorts lie between the first of one Service and the first of the next.
const NODE_PORT_STRIDE: usize = 7;

/// Completes the object that comes after `earlier` others. A later object is younger, and so loses a conflict.
pub fn fill(object: &mut Value, earlier: usize) {
    let (kind, name) = (text(&object["kind"]).to_owned(), object["metadata"]["name"].clone());
    let Some(object) = object.as_object_mut() else { return };
    if let Some(metadata) = child(object, "metadata") {
        let later = SignedDuration::from_secs(i64::try_from(earlier).unwrap_or_default());
        let created = Timestamp::now().checked_add(later).unwrap_or(Timestamp::MAX);
        let uid = format!("00000000-0000-4000-8000-{earlier:012}");
        add(metadata, json!({"uid": uid, "generation": 1, "creationTimestamp": created}));
        if kind == "Namespace" {
            child(metadata, "labels").and_then(|labels| labels.insert("kubernetes.io/metadata.name".into(), name));
        }
    }
    match (&*kind, object.get_mut("spec").and_then(Value::as_object_mut)) {
        ("Service", Some(spec)) => service(spec, earlier),
        ("HTTPRoute", Some(spec)) => {
            add(spec, json!({"rules": [{"matches": [{"path": {"type": "PathPrefix", "value": "/"}}]}]}));
        }
        _ => {}
    }
}

fn service(spec: &mut Map<String, Value>, earlier: usize) {
    add(spec, json!({"type": "ClusterIP", "sessionAffinity": "None"}));
    let is = |field: &str, value: Value| spec.get(field) == Some(&value);
    let (is_balancer, is_node_port) = (is("type", json!("LoadBalancer")), is("type", json!("NodePort")));
    let has_node_ports = is_node_port || is_balancer && !is("allocateLoadBalancerNodePorts", json!(false));
    let is_checked = is_balancer && is("externalTrafficPolicy", json!("Local"));
    let is_dual = is("ipFamilyPolicy", json!("RequireDualStack"));
    if !is("type", json!("ExternalName")) {
        let families = if is_dual { json!(["IPv4", "IPv6"]) } else { json!(["IPv4"]) };
        add(spec, json!({"clusterIP": "10.96.0.2", "ipFamilies": families, "internalTrafficPolicy": "Cluster"}));
    }
    if is_balancer || is_node_port {
        add(spec, json!({"externalTrafficPolicy": "Cluster"}));
    }
    let node_port = |index: usize| FIRST_NODE_PORT + (earlier * NODE_PORT_STRIDE + index) % NODE_PORTS;
    if is_checked {
        add(spec, json!({"healthCheckNodePort": node_port(0)}));
    }
    for (index, port) in entries(spec.get_mut("ports")).enumerate() {
        let number = port.get("port").cloned();
        add(port, json!({"protocol": "TCP", "targetPort": number}));
        if has_node_ports {
            add(port, json!({"nodePort": node_port(index + 1)}));
        }
    }
}

/// Adds those of `defaults` that `fields` lack.
fn add(fields: &mut Map<String, Value>, defaults: Value) {
    for (name, value) in defaults.as_object().into_iter().flatten() {
        fields.entry(name).or_insert_with(|| value.clone());
    }
}

/// The map under `name`, which is made if it is missing. `None` if something else is there.
fn child<'a>(fields: &'a mut Map<String, Value>, name: &str) -> Option<&'a mut Map<String, Value>> {
    fields.entry(name).or_insert_with(|| json!({})).as_object_mut()
}

/// The maps in a list. Whatever else a file has there is left for the agent's reading to refuse.
pub fn entries(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}
