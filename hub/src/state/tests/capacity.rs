//! What a Proxy's Envoys have, and who gets it.

use fairlead_api::names;
use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::OWN;
use super::rig::{SYSTEM, Stored, differing, gone, home, http_gateway, namespace, nodes, sent, tenant};
use super::rounds::{Leader, PEER};
use super::writes::hub;

fn balancer(tenant: &str, name: &str, protocol: &str, ports: u16) -> Stored {
    let backend = json!({"weight": 1, "nodePort": {"port": 30_000, "families": ["IPv4"]}});
    let listener = |port: u16| json!({"port": 1_000 + port, "protocol": protocol, "backends": [backend]});
    let listeners: Vec<_> = (0..ports).map(listener).collect();
    sent("LoadBalancer", tenant, name, json!({"addressing": {"families": ["IPv4"]}, "listeners": listeners}))
}

/// Has an Envoy of a Proxy report each of these limits on open files.
fn report(hub: &mut Leader, proxy: &str, limits: &[u32]) {
    let report = |limit: &u32| json!({"name": format!("envoy-{limit}"), "descriptors": limit, "heapMiB": 4_096});
    let mut object = hub.get("Proxy", proxy).clone();
    object["status"]["envoys"] = json!({PEER: limits.iter().map(report).collect::<Vec<_>>()});
    hub.put(("Proxy", Key::parse(proxy), object));
    hub.rest();
}

fn readiness(hub: &Leader, tenant: &str, name: &str) -> Value {
    let conditions = &hub.get("LoadBalancer", &format!("{}/{name}", home(tenant)))["status"]["conditions"];
    conditions.as_array().unwrap().iter().find(|found| found["type"] == names::READY).unwrap().clone()
}

/// Stores a load balancer, and returns the reason if its ports are refused.
fn refusal(hub: &mut Leader, tenant: &str, name: &str, ports: u16) -> Option<String> {
    hub.put(balancer(tenant, name, "TCP", ports));
    hub.rest();
    refused(hub, tenant, name)
}

fn refused(hub: &Leader, tenant: &str, name: &str) -> Option<String> {
    let reason = readiness(hub, tenant, name)["reason"].as_str().map(String::from);
    reason.filter(|reason| ["ProxyFull", "OverShare"].contains(&reason.as_str()))
}

#[test]
fn the_smallest_envoy_decides_and_every_replica_serves_the_same_limits() {
    let mut hub = hub("Global", 1);
    report(&mut hub, "system/shared", &[1_048_576]);
    let large = hub.served();
    report(&mut hub, "system/shared", &[20_000, 1_048_576]);
    let changed = differing(&large, &hub.served());
    assert!(changed.iter().all(|name| name.contains("Runtime") || name.contains("budget")), "{changed:?}");
    assert!(!changed.is_empty());

    report(&mut hub, "system/shared", &[]);
    assert_eq!(hub.get("Proxy", "system/shared")["status"]["capacity"]["descriptors"], 20_000);
    // Further ports put the first behind the gate too.
    hub.put(balancer("west", "two", "TCP", 2));
    hub.put(balancer("west", "dns", "UDP", 1));
    let direct = hub.served();
    hub.rest();
    assert!(differing(&direct, &hub.served()).iter().any(|name| name.contains("Filter west/old-0")));
    let mut successor = hub.successor();
    successor.rest();
    assert_eq!(differing(&hub.served(), &successor.served()), [] as [String; 0]);
}

#[test]
fn one_tenant_leaves_the_others_ports_and_keeps_what_it_holds() {
    let mut hub = hub("Global", 1);
    let policy = |ports: Value| json!({"topology": "Global", "addressPool": "pool", "limits": {"ports": ports}});
    for object in [tenant("east", policy(Value::Null)), namespace("east"), nodes("east", &["192.0.2.1"])] {
        hub.put(object);
    }
    // Listeners may take 514 descriptors, and a port takes two.
    report(&mut hub, "system/shared", &[1_000]);
    assert_eq!(refusal(&mut hub, "west", "most", 180), None);
    assert_eq!(refusal(&mut hub, "west", "more", 30).as_deref(), Some("OverShare"));
    assert_eq!(refusal(&mut hub, "east", "some", 30), None);
    assert_eq!(refusal(&mut hub, "east", "all", 60).as_deref(), Some("ProxyFull"));
    assert!(readiness(&hub, "east", "all")["message"].as_str().unwrap().contains("limit of 1000 open files"));

    hub.put(tenant("west", policy(json!(500))));
    hub.rest();
    assert_eq!(refused(&hub, "west", "more"), None);

    let listeners = |hub: &Leader| hub.served().keys().filter(|name| name.contains(" Listener ")).count();
    let before = listeners(&hub);
    report(&mut hub, "system/shared", &[300]);
    assert_eq!(listeners(&hub), before);
    report(&mut hub, "system/shared", &[20_000]);
    assert_eq!(listeners(&hub), before + 60);
}

