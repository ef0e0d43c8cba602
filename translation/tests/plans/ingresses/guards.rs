//! Guards on Ingresses, and what becomes of them when a path, a limit or the hub is in the way.

use fairlead_proto::agent_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{Kind, Put, Refusal, Route, Rule, Status, hub_message, limits};
use fairlead_runtime::Key;
use serde_json::{Value, json};

use super::{annotated, ingress, put, rig, route, told, with_paths};
use crate::rig::Rig;

const RANGES: &str = "fairlead.dev/source-ranges";
const ALLOWLIST: &str = "nginx.ingress.kubernetes.io/allowlist-source-range";

fn on_shop(name: &str, path_type: &str, path: &str) -> Value {
    with_paths(ingress(name, "web"), "shop.test", &[(path_type, path)])
}

fn guarded(name: &str, path_type: &str, path: &str) -> Value {
    annotated(on_shop(name, path_type, path), RANGES, "10.0.0.0/8")
}

fn rule(rig: &mut Rig, ingress: &str) -> Rule {
    route(rig, ingress).unwrap().rules.remove(0)
}

/// `None` is everyone.
fn admitted(rig: &mut Rig, ingress: &str) -> Option<String> {
    rule(rig, ingress).source_ranges.map(|ranges| ranges.cidrs.join(","))
}

fn is_closed(rule: &Rule) -> bool {
    rule.status == 403 && rule.forward_to.is_empty() && rule.source_ranges == Some(Default::default())
}

#[test]
fn a_client_must_pass_the_guards_of_the_ingress_and_of_its_backend() {
    let mut rig = rig();
    put(&mut rig, annotated(guarded("one", "Prefix", "/"), ALLOWLIST, "10.1.0.0/16, 192.0.2.0/24"));
    put(&mut rig, ingress("open", "web"));
    assert_eq!(admitted(&mut rig, "one").unwrap(), "10.1.0.0/16");

    let service = rig.objects[&("Service".to_owned(), Key::parse("shop/web"))].clone();
    put(&mut rig, annotated(service.clone(), RANGES, "10.1.2.0/24"));
    assert_eq!(["one", "open"].map(|name| admitted(&mut rig, name).unwrap()), ["10.1.2.0/24"; 2]);
    put(&mut rig, annotated(service.clone(), RANGES, "198.51.100.0/24"));
    assert!(is_closed(&rule(&mut rig, "one")) && told(&rig, "Ingress shop/one", "no address passes"));
    put(&mut rig, annotated(service, "fairlead.dev/source-range", "10.0.0.0/8"));
    assert!(is_closed(&rule(&mut rig, "open")) && told(&rig, "Ingress shop/open", "On the Service shop/web"));
}

#[test]
fn a_list_of_all_addresses_is_no_guard() {
    let mut rig = rig();
    for (list, expected) in [("0.0.0.0/0,::/0", None), ("0.0.0.0/0", Some("0.0.0.0/0"))] {
        put(&mut rig, annotated(ingress("one", "web"), ALLOWLIST, list));
        assert_eq!(admitted(&mut rig, "one").as_deref(), expected);
    }
}

#[test]
fn a_misspelt_or_misplaced_guard_closes_the_ingress_and_says_what_to_write() {
    let misspelt = |key| annotated(ingress("one", "web"), key, "10.0.0.0/8");
    let mut labelled = ingress("one", "web");
    labelled["metadata"]["labels"] = json!({RANGES: "192.0.2.1"});
    for (ingress, words) in [
        (misspelt("fairlead.dev/source-range"), RANGES),
        (misspelt("nginx.ingress.kubernetes.io/source-ranges"), RANGES),
        (misspelt("nginx.ingress.kubernetes.io/allowlist-source-ranges"), "Did you mean nginx.ingress"),
        (misspelt("ngnix.kubernetes.io/allowlist-source-range"), ALLOWLIST),
        (misspelt("haproxy.org/allow-list"), "cannot honour"),
        (labelled, "Make it an annotation"),
    ] {
        let mut rig = rig();
        put(&mut rig, ingress);
        assert!(is_closed(&rule(&mut rig, "one")), "{words}");
        assert!(told(&rig, "Ingress shop/one", words) && rig.events.len() == 1, "{:?}", rig.events);
    }
}

