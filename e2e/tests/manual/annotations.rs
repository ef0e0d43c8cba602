//! docs/annotations.md has the names that the code has, and no others.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use fairlead_e2e::lab::checkout;
use fairlead_e2e::manual::Page;

const DOMAIN: &str = "fairlead.dev/";
const LABELS: &str = "api/src/tenant_cluster/labels.rs";

type Names = BTreeSet<String>;

/// The keys in the first column of the tables under a heading, of the rows whose second column has the word `on`.
fn documented(heading: &str, on: Option<&str>) -> Names {
    let page = Page::read("docs/annotations.md");
    let section = page.text.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
    let rows = section.lines().filter(|line| line.starts_with("| `")).map(|row| row.split(" | ").collect::<Vec<_>>());
    let rows = rows.filter(|cells| on.is_none_or(|on| cells[1].split(", ").any(|word| word == on)));
    rows.flat_map(|cells| enclosed(cells[0], '`')).collect()
}

fn enclosed(text: &str, quote: char) -> Names {
    text.split(quote).skip(1).step_by(2).map(str::to_owned).collect()
}

/// The part of a file from `start` to the next `end`.
fn source(file: &str, start: &str, end: &str) -> String {
    let text = fs::read_to_string(checkout().join(file)).unwrap();
    let part = text.split_once(start).and_then(|(_, rest)| rest.split_once(end));
    part.unwrap_or_else(|| panic!("{file} no longer has {start}")).0.into()
}

fn listed(file: &str, constant: &str) -> Names {
    enclosed(&source(file, &format!("const {constant}:"), ";\n"), '"')
}

/// Adds each name that follows the domain in the product's code and templates under `path`.
fn collect_mentions(path: &Path, names: &mut Names) {
    if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "crds") {
        return;
    }
    if let Ok(entries) = path.read_dir() {
        return entries.for_each(|entry| collect_mentions(&entry.unwrap().path(), names));
    }
    let Ok(text) = fs::read_to_string(path) else { return };
    let product = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    for (at, _) in product.match_indices(DOMAIN) {
        let mut name = product[at + DOMAIN.len()..].split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
        let prefix = if product[..at].ends_with("mirror.") { "mirror.fairlead.dev/" } else { "" };
        names.extend(name.next().filter(|name| !["", "v1alpha1"].contains(name)).map(|name| format!("{prefix}{name}")));
    }
}

#[test]
fn each_setting_is_listed_for_the_objects_that_take_it() {
    let on = |object| documented("Load balancers and backends", Some(object));
    assert_eq!(
        &(&on("Service") | &on("backend")) | &on("IngressClass"),
        listed("translation/src/annotations/service.rs", "ANNOTATIONS")
    );
    assert_eq!(on("backend"), listed(LABELS, "ON_BACKENDS"));
    assert_eq!(on("Gateway"), listed(LABELS, "ON_GATEWAYS"));
    assert_eq!(on("route"), listed(LABELS, "ON_ROUTES"));
    assert_eq!(on("IngressClass"), listed(LABELS, "ON_INGRESS_CLASSES"));
}

#[test]
fn every_other_name_under_the_domain_is_listed() {
    let mut mentioned = Names::new();
    for folder in [
        "agent/src",
        "api",
        "cli/src",
        "deploy",
        "dtab",
        "envoy",
        "hub",
        "pki",
        "proto",
        "runtime/src",
        "translation/src",
    ] {
        collect_mentions(&checkout().join(folder), &mut mentioned);
    }
    let of_ingresses = enclosed(&Page::read("docs/ingress-annotations.md").text, '`');
    let settings = &documented("Load balancers and backends", None) | &of_ingresses;
    let headings = ["In the management cluster", "Labels", "Classes, conditions and finalizers", "Internal records"];
    let others: Names = headings.iter().flat_map(|heading| documented(heading, None)).collect();
    let (missing, stale) = (&(&mentioned - &settings) - &others, &others - &mentioned);
    assert!(missing.is_empty() && stale.is_empty(), "the page lacks {missing:?}, and the code lacks {stale:?}");
}
