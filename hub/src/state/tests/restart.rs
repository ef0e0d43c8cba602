//! Whatever has happened, a hub holds what one that starts afresh would, and so nothing of what is gone.

use fairlead_api::names;
use fairlead_runtime::Key;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::rig::{Stored, gone, namespace, nodes, secret, sent, tenant};
use super::rounds::{Leader, PEER, Round};
use super::writes::bridge;
use super::{OWN, SHARED, changes, gateway, own, proxy, tunnelled};
use crate::serve::group::Group;

fn service(tenant: &str, name: &str, port: u16, share_key: &str) -> Stored {
    let listener = json!({"port": port, "protocol": "TCP", "backends": [own(30_000)]});
    let addressing = json!({"families": ["IPv4"], "shareKey": share_key});
    sent("LoadBalancer", tenant, name, json!({"addressing": addressing, "listeners": [listener]}))
}

fn tunnelled_service(name: &str) -> Stored {
    let mut stored = service("west", name, 80, "");
    stored.2["spec"]["listeners"][0]["backends"] = json!([tunnelled("web")]);
    stored
}

fn pool(cidr: &str) -> Stored {
    ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": [cidr]}}))
}

fn management_node(ip: &str) -> Stored {
    ("Node", Key::cluster("node"), json!({"status": {"addresses": [{"type": "InternalIP", "address": ip}]}}))
}

fn defaults(policy: serde_json::Value) -> Stored {
    ("HubConfig", Key::cluster("default"), json!({"spec": {"tenant": policy}}))
}

/// The tenant's own Proxy, with an Envoy that rejects this group.
fn rejecting(group: Option<Group>) -> Stored {
    let rejected: serde_json::Map<_, _> = group.iter().map(|group| (group.to_string(), json!("no"))).collect();
    proxy(OWN, json!({"spec": {}, "status": {"envoys": {PEER: [{"name": "envoy", "rejected": rejected}]}}}))
}

/// A pool of two addresses, for which four Services compete.
fn start() -> Vec<Stored> {
    vec![
        defaults(json!({"addressPool": "pool"})),
        pool("198.18.0.2/31"),
        tenant("east", json!({"peers": ["west"]})),
        tenant("west", json!({})),
        namespace("east"),
        namespace("west"),
        nodes("east", &["192.0.2.1"]),
        nodes("west", &["198.51.100.1"]),
        gateway(""),
        service("west", "one", 80, ""),
        secret("west", "cert", "key"),
    ]
}

/// All but the ledger, which this hub writes itself.
fn anything() -> Vec<Stored> {
    let mut objects = vec![
        service("west", "one", 80, ""),
        service("west", "one", 80, "both"),
        service("west", "two", 80, "both"),
        service("west", "two", 81, "both"),
        service("east", "three", 80, ""),
        service("east", "four", 80, ""),
        nodes("east", &["198.51.100.1", "198.51.100.2"]),
        nodes("east", &["198.18.0.2", "198.18.1.1"]),
        nodes("west", &["192.0.2.1"]),
        management_node("192.0.2.1"),
        management_node("198.51.100.1"),
        tunnelled_service("one"),
        tunnelled_service("two"),
        proxy(SHARED, json!({"spec": {}})),
        proxy(SHARED, json!({"spec": {"preserveClientAddress": false}})),
    ];
    objects.extend(objects.clone().into_iter().step_by(2).map(gone));
    objects.extend([
        pool("198.18.0.2/31"),
        pool("198.18.0.0/22"),
        defaults(json!({"addressPool": "pool", "limits": {"loadBalancers": 2, "nodes": 1}})),
        defaults(json!({"addressPool": "pool"})),
        tenant("east", json!({"backendCIDRs": ["198.51.100.0/24"]})),
        tenant("east", json!({"backendCIDRs": ["192.0.2.0/30"], "topology": "Global"})),
        tenant("west", json!({"backendCIDRs": ["192.0.2.0/24", "198.51.100.2/32"]})),
        tenant("west", json!({"backendCIDRs": null, "transport": "NodePort"})),
        gone(tenant("east", json!({}))),
    ]);
    let west = |name| Key::new("tenant-west", name);
    let groups = [
        Group::Tenant("tenant-west".into()),
        Group::Listeners(west("one")),
        Group::Servers(west("gateway"), 443),
        Group::Secret(west("cert")),
    ];
    objects.extend(groups.into_iter().map(Some).chain([None]).map(rejecting));
    objects.extend(changes().into_iter().filter(|(kind, ..)| *kind != "Ledger"));
    objects
}

proptest! {
    #![proptest_config(Config {
        cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 100, ..Config::default()
    })]

    #[test]
    fn after_any_series_of_changes_a_new_leader_holds_and_serves_the_same_and_writes_nothing(
        bursts in prop::collection::vec(prop::collection::vec(prop::sample::select(anything()), 1..4), 1..30),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let _entered = runtime.enter();
        let mut hub = Leader::with(start().into_iter().chain(bridge("10.1.0.1")));
        for burst in bursts {
            burst.into_iter().for_each(|change| hub.send(change));
            hub.settle();
            let mut fresh = hub.successor();
            prop_assert_eq!(fresh.rest(), Round::new());
            prop_assert_eq!(hub.served(), fresh.served());
            let (ours, theirs) = (hub.state(), fresh.state());
            let lines = ours.keys().chain(theirs.keys());
            let differing: Vec<_> = lines.filter(|line| ours.get(*line) != theirs.get(*line)).collect();
            prop_assert!(differing.is_empty(), "{differing:#?}");
        }
    }
}

#[test]
fn nothing_is_left_of_tenants_and_proxies_that_are_gone() {
    let mut hub = Leader::with(start().into_iter().chain(bridge("10.1.0.1")));
    let empty = Leader::with([]).state();
    for object in anything().into_iter().filter(|(.., object)| !object.is_null()) {
        hub.send(object);
        hub.settle();
    }
    assert_ne!(hub.state(), empty);
    hub.clear();
    hub.settle();
    assert_eq!(hub.state(), empty);
}

#[test]
fn a_proxys_credentials_are_followed_whichever_of_the_two_is_listed_first() {
    // Its id is 32 zeros.
    let data = json!({"data": {"id": format!("{}MDA=", "MDAw".repeat(10))}});
    let credentials = ("Secret", Key::parse(SHARED).sibling(names::workload("edge")), data);
    let edge = proxy(SHARED, json!({"spec": {}}));
    let state = Leader::with([credentials.clone(), edge.clone()]).state();
    assert!(state.keys().any(|field| field.contains(&"0".repeat(32))));
    assert_eq!(state, Leader::with([edge, credentials]).state());
}
