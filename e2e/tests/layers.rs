//! Holds the crates and their modules to the layers that CONTRIBUTING.md describes.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

const CRATES: [&str; 13] = [
    "agent",
    "api",
    "cli",
    "dtab",
    "envoy",
    "envoy/bootstrap",
    "forwarder",
    "hub",
    "pki",
    "proto",
    "runtime",
    "translation",
    "tunnel",
];

/// For each module or crate, those that it uses.
type Graph = BTreeMap<String, BTreeSet<String>>;

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

/// Each source file under `folder` with its code, without tests and comments.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if ["tests", "fixture"].map(AsRef::as_ref).contains(&path.file_stem().unwrap()) {
            continue;
        } else if path.is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            found
                .push((path, lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n")));
        }
    }
    found
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first names of the paths in `code` that begin with `prefix`.
fn names_after<'a>(code: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    code.split(prefix).skip(1).flat_map(|path| match path.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').filter_map(|path| words(path).next()).collect(),
        None => Vec::from_iter(words(path).next()),
    })
}

/// Which top-level modules of a crate each of them uses, by their own paths or through what the crate's root re-exports.
fn modules(name: &str) -> Graph {
    let folder = root().join(name).join("src");
    let files = sources(&folder);
    let place = |path: &Path| -> Vec<String> {
        let parts = path.strip_prefix(&folder).unwrap().with_extension("");
        parts.iter().map(|part| part.to_str().unwrap().to_owned()).filter(|part| part != "mod").collect()
    };
    let is_root = |path: &Path| ["lib", "main"].contains(&&*place(path)[0]);
    let mut homes: BTreeMap<String, String> =
        files.iter().map(|(path, _)| (place(path).remove(0), place(path).remove(0))).collect();
    for (_, code) in files.iter().filter(|(path, _)| is_root(path)) {
        for path in code.split("use ").skip(1).map(|rest| rest.split(';').next().unwrap().trim_start_matches("self::"))
        {
            let Some(home) = words(path).next().filter(|home| homes.contains_key(*home)) else { continue };
            let all = files.iter().filter(|(file, _)| path.ends_with('*') && place(file)[0] == home);
            let public = all.flat_map(|(_, code)| code.lines()).filter(|line| line.starts_with("pub "));
            for name in words(path).chain(public.filter_map(|line| words(line).nth(2))) {
                homes.entry(name.to_owned()).or_insert(home.to_owned());
            }
        }
    }
    let mut graph = Graph::new();
    for (path, code) in files.iter().filter(|(path, _)| !is_root(path)) {
        let (own, up_to_root) = (place(path).remove(0), "super::".repeat(place(path).len()));
        let used =
            names_after(code, "crate::").chain(names_after(code, &up_to_root)).filter_map(|name| homes.get(name));
        graph.entry(own.clone()).or_default().extend(used.filter(|home| **home != own).cloned());
    }
    graph
}

/// All that `start` uses, directly or not.
fn reached(graph: &Graph, start: &str) -> BTreeSet<String> {
    let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(&graph[start]));
    while let Some(one) = next.pop() {
        if reached.insert(one.clone()) {
            next.extend(graph.get(one).into_iter().flatten());
        }
    }
    reached
}

#[test]
fn no_top_level_module_depends_on_itself_through_another() {
    let mut cycles = Vec::new();
    for name in CRATES {
        let graph = modules(name);
        for (module, used) in &graph {
            let back =
                used.iter().filter(|other| graph.contains_key(*other) && reached(&graph, other).contains(module));
            cycles.extend(back.map(|other| format!("{name}: {module} uses {other}")));
        }
    }
    assert!(cycles.is_empty(), "{cycles:#?}");
    assert!(
        reached(&modules("hub"), "controllers").contains("index") && modules("runtime")["writer"].contains("write")
    );
}

#[test]
fn the_agents_engine_uses_no_feature() {
    let graph = modules("translation");
    let used = reached(&graph, "engine");
    for feature in ["backend", "checks", "features", "nodes", "sources"] {
        assert!(
            graph.contains_key(feature) && used.contains("cache") && !used.contains(feature),
            "{feature}: {used:?}"
        );
    }
}

#[test]
fn the_plugin_the_tunnel_and_the_forwarder_link_neither_the_agent_nor_the_hub_nor_the_renderer() {
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(root()).output();
    let metadata: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    let name = |of: &Value| of["name"].as_str().unwrap().to_owned();
    let linked = |package: &Value| {
        package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"].is_null()).map(name).collect()
    };
    let graph: Graph =
        metadata["packages"].as_array().unwrap().iter().map(|package| (name(package), linked(package))).collect();
    for program in ["kubectl-fairlead", "fairlead-tunnel", "fairlead-forwarder"] {
        let linked = reached(&graph, program);
        assert!(linked.contains("fairlead-api"), "{linked:?}");
        for other in ["fairlead-agent", "fairlead-hub", "fairlead-envoy"] {
            assert!(graph.contains_key(other) && !linked.contains(other), "{program} links {other}");
        }
    }
}

#[test]
fn the_renderer_names_no_kind_of_backend() {
    let files = sources(&root().join("envoy/src"));
    assert!(files.iter().any(|(_, code)| words(code).any(|word| word == "Endpoints")));
    for (path, code) in files {
        let named = words(&code).find(|word| ["NodePort", "NodeSet", "ExportRef", "Placement"].contains(word));
        assert_eq!(named, None, "{}", path.display());
    }
}
