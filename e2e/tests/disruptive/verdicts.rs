//! What the plugin and the metrics say agrees with what requests get, when a part that others share is broken.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Controller, Echo, Family, Namespace, PATIENCE, Probe, Question, Service, Undo, eventually, monitoring,
    port, status,
};
use serde_json::{Value, json};

#[test]
fn a_pools_node_that_runs_no_envoy_is_named_from_both_sides() {
    let namespace = Namespace::new(Cluster::East, "verdict-node");
    namespace.apply(Service::load_balancer("web").tcp(80, port::IDENTITY));
    namespace.apply(Echo::new("web"));
    let web = Probe::to(namespace.address("web", Family::V4), 80);
    let proxies = Cluster::Hub.objects("Proxy").within("tenant-east");
    let select = |nodes: Value| proxies.patch("default", json!({ "spec": { "nodeSelector": nodes } })).unwrap();

    select(json!({ "kubernetes.io/hostname": "hub-1" }));
    let _widened = Undo::by(|| {
        select(Value::Null);
        eventually("every node serves again", PATIENCE, || {
            ensure!(proxies.condition("default", "Ready", true)?["reason"] == "Serving", "the Proxy has yet to settle");
            ["hub-1", "hub-2"].into_iter().try_for_each(|node| web.via(node).tcp().map(drop))
        });
    });
    eventually("only connections that arrive at hub-2 fail", PATIENCE, || {
        proxies.condition("default", "Ready", false)?;
        ensure!(web.via("hub-2").tcp().is_err(), "hub-2 still serves");
        web.via("hub-1").tcp()
    });

    let names_it = |finding: &Value| finding["message"].as_str().is_some_and(|it| it.contains("Node hub-2 receives"));
    for answer in Question::each(&Question::from_both_sides(&namespace, "service/web"), |it| {
        it.finds("Proxy", "NodeWithoutEnvoy")
    }) {
        assert!(names_it(&answer["firstBroken"]), "{answer:#}");
    }
    for cluster in [Cluster::Hub, Cluster::East] {
        eventually(&format!("the status of {cluster} names the node"), PATIENCE, || {
            let run = cluster.fairlead(&["status", "-ojson"]);
            ensure!(run.code == 1 && status::items(&run.json()?["problems"]).any(names_it), "{run}");
            Ok(())
        });
    }
    let scraped = monitoring::scrape(Controller::HUB, &Controller::HUB.replicas()[0]).unwrap();
    let series =
        r#"fairlead_hub_proxy_node_without_envoy{proxy="tenant-east/default",pool="default",pool_node="hub-2"} 1"#;
    assert!(scraped.contains(series) && !scraped.contains(r#"pool_node="hub-1""#), "{scraped}");
}
