//! Tenants' certificates, authorities and key sets, which are stored as Secrets in their namespaces.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::labels;
use fairlead_api::labels::annotation;
use fairlead_proto::{Origin, SecretContent, hub_names};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use super::Provenance;

const CERTIFICATES: &str = "tls.crt";
const KEY: &str = "tls.key";
const KEY_SET: &str = "jwks.json";
/// The kind in the origin of an issued certificate.
const ISSUED: &str = "Certificate";

/// A Secret that an agent sent, or that cert-manager has filled for the tenant.
#[derive(Clone, Debug)]
pub struct TlsRecord {
    pub spec: Arc<fairlead_proto::Secret>,
    /// Who sent the Secret.
    pub provenance: Provenance,
    /// The hostname, if cert-manager has filled the Secret.
    issued_for: Option<Box<str>>,
}

impl TlsRecord {
    /// Whether `secret` came from an agent, and is none of the hub's own.
    pub fn is_one(secret: &Secret) -> bool {
        secret.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(labels::TLS))
    }

    /// Reads a Secret that cert-manager has filled for a Certificate of the hub's, unless Envoy would refuse it.
    pub fn issued(Secret { metadata, data, .. }: &Secret) -> Option<Self> {
        labels::get(&metadata.labels, labels::ISSUED)?;
        let (name, hostname) = (metadata.name.as_deref()?, annotation(metadata, labels::FOR_HOSTNAME)?);
        let text = |key| std::str::from_utf8(&data.as_ref()?.get(key)?.0).ok();
        let (namespace, uid) = (metadata.namespace.clone()?, metadata.uid.clone().unwrap_or_default());
        let origin = Origin { kind: ISSUED.into(), namespace, name: name.into(), uid };
        let spec = fairlead_pki::secret::from_pem(
            origin,
            SecretContent::Certificate { chain: text(CERTIFICATES)?, key: text(KEY)? },
        );
        let is_usable = hub_names::certificate(hostname) == name
            && !spec.key.is_empty()
            && fairlead_pki::secret::check(&spec).is_ok();
        let provenance = Provenance::new(spec.digest(), metadata);
        is_usable.then(|| Self { provenance, spec: Arc::new(spec), issued_for: Some(hostname.into()) })
    }

    /// The hostname that the certificate was issued for, if no agent sent it.
    pub fn issued_for(&self) -> Option<&str> {
        self.issued_for.as_deref()
    }

    /// The Secret that stores `spec`, with no name. Its type is Opaque, because a type cannot change and a key can go.
    pub fn stored(tenant: &str, spec: &fairlead_proto::Secret) -> Secret {
        let mut labels = labels::of(Some(tenant), spec.origin.as_ref());
        labels.insert(labels::TLS.to_owned(), "true".to_owned());
        let origin =
            spec.origin.iter().map(|origin| (labels::ORIGIN.to_owned(), serde_json::json!(origin).to_string()));
        let data = [(CERTIFICATES, &spec.certificates), (KEY, &spec.key), (KEY_SET, &spec.key_set)];
        let data = data.into_iter().filter(|(_, pem)| !pem.is_empty());
        Secret {
            metadata: ObjectMeta { labels: Some(labels), annotations: Some(origin.collect()), ..Default::default() },
            data: Some(data.map(|(key, pem)| (key.to_owned(), ByteString(pem.clone().into_bytes()))).collect()),
            ..Default::default()
        }
    }
}

impl From<Secret> for TlsRecord {
    fn from(Secret { metadata, data, .. }: Secret) -> Self {
        let mut data: BTreeMap<_, _> = data.unwrap_or_default();
        let mut text = |key| data.remove(key).and_then(|pem| String::from_utf8(pem.0).ok()).unwrap_or_default();
        let spec = fairlead_proto::Secret {
            origin: annotation(&metadata, labels::ORIGIN).and_then(|origin| serde_json::from_str(origin).ok()),
            certificates: text(CERTIFICATES),
            key: text(KEY),
            key_set: text(KEY_SET),
        };
        Self { provenance: Provenance::new(spec.digest(), &metadata), spec: Arc::new(spec), issued_for: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_secret_reads_back_with_its_digest_and_keeps_its_key_in_its_data() {
        let origin = Origin { kind: "Secret".into(), namespace: "shop".into(), name: "a.b".into(), uid: "1".into() };
        for key in ["", "the key"] {
            let spec = fairlead_proto::Secret {
                origin: Some(origin.clone()),
                certificates: "chain".into(),
                key: key.into(),
                ..Default::default()
            };
            let stored = TlsRecord::stored("east", &spec);
            assert!(TlsRecord::is_one(&stored) && !format!("{:?}", stored.metadata).contains("the key"));
            let record = TlsRecord::from(stored);
            assert_eq!(record.provenance.digest, spec.digest());
            assert!(!format!("{record:?}").contains("the key"));
        }
    }

    #[test]
    fn a_key_set_is_stored_alone_and_reads_back_with_its_digest() {
        let spec = fairlead_proto::Secret::new(Origin::default(), fairlead_proto::SecretContent::KeySet("{}"));
        let stored = TlsRecord::stored("east", &spec);
        assert!(stored.data.iter().flatten().map(|(key, _)| key).eq(["jwks.json"]));
        let record = TlsRecord::from(stored);
        assert_eq!((&*record.spec, record.provenance.digest), (&spec, spec.digest()));
    }

    #[test]
    fn a_secret_from_before_key_sets_keeps_its_data_and_its_digest() {
        let data = [("tls.crt", "c"), ("tls.key", "k")].map(|(key, text)| (key.to_owned(), ByteString(text.into())));
        let old = Secret { data: Some(data.into()), ..Default::default() };
        let record = TlsRecord::from(old.clone());
        assert_eq!(record.provenance.digest, fairlead_proto::Digest::of(b"\x12\x01c\x1a\x01k"));
        assert_eq!(TlsRecord::stored("east", &record.spec).data, old.data);
    }
}
