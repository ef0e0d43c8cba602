//! Which load balancer serves a class, and what the class's annotations do to it.

use std::time::Duration;

use fairlead_proto::agent_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{Kept, Kind, LoadBalancer, Refusal, SourceRanges, Status, hub_message};
use fairlead_translation::catalog::Desired;
use serde_json::{Value, json};

use super::{
    annotated, balancer, balancer_id, grant, ingress, put, rig, route, secret, showing, told, with_paths, writes,
};
use crate::rig::Rig;

const RANGES: &str = "fairlead.dev/source-ranges";
const MARK: &str = "fairlead.dev/own-load-balancer";
const MINUTE: Duration = Duration::from_secs(60);

/// A class that is younger than the class `fairlead`.
fn class(name: &str, annotations: Value) -> Value {
    let metadata = json!({"name": name, "creationTimestamp": "2024-01-01T00:00:00Z", "annotations": annotations});
    json!({"kind": "IngressClass", "metadata": metadata, "spec": {"controller": "fairlead.dev/ingress"}})
}

fn oldest(annotations: Value) -> Value {
    let mut class = class("fairlead", annotations);
    class["metadata"]["creationTimestamp"] = Value::Null;
    class
}

/// An Ingress with the name of its class.
fn member(class: &str) -> Value {
    let mut ingress = ingress(class, "web");
    ingress["spec"]["ingressClassName"] = json!(class);
    ingress
}

fn add(rig: &mut Rig, name: &str, annotations: Value) {
    put(rig, class(name, annotations));
    put(rig, member(name));
}

fn attached_to(rig: &mut Rig, ingress: &str) -> String {
    route(rig, ingress).unwrap().attachments.remove(0).load_balancer
}

fn balancer_of(rig: &mut Rig, ingress: &str) -> LoadBalancer {
    let id = (Kind::LoadBalancer, attached_to(rig, ingress));
    match rig.hub().remove(&id) {
        Some(Desired::Present(_, Object::LoadBalancer(balancer))) => balancer,
        other => panic!("{other:?}"),
    }
}

/// Lets the hub give an address to the load balancer of this Ingress.
fn grant_to(rig: &mut Rig, ingress: &str) {
    rig.connect();
    let id = (Kind::LoadBalancer, attached_to(rig, ingress));
    rig.answer(&id, Status { addresses: vec!["192.0.2.2".into()], ..Default::default() });
}

/// The annotations that the agent wants to add to a class.
fn mark_of(rig: &mut Rig, class: &str) -> Value {
    writes(rig)[format!("IngressClass {class}")]["merge"]["metadata"]["annotations"].take()
}

fn ranges(cidrs: &[&str]) -> Option<SourceRanges> {
    Some(SourceRanges { cidrs: cidrs.iter().map(ToString::to_string).collect() })
}

#[test]
fn only_a_class_with_other_settings_than_the_oldest_gets_its_own_load_balancer() {
    let mut rig = rig();
    let shared = balancer_id(&mut rig).1;
    put(&mut rig, oldest(json!({"fairlead.dev/address": "192.0.2.1"})));
    for (name, annotations, own) in [
        ("plain", json!({}), false),
        ("noted", json!({"example.com/owner": "ann", RANGES: ""}), false),
        ("alike", json!({"fairlead.dev/address": "192.0.2.1"}), false),
        ("office", json!({"fairlead.dev/address": "192.0.2.2", RANGES: "10.0.0.0/8"}), true),
        ("cloud", json!({"service.beta.kubernetes.io/aws-load-balancer-scheme": "internal"}), true),
        ("asked", json!({MARK: "true"}), true),
        ("ingress", json!({"fairlead.dev/access-log": "true"}), true),
    ] {
        add(&mut rig, name, annotations);
        assert_eq!(attached_to(&mut rig, name) != shared, own, "{name}");
    }
    let (office, plain) = (balancer_of(&mut rig, "office"), balancer_of(&mut rig, "plain"));
    assert_eq!((office.source_ranges, plain.source_ranges), (ranges(&["10.0.0.0/8"]), None));
    assert_eq!(office.addressing.unwrap().requested, ["192.0.2.2"]);
    assert_eq!(plain.addressing.unwrap().requested, ["192.0.2.1"]);
}

