//! Default Gateways.

use super::*;

const ASKS: &str = "useDefaultGateways: All";

#[test]
fn a_route_that_asks_binds_to_each_default_that_admits_it() {
    let mut fixture = Fixture::with_gateway(HTTP);
    for key in ["shop/one", "shop/two", "bank/closed"] {
        fixture.gateway(key, &format!("defaultScope: All, listeners: [{HTTP}]"));
    }
    fixture.apply("HTTPRoute", "shop/site", &format!("{ASKS}, parentRefs: [{{name: front}}, {{name: two}}], {TO_WEB}"));
    fixture.apply("HTTPRoute", "shop/quiet", TO_WEB);
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front", "two", "one"]);
    assert_eq!((fixture.sent("site").unwrap().attachments.len(), fixture.sent("quiet")), (3, None));
    assert!(fixture.status("Gateway", "shop/one").to_string().contains("DefaultGateway"));
    assert!(fixture.rig.events.is_empty(), "{:?}", fixture.rig.events);

    fixture.gateway("shop/one", &format!("listeners: [{HTTP}]"));
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front", "two"]);
    assert!(!fixture.status("Gateway", "shop/one").to_string().contains("DefaultGateway"));
}

#[test]
fn a_route_that_finds_no_default_hears_why() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.put("HTTPRoute", "bank/pay", ASKS);
    assert!(fixture.rig.events.is_empty());
    fixture.rest();
    fixture.assert_event(
        "HTTPRoute bank/pay: Warning NoDefaultGateway: This route asks for default Gateways, and Fairlead",
    );
    fixture.gateway("shop/front", &format!("defaultScope: All, listeners: [{HTTP}]"));
    fixture.assert_event("none admits it. shop/front: No listener admits routes from bank.");
}

#[test]
fn annotations_are_read_in_any_case_and_spacing_and_a_field_wins() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.apply("HTTPRoute", "shop/site", TO_WEB);
    for (typed, means_all) in [
        ("All", true),
        ("None", false),
        (" all\r\n", true),
        ("Al", false),
        ("\u{feff}“ALL”", false),
        ("", false),
        ("true", false),
    ] {
        for (on_gateway, on_route) in [(typed, "All"), ("All", typed)] {
            fixture.annotate("Gateway", "shop/front", json!({"fairlead.dev/default-scope": on_gateway}));
            fixture.annotate("HTTPRoute", "shop/site", json!({"fairlead.dev/use-default-gateways": on_route}));
            assert_eq!(fixture.sent("site").is_some(), means_all, "{on_gateway:?} {on_route:?}");
        }
    }
    fixture.assert_event(r#"fairlead.dev/default-scope cannot be "Al": use All or None."#);
    fixture.apply("HTTPRoute", "shop/site", &format!("useDefaultGateways: None, {TO_WEB}"));
    assert_eq!(fixture.sent("site"), None);

    let misplaced = json!({"fairlead.dev/use-default-gateway": "All", "fairlead.dev/default-scope": "All"});
    fixture.annotate("HTTPRoute", "shop/site", misplaced);
    fixture.assert_event("Did you mean fairlead.dev/use-default-gateways?");
    fixture.assert_event("Put it on the Gateway.");
}
