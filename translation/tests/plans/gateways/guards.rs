//! Source ranges on every kind of object, and what closes.

use fairlead_proto::{Rule, SourceRanges, limits};

use super::*;

const OFFICE: &str = "192.0.2.0/24";
const ALL_KINDS: &str = "{name: http, protocol: HTTP, port: 80}, {name: tcp, protocol: TCP, port: 81},
    {name: udp, protocol: UDP, port: 82}, {name: tls, protocol: TLS, port: 83, tls: {mode: Passthrough}}";
const KINDS: [&str; 5] = ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"];

fn ranges(list: &str) -> Value {
    json!({"fairlead.dev/source-ranges": list})
}

fn cidrs(ranges: &Option<SourceRanges>) -> Option<String> {
    ranges.as_ref().map(|ranges| ranges.cidrs.join(","))
}

fn to_web(kind: &str) -> String {
    format!("rules: [{{backendRefs: [{{name: web, port: {}}}]}}]", if kind == "UDPRoute" { 53 } else { 80 })
}

impl Fixture {
    /// The ranges that the hub is told for the route `shop/site`.
    fn admitted(&mut self, kind: &str) -> Option<String> {
        let of_port = |fixture: &mut Self, port| {
            cidrs(&fixture.balancer().listeners.iter().find(|listener| listener.port == port).unwrap().source_ranges)
        };
        match kind {
            "TCPRoute" => of_port(self, 81),
            "UDPRoute" => of_port(self, 82),
            "TLSRoute" => cidrs(&self.sent("site").unwrap().stream_source_ranges),
            _ => cidrs(&self.sent("site").unwrap().rules[0].source_ranges),
        }
    }
}

#[test]
fn a_client_of_any_route_must_pass_the_guards_of_its_listener_set_the_route_and_its_service() {
    for kind in KINDS {
        let mut fixture = Fixture::new();
        let own = "{name: own, protocol: HTTP, port: 8080}";
        fixture.gateway("shop/front", &format!("allowedListeners: {{namespaces: {{from: Same}}}}, listeners: [{own}]"));
        fixture.apply("ListenerSet", "shop/set", &format!("parentRef: {{name: front}}, listeners: [{ALL_KINDS}]"));
        fixture.apply(kind, "shop/site", &format!("parentRefs: [{{kind: ListenerSet, name: set}}], {}", to_web(kind)));
        assert_eq!(fixture.admitted(kind), None, "{kind}");
        for (object, key, list, expected) in [
            ("ListenerSet", "shop/set", "10.0.0.0/8", "10.0.0.0/8"),
            (kind, "shop/site", "10.1.0.0/16, 192.0.2.1", "10.1.0.0/16"),
            ("Service", "shop/web", "10.1.1.0/24, 10.2.0.0/16", "10.1.1.0/24"),
        ] {
            fixture.annotate(object, key, ranges(list));
            assert_eq!(fixture.admitted(kind).unwrap(), expected, "{kind}");
            assert_eq!(fixture.parents(kind, "shop/site"), ["set"], "{kind}");
        }
        assert_eq!(fixture.balancer().source_ranges, None);
    }
}

#[test]
fn a_misspelt_guard_closes_any_route_and_its_status_has_the_right_spelling() {
    for (kind, on_service) in KINDS.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
        let mut fixture = Fixture::with_gateway(ALL_KINDS);
        fixture.route(kind, "shop/site", &to_web(kind));
        let (object, key) = if on_service { ("Service", "shop/web") } else { (kind, "shop/site") };
        fixture.annotate(object, key, json!({"fairlead.dev/source-range": OFFICE}));
        assert_eq!(fixture.admitted(kind).unwrap(), "", "{kind}");
        assert!(fixture.parents(kind, "shop/site")[0].ends_with(":MisspeltGuard"), "{kind}");
        assert!(fixture.status(kind, "shop/site").to_string().contains("Did you mean fairlead.dev/source-ranges?"));

        fixture.annotate(object, key, json!({}));
        assert_eq!((fixture.admitted(kind), fixture.parents(kind, "shop/site")), (None, vec!["front".to_owned()]));
    }
}

