//! The custom resources that earlier releases stored open whole.

use std::collections::BTreeSet;
use std::fs;

use fairlead_api::tenant_cluster::{ExportedServiceSet, Router};
use fairlead_api::{AddressPool, Export, HubConfig, Ledger, LoadBalancer, NodeSet, Proxy, Route, Tenant};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::in_checkout;

fn rewritten<K: DeserializeOwned + Serialize>(object: &Value) -> Value {
    json!(serde_json::from_value::<K>(object.clone()).unwrap())
}

/// Panics unless `after` has every value of `before`. A later release may add fields.
fn assert_holds(path: &str, before: &Value, after: &Value) {
    match before {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_holds(&format!("{path}.{name}"), value, &after[name]));
        }
        Value::Array(entries) => {
            assert_eq!(entries.len(), after.as_array().map_or(0, Vec::len), "{path} has another length");
            entries
                .iter()
                .enumerate()
                .for_each(|(at, value)| assert_holds(&format!("{path}[{at}]"), value, &after[at]));
        }
        _ => assert_eq!(before, after, "{path} has changed"),
    }
}

#[test]
fn every_kind_that_a_release_stored_is_read_with_no_field_lost() {
    let releases: Vec<_> = in_checkout("e2e/stored").read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        let text = ["hub.jsonl", "east.jsonl"].map(|file| fs::read_to_string(release.join(file)).unwrap()).concat();
        let mut kinds = BTreeSet::new();
        for object in text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let kind = object["kind"].as_str().unwrap();
            let read = match kind {
                "AddressPool" => rewritten::<AddressPool>,
                "Export" => rewritten::<Export>,
                "ExportedServiceSet" => rewritten::<ExportedServiceSet>,
                "HubConfig" => rewritten::<HubConfig>,
                "Ledger" => rewritten::<Ledger>,
                "LoadBalancer" => rewritten::<LoadBalancer>,
                "NodeSet" => rewritten::<NodeSet>,
                "Proxy" => rewritten::<Proxy>,
                "Route" => rewritten::<Route>,
                "Router" => rewritten::<Router>,
                "Tenant" => rewritten::<Tenant>,
                _ => continue,
            };
            assert_holds(&format!("{kind} {}", object["metadata"]["name"]), &object, &read(&object));
            kinds.insert(kind.to_owned());
        }
        assert_eq!(kinds.len(), 11, "{} has only {kinds:?}", release.display());
    }
}
