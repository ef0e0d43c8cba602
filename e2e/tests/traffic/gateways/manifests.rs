//! Gateways and routes, and waiting for what becomes of them.

use anyhow::ensure;
use fairlead_e2e::{Namespace, PATIENCE, Web, eventually, status};
use serde_json::{Value, json};

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

pub fn listener(protocol: &str, port: u16) -> Value {
    json!({ "name": protocol.to_lowercase(), "protocol": protocol, "port": port })
}

pub fn gateway(name: &str, listeners: &[Value]) -> Value {
    object("Gateway", name, json!({ "gatewayClassName": "fairlead", "listeners": listeners }))
}

/// A route with no parent yet, that sends everything to one port.
pub fn route(kind: &str, name: &str, service: &str, port: u16) -> Value {
    object(kind, name, json!({ "rules": [{ "backendRefs": [{ "name": service, "port": port }] }] }))
}

/// Attaches a route to a Gateway.
pub fn on(gateway: &str, mut route: Value) -> Value {
    route["spec"]["parentRefs"] = json!([{ "name": gateway }]);
    route
}

#[track_caller]
pub fn await_accepted(namespace: &Namespace, route: &str, parent: &str) -> Value {
    eventually(&format!("{parent} accepts {route}"), PATIENCE, || {
        let route = namespace.objects("HTTPRoute").get(route)?;
        status::parent_condition(&route, parent, "Accepted", true).map(|_| route)
    })
}

/// Waits until every Envoy has the route: each new connection may reach another.
#[track_caller]
pub fn await_answers(web: &Web, path: &str, name: &str) {
    eventually(&format!("{name} answers for {path}"), PATIENCE, || {
        for _ in 0..16 {
            let answer = web.echo(path)?;
            ensure!(answer["name"] == name, "{answer}");
        }
        Ok(())
    });
}
