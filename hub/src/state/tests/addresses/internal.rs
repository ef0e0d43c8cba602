//! Load balancers with a cloud's "internal" annotation.

use super::*;

const KEY: &str = "service.beta.kubernetes.io/aws-load-balancer-scheme";

fn internal() -> Stored {
    annotated("east/db", KEY, "internal")
}

fn is_served(hub: &Leader) -> bool {
    hub.served().keys().any(|name| name.contains("east/db"))
}

#[test]
fn it_gets_an_address_only_from_a_provider_that_sees_the_annotation() {
    let edge = ("Proxy", Key::parse("system/edge"), json!({"spec": {"external": {"addresses": ["203.0.113.1"]}}}));
    let passing = json!({"allow": [KEY]});
    for (policy, expected) in [
        (json!({}), "InternalUnavailable"),
        (json!({"addressPool": "pool"}), "InternalUnavailable"),
        (json!({"addressPool": "pool", "annotations": passing}), "InternalUnavailable"),
        (json!({"proxy": "edge", "annotations": passing}), "InternalUnavailable"),
        (json!({"annotations": {"allow": [KEY], "add": {KEY: "internet-facing"}}}), "InternalUnavailable"),
        (json!({"annotations": passing}), "WaitingForProvider"),
        (json!({"annotations": {"add": {KEY: "internal"}}}), "WaitingForProvider"),
    ] {
        let hub = start([pool("198.18.0.0/24"), edge.clone(), global("east", policy.clone()), internal()]);
        let at_front = front(&hub, "east/db").map(|front| front["metadata"]["annotations"][KEY].as_str());
        let asked = (expected == "WaitingForProvider").then_some(Some("internal"));
        assert_eq!((outcome(&hub, "east/db").as_str(), at_front), (expected, asked), "{policy}");
    }
}

#[test]
fn a_live_one_that_gains_the_annotation_is_closed_and_keeps_its_address() {
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), annotated("east/db", KEY, "internet-facing")]);
    assert!(is_served(&hub));
    assert_eq!(outcome(then(&mut hub, [internal()]), "east/db"), "198.18.0.1 InternalUnavailable");
    let mut next = hub.successor();
    assert_eq!((next.rest(), is_served(&hub), is_served(&next)), ([].into(), false, false));
    assert_eq!(outcome(then(&mut hub, [service("east/db")]), "east/db"), "198.18.0.1");
}

#[test]
fn a_change_of_policy_never_makes_one_public() {
    let mut hub = start([pool("198.18.0.0/24"), global("east", json!({"annotations": {"allow": [KEY]}})), internal()]);
    assert_eq!(outcome(then(&mut hub.successor(), [pooled("east")]), "east/db"), "InternalUnavailable");
    provide(&mut hub, "east/db", "10.9.0.1");
    assert_eq!(outcome(then(&mut hub, [pooled("east")]), "east/db"), "10.9.0.1");
    assert_eq!(front(&hub, "east/db").unwrap()["metadata"]["annotations"][KEY], "internal");
}

#[test]
fn one_that_an_earlier_release_served_in_public_goes_on_serving_and_says_so() {
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), service("east/db")]);
    let mut stored = hub.get("LoadBalancer", "tenant-east/db").clone();
    stored["spec"] = internal().2["spec"].take();
    hub.put(("LoadBalancer", Key::parse("tenant-east/db"), stored));
    let (mut hub, mut edited) = (hub.successor(), internal());
    edited.2["spec"]["affinitySeconds"] = json!(60);
    for change in [None, Some(edited)] {
        assert_eq!(outcome(then(&mut hub, change), "east/db"), "198.18.0.1");
        assert_eq!(hub.get("LoadBalancer", "tenant-east/db")["status"]["conditions"][0]["reason"], "PublicAddressKept");
        assert!(is_served(&hub));
    }
}
