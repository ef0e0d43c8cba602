//! PublishedService: what the connector may dial.

use std::collections::BTreeMap;

use fairlead_proto::names::DEFAULT_PEER;
use fairlead_proto::{Port, hostnames};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::crd::{column, define, wide};

/// The key, in the connector's Secret, of the relay's address as `host:port`.
pub const RELAY_ADDRESS: &str = "relay";

/// The CRD of PublishedServices.
pub(super) fn definition() -> Value {
    let columns = vec![
        column("Service-Namespace", "string", ".spec.namespace"),
        column("Service", "string", ".spec.service"),
        wide(column("External-Name", "string", ".spec.externalName")),
    ];
    define::<PublishedService>(None, None, columns)
}

/// The ports of one Service that the connector may dial.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "PublishedService", namespaced)]
#[kube(
    doc = "A Service that the hub's Envoys may reach through the tunnel. The agent writes it, in its own namespace."
)]
#[serde(rename_all = "camelCase")]
pub struct PublishedServiceSpec {
    /// The Service's namespace.
    pub namespace: String,
    /// The Service's name.
    pub service: String,
    /// The Service's UID, from which the ids of its pods are made.
    pub uid: String,
    /// The Service's first IP family, IPv4 or IPv6. Its pods are dialled in another only if it has none in this one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub family: String,
    /// The name outside the cluster that the connector resolves and dials, in place of pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_name: Option<String>,
    /// The ports that may be dialled.
    pub ports: Vec<PublishedPort>,
}

/// One port of a Service that the connector may dial.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PublishedPort {
    /// The Service's port and its protocol, such as `80/TCP`.
    pub port: String,
    /// The port's name, by which EndpointSlices give the port of each pod.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// The port to dial at an external name. Default: the Service's port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_port: Option<u16>,
    /// Whether each peer's load balancers and routes may use the port. The entry `default` is for the peers that have
    /// none. Absent: only this tenant's own may.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub exported_to: BTreeMap<String, bool>,
}

impl PublishedServiceSpec {
    /// The entry for `port`, if it is published.
    pub fn port(&self, port: Port) -> Option<&PublishedPort> {
        self.ports.iter().find(|published| Port::parse(&published.port) == Some(port))
    }
}

impl PublishedPort {
    /// Whether the tenant `peer` may send to the port.
    pub fn is_exported_to(&self, peer: &str) -> bool {
        self.exported_to.get(peer).or(self.exported_to.get(DEFAULT_PEER)).is_some_and(|exported| *exported)
    }
}

/// Whether the admin's list allows an external name. Each entry is a name, or `*.` and a suffix.
pub fn allows_external_name(allowed: &[String], name: &str) -> bool {
    let plain = |name: &str| name.trim().trim_end_matches('.').to_ascii_lowercase();
    allowed.iter().map(|entry| plain(entry)).any(|entry| !entry.is_empty() && hostnames::covers(&entry, &plain(name)))
}
