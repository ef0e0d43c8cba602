//! Session persistence.

use fairlead_proto::Persistence;

use super::*;

const TO_WEB: &str = "backendRefs: [{name: web, port: 80}]";
const PORT: &str = "ports: [{port: 80}]";

impl Tenant {
    fn rules(&mut self, kind: &str, rules: &[&str]) -> Route {
        let rules: Vec<_> = rules.iter().map(|rule| format!("{{{rule}}}")).collect();
        self.apply(kind, "site", "", &format!("parentRefs: [{{name: front}}], rules: [{}]", rules.join(", ")));
        self.sent_route("site")
    }
}

fn sticky(persistence: &str) -> String {
    format!("{TO_WEB}, sessionPersistence: {{{persistence}}}")
}

fn without_scope(persistence: Option<&Persistence>) -> Value {
    json!(persistence.map(|persistence| Persistence { scope: String::new(), ..persistence.clone() }))
}

#[test]
fn a_rules_sessions_are_read_in_the_present_form_and_in_the_earlier_one() {
    let permanent = json!({"name": "Cart", "lifetimeSeconds": 5400, "permanent": true});
    for (given, expected) in [
        (
            "type: Cookie, cookie: {name: Cart, path: /shop, lifetimeType: Session}",
            json!({"name": "Cart", "cookiePath": "/shop"}),
        ),
        ("cookie: {name: Cart, path: /, lifetimeType: Permanent}, absoluteTimeout: 1h30m", permanent.clone()),
        ("sessionName: Cart, cookieConfig: {lifetimeType: Permanent}, absoluteTimeout: 1h30m", permanent),
        (
            "type: Header, header: {name: X-Session}, absoluteTimeout: 1500ms",
            json!({"name": "x-session", "inHeader": true, "lifetimeSeconds": 2}),
        ),
    ] {
        for kind in ["HTTPRoute", "GRPCRoute"] {
            let route = Tenant::new(TUNNEL).rules(kind, &[&sticky(given)]);
            assert_eq!(without_scope(route.rules[0].persistence()), expected, "{kind} {given}");
        }
    }
}

#[test]
fn only_a_rule_with_sessions_takes_the_tunnel_under_node_port() {
    let mut tenant = Tenant::new(NODE_PORT);
    let route = tenant.rules("HTTPRoute", &[TO_WEB, &sticky("cookie: {}")]);
    let used: Vec<_> = route.rules.iter().map(|rule| &rule.forward_to[0].destination).collect();
    assert_eq!(used, route.destinations.iter().map(|it| &it.name).collect::<Vec<_>>());
    assert_eq!(tenant.ways("site"), ["node 31080", "tunnel shop/web:80"]);
}

#[test]
fn each_rule_has_a_scope_and_a_cookie_of_its_own_which_a_named_rule_keeps_when_it_moves() {
    let mut tenant = Tenant::new(TUNNEL);
    let (plain, named) = (sticky("cookie: {}"), format!("name: cart, {}", sticky("cookie: {}")));
    let sessions = |route: Route| route.rules.iter().map(|it| it.persistence().unwrap().clone()).collect::<Vec<_>>();
    let before = sessions(tenant.rules("HTTPRoute", &[&plain, &named]));
    assert!(before[0].name != before[1].name && before[0].scope != before[1].scope);
    assert_eq!(sessions(tenant.rules("HTTPRoute", &[&named, &plain]))[0], before[1]);
}

#[test]
fn sessions_that_cannot_be_honoured_fail_their_rule_and_say_why() {
    for (given, cause) in [
        ("idleTimeout: 5m", "idleTimeout"),
        ("cookie: {sameSite: Lax}", "sameSite"),
        ("cookie: {path: '/; Domain=example.com'}", "path"),
        ("cookie: {path: '/;Secure'}", "no ';'"),
        ("sessionName: 'a=b'", "cookie name"),
        ("cookie: {lifetimeType: Permanent}", "needs a lifetime"),
        ("cookie: {}, absoluteTimeout: 0s", "absoluteTimeout"),
        ("type: Header, header: {name: Content-Length}", "content-length"),
        ("type: Header, header: {name: x-fairlead-host}", "another meaning"),
    ] {
        let mut tenant = Tenant::new(TUNNEL);
        let route = tenant.rules("HTTPRoute", &[&sticky(given), TO_WEB]);
        assert_eq!(route.rules.iter().map(|rule| rule.forward_to.len()).collect::<Vec<_>>(), [0, 1], "{given}");
        let told = tenant.condition("HTTPRoute", "site", "PartiallyInvalid");
        assert!(told.contains("sessionPersistence") && told.contains(cause), "{told}");
    }
}

