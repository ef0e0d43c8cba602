//! Writes of the Secrets that the hub keeps.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fairlead_api::labels;
use fairlead_runtime::{Key, Write};
use k8s_openapi::api::core::v1::Secret;
use serde_json::{Value, json};

use crate::cache::{Records, SecretRecord};

/// All the data of a Secret.
pub type Fields = BTreeMap<&'static str, String>;

/// Gives the Secret `key` exactly `fields`, provided that it is still as `records` have it.
pub fn put(records: &Records, key: &Key, fields: &Fields) -> Write {
    match records.secrets.get(key) {
        Some(stored) => Write::replace::<Secret>(key, &stored.revision, vec![("/data", encoded(fields))]),
        None => {
            let labels = labels::of(records.owner_of(&key.namespace).map(|tenant| &**tenant), None);
            Write::create::<Secret>(key, json!({"metadata": {"labels": labels}, "data": encoded(fields)}))
        }
    }
}

/// Whether `secret` has exactly `fields`.
pub fn holds(secret: &SecretRecord, fields: &Fields) -> bool {
    secret.data.len() == fields.len() && fields.iter().all(|(key, value)| secret.text(key) == Some(value))
}

pub fn encoded(fields: &Fields) -> Value {
    fields.iter().map(|(key, value)| (*key, STANDARD.encode(value))).collect()
}
