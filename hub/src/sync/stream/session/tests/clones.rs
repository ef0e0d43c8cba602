//! A cluster with the tenant's credentials connects, and may be the original or a clone.

use fairlead_api::{RefusedAddress, labels};
use fairlead_proto::NodeSet;

use super::*;

const OLD: [&str; 2] = ["192.0.2.1", "192.0.2.2"];
const NEW: [&str; 2] = ["198.51.100.1", "198.51.100.2"];

/// A session over what `earlier` stored: the nodes [`OLD`], and the load balancers `same`, `changed` and `unlisted`.
fn after(earlier: &Author) -> Bench {
    let stored = [nodes(CLUSTER, &OLD), balancer("same", 80), balancer("changed", 80), balancer("unlisted", 80)];
    Bench::new(CLUSTER, &stored.iter().map(|put| (earlier, put)).collect::<Vec<_>>())
}

/// Lists `same`, `changed`, `new` and `set`, and sends each of them as a real agent would.
fn announce(bench: &mut Bench, set: Option<&Put>) {
    let balancers = [balancer("same", 80), balancer("changed", 81), balancer("new", 80)];
    let all: Vec<_> = balancers.iter().chain(set).collect();
    bench.list(&Kind::ALL, &all);
    answer(bench, &all);
}

fn answer(bench: &mut Bench, all: &[&Put]) {
    let is_want = |body: &hub_message::Body| matches!(body, hub_message::Body::Want(_));
    while let Some(hub_message::Body::Want(want)) = bench.said.iter().position(is_want).map(|at| bench.said.remove(at))
    {
        all.iter().filter(|one| want.names.contains(&one.name)).for_each(|one| bench.send(put(one)));
    }
}

fn has_taken_over(bench: &Bench) -> bool {
    let stored = [balancer("changed", 81), balancer("new", 80)].iter().all(|put| bench.has(put));
    stored && !bench.has(&balancer("unlisted", 80)) && bench.session.is_synced()
}

fn edited(set: Put, edit: impl FnOnce(&mut NodeSet)) -> Put {
    let Some(Object::NodeSet(mut nodes)) = set.object else { unreachable!() };
    edit(&mut nodes);
    Put { digest: nodes.digest().as_bytes().to_vec(), object: Some(Object::NodeSet(nodes)), ..set }
}

fn confirm(bench: &mut Bench, value: &str) {
    let confirmation = [(labels::CONFIRM_CLUSTER.to_owned(), value.to_owned())].into();
    fixture::edit_tenant(&mut bench.records, |tenant| tenant.metadata.annotations = Some(confirmation));
    bench.settle();
}

fn code(bench: &Bench) -> String {
    let Recognition::Unconfirmed(code) = bench.session.recognition() else { panic!("it needs no confirmation") };
    code.clone()
}