#[test]
fn no_class_changes_its_load_balancer_when_the_oldest_is_deleted_or_its_settings_are() {
    let mut rig = rig();
    add(&mut rig, "office", json!({RANGES: "10.0.0.0/8"}));
    add(&mut rig, "plain", json!({}));
    let places = |rig: &mut Rig| ["office", "plain"].map(|name| attached_to(rig, name));
    let before = places(&mut rig);
    let mark = mark_of(&mut rig, "office");
    assert_eq!(mark, json!({MARK: "true"}));
    put(&mut rig, class("office", json!({RANGES: "10.0.0.0/8", MARK: "true"})));
    assert_eq!(mark_of(&mut rig, "office"), Value::Null);

    rig.remove("IngressClass", "fairlead");
    rig.restart();
    assert_eq!(places(&mut rig), before);
    assert_eq!(balancer_of(&mut rig, "plain").source_ranges, None);
    put(&mut rig, class("office", mark));
    assert_eq!(places(&mut rig), before);

    rig.remove("IngressClass", "office");
    rig.settle();
    assert!(!rig.hub().contains_key(&(Kind::LoadBalancer, before[0].clone())));
}

#[test]
fn two_classes_that_get_the_same_edit_in_turn_share_again_unless_the_new_address_has_lasted() {
    for (has_address, pause, stays) in [(true, MINUTE / 2, false), (false, 10 * MINUTE, false), (true, MINUTE, true)] {
        let mut rig = rig();
        rig.now = "2025-01-01T00:00:00Z".parse().unwrap();
        put(&mut rig, oldest(json!({RANGES: "10.0.0.0/8"})));
        add(&mut rig, "twin", json!({RANGES: "10.0.0.0/8"}));
        let shared = attached_to(&mut rig, "twin");

        put(&mut rig, oldest(json!({RANGES: "10.1.0.0/16"})));
        if has_address {
            grant_to(&mut rig, "twin");
        }
        rig.advance(pause);
        assert_eq!(balancer_of(&mut rig, "twin").source_ranges, ranges(&["10.0.0.0/8"]));
        let mut annotations = mark_of(&mut rig, "twin");
        annotations[RANGES] = json!("10.1.0.0/16");
        put(&mut rig, class("twin", annotations));
        assert_eq!(attached_to(&mut rig, "twin") != shared, stays, "after {pause:?}");
    }
}

#[test]
fn a_guard_that_cannot_be_enforced_closes_its_class_and_no_other() {
    let mut labelled = class("labelled", json!({}));
    labelled["metadata"]["labels"] = json!({RANGES: "192.0.2.1"});
    for (class, words) in [
        (
            class("misspelt", json!({"fairlead.dev/source-range": "10.0.0.0/8"})),
            "Did you mean fairlead.dev/source-ranges?",
        ),
        (class("auth", json!({"nginx.ingress.kubernetes.io/auth-url": "http://a.test"})), "auth-url"),
        (class("bad", json!({RANGES: "office"})), "\"office\""),
        (labelled, "Make it an annotation"),
    ] {
        let (mut rig, name) = (rig(), class["metadata"]["name"].as_str().unwrap().to_owned());
        [class, member(&name), member("fairlead")].into_iter().for_each(|it| put(&mut rig, it));
        assert_eq!(balancer_of(&mut rig, &name).source_ranges, ranges(&[]), "{name}");
        assert_eq!(balancer_of(&mut rig, "fairlead").source_ranges, None);
        assert!(
            told(&rig, &format!("IngressClass {name}"), words) && told(&rig, &format!("Ingress shop/{name}"), words)
        );
        assert_eq!(rig.events.len(), 2, "{:?}", rig.events);
    }
}

#[test]
fn a_bad_address_keeps_its_last_value_and_holds_back_nothing_else_also_across_a_restart() {
    let mut rig = rig();
    let set = |rig: &mut Rig, address, cidr| put(rig, oldest(json!({"fairlead.dev/address": address, RANGES: cidr})));
    let described = |rig: &mut Rig| balancer(rig).map(|it| (it.addressing.unwrap().requested, it.source_ranges));
    let expected = |cidr| Some((vec!["192.0.2.1".to_owned()], ranges(&[cidr])));
    set(&mut rig, "192.0.2.1", "10.0.0.0/8");
    put(&mut rig, showing(member("fairlead"), "192.0.2.1", "fairlead"));
    set(&mut rig, "192.0.2", "10.1.0.0/16");
    assert_eq!(described(&mut rig), expected("10.1.0.0/16"));

    let kept = Some(Kept { load_balancer: balancer(&mut rig) });
    rig.restart();
    set(&mut rig, "192.0.2", "10.1.2.0/24");
    assert_eq!(described(&mut rig), None);
    rig.connect();
    let (kind, name) = balancer_id(&mut rig);
    rig.hear(hub_message::Body::Status(Status { kind: kind.into(), name, kept, ..Default::default() }));
    assert_eq!((described(&mut rig), writes(&mut rig)), (expected("10.1.2.0/24"), json!({})));
    assert!(told(&rig, "IngressClass fairlead", "InvalidAnnotation") && !told(&rig, "Ingress shop/fairlead", ""));
}

