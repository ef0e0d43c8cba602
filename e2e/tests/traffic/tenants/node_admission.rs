//! Which addresses a tenant may claim for its nodes.
//!
//! A tenant that claims made-up nodes here runs no Envoy, so nothing is sent to them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::process::Command;

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Family, PATIENCE, Run, ScratchTenant, eventually, lab, model, plan, status};
use ipnet::IpNet;
use serde_json::{Value, json};

use super::provider::provide;
use super::stage::{SYSTEM, Stage, assert_says, envoys, host, reports, unwired};

const ADMITTED: &str = "";
const FOREIGN: &str = "AnotherTenantsAddress";

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

fn claim(stage: &Stage, addresses: &[IpAddr]) {
    let name = |address: &IpAddr| format!("node-{}-x", address.to_string().replace(['.', ':'], "-"));
    stage.agent.put_nodes(model::nodes(addresses.iter().map(|address| (name(address), *address))));
}

/// Waits until the hub gives these reasons, for exactly these addresses.
#[track_caller]
fn decides(stage: &Stage, expected: &[(IpAddr, &str)]) {
    let refused: BTreeMap<_, _> = expected.iter().copied().filter(|(_, reason)| *reason != ADMITTED).collect();
    eventually(&format!("the hub decides {expected:?}"), PATIENCE, || {
        let set = stage.tenant.objects("NodeSet").get(&stage.agent.node_set())?;
        status::condition(&set, "Accepted", refused.is_empty())?;
        let text = |entry: &Value, field: &str| entry[field].as_str().unwrap_or_default().to_owned();
        let found = status::items(&set["status"]["refused"]);
        let found: BTreeMap<_, _> = found.map(|entry| (ip(&text(entry, "address")), text(entry, "reason"))).collect();
        let same = found.iter().map(|(address, reason)| (*address, reason.as_str())).eq(refused.clone());
        ensure!(same && set["status"]["admitted"] == expected.len() - refused.len(), "{}", set["status"]);
        Ok(())
    });
}

#[test]
fn no_backend_cidr_opens_a_special_or_reserved_address_and_only_a_single_address_opens_a_management_node() {
    let stage = Stage::dry(ScratchTenant::with_pool("reserved", 107, json!({})));
    let cluster_ips = Cluster::Hub.objects("Service").within(SYSTEM).get("fairlead-hub").unwrap();
    let envoy = eventually("a shared Envoy runs", PATIENCE, || {
        let pods = envoys(SYSTEM, "shared")?;
        let mut staying = pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        staying.find_map(|pod| pod["status"]["podIP"].as_str()).map(ip).context("none has an address")
    });
    let loopback = ["127.0.0.9", "::1"];
    let link_local = ["169.254.10.10", "fe80::10"];
    let multicast = ["233.252.0.1", "ff0e::db8:0:1"];
    let special = [loopback, link_local, multicast, ["0.0.0.0", "::"]].concat().into_iter().map(ip);
    let pooled = Family::BOTH.map(|family| plan::routed_block(107, family).hosts().nth(9).unwrap());
    let services = status::items(&cluster_ips["spec"]["clusterIPs"]).map(|address| ip(address.as_str().unwrap()));
    let reserved = pooled.into_iter().chain(services).chain([envoy]);
    let never: Vec<_> =
        special.map(|ip| (ip, "SpecialAddress")).chain(reserved.map(|ip| (ip, "ReservedAddress"))).collect();
    let management = Family::BOTH.map(|family| plan::address("hub-2", family));
    let with_management = |reason| [never.clone(), management.map(|address| (address, reason)).into()].concat();

    let addresses: Vec<_> = with_management(ADMITTED).into_iter().map(|(address, _)| address).collect();
    claim(&stage, &addresses);
    decides(&stage, &with_management("ManagementAddress"));
    assert_says(&reports(|| stage.tenant.get(), "Ready", false, "NodesRefused"), "get no traffic");
    assert_eq!(stage.tenant.get().unwrap()["status"]["approval"], Value::Null);

    let around = management.map(|address| IpNet::from(address).supernet().unwrap());
    stage.edit(json!({ "backendCIDRs": around }));
    decides(&stage, &with_management("ManagementAddress"));

    stage.edit(json!({ "backendCIDRs": addresses.into_iter().map(IpNet::from).collect::<Vec<_>>() }));
    decides(&stage, &with_management(ADMITTED));
}

#[test]
fn no_backend_cidr_opens_an_address_that_a_provider_gave_to_a_front_service() {
    let [served, claimant] =
        ["provided", "provided-claim"].map(|label| Stage::dry(ScratchTenant::new(label, json!({ "addressPool": "" }))));
    let address = host(115, 20);
    claimant.edit(json!({ "backendCIDRs": [IpNet::from(address)] }));
    claim(&claimant, &[address]);
    decides(&claimant, &[(address, ADMITTED)]);

    let web = served.agent.put(unwired("web", &[80]));
    provide(&served, &web, json!({ "ip": address }));
    decides(&claimant, &[(address, "ReservedAddress")]);
    served.agent.delete(&web);
    decides(&claimant, &[(address, ADMITTED)]);
}

