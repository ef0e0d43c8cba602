//! Mirrors, and the load balancers that they lead to.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fairlead_proto::hub_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{ExportedPort, LoadBalancer, Offer, Offers, Protocol, Status};
use fairlead_runtime::{Key, ObjectRef};
use fairlead_translation::catalog::{Desired, Id};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use super::{find, join, store_writes};
use crate::rig::{Leads, Rig};

pub fn offer(exporter: &str, key: &str, labels: &[(&str, &str)]) -> Offer {
    let (namespace, name) = key.split_once('/').unwrap();
    let port = |name: &str, protocol: Protocol| ExportedPort {
        name: name.into(),
        port: 53,
        protocol: protocol.into(),
        ..Default::default()
    };
    Offer {
        exporter: exporter.into(),
        namespace: namespace.into(),
        name: name.into(),
        labels: labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect(),
        ports: vec![port("tcp", Protocol::Tcp), port("udp", Protocol::Udp)],
    }
}

pub fn select(rig: &mut Rig, text: &str) {
    let metadata = json!({"namespace": "fairlead-system", "name": "service-selector"});
    rig.put(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"selectorConfiguration": text}}),
    );
}

/// An agent of `west`, with the namespace `shop`, that has joined the hub.
pub fn importer(flags: &[&str], selectors: &str) -> Rig {
    let mut rig = Rig::new(flags);
    select(&mut rig, selectors);
    rig.load("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}");
    join(&mut rig, "west", &[], &["edge"]);
    rig
}

/// Lets the hub offer these too, and give every load balancer an address. Returns what the agent wrote to.
pub fn hear(rig: &mut Rig, offered: &[Offer]) -> Vec<String> {
    rig.hear(Body::Offers(Offers { offered: offered.to_vec(), withdrawn: Vec::new(), complete: true }));
    let mut written = store_writes(rig);
    for (id, balancer) in balancers(rig) {
        let address = format!("192.0.2.{}", balancer.origin.unwrap().name.len());
        rig.answer(&id, Status { addresses: vec![address], ..Default::default() });
    }
    written.extend(store_writes(rig));
    written
}

pub fn balancers(rig: &mut Rig) -> BTreeMap<Id, LoadBalancer> {
    let balancers = rig.hub().into_iter().filter_map(|(id, desired)| match desired {
        Desired::Present(_, Object::LoadBalancer(balancer)) => Some((id, balancer)),
        _ => None,
    });
    balancers.collect()
}

pub fn of_kind<'a>(rig: &'a Rig, wanted: &'a str) -> impl Iterator<Item = (&'a Key, &'a Value)> {
    rig.objects.iter().filter(move |((kind, _), _)| kind == wanted).map(|((_, key), object)| (key, object))
}

pub fn services(rig: &Rig) -> Vec<String> {
    of_kind(rig, "Service").map(|(key, _)| key.to_string()).collect()
}

pub fn report<'a>(rig: &'a Rig, key: &str) -> &'a str {
    find(rig, "ConfigMap", "fairlead-system/service-selector-status").unwrap()["data"][key].as_str().unwrap()
}

/// Checks that each slice's ports are listeners for its own mirror's export, and returns how many there are.
pub fn checked_paths(rig: &mut Rig) -> usize {
    let by_address =
        |balancer: LoadBalancer| (format!("192.0.2.{}", balancer.origin.as_ref().unwrap().name.len()), balancer);
    let balancers: BTreeMap<_, _> = balancers(rig).into_values().map(by_address).collect();
    let mut paths = 0;
    for (_, slice) in of_kind(rig, "EndpointSlice") {
        let balancer = &balancers[slice["endpoints"][0]["addresses"][0].as_str().unwrap()];
        for port in slice["ports"].as_array().unwrap() {
            let listener = balancer.listeners.iter().find(|listener| port["port"] == listener.port).unwrap();
            let export = listener.backends[0].to_export().unwrap();
            let mirror = format!("{}-{}", export.name, export.exporter);
            assert_eq!(slice["metadata"]["labels"]["kubernetes.io/service-name"], mirror);
            assert_eq!(port["protocol"], listener.protocol().as_str_name());
            paths += 1;
        }
    }
    paths
}

