//! Which addresses a tenant gets for its nodes, and which the hub proposes.

use ipnet::IpNet;
use serde_json::{Value, json};

use super::*;
use crate::state::tests::own;
use crate::state::tests::rig::{Stored, namespace, nodes, tenant};
use crate::state::tests::rounds::Leader;
use crate::state::tests::writes::bridge;

fn with_cidrs(name: &str, cidrs: Value) -> Stored {
    connected(tenant(name, json!({"backendCIDRs": cidrs, "addressPool": "pool", "topology": "Global"})))
}

/// `east` has the node 192.0.2.1, and reported it first. 192.0.2.9 is a management node.
fn hub(east: Value, west: Value, defaults: Value) -> Leader {
    let mut hub = Leader::with([
        config(defaults),
        pool(),
        management_node("192.0.2.9"),
        with_cidrs("east", east),
        with_cidrs("west", west),
        namespace("east"),
        namespace("west"),
        nodes("east", &["192.0.2.1"]),
        nodes("west", &["192.0.2.1", "192.0.2.2", "192.0.2.9"]),
    ]);
    hub.settle();
    hub
}

const GUARDED: [&str; 2] = ["192.0.2.1 AnotherTenantsAddress", "192.0.2.9 ManagementAddress"];

#[test]
fn with_no_backend_cidrs_no_node_is_dialled_until_the_proposed_command_is_run() {
    let mut hub = hub(json!(["192.0.2.1/32"]), Value::Null, json!({}));
    bridge("10.1.0.1").into_iter().chain([service("west", "web", own(30_000))]).for_each(|part| hub.put(part));
    hub.settle();
    assert_eq!(refused(&hub, "west"), [GUARDED[0], "192.0.2.2 NoBackendCIDRs", GUARDED[1]]);
    assert_eq!(approval(&hub, "west"), json!(["192.0.2.2/32"]));
    let command = hub.get("Tenant", "west")["status"]["approval"].as_str().unwrap();
    for said in
        [condition(node_status(&hub, "west"), "Accepted"), condition(&hub.get("Tenant", "west")["status"], "Ready")]
    {
        assert!(said.starts_with("False NodesRefused") && said.ends_with(command), "{said}");
        assert!(said.contains("192.0.2.1, 192.0.2.2, 192.0.2.9"), "{said}");
    }

    let unapproved = hub.served();
    hub.put(nodes("west", &[]));
    hub.settle();
    assert_eq!(hub.served(), unapproved);

    hub.put(nodes("west", &["192.0.2.2"]));
    hub.settle();
    hub.send(with_cidrs("west", approval(&hub, "west")));
    hub.settle();
    assert_ne!(hub.served(), unapproved);
    assert_eq!((refused(&hub, "west").len(), approval(&hub, "west")), (0, Value::Null));
}

#[test]
fn an_address_that_two_unapproved_tenants_report_is_proposed_to_neither() {
    let hub = hub(Value::Null, Value::Null, json!({}));
    assert_eq!([approval(&hub, "east"), approval(&hub, "west")], [Value::Null, json!(["192.0.2.2/32"])]);
}

#[test]
fn a_proposal_keeps_the_networks_that_are_in_force() {
    let defaults = json!({"tenant": {"backendCIDRs": ["203.0.113.0/24"]}});
    let mut hub = hub(json!(["192.0.2.1/32"]), Value::Null, defaults);
    assert_eq!(approval(&hub, "west"), json!(["203.0.113.0/24", "192.0.2.2/32"]));
    hub.send(with_cidrs("west", json!(["198.51.100.0/24"])));
    hub.settle();
    assert_eq!(approval(&hub, "west"), json!(["198.51.100.0/24", "192.0.2.2/32"]));
}

#[test]
fn a_wide_or_inherited_network_opens_neither_the_management_cluster_nor_another_tenants_node() {
    let inherited = |cidrs: Value| (Value::Null, Value::Null, json!({"tenant": {"backendCIDRs": cidrs}}));
    for (east, west, defaults) in [
        (json!(["0.0.0.0/0"]), json!(["0.0.0.0/0"]), json!({})),
        (json!(["192.0.2.0/24"]), json!(["192.0.2.0/24"]), json!({})),
        (json!(["192.0.2.0/31"]), json!(["0.0.0.0/0"]), json!({})),
        inherited(json!(["192.0.2.0/24"])),
        inherited(json!(["192.0.2.1/32", "192.0.2.2/32", "192.0.2.9/32"])),
    ] {
        let hub = hub(east, west, defaults);
        assert_eq!((refused(&hub, "east").len(), refused(&hub, "west")), (0, GUARDED.map(String::from).into()));
        assert_eq!(approval(&hub, "west"), Value::Null);
    }
}

#[test]
fn a_single_address_on_the_tenant_opens_anything_but_a_reserved_network() {
    let singles = json!(["192.0.2.1/32", "192.0.2.2/32", "192.0.2.9/32"]);
    let mut hub = hub(json!(["192.0.2.1/32"]), singles, json!({}));
    assert_eq!([refused(&hub, "east").len(), refused(&hub, "west").len()], [0, 0]);
    hub.send(config(json!({"reservedCIDRs": ["192.0.2.8/29"]})));
    hub.settle();
    assert_eq!(refused(&hub, "west"), ["192.0.2.9 ReservedAddress"]);
}

#[test]
fn a_proposal_for_many_nodes_fits_the_list_and_holds_no_address_of_another() {
    let mut hub = hub(json!(["192.0.2.1/32"]), Value::Null, json!({}));
    let (addresses, others) = (scattered(600), ["198.18.0.2", "198.18.1.2"]);
    hub.put(nodes("west", &addresses.iter().map(String::as_str).collect::<Vec<_>>()));
    hub.put(management_node(others[0]));
    hub.put(nodes("east", &[others[1]]));
    hub.settle();
    let networks: Vec<IpNet> = serde_json::from_value(approval(&hub, "west")).unwrap();
    let held = |ip: &str| networks.iter().any(|network| network.contains(&ip.parse::<std::net::IpAddr>().unwrap()));
    assert!(networks.len() <= 256 && addresses.iter().all(|ip| held(ip)) && !others.into_iter().any(held));
    assert!(condition(node_status(&hub, "west"), "Accepted").ends_with("status.approval"));
}
