//! What goes by host: the redirect to HTTPS, HSTS, the default backend, and the names in a certificate.

use fairlead_proto::{Rule, WeightedDestination};
use serde_json::{Value, json};

use super::{annotated, ingress, put, rig, route, secret, told, with_paths};
use crate::rig::Rig;

const HSTS: &str = "max-age=31536000; includeSubDomains";

fn secured(name: &str, hosts: &[&str]) -> Value {
    let mut ingress = ingress(name, "web");
    ingress["spec"] = json!({"ingressClassName": "fairlead", "tls": [{"hosts": hosts, "secretName": "good"}]});
    ingress
}

fn login(host: &str) -> Value {
    with_paths(ingress("login", "web"), host, &[("Prefix", "/login")])
}

fn rule(rig: &mut Rig) -> Rule {
    route(rig, "login").unwrap().rules.remove(0)
}

fn hsts(forward_to: &[WeightedDestination]) -> Option<&str> {
    Some(&forward_to[0].response_headers.as_ref()?.set["strict-transport-security"])
}

#[test]
fn an_ingress_without_tls_is_redirected_while_another_has_a_certificate_for_its_host() {
    for (hosts, host, redirected) in [
        (&["shop.test"][..], "shop.test", true),
        (&["*.shop.test"], "a.shop.test", true),
        (&["*.shop.test"], "*.shop.test", true),
        (&["*.shop.test"], "a.b.shop.test", false),
        (&["shop.test"], "blog.test", false),
        (&[], "shop.test", false),
    ] {
        let mut rig = rig();
        [login(host), secret("good", true), secured("secure", hosts)].into_iter().for_each(|it| put(&mut rig, it));
        assert_eq!(rule(&mut rig).require_tls, redirected, "{host} beside {hosts:?}");
        rig.remove("Ingress", "shop/secure");
        rig.settle();
        assert!(!rule(&mut rig).require_tls);
    }
}

#[test]
fn a_wildcard_under_tls_redirects_the_hosts_that_only_a_rule_with_no_host_serves() {
    let mut rig = rig();
    [login(""), secret("good", true), secured("secure", &["*.shop.test"])].into_iter().for_each(|it| put(&mut rig, it));
    let [rest] = &route(&mut rig, "secure").unwrap().rules[..] else { panic!("it has not one rule") };
    assert_eq!((&*rest.hostname, rest.single_label, rest.redirect.is_some()), ("*.shop.test", true, true));
}

#[test]
fn an_ingress_that_redirects_to_https_fails_while_its_host_has_no_good_certificate() {
    let problems = |rig: &Rig| rig.problems().into_iter().filter(|it| it.contains("/login")).collect::<Vec<_>>();
    let mut rig = rig();
    put(&mut rig, annotated(login("shop.test"), "fairlead.dev/force-ssl-redirect", "true"));
    assert_eq!(problems(&rig), ["Ingress shop/login: InvalidCertificate"]);
    put(&mut rig, login("shop.test"));
    assert_eq!(problems(&rig), [""; 0]);

    put(&mut rig, secured("secure", &["shop.test", "blog.test"]));
    assert_eq!(problems(&rig), ["Ingress shop/login: InvalidCertificate"]);
    put(&mut rig, secret("good", true));
    assert_eq!(problems(&rig), [""; 0]);
    put(&mut rig, login("blog.test"));
    assert_eq!(problems(&rig), ["Ingress shop/login: CertificateMismatch"]);
}

