//! Load balancers for imports that come through the relay.

use fairlead_api::{labels, names};
use fairlead_proto::{Kind, Protocol, TraceRequest};
use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::rig::{SYSTEM, Stored, differing, gone, namespace, nodes, sent, tenant};
use super::rounds::{Leader, Round};
use super::tunnel::{access, authority, with_authority};
use super::writes::bridge;
use super::{imported, proxy, tunnelled, tunnelled_export, with_agent, without_tunnel};
use crate::trace::TracePlan;

const IMPORTS: &str = "tenant-west/imports";

/// West's imports of port 80 of an export, over TCP and UDP.
fn imports() -> Stored {
    let listener = |port: u16, is_udp: bool| json!({"port": port, "protocol": "TCP", "carriesDatagrams": is_udp, "backends": [imported("east")]});
    let (addressing, listeners) = (json!({"families": ["IPv4"]}), [listener(10_001, false), listener(10_002, true)]);
    let spec = json!({"audience": "Importer", "throughRelay": true, "addressing": addressing, "listeners": listeners});
    sent("LoadBalancer", "west", "imports", spec)
}

fn export(protocols: &[&str]) -> Stored {
    let port = |protocol| json!({"port": 80, "protocol": protocol, "tunnel": tunnelled("login")["tunnel"]});
    let mut export = tunnelled_export("e");
    export.2["spec"]["ports"] = protocols.iter().map(port).collect();
    export
}

/// `west` has no admitted node, no egressCIDRs and no room for a load balancer with an address.
fn hub(settings: Value) -> Leader {
    let west = json!({"topology": "Global", "backendCIDRs": null, "limits": {"loadBalancers": 0}});
    let tenants = [with_agent(tenant("west", west), "Synced"), tenant("east", json!({"peers": ["west"]}))];
    let others = [namespace("west"), namespace("east"), nodes("west", &[]), export(&["TCP", "UDP"]), imports()];
    let shared = proxy("system/shared", json!({ "spec": settings }));
    with_authority(tenants.into_iter().chain(others).chain([shared]))
}

/// A hub whose Envoys see no client's address, and whose API server has given the front Service this cluster IP.
fn serving(ip: &str) -> Leader {
    let mut hub = hub(json!({"preserveClientAddress": false}));
    let running = json!({"metadata": {"labels": labels::pod_selector("shared")}});
    let envoys = ("Deployment", Key::new(SYSTEM, names::workload("shared")), running);
    bridge("10.1.0.1").into_iter().chain([envoys]).for_each(|object| hub.put(object));
    give_cluster_ip(&mut hub, ip);
    hub.settle();
    hub
}

fn give_cluster_ip(hub: &mut Leader, ip: &str) {
    let mut service = hub.get("Service", IMPORTS).clone();
    service["spec"]["clusterIPs"] = json!([ip]);
    hub.put(("Service", Key::parse(IMPORTS), service));
}

fn ready(hub: &Leader) -> String {
    let conditions = hub.get("LoadBalancer", IMPORTS)["status"]["conditions"].as_array().unwrap();
    let ready = conditions.iter().find(|condition| condition["type"] == names::READY).unwrap();
    ["status", "reason", "message"].map(|field| ready[field].as_str().unwrap()).join(" ")
}

#[test]
fn it_has_only_a_cluster_ip_which_the_relay_learns_at_once_and_then_nothing_is_written() {
    let mut hub = serving("10.96.0.7");
    assert_eq!(hub.get("Service", IMPORTS)["spec"]["type"], "ClusterIP");
    assert_eq!((ready(&hub), &access(&hub)["imports"]), ("True Serving ".into(), &json!({"imports": ["10.96.0.7"]})));
    assert_eq!(hub.served().keys().filter(|name| name.contains("Listener west/imports/")).count(), 2);
    assert_eq!([hub.rest(), hub.successor().rest()], [Round::new(), Round::new()]);

    give_cluster_ip(&mut hub, "10.96.0.8");
    hub.follow();
    assert_eq!(access(&hub)["imports"], json!({"imports": ["10.96.0.8"]}));
    hub.put(gone(imports()));
    hub.round();
    assert_eq!(access(&hub)["imports"], Value::Null);
}

#[test]
fn on_an_external_proxy_the_relay_dials_its_sockets() {
    let hub = hub(json!({"external": {"addresses": ["203.0.113.1"]}}));
    assert_eq!(access(&hub)["imports"], json!({"imports": ["203.0.113.1"]}));
    assert!(hub.served().keys().any(|name| name.ends_with("Secret proxy/certificate")));
}

#[test]
fn only_a_proxy_that_carries_one_is_served_its_certificate_and_a_renewal_sends_nothing_else() {
    let mut hub = serving("10.96.0.7");
    let before = hub.served();
    hub.put(authority(&hub));
    hub.settle();
    let resent = differing(&before, &hub.served());
    assert!(
        resent.len() == 2 && resent.iter().all(|it| it.contains("shared") && it.contains("Secret proxy/")),
        "{resent:?}"
    );
    assert_eq!(hub.served().keys().filter(|name| name.contains("Secret proxy/")).count(), 2);
    hub.put(gone(imports()));
    hub.settle();
    assert!(!hub.served().keys().any(|name| name.contains("Secret proxy/")));
}

#[test]
fn its_status_names_a_udp_port_that_is_not_offered_and_the_importers_own_tunnel() {
    let mut hub = serving("10.96.0.7");
    let mut after = |change| {
        hub.send(change);
        hub.settle();
        ready(&hub)
    };
    let said = after(export(&["TCP"]));
    assert!(said.starts_with("False ExportNotOffered port 80/UDP of shop/auth"), "{said}");
    assert_eq!(after(export(&["TCP", "UDP"])), "True Serving ");
    let down = "False TunnelDown no connector has a tunnel to the relay: connection refused";
    assert_eq!(after(without_tunnel(nodes("west", &[]))), down);
    assert_eq!(after(nodes("west", &[])), "True Serving ");
}

#[test]
fn a_trace_tries_the_export_in_its_own_protocol_and_makes_no_bare_connect_to_envoy() {
    let hub = serving("10.96.0.7");
    let (crds, state) = (&hub.replica.crds, &hub.replica.state);
    let (tenant, kind, name) = ("west".into(), Kind::LoadBalancer.into(), "imports".into());
    let plan = TracePlan::of(crds, state, &state.settings, &TraceRequest { tenant, kind, name, ..Default::default() });
    let tried: Vec<_> = plan.probes.iter().map(|probe| (probe.pods[0].protocol, probe.listener_port)).collect();
    assert_eq!((tried, plan.ports_to_try), (vec![(Protocol::Tcp, None), (Protocol::Udp, None)], Vec::new()));
}
