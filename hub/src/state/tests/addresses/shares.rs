//! No tenant takes all of a pool, or all of the management cluster's NodePorts.

use super::*;
use crate::state::tests::rig::SYSTEM;

fn many(tenant: &str, count: usize) -> Vec<Stored> {
    (0..count).map(|number| service(&format!("{tenant}/s{number}"))).collect()
}

/// How many of a tenant's load balancers have a front Service, and how many are over its share.
fn tally(hub: &Leader, tenant: &str) -> [usize; 2] {
    let own = |kind| hub.all(kind).filter(|(key, _)| *key.namespace == home(tenant)).map(|(_, object)| object);
    let over = own("LoadBalancer").filter(|balancer| balancer["status"]["conditions"][1]["reason"] == "OverShare");
    [own("Service").count(), over.count()]
}

#[test]
fn a_tenant_with_260_services_leaves_another_a_quarter_of_the_pool() {
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), pooled("west")]);
    assert_eq!(tally(then(&mut hub, many("east", 260)), "east"), [191, 69]);
    assert_eq!(hub.successor().rest(), [].into());
    assert_eq!(tally(then(&mut hub, many("west", 63)), "west"), [63, 0]);
    assert_eq!(tally(&hub, "east"), [191, 0], "the pool is now exhausted");
}

#[test]
fn neither_a_request_nor_an_agents_word_gets_round_the_share() {
    let mut hub = start([pool("198.18.0.0/30"), pooled("east"), pooled("west"), service("east/a")]);
    then(&mut hub, [requesting("east/b", "198.18.0.2"), showing(service("east/c"), "198.18.0.2")]);
    assert_eq!(["east/b", "east/c"].map(|name| outcome(&hub, name)), ["OverShare"; 2]);
    let message = hub.get("LoadBalancer", "tenant-east/b")["status"]["conditions"][1]["message"].to_string();
    assert!(message.contains("AddressPool pool ") && message.contains("limits.loadBalancers"), "{message}");
    assert_eq!(outcome(then(&mut hub, [requesting("east/a", "198.18.0.2")]), "east/a"), "198.18.0.2");
}

#[test]
fn the_share_gives_way_to_a_limit_and_ends_with_the_last_neighbour() {
    let limited = global("east", json!({"addressPool": "pool", "limits": {"loadBalancers": 14}}));
    for change in [limited, global("west", json!({})), gone(pooled("west"))] {
        let mut hub = start([pool("198.18.0.0/28"), pooled("east"), pooled("west")]);
        assert_eq!(tally(then(&mut hub, many("east", 14)), "east"), [11, 3]);
        assert_eq!(tally(then(&mut hub, [change]), "east"), [14, 0]);
    }
}

#[test]
fn a_tenant_keeps_what_it_holds_beyond_its_share_and_what_it_frees_goes_to_the_other() {
    let mut hub = start([pool("198.18.0.0/28"), pooled("east")].into_iter().chain(many("east", 14)));
    then(&mut hub, [pooled("west"), service("east/late")]);
    let (mut hub, freed) = (hub.successor(), outcome(&hub, "east/s0"));
    assert_eq!(tally(then(&mut hub, []), "east")[0], 14);
    assert_eq!(outcome(then(&mut hub, [gone(service("east/s0"))]), "east/late"), "OverShare");
    assert_eq!(outcome(then(&mut hub, [service("west/a")]), "west/a"), freed);
}

#[test]
fn a_tenant_leaves_node_ports_for_anothers_health_checks_in_a_range_of_any_size() {
    let mut hub = start([pool("198.18.0.0/16"), pooled("east"), pooled("west")]);
    hub.node_ports = 20_000..=20_099;
    then(&mut hub, many("east", 20));
    let [taken, refused] = tally(then(&mut hub, many("east", 100)), "east");
    assert!((70..=75).contains(&taken) && taken + refused == 100, "{taken} and {refused}");
    assert_eq!(hub.get("AddressPool", "pool")["status"]["ipv4"]["used"], taken);
    assert_eq!(tally(then(&mut hub, many("west", 24)), "west"), [24, 0]);
}

#[test]
fn leaving_a_shared_front_service_does_not_get_round_the_share_of_node_ports() {
    let mut hub = start([pool("198.18.0.0/16"), pooled("east"), pooled("west")]);
    hub.node_ports = 20_000..=20_039;
    then(&mut hub, many("east", 20));
    let [taken, _] = tally(then(&mut hub, many("east", 40)), "east");
    let keyed = |name: &str, port: u16, key: &str| {
        let mut service = service(name);
        service.2["spec"]["addressing"]["shareKey"] = json!(key);
        service.2["spec"]["listeners"][0]["port"] = json!(port);
        service
    };
    let address = outcome(&hub, "east/s0");
    assert_eq!(outcome(then(&mut hub, [keyed("east/s0", 80, "key")]), "east/s0"), address);

    let joiners = |key| (1..9).map(move |number| keyed(&format!("east/joiner{number}"), 80 + number, key));
    assert_eq!(outcome(then(&mut hub, joiners("key")), "east/joiner8"), address);
    let [now, _] = tally(then(&mut hub, joiners("")), "east");
    assert!(now <= 30 && taken <= 30, "{taken}, then {now}");
}

#[test]
fn a_first_burst_gets_more_than_the_default_range_once_the_range_shows_itself_wider() {
    let proxy = ("Proxy", Key::new(SYSTEM, "shared"), json!({"spec": {"providerNodePorts": true}}));
    let mut hub = start([proxy, global("east", json!({})), global("west", json!({}))]);
    then(&mut hub, (0..50).map(|number| with_ports(&format!("east/s{number}"), 59)));
    assert_eq!(tally(&hub, "east"), [50, 0]);
}

#[test]
fn ports_that_take_node_ports_count_when_they_come_in_a_burst_or_are_added_later() {
    let proxy = ("Proxy", Key::new(SYSTEM, "shared"), json!({"spec": {"providerNodePorts": true}}));
    let mut hub = start([proxy, global("east", json!({})), global("west", json!({}))]);
    hub.node_ports = 30_000..=32_767;
    then(&mut hub, [service("east/small")]);
    provide(&mut hub, "east/small", "203.0.113.1");
    then(&mut hub, (0..50).map(|number| with_ports(&format!("east/s{number}"), 59)));
    assert_eq!(tally(&hub, "east"), [35, 16]);

    assert_eq!(outcome(then(&mut hub, [with_ports("east/small", 60)]), "east/small"), "203.0.113.1 OverShare");
    let ports = |hub: &Leader| front(hub, "east/small").unwrap()["spec"]["ports"].as_array().unwrap().len();
    assert_eq!(ports(&hub), 1);
    assert_eq!(tally(then(&mut hub, [with_ports("west/a", 59)]), "west"), [1, 0]);
    assert_eq!(ports(then(&mut hub, (0..50).map(|number| gone(service(&format!("east/s{number}")))))), 60);
}
