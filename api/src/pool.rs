//! AddressPool: addresses that the network routes to management nodes.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The addresses, and the nodes that they are routed to.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "AddressPool", status = "AddressPoolStatus")]
#[kube(doc = "Addresses that the network routes to nodes of the management cluster, for the hub to give out.")]
#[serde(rename_all = "camelCase")]
pub struct AddressPoolSpec {
    /// The networks, of either family. One with more than two addresses keeps back its first and, in IPv4, its last.
    /// An address that is removed from here stays with the load balancer that has it.
    #[schemars(schema_with = "crate::schema::cidrs", length(min = 1))]
    pub cidrs: Vec<String>,
    /// The management nodes that the networks are routed to. Absent: all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_selector: Option<LabelSelector>,
}

/// How much of a pool is used.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct AddressPoolStatus {
    /// Ready: whether the pool has a free address in each of its families.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
    /// How many of the pool's IPv4 addresses are used and free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv4: Option<Usage>,
    /// How many of the pool's IPv6 addresses are used and free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipv6: Option<Usage>,
    /// How many of the used addresses are no longer in `spec.cidrs`. Their load balancers keep them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outside: Option<u32>,
}

/// How much of a range is used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Usage {
    /// How many addresses or ports are held.
    pub used: u32,
    /// How many addresses or ports are free, up to 4294967295.
    pub free: u32,
}
