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

    let files = ["fairlead/v1/route.proto", "fairlead/v1/sharing.proto", "fairlead/v1/tunnel.proto"];
    let model = protox::compile(files, ["."])?.encode_to_vec();
    pbjson_build::Builder::new()
        .register_descriptors(&model)?
        .btree_map(["."])
        .exclude([".fairlead.v1.Filter"])
        .build(&[".fairlead"])?;

    let pool = DescriptorPool::decode(model.as_slice())?;
    let comments = comments(&pool);
    for name in ["LoadBalancer", "NodeSet", "Route", "Export", "PodSet"] {
        let message = pool.get_message_by_name(&format!("fairlead.v1.{name}")).context("no such message")?;
        std::fs::write(out.join(format!("{name}.schema.json")), message_schema(&message, &comments)?.to_string())?;
    }

    // Ordered maps make equal messages encode equally, which digests rely on.
    let all = protox::compile(["fairlead/v1/trace.proto"], ["."])?;
    let builder = tonic_prost_build::configure().btree_map(".").skip_debug([".fairlead.v1.Secret"]);
    let tagged = r#"#[derive(serde::Deserialize, serde::Serialize)] #[serde(rename_all = "camelCase")]"#;
    Ok(builder.enum_attribute(".fairlead.v1.Filter.kind", tagged).build_transport(false).compile_fds(all)?)
}

/// The comment above each element, by the element's file and its path there.
type Comments = HashMap<(String, Vec<i32>), String>;

fn comments(pool: &DescriptorPool) -> Comments {
    let mut comments = Comments::new();
    for file in pool.file_descriptor_protos() {
        for at in file.source_code_info.iter().flat_map(|source| &source.location) {
            let text = at.leading_comments().split_whitespace().collect::<Vec<_>>().join(" ");
            if !text.is_empty() {
                comments.insert((file.name().to_owned(), at.path.clone()), text);
            }
        }
    }
    comments
}

fn message_schema(message: &MessageDescriptor, comments: &Comments) -> Result<Value> {
    let mut properties = Map::new();
    let comment = |path: &[i32]| comments.get(&(message.parent_file().name().to_owned(), path.to_vec()));
    for field in message.fields() {
        let mut schema = field_schema(&field, comments)?;
        let text = comment(field.path()).with_context(|| format!("{} has no comment", field.full_name()))?;
        schema["description"] = json!(text);
        properties.insert(field.json_name().to_owned(), schema);
    }
    Ok(json!({"type": "object", "description": comment(message.path()), "properties": properties}))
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
