//! Backends in other clusters, priorities between them, and backends that lead nowhere.

use std::time::Instant;

use fairlead_hub::resolve::Nodes;
use fairlead_proto::{Backend, NodeSet};

use super::rig::client::ask;
use super::rig::gateway::{Gateway, yaml};
use super::rig::model::{Model, node, node_ip};
use super::rig::peers::{V4, answers, connect, exchange, healthz};
use super::rig::{Rig, backend, eventually, peers};

/// The node of the exporter.
const REMOTE: u8 = 9;

/// A standby backend at an export of `model`'s, on `port` of another tenant's node.
fn standby(model: &mut Model, port: u16, health_port: u16) -> Backend {
    let nodes =
        Nodes::new(&NodeSet { nodes: vec![node(REMOTE)], health_port: health_port.into(), ..NodeSet::default() });
    model.exports.insert("web".into(), (yaml(&format!("{{port: {port}, families: [IPv4]}}")), nodes));
    yaml("{weight: 1, priority: 1, export: {exporter: west, namespace: shop, name: web, port: 80}}")
}

/// Waits, with no traffic, until the checks find `count` nodes healthy. `--nocapture` shows how long that took.
async fn healthy(rig: &Rig, what: &str, count: u64) {
    let start = Instant::now();
    let healthy = async |labels| rig.stat("cluster_membership_healthy", labels).await;
    // The cluster behind an export's listener has no check of its own.
    eventually(what, async || healthy("").await == count + healthy("Export/").await).await;
    println!("{what}: {:?}", start.elapsed());
}

#[tokio::test]
async fn requests_and_connections_leave_a_dead_cluster_and_return() {
    let rig = Rig::start().await;
    let (mut gateway, mut service) = (Gateway::http("").await, Model::new("web", "TCP", 1));
    let (own, remote) = ((node_ip(0), gateway.destination('a', "")), peers::port());
    backend::http1("west", (node_ip(REMOTE), remote), None).await;
    let backend = standby(&mut gateway, remote, 0);
    gateway.destinations.get_mut(&'a').unwrap().backends.push(backend);
    gateway.rules(&["shares: @a"]);
    let backend = standby(&mut service, remote, 0);
    service.listener().backends.push(backend);
    service.target(0).port = own.1.into();
    rig.serve(&gateway).await;
    rig.serve(&service).await;
    let served_by = async |name: &str| {
        let failures = rig.stat("cluster_upstream_cx_connect_fail", "").await;
        for port in [gateway.port(), service.port()] {
            assert_eq!(ask(port, "t/").await.outcome(), name);
        }
        assert_eq!(rig.stat("cluster_upstream_cx_connect_fail", "").await, failures);
    };
    served_by("west").await;

    for silent in [false, true] {
        let mut east = backend::mortal("east", own).await;
        healthy(&rig, "back", 4).await;
        served_by("east").await;
        east.shutdown().await;
        let _hole = if silent { Some(peers::black_hole(own).await) } else { None };
        healthy(&rig, if silent { "black hole" } else { "refusal" }, 2).await;
        served_by("west").await;
    }
}

#[tokio::test]
async fn connections_go_to_the_first_standby_that_answers() {
    let rig = Rig::start().await;
    let mut service = Model::new("web", "TCP", 1);
    let ports = [1, 2].map(|priority| service.add_backend(1, priority));
    let mut first = backend::mortal("first", (node_ip(0), ports[0])).await;
    backend::http1("second", (node_ip(0), ports[1]), None).await;
    rig.serve(&service).await;
    healthy(&rig, "both standbys", 2).await;
    assert_eq!(ask(service.port(), "t/").await.outcome(), "first");
    first.shutdown().await;
    healthy(&rig, "the second standby", 1).await;
    assert_eq!(ask(service.port(), "t/").await.outcome(), "second");
}

