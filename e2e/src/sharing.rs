//! Exports Services. Tests that run side by side share one set for each peer, so each adds and removes its own rules.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{Cluster, Controller, Namespace, Objects, PATIENCE, Undo, eventually, status};

/// The label that the default selector imports.
pub const LABEL: &str = "fairlead.dev/export";

/// The ExportedServiceSets in the namespace of a tenant's agent.
pub fn sets(tenant: Cluster) -> Objects {
    Controller::agent(tenant).objects("ExportedServiceSet")
}

/// Lets a tenant export to the other one and to `hub`. That stays, since by itself it shares nothing.
pub fn allow_peers(tenant: Cluster) {
    let peers = [Cluster::East, Cluster::West, Cluster::Hub].into_iter().filter(|peer| *peer != tenant);
    let patch = json!({ "spec": { "peers": peers.map(Cluster::name).collect::<Vec<_>>() } });
    Cluster::Hub.objects("Tenant").patch(tenant.name(), patch).expect("the Tenant is edited");
}

/// Exports a Service under its own name, with the label that the default selector imports, until the result is dropped.
/// A tenant that has the namespace too gets the mirror `<service>-<exporter>`.
pub fn export(namespace: &Namespace, service: &str, peer: Cluster) -> Undo<'static> {
    let patch = json!({ "metadata": { "labels": { LABEL: "true" } } });
    namespace.objects("Service").patch(service, patch).expect("the Service is labelled");
    let rule = json!({ "nameSelector": { "namespace": namespace.name(), "name": service } });
    add_rules(namespace.cluster(), peer.name(), vec![rule])
}

/// Appends rules to a tenant's set for `peer`, until the result is dropped.
pub fn add_rules(tenant: Cluster, peer: &str, rules: Vec<Value>) -> Undo<'static> {
    add(tenant, peer, "exportRules", rules)
}

/// Lets a set in `namespace` export to `peer`, until the result is dropped.
pub fn delegate(namespace: &Namespace, peer: &str) -> Undo<'static> {
    add(namespace.cluster(), peer, "delegateTo", vec![json!(namespace.name())])
}

fn add(tenant: Cluster, peer: &str, field: &'static str, entries: Vec<Value>) -> Undo<'static> {
    allow_peers(tenant);
    let peer = peer.to_owned();
    eventually("the set is edited", PATIENCE, || edit(tenant, &peer, field, |list| list.extend(entries.clone())));
    Undo::by(move || {
        let remove = |list: &mut Vec<Value>| list.retain(|entry| !entries.contains(entry));
        eventually("the set is put back", PATIENCE, || edit(tenant, &peer, field, remove));
    })
}

fn edit(tenant: Cluster, peer: &str, field: &str, change: impl FnOnce(&mut Vec<Value>)) -> Result<()> {
    let set = tenant.apply(json!({
        "apiVersion": "fairlead.dev/v1alpha1",
        "kind": "ExportedServiceSet",
        "metadata": { "name": peer, "namespace": Controller::NAMESPACE },
    }))?;
    let mut list = status::items(&set["spec"][field]).cloned().collect();
    change(&mut list);
    let metadata = json!({ "resourceVersion": set["metadata"]["resourceVersion"] });
    sets(tenant).patch(peer, json!({ "metadata": metadata, "spec": { field: list } })).map(drop)
}