#[test]
fn a_bad_annotation_holds_back_neither_narrower_ranges_nor_a_removed_path() {
    let mut rig = rig();
    put(&mut rig, with_paths(guarded("one", "Prefix", "/"), "shop.test", &[("Prefix", "/a"), ("Prefix", "/b")]));
    let mut edited = annotated(on_shop("one", "Prefix", "/a"), RANGES, "10.1.0.0/16");
    for name in ["app-root", "enable-cors", "hsts-max-age", "load-balance", "permanent-redirect", "upstream-vhost"] {
        edited = annotated(edited, &format!("fairlead.dev/{name}"), "not good");
    }
    put(&mut rig, edited);
    let rules = route(&mut rig, "one").unwrap().rules;
    assert!(rules.len() == 1 && rules[0].forward_to.len() == 1, "{rules:?}");
    assert_eq!((admitted(&mut rig, "one").unwrap(), rig.events.len()), ("10.1.0.0/16".into(), 6));
}

#[test]
fn a_guard_holds_on_a_path_that_an_older_ingress_has() {
    let mut rig = rig();
    put(&mut rig, on_shop("a-old", "Prefix", "/admin"));
    put(&mut rig, guarded("young", "Prefix", "/admin/"));
    assert_eq!(admitted(&mut rig, "a-old").unwrap(), "10.0.0.0/8");
    assert!(told(&rig, "Ingress shop/a-old", "the Ingress shop/young refuses"));

    let unreadable = annotated(guarded("young", "Prefix", "/admin/(?!help)"), "fairlead.dev/use-regex", "true");
    put(&mut rig, unreadable);
    assert!(is_closed(&rule(&mut rig, "a-old")) && is_closed(&rule(&mut rig, "young")));
    rig.remove("Ingress", "shop/young");
    rig.settle();
    assert_eq!(admitted(&mut rig, "a-old"), None);
}

#[test]
fn a_guard_covers_what_nginx_would_match_and_an_open_path_needs_no_newer_hub() {
    let mut rig = rig();
    for (ingress, expected) in [
        (guarded("one", "ImplementationSpecific", "/admin"), true),
        (guarded("one", "ImplementationSpecific", "/"), false),
        (guarded("one", "Prefix", "/admin"), false),
        (annotated(guarded("one", "Prefix", "/admin"), "fairlead.dev/rewrite-target", "/"), true),
        (on_shop("one", "ImplementationSpecific", "/admin"), false),
    ] {
        put(&mut rig, ingress.clone());
        assert_eq!(rule(&mut rig, "one").guard_string_prefix, expected, "{ingress}");
    }
    put(&mut rig, guarded("one", "ImplementationSpecific", "/users/[0-9]+"));
    assert_eq!(rule(&mut rig, "one").matches[0].path.as_ref().unwrap().value, "(?i)(?:/users/[0-9]+).*");
}

#[test]
fn an_ingress_too_large_to_send_is_closed_if_it_or_its_class_is_guarded() {
    let paths: Vec<_> = (0..=limits::ROUTE_BYTES / limits::VALUE_BYTES).map(|n| format!("/{n}")).collect();
    let paths: Vec<_> = paths.iter().map(|path| ("Exact", path.as_str())).collect();
    let large = with_paths(ingress("large", "web"), "shop.test", &paths);
    let large = annotated(large, "fairlead.dev/x-forwarded-prefix", &"x".repeat(limits::VALUE_BYTES));
    let mut rig = rig();
    let class = rig.objects[&("IngressClass".to_owned(), Key::cluster("fairlead"))].clone();
    for guarded in [large.clone(), class] {
        put(&mut rig, large.clone());
        assert_eq!(route(&mut rig, "large"), None);
        put(&mut rig, annotated(guarded, RANGES, "192.0.2.0/24"));
        let Route { destinations, rules, .. } = route(&mut rig, "large").unwrap();
        assert!(destinations.is_empty() && !rules.is_empty() && rules.iter().all(is_closed));
    }
}

