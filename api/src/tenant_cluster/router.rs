//! The Router, as its owner writes and reads it.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::crd::{column, define};

/// The most segments of a request's name that a Router's result may depend on.
pub const NAME_SEGMENTS: usize = 16;

/// How requests get their names, what the names are bound to, and how those Services are called.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Router", namespaced, status = "RouterStatus")]
#[kube(doc = "Sends each request to the Service that its name is delegated to. Use it as a backendRef of a route.")]
#[serde(rename_all = "camelCase")]
pub struct RouterSpec {
    /// Where a request's name is taken from. Absent: its Host, as one segment.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identifier: Option<IdentifierSpec>,
    /// What every name starts with. Absent: /svc.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dst_prefix: Option<String>,
    /// The delegation table: rules such as `/svc => /#/k8s/NAMESPACE/PORT`, parted by `;`. The last is tried first.
    pub dtab: String,
    /// Whether a request goes only to a node with a ready pod of its Service, and stays on that node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_local: Option<bool>,
    /// How a node is chosen: LeastRequest (the less busy of two, and the default), RoundRobin or ConsistentHash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_balancer: Option<Balancing>,
    /// The header that ConsistentHash hashes. Absent: the client's address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hash_header: Option<String>,
    /// Retries of failed connections, as a percentage of a Service's open requests, beyond 100 at once. 0: none.
    /// Absent: 20.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 100))]
    pub retry_budget_percent: Option<u32>,
    /// The most requests that each Envoy has open to one port of one Service. More get 503 at once. Absent: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_concurrent_requests: Option<u32>,
}

/// Where a request's name is taken from.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct IdentifierSpec {
    /// HeaderToken (a header's value is one segment, and the default), Header (its value is a path) or Path (the first
    /// segments of the request's path). Linkerd's names for these work too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<IdentifierKind>,
    /// The header. Absent: Host for HeaderToken, l5d-name for Header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<String>,
    /// How many segments Path takes. Absent: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = NAME_SEGMENTS))]
    pub segments: Option<u32>,
    /// Whether Path removes those segments from the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consume: Option<bool>,
}

#[allow(missing_docs, reason = "comments here would change the schema; the field describes the values")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum IdentifierKind {
    HeaderToken,
    Header,
    Path,
    #[serde(rename = "io.l5d.header.token")]
    LinkerdHeaderToken,
    #[serde(rename = "io.l5d.header")]
    LinkerdHeader,
    #[serde(rename = "io.l5d.path")]
    LinkerdPath,
}

#[allow(missing_docs, reason = "comments here would change the schema; the field describes the values")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub enum Balancing {
    LeastRequest,
    RoundRobin,
    ConsistentHash,
}

/// What a Router serves.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RouterStatus {
    /// Accepted: whether this spec serves. ResolvedRefs: whether all that the serving table spells out exists.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many names reach a Service. Names that the table does not tell apart count as one.
    #[serde(default)]
    pub bound_names: u32,
    /// The first hundred rules of the serving table that lead no name to a Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unbound_rules: Vec<UnboundRule>,
    /// The last spec that was accepted. It keeps serving while a later one is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub serving: Option<RouterSpec>,
}

/// A rule that never binds.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct UnboundRule {
    /// The line of the table on which the rule starts.
    pub line: u32,
    /// The rule, cut short if it is long.
    pub rule: String,
    /// Unreached, Negative, TooDeep, or Refuses for one that ends in `!` or `$`.
    pub reason: String,
    /// The reason in a sentence.
    pub message: String,
}

/// The CRD of Routers.
pub(super) fn definition() -> Value {
    let columns = vec![
        column("Names", "integer", ".status.boundNames"),
        column("Resolved", "string", r#".status.conditions[?(@.type=="ResolvedRefs")].status"#),
    ];
    define::<Router>(None, Some("Accepted"), columns)
}
