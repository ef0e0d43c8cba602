//! Ledger: who holds which listener port, address or hostname.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::NamePurpose;

/// The claims on 16 neighbouring ports or addresses, or one tenant's claims on hostnames. Whoever wants a port or an
/// address must write this object, so no two get the same. Claims are in the spec because a restore drops status.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize, JsonSchema)]
#[kube(group = "fairlead.dev", version = "v1alpha1", kind = "Ledger", namespaced)]
#[kube(doc = "One page of the hub's allocations. Back these up, and do not edit them.")]
pub struct LedgerSpec {
    /// The Proxy in this namespace whose listener ports these are. Absent: they are pool addresses.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proxy: Option<String>,
    /// The ports or addresses that are held, or once were.
    pub claims: Vec<Claim>,
    /// In the Ledger `names.NAMESPACE`: the hostnames that the tenant with that namespace holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<NameClaim>,
    /// In the same Ledger: when the tenant got each new certificate of the last seven days.
    #[serde(rename = "newCertificates", default, skip_serializing_if = "Vec::is_empty")]
    pub new_certificates: Vec<Time>,
}

/// One hostname that a tenant holds.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NameClaim {
    /// The hostname. A wildcard holds every name below it.
    pub hostname: String,
    /// What the tenant holds the hostname for: as its Domain, for a Record, or for a Certificate.
    pub purpose: NamePurpose,
    /// Since when the tenant has held the hostname.
    pub since: Time,
    /// Since when no object of the tenant has asked for the hostname. The claim ends ten minutes later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Time>,
}

/// One port or address.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Claim {
    /// The port or address. For an external Proxy it is both, such as `192.0.2.1:80`.
    pub value: String,
    /// The present or last holder: `NAMESPACE/FRONT-SERVICE` for an address, `NAMESPACE/LOAD-BALANCER` for a port.
    /// An address that a provider gave on request is listed as released, under its load balancer.
    pub owner: String,
    /// For a listener port, the port that clients dial, such as `80/TCP`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<String>,
    /// When the owner released the port or address. Absent: it is held.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Time>,
}
