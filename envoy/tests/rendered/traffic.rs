//! What clients and backends see.

use fairlead_proto::upstream::{Algorithm, ProxyProtocol};
use fairlead_proto::{Family, HealthCheck, NodeAddress, SourceRanges};
use serde_json::Value;
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;

use super::rig::model::{Model, node, node_ip};
use super::rig::peers::{V4, V6, answers, client, connect, exchange};
use super::rig::{Rig, eventually, peers};

fn ranges(cidrs: &[&str]) -> Option<SourceRanges> {
    Some(SourceRanges { cidrs: cidrs.iter().map(|cidr| cidr.to_string()).collect() })
}

#[tokio::test]
async fn tcp_and_udp_share_a_port_in_both_families() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    let mut udp = model.listener().clone();
    udp.set_protocol(fairlead_proto::Protocol::Udp);
    model.spec.listeners.push(udp);
    model.listener_ports.insert("80/UDP".into(), model.port());
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;

    let large = "x".repeat(60_000);
    for from in [V4, V6] {
        assert!(connect(from, model.port()).await.unwrap().echoes().await);
        assert_eq!(exchange(from, model.port(), large.as_bytes()).await.len(), large.len() + 1);
    }
}

#[tokio::test]
async fn a_node_is_reached_in_the_first_family_that_all_have() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    model.nodes.nodes[0].addresses.push(NodeAddress { ip: V6.to_string(), since: 0 });
    model.target(0).families = vec![Family::IPv6.into(), Family::IPv4.into()];
    peers::greeter("four", (node_ip(0), model.node_port())).await;
    peers::greeter("six", (V6, model.node_port())).await;
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 1).await, ["six"]);

    model.families = vec![Family::IPv4];
    rig.serve(&model).await;
    assert_eq!(answers(model.port(), 1).await, ["four"]);
}

#[tokio::test]
async fn open_connections_survive_every_edit() {
    let rig = Rig::without_drain_time();
    let mut model = Model::new("web", "TCP", 1);
    peers::nodes(&model, 0..2).await;
    let edits: [fn(&mut Model); 14] = [
        |model| model.spec.source_ranges = ranges(&["127.0.0.0/8"]),
        |model| model.uses_gate = true,
        |model| model.tenant_connection_limit = Some(100),
        |model| model.spec.source_ranges = ranges(&["127.0.0.1/32", "::1/128", "127.0.0.0/8"]),
        |model| model.listener().idle_timeout_seconds = 3_600,
        |model| model.tenant_connection_limit = Some(200),
        |model| model.listener().access_log = true,
        |model| model.tenant_connection_limit = None,
        |model| model.listener().connection_limit = 50,
        |model| model.upstream().set_algorithm(Algorithm::LeastConnections),
        |model| model.spec.affinity_seconds = 60,
        |model| model.upstream().health_check = Some(HealthCheck::default()),
        |model| model.nodes.nodes = vec![node(1)],
        |model| model.spec.source_ranges = ranges(&["127.0.0.0/8", "127.0.0.1/32"]),
    ];
    let mut open = Vec::new();
    for edit in edits {
        edit(&mut model);
        rig.serve(&model).await;
        open.push(connect(V4, model.port()).await.unwrap());
    }

    rig.await_stat("listener_manager_total_filter_chains_draining", "", 0).await;
    rig.await_stat("listener_manager_total_listeners_draining", "", 0).await;
    for (index, connection) in open.iter_mut().enumerate() {
        assert!(connection.echoes().await, "the connection opened after edit {index} was closed");
    }
}

#[tokio::test]
async fn a_removed_load_balancer_drains_and_can_come_back() {
    let rig = Rig::start().await;
    let model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    for _ in 0..3 {
        rig.serve(&model).await;
        let mut open = connect(V4, model.port()).await.unwrap();
        rig.set("east/web", Vec::new()).await;
        assert!(connect(V4, model.port()).await.is_none() && open.echoes().await);
    }
}

