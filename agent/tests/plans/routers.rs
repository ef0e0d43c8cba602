//! Routers, with the routes that name them.

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_agent::catalog::Description;
use fairlead_proto::put::Object;
use fairlead_proto::{Route, Share};
use fairlead_runtime::{Action, Key, Target};
use k8s_openapi::api::core::v1::Service;
use serde_json::{Value, json};

use crate::rig::Rig;

const FRONT: &str = "
kind: GatewayClass
metadata: {name: fairlead}
spec: {controllerName: fairlead.dev/gateway}
---
kind: Gateway
metadata: {name: front, namespace: shop}
spec: {gatewayClassName: fairlead, listeners: [{name: http, protocol: HTTP, port: 80}]}
";
const ALL: &str = "/svc => /#/k8s/shop/http";

/// A Service with a NodePort of its own.
fn service(key: &str) -> Value {
    let key = Key::parse(key);
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"namespace": key.namespace, "name": key.name},
        "spec": {"type": "NodePort", "selector": {"app": "x"}, "ports": [{"name": "http", "port": 80, "nodePort": 30080}]},
    })
}

fn cluster_ip(key: &str) -> Value {
    let mut service = service(key);
    service["spec"]["type"] = json!("ClusterIP");
    service["spec"]["ports"][0]["nodePort"] = Value::Null;
    service
}

fn reference(router: &str) -> Value {
    json!({"group": "fairlead.dev", "kind": "Router", "name": router})
}

/// The namespace `shop`, with a Gateway, the Services `auth` and `cart`, and the Router `names`.
struct Shop(Rig);

impl Shop {
    fn unused(dtab: &str) -> Self {
        let mut shop = Self(Rig::new(&[]));
        shop.0.load(FRONT);
        ["shop/auth", "shop/cart"].into_iter().for_each(|key| shop.put(service(key)));
        shop.edit(json!({"dtab": dtab}));
        shop
    }

    fn new(dtab: &str) -> Self {
        let mut shop = Self::unused(dtab);
        shop.set_rule("front", json!({"backendRefs": [reference("names")]}));
        shop
    }

    fn put(&mut self, object: Value) {
        self.0.put(object);
        self.settle();
    }

    /// Plans, and stores the Router's status as the API server would.
    fn settle(&mut self) {
        self.0.settle();
        let write = self.0.writes().into_iter().find(|write| write.target.kind.name == "Router").cloned();
        if let Some(Action::Replace(_, mut fields)) = write.map(|write| write.action) {
            let mut router = self.router();
            router["status"] = fields.remove(0).1;
            self.0.put(router);
            self.0.settle();
        }
        assert!(self.0.writes().iter().all(|write| write.target.kind.name != "Router"), "its status does not rest");
    }

    fn router(&self) -> Value {
        let new = json!({"apiVersion": "fairlead.dev/v1alpha1", "kind": "Router", "metadata": {"namespace": "shop", "name": "names"}});
        self.0.objects.get(&("Router".into(), Key::parse("shop/names"))).cloned().unwrap_or(new)
    }

    fn edit(&mut self, spec: Value) {
        let mut router = self.router();
        router["spec"] = spec;
        self.put(router);
    }

    fn set_rule(&mut self, gateway: &str, rule: Value) {
        let spec = json!({"parentRefs": [{"name": gateway}], "rules": [rule]});
        self.put(json!({"kind": "HTTPRoute", "metadata": {"namespace": "shop", "name": "all"}, "spec": spec}));
    }

    fn condition(&self, kind: &str) -> String {
        show_condition(&self.router()["status"]["conditions"], kind)
    }

    fn route_condition(&self) -> String {
        let writes = self.0.writes();
        let write = writes.iter().find(|write| write.target.kind.name == "HTTPRoute").unwrap();
        let Action::Replace(_, fields) = &write.action else { panic!("{write:?}") };
        let parents = fields[0].1.get("parents").unwrap_or(&fields[0].1);
        show_condition(&parents[0]["conditions"], "ResolvedRefs")
    }

    fn route(&mut self) -> Route {
        let route = |description| match description {
            Description::Present(_, Object::Route(route)) => Some(route),
            _ => None,
        };
        self.0.hub().into_values().find_map(route).expect("the hub has the route")
    }

