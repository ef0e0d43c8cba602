//! The chart's CRDs are the ones that the Rust types give.

use std::path::Path;

use serde_json::Value;

#[test]
fn the_chart_holds_the_generated_crds() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy/fairlead-hub/templates/crds");
    let definitions = fairlead_api::definitions();
    for crd in &definitions {
        let file = folder.join(format!("{}.yaml", crd["spec"]["names"]["plural"].as_str().unwrap()));
        let text = format!("# Generated from hub/api by `make generate`.\n{}", serde_saphyr::to_string(crd).unwrap());
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(&file, &text).unwrap();
        }
        assert!(
            std::fs::read_to_string(&file).unwrap() == text,
            "{} is out of date: run `make generate`",
            file.display()
        );
    }
    assert_eq!(folder.read_dir().unwrap().count(), definitions.len(), "the chart holds a CRD that has no type");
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
    for crd in fairlead_api::definitions() {
        check(crd["spec"]["names"]["kind"].as_str().unwrap(), &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
    }
}
