//! Routes, certificates and shared Services outlast the control plane, as plain Services do.

use std::collections::BTreeMap;

use anyhow::ensure;
use fairlead_e2e::{
    Authority, Cluster, Controller, Family, PATIENCE, Probe, Service, eventually, sharing::Pair, status,
};
use serde_json::{Value, json};

use crate::{
    at_rest::await_rest,
    catalogue::{Replicas, kill},
    frame::Frame,
};

const HOST: &str = "shop.test";

#[test]
fn killed_controllers_cost_a_route_no_request_and_rewrite_nothing() {
    let pair = Pair::importing(Cluster::West, "routed");
    let authority = Authority::new();
    pair.importer.apply(authority.issue(&[HOST]).secret("shop"));
    let tls = json!({ "certificateRefs": [{ "name": "shop" }] });
    let listener = json!({ "name": "https", "protocol": "HTTPS", "port": 443, "tls": tls });
    pair.importer.apply(json!({
        "apiVersion": "gateway.networking.k8s.io/v1",
        "kind": "Gateway",
        "metadata": { "name": "web" },
        "spec": { "gatewayClassName": "fairlead", "listeners": [listener] },
    }));
    pair.importer.apply(Pair::ports(Service::cluster_ip("web")));
    pair.weigh(1, 1);
    let probe = Probe::to(pair.importer.gateway_address("web", Family::V4), 443);
    let frame = Frame::begin("beside-routes");
    for (node, name) in Cluster::Hub.nodes().into_iter().flat_map(|node| [(node, "east"), (node, "west")]) {
        eventually(&format!("{name} answers through {node}"), PATIENCE, || {
            ensure!(probe.via(node).web(HOST).tls(&authority).echo("/")?["name"] == name, "the other did");
            Ok(())
        });
    }

    await_rest();
    let before = versions(&pair);
    let load = probe.timeout(PATIENCE).web(HOST).tls(&authority).load("/");
    frame.step("SIGKILL of all hubs and agents", |frame| kill(frame, Controller::ALL, Replicas::All));
    load.finish().assert_clean();
    pair.await_mirror();
    assert_eq!(versions(&pair), before);
}

/// The version of each object that was made for the pair, and of each whose status the agent writes.
fn versions(pair: &Pair) -> BTreeMap<String, Value> {
    let origin = format!("fairlead.dev/origin-namespace={}", pair.importer.name());
    let at_hub = ["LoadBalancer", "Route", "Secret", "Export"]
        .map(|kind| (format!("hub {kind}"), Cluster::Hub.objects(kind).labelled(&origin)));
    let in_tenant = ["Gateway", "HTTPRoute", "Service", "EndpointSlice"]
        .map(|kind| (format!("tenant {kind}"), pair.importer.objects(kind).list()));
    let mut versions = BTreeMap::new();
    for (kind, objects) in at_hub.into_iter().chain(in_tenant) {
        let objects = objects.unwrap();
        assert!(!objects.is_empty(), "there is no {kind}");
        let version =
            |object| (format!("{kind} {}", status::name(object)), object["metadata"]["resourceVersion"].clone());
        versions.extend(objects.iter().map(version));
    }
    versions
}