    /// Where each value of the header or path goes, and under `*` the rest.
    fn names(&mut self) -> BTreeMap<String, String> {
        let show = |shares: &[Share], status: u32| {
            let place =
                |share: &Share| share.destination.split('/').nth(1).map_or(share.status.to_string(), String::from);
            match shares {
                [] => status.to_string(),
                [only] => place(only),
                _ => shares
                    .iter()
                    .map(|share| format!("{} {}", share.weight, place(share)))
                    .collect::<Vec<_>>()
                    .join(", "),
            }
        };
        let rule = self.route().rules.remove(0);
        let cases = rule.cases.into_iter().map(|mut case| {
            let text = case.path.or_else(|| case.headers.pop()?.value).unwrap_or_default();
            (text.value, show(&case.shares, case.status))
        });
        cases.chain([("*".into(), show(&rule.shares, rule.status))]).collect()
    }

    #[track_caller]
    fn assert_names(&mut self, expected: &[(&str, &str)]) {
        assert_eq!(self.names(), expected.iter().map(|(name, to)| (name.to_string(), to.to_string())).collect());
    }

    fn companions(&self) -> Vec<String> {
        let writes = self.0.writes().into_iter().filter(|write| write.target.kind.name == "Service");
        writes.map(|write| write.target.key.name.to_string()).collect()
    }
}

fn show_condition(conditions: &Value, kind: &str) -> String {
    let found = conditions.as_array().unwrap().iter().find(|condition| condition["type"] == kind).unwrap();
    ["status", "reason", "message"].map(|field| found[field].as_str().unwrap()).join(" ")
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
}

#[test]
fn only_services_that_can_be_backends_are_names() {
    let mut shop = Shop::new(ALL);
    let (mut companion, mut external, mut udp) =
        (service("shop/auth-nodeport"), service("shop/far"), service("shop/dns"));
    companion["metadata"]["labels"] = json!({"fairlead.dev/companion-of": "auth"});
    external["spec"]["type"] = json!("ExternalName");
    udp["spec"]["ports"][0]["protocol"] = json!("UDP");
    [companion, external, udp, service("bank/vault")].into_iter().for_each(|object| shop.put(object));
    shop.assert_names(&[("auth", "auth"), ("cart", "cart"), ("*", "502")]);
    assert_eq!(shop.router()["status"]["boundNames"], 2);
}

#[test]
fn a_service_of_another_namespace_does_not_wake_the_router() {
    let mut shop = Shop::new(ALL);
    shop.0.put(service("bank/vault"));
    let ran = format!("{:?}", shop.0.settle());
    assert!(!ran.contains("shop"), "{ran}");
}

#[test]
fn a_broken_edit_leaves_the_last_good_table_following_the_services_also_after_a_restart() {
    let mut shop = Shop::new(ALL);
    shop.edit(json!({"dtab": "# mine\n/svc => /#/k8s/shop/http |", "dstPrefix": "/other"}));
    assert_says(&shop.condition("Accepted"), &["False SyntaxError", "line 2, column 27", "keeps serving"]);
    shop.0.restart();
    shop.0.remove("Service", "shop/cart");
    shop.put(service("shop/new"));
    shop.assert_names(&[("auth", "auth"), ("new", "new"), ("*", "502")]);
    assert_eq!(shop.router()["status"]["serving"], json!({"dtab": ALL}));

    shop.edit(json!({"dtab": "/svc => /#/k8s/shop/http/new"}));
    shop.assert_names(&[("*", "new")]);
    assert_says(&shop.condition("Accepted"), &["True"]);
}

#[test]
fn an_explosive_edit_is_refused_and_the_last_good_table_serves() {
    let mut shop = Shop::new(ALL);
    let doubling: String = (0..40).map(|n| format!("/n{n} => /n{0} & /n{0};", n + 1)).collect();
    shop.edit(json!({"dtab": format!("/svc => /n0; {doubling} /n40 => /#/k8s/bank/http")}));
    assert_says(&shop.condition("Accepted"), &["False TooLarge", "1000000 steps", "keeps serving"]);
    shop.assert_names(&[("auth", "auth"), ("cart", "cart"), ("*", "502")]);
}

