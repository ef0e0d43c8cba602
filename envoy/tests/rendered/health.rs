//! What happens when nodes fail.

use std::sync::atomic::Ordering;

use fairlead_proto::HealthCheck;
use fairlead_proto::upstream::ProxyProtocol;

use super::rig::model::{Model, node, node_ip};
use super::rig::peers::{V4, answers, client, connect, exchange, healthz};
use super::rig::{Rig, eventually, peers};

const HEALTHY: &str = "cluster_membership_healthy";

#[tokio::test]
async fn a_connection_waits_for_a_new_node_port() {
    let rig = Rig::start().await;
    let model = Model::new("web", "TCP", 2);
    rig.serve(&model).await;
    let connecting = tokio::spawn(connect(V4, model.port()));
    eventually("both nodes have refused", async || rig.stat("cluster_upstream_cx_connect_fail", "").await >= 2).await;
    peers::nodes(&model, 0..2).await;
    assert!(connecting.await.unwrap().is_some());
}

#[tokio::test]
async fn a_node_that_drops_packets_costs_a_retry_elsewhere() {
    let rig = Rig::start().await;
    for (name, affinity, limit) in [("turns", 0, None), ("hashed", 60, None), ("gated", 60, Some(100))] {
        let mut model = Model::new(name, "TCP", 2);
        model.spec.affinity_seconds = affinity;
        model.tenant_connection_limit = limit;
        peers::nodes(&model, [0]).await;
        let _dead = peers::black_hole((node_ip(1), model.node_port())).await;
        rig.serve(&model).await;
        let clients: Vec<_> = (0..32).map(|index| tokio::spawn(connect(client(index), model.port()))).collect();
        for connecting in clients {
            assert_eq!(connecting.await.unwrap().expect(name).name, "0");
        }
        assert!(rig.stat("cluster_upstream_cx_connect_fail", name).await > 0, "{name} never tried the dead node");
    }
}

#[tokio::test]
async fn a_later_priority_serves_only_while_the_first_is_down() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 4);
    let standby = model.add_backend(1, 1);
    for index in 0..4 {
        peers::greeter("standby", (node_ip(index), standby)).await;
    }
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 2).await, ["standby"; 2]);

    model.target(0).port = peers::port().into();
    peers::nodes(&model, [2]).await;
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 12).await, ["2"; 12]);
}

#[tokio::test]
async fn only_nodes_with_ready_pods_get_traffic_unless_none_has() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 2);
    let port = peers::port();
    model.target(0).health_check_port = port.into();
    peers::nodes(&model, 0..3).await;
    let checks = [healthz((node_ip(0), port), 200).await, healthz((node_ip(1), port), 200).await];
    rig.serve(&model).await;
    rig.await_stat(HEALTHY, "", 2).await;

    checks[1].status.store(503, Ordering::SeqCst);
    rig.await_stat(HEALTHY, "", 1).await;
    assert_eq!(answers(model.port(), 6).await, ["0"; 6]);

    checks[0].status.store(503, Ordering::SeqCst);
    rig.await_stat(HEALTHY, "", 0).await;
    let names = answers(model.port(), 6).await;
    assert!(names.contains(&"0".into()) && names.contains(&"1".into()), "{names:?}");

    // A removed node gets nothing more, though it passes its checks.
    checks[0].status.store(200, Ordering::SeqCst);
    rig.await_stat(HEALTHY, "", 1).await;
    healthz((node_ip(2), port), 200).await;
    model.nodes.nodes = vec![node(2)];
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 6).await, ["2"; 6]);
}

#[tokio::test]
async fn a_dead_node_stops_getting_datagrams() {
    let rig = Rig::start().await;
    let mut model = Model::new("dns", "UDP", 2);
    let port = peers::port();
    model.nodes.health_port = port.into();
    peers::nodes(&model, [0]).await;
    healthz((node_ip(0), port), 200).await;
    let _dead = peers::black_hole((node_ip(1), port)).await;
    rig.serve(&model).await;
    rig.await_stat(HEALTHY, "", 1).await;
    for _ in 0..6 {
        assert_eq!(exchange(V4, model.port(), b"?").await, "0?");
    }
}

#[tokio::test]
async fn checks_carry_no_proxy_header() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    let port = peers::port();
    model.upstream().set_proxy_protocol(ProxyProtocol::V1);
    model.target(0).health_check_port = port.into();
    let node = healthz((node_ip(0), port), 200).await;
    let pod = healthz((node_ip(0), model.node_port()), 302).await;

    for (server, path) in [(node, "/healthz"), (pod, "/up?%20")] {
        rig.serve(&model).await;
        let start = format!("GET {path} HTTP/1.1\r\nhost: fairlead-health-check\r\n");
        eventually("it is checked", async || server.requests.lock().iter().any(|head| head.starts_with(&start))).await;
        assert!(server.requests.lock().iter().all(|head| head.starts_with("GET ")));
        rig.await_stat(HEALTHY, "", 1).await;
        model.upstream().health_check = Some(HealthCheck { http_path: "/up?%20".into(), interval_seconds: 1 });
    }
}
