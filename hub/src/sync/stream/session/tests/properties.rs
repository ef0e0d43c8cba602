//! What holds for any sequence of messages and accidents. The seed is fixed, so a failure repeats.

use std::collections::{BTreeMap, HashSet};

use fairlead_proto::agent_message::Body;
use fairlead_proto::{AgentMessage, Delete, Inventory, Put, hub_message, names};
use fairlead_runtime::{Action, Write};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use prost::Message;

use super::harness::{Harness, author, balancer, delete, item, nodes, object};
use crate::credentials::fixture;
use crate::credentials::fixture::{CLUSTER, NAMESPACE};
use crate::sync::stream::item::{Item, Kind};
use crate::sync::stream::stored;

fn any_object() -> impl Strategy<Value = Put> {
    (select(&Kind::ALL[1..]), "[ab]", 80..83u32).prop_map(|(kind, name, version)| object(kind, &name, version))
}

fn any_message() -> impl Strategy<Value = Option<Body>> {
    let chosen = "join-token|agent-identity|envoy-east|[a-z./%-]{0,8}";
    let name = || prop_oneof![4 => any_object().prop_map(|put| put.name), 1 => chosen, 1 => ".{0,70}"];
    let digest = || prop_oneof![Just(Vec::new()), vec(any::<u8>(), 16), vec(any::<u8>(), 0..20)];
    let listing = (0..7, proptest::collection::btree_map(name(), digest(), 0..3), proptest::bool::weighted(0.3));
    let corrupted = (any_object(), any::<Index>(), any::<u8>()).prop_map(|(put, index, byte)| {
        let mut bytes = AgentMessage { body: Some(Body::Put(put)) }.encode_to_vec();
        *index.get_mut(&mut bytes) = byte;
        AgentMessage::decode(&bytes[..]).ok()?.body
    });
    prop_oneof![
        any_object().prop_map(|put| Some(Body::Put(put))),
        (any_object(), name()).prop_map(|(put, name)| Some(Body::Put(Put { name, ..put }))),
        ("(cluster-1|old)", "[0-9a.:]{0,9}").prop_map(|(cluster, ip)| Some(Body::Put(nodes(&cluster, &[&ip])))),
        listing.prop_map(|(kind, digests, complete)| Some(Body::Inventory(Inventory { kind, digests, complete }))),
        (0..7, name()).prop_map(|(kind, name)| Some(Body::Delete(Delete { kind, name }))),
        corrupted,
    ]
}

#[derive(Clone, Debug)]
enum Step {
    Put(Put),
    Delete(Put),
    /// Somebody deletes the stored object.
    Vanish(Put),
    /// A write from long ago lands, or a backup is restored.
    Revert(Put),
    Pause(bool),
    Review,
    Write,
    BeginFence,
    PassFence,
    Answer,
}

fn any_step() -> impl Strategy<Value = Step> {
    prop_oneof![
        3 => any_object().prop_map(Step::Put),
        1 => any_object().prop_map(Step::Delete),
        1 => any_object().prop_map(Step::Vanish),
        1 => any_object().prop_map(Step::Revert),
        1 => proptest::bool::weighted(0.3).prop_map(Step::Pause),
        10 => select(vec![Step::Review, Step::Write, Step::BeginFence, Step::PassFence, Step::Answer]),
    ]
}

fn written(write: &Write) -> Item {
    let items = Kind::ALL.map(|kind| Item::new(kind, write.target.key.name.clone()));
    items.into_iter().find(|item| item.target(&NAMESPACE.into()) == write.target).unwrap()
}

