//! Turns a derived schema into the CRD that a chart installs.

use kube::CustomResourceExt;
use serde_json::{Value, json};

/// The CRD of `K`, with `rules` for the whole object, and with columns for `condition` and the age after `columns`.
pub fn define<K: CustomResourceExt>(rules: Option<Value>, condition: Option<&str>, mut columns: Vec<Value>) -> Value {
    if let Some(condition) = condition {
        let field = |name: &str| format!(r#".status.conditions[?(@.type=="{condition}")].{name}"#);
        columns.push(column(condition, "string", &field("status")));
        columns.push(column("Reason", "string", &field("reason")));
        columns.push(wide(column("Message", "string", &field("message"))));
    }
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));

    let mut crd = json!(K::crd());
    crd["metadata"]["annotations"] =
        json!({"helm.sh/resource-policy": "keep", "argocd.argoproj.io/sync-options": "Delete=false"});
    crd["spec"]["names"]["categories"] = json!(["fairlead"]);
    let version = &mut crd["spec"]["versions"][0];
    version["additionalPrinterColumns"] = json!(columns);
    let schema = &mut version["schema"]["openAPIV3Schema"];
    tidy(schema);
    if schema["properties"]["spec"].get("required").is_none() {
        schema["properties"]["spec"]["default"] = json!({});
        schema["required"] = json!([]);
    }
    if let Some(rules) = rules {
        schema["x-kubernetes-validations"] = rules;
    }
    crd
}

/// A printer column.
pub fn column(name: &str, kind: &str, path: &str) -> Value {
    json!({"name": name, "type": kind, "jsonPath": path})
}

/// Shows a column only with `--output wide`.
pub fn wide(mut column: Value) -> Value {
    column["priority"] = json!(1);
    column
}

/// Makes derived schemas say what the API server can use. It knows no unsigned formats, and a number too large for
/// our type would make the whole object unreadable. Without `nullable` it drops a null, as we want.
fn tidy(schema: &mut Value) {
    let Some(fields) = schema.as_object_mut() else { return };
    fields.remove("nullable");
    if fields.get("format").and_then(Value::as_str).is_some_and(|format| format.starts_with("uint")) {
        fields.remove("format");
        fields.entry("maximum").or_insert(json!(u32::MAX));
    }
    if let Some(Value::Array(values)) = fields.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(text)) = fields.get_mut("description") {
        *text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    }
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(tidy),
            ("items" | "additionalProperties", inner) => tidy(inner),
            _ => {}
        }
    }
}
