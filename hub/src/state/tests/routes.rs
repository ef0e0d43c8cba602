//! Which Routes are served, and what their status says.

use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::rig::{SYSTEM, Stored, http_gateway};
use super::rounds::{Leader, PEER};
use super::{hub, own, route, writes};
use crate::serve::group::Group;

const SHARED: &str = "system/shared";

fn with_rules((kind, key, mut object): Stored, rules: &[Value]) -> Stored {
    object["spec"]["rules"] = json!(rules);
    (kind, key, object)
}

fn open(mode: &str, path: &str) -> Value {
    json!({"matches": [{"path": {"mode": mode, "value": path}}], "shares": [{"weight": 1, "destination": "shop/web/80"}]})
}

fn guarded() -> Value {
    let mut rule = open("Prefix", "/admin");
    rule["sourceRanges"] = json!({"cidrs": ["192.0.2.0/24"]});
    rule
}

fn closed() -> Value {
    json!({"matches": guarded()["matches"], "status": 403, "sourceRanges": {}})
}

/// The versions of the route tables. A closed rule is rendered alike whether the agent or the hub closed it.
fn tables<T>(served: impl IntoIterator<Item = (String, T)>) -> Vec<T> {
    served.into_iter().filter(|(name, _)| name.contains(" Routes ")).map(|(_, version)| version).collect()
}

#[test]
fn a_route_that_is_left_out_keeps_its_guarded_matches_closed() {
    let web = |rules: &[Value]| with_rules(route("web", own(30_000)), rules);
    let causes = [
        (open("Prefix", "/a"), 0, "False OverLimit"),
        (open("Regex", "/[ab]*a[ab]{400}c"), 9, "False ExpressionsTooCostly"),
        (open("Regex", "/(?!a)"), 9, "False Invalid"),
    ];
    for (other, routes, verdict) in causes {
        let (mut hub, mut expected) = (hub(), hub());
        let without = tables(hub.served());
        expected.change([web(&[closed()])]);
        assert_ne!(tables(expected.served()), without);

        let limited = super::tenant("west", json!({"limits": {"routes": routes}}));
        hub.change([limited, web(&[other.clone(), guarded()])]);
        assert_eq!((&*hub.verdict("web"), tables(hub.served())), (verdict, tables(expected.served())));
        hub.change([web(&[other])]);
        assert_eq!((&*hub.verdict("web"), tables(hub.served())), (verdict, without));
    }
}

#[test]
fn a_guarded_route_says_when_envoy_cannot_see_its_clients() {
    let mut hub = hub();
    hub.change([with_rules(route("guarded", own(30_000)), &[guarded()]), route("open", own(30_000))]);
    for (hidden, verdict) in [(true, "False ClientAddressHidden"), (false, "True Accepted")] {
        let mut gateway = super::gateway("");
        gateway.2["status"] = json!({"sourceRangesAtFront": hidden});
        hub.change([gateway]);
        assert_eq!([hub.verdict("guarded"), hub.verdict("open")], [verdict, "True Accepted"]);
    }
}

/// A hub with one Gateway on a shared Proxy, and an Envoy at another replica.
fn leader() -> Leader {
    let mut hub = writes::hub("Global", 0);
    hub.put(http_gateway("west", 443));
    hub.rest();
    report(&mut hub, PEER, json!([{"name": "envoy"}]));
    hub
}

fn report(hub: &mut Leader, replica: &str, envoys: Value) {
    let mut proxy = hub.get("Proxy", SHARED).clone();
    proxy["status"]["envoys"] = json!({replica: envoys});
    hub.put(("Proxy", Key::new(SYSTEM, "shared"), proxy));
}

/// The versions that a replica which starts now would wait for.
fn awaited(hub: &Leader) -> Vec<String> {
    let mut other = hub.successor();
    other.round();
    let routes = other.replica.state.serving.routing.awaited_from(&other.replica.crds, &Key::parse(SHARED));
    routes.into_iter().map(|(_, version)| version).collect()
}

fn status(hub: &Leader, name: &str) -> String {
    let it = &hub.get("Route", &format!("tenant-west/{name}"))["status"]["conditions"][0];
    format!("{} {} {}", it["observedGeneration"], it["status"], it["reason"]).replace('"', "")
}

#[test]
fn a_version_is_accepted_with_one_write_once_every_connected_envoy_serves_it() {
    let mut hub = leader();
    hub.send(route("web", own(30_000)));
    assert_eq!(hub.rest().get("Route/status"), None);
    let first = awaited(&hub);
    report(&mut hub, PEER, json!([{"name": "envoy", "served": first}, {"name": "slow"}]));
    hub.follow();
    assert_eq!(status(&hub, "web"), "null null null");
    report(&mut hub, PEER, json!([{"name": "envoy", "served": first}, {"name": "slow", "served": first}]));
    assert_eq!((hub.rest()["Route/status"], &*status(&hub, "web")), (1, "1 True Accepted"));

    hub.send(route("web", own(30_001)));
    hub.rest();
    assert_eq!(status(&hub, "web"), "1 True Accepted");
    hub.rest();
    assert_eq!(status(&hub, "web"), "2 False Pending");
    // What is left is the report of a replica that has stopped.
    report(&mut hub, "gone", json!([{"name": "envoy"}]));
    hub.round();
    assert_eq!(status(&hub, "web"), "2 True Accepted");
}

#[test]
fn a_burst_of_routes_takes_few_reports() {
    let mut hub = leader();
    let names: Vec<_> = (0..300).map(|number| format!("r{number}")).collect();
    names.iter().for_each(|name| hub.send(route(name, own(30_000))));
    for _ in 0..3 {
        assert!(names.iter().any(|name| status(&hub, name) != "1 True Accepted"));
        let served = awaited(&hub);
        report(&mut hub, PEER, json!([{"name": "envoy", "served": served}]));
        hub.follow();
    }
    assert!(names.iter().all(|name| status(&hub, name) == "1 True Accepted"));
}

#[test]
fn a_guarded_route_that_envoy_refuses_is_closed_until_it_is_edited() {
    let web = |rules: &[Value]| with_rules(route("web", own(30_000)), rules);
    let (mut hub, mut expected) = (leader(), leader());
    expected.send(web(&[closed()]));
    expected.follow();
    hub.send(web(&[open("Prefix", "/a"), guarded()]));
    hub.follow();
    let group = Group::Servers(Key::new("tenant-west", "gateway"), 443).to_string();
    let refusal =
        json!([{"name": "envoy", "served": awaited(&hub), "rejected": {&group: "no"}, "rejectedTables": [group]}]);
    for envoys in [refusal, json!([{"name": "envoy"}])] {
        report(&mut hub, PEER, envoys);
        hub.follow();
        assert_eq!((&*status(&hub, "web"), tables(hub.served())), ("1 False RulesRejected", tables(expected.served())));
    }
    hub.send(web(&[guarded()]));
    hub.follow();
    assert_ne!(tables(hub.served()), tables(expected.served()));
}
