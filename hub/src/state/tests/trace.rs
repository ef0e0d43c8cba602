//! Where a trace would connect. Nothing here opens a socket.

use fairlead_proto::{Kind, TraceRequest};
use serde_json::json;

use super::rig::{Hub, nodes, tenant};
use super::{export, hub, imported, own, route};

/// The addresses that a trace would dial for the Route `r`.
fn targets(hub: &Hub, tenant: &str) -> Vec<String> {
    let request =
        TraceRequest { tenant: tenant.into(), kind: Kind::Route.into(), name: "r".into(), ..TraceRequest::default() };
    hub.plan(&request).probes.iter().flat_map(|probe| &probe.targets).map(ToString::to_string).collect()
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
