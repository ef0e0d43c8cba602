//! An HTTPS route to a local Service and a mirror, which must outlast the control plane as plain Services do.

use std::collections::BTreeMap;

use anyhow::ensure;
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Authority, Cluster, Family, PATIENCE, Probe, Service, eventually, status};
use serde_json::{Value, json};

const HOST: &str = "shop.test";

pub struct SharedRoute {
    pair: Pair,
    authority: Authority,
    probe: Probe,
}

impl SharedRoute {
    /// Returns once both clusters answer through each hub node.
    pub fn new(label: &str) -> Self {
        let pair = Pair::importing(Cluster::West, label);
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
        for (node, name) in Cluster::Hub.nodes().into_iter().flat_map(|node| [(node, "east"), (node, "west")]) {
            eventually(&format!("{name} answers through {node}"), PATIENCE, || {
                ensure!(probe.via(node).web(HOST).tls(&authority).echo("/")?["name"] == name, "the other did");
                Ok(())
            });
        }
        Self { pair, authority, probe }
    }

    /// Requires that `fault` fails no request, and has none of the route's objects written again.
    pub fn assert_untouched_by(&self, fault: impl FnOnce()) {
        let before = versions(&self.pair);
        let load = self.probe.timeout(PATIENCE).web(HOST).tls(&self.authority).load("/");
        fault();
        load.finish().assert_clean();
        self.pair.await_mirror();
        assert_eq!(versions(&self.pair), before);
    }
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