#[test]
fn the_report_says_what_matched_by_which_set_and_what_stands_in_the_way() {
    let selectors = "- matchLabels: {way: plain}\n- {matchLabels: {way: edge}, gateway: edge}\n\
                     - {matchLabels: {way: secret}, gateway: secret}\n";
    let mut rig = importer(&["--gateway-api=false", "--ingress=false"], selectors);
    rig.load("{apiVersion: v1, kind: Service, metadata: {namespace: shop, name: mine-east}, spec: {}}");
    let plain = [("way", "plain")];
    let written = hear(
        &mut rig,
        &[
            offer("east", "shop/cart", &plain),
            offer("east", "shop/mine", &plain),
            offer("east", "absent/db", &plain),
            offer("east", "shop/search", &[("way", "edge")]),
            offer("east", "shop/vault", &[("way", "secret")]),
            offer("north", "shop/cart", &[]),
        ],
    );
    assert!(!written.contains(&"Service shop/mine-east".to_owned()));
    assert_eq!(report(&rig, "summary"), "6 on offer, 2 imported, 0 pending, 3 blocked\n");
    assert_eq!(
        report(&rig, "offers"),
        "EXPORTER  SERVICE      SET  MIRROR       STATE              PORTS          LABELS\n\
         east      absent/db    1    -            NamespaceMissing   53/TCP,53/UDP  way=plain\n\
         east      shop/mine    1    -            NameTaken          53/TCP,53/UDP  way=plain\n\
         east      shop/vault   3    -            GatewayNotAllowed  53/TCP,53/UDP  way=secret\n\
         east      shop/cart    1    cart-east    Imported           53/TCP,53/UDP  way=plain\n\
         east      shop/search  2    search-east  Imported           53/TCP,53/UDP  way=edge\n\
         north     shop/cart    -    -            NotSelected        53/TCP,53/UDP\n"
    );
    assert_eq!(checked_paths(&mut rig), 4);
    assert!(rig.events.iter().all(|event| !event.starts_with("Service ")), "{:?}", rig.events);
    rig.assert_golden("sharing/imports");

    rig.remove("Service", "shop/mine-east");
    rig.load("{apiVersion: v1, kind: Namespace, metadata: {name: absent}}");
    select(
        &mut rig,
        &selectors.replace("gateway: secret", "gateway: edge").replace("plain}", "plain}\n  gateway: edge"),
    );
    hear(&mut rig, &[]);
    assert_eq!((checked_paths(&mut rig), balancers(&mut rig).len()), (10, 1));
}

#[test]
fn a_restart_deletes_nothing_until_the_offers_are_complete() {
    let mut rig = importer(&[], "- {}");
    // Neither can be told from its mirror's name.
    let offers = [offer("b-c", "shop/a", &[]), offer("east", &format!("shop/{}", "n".repeat(63)), &[])];
    hear(&mut rig, &offers);
    let (mirrors, before) = (services(&rig), rig.hub());
    assert_eq!(mirrors.len(), 2);

    rig.restart();
    join(&mut rig, "west", &[], &[]);
    rig.hear(Body::Offers(Offers::default()));
    rig.advance(Duration::from_secs(3_600));
    assert_eq!((store_writes(&mut rig), rig.hub()), (Vec::new(), before));
    assert_eq!(hear(&mut rig, &offers), [""; 0]);

    rig.restart();
    join(&mut rig, "west", &[], &[]);
    hear(&mut rig, &[offers[0].clone(), offer("c", "shop/a-b", &[])]);
    assert_eq!(services(&rig), ["shop/a-b-c"]);
    assert_eq!(find(&rig, "Service", "shop/a-b-c").unwrap()["metadata"]["labels"]["fairlead.dev/mirror-of"], "b-c");
    assert!(report(&rig, "problems").contains("shop/a-b of c: another Service is called shop/a-b-c"));
}