/// Sends what the hub has asked for, as an agent does.
fn answer(harness: &mut Harness, truth: &BTreeMap<Item, Put>) {
    harness.listen();
    for said in std::mem::take(&mut harness.said) {
        let hub_message::Body::Want(want) = said else { continue };
        let kind = Kind::from_wire(want.kind).unwrap();
        for put in want.names.iter().filter_map(|name| truth.get(&Item::new(kind, name.as_str()))) {
            harness.receive(Body::Put(put.clone())).unwrap();
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_messages_reach_another_namespace_or_delete_what_was_not_given_up(bodies in vec(any_message(), 0..30)) {
        let (ours, foreign) = (balancer("a", 80), balancer("foreign", 80));
        let mut harness = Harness::new(CLUSTER, &[(&author(CLUSTER, 1), &ours), (&author("old", 1), &foreign)]);
        let (mut complete, mut deleted) = (HashSet::new(), HashSet::new());
        for body in bodies {
            let message = AgentMessage { body: body.clone() };
            match (harness.session.receive(message, harness.now), body) {
                (Err(_), _) => {
                    harness.session = super::Session::new(author(CLUSTER, 10), super::Recognition::Pending, &harness.crds);
                    (complete, deleted) = Default::default();
                }
                (_, Some(Body::Inventory(chunk))) if chunk.complete => drop(complete.insert(chunk.kind)),
                (_, Some(Body::Delete(Delete { kind, name }))) => drop(deleted.insert((kind, name))),
                _ => {}
            }
            harness.settle();
            for write in harness.writes.drain(..) {
                let key = &write.target.key;
                prop_assert!(&*key.namespace == NAMESPACE && names::is_dns_label(&key.name));
                let kind = written(&write).kind;
                prop_assert!(kind != Kind::Secret || names::is_secret(&key.name));
                let id = (kind.wire(), key.name.to_string());
                let given_up = complete.contains(&id.0) || deleted.contains(&id);
                prop_assert!(given_up || !matches!(write.action, Action::Delete(_)));
            }
            prop_assert!(harness.has(&foreign));
        }
    }

    #[test]
    fn in_any_order_of_events_the_store_ends_up_as_the_agent_says(steps in vec(any_step(), 0..80)) {
        let mut harness = Harness::new(CLUSTER, &[]);
        let mut truth = BTreeMap::new();
        harness.list(&Kind::ALL, &[]);
        // For each object, the Secrets that came before it and have not been written since.
        let (mut unwritten, mut before) = (HashSet::new(), BTreeMap::new());
        for step in steps {
            match step {
                Step::Put(put) => {
                    truth.insert(item(&put), put.clone());
                    if item(&put).kind == Kind::Secret {
                        unwritten.insert(put.digest.clone());
                    }
                    before.insert(item(&put), unwritten.clone());
                    harness.receive(Body::Put(put)).unwrap();
                }
                Step::Delete(put) => {
                    truth.remove(&item(&put));
                    harness.receive(delete(&put)).unwrap();
                }
                Step::Vanish(put) => {
                    if let Some(stored) = stored::get(&harness.crds, &NAMESPACE.into(), &item(&put)) {
                        let write = author(CLUSTER, 1).delete(&item(&put), stored.revision.clone());
                        fixture::apply(&mut harness.crds, &write);
                    }
                    harness.session.mark(&item(&put));
                }
                Step::Revert(put) => {
                    harness.session.mark(&item(&put));
                    let write = author(CLUSTER, 1).write(&harness.crds, &item(&put), put, harness.now, harness.now);
                    fixture::apply(&mut harness.crds, &write.unwrap());
                }
                Step::Pause(paused) => fixture::edit_tenant(&mut harness.crds, |tenant| tenant.spec.paused = paused),
                Step::Review => harness.review(),
                Step::Write if harness.write() => {
                    let write = harness.writes.last().unwrap();
                    prop_assert!(!harness.crds.is_paused(fixture::TENANT));
                    let deletes = matches!(write.action, Action::Delete(_));
                    prop_assert_eq!(deletes, !truth.contains_key(&written(write)));
                    if !deletes && written(write).kind.uses_secrets() {
                        let earlier = &before[&written(write)];
                        prop_assert!(earlier.is_disjoint(&unwritten), "a Secret that came before is not stored");
                    }
                }
                Step::Write => {}
                Step::BeginFence => drop(harness.session.begin_fence()),
                Step::PassFence => harness.session.pass_fence(),
                Step::Answer => answer(&mut harness, &truth),
            }
            let paused = harness.crds.is_paused(fixture::TENANT);
            unwritten.retain(|digest| !paused && truth.values().any(|put| put.digest == *digest && !harness.has(put)));
            before.values_mut().for_each(|earlier| earlier.retain(|digest| unwritten.contains(digest)));
        }
        fixture::edit_tenant(&mut harness.crds, |tenant| tenant.spec.paused = false);
        harness.settle();
        answer(&mut harness, &truth);
        harness.settle();
        prop_assert!(truth.values().all(|put| harness.has(put)));
        let all = Kind::ALL.into_iter().flat_map(|kind| stored::all(&harness.crds, NAMESPACE, kind));
        prop_assert_eq!(all.count(), truth.len());
        prop_assert_eq!(harness.session.pending_bytes, 0);
    }
}
