//! NodeSet: the nodes of one tenant cluster.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// The model's node set, as a spec.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "NodeSet", namespaced, status = "NodeSetStatus")]
#[kube(doc = "The nodes that a tenant's agent has announced. The hub writes it.")]
pub struct NodeSetSpec(pub fairlead_proto::NodeSet);

impl JsonSchema for NodeSetSpec {
    fn schema_name() -> Cow<'static, str> {
        "NodeSetSpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        crate::schema::generated(fairlead_proto::NODE_SET_SCHEMA)
    }
}

/// Which nodes the hub admits.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct NodeSetStatus {
    /// Accepted: whether every address of every node is admitted, and the health port too.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
    /// How many nodes may get traffic.
    #[serde(default)]
    pub admitted: u32,
    /// The first hundred addresses that get no traffic.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedAddress>,
}

/// An address of a node that gets no traffic.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RefusedAddress {
    /// The name of the node.
    pub node: String,
    /// The address that gets no traffic.
    pub address: String,
    /// Why the address is refused, in one CamelCase word.
    pub reason: String,
    /// The cause and the remedy.
    pub message: String,
}