#[test]
fn narrower_ranges_take_effect_although_the_hub_refuses_the_load_balancer() {
    let mut rig = rig();
    put(&mut rig, member("fairlead"));
    let stored = balancer(&mut rig).unwrap();
    rig.connect();
    put(&mut rig, oldest(json!({RANGES: "10.0.0.0/8", "fairlead.dev/access-log": "true"})));
    let ((kind, name), wanted) = (balancer_id(&mut rig), Object::LoadBalancer(balancer(&mut rig).unwrap()));
    let (digest, kept) = (wanted.digest().as_bytes().to_vec(), Some(Kept { load_balancer: Some(stored.clone()) }));
    let refusal = Refusal { kind: kind.into(), name, digest, reason: "Unsupported".into(), kept, ..Default::default() };
    rig.hear(hub_message::Body::Refusal(refusal));
    let Some(Body::Put(sent)) = rig.planner().catalog().next_message() else { panic!("nothing is sent") };
    assert_eq!(
        sent.object,
        Some(Object::LoadBalancer(LoadBalancer { source_ranges: ranges(&["10.0.0.0/8"]), ..stored }))
    );
}

#[test]
fn ingresses_on_different_load_balancers_share_no_path_guard_or_certificate() {
    let mut rig = rig();
    let mut secure = annotated(with_paths(member("office"), "shop.test", &[("Prefix", "/")]), RANGES, "10.0.0.0/8");
    secure["spec"]["tls"] = json!([{"secretName": "good"}]);
    let open = with_paths(member("fairlead"), "shop.test", &[("Prefix", "/")]);
    [class("office", json!({MARK: "true"})), secret("good", true), secure, open]
        .into_iter()
        .for_each(|it| put(&mut rig, it));
    let open = route(&mut rig, "fairlead").unwrap().rules.remove(0);
    assert!(!open.require_tls && !open.is_guarded());
    assert_eq!(["fairlead", "office"].map(|name| balancer_of(&mut rig, name).listeners.len()), [1, 2]);
    assert!(rig.events.is_empty(), "{:?}", rig.events);
}

#[test]
fn an_ingress_that_moves_to_another_load_balancer_stops_showing_the_old_address() {
    let mut rig = rig();
    add(&mut rig, "office", json!({}));
    grant(&mut rig, "192.0.2.1");
    put(&mut rig, showing(member("office"), "192.0.2.1", "fairlead"));
    put(&mut rig, class("office", json!({MARK: "true"})));
    assert_eq!(writes(&mut rig)["Ingress shop/office status"]["set"]["/status/loadBalancer"]["ingress"], json!([]));
}

#[test]
fn too_many_tls_hosts_cost_the_youngest_ingress_its_certificate_and_hold_nothing_back() {
    let mut rig = rig();
    let secured = |name: &str, hosts: Vec<String>| {
        let mut ingress = ingress(name, "web");
        ingress["spec"]["tls"] = json!([{"hosts": hosts, "secretName": "good"}]);
        ingress
    };
    let many = (0..fairlead_proto::limits::SERVERS).map(|n| format!("*.{n}.test")).collect();
    [
        secret("good", true),
        secured("a", vec!["shop.test".into()]),
        secured("b", many),
        oldest(json!({RANGES: "10.0.0.0/8"})),
    ]
    .into_iter()
    .for_each(|it| put(&mut rig, it));
    let balancer = balancer_of(&mut rig, "a");
    assert_eq!((balancer.listeners[1].servers.len(), balancer.source_ranges), (1, ranges(&["10.0.0.0/8"])));
    assert!(told(&rig, "Ingress shop/b", "TooManyCertificates") && !told(&rig, "Ingress shop/a", ""));
}

#[test]
fn a_misspelt_class_is_told_the_likely_name() {
    let mut rig = rig();
    [member("fairled"), member("nginx")].into_iter().for_each(|it| put(&mut rig, it));
    rig.advance(super::GRACE);
    assert!(told(&rig, "Ingress shop/fairled", "Did you mean fairlead?") && rig.events.len() == 1);
}

#[test]
fn the_shared_load_balancer_has_the_name_that_release_0_1_0_gave_it() {
    let mut rig = rig();
    put(&mut rig, oldest(json!({RANGES: "10.0.0.0/8"})));
    put(&mut rig, member("fairlead"));
    assert_eq!(attached_to(&mut rig, "fairlead"), "fairlead-system-ingress-bmx75j4sf4");
}

