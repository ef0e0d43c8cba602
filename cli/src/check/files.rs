//! Reads the documents of files, directories and standard input.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::inventory::{Inventory, identity, text};
use super::manifest;
use crate::output::Output;

/// The most that is read from all files together.
const MEBIBYTES: usize = 64;
const BYTES: usize = MEBIBYTES << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const STANDARD_INPUT: &str = "-";

/// Adds the objects in `paths` to the inventory. Those that name no namespace are put in `namespace`.
pub fn read(paths: &[PathBuf], namespace: &str, inventory: &mut Inventory, output: &Output) -> Result<()> {
    let mut room = BYTES;
    for path in paths {
        let mut is_empty = true;
        for file in files(path).with_context(|| format!("cannot read {}", path.display()))? {
            let name = name(&file);
            let documents = content(&file, &mut room).and_then(|content| documents(&content));
            let documents = documents.with_context(|| format!("cannot read {name}"))?;
            let placed = documents.into_iter().map(|(line, document)| (format!("{name}:{line}"), document));
            for (source, document) in placed.flat_map(|(source, document)| unpacked(source, document)) {
                is_empty = false;
                let item = manifest::read(document, &source, namespace, inventory);
                let Some(item) = item.with_context(|| format!("cannot read {source}"))? else { continue };
                let (kind, key) = identity(&item.object);
                if let Some(earlier) = inventory.add(item).and_then(|earlier| earlier.source) {
                    output.warning(&format!("the {kind} {key} of {source} replaces that of {earlier}"));
                }
            }
        }
        if is_empty {
            output.warning(&format!("{} holds no objects", name(path)));
        }
    }
    Ok(())
}

fn name(path: &Path) -> String {
    if path == Path::new(STANDARD_INPUT) { "standard input".into() } else { path.display().to_string() }
}

/// The path itself, or the YAML and JSON files in and below a directory. Links to directories are not followed.
fn files(path: &Path) -> Result<Vec<PathBuf>> {
    if path == Path::new(STANDARD_INPUT) || !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut found = Vec::new();
    for entry in path.read_dir()? {
        let entry = entry?;
        let (path, is_hidden) = (entry.path(), entry.file_name().as_encoded_bytes().starts_with(b"."));
        let is_manifest = path.extension().is_some_and(|own| EXTENSIONS.iter().any(|it| own.eq_ignore_ascii_case(it)));
        match (is_hidden, entry.file_type()?.is_dir()) {
            (false, true) => found.extend(files(&path)?),
            (false, false) if is_manifest => found.push(path),
            _ => {}
        }
    }
    found.sort();
    Ok(found)
}

/// A file's text, which is UTF-8 unless a byte order mark says otherwise.
fn content(path: &Path, room: &mut usize) -> Result<String> {
    let reader: Box<dyn Read> =
        if path == Path::new(STANDARD_INPUT) { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    reader.take(u64::try_from(*room)? + 1).read_to_end(&mut bytes)?;
    let too_large = || format!("the input is larger than {MEBIBYTES} MiB. Check it in parts");
    *room = room.checked_sub(bytes.len()).with_context(too_large)?;
    let (content, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if let Some(place) = content.find(|c| c == '\0' || is_malformed && c == char::REPLACEMENT_CHARACTER) {
        let line = content[..place].matches('\n').count() + 1;
        bail!("line {line} is not {} text. Save the file as UTF-8", encoding.name());
    }
    Ok(content.into_owned())
}

/// Each document, with the line on which it starts.
fn documents(content: &str) -> Result<Vec<(u64, Value)>> {
    // jq prints one JSON value after another, which is not YAML.
    if let Ok(values) = json_values(content) {
        return Ok(values);
    }
    let options = serde_saphyr::options! {
        // A snippet could show a Secret's data.
        with_snippet: false,
        // An annotation's `off` must keep its spelling.
        strict_booleans: true,
        budget: serde_saphyr::budget! {
            max_documents: BYTES,
            max_events: BYTES,
            max_nodes: BYTES / 8,
            max_total_scalar_bytes: BYTES,
            max_total_comment_bytes: BYTES,
            enforce_alias_anchor_ratio: false,
        },
    };
    let documents = serde_saphyr::from_multiple_with_options::<Spanned<Value>>(content, options).map_err(|error| {
        let line =
            error.location().and_then(|at| content.lines().nth(usize::try_from(at.line()).ok()?.checked_sub(1)?));
        let is_template = line.is_some_and(|line| line.contains("{{"));
        let hint =
            if is_template { ". If this is a chart's template, check the output of `helm template`" } else { "" };
        anyhow!("{}{hint}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter))
    })?;
    Ok(documents.into_iter().map(|document| (document.referenced.line(), document.value)).collect())
}

fn json_values(content: &str) -> Result<Vec<(u64, Value)>> {
    let mut stream = serde_json::Deserializer::from_str(content).into_iter::<Value>();
    let (mut values, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = content.len() - content[stream.byte_offset()..].trim_start().len();
        line += u64::try_from(content[counted..start].matches('\n').count())?;
        counted = start;
        let Some(value) = stream.next().transpose()? else { return Ok(values) };
        ensure!(value.is_object() || value.is_array(), "it is no object");
        values.push((line, value));
    }
}

/// The document itself, or the items of a list. An empty document has none.
fn unpacked(source: String, mut document: Value) -> Vec<(String, Value)> {
    let of_items = text(&document["kind"]).strip_suffix("List").map(String::from);
    let (version, items) = match (&mut document, &of_items) {
        (Value::Null, _) => return Vec::new(),
        (Value::Array(items), _) => (None, Value::Array(std::mem::take(items))),
        (Value::Object(fields), Some(_)) if fields.get("items").is_some_and(|it| it.is_array() || it.is_null()) => {
            (fields.remove("apiVersion"), fields.remove("items").unwrap_or_default())
        }
        _ => return vec![(source, document)],
    };
    let items = if let Value::Array(items) = items { items } else { Vec::new() };
    let each = (1..).zip(items).flat_map(|(number, mut item)| {
        // The API server leaves the kind out of the items of a list such as IngressList.
        if let Some((fields, kind)) = item.as_object_mut().zip(of_items.as_deref().filter(|kind| !kind.is_empty())) {
            fields.entry("kind").or_insert(kind.into());
            fields.entry("apiVersion").or_insert(version.clone().unwrap_or_default());
        }
        unpacked(format!("{source}, item {number}"), item)
    });
    each.collect()
}