#[test]
fn a_services_annotation_gives_the_same_sessions_to_routes_ingresses_and_routers() {
    let mut tenant = Tenant::new(NODE_PORT);
    let annotations = "fairlead.dev/session-persistence: 'cookie:Cart', fairlead.dev/session-lifetime: 1h";
    tenant.apply("Service", "cart", annotations, PORT);
    tenant.apply("Router", "names", "", "dtab: '/svc/cart => /#/k8s/shop/80/cart; /svc/web => /#/k8s/shop/80/web'");
    tenant.route("HTTPRoute", "routed", "group: fairlead.dev, kind: Router, name: names");
    tenant.ingress("old", "cart", "number: 80");
    tenant.rules("HTTPRoute", &["backendRefs: [{name: cart, port: 80}, {name: web, port: 80}]"]);

    let expected = json!({"name": "Cart", "lifetimeSeconds": 3600, "permanent": true, "scope": "Service/shop/cart/80"});
    for name in ["site", "old", "routed"] {
        let rule = tenant.sent_route(name).rules.remove(0);
        let all: Vec<_> = rule.cases.iter().flat_map(|case| &case.forward_to).chain(&rule.forward_to).collect();
        assert!(rule.filters.is_empty() && all.iter().any(|weighted| weighted.persistence.is_some()), "{name}");
        for weighted in all {
            let expected = if weighted.destination.starts_with("shop/cart/") { &expected } else { &Value::Null };
            assert_eq!(json!(weighted.persistence), *expected, "{name}");
        }
    }
    assert_eq!((tenant.published(), tenant.companions()), (vec!["cart 80/TCP".to_owned()], vec!["web-nodeport"]));

    let rule = "backendRefs: [{name: cart, port: 80}], sessionPersistence: {type: Header, header: {name: x-own}}";
    let rule = tenant.rules("HTTPRoute", &[rule]).rules.remove(0);
    assert_eq!((&*rule.persistence().unwrap().name, &rule.forward_to[0].persistence), ("x-own", &None));
}

#[test]
fn a_service_that_turns_sessions_off_overrules_its_alias() {
    let mut tenant = Tenant::new(TUNNEL);
    let spec = "type: ExternalName, externalName: cart.shop.svc";
    tenant.apply("Service", "alias", "fairlead.dev/session-persistence: cookie", spec);
    tenant.ingress("site", "alias", "number: 80");
    for (annotations, kept) in [("", true), ("fairlead.dev/session-persistence: 'off'", false)] {
        tenant.apply("Service", "cart", annotations, PORT);
        assert_eq!(tenant.sent_route("site").rules[0].forward_to[0].persistence.is_some(), kept);
    }
}

#[test]
fn an_annotation_that_cannot_be_honoured_is_reported_and_the_service_is_served_without_sessions() {
    let mut tenant = Tenant::new(NODE_PORT);
    for (name, annotation) in [
        ("bad", "session-persistence: 'cookie:a;b'"),
        ("nameless", "session-persistence: header"),
        ("alone", "session-lifetime: 1h"),
    ] {
        tenant.apply("Service", name, &format!("fairlead.dev/{annotation}"), PORT);
        assert!(tenant.told(&format!("Service shop/{name}"), &["InvalidAnnotation"]), "{name}");
    }
    tenant.apply("Service", "cart", "fairlead.dev/session-persistence: cookie", PORT);
    tenant.route("TCPRoute", "tcp", "name: cart, port: 80");
    assert!(tenant.told("TCPRoute shop/tcp", &["IgnoredSettings", "carries no HTTP"]));
    assert_eq!(tenant.ways("front"), ["node 31080"]);

    tenant.ingress("old", "cart", "number: 80");
    tenant.disconnect();
    tenant.connect(None);
    assert!(tenant.told("Ingress shop/old", &["IgnoredSettings", "this hub lacks"]));
    assert_eq!(tenant.sent_route("old").rules[0].forward_to[0].persistence, None);
}
