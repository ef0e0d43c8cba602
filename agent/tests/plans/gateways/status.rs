//! What the hub's answers, other controllers, restarts and older CRDs do to status.

use fairlead_proto::{Refusal, hub_message};

use super::*;

fn served() -> World {
    let mut world = World::with_gateway(HTTP);
    world.route("HTTPRoute", "shop/site", TO_WEB);
    world
}

#[test]
fn nothing_is_called_programmed_or_accepted_before_the_hub_has_it() {
    let mut world = World::new();
    world.put("Gateway", "shop/front", &format!("gatewayClassName: fairlead, listeners: [{HTTP}]"));
    world.put("HTTPRoute", "shop/site", &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
    world.store();
    assert_eq!(world.flaws("Gateway", "shop/front"), "-Programmed:Pending");
    assert!(world.status("HTTPRoute", "shop/site").is_null());
    world.rest();
    assert_eq!(world.flaws("Gateway", "shop/front"), "");
    assert_eq!(world.parents("HTTPRoute", "shop/site"), ["front"]);
}

#[test]
fn no_kind_of_route_is_accepted_before_it_is_served() {
    let mut world = World::with_gateway(&format!("{HTTP}, {{name: tcp, protocol: TCP, port: 81}}"));
    world.put("TCPRoute", "shop/stream", &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
    let flawed = "rules: [{backendRefs: [{name: web, port: 80}]}, {sessionPersistence: {type: Cookie}}]";
    world.put("HTTPRoute", "shop/site", &format!("parentRefs: [{{name: front}}], {flawed}"));
    world.store();
    assert!(world.status("TCPRoute", "shop/stream").is_null());
    assert_eq!(world.parents("HTTPRoute", "shop/site"), ["front -Accepted:Pending +PartiallyInvalid:UnsupportedValue"]);
    world.rest();
    assert_eq!(world.parents("TCPRoute", "shop/stream"), ["front"]);
    assert_eq!(world.parents("HTTPRoute", "shop/site"), ["front +PartiallyInvalid:UnsupportedValue"]);
    world.rig.restart();
    assert_eq!(world.status_writes(), []);
}

#[test]
fn programmed_is_unknown_while_the_hub_is_long_out_of_reach() {
    let mut world = served();
    world.rig.disconnect();
    world.rig.advance(Duration::from_secs(120));
    world.store();
    let status = world.status("Gateway", "shop/front");
    let programmed = status["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Programmed").unwrap();
    assert_eq!([&programmed["status"], &programmed["reason"]], ["Unknown", "HubUnreachable"]);
    assert_eq!(status["addresses"][0]["value"], ADDRESS);
    world.rig.connect();
    world.rest();
    assert_eq!((world.flaws("Gateway", "shop/front"), world.listeners()), (String::new(), vec!["http(1)".to_owned()]));
}

#[test]
fn a_misspelt_parent_or_class_gets_the_likely_name() {
    let mut world = served();
    world.apply("HTTPRoute", "shop/astray", &format!("parentRefs: [{{name: fornt}}], {TO_WEB}"));
    world.apply("Gateway", "shop/second", &format!("gatewayClassName: fairled, listeners: [{HTTP}]"));
    assert_eq!(world.rig.problems(), ["Gateway shop/second: UnknownClass", "HTTPRoute shop/astray: UnknownParent"]);
}

#[test]
fn an_expired_certificate_and_one_for_another_host_are_problems_of_the_gateway() {
    for (year, hostname, expected) in [
        (2030, "shop.test", None),
        (2030, "bank.test", Some("CertificateMismatch")),
        (5000, "shop.test", Some("CertificateExpired")),
    ] {
        let mut world = World::new();
        world.rig.now = format!("{year}-01-01T00:00:00Z").parse().unwrap();
        world.secret("shop/tls");
        let https = format!("name: https, protocol: HTTPS, port: 443, hostname: {hostname}");
        world.gateway("shop/front", &format!("listeners: [{{{https}, tls: {{certificateRefs: [{{name: tls}}]}}}}]"));
        assert_eq!(
            world.rig.problems(),
            Vec::from_iter(expected.map(|reason| format!("Gateway shop/front: {reason}")))
        );
    }
}

#[test]
fn the_hubs_objections_show_and_outlast_a_restart() {
    let mut world = served();
    world.route("HTTPRoute", "shop/broken", "rules: [{backendRefs: [{name: gone, port: 80}]}]");
    for route in ["site", "broken"] {
        let (id, _) = world.described(Kind::Route, route).unwrap();
        let conditions = vec![verdict("Accepted", false, "DomainNotAllowed")];
        world.rig.answer(&id, Status { conditions, ..Status::default() });
    }
    let Some(((kind, name), Desired::Present(digest, _))) = world.described(Kind::LoadBalancer, "front") else {
        panic!("the Gateway is not described");
    };
    let (digest, reason) = (digest.as_bytes().to_vec(), "LimitExceeded".into());
    world.rig.hear(hub_message::Body::Refusal(Refusal {
        kind: kind.into(),
        name,
        digest,
        reason,
        ..Refusal::default()
    }));
    world.store();
    assert_eq!(world.parents("HTTPRoute", "shop/site"), ["front -Accepted:DomainNotAllowed"]);
    assert_eq!(world.flaws("Gateway", "shop/front"), "-Programmed:LimitExceeded");
    assert_eq!(world.status("Gateway", "shop/front")["addresses"][0]["value"], ADDRESS);

    let before = world.rig.hub();
    world.rig.restart();
    assert_eq!(world.rig.hub(), before);
    assert_eq!(world.status_writes(), []);
}

#[test]
fn other_controllers_entries_stay_as_they_are() {
    let mut world = served();
    let theirs =
        json!({"controllerName": "example.com/mesh", "parentRef": {"name": "front"}, "conditions": [], "more": 1});
    let condition = json!({
        "type": "example.com/Audited", "status": "True", "reason": "Yes", "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    });
    world.edit("HTTPRoute", "shop/site", |route| route["status"]["parents"] = json!([theirs]));
    world.edit("Gateway", "shop/front", |gateway| gateway["status"]["conditions"] = json!([condition]));
    assert_eq!(world.status("HTTPRoute", "shop/site")["parents"].as_array().unwrap().len(), 2);
    assert_eq!(world.flaws("Gateway", "shop/front"), "+example.com/Audited:Yes");

    world.remove("Gateway", "shop/front");
    assert_eq!(world.status("HTTPRoute", "shop/site")["parents"], json!([theirs]));
}

#[test]
fn status_settles_where_the_crds_prune_newer_fields() {
    let mut world = World::new();
    world.prune = |status| {
        status.as_object_mut().unwrap().retain(|name, _| name != "supportedFeatures" && name != "attachedListenerSets");
    };
    world.gateway("shop/front", &format!("listeners: [{HTTP}]"));
    assert_eq!(world.flaws("GatewayClass", "fairlead"), "");
    world.rig.written();
    assert_eq!(world.status_writes(), []);
}

#[test]
fn a_run_of_new_routes_is_counted_in_one_write() {
    let mut world = served();
    for name in ["shop/a", "shop/b", "shop/c"] {
        world.put("HTTPRoute", name, &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
        assert_eq!(world.status_writes(), []);
    }
    world.store();
    assert_eq!(world.listeners(), ["http(4)"]);
}

#[test]
fn a_steady_flow_of_routes_is_counted_once_a_second() {
    let mut world = served();
    let mut writes = 0;
    for number in 0..50 {
        world.rig.advance(Duration::from_millis(100));
        writes += world.rig.store().len();
        // The next route comes before the watch has brought the count back.
        world.put("HTTPRoute", &format!("shop/r{number}"), &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
    }
    assert_eq!(writes, 4);
    world.store();
    assert_eq!(world.listeners(), ["http(51)"]);
}
