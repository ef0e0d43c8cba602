//! The relays, or one tenant's connectors.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{Cluster, Controller, Objects, PATIENCE, eventually, status};

/// A Deployment at one end of the tunnel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TunnelEnd {
    /// Where it runs.
    pub cluster: Cluster,
    /// The name of its Deployment and of its Secret.
    pub name: &'static str,
    /// Its pods' label `app.kubernetes.io/name`.
    label: &'static str,
}

impl TunnelEnd {
    /// The relays.
    pub const RELAY: Self = Self { cluster: Cluster::Hub, name: "fairlead-relay", label: "fairlead-relay" };

    /// The connectors of a tenant.
    pub const fn connector(cluster: Cluster) -> Self {
        Self { cluster, name: "fairlead-agent-connector", label: "fairlead-connector" }
    }

    /// The objects of a kind in its namespace.
    pub fn objects(self, kind: &str) -> Objects {
        self.cluster.objects(kind).within(Controller::NAMESPACE)
    }

    /// Its pods, also those that are terminating.
    pub fn pods(self) -> Result<Vec<Value>> {
        self.objects("Pod").labelled(&format!("app.kubernetes.io/name={}", self.label))
    }

    /// Waits until all replicas are ready and no earlier pod is left, and returns their pods.
    #[track_caller]
    pub fn replicas(self) -> Vec<Value> {
        eventually(&format!("{self:?} has settled"), PATIENCE, || {
            let (deployment, pods) = (self.objects("Deployment").get(self.name)?, self.pods()?);
            status::rolled_out(&deployment)?;
            ensure!(deployment["spec"]["replicas"] == pods.len(), "it has {} pods", pods.len());
            for pod in &pods {
                ensure!(pod["metadata"]["deletionTimestamp"].is_null(), "{} is leaving", status::name(pod));
                status::condition(pod, "Ready", true)?;
            }
            Ok(pods)
        })
    }

    /// Whether one of its pods has this address. A pod that the tunnel reaches sees a connector as its peer.
    pub fn has_address(self, address: IpAddr) -> Result<bool> {
        let (pods, address) = (self.pods()?, address.to_string());
        Ok(pods.iter().flat_map(|pod| status::items(&pod["status"]["podIPs"])).any(|own| own["ip"] == address))
    }

    /// One key of its Secret, as text.
    pub fn secret(self, key: &str) -> Result<String> {
        status::secret_text(&self.objects("Secret").get(self.name)?, key)
    }
}
