//! Who gets which socket of an external Proxy.

use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::rig::{SYSTEM, Stored, gone, home, namespace, nodes, sent, tenant};
use super::rounds::Leader;

const FIRST: &str = "203.0.113.1";
const SECOND: &str = "203.0.113.2";
const SIX: &str = "2001:db8::1";

fn edge(external: Value) -> Stored {
    ("Proxy", Key::new(SYSTEM, "edge"), json!({"spec": {"external": external, "drainSeconds": 1}}))
}

fn user(name: &str) -> Stored {
    tenant(name, json!({"topology": "Global", "proxy": "edge"}))
}

/// A tenant whose limit takes the place of its share.
fn unlimited(name: &str) -> Stored {
    tenant(name, json!({"topology": "Global", "proxy": "edge", "limits": {"loadBalancers": 100}}))
}

/// A Service of `TENANT/NAME`, with ports such as `80/TCP`.
fn service(name: &str, ports: &[&str], mut addressing: Value) -> Stored {
    let (tenant, name) = name.split_once('/').unwrap();
    let backend = json!({"weight": 1, "nodePort": {"port": 30_000, "families": ["IPv4"]}});
    let listener = |port: &&str| {
        let (number, protocol) = port.split_once('/').unwrap();
        json!({"port": number.parse::<u16>().unwrap(), "protocol": protocol, "backends": [backend]})
    };
    if addressing["families"].is_null() {
        addressing["families"] = json!(["IPv4"]);
    }
    let spec = json!({"addressing": addressing, "listeners": ports.iter().map(listener).collect::<Vec<_>>()});
    sent("LoadBalancer", tenant, name, spec)
}

fn plain(name: &str, ports: &[&str]) -> Stored {
    service(name, ports, json!({}))
}

struct Scene(Leader);

impl Scene {
    fn new(external: Value) -> Self {
        Self(Leader::with([edge(external), user("east"), user("west"), namespace("east"), namespace("west")]))
    }

    /// Stores each in turn, and lets three seconds pass after it.
    fn then(&mut self, objects: impl IntoIterator<Item = Stored>) -> &Self {
        for object in objects {
            self.0.put(object);
            self.0.rest();
        }
        self
    }

    /// The addresses of `TENANT/NAME`, and then what keeps it from others. No Envoy is ever connected.
    fn outcome(&self, name: &str) -> String {
        let status = &self.0.get("LoadBalancer", &home(name))["status"];
        let reason = status["conditions"][1]["reason"].as_str().filter(|reason| *reason != "ProxyNotReady");
        let addresses = status["addresses"].as_array().into_iter().flatten().filter_map(Value::as_str);
        addresses.chain(reason).collect::<Vec<_>>().join(" ")
    }

    fn outcomes<const N: usize>(&self, names: [&str; N]) -> [String; N] {
        names.map(|name| self.outcome(name))
    }
}

#[test]
fn a_tenant_fills_its_own_address_first_and_never_joins_anothers() {
    let mut scene = Scene::new(json!({"addresses": [FIRST, SECOND]}));
    scene.then([plain("east/a", &["80/TCP"]), plain("east/b", &["80/UDP"]), plain("west/c", &["443/TCP"])]);
    scene.then([plain("east/d", &["80/TCP", "81/TCP"]), service("west/e", &["82/TCP"], json!({"requested": [FIRST]}))]);
    assert_eq!(
        scene.outcomes(["east/a", "east/b", "west/c", "east/d", "west/e"]),
        [FIRST, FIRST, SECOND, "PortUnavailable", "AddressUnavailable"]
    );
    assert_eq!(scene.0.rest(), [].into());
    assert_eq!(scene.0.successor().rest(), [].into());

    scene.then([edge(json!({"addresses": [FIRST, SECOND], "shareBetweenTenants": true})), unlimited("east")]);
    assert_eq!(scene.outcomes(["east/d", "west/e"]), [SECOND, FIRST]);
}

#[test]
fn a_tenant_leaves_another_an_address_for_the_same_port() {
    for shared in [false, true] {
        let mut scene = Scene::new(json!({"addresses": [FIRST, SECOND], "shareBetweenTenants": shared}));
        scene.then([plain("east/a", &["443/TCP"]), plain("east/b", &["443/TCP"]), plain("east/c", &["80/TCP"])]);
        assert_eq!(scene.outcomes(["east/a", "east/b", "east/c"]), [FIRST, "OverShare", FIRST]);
        assert_eq!(scene.then([plain("west/d", &["443/TCP"])]).outcome("west/d"), SECOND);
    }
}