#[test]
fn a_guard_that_is_written_as_a_label_closes_what_it_would_guard() {
    for (kind, key) in
        [("GatewayClass", "fairlead"), ("Gateway", "shop/front"), ("HTTPRoute", "shop/site"), ("Service", "shop/web")]
    {
        let mut fixture = Fixture::with_gateway(HTTP);
        fixture.route("HTTPRoute", "shop/site", &to_web("HTTPRoute"));
        fixture.edit(kind, key, |object| object["metadata"]["labels"] = ranges("192.0.2.7"));
        let (admitted, status) = match kind.starts_with("Gateway") {
            true => (cidrs(&fixture.balancer().source_ranges), fixture.status("Gateway", "shop/front")),
            false => (fixture.admitted("HTTPRoute"), fixture.status("HTTPRoute", "shop/site")),
        };
        assert_eq!(admitted.as_deref(), Some(""), "{kind}");
        assert!(status.to_string().contains("Make it an annotation"), "{kind}: {status}");
    }
}

#[test]
fn a_route_fails_while_its_gateway_or_its_listener_serves_nobody() {
    let fails = |fixture: &Fixture| fixture.rig.problems().contains(&"HTTPRoute shop/site: ParentNotServing".into());
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.route("HTTPRoute", "shop/site", &to_web("HTTPRoute"));
    for (key, expected) in [("fairlead.dev/source-range", true), ("fairlead.dev/source-ranges", false)] {
        fixture.annotate("Gateway", "shop/front", json!({key: OFFICE}));
        assert_eq!(fails(&fixture), expected, "{key}");
    }
    let secure = "{name: https, protocol: HTTPS, port: 443, tls: {certificateRefs: [{name: later}]}}";
    fixture.gateway("shop/front", &format!("listeners: [{secure}]"));
    assert!(fails(&fixture));
    fixture.secret("shop/later");
    assert!(!fails(&fixture));
}

#[test]
fn a_gateway_has_its_own_guards_and_that_of_its_class() {
    let mut fixture = Fixture::new();
    let infrastructure = "infrastructure: {annotations: {fairlead.dev/source-ranges: '10.0.0.0/8, 192.0.2.0/25'}}";
    fixture.gateway("shop/front", &format!("{infrastructure}, listeners: [{HTTP}]"));
    fixture.annotate("Gateway", "shop/front", ranges("0.0.0.0/0"));
    fixture.annotate("GatewayClass", "fairlead", ranges(OFFICE));
    assert_eq!(cidrs(&fixture.balancer().source_ranges).unwrap(), "192.0.2.0/25");

    for (kind, key) in [("Gateway", "shop/front"), ("GatewayClass", "fairlead")] {
        fixture.annotate(kind, key, json!({"fairlead.dev/source-range": OFFICE}));
        assert_eq!(cidrs(&fixture.balancer().source_ranges).unwrap(), "");
        assert_eq!(fixture.flaws("Gateway", "shop/front"), "-Accepted:MisspeltGuard -Programmed:Invalid");
        assert_eq!(fixture.status("Gateway", "shop/front")["addresses"][0]["value"], ADDRESS);
        fixture.annotate(kind, key, json!({}));
        assert_eq!(fixture.flaws("Gateway", "shop/front"), "");
    }
}

#[test]
fn a_routers_guard_holds_for_its_rules_and_a_guarded_service_behind_it_closes_alone() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.rig.load(
        "{apiVersion: fairlead.dev/v1alpha1, kind: Router, metadata: {name: names, namespace: shop},
          spec: {dtab: '/svc => /#/k8s/shop/80'}}",
    );
    fixture.route(
        "HTTPRoute",
        "shop/site",
        "rules: [{backendRefs: [{group: fairlead.dev, kind: Router, name: names}]}]",
    );
    let reached = |fixture: &mut Fixture| {
        Vec::from_iter(fixture.sent("site").unwrap().destinations.into_iter().map(|it| it.name))
    };
    assert_eq!(reached(&mut fixture), ["shop/cart/80", "shop/web/80"]);

    fixture.annotate("Service", "shop/cart", ranges(OFFICE));
    assert_eq!((reached(&mut fixture), fixture.admitted("HTTPRoute")), (vec!["shop/web/80".to_owned()], None));
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front +PartiallyInvalid:UnenforceableGuard"]);

    fixture.annotate("Router", "shop/names", ranges("192.0.2.0/25"));
    assert_eq!((reached(&mut fixture).len(), fixture.admitted("HTTPRoute").unwrap()), (2, "192.0.2.0/25".into()));
}

