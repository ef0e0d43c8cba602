//! Schemas that cannot be derived.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

/// A list of conditions, one of each type.
pub fn conditions(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": Condition::json_schema(generator),
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    })
}

/// A list of networks.
pub fn cidrs(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "maxItems": 256, "items": {"type": "string", "format": "cidr"}})
}

/// Like [`cidrs`], where an empty list would admit nobody.
pub fn some_cidrs(generator: &mut SchemaGenerator) -> Schema {
    let mut schema = cidrs(generator);
    schema.insert("minItems".into(), 1.into());
    schema
}

/// A list of names of Tenants or Proxies.
pub fn names(_: &mut SchemaGenerator) -> Schema {
    let name = json_schema!({"type": "string", "maxLength": 63, "pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"});
    json_schema!({"type": "array", "maxItems": 1000, "items": name})
}

/// A list of names of AddressPools.
pub fn pools(_: &mut SchemaGenerator) -> Schema {
    let name = json_schema!({"type": "string", "maxLength": 253, "pattern": "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"});
    json_schema!({"type": "array", "maxItems": 64, "items": name})
}

/// A list of hostnames, each of which may start with a wildcard.
pub fn domains(_: &mut SchemaGenerator) -> Schema {
    let pattern = r"^(\*\.)?[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
    json_schema!({"type": "array", "maxItems": 256, "items": {"type": "string", "maxLength": 253, "pattern": pattern}})
}

/// A domain that leaves room for a generated name, or nothing.
pub fn domain(_: &mut SchemaGenerator) -> Schema {
    let pattern = r"^([a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?(\.[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)*)?$";
    json_schema!({"type": "string", "maxLength": 172, "pattern": pattern})
}

/// A schema that was generated from the model.
pub fn generated(json: &str) -> Schema {
    serde_json::from_str(json).expect("the build script of the model writes a valid schema")
}
