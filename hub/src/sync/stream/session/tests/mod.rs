mod clones;
mod harness;
mod kinds;
mod properties;

use fairlead_api::{labels, names};
use fairlead_proto::agent_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{AgentMessage, Backend, Family, Inventory, Listener, NodePort, backend, hub_message, limits};
use fairlead_runtime::Event;
use fairlead_runtime::conditions::Verdict;
use tonic::Code;

use self::harness::{Harness, author, balancer, delete, inventory, item, key, nodes, offer};
use super::*;
use crate::credentials::fixture;
use crate::credentials::fixture::{CLUSTER, NAMESPACE};

fn put(put: &Put) -> Body {
    Body::Put(put.clone())
}

/// Gives a load balancer a status, as the leader would.
fn decide(harness: &mut Harness, put: &Put, address: &str, generation: i64) {
    let mut record = harness.crds.balancers.get(&key(put)).unwrap().value.clone();
    record.status.addresses = vec![address.to_owned()];
    record.status.conditions = vec![Verdict::yes(fairlead_proto::Reason::Serving, "").condition(
        names::READY,
        &[],
        Some(generation),
        harness.now,
    )];
    fixture::put(&mut harness.crds.balancers, &key(put), record);
    harness.session.mark(&item(put));
}

#[test]
fn only_what_differs_is_asked_for_and_synced_means_stored() {
    let (same, changed, new) = (balancer("same", 80), balancer("changed", 81), balancer("new", 80));
    let mut harness =
        Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &same), (&author(CLUSTER, 1), &balancer("changed", 80))]);
    harness.list(&Kind::ALL, &[&same, &changed, &new]);
    assert_eq!(harness.heard(), ["Want 2"]);
    harness.send(put(&changed));
    assert!(!harness.session.is_synced());
    harness.send(put(&new));
    assert!(harness.session.is_synced() && harness.writes.len() == 2 && harness.heard().is_empty());
    let received = |put| harness.crds.balancers.get(&key(put)).unwrap().received.as_second();
    assert_eq!((received(&changed), received(&new)), (1_000, 2_000));
}

#[test]
fn a_deletion_needs_a_complete_inventory_and_a_fence_begun_after_the_version_was_seen() {
    let stale = balancer("stale", 80);
    let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &stale)]);
    harness.send(inventory(Kind::NodeSet, &[], true));
    harness.send(inventory(Kind::LoadBalancer, &[], false));
    assert!(harness.has(&stale));

    harness.receive(inventory(Kind::LoadBalancer, &[], true)).unwrap();
    harness.review();
    assert!(!harness.write() && harness.session.begin_fence());
    decide(&mut harness, &stale, "192.0.2.1", 1);
    harness.session.pass_fence();
    assert!(!harness.write(), "this version came after the fence began");
    harness.settle();
    assert!(!harness.has(&stale));
}

#[test]
fn an_object_that_the_agent_cannot_read_or_sends_broken_keeps_its_stored_version() {
    let (unreadable, broken) = (balancer("unreadable", 80), balancer("broken", 80));
    let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &unreadable), (&author(CLUSTER, 1), &broken)]);
    harness.send(inventory(Kind::LoadBalancer, &[&Put { digest: Vec::new(), ..unreadable.clone() }, &broken], true));
    harness.send(put(&balancer("broken", 0)));
    harness.send(put(&Put { digest: vec![7; 16], ..broken.clone() }));
    harness.send(put(&Put { name: broken.name.clone(), ..balancer("other", 80) }));
    let kept = harness.said.iter().map(|body| match body {
        hub_message::Body::Status(status) => status.kept.clone(),
        hub_message::Body::Refusal(refusal) => refusal.kept.clone(),
        _ => None,
    });
    let kept: Vec<_> = kept.map(|kept| kept.unwrap().load_balancer.map(Object::LoadBalancer)).collect();
    assert_eq!(kept, [&unreadable, &broken, &broken, &broken].map(|put| put.object.clone()));
    assert_eq!(harness.heard()[1..], ["Invalid", "Unsupported", "Invalid"]);
    assert!(harness.writes.is_empty());
}

#[test]
fn what_somebody_else_deletes_or_spoils_is_asked_for_again() {
    let (web, mut harness) = (balancer("web", 80), Harness::new(CLUSTER, &[]));
    harness.send(put(&web));
    for event in [Event::Gone(key(&web)), Event::Unreadable(key(&web), Revision::default(), "edited".into())] {
        harness.crds.balancers.apply(event);
        harness.session.mark(&item(&web));
        harness.settle();
        assert_eq!(harness.heard(), ["Want 1"]);
        harness.send(put(&web));
        assert!(harness.has(&web));
    }
}

#[test]
fn what_a_later_epoch_wrote_is_neither_overwritten_nor_deleted() {
    let (web, later) = (balancer("web", 80), author(CLUSTER, 11));
    let mut harness = Harness::new(CLUSTER, &[(&later, &web), (&later, &balancer("unlisted", 80))]);
    harness.send(inventory(Kind::LoadBalancer, &[&web], true));
    harness.send(put(&balancer("web", 81)));
    assert!(harness.writes.is_empty() && harness.heard() == ["Superseded"]);
}

