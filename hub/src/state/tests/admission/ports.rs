//! Which ports of a tenant's nodes are dialled. A backend is dialled if a change of nodes changes what Envoy gets.

use serde_json::json;

use super::*;
use crate::state::tests::rig::{Hub, claim, nodes, tenant};
use crate::state::tests::{OWN, export, hub, imported, own, route};

fn follows_nodes(hub: &mut Hub, tenant: &str) -> bool {
    hub.change([nodes(tenant, &["203.0.113.1"])]);
    !hub.resent([nodes(tenant, &["203.0.113.2"])]).is_empty()
}

fn checked_at(health_port: u32) -> Value {
    let mut backend = own(30_000);
    backend["nodePort"]["healthCheckPort"] = json!(health_port);
    backend
}

#[test]
fn listeners_and_routes_are_dialled_only_at_allowed_ports() {
    let wide = || json!({"nodePorts": {"first": 11_000, "last": 32_767}});
    for (policy, backend, dialled) in [
        (json!({}), own(22), false),
        (json!({}), own(10_256), false),
        (json!({}), own(29_999), false),
        (json!({}), own(30_000), true),
        (json!({}), own(32_767), true),
        (json!({}), own(32_768), false),
        (json!({}), checked_at(10_250), false),
        (json!({}), checked_at(31_000), true),
        (json!({"healthPorts": [10_250]}), checked_at(10_250), true),
        (wide(), own(11_000), true),
        (wide(), own(10_999), false),
    ] {
        let (mut listening, mut routing) = (hub(), hub());
        let (policy, case) = (tenant("west", policy), backend.to_string());
        let mut web = service("west", "web", backend.clone());
        web.2["spec"]["listeners"][0]["port"] = json!(443);
        listening.change([policy.clone(), web, claim(OWN, 1, "west", "web")]);
        routing.change([policy, route("r", backend)]);
        assert_eq!(
            [follows_nodes(&mut listening, "west"), follows_nodes(&mut routing, "west")],
            [dialled; 2],
            "{case}"
        );
        assert_eq!(routing.verdict("r") == "False PortNotAllowed", !dialled, "{case}");
    }
}

#[test]
fn an_export_is_dialled_by_the_range_of_its_exporter() {
    let range = json!({"first": 20_000, "last": 20_999});
    let mut hub = hub();
    let offer = export("e", &[("west", "auth")], 20_000);
    hub.change([offer, route("r", imported("east")), tenant("west", json!({ "nodePorts": range }))]);
    assert!(!follows_nodes(&mut hub, "east"));
    assert_eq!([hub.verdict("e"), hub.verdict("r")], ["False PortNotAllowed"; 2]);

    hub.change([tenant("west", json!({})), tenant("east", json!({"peers": ["west"], "nodePorts": range}))]);
    assert!(follows_nodes(&mut hub, "east"));
    assert_eq!([hub.verdict("e"), hub.verdict("r")], ["True Accepted"; 2]);
}

#[test]
fn a_load_balancer_and_a_node_set_name_the_port_that_is_refused() {
    let mut hub = super::super::writes::hub("Global", 0);
    let mut dns = service("west", "dns", own(30_000));
    dns.2["spec"]["listeners"][0]["protocol"] = json!("UDP");
    [service("west", "ssh", own(22)), dns].into_iter().for_each(|object| hub.put(object));
    hub.settle();
    let said = condition(&hub.get("LoadBalancer", "tenant-west/ssh")["status"], "Ready");
    assert!(said.starts_with("False PortNotAllowed the NodePort 22 ") && said.contains("30000 to 32767"), "{said}");

    let unchecked = hub.served();
    for (port, checked) in [(22, false), (10_256, true)] {
        let mut set = nodes("west", &["198.51.100.1"]);
        set.2["spec"]["healthPort"] = json!(port);
        hub.put(set);
        hub.settle();
        let said = condition(node_status(&hub, "west"), "Accepted");
        assert_eq!([hub.served() != unchecked, !said.starts_with("False HealthPortNotAllowed")], [checked; 2]);
    }
}
