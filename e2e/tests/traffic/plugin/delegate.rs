//! `delegate`, held against what Envoy does with the same names.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, port};
use serde_json::json;

use super::{assert_row, assert_run, entry};

#[test]
fn a_trace_ends_where_the_request_does() {
    let (shop, bank) = (Namespace::new(Cluster::West, "delegate"), Namespace::new(Cluster::West, "delegate-far"));
    let (here, far) = (shop.name(), bank.name());
    for (namespace, name) in [(&shop, "cart"), (&bank, "vault")] {
        namespace.apply(Service::cluster_ip(name).tcp(80, port::HTTP));
        namespace.apply(Echo::new(name));
    }
    let router = |dtab: &str| {
        let spec = json!({ "identifier": { "header": "x-service" }, "dtab": dtab });
        shop.apply(json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Router", "metadata": { "name": "names" }, "spec": spec }));
    };
    router(&format!(
        "/svc => /#/k8s/{here}/80;\n\
         /svc/pay => /#/k8s/{far}/80/vault | /svc/cart;\n\
         /svc/half => 3 * /svc/cart & $;\n\
         /svc/loop => /svc/loop"
    ));
    shop.apply_yaml(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: front}
spec: {gatewayClassName: fairlead, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: names}
spec: {parentRefs: [{name: front}], rules: [{backendRefs: [{group: fairlead.dev, kind: Router, name: names}]}]}",
    );
    let web = Probe::to(shop.gateway_address("front", Family::V4), 80).web("names.test");
    let asking = |name: &str| web.clone().header("x-service", name);
    let delegate = |args: &[&str]| Cluster::West.fairlead(&[&["-n", here, "delegate", "names"], args].concat());
    let both_reach = |namespace: &str, service: &str| {
        eventually(&format!("pay leads to {service}"), PATIENCE, || {
            ensure!(asking("pay").echo("/")?["name"] == service, "another Service answers");
            Ok(())
        });
        let run = delegate(&["/svc/pay", "-ojson"]);
        assert_run(&run, 0, &[]);
        let share = json!({ "service": format!("{namespace}/{service}"), "port": 80, "percent": 100.0 });
        assert_eq!(run.json().unwrap()["shares"], json!([share]));
    };

    eventually("the table serves", PATIENCE, || shop.objects("Router").condition("names", "Accepted", true));
    both_reach(here, "cart");
    let trace = delegate(&["pay"]);
    assert_row(&trace, &[&format!("/#/k8s/{far}/80/vault"), "Negative", "2", "/svc/pay"]);
    assert_row(&trace, &[&format!("/#/k8s/{here}/80/cart"), "Bound", "1", "/svc"]);
    assert_run(&trace, 0, &["Create a ReferenceGrant"]);
    bank.apply(json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "ReferenceGrant",
        "metadata": { "name": "routers" },
        "spec": {
            "from": [{ "group": "fairlead.dev", "kind": "Router", "namespace": here }],
            "to": [{ "group": "", "kind": "Service" }],
        },
    }));
    both_reach(far, "vault");

    assert_run(&delegate(&["half"]), 0, &["75% go to Service", "25% reach no Service"]);
    for (name, cause) in [("nothing", "does not exist"), ("loop", "TooDeep")] {
        assert_run(&delegate(&[name]), 1, &[cause, "100% reach no Service"]);
        eventually("Envoy refuses it too", PATIENCE, || asking(name).expect("/", 502));
    }
    assert_run(&delegate(&["/svc/cart/more"]), 0, &["gives no request the name"]);
    assert_run(&delegate(&["/svc/a b"]), 2, &["is not a name"]);

    router("/svc => ");
    eventually("the edit is refused", PATIENCE, || shop.objects("Router").condition("names", "Accepted", false));
    both_reach(far, "vault");
    entry(&delegate(&["pay", "-ojson"]), "steps", json!({ "line": 2, "outcome": "Bound" })).unwrap();
    assert_run(&delegate(&["pay"]), 0, &["This is the table that serves", "spec.dtab"]);
}