#[test]
fn an_external_proxy_gives_out_no_socket_that_its_envoys_cannot_open() {
    let edge = ("Proxy", Key::new(SYSTEM, "edge"), json!({"spec": {"external": {"addresses": ["203.0.113.1"]}}}));
    let user = tenant("west", json!({"topology": "Global", "proxy": "edge"}));
    let mut hub = Leader::with([edge, user, namespace("west"), nodes("west", &["198.51.100.1"])]);
    hub.rest();
    report(&mut hub, "system/edge", &[200]);
    assert_eq!(refusal(&mut hub, "west", "web", 10), None);
    assert_eq!(refusal(&mut hub, "west", "web", 50).as_deref(), Some("ProxyFull"));
    assert_eq!(hub.served().keys().filter(|name| name.contains(" Listener west/web")).count(), 10);
    report(&mut hub, "system/edge", &[20_000]);
    assert_eq!(refused(&hub, "west", "web"), None);
}

/// A route with `backends` Services of its own, whose nodes are `checked` or not.
fn site(name: &str, backends: u16, checked: bool) -> Stored {
    let names: Vec<_> = (0..backends).map(|number| format!("shop/{name}-{number}/80")).collect();
    let target = json!({"port": 30_000, "families": ["IPv4"], "healthCheckPort": if checked { 30_001 } else { 0 }});
    let destination = |name: &String| json!({"name": name, "backends": [{"weight": 1, "nodePort": target}]});
    let spec = json!({
        "attachments": [{"loadBalancer": "gateway", "port": 80, "hostnames": [format!("{name}.test")]}],
        "rules": [{"shares": names.iter().map(|name| json!({"weight": 1, "destination": name})).collect::<Vec<_>>()}],
        "destinations": names.iter().map(destination).collect::<Vec<_>>(),
    });
    sent("Route", "west", name, spec)
}

/// A shared Proxy with 1,000 descriptors, and a tenant with a Gateway and sixteen nodes.
fn hub_with_gateway() -> Leader {
    let mut hub = hub("Global", 0);
    let addresses: Vec<_> = (1..=16).map(|number| format!("198.51.100.{number}")).collect();
    hub.put(nodes("west", &addresses.iter().map(String::as_str).collect::<Vec<_>>()));
    hub.put(http_gateway("west", 80));
    hub.rest();
    report(&mut hub, "system/shared", &[1_000]);
    report(&mut hub, "system/shared", &[]);
    hub
}

fn acceptance(hub: &Leader, kind: &str, name: &str) -> String {
    let it = &hub.get(kind, &format!("{}/{name}", home("west")))["status"]["conditions"][0];
    format!("{} {}", it["status"], it["reason"]).replace('"', "")
}

fn assert_a_restart_serves_the_same(hub: &Leader) {
    let mut successor = hub.successor();
    assert_eq!(successor.rest().get("Route/status"), None);
    assert_eq!(differing(&hub.served(), &successor.served()), [] as [String; 0]);
}

#[test]
fn backends_use_fewer_nodes_as_they_grow_and_then_new_ones_are_refused() {
    let mut hub = hub_with_gateway();
    let add = |hub: &mut Leader, name: &str, backends| {
        hub.send(site(name, backends, false));
        hub.rest();
        assert_a_restart_serves_the_same(hub);
        (acceptance(hub, "Route", name), hub.get("Tenant", "west")["status"]["nodesPerBackend"].as_u64())
    };
    // The tenant has 429 descriptors, and each node of a backend counts twice for each of two workers.
    assert_eq!(add(&mut hub, "z", 6), ("True Accepted".into(), None));
    let before = hub.served();
    assert_eq!(add(&mut hub, "y", 14), ("True Accepted".into(), Some(4)));
    assert!(differing(&before, &hub.served()).iter().any(|name| name.contains("Endpoints west/shop/z-0")));
    assert_eq!(add(&mut hub, "x", 30), ("True Accepted".into(), Some(2)));
    assert_eq!(add(&mut hub, "w", 4), ("False BackendsOverShare".into(), Some(2)));
    assert!(!hub.served().keys().any(|name| name.contains("shop/w-")));
    assert_eq!(add(&mut hub, "v", 3), ("True Accepted".into(), Some(2)));

    // What has been accepted stays when the Envoys turn out to have less.
    report(&mut hub, "system/shared", &[500]);
    report(&mut hub, "system/shared", &[]);
    assert!(["z", "y", "x", "v"].iter().all(|name| acceptance(&hub, "Route", name) == "True Accepted"));
    assert_a_restart_serves_the_same(&hub);

    ["x", "y"].into_iter().for_each(|name| hub.put(gone(site(name, 0, false))));
    hub.rest();
    assert_eq!(acceptance(&hub, "Route", "w"), "True Accepted");
    assert_a_restart_serves_the_same(&hub);
}

