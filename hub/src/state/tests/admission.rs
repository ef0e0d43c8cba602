//! Which nodes and ports are dialled, what a Tenant of 0.1.0 keeps, and what one event costs.

mod events;
mod migration;
mod nodes;
mod ports;
mod transport;

use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::rig::{Stored, home, sent};
use super::rounds::Leader;

fn service(tenant: &str, name: &str, backend: Value) -> Stored {
    let listener = json!({"port": 80, "protocol": "TCP", "backends": [backend]});
    sent("LoadBalancer", tenant, name, json!({"addressing": {"families": ["IPv4"]}, "listeners": [listener]}))
}

fn config(spec: Value) -> Stored {
    ("HubConfig", Key::cluster("default"), json!({ "spec": spec }))
}

fn pool() -> Stored {
    ("AddressPool", Key::cluster("pool"), json!({"spec": {"cidrs": ["198.19.0.0/24"]}}))
}

fn management_node(ip: &str) -> Stored {
    ("Node", Key::cluster("node"), json!({"status": {"addresses": [{"type": "InternalIP", "address": ip}]}}))
}

/// The status of a tenant's NodeSet.
fn node_status<'a>(hub: &'a Leader, tenant: &str) -> &'a Value {
    &hub.get("NodeSet", &format!("{}/{}", home(tenant), fairlead_proto::names::node_set(tenant)))["status"]
}

/// Each refused address of a tenant, with its reason.
fn refused(hub: &Leader, tenant: &str) -> Vec<String> {
    let refused = node_status(hub, tenant)["refused"].as_array().into_iter().flatten();
    refused.map(|it| format!("{} {}", it["address"].as_str().unwrap(), it["reason"].as_str().unwrap())).collect()
}

/// The status, the reason and the message of a condition in `status`.
fn condition(status: &Value, kind: &str) -> String {
    let found = status["conditions"].as_array().unwrap().iter().find(|condition| condition["type"] == kind);
    found
        .map(|it| ["status", "reason", "message"].map(|field| it[field].as_str().unwrap()).join(" "))
        .unwrap_or_default()
}

/// The networks in a command of approval.
fn proposed(command: &str) -> Value {
    serde_json::from_str::<Value>(command.split('\'').nth(1).unwrap()).unwrap()["spec"]["backendCIDRs"].take()
}

/// The networks that a Tenant's status proposes.
fn approval(hub: &Leader, tenant: &str) -> Value {
    hub.get("Tenant", tenant)["status"]["approval"].as_str().map(proposed).unwrap_or_default()
}

/// Gives a stored Tenant an agent that is connected.
fn connected((kind, key, mut object): Stored) -> Stored {
    object["status"]["agent"] = json!({
        "epoch": 1, "phase": "Synced", "since": "2027-01-01T00:00:00Z", "replica": super::rounds::PEER,
        "process": "agent", "cluster": *key.name, "version": "0",
    });
    (kind, key, object)
}

/// `count` addresses, no two of which are neighbours.
fn scattered(count: u32) -> Vec<String> {
    (0..count).map(|number| std::net::Ipv4Addr::from(0xc612_0001 + 2 * number).to_string()).collect()
}
