//! `delegate`, held against what Envoy does with the same names.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Family, Namespace, PATIENCE, Probe, Run, Service, Web, eventually, port};
use serde_json::json;

use super::{assert_row, assert_run, entry};

const GATEWAY_AND_ROUTE: &str = "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: front}
spec: {gatewayClassName: fairlead, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: names}
spec: {parentRefs: [{name: front}], rules: [{backendRefs: [{group: fairlead.dev, kind: Router, name: names}]}]}";

/// The Router `names` behind a Gateway, and the Service `cart`, in one namespace.
struct Shop {
    namespace: Namespace,
    web: Web,
}

impl Shop {
    /// Waits until the name `cart` is served. `rules` follow the rule on line 1, which leads to the namespace's Services.
    fn open(label: &str, rules: &str) -> Self {
        let namespace = Namespace::new(Cluster::West, label);
        add_service(&namespace, "cart");
        set_table(&namespace, &format!("/svc => /#/k8s/{}/80;\n{rules}", namespace.name()));
        namespace.apply_yaml(GATEWAY_AND_ROUTE);
        let web = Probe::to(namespace.gateway_address("front", Family::V4), 80).web("names.test");
        let shop = Self { namespace, web };
        shop.await_accepted(true);
        shop.both_reach("cart", &shop.namespace, "cart");
        shop
    }

    fn await_accepted(&self, accepted: bool) {
        let routers = self.namespace.objects("Router");
        eventually("the table is judged", PATIENCE, || routers.condition("names", "Accepted", accepted));
    }

    fn asking(&self, name: &str) -> Web {
        self.web.clone().header("x-service", name)
    }

    fn delegate(&self, args: &[&str]) -> Run {
        Cluster::West.fairlead(&[&["-n", self.namespace.name(), "delegate", "names"], args].concat())
    }

    /// Checks that a request for `name` and its trace both end at one Service.
    #[track_caller]
    fn both_reach(&self, name: &str, namespace: &Namespace, service: &str) {
        eventually(&format!("{name} leads to {service}"), PATIENCE, || {
            ensure!(self.asking(name).echo("/")?["name"] == service, "another Service answers");
            Ok(())
        });
        let run = self.delegate(&[&format!("/svc/{name}"), "-ojson"]);
        assert_run(&run, 0, &[]);
        let all = json!({ "service": format!("{}/{service}", namespace.name()), "port": 80, "percent": 100.0 });
        assert_eq!(run.json().unwrap()["shares"], json!([all]));
    }
}

fn add_service(namespace: &Namespace, name: &str) {
    namespace.apply(Service::cluster_ip(name).tcp(80, port::HTTP));
    namespace.apply(Echo::new(name));
}

fn set_table(namespace: &Namespace, dtab: &str) {
    let (metadata, spec) =
        (json!({ "name": "names" }), json!({ "identifier": { "header": "x-service" }, "dtab": dtab }));
    namespace
        .apply(json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Router", "metadata": metadata, "spec": spec }));
}

#[test]
fn a_trace_falls_back_as_the_request_does_until_another_namespace_grants_access() {
    let bank = Namespace::new(Cluster::West, "delegate-far");
    add_service(&bank, "vault");
    let shop = Shop::open("delegate", &format!("/svc/pay => /#/k8s/{}/80/vault | /svc/cart", bank.name()));
    let (here, far) = (shop.namespace.name(), bank.name());
    shop.both_reach("pay", &shop.namespace, "cart");
    let trace = shop.delegate(&["pay"]);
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
    shop.both_reach("pay", &bank, "vault");
    entry(&shop.delegate(&["pay", "-ojson"]), "steps", json!({ "line": 2, "outcome": "Bound" })).unwrap();
}

#[test]
fn a_trace_says_how_many_requests_reach_no_service() {
    let shop = Shop::open("delegate-lost", "/svc/half => 3 * /svc/cart & $;\n/svc/loop => /svc/loop");
    assert_run(&shop.delegate(&["half"]), 0, &["75% go to Service", "25% reach no Service"]);
    for (name, cause) in [("nothing", "does not exist"), ("loop", "TooDeep")] {
        assert_run(&shop.delegate(&[name]), 1, &[cause, "100% reach no Service"]);
        eventually("Envoy refuses it too", PATIENCE, || shop.asking(name).expect("/", 502));
    }
}

#[test]
fn a_name_that_no_request_can_have_is_pointed_out() {
    let shop = Shop::open("delegate-odd", "/svc/pay => /svc/cart");
    assert_run(&shop.delegate(&["/svc/cart/more"]), 0, &["gives no request the name"]);
    assert_run(&shop.delegate(&["/svc/a b"]), 2, &["is not a name"]);
}

#[test]
fn after_a_refused_edit_a_trace_follows_the_table_that_still_serves() {
    let shop = Shop::open("delegate-edit", "/svc/pay => /svc/cart");
    set_table(&shop.namespace, "/svc => ");
    shop.await_accepted(false);
    shop.both_reach("pay", &shop.namespace, "cart");
    entry(&shop.delegate(&["pay", "-ojson"]), "steps", json!({ "line": 1, "outcome": "Bound" })).unwrap();
    assert_run(&shop.delegate(&["pay"]), 0, &["This is the table that serves", "spec.dtab"]);
}
