//! AddressPools and listener ports: edits, exhaustion and families.

use std::time::Duration;

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Family, PATIENCE, ScratchPool, ScratchTenant, consistently, eventually, model, plan};
use fairlead_proto::{Addressing, LoadBalancer};
use ipnet::IpNet;
use serde_json::json;

use super::stage::{Stage, answers, asking, assert_says, host, probe, reports, unwired};
use crate::tenants::stage::falls_silent;

#[test]
fn neither_editing_nor_deleting_a_pool_releases_a_live_address() {
    let pod = Pod::start("pool-edit");
    let pool = ScratchPool::new("pool-edit", &[plan::routed_block(109, Family::V4)]);
    let stage = Stage::serving(ScratchTenant::new("pool-edit", json!({ "addressPool": pool.name() })));
    let (old_name, old) = stage.serve("old", &pod);
    let held = probe(old, 80).timeout(PATIENCE).hold().unwrap();

    let next = plan::routed_block(110, Family::V4);
    pool.edit(json!({ "cidrs": [next] }));
    assert_says(&reports(|| pool.get(), "Ready", true, "AddressesOutside"), &old.to_string());
    assert_eq!(pool.get().unwrap()["status"]["ipv4"], json!({ "used": 1, "free": 254 }));
    let (_, new) = stage.serve("new", &pod);
    assert!(next.contains(&new), "{new}");

    drop(pool);
    reports(|| stage.tenant.get(), "Ready", false, "PoolNotFound");
    stage.lacks(&stage.agent.put(model::balancer("late", [pod.tcp(80)])), "Ready", "PoolNotFound");
    stage.agent.put(model::balancer("old", [pod.tcp(80), pod.tcp(81)]));
    assert_eq!(stage.agent.address(&old_name), old);
    answers(probe(old, 81));
    consistently("both serve", Duration::from_secs(1), || {
        [old, new].into_iter().try_for_each(|address| probe(address, 80).timeout(PATIENCE).tcp().map(drop))
    });
    held.assert_open();
}

#[test]
fn an_address_follows_a_share_key_after_the_tenant_has_lost_its_pool() {
    let [old, new] = [("lost-pool", 0), ("next-pool", 128)].map(|(label, first)| {
        let addresses: Vec<IpNet> = (first..first + 4).map(|number| host(116, number).into()).collect();
        ScratchPool::new(label, &addresses)
    });
    let stage = Stage::dry(ScratchTenant::new("lost-pool", json!({ "addressPool": old.name() })));
    let name = stage.agent.put(unwired("web", &[80]));
    let address = stage.granted(&name);
    let giver = old.name().to_owned();
    let keeps = |share_key: &str| {
        let before = stage.front(&name).unwrap()["metadata"]["name"].take();
        stage.agent.put(asking(unwired("web", &[80]), None, share_key));
        let shown = eventually("another front Service has an address", PATIENCE, || {
            let front = stage.front(&name)?;
            let shown = &front["status"]["loadBalancer"]["ingress"][0]["ip"];
            ensure!(front["metadata"]["name"] != before && shown.is_string(), "{front}");
            Ok(shown.clone())
        });
        assert_eq!((shown, stage.granted(&name)), (json!(address), address), "with the key {share_key:?}");
        assert_eq!(stage.tenant.objects("LoadBalancer").get(&name).unwrap()["status"]["addressPool"], giver);
    };

    stage.edit(json!({ "addressPool": new.name() }));
    keeps("first");
    drop(old);
    keeps("second");
    stage.edit(json!({ "addressPool": "" }));
    keeps("");
}

#[test]
fn another_tenants_request_waits_while_a_load_balancer_is_made_again() {
    let pool = ScratchPool::new("coveted", &[plan::routed_block(117, Family::V4)]);
    let [holder, rival] = ["coveted", "coveting"]
        .map(|label| Stage::dry(ScratchTenant::new(label, json!({ "addressPool": pool.name() }))));
    let web = holder.agent.put(unwired("web", &[80]));
    let address = holder.granted(&web);
    let request = rival.agent.put(asking(unwired("asking", &[80]), Some(address), ""));
    let waits = |words: &str| {
        eventually(&format!("the address {words}"), PATIENCE, || {
            let found = rival.agent.condition(&request, "Ready", false)?;
            ensure!(found.reason == "AddressUnavailable" && found.message.contains(words), "{found:?}");
            Ok(())
        });
    };
    waits("is held by another");

    holder.agent.delete(&web);
    waits("is kept for its last holder");
    holder.agent.put(unwired("web", &[80]));
    assert_eq!(holder.granted(&web), address);
}

#[test]
fn an_exhausted_pool_is_a_condition_that_clears_when_there_is_room() {
    let [only, added] = [0, 1].map(|number| host(111, number));
    let pool = ScratchPool::new("tiny-pool", &[only.into()]);
    let stage = Stage::dry(ScratchTenant::new("tiny-pool", json!({ "addressPool": pool.name() })));
    let first = stage.agent.put(unwired("first", &[80]));
    assert_eq!(stage.granted(&first), only);

    let second = stage.agent.put(unwired("second", &[80]));
    assert_says(&stage.lacks(&second, "Ready", "PoolExhausted"), pool.name());
    reports(|| pool.get(), "Ready", false, "Exhausted");
    stage.agent.delete(&first);
    assert_eq!(stage.granted(&second), only);

    let third = stage.agent.put(unwired("third", &[80]));
    stage.lacks(&third, "Ready", "PoolExhausted");
    // A share key means another front Service, to which the address must pass ahead of the one that waits.
    stage.agent.put(asking(unwired("second", &[80]), None, "pair"));
    assert_eq!(stage.granted(&second), only);
    stage.lacks(&third, "Ready", "PoolExhausted");

    pool.edit(json!({ "cidrs": [IpNet::from(only), IpNet::from(added)] }));
    assert_eq!(stage.granted(&third), added);
    stage.agent.delete(&third);
    reports(|| pool.get(), "Ready", true, "Available");
}