#[test]
fn a_rebuilt_cluster_takes_over_what_it_announces_and_deletes_the_rest_only_once_confirmed() {
    let (old, kept, left, old_nodes) =
        (author("old", 1), balancer("kept", 80), balancer("left", 80), nodes("old", &[]));
    let mut harness = Harness::new("new", &[(&old, &kept), (&old, &left), (&old, &old_nodes)]);
    harness.send(inventory(Kind::NodeSet, &[], true));
    harness.send(inventory(Kind::LoadBalancer, &[&kept], true));
    assert_eq!(harness.heard(), ["Want 1"]);
    harness.send(put(&kept));
    harness.send(delete(&left));
    assert!(harness.has(&left) && harness.has(&old_nodes));

    let confirmation = [(labels::CONFIRM_CLUSTER.to_owned(), "new".to_owned())].into();
    fixture::edit_tenant(&mut harness.crds, |tenant| tenant.metadata.annotations = Some(confirmation));
    harness.settle();
    assert!(harness.has(&kept) && !harness.has(&left) && !harness.has(&old_nodes));
}

#[test]
fn a_rebuilt_cluster_takes_nothing_over_before_its_nodes_are_stored() {
    let (old, web, set) = (author("old", 1), balancer("web", 81), nodes("new", &["192.0.2.2"]));
    let mut harness = Harness::new("new", &[(&old, &balancer("web", 80)), (&old, &nodes("old", &["192.0.2.1"]))]);
    harness.list(&Kind::ALL, &[&set, &web]);
    harness.send(put(&web));
    assert!(harness.writes.is_empty());
    harness.send(put(&set));
    assert!(harness.has(&set) && harness.has(&web));
}

#[test]
fn a_pause_freezes_everything_and_resuming_catches_up() {
    let (gone, new) = (balancer("gone", 80), balancer("new", 80));
    let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &gone)]);
    fixture::edit_tenant(&mut harness.crds, |tenant| tenant.spec.paused = true);
    harness.send(delete(&gone));
    harness.send(put(&new));
    assert!(harness.writes.is_empty() && harness.heard() == ["Paused"]);

    fixture::edit_tenant(&mut harness.crds, |tenant| tenant.spec.paused = false);
    harness.settle();
    assert_eq!(harness.heard(), ["Want 1"]);
    harness.send(put(&new));
    assert!(harness.has(&new) && !harness.has(&gone));
}

#[test]
fn a_status_is_sent_once_it_is_current_and_only_its_latest_change() {
    let (web, mut harness) = (balancer("web", 80), Harness::new(CLUSTER, &[]));
    harness.send(put(&web));
    decide(&mut harness, &web, "192.0.2.1", 0);
    harness.settle();
    assert!(harness.heard().is_empty(), "that was about an earlier generation");
    for address in ["192.0.2.2", "192.0.2.3"] {
        decide(&mut harness, &web, address, 1);
        harness.review();
    }
    harness.settle();
    decide(&mut harness, &web, "192.0.2.3", 1);
    harness.settle();
    assert_eq!(harness.heard(), ["Status 192.0.2.3"]);

    harness.send(put(&balancer("web", 0)));
    harness.send(put(&web));
    assert_eq!(harness.heard(), ["Invalid", "Status 192.0.2.3"]);
}

#[test]
fn a_refused_write_is_reported_once_and_tried_again() {
    let (web, mut harness) = (balancer("web", 80), Harness::new(CLUSTER, &[]));
    harness.receive(put(&web)).unwrap();
    harness.failures.insert(item(&web).target(&NAMESPACE.into()), "exceeded quota".into());
    for _ in 0..3 {
        harness.review();
        harness.listen();
        assert!(harness.session.next_write(&harness.crds, harness.now).is_some());
        harness.session.mark(&item(&web));
    }
    assert_eq!(harness.heard(), ["NotStored"]);
    harness.settle();
    assert!(harness.has(&web));
}

#[test]
fn the_hub_dates_node_addresses_and_keeps_only_real_shown_addresses() {
    let mut harness = Harness::new("new", &[(&author("old", 1), &nodes("old", &["2001:db8::1"]))]);
    let (set, web) = (nodes("new", &["2001:DB8::1", "192.0.2.2"]), balancer("web", 80));
    harness.send(put(&set));
    harness.send(put(&Put { shown_addresses: vec!["lb.example".into(), "192.0.2.9".into()], ..web.clone() }));
    let stored = &harness.crds.node_sets.get(&key(&set)).unwrap().spec.nodes;
    assert_eq!([stored[0].addresses[0].since, stored[1].addresses[0].since], [1_000_000, 2_000_000]);
    assert_eq!(format!("{:?}", harness.crds.balancers.get(&key(&web)).unwrap().shown_addresses), "[192.0.2.9]");
}