#[tokio::test]
async fn udp_flows_after_an_edit_and_after_coming_back() {
    let rig = Rig::start().await;
    let mut model = Model::new("dns", "UDP", 1);
    peers::nodes(&model, [0]).await;
    for round in 1..7 {
        match round % 3 {
            0 => model.listener().idle_timeout_seconds = 100 * round,
            1 => model.listener().connection_limit = 100 * round,
            _ => drop(rig.set("east/dns", Vec::new()).await),
        }
        rig.serve(&model).await;
        for from in (0..8).map(client) {
            assert_eq!(exchange(from, model.port(), b"?").await, "0?", "round {round}");
        }
    }
}

#[tokio::test]
async fn source_ranges_hold_for_tcp() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    let cases: [(&[&str], _); 5] = [
        (&["127.88.0.1/32", "127.88.0.0/31", "127.88.0.1/32"], [true, false, false]),
        (&["::1/128", "127.88.0.2/32"], [false, true, true]),
        (&["0.0.0.0/0"], [true, true, false]),
        (&["::/0"], [false, false, true]),
        (&[], [false, false, false]),
    ];
    for (cidrs, admitted) in cases {
        model.spec.source_ranges = ranges(cidrs);
        rig.serve(&model).await;
        for (from, admitted) in [client(0), client(1), V6].into_iter().zip(admitted) {
            assert_eq!(connect(from, model.port()).await.is_some(), admitted, "{from} with {cidrs:?}");
        }
    }
    model.front_enforces_ranges = true;
    rig.serve(&model).await;
    assert!(connect(V4, model.port()).await.is_some());
}

#[tokio::test]
async fn source_ranges_hold_for_udp() {
    let rig = Rig::start().await;
    let mut model = Model::new("dns", "UDP", 1);
    peers::nodes(&model, [0]).await;
    model.spec.source_ranges = ranges(&["127.88.0.1/32", "::1/128"]);
    rig.serve(&model).await;
    assert_eq!(exchange(client(0), model.port(), b"?").await, "0?");
    assert_eq!(exchange(V6, model.port(), b"?").await, "0?");
    peers::send(client(1), model.port(), b"?").await;
    rig.await_stat("udp_downstream_sess_no_route", "", 1).await;

    model.spec.source_ranges = ranges(&[]);
    rig.serve(&model).await;
    peers::send(client(0), model.port(), b"?").await;
    peers::send(V6, model.port(), b"?").await;
    rig.await_stat("udp_downstream_sess_no_route", "", 3).await;
}

#[tokio::test]
async fn the_proxy_header_names_the_client_and_the_public_address() {
    let rig = Rig::without_drain_time();
    let mut model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    model.upstream().set_proxy_protocol(ProxyProtocol::V1);
    rig.serve(&model).await;
    let mut early = connect(client(6), model.port()).await.unwrap();
    assert!(early.line().await.unwrap().starts_with("PROXY TCP4 127.88.0.7 0.0.0.0 "));

    model.public_addresses = vec!["192.0.2.7".parse().unwrap(), "2001:db8::7".parse().unwrap()];
    for limit in [None, Some(10)] {
        model.tenant_connection_limit = limit;
        model.upstream().set_proxy_protocol(ProxyProtocol::V1);
        rig.serve(&model).await;
        for (from, addresses) in [(client(6), "TCP4 127.88.0.7 192.0.2.7"), (V6, "TCP6 ::1 2001:db8::7")] {
            let mut connection = connect(from, model.port()).await.unwrap();
            let port = connection.stream.get_ref().local_addr().unwrap().port();
            assert_eq!(connection.line().await.unwrap(), format!("PROXY {addresses} {port} 80"));
        }

        model.upstream().set_proxy_protocol(ProxyProtocol::V2);
        rig.serve(&model).await;
        let mut connection = connect(client(6), model.port()).await.unwrap();
        let mut header = [0; 28];
        connection.stream.read_exact(&mut header).await.unwrap();
        assert_eq!(header[..24], *b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\x7f\x58\0\x07\xc0\0\x02\x07");
        assert_eq!(header[26..], [0, 80]);
        assert!(connection.echoes().await);
    }
    assert!(early.echoes().await, "neither a new address nor another version closes a connection");
}

#[tokio::test]
async fn affinity_keeps_each_client_on_one_node() {
    let rig = Rig::start().await;
    for (protocol, limit) in [("TCP", None), ("TCP", Some(100)), ("UDP", None)] {
        let mut model = Model::new("web", protocol, 3);
        model.spec.affinity_seconds = 60;
        model.tenant_connection_limit = limit;
        peers::nodes(&model, 0..3).await;
        rig.serve(&model).await;
        let ask = async |from| match protocol {
            "TCP" => connect(from, model.port()).await.unwrap().name,
            _ => exchange(from, model.port(), b"").await,
        };
        let mut used = std::collections::BTreeSet::new();
        for from in (0..24).map(client) {
            let first = ask(from).await;
            assert_eq!(ask(from).await, first);
            used.insert(first);
        }
        assert!(used.len() > 1, "{protocol} sent every client to one node");
    }
}

#[tokio::test]
async fn a_backend_gets_its_share_however_many_nodes_it_has() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 3);
    peers::nodes(&model, 0..3).await;
    let heavy = model.add_backend(3, 0);
    model.target(1).placement.get_or_insert_default().nodes.insert("node-0".into(), 7);
    peers::greeter("heavy", (node_ip(0), heavy)).await;
    for limit in [None, Some(1_000)] {
        model.tenant_connection_limit = limit;
        rig.serve(&model).await;
        // Six standard deviations. By nodes, it would be 100 or 200.
        let share = answers(model.port(), 400).await.iter().filter(|name| *name == "heavy").count();
        assert!((248..=352).contains(&share), "{share} of 400");
    }
}

