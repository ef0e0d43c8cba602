//! Tenants together on an Envoy outside Kubernetes, and `proxy config`. These tests own the addresses of `hub-api`.

use std::net::TcpListener;

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Cluster, ExternalProxy, Family, PATIENCE, Probe, ScratchTenant, eventually, lab, model, plan, status,
};
use fairlead_proto::Audience;
use ipnet::IpNet;
use serde_json::{Value, json};

use super::peering::import;
use super::stage::{SYSTEM, Stage, answers, assert_says, envoys, falls_silent};

/// Waits until the only Envoy of a Proxy is in some state, and returns all that `proxy config` says of it.
#[track_caller]
pub fn await_state(proxy: &[&str], state: &str) -> Value {
    eventually(&format!("the Envoy is {state}"), PATIENCE, || {
        let run = Cluster::Hub.fairlead(&[&["proxy", "config", "--output=json"], proxy].concat());
        let envoy = run.json()?["envoys"][0].take();
        ensure!(envoy["state"] == state && run.code == i32::from(state != "Synced"), "{run}");
        Ok(envoy)
    })
}

#[track_caller]
pub fn held<'a>(envoy: &'a Value, kind: &str, name: &str) -> &'a Value {
    let found = status::items(&envoy["resources"]).find(|held| held["kind"] == kind && held["name"] == name);
    found.unwrap_or_else(|| panic!("no {kind} {name} in {envoy:#}"))
}

#[test]
fn tenants_on_one_address_get_only_free_ports_and_an_import_there_admits_only_its_importer() {
    let (pod, mut edge) = (Pod::start("clash"), ExternalProxy::new("clash", "hub-api"));
    let address = edge.address(Family::V4);
    let [first, second] = ["clash-a", "clash-b"].map(|label| Stage::serving(ScratchTenant::new(label, edge.users())));
    let taken = lab::on_host("hub-api", || TcpListener::bind((address, 8088))).unwrap();
    edge.start();
    let web = first.agent.put(model::balancer("web", [pod.tcp(80)]));
    assert_eq!(first.agent.address(&web), address);

    let rival = second.agent.put(model::balancer("rival", [pod.http(80)]));
    assert_says(&second.lacks(&rival, "Ready", "AddressUnavailable"), "shareBetweenTenants");
    edge.edit(json!({ "external": { "shareBetweenTenants": true } })).unwrap();
    assert_says(&second.lacks(&rival, "Ready", "PortUnavailable"), "another tenant has port 80/TCP");
    let neighbour = second.agent.put(model::balancer("neighbour", [pod.tcp(81)]));
    assert_eq!(second.agent.address(&neighbour), address);
    [80, 81].into_iter().for_each(|port| answers(Probe::to(address, port)));

    let clash = first.agent.put(model::balancer("clash", [pod.tcp(taken.local_addr().unwrap().port())]));
    assert_says(&first.lacks(&clash, "Ready", "PortUnavailable"), "Address already in use");
    let envoy = await_state(&[edge.name()], "Rejected");
    let listener = held(&envoy, "Listener", &format!("{}/{clash}/8088/TCP", first.tenant.name()));
    assert_says(listener["rejection"].as_str().unwrap(), "Address already in use");

    first.agent.delete(&clash);
    await_state(&[edge.name()], "Synced");
    second.agent.delete(&rival);
    first.agent.delete(&web);
    falls_silent(Probe::to(address, 80));

    second.edit(json!({ "peers": [first.tenant.name(), "hub"] }));
    first.edit(json!({ "egressCIDRs": [IpNet::from(plan::address("client", Family::V4))] }));
    second.agent.put(model::export("auth", [pod.tcp(80)]));
    first.agent.put(import(Audience::Importer, second.tenant.name()));
    answers(Probe::to(address, 80));
    Probe::to(address, 80).via("hub-1").tcp().unwrap_err();
    answers(Probe::to(address, 81).via("hub-1"));
    let to_hub = second.agent.put(import(Audience::Management, ""));
    assert_says(&second.lacks(&to_hub, "Accepted", "ExternalProxy"), "no pods");

    for (spec, words) in [
        (json!({ "external": null }), "cannot be added or removed"),
        (json!({ "replicas": 3 }), "has no pods"),
        (json!({ "external": { "addresses": [] } }), "addresses"),
        (json!({ "external": { "addresses": ["192.0.2.0/24"] } }), "addresses"),
    ] {
        assert_says(&format!("{:#}", edge.edit(spec).unwrap_err()), words);
    }
}

#[test]
fn proxy_config_shows_a_pods_envoy_and_is_closed_to_the_network() {
    let pod = Pod::start("inventory");
    let stage = Stage::serving(ScratchTenant::new("inventory", json!({})));
    let (name, _) = stage.serve("web", &pod);
    let namespace = stage.tenant.namespace();
    let envoy = await_state(&["default", "--namespace", &namespace], "Synced");
    assert!(envoys(&namespace, "default").unwrap().iter().any(|pod| envoy["name"] == status::name(pod)), "{envoy}");
    let endpoints = held(&envoy, "Endpoints", &format!("{}/{name}/80/TCP", stage.tenant.name()));
    assert_says(endpoints["summary"][0].as_str().unwrap(), &Pod::node().to_string());

    let hub = Cluster::Hub.objects("Pod").within(SYSTEM).get(envoy["hub"].as_str().unwrap()).unwrap();
    let address = hub["status"]["podIP"].as_str().context("the hub has no address").unwrap().parse().unwrap();
    let open = |port| lab::on_host("hub-1", || Probe::to(address, port).connect().is_ok());
    assert_eq!([open(8081), open(8082)], [true, false]);

    let run = Cluster::Hub.fairlead(&["proxy", "bootstrap", "default", "--namespace", &namespace]);
    assert!(run.code == 2 && run.stderr.contains("runs as pods"), "{run}");
}
