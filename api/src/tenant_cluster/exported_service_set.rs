//! ExportedServiceSet: what may leave the cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::crd::{column, define};

const NAMESPACE: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
const NAME_OR_ANY: &str = r"^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$";

/// The CRD of ExportedServiceSets.
pub(super) fn definition() -> Value {
    let rules = json!([{
        "rule": "self.metadata.name.matches('^[a-z0-9]([-a-z0-9]{0,54}[a-z0-9])?$')",
        "message": "name the set after the Tenant that it is for, or 'hub', or 'default' for all peers",
    }]);
    let columns = vec![
        column("Exported", "integer", ".status.exported"),
        column("Imported", "integer", ".status.imported"),
        column("Refused", "integer", ".status.refused"),
    ];
    define::<ExportedServiceSet>(Some(rules), Some("Ready"), columns)
}

/// The rules, and who else may write some.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "ExportedServiceSet", namespaced)]
#[kube(status = "ExportedServiceSetStatus")]
#[kube(doc = "The Services that the peer of this name may import. One named default is for every peer.")]
#[serde(rename_all = "camelCase")]
pub struct ExportedServiceSetSpec {
    /// The rules. The first that matches a Service decides what it is exported as.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub export_rules: Vec<ExportRule>,
    /// Namespaces in which a set for this peer may export that namespace's Services. Only for a set in the agent's
    /// namespace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(length(max = 63), pattern(NAMESPACE)))]
    pub delegate_to: Vec<String>,
}

/// One rule.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.nameSelector) != has(self.labelSelector)",
    "message": "a rule has either a nameSelector or a labelSelector",
}]))]
#[serde(rename_all = "camelCase")]
pub struct ExportRule {
    /// Selects Services by namespace and name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name_selector: Option<ByName>,
    /// Selects Services by their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label_selector: Option<ByLabel>,
}

/// Some Services, by namespace and name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.name != '*' || !has(self.alias) || !has(self.alias.name) || self.alias.name == '*'",
    "message": "alias.name would give every Service one name: remove it, or name one Service in place of '*'",
}]))]
pub struct ByName {
    /// The Services' namespace, or `*` for any.
    #[schemars(length(max = 63), pattern(NAME_OR_ANY))]
    pub namespace: String,
    /// The Services' name, or `*` for any.
    #[schemars(length(max = 63), pattern(NAME_OR_ANY))]
    pub name: String,
    /// What the Services are exported as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub alias: Option<Alias>,
}

/// Some Services, by their labels.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct ByLabel {
    /// The Services' namespace. Absent or `*`: any.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(NAME_OR_ANY))]
    pub namespace: Option<String>,
    /// The Services' labels. An empty selector matches every Service.
    pub selector: LabelSelector,
    /// Other names for some of the Services. The first that matches applies.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100))]
    pub aliases: Vec<ByName>,
}

/// Another namespace or name.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct Alias {
    /// The namespace. Absent or `*`: the Service's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(NAME_OR_ANY))]
    pub namespace: Option<String>,
    /// The name. Absent or `*`: the Service's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(NAME_OR_ANY))]
    pub name: Option<String>,
}

/// What the rules come to.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExportedServiceSetStatus {
    /// Accepted: whether every rule is in force. Ready: whether the peer is offered every Service that they select.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// How many Services the set exports.
    #[serde(default)]
    pub exported: u32,
    /// How many of the exported Services a peer imports.
    #[serde(default)]
    pub imported: u32,
    /// How many Services the set selects and does not export.
    #[serde(default)]
    pub refused: u32,
    /// The first 500 Services that the set exports.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exported_services: Vec<ExportedService>,
    /// The first 100 Services that the set selects and does not export.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_services: Vec<RefusedService>,
}

/// A Service that is exported.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExportedService {
    /// The Service's namespace and name.
    pub service: String,
    /// The namespace and name that peers know it by.
    pub exported_as: String,
    /// The peers that import the Service.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub importers: Vec<String>,
    /// The export's Service in the tenant's namespace of the management cluster, if `hub` imports it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub_service: Option<String>,
}

/// A Service that a rule selects, and that is not exported.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct RefusedService {
    /// The Service's namespace and name.
    pub service: String,
    /// Why the Service is not exported, in one word.
    pub reason: String,
    /// The cause and the remedy.
    pub message: String,
}
