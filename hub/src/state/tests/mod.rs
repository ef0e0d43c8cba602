//! Routes, Secrets and exports, from stored objects to Envoy's resources and to status.

mod addresses;
mod admission;
mod capacity;
mod cost;
mod external;
mod names;
mod relayed;
mod releases;
mod restart;
mod rig;
mod rounds;
mod routes;
mod sweep;
mod trace;
mod tunnel;
mod workloads;
mod writes;

use fairlead_runtime::Key;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use self::rig::{Hub, Stored, claim, gone, namespace, nodes, pods, secret, sent, tenant};
use crate::serve::group::Group;

const OWN: &str = "tenant-west/default";
const SHARED: &str = "system/edge";

fn own(port: u32) -> Value {
    json!({"weight": 1, "nodePort": {"port": port, "families": ["IPv4"]}})
}

/// A backend that leads through the tunnel to port 80 of a Service in `shop`.
fn tunnelled(service: &str) -> Value {
    json!({"weight": 1, "tunnel": {"namespace": "shop", "service": service, "port": 80}})
}

fn imported(exporter: &str) -> Value {
    json!({"weight": 1, "export": {"exporter": exporter, "namespace": "shop", "name": "auth", "port": 80}})
}

fn gateway(hostname: &str) -> Stored {
    let server = json!({"hostname": hostname, "mode": "HTTPS", "certificates": ["cert"]});
    sent(
        "LoadBalancer",
        "west",
        "gateway",
        json!({"listeners": [{"port": 443, "protocol": "TCP", "servers": [server]}]}),
    )
}

fn mirrors(import_proxy: &str) -> Stored {
    let listener = json!({"port": 443, "protocol": "TCP", "backends": [imported("east")]});
    sent(
        "LoadBalancer",
        "west",
        "mirrors",
        json!({"audience": "Importer", "gateway": import_proxy, "listeners": [listener]}),
    )
}

fn route(name: &str, backend: Value) -> Stored {
    let spec = json!({
        "attachments": [{"loadBalancer": "gateway", "port": 443, "hostnames": [format!("{name}.test")]}],
        "rules": [{"shares": [{"weight": 1, "destination": "shop/web/80"}]}],
        "destinations": [{"name": "shop/web/80", "backends": [backend]}],
    });
    sent("Route", "west", name, spec)
}

fn export(name: &str, peers: &[(&str, &str)], node_port: u32) -> Stored {
    let names = peers.iter().map(|(peer, name)| (peer.to_string(), json!({"namespace": "shop", "name": name})));
    let ports = json!([{"port": 80, "protocol": "TCP", "nodePort": own(node_port)["nodePort"]}]);
    sent("Export", "east", name, json!({"names": Value::Object(names.collect()), "ports": ports}))
}

/// An export to `west` under the name `auth`, of east's Service `login` behind its tunnel.
fn tunnelled_export(name: &str) -> Stored {
    let mut stored = export(name, &[("west", "auth")], 0);
    stored.2["spec"]["ports"] = json!([{"port": 80, "protocol": "TCP", "tunnel": tunnelled("login")["tunnel"]}]);
    stored
}

/// Gives a Tenant an agent with a tunnel, whose connection is in this phase.
fn with_agent((kind, key, mut object): Stored, phase: &str) -> Stored {
    object["status"]["agent"] = json!({
        "epoch": 1, "phase": phase, "since": "2026-01-01T00:00:00Z", "replica": rounds::PEER, "process": "agent",
        "cluster": *key.name, "version": "0", "hasTunnel": true,
    });
    (kind, key, object)
}

/// A NodeSet whose agent reports that no connector has a tunnel.
fn without_tunnel((kind, key, mut object): Stored) -> Stored {
    object["spec"]["tunnelFault"] = json!("connection refused");
    (kind, key, object)
}

fn proxy(key: &str, object: Value) -> Stored {
    ("Proxy", Key::parse(key), object)
}

/// `west` has a Gateway, and `east` may export to it.
fn hub() -> Hub {
    Hub::with([
        tenant("east", json!({"peers": ["west"]})),
        tenant("west", json!({})),
        namespace("east"),
        namespace("west"),
        nodes("east", &["192.0.2.1"]),
        nodes("west", &["198.51.100.1"]),
        gateway(""),
        secret("west", "cert", "key"),
        claim(OWN, 0, "west", "gateway"),
    ])
}

#[test]
fn a_change_costs_as_much_among_many_routes_as_among_few() {
    let cost = |other_tenants: u32| {
        let mut hub = hub();
        hub.change((0..other_tenants).map(|n| route(&format!("r{n}"), own(30_000))));
        let tasks = hub.change([route("new", own(30_000))]).len();
        let changes = [route("new", own(30_001)), secret("west", "cert", "renewed"), nodes("west", &["198.51.100.2"])];
        (tasks, changes.map(|change| hub.resent([change]).len()))
    };
    assert_eq!(cost(3), cost(300));
    let (tasks, [_, renewal, node]) = cost(3);
    assert_eq!((tasks, renewal, node), (1, 1, 2));
}

