//! The Envoys of a Proxy.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{Cluster, Probe, eventually, lab, status};
use serde_json::Value;

use super::LONG;
use super::machine::Process;

/// The host from which pods are reached without kube-proxy.
pub const NODE: &str = "hub-1";
const PROBE_PORT: u16 = 8002;

pub struct Envoy(pub Value);

impl Envoy {
    /// Waits until each hub node has a ready one. That of [`NODE`] is first.
    pub fn all((namespace, proxy): (&str, &str)) -> Vec<Self> {
        eventually("the Envoys are ready", LONG, || {
            let objects = Cluster::Hub.objects("Pod").within(namespace);
            let mut pods = objects.labelled(&format!("fairlead.dev/proxy={proxy}"))?;
            pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
            ensure!(pods.len() == Cluster::Hub.nodes().len(), "there are {}", pods.len());
            pods.iter().try_for_each(|pod| status::condition(pod, "Ready", true).map(drop))?;
            pods.sort_by_key(|pod| pod["spec"]["nodeName"] != NODE);
            Ok(pods.into_iter().map(Self).collect())
        })
    }

    pub fn address(&self) -> Result<IpAddr> {
        Ok(self.0["status"]["podIP"].as_str().context("the pod has no address")?.parse()?)
    }

    pub fn memory(&self) -> Result<f64> {
        Process::of(Cluster::Hub, &self.0)?.memory()
    }

    pub fn is_connected(&self) -> Result<bool> {
        let probe = Probe::to(self.address()?, PROBE_PORT).timeout(LONG);
        let answer = lab::on_host(NODE, || probe.request("GET", "/stats/prometheus", &[]))?;
        let state = answer.body.lines().find(|line| line.starts_with("envoy_control_plane_connected_state"));
        Ok(state.context("Envoy does not say whether it is connected")?.ends_with(" 1"))
    }

    /// The bytes that have come over its present connection to the hub, with the handshake and pings.
    pub fn bytes_from_hub(&self) -> Result<u64> {
        let namespace = self.0["metadata"]["namespace"].as_str().context("the pod has no namespace")?;
        let host = format!("hub/{namespace}/{}", status::name(&self.0));
        let sockets =
            lab::exec(&host, &["ss", "--tcp", "--info", "--numeric", "state", "established", "dport", "8444"])?;
        let count = sockets.split_whitespace().find_map(|word| word.strip_prefix("bytes_received:"));
        Ok(count.context("Envoy has no connection to the hub")?.parse()?)
    }
}

/// The listener port of a LoadBalancer's first port, once it has one.
pub fn listener_port(balancer: &Value) -> Option<u16> {
    balancer["status"]["ports"][0]["listenerPort"].as_u64()?.try_into().ok()
}
