//! What the hub's answers, other controllers, restarts and older CRDs do to status.

use fairlead_proto::{Refusal, hub_message};

use super::*;

fn served() -> Fixture {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.route("HTTPRoute", "shop/site", TO_WEB);
    fixture
}

#[test]
fn nothing_is_called_programmed_or_accepted_before_the_hub_has_it() {
    let mut fixture = Fixture::new();
    fixture.put("Gateway", "shop/front", &format!("gatewayClassName: fairlead, listeners: [{HTTP}]"));
    fixture.put("HTTPRoute", "shop/site", &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
    fixture.store();
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "-Programmed:Pending");
    assert!(fixture.status("HTTPRoute", "shop/site").is_null());
    fixture.rest();
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "");
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front"]);
}

#[test]
fn no_kind_of_route_is_accepted_before_it_is_served() {
    let mut fixture = Fixture::with_gateway(&format!("{HTTP}, {{name: tcp, protocol: TCP, port: 81}}"));
    fixture.put("TCPRoute", "shop/stream", &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
    let flawed = "rules: [{backendRefs: [{name: web, port: 80}]}, {sessionPersistence: {type: Cookie}}]";
    fixture.put("HTTPRoute", "shop/site", &format!("parentRefs: [{{name: front}}], {flawed}"));
    fixture.store();
    assert!(fixture.status("TCPRoute", "shop/stream").is_null());
    assert_eq!(
        fixture.parents("HTTPRoute", "shop/site"),
        ["front -Accepted:Pending +PartiallyInvalid:UnsupportedValue"]
    );
    fixture.rest();
    assert_eq!(fixture.parents("TCPRoute", "shop/stream"), ["front"]);
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front +PartiallyInvalid:UnsupportedValue"]);
    fixture.rig.restart();
    assert_eq!(fixture.status_writes(), []);
}

#[test]
fn programmed_is_unknown_while_the_hub_is_long_out_of_reach() {
    let mut fixture = served();
    fixture.rig.disconnect();
    fixture.rig.advance(Duration::from_secs(120));
    fixture.store();
    let status = fixture.status("Gateway", "shop/front");
    let programmed = status["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Programmed").unwrap();
    assert_eq!([&programmed["status"], &programmed["reason"]], ["Unknown", "HubUnreachable"]);
    assert_eq!(status["addresses"][0]["value"], ADDRESS);
    fixture.rig.connect();
    fixture.rest();
    assert_eq!(
        (fixture.flaws("Gateway", "shop/front"), fixture.listeners()),
        (String::new(), vec!["http(1)".to_owned()])
    );
}

#[test]
fn a_misspelt_parent_or_class_gets_the_likely_name() {
    let mut fixture = served();
    fixture.apply("HTTPRoute", "shop/astray", &format!("parentRefs: [{{name: fornt}}], {TO_WEB}"));
    fixture.apply("Gateway", "shop/second", &format!("gatewayClassName: fairled, listeners: [{HTTP}]"));
    assert_eq!(fixture.rig.problems(), ["Gateway shop/second: UnknownClass", "HTTPRoute shop/astray: UnknownParent"]);
}

#[test]
fn an_expired_certificate_and_one_for_another_host_are_problems_of_the_gateway() {
    for (year, hostname, expected) in [
        (2030, "shop.test", None),
        (2030, "bank.test", Some("CertificateMismatch")),
        (5000, "shop.test", Some("CertificateExpired")),
    ] {
        let mut fixture = Fixture::new();
        fixture.rig.now = format!("{year}-01-01T00:00:00Z").parse().unwrap();
        fixture.secret("shop/tls");
        let https = format!("name: https, protocol: HTTPS, port: 443, hostname: {hostname}");
        fixture.gateway("shop/front", &format!("listeners: [{{{https}, tls: {{certificateRefs: [{{name: tls}}]}}}}]"));
        assert_eq!(
            fixture.rig.problems(),
            Vec::from_iter(expected.map(|reason| format!("Gateway shop/front: {reason}")))
        );
    }
}

#[test]
fn the_hubs_objections_show_and_outlast_a_restart() {
    let mut fixture = served();
    fixture.route("HTTPRoute", "shop/broken", "rules: [{backendRefs: [{name: gone, port: 80}]}]");
    for route in ["site", "broken"] {
        let (id, _) = fixture.described(Kind::Route, route).unwrap();
        let conditions = vec![verdict("Accepted", false, "DomainNotAllowed")];
        fixture.rig.answer(&id, Status { conditions, ..Status::default() });
    }
    let Some(((kind, name), Desired::Present(digest, _))) = fixture.described(Kind::LoadBalancer, "front") else {
        panic!("the Gateway is not described");
    };
    let (digest, reason) = (digest.as_bytes().to_vec(), "LimitExceeded".into());
    fixture.rig.hear(hub_message::Body::Refusal(Refusal {
        kind: kind.into(),
        name,
        digest,
        reason,
        ..Refusal::default()
    }));
    fixture.store();
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front -Accepted:DomainNotAllowed"]);
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "-Programmed:LimitExceeded");
    assert_eq!(fixture.status("Gateway", "shop/front")["addresses"][0]["value"], ADDRESS);

    let before = fixture.rig.hub();
    fixture.rig.restart();
    assert_eq!(fixture.rig.hub(), before);
    assert_eq!(fixture.status_writes(), []);
}