#[test]
fn a_route_says_why_its_router_cannot_be_used() {
    let mut shop = Shop::new("/svc");
    assert_says(&shop.route_condition(), &["False BackendNotFound", "shop/names", "no table"]);
    shop.assert_names(&[("*", "0")]);

    shop.edit(json!({"dtab": ALL, "identifier": {"kind": "io.l5d.path", "consume": true}}));
    assert_eq!(shop.route().rules[0].cases[0].strip_segments, 1);
    let rewrite =
        json!({"type": "URLRewrite", "urlRewrite": {"path": {"type": "ReplaceFullPath", "replaceFullPath": "/"}}});
    for (rule, cause) in [
        (json!({"backendRefs": [reference("names"), {"name": "cart", "port": 80}]}), "another backendRef"),
        (json!({"backendRefs": [reference("names")], "filters": [rewrite]}), "rewrites the path"),
        (json!({"backendRefs": [reference("names"), reference("names")]}), "one Router"),
        (json!({"backendRefs": [reference("nmaes")]}), "does not exist"),
    ] {
        shop.set_rule("front", rule);
        assert_says(&shop.route_condition(), &["False", cause]);
        assert!(shop.route().rules[0].cases.is_empty());
    }
}

#[test]
fn a_setting_with_no_effect_is_refused() {
    for (mut spec, field) in [
        (json!({"identifier": {"kind": "Path", "header": "x"}}), "identifier.header"),
        (json!({"identifier": {"segments": 2}}), "identifier.segments"),
        (json!({"identifier": {"kind": "Header", "consume": true}}), "identifier.consume"),
        (json!({"identifier": {"kind": "Header", "header": "Host"}}), "identifier.header"),
        (json!({"identifier": {"header": "x service"}}), "identifier.header"),
        (json!({"hashHeader": "x-user"}), "hashHeader"),
        (json!({"dstPrefix": "svc"}), "dstPrefix"),
    ] {
        let mut shop = Shop::unused(ALL);
        spec["dtab"] = json!(ALL);
        shop.edit(spec);
        assert_says(&shop.condition("Accepted"), &[&format!("False Invalid spec.{field} ")]);
    }
}

#[test]
fn a_router_keeps_its_weight_beside_a_service() {
    let mut shop = Shop::unused("/svc/x => 3 * /#/k8s/shop/http/auth & $");
    let mut router = reference("names");
    router["weight"] = json!(4);
    shop.set_rule("front", json!({"backendRefs": [router, {"name": "cart", "port": 80}]}));
    shop.assert_names(&[("x", "1 502, 3 auth, 1 cart"), ("*", "4 502, 1 cart")]);
}

#[test]
fn another_namespace_is_negative_without_a_grant() {
    let mut shop = Shop::new("/svc => /#/k8s/bank/http; /svc/pay => /#/k8s/bank/http/vault | /#/k8s/shop/http/cart");
    ["bank/vault", "bank/ledger"].into_iter().for_each(|key| shop.put(service(key)));
    let closed = [("pay", "cart"), ("*", "502")];
    shop.assert_names(&closed);
    assert_says(&shop.condition("ResolvedRefs"), &["False RefNotPermitted", "namespace bank", "ReferenceGrant"]);

    let grant = |group: &str, kind: &str| {
        let from = json!([{"group": group, "kind": kind, "namespace": "shop"}]);
        let spec = json!({"from": from, "to": [{"group": "", "kind": "Service", "name": "vault"}]});
        json!({"kind": "ReferenceGrant", "metadata": {"namespace": "bank", "name": "shop"}, "spec": spec})
    };
    shop.put(grant("fairlead.dev", "Router"));
    shop.assert_names(&[("pay", "vault"), ("vault", "vault"), ("*", "502")]);
    assert_says(&shop.condition("ResolvedRefs"), &["True"]);
    shop.put(grant("gateway.networking.k8s.io", "HTTPRoute"));
    shop.assert_names(&closed);

    shop.edit(json!({"dtab": "/svc => /#/k8s", "identifier": {"kind": "Header"}}));
    assert!(shop.route().destinations.iter().all(|destination| destination.name.starts_with("shop/")));
}

