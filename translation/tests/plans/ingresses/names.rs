//! An Ingress's generated name, and the certificates that it gets from the hub.

use fairlead_proto::{NameStatus, hub_names};

use super::*;
use crate::names::{self, HOSTNAME, WILDCARD, is_generated, status};

const ISSUE: &str = "fairlead.dev/issue-certificate";

/// An agent whose tenant has a domain and an issuer, with this Ingress.
fn with(ingress: Value) -> Rig {
    let mut rig = rig();
    rig.connect();
    names::grant(&mut rig, true);
    put(&mut rig, ingress);
    rig
}

/// The Ingress `web`, which asks for a name and has one rule for `host`.
fn generating(host: &str) -> Value {
    annotated(with_paths(ingress("web", "web"), host, &[("Prefix", "/")]), HOSTNAME, "auto")
}

fn generated(rig: &mut Rig) -> String {
    route(rig, "web").unwrap().names.unwrap().records.remove(0)
}

/// Each hostname that ends TLS, with its certificates.
fn secure(rig: &mut Rig) -> Vec<(String, Vec<String>)> {
    let listeners = balancer(rig).unwrap().listeners.into_iter().filter(|listener| listener.port == 443);
    let servers = listeners.flat_map(|listener| listener.servers).filter(|server| !server.certificates.is_empty());
    servers.map(|server| (server.hostname, server.certificates)).collect()
}

fn issued(host: &str, hostname: &str) -> (String, Vec<String>) {
    (host.into(), vec![hub_names::certificate(hostname)])
}

/// Has the hub serve the Ingress `web` and say this of its names. Returns what the Ingress then shows.
fn shown(rig: &mut Rig, statuses: &[NameStatus]) -> Value {
    let id = balancer_id(rig);
    rig.answer(&id, Status { addresses: vec!["192.0.2.1".into()], ..Status::default() });
    let id = rig.hub().into_keys().find(|(kind, _)| *kind == Kind::Route).unwrap();
    rig.answer(&id, Status { names: statuses.to_vec(), ..Status::default() });
    rig.store();
    rig.settle();
    rig.objects[&("Ingress".to_owned(), fairlead_runtime::Key::new("shop", "web"))]["status"]["loadBalancer"]["ingress"]
        .clone()
}

#[test]
fn rules_without_a_host_are_served_at_the_generated_name_alone_and_over_https() {
    let mut rig = with(generating(""));
    let (name, sent) = (generated(&mut rig), route(&mut rig, "web").unwrap());
    assert!(is_generated(&name, "web"), "{name}");
    assert_eq!(Vec::from_iter(sent.hostnames()), [&name]);
    assert_eq!(sent.names.unwrap().certificates, [WILDCARD]);
    assert_eq!(secure(&mut rig), [issued(&name, WILDCARD)]);

    names::grant(&mut rig, false);
    assert_eq!((generated(&mut rig), secure(&mut rig), rig.events.len()), (name, vec![], 0), "{:?}", rig.events);
}

#[test]
fn the_name_shows_once_it_has_its_record_and_its_certificate() {
    let mut rig = with(showing(generating(""), "192.0.2.1", "fairlead"));
    let name = generated(&mut rig);
    let (without, both) = (json!([{"ip": "192.0.2.1"}]), json!([{"ip": "192.0.2.1"}, {"hostname": name}]));
    let steps = [
        ("RecordPending", "Issued", &without),
        ("Published", "IssuancePending", &without),
        ("Published", "Issued", &both),
        ("Published", "IssuanceFailed", &both),
        ("HostnameTaken", "Issued", &without),
    ];
    for (record, certificate, expected) in steps {
        let statuses = [status(&name, record), status(WILDCARD, certificate)];
        assert_eq!(shown(&mut rig, &statuses), *expected, "{record} {certificate}");
    }
    assert!(
        told(&rig, "Ingress shop/web", "the hub says IssuanceFailed") && !told(&rig, "Ingress shop/web", "Pending")
    );
}

#[test]
fn a_wait_gets_an_event_once_it_has_lasted_five_minutes() {
    let mut rig = with(generating(""));
    let name = generated(&mut rig);
    shown(&mut rig, &[status(&name, "RecordPending")]);
    rig.advance(Duration::from_secs(290));
    assert!(!told(&rig, "Ingress shop/web", "RecordPending"));
    rig.advance(Duration::from_secs(20));
    assert!(told(&rig, "Ingress shop/web", "RecordPending"), "{:?}", rig.events);
}

#[test]
fn a_rule_without_a_host_takes_no_request_while_it_has_no_name() {
    let mistyped = annotated(generating(""), HOSTNAME, "true");
    for (ingress, has_domain, words) in [(generating(""), false, "has no domain"), (mistyped, true, "use auto")] {
        let mut rig = rig();
        rig.connect();
        if has_domain {
            names::grant(&mut rig, true)
        } else {
            names::deny(&mut rig)
        }
        put(&mut rig, ingress);
        assert!(route(&mut rig, "web").is_none_or(|route| route.rules.is_empty()), "{words}");
        assert!(told(&rig, "Ingress shop/web", words), "{:?}", rig.events);
    }
}

