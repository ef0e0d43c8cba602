//! How many writes a change takes, and how many of them wait for one another.

use fairlead_api::{labels, names};
use fairlead_runtime::Key;
use serde_json::json;

use super::rig::{SYSTEM, Stored, gone, namespace, nodes, sent, tenant};
use super::rounds::{Leader, ROUND, Round, sum};

const TOPOLOGIES: [&str; 2] = ["PerTenant", "Global"];

fn service(name: &str) -> Stored {
    let backend = json!({"weight": 1, "nodePort": {"port": 30_000, "families": ["IPv4"]}});
    let listener = json!({"port": 80, "protocol": "TCP", "backends": [backend]});
    sent("LoadBalancer", "west", name, json!({"addressing": {"families": ["IPv4"]}, "listeners": [listener]}))
}

/// The shared Proxy's bridge Service, with one ready pod at `ip`.
pub fn bridge(ip: &str) -> [Stored; 3] {
    let (key, labels) = (Key::new(SYSTEM, names::workload("shared")), labels::pod_selector("shared"));
    let status = json!({"podIPs": [{"ip": ip}], "conditions": [{"type": "Ready", "status": "True"}]});
    let slice = json!({
        "metadata": {"labels": {labels::SLICE_SERVICE: key.name}},
        "addressType": "IPv4",
        "endpoints": [{
            "addresses": [ip],
            "zone": "zone-a",
            "targetRef": {"kind": "Pod", "namespace": SYSTEM, "name": key.name, "uid": "1"},
        }],
    });
    [
        ("Service", key.clone(), json!({"metadata": {"labels": labels}})),
        ("Pod", key.clone(), json!({"metadata": {"labels": labels}, "status": status})),
        ("EndpointSlice", key, slice),
    ]
}

/// A hub at rest, with so many Services of one tenant.
pub fn hub(topology: &str, services: usize) -> Leader {
    let mut hub = Leader::with([
        ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.18.0.0/16"]}})),
        tenant("west", json!({"topology": topology, "addressPool": "pool"})),
        namespace("west"),
        nodes("west", &["198.51.100.1"]),
    ]);
    bridge("10.1.0.1").into_iter().for_each(|part| hub.put(part));
    hub.rest();
    (0..services).for_each(|number| hub.put(service(&format!("old-{number}"))));
    hub.rest();
    hub
}

fn round<const N: usize>(writes: [(&str, usize); N]) -> Round {
    writes.into_iter().filter(|(_, count)| *count > 0).map(|(what, count)| (what.to_owned(), count)).collect()
}

/// What `services` new ones take, if their claims lie on `pages` pages.
fn path(topology: &str, services: usize, pages: usize) -> [Round; 3] {
    let slices = if topology == "Global" { services } else { 0 };
    [
        round([("Ledger", pages)]),
        round([("Service", services)]),
        round([("Service/status", services), ("EndpointSlice", slices), ("LoadBalancer/status", services)]),
    ]
}

fn counts(times: usize) -> Round {
    round([("AddressPool/status", times), ("Proxy/status", times), ("Tenant/status", times)])
}

#[test]
fn a_new_service_takes_three_rounds_of_writes_and_as_many_tasks_among_many_as_among_few() {
    for topology in TOPOLOGIES {
        let [few, many] = [10, 200].map(|other_tenants| {
            let mut hub = hub(topology, other_tenants);
            let before = hub.tasks_run;
            hub.put(service("new"));
            assert_eq!(hub.follow(), path(topology, 1, 2), "{topology}");
            assert_eq!(hub.rest(), counts(1));
            assert_eq!(hub.rest(), round([]));
            hub.tasks_run - before
        });
        assert_eq!(few, many, "{topology}");
    }
}

#[test]
fn services_that_come_at_once_write_each_page_once() {
    for topology in TOPOLOGIES {
        let mut hub = hub(topology, 1);
        (0..70).for_each(|number| hub.put(service(&format!("new-{number}"))));
        assert_eq!(hub.follow(), path(topology, 70, 10), "{topology}");
    }
}

#[test]
fn counts_are_written_once_a_second_while_services_keep_coming_and_end_right() {
    let mut hub = hub("Global", 1);
    let rounds = 4_000 / ROUND.as_millis();
    let busy = (0..rounds).map(|number| {
        hub.put(service(&format!("new-{number}")));
        hub.round()
    });
    let mut written = sum(busy);
    written.retain(|what, _| counts(1).contains_key(what));
    assert_eq!(written, counts(3));

    hub.rest();
    let shown = [
        &hub.get("Tenant", "west")["status"]["loadBalancers"],
        &hub.get("Proxy", "system/shared")["status"]["listenerPorts"]["used"],
        &hub.get("AddressPool", "pool")["status"]["ipv4"]["used"],
    ];
    assert_eq!(shown, [&json!(rounds as u64 + 1); 3]);
}

#[test]
fn a_deleted_service_takes_one_write_for_each_thing_that_it_had() {
    let mut hub = hub("Global", 10);
    hub.put(gone(service("old-0")));
    assert_eq!(sum(hub.follow()), round([("Ledger", 2), ("Service", 1), ("EndpointSlice", 1)]));
}

#[test]
fn a_replaced_shared_pod_takes_one_write_for_each_slice_and_no_other() {
    let mut hub = hub("Global", 40);
    let labels = hub.get("EndpointSlice", "tenant-west/old-0-ipv4")["metadata"]["labels"].clone();
    bridge("10.1.0.2").into_iter().for_each(|part| hub.put(part));
    assert_eq!(hub.rest(), round([("EndpointSlice", 40)]));
    let slice = hub.get("EndpointSlice", "tenant-west/old-0-ipv4");
    assert_eq!((&slice["endpoints"][0]["addresses"], &slice["metadata"]["labels"]), (&json!(["10.1.0.2"]), &labels));
}

#[test]
fn a_new_leader_writes_nothing() {
    for topology in TOPOLOGIES {
        assert_eq!(hub(topology, 40).successor().rest(), round([]), "{topology}");
    }
}