#[test]
fn sockets_outlast_their_ledgers_and_their_tenants_namespace() {
    let mut scene = Scene::new(json!({"addresses": [FIRST]}));
    scene.then([plain("east/a", &["80/TCP", "53/UDP"]), plain("west/b", &["80/TCP"])]);
    let served = scene.0.served();
    scene.0.delete_all("Ledger");
    for hub in [&mut scene.0.successor(), &mut scene.0] {
        hub.update();
        assert_eq!(hub.served(), served);
        assert_eq!(hub.rest().get("Ledger"), Some(&2));
    }

    super::addresses::delete_namespace(&mut scene.0, "east");
    scene.0.settle();
    assert_eq!(scene.outcome("west/b"), "AddressUnavailable");
    assert_eq!(scene.then([plain("east/a", &["80/TCP"])]).outcome("east/a"), FIRST);
}

#[test]
fn an_address_is_given_out_once_a_management_node_has_left_it() {
    let node = |ip: &str| -> Stored {
        ("Node", Key::cluster("node"), json!({"status": {"addresses": [{"type": "InternalIP", "address": ip}]}}))
    };
    let mut scene = Scene::new(json!({"addresses": [FIRST]}));
    assert_ne!(scene.then([node(FIRST), plain("east/a", &["80/TCP"])]).outcome("east/a"), FIRST);
    assert_eq!(scene.then([node(SECOND)]).outcome("east/a"), FIRST);
    assert_eq!(scene.0.successor().rest(), [].into());
}

#[test]
fn of_many_that_ask_at_once_one_gets_the_port() {
    let mut scene = Scene::new(json!({"addresses": [FIRST], "shareBetweenTenants": true}));
    let names = ["east/a", "east/b", "west/c", "west/d"];
    names.iter().for_each(|name| scene.0.put(plain(name, &["80/TCP", "443/TCP"])));
    scene.0.rest();
    let mut outcomes = scene.outcomes(names);
    outcomes.sort();
    assert_eq!(outcomes, [FIRST, "PortUnavailable", "PortUnavailable", "PortUnavailable"]);
}

#[test]
fn a_released_port_goes_to_its_tenant_at_once_and_to_another_after_a_rest() {
    for shared in [false, true] {
        let mut scene = Scene::new(json!({"addresses": [FIRST], "shareBetweenTenants": shared}));
        scene.then([plain("east/a", &["80/TCP"]), plain("west/b", &["80/TCP"]), plain("east/c", &["80/TCP"])]);
        assert_eq!(scene.then([gone(plain("east/a", &[]))]).outcome("east/c"), FIRST);
        assert_eq!(scene.then([gone(plain("east/c", &[]))]).outcome("west/b"), "AddressUnavailable");
        (0..4).for_each(|_| drop(scene.0.rest()));
        assert_eq!(scene.outcome("west/b"), FIRST);
    }
}

#[test]
fn a_port_that_cannot_be_added_costs_neither_the_address_nor_the_other_ports() {
    let mut scene = Scene::new(json!({"addresses": [FIRST, SECOND]}));
    scene.then([plain("east/a", &["80/TCP"]), plain("east/b", &["81/TCP"])]);
    for taken in ["80/TCP", "22/TCP", "8002/TCP"] {
        scene.then([plain("east/b", &[taken, "81/TCP", "82/TCP"])]);
        let ports = &scene.0.get("LoadBalancer", &home("east/b"))["status"]["ports"];
        assert_eq!([0, 1, 2].map(|at| ports[at]["listenerPort"].as_u64()), [None, Some(81), Some(82)]);
        assert_eq!(scene.outcome("east/b"), format!("{FIRST} PortUnavailable"));
    }
}

#[test]
fn those_with_one_share_key_get_one_address_that_has_room_for_all() {
    let mut scene = Scene::new(json!({"addresses": [FIRST, SECOND]}));
    let sharing = |name, port| service(name, &[port], json!({"shareKey": "dns"}));
    scene.then([unlimited("east"), plain("east/a", &["53/UDP"])]);
    scene.0.put(sharing("east/b", "53/TCP"));
    scene.then([sharing("east/c", "53/UDP"), sharing("east/d", "53/UDP")]);
    scene.then([service("east/e", &["54/TCP"], json!({"shareKey": "dns", "requested": [FIRST]}))]);
    assert_eq!(
        scene.outcomes(["east/b", "east/c", "east/d", "east/e"]),
        [SECOND, SECOND, "ShareConflict", "ShareConflict"]
    );
}