#[test]
fn a_mirror_follows_its_offer_and_goes_when_that_stops_matching() {
    let mut rig = importer(&[], "- matchLabels: {team: a}");
    let labels = [
        ("team", "a"),
        ("old", "1"),
        ("app.kubernetes.io/instance", "shop"),
        ("kustomize.toolkit.fluxcd.io/name", "shop"),
        ("service.kubernetes.io/service-proxy-name", "other"),
        ("fairlead.dev/companion-of", "db"),
    ];
    hear(&mut rig, &[offer("east", "shop/cart", &labels)]);
    let mut mirror = find(&rig, "Service", "shop/cart-east").unwrap().clone();
    mirror["metadata"]["labels"]["added-here"] = json!("1");
    rig.put(mirror);
    let mut changed = offer("east", "shop/cart", &[&labels[..1], &labels[2..]].concat());
    changed.ports.remove(0);
    hear(&mut rig, &[changed]);

    let labels = find(&rig, "Service", "shop/cart-east").unwrap()["metadata"]["labels"].as_object().unwrap();
    let keys: BTreeSet<_> = labels.keys().map(|key| key.trim_start_matches("fairlead.dev/")).collect();
    assert_eq!(keys, BTreeSet::from(["added-here", "team", "mirror-of", "origin-name", "origin-namespace"]));
    assert_eq!(checked_paths(&mut rig), 1);

    hear(&mut rig, &[offer("east", "shop/cart", &[("team", "b")])]);
    assert!(services(&rig).is_empty() && balancers(&mut rig).is_empty());
}

#[test]
fn a_mirror_that_is_given_a_selector_becomes_its_users() {
    let mut rig = importer(&[], "- {}");
    hear(&mut rig, &[offer("east", "shop/cart", &[])]);
    let mut mirror = find(&rig, "Service", "shop/cart-east").unwrap().clone();
    mirror["spec"]["selector"] = json!({"app": "mine"});
    rig.put(mirror);
    select(&mut rig, "[]");
    assert!(!store_writes(&mut rig).contains(&"Service shop/cart-east".to_owned()));
    assert_eq!(of_kind(&rig, "EndpointSlice").count(), 0);
}

#[test]
fn a_namespace_is_created_only_on_request_and_a_failed_write_is_reported() {
    let mut rig = importer(&["--create-namespaces"], "- {}");
    hear(&mut rig, &[offer("east", "absent/db", &[])]);
    assert_eq!(services(&rig), ["absent/db-east"]);

    rig.failures.insert(ObjectRef::of::<Service>(&Key::parse("shop/cart-east")), "exceeded quota".into());
    rig.hear(Body::Offers(Offers { offered: vec![offer("east", "shop/cart", &[])], ..Default::default() }));
    assert!(rig.events.iter().any(|event| event.contains("WriteFailed") && event.contains("exceeded quota")));
}

#[test]
fn a_full_load_balancer_brings_another_and_no_import_moves() {
    let mut rig = importer(&[], "- {}");
    let offers: Vec<_> = (0..200).map(|n| offer("east", &format!("shop/s{n}"), &[])).collect();
    hear(&mut rig, &offers);
    let sizes: BTreeSet<_> = balancers(&mut rig).values().map(|balancer| balancer.listeners.len()).collect();
    assert_eq!((sizes, checked_paths(&mut rig)), (BTreeSet::from([144, 256]), 400));

    rig.hear(Body::Offers(Offers { withdrawn: offers[..20].to_vec(), ..Default::default() }));
    assert_eq!(store_writes(&mut rig).len(), 21, "twenty mirrors and the report");
    let written = hear(&mut rig, &[offer("east", "shop/a", &[])]);
    assert!(written.iter().all(|to| to.contains("shop/a-east") || to.ends_with("-status")), "{written:?}");

    let before = rig.hub();
    rig.restart();
    assert_eq!((store_writes(&mut rig), rig.hub()), (Vec::new(), before));
}

#[test]
fn two_mirrors_never_share_a_listener_whatever_is_recorded_on_them() {
    let mut rig = importer(&[], "- {}");
    hear(&mut rig, &["shop/a", "shop/b", "shop/c"].map(|key| offer("east", key, &[])));
    let place = "/metadata/annotations/mirror.fairlead.dev~1place";
    let taken = find(&rig, "Service", "shop/a-east").unwrap().pointer(place).unwrap().clone();
    for (key, record) in [("shop/b-east", taken), ("shop/c-east", json!("nonsense"))] {
        let mut mirror = find(&rig, "Service", key).unwrap().clone();
        *mirror.pointer_mut(place).unwrap() = record;
        rig.put(mirror);
    }
    hear(&mut rig, &[]);
    assert_eq!(checked_paths(&mut rig), 6);
}
