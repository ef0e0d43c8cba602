//! Exports Services. Tests that run side by side share one set for each peer, so each adds and removes its own rules.

mod pair;

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub use self::pair::Pair;
use crate::{Cluster, Controller, Namespace, Objects, PATIENCE, Probe, Undo, eventually, status};

/// The label that the default selector imports.
pub const LABEL: &str = "fairlead.dev/export";

/// The ExportedServiceSets in the namespace of a tenant's agent.
pub fn sets(tenant: Cluster) -> Objects {
    Controller::agent(tenant).objects("ExportedServiceSet")
}

/// Lets a tenant export to the other two and to `hub`. That stays, since by itself it shares nothing.
pub fn allow_peers(tenant: Cluster) {
    let peers = [Cluster::East, Cluster::West, Cluster::Edge, Cluster::Hub].into_iter().filter(|peer| *peer != tenant);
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

/// The cluster IP of a Service.
pub fn cluster_ip(service: &Value) -> Result<IpAddr> {
    Ok(service["spec"]["clusterIP"].as_str().context("it has no cluster IP")?.parse()?)
}

/// Waits until `name` answers a probe of the identity port, over both TCP and UDP.
#[track_caller]
pub fn await_answers(probe: Probe, name: &str) {
    let probe = probe.timeout(Duration::from_secs(1));
    eventually(&format!("{name} answers {probe:?}"), PATIENCE, || {
        let names = [probe.tcp()?.name, probe.udp()?.name];
        ensure!(names == [name; 2], "TCP and UDP were answered by {names:?}");
        Ok(())
    });
}

/// Waits until a line under a key of a tenant's report on imports has all of these words.
#[track_caller]
pub fn await_report(tenant: Cluster, key: &str, words: &[&str]) {
    eventually(&format!("the report has {words:?}"), PATIENCE, || {
        let report = Controller::agent(tenant).objects("ConfigMap").get("service-selector-status")?;
        let has_all = |line: &str| words.iter().all(|word| line.split_whitespace().any(|found| found == *word));
        ensure!(report["data"][key].as_str().is_some_and(|text| text.lines().any(has_all)), "{}", report["data"]);
        Ok(())
    });
}

/// Waits until a Service does not exist.
#[track_caller]
pub fn await_absence(services: &Objects, name: &str) {
    eventually(&format!("{name} is gone"), PATIENCE, || {
        ensure!(services.find(name)?.is_none(), "it exists");
        Ok(())
    });
}
