//! When the forwarder carries a front Service in place of kube-proxy.

use fairlead_api::{labels, names};

use super::super::rig::SYSTEM;
use super::super::rounds::Round;
use super::*;

const HOME: &str = "kube-system";

fn shared(spec: Value) -> Stored {
    ("Proxy", Key::new(SYSTEM, "shared"), json!({ "spec": spec }))
}

fn forwarded() -> Stored {
    shared(json!({"poolForwarding": "Forwarder"}))
}

fn on(node: &str, (kind, key, mut pod): Stored) -> Stored {
    pod["spec"] = json!({"nodeName": node, "containers": []});
    (kind, key.sibling(format!("{}-{node}", key.name)), pod)
}

fn envoy(node: &str, ip: &str) -> Stored {
    let [_, pod, _] = bridge(ip);
    on(node, pod)
}

fn forwarder(namespace: &str, node: &str) -> Stored {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let pod = json!({"metadata": {"labels": {labels::NAME: names::FORWARDER}}, "status": status});
    on(node, ("Pod", Key::new(namespace, names::FORWARDER), pod))
}

/// A shared Proxy that is in place on two nodes, each with a forwarder.
fn installed(proxy: Stored) -> Leader {
    let envoys = [envoy("hub-1", "10.1.0.2"), envoy("hub-2", "10.1.0.3")];
    let credentials = ("Secret", Key::new(SYSTEM, names::workload("shared")), json!({}));
    let mut hub = start([pool("198.18.0.0/16"), pooled("east"), proxy, credentials].into_iter().chain(envoys));
    hub.replica.state.settings.forwarder_namespace = Some(HOME.into());
    then(&mut hub, [forwarder(HOME, "hub-1"), forwarder(HOME, "hub-2")]);
    let counts = ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"];
    let mut workload = hub.applied["DaemonSet"].clone();
    workload["status"] = json!({"observedGeneration": 1, "numberReady": 2, "numberMisscheduled": 0});
    counts.into_iter().for_each(|count| workload["status"][count] = json!(2));
    then(&mut hub, [("DaemonSet", Key::new(SYSTEM, names::workload("shared")), workload)]);
    hub
}

/// What carries `east/a`. kube-proxy needs a Service that it sees, with a slice and, to keep clients' addresses, `Local`.
fn carriers(hub: &Leader) -> String {
    let front = hub.get("Service", "tenant-east/a");
    let has = |label: &str| !front["metadata"]["labels"][label].is_null();
    let has_slice = hub.all("EndpointSlice").any(|(key, _)| *key.name == *"a-ipv4");
    let policy = front["spec"]["externalTrafficPolicy"].as_str().unwrap();
    let kube_proxy = (!has(labels::SERVICE_PROXY) && has_slice).then(|| format!("kube-proxy ({policy})"));
    Vec::from_iter(kube_proxy.into_iter().chain(has(labels::FORWARDED).then(|| "forwarder".into()))).join(" and ")
}

/// What carries `east/a` during the next `seconds`, and for how many whole seconds each.
fn history(hub: &mut Leader, seconds: usize) -> Vec<(String, usize)> {
    let each_round = Vec::from_iter((0..seconds * 10).map(|_| (hub.round(), carriers(hub)).1));
    each_round.chunk_by(PartialEq::eq).map(|same| (same[0].clone(), same.len() / 10)).collect()
}

fn proxy_reason(hub: &Leader) -> String {
    let ready = &hub.get("Proxy", "system/shared")["status"]["conditions"][0];
    format!("{} {}", ready["reason"].as_str().unwrap(), ready["message"].as_str().unwrap())
}

#[test]
fn forwarded_load_balancers_take_no_node_port_and_no_write_when_an_envoy_is_replaced() {
    let tasks_among = |count: usize| {
        let mut hub = installed(forwarded());
        then(&mut hub, (0..count).map(|number| service(&format!("east/s{number}"))));
        let fronts = Vec::from_iter(hub.all("Service").filter(|(key, _)| *key.namespace == *"tenant-east"));
        assert_eq!(fronts.len(), count);
        assert!(fronts.iter().all(|(_, it)| it["spec"]["healthCheckNodePort"].is_null() && !it["status"].is_null()));
        assert!(hub.all("EndpointSlice").all(|(key, _)| *key.namespace == *SYSTEM));

        let before = hub.tasks_run;
        bridge("10.1.0.9").into_iter().for_each(|part| hub.put(part));
        assert_eq!(hub.rest(), Round::new());
        hub.tasks_run - before
    };
    assert_eq!(tasks_among(200), tasks_among(2));
}

