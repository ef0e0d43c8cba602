//! Turns a document of a file into the object that an API server would store.

use anyhow::{Context, Result, bail, ensure};
use fairlead_api::tenant_cluster::DOMAIN;
use fairlead_proto::{Reason, names};
use fairlead_translation::cache::Source;
use k8s_openapi::ByteString;
use k8s_openapi::api::networking::v1::IngressSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::inventory::{Cause, Inventory, Item, is_cluster_scoped, text};
use super::{defaults, old_ingress};

/// Reads one document. If Fairlead does not read its kind, the inventory only counts it.
pub fn read(mut object: Value, source: &str, namespace: &str, inventory: &mut Inventory) -> Result<Option<Item>> {
    let (kind, version) = (text(&object["kind"]).to_owned(), text(&object["apiVersion"]).to_owned());
    ensure!(!kind.is_empty() || object.get("metadata").is_none(), "the object has no kind");
    let group = match version.split_once('/') {
        Some(("extensions", _)) if kind == "Ingress" => "networking.k8s.io",
        split => split.map_or("", |(group, _)| group),
    };
    let namesake = inventory.kinds().find(|it| it.kind.eq_ignore_ascii_case(&kind));
    // Other projects have kinds of the same names, but not in such groups.
    let is_meant = |known: &Source| {
        let is_misspelt = group.contains("fairlead") || strsim::damerau_levenshtein(group, known.group) <= 2;
        !group.contains('.') || group.ends_with("k8s.io") || is_misspelt
    };
    if let Some(known) = namesake.filter(is_meant) {
        let expected = known.in_version(known.versions.first().unwrap_or(&"v1")).api_version;
        // Other groups have more versions than Fairlead watches.
        let has_version = if group == DOMAIN { version == expected } else { !version.is_empty() };
        let is_right = known.kind == kind && known.group == group && has_version;
        ensure!(is_right, "its kind and apiVersion must be {} and {expected}", known.kind);
    } else {
        let name = match namesake {
            _ if kind.is_empty() => "(no kind)".into(),
            Some(_) => format!("{kind}.{group}"),
            None => kind,
        };
        *inventory.not_examined.entry(name).or_default() += 1;
        return Ok(None);
    }

    let mut causes = Vec::new();
    let metadata = object.get_mut("metadata").and_then(Value::as_object_mut);
    let metadata = metadata.with_context(|| format!("the {kind} has no metadata"))?;
    read_metadata(metadata, (!is_cluster_scoped(&kind)).then_some(namespace), &mut causes)?;
    match &*kind {
        "Secret" => read_secret(&mut object, &mut causes)?,
        "ConfigMap" => as_text(object.get_mut("data"), "key", &mut causes)?,
        _ => {}
    }
    drop_nulls(&mut object);
    if kind == "Ingress" {
        causes.extend(old_ingress::convert(&mut object));
        causes.extend(unknown_field(&object["spec"]));
    }
    defaults::fill(&mut object, inventory.items.len());
    Ok(Some(Item { object, source: Some(source.into()), causes }))
}

fn read_metadata(metadata: &mut Map<String, Value>, namespace: Option<&str>, causes: &mut Vec<Cause>) -> Result<()> {
    as_text(metadata.get_mut("annotations"), "annotation", causes)?;
    as_text(metadata.get_mut("labels"), "label", causes)?;
    let read = ObjectMeta::deserialize(&*metadata).context("its metadata is not valid")?;
    let name = read.name.or(read.generate_name.map(|start| start + "xxxxx")).filter(|name| !name.is_empty());
    let name = name.context("the object has no metadata.name")?;
    ensure!(names::is_dns_subdomain(&name), "the name {name:?} is not valid. Use a to z, digits, dashes and dots");
    metadata.insert("name".into(), name.into());
    let own = read.namespace.as_deref().filter(|own| !own.is_empty());
    metadata.insert("namespace".into(), json!(namespace.map(|default| own.unwrap_or(default))));
    Ok(())
}

/// Makes a string of each value of a map, as quotes would have done.
fn as_text(map: Option<&mut Value>, noun: &str, causes: &mut Vec<Cause>) -> Result<()> {
    for (key, value) in map.and_then(Value::as_object_mut).into_iter().flatten() {
        match value {
            Value::String(_) => {}
            Value::Null => *value = "".into(),
            Value::Bool(_) | Value::Number(_) => {
                let message = format!(
                    "The value of the {noun} {key} is not a string, so Kubernetes refuses the object as it is written. \
                     It was checked as if it had quotes."
                );
                causes.push(Cause::difference(Reason::Invalid, message, "Put the value in quotes."));
                *value = value.to_string().into();
            }
            Value::Array(_) | Value::Object(_) => bail!("the value of the {noun} {key} is no string. Put it in quotes"),
        }
    }
    Ok(())
}

/// Moves `stringData` into `data`.
fn read_secret(secret: &mut Value, causes: &mut Vec<Cause>) -> Result<()> {
    as_text(secret.get_mut("stringData"), "key", causes)?;
    let mut data = Map::new();
    for (key, value) in secret["data"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        // Kubernetes reads base64 that is broken into lines.
        let joined = value.as_str().map_or_else(|| value.clone(), |text| text.replace(['\r', '\n'], "").into());
        let is_base64 = ByteString::deserialize(&joined).is_ok();
        ensure!(is_base64, "the Secret's key {key} is not base64. Encode it, or move it to stringData");
        data.insert(key.clone(), joined);
    }
    for (key, value) in secret["stringData"].take().as_object().into_iter().flatten() {
        data.insert(key.clone(), json!(ByteString(text(value).into())));
    }
    secret["data"] = data.into();
    Ok(())
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// Finds a field that an Ingress does not have. The agent would never see it, and so could not report it.
fn unknown_field(spec: &Value) -> Option<Cause> {
    fn stray(given: &Value, kept: &Value) -> Option<String> {
        match given {
            Value::Object(fields) => fields.iter().find_map(|(name, value)| match kept.get(name) {
                Some(kept) => stray(value, kept).map(|path| format!(".{name}{path}")),
                None => Some(format!(".{name}")),
            }),
            Value::Array(items) => {
                items.iter().enumerate().find_map(|(i, item)| Some(format!("[{i}]{}", stray(item, &kept[i])?)))
            }
            _ => None,
        }
    }
    let path = stray(spec, &json!(IngressSpec::deserialize(spec).ok()?))?;
    let message = format!("An Ingress has no field spec{path}, so Kubernetes refuses it or drops that field.");
    Some(Cause::difference(Reason::Invalid, message, "Correct the field's name or its indentation."))
}
