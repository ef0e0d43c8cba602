//! What the status of a LoadBalancer or a Route says of its DNS records and certificates.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[allow(missing_docs, reason = "the field that holds it has the description")]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize, JsonSchema)]
pub enum NamePurpose {
    #[default]
    Domain,
    Record,
    Certificate,
}

/// How one DNS record or one certificate is doing.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
pub struct NameStatus {
    /// The hostname that the record or the certificate is for.
    pub hostname: String,
    /// Record or Certificate.
    pub purpose: NamePurpose,
    /// Whether external-dns has read the record, or Envoy is given the certificate.
    pub ready: bool,
    /// The reason, in one CamelCase word.
    pub reason: String,
    /// The cause and the remedy, if something is wrong.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

impl From<&NameStatus> for fairlead_proto::NameStatus {
    fn from(status: &NameStatus) -> Self {
        let NameStatus { hostname, purpose, ready, reason, message } = status.clone();
        Self { hostname, certificate: purpose == NamePurpose::Certificate, ready, reason, message }
    }
}
