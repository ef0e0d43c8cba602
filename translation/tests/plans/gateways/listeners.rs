//! Gateways and ListenerSets.

use super::*;

const ON_FRONT: &str = "parentRef: {name: front, namespace: shop}";

#[test]
fn listeners_that_conflict_are_all_closed_and_the_rest_serve() {
    let mut fixture = Fixture::with_gateway(
        "{name: a, protocol: HTTP, port: 80}, {name: b, protocol: TCP, port: 80}, {name: c, protocol: UDP, port: 80},
         {name: d, protocol: SCTP, port: 81}",
    );
    let conflict = "-Accepted:ProtocolConflict -Programmed:ProtocolConflict +Conflicted:ProtocolConflict";
    let unknown = "d(0) -Accepted:UnsupportedProtocol -Programmed:Invalid";
    assert_eq!(fixture.listeners(), [&format!("a(0) {conflict}"), &format!("b(0) {conflict}"), "c(0)", unknown]);
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "+Accepted:ListenersNotValid");
    assert!(fixture.balancer().listeners.iter().all(|port| port.port == 80 && port.servers.is_empty()));
}

#[test]
fn a_gateway_keeps_its_address_while_no_listener_is_valid() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.gateway("shop/front", "listeners: [{name: http, protocol: HTTTP, port: 80}]");
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "-Accepted:ListenersNotValid -Programmed:Invalid");
    assert_eq!(fixture.status("Gateway", "shop/front")["addresses"][0]["value"], ADDRESS);
    assert_eq!(fixture.balancer().listeners[0].servers, []);
}

#[test]
fn what_could_move_the_address_is_reported_and_changes_nothing() {
    for (fault, annotations, flaws) in [
        ("addresses: [{type: Hostname, value: a.test}]", json!({}), "-Accepted:UnsupportedAddress -Programmed:Invalid"),
        ("addresses: [{value: 192.0.2.1}, {value: 192.0.2.2}]", json!({}), "-Programmed:AddressNotUsable"),
        ("backendTLS: {}", json!({}), "-Accepted:Invalid -Programmed:Invalid"),
        ("addresses: []", json!({"fairlead.dev/ip-families": "IPv5"}), "-Accepted:Invalid -Programmed:Invalid"),
    ] {
        let mut fixture = Fixture::with_gateway(HTTP);
        let before = fixture.balancer();
        fixture.annotate("Gateway", "shop/front", annotations);
        fixture.gateway("shop/front", &format!("{fault}, listeners: [{HTTP}]"));
        assert_eq!(fixture.flaws("Gateway", "shop/front"), flaws);
        assert_eq!(fixture.balancer(), before, "{fault}");
    }
}

#[test]
fn source_ranges_that_cannot_be_read_admit_nobody() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.annotate("Gateway", "shop/front", json!({"fairlead.dev/source-ranges": "192.0.2.0/33"}));
    assert_eq!(fixture.balancer().source_ranges.unwrap().cidrs, [""; 0]);
    fixture.assert_event("Gateway shop/front: Warning InvalidSourceRange");
}

#[test]
fn a_listener_set_cannot_take_a_hostname_from_its_gateway_or_an_older_set() {
    let mut fixture = Fixture::new();
    let listener = |name: &str| format!("{{name: {name}, protocol: HTTP, port: 80, hostname: {name}.test}}");
    let (a, b, c) = (listener("a"), listener("b"), listener("c"));
    fixture.gateway("shop/front", &format!("allowedListeners: {{namespaces: {{from: All}}}}, listeners: [{a}]"));
    fixture.apply("ListenerSet", "shop/older", &format!("{ON_FRONT}, listeners: [{b}]"));
    fixture.apply("ListenerSet", "bank/newer", &format!("{ON_FRONT}, listeners: [{a}, {b}, {c}]"));
    fixture.apply("HTTPRoute", "bank/pay", "parentRefs: [{kind: ListenerSet, name: newer}], rules: [{}]");

    let lost = "-Accepted:HostnameConflict -Programmed:HostnameConflict +Conflicted:HostnameConflict";
    let expected = [format!("a(0) {lost}"), format!("b(0) {lost}"), "c(1)".into()];
    assert_eq!(fixture.entries("ListenerSet", "bank/newer", "listeners"), expected);
    assert_eq!(fixture.status("Gateway", "shop/front")["attachedListenerSets"], 2);
    let servers = |fixture: &mut Fixture| fixture.sent("pay").unwrap().attachments.into_iter().map(|it| it.server);
    assert_eq!(Vec::from_iter(servers(&mut fixture)), ["c.test"]);

    fixture.remove("ListenerSet", "shop/older");
    assert_eq!(Vec::from_iter(servers(&mut fixture)), ["b.test", "c.test"]);

    fixture.gateway("shop/front", &format!("allowedListeners: {{namespaces: {{from: Same}}}}, listeners: [{a}]"));
    assert_eq!(fixture.flaws("ListenerSet", "bank/newer"), "-Accepted:NotAllowed -Programmed:NotAllowed");
    assert_eq!((fixture.sent("pay"), fixture.balancer().listeners[0].servers.len()), (None, 1));
}

#[test]
fn a_gateway_that_leaves_our_class_is_released() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.route("HTTPRoute", "shop/site", TO_WEB);
    fixture.apply("Gateway", "shop/front", &format!("gatewayClassName: other, listeners: [{HTTP}]"));
    assert!(fixture.rig.hub().keys().all(|id| id.0 == Kind::NodeSet));
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "-Accepted:Pending -Programmed:Pending");
    assert_eq!(fixture.status("Gateway", "shop/front").get("addresses"), None);
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), [""; 0]);

    fixture.apply("Gateway", "shop/theirs", &format!("gatewayClassName: other, listeners: [{HTTP}]"));
    assert!(fixture.status("Gateway", "shop/theirs").is_null());
}

#[test]
fn deleting_our_own_class_creates_it_again_and_withdraws_nothing() {
    let mut fixture = Fixture::with_gateway(HTTP);
    let before = fixture.balancer();
    fixture.remove("GatewayClass", "fairlead");
    assert_eq!(fixture.balancer(), before);
    assert_eq!(fixture.rig.outcome()["writes"]["GatewayClass fairlead"]["create"]["metadata"]["name"], "fairlead");
}

#[test]
fn a_hostname_that_the_hub_would_refuse_closes_its_own_listener_alone() {
    let mut fixture =
        Fixture::with_gateway(&format!("{HTTP}, {{name: odd, protocol: HTTP, port: 80, hostname: 'a..b'}}"));
    assert_eq!(fixture.listeners(), ["http(0)", "odd(0) -Accepted:UnsupportedValue -Programmed:Invalid"]);
    assert_eq!(fixture.balancer().listeners[0].servers.len(), 1);
}

#[test]
fn a_version_that_is_held_keeps_its_companions() {
    let tcp = "listeners: [{name: tcp, protocol: TCP, port: 80}]";
    let mut fixture = Fixture::new();
    fixture.gateway("shop/front", tcp);
    fixture
        .rig
        .load("{apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {ports: [{port: 80}]}}");
    fixture.gateway("shop/front", &format!("addresses: [{{type: Hostname}}], {tcp}"));
    fixture.route("TCPRoute", "shop/stream", "rules: [{backendRefs: [{name: db, port: 80}]}]");
    assert!(fixture.rig.outcome()["writes"]["Service shop/db-nodeport"].is_object());
}
