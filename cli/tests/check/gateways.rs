//! The verdicts on the objects of Gateway API.

use serde_json::{Value, json};

use super::{check, ingress, list};

fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "gateway.networking.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn route(kind: &str, name: &str, parent: Value) -> Value {
    object(kind, name, json!({"parentRefs": [parent], "rules": [{"backendRefs": [{"name": "web", "port": 80}]}]}))
}

fn policy(name: &str, service: &str) -> Value {
    let authorities = json!([{"group": "", "kind": "ConfigMap", "name": "ca"}]);
    let spec = json!({
        "targetRefs": [{"group": "", "kind": "Service", "name": service}],
        "validation": {"hostname": "web.test", "caCertificateRefs": authorities},
    });
    object("BackendTLSPolicy", name, spec)
}

#[test]
fn routes_alone_get_a_gateway_with_the_listeners_that_they_name() {
    let objects = [
        route("HTTPRoute", "a", json!({"name": "front", "namespace": "edge", "sectionName": "https"})),
        route("GRPCRoute", "b", json!({"name": "front", "namespace": "edge", "port": 8443})),
        route("TLSRoute", "c", json!({"name": "front", "namespace": "edge"})),
        route("TCPRoute", "d", json!({"name": "front", "namespace": "edge"})),
        route("UDPRoute", "e", json!({"name": "front", "namespace": "edge"})),
        route("HTTPRoute", "f", json!({"name": "more", "kind": "ListenerSet"})),
    ];
    let checked = check(list(&objects), &[]);
    assert_eq!(checked.verdicts(), ["a", "b", "c", "d", "e", "f"].map(|name| format!("{name} Served")), "{checked:?}");
    assert!(checked.assumed().contains(&"Gateway edge front".into()));
}

#[test]
fn a_gateway_of_any_class_is_checked_with_its_routes_and_policies() {
    let tls = json!({"certificateRefs": [{"name": "tls"}]});
    let listeners = json!([{"name": "https", "port": 443, "protocol": "HTTPS", "hostname": "a.test", "tls": tls}]);
    let mut with_options = policy("options", "web");
    with_options["spec"]["options"] = json!({"example.com/a": "b"});
    let objects = [
        object("Gateway", "front", json!({"gatewayClassName": "istio", "listeners": listeners})),
        route("HTTPRoute", "good", json!({"name": "front"})),
        route("HTTPRoute", "lost", json!({"name": "front", "sectionName": "http"})),
        route("HTTPRoute", "mesh", json!({"name": "web", "kind": "Service", "group": ""})),
        object("HTTPRoute", "orphan", json!({})),
        with_options,
        policy("unused", "other"),
    ];
    let checked = check(list(&objects), &[]);
    let expected = [
        "front Served",
        "good Served",
        "lost Refused NoMatchingParent",
        "mesh Skipped NotServed",
        "options Differs IgnoredOptions",
        "orphan Refused NotServed",
        "unused Refused NotServed",
    ];
    assert_eq!(checked.verdicts(), expected, "{checked:?}");
    assert_eq!(checked.json()["edits"][0]["edit"], "Set gatewayClassName: fairlead");
}

#[test]
fn a_kind_of_the_same_name_in_another_group_is_not_examined() {
    let mut istio = object("Gateway", "front", json!({}));
    istio["apiVersion"] = json!("networking.istio.io/v1");
    let checked = check(istio.to_string(), &[]);
    assert_eq!((checked.code, &checked.json()["notExamined"]), (4, &json!({"Gateway.networking.istio.io": 1})));
}

#[test]
fn a_policy_with_a_mistaken_api_version_is_an_error() {
    let groups = ["gateway.networking.k8s.io", "gateway.networking.x-k8s.io", "fairlead.io", "failead.dev"];
    let others = ["fairlead.dev/v1", "v1alpha1"].map(String::from);
    for version in groups.map(|group| format!("{group}/v1alpha1")).into_iter().chain(others) {
        let mut policy = object("RoutePolicy", "guard", json!({}));
        policy["apiVersion"] = json!(version);
        let checked = check(list(&[route("HTTPRoute", "a", json!({"name": "front"})), policy]), &[]);
        assert!(checked.code == 3 && checked.stderr.contains("RoutePolicy and fairlead.dev/v1alpha1"), "{checked:?}");
    }
}

#[test]
fn a_value_of_the_wrong_type_is_named_by_its_field() {
    let mut shop = route("HTTPRoute", "shop", json!({"name": "front"}));
    shop["spec"]["rules"][0]["backendRefs"][0]["port"] = json!("http");
    let mut policy = object("RoutePolicy", "limit", json!({"rateLimits": [{"requests": "ten"}]}));
    policy["apiVersion"] = json!("fairlead.dev/v1alpha1");
    policy["spec"]["targetRefs"] = json!([{"kind": "HTTPRoute", "name": "shop"}]);
    let mut old = ingress("old", None);
    old["spec"]["rules"][0]["http"]["paths"][0]["backend"]["service"]["port"]["number"] = json!("80");
    let checked = check(list(&[shop, policy, old]), &[]);
    for field in
        ["backendRefs[0].port", "rateLimits[0].requests", "spec.rules[0].http.paths[0].backend.service.port.number"]
    {
        assert!(checked.stdout.contains(&format!("{field}: invalid type")), "{field}: {checked:?}");
    }
}