#[test]
fn a_tenant_with_its_own_proxy_has_all_the_room_for_backends_and_no_more() {
    let mut hub = hub("PerTenant", 0);
    hub.put(http_gateway("west", 80));
    hub.rest();
    report(&mut hub, OWN, &[1_000]);
    report(&mut hub, OWN, &[]);
    // Endpoints have about 555 descriptors, and a backend on two nodes takes four.
    for (name, backends, verdict) in [("fits", 130, "True Accepted"), ("more", 20, "False BackendsOverCapacity")] {
        hub.send(site(name, backends, false));
        hub.rest();
        assert_eq!(acceptance(&hub, "Route", name), verdict);
    }
}

#[test]
fn an_edit_costs_a_route_none_of_its_backends_when_there_is_no_room() {
    let mut hub = hub_with_gateway();
    let send = |hub: &mut Leader, route: Stored| {
        hub.send(route);
        hub.rest();
        assert_a_restart_serves_the_same(hub);
        let served = hub.served();
        (
            acceptance(hub, "Route", "shop"),
            served.keys().filter(|name| name.contains("Endpoints west/shop/shop-")).count(),
        )
    };
    let (whole, short) = (("True Accepted".to_owned(), 3), ("True BackendsOverShare".to_owned(), 3));
    send(&mut hub, site("shop", 3, false));
    assert_eq!(send(&mut hub, site("others", 50, false)), whole);
    send(&mut hub, site("waiting", 1, false));

    // First the room is just full, and then the tenant has twice what fits.
    for descriptors in [1_000, 500] {
        report(&mut hub, "system/shared", &[descriptors]);
        report(&mut hub, "system/shared", &[]);
        let mut renamed = site("shop", 3, false);
        renamed.2["spec"]["attachments"][0]["hostnames"] = json!(["store.test"]);
        assert_eq!(send(&mut hub, renamed), whole);
        assert_eq!(send(&mut hub, site("shop", 3, true)).1, 3, "each destination is replaced");
        assert_eq!(send(&mut hub, site("shop", 3, false)), whole);

        let mut grown = site("shop", 4, false);
        grown.2["spec"]["destinations"].as_array_mut().unwrap().reverse();
        assert_eq!(send(&mut hub, grown), short);
        let status = hub.get("Route", &format!("{}/shop", home("west")))["status"].to_string();
        assert!(status.contains("backend shop/shop-3/80, since"), "{status}");
        assert_eq!(send(&mut hub, site("shop", 3, false)), whole);
        assert_eq!(send(&mut hub, site("shop", 11, true)).1, 3, "each is replaced, and the others are refused");
        assert_eq!(send(&mut hub, site("shop", 3, false)), whole);
        assert_eq!(acceptance(&hub, "Route", "waiting"), "False BackendsOverShare");
    }

    for suspended in [true, false] {
        let mut west = hub.get("Tenant", "west").clone();
        west["spec"]["suspended"] = json!(suspended);
        hub.put(("Tenant", tenant("west", json!({})).1, west));
        hub.rest();
        let expected = if suspended { "False Suspended" } else { "True Accepted" };
        assert_eq!(["shop", "others"].map(|name| acceptance(&hub, "Route", name)), [expected; 2]);
    }
}

#[test]
fn splitting_a_destination_that_routes_share_gains_no_room() {
    let mut hub = hub_with_gateway();
    let route = |number: u16, port: u16| {
        let mut spec = site("common", 1, false).2["spec"].take();
        spec["destinations"][0]["backends"][0]["nodePort"]["port"] = json!(port);
        sent("Route", "west", &format!("route-{number}"), spec)
    };
    hub.send(site("others", 52, false));
    (0..20).for_each(|number| hub.send(route(number, 30_000)));
    hub.rest();
    for number in 1..20 {
        hub.send(route(number, 30_000 + number));
        hub.rest();
    }
    // There is room for 53, and an eighth more for destinations that replace others.
    assert_eq!(hub.served().keys().filter(|name| name.contains("Endpoints west/shop/")).count(), 60);
}

#[test]
fn health_checks_that_do_not_fit_are_left_out_and_the_status_says_so() {
    let mut hub = hub_with_gateway();
    let (kind, key, mut local) = balancer("west", "local", "TCP", 1);
    local["spec"]["listeners"][0]["backends"][0]["nodePort"]["healthCheckPort"] = json!(30_001);
    for object in [(kind, key, local), site("plain", 1, false), site("checked", 50, true)] {
        hub.send(object);
        hub.rest();
    }
    let verdicts = |hub: &Leader| {
        [("Route", "plain"), ("Route", "checked"), ("LoadBalancer", "gateway"), ("LoadBalancer", "local")]
            .map(|(kind, name)| acceptance(hub, kind, name))
    };
    assert_eq!(verdicts(&hub), ["True Accepted", "True HealthChecksOff", "True Accepted", "True HealthChecksOff"]);
    report(&mut hub, "system/shared", &[20_000]);
    report(&mut hub, "system/shared", &[]);
    assert_eq!(verdicts(&hub), ["True Accepted"; 4]);
}
