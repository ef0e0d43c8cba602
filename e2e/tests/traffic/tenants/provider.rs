//! Addresses from the management cluster's own provider, whose part the tests play.

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Family, PATIENCE, Probe, ScratchPool, ScratchTenant, eventually, model, plan, status};
use fairlead_proto::{Addressing, LoadBalancer};
use serde_json::{Value, json};

use super::stage::{Stage, answers, asking, assert_says, host, probe, unwired};

fn front(stage: &Stage, name: &str) -> Value {
    eventually("the front Service exists", PATIENCE, || stage.front(name))
}

pub fn provide(stage: &Stage, name: &str, ingress: Value) {
    let status = json!({ "loadBalancer": { "ingress": [ingress] } });
    stage.tenant.objects("Service").patch_status(status::name(&front(stage, name)), status).unwrap();
}

fn shows(stage: &Stage, name: &str, address: &str) {
    eventually(&format!("{name} shows {address}"), PATIENCE, || {
        let status = stage.agent.status(name)?;
        ensure!(status.addresses == [address], "{status:?}");
        Ok(())
    });
}

#[test]
fn a_provider_gives_addresses_and_hostnames_also_requested_and_shared_ones() {
    let pod = Pod::start("provider");
    let stage = Stage::serving(ScratchTenant::new("provider", json!({ "addressPool": "" })));

    let plain = stage.agent.put(model::balancer("plain", [pod.tcp(80), pod.udp(53)]));
    assert_says(&stage.lacks(&plain, "Ready", "WaitingForProvider"), "addressPool");
    let spec = &front(&stage, &plain)["spec"];
    assert_eq!(spec["loadBalancerClass"], Value::Null);
    provide(&stage, &plain, json!({ "ip": host(103, 0) }));
    assert_eq!(stage.agent.address(&plain), host(103, 0));
    answers(probe(host(103, 0), 80));
    eventually("UDP is answered", PATIENCE, || probe(host(103, 0), 53).udp());

    let named = stage.agent.put(model::balancer("named", [pod.tcp(80)]));
    provide(&stage, &named, json!({ "hostname": "named.example.com" }));
    shows(&stage, &named, "named.example.com");
    eventually("a hostname is enough", PATIENCE, || stage.agent.condition(&named, "Ready", true));

    let wish = host(103, 1);
    let picky = stage.agent.put(asking(model::balancer("picky", [pod.tcp(80)]), Some(wish), "pair"));
    assert_says(&stage.lacks(&picky, "Ready", "AddressNotRequestable"), "requestableCIDRs");
    stage.front(&picky).expect_err("the provider is not asked");
    stage.edit(json!({ "requestableCIDRs": [plan::routed_block(103, Family::V4)] }));
    assert_eq!(front(&stage, &picky)["spec"]["loadBalancerIP"], json!(wish));
    provide(&stage, &picky, json!({ "ip": host(103, 2) }));
    assert_says(&stage.lacks(&picky, "Ready", "AddressUnavailable"), "is not what the management cluster's provider");
    provide(&stage, &picky, json!({ "ip": wish }));
    assert_eq!(stage.agent.address(&picky), wish);

    let sharer = stage.agent.put(asking(model::balancer("sharer", [pod.tcp(81)]), None, "pair"));
    assert_eq!(stage.agent.address(&sharer), wish);
    [80, 81].into_iter().for_each(|port| answers(probe(wish, port)));
    let clashing = stage.agent.put(asking(model::balancer("clashing", [pod.tcp(81)]), None, "pair"));
    assert_says(&stage.lacks(&clashing, "Accepted", "ShareConflict"), "scripted/sharer has port 81/TCP");

    let second = stage.agent.put(asking(model::balancer("second", [pod.tcp(80)]), Some(host(103, 0)), ""));
    stage.lacks(&second, "Ready", "AddressUnavailable");
    stage.agent.delete(&plain);
    assert_eq!(front(&stage, &second)["spec"]["loadBalancerIP"], json!(host(103, 0)));

    let node_port = status::node_port(&front(&stage, &named), "TCP", 80).unwrap();
    answers(Probe::to(plan::address("hub-1", Family::V4), node_port));
    stage.edit_proxy(json!({ "providerNodePorts": false }));
    eventually("the front Service has no NodePorts", PATIENCE, || {
        let port = &stage.front(&named)?["spec"]["ports"][0];
        ensure!(port["nodePort"].is_null(), "{port}");
        Ok(())
    });
}

