//! Writes of the Secrets that the hub keeps.

use std::collections::BTreeMap;

use fairlead_api::labels;
use fairlead_runtime::{Key, Write};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use serde_json::json;

use crate::cache::{CrdCache, SecretRecord};

/// All the data of a Secret.
pub type Fields = BTreeMap<&'static str, String>;

/// Gives the Secret `key` exactly `fields`, provided that it is still as `crds` have it.
pub fn put(crds: &CrdCache, key: &Key, fields: &Fields) -> Write {
    match crds.secrets.get(key) {
        Some(stored) => Write::replace::<Secret>(key, &stored.revision, vec![("/data", json!(data(fields)))]),
        None => {
            let labels = labels::of(crds.owner_of(&key.namespace).map(|tenant| &**tenant), None);
            let metadata = ObjectMeta { labels: Some(labels), ..ObjectMeta::default() };
            Write::create::<Secret>(key, Secret { metadata, data: Some(data(fields)), ..Secret::default() })
        }
    }
}

/// Whether `secret` has exactly `fields`.
pub fn holds(secret: &SecretRecord, fields: &Fields) -> bool {
    secret.data.len() == fields.len() && fields.iter().all(|(key, value)| secret.text(key) == Some(value))
}

/// `fields` as the `data` of a Secret.
pub fn data(fields: &Fields) -> BTreeMap<String, ByteString> {
    fields.iter().map(|(key, value)| ((*key).to_owned(), ByteString(value.clone().into_bytes()))).collect()
}
