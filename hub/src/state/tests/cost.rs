//! One change costs as much in a large fleet as in a small one.

use std::ops::Range;

use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::rig::{Stored, differing, gone, namespace, nodes, pods, sent, tenant};
use super::rounds::{Leader, Round};
use super::tunnelled;
use super::writes::bridge;

/// Half of the neighbours are this tenant's, and the rest are others', a hundred each.
const OWN: &str = "west";

#[derive(Debug, PartialEq)]
struct Cost {
    writes: Round,
    resources: usize,
    tasks_run: usize,
    work_done: usize,
}

fn backend(node_port: u32) -> Value {
    json!({"weight": 1, "nodePort": {"port": node_port, "families": ["IPv4"]}})
}

fn balancer(tenant: &str, name: &str, listener: Value) -> Stored {
    sent("LoadBalancer", tenant, name, json!({"addressing": {"families": ["IPv4"]}, "listeners": [listener]}))
}

fn service(tenant: &str, name: &str, node_port: u32) -> Stored {
    balancer(tenant, name, json!({"port": 80, "protocol": "TCP", "backends": [backend(node_port)]}))
}

fn route(tenant: &str, name: &str, node_port: u32) -> Stored {
    let spec = json!({
        "attachments": [{"loadBalancer": "gateway", "port": 80, "hostnames": [format!("{name}.test")]}],
        "rules": [{"shares": [{"weight": 1, "destination": "shop/web/80"}]}],
        "destinations": [{"name": "shop/web/80", "backends": [backend(node_port)]}],
    });
    sent("Route", tenant, name, spec)
}

/// Makes a Service or a route send through the tunnel, to the Service `name`.
fn by_tunnel((kind, key, mut object): Stored, name: &str) -> Stored {
    object["spec"][if kind == "Route" { "destinations" } else { "listeners" }][0]["backends"] =
        json!([tunnelled(name)]);
    (kind, key, object)
}

fn global(name: &str) -> Stored {
    tenant(name, json!({"topology": "Global", "addressPool": "pool"}))
}

/// A tenant with a node and a Gateway.
fn joining(name: &str, number: u32) -> Vec<Stored> {
    let gateway = balancer(name, "gateway", json!({"port": 80, "protocol": "TCP", "servers": [{"mode": "HTTP"}]}));
    vec![global(name), namespace(name), nodes(name, &[&format!("198.51.100.{number}")]), gateway]
}

/// Adds Services and routes in equal numbers.
fn grow(hub: &mut Leader, other_tenants: Range<u32>) {
    for number in other_tenants {
        let other = format!("t{}", number / 200);
        if number % 200 == 0 {
            joining(&other, 10 + number / 200).into_iter().for_each(|object| hub.put(object));
        }
        let tenant = if number % 4 < 2 { OWN } else { &other };
        let neighbour = [service, route][number as usize % 2](tenant, &format!("n{number}"), 30_000);
        hub.put(if number % 3 == 0 { by_tunnel(neighbour, "other") } else { neighbour });
    }
    hub.settle();
}

/// What each of a series of changes costs. They leave the hub as it was, but for the claims that it has released.
fn costs(hub: &mut Leader, name: &str) -> Vec<(&'static str, Cost)> {
    let mut labelled = global(OWN);
    labelled.2["metadata"]["labels"] = json!({"touched": name});
    let changes = [
        ("a new Service", service(OWN, name, 31_000)),
        ("a changed Service", service(OWN, name, 31_001)),
        ("a Service that takes the tunnel", by_tunnel(service(OWN, name, 0), name)),
        ("its first pod", pods(OWN, name, &["10.0.0.1"])),
        ("a deleted Service", gone(service(OWN, name, 0))),
        ("a new route", route(OWN, name, 31_000)),
        ("a changed route", route(OWN, name, 31_001)),
        ("a route that takes the tunnel", by_tunnel(route(OWN, name, 0), name)),
        ("a further pod", pods(OWN, name, &["10.0.0.1", "10.0.0.2"])),
        ("a deleted route", gone(route(OWN, name, 0))),
        ("pods that nothing uses", gone(pods(OWN, name, &[]))),
        ("a label on the Tenant", labelled),
    ];
    let mut served = hub.served();
    let cost = |(what, change)| {
        let (tasks_run, work_done) = (hub.tasks_run, hub.work_done);
        hub.send(change);
        let (writes, before) = (hub.rest(), std::mem::replace(&mut served, hub.served()));
        let resources = differing(&before, &served).len();
        (what, Cost { writes, resources, tasks_run: hub.tasks_run - tasks_run, work_done: hub.work_done - work_done })
    };
    changes.into_iter().map(cost).collect()
}

#[test]
fn a_change_costs_as_much_among_ten_thousand_neighbours_as_among_ten() {
    let pool = ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.18.0.0/16"]}}));
    let mut hub = Leader::with(joining(OWN, 1).into_iter().chain([pool]).chain(bridge("10.1.0.1")));
    grow(&mut hub, 0..10);
    let (few, served) = (costs(&mut hub, "first"), hub.served().len());
    // The released port rests and goes to a neighbour, so that neither series finds one.
    hub.settle();
    grow(&mut hub, 10..10_000);
    assert!(hub.served().len() > served + 10_000);
    assert_eq!(costs(&mut hub, "second"), few);

    let (of_pods, others): (Vec<_>, Vec<_>) = few.iter().partition(|(what, _)| what.contains("pod"));
    let of_pods: Vec<_> =
        of_pods.iter().map(|(_, it)| (it.writes.len(), it.tasks_run, it.work_done, it.resources)).collect();
    assert_eq!(of_pods, [(0, 0, 1, 1), (0, 0, 1, 1), (0, 0, 0, 0)]);
    let others = others.iter().filter(|(what, _)| !what.contains("tunnel"));
    let sent: Vec<_> = others.map(|(_, cost)| (cost.writes.values().sum::<usize>(), cost.resources)).collect();
    assert_eq!(sent, [(9, 4), (1, 1), (7, 4), (1, 5), (1, 7), (0, 5), (0, 0)]);
}
