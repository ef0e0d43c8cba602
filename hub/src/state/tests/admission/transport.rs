//! What the status says of a tenant whose traffic takes the tunnel.

use fairlead_api::{Tenant, labels, names};
use serde_json::{Value, json};

use super::*;
use crate::state::tests::rig::{SYSTEM, namespace, nodes, tenant};
use crate::state::tests::writes::bridge;
use crate::state::tests::{imported, tunnelled, tunnelled_export, with_agent, without_tunnel};

/// A Tenant with no `backendCIDRs`, and these further settings.
fn empty(name: &str, mut spec: Value) -> Stored {
    spec["backendCIDRs"] = Value::Null;
    tenant(name, spec)
}

fn west_nodes() -> Stored {
    nodes("west", &["192.0.2.2"])
}

/// `west` has the Service `web` behind its tunnel.
fn hub(west: Stored) -> Leader {
    let defaults = config(json!({"tenant": {"addressPool": "pool", "topology": "Global"}}));
    let objects = [defaults, pool(), west, namespace("west"), west_nodes(), service("west", "web", tunnelled("web"))];
    let running = json!({"metadata": {"labels": labels::pod_selector("shared")}});
    let envoys = ("DaemonSet", Key::new(SYSTEM, names::workload("shared")), running);
    let mut hub = Leader::with(objects.into_iter().chain(bridge("10.1.0.1")));
    hub.settle();
    hub.put(envoys);
    hub.settle();
    hub
}

fn after(hub: &mut Leader, change: Stored) -> &Leader {
    hub.send(change);
    hub.settle();
    hub
}

fn ready(hub: &Leader, kind: &str, key: &str) -> String {
    condition(&hub.get(kind, key)["status"], "Ready")
}

#[test]
fn an_empty_tenant_is_ready_without_a_node_once_its_agent_has_a_tunnel() {
    let mut hub = hub(connected(empty("west", json!({}))));
    assert!(ready(&hub, "Tenant", "west").starts_with("False NodesRefused these node addresses"));
    assert_eq!(refused(&hub, "west"), ["192.0.2.2 NoBackendCIDRs"]);

    let hub = after(&mut hub, with_agent(empty("west", json!({})), "Synced"));
    assert_eq!([ready(hub, "Tenant", "west"), ready(hub, "LoadBalancer", "tenant-west/web")], ["True Serving "; 2]);
    assert!(condition(node_status(hub, "west"), "Accepted").starts_with("True Accepted"));
    assert_eq!((refused(hub, "west").len(), approval(hub, "west")), (0, json!(["192.0.2.2/32"])));
    assert_eq!(hub.get("Tenant", "west")["status"]["applied"]["transport"], "Auto");
}

#[test]
fn refused_nodes_are_a_fault_only_where_the_transport_needs_them() {
    let elsewhere = json!(["198.51.100.0/24"]);
    for (spec, reason) in [
        (json!({"backendCIDRs": elsewhere}), "False NodesRefused"),
        (json!({"backendCIDRs": elsewhere, "transport": "NodePort"}), "False NodesRefused"),
        (json!({"backendCIDRs": elsewhere, "transport": "Tunnel"}), "True Serving"),
    ] {
        let said = ready(&hub(with_agent(tenant("west", spec.clone()), "Synced")), "Tenant", "west");
        assert!(said.starts_with(reason), "{spec}: {said}");
    }
}

#[test]
fn the_transport_node_port_without_networks_asks_for_approval_and_serves_meanwhile() {
    let hub = hub(with_agent(empty("west", json!({"transport": "NodePort"})), "Synced"));
    let said = ready(&hub, "Tenant", "west");
    assert!(said.starts_with("False NodesRefused the transport NodePort needs backendCIDRs"), "{said}");
    assert!(said.ends_with(&Tenant::approval("west", &["192.0.2.2/32"])), "{said}");
    assert_eq!(ready(&hub, "LoadBalancer", "tenant-west/web"), "True Serving ");
}

#[test]
fn a_tunnel_that_is_down_shows_while_the_agent_says_so_and_changes_nothing_in_envoy() {
    let agent = |phase| with_agent(empty("west", json!({})), phase);
    let mut hub = hub(agent("Synced"));
    let served = hub.served();
    let both = |hub: &Leader| [ready(hub, "Tenant", "west"), ready(hub, "LoadBalancer", "tenant-west/web")];
    let down = ["False TunnelDown no connector has a tunnel to the relay: connection refused"; 2];
    assert_eq!(both(after(&mut hub, without_tunnel(west_nodes()))), down);
    assert_eq!(hub.served(), served);
    assert_eq!(both(after(&mut hub, agent("Lost")))[1], "True Serving ");
    assert_eq!(both(after(&mut hub, agent("Synced"))), down);
    assert_eq!(both(after(&mut hub, west_nodes())), ["True Serving "; 2]);
}

#[test]
fn an_import_says_that_it_admits_nobody_and_that_the_exporters_tunnel_is_down_but_not_why() {
    let mut hub = hub(with_agent(empty("west", json!({})), "Synced"));
    let mut imports = service("west", "imports", imported("east"));
    imports.2["spec"]["audience"] = json!("Importer");
    let (east, east_nodes) = (with_agent(empty("east", json!({"peers": ["west"]})), "Synced"), nodes("east", &[]));
    [east, namespace("east"), east_nodes.clone(), tunnelled_export("e")].into_iter().for_each(|it| hub.send(it));
    let said = |hub: &Leader| ready(hub, "LoadBalancer", "tenant-west/imports");
    assert!(said(after(&mut hub, imports)).starts_with("False NoEgressCIDRs"));
    assert_eq!(said(after(&mut hub, empty("west", json!({"egressCIDRs": ["203.0.113.0/24"]})))), "True Serving ");
    let down = said(after(&mut hub, without_tunnel(east_nodes)));
    assert!(down.starts_with("False TunnelDown the exporter") && !down.contains("refused"), "{down}");
}
