//! AddressPools and listener ports: edits, exhaustion and families.

use std::{net::IpAddr, time::Duration};

use anyhow::ensure;
use fairlead_e2e::{
    Family, PATIENCE, ScratchPool, ScratchTenant, consistently, eventually,
    model::{self, Pod},
    plan,
};
use fairlead_proto::{Addressing, LoadBalancer};
use ipnet::IpNet;
use serde_json::json;

use super::stage::{Stage, answers, assert_says, probe, reports, unwired};

fn host(block: u8, number: usize) -> IpAddr {
    plan::routed_block(block, Family::V4).hosts().nth(number).unwrap()
}

#[test]
fn neither_editing_nor_deleting_a_pool_releases_a_live_address() {
    let pod = Pod::start("pool-edit");
    let pool = ScratchPool::new("pool-edit", &[plan::routed_block(109, Family::V4)]);
    let stage = Stage::serving(ScratchTenant::new("pool-edit", json!({ "addressPool": pool.name() })));
    let (old_name, old) = stage.serve("old", &pod);
    let held = probe(old, 80).timeout(PATIENCE).hold().unwrap();

    let next = plan::routed_block(110, Family::V4);
    pool.edit(json!({ "cidrs": [next] }));
    reports(|| pool.get(), "Ready", true, "Available");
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
    let mut sharing = unwired("second", &[80]);
    sharing.addressing.as_mut().unwrap().share_key = "pair".into();
    stage.agent.put(sharing);
    assert_eq!(stage.granted(&second), only);
    stage.lacks(&third, "Ready", "PoolExhausted");

    pool.edit(json!({ "cidrs": [IpNet::from(only), IpNet::from(added)] }));
    assert_eq!(stage.granted(&third), added);
    stage.agent.delete(&third);
    reports(|| pool.get(), "Ready", true, "Available");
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