#[test]
fn hsts_goes_with_answers_over_https_only_and_can_be_changed() {
    let mut rig = rig();
    put(&mut rig, login("shop.test"));
    assert!(hsts(&rule(&mut rig).forward_to).is_none() && rule(&mut rig).cases.is_empty());
    [secret("good", true), secured("secure", &["shop.test"])].into_iter().for_each(|it| put(&mut rig, it));
    assert_eq!(hsts(&rule(&mut rig).forward_to), Some(HSTS));

    let mut with = |name: &str, value| {
        put(&mut rig, annotated(login("shop.test"), &format!("fairlead.dev/{name}"), value));
        rule(&mut rig)
    };
    let both = with("ssl-redirect", "false");
    assert_eq!((both.require_tls, hsts(&both.forward_to), hsts(&both.cases[0].forward_to)), (false, None, Some(HSTS)));
    assert_eq!(hsts(&with("hsts", "false").forward_to), None);
    assert_eq!(hsts(&with("hsts-max-age", "60").forward_to), Some("max-age=60; includeSubDomains"));
    assert_eq!(hsts(&with("hsts-include-subdomains", "false").forward_to), Some("max-age=31536000"));
    assert_eq!(hsts(&with("hsts-preload", "true").forward_to), Some(&*format!("{HSTS}; preload")));
}

#[test]
fn a_default_backend_is_for_every_host_only_if_its_ingress_names_none() {
    let mut rig = rig();
    for (rules, expected) in [
        (json!([{"host": "a.test"}, {"host": "*.b.test"}]), &["*.b.test", "a.test"][..]),
        (json!([{"host": "a.test"}, {}]), &["", "a.test"]),
        (json!([]), &[""]),
        (Value::Null, &[""]),
    ] {
        let mut ingress = ingress("one", "web");
        ingress["spec"]["rules"] = rules;
        ingress["spec"]["defaultBackend"] = json!({"service": {"name": "web", "port": {"number": 80}}});
        put(&mut rig, ingress);
        let rules = route(&mut rig, "one").unwrap().rules;
        assert_eq!(rules.iter().filter(|rule| rule.fallback).map(|rule| &rule.hostname).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_certificate_for_another_host_is_told_to_each_ingress_that_it_serves() {
    let mut rig = rig();
    let mut borrower = secured("borrower", &["a.blog.test"]);
    borrower["spec"]["tls"][0]["secretName"] = Value::Null;
    let objects =
        [secret("good", true), secured("right", &["shop.test"]), secured("wrong", &["*.blog.test"]), borrower];
    objects.into_iter().for_each(|it| put(&mut rig, it));
    let mismatched =
        ["right", "wrong", "borrower"].map(|name| told(&rig, &format!("Ingress shop/{name}"), "CertificateMismatch"));
    assert_eq!(mismatched, [false, true, true]);
}

#[test]
fn a_redirect_and_cors_need_a_newer_hub_only_where_an_older_would_leak() {
    let mut rig = rig();
    let mut with = |name: &str, value| {
        let cors = annotated(login("shop.test"), "fairlead.dev/enable-cors", "true");
        put(&mut rig, annotated(cors, &format!("fairlead.dev/{name}"), value));
        rule(&mut rig)
    };
    for (url, expected) in
        [("https://a.test/new", true), ("https://a.test", true), ("https://a.test$request_uri", false)]
    {
        assert_eq!(with("temporal-redirect", url).redirect.unwrap().drop_query, expected, "{url}");
    }
    for (origins, expected) in [("https://*.a.test", true), ("https://a.test", false), ("*", false)] {
        assert_eq!(with("cors-allow-origin", origins).cors.unwrap().single_label, expected, "{origins}");
    }
}

#[test]
fn a_certificate_with_a_blank_key_is_not_sent_as_an_authority() {
    for key in ["", " \n"] {
        let (mut rig, mut keyless) = (rig(), secret("good", true));
        keyless["data"]["tls.key"] = json!(k8s_openapi::ByteString(key.into()));
        [keyless, secured("secure", &["shop.test"])].into_iter().for_each(|it| put(&mut rig, it));
        assert!(rig.hub().keys().all(|(kind, _)| *kind != fairlead_proto::Kind::Secret));
        assert!(rig.problems().contains(&"Ingress shop/secure: InvalidCertificate".to_owned()));
    }
}
