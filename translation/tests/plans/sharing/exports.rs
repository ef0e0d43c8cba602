//! What leaves the cluster, and what the sets say of it.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Audience, Export, Kind, Status};
use fairlead_translation::catalog::{Desired, Id};
use serde_json::{Value, json};

use super::{find, join, store_writes};
use crate::rig::Rig;

fn service(key: &str, labels: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {"selector": {"app": name}, "ports": [{"port": 80, "protocol": "TCP"}]},
    })
}

fn set(peer: &str, selector: Value) -> Value {
    json!({
        "apiVersion": "fairlead.dev/v1alpha1",
        "kind": "ExportedServiceSet",
        "metadata": {"namespace": "fairlead-system", "name": peer},
        "spec": {"exportRules": [{"nameSelector": selector}]},
    })
}

fn everything(peer: &str) -> Value {
    set(peer, json!({"namespace": "*", "name": "*"}))
}

/// By the Service that each was made from.
fn exports(rig: &mut Rig) -> BTreeMap<String, (Id, Export)> {
    let exports = rig.hub().into_iter().filter_map(|(id, desired)| {
        let Desired::Present(_, Object::Export(export)) = desired else { return None };
        let origin = export.origin.clone()?;
        Some((format!("{}/{}", origin.namespace, origin.name), (id, export)))
    });
    exports.collect()
}

fn imported_by(rig: &mut Rig, service: &str, peers: &[&str]) {
    let id = exports(rig)[service].0.clone();
    rig.answer(&id, Status { importers: peers.iter().map(ToString::to_string).collect(), ..Default::default() });
}

fn status<'a>(rig: &'a Rig, peer: &str) -> &'a Value {
    &find(rig, "ExportedServiceSet", &format!("fairlead-system/{peer}")).unwrap()["status"]
}

#[test]
fn the_first_rule_decides_and_status_explains_the_rest() {
    let mut rig = Rig::new(&["--gateway-api=false", "--ingress=false"]);
    let plain =
        "shop/basket shop/cart shop/search shop/metrics billing/metrics billing/books billing/secret games/chess";
    plain.split(' ').for_each(|key| rig.put(service(key, json!({}))));
    ["billing/db", "billing/api"].into_iter().for_each(|key| rig.put(service(key, json!({"shared": "yes"}))));
    rig.load(include_str!("exports.yaml"));

    let names = exports(&mut rig).into_iter().map(|(service, (_, export))| {
        let names = export.names.iter().map(|(peer, name)| format!(" {peer}={}/{}", name.namespace, name.name));
        service + &names.collect::<String>()
    });
    assert_eq!(
        names.collect::<Vec<_>>(),
        [
            "billing/api west=billing/api",
            "billing/books default=billing/ledger west=/",
            "billing/db west=billing/ledger",
            "billing/metrics west=billing/stats",
            "games/chess west=games/chess",
            "shop/cart west=store/basket",
            "shop/dns west=store/dns",
            "shop/metrics west=store/metrics",
            "shop/search default=shop/search west=store/search",
        ]
    );
    join(&mut rig, "east", &["west", "north"], &[]);
    imported_by(&mut rig, "shop/dns", &["west"]);
    rig.advance(Duration::from_secs(1));
    rig.assert_golden("sharing/exports");
}

#[test]
fn under_one_rule_the_older_service_keeps_a_name_until_it_goes() {
    let mut rig = Rig::new(&[]);
    rig.put(set("west", json!({"namespace": "*", "name": "db", "alias": {"namespace": "all"}})));
    for (key, created) in [("a/db", "2024-01-01T00:00:00Z"), ("b/db", "2020-01-01T00:00:00Z")] {
        let mut service = service(key, json!({}));
        service["metadata"]["creationTimestamp"] = json!(created);
        rig.put(service);
        rig.settle();
    }
    assert_eq!(exports(&mut rig).into_keys().collect::<Vec<_>>(), ["b/db"]);
    rig.remove("Service", "b/db");
    rig.settle();
    assert_eq!(exports(&mut rig).into_keys().collect::<Vec<_>>(), ["a/db"]);
}

#[test]
fn an_edit_never_gives_a_contested_name_to_the_loser_even_for_one_pass() {
    for (winner, loser) in [("a", "z"), ("z", "a")] {
        let mut rig = Rig::new(&[]);
        [winner, loser].into_iter().for_each(|name| rig.put(service(&format!("shop/{name}"), json!({}))));
        rig.settle();
        let rule = |name: &str| json!({"nameSelector": {"namespace": "shop", "name": name, "alias": {"name": "one"}}});
        let mut exported = false;
        for names in [&[winner, loser][..], &["new", "newer", winner, loser]] {
            let mut set = everything("west");
            set["spec"]["exportRules"] = names.iter().copied().map(rule).collect();
            rig.put(set);
            while rig.step().is_some() {
                let now: Vec<_> = exports(&mut rig).into_keys().collect();
                exported |= !now.is_empty();
                assert!(!exported || now == [format!("shop/{winner}")], "{now:?}");
            }
        }
        assert!(exported);
    }
}

