//! The budget's figures, with no Envoy.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::service::runtime::v3::Runtime;
use envoy_types::pb::google::protobuf::value;
use fairlead_bootstrap::CLIENTS_KEY;
use fairlead_proto::Digest;
use prost::Message;
use rand::RngExt;
use rand::rngs::StdRng;

use crate::demand::{Demand, EndpointDemand, Limited, Traffic};
use crate::resource::Kind;
use crate::tests::seeded;
use crate::{Budget, Capacity, Resource, StatsName, Urgency, Usage};

const SMALL: Capacity = Capacity { descriptors: 20_000, heap_mib: 8_192, workers: 2, max_connections: 100_000 };

/// The value of each runtime key.
fn keys(resources: &[Resource]) -> BTreeMap<String, u64> {
    let part = resources.iter().find(|resource| resource.kind() == Kind::Runtime).unwrap();
    let fields = Runtime::decode(part.bytes()).unwrap().layer.unwrap().fields.into_iter();
    let number = |kind| if let Some(value::Kind::NumberValue(number)) = kind { number as u64 } else { panic!() };
    fields.map(|(key, value)| (key, number(value.kind))).collect()
}

fn budget(capacity: Capacity, shared: bool) -> Budget {
    let mut budget = Budget::default();
    budget.set_capacity(capacity, shared);
    budget
}

fn destination(version: u32) -> Traffic {
    Traffic::Destination { endpoints: 2, isolated: false, cluster: Digest::of(version.to_be_bytes()) }
}

fn limited(name: &str, traffic: Traffic, stated: u32) -> Resource {
    let has_pools = matches!(traffic, Traffic::Destination { .. });
    let demand = Demand {
        addresses: if has_pools { 0 } else { 2 },
        endpoints: EndpointDemand { backends: 1, per_backend: 2, checked: traffic == Traffic::Udp, has_pools },
        cluster: None,
        limited: Some(Limited { traffic, stated, counted: StatsName::named(name) }),
    };
    Resource::new(Kind::Listener, &name.into(), &()).demanding(demand)
}

fn any_stated(rng: &mut StdRng) -> u32 {
    if rng.random_bool(0.2) { rng.random_range(1..50_000) } else { 0 }
}

/// The limits after a count that finds so much `open`.
fn counted<'a>(budget: &mut Budget, open: impl IntoIterator<Item = (&'a String, u64)>) -> Vec<Resource> {
    let mut usage = Usage::default();
    open.into_iter().for_each(|(name, open)| usage.read(&format!("listener.{name}.downstream_cx_active: {open}")));
    assert!(budget.begin_count());
    budget.end_count(&usage);
    budget.render().unwrap()
}

#[test]
fn the_limits_fit_the_descriptors_and_do_not_depend_on_the_order_of_changes() {
    let isolated = Traffic::Destination { endpoints: 2, isolated: true, cluster: Digest::of("") };
    let kinds = [Traffic::Gateable, Traffic::Tcp { hops: 0 }, Traffic::Servers, Traffic::Udp, destination(0), isolated];
    for mut rng in seeded(100) {
        let descriptors = [4_096, 20_000, 1_048_576][rng.random_range(..3_usize)];
        let (capacity, shared) = (Capacity { descriptors, ..SMALL }, rng.random_bool(0.5));
        let (mut changed, mut groups) = (budget(capacity, shared), BTreeMap::new());
        for _ in 0..60 {
            let name = format!("t{}/{}", rng.random_range(..3_u8), rng.random_range(..12_u8));
            let resource = limited(&name, kinds[rng.random_range(..kinds.len())], any_stated(&mut rng));
            let resources = Vec::from_iter(rng.random_bool(0.8).then_some(resource));
            changed.note(&name, &resources);
            groups.insert(name, resources);
            changed.render();
        }
        let served = counted(&mut changed, []);
        let mut afresh = budget(capacity, shared);
        groups.iter().for_each(|(name, resources)| afresh.note(name, resources));
        assert_eq!(afresh.render().unwrap(), served);
        assert_eq!((changed.urgency(), afresh.urgency()), (None, None));

        let keys = keys(&served);
        let outright =
            groups.values().flatten().filter_map(|resource| match resource.demand()?.limited.as_ref()?.traffic {
                Traffic::Udp | Traffic::UdpStreams | Traffic::Destination { .. } => {
                    Some(keys[&format!("circuit_breakers.{}.default.max_connections", resource.name())])
                }
                _ => None,
            });
        let most = changed.fixed(capacity) + 2 * keys[CLIENTS_KEY] + outright.sum::<u64>();
        assert!(most < u64::from(descriptors) * 95 / 100, "{most} of {descriptors}");
    }
}

