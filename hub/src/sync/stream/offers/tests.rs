//! An importer's view, fed through a real subscription as a stream feeds it.

use fairlead_api::{Export, ExportSpec, HubConfig, Tenant, TenantSpec, names};
use fairlead_proto::{ExportedName, NodePort};
use fairlead_runtime::Event;
use futures::FutureExt;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::cache::{ExportRecord, NamespaceRecord};
use crate::credentials::fixture;
use crate::credentials::fixture::{NAMESPACE, TENANT};
use crate::sync::Changed;
use crate::sync::stream::ChangeBus;

struct Importer<'a> {
    crds: CrdCache,
    all: &'a ChangeBus,
    /// Changes that the records have, and the subscriptions have yet to hear of.
    undelivered: Vec<Changed>,
    subscription: Subscription<'a>,
    offer_sync: OfferSync,
    /// What its agent knows.
    known: BTreeMap<String, Offer>,
    complete: bool,
}

fn label(offer: &Offer) -> String {
    format!("{}/{}", offer.exporter, offer.name)
}

fn export_key(tenant: &str, name: &str) -> Key {
    Key::new(format!("tenant-{tenant}"), name)
}

impl<'a> Importer<'a> {
    fn new(all: &'a ChangeBus) -> Self {
        let (crds, mut subscription) = (fixture::crds(), all.subscribe(TENANT, &NAMESPACE.into()));
        let offer_sync = OfferSync::new(TENANT, &crds, &mut subscription);
        Self { crds, all, undelivered: Vec::new(), subscription, offer_sync, known: BTreeMap::new(), complete: false }
    }

    fn set_peers(&mut self, tenant: &str, peers: Option<&[&str]>) {
        let spec: TenantSpec = serde_json::from_value(json!({"peers": peers})).unwrap();
        fixture::put(&mut self.crds.tenants, &Key::cluster(tenant), Tenant::new(tenant, spec));
        let namespace = NamespaceRecord { tenant: Some(tenant.into()), deleting: false };
        fixture::put(&mut self.crds.namespaces, &Key::cluster(format!("tenant-{tenant}")), namespace);
        self.undelivered.push(Changed::Tenant(tenant.into()));
    }

    fn set_default_peers(&mut self, peers: &[&str]) {
        let spec = serde_json::from_value(json!({"tenant": {"peers": peers}})).unwrap();
        let config = HubConfig::new(names::HUB_CONFIG, spec);
        fixture::put(&mut self.crds.configs, &Key::cluster(names::HUB_CONFIG), config);
        self.undelivered.push(Changed::Config);
    }

    /// Stores the Export `name`, which `peer` gets as `alias`.
    fn export(&mut self, tenant: &str, name: &str, (peer, alias): (&str, &str), label: &str) {
        let node_port = Some(NodePort { port: 30_080, ..Default::default() });
        let spec = fairlead_proto::Export {
            origin: None,
            names: [(peer.to_owned(), ExportedName { namespace: "shop".into(), name: alias.into() })].into(),
            labels: [("app".to_owned(), label.to_owned())].into(),
            ports: vec![ExportedPort { port: 80, node_port, tunnel: Some(Default::default()), ..Default::default() }],
        };
        self.apply(Event::Put(
            export_key(tenant, name),
            fixture::revision(),
            Export::new(name, ExportSpec(spec)).into(),
        ));
    }

    fn apply(&mut self, event: Event<ExportRecord>) {
        for change in self.crds.exports.apply(event) {
            let versions = change.old.iter().chain(self.crds.exports.get(&change.key));
            let names = versions.flat_map(|version| version.names()).collect();
            self.undelivered.push(Changed::Export(change.key, names));
        }
    }

    fn deliver(&mut self) -> bool {
        self.undelivered.drain(..).for_each(|change| self.all.deliver(&self.crds, change));
        let changes = self.subscription.next().now_or_never();
        changes.map(|changes| self.offer_sync.take(&self.crds, &changes, &mut self.subscription)).is_some()
    }

