//! What a route's requests speak: upgrades, gRPC beside plain HTTP, and ports that speak TLS.

use fairlead_proto::destination::HttpVersion;
use fairlead_translation::cache::Update;

use super::*;

fn speaking(protocol: &str) -> Fixture {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.edit("Service", "shop/web", |web| web["spec"]["ports"][0]["appProtocol"] = json!(protocol));
    fixture.route("HTTPRoute", "shop/site", TO_WEB);
    fixture
}

#[test]
fn upgrades_reach_an_h2c_port_over_http1_and_a_grpc_port_has_no_such_variant() {
    let sent = speaking("kubernetes.io/h2c").sent("site").unwrap();
    let [usual, variant] = &sent.destinations[..] else { panic!("{sent:?}") };
    assert_eq!((usual.http_version(), variant.http_version()), (HttpVersion::Http2, HttpVersion::Http1));
    assert_eq!((&usual.upgrades_to, &usual.backends), (&variant.name, &variant.backends));
    assert_eq!(speaking("grpc").sent("site").unwrap().destinations.len(), 1);
}

#[test]
fn a_port_that_speaks_tls_gets_no_plain_request() {
    for protocol in ["kubernetes.io/wss", "HTTPS"] {
        let mut fixture = speaking(protocol);
        assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front -ResolvedRefs:UnsupportedProtocol"]);
        assert_eq!(fixture.sent("site").unwrap().destinations, []);
        let validation = "validation: {hostname: web.test, wellKnownCACertificates: System}";
        fixture.apply(
            "BackendTLSPolicy",
            "shop/tls",
            &format!("targetRefs: [{{group: '', kind: Service, name: web}}], {validation}"),
        );
        assert_eq!(fixture.parents("HTTPRoute", "shop/site"), ["front"]);
    }
}

#[test]
fn an_annotation_adds_upgrades_but_none_that_would_carry_requests_past_the_rules() {
    let mut fixture = speaking("http");
    for (value, expected) in [("Mine/2, mine/2 other", &["mine/2", "other"][..]), ("mine, h2c", &[])] {
        fixture.annotate("HTTPRoute", "shop/site", json!({"fairlead.dev/upgrade-protocols": value}));
        assert_eq!(fixture.sent("site").unwrap().rules[0].upgrades, expected);
    }
    fixture.assert_event("no rule would see the requests inside it");
}

#[test]
fn a_grpc_route_for_any_method_takes_calls_first_and_other_requests_last() {
    let mut fixture = Fixture::with_gateway(HTTP);
    fixture.route("GRPCRoute", "shop/calls", TO_WEB);
    let rules = fixture.sent("calls").unwrap().rules;
    let shape: Vec<_> = rules.iter().map(|rule| (rule.fallback, rule.matches[0].headers.len())).collect();
    assert_eq!((shape, &rules[0].forward_to), (vec![(false, 1), (true, 0)], &rules[1].forward_to));
}

#[test]
fn a_backend_has_a_path_of_its_own() {
    let mut fixture = Fixture::with_gateway(HTTP);
    let filter = "{type: URLRewrite, urlRewrite: {path: {type: ReplaceFullPath, replaceFullPath: /own}}}";
    fixture.route(
        "HTTPRoute",
        "shop/site",
        &format!("rules: [{{backendRefs: [{{name: web, port: 80, filters: [{filter}]}}]}}]"),
    );
    assert_eq!(fixture.sent("site").unwrap().rules[0].forward_to[0].rewrite_path.as_ref().unwrap().value, "/own");
}

#[test]
fn the_class_says_whether_the_installed_crds_are_of_a_supported_release() {
    let mut fixture = Fixture::new();
    for (release, is_supported) in
        [("v1.2.1", true), ("v1.8.0", false), ("v1.7.0-rc.1", true), ("", false), ("v1.1.0", false)]
    {
        fixture.rig.apply(Update::BundleVersion("HTTPRoute", Some(release.into())));
        fixture.rest();
        let expected = if is_supported { "" } else { "-SupportedVersion:UnsupportedVersion" };
        assert_eq!(fixture.flaws("GatewayClass", "fairlead"), expected, "{release}");
    }
}