#[test]
fn the_status_names_the_rules_that_never_bind() {
    let table = "/svc/cart => /#/k8s/shop/http/auth;\n/svc => /#/k8s/shop/http;\n/svc/a => /#/k8s/shop/htp/auth;\n\
                 /svc/b => /$/inet/db/80;\n/svc/c => /svc/c;\n/svc/d => !;\n/svc/Upper => /svc/auth";
    let shop = Shop::unused(table);
    let router = shop.router();
    let rules = router["status"]["unboundRules"].as_array().unwrap().iter();
    let listed: Vec<_> = rules.map(|rule| format!("{} {}", rule["line"], rule["reason"].as_str().unwrap())).collect();
    assert_eq!(listed, ["1 Unreached", "3 Negative", "4 Negative", "5 TooDeep", "6 Refuses", "7 Unreached"]);
    assert_says(
        &shop.condition("ResolvedRefs"),
        &["False TooDeep /svc/c", "no TCP port htp", "/$/inet is not a namer"],
    );
}

#[test]
fn nodeports_are_taken_only_for_an_accepted_route_and_only_for_bound_names() {
    let mut shop = Shop::unused("/svc => /#/k8s/shop/http; /svc/hidden => !");
    ["shop/web", "shop/hidden"].into_iter().for_each(|key| shop.put(cluster_ip(key)));
    assert_eq!(shop.companions(), [""; 0]);
    shop.set_rule("absent", json!({"backendRefs": [reference("names")]}));
    assert_eq!(shop.companions(), [""; 0]);
    shop.set_rule("front", json!({"backendRefs": [reference("names")]}));
    assert_eq!(shop.companions(), ["web-nodeport"]);
}

#[test]
fn a_service_that_gets_no_nodeport_holds_up_no_other() {
    let mut shop = Shop::new(ALL);
    shop.0.failures.insert(Target::of::<Service>(&Key::parse("shop/web-nodeport")), "the range is full".into());
    shop.put(cluster_ip("shop/web"));
    shop.put(service("shop/new"));
    assert_eq!(shop.names()["new"], "new");
    let empty: Vec<_> = shop.route().destinations.into_iter().filter(|to| to.backends.is_empty()).collect();
    assert_eq!(empty.iter().map(|to| &to.name).collect::<Vec<_>>(), ["shop/web/80"]);

    // The same for one whose companion is slow, with no error to show for it.
    shop.put(cluster_ip("shop/slow"));
    shop.put(service("shop/newer"));
    shop.0.advance(Duration::from_secs(10));
    assert_eq!(shop.names()["newer"], "newer");
}

#[test]
fn client_settings_reach_every_destination_unless_its_service_says_otherwise() {
    let mut shop = Shop::new(ALL);
    let mut cart = service("shop/cart");
    cart["metadata"]["annotations"] =
        json!({"fairlead.dev/retry-budget": "0%", "fairlead.dev/algorithm": "round-robin"});
    shop.put(cart);
    shop.edit(json!({
        "dtab": ALL,
        "loadBalancer": "ConsistentHash",
        "hashHeader": "X-User",
        "retryBudgetPercent": 35,
        "maxConcurrentRequests": 7,
    }));
    let settings = shop.route().destinations.into_iter().map(|to| {
        let (algorithm, budget) = (to.upstream.unwrap().algorithm(), to.retry_budget.unwrap().percent);
        format!("{algorithm:?} {} {budget} {}", to.hash_header, to.max_concurrent_requests)
    });
    assert_eq!(settings.collect::<Vec<_>>(), ["SourceHash x-user 35 7", "RoundRobin  0 7"]);
}

#[test]
fn services_that_outgrow_a_router_are_left_out_from_the_youngest() {
    let mut shop = Shop::new(ALL);
    for number in 0..1_000 {
        let mut service = service(&format!("shop/s{number}"));
        service["metadata"]["creationTimestamp"] = json!(jiff::Timestamp::from_second(5_000 - number).unwrap());
        shop.0.put(service);
    }
    shop.settle();
    let names = shop.names();
    assert_eq!(
        ["auth", "s999", "s2", "s1", "s0"].map(|name| names.contains_key(name)),
        [true, true, true, false, false]
    );
    assert_says(&shop.condition("Accepted"), &["False TooLarge", "1000 ports", "youngest"]);

    ["shop/auth", "shop/cart"].into_iter().for_each(|key| shop.0.remove("Service", key));
    shop.settle();
    assert_eq!(shop.names()["s0"], "s0");
    assert_says(&shop.condition("Accepted"), &["True"]);
}
