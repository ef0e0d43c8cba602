//! What an Envoy holds, as a hub replica tells it to `kubectl fairlead proxy config`.

use serde::{Deserialize, Serialize};

/// The port, on a hub pod's loopback address, that answers `GET /proxies/NAMESPACE/NAME` with a list of [`Inventory`].
pub const INVENTORY_PORT: u16 = 8082;

/// What one Envoy holds.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    /// The Envoy's pod, or the name of a machine outside Kubernetes.
    pub name: String,
    /// Whether the Envoy has answered for all that it uses. A rejection is an answer.
    pub settled: bool,
    /// The Envoy's resources, by kind and then by name.
    pub resources: Vec<Holding>,
}

/// One resource in one Envoy.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Holding {
    /// Listener, Filter, Routes, Cluster, Endpoints, Secret or Runtime.
    pub kind: String,
    /// The resource's name in Envoy.
    pub name: String,
    /// The version that Envoy should have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// Whether Envoy has that version.
    pub state: SyncState,
    /// Envoy's message, if it rejected the resource.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejection: Option<String>,
    /// A listener's sockets, a cluster's algorithm, the sockets of endpoints, or the hostnames of routes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub summary: Vec<String>,
}

/// Where an Envoy stands with a resource, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub enum SyncState {
    /// Envoy has accepted the current version.
    Synced,
    /// Envoy still has a resource that is gone.
    Removing,
    /// Envoy has not been sent the current version, or has not answered.
    Pending,
    /// Envoy has refused the current version, and keeps any from before.
    Rejected,
}
