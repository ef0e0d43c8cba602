//! One change costs as much in a large fleet as in a small one.

use std::ops::Range;

use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::rig::{SYSTEM, Stored, differing, gone, namespace, nodes, pods, secret, sent, tenant};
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

fn pool() -> Stored {
    ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.18.0.0/16"]}}))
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
    let mut hub = Leader::with(joining(OWN, 1).into_iter().chain([pool()]).chain(bridge("10.1.0.1")));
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

#[test]
fn a_node_that_leaves_or_joins_renders_only_what_uses_it() {
    let ips = Vec::from_iter((1..=200).map(|number| format!("198.51.100.{number}")));
    let first = |count: usize| nodes(OWN, &Vec::from_iter(ips[..count].iter().map(String::as_str)));
    let mut hub = Leader::with(joining(OWN, 1).into_iter().chain([pool(), first(200)]).chain(bridge("10.1.0.1")));
    for number in 0..150 {
        let mut route = route(OWN, &format!("r{number}"), 30_000);
        route.2["spec"]["rules"][0]["shares"][0]["destination"] = json!(format!("shop/web-{number}/80"));
        route.2["spec"]["destinations"][0]["name"] = json!(format!("shop/web-{number}/80"));
        [route, service(OWN, &format!("s{number}"), 30_000)].into_iter().for_each(|object| hub.put(object));
    }
    hub.settle();
    for count in [199, 200] {
        let (before, work_done) = (hub.served(), hub.work_done);
        hub.send(first(count));
        hub.update();
        let resent = differing(&before, &hub.served());
        assert!((10..60).contains(&resent.len()) && resent.iter().all(|name| name.contains("Endpoints")), "{resent:?}");
        // Admitting the nodes, and finding their users.
        assert_eq!(hub.work_done - work_done, 2 + resent.len());
        let mut fresh = hub.successor();
        fresh.update();
        assert_eq!(hub.served(), fresh.served());
    }
}

#[test]
fn a_nodes_or_a_secrets_change_costs_as_much_among_three_hundred_fleets_as_among_thirty() {
    let cost = |tenants: u32| {
        let own = |number| {
            let name = format!("t{number}");
            let node = nodes(&name, &[&format!("10.200.{}.{}", number / 200, number % 200 + 1)]);
            [tenant(&name, json!({"addressPool": "pool"})), namespace(&name), node, service(&name, "web", 30_000)]
        };
        let mut pool = pool();
        pool.2["spec"]["nodeSelector"] = json!({"matchLabels": {"pool": "true"}});
        let mut hub = Leader::with((0..tenants).flat_map(own).chain([pool]));
        hub.settle();
        let node = |labels| ("Node", Key::cluster("worker"), json!({"metadata": {"labels": labels}}));
        let opaque =
            |namespace: &str, name: &str| ("Secret", Key::new(namespace, name), json!({"data": {"a": "YQ=="}}));
        let changes = [
            nodes("t0", &["10.201.0.1"]),
            secret("t0", "tls", "key"),
            opaque("tenant-t0", "envoy-default"),
            opaque(SYSTEM, "registry"),
            node(json!({})),
            node(json!({"other": "true"})),
            gone(node(json!({}))),
        ];
        changes.map(|change| {
            let before = hub.tasks_run + hub.work_done;
            hub.send(change);
            (hub.rest(), hub.tasks_run + hub.work_done - before)
        })
    };
    let few = cost(30);
    assert_eq!(cost(300), few);
    assert_eq!(few.map(|(_, work)| work > 0), [true, true, true, false, false, false, false]);
}
