//! A real tenant moves to an Envoy outside Kubernetes, and back. Each move is slow and stops all other tests, so this
//! is one scenario in named steps.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Controller, Echo, ExternalProxy, Family, Namespace, PATIENCE, Probe, Question, Service, Undo, eventually,
    port,
};
use serde_json::json;

#[test]
fn a_tenant_shows_the_addresses_of_an_external_proxy_only_once_they_answer() {
    let mut edge = ExternalProxy::new("outside", "west-api");
    let (outside, namespace) = (edge.address(Family::V4), Namespace::new(Cluster::East, "outside"));
    namespace.apply(Service::load_balancer("web").tcp(25, port::IDENTITY).udp(25, port::IDENTITY).tcp(81, port::HTTP));
    namespace.start(Echo::new("web"));
    let pooled = namespace.address("web", Family::V4);
    the_pool_answers(&namespace, pooled);

    let tenants = Cluster::Hub.objects("Tenant");
    let home = Undo::by(|| {
        tenants.patch("east", json!({ "spec": { "topology": null, "proxy": null } })).unwrap();
        await_address(&namespace, |address| address != outside);
        eventually("east has moved back", PATIENCE, || tenants.condition("east", "Ready", true));
    });
    tenants.patch("east", json!({ "spec": edge.users() })).unwrap();
    the_move_waits_for_an_envoy(&namespace, &edge, pooled);

    edge.start();
    the_new_address_answers_as_soon_as_it_is_shown(&namespace, outside);
    explain_finds_a_healthy_path_with_no_front_service(&namespace);
    a_new_gateway_gets_the_same_address(&namespace, outside);
    the_front_services_go();

    drop(home);
    the_pool_answers(&namespace, pooled);
    the_envoy_lets_go(outside);
}

fn await_address(namespace: &Namespace, is_wanted: impl Fn(IpAddr) -> bool) {
    eventually("the Service shows the address", PATIENCE, || {
        let address = namespace.address("web", Family::V4);
        ensure!(is_wanted(address), "it shows {address}");
        Ok(())
    });
}

fn the_pool_answers(namespace: &Namespace, pooled: IpAddr) {
    assert_eq!(namespace.address("web", Family::V4), pooled);
    for node in ["hub-1", "hub-2"] {
        eventually("the pool's address answers", PATIENCE, || Probe::to(pooled, 25).via(node).tcp());
    }
}

fn the_move_waits_for_an_envoy(namespace: &Namespace, edge: &ExternalProxy, pooled: IpAddr) {
    eventually("the move waits for an Envoy", PATIENCE, || {
        let balancers = Cluster::Hub.objects("LoadBalancer").within("tenant-east");
        let own = balancers.labelled(&format!("fairlead.dev/origin-namespace={}", namespace.name()))?;
        ensure!(own[0]["status"]["conditions"][1]["reason"] == "MoveBlocked", "{}", own[0]["status"]);
        Ok(())
    });
    assert_eq!(namespace.address("web", Family::V4), pooled);
    Probe::to(pooled, 25).timeout(PATIENCE).tcp().unwrap();
    Question::to(Cluster::Hub, &["proxy", edge.name(), "-n", Controller::NAMESPACE]).finds("Proxy", "NoEnvoys");
}

fn the_new_address_answers_as_soon_as_it_is_shown(namespace: &Namespace, outside: IpAddr) {
    await_address(namespace, |address| address == outside);
    assert_eq!(Probe::to(outside, 25).timeout(PATIENCE).tcp().unwrap().name, "web");
    eventually("UDP is answered", PATIENCE, || Probe::to(outside, 25).udp());
}

fn explain_finds_a_healthy_path_with_no_front_service(namespace: &Namespace) {
    for question in Question::from_both_sides(namespace, "service/web") {
        eventually("explain finds a healthy path with no front Service", PATIENCE, || {
            let run = question.ask(&["-ojson"]);
            let answer = run.json()?;
            ensure!(run.code == 0 && Question::step(&answer, "Proxy")["health"] == "Healthy", "{run}");
            ensure!(Question::step(&answer, "FrontService").is_null(), "{run}");
            Ok(())
        });
    }
}

fn a_new_gateway_gets_the_same_address(namespace: &Namespace, outside: IpAddr) {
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
}

fn the_front_services_go() {
    eventually("the front Services are gone", PATIENCE, || {
        let left = Cluster::Hub.objects("Service").within("tenant-east").list()?;
        ensure!(left.is_empty(), "{}", json!(left));
        Ok(())
    });
}

fn the_envoy_lets_go(outside: IpAddr) {
    eventually("the Envoy has let go", PATIENCE, || {
        ensure!(Probe::to(outside, 25).connect().is_err(), "it listens");
        Ok(())
    });
}
