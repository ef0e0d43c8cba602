//! A Tenant that 0.1.0 stored keeps what it uses, once, and nothing that Envoy gets changes meanwhile.

use fairlead_api::{Kept, names};
use serde_json::json;

use super::*;
use crate::cache::ByTunnel;
use crate::state::tests::own;
use crate::state::tests::rig::{namespace, nodes, tenant};
use crate::state::tests::writes::bridge;

const NODES: usize = 300;

fn announced(addresses: &[String]) -> Stored {
    let mut set = nodes("west", &addresses.iter().map(String::as_str).collect::<Vec<_>>());
    set.2["spec"]["healthPort"] = json!(9_879);
    set
}

fn spec(more: Value) -> Value {
    let mut spec = json!({"topology": "Global", "addressPool": "pool", "nodeSubset": 0});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    spec
}

/// A Tenant as 0.1.0 stored it.
fn old(name: &str, spec: Value) -> Stored {
    let mut applied = spec.clone();
    applied["proxy"] = json!("shared");
    let object = json!({"metadata": {"finalizers": [names::TEARDOWN]}, "spec": spec, "status": {"applied": applied}});
    connected(("Tenant", Key::cluster(name), object))
}

/// A hub that serves `west` as 0.1.0 did: at all of its nodes, and at ports outside the default range.
fn serving() -> Leader {
    let open = spec(json!({"nodePorts": {"first": 1_024, "last": 65_535}}));
    let mut dns = service("west", "dns", own(30_000));
    dns.2["spec"]["listeners"][0]["protocol"] = json!("UDP");
    let objects = [pool(), tenant("west", open), namespace("west"), announced(&scattered(NODES as u32))];
    let balancers = [service("west", "web", own(20_000)), service("west", "ssh", own(22)), dns];
    let mut hub = Leader::with(objects.into_iter().chain(balancers).chain(bridge("10.1.0.1")));
    hub.settle();
    hub
}

/// Starts a new hub that finds `tenants`, and requires that it serves in each round what `before` did.
#[track_caller]
fn upgrade(mut before: Leader, tenants: impl IntoIterator<Item = Stored>) -> Leader {
    let served = before.served();
    tenants.into_iter().for_each(|tenant| before.put(tenant));
    let mut hub = before.successor();
    for round in 0..8 {
        hub.round();
        assert!(hub.served() == served, "Envoy gets something else in round {round}");
    }
    hub
}

fn kept(hub: &Leader, tenant: &str) -> Kept {
    serde_json::from_value(hub.get("Tenant", tenant)["status"]["kept"].clone()).unwrap()
}

/// Requires that neither a further node nor a further port gets traffic.
#[track_caller]
fn assert_admits_nothing_new(hub: &mut Leader) {
    let served = hub.served();
    hub.put(announced(&[scattered(NODES as u32), vec!["203.0.113.1".to_owned()]].concat()));
    hub.settle();
    assert_eq!(refused(hub, "west"), ["203.0.113.1 NoBackendCIDRs"]);
    assert!(hub.served() == served);
    hub.put(service("west", "web", own(20_001)));
    hub.settle();
    assert!(hub.served() != served);
    assert_eq!(kept(hub, "west").node_ports, [20_000]);
    hub.put(service("west", "web", own(20_000)));
    hub.put(announced(&scattered(NODES as u32)));
    hub.settle();
    assert!(hub.served() == served);
}

#[test]
fn a_tenant_keeps_its_nodes_and_unprivileged_ports_whether_running_paused_or_restored() {
    let mut restored = old("west", spec(json!({})));
    restored.2["status"] = Value::Null;
    for tenant in [old("west", spec(json!({}))), old("west", spec(json!({"paused": true}))), restored] {
        let mut hub = upgrade(serving(), [tenant]);
        let Kept { nodes, exceptions, node_ports, health_ports } = kept(&hub, "west");
        assert_eq!((nodes.len(), exceptions.len(), node_ports, health_ports), (NODES, 0, vec![20_000], vec![9_879]));
        let said = condition(&hub.get("Tenant", "west")["status"], "Migrated");
        assert!(
            ["True Kept", "198.18.0.1, ", "294 more", "20000", "9879"].iter().all(|it| said.contains(it)),
            "{said}"
        );
        assert_admits_nothing_new(&mut hub);
    }
}

#[test]
fn the_record_outlasts_a_replaced_spec_an_old_leader_and_a_backup_and_is_never_made_again() {
    let losses: [fn(&mut Value); 3] = [
        |tenant| tenant["metadata"] = json!({}),
        |tenant| tenant["status"]["kept"] = Value::Null,
        |tenant| tenant["status"] = Value::Null,
    ];
    let mut hub = upgrade(serving(), [old("west", spec(json!({})))]);
    let record = kept(&hub, "west");
    for lose in losses {
        hub.put(announced(&[scattered(NODES as u32), vec!["203.0.113.1".to_owned()]].concat()));
        hub.settle();
        let mut tenant = hub.get("Tenant", "west").clone();
        lose(&mut tenant);
        hub = upgrade(hub, [("Tenant", Key::cluster("west"), tenant)]);
        assert_eq!(kept(&hub, "west"), record);
        assert_admits_nothing_new(&mut hub);
    }
}

#[test]
fn a_tenant_that_is_made_later_keeps_nothing_even_after_a_restore() {
    let new = ("Tenant", Key::cluster("west"), json!({"spec": {}}));
    let mut hub = Leader::with([new, namespace("west"), nodes("west", &["203.0.113.1"])]);
    for _ in 0..2 {
        hub.settle();
        assert_eq!(
            (refused(&hub, "west"), kept(&hub, "west")),
            (vec!["203.0.113.1 NoBackendCIDRs".into()], Kept::default())
        );
        assert_eq!(condition(&hub.get("Tenant", "west")["status"], "Migrated"), "");
        let mut backup = hub.get("Tenant", "west").clone();
        backup["status"] = Value::Null;
        hub.put(("Tenant", Key::cluster("west"), backup));
    }
}

