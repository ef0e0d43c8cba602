//! JSON Web Key Sets, in one canonical form that holds only public signing keys which Envoy accepts.
//!
//! Envoy refuses a whole set for one key that it cannot read, so the form has no member that Envoy does not use.

mod public_key;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use fairlead_proto::require;
use fairlead_proto::validate::{Checked, Invalid};
use serde::Serialize;
use serde_json::Value;

use self::public_key::PublicKey;

/// The largest key set that is read, in bytes.
pub const MAX_BYTES: usize = 512 * 1024;
/// The most keys that a set may list, usable or not.
pub const MAX_KEYS: usize = 64;

#[derive(Serialize)]
struct Canonical {
    keys: BTreeSet<PublicKey>,
}

/// Gives a key set, a list of keys or one bare key its canonical form, which does not depend on the order of the keys.
/// Keys that cannot verify tokens are left out, and it is an error if none remains. No message quotes the text.
pub fn tidy(text: &str) -> Result<String, Invalid> {
    require!(text.len() <= MAX_BYTES, "it is larger than {} KiB: remove the keys that are retired", MAX_BYTES / 1024);
    let document: Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|cause| {
        let (line, column) = (cause.line(), cause.column());
        Invalid(format!("it is not JSON (line {line}, column {column}): provide a JSON Web Key Set"))
    })?;
    let listed = match document.get("keys").unwrap_or(&document) {
        Value::Array(keys) => &keys[..],
        key if key.get("kty").is_some() => std::slice::from_ref(key),
        other if other.get("jwks_uri").is_some() => {
            return Err(Invalid("it is a discovery document: use the URL in its jwks_uri".into()));
        }
        _ => return Err(Invalid("it has no list \"keys\": provide a JSON Web Key Set".into())),
    };
    require!(listed.len() <= MAX_KEYS, "it lists more than {MAX_KEYS} keys: remove those that are retired");

    let (mut keys, mut first_flaw) = (BTreeSet::new(), None);
    for key in listed {
        match PublicKey::read(key) {
            Ok(key) => drop(keys.insert(key)),
            Err(flaw) => first_flaw = first_flaw.or(Some(flaw)),
        }
    }
    require!(
        !keys.is_empty(),
        "{}: provide a public signing key of RSA, P-256, P-384 or Ed25519",
        first_flaw.map_or("it lists no key".into(), |flaw| format!("it has no usable key, and the first {flaw}"))
    );
    serde_json::to_string(&Canonical { keys }).map_err(|cause| Invalid(cause.to_string()))
}

/// Accepts only what [`tidy`] writes.
pub(super) fn check(text: &str) -> Checked {
    let canonical = tidy(text).map_err(|cause| Invalid(format!("the key set cannot be used: {cause}")))?;
    require!(canonical == text, "the key set must be in canonical form, with nothing but public signing keys");
    Ok(())
}
