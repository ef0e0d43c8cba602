//! A hub that starts on what the release 0.1.0 stored in the lab.

use fairlead_runtime::Key;
use serde_json::Value;

use super::rig::{SYSTEM, Stored};
use super::rounds::Leader;

const KINDS: [&str; 14] = [
    "HubConfig",
    "AddressPool",
    "Tenant",
    "Proxy",
    "Ledger",
    "NodeSet",
    "LoadBalancer",
    "Route",
    "Export",
    "Namespace",
    "Node",
    "Secret",
    "Service",
    "EndpointSlice",
];

/// The recorded objects, with the hub's namespace renamed to that of these tests.
fn recorded() -> Vec<Stored> {
    let text = include_str!("../../../../e2e/stored/0.1.0/hub.jsonl")
        .replace("\"fairlead-system\"", &format!("\"{SYSTEM}\""))
        .replace("\"fairlead-system/", &format!("\"{SYSTEM}/"));
    let read = |line| {
        let object: Value = serde_json::from_str(line).unwrap();
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap_or_default());
        let key = Key::new(namespace, name);
        (*KINDS.iter().find(|kind| object["kind"] == **kind).unwrap(), key, object)
    };
    text.lines().map(read).collect()
}

#[test]
fn every_stored_port_is_served_before_the_hub_has_written_anything() {
    let mut hub = Leader::with(recorded());
    // A round renders first, and stores its writes last.
    hub.round();
    let served = hub.served();
    let mut ports = 0;
    for (_, key, balancer) in recorded().into_iter().filter(|(kind, ..)| *kind == "LoadBalancer") {
        let tenant = key.namespace.strip_prefix("tenant-").unwrap();
        for listener in balancer["spec"]["listeners"].as_array().unwrap() {
            let protocol = listener["protocol"].as_str().unwrap();
            let name = format!("{tenant}/{}/{}/{protocol}", key.name, listener["port"]);
            assert!(
                served.keys().any(|it| it.contains("Listener") && it.ends_with(&name)),
                "{name} is not in {served:#?}"
            );
            ports += 1;
        }
    }
    assert!(ports > 40, "the record has only {ports} ports");
}

#[test]
fn no_stored_address_port_node_or_secret_changes() {
    let mut hub = Leader::with(recorded());
    hub.settle();
    for (kind, key, mut before) in recorded() {
        if kind == "Tenant" {
            before["spec"]["transport"] = "NodePort".into();
        }
        let kept: &[&str] = match kind {
            "LoadBalancer" => &["/spec", "/status/addresses", "/status/ports", "/status/frontService"],
            "Service" => &["/spec/loadBalancerIP", "/spec/ports", "/status/loadBalancer"],
            "Tenant" => &["/spec", "/status/nodes", "/status/loadBalancers"],
            "Secret" => &["/data"],
            _ => &["/spec"],
        };
        for field in kept {
            assert_eq!(
                hub.get(kind, &key.to_string()).pointer(field),
                before.pointer(field),
                "{field} of {kind} {key}"
            );
        }
    }
}