    fn review(&mut self) {
        self.offer_sync.review(&self.crds, &mut self.subscription);
    }

    /// Takes the next message, and describes it.
    fn hear(&mut self) -> Option<String> {
        let body = self.offer_sync.next_message(&self.crds, &mut self.subscription)?;
        assert!(body.encoded_len() <= limits::MESSAGE_BYTES);
        let Offers { offered, withdrawn, complete } = match body {
            Body::Offers(offers) => offers,
            Body::Peering(peering) => return Some(format!("Peering {}", peering.peers.join(","))),
            other => panic!("{other:?}"),
        };
        assert!(
            offered.iter().flat_map(|offer| &offer.ports).all(|port| port.node_port.is_none() && port.tunnel.is_none())
        );
        assert!(offered.len() <= limits::CHUNK_ENTRIES && (complete || !self.complete));
        let summary = format!("+{} -{}{}", offered.len(), withdrawn.len(), if complete { " complete" } else { "" });
        withdrawn.iter().for_each(|offer| assert!(self.known.remove(&label(offer)).is_some()));
        self.known.extend(offered.into_iter().map(|offer| (label(&offer), offer)));
        if !std::mem::replace(&mut self.complete, complete) && complete {
            assert!(self.truth().keys().all(|name| self.known.contains_key(name)), "a complete listing lacks one");
        }
        Some(summary)
    }

    fn settle(&mut self) -> Vec<String> {
        self.deliver();
        let mut heard = Vec::new();
        loop {
            self.review();
            match (self.offer_sync.has_marks(), self.offer_sync.has_messages()) {
                (true, _) => {}
                (false, true) => heard.extend(self.hear()),
                (false, false) => return heard,
            }
        }
    }

    /// The labels of each offer, worked out from nothing.
    fn truth(&self) -> BTreeMap<String, &BTreeMap<String, String>> {
        let offers = self.crds.tenants.iter().flat_map(|(key, _)| {
            let all = self.crds.offers(&key.name, TENANT).into_iter();
            all.map(|offer| (format!("{}/{}", key.name, offer.name.name), &offer.export.spec.labels))
        });
        offers.collect()
    }
}

#[test]
fn peering_comes_first_and_then_only_what_peers_export_to_this_tenant() {
    let all = ChangeBus::default();
    let mut importer = Importer::new(&all);
    importer.set_peers(TENANT, Some(&["hub"]));
    importer.set_peers("west", Some(&[TENANT]));
    importer.set_peers("stranger", Some(&["west"]));
    importer.export("west", "a", ("default", "auth"), "");
    importer.export("west", "b", ("north", "billing"), "");
    importer.export("stranger", "c", (TENANT, "cart"), "");
    assert_eq!(importer.settle(), ["Peering hub", "+1 -0 complete"]);
    assert_eq!(importer.known.keys().collect::<Vec<_>>(), ["west/auth"]);

    importer.export("stranger", "c", (TENANT, "cart"), "changed");
    importer.set_peers("stranger", Some(&["north"]));
    assert!(!importer.deliver(), "a stranger's changes wake nobody");
    importer.set_peers("west", Some(&[]));
    importer.set_peers(TENANT, Some(&["hub", "west"]));
    assert_eq!(importer.settle(), ["Peering hub,west", "+0 -1 complete"]);
}

#[test]
fn a_large_listing_comes_in_chunks_and_one_change_then_costs_one_look() {
    let all = ChangeBus::default();
    let mut importer = Importer::new(&all);
    importer.set_peers("west", Some(&[TENANT]));
    for name in (0..2_500).map(|index| format!("s{index}")) {
        importer.export("west", &name, ("default", &name), "");
    }
    assert_eq!(importer.settle(), ["Peering ", "+1000 -0", "+1000 -0", "+500 -0 complete"]);

    for (label, expected) in [("changed", &["+1 -0 complete"][..]), ("changed", &[])] {
        importer.export("west", "s7", ("default", "s7"), label);
        importer.set_peers("west", Some(&[TENANT, "north"]));
        importer.deliver();
        assert_eq!(importer.offer_sync.marked.len(), 1);
        assert_eq!(importer.settle(), expected);
    }

    for name in (0..20).map(|index| format!("s{index}")) {
        importer.export("west", &name, ("default", &name), &"x".repeat(200_000));
    }
    assert_eq!(importer.settle().len(), 7);
}