#[test]
fn what_the_hub_does_not_know_ends_the_stream() {
    let mut harness = Harness::new(CLUSTER, &[]);
    let unknown = [
        None,
        Some(Body::Inventory(Inventory { kind: 9, ..Default::default() })),
        Some(Body::Put(Put { object: None, ..balancer("web", 80) })),
    ];
    for body in unknown {
        let refusal = harness.session.receive(AgentMessage { body }, harness.now).unwrap_err();
        assert_eq!(refusal.code(), Code::FailedPrecondition);
    }
}

#[test]
fn what_does_not_fit_in_memory_is_asked_for_again() {
    let Some(Object::LoadBalancer(mut large)) = balancer("web", 80).object else { unreachable!() };
    large.annotations.insert("note".into(), "x".repeat(32_000));
    let named = |index| {
        large.origin.as_mut().unwrap().name = format!("web-{index}");
        offer(large.clone())
    };
    let (puts, mut harness) = ((0..530).map(named).collect::<Vec<_>>(), Harness::new(CLUSTER, &[]));
    puts.iter().for_each(|one| harness.receive(put(one)).unwrap());
    assert!(harness.session.pending_bytes <= PENDING_BYTES);
    harness.settle();
    let missing = puts.iter().filter(|one| !harness.has(one)).count();
    assert!(missing > 0 && harness.session.pending_bytes == 0);
    assert_eq!(harness.heard(), [format!("Want {missing}")]);
}

#[test]
fn the_limit_counts_what_is_stored_and_one_change_there_is_one_write() {
    let (first, extra) = (balancer("first", 80), balancer("extra", 80));
    let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &first)]);
    let record = harness.crds.balancers.get(&key(&first)).unwrap().value.clone();
    for index in 1..limits::LOAD_BALANCERS {
        fixture::put(&mut harness.crds.balancers, &key(&first).sibling(format!("n{index}")), record.clone());
    }
    harness.session = Session::new(author(CLUSTER, 10), Recognition::Pending, &harness.crds);
    harness.send(put(&extra));
    harness.send(put(&balancer("first", 81)));
    assert!(harness.heard() == ["LimitExceeded"] && harness.writes.len() == 1);
    harness.send(delete(&first));
    assert_eq!(harness.heard(), ["Want 1"]);
}

#[test]
fn a_small_message_that_would_render_too_many_endpoints_is_refused() {
    let Some(Object::LoadBalancer(mut spec)) = balancer("wide", 80).object else { unreachable!() };
    let target = NodePort {
        port: 1,
        families: vec![Family::IPv4.into()],
        health_check_port: 1,
        placement: None,
        no_pods: false,
    };
    spec.listeners[0].backends =
        vec![Backend { weight: 1, priority: 0, target: Some(backend::Target::NodePort(target)) }];
    spec.listeners = (1..=500).map(|port| Listener { port, ..spec.listeners[0].clone() }).collect();
    let mut harness = Harness::new(CLUSTER, &[]);
    harness.send(put(&offer(spec)));
    harness.send(put(&balancer("small", 80)));
    assert!(harness.heard() == ["LimitExceeded"] && harness.writes.len() == 1);
}

#[test]
fn a_load_balancer_from_a_backup_is_fetched_once_for_the_addresses_that_its_origin_shows() {
    let restored = Put { shown_addresses: vec!["192.0.2.7".into()], ..balancer("web", 80) };
    let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &balancer("web", 80))]);
    let mut record = harness.crds.balancers.get(&key(&restored)).unwrap().value.clone();
    record.status = Default::default();
    fixture::put(&mut harness.crds.balancers, &key(&restored), record);
    harness.send(inventory(Kind::LoadBalancer, &[&restored], true));
    assert_eq!(harness.heard(), ["Want 1"]);
    harness.send(put(&restored));
    assert_eq!(harness.crds.balancers.get(&key(&restored)).unwrap().shown_addresses.len(), 1);
    assert!(harness.heard().is_empty() && harness.writes.len() == 1);
}

#[test]
fn one_object_takes_the_same_reviews_and_writes_among_thousands_as_among_ten() {
    let work = |neighbours: u32| {
        let (earlier, new) = (author(CLUSTER, 9), balancer("new", 80));
        let old: Vec<_> = (0..neighbours).map(|number| balancer(&format!("old-{number}"), 80)).collect();
        let mut harness = Harness::new(CLUSTER, &old.iter().map(|put| (&earlier, put)).collect::<Vec<_>>());
        for chunk in old.chunks(limits::CHUNK_ENTRIES) {
            harness.send(inventory(Kind::LoadBalancer, &Vec::from_iter(chunk), false));
        }
        harness.list(&Kind::ALL, &[]);
        assert!(harness.session.is_synced() && harness.writes.is_empty());
        let before = harness.session.marked.joined();
        [put(&new), put(&balancer("new", 81)), delete(&new)].into_iter().for_each(|message| harness.send(message));
        (harness.writes.len(), harness.session.marked.joined() - before)
    };
    let few = work(10);
    assert_eq!((few.0, work(2_000)), (3, few));
}
