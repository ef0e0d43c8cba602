//! Which nodes a backend uses.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_envoy::Kind;
use fairlead_hub::resolve::{Obstacle, Resolved};
use fairlead_proto::{Family, NodeSet};

use super::rig::model::{Model, node_ip};

fn zoned(nodes: u8) -> Model {
    let mut model = Model::new("web", "TCP", nodes);
    for (index, node) in model.nodes.nodes.iter_mut().enumerate() {
        node.zone = ["a", "a", "a", "b", "c"][index % 5].into();
    }
    model
}

fn resolved(model: &Model, service: usize) -> Resolved<'_> {
    model.resolve(|resolver| resolver.listener(&service.to_string(), &model.spec.listeners[0])).remove(0)
}

fn chosen(model: &Model, set: &NodeSet, service: usize) -> BTreeSet<IpAddr> {
    let model = Model { nodes: set.clone(), subset_size: 9, ..model.clone() };
    resolved(&model, service).backend.endpoints().unwrap().addresses.keys().copied().collect()
}

#[test]
fn subsets_are_spread_over_zones_and_nodes() {
    let model = zoned(50);
    let mut used = BTreeSet::new();
    for service in 0..200 {
        let subset = chosen(&model, &model.nodes, service);
        let nodes = model.nodes.nodes.iter().filter(|node| node.ips().any(|ip| subset.contains(&ip)));
        let mut zones: Vec<_> = nodes.map(|node| node.zone.as_str()).collect();
        zones.sort_unstable();
        assert_eq!(zones.concat(), "aaabbbccc");
        used.extend(subset);
    }
    assert_eq!(used.len(), 50);
}

#[test]
fn a_node_that_leaves_changes_only_its_own_place_in_a_subset() {
    let mut model = zoned(50);
    model.nodes.nodes[7].zone = "alone".into();
    for leaver in 0..10 {
        let mut fewer = model.nodes.clone();
        fewer.nodes.remove(leaver.into());
        fewer.nodes.reverse();
        for service in 0..30 {
            let (mut before, after) = (chosen(&model, &model.nodes, service), chosen(&model, &fewer, service));
            before.remove(&node_ip(leaver).into());
            assert!(before.is_subset(&after) && after.len() == 9);
        }
    }
}

#[test]
fn a_backend_with_local_pods_uses_every_node() {
    let mut model = zoned(50);
    model.target(0).health_check_port = 1;
    assert_eq!(chosen(&model, &model.nodes, 0).len(), 50);
}

#[test]
fn unready_nodes_are_used_only_when_no_ready_one_is_eligible() {
    let mut model = zoned(3);
    model.nodes.nodes[0].not_ready = true;
    assert_eq!(chosen(&model, &model.nodes, 0), [node_ip(1).into(), node_ip(2).into()].into());
    model.target(0).placement.get_or_insert_default().nodes.insert("node-0".into(), 1);
    assert_eq!(chosen(&model, &model.nodes, 0), [node_ip(0).into()].into());
}

#[test]
fn a_listener_is_reachable_only_through_a_node_in_a_shared_family() {
    let mut model = zoned(1);
    assert_eq!(resolved(&model, 0).obstacle, None);
    let other_family = Model { families: vec![Family::IPv6], ..model.clone() };
    assert_eq!(resolved(&other_family, 0).obstacle, Some(Obstacle::NoNodes));
    assert_eq!(resolved(&zoned(0), 0).obstacle, Some(Obstacle::NoNodes));
    model.target(0).placement.get_or_insert_default();
    assert_eq!(resolved(&model, 0).obstacle, Some(Obstacle::NoPlacement));
    model.target(0).health_check_port = 1;
    assert_eq!(resolved(&model, 0).obstacle, Some(Obstacle::NoReadyPods));
}

#[test]
fn nodes_and_node_ports_appear_only_in_endpoints() {
    for protocol in ["TCP", "UDP"] {
        let mut model = Model::new("web", protocol, 3);
        model.nodes.health_port = 10_256;
        let before = model.render();
        model.nodes.nodes.clear();
        model.target(0).port = 1;
        let changed = model.render().into_iter().filter(|resource| !before.contains(resource));
        assert_eq!(changed.map(|resource| resource.kind()).collect::<Vec<_>>(), [Kind::Endpoints]);
    }
}