#[test]
fn the_listing_is_not_complete_while_something_in_it_has_never_been_read() {
    let all = ChangeBus::default();
    let mut importer = Importer::new(&all);
    importer.set_peers("west", Some(&[TENANT]));
    importer.export("west", "a", ("default", "auth"), "");
    importer.apply(Event::Unreadable(export_key("west", "b"), fixture::revision(), String::new()));
    importer.apply(Event::Unreadable(export_key("stranger", "b"), fixture::revision(), String::new()));
    assert_eq!(importer.settle(), ["Peering ", "+1 -0"]);
    assert!(importer.offer_sync.is_stalled());

    importer.export("west", "b", ("default", "billing"), "");
    importer.crds.tenants.apply(Event::Unreadable(Key::cluster("north"), fixture::revision(), String::new()));
    assert_eq!(importer.settle(), ["+1 -0"]);
    importer.set_peers("north", None);
    assert_eq!(importer.settle(), ["+0 -0 complete"]);

    importer.apply(Event::Unreadable(export_key("west", "b"), fixture::revision(), String::new()));
    assert!(importer.settle().is_empty(), "what was read before stands");
}

#[derive(Clone, Debug)]
enum Step {
    Peers(&'static str, Option<Vec<&'static str>>),
    DefaultPeers(Vec<&'static str>),
    RemoveTenant(&'static str),
    Export(&'static str, String, &'static str, String, String),
    Withdraw(&'static str, String),
    Deliver,
    Review,
    Hear,
}

fn any_step() -> impl Strategy<Value = Step> {
    let (tenant, peers) = (|| select(&["west", "north"][..]), || subsequence(vec![TENANT, "north"], 0..=2));
    let export = (tenant(), "[ab]", select(&["default", TENANT, "north"][..]), "[xy]?", "[12]");
    prop_oneof![
        3 => (tenant(), proptest::option::of(peers())).prop_map(|(tenant, peers)| Step::Peers(tenant, peers)),
        1 => peers().prop_map(Step::DefaultPeers),
        1 => tenant().prop_map(Step::RemoveTenant),
        5 => export.prop_map(|(tenant, name, peer, alias, label)| Step::Export(tenant, name, peer, alias, label)),
        1 => (tenant(), "[ab]").prop_map(|(tenant, name)| Step::Withdraw(tenant, name)),
        9 => select(vec![Step::Deliver, Step::Review, Step::Hear]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn in_any_order_of_events_the_agent_ends_up_with_what_is_offered(steps in vec(any_step(), 0..80)) {
        let all = ChangeBus::default();
        let mut importer = Importer::new(&all);
        for step in steps {
            match step {
                Step::Peers(tenant, peers) => importer.set_peers(tenant, peers.as_deref()),
                Step::DefaultPeers(peers) => importer.set_default_peers(&peers),
                Step::RemoveTenant(tenant) => {
                    importer.crds.tenants.apply(Event::Gone(Key::cluster(tenant)));
                    importer.undelivered.push(Changed::Tenant(tenant.into()));
                }
                Step::Export(tenant, name, peer, alias, app) => importer.export(tenant, &name, (peer, &alias), &app),
                Step::Withdraw(tenant, name) => importer.apply(Event::Gone(export_key(tenant, &name))),
                Step::Deliver => drop(importer.deliver()),
                Step::Review => importer.review(),
                Step::Hear => drop(importer.hear()),
            }
        }
        importer.settle();
        let known: BTreeMap<_, _> = importer.known.iter().map(|(name, offer)| (name.clone(), &offer.labels)).collect();
        prop_assert!(importer.complete);
        prop_assert_eq!(known, importer.truth());
    }
}
