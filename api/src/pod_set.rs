//! PodSet: the pods of one Service that is reached through the tunnel.

use std::borrow::Cow;

use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

/// The model's pod set, as a spec.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "PodSet", namespaced)]
#[kube(doc = "The pods of a tenant's Service that Envoy reaches through the tunnel. The hub writes it.")]
pub struct PodSetSpec(pub fairlead_proto::PodSet);

impl JsonSchema for PodSetSpec {
    fn schema_name() -> Cow<'static, str> {
        "PodSetSpec".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        crate::schema::generated(fairlead_proto::POD_SET_SCHEMA)
    }
}
