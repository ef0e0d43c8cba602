//! The Certificates that the hub writes for cert-manager, one for each hostname.

use std::collections::BTreeMap;

use fairlead_api::labels;
use fairlead_runtime::Key;
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::indexed::Indexes;
use super::providers::quote;
use crate::index::HostnameIndex;

/// The part of cert-manager's kind that the hub uses.
#[derive(Clone, Debug, Default, PartialEq, CustomResource, Deserialize, Serialize)]
#[kube(group = "cert-manager.io", version = "v1", kind = "Certificate", namespaced)]
#[kube(status = "CertificateStatus", schema = "disabled")]
#[serde(rename_all = "camelCase", default)]
pub struct CertificateSpec {
    pub dns_names: Vec<String>,
    pub issuer_ref: IssuerRef,
    pub secret_name: String,
    pub secret_template: SecretTemplate,
    pub usages: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct IssuerRef {
    pub name: String,
    pub kind: String,
    pub group: String,
}

/// What cert-manager puts on the Secret.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct SecretTemplate {
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct CertificateStatus {
    conditions: Vec<CertificateCondition>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct CertificateCondition {
    r#type: String,
    status: String,
    reason: String,
    message: String,
}

#[derive(Debug)]
pub struct CertificateRecord {
    /// The object's namespace and its hostname, unless the hub did not write it.
    pub hostname: Option<Key>,
    pub spec: CertificateSpec,
    /// Whether cert-manager says that the certificate in the Secret has expired.
    pub has_expired: bool,
    /// Whether cert-manager is getting a certificate. It may never succeed, as when the issuer does not exist.
    pub is_issuing: bool,
    /// Why cert-manager's last attempt to get a certificate has failed, if it has.
    pub failure: Option<Box<str>>,
}

impl From<Certificate> for CertificateRecord {
    fn from(Certificate { metadata, spec, status }: Certificate) -> Self {
        let (key, conditions) = (Key::of(&metadata), status.unwrap_or_default().conditions);
        let failed = |kind: &str| conditions.iter().find(|it| it.r#type == kind && it.status == "False");
        let hostname = labels::annotation(&metadata, labels::FOR_HOSTNAME);
        let is_its = |hostname: &&str| fairlead_proto::hub_names::certificate(hostname) == *key.name;
        Self {
            hostname: hostname.filter(is_its).map(|hostname| key.sibling(hostname)),
            spec,
            has_expired: failed("Ready").is_some_and(|ready| ready.reason == "Expired"),
            is_issuing: conditions.iter().any(|it| it.r#type == "Issuing" && it.status == "True"),
            failure: failed("Issuing").map(|issuing| quote(&issuing.reason, &issuing.message)),
        }
    }
}

#[derive(Debug, Default)]
pub struct CertificateIndex {
    /// The namespace and the hostname of each Certificate.
    pub hostnames: HostnameIndex<Key>,
}

impl Indexes<CertificateRecord> for CertificateIndex {
    fn update(&mut self, _: &Key, record: &CertificateRecord, present: bool) {
        record.hostname.iter().for_each(|hostname| self.hostnames.set(&hostname.name, hostname, present));
    }
}