#[test]
fn the_operators_own_settings_replace_the_record_for_good() {
    let hub = upgrade(serving(), [old("west", spec(json!({})))]);
    let settings = json!({
        "backendCIDRs": approval(&hub, "west"), "nodePorts": {"first": 20_000, "last": 32_767}, "healthPorts": [9_879],
    });
    let mut tenant = hub.get("Tenant", "west").clone();
    tenant["spec"] = spec(settings);
    let mut hub = upgrade(hub, [("Tenant", Key::cluster("west"), tenant)]);
    assert_eq!(kept(&hub, "west"), Kept::default());

    hub.send(("Tenant", Key::cluster("west"), json!({"spec": spec(json!({}))})));
    hub.settle();
    assert_eq!(node_status(&hub, "west")["admitted"], 0);
}

#[test]
fn what_was_refused_stays_refused_and_a_later_wide_network_takes_no_kept_node() {
    let mut hub = Leader::with([
        management_node("192.0.2.9"),
        old("east", spec(json!({}))),
        old("west", spec(json!({}))),
        namespace("east"),
        namespace("west"),
        nodes("east", &["192.0.2.1"]),
        nodes("west", &["192.0.2.1", "192.0.2.2", "192.0.2.9"]),
    ]);
    hub.settle();
    assert_eq!([kept(&hub, "east").nodes, kept(&hub, "west").nodes], [["192.0.2.1"], ["192.0.2.2"]]);

    let newcomer = tenant("a", json!({"backendCIDRs": ["192.0.0.0/16"]}));
    [newcomer, namespace("a"), nodes("a", &["192.0.2.1"])].into_iter().for_each(|object| hub.put(object));
    hub.settle();
    assert_eq!((refused(&hub, "east").len(), refused(&hub, "a")), (0, vec!["192.0.2.1 AnotherTenantsAddress".into()]));
}

#[test]
fn a_kept_address_that_became_another_tenants_node_is_not_taken_back() {
    let claimed_at = |tenant, since: u64| {
        let mut set = nodes(tenant, &["192.0.2.1"]);
        set.2["spec"]["nodes"][0]["addresses"][0]["since"] = json!(since.to_string());
        set
    };
    let mut hub = Leader::with([old("east", spec(json!({}))), namespace("east"), claimed_at("east", 1)]);
    hub.settle();
    let west = tenant("west", json!({"backendCIDRs": ["192.0.2.0/24"]}));
    [nodes("east", &[]), west, namespace("west"), claimed_at("west", 2)].into_iter().for_each(|it| hub.put(it));
    hub.settle();

    hub.put(claimed_at("east", 3));
    hub.settle();
    assert_eq!(refused(&hub, "east"), ["192.0.2.1 AnotherTenantsAddress"]);
    assert_eq!(node_status(&hub, "west")["admitted"], 1);

    hub.put(nodes("west", &[]));
    hub.settle();
    assert_eq!(node_status(&hub, "east")["admitted"], 1);
}

#[test]
fn a_tenant_with_backend_cidrs_keeps_the_management_and_shared_nodes_that_they_opened() {
    let both = || spec(json!({"backendCIDRs": ["192.0.2.0/24"]}));
    let mut hub = Leader::with([
        management_node("192.0.2.9"),
        old("east", both()),
        old("west", both()),
        namespace("east"),
        namespace("west"),
        nodes("east", &["192.0.2.1"]),
        nodes("west", &["192.0.2.1", "192.0.2.2", "192.0.2.9"]),
    ]);
    hub.settle();
    assert_eq!([refused(&hub, "east").len(), refused(&hub, "west").len()], [0, 0]);
    assert_eq!(kept(&hub, "east"), Kept::default());
    assert_eq!(kept(&hub, "west").exceptions, ["192.0.2.1", "192.0.2.9"]);

    hub.put(nodes("east", &["192.0.2.1", "192.0.2.9"]));
    hub.settle();
    assert_eq!(refused(&hub, "east"), ["192.0.2.9 ManagementAddress"]);
}

#[test]
fn a_tenant_stays_on_node_ports_throughout_its_migration_whatever_the_default_is() {
    let mut restored = old("west", spec(json!({})));
    restored.2["status"] = Value::Null;
    for tenant in [old("west", spec(json!({}))), old("west", spec(json!({"paused": true}))), restored] {
        let defaults = config(json!({"tenant": {"transport": "Tunnel"}}));
        let mut hub = Leader::with([defaults, pool(), tenant, namespace("west"), nodes("west", &["203.0.113.1"])]);
        for _ in 0..8 {
            assert_eq!(hub.replica.crds.by_tunnel("west"), ByTunnel { services: false, routes: false });
            hub.round();
        }
        let stored = hub.get("Tenant", "west");
        assert_eq!([&stored["spec"]["transport"], &stored["status"]["applied"]["transport"]], ["NodePort"; 2]);
        assert_eq!(kept(&hub, "west").nodes, ["203.0.113.1"]);
    }
}

#[test]
fn a_transport_that_the_operator_has_chosen_is_not_migrated() {
    let mut hub = Leader::with([old("west", spec(json!({"transport": "Auto"}))), namespace("west")]);
    hub.settle();
    assert_eq!(
        (&hub.get("Tenant", "west")["spec"]["transport"], kept(&hub, "west")),
        (&json!("Auto"), Kept::default())
    );
}