#[test]
fn an_address_belongs_to_its_first_claimant_until_narrower_backend_cidrs_say_otherwise() {
    let shared = || json!({ "backendCIDRs": ["198.51.100.0/24"] });
    let [first, second] =
        ["claims-first", "claims-second"].map(|label| Stage::dry(ScratchTenant::new(label, shared())));
    let [contested, own] = ["198.51.100.1", "198.51.100.129"].map(ip);
    claim(&first, &[contested]);
    decides(&first, &[(contested, ADMITTED)]);
    claim(&second, &[contested, own]);
    decides(&second, &[(contested, FOREIGN), (own, ADMITTED)]);

    second.edit(json!({ "backendCIDRs": ["198.51.100.0/25"] }));
    decides(&second, &[(contested, ADMITTED), (own, FOREIGN)]);
    decides(&first, &[(contested, FOREIGN)]);

    first.edit(json!({ "backendCIDRs": ["198.51.100.0/28"] }));
    decides(&first, &[(contested, ADMITTED)]);
    decides(&second, &[(contested, FOREIGN), (own, "OutsideBackendCIDRs")]);

    first.edit(shared());
    second.edit(shared());
    decides(&second, &[(contested, FOREIGN), (own, ADMITTED)]);
    claim(&first, &[]);
    decides(&second, &[(contested, ADMITTED), (own, ADMITTED)]);
}

#[test]
fn over_the_limit_on_nodes_the_oldest_keep_their_place() {
    let stage = Stage::dry(ScratchTenant::new("node-limit", json!({ "backendCIDRs": ["203.0.113.0/29"] })));
    let [newest, middle, oldest] = ["203.0.113.1", "203.0.113.2", "203.0.113.3"].map(ip);
    let by_age = [oldest, middle, newest];
    for count in 1..=by_age.len() {
        claim(&stage, &by_age[..count]);
        decides(&stage, &by_age.map(|address| (address, ADMITTED))[..count]);
    }

    stage.edit(json!({ "limits": { "nodes": 1 } }));
    decides(&stage, &[(oldest, ADMITTED), (middle, "OverLimit"), (newest, "OverLimit")]);
    claim(&stage, &[middle, newest]);
    decides(&stage, &[(middle, ADMITTED), (newest, "OverLimit")]);
}

#[test]
fn an_empty_tenant_has_no_node_and_no_foreign_port_until_the_operator_approves() {
    let stage = Stage::dry(ScratchTenant::new("unapproved", json!({})));
    let address = ip("203.0.113.65");
    claim(&stage, &[address]);
    decides(&stage, &[(address, "NoBackendCIDRs")]);
    let message = reports(|| stage.tenant.get(), "Ready", false, "NodesRefused");
    let command = &message[message.find("kubectl patch").expect("the message has a command")..];
    assert_eq!(stage.tenant.get().unwrap()["status"]["approval"], command);

    let script = format!("kubectl() {{ \"$0\" kubectl hub \"$@\"; }}\n{command}");
    Run::of(Command::new("bash").args(["-c", &script]).arg(lab::checkout().join("e2e/lab"))).success().unwrap();
    decides(&stage, &[(address, ADMITTED)]);

    let low = stage.agent.put(model::balancer("low", [model::tcp(80, 20_000)]));
    assert_says(&stage.lacks(&low, "Accepted", "PortNotAllowed"), "nodePorts, 30000 to 32767");
    stage.edit(json!({ "nodePorts": { "first": 20_000, "last": 22_767 } }));
    eventually("the port is accepted", PATIENCE, || stage.agent.condition(&low, "Accepted", true));
}

#[test]
fn an_object_that_the_hub_cannot_read_gets_an_event() {
    let stage = Stage::dry(ScratchTenant::new("unreadable", json!({})));
    let (balancers, name) = (stage.tenant.objects("LoadBalancer"), stage.agent.put(unwired("web", &[80])));
    stage.granted(&name);
    // The API server takes a backend with two targets, which the model does not.
    let backend = json!({ "weight": 1, "nodePort": { "port": 30_000 }, "export": { "name": "web" } });
    let listener = json!({ "port": 80, "protocol": "TCP", "backends": [backend] });
    balancers.patch(&name, json!({ "spec": { "listeners": [listener] } })).unwrap();
    eventually("the LoadBalancer has an Event", PATIENCE, || {
        let events = balancers.events(&name)?;
        ensure!(events.iter().any(|event| event["reason"] == "Unreadable"), "it has {events:?}");
        Ok(())
    });
}
