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
fn the_hubs_objections_show_and_outlast_a_restart() {
    let mut world = served();
    world.route("HTTPRoute", "shop/broken", "rules: [{backendRefs: [{name: gone, port: 80}]}]");
    for route in ["site", "broken"] {
        let (id, _) = world.described(Kind::Route, route).unwrap();
        let conditions = vec![verdict("Accepted", false, "DomainNotAllowed")];
        world.rig.answer(&id, Status { conditions, ..Status::default() });
    }
    let Some(((kind, name), Description::Present(digest, _))) = world.described(Kind::LoadBalancer, "front") else {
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
