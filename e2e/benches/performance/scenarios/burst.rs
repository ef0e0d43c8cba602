//! Many Services at once, against a plain client that makes only the writes that kube-proxy's way needs.
//!
//! Those are six for each Service: it and its status, its LoadBalancer and its front Service with theirs. And each
//! ledger page is written once.

use std::time::Instant;

use anyhow::Result;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, plan};
use serde_json::{Value, json};

use crate::report::{Report, note};
use crate::rig;
use crate::rig::bill::Bill;
use crate::rig::envoy::Envoy;
use crate::rig::machine;
use crate::rig::rest::Collection;
use crate::site::{BACKEND, Site};
use crate::stage::Stage;

const CLUSTERS: [Cluster; 2] = [Cluster::Hub, Cluster::East];
const PAGE: usize = 16;
/// The first of the routed blocks that the plain client's addresses come from.
const BLOCK: u8 = 240;

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let count = stage.scaled(1_000);
    let site = stage.east();
    site.clear()?;
    // Starts the tenant's Envoys, which is no part of a Service's cost.
    site.gateway();
    Envoy::all(site.proxy());

    let plain = plain_client(site, count)?;
    site.clear()?;
    let (bill, began) = (Bill::open(&CLUSTERS)?, Instant::now());
    site.fill([count, 0, 0])?;
    let ours = began.elapsed().as_secs_f64();
    note(&format!("{count} Services at once"), format!("{ours:.1} s"));
    bill.present(count)?;
    report.at_most("a burst, against a plain client", ours / plain, 0.9, "×");
    Ok(())
}

/// Writes to a namespace of no tenant, where the hub does nothing. Returns the seconds that it took.
fn plain_client(site: &Site, count: usize) -> Result<f64> {
    let namespace = Namespace::new(Cluster::Hub, "bench-plain");
    // As many pods as the tenant has Envoys, so that kube-proxy has rules to write for each front Service.
    namespace.start(Echo::new(BACKEND).replicas(2));
    let [balancers, pages] = ["loadbalancers", "ledgers"].map(|plural| Collection::fairlead(plural, namespace.name()));
    let fronts = Collection::services(Cluster::Hub, namespace.name());
    let addresses = (BLOCK..).flat_map(|block| plan::routed_block(block, Family::V4).hosts());
    let numbered: Vec<_> = addresses.take(count).enumerate().collect();
    machine::settle()?;

    let (bill, began) = (Bill::open(&CLUSTERS)?, Instant::now());
    rig::at_once(&numbered, |(number, address)| {
        let shown = json!({ "loadBalancer": { "ingress": [{ "ip": address, "ipMode": "VIP" }] } });
        let name = format!("plain-{number}");
        site.services.create(&Site::bare_service(&name))?;
        balancers.create(&balancer(&name))?;
        if number % PAGE == 0 {
            pages.create(&page(&format!("{name}-ports")))?;
            pages.create(&page(&format!("{name}-addresses")))?;
        }
        fronts.create(&front(&name))?;
        fronts.set_status(&name, shown.clone())?;
        balancers.set_status(&name, json!({ "addresses": [address], "frontService": name }))?;
        site.services.set_status(&name, shown.clone())
    })?;
    let took = began.elapsed().as_secs_f64();
    note("a plain client", format!("{took:.1} s"));
    bill.present(count)?;
    [fronts, balancers].iter().try_for_each(Collection::clear)?;
    Ok(took)
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": kind, "metadata": { "name": name }, "spec": spec })
}

fn balancer(name: &str) -> Value {
    let backend = json!({ "weight": 1, "nodePort": { "port": 30_000, "families": ["IPv4"] } });
    let spec = json!({
        "origin": { "kind": "Service", "namespace": "plain", "name": name, "uid": name },
        "addressing": { "families": ["IPv4"] },
        "listeners": [{ "port": 80, "protocol": "TCP", "backends": [backend] }],
    });
    object("LoadBalancer", name, spec)
}

fn page(name: &str) -> Value {
    let claims: Vec<_> = (0..PAGE).map(|n| json!({ "value": n.to_string(), "owner": format!("plain/{n}") })).collect();
    object("Ledger", name, json!({ "claims": claims }))
}

fn front(name: &str) -> Value {
    let mut front = Site::bare_service(name);
    front["spec"]["externalTrafficPolicy"] = json!("Local");
    front["spec"]["allocateLoadBalancerNodePorts"] = json!(false);
    front
}
