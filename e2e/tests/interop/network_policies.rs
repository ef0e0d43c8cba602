//! kube-router enforces the NetworkPolicies of the charts and the hub. Every other test here shows that traffic flows.

use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Controller, Echo, Namespace, PATIENCE, Probe, eventually, interop, lab, status};
use serde_json::Value;

const METRICS: u16 = 8080;
const PROBES: u16 = 8081;
const AGENTS: u16 = 8443;
const XDS: u16 = 8444;

#[test]
fn a_pod_of_another_namespace_reaches_the_hubs_other_ports_and_not_xds() {
    interop::require();
    let namespace = Namespace::new(Cluster::Hub, "neighbour");
    let neighbour = namespace.host(&namespace.start(Echo::new("neighbour"))[0]);
    for hub in Controller::HUB.replicas() {
        assert_open(node_of(&hub), &hub, XDS);
        assert_closed(&neighbour, &hub, XDS);
        for port in [METRICS, PROBES, AGENTS] {
            assert_open(&neighbour, &hub, port);
        }
    }
}

#[test]
fn only_pods_of_the_cluster_reach_the_metrics_of_the_agent_and_the_connector() {
    interop::require();
    let namespace = Namespace::new(Cluster::East, "scraper");
    let scraper = namespace.host(&namespace.start(Echo::new("scraper"))[0]);
    let pods = Controller::agent(Cluster::East).objects("Pod").labelled("app.kubernetes.io/instance=fairlead-agent");
    let mut pods = pods.unwrap();
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    assert!(pods.len() > 1, "{pods:?}");
    for pod in pods {
        // A policy never keeps out the pod's own node.
        let other_node = Cluster::East.nodes().into_iter().find(|node| *node != node_of(&pod)).unwrap();
        assert_open(&scraper, &pod, METRICS);
        assert_open(other_node, &pod, PROBES);
        assert_closed(other_node, &pod, METRICS);
    }
}

fn node_of(pod: &Value) -> &str {
    pod["spec"]["nodeName"].as_str().unwrap()
}

fn connects(host: &str, pod: &Value, port: u16) -> anyhow::Result<()> {
    let address: IpAddr = pod["status"]["podIP"].as_str().unwrap().parse()?;
    lab::on_host(host, || Probe::to(address, port).connect().map(drop))
}

fn assert_open(host: &str, pod: &Value, port: u16) {
    eventually(&format!("{host} reaches port {port} of {}", status::name(pod)), PATIENCE, || connects(host, pod, port));
}

fn assert_closed(host: &str, pod: &Value, port: u16) {
    eventually(&format!("port {port} of {} is closed to {host}", status::name(pod)), PATIENCE, || {
        ensure!(connects(host, pod, port).is_err(), "it is open");
        Ok(())
    });
}