#[test]
fn other_controllers_entries_stay_as_they_are() {
    let mut fixture = served();
    let theirs =
        json!({"controllerName": "example.com/mesh", "parentRef": {"name": "front"}, "conditions": [], "more": 1});
    let condition = json!({
        "type": "example.com/Audited", "status": "True", "reason": "Yes", "message": "",
        "lastTransitionTime": "2025-01-01T00:00:00Z",
    });
    fixture.edit("HTTPRoute", "shop/site", |route| route["status"]["parents"] = json!([theirs]));
    fixture.edit("Gateway", "shop/front", |gateway| gateway["status"]["conditions"] = json!([condition]));
    assert_eq!(fixture.status("HTTPRoute", "shop/site")["parents"].as_array().unwrap().len(), 2);
    assert_eq!(fixture.flaws("Gateway", "shop/front"), "+example.com/Audited:Yes");

    fixture.remove("Gateway", "shop/front");
    assert_eq!(fixture.status("HTTPRoute", "shop/site")["parents"], json!([theirs]));
}

#[test]
fn status_settles_where_the_crds_prune_newer_fields() {
    let mut fixture = Fixture::new();
    fixture.prune = |status| {
        status.as_object_mut().unwrap().retain(|name, _| name != "supportedFeatures" && name != "attachedListenerSets");
    };
    fixture.gateway("shop/front", &format!("listeners: [{HTTP}]"));
    assert_eq!(fixture.flaws("GatewayClass", "fairlead"), "");
    fixture.rig.written();
    assert_eq!(fixture.status_writes(), []);
}

#[test]
fn a_run_of_new_routes_is_counted_in_one_write() {
    let mut fixture = served();
    for name in ["shop/a", "shop/b", "shop/c"] {
        fixture.put("HTTPRoute", name, &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
        assert_eq!(fixture.status_writes(), []);
    }
    fixture.store();
    assert_eq!(fixture.listeners(), ["http(4)"]);
}

#[test]
fn a_steady_flow_of_routes_is_counted_once_a_second() {
    let mut fixture = served();
    let mut writes = 0;
    for number in 0..50 {
        fixture.rig.advance(Duration::from_millis(100));
        writes += fixture.rig.store().len();
        // The next route comes before the watch has brought the count back.
        fixture.put("HTTPRoute", &format!("shop/r{number}"), &format!("parentRefs: [{{name: front}}], {TO_WEB}"));
    }
    assert_eq!(writes, 4);
    fixture.store();
    assert_eq!(fixture.listeners(), ["http(51)"]);
}
