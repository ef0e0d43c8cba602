//! One test's namespace, hosts and Ingresses.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, Web, eventually, plan, port};
use serde_json::{Value, json};

/// Allows for Envoy's retries while a new NodePort starts to answer, on a busy machine.
pub const AMPLE: Duration = Duration::from_secs(15);

pub struct Site {
    pub namespace: Namespace,
}

impl Site {
    /// Starts the echoes, each behind a Service of its name that has no NodePort.
    pub fn new(cluster: Cluster, label: &str, echoes: &[&str]) -> Self {
        let namespace = Namespace::new(cluster, label);
        for name in echoes {
            namespace.apply(Echo::new(name));
            namespace.apply(Service::cluster_ip(name).tcp(80, port::HTTP).tcp(81, port::ECHO));
        }
        Self { namespace }
    }

    pub fn host(&self, name: &str) -> String {
        format!("{name}.{}.test", self.namespace.name())
    }

    /// An Ingress for one host. Each path is its type, its text and its Service.
    pub fn ingress(&self, name: &str, host: &str, paths: &[(&str, &str, &str)]) -> Value {
        let path = |(kind, path, service): &(&str, &str, &str)| {
            let backend = json!({ "service": { "name": service, "port": { "name": "tcp-80" } } });
            json!({ "pathType": kind, "path": path, "backend": backend })
        };
        let rule = json!({ "host": self.host(host), "http": { "paths": paths.iter().map(path).collect::<Vec<_>>() } });
        json!({
            "apiVersion": "networking.k8s.io/v1",
            "kind": "Ingress",
            "metadata": { "name": name },
            "spec": { "ingressClassName": "fairlead", "rules": [rule] },
        })
    }

    pub fn address(&self, ingress: &str) -> IpAddr {
        self.namespace.ingress_address(ingress, Family::V4)
    }

    /// Always through one Envoy, since another may be a moment behind it.
    pub fn web(&self, address: IpAddr, port: u16, host: &str) -> Web {
        Probe::to(address, port).via("hub-1").timeout(AMPLE).web(&self.host(host))
    }

    /// Waits for an Event about an Ingress, and returns its message.
    #[track_caller]
    pub fn event(&self, ingress: &str, reason: &str) -> String {
        eventually(&format!("{ingress} has the Event {reason}"), PATIENCE, || {
            let events = self.namespace.objects("Ingress").events(ingress)?;
            let found = events.iter().find(|event| event["reason"] == reason);
            Ok(found.with_context(|| format!("it has {}", json!(events)))?["message"].to_string())
        })
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let ingresses = self.namespace.objects("Ingress");
            for ingress in ingresses.list().unwrap() {
                ingresses.delete(fairlead_e2e::status::name(&ingress)).unwrap();
            }
        }
    }
}

/// The range for a guard: the client that comes through hub-2. Withdrawing a range drains its clients' connections to
/// the whole load balancer, so it must not hold the client of [`Site::web`], whose connections other tests keep open.
pub fn insider() -> String {
    format!("{}/32", plan::address("client-via-hub-2", Family::V4))
}

/// Adds annotations of ingress-nginx.
pub fn nginx(mut ingress: Value, annotations: &[(&str, &str)]) -> Value {
    for (name, value) in annotations {
        ingress["metadata"]["annotations"][format!("nginx.ingress.kubernetes.io/{name}")] = json!(value);
    }
    ingress
}

/// Waits until an echo answers, and returns what it saw.
#[track_caller]
pub fn reaches(web: &Web, path: &str, echo: &str) -> Value {
    eventually(&format!("{echo} answers {path}"), PATIENCE, || {
        let seen = web.echo(path)?;
        ensure!(seen["name"] == echo, "{seen}");
        Ok(seen)
    })
}

/// Waits until a path gets a status, and returns where that redirects to.
#[track_caller]
pub fn answers(web: &Web, path: &str, status: u16) -> String {
    let response = eventually(&format!("{path} gets {status}"), PATIENCE, || web.expect(path, status));
    response.headers.get("location").cloned().unwrap_or_default()
}
