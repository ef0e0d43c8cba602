//! The chart's CRDs are the ones that the Rust types give.

use std::path::Path;

use serde_json::Value;

fn definitions() -> Vec<Value> {
    vec![fairlead_agent::router::definition(), fairlead_agent::sharing::definition()]
}

#[test]
fn the_chart_holds_the_generated_crds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../deploy/fairlead-agent/templates/crds");
    for crd in definitions() {
        let file = folder.join(format!("{}.yaml", crd["spec"]["names"]["plural"].as_str().unwrap()));
        let text =
            format!("# Generated from agent/src by `make generate`.\n{}", serde_saphyr::to_string(&crd).unwrap());
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(&file, &text).unwrap();
        }
        let stored = std::fs::read_to_string(&file).unwrap();
        assert!(stored == text, "{} is out of date: run `make generate`", file.display());
    }
    assert_eq!(folder.read_dir().unwrap().count(), definitions().len(), "the chart holds a CRD that has no type");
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
    for crd in definitions() {
        check(crd["spec"]["names"]["kind"].as_str().unwrap(), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    }
}