#[tokio::test]
async fn datagrams_leave_a_dead_cluster_and_return() {
    let rig = Rig::start().await;
    let mut model = Model::new("dns", "UDP", 1);
    let (own_health, remote_health) = ((node_ip(0), peers::port()), peers::port());
    model.nodes.health_port = own_health.1.into();
    let port = model.node_port();
    let backend = standby(&mut model, port, remote_health);
    model.listener().backends.push(backend);
    peers::nodes(&model, [0, REMOTE]).await;
    healthz((node_ip(REMOTE), remote_health), 200).await;
    let mut alive = backend::mortal("", own_health).await;
    rig.serve(&model).await;
    let session = peers::send(V4, model.port(), b"?").await;
    let reply = async || {
        let mut reply = [0; 2];
        tokio::time::timeout(super::rig::DEADLINE, session.recv(&mut reply)).await.unwrap().unwrap();
        reply
    };
    assert_eq!(&reply().await, b"0?");

    alive.shutdown().await;
    let hole = peers::black_hole(own_health).await;
    healthy(&rig, "UDP black hole", 1).await;
    session.send(b"?").await.unwrap();
    assert_eq!(&reply().await, b"9?");

    drop(hole);
    let _alive = backend::mortal("", own_health).await;
    healthy(&rig, "UDP back", 2).await;
    assert_eq!(exchange(V4, model.port(), b"?").await, "0?");
}

#[tokio::test]
async fn datagrams_stay_on_own_nodes_that_have_no_health_port_or_a_silent_one() {
    let rig = Rig::start().await;
    for (name, silent, mirror_answers) in [("none", false, true), ("silent", true, true), ("both", true, false)] {
        let mut model = Model::new(name, "UDP", 1);
        let (port, remote_health) = (model.node_port(), peers::port());
        model.nodes.health_port = if silent { peers::port().into() } else { 0 };
        model.health_port_is_silent = silent;
        let backend = standby(&mut model, port, remote_health);
        model.listener().backends.push(backend);
        peers::nodes(&model, [0, REMOTE]).await;
        if mirror_answers {
            healthz((node_ip(REMOTE), remote_health), 200).await;
        }
        rig.serve(&model).await;
        rig.await_stat("cluster_membership_healthy", name, 1 + u64::from(mirror_answers)).await;
        for index in 0..20 {
            assert_eq!(exchange(peers::client(index), model.port(), b"?").await, "0?", "{name}");
        }
    }
}

#[tokio::test]
async fn a_mirror_that_refuses_loses_its_share_to_the_backend_beside_it() {
    let (rig, mut model) = (Rig::start().await, Model::new("web", "TCP", 1));
    let mirror = Backend { priority: 0, ..standby(&mut model, peers::port(), 0) };
    model.listener().backends.push(mirror);
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;
    healthy(&rig, "the mirror is down", 1).await;
    assert_eq!(answers(model.port(), 20).await, ["0"; 20]);
}

#[tokio::test]
async fn an_export_that_is_not_offered_is_left_out() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    let port = model.node_port();
    let backend = Backend { priority: 0, ..standby(&mut model, port, 0) };
    model.listener().backends.push(backend);
    peers::nodes(&model, [0, REMOTE]).await;
    rig.serve(&model).await;
    let names = answers(model.port(), 6).await;
    assert!(names.contains(&"0".into()) && names.contains(&"9".into()), "{names:?}");
    model.exports.clear();
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 6).await, ["0"; 6]);
}

#[tokio::test]
async fn open_connections_do_not_bend_the_weights_of_backends() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    *model.upstream() = yaml("{algorithm: LeastConnections}");
    // Behind the gate, only the endpoints have weights.
    model.tenant_connection_limit = Some(1_000);
    peers::nodes(&model, [0]).await;
    peers::greeter("heavy", (node_ip(0), model.add_backend(9, 0))).await;
    rig.serve(&model).await;
    let mut open = Vec::new();
    for _ in 0..100 {
        open.push(connect(V4, model.port()).await.unwrap());
    }
    assert!((88..=92).contains(&open.iter().filter(|connection| connection.name == "heavy").count()));
}

#[tokio::test]
async fn a_backend_with_no_target_refuses_its_share() {
    let rig = Rig::start().await;
    for (name, protocol, limit) in [("direct", "TCP", None), ("gated", "TCP", Some(500)), ("dns", "UDP", None)] {
        let mut model = Model::new(name, protocol, 1);
        model.tenant_connection_limit = limit;
        model.listener().backends.push(yaml("{weight: 3}"));
        peers::nodes(&model, [0]).await;
        rig.serve(&model).await;
        let (mut served, mut sockets) = (0, Vec::new());
        for _ in 0..200 {
            match protocol {
                "TCP" => served += u64::from(connect(V4, model.port()).await.is_some()),
                _ => sockets.push(peers::send(V4, model.port(), b"?").await),
            }
        }
        eventually("all are counted", async || {
            served = served.max(rig.stat("udp_downstream_sess_total", name).await);
            served + rig.stat("udp_downstream_sess_no_route", name).await >= sockets.len() as u64
        })
        .await;
        assert!((15..90).contains(&served), "{name} served {served}");
    }
}