/// The Routes that the agent sends now.
fn sent(rig: &mut Rig) -> Vec<Put> {
    let messages = std::iter::from_fn(|| rig.planner().catalog().next_message());
    let puts = messages.filter_map(|body| if let Body::Put(put) = body { Some(put) } else { None });
    puts.filter(|put| matches!(put.object, Some(Object::Route(_)))).collect()
}

fn refuse(rig: &mut Rig, Put { name, digest, .. }: Put, reason: &str) -> Vec<Put> {
    let refusal = Refusal { kind: Kind::Route.into(), name, digest, reason: reason.into(), ..Default::default() };
    rig.hear(hub_message::Body::Refusal(Refusal { message: "no".into(), ..refusal }));
    sent(rig)
}

fn closes(put: &Put) -> bool {
    matches!(&put.object, Some(Object::Route(route)) if route.rules.iter().all(is_closed))
}

#[test]
fn a_guarded_route_that_the_hub_refuses_is_closed_there_until_it_changes() {
    for reason in ["Unsupported", "Invalid", "LimitExceeded"] {
        let mut rig = rig();
        rig.connect();
        put(&mut rig, guarded("one", "Prefix", "/admin"));
        let wanted = sent(&mut rig).remove(0);
        let closed = refuse(&mut rig, wanted.clone(), reason).remove(0);
        assert!(closes(&closed) && closed.name == wanted.name && !told(&rig, "Ingress shop/one", "403"));

        let Put { name, digest, .. } = closed;
        rig.hear(hub_message::Body::Status(Status { kind: Kind::Route.into(), name, digest, ..Default::default() }));
        assert!(told(&rig, "Ingress shop/one", &format!("{reason}: no. Until then its guarded paths answer 403.")));
        assert_eq!(sent(&mut rig), []);

        put(&mut rig, guarded("one", "Prefix", "/mended"));
        assert!(matches!(&sent(&mut rig)[..], [put] if !closes(put)));
    }
}

#[test]
fn a_refused_route_is_closed_if_only_its_class_is_guarded() {
    let mut rig = rig();
    let class = rig.objects[&("IngressClass".to_owned(), Key::cluster("fairlead"))].clone();
    put(&mut rig, annotated(class, RANGES, "192.0.2.0/24"));
    rig.connect();
    put(&mut rig, ingress("one", "web"));
    let wanted = sent(&mut rig).remove(0);
    assert!(matches!(&refuse(&mut rig, wanted, "Unsupported")[..], [put] if closes(put)));
}

#[test]
fn a_refused_route_is_left_alone_if_it_has_no_guard_or_the_hub_keeps_trying() {
    for (ingress, reason) in [(ingress("one", "web"), "Unsupported"), (guarded("one", "Prefix", "/"), "NotStored")] {
        let mut rig = rig();
        rig.connect();
        put(&mut rig, ingress);
        let wanted = sent(&mut rig).remove(0);
        assert_eq!(refuse(&mut rig, wanted, reason), []);
    }
}

#[test]
fn a_closed_route_is_tried_again_when_there_may_be_room_and_on_each_new_stream() {
    let mut rig = rig();
    put(&mut rig, ingress("other", "web"));
    rig.connect();
    put(&mut rig, guarded("one", "Prefix", "/admin"));
    let wanted = sent(&mut rig).remove(0);
    refuse(&mut rig, wanted.clone(), "LimitExceeded");
    rig.remove("Ingress", "shop/other");
    rig.settle();
    assert_eq!(sent(&mut rig), std::slice::from_ref(&wanted));

    refuse(&mut rig, wanted.clone(), "Unsupported");
    rig.connect();
    let lists =
        |body: Body| matches!(body, Body::Inventory(list) if list.digests.get(&wanted.name) == Some(&wanted.digest));
    assert!(std::iter::from_fn(|| rig.planner().catalog().next_message()).any(lists));
}
