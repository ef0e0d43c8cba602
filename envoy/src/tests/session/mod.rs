//! The session against a model client, with the network's timing under the test's control.

mod client;
mod states;

use std::collections::{BTreeMap, VecDeque};

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use prost::Message;
use rand::RngExt;

use self::client::{Client, KINDS, POISON};
use super::seeded;
use crate::Resource;
use crate::resource::Kind;
use crate::xds::session::Session;
use crate::xds::store::Store;

/// A TCP listener's four resources, with `contents` in the order of [`KINDS`].
fn resources(name: &str, contents: [&str; 4]) -> Vec<Resource> {
    let needs = [Some(Kind::Endpoints), None, None, Some(Kind::Filter)];
    let one = |kind: Kind| {
        let needs = needs[kind as usize].map(|needed| (needed, name.into()));
        Resource::needing(kind, &name.into(), &contents[kind as usize].to_owned(), needs.into_iter().collect())
    };
    KINDS.map(one).into()
}

#[derive(Default)]
struct Harness {
    store: Store,
    session: Session,
    client: Client,
    in_transit: VecDeque<DeltaDiscoveryResponse>,
    /// What was sent, as `+Cluster a` or `-Listener b`.
    log: Vec<String>,
}

impl Harness {
    fn settled(names: usize) -> Self {
        let mut harness = Self::default();
        for name in (0..names).map(|name| name.to_string()) {
            harness.set(&name, resources(&name, ["1"; 4]));
        }
        harness.reconnect();
        harness.settle();
        harness
    }

    fn set(&mut self, group: &str, resources: Vec<Resource>) {
        for (kind, name) in self.store.set(group, resources) {
            self.session.changed(kind, &name, &self.store);
        }
    }

    fn reconnect(&mut self) {
        self.session = Session::default();
        self.in_transit.clear();
        self.client.connect();
    }

    fn request(&mut self) -> bool {
        let request = self.client.outbox.pop_front();
        request.map(|request| self.session.receive(&request, &self.store).unwrap()).is_some()
    }

    fn respond(&mut self) -> bool {
        let Some(response) = self.session.respond(&self.store) else { return false };
        let kind = Kind::from_type_url(&response.type_url).unwrap();
        self.log.extend(response.removed_resources.iter().map(|name| format!("-{kind:?} {name}")));
        self.log.extend(response.resources.iter().map(|resource| format!("+{kind:?} {}", resource.name)));
        self.in_transit.push_back(response);
        true
    }

    fn deliver(&mut self) -> bool {
        self.in_transit.pop_front().map(|response| self.client.receive(response)).is_some()
    }

    /// Runs until nothing moves, and returns what was sent since the last time.
    fn settle(&mut self) -> Vec<String> {
        assert!((0..100_000).any(|_| !(self.request() || self.respond() || self.deliver())), "a resend loop");
        std::mem::take(&mut self.log)
    }

    fn assert_converged(&self) {
        assert!(self.session.in_sync(&self.store) && self.client.warming.is_empty());
        let held = |kind: Kind| &self.client.held[kind as usize];
        let mut faulty = Vec::new();
        for (kind, parent) in KINDS.into_iter().zip([None, Some(Kind::Cluster), Some(Kind::Listener), None]) {
            assert!(held(kind).keys().all(|name| self.store.get(kind, name).is_some()), "a stale {kind:?}");
            for one in self.store.all(kind).filter(|one| parent.is_none_or(|of| held(of).contains_key(&**one.name()))) {
                if one.size() > POISON.len() {
                    faulty.push(self.store.group_of(kind, one.name()).unwrap());
                } else {
                    assert_eq!(held(kind).get(&**one.name()), Some(&one.version().to_string()), "{one:?}");
                }
            }
        }
        let expected: BTreeMap<_, _> = faulty.into_iter().map(|group| (group.to_owned(), "no".to_owned())).collect();
        let rejected = self.session.rejected(&self.store).into_iter().map(|(group, (_, why))| (group, why));
        assert_eq!(rejected.collect::<BTreeMap<_, _>>(), expected);
    }
}

#[test]
fn any_history_converges_and_then_rests() {
    for mut rng in seeded(1_500) {
        let mut harness = Harness::default();
        let poison = if rng.random() { 0.1 } else { 0.0 };
        harness.reconnect();
        for _ in 0..rng.random_range(0..200) {
            match rng.random_range(0..40) {
                0 => harness.reconnect(),
                1..8 => {
                    let mut all = Vec::new();
                    for _ in 0..rng.random_range(0..3) {
                        let content =
                            |()| if rng.random_bool(poison) { POISON } else { ["1", "2"][rng.random_range(..2_usize)] };
                        let contents = [(); 4].map(content);
                        all.extend(resources(&rng.random_range(0..6).to_string(), contents));
                    }
                    harness.set(&format!("group-{}", rng.random_range(0..4)), all);
                }
                8..20 => _ = harness.request(),
                20..30 => _ = harness.respond(),
                _ => _ = harness.deliver(),
            }
        }
        harness.settle();
        harness.session.resend_if_stalled(&harness.store);
        harness.settle();
        harness.assert_converged();

        if harness.session.rejected(&harness.store).is_empty() {
            harness.reconnect();
            assert_eq!(harness.settle(), [""; 0]);
            harness.session.resend_if_stalled(&harness.store);
            assert_eq!(harness.settle(), [""; 0]);
            harness.assert_converged();
        }
    }
}