#[test]
fn a_provider_with_one_family_fails_only_a_load_balancer_that_requires_both() {
    let stage = Stage::dry(ScratchTenant::new("one-family", json!({ "addressPool": "" })));
    let both = |name: &str, require_all_families: bool, policy: &str, address: IpAddr| {
        let families = vec![fairlead_proto::Family::IPv4.into(), fairlead_proto::Family::IPv6.into()];
        let addressing = Some(Addressing { families, require_all_families, ..Addressing::default() });
        let name = stage.agent.put(LoadBalancer { addressing, ..unwired(name, &[80]) });
        assert_eq!(front(&stage, &name)["spec"]["ipFamilyPolicy"], policy);
        provide(&stage, &name, json!({ "ip": address }));
        shows(&stage, &name, &address.to_string());
        name
    };
    let reason = |name: &str| stage.agent.condition(name, "Ready", false).unwrap().reason;
    // No Envoy of this tenant runs, which is the next thing on the path.
    assert_says(&reason(&both("prefers", false, "PreferDualStack", host(115, 10))), "Proxy");
    let requires = both("requires", true, "RequireDualStack", host(115, 11));
    assert_says(&stage.lacks(&requires, "Ready", "FamilyUnavailable"), "provider gave no IPv6 address");

    provide(&stage, &requires, json!({ "hostname": "both.example.com" }));
    shows(&stage, &requires, "both.example.com");
    assert_says(&reason(&requires), "Proxy");
}

#[test]
fn the_provider_is_never_asked_for_a_management_nodes_address() {
    let stage =
        Stage::dry(ScratchTenant::new("node-wish", json!({ "addressPool": "", "requestableCIDRs": ["0.0.0.0/0"] })));
    let name = stage.agent.put(unwired("web", &[80]));
    provide(&stage, &name, json!({ "ip": host(115, 0) }));
    stage.granted(&name);

    stage.agent.put(asking(unwired("web", &[80]), Some(plan::address("hub-2", Family::V4)), ""));
    assert_says(&stage.lacks(&name, "Ready", "AddressUnavailable"), "a node");
    assert_eq!(front(&stage, &name)["spec"]["loadBalancerIP"], Value::Null);
}

#[test]
fn an_internal_load_balancer_gets_an_address_only_from_a_provider_that_sees_its_annotation() {
    let key = "networking.gke.io/load-balancer-type";
    let stage = Stage::dry(ScratchTenant::new("internal", json!({ "annotations": { "allow": [key] } })));
    let annotations = [(key.to_owned(), "Internal".to_owned())].into();
    let name = stage.agent.put(LoadBalancer { annotations, ..unwired("db", &[5432]) });
    assert_says(&stage.lacks(&name, "Accepted", "InternalUnavailable"), key);
    stage.first_address(&name).expect_err("a pool's address is not internal");

    stage.edit(json!({ "addressPool": "" }));
    assert_eq!(front(&stage, &name)["metadata"]["annotations"][key], "Internal");
    assert_eq!(stage.tenant.objects("LoadBalancer").get(&name).unwrap()["status"]["exposure"], "Internal");
}

#[test]
fn a_new_class_or_pool_affects_only_new_load_balancers() {
    let pools = [("first-pool", 105), ("second-pool", 106)]
        .map(|(label, block)| ScratchPool::new(label, &[plan::routed_block(block, Family::V4)]));
    let stage = Stage::dry(ScratchTenant::new("sources", json!({ "loadBalancerClass": "example.com/old" })));
    let provided = |name: &str, class: &str, address: IpAddr| {
        let name = stage.agent.put(unwired(name, &[80]));
        assert_eq!(front(&stage, &name)["spec"]["loadBalancerClass"], class);
        provide(&stage, &name, json!({ "ip": address }));
        assert_eq!(stage.granted(&name), address);
        (front(&stage, &name), name, address)
    };
    let pooled = |name: &str, pool: &ScratchPool| {
        stage.edit(json!({ "addressPool": pool.name() }));
        let name = stage.agent.put(unwired(name, &[80]));
        let address = stage.granted(&name);
        assert!(pool.contains(address), "{address} is not in {}", pool.name());
        (front(&stage, &name), name, address)
    };

    let mut made = vec![provided("old-class", "example.com/old", host(104, 0))];
    stage.edit(json!({ "loadBalancerClass": "example.com/new" }));
    made.push(provided("new-class", "example.com/new", host(104, 1)));
    made.extend([pooled("first-pool", &pools[0]), pooled("second-pool", &pools[1])]);

    // A provider that restarts may clear the status for a while.
    let (_, forgotten, address) = &made[0];
    let cleared = json!({ "loadBalancer": { "ingress": null } });
    stage.tenant.objects("Service").patch_status(status::name(&made[0].0), cleared).unwrap();
    stage.lacks(forgotten, "Ready", "WaitingForProvider");
    provide(&stage, forgotten, json!({ "ip": address }));
    shows(&stage, forgotten, &address.to_string());

    stage.edit(json!({ "addressPool": null }));
    made.push(provided("no-pool", "example.com/new", host(104, 2)));

    for (before, name, address) in made {
        let after = front(&stage, &name);
        assert_eq!((&after["metadata"]["uid"], &after["spec"]), (&before["metadata"]["uid"], &before["spec"]));
        assert_eq!(stage.first_address(&name).unwrap(), address);
    }
}