#[test]
fn a_route_follows_the_export_that_it_sends_to_while_that_is_offered() {
    let mut hub = hub();
    hub.change([route("r", imported("east"))]);
    let (closed, offer) = (hub.served(), || export("e", &[("default", "auth")], 31_000));
    let mut deleting = tenant("east", json!({"peers": ["west"]}));
    deleting.2["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    let closings = [
        gone(offer()),
        export("e", &[("default", "auth"), ("west", "")], 31_000),
        export("e", &[("north", "auth")], 31_000),
        tenant("east", json!({"peers": ["north"]})),
        tenant("east", json!({"peers": ["west"], "suspended": true})),
        deleting,
        gone(tenant("east", json!({}))),
    ];
    for closing in closings {
        hub.change([offer(), tenant("east", json!({"peers": ["west"]}))]);
        assert_eq!((hub.verdict("r").as_str(), &hub.statuses["e"]["importers"]), ("True Accepted", &json!(["west"])));
        assert_eq!(hub.resent([nodes("east", &["192.0.2.2"])]).len(), 1);
        hub.change([nodes("east", &["192.0.2.1"]), closing.clone()]);
        assert_eq!((hub.verdict("r").as_str(), &hub.served()), ("True ExportNotOffered", &closed), "{closing:?}");
    }
}

#[test]
fn a_backend_without_pods_loses_its_endpoints_only_while_its_agent_is_connected() {
    let agent = |phase: &str| with_agent(tenant("west", json!({})), phase);
    let (mut hub, mut empty) = (hub(), own(30_000));
    empty["nodePort"]["noPods"] = json!(true);
    hub.change([agent("Synced"), route("r", own(30_000))]);
    let with_pods = hub.served();
    let resent = hub.resent([route("r", empty)]);
    assert!(resent.len() == 1 && resent[0].contains("shop/web/80"), "{resent:?}");
    hub.change([agent("Lost")]);
    assert_eq!(hub.served(), with_pods);
}

#[test]
fn a_backend_that_needs_the_rsa_key_exchange_gets_it_from_the_routes_status_also_after_a_restart() {
    let (mut hub, mut secure) = (hub(), route("r", own(30_000)));
    secure.2["spec"]["destinations"][0]["tls"] = json!({"unverified": true});
    hub.change([secure.clone()]);
    secure.2["status"] = json!({"rsaKeyExchange": ["shop/web/80"]});
    assert_eq!(hub.resent([secure]).len(), 1);
    let fresh = hub.restarted();
    assert_eq!((fresh.served(), &fresh.statuses["r"]["rsaKeyExchange"]), (hub.served(), &json!(["shop/web/80"])));
}

#[test]
fn a_tenant_is_never_its_own_peer_and_the_hub_is_one_only_if_listed() {
    let mut hub = hub();
    hub.change([export("e", &[("default", "auth")], 31_000), tenant("east", json!({"peers": ["east"]}))]);
    assert_eq!((hub.verdict("e").as_str(), &hub.statuses["e"]["importers"]), ("False NoPeer", &Value::Null));
    hub.change([tenant("east", json!({"peers": ["hub", "west"]}))]);
    assert_eq!(hub.statuses["e"]["importers"], json!(["hub"]));
}

#[test]
fn of_two_exports_with_one_name_the_one_that_names_the_peer_wins() {
    let mut hub = hub();
    hub.change([export("a", &[("default", "auth")], 31_000), export("b", &[("west", "auth")], 31_001)]);
    assert_eq!([hub.verdict("a"), hub.verdict("b")], ["False NameTaken", "True Accepted"]);
    hub.change([gone(export("b", &[], 0))]);
    assert_eq!(hub.verdict("a"), "True Accepted");
}

#[test]
fn a_paused_exporter_keeps_the_peers_that_it_had() {
    let mut hub = hub();
    hub.change([route("r", imported("east")), export("e", &[("west", "auth")], 31_000)]);
    let mut paused = tenant("east", json!({"peers": [], "paused": true}));
    paused.2["status"] = json!({"applied": {"proxy": "default", "peers": ["west"], "backendCIDRs": ["0.0.0.0/0"]}});
    assert_eq!(hub.resent([paused]), [] as [String; 0]);
}

#[test]
fn imports_are_not_served_by_a_proxy_that_hides_clients_or_by_an_import_proxy_that_is_not_allowed() {
    let mut hub = hub();
    let without = hub.served();
    hub.change([mirrors("edge"), claim(SHARED, 0, "west", "mirrors"), proxy(SHARED, json!({"spec": {}}))]);
    assert_eq!(hub.served(), without);
    hub.change([tenant("west", json!({"gateways": ["edge"]}))]);
    assert!(hub.served().keys().any(|name| name.starts_with(SHARED)));
    hub.change([proxy(SHARED, json!({"spec": {"preserveClientAddress": false}}))]);
    assert_eq!(hub.served(), without);
}

