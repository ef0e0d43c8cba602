//! Load balancers that choose their pool.

use super::*;

fn pools() -> [Stored; 3] {
    let named = |name: &str, cidr: &str| ("AddressPool", Key::cluster(name), json!({"spec": {"cidrs": [cidr]}}));
    [pool("198.18.0.0/24"), named("inner", "10.20.0.0/30"), named("foreign", "10.30.0.0/24")]
}

fn east(further: &[&str]) -> Stored {
    global("east", json!({"addressPool": "pool", "addressPools": further}))
}

fn choosing(name: &str, pool: &str) -> Stored {
    let mut service = service(name);
    service.2["spec"]["addressing"]["pool"] = json!(pool);
    service
}

fn is_served(hub: &Leader, name: &str) -> bool {
    hub.served().keys().any(|resource| resource.contains(name))
}

#[test]
fn a_pool_that_cannot_give_an_address_never_falls_back_on_the_default() {
    let mut hub = start(pools().into_iter().chain([east(&["inner", "absent"])]));
    for (name, pool, expected) in [
        ("a", "", "198.18.0.1"),
        ("b", "pool", "198.18.0.2"),
        ("c", "inner", "10.20.0.1"),
        ("d", "inner", "10.20.0.2"),
        ("e", "inner", "PoolExhausted"),
        ("f", "foreign", "PoolNotAllowed"),
        ("g", "absent", "PoolNotFound"),
    ] {
        let name = format!("east/{name}");
        assert_eq!(outcome(then(&mut hub, [choosing(&name, pool)]), &name), expected);
    }
    let message = hub.get("LoadBalancer", "tenant-east/f")["status"]["conditions"][0]["message"].to_string();
    assert!(message.contains("only pool, inner, absent") && message.contains("addressPools"), "{message}");
    assert_eq!(outcome(then(&mut hub, [east(&["inner", "foreign"])]), "east/f"), "10.30.0.1");
}

#[test]
fn a_new_choice_moves_the_address_whenever_the_leader_changes() {
    for rounds in 0..8 {
        let mut hub = start(pools().into_iter().chain([east(&["inner"]), service("east/a")]));
        hub.send(choosing("east/a", "inner"));
        (0..rounds).for_each(|_| drop(hub.round()));
        let mut hub = hub.successor();
        hub.settle();
        assert_eq!(outcome(then(&mut hub, []), "east/a"), "10.20.0.1", "after {rounds} rounds");
        assert_eq!(hub.get("AddressPool", "pool")["status"]["ipv4"]["used"], 0, "after {rounds} rounds");
    }
}

#[test]
fn a_providers_address_gives_way_to_a_chosen_pool() {
    let mut hub =
        start(pools().into_iter().chain([global("east", json!({"addressPools": ["inner"]})), service("east/a")]));
    provide(&mut hub, "east/a", "203.0.113.1");
    assert_eq!(outcome(then(&mut hub, [choosing("east/a", "inner")]), "east/a"), "10.20.0.1");
}

#[test]
fn neither_a_lost_choice_nor_a_lost_permission_makes_an_address_public() {
    let mut hub = start(pools().into_iter().chain([east(&["inner"]), choosing("east/a", "inner"), service("east/b")]));
    assert_eq!(outcome(then(&mut hub, [service("east/a")]), "east/a"), "10.20.0.1");
    then(&mut hub, [choosing("east/a", "inner"), choosing("east/b", "foreign"), east(&[])]);
    assert_eq!(
        ["east/a", "east/b"].map(|name| outcome(&hub, name)),
        ["10.20.0.1 PoolNotAllowed", "198.18.0.1 PoolNotAllowed"]
    );
    assert!(!is_served(&hub, "east/a") && !is_served(&hub, "east/b"));
    assert!(is_served(then(&mut hub, [east(&["inner"])]), "east/a"));
}

