//! Takes back what the agent wrote on Gateway API's objects, when it leaves for good.

use anyhow::Result;
use fairlead_api::tenant_cluster::{GATEWAY_CONTROLLER, is_written_by_agent};
use fairlead_runtime::uninstall::{Found, sweep};
use fairlead_runtime::{MANAGER, Write};
use kube::Client;
use serde_json::{Value, json};

use super::backend_tls::Policy;
use super::class::Class;
use super::objects::{Gateway, ListenerSet};
use super::route::RouteKind;
use crate::cache::{Source, Watched};

/// Resets every object of Gateway API that the agent wrote to, and returns how many it changed.
pub(crate) async fn purge(client: &Client) -> Result<usize> {
    let mut writes = sweep_source(client, &Class::SOURCE, class).await?;
    for source in [Gateway::SOURCE, ListenerSet::SOURCE] {
        writes += sweep_source(client, &source, gateway).await?;
    }
    for source in RouteKind::ALL.map(RouteKind::source) {
        writes += sweep_source(client, &source, |route| without_our_entries(route, "/status/parents")).await?;
    }
    for source in [Policy::SOURCE, super::route_policy::Policy::SOURCE] {
        writes += sweep_source(client, &source, |policy| without_our_entries(policy, "/status/ancestors")).await?;
    }
    Ok(writes)
}

/// Deletes a class that the agent created. Any other gets its status cleared, to the CRD's "Waiting for controller".
fn class(class: &Found) -> Option<Write> {
    let mut authors = class.meta.managed_fields.iter().flatten().filter(|entry| entry.subresource.is_none());
    match class.object["spec"]["controllerName"] == GATEWAY_CONTROLLER {
        true if authors.any(|entry| entry.manager.as_deref() == Some(MANAGER)) => class.delete(),
        true => Some(class.set("/status", Value::Null)),
        false => None,
    }
}

fn gateway(gateway: &Found) -> Option<Write> {
    let mut messages =
        gateway.object["status"]["conditions"].as_array()?.iter().filter_map(|it| it["message"].as_str());
    let ours = messages.any(is_written_by_agent);
    ours.then(|| gateway.set("/status", Value::Null))
}

fn without_our_entries(found: &Found, list: &'static str) -> Option<Write> {
    let entries = found.object.pointer(list)?.as_array()?;
    let others: Vec<_> = entries.iter().filter(|entry| entry["controllerName"] != GATEWAY_CONTROLLER).collect();
    (others.len() < entries.len()).then(|| found.set(list, json!(others)))
}

/// Sweeps an optional kind, in whichever versions the cluster serves it.
async fn sweep_source(client: &Client, source: &Source, plan: impl Fn(&Found) -> Option<Write>) -> Result<usize> {
    let mut writes = 0;
    for version in source.versions {
        writes += sweep(client, &source.in_version(version), "", &plan).await?;
    }
    Ok(writes)
}
