//! One service in several clusters: weights, and failover when the pods are gone.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Cluster, PATIENCE, Service, eventually, sharing};
use serde_json::json;

#[test]
fn weights_move_requests_between_clusters_and_a_service_without_pods_fails_over() {
    let pair = Pair::importing(Cluster::West, "weights");
    let balancer = pair.with_failover();
    let web = pair.with_route().web("web.test");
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
    pair.weigh(1, 1);
    answered_by(&["east", "west"]);
    pair.weigh(0, 1);
    answered_by(&["east"]);
    pair.weigh(1, 0);
    answered_by(&["west"]);
    load.finish().assert_clean();

    for (replicas, cluster) in [(0, "east"), (1, "west")] {
        pair.importer.objects("Deployment").patch("web", json!({ "spec": { "replicas": replicas } })).unwrap();
        sharing::await_answers(balancer, cluster);
        answered_by(&[cluster]);
    }
}

#[test]
fn a_mirror_without_pods_answers_at_once_or_fails_over_to_a_local_service() {
    let pair = Pair::importing(Cluster::West, "active");
    pair.importer.apply(Pair::ports(Service::cluster_ip("web")));
    let web = pair.with_route().timeout(Duration::from_secs(2)).web("web.test");
    let await_name = |name: &str| {
        eventually(&format!("{name} answers"), PATIENCE, || {
            (0..16).try_for_each(|_| {
                Some(web.echo("/")?).filter(|seen| seen["name"] == name).map(drop).context("another does")
            })
        });
    };
    let scale =
        |replicas: u32| pair.exporter.objects("Deployment").patch("web", json!({ "spec": { "replicas": replicas } }));
    pair.weigh(0, 1);
    await_name("east");
    scale(0).unwrap();
    eventually("Envoy tries no node", PATIENCE, || {
        let answer = web.expect("/", 503)?;
        ensure!(answer.body == "no healthy upstream", "{answer:?}");
        Ok(())
    });
    let annotations = json!({ "metadata": { "annotations": { "fairlead.dev/failover-to": "web" } } });
    pair.importer.objects("Service").patch(&pair.mirror, annotations).unwrap();
    await_name("west");
    scale(1).unwrap();
    await_name("east");

    // Both sides serve, and each fails over to the other.
    let annotations = json!({ "metadata": { "annotations": { "fairlead.dev/failover-to": pair.mirror } } });
    pair.importer.objects("Service").patch("web", annotations).unwrap();
    pair.weigh(1, 1);
    eventually("west answers too", PATIENCE, || {
        Some(web.echo("/")?).filter(|seen| seen["name"] == "west").context("east does")
    });
    pair.importer.objects("Deployment").patch("web", json!({ "spec": { "replicas": 0 } })).unwrap();
    await_name("east");
}
