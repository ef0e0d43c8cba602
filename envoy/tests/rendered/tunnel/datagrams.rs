//! UDP sessions.

use std::time::Duration;

use fairlead_hub::resolve::Nodes;
use fairlead_proto::{NodePort, NodeSet};
use tokio::net::UdpSocket;
use tokio::time::timeout;

use super::{distinct, import, run_pods};
use crate::rig::model::{Model, node, node_ip};
use crate::rig::peers::{self, V4, V6, exchange, send};
use crate::rig::tunnel::{Relays, Service};
use crate::rig::{Rig, eventually};

/// The name of the pod that answers the next datagram of a session, if one does soon.
async fn answer(session: &UdpSocket) -> Option<String> {
    let mut reply = [0; 8];
    session.send(b"").await.ok()?;
    let length = timeout(Duration::from_millis(300), session.recv(&mut reply)).await.ok()?.ok()?;
    Some(String::from_utf8_lossy(&reply[..length]).into())
}

#[tokio::test]
async fn datagrams_of_any_size_reach_every_pod_and_a_session_outlives_its_pod() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 2).await;
    let (connector, mut service) = (relays.connector("east").await, Service::new("dns", 0..3));
    service.publish(&connector);
    run_pods(&service, 0..4).await;
    let mut model = service.balancer("UDP");
    model.listener().idle_timeout_seconds = 2;
    rig.serve(&model).await;
    let mut names = Vec::new();
    for (from, size) in [(V4, 1), (V6, 1_400), (V4, 9_000), (V4, 65_000), (V6, 100), (V4, 100)] {
        let reply = exchange(from, model.port(), &vec![b'x'; size]).await;
        assert_eq!(reply[1..], "x".repeat(size));
        names.push(reply[..1].to_owned());
    }
    assert_eq!(distinct(names), "0 1 2");

    let session = send(V4, model.port(), b"x").await;
    session.recv(&mut [0; 8]).await.unwrap();
    service.pods = vec![node_ip(3).into()];
    service.list(&connector);
    let moves = async || {
        session.send(b"x").await.unwrap();
        let mut reply = [0; 2];
        session.recv(&mut reply).await.is_ok() && reply == *b"3x"
    };
    eventually("the session has moved", moves).await;
    eventually("idle sessions end", async || relays.metric("streams", "") + connector.metric("streams", "") == 0).await;
}

#[tokio::test]
async fn an_empty_datagram_passes() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, service) = (relays.connector("east").await, Service::new("dns", [0]));
    service.publish(&connector);
    run_pods(&service, [0]).await;
    let model = service.balancer("UDP");
    rig.serve(&model).await;
    assert_eq!(exchange(V4, model.port(), b"").await, "0");
}

/// A plain UDP listener whose cluster had an endpoint in memory would abort Envoy.
#[tokio::test]
async fn a_port_changes_between_nodes_pods_and_both_under_traffic() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    relays.grant("east", |_| {});
    relays.grant("west", |west| west.peers = vec!["east".into()]);
    let connector = relays.connector("west").await;
    let service = Service { exported_to: vec!["east"], ..Service::new("dns", [1]) };
    service.publish(&connector);
    run_pods(&service, 1..3).await;
    let mut model = Model::new("dns", "UDP", 1);
    peers::nodes(&model, [0]).await;
    service.announce(&mut model, "west");
    model.listener().backends.push(import("dns", 0));
    let port = model.port();
    let flood = async {
        for _ in 0..30_000 {
            send(V4, port, b"x").await;
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    let changes = async {
        let node_port = NodePort { port: service.pod_port.into(), families: vec![1], ..Default::default() };
        let nodes = Nodes::new(&NodeSet { nodes: vec![node(2)], ..Default::default() });
        let mut expect = async |change: &dyn Fn(&mut Model), names: &str| {
            (model.exports, model.tunnel_exports) = Default::default();
            change(&mut model);
            rig.serve(&model).await;
            eventually(&format!("{names} answer"), async || {
                let mut seen = Vec::new();
                for _ in 0..8 {
                    seen.extend(answer(&send(V4, port, b"").await).await);
                }
                distinct(seen) == names
            })
            .await;
        };
        let by_tunnel = |model: &mut Model| drop(model.tunnel_exports.insert("dns".into(), service.tunnel()));
        let by_node = |model: &mut Model| drop(model.exports.insert("dns".into(), (node_port.clone(), nodes.clone())));
        for _ in 0..2 {
            expect(&|_| {}, "0").await;
            expect(&by_tunnel, "0 1").await;
            expect(&by_node, "0 2").await;
            expect(&by_tunnel, "0 1").await;
        }
    };
    tokio::select! {
        () = changes => {}
        () = flood => panic!("the changes took longer than the traffic"),
    }
}

#[tokio::test]
async fn a_port_keeps_to_its_limit_on_sessions() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, service) = (relays.connector("east").await, Service::new("dns", [0]));
    service.publish(&connector);
    run_pods(&service, [0]).await;
    let mut model = service.balancer("UDP");
    model.listener().connection_limit = 5;
    rig.serve(&model).await;
    exchange(V4, model.port(), b"x").await;
    let mut sessions = Vec::new();
    for _ in 0..10 {
        sessions.push(send(V4, model.port(), b"x").await);
    }
    let open = async || rig.stat("udp_downstream_sess_active", "dns").await;
    rig.await_stat("udp_downstream_sess_total", "dns", 11).await;
    eventually("the others are refused", async || open().await == 5 && connector.metric("streams", "") == 5).await;
    assert!(rig.stat("cluster_upstream_rq_active_overflow", "dns").await >= 6);
}