#[test]
fn a_class_chooses_a_pool_and_trusts_proxies_and_an_ingress_that_names_a_pool_is_closed() {
    let (mut rig, pool) = (rig(), "fairlead.dev/address-pool");
    add(
        &mut rig,
        "inner",
        json!({pool: "internal", "fairlead.dev/trusted-proxies": "192.0.2.0/24", "metallb.io/allow-shared-ip": "A key!"}),
    );
    let good = balancer_of(&mut rig, "inner");
    assert_eq!(
        (good.pool(), &good.trusted_proxies.as_ref().unwrap().cidrs[..]),
        (Some("internal"), &["192.0.2.0/24".to_owned()][..])
    );
    assert!(good.addressing.as_ref().unwrap().share_key.starts_with("key-"));

    put(
        &mut rig,
        class("inner", json!({"fairlead.dev/addresspool": "internal", "fairlead.dev/trusted-proxies": "all"})),
    );
    let kept = balancer_of(&mut rig, "inner");
    assert_eq!((kept.pool(), &kept.trusted_proxies), (good.pool(), &good.trusted_proxies));
    assert!(told(&rig, "IngressClass inner", "Did you mean fairlead.dev/address-pool?"));

    for key in ["address-pool", "fairlead.dev.address-pool"] {
        put(&mut rig, class("inner", json!({key: "internal"})));
        assert_eq!(balancer_of(&mut rig, "inner").pool(), good.pool());
        assert!(told(&rig, "IngressClass inner", &format!("annotation {key} is unknown")));
    }

    put(&mut rig, class("inner", json!({"metallb.io/address-pool": "internal"})));
    assert!(told(&rig, "IngressClass inner", "metallb.io/address-pool (use fairlead.dev/address-pool)"));

    let proxies = "fairlead.dev/trusted-proxies";
    for (key, value, status) in
        [(pool, "internal", 403), (proxies, "192.0.2.0/24", 0), (proxies, "192.0.2.0/24, Only", 403)]
    {
        put(&mut rig, annotated(ingress("one", "web"), key, value));
        assert_eq!(route(&mut rig, "one").unwrap().rules[0].status, status, "{key}: {value}");
    }
}

/// A cluster whose agent also serves the class `nginx`.
fn taking_over(flags: &[&str]) -> Rig {
    let mut rig =
        Rig::new(&[&["--gateway-api=false", "--ingress-other-classes=nginx,legacy,inner=office"], flags].concat());
    crate::services::import_nothing(&mut rig);
    rig.load(super::BASE);
    rig
}

