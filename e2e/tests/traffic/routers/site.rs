//! A namespace with one Gateway, on which each route has a hostname of its own.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Family, Namespace, PATIENCE, Probe, Service, Web, eventually, port};
use serde_json::{Value, json};

/// For a request that must not fail, however busy the machine is.
const AMPLE: Duration = Duration::from_secs(20);

pub struct Site {
    pub namespace: Namespace,
    probe: Probe,
}

impl Site {
    pub fn new(namespace: Namespace) -> Self {
        namespace.apply(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "Gateway",
            "metadata": { "name": "front" },
            "spec": { "gatewayClassName": "fairlead", "listeners": [{ "name": "http", "protocol": "HTTP", "port": 80 }] },
        }));
        // Envoys learn of a change one by one and count for themselves, so all requests go to the same one.
        let probe = Probe::to(namespace.gateway_address("front", Family::V4), 80).via("hub-1").timeout(AMPLE);
        Self { namespace, probe }
    }

    /// Applies a Router. In its table, `/here` is the port `http` of this namespace.
    pub fn router(&self, name: &str, dtab: &str, mut spec: Value) {
        spec["dtab"] = json!(format!("/here => /#/k8s/{}/http;\n{dtab}", self.namespace.name()));
        let metadata = json!({ "name": name });
        self.namespace.apply(
            json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Router", "metadata": metadata, "spec": spec }),
        );
    }

    /// Applies a route with one rule, for the hostname `<name>.test`, and returns a client of that.
    pub fn route(&self, kind: &str, name: &str, backends: Value) -> Web {
        let host = format!("{name}.test");
        self.namespace.apply(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": kind,
            "metadata": { "name": name },
            "spec": { "parentRefs": [{ "name": "front" }], "hostnames": [host], "rules": [{ "backendRefs": backends }] },
        }));
        self.web(&host)
    }

    pub fn web(&self, host: &str) -> Web {
        self.probe.web(host)
    }

    /// Applies a Router, and an HTTPRoute of the same name that leads to it.
    pub fn routed(&self, name: &str, dtab: &str, spec: Value) -> Web {
        self.router(name, dtab, spec);
        self.route("HTTPRoute", name, json!([router(name)]))
    }
}

/// A backendRef.
pub fn router(name: &str) -> Value {
    json!({ "group": "fairlead.dev", "kind": "Router", "name": name })
}

/// A ClusterIP Service with the port `http`, for the pods of `echo`.
pub fn service(name: &str, echo: &str) -> Service {
    let http = json!([{ "name": "http", "port": 80, "targetPort": port::HTTP }]);
    Service::cluster_ip(name).selecting(echo).spec("ports", http)
}

/// The spec of a Router that takes names from `x-service`.
pub fn by_token() -> Value {
    json!({ "identifier": { "kind": "HeaderToken", "header": "x-service" } })
}

pub fn asking_for(web: &Web, service: &str) -> Web {
    web.clone().header("x-service", service)
}

/// Waits until the echo of this name answers, and returns what it saw.
#[track_caller]
pub fn await_echo(web: &Web, path: &str, name: &str) -> Value {
    eventually(&format!("{name} answers {path}"), PATIENCE, || {
        let answer = web.echo(path)?;
        ensure!(answer["name"] == name, "{answer}");
        Ok(answer)
    })
}

/// How often each value of `field` is in the answers to some requests, all of which must succeed.
pub fn tally(web: &Web, field: &str, requests: usize) -> Result<BTreeMap<String, usize>> {
    let mut connection = web.connect()?;
    let mut counts = BTreeMap::new();
    for _ in 0..requests {
        *counts.entry(connection.echo("/")?[field].as_str().unwrap().to_owned()).or_default() += 1;
    }
    Ok(counts)
}

/// A namespace, with pods already starting so that they and the Gateway get ready side by side.
pub fn with_pods(cluster: Cluster, label: &str, deployments: impl IntoIterator<Item = impl Into<Value>>) -> Namespace {
    let namespace = Namespace::new(cluster, label);
    for deployment in deployments {
        namespace.apply(deployment);
    }
    namespace
}