#[test]
fn a_guard_on_a_backend_tls_policy_closes_its_service() {
    let mut fixture = Fixture::with_gateway(HTTP);
    let validation = "validation: {hostname: web.test, wellKnownCACertificates: System}";
    fixture.apply(
        "BackendTLSPolicy",
        "shop/tls",
        &format!("targetRefs: [{{group: '', kind: Service, name: web}}], {validation}"),
    );
    fixture.route("HTTPRoute", "shop/site", TO_WEB);
    assert_eq!(fixture.sent("site").unwrap().destinations.len(), 1);
    fixture.annotate("BackendTLSPolicy", "shop/tls", ranges(OFFICE));
    assert_eq!(fixture.sent("site").unwrap().destinations, []);
    assert!(fixture.status("BackendTLSPolicy", "shop/tls").to_string().contains("source ranges"));
}

#[test]
fn what_cannot_be_served_of_a_guarded_route_keeps_its_place_and_answers_403() {
    let rule = |path: &str, more: &str| format!("{{matches: [{{path: {path}}}], {more}}}");
    let auth = "filters: [{type: ExtensionRef, extensionRef: {group: a, kind: SignIn, name: c}}]";
    let (admin, to_web) = ("{value: /admin}", "backendRefs: [{name: web, port: 80}]");
    for (annotations, rules) in [
        (json!({}), rule(admin, auth)),
        (ranges(OFFICE), rule(admin, "timeouts: {request: 99999h}")),
        (ranges(OFFICE), rule("{type: RegularExpression, value: '/admin/(?!open)'}", to_web)),
        (ranges(OFFICE), "{matches: [{path: {value: /admin}, cookies: []}]}".into()),
    ] {
        let mut fixture = Fixture::with_gateway(HTTP);
        fixture.route("HTTPRoute", "shop/site", &format!("rules: [{rules}]"));
        fixture.annotate("HTTPRoute", "shop/site", annotations);
        assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front -Accepted:UnsupportedValue"]);
        let [closed] = &fixture.sent("site").unwrap().rules[..] else { panic!("{rules}") };
        assert_eq!(Rule { matches: Vec::new(), ..closed.clone() }, Rule::default().closed());
        assert!(closed.matches[0].path.as_ref().unwrap().value.contains("/admin"), "{closed:?}");
    }
}

#[test]
fn a_guarded_route_that_is_too_large_for_the_hub_is_sent_closed() {
    let header = |number| json!({"name": format!("x-{number}"), "value": "x".repeat(limits::VALUE_BYTES)});
    let set: Vec<_> = (0..limits::HEADER_CHANGES).map(header).collect();
    let filter = json!({"type": "RequestHeaderModifier", "requestHeaderModifier": {"set": set}});
    let rule = |path| json!({"matches": [{"path": {"value": path}}], "filters": [filter]});
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.route("HTTPRoute", "shop/site", TO_WEB);
    fixture.edit("HTTPRoute", "shop/site", |route| {
        route["metadata"]["annotations"] = ranges(OFFICE);
        route["spec"]["rules"] = json!([rule("/a"), rule("/b")]);
    });
    assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front -Accepted:UnsupportedValue"]);
    let rules = fixture.sent("site").unwrap().rules;
    let answer = |rule: &Rule| (rule.matches[0].path.clone().unwrap().value, rule.status, rule.is_guarded());
    assert_eq!(rules.iter().map(answer).collect::<Vec<_>>(), [("/a".into(), 403, true), ("/b".into(), 403, true)]);
}
