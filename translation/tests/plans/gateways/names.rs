//! A Gateway's names, and the certificates that its listeners get from the hub.

use fairlead_proto::{NameStatus, hub_names};

use super::*;
use crate::names::{self, HOSTNAME, WILDCARD, is_generated, status};

const ISSUING: &str = "protocol: HTTPS, port: 443, tls: {options: {fairlead.dev/issue-certificate: 'true'}}";

fn with_gateway(listeners: &str) -> Fixture {
    let mut fixture = Fixture::new();
    names::grant(&mut fixture.rig, true);
    fixture.gateway("shop/front", &format!("listeners: [{listeners}]"));
    fixture
}

/// Has the hub serve an object, and say this of its names.
fn say(fixture: &mut Fixture, kind: Kind, name: &str, statuses: &[NameStatus]) {
    let (id, _) = fixture.described(kind, name).unwrap();
    let conditions = vec![verdict("Accepted", true, "Accepted"), verdict("Ready", true, "Serving")];
    let status = Status { addresses: vec![ADDRESS.into()], conditions, names: statuses.to_vec(), ..Status::default() };
    fixture.rig.answer(&id, status);
    fixture.store();
}

#[test]
fn a_listener_is_programmed_once_its_certificate_is_issued() {
    let mut fixture = with_gateway(&format!("{HTTP}, {{name: https, hostname: shop.test, {ISSUING}}}"));
    let balancer = fixture.balancer();
    assert_eq!(balancer.names.unwrap().certificates, ["shop.test"]);
    assert_eq!(balancer.listeners[1].servers[0].certificates, [hub_names::certificate("shop.test")]);
    for (reason, expected) in [("IssuancePending", "https(0) -Programmed:IssuancePending"), ("Issued", "https(0)")] {
        say(&mut fixture, Kind::LoadBalancer, "front", &[status("shop.test", reason)]);
        assert_eq!(fixture.listeners(), ["http(0)", expected]);
    }

    names::grant(&mut fixture.rig, false);
    fixture.rest();
    assert!(fixture.listeners()[1].contains("-ResolvedRefs:InvalidCertificateRef"));
    assert!(fixture.status("Gateway", "shop/front").to_string().contains("has no issuer"));
}

#[test]
fn a_listener_without_a_hostname_gets_a_certificate_for_the_gateways_names_which_show_once_published() {
    let mut fixture = with_gateway(&format!("{{name: https, {ISSUING}}}"));
    assert!(fixture.status("Gateway", "shop/front").to_string().contains("A certificate needs a name"));
    fixture.annotate("Gateway", "shop/front", json!({HOSTNAME: "auto, www.shop.test"}));
    let asked = fixture.balancer().names.unwrap();
    assert!(is_generated(&asked.records[0], "front") && asked.records[1] == "www.shop.test");
    assert_eq!(asked.certificates, [WILDCARD, "www.shop.test"]);

    let statuses = [status(&asked.records[0], "Published"), status("www.shop.test", "HostnameTaken")];
    say(&mut fixture, Kind::LoadBalancer, "front", &statuses);
    let expected = json!([{"type": "IPAddress", "value": ADDRESS}, {"type": "Hostname", "value": asked.records[0]}]);
    assert_eq!(fixture.status("Gateway", "shop/front")["addresses"], expected);
    fixture.assert_event("The DNS record for www.shop.test is not ready");

    fixture.annotate("Gateway", "shop/front", json!({HOSTNAME: "auto, https://www.shop.test"}));
    assert_eq!(fixture.balancer().names, Some(asked));
}

#[test]
fn a_route_hears_why_its_hostname_has_no_record_and_can_decline_one() {
    let mut fixture = with_gateway(HTTP);
    fixture.route("HTTPRoute", "shop/web", &format!("hostnames: [web.east.test], {TO_WEB}"));
    say(&mut fixture, Kind::Route, "web", &[status("web.east.test", "TooManyNames")]);
    fixture.assert_event("HTTPRoute shop/web: Warning TooManyNames");
    assert_eq!(fixture.parents("HTTPRoute", "shop/web"), ["front"]);

    let declining = json!({"fairlead.dev/dns-records": "false"});
    fixture.annotate("HTTPRoute", "shop/web", declining.clone());
    fixture.annotate("Gateway", "shop/front", declining);
    let asked = [fixture.sent("web").unwrap().names, fixture.balancer().names];
    assert!(asked.iter().all(|names| names.as_ref().unwrap().only_listed_records));
}