#[test]
fn a_cluster_with_none_of_the_known_nodes_changes_nothing_and_is_told_why() {
    let restored = edited(nodes(CLUSTER, &[OLD[0], NEW[0]]), |set| set.nodes[0].not_ready = true);
    let unreadable = Put { digest: Vec::new(), ..nodes(CLUSTER, &NEW) };
    let invalid = nodes(CLUSTER, &["text"]);
    let sets = [nodes(CLUSTER, &NEW), restored, nodes(CLUSTER, &[]), unreadable, invalid];
    for set in sets.iter().map(Some).chain([None]) {
        let mut bench = after(&author(CLUSTER, 1));
        confirm(&mut bench, CLUSTER);
        bench.send(put(&balancer("early", 80)));
        announce(&mut bench, set);
        bench.send(delete(&balancer("same", 80)));
        assert!(bench.writes.is_empty() && !bench.session.is_synced(), "{set:?}");

        let command = format!("kubectl annotate --overwrite tenant east fairlead.dev/confirm-cluster={}", code(&bench));
        let statuses = bench.said.iter().filter_map(|body| match body {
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
    let (mut bench, set) = (after(&author(CLUSTER, 1)), nodes(CLUSTER, &NEW));
    announce(&mut bench, Some(&set));
    let first = code(&bench);
    confirm(&mut bench, &first);
    answer(&mut bench, &[&balancer("changed", 81), &balancer("new", 80)]);
    assert!(has_taken_over(&bench) && bench.has(&set));

    bench.session = Session::new(author(CLUSTER, 11), Recognition::Pending, &bench.records);
    announce(&mut bench, Some(&nodes(CLUSTER, &OLD)));
    assert!(code(&bench) != first && bench.has(&set));
}

#[test]
fn a_cluster_that_replaces_its_nodes_one_by_one_needs_no_confirmation() {
    let mut bench = after(&author(CLUSTER, 1));
    for (epoch, ips) in (11..).zip([OLD, [OLD[1], NEW[0]], NEW]) {
        bench.session = Session::new(author(CLUSTER, epoch), Recognition::Pending, &bench.records);
        let set = nodes(CLUSTER, &ips);
        announce(&mut bench, Some(&set));
        assert!(has_taken_over(&bench) && bench.has(&set), "{ips:?}");
    }
    bench.send(put(&nodes(CLUSTER, &OLD)));
    assert!(bench.has(&nodes(CLUSTER, &OLD)), "within one stream all may change at once");
}

#[test]
fn a_held_cluster_is_let_in_when_a_known_node_is_ready_again() {
    let mut bench = after(&author(CLUSTER, 1));
    announce(&mut bench, Some(&edited(nodes(CLUSTER, &OLD[..1]), |set| set.nodes[0].not_ready = true)));
    code(&bench);
    bench.send(put(&nodes(CLUSTER, &OLD[..1])));
    answer(&mut bench, &[&balancer("changed", 81), &balancer("new", 80)]);
    assert!(has_taken_over(&bench));
}

#[test]
fn an_agent_may_correct_addresses_that_the_hub_refuses() {
    let (mut bench, set) = (after(&author(CLUSTER, 1)), nodes(CLUSTER, &NEW));
    let mut record = bench.records.node_sets.get(&key(&set)).unwrap().value.clone();
    record.status.refused = OLD.map(|address| RefusedAddress { address: address.into(), ..Default::default() }).into();
    fixture::put(&mut bench.records.node_sets, &key(&set), record);
    announce(&mut bench, Some(&set));
    assert!(has_taken_over(&bench));
}

#[test]
fn an_agent_may_switch_to_another_type_of_address() {
    for (further, recognised) in [(OLD[1], true), ("203.0.113.1", false)] {
        let mut bench = after(&author(CLUSTER, 1));
        announce(&mut bench, Some(&Put { shown_addresses: vec![further.into()], ..nodes(CLUSTER, &NEW) }));
        assert_eq!(has_taken_over(&bench), recognised);
    }
}

#[test]
fn a_new_token_admits_any_nodes_but_not_a_later_clone() {
    for ips in [OLD, NEW] {
        let mut bench = after(&Author { agent: "revoked".into(), ..author(CLUSTER, 1) });
        announce(&mut bench, Some(&nodes(CLUSTER, &ips)));
        assert!(has_taken_over(&bench));

        bench.session = Session::new(author(CLUSTER, 11), Recognition::Pending, &bench.records);
        announce(&mut bench, Some(&nodes(CLUSTER, &["203.0.113.1"])));
        code(&bench);
    }
}

#[test]
fn nodes_that_name_no_agent_are_guarded_too() {
    let (mut bench, set) = (after(&author(CLUSTER, 1)), nodes(CLUSTER, &NEW));
    let record = bench.records.node_sets.get(&key(&set)).unwrap().value.clone();
    fixture::put(&mut bench.records.node_sets, &key(&set), crate::cache::NodeSetRecord { agent: None, ..record });
    bench.session = Session::new(author(CLUSTER, 10), Recognition::Pending, &bench.records);
    announce(&mut bench, Some(&set));
    assert!(bench.writes.is_empty() && !code(&bench).is_empty());
}
