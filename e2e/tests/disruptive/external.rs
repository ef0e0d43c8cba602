//! A real tenant moves to an Envoy outside Kubernetes, and back.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Controller, Echo, Edge, Family, Namespace, PATIENCE, Probe, Question, Service, Undo, eventually, port,
};
use serde_json::json;

#[test]
fn a_tenant_shows_the_addresses_of_an_external_proxy_only_once_they_answer() {
    let mut edge = Edge::new("outside", "west-api");
    let outside = edge.address(Family::V4);
    let namespace = Namespace::new(Cluster::East, "outside");
    namespace.apply(Service::load_balancer("web").tcp(25, port::IDENTITY).udp(25, port::IDENTITY).tcp(81, port::HTTP));
    namespace.start(Echo::new("web"));
    let shown = |wanted: &dyn Fn(IpAddr) -> bool| {
        eventually("the Service shows the address", PATIENCE, || {
            let address = namespace.address("web", Family::V4);
            ensure!(wanted(address), "it shows {address}");
            Ok(address)
        })
    };
    let pooled = shown(&|_| true);
    let pool_answers = || {
        for node in ["hub-1", "hub-2"] {
            eventually("the pool's address answers", PATIENCE, || Probe::to(pooled, 25).via(node).tcp());
        }
    };
    pool_answers();

    let tenants = Cluster::Hub.objects("Tenant");
    let home = Undo::by(|| {
        tenants.patch("east", json!({ "spec": { "topology": null, "proxy": null } })).unwrap();
        shown(&|address| address != outside);
        eventually("east has moved back", PATIENCE, || tenants.condition("east", "Ready", true));
    });
    tenants.patch("east", json!({ "spec": edge.users() })).unwrap();
    eventually("the move waits for an Envoy", PATIENCE, || {
        let balancers = Cluster::Hub.objects("LoadBalancer").within("tenant-east");
        let own = balancers.labelled(&format!("fairlead.dev/origin-namespace={}", namespace.name()))?;
        ensure!(own[0]["status"]["conditions"][1]["reason"] == "MoveBlocked", "{}", own[0]["status"]);
        Ok(())
    });
    assert_eq!(namespace.address("web", Family::V4), pooled);
    Probe::to(pooled, 25).timeout(PATIENCE).tcp().unwrap();

    Question::to(Cluster::Hub, &["proxy", edge.name(), "-n", Controller::NAMESPACE]).finds("Proxy", "NoEnvoys");
    edge.start();
    shown(&|address| address == outside);
    assert_eq!(Probe::to(outside, 25).timeout(PATIENCE).tcp().unwrap().name, "web");
    eventually("UDP is answered", PATIENCE, || Probe::to(outside, 25).udp());
    for question in Question::from_both_sides(&namespace, "service/web") {
        eventually("explain finds a healthy path with no front Service", PATIENCE, || {
            let run = question.ask(&["-ojson"]);
            let answer = run.json()?;
            ensure!(run.code == 0 && Question::step(&answer, "Proxy")["health"] == "Healthy", "{run}");
            ensure!(Question::step(&answer, "FrontService").is_null(), "{run}");
            Ok(())
        });
    }
    // All of the tenant is on one address now, where another Service may have port 80.
    let listeners = json!([{ "name": "http", "protocol": "HTTP", "port": 8025 }]);
    let rules = json!([{ "backendRefs": [{ "name": "web", "port": 81 }] }]);
    for (kind, spec) in [
        ("Gateway", json!({ "gatewayClassName": "fairlead", "listeners": listeners })),
        ("HTTPRoute", json!({ "parentRefs": [{ "name": "web" }], "rules": rules })),
    ] {
        let version = "gateway.networking.k8s.io/v1";
        namespace.apply(json!({ "apiVersion": version, "kind": kind, "metadata": { "name": "web" }, "spec": spec }));
    }
    assert_eq!(namespace.gateway_address("web", Family::V4), outside);
    eventually("HTTP is answered", PATIENCE, || Probe::to(outside, 8025).web("outside.test").echo("/"));
    eventually("the front Services are gone", PATIENCE, || {
        let left = Cluster::Hub.objects("Service").within("tenant-east").list()?;
        ensure!(left.is_empty(), "{}", json!(left));
        Ok(())
    });

    drop(home);
    assert_eq!(namespace.address("web", Family::V4), pooled);
    pool_answers();
    eventually("the Envoy has let go", PATIENCE, || {
        ensure!(Probe::to(outside, 25).connect().is_err(), "it listens");
        Ok(())
    });
}
