//! Where a trace would connect. Nothing here opens a socket.

use fairlead_proto::{Kind, TraceRequest};
use serde_json::json;

use super::rig::{Hub, nodes, pods, tenant};
use super::{export, hub, imported, own, route, tunnelled, tunnelled_export, with_agent, without_tunnel};
use crate::trace::TracePlan;

fn plan(hub: &Hub, tenant: &str, kind: Kind, name: &str) -> TracePlan {
    hub.plan(&TraceRequest { tenant: tenant.into(), kind: kind.into(), name: name.into(), ..TraceRequest::default() })
}

/// The streams that a trace would open, each as its Service and the address of its pod, if it names one.
fn streams(plan: &TracePlan) -> Vec<String> {
    assert!(plan.probes.iter().all(|probe| probe.targets.is_empty()), "a pod's address would be dialled");
    let pods = plan.probes.iter().flat_map(|probe| &probe.pods);
    pods.map(|pod| format!("{}.{} {:?}", pod.target.service, pod.target.tenant, pod.address)).collect()
}

/// The addresses that a trace would dial for the Route `r`.
fn targets(hub: &Hub, tenant: &str) -> Vec<String> {
    plan(hub, tenant, Kind::Route, "r")
        .probes
        .iter()
        .flat_map(|probe| &probe.targets)
        .map(ToString::to_string)
        .collect()
}

#[test]
fn a_trace_tries_only_the_admitted_nodes_of_the_objects_tenant() {
    let mut hub = hub();
    hub.change([
        route("r", own(30_000)),
        tenant("east", json!({"backendCIDRs": ["192.0.2.0/24"]})),
        nodes("west", &["198.51.100.1", "192.0.2.1", "127.0.0.1"]),
    ]);
    assert_eq!(targets(&hub, "west"), ["198.51.100.1:30000"]);
    assert!(targets(&hub, "east").is_empty());
    for policy in [json!({"backendCIDRs": ["203.0.113.0/24"]}), json!({"suspended": true})] {
        hub.change([tenant("west", policy.clone())]);
        assert!(targets(&hub, "west").is_empty(), "{policy}");
    }
}

#[test]
fn a_trace_tries_an_exporters_nodes_only_while_it_offers_the_export() {
    let mut hub = hub();
    for closing in [
        export("e", &[("north", "auth")], 31_000),
        tenant("east", json!({"peers": ["north"]})),
        tenant("east", json!({"peers": ["west"], "suspended": true})),
    ] {
        let offer = export("e", &[("west", "auth")], 31_000);
        hub.change([route("r", imported("east")), offer, tenant("east", json!({"peers": ["west"]}))]);
        assert_eq!(targets(&hub, "west"), ["192.0.2.1:31000"]);
        hub.change([closing.clone()]);
        assert!(targets(&hub, "west").is_empty(), "{closing:?}");
    }
}

#[test]
fn a_trace_opens_a_stream_to_each_pod_or_else_to_any_and_none_for_a_suspended_tenant() {
    let (mut hub, of_route) = (hub(), |hub: &Hub| streams(&plan(hub, "west", Kind::Route, "r")));
    hub.change([route("r", tunnelled("web"))]);
    assert_eq!(of_route(&hub), ["web.west None"]);
    hub.change([pods("west", "web", &["10.0.0.1", "10.0.0.2"])]);
    assert_eq!(of_route(&hub), ["web.west Some(10.0.0.1)", "web.west Some(10.0.0.2)"]);
    hub.change([tenant("west", json!({"suspended": true}))]);
    assert!(of_route(&hub).is_empty());
}

#[test]
fn an_exporters_pods_are_tried_while_they_are_offered_and_only_the_exporter_hears_why_its_tunnel_is_down() {
    let (mut hub, east) = (hub(), with_agent(tenant("east", json!({"peers": ["west"]})), "Synced"));
    hub.change([route("r", imported("east")), tunnelled_export("e"), east, without_tunnel(nodes("east", &[]))]);
    let plans = [plan(&hub, "east", Kind::Export, "e"), plan(&hub, "west", Kind::Route, "r")];
    assert_eq!(plans.each_ref().map(streams), [["login.east None"]; 2]);
    let causes = plans.map(|plan| plan.response.backends[0].obstacle.clone().unwrap().message);
    assert_eq!(causes.map(|cause| cause.contains("connection refused")), [true, false]);
    hub.change([tenant("east", json!({}))]);
    assert!(streams(&plan(&hub, "west", Kind::Route, "r")).is_empty());
}