#[test]
fn what_is_referred_to_comes_first_and_goes_last() {
    let mut harness = Harness::settled(2);
    harness.set("0", Vec::new());
    harness.set("1", resources("1", ["2"; 4]));
    let order = ["+Cluster 1", "+Endpoints 1", "-Listener 0", "+Listener 1", "+Filter 1", "-Filter 0", "-Cluster 0"];
    assert_eq!(harness.settle()[..7], order);
}

#[test]
fn a_filter_waits_for_its_cluster_to_be_warm_but_not_for_later_clusters() {
    let mut harness = Harness::settled(1);
    let version = |harness: &Harness| harness.store.get(Kind::Filter, "0").unwrap().version().to_string();
    harness.set("0", resources("0", ["2", "1", "2", "1"]));
    let second = version(&harness);
    while harness.respond() {}
    harness.set("0", resources("0", ["3", "1", "3", "1"]));
    while harness.respond() {}
    assert_eq!(std::mem::take(&mut harness.log), ["+Cluster 0", "+Endpoints 0"]);

    while harness.deliver() || harness.request() {}
    while harness.respond() || harness.deliver() {}
    assert_eq!(harness.log, ["+Filter 0", "+Cluster 0", "+Endpoints 0"]);
    assert_eq!(harness.client.held[Kind::Filter as usize]["0"], second);
    harness.settle();
    harness.assert_converged();
}

#[test]
fn a_cluster_outlives_its_listener_across_a_reconnect() {
    let mut harness = Harness::settled(1);
    harness.set("0", Vec::new());
    harness.reconnect();
    harness.request();
    assert!(!harness.respond());
    assert_eq!(harness.settle()[0], "-Listener 0");
}

#[test]
fn a_changed_cluster_gets_its_endpoints_again_even_across_a_reconnect() {
    let mut harness = Harness::settled(1);
    harness.set("0", resources("0", ["2", "1", "1", "1"]));
    harness.respond();
    harness.deliver();
    harness.reconnect();
    assert_eq!(harness.settle(), ["+Cluster 0", "+Endpoints 0"]);
    harness.assert_converged();
}

#[test]
fn a_change_sends_the_same_among_few_neighbours_or_many() {
    for neighbours in [10, 3_000] {
        let mut harness = Harness::settled(neighbours);
        harness.set("3", resources("3", ["1", "2", "1", "1"]));
        harness.set("4", resources("4", ["1"; 4]));
        assert_eq!(harness.settle(), ["+Endpoints 3"]);
    }
}

#[test]
fn a_name_moves_between_groups_unnoticed() {
    let mut harness = Harness::settled(1);
    for (new, old) in [("later", "0"), ("earlier", "later")] {
        harness.set(new, resources("0", ["1"; 4]));
        assert_eq!(harness.settle(), [""; 0]);
        harness.set(old, Vec::new());
        assert_eq!(harness.settle(), [""; 0]);
    }
}

#[test]
fn changes_coalesce_for_an_envoy_that_does_not_answer() {
    let mut harness = Harness::settled(1);
    for version in 2..1_000 {
        harness.set("0", resources("0", ["1", &version.to_string(), "1", "1"]));
        harness.respond();
    }
    assert!(harness.settle().len() < 100);
    harness.assert_converged();
}

#[test]
fn a_table_goes_out_at_once_and_then_only_as_fast_as_envoy_loads_it() {
    let mut harness = Harness::settled(0);
    let table = |version: u32| Resource::new(Kind::Routes, &"table".into(), &version);
    let request = DeltaDiscoveryRequest { type_url: Kind::Routes.type_url().into(), ..Default::default() };
    let subscription = DeltaDiscoveryRequest { resource_names_subscribe: vec!["table".into()], ..request.clone() };
    harness.session.receive(&subscription, &harness.store).unwrap();
    for version in 1..=10 {
        harness.set("table", vec![table(version)]);
        assert_eq!(harness.respond(), version == 1);
    }
    let answer = DeltaDiscoveryRequest { response_nonce: harness.in_transit[0].nonce.clone(), ..request };
    harness.session.receive(&answer, &harness.store).unwrap();
    assert!(harness.respond());
    assert_eq!(harness.in_transit[1].resources[0].version, table(10).version().to_string());
}

#[test]
fn responses_are_bounded_except_those_that_make_a_new_envoy_ready() {
    let mut harness = Harness::settled(0);
    let large = "x".repeat(100_000);
    for name in (0..40).map(|name| name.to_string()) {
        harness.set(&name, resources(&name, [&large, "1", "1", "1"]));
    }
    while harness.respond() {}
    assert!(harness.in_transit.len() > 1 && harness.in_transit.iter().all(|one| one.encoded_len() < 1_200_000));

    harness.client = Client::default();
    harness.reconnect();
    harness.request();
    harness.respond();
    assert_eq!(harness.in_transit[0].resources.len(), 40);
}

#[test]
fn a_name_that_the_store_lacks_yields_nothing() {
    let mut harness = Harness::settled(1);
    let resource_names_subscribe = vec!["west/web/80/TCP".into(), "*".into()];
    let type_url = Kind::Endpoints.type_url().into();
    harness.client.outbox.push_back(DeltaDiscoveryRequest { type_url, resource_names_subscribe, ..Default::default() });
    assert_eq!(harness.settle(), ["-Endpoints west/web/80/TCP"]);
}
