//! Export: a Service that a tenant lets others use, and who does.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// The model's export, as a spec.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Export", namespaced, status = "ExportStatus")]
#[kube(doc = "A Service that a tenant offers to its peers. The hub writes it; edit the tenant's export rules instead.")]
pub struct ExportSpec(pub fairlead_proto::Export);

impl JsonSchema for ExportSpec {
    fn schema_name() -> Cow<'static, str> {
        "ExportSpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        crate::schema::generated(fairlead_proto::EXPORT_SCHEMA)
    }
}

/// Who gets an export.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ExportStatus {
    /// Accepted: whether the export is offered to some peer.
    #[serde(default)]
    #[schemars(schema_with = "crate::schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The tenants whose load balancers or routes send to the export, and `hub` if it is offered to that peer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub importers: Vec<String>,
}
