//! One service in several clusters: weights, and failover when the pods are gone.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use fairlead_e2e::{
    Cluster, Family, PATIENCE, Probe, eventually,
    sharing::{self, Pair},
};
use serde_json::json;

#[test]
fn weights_move_requests_between_clusters_and_a_service_without_pods_fails_over() {
    let pair = Pair::importing(Cluster::West, "weights");
    let balancer = pair.with_failover();
    pair.importer.apply_yaml(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec:
  gatewayClassName: fairlead
  listeners: [{name: http, protocol: HTTP, port: 80}]",
    );
    let weigh = |own: u32, mirror: u32| {
        let backends = [("web", own), (&*pair.mirror, mirror)];
        let backends = backends.map(|(name, weight)| json!({ "name": name, "port": 80, "weight": weight }));
        pair.importer.apply(json!({
            "apiVersion": "gateway.networking.k8s.io/v1",
            "kind": "HTTPRoute",
            "metadata": { "name": "web" },
            "spec": { "parentRefs": [{ "name": "web" }], "rules": [{ "backendRefs": backends }] },
        }));
    };
    weigh(1, 0);
    let web = Probe::to(pair.importer.gateway_address("web", Family::V4), 80).web("web.test");
    let answered_by = |expected: &[&str]| {
        eventually(&format!("requests go to {expected:?}"), PATIENCE, || {
            let names = (0..30).map(|_| Ok(web.echo("/")?["name"].as_str().unwrap().to_owned()));
            let names = names.collect::<Result<BTreeSet<_>>>()?;
            ensure!(names.iter().eq(expected), "they go to {names:?}");
            Ok(())
        });
    };
    answered_by(&["west"]);

    let load = web.load("/");
    weigh(1, 1);
    answered_by(&["east", "west"]);
    weigh(0, 1);
    answered_by(&["east"]);
    weigh(1, 0);
    answered_by(&["west"]);
    load.finish().assert_clean();

    for (replicas, cluster) in [(0, "east"), (1, "west")] {
        pair.importer.objects("Deployment").patch("web", json!({ "spec": { "replicas": replicas } })).unwrap();
        sharing::await_answers(balancer, cluster);
        answered_by(&[cluster]);
    }
}