#[test]
fn no_series_of_changes_lets_a_tenant_that_fills_every_limit_pass_its_share() {
    for mut rng in seeded(30) {
        let (share, of_backends) = match rng.random_bool(0.5) {
            true => (SMALL.totals(0).backends / 2, true),
            false => (SMALL.totals(0).clients / 4, false),
        };
        let key = |name: &str| match of_backends {
            true => format!("circuit_breakers.{name}.default.max_connection_pools"),
            false => format!("envoy.resource_limits.listener.{name}.connection_limit"),
        };
        // What is open under each present limit, and what is left from ports and clusters that have gone.
        let (mut live, mut left) = (BTreeMap::<String, u64>::new(), BTreeMap::<String, u64>::new());
        let mut budget = budget(SMALL, true);
        for version in 0..80 {
            let name = format!("east/{}", rng.random_range(..10_u8));
            let traffic = if of_backends { destination(version) } else { Traffic::Servers };
            let resource = rng.random_bool(0.8).then(|| limited(&name, traffic, any_stated(&mut rng)));
            if of_backends || resource.is_none() {
                *left.entry(name.clone()).or_default() += live.remove(&name).unwrap_or_default();
            }
            live.extend(
                resource
                    .iter()
                    .map(|_| (name.clone(), live.get(&name).copied().unwrap_or_default()))
                    .collect::<Vec<_>>(),
            );
            budget.note(&name, resource.as_slice());
            let fill = |live: &mut BTreeMap<String, u64>, limits: Option<Vec<Resource>>| {
                let Some(limits) = limits.as_deref().map(keys) else { return };
                live.iter_mut().for_each(|(name, open)| *open = limits[&key(name)].max(*open));
            };
            fill(&mut live, budget.render());
            if rng.random_bool(0.1) {
                left.clear();
            }
            let limits = counted(&mut budget, live.iter().chain(&left).map(|(name, open)| (name, *open)));
            fill(&mut live, Some(limits));
            // A count cannot tell a destination's old cluster from its new one.
            let hidden = if of_backends { share + 3 * 10 * 4 } else { 0 };
            let open: u64 = live.values().chain(left.values()).sum();
            assert!(open <= share + share / 8 + hidden, "{open} against a share of {share}");
        }
    }
}

#[test]
fn a_busy_backend_has_its_whole_part_again_after_an_edit() {
    let (mut budget, name) = (budget(SMALL, false), String::from("east/web"));
    let key = "circuit_breakers.east/web.default.max_connections";
    budget.note(&name, &[limited(&name, destination(0), 0)]);
    let part = keys(&budget.render().unwrap())[key];
    budget.note(&name, &[limited(&name, destination(1), 0)]);
    let mut limit = keys(&budget.render().unwrap())[key];
    assert_eq!((limit < part, budget.urgency()), (true, Some(Urgency::Now)));
    for _ in 0..3 {
        limit = keys(&counted(&mut budget, [(&name, limit.min(part * 9 / 10))]))[key];
    }
    assert_eq!((limit, budget.urgency()), (part, None));
}

#[test]
fn a_burst_of_new_backends_has_room_before_any_count() {
    let mut budget = budget(SMALL, true);
    for number in 0..300 {
        let name = format!("east/{number}");
        budget.note(&name, &[limited(&name, destination(0), 0)]);
        let keys = keys(&budget.render().unwrap());
        let connections = keys[&format!("circuit_breakers.{name}.default.max_connections")];
        assert!(connections >= (SMALL.totals(4 * 300).backends / 2 / (number + 1)).min(16), "{name}: {connections}");
    }
}

#[test]
fn a_tenant_that_adds_listeners_beside_its_connections_leaves_the_others_clients() {
    let mut budget = budget(SMALL, true);
    let [site, gate] = ["east/site", "east/gate"].map(String::from);
    budget.note(&site, &[limited(&site, Traffic::Servers, 0)]);
    let add = |budget: &mut Budget, ports: std::ops::Range<u32>| {
        for name in ports.map(|number| format!("east/{number}")) {
            budget.note(&name, &[limited(&name, Traffic::Gateable, 0)]);
        }
        keys(&budget.render().unwrap())
    };
    let share = add(&mut budget, 0..2)["circuit_breakers.east/gate.default.max_connections"];
    assert!(add(&mut budget, 2..2_000)[CLIENTS_KEY] < 3 * share);
    let clients = keys(&counted(&mut budget, [(&site, share), (&gate, share)]))[CLIENTS_KEY];
    assert!(clients > 3 * share + 400, "{clients} beside three times {share}");
}

#[test]
fn listeners_that_are_already_too_many_still_get_traffic() {
    let totals = SMALL.totals(18_287);
    assert!(totals.clients > 200 && 18_287 + 2 * totals.clients + totals.sessions + totals.backends < 19_900);
}