#[test]
fn a_generated_alias_has_the_guards_of_every_ingress_of_its_host() {
    let mut rig = with(generating("shop.test"));
    let admin = with_paths(ingress("admin", "web"), "shop.test", &[("Prefix", "/admin")]);
    put(&mut rig, annotated(admin, "fairlead.dev/source-ranges", "10.0.0.0/8"));
    let (name, admin) = (generated(&mut rig), route(&mut rig, "admin").unwrap());
    assert_eq!(Vec::from_iter(route(&mut rig, "web").unwrap().hostnames()), ["shop.test", &name]);
    assert_eq!(Vec::from_iter(admin.hostnames()), ["shop.test", &name]);
    assert!(admin.rules.iter().all(|rule| rule.source_ranges.is_some()));
    assert_eq!(secure(&mut rig), [issued(&name, WILDCARD)]);
}

#[test]
fn only_hosts_without_a_secret_get_a_certificate_and_a_listed_wildcard_serves_for_its_hosts() {
    let mut web = annotated(ingress("web", "web"), ISSUE, "true");
    let rule = web["spec"]["rules"][0].clone();
    let hosts = ["a.east.test", "a.wild.test", "plain.test", "shop.test"];
    web["spec"]["rules"] = hosts.iter().map(|host| json!({"host": host, "http": rule["http"]})).collect();
    web["spec"]["tls"] = json!([{"hosts": ["shop.test"], "secretName": "own"}, {"hosts": ["*.wild.test"]}]);
    let mut rig = with(secret("own", true));
    put(&mut rig, web);
    assert_eq!(route(&mut rig, "web").unwrap().names.unwrap().certificates, [WILDCARD, "*.wild.test", "plain.test"]);
    let (own, others): (Vec<_>, Vec<_>) = secure(&mut rig).into_iter().partition(|(host, _)| host == "shop.test");
    assert!(fairlead_proto::names::is_secret(&own[0].1[0]));
    let expected =
        [issued("*.wild.test", "*.wild.test"), issued("a.east.test", WILDCARD), issued("plain.test", "plain.test")];
    assert_eq!((others, rig.events.len()), (expected.into(), 0), "{:?}", rig.events);

    names::grant(&mut rig, false);
    assert!(told(&rig, "Ingress shop/web", "has no issuer"), "{:?}", rig.events);
}

#[test]
fn a_secret_of_any_ingress_is_served_before_a_certificate_from_the_hub() {
    let on_shop = |name, path| with_paths(ingress(name, "web"), "shop.test", &[("Prefix", path)]);
    let mut rig = with(annotated(on_shop("first", "/"), ISSUE, "true"));
    let mut second = on_shop("second", "/cart");
    second["spec"]["tls"] = json!([{"hosts": ["shop.test"], "secretName": "own"}]);
    [secret("own", true), second].into_iter().for_each(|object| put(&mut rig, object));
    assert!(fairlead_proto::names::is_secret(&secure(&mut rig)[0].1[0]));
    assert!(told(&rig, "Ingress shop/first", "comes from the Ingress shop/second"), "{:?}", rig.events);
}

#[test]
fn a_new_leader_changes_nothing_until_the_hub_has_named_the_domain() {
    let mut rig = with(showing(generating(""), "192.0.2.1", "fairlead"));
    let name = generated(&mut rig);
    shown(&mut rig, &[status(&name, "Published"), status(WILDCARD, "Issued")]);
    let before = rig.hub();
    rig.restart();
    assert_eq!((route(&mut rig, "web"), balancer(&mut rig), writes(&mut rig)), (None, None, json!({})));
    assert!(before.keys().eq(rig.hub().keys()));
    rig.connect();
    names::grant(&mut rig, true);
    assert_eq!(generated(&mut rig), name);
}

#[test]
fn an_ingress_can_decline_records_and_a_mistyped_value_does_too() {
    for (value, declines) in [("false", true), ("flase", true), ("true", false)] {
        let mut rig = with(annotated(ingress("web", "web"), "fairlead.dev/dns-records", value));
        assert_eq!(route(&mut rig, "web").unwrap().names.is_some_and(|it| it.only_listed_records), declines);
        assert_eq!(told(&rig, "Ingress shop/web", "dns-records"), value == "flase");
    }
}

#[test]
fn a_bad_value_asks_for_a_certificate_unless_it_says_no() {
    for (value, asks) in [("ture", true), ("yes", true), ("no", false), ("Off", false)] {
        let mut rig = with(annotated(ingress("web", "web"), ISSUE, value));
        assert_eq!(route(&mut rig, "web").unwrap().names.is_some(), asks, "{value}");
        assert!(told(&rig, "Ingress shop/web", "use true or false"), "{:?}", rig.events);
    }
}