#[test]
fn a_pool_that_is_taken_away_stops_a_load_balancer_that_no_longer_names_it() {
    let mut hub =
        start(pools().into_iter().chain([east(&["inner"]), choosing("east/a", "inner"), choosing("east/b", "pool")]));
    then(&mut hub, [service("east/a"), service("east/b")]);
    then(&mut hub, [global("east", json!({"addressPool": "foreign"}))]);
    assert_eq!(["east/a", "east/b"].map(|name| outcome(&hub, name)), ["10.20.0.1 PoolNotAllowed", "198.18.0.1"]);
    assert!(!is_served(&hub, "east/a") && is_served(&hub, "east/b"));
    assert_eq!(outcome(then(&mut hub, [choosing("east/a", "foreign")]), "east/a"), "10.30.0.1");
}

#[test]
fn only_those_of_one_pool_share_an_address() {
    let sharing = |name: &str, port: u16, pool: &str| {
        let mut service = choosing(name, pool);
        service.2["spec"]["addressing"]["shareKey"] = json!("key");
        service.2["spec"]["listeners"][0]["port"] = json!(port);
        service
    };
    for (first, second, expected) in [
        ("inner", "inner", "10.20.0.1"),
        ("", "pool", "198.18.0.1"),
        ("pool", "", "198.18.0.1"),
        ("", "inner", "ShareConflict"),
        ("inner", "", "ShareConflict"),
        ("inner", "pool", "ShareConflict"),
    ] {
        let mut hub = start(pools().into_iter().chain([east(&["inner"]), sharing("east/a", 80, first)]));
        assert_eq!(outcome(then(&mut hub, [sharing("east/b", 81, second)]), "east/b"), expected, "{first}, {second}");
    }
}

#[test]
fn a_chosen_pool_meets_a_wish_for_an_internal_address_and_an_external_proxy_has_no_pools() {
    let mut internal = choosing("east/db", "inner");
    internal.2["spec"]["annotations"] = json!({"networking.gke.io/load-balancer-type": "Internal"});
    let hub = start(pools().into_iter().chain([east(&["inner"]), internal.clone()]));
    assert_eq!(outcome(&hub, "east/db"), "10.20.0.1");

    let edge = ("Proxy", Key::parse("system/edge"), json!({"spec": {"external": {"addresses": ["203.0.113.1"]}}}));
    let outside = global("east", json!({"proxy": "edge", "addressPools": ["inner"]}));
    assert_eq!(outcome(&start(pools().into_iter().chain([edge, outside, internal])), "east/db"), "PoolNotAllowed");
}

#[test]
fn a_further_pool_under_metallbs_key_never_gives_a_new_load_balancer_the_defaults_address() {
    let naming = |name: &str, own: &str, key: &str, pool: &str| {
        let mut service = choosing(name, own);
        service.2["spec"]["annotations"] = json!({ key: pool });
        service
    };
    for key in ["metallb.io/address-pool", "metallb.universe.tf/address-pool"] {
        let mut hub = start(pools().into_iter().chain([east(&[]), naming("east/live", "", key, "inner")]));
        assert_eq!(outcome(then(&mut hub, [east(&["inner"])]), "east/live"), "198.18.0.1");
        assert!(is_served(&hub, "east/live"));
        for (name, own, pool, expected) in [
            ("east/a", "", "inner", "PoolNotAllowed"),
            ("east/a", "inner", "inner", "10.20.0.1"),
            ("east/b", "", "pool", "198.18.0.2"),
            ("east/c", "", "unknown", "198.18.0.3"),
        ] {
            assert_eq!(outcome(then(&mut hub, [naming(name, own, key, pool)]), name), expected, "{own}, {pool}");
        }
        for (allow, has_front) in [(json!([]), false), (json!([key]), true)] {
            let tenant = global("east", json!({"addressPools": ["inner"], "annotations": {"allow": allow}}));
            let hub = start(pools().into_iter().chain([tenant, naming("east/a", "", key, "inner")]));
            assert_eq!(front(&hub, "east/a").is_some(), has_front);
        }
    }
}
