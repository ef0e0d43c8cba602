//! Attachment, backends and rules.

use super::*;
use crate::rig::Leads;

#[test]
fn every_kind_of_route_is_translated() {
    let mut fixture = Fixture::new();
    fixture.rig.load(include_str!("model.yaml"));
    fixture.rest();
    fixture.rig.assert_golden("gateways/model");
    assert_eq!(fixture.listeners(), ["http(2)", "tls(1)", "tcp(1)", "udp(1)"]);
}

#[test]
fn a_route_that_cannot_attach_says_why_and_is_not_sent() {
    let mut fixture = Fixture::with_gateway("{name: http, protocol: HTTP, port: 80, hostname: shop.test}");
    for (kind, key, parent, more, reason) in [
        ("HTTPRoute", "shop/a", "sectionName: https", "", "NoMatchingParent"),
        ("HTTPRoute", "shop/b", "sectionName: http, port: 81", "", "NoMatchingParent"),
        ("HTTPRoute", "shop/c", "port: 80", "hostnames: ['*.shop.test']", "NoMatchingListenerHostname"),
        ("HTTPRoute", "bank/d", "namespace: shop", "", "NotAllowedByListeners"),
        ("TLSRoute", "shop/e", "port: 80", "", "NotAllowedByListeners"),
    ] {
        fixture.apply(kind, key, &format!("parentRefs: [{{name: front, {parent}}}], {more}"));
        assert_eq!(fixture.parents(kind, key), [format!("front -Accepted:{reason}")]);
        assert_eq!(fixture.sent(&key[5..]), None);
    }
    assert_eq!(fixture.listeners(), ["http(0)"]);
}

#[test]
fn attachment_follows_the_labels_of_a_namespace() {
    let allowed = "allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {edge: open}}}}";
    let mut fixture = Fixture::with_gateway(&format!("{{name: http, protocol: HTTP, port: 80, {allowed}}}"));
    fixture.rig.load("{apiVersion: v1, kind: Namespace, metadata: {name: bank, labels: {edge: open}}}");
    fixture.route("HTTPRoute", "bank/pay", "rules: [{backendRefs: [{name: till, port: 80}]}]");
    assert!(fixture.sent("pay").is_some());
    fixture.edit("Namespace", "bank", |namespace| namespace["metadata"]["labels"] = json!({}));
    assert_eq!(fixture.sent("pay"), None);
}

#[test]
fn a_backend_in_another_namespace_serves_only_while_a_grant_fits() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.route("HTTPRoute", "shop/pay", "rules: [{backendRefs: [{name: till, namespace: bank, port: 80}]}]");
    for (key, from, name, fits) in [
        ("shop/grant", "kind: HTTPRoute, namespace: shop", "till", false),
        ("bank/grant", "kind: GRPCRoute, namespace: shop", "till", false),
        ("bank/grant", "kind: HTTPRoute, namespace: shop", "till", true),
        ("bank/grant", "kind: HTTPRoute, namespace: other", "till", false),
        ("bank/grant", "kind: HTTPRoute, namespace: shop", "safe", false),
    ] {
        let to = format!("to: [{{group: '', kind: Service, name: {name}}}]");
        fixture.apply("ReferenceGrant", key, &format!("from: [{{group: gateway.networking.k8s.io, {from}}}], {to}"));
        let expected = if fits { "front" } else { "front -ResolvedRefs:RefNotPermitted" };
        assert_eq!(fixture.parents("HTTPRoute", "shop/pay"), [expected], "{key} {from} {name}");
        assert_eq!(fixture.sent("pay").unwrap().destinations.len(), usize::from(fits));
    }
}

