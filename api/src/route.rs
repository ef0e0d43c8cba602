//! Route: rules that an agent sent, and whether the hub serves them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use crate::NameStatus;

/// The model's route, as a spec.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Route", namespaced, status = "RouteStatus")]
#[kube(doc = "A route that a tenant has attached to its load balancers. The hub writes it; edit its origin instead.")]
pub struct RouteSpec(pub fairlead_proto::Route);

impl JsonSchema for RouteSpec {
    fn schema_name() -> Cow<'static, str> {
        "RouteSpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        crate::schema::generated(fairlead_proto::ROUTE_SCHEMA)
    }
}

/// Whether a route is served.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RouteStatus {
    /// Accepted: whether the route is served. If only a part is, the reason and the message say what is left out.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The DNS records and the certificates that the hub keeps for the route. A long list is cut, and ends with
    /// those that are ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<NameStatus>,
    /// The route's destinations that have room, each with its number of backends. They stay when the Envoys are full.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub destinations: BTreeMap<String, u32>,
    /// The destinations whose RSA certificate may not sign, and which therefore get TLS 1.2 with the RSA key exchange.
    #[serde(rename = "rsaKeyExchange", default, skip_serializing_if = "Vec::is_empty")]
    pub rsa_key_exchange: Vec<String>,
}