#[test]
fn a_route_with_a_filter_that_the_hub_does_not_know_is_served_in_part_and_says_so() {
    let mut hub = hub();
    let mut later = route("later", own(30_000));
    later.2["spec"]["rules"][0]["filters"] = json!([{"fromALaterRelease": {}}]);
    hub.change([later]);
    assert_eq!(hub.verdict("later"), "True UnknownFilter");
}

#[test]
fn a_rejected_destination_is_blamed_on_the_routes_that_send_to_it() {
    let mut hub = hub();
    hub.trust("replica");
    let faulty = route("faulty", own(30_001));
    let destination = serde_json::from_value(faulty.2["spec"]["destinations"][0].clone()).unwrap();
    let group = Group::Destination(faulty.1.sibling(crate::resolve::destination_id(&destination)));
    hub.change([faulty, route("sound", own(30_000))]);
    let report = json!({"name": "envoy", "rejected": {group.to_string(): "no"}});
    hub.change([proxy(OWN, json!({"spec": {}, "status": {"envoys": {"replica": [report]}}}))]);
    assert_eq!([hub.verdict("faulty"), hub.verdict("sound")], ["False Rejected", "True Accepted"]);
    hub.change([proxy(OWN, json!({"spec": {}}))]);
    assert_eq!(hub.verdict("faulty"), "True Accepted");
}

#[test]
fn the_proxy_that_a_tenant_has_left_keeps_its_destinations_current_until_connections_have_drained() {
    let mut hub = hub();
    hub.change([route("r", own(30_000)), claim(SHARED, 0, "west", "gateway")]);
    hub.change([gone(claim(OWN, 0, "west", "gateway"))]);
    let moved = hub.resent([nodes("west", &["198.51.100.2"])]);
    assert_eq!([OWN, SHARED].map(|proxy| moved.iter().filter(|name| name.starts_with(proxy)).count()), [1, 1]);
    hub.wait();
    assert!(hub.served().keys().all(|name| name.starts_with(SHARED)));
}

fn changes() -> Vec<Stored> {
    let mut objects = vec![
        gateway(""),
        gateway("*.test"),
        sent("LoadBalancer", "west", "gateway", json!({"listeners": [{"port": 443, "protocol": "TCP"}]})),
        mirrors(""),
        mirrors("edge"),
        secret("west", "cert", "key"),
        secret("west", "cert", ""),
        nodes("east", &["192.0.2.1", "192.0.2.2"]),
        nodes("west", &["198.51.100.2"]),
        claim(OWN, 0, "west", "gateway"),
        claim(OWN, 1, "west", "mirrors"),
        claim(SHARED, 0, "west", "gateway"),
        claim(SHARED, 1, "west", "mirrors"),
        proxy(OWN, json!({"spec": {"preserveClientAddress": false}})),
        export("e1", &[("default", "auth")], 31_000),
        export("e1", &[("west", "other")], 31_000),
        export("e2", &[("west", "auth")], 31_001),
        tunnelled_export("e2"),
        pods("west", "web", &[]),
        pods("west", "web", &["10.0.0.1", "10.0.0.2"]),
        pods("east", "login", &[]),
        pods("east", "login", &["10.0.0.1"]),
        without_tunnel(nodes("east", &["192.0.2.1"])),
        without_tunnel(nodes("west", &["198.51.100.1"])),
    ];
    for name in ["a", "b"] {
        objects
            .extend([own(30_000), own(30_001), imported("east"), tunnelled("web")].map(|backend| route(name, backend)));
    }
    objects.extend(objects.clone().into_iter().step_by(2).map(gone));
    objects.extend([gone(claim(OWN, 0, "west", "gateway")), gone(claim(SHARED, 0, "west", "gateway"))]);
    let west = [
        json!({}),
        json!({"suspended": true}),
        json!({"limits": {"routes": 1, "loadBalancers": 1, "connections": 9}}),
        json!({"allowedDomains": ["a.test"], "egressCIDRs": ["203.0.113.0/24"], "nodeSubset": 1}),
        json!({"gateways": ["edge"]}),
        json!({"topology": "Global", "proxy": "edge"}),
    ];
    let east = [json!({}), json!({"peers": ["west", "hub"]}), json!({"peers": ["west"], "suspended": true})];
    objects.extend(west.map(|spec| tenant("west", spec)).into_iter().chain(east.map(|spec| tenant("east", spec))));
    for phase in ["Synced", "Lost"] {
        objects.push(with_agent(tenant("west", json!({"backendCIDRs": null})), phase));
        objects.push(with_agent(tenant("east", json!({"peers": ["west"], "transport": "Tunnel"})), phase));
    }
    objects
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_series_of_changes_leaves_what_a_restart_would_give(
        bursts in prop::collection::vec(prop::collection::vec(prop::sample::select(changes()), 1..4), 30),
    ) {
        let mut hub = hub();
        for burst in bursts {
            hub.change(burst);
            hub.wait();
            let fresh = hub.restarted();
            prop_assert_eq!(hub.served(), fresh.served());
            prop_assert_eq!(&hub.statuses, &fresh.statuses);
        }
    }
}