#[test]
fn a_rule_that_cannot_be_honoured_fails_its_own_requests_alone() {
    let mut fixture = Fixture::with_gateway(HTTP);
    let backend = "backendRefs: [{name: web, port: 80}]";
    for (fault, named) in [
        ("filters: [{type: ExtensionRef, extensionRef: {group: a, kind: B, name: c}}]", "ExtensionRef"),
        ("filters: [{type: Teleport}]", "Teleport"),
        ("filters: [{type: CORS, cors: {allowPlanets: [mars]}}]", "filters.cors.allowPlanets"),
        (
            "filters: [{type: RequestHeaderModifier, requestHeaderModifier: {remove: [Content-Length]}}]",
            "content-length",
        ),
        ("sessionPersistence: {type: Cookie}", "sessionPersistence"),
        ("timeouts: {request: 99999h}", "99999h"),
    ] {
        let faulty = format!("{{name: admin, matches: [{{path: {{value: /admin}}}}], {fault}, {backend}}}");
        fixture.route("HTTPRoute", "shop/site", &format!("rules: [{faulty}, {{{backend}}}]"));
        assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front +PartiallyInvalid:UnsupportedValue"], "{fault}");
        let status = fixture.status("HTTPRoute", "shop/site").to_string();
        assert!(status.contains(r#"Dropped Rule \"admin\""#) && status.contains(named), "{status}");
        let rules = fixture.sent("site").unwrap().rules;
        assert_eq!(
            (rules[0].matches.len(), rules[0].forward_to.len(), rules[1].forward_to.len()),
            (1, 0, 1),
            "{fault}"
        );

        fixture.route("HTTPRoute", "shop/site", &format!("rules: [{faulty}]"));
        assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front -Accepted:UnsupportedValue"], "{fault}");
        assert_eq!(fixture.sent("site").unwrap().rules[0].forward_to, []);
    }
}

#[test]
fn a_rule_whose_only_match_is_invalid_does_not_match_everything() {
    let mut fixture = Fixture::with_gateway(HTTP);
    let rule = |path| format!("{{matches: [{{path: {path}}}], backendRefs: [{{name: web, port: 80}}]}}");
    let (bad, good) = (rule("{type: RegularExpression, value: '/a('}"), rule("{value: /b}"));
    fixture.route("HTTPRoute", "shop/site", &format!("rules: [{bad}, {good}]"));
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front +PartiallyInvalid:UnsupportedValue"]);
    assert_eq!(fixture.sent("site").unwrap().rules.iter().map(|rule| rule.matches.len()).collect::<Vec<_>>(), [1]);
}

#[test]
fn the_oldest_tcp_route_has_the_port_until_it_goes() {
    let mut fixture = Fixture::with_gateway("{name: tcp, protocol: TCP, port: 5432}");
    fixture.route("TCPRoute", "shop/older", TO_WEB);
    fixture.route("TCPRoute", "shop/newer", "rules: [{backendRefs: [{name: cart, port: 80}]}]");
    let node_port = |fixture: &mut Fixture| fixture.balancer().listeners[0].backends[0].to_node_port().unwrap().port;
    assert_eq!((node_port(&mut fixture), fixture.listeners()), (30080, vec!["tcp(2)".to_owned()]));
    assert!(fixture.status("TCPRoute", "shop/newer").to_string().contains("shop/older gets the traffic"));
    fixture.remove("TCPRoute", "shop/older");
    assert_eq!(node_port(&mut fixture), 30081);
}

#[test]
fn an_edit_that_overtakes_its_service_fails_no_request() {
    for (kind, listener) in [("HTTPRoute", HTTP), ("TCPRoute", "{name: tcp, protocol: TCP, port: 80}")] {
        let mut fixture = Fixture::with_gateway(listener);
        fixture.route(kind, "shop/site", TO_WEB);
        let before = fixture.rig.hub();
        let sends_to_next = |fixture: &mut Fixture| fixture.rig.outcome()["hub"].to_string().contains("30099");
        fixture.put(kind, "shop/site", "parentRefs: [{name: front}], rules: [{backendRefs: [{name: next, port: 80}]}]");
        assert_eq!(fixture.rig.hub(), before);

        fixture.rig.load(
            "{apiVersion: v1, kind: Service, metadata: {name: next, namespace: shop},
              spec: {type: NodePort, ports: [{port: 80, nodePort: 30099}]}}",
        );
        assert!(sends_to_next(&mut fixture));

        fixture.rest();
        fixture.rig.remove("Service", "shop/next");
        fixture.rig.settle();
        assert!(!sends_to_next(&mut fixture));
    }
}

#[test]
fn a_restart_that_waits_for_one_companion_leaves_the_other_ports_their_backends() {
    let mut fixture = Fixture::with_gateway("{name: a, protocol: TCP, port: 1}, {name: b, protocol: TCP, port: 2}");
    fixture.apply("TCPRoute", "shop/old", &format!("parentRefs: [{{name: front, port: 1}}], {TO_WEB}"));
    fixture.rig.load(
        "{apiVersion: v1, kind: Service, metadata: {name: next, namespace: shop},
          spec: {selector: {app: next}, ports: [{port: 80}]}}",
    );
    let spec = "parentRefs: [{name: front, port: 2}], rules: [{backendRefs: [{name: next, port: 80}]}]";
    fixture.put("TCPRoute", "shop/new", spec);

    fixture.rig.restart();
    assert_eq!(fixture.described(Kind::LoadBalancer, "front").unwrap().1, Desired::Held);
    fixture.rig.advance(Duration::from_secs(10));
    assert_eq!(fixture.balancer().listeners[0].backends[0].to_node_port().unwrap().port, 30080);
    fixture.assert_event("TCPRoute shop/new: Warning CompanionFailed");
}
