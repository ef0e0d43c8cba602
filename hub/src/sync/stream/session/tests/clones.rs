//! A cluster with the tenant's credentials connects, and may be the original or a clone.

use fairlead_api::{RefusedAddress, labels};
use fairlead_proto::NodeSet;

use super::*;

const OLD: [&str; 2] = ["192.0.2.1", "192.0.2.2"];
const NEW: [&str; 2] = ["198.51.100.1", "198.51.100.2"];

/// A session over what `earlier` stored: the nodes [`OLD`], and the load balancers `same`, `changed` and `unlisted`.
fn after(earlier: &Author) -> Harness {
    let stored = [nodes(CLUSTER, &OLD), balancer("same", 80), balancer("changed", 80), balancer("unlisted", 80)];
    Harness::new(CLUSTER, &stored.iter().map(|put| (earlier, put)).collect::<Vec<_>>())
}

/// Lists `same`, `changed`, `new` and `set`, and sends each of them as a real agent would.
fn announce(harness: &mut Harness, set: Option<&Put>) {
    let balancers = [balancer("same", 80), balancer("changed", 81), balancer("new", 80)];
    let all: Vec<_> = balancers.iter().chain(set).collect();
    harness.list(&Kind::ALL, &all);
    answer(harness, &all);
}

fn answer(harness: &mut Harness, all: &[&Put]) {
    let is_want = |body: &hub_message::Body| matches!(body, hub_message::Body::Want(_));
    while let Some(hub_message::Body::Want(want)) =
        harness.said.iter().position(is_want).map(|at| harness.said.remove(at))
    {
        all.iter().filter(|one| want.names.contains(&one.name)).for_each(|one| harness.send(put(one)));
    }
}

fn has_taken_over(harness: &Harness) -> bool {
    let stored = [balancer("changed", 81), balancer("new", 80)].iter().all(|put| harness.has(put));
    stored && !harness.has(&balancer("unlisted", 80)) && harness.session.is_synced()
}

fn edited(set: Put, edit: impl FnOnce(&mut NodeSet)) -> Put {
    let Some(Object::NodeSet(mut nodes)) = set.object else { unreachable!() };
    edit(&mut nodes);
    Put { digest: nodes.digest().as_bytes().to_vec(), object: Some(Object::NodeSet(nodes)), ..set }
}

fn confirm(harness: &mut Harness, value: &str) {
    let confirmation = [(labels::CONFIRM_CLUSTER.to_owned(), value.to_owned())].into();
    fixture::edit_tenant(&mut harness.crds, |tenant| tenant.metadata.annotations = Some(confirmation));
    harness.settle();
}

fn code(harness: &Harness) -> String {
    let Recognition::Unconfirmed(code) = harness.session.recognition() else { panic!("it needs no confirmation") };
    code.clone()
}

#[test]
fn a_cluster_with_none_of_the_known_nodes_changes_nothing_and_is_told_why() {
    let restored = edited(nodes(CLUSTER, &[OLD[0], NEW[0]]), |set| set.nodes[0].not_ready = true);
    let unreadable = Put { digest: Vec::new(), ..nodes(CLUSTER, &NEW) };
    let invalid = nodes(CLUSTER, &["text"]);
    let sets = [nodes(CLUSTER, &NEW), restored, nodes(CLUSTER, &[]), unreadable, invalid];
    for set in sets.iter().map(Some).chain([None]) {
        let mut harness = after(&author(CLUSTER, 1));
        confirm(&mut harness, CLUSTER);
        harness.send(put(&balancer("early", 80)));
        announce(&mut harness, set);
        harness.send(delete(&balancer("same", 80)));
        assert!(harness.writes.is_empty() && !harness.session.is_synced(), "{set:?}");

        let command =
            format!("kubectl annotate --overwrite tenant east fairlead.dev/confirm-cluster={}", code(&harness));
        let statuses = harness.said.iter().filter_map(|body| match body {
            hub_message::Body::Status(status) => Some(status),
            _ => None,
        });
        let statuses: Vec<_> = statuses.collect();
        assert_eq!(statuses.iter().map(|status| &status.name).collect::<HashSet<_>>().len(), 4);
        for status in statuses {
            assert!(status.addresses_pending && status.addresses.is_empty() && status.conditions.len() == 2);
            assert!(status.conditions.iter().all(|it| !it.holds && it.message.ends_with(&command)), "{status:?}");
        }
    }
}

