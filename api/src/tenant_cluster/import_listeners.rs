//! ImportListeners: the ports on which the connector accepts traffic for imports.

use fairlead_proto::Port;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::crd::{column, define, wide};

/// The CRD of ImportListeners.
pub(super) fn definition() -> Value {
    let columns =
        vec![column("Load-Balancer", "string", ".spec.loadBalancer"), wide(column("Ports", "string", ".spec.ports"))];
    define::<ImportListeners>(None, None, columns)
}

/// The connector's ports that lead to one of the hub's load balancers for imports.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "ImportListeners", namespaced)]
#[kube(plural = "importlisteners", singular = "importlistener")]
#[kube(doc = "Ports on which the connector takes imports into the tunnel. The agent writes it, in its own namespace.")]
#[serde(rename_all = "camelCase")]
pub struct ImportListenersSpec {
    /// The name of the LoadBalancer in the hub.
    pub load_balancer: String,
    /// The ports with their protocols, such as `10001/TCP`. Each number is also the load balancer's port.
    pub ports: Vec<String>,
}

impl ImportListenersSpec {
    /// The ports, without those that are malformed.
    pub fn listened(&self) -> impl Iterator<Item = Port> {
        self.ports.iter().filter_map(|port| Port::parse(port))
    }
}
