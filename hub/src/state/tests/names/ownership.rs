//! A hostname belongs to one tenant, whatever the hub loses.

use super::super::addresses::delete_namespace;
use super::*;

#[test]
fn the_first_tenant_keeps_every_overlapping_name_through_a_restart_and_without_its_ledger() {
    let cases = [
        ("a.shared.test", "a.shared.test"),
        ("*.a.shared.test", "x.y.a.shared.test"),
        ("x.y.a.shared.test", "*.a.shared.test"),
        ("*.y.a.shared.test", "*.shared.test"),
    ];
    // West comes first, and would lose if the order of names decided.
    for (first, second) in cases {
        let mut hub = hub();
        then(&mut hub, [with_records("west/a", &[first])]);
        then(&mut hub, [asking(with_records("east/a", &[second]), "certificates", &[second])]);
        for loses_ledgers in [false, true] {
            if loses_ledgers {
                hub.delete_all("Ledger");
            }
            hub = hub.successor();
            wait(&mut hub, 2);
            assert_eq!((records(&hub), certificates(&hub)), (vec![format!("{first} A 198.18.0.1")], vec![]));
            assert_eq!(
                [reasons(&hub, "west/a"), reasons(&hub, "east/a")],
                ["Published", "HostnameTaken HostnameTaken"]
            );
            assert!(statuses(&hub, "east/a").all(|status| !status.to_string().contains("west")));
        }
    }
}

#[test]
fn names_that_do_not_overlap_go_to_both() {
    let mut hub = hub();
    then(
        &mut hub,
        [with_records("east/a", &["*.a.shared.test"]), with_records("west/a", &["a.shared.test", "*.ba.shared.test"])],
    );
    assert_eq!(records(&hub).len(), 3);
}

#[test]
fn two_tenants_that_ask_at_once_get_nothing_until_one_gives_up() {
    let mut hub = hub();
    then(&mut hub, ["east/a", "west/a"].map(|name| with_records(name, &["a.shared.test"])));
    assert_eq!(["east/a", "west/a"].map(|name| reasons(&hub, name)), ["HostnameTaken"; 2]);
    assert_eq!(records(&hub), [""; 0]);
    assert_eq!(records(then(&mut hub, [service("east/a")])), ["a.shared.test A 198.18.0.2"]);
}

#[test]
fn a_name_that_is_given_up_stays_with_its_tenant_for_ten_minutes() {
    let mut hub = hub();
    then(&mut hub, [with_records("east/a", &["a.shared.test"])]);
    then(&mut hub, [service("east/a"), with_records("west/a", &["a.shared.test"])]);
    wait(&mut hub, 8);
    assert_eq!(reasons(&hub, "west/a"), "HostnameTaken");
    wait(&mut hub, 3);
    assert_eq!(records(&hub), ["a.shared.test A 198.18.0.2"]);
}

#[test]
fn a_tenant_whose_namespace_is_lost_keeps_its_names_while_its_agent_is_away() {
    let mut hub = hub();
    then(&mut hub, [with_records("east/a", &["a.shared.test"])]);
    let mut away = named("east", json!({"allowedDomains": ["*.shared.test"]}));
    away.2["status"]["agent"]["phase"] = json!("Closed");
    then(&mut hub, [away, with_records("west/a", &["a.shared.test"])]);
    delete_namespace(&mut hub, "east");
    wait(&mut hub, 30);
    assert_eq!((records(&hub).len(), &*reasons(&hub, "west/a")), (0, "HostnameTaken"));
}

#[test]
fn a_name_goes_with_the_right_to_it() {
    let mut hub = hub();
    then(&mut hub, [asking(with_records("east/a", &["a.shared.test"]), "certificates", &["a.shared.test"])]);
    then(&mut hub, [with_records("west/a", &["a.shared.test"])]);
    then(&mut hub, [named("east", json!({}))]);
    assert_eq!((records(&hub), certificates(&hub)), (vec![], vec![]));
    assert_eq!(reasons(&hub, "east/a"), "DomainNotAllowed DomainNotAllowed");
    wait(&mut hub, 3);
    assert_eq!(records(&hub), ["a.shared.test A 198.18.0.2"]);
}

#[test]
fn a_tenants_domain_is_its_own_though_another_may_serve_a_wider_one() {
    let mut hub = hub();
    then(&mut hub, [named("west", json!({"allowedDomains": ["*.test"]}))]);
    then(&mut hub, [with_records("west/a", &["unused.east.test", "east.test", "*.test"])]);
    assert_eq!((records(&hub).len(), &*reasons(&hub, "west/a")), (0, "HostnameTaken HostnameTaken HostnameTaken"));

    then(&mut hub, [named("west", json!({"domain": "sub.east.test"})), with_records("west/a", &["a.sub.east.test"])]);
    assert_eq!((records(&hub).len(), &*reasons(&hub, "west/a")), (0, "HostnameTaken"));
    assert!(tenant_verdict(&hub, "west").starts_with("HostnameTaken: the Tenant east has"));
    assert_eq!(records(then(&mut hub, [with_records("east/a", &["a.sub.east.test"])])).len(), 1);
}

#[test]
fn of_two_stored_claims_the_earlier_counts() {
    let mut hub = hub();
    then(&mut hub, [with_records("east/a", &["a.shared.test"])]);
    let mut ledger = hub.get("Ledger", "system/names.tenant-west").clone();
    let earlier = json!({"hostname": "a.shared.test", "purpose": "Record", "since": "2020-01-01T00:00:00Z"});
    ledger["spec"]["names"].as_array_mut().unwrap().push(earlier);
    then(
        &mut hub,
        [("Ledger", Key::parse("system/names.tenant-west"), ledger), with_records("west/a", &["a.shared.test"])],
    );
    assert_eq!(
        (records(&hub), &*reasons(&hub, "east/a")),
        (vec!["a.shared.test A 198.18.0.2".into()], "HostnameTaken")
    );
}

#[test]
fn a_restored_hub_gives_out_no_name_until_its_agents_have_reported() {
    let mut hub = hub();
    then(&mut hub, [service("west/a")]);
    let mut restored = hub.get("Tenant", "east").clone();
    restored["status"]["restoredAt"] = json!(format!("{:.0}", hub.now()));
    hub.put(("Tenant", Key::cluster("east"), restored));
    hub.put(with_records("west/a", &["a.shared.test"]));
    hub.update();
    // Only these tasks run, since the Tenant's own would find that it has no agent to wait for.
    let claims = |hub: &mut Leader| {
        hub.replica.reconcile(&crate::controllers::Task::NameClaims(home("west").into()), jiff::Timestamp::UNIX_EPOCH)
    };
    assert_eq!(claims(&mut hub).len(), 0);
    hub.put(named("east", json!({})));
    hub.update();
    assert_eq!(claims(&mut hub).len(), 1);
}
