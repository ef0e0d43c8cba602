//! A shared Proxy with one Envoy, for a test to fill.

use anyhow::{Context, Result};
use fairlead_e2e::fault::Fault;
use fairlead_e2e::{Cluster, Controller, PATIENCE, Probe, eventually, fault, lab, model};
use fairlead_proto::{Listener, LoadBalancer, Server};
use serde_json::{Value, json};

use super::stage::{SYSTEM, SharedProxy, envoys, one_envoy};

pub struct SharedEnvoy {
    pub proxy: SharedProxy,
}

impl SharedEnvoy {
    pub fn new(label: &str) -> Self {
        // With this many workers, a few hundred ports or backends take as many descriptors as thousands do with two.
        let mut spec = one_envoy();
        spec["workers"] = json!(16);
        Self { proxy: SharedProxy::new(label, spec) }
    }

    /// Waits until the Envoy has reported what it has, which it does once it has something to serve.
    pub fn await_capacity(&self) {
        let descriptors = eventually("the Proxy knows its capacity", PATIENCE, || {
            self.proxy.get()?["status"]["capacity"]["descriptors"].as_u64().context("it does not")
        });
        assert!(descriptors <= 20_000, "the floods are sized for the lab's limit on open files, not for {descriptors}");
    }

    pub fn pod(&self) -> Result<Value> {
        let pods = envoys(SYSTEM, self.proxy.name())?;
        pods.into_iter().find(|pod| pod["metadata"]["deletionTimestamp"].is_null()).context("it has no pod")
    }

    /// Drops what the hub's pods send to the Envoy's probe port.
    pub fn hide_from_hubs(&self) -> Vec<Fault> {
        let address = |pod: &Value| pod["status"]["podIP"].as_str().expect("a ready pod has an address").to_owned();
        let hubs: Vec<_> = Controller::HUB.replicas().iter().map(address).collect();
        let envoy = address(&self.pod().expect("the Envoy runs"));
        let matching = format!("ip saddr {{ {} }} ip daddr {envoy} tcp dport 8002", hubs.join(", "));
        Cluster::Hub.nodes().into_iter().map(|node| fault::drop_packets(node, &matching)).collect()
    }

    /// The sum of the samples of `metric` whose labels contain `labels`.
    pub fn figure(&self, metric: &str, labels: &str) -> Result<u64> {
        let address = self.pod()?["status"]["podIP"].as_str().context("it has no address")?.parse()?;
        let stats = Probe::to(address, 8002).timeout(PATIENCE);
        let text = lab::on_host("hub-1", || stats.request("GET", "/stats/prometheus", &[]))?.body;
        let samples =
            text.lines().filter(|line| line.starts_with(&format!("envoy_{metric}{{")) && line.contains(labels));
        Ok(samples.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
    }
}

/// A load balancer that serves HTTP on port 80.
pub fn http_balancer(name: &str) -> LoadBalancer {
    model::balancer(name, [Listener { backends: Vec::new(), servers: vec![Server::default()], ..model::tcp(80, 0) }])
}
