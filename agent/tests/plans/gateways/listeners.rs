//! Gateways and ListenerSets.

use super::*;

const ON_FRONT: &str = "parentRef: {name: front, namespace: shop}";

#[test]
fn listeners_that_conflict_are_all_closed_and_the_rest_serve() {
    let mut world = World::with_gateway(
        "{name: a, protocol: HTTP, port: 80}, {name: b, protocol: TCP, port: 80}, {name: c, protocol: UDP, port: 80},
         {name: d, protocol: SCTP, port: 81}",
    );
    let conflict = "-Accepted:ProtocolConflict -Programmed:ProtocolConflict +Conflicted:ProtocolConflict";
    let unknown = "d(0) -Accepted:UnsupportedProtocol -Programmed:Invalid";
    assert_eq!(world.listeners(), [&format!("a(0) {conflict}"), &format!("b(0) {conflict}"), "c(0)", unknown]);
    assert_eq!(world.flaws("Gateway", "shop/front"), "+Accepted:ListenersNotValid");
    assert!(world.balancer().listeners.iter().all(|port| port.port == 80 && port.servers.is_empty()));
}

#[test]
fn a_gateway_keeps_its_address_while_no_listener_is_valid() {
    let mut world = World::with_gateway(HTTP);
    world.gateway("shop/front", "listeners: [{name: http, protocol: HTTTP, port: 80}]");
    assert_eq!(world.flaws("Gateway", "shop/front"), "-Accepted:ListenersNotValid -Programmed:Invalid");
    assert_eq!(world.status("Gateway", "shop/front")["addresses"][0]["value"], ADDRESS);
    assert_eq!(world.balancer().listeners[0].servers, []);
}

#[test]
fn what_could_move_the_address_is_reported_and_changes_nothing() {
    for (fault, annotations, flaws) in [
        ("addresses: [{type: Hostname, value: a.test}]", json!({}), "-Accepted:UnsupportedAddress -Programmed:Invalid"),
        ("addresses: [{value: 192.0.2.1}, {value: 192.0.2.2}]", json!({}), "-Programmed:AddressNotUsable"),
        ("backendTLS: {}", json!({}), "-Accepted:Invalid -Programmed:Invalid"),
        ("addresses: []", json!({"fairlead.dev/ip-families": "IPv5"}), "-Accepted:Invalid -Programmed:Invalid"),
    ] {
        let mut world = World::with_gateway(HTTP);
        let before = world.balancer();
        world.annotate("Gateway", "shop/front", annotations);
        world.gateway("shop/front", &format!("{fault}, listeners: [{HTTP}]"));
        assert_eq!(world.flaws("Gateway", "shop/front"), flaws);
        assert_eq!(world.balancer(), before, "{fault}");
    }
}

#[test]
fn source_ranges_that_cannot_be_read_admit_nobody() {
    let mut world = World::with_gateway(HTTP);
    world.annotate("Gateway", "shop/front", json!({"fairlead.dev/source-ranges": "192.0.2.0/33"}));
    assert_eq!(world.balancer().source_ranges.unwrap().cidrs, [""; 0]);
    world.assert_event("Gateway shop/front: Warning InvalidSourceRange");
}

#[test]
fn a_listener_set_cannot_take_a_hostname_from_its_gateway_or_an_older_set() {
    let mut world = World::new();
    let listener = |name: &str| format!("{{name: {name}, protocol: HTTP, port: 80, hostname: {name}.test}}");
    let (a, b, c) = (listener("a"), listener("b"), listener("c"));
    world.gateway("shop/front", &format!("allowedListeners: {{namespaces: {{from: All}}}}, listeners: [{a}]"));
    world.apply("ListenerSet", "shop/older", &format!("{ON_FRONT}, listeners: [{b}]"));
    world.apply("ListenerSet", "bank/newer", &format!("{ON_FRONT}, listeners: [{a}, {b}, {c}]"));
    world.apply("HTTPRoute", "bank/pay", "parentRefs: [{kind: ListenerSet, name: newer}], rules: [{}]");

    let lost = "-Accepted:HostnameConflict -Programmed:HostnameConflict +Conflicted:HostnameConflict";
    let expected = [format!("a(0) {lost}"), format!("b(0) {lost}"), "c(1)".into()];
    assert_eq!(world.entries("ListenerSet", "bank/newer", "listeners"), expected);
    assert_eq!(world.status("Gateway", "shop/front")["attachedListenerSets"], 2);
    let servers = |world: &mut World| world.sent("pay").unwrap().attachments.into_iter().map(|it| it.server);
    assert_eq!(Vec::from_iter(servers(&mut world)), ["c.test"]);

    world.remove("ListenerSet", "shop/older");
    assert_eq!(Vec::from_iter(servers(&mut world)), ["b.test", "c.test"]);

    world.gateway("shop/front", &format!("allowedListeners: {{namespaces: {{from: Same}}}}, listeners: [{a}]"));
    assert_eq!(world.flaws("ListenerSet", "bank/newer"), "-Accepted:NotAllowed -Programmed:NotAllowed");
    assert_eq!((world.sent("pay"), world.balancer().listeners[0].servers.len()), (None, 1));
}

#[test]
fn a_gateway_that_leaves_our_class_is_released() {
    let mut world = World::with_gateway(HTTP);
    world.route("HTTPRoute", "shop/site", TO_WEB);
    world.apply("Gateway", "shop/front", &format!("gatewayClassName: other, listeners: [{HTTP}]"));
    assert!(world.rig.hub().keys().all(|id| id.0 == Kind::NodeSet));
    assert_eq!(world.flaws("Gateway", "shop/front"), "-Accepted:Pending -Programmed:Pending");
    assert_eq!(world.status("Gateway", "shop/front").get("addresses"), None);
    assert_eq!(world.parents("HTTPRoute", "shop/site"), [""; 0]);

    world.apply("Gateway", "shop/theirs", &format!("gatewayClassName: other, listeners: [{HTTP}]"));
    assert!(world.status("Gateway", "shop/theirs").is_null());
}

#[test]
fn deleting_our_own_class_creates_it_again_and_withdraws_nothing() {
    let mut world = World::with_gateway(HTTP);
    let before = world.balancer();
    world.remove("GatewayClass", "fairlead");
    assert_eq!(world.balancer(), before);
    assert_eq!(world.rig.outcome()["writes"]["GatewayClass fairlead"]["create"]["metadata"]["name"], "fairlead");
}

#[test]
fn a_hostname_that_the_hub_would_refuse_closes_its_own_listener_alone() {
    let mut world = World::with_gateway(&format!("{HTTP}, {{name: odd, protocol: HTTP, port: 80, hostname: 'a..b'}}"));
    assert_eq!(world.listeners(), ["http(0)", "odd(0) -Accepted:UnsupportedValue -Programmed:Invalid"]);
    assert_eq!(world.balancer().listeners[0].servers.len(), 1);
}

#[test]
fn a_version_that_is_held_keeps_its_companions() {
    let tcp = "listeners: [{name: tcp, protocol: TCP, port: 80}]";
    let mut world = World::new();
    world.gateway("shop/front", tcp);
    world
        .rig
        .load("{apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {ports: [{port: 80}]}}");
    world.gateway("shop/front", &format!("addresses: [{{type: Hostname}}], {tcp}"));
    world.route("TCPRoute", "shop/stream", "rules: [{backendRefs: [{name: db, port: 80}]}]");
    assert!(world.rig.outcome()["writes"]["Service shop/db-nodeport"].is_object());
}
