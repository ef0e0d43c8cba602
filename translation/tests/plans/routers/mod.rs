//! Routers, with the routes that name them.

mod shop;

use std::time::Duration;

use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1::Service;
use serde_json::json;

use self::shop::{ALL, Shop, assert_says, cluster_ip, reference, service};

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
fn a_router_from_a_later_release_keeps_serving_as_it_was_and_a_deleted_one_stops() {
    let mut shop = Shop::new(ALL);
    shop.edit(json!({"dtab": "", "identifier": {"kind": "Cookie"}}));
    shop.assert_names(&[("auth", "auth"), ("cart", "cart"), ("*", "502")]);
    assert_says(&format!("{:?}", shop.0.events), &["Router shop/names: Warning Unreadable", "Cookie"]);

    shop.0.remove("Router", "shop/names");
    shop.settle();
    assert!(shop.route().destinations.is_empty());
    assert_says(&shop.route_condition(), &["False BackendNotFound"]);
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
fn linkerd_s_name_for_an_identifier_means_the_same_as_ours() {
    let names = [("HeaderToken", "io.l5d.header.token"), ("Header", "io.l5d.header"), ("Path", "io.l5d.path")];
    let rules = |kind: &str| {
        let mut shop = Shop::new(ALL);
        shop.edit(json!({"dtab": ALL, "identifier": {"kind": kind}}));
        shop.route().rules.clone()
    };
    for (index, (ours, linkerd_s)) in names.into_iter().enumerate() {
        assert_eq!(rules(linkerd_s), rules(ours));
        assert_ne!(rules(linkerd_s), rules(names[(index + 1) % names.len()].0));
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
    shop.0.failures.insert(ObjectRef::of::<Service>(&Key::parse("shop/web-nodeport")), "the range is full".into());
    shop.put(cluster_ip("shop/web"));
    shop.put(service("shop/new"));
    shop.0.advance(Duration::from_secs(3));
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
    shop.0.put(service("bank/vault"));
    let ran = format!("{:?}", shop.0.settle());
    assert!(!ran.contains("shop"), "{ran}");

    ["shop/auth", "shop/cart"].into_iter().for_each(|key| shop.0.remove("Service", key));
    shop.settle();
    assert_eq!(shop.names()["s0"], "s0");
    assert_says(&shop.condition("Accepted"), &["True"]);
}
