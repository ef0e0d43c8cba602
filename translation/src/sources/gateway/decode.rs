//! Reads parts of objects as the types of the `gateway-api` crate, so that a part from another version of the API
//! fails alone, and never passes with a field left out.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

/// Reads `value`, all of which must fit `T`. The error is a clause that says what does not.
pub(super) fn exactly<T: DeserializeOwned + Serialize>(value: &Value) -> Result<T, String> {
    let typed: T = known_fields(value)?;
    match stray(value, &json!(typed)) {
        Some(path) => Err(unknown_field(&path)),
        None => Ok(typed),
    }
}

/// Reads the fields of `value` that `T` has.
pub(super) fn known_fields<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value)
        .map_err(|cause| format!("this release of Fairlead cannot read it ({cause})"))
}

pub(super) fn unknown_field(path: &str) -> String {
    format!("this release of Fairlead does not know the field {path}")
}

/// Turns one of the `gateway-api` crate's types into another of the same shape. It has a type for each place.
pub(super) fn recast<T: DeserializeOwned + Serialize>(twin: &impl Serialize) -> Result<T, String> {
    exactly(&json!(twin))
}

/// The path of the first field that `kept` lacks.
fn stray(given: &Value, kept: &Value) -> Option<String> {
    match given {
        Value::Object(fields) => fields.iter().filter(|(_, value)| !value.is_null()).find_map(|(name, value)| {
            let Some(kept) = kept.get(name) else { return Some(name.clone()) };
            stray(value, kept).map(|path| format!("{name}.{path}"))
        }),
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| stray(item, &kept[index])),
        _ => None,
    }
}
