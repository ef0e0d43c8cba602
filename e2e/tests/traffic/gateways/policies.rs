//! A RoutePolicy from its CRD to its status and its requests. The rest of them is tested with an Envoy on loopback.

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Question, Service, eventually, port};
use serde_json::{Value, json};

use super::manifests::{await_answers, gateway, listener, on, route};

fn policy(name: &str, target: Value, mut spec: Value) -> Value {
    spec["targetRefs"] = json!([target]);
    json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "RoutePolicy", "metadata": { "name": name }, "spec": spec })
}

#[test]
fn a_rule_is_closed_until_its_password_file_exists_and_open_once_its_policy_is_gone() {
    let namespace = Namespace::new(Cluster::East, "route-policies");
    namespace.apply(gateway("front", &[listener("HTTP", 80)]));
    namespace.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    let mut shop = on("front", route("HTTPRoute", "shop", "web", 80));
    let backends = shop["spec"]["rules"][0]["backendRefs"].clone();
    let admin = json!({ "name": "admin", "matches": [{ "path": { "value": "/admin" } }], "backendRefs": backends });
    shop["spec"]["rules"].as_array_mut().unwrap().push(admin);
    let rule = json!({ "kind": "HTTPRoute", "name": "shop", "sectionName": "admin" });
    namespace.apply(policy("admin", rule, json!({ "basicAuth": { "secretName": "users" } })));
    let headers = json!({ "responseHeaders": { "set": { "X-Frame-Options": "DENY" } } });
    namespace.apply(policy("all", json!({ "kind": "Gateway", "name": "front" }), headers));
    namespace.apply(shop);
    namespace.start(Echo::new("web"));

    let web = Probe::to(namespace.gateway_address("front", Family::V4), 80).via("hub-1").web("shop.test");
    let policies = namespace.objects("RoutePolicy");
    let await_references = |are_resolved: &str| {
        eventually(&format!("ResolvedRefs is {are_resolved}"), PATIENCE, || {
            let policy = policies.get("admin")?;
            let conditions = policy["status"]["ancestors"][0]["conditions"].as_array().context("it has no status")?;
            ensure!(
                conditions.iter().any(|it| it["type"] == "ResolvedRefs" && it["status"] == are_resolved),
                "{policy}"
            );
            Ok(())
        });
    };
    await_answers(&web, "/", "web");
    await_references("False");
    eventually("the rule is closed", PATIENCE, || web.expect("/admin", 403));
    assert_eq!(web.expect("/", 200).unwrap().headers["x-frame-options"], "DENY");
    let explain = |object| Question::to(Cluster::East, &[object, "-n", namespace.name()]);
    explain("routepolicy/admin").finds("Settings", "InvalidPasswordFile");

    let users = json!({ "auth": "a:{SHA}qZk+NkcGgWq6PiVxeFDCbJzQ2J0=" });
    namespace
        .apply(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "users" }, "stringData": users }));
    await_references("True");
    await_answers(&web.clone().header("authorization", "Basic YTphYmM="), "/admin", "web");
    web.expect("/admin", 401).unwrap();
    web.expect("/Admin", 403).unwrap();
    explain("routepolicy/admin").reaches("Pods");

    let unknown = json!({ "errorPages": { "serviceName": "none", "codes": [404] } });
    namespace.apply(policy("all", json!({ "kind": "Gateway", "name": "front" }), unknown));
    for object in ["routepolicy/all", "httproute/shop"] {
        eventually(&format!("explain {object} finds that the pages are left out"), PATIENCE, || {
            let run = explain(object).ask(&[]);
            ensure!(run.code == 0 && run.stdout.contains("served without spec.errorPages"), "{run}");
            Ok(())
        });
    }

    policies.delete("admin").unwrap();
    await_answers(&web, "/admin", "web");
}
