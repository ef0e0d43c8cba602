//! Who gets which address of a pool or a provider, and who keeps it.

mod clients;
mod forwarder;
mod internal;
mod losses;
mod pools;
mod provider;
mod provider_answers;
mod shares;

use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::rig::{Stored, gone, home, namespace, nodes, sent, tenant};
use super::rounds::Leader;
use super::writes::{bridge, hub};

pub fn pool(cidr: &str) -> Stored {
    ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": [cidr]}}))
}

/// A tenant on the shared Proxy, with these further fields.
pub fn global(name: &str, mut spec: Value) -> Stored {
    spec["topology"] = json!("Global");
    tenant(name, spec)
}

fn pooled(name: &str) -> Stored {
    global(name, json!({"addressPool": "pool"}))
}

/// A hub at rest with these objects, and the namespaces and nodes of `east` and `west`.
pub fn start(objects: impl IntoIterator<Item = Stored>) -> Leader {
    let fixed = [namespace("east"), namespace("west"), nodes("east", &["192.0.2.1"]), nodes("west", &["198.51.100.1"])];
    let mut hub = Leader::with(fixed.into_iter().chain(bridge("10.1.0.1")).chain(objects));
    hub.rest();
    hub
}

/// The Service `TENANT/NAME`, with so many ports from 80 up.
fn with_ports(name: &str, ports: u16) -> Stored {
    let (tenant, name) = name.split_once('/').unwrap();
    let backend = json!({"weight": 1, "nodePort": {"port": 30_000, "families": ["IPv4"]}});
    let listeners: Vec<_> =
        (80..80 + ports).map(|port| json!({"port": port, "protocol": "TCP", "backends": [backend]})).collect();
    sent("LoadBalancer", tenant, name, json!({"addressing": {"families": ["IPv4"]}, "listeners": listeners}))
}

pub fn service(name: &str) -> Stored {
    with_ports(name, 1)
}

pub fn requesting(name: &str, address: &str) -> Stored {
    let mut service = service(name);
    service.2["spec"]["addressing"]["requested"] = json!([address]);
    service
}

fn annotated(name: &str, key: &str, value: &str) -> Stored {
    let mut service = service(name);
    service.2["spec"]["annotations"] = json!({key: value});
    service
}

/// `balancer` as it comes from an agent that says that its origin shows `address`.
fn showing(mut balancer: Stored, address: &str) -> Stored {
    balancer.2["metadata"]["annotations"][fairlead_api::labels::SHOWN_ADDRESSES] = json!(address);
    balancer
}

/// Stores some objects at once, and lets three seconds pass.
pub fn then(hub: &mut Leader, objects: impl IntoIterator<Item = Stored>) -> &Leader {
    objects.into_iter().for_each(|object| hub.send(object));
    hub.rest();
    hub
}

/// The addresses of `TENANT/NAME`, and then why it is not ready, unless its Envoys are the cause.
pub fn outcome(hub: &Leader, name: &str) -> String {
    let status = &hub.get("LoadBalancer", &home(name))["status"];
    let reason = status["conditions"][1]["reason"].as_str().filter(|it| *it != "Serving" && !it.starts_with("Proxy"));
    let addresses = status["addresses"].as_array().into_iter().flatten().filter_map(Value::as_str);
    addresses.chain(reason).collect::<Vec<_>>().join(" ")
}

/// The front Service of `TENANT/NAME`, if it has one of that name.
pub fn front<'a>(hub: &'a Leader, name: &str) -> Option<&'a Value> {
    hub.all("Service").find(|(key, _)| key.to_string() == home(name)).map(|(_, service)| service)
}

/// Plays the provider, which gives the front Service of `TENANT/NAME` an address.
pub fn provide(hub: &mut Leader, name: &str, address: &str) {
    let mut service = front(hub, name).unwrap().clone();
    service["status"] = json!({"loadBalancer": {"ingress": [{"ip": address}]}});
    hub.put(("Service", Key::parse(&home(name)), service));
    hub.rest();
}

/// Deletes a tenant's namespace as Kubernetes does, and lets the hub make it again.
pub fn delete_namespace(hub: &mut Leader, tenant: &str) {
    let mut deleting = namespace(tenant);
    deleting.2["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    then(hub, [deleting]);
    hub.delete_all(&home(tenant));
    hub.rest();
    then(hub, [gone(namespace(tenant))]);
}

#[test]
fn an_address_follows_a_share_key_out_of_a_lost_pool_whenever_the_leader_changes() {
    for rounds in 0..8 {
        let mut hub = hub("Global", 1);
        hub.put(("AddressPool", Key::cluster("next"), json!({"spec": {"cidrs": ["198.19.0.0/24"]}})));
        hub.put(("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.19.1.0/24"]}})));
        hub.send(tenant("west", json!({"topology": "Global", "addressPool": "next"})));
        hub.rest();
        let mut balancer = hub.get("LoadBalancer", "tenant-west/old-0").clone();
        let before = balancer["status"].clone();
        balancer["spec"]["addressing"]["shareKey"] = json!("key");
        hub.send(("LoadBalancer", Key::new("tenant-west", "old-0"), balancer));
        (0..rounds).for_each(|_| drop(hub.round()));

        let mut hub = hub.successor();
        hub.rest();
        let after = &hub.get("LoadBalancer", "tenant-west/old-0")["status"];
        assert_ne!(after["frontService"], before["frontService"]);
        let expected = [&json!(["198.18.0.1"]), &json!("pool")];
        assert_eq!([&after["addresses"], &after["addressPool"]], expected, "after {rounds} rounds");
    }
}

#[test]
fn a_load_balancer_names_a_node_of_its_pool_that_has_run_no_envoy_for_a_while() {
    let node = |name: &str| ("Node", Key::cluster(name), json!({}));
    let [_, mut pod, _] = bridge("10.1.0.1");
    pod.2["spec"] = json!({"nodeName": "hub-1", "containers": []});
    let counts = ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"];
    let mut status = json!({"observedGeneration": 1, "numberReady": 1, "numberMisscheduled": 0});
    counts.into_iter().for_each(|count| status[count] = json!(1));
    let xds_cache = ("DaemonSet", pod.1.clone(), json!({"metadata": pod.2["metadata"], "status": status}));
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), service("east/a"), node("hub-1"), pod]);
    then(&mut hub, [xds_cache]);

    assert_eq!(outcome(then(&mut hub, [node("hub-2")]), "east/a"), "198.18.0.1");
    assert_eq!(outcome(then(&mut hub, []), "east/a"), "198.18.0.1 NodeWithoutEnvoy");
    let mut hub = hub.successor();
    assert_eq!(hub.rest().get("LoadBalancer/status"), None);
    assert_eq!(outcome(then(&mut hub, [gone(node("hub-2"))]), "east/a"), "198.18.0.1");
}

#[test]
fn a_released_address_is_kept_from_another_tenant_for_a_minute_whatever_its_agent_shows() {
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), pooled("west"), service("east/a")]);
    then(&mut hub, [gone(service("east/a"))]);
    then(&mut hub, [requesting("west/asking", "198.18.0.1"), showing(service("west/showing"), "198.18.0.1")]);
    assert_eq!(["west/asking", "west/showing"].map(|name| outcome(&hub, name)), ["AddressUnavailable", "198.18.0.2"]);
    (0..17).for_each(|_| drop(hub.rest()));
    assert_eq!(outcome(&hub, "west/asking"), "AddressUnavailable");
    (0..2).for_each(|_| drop(hub.rest()));
    assert_eq!(outcome(&hub, "west/asking"), "198.18.0.1");
}
