//! The charts' CRDs, docs/api.md, docs/reasons.md and docs/ingress-annotations.md are what the Rust types give.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod annotations;
mod reasons;
mod reference;
mod releases;

use std::fs;
use std::path::{Path, PathBuf};

use fairlead_api::tenant_cluster;
use serde_json::Value;

fn in_checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn schema(crd: &Value) -> &Value {
    &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
}

#[track_caller]
fn assert_generated(path: &str, text: &str) {
    let stored = || fs::read_to_string(in_checkout(path)).unwrap_or_default();
    if std::env::var_os("UPDATE_GOLDEN").is_some() && stored() != text {
        fs::write(in_checkout(path), text).unwrap();
    }
    assert!(stored() == text, "{path} is out of date: run `make generate`");
}

#[test]
fn the_charts_hold_the_generated_crds() {
    for (chart, definitions) in
        [("fairlead-hub", fairlead_api::definitions()), ("fairlead-agent", tenant_cluster::definitions())]
    {
        let folder = format!("deploy/{chart}/templates/crds");
        for crd in &definitions {
            let text = format!("# Generated from api by `make generate`.\n{}", serde_saphyr::to_string(crd).unwrap());
            assert_generated(&format!("{folder}/{}.yaml", crd["spec"]["names"]["plural"].as_str().unwrap()), &text);
        }
        let files = in_checkout(&folder).read_dir().unwrap().count();
        assert_eq!(files, definitions.len(), "{chart} holds a CRD that has no type");
    }
}

#[test]
fn the_manual_holds_the_generated_reference() {
    assert_generated("docs/api.md", &reference::page(&fairlead_api::definitions(), &tenant_cluster::definitions()));
}

#[test]
fn the_manual_holds_the_generated_reasons() {
    assert_generated("docs/reasons.md", &reasons::page());
}

#[test]
fn the_manual_holds_the_generated_annotations() {
    assert_generated("docs/ingress-annotations.md", &annotations::page());
}

#[test]
fn every_field_has_a_description() {
    fn check(path: &str, schema: &Value) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            assert!(field["description"].is_string(), "{path} has no description");
            check(&path, field);
            check(&path, &field["items"]);
        }
    }
    for crd in fairlead_api::definitions().iter().chain(&tenant_cluster::definitions()) {
        check(crd["spec"]["names"]["kind"].as_str().unwrap(), schema(crd));
    }
}