#[test]
fn a_mirror_or_a_companion_is_never_exported() {
    let mut rig = Rig::new(&[]);
    let origin = json!({
        "fairlead.dev/mirror-of": "west", "fairlead.dev/origin-namespace": "a", "fairlead.dev/origin-name": "db",
    });
    let mut mirror = service("a/db-west", origin);
    mirror["spec"]["selector"].take();
    for object in [everything("default"), mirror, service("a/web", json!({}))] {
        rig.put(object);
    }
    rig.put(set("west", json!({"namespace": "a", "name": "db-west"})));
    rig.settle();
    join(&mut rig, "east", &["west"], &[]);
    imported_by(&mut rig, "a/web", &["west"]);
    store_writes(&mut rig);

    assert!(find(&rig, "Service", "a/web-nodeport").is_some());
    assert_eq!(exports(&mut rig).into_keys().collect::<Vec<_>>(), ["a/web"]);
    assert_eq!(status(&rig, "default")["refused"], 0);
    assert_eq!(status(&rig, "west")["refusedServices"][0]["reason"], "Mirror");
}

#[test]
fn neither_a_service_nor_a_set_with_a_guard_exports() {
    let mut rig = Rig::new(&["--gateway-api=false", "--ingress=false"]);
    let mut guarded = service("shop/admin", json!({}));
    guarded["metadata"]["annotations"] = json!({"fairlead.dev/source-ranges": "192.0.2.0/24"});
    [guarded, service("shop/cart", json!({})), everything("west")].into_iter().for_each(|object| rig.put(object));
    join(&mut rig, "east", &["west"], &[]);
    store_writes(&mut rig);
    assert_eq!(exports(&mut rig).keys().collect::<Vec<_>>(), ["shop/cart"]);
    assert_eq!(status(&rig, "west")["refusedServices"][0]["reason"], "UnenforceableGuard");

    let mut guarded = everything("west");
    guarded["metadata"]["annotations"] = json!({"fairlead.dev/source-ranges": "192.0.2.0/24"});
    rig.put(guarded);
    store_writes(&mut rig);
    assert!(exports(&mut rig).is_empty());
    assert_eq!(status(&rig, "west")["conditions"][0]["reason"], "UnenforceableGuard");
}

#[test]
fn only_an_importer_brings_a_companion_and_a_restart_changes_nothing() {
    let mut rig = Rig::new(&[]);
    rig.put(everything("default"));
    rig.put(service("a/web", json!({})));
    rig.settle();
    join(&mut rig, "east", &["west", "hub"], &[]);
    imported_by(&mut rig, "a/web", &[]);
    store_writes(&mut rig);
    assert!(find(&rig, "Service", "a/web-nodeport").is_none());
    assert!(rig.hub().keys().all(|(kind, _)| *kind != Kind::LoadBalancer));

    imported_by(&mut rig, "a/web", &["hub", "west"]);
    store_writes(&mut rig);
    let mut companion = find(&rig, "Service", "a/web-nodeport").unwrap().clone();
    companion["spec"]["ports"][0]["nodePort"] = json!(30080);
    rig.put(companion);
    store_writes(&mut rig);
    let before = exports(&mut rig);
    assert_eq!(before["a/web"].1.ports[0].node_port.as_ref().unwrap().port, 30080);
    assert_eq!(status(&rig, "default")["exportedServices"][0]["importers"], json!(["hub", "west"]));
    let (id, management) = rig.hub().into_iter().find(|((kind, _), _)| *kind == Kind::LoadBalancer).unwrap();
    assert!(
        matches!(&management, Desired::Present(_, Object::LoadBalancer(b)) if b.audience() == Audience::Management)
    );

    rig.restart();
    rig.advance(Duration::from_secs(3_600));
    assert_eq!(store_writes(&mut rig), [""; 0]);
    assert_eq!((exports(&mut rig), &rig.hub()[&id]), (before, &Desired::Held));

    join(&mut rig, "east", &["west", "hub"], &[]);
    imported_by(&mut rig, "a/web", &[]);
    rig.advance(Duration::from_secs(3_600));
    store_writes(&mut rig);
    assert!(find(&rig, "Service", "a/web-nodeport").is_none() && !rig.hub().contains_key(&id));
}

#[test]
fn one_service_costs_the_same_passes_among_many_and_status_stays_bounded() {
    let passes = [10, 1_200].map(|neighbours| {
        let mut rig = Rig::new(&[]);
        rig.put(everything("west"));
        (0..neighbours).for_each(|n| rig.put(service(&format!("a/s{n}"), json!({}))));
        store_writes(&mut rig);
        assert_eq!(status(&rig, "west")["exported"], neighbours);
        assert_eq!(status(&rig, "west")["exportedServices"].as_array().unwrap().len(), neighbours.min(500));
        rig.put(service("a/new", json!({})));
        rig.settle().len()
    });
    assert_eq!(passes[0], passes[1]);
}

#[test]
fn an_unreadable_set_keeps_the_companion_and_the_hubs_service() {
    let mut rig = Rig::new(&[]);
    let mut aliased = set("hub", json!({"namespace": "a", "name": "web", "alias": {"name": "site"}}));
    rig.put(aliased.clone());
    rig.put(service("a/web", json!({})));
    rig.settle();
    join(&mut rig, "east", &["hub"], &[]);
    imported_by(&mut rig, "a/web", &["hub"]);
    store_writes(&mut rig);
    let mut companion = find(&rig, "Service", "a/web-nodeport").unwrap().clone();
    companion["spec"]["ports"][0]["nodePort"] = json!(30080);
    rig.put(companion);
    store_writes(&mut rig);
    let before = rig.hub();

    aliased["spec"]["exportRules"] = json!("from a later release");
    rig.put(aliased);
    rig.settle();
    assert!(before.keys().all(|id| rig.hub().contains_key(id)));
    rig.restart();
    rig.advance(Duration::from_secs(3_600));
    store_writes(&mut rig);
    assert!(find(&rig, "Service", "a/web-nodeport").is_some());
}
