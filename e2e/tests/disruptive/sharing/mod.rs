//! Sharing under other selectors and policy, and when a cluster is lost.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod access;
mod failover;
mod selectors;

use fairlead_e2e::{Cluster, Controller, Undo};
use serde_json::json;

const SELECTOR: &str = "service-selector";

fn selectors(tenant: Cluster) -> String {
    let config_map = Controller::agent(tenant).objects("ConfigMap").get(SELECTOR).unwrap();
    config_map["data"]["selectorConfiguration"].as_str().unwrap().to_owned()
}

fn select(tenant: Cluster, text: &str) {
    let patch = json!({ "data": { "selectorConfiguration": text } });
    Controller::agent(tenant).objects("ConfigMap").patch(SELECTOR, patch).unwrap();
}

/// Puts a tenant's present selectors back when it is dropped.
fn keep_selectors(tenant: Cluster) -> Undo<'static> {
    let before = selectors(tenant);
    Undo::by(move || select(tenant, &before))
}
