//! LoadBalancer: what an agent sent, and what the hub made of it.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::NameStatus;

/// The model's load balancer, as a spec.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "LoadBalancer", namespaced)]
#[kube(status = "LoadBalancerStatus", shortname = "lb")]
#[kube(doc = "A load balancer that a tenant has asked for. The hub writes it; edit its origin instead.")]
pub struct LoadBalancerSpec(pub fairlead_proto::LoadBalancer);

impl JsonSchema for LoadBalancerSpec {
    fn schema_name() -> Cow<'static, str> {
        "LoadBalancerSpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        crate::schema::generated(fairlead_proto::LOAD_BALANCER_SCHEMA)
    }
}

/// What a load balancer has been given, and how it is doing.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct LoadBalancerStatus {
    /// Accepted: whether the Tenant's policy lets the load balancer be served. Ready: whether it carries traffic.
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The load balancer's IP addresses or hostnames.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// The AddressPool that gave the load balancer's addresses, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address_pool: Option<String>,
    /// Whether the load balancer has that pool by its own choice, so that it is served only while the tenant may use it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pool_chosen: bool,
    /// Whether the load balancer's TCP connections must start with a PROXY header from the balancer in front.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_proxy_header: bool,
    /// Whether the hub is still working out the addresses.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub addresses_pending: bool,
    /// For a load balancer whose annotations ask a cloud for an internal address: Internal if a provider is asked for
    /// one or it names its pool, Withheld if it is not served, or Public if it keeps a public address from release 0.1.0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exposure: Option<Exposure>,
    /// The DNS records and the certificates that the hub keeps for the load balancer. A long list is cut, and ends with
    /// those that are ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<NameStatus>,
    /// The path of each port.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<PortPath>,
    /// The load balancer's front Service, in this namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub front_service: Option<String>,
    /// The Proxy that carries the load balancer, as namespace and name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    /// Whether the front Service alone enforces the source ranges, because Envoy does not see clients' addresses.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub source_ranges_at_front: bool,
    /// The source ranges whose connections may be open: those in the spec, and earlier ones that wider ranges replaced.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub admitted_ranges: Vec<String>,
    /// The load balancer's origin, addresses and ports, on one line each, for kubectl's columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summary: Option<Summary>,
}

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Exposure {
    Internal,
    Withheld,
    Public,
}

/// The path of one port.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PortPath {
    /// The port that clients dial.
    pub port: u16,
    /// TCP or UDP.
    pub protocol: String,
    /// The port that Envoy listens on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listener_port: Option<u16>,
    /// The tenant's NodePorts that Envoy sends to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub node_ports: Vec<u32>,
}

/// A load balancer in a few words.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Summary {
    /// The tenant's object that the load balancer was made from.
    pub origin: String,
    /// The load balancer's addresses.
    pub addresses: String,
    /// The load balancer's ports.
    pub ports: String,
}

impl LoadBalancerStatus {
    /// The pool that the load balancer has by its own choice, even if it names none any more.
    pub fn chosen_pool(&self) -> Option<&str> {
        self.address_pool.as_deref().filter(|_| self.pool_chosen)
    }
}
