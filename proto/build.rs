//! Compiles the `.proto` files into Rust types, their JSON mapping, and the schemas of the custom resources.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use prost::Message;
use protox::prost_reflect::{DescriptorPool, FieldDescriptor, Kind, MessageDescriptor};
use serde_json::{Map, Value, json};

fn main() -> Result<()> {
    println!("cargo:rerun-if-changed=fairlead");
    let out = PathBuf::from(std::env::var("OUT_DIR")?);

    let model = protox::compile(["fairlead/v1/model.proto"], ["."])?.encode_to_vec();
    pbjson_build::Builder::new().register_descriptors(&model)?.btree_map(["."]).build(&[".fairlead"])?;

    let pool = DescriptorPool::decode(model.as_slice())?;
    let comments = comments(&pool);
    for name in ["LoadBalancer", "NodeSet"] {
        let message = pool.get_message_by_name(&format!("fairlead.v1.{name}")).context("no such message")?;
        std::fs::write(out.join(format!("{name}.schema.json")), message_schema(&message, &comments)?.to_string())?;
    }

    // Ordered maps make equal messages encode equally, which digests rely on.
    let all = protox::compile(["fairlead/v1/agent.proto"], ["."])?;
    Ok(tonic_prost_build::configure().btree_map(".").build_transport(false).compile_fds(all)?)
}

/// The comment above each element, by the element's path in its file.
type Comments = HashMap<Vec<i32>, String>;

fn comments(pool: &DescriptorPool) -> Comments {
    let sources = pool.file_descriptor_protos().filter_map(|file| file.source_code_info.as_ref());
    sources
        .flat_map(|source| &source.location)
        .map(|at| (at.path.clone(), at.leading_comments().split_whitespace().collect::<Vec<_>>().join(" ")))
        .filter(|(_, text)| !text.is_empty())
        .collect()
}

fn message_schema(message: &MessageDescriptor, comments: &Comments) -> Result<Value> {
    let mut properties = Map::new();
    for field in message.fields() {
        let mut schema = field_schema(&field, comments)?;
        let comment = comments.get(field.path()).with_context(|| format!("{} has no comment", field.full_name()))?;
        schema["description"] = json!(comment);
        properties.insert(field.json_name().to_owned(), schema);
    }
    Ok(json!({"type": "object", "description": comments.get(message.path()), "properties": properties}))
}

fn field_schema(field: &FieldDescriptor, comments: &Comments) -> Result<Value> {
    let one = match field.kind() {
        Kind::Message(entry) if field.is_map() => {
            let value = field_schema(&entry.map_entry_value_field(), comments)?;
            return Ok(json!({"type": "object", "additionalProperties": value, "x-kubernetes-map-type": "atomic"}));
        }
        Kind::Message(message) => message_schema(&message, comments)?,
        Kind::Enum(values) => {
            let names = values.values().map(|value| value.name().to_owned());
            json!({"type": "string", "enum": names.filter(|name| !name.ends_with("_UNSPECIFIED")).collect::<Vec<_>>()})
        }
        Kind::String => json!({"type": "string"}),
        Kind::Bool => json!({"type": "boolean"}),
        Kind::Uint32 => json!({"type": "integer", "minimum": 0, "maximum": u32::MAX}),
        Kind::Uint64 => json!({"type": "string", "pattern": "^[0-9]{1,19}$"}),
        other => bail!("{} has the type {other:?}, for which there is no schema", field.full_name()),
    };
    Ok(if field.is_list() { json!({"type": "array", "items": one}) } else { one })
}