#[test]
fn a_confirmation_admits_one_cluster_once() {
    let (mut harness, set) = (after(&author(CLUSTER, 1)), nodes(CLUSTER, &NEW));
    announce(&mut harness, Some(&set));
    let first = code(&harness);
    confirm(&mut harness, &first);
    answer(&mut harness, &[&balancer("changed", 81), &balancer("new", 80)]);
    assert!(has_taken_over(&harness) && harness.has(&set));

    harness.session = Session::new(author(CLUSTER, 11), Recognition::Pending, &harness.crds);
    announce(&mut harness, Some(&nodes(CLUSTER, &OLD)));
    assert!(code(&harness) != first && harness.has(&set));
}

#[test]
fn a_cluster_that_replaces_its_nodes_one_by_one_needs_no_confirmation() {
    let mut harness = after(&author(CLUSTER, 1));
    for (epoch, ips) in (11..).zip([OLD, [OLD[1], NEW[0]], NEW]) {
        harness.session = Session::new(author(CLUSTER, epoch), Recognition::Pending, &harness.crds);
        let set = nodes(CLUSTER, &ips);
        announce(&mut harness, Some(&set));
        assert!(has_taken_over(&harness) && harness.has(&set), "{ips:?}");
    }
    harness.send(put(&nodes(CLUSTER, &OLD)));
    assert!(harness.has(&nodes(CLUSTER, &OLD)), "within one stream all may change at once");
}

#[test]
fn a_held_cluster_is_let_in_when_a_known_node_is_ready_again() {
    let mut harness = after(&author(CLUSTER, 1));
    announce(&mut harness, Some(&edited(nodes(CLUSTER, &OLD[..1]), |set| set.nodes[0].not_ready = true)));
    code(&harness);
    harness.send(put(&nodes(CLUSTER, &OLD[..1])));
    answer(&mut harness, &[&balancer("changed", 81), &balancer("new", 80)]);
    assert!(has_taken_over(&harness));
}

#[test]
fn an_agent_may_correct_addresses_that_the_hub_refuses() {
    let (mut harness, set) = (after(&author(CLUSTER, 1)), nodes(CLUSTER, &NEW));
    let mut record = harness.crds.node_sets.get(&key(&set)).unwrap().value.clone();
    record.status.refused = OLD.map(|address| RefusedAddress { address: address.into(), ..Default::default() }).into();
    fixture::put(&mut harness.crds.node_sets, &key(&set), record);
    announce(&mut harness, Some(&set));
    assert!(has_taken_over(&harness));
}

#[test]
fn an_agent_may_switch_to_another_type_of_address() {
    for (further, recognised) in [(OLD[1], true), ("203.0.113.1", false)] {
        let mut harness = after(&author(CLUSTER, 1));
        announce(&mut harness, Some(&Put { shown_addresses: vec![further.into()], ..nodes(CLUSTER, &NEW) }));
        assert_eq!(has_taken_over(&harness), recognised);
    }
}

#[test]
fn a_new_token_admits_any_nodes_but_not_a_later_clone() {
    for ips in [OLD, NEW] {
        let mut harness = after(&Author { agent: "revoked".into(), ..author(CLUSTER, 1) });
        announce(&mut harness, Some(&nodes(CLUSTER, &ips)));
        assert!(has_taken_over(&harness));

        harness.session = Session::new(author(CLUSTER, 11), Recognition::Pending, &harness.crds);
        announce(&mut harness, Some(&nodes(CLUSTER, &["203.0.113.1"])));
        code(&harness);
    }
}

#[test]
fn nodes_that_name_no_agent_are_guarded_too() {
    let (mut harness, set) = (after(&author(CLUSTER, 1)), nodes(CLUSTER, &NEW));
    let record = harness.crds.node_sets.get(&key(&set)).unwrap().value.clone();
    fixture::put(&mut harness.crds.node_sets, &key(&set), crate::cache::NodeSetRecord { agent: None, ..record });
    harness.session = Session::new(author(CLUSTER, 10), Recognition::Pending, &harness.crds);
    announce(&mut harness, Some(&set));
    assert!(harness.writes.is_empty() && !code(&harness).is_empty());
}