#[test]
fn a_tenant_that_asks_for_twice_the_pool_leaves_another_its_share() {
    let pod = Pod::start("shares");
    let addresses: Vec<IpNet> = (0..8).map(|number| host(118, number).into()).collect();
    let pool = ScratchPool::new("shares", &addresses);
    let tenant = |label| ScratchTenant::new(label, json!({ "addressPool": pool.name() }));
    let (greedy, modest) = (Stage::dry(tenant("greedy")), Stage::serving(tenant("modest")));

    let names: Vec<_> = (0..16).map(|number| greedy.agent.put(unwired(&format!("s{number}"), &[80]))).collect();
    let over_share =
        |name: &&String| greedy.agent.condition(name, "Ready", false).is_ok_and(|it| it.reason == "OverShare");
    eventually("six have an address, and the rest are over the share", PATIENCE, || {
        let granted = names.iter().filter(|name| greedy.first_address(name).is_ok()).count();
        let counts = (granted, names.iter().filter(over_share).count());
        ensure!(counts == (6, 10), "{counts:?}");
        Ok(())
    });
    for name in ["first", "second"] {
        modest.serve(name, &pod);
    }
}

#[test]
fn an_exhausted_port_range_is_a_condition_that_clears_when_there_is_room() {
    let stage = Stage::dry(ScratchTenant::new("few-ports", json!({})));
    stage.edit_proxy(json!({ "listenerPorts": { "first": 20_000, "last": 20_000 }, "drainSeconds": 1 }));
    let gets = |name: &str, listener_port: u16| {
        stage.granted(name);
        assert_eq!(stage.front(name).unwrap()["spec"]["ports"][0]["targetPort"], listener_port);
    };
    let first = stage.agent.put(unwired("first", &[80]));
    gets(&first, 20_000);

    let second = stage.agent.put(unwired("second", &[80]));
    assert_says(&stage.lacks(&second, "Ready", "PortsExhausted"), "listenerPorts");
    stage.agent.delete(&first);
    gets(&second, 20_000);

    let third = stage.agent.put(unwired("third", &[80]));
    stage.lacks(&third, "Ready", "PortsExhausted");
    stage.edit_proxy(json!({ "listenerPorts": { "first": 20_001, "last": 20_001 } }));
    gets(&third, 20_001);
    gets(&second, 20_000);
}

#[test]
fn with_an_ipv4_pool_only_a_load_balancer_that_requires_both_families_fails() {
    let pod = Pod::start("families");
    let blocks = Family::BOTH.map(|family| plan::routed_block(112, family));
    let pool = ScratchPool::new("families", &blocks[..1]);
    let stage = Stage::serving(ScratchTenant::new("families", json!({ "addressPool": pool.name() })));
    let [prefers, requires] = [("prefers", false), ("requires", true)].map(|(name, require_all_families)| {
        let families = vec![fairlead_proto::Family::IPv6.into(), fairlead_proto::Family::IPv4.into()];
        let addressing = Some(Addressing { families, require_all_families, ..Addressing::default() });
        stage.agent.put(LoadBalancer { addressing, ..model::balancer(name, [pod.tcp(80)]) })
    });

    let address = stage.agent.address(&prefers);
    assert!(blocks[0].contains(&address), "{address}");
    answers(probe(address, 80));
    assert_says(&stage.lacks(&requires, "Ready", "FamilyUnavailable"), "has no IPv6 addresses");
    assert_eq!(stage.agent.status(&requires).unwrap().addresses, [] as [String; 0]);

    pool.edit(json!({ "cidrs": blocks }));
    for name in [&prefers, &requires] {
        let addresses = eventually("it has both families", PATIENCE, || {
            let addresses = stage.agent.status(name)?.addresses;
            ensure!(addresses.len() == 2, "{addresses:?}");
            Ok(addresses)
        });
        addresses.iter().for_each(|address| answers(probe(address.parse().unwrap(), 80)));
    }
    assert_eq!(stage.agent.status(&prefers).unwrap().addresses[1], address.to_string());
}

#[test]
fn a_load_balancer_chooses_among_the_tenants_pools_and_moves_with_its_choice() {
    let (pod, inner) =
        (model::Pod::start("pool-choice"), ScratchPool::new("inner", &[plan::routed_block(122, Family::V4)]));
    let stage = Stage::serving(ScratchTenant::new("pool-choice", json!({})));
    let (name, public) = stage.serve("web", &pod);
    let choosing = |name: &str| {
        let mut balancer = model::balancer(name, [pod.tcp(80)]);
        balancer.addressing.as_mut().unwrap().pool = inner.name().into();
        stage.agent.put(balancer)
    };
    let new = choosing("db");
    assert_says(&stage.lacks(&new, "Accepted", "PoolNotAllowed"), "addressPools");
    stage.first_address(&new).expect_err("the default pool gives it none");

    stage.edit(json!({ "addressPools": [inner.name()] }));
    choosing("web");
    for name in [new, name] {
        let address = eventually("it has an address of its pool", PATIENCE, || {
            Some(stage.first_address(&name)?).filter(|address| inner.contains(*address)).context("it has another")
        });
        answers(probe(address, 80));
    }
    falls_silent(probe(public, 80));
}
