//! Health checks and failover.

use std::sync::atomic::Ordering;

use fairlead_hub::resolve::Nodes;
use fairlead_proto::{HealthCheck, NodePort, NodeSet};

use super::{distinct, import, run_pods, with_own_tenant};
use crate::rig::model::{node, node_ip};
use crate::rig::peers::{V4, connect, exchange, healthz, port, servers};
use crate::rig::tunnel::{Relays, Service};
use crate::rig::{Rig, eventually};

#[tokio::test]
async fn a_tenants_own_check_asks_each_pod() {
    let (rig, service) = (Rig::start().await, Service::new("web", 0..3));
    let (mut relays, mut model) = (Relays::start(&rig, 1).await, with_own_tenant(&service, "TCP"));
    let connector = relays.connector(&model.tenant).await;
    service.publish(&connector);
    let well = healthz((node_ip(0), service.pod_port), 302).await;
    let ill = healthz((node_ip(1), service.pod_port), 500).await;
    model.upstream().health_check = Some(HealthCheck { http_path: "/ready?full".into(), interval_seconds: 1 });
    rig.serve(&model).await;
    eventually("both were asked twice", async || well.requests.lock().len().min(ill.requests.lock().len()) > 1).await;
    rig.await_stat("cluster_membership_healthy", "web", 1).await;
    assert!(well.requests.lock()[0].starts_with("GET /ready?full HTTP/1.1\r\nhost: fairlead-health-check\r\n"));
    ill.status.store(200, Ordering::SeqCst);
    rig.await_stat("cluster_membership_healthy", "web", 2).await;

    ill.status.store(500, Ordering::SeqCst);
    rig.await_stat("cluster_membership_healthy", "web", 1).await;
    model.upstream().health_check = Some(HealthCheck { http_path: String::new(), interval_seconds: 1 });
    rig.serve(&model).await;
    rig.await_stat("cluster_membership_healthy", "web", 2).await;
}

#[tokio::test]
async fn traffic_fails_over_to_nodes_while_the_tunnel_is_down_and_returns() {
    let (rig, service) = (Rig::start().await, Service::new("web", 0..2));
    let mut relays = Relays::start(&rig, 1).await;
    run_pods(&service, 0..2).await;
    let [tcp, udp] = ["TCP", "UDP"].map(|protocol| with_own_tenant(&service, protocol));
    let mut ports = Vec::new();
    for mut model in [tcp.clone(), udp] {
        model.nodes.nodes = vec![node(5)];
        servers(model.add_backend(1, 1), [5]).await;
        rig.serve(&model).await;
        ports.push(model.port());
    }
    let answer = async || {
        let datagram = tokio::time::timeout(std::time::Duration::from_secs(1), exchange(V4, ports[1], b"x")).await;
        let mut names = Vec::new();
        for _ in 0..4 {
            // Connections fail until the next check.
            names.push(connect(V4, ports[0]).await.map_or("failed".into(), |connection| connection.name));
        }
        (distinct(names), datagram.is_ok_and(|reply| reply == "5x"))
    };
    for _ in 0..2 {
        let connector = relays.connector(&tcp.tenant).await;
        service.publish(&connector);
        eventually("the pods answer", async || answer().await == ("0 1".into(), false)).await;
        drop(connector);
        eventually("the node answers", async || answer().await == ("5".into(), true)).await;
    }
}

#[tokio::test]
async fn connections_leave_a_mirror_that_is_down_for_the_pods_beside_it() {
    let (rig, service) = (Rig::start().await, Service::new("web", [0]));
    let (mut relays, mut model) = (Relays::start(&rig, 1).await, with_own_tenant(&service, "TCP"));
    let connector = relays.connector(&model.tenant).await;
    service.publish(&connector);
    run_pods(&service, [0]).await;
    model.listener().backends.push(import("web", 0));
    let only_pods_answer = async |port| {
        for _ in 0..20 {
            if connect(V4, port).await.is_none_or(|connection| connection.name != "0") {
                return false;
            }
        }
        true
    };

    model.tunnel_exports.insert("web".into(), service.tunnel());
    rig.serve(&model).await;
    eventually("the exporter with no tunnel gets nothing", async || only_pods_answer(model.port()).await).await;

    model.tunnel_exports.clear();
    let refusing = NodePort { port: port().into(), families: vec![1], ..NodePort::default() };
    let nodes = Nodes::new(&NodeSet { nodes: vec![node(5)], ..NodeSet::default() });
    model.exports.insert("web".into(), (refusing, nodes));
    rig.serve(&model).await;
    eventually("the NodePort that refuses gets nothing", async || only_pods_answer(model.port()).await).await;
}
