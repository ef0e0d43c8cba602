//! Services that the lab's tenants share with each other and with the management cluster, under the default selector.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod management;
mod mirrors;
mod routes;
mod rules;

use anyhow::{Context, Result};
use fairlead_e2e::{Objects, status};
use serde_json::Value;

/// The entry for a Service in one of the lists of a set's status.
fn entry(sets: &Objects, set: &str, list: &str, service: &str) -> Result<Value> {
    let status = &sets.get(set)?["status"];
    let found = status::items(&status[list]).find(|entry| entry["service"] == service);
    found.cloned().with_context(|| format!("{list} lacks {service}: {status}"))
}
