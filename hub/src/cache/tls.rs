//! Tenants' certificates, authorities and key sets, which are stored as Secrets in their namespaces.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::labels;
use fairlead_api::labels::annotation;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;

use super::Provenance;

const CERTIFICATES: &str = "tls.crt";
const KEY: &str = "tls.key";
const KEY_SET: &str = "jwks.json";

/// A Secret that an agent sent.
#[derive(Clone, Debug)]
pub struct TlsRecord {
    pub spec: Arc<fairlead_proto::Secret>,
    /// Who sent the Secret.
    pub provenance: Provenance,
}

impl TlsRecord {
    /// Whether `secret` came from an agent, and is none of the hub's own.
    pub fn is_one(secret: &Secret) -> bool {
        secret.metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(labels::TLS))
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
        Self { provenance: Provenance::new(spec.digest(), &metadata), spec: Arc::new(spec) }
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Origin;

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