/// The class that the chart of ingress-nginx makes, which is older than those of [`class`].
fn nginx_class() -> Value {
    let annotations = json!({"meta.helm.sh/release-name": "ingress-nginx", "meta.helm.sh/release-namespace": "web"});
    let labels = json!({"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "ingress-nginx-4.11.3"});
    json!({
        "kind": "IngressClass",
        "metadata": {"name": "nginx", "annotations": annotations, "labels": labels},
        "spec": {"controller": "k8s.io/ingress-nginx", "parameters": {"kind": "Settings", "name": "nginx"}},
    })
}

fn of_class(mut ingress: Value, class: Option<&str>) -> Value {
    ingress["spec"]["ingressClassName"] = json!(class);
    ingress
}

fn load_balancers(rig: &mut Rig) -> usize {
    rig.hub().into_keys().filter(|(kind, _)| *kind == Kind::LoadBalancer).count()
}

#[test]
fn a_listed_class_is_served_on_one_load_balancer_before_and_after_it_is_deleted() {
    let mut rig = taking_over(&[]);
    put(&mut rig, nginx_class());
    put(&mut rig, of_class(ingress("a", "web"), Some("nginx")));
    put(&mut rig, annotated(of_class(ingress("b", "web"), None), "kubernetes.io/ingress.class", "legacy"));
    put(&mut rig, of_class(ingress("c", "web"), Some("traefik")));
    let served = |rig: &mut Rig| (["a", "b", "c"].map(|name| route(rig, name)), balancer(rig).unwrap());
    let before = served(&mut rig);
    assert_eq!((before.0.each_ref().map(Option::is_some), load_balancers(&mut rig)), ([true, true, false], 1));
    rig.remove("IngressClass", "nginx");
    rig.advance(MINUTE);
    assert_eq!(served(&mut rig), before);
    assert!(rig.events.is_empty(), "{:?}", rig.events);
}

#[test]
fn an_older_listed_class_shares_the_settings_of_our_own() {
    let mut rig = taking_over(&[]);
    put(&mut rig, nginx_class());
    put(&mut rig, class("fairlead", json!({RANGES: "192.0.2.0/24"})));
    put(&mut rig, of_class(ingress("a", "web"), Some("nginx")));
    assert_eq!(balancer(&mut rig).unwrap().source_ranges.unwrap().cidrs, ["192.0.2.0/24"]);
    assert_eq!((load_balancers(&mut rig), writes(&mut rig)), (1, json!({})));
}

#[test]
fn no_deleted_class_takes_the_guard_off_a_listed_one() {
    let mut rig = taking_over(&[]);
    put(&mut rig, annotated(nginx_class(), RANGES, "198.51.100.0/24"));
    put(&mut rig, of_class(ingress("a", "web"), Some("nginx")));
    assert!(route(&mut rig, "a").is_none() && told(&rig, "Ingress shop/a", "list nginx=THAT-CLASS"));

    put(&mut rig, class("office", json!({RANGES: "192.0.2.0/24"})));
    put(&mut rig, member("inner"));
    put(&mut rig, member("legacy"));
    assert_eq!(balancer_of(&mut rig, "inner").source_ranges, ranges(&["192.0.2.0/24"]));
    assert_eq!(balancer_of(&mut rig, "legacy").source_ranges, None);
    for (deleted, ingress) in [("office", "inner"), ("fairlead", "legacy")] {
        rig.remove("IngressClass", deleted);
        rig.settle();
        assert!(route(&mut rig, ingress).is_none() && told(&rig, &format!("Ingress shop/{ingress}"), "UnknownClass"));
    }
}

#[test]
fn an_ingress_that_borrows_the_default_certificate_gets_its_address() {
    let mut rig = rig();
    let mut borrower = ingress("a", "web");
    borrower["spec"]["tls"] = json!([{"hosts": ["a.test"]}]);
    put(&mut rig, oldest(json!({"fairlead.dev/default-certificate": "shop/wildcard"})));
    put(&mut rig, borrower);
    assert!(told(&rig, "IngressClass fairlead", "The Secret shop/wildcard does not exist"));
    put(&mut rig, secret("wildcard", true));
    grant(&mut rig, "192.0.2.1");
    assert_eq!(balancer(&mut rig).unwrap().listeners[1].servers[0].certificates.len(), 1);
    assert!(writes(&mut rig)["Ingress shop/a status"].to_string().contains("192.0.2.1"));
    assert!(told(&rig, "Ingress shop/a", "CertificateMismatch"));
}

#[test]
fn a_listed_class_that_is_the_default_takes_the_ingresses_with_no_class() {
    let mut rig = taking_over(&[]);
    put(&mut rig, nginx_class());
    put(&mut rig, of_class(ingress("a", "web"), None));
    assert!(route(&mut rig, "a").is_none());
    put(&mut rig, annotated(nginx_class(), "ingressclass.kubernetes.io/is-default-class", "true"));
    grant(&mut rig, "192.0.2.1");
    assert!(route(&mut rig, "a").is_some());
    assert_eq!(writes(&mut rig), json!({}));
}

#[test]
fn without_status_the_address_is_told_once_and_nothing_is_written_or_cleared() {
    let mut rig = taking_over(&[]);
    let foreign = showing(of_class(ingress("a", "web"), Some("nginx")), "203.0.113.9", "nginx-ingress-controller");
    put(&mut rig, foreign.clone());
    assert!(rig.events.is_empty());
    grant(&mut rig, "192.0.2.1");
    rig.advance(MINUTE);
    assert!(told(&rig, "Ingress shop/a", "Normal AddressAssigned: Fairlead serves this Ingress at 192.0.2.1,"));

    rig.events.clear();
    put(&mut rig, with_paths(foreign.clone(), "a.test", &[("Prefix", "/new")]));
    super::accept_routes(&mut rig, &[]);
    let mut leaving = showing(foreign, "192.0.2.1", fairlead_runtime::MANAGER);
    assert_eq!(writes(&mut rig), json!({}));
    leaving["metadata"]["deletionTimestamp"] = json!("2024-01-01T00:00:00Z");
    put(&mut rig, leaving);
    assert_eq!((writes(&mut rig), rig.events.len()), (json!({}), 0));
}

#[test]
fn with_status_the_other_controllers_address_is_replaced() {
    let mut rig = taking_over(&["--ingress-other-classes-status=true"]);
    put(&mut rig, showing(of_class(ingress("a", "web"), Some("nginx")), "203.0.113.9", "nginx-ingress-controller"));
    grant(&mut rig, "192.0.2.1");
    rig.advance(MINUTE);
    assert!(writes(&mut rig).to_string().contains("192.0.2.1") && rig.events.is_empty());
}