#[test]
fn a_live_load_balancer_passes_to_the_forwarder_and_back_while_both_carry_it() {
    let mut hub = installed(shared(json!({})));
    then(&mut hub, [service("east/a")]);
    assert_eq!(carriers(&hub), "kube-proxy (Local)");
    let both = || "kube-proxy (Local) and forwarder".to_owned();

    hub.send(forwarded());
    assert_eq!(history(&mut hub, 10), [(both(), 5), ("forwarder".into(), 4)]);
    assert!(hub.all("EndpointSlice").all(|(key, _)| *key.namespace == *SYSTEM));

    hub.send(shared(json!({"drainSeconds": 20})));
    assert_eq!(history(&mut hub, 30), [("forwarder".into(), 0), (both(), 20), ("kube-proxy (Local)".into(), 9)]);
    assert_eq!(outcome(&hub, "east/a"), "198.18.0.1");
}

#[test]
fn envoy_checks_source_ranges_for_as_long_as_the_forwarder_carries_a_load_balancer() {
    let (mut hub, mut guarded) = (installed(forwarded()), service("east/a"));
    guarded.2["spec"]["sourceRanges"] = json!({"cidrs": ["203.0.113.0/24"]});
    then(&mut hub, [guarded]);
    let at_front = |hub: &Leader| hub.get("LoadBalancer", "tenant-east/a")["status"]["sourceRangesAtFront"] == true;
    let hiding = json!({"poolForwarding": "Forwarder", "preserveClientAddress": false, "drainSeconds": 5});
    hub.send(shared(hiding));
    for _ in 0..100 {
        hub.round();
        assert!(!(at_front(&hub) && carriers(&hub).contains("forwarder")));
    }
    assert_eq!((carriers(&hub).as_str(), at_front(&hub)), ("kube-proxy (Cluster)", true));
}

#[test]
fn kube_proxy_carries_new_load_balancers_until_each_envoys_node_has_a_forwarder_of_the_charts() {
    let mut hub = installed(forwarded());
    then(&mut hub, [gone(forwarder(HOME, "hub-2")), forwarder("elsewhere", "hub-2"), service("east/a")]);
    assert_eq!(carriers(&hub), "kube-proxy (Local)");
    assert!(proxy_reason(&hub).starts_with("ForwarderUnused") && proxy_reason(&hub).contains("Node hub-2"));
    hub.send(forwarder(HOME, "hub-2"));
    assert_eq!(history(&mut hub, 10).pop().unwrap().0, "forwarder");
    assert_eq!(proxy_reason(&hub), "Serving ");
}

#[test]
fn a_load_balancer_says_where_its_forwarder_is_missing_and_is_not_ready_without_any() {
    let mut hub = installed(forwarded());
    then(&mut hub, [service("east/a")]);
    let ready = |hub: &Leader| hub.get("LoadBalancer", "tenant-east/a")["status"]["conditions"][1]["status"] == "True";
    for (node, is_ready) in [("hub-2", true), ("hub-1", false)] {
        then(&mut hub, [gone(forwarder(HOME, node))]);
        assert_eq!(outcome(then(&mut hub, []), "east/a"), "198.18.0.1 NodeWithoutForwarder");
        assert_eq!((carriers(&hub).as_str(), ready(&hub)), ("forwarder", is_ready));
        assert!(proxy_reason(&hub).starts_with("NodeWithoutForwarder") && proxy_reason(&hub).contains(node));
    }
    then(&mut hub, [forwarder(HOME, "hub-1"), forwarder(HOME, "hub-2")]);
    assert_eq!((outcome(&hub, "east/a").as_str(), ready(&hub)), ("198.18.0.1", true));
}

#[test]
fn kube_proxy_takes_over_when_the_forwarder_is_uninstalled() {
    let mut hub = installed(forwarded());
    then(&mut hub, [service("east/a")]);
    let mut hub = hub.successor();
    assert_eq!(history(&mut hub, 70).pop().unwrap().0, "kube-proxy (Local)");
    assert!(proxy_reason(&hub).contains("set forwarder.enabled"), "{}", proxy_reason(&hub));
}

#[test]
fn a_providers_addresses_stay_with_kube_proxy() {
    let mut hub = installed(forwarded());
    then(&mut hub, [global("east", json!({})), service("east/a")]);
    assert_eq!(carriers(&hub), "kube-proxy (Local)");
}
