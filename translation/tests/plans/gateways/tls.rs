//! Certificates of listeners, clients and backends.

use super::*;

const TO_TLS: &str = "rules: [{backendRefs: [{name: web, port: 443}]}]";

fn https(name: &str, secret: &str) -> String {
    format!("{{name: {name}, protocol: HTTPS, port: 443, hostname: {name}.test, tls: {{certificateRefs: [{secret}]}}}}")
}

fn policy(section: &str, hostname: &str, authority: &str) -> String {
    format!(
        "targetRefs: [{{group: '', kind: Service, name: web, {section}}}],
         validation: {{hostname: {hostname}, caCertificateRefs: [{{group: '', kind: Secret, name: {authority}}}]}}"
    )
}

fn secrets(fixture: &mut Fixture) -> usize {
    fixture.rig.advance(Duration::from_secs(60));
    fixture.rig.hub().keys().filter(|id| id.0 == Kind::Secret).count()
}

#[test]
fn a_bad_certificate_closes_its_own_listener_and_only_granted_secrets_leave() {
    let (own, foreign) = (https("a", "{name: cert}"), https("b", "{name: cert, namespace: bank}"));
    let mut fixture = Fixture::with_gateway(&format!("{own}, {foreign}, {}", https("c", "{name: gone}")));
    ["shop/cert", "shop/unused", "bank/cert"].into_iter().for_each(|key| fixture.secret(key));
    fixture.route("HTTPRoute", "shop/site", TO_WEB);
    let expected = [
        "a(1)",
        "b(1) -Programmed:Invalid -ResolvedRefs:RefNotPermitted",
        "c(1) -Programmed:Invalid -ResolvedRefs:InvalidCertificateRef",
    ];
    assert_eq!(fixture.listeners(), expected);
    let servers = fixture.balancer().listeners.remove(0).servers;
    assert_eq!(servers.iter().map(|server| server.certificates.len()).collect::<Vec<_>>(), [1, 0, 0]);
    assert_eq!(secrets(&mut fixture), 1);
}

#[test]
fn a_listener_that_cannot_check_clients_serves_none() {
    let mut fixture = Fixture::new();
    fixture.secret("shop/cert");
    let tls = "tls: {frontend: {default: {validation: {caCertificateRefs: [{group: '', kind: Secret, name: ca}]}}}}";
    fixture.gateway("shop/front", &format!("{tls}, listeners: [{}]", https("a", "{name: cert}")));
    let closed = "a(0) -Accepted:NoValidCACertificate -Programmed:Invalid -ResolvedRefs:InvalidCACertificateRef";
    assert_eq!(fixture.listeners(), [closed]);
    assert!(fixture.balancer().listeners[0].servers[0].certificates.is_empty());

    fixture.secret("shop/ca");
    assert_eq!(fixture.listeners(), ["a(0)"]);
    assert!(!fixture.balancer().listeners[0].servers[0].client_validation.as_ref().unwrap().optional);

    // The experimental channel of 1.2 asked for the same in a field of the listener.
    fixture.gateway("shop/front", &format!("listeners: [{}]", https("a", "{name: cert}], frontendValidation: [{}")));
    assert_eq!(fixture.listeners(), ["a(0) -Accepted:UnsupportedValue -Programmed:Invalid"]);
    assert!(fixture.balancer().listeners[0].servers[0].certificates.is_empty());
}

#[test]
fn the_oldest_policy_for_a_port_holds_and_a_broken_one_never_means_plain_text() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.secret("shop/ca");
    fixture.route("HTTPRoute", "shop/site", TO_TLS);
    fixture.apply("BackendTLSPolicy", "shop/whole", &policy("", "whole.test", "ca"));
    fixture.apply("BackendTLSPolicy", "shop/port", &policy("sectionName: https", "port.test", "ca"));
    fixture.apply("BackendTLSPolicy", "shop/late", &policy("sectionName: https", "late.test", "ca"));
    fixture.apply("BackendTLSPolicy", "shop/typo", &policy("sectionName: htps", "typo.test", "ca"));
    let ancestors = |fixture: &Fixture, key| fixture.entries("BackendTLSPolicy", key, "ancestors");
    assert_eq!(fixture.sent("site").unwrap().destinations[0].tls.as_ref().unwrap().server_name, "port.test");
    assert_eq!(ancestors(&fixture, "shop/whole"), ["front"]);
    assert_eq!(ancestors(&fixture, "shop/late"), ["front -Accepted:Conflicted"]);
    assert_eq!(ancestors(&fixture, "shop/typo"), ["front -Accepted:TargetNotFound"]);

    fixture.apply("BackendTLSPolicy", "shop/port", &policy("sectionName: https", "port.test", "gone"));
    assert_eq!(fixture.sent("site").unwrap().destinations, []);
    let broken = "front -Accepted:NoValidCACertificate -ResolvedRefs:InvalidCACertificateRef";
    assert_eq!(ancestors(&fixture, "shop/port"), [broken]);

    fixture.remove("HTTPRoute", "shop/site");
    assert_eq!((ancestors(&fixture, "shop/port").len(), secrets(&mut fixture)), (0, 0));
}

#[test]
fn one_gateways_client_certificate_is_never_presented_for_another() {
    let mut fixture = Fixture::new();
    ["shop/ca", "shop/identity"].into_iter().for_each(|key| fixture.secret(key));
    fixture.gateway(
        "shop/front",
        &format!("tls: {{backend: {{clientCertificateRef: {{name: identity}}}}}}, listeners: [{HTTP}]"),
    );
    fixture.gateway("shop/side", &format!("listeners: [{HTTP}]"));
    fixture.apply("HTTPRoute", "shop/site", &format!("parentRefs: [{{name: front}}, {{name: side}}], {TO_TLS}"));
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front", "side"]);

    fixture.apply("BackendTLSPolicy", "shop/whole", &policy("", "web.test", "ca"));
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front", "side -Accepted:UnsupportedValue"]);
    let route = fixture.sent("site").unwrap();
    assert_eq!(route.attachments.len(), 1);
    assert!(route.destinations[0].tls.as_ref().unwrap().client_certificate.contains("identity"));

    fixture.remove("Secret", "shop/identity");
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "-ResolvedRefs:InvalidClientCertificateRef");
    assert_eq!(fixture.sent("site").unwrap().destinations, []);
}
