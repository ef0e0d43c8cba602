//! The hub loses Ledgers, a tenant's namespace, part of a pool, or the ability to read an object.

use std::collections::BTreeSet;

use super::*;

/// Each claim that is held, as its value and its owner.
fn held(hub: &Leader) -> BTreeSet<String> {
    let claims = hub.all("Ledger").flat_map(|(_, page)| page["spec"]["claims"].as_array().unwrap());
    claims
        .filter(|claim| claim["releasedAt"].is_null())
        .map(|claim| format!("{} {}", claim["value"], claim["owner"]))
        .collect()
}

/// The Tenant `east`, whose agent has just finished a listing.
fn synced(hub: &Leader, epoch: i64) -> Stored {
    let mut east = pooled("east");
    let since = format!("{:.0}", hub.now());
    east.2["status"]["agent"] = json!({
        "epoch": epoch, "phase": "Synced", "since": since, "replica": "peer", "process": "1", "cluster": "east", "version": "0",
    });
    east
}

#[test]
fn without_its_ledgers_each_replica_serves_the_same_and_the_leader_writes_them_again() {
    let sharing = |name, ports| {
        let mut service = with_ports(name, ports);
        service.2["spec"]["addressing"]["shareKey"] = json!("key");
        service
    };
    let changes = [
        vec![],
        vec![pool("198.19.0.0/24"), requesting("east/a", "198.17.0.1")],
        vec![gone(pool(""))],
        vec![global("east", json!({"addressPool": "pool", "paused": true}))],
        vec![global("east", json!({"addressPool": "pool", "limits": {"loadBalancers": 1}}))],
        vec![global("east", json!({"addressPool": "pool", "suspended": true}))],
    ];
    for change in changes {
        let mut hub = start([pool("198.18.0.0/24"), pooled("east"), tenant("west", json!({"addressPool": "pool"}))]);
        then(&mut hub, [service("east/gap"), service("west/gap")]);
        then(&mut hub, [service("east/a"), sharing("east/b", 20), sharing("east/clashing", 1), service("west/c")]);
        then(&mut hub, [gone(service("east/gap")), gone(service("west/gap"))]);
        then(&mut hub, change.clone());
        hub.settle();
        let before = (hub.served(), held(&hub));

        hub.delete_all("Ledger");
        for hub in [&mut hub.successor(), &mut hub] {
            hub.update();
            assert_eq!(hub.served(), before.0, "{change:?}");
            let written = hub.rest();
            assert!(written.keys().all(|kind| !kind.starts_with("Service")), "{written:?} after {change:?}");
            assert_eq!((hub.served(), held(hub)), before, "{change:?}");
        }
    }
}

#[test]
fn a_deleted_namespaces_addresses_are_kept_until_its_agent_has_listed_again() {
    for new_leader in [false, true] {
        let mut hub = start([pool("198.18.0.0/30"), pooled("east"), service("east/a"), service("east/b")]);
        let east = synced(&hub, 1);
        then(&mut hub, [east, pooled("west"), service("west/any"), requesting("west/picky", "198.18.0.1")]);
        delete_namespace(&mut hub, "east");
        if new_leader {
            hub = hub.successor();
        }
        let mut listed = nodes("east", &["192.0.2.1"]);
        listed.2["metadata"]["annotations"][fairlead_api::labels::EPOCH] = json!("2");
        hub.put(listed);
        hub.settle();
        assert_eq!(["west/any", "west/picky"].map(|name| outcome(&hub, name)), ["PoolExhausted", "AddressUnavailable"]);

        let east = synced(&hub, 2);
        then(&mut hub, [east, service("east/a")]);
        hub.settle();
        assert_eq!(["east/a", "west/any"].map(|name| outcome(&hub, name)), ["198.18.0.1", "198.18.0.2"]);
    }
}

#[test]
fn a_deleted_namespaces_addresses_go_with_the_tenant() {
    let mut hub = start([pool("198.18.0.1/32"), pooled("east"), service("east/a")]);
    then(&mut hub, [pooled("west"), service("west/b")]);
    delete_namespace(&mut hub, "east");
    let mut deleting = pooled("east");
    deleting.2["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    assert_eq!(outcome(then(&mut hub, [deleting]), "west/b"), "198.18.0.1");
    assert_eq!(hub.get("Tenant", "east")["metadata"]["finalizers"], json!([]));
}

#[test]
fn a_shrunk_pool_counts_the_addresses_that_it_has_dropped() {
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), service("east/a"), service("east/b")]);
    let status = |hub: &Leader| {
        let status = &hub.get("AddressPool", "pool")["status"];
        json!([status["ipv4"], status["outside"], status["conditions"][0]["reason"]])
    };
    assert_eq!(status(then(&mut hub, [pool("198.18.0.2/31")])), json!([{"used": 2, "free": 1}, 1, "AddressesOutside"]));
    assert_eq!(
        status(then(&mut hub, [pool("2001:db8::/126")])),
        json!([{"used": 2, "free": 0}, 2, "AddressesOutside"])
    );
    then(&mut hub, [pool("198.18.0.2/31"), gone(service("east/a"))]);
    assert_eq!(status(&hub), json!([{"used": 1, "free": 1}, null, "Available"]));
}

#[test]
fn what_a_deleted_service_had_is_released_once_an_unreadable_neighbour_is_gone_or_mended() {
    for end in [gone(service("east/odd")), service("east/odd")] {
        let mut hub = start([pool("198.18.0.0/24"), pooled("east"), service("east/a")]);
        hub.spoil("LoadBalancer", "tenant-east/odd", "unknown field");
        hub.put(gone(service("east/a")));
        hub.settle();
        assert!(front(&hub, "east/a").is_some());
        hub.put(end);
        hub.settle();
        assert_eq!(front(&hub, "east/a"), None);
        assert!(held(&hub).iter().all(|claim| claim.contains("odd")), "{:?}", held(&hub));
    }
}

#[test]
fn the_ports_of_a_load_balancer_that_was_never_readable_are_released_when_it_goes() {
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), service("east/a")]);
    hub.put(gone(service("east/a")));
    let mut hub = hub.successor();
    hub.spoil("LoadBalancer", "tenant-east/a", "unknown field");
    hub.settle();
    assert_eq!(held(&hub).len(), 2);
    hub.put(gone(service("east/a")));
    hub.settle();
    assert_eq!(held(&hub), [].into());
}

#[test]
fn a_release_that_waits_for_a_failing_ledger_keeps_no_task_busy() {
    let mut hub = start([pool("198.18.0.0/24"), pooled("east"), service("east/a")]);
    let pages: Vec<_> =
        hub.all("Ledger").map(|(key, _)| fairlead_runtime::ObjectRef::of::<fairlead_api::Ledger>(key)).collect();
    hub.replica.failures.extend(pages.into_iter().map(|page| (page, "no answer".to_owned())));
    hub.put(gone(service("east/a")));
    hub.settle();
    assert_eq!(held(&hub), [].into());
}