#[test]
fn a_missing_family_fails_only_a_load_balancer_that_requires_it() {
    let mut scene = Scene::new(json!({"addresses": [FIRST]}));
    let both = |all: bool| json!({"families": ["IPv6", "IPv4"], "requireAllFamilies": all});
    scene.then([service("east/a", &["80/TCP"], both(false)), service("east/b", &["81/TCP"], both(true))]);
    assert_eq!(scene.outcomes(["east/a", "east/b"]), [FIRST, "FamilyUnavailable"]);
    scene.then([edge(json!({"addresses": [FIRST, SIX]}))]);
    assert_eq!(scene.outcomes(["east/a", "east/b"]), [(); 2].map(|()| format!("{SIX} {FIRST}")));
    scene.then([edge(json!({"addresses": [SECOND, SIX]}))]);
    assert_eq!(scene.outcome("east/a"), format!("{SIX} {SECOND}"));
}

#[test]
fn an_address_that_something_else_has_is_not_given_out() {
    let other = ("Proxy", Key::new(SYSTEM, "other"), json!({"spec": {"external": {"addresses": [FIRST]}}}));
    let pool = ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["203.0.113.0/24"]}}));
    for rival in [other, pool] {
        let mut scene = Scene::new(json!({"addresses": [FIRST]}));
        scene.then([plain("east/a", &["80/TCP"]), rival.clone(), plain("east/b", &["81/TCP"])]);
        assert_eq!(scene.outcomes(["east/a", "east/b"]), [FIRST, "AddressUnavailable"]);
        assert_eq!(scene.0.get("Proxy", "system/edge")["status"]["conditions"][1]["reason"], "AddressConflict");
        assert_eq!(scene.then([gone(rival)]).outcome("east/b"), FIRST);
    }
    let mut scene = Scene::new(json!({"addresses": ["0.0.0.0", "127.0.0.1"]}));
    assert_eq!(scene.then([plain("east/a", &["80/TCP"])]).outcome("east/a"), "AddressUnavailable");
}

#[test]
fn no_tenant_may_call_an_external_address_its_node_or_get_it_from_a_pool() {
    let mut scene = Scene::new(json!({"addresses": [SIX]}));
    let pool = ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["203.0.113.0/30"]}}));
    scene.then([nodes("west", &["198.51.100.1"]), edge(json!({"addresses": [FIRST, "198.51.100.1"]}))]);
    let set = format!("{}/{}", home("west"), fairlead_proto::names::node_set("west"));
    assert_eq!(scene.0.get("NodeSet", &set)["status"]["refused"][0]["reason"], "ReservedAddress");
    scene.then([pool, tenant("east", json!({"addressPool": "pool"})), plain("east/a", &["80/TCP"])]);
    assert!(scene.outcome("east/a").starts_with(SECOND));
}

#[test]
fn a_deleted_proxy_keeps_what_it_serves_and_gives_out_no_more() {
    let mut scene = Scene::new(json!({"addresses": [FIRST]}));
    scene.then([plain("east/a", &["80/TCP"]), gone(edge(json!({}))), plain("east/b", &["81/TCP"])]);
    assert_eq!(scene.outcomes(["east/a", "east/b"]), [&format!("{FIRST} ProxyNotFound"), "ProxyNotFound"]);
}

#[test]
fn a_tenant_keeps_its_addresses_while_the_proxy_that_it_is_bound_for_has_no_envoy() {
    let pool = ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.18.0.7/32"]}}));
    let pooled = |name| tenant(name, json!({"addressPool": "pool"}));
    let mut scene = Scene::new(json!({"addresses": [FIRST, SECOND]}));
    scene.then([pool, pooled("east"), plain("east/a", &["80/TCP"]), user("east")]);
    assert!(scene.outcome("east/a").starts_with("198.18.0.7"));
    scene.then([gone(plain("east/a", &[])), plain("west/b", &["80/TCP"]), pooled("west")]);
    assert_eq!(scene.outcome("west/b"), SECOND);
}