#[tokio::test]
async fn the_share_of_a_backend_that_refuses_goes_to_the_others() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    model.listener().backends[0].weight = 3;
    model.add_backend(1, 0);
    rig.serve(&model).await;
    let connections: JoinSet<_> = (0..60).map(|_| connect(V4, model.port())).collect();
    assert!(connections.join_all().await.iter().all(Option::is_some));
    assert!(rig.stat("cluster_upstream_cx_connect_fail", "").await > 0);
}

#[tokio::test]
async fn a_backend_whose_node_port_opens_late_has_its_share_at_once() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    let late = model.add_backend(1, 0);
    rig.serve(&model).await;
    let early: JoinSet<_> = (0..40).map(|_| connect(V4, model.port())).collect();
    eventually("it has refused", async || rig.stat("cluster_upstream_cx_connect_fail", "").await > 0).await;
    peers::greeter("late", (node_ip(0), late)).await;
    assert!(early.join_all().await.iter().flatten().any(|connection| connection.name == "late"));
    let share = answers(model.port(), 100).await.iter().filter(|name| *name == "late").count();
    assert!((20..=80).contains(&share), "{share} of 100");
}

#[tokio::test]
async fn an_idle_connection_ends_when_asked() {
    let rig = Rig::start().await;
    let mut model = Model::new("web", "TCP", 1);
    model.listener().idle_timeout_seconds = 2;
    peers::nodes(&model, [0]).await;
    rig.serve(&model).await;
    assert_eq!(connect(V4, model.port()).await.unwrap().line().await, None);
}

#[tokio::test]
async fn logs_and_metrics_name_the_tenant_and_the_origin() {
    let rig = Rig::start().await;
    for (index, protocol) in ["TCP", "UDP"].into_iter().enumerate() {
        let mut model = Model::new("web.v2", protocol, 1);
        model.listener().access_log = true;
        model.listener().idle_timeout_seconds = if protocol == "UDP" { 3 } else { 0 };
        peers::nodes(&model, [0]).await;
        rig.serve(&model).await;
        match protocol {
            "TCP" => assert!(connect(client(0), model.port()).await.unwrap().echoes().await),
            _ => assert_eq!(exchange(client(0), model.port(), b"ping\n").await, "0ping\n"),
        }

        eventually("it is logged", async || rig.output("stdout").matches('\n').count() > index).await;
        let line: Value = serde_json::from_str(rig.output("stdout").lines().last().unwrap()).unwrap();
        assert_eq!((&line["tenant"], &line["origin"]), (&"east".into(), &"Service/shop/web.v2".into()));
        assert!(line["client"].as_str().unwrap().starts_with("127.88.0.1:"), "{line}");
        assert_eq!(line["bytes_received"], 5, "{line}");

        let labels = format!(r#"{{tenant="east",origin="Service/shop/web.v2",port="80/{protocol}"}}"#);
        assert_eq!(rig.stat("cluster_upstream_cx_tx_bytes_total", &labels).await, 5);
    }
}
