//! TCP connections.

use fairlead_proto::upstream::{Algorithm, ProxyProtocol};
use fairlead_tunnel::connector::Connector;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{distinct, import, run_pods};
use crate::rig::model::node_ip;
use crate::rig::peers::{V4, V6, answers, client, connect, greeter};
use crate::rig::tunnel::{Relays, Running, Service};
use crate::rig::{DEADLINE, Rig, eventually};

fn pattern(length: usize) -> Vec<u8> {
    (0..length).map(|at| (at % 251) as u8).collect()
}

/// Serves a TCP port, whose one pod is a listener that the caller accepts on.
async fn port_with_one_pod(rig: &Rig) -> (Relays<'_>, Running<Connector>, TcpListener, u16) {
    let mut relays = Relays::start(rig, 1).await;
    let (connector, service) = (relays.connector("east").await, Service::new("web", [0]));
    service.publish(&connector);
    let pod = TcpListener::bind((node_ip(0), service.pod_port)).await.unwrap();
    let model = service.balancer("TCP");
    rig.serve(&model).await;
    (relays, connector, pod, model.port())
}

async fn no_stream_is_left(relays: &Relays<'_>, connector: &Running<Connector>) {
    eventually("no stream is left", async || relays.metric("streams", "") + connector.metric("streams", "") == 0).await;
}

#[tokio::test]
async fn connections_reach_every_pod_and_avoid_a_dead_one() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 2).await;
    let (connector, mut service) = (relays.connector("east").await, Service::new("web", 0..4));
    service.publish(&connector);
    run_pods(&service, 0..3).await;
    let mut model = service.balancer("TCP");
    rig.serve(&model).await;
    assert_eq!(distinct(answers(model.port(), 24).await), "0 1 2");
    assert_eq!(connector.metric("opens_total", "Connected"), 24);

    model.upstream().set_algorithm(Algorithm::SourceHash);
    service.pods.pop();
    service.announce(&mut model, "east");
    rig.serve(&model).await;
    let mut chosen = Vec::new();
    for from in (0..16).map(client) {
        chosen.push(connect(from, model.port()).await.unwrap().name);
        assert_eq!(Some(&connect(from, model.port()).await.unwrap().name), chosen.last());
    }
    assert!(distinct(chosen).contains(' '));
    no_stream_is_left(&relays, &connector).await;
}

#[tokio::test]
async fn pods_that_envoy_has_not_heard_of_serve_in_place_of_those_that_have_gone() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, mut service) = (relays.connector("east").await, Service::new("web", 0..2));
    let mut model = service.balancer("TCP");
    rig.serve(&model).await;
    // The old addresses still answer, as if other pods had got them.
    run_pods(&service, 0..2).await;
    greeter("new", (V6, service.pod_port)).await;
    service.pods = vec![V6];
    service.publish(&connector);
    assert_eq!(distinct(answers(model.port(), 6).await), "new");

    model.pod_sets.clear();
    rig.serve(&model).await;
    assert_eq!(distinct(answers(model.port(), 2).await), "new");
}

#[tokio::test]
async fn each_direction_closes_alone_and_a_slow_reader_loses_nothing() {
    const LENGTH: usize = 10 << 20;
    let rig = Rig::start().await;
    let (relays, connector, pod, port) = port_with_one_pod(&rig).await;
    let transfer = async |from: &mut TcpStream, to: &mut TcpStream| {
        let send = async { from.write_all(&pattern(LENGTH)).await.and(from.shutdown().await).unwrap() };
        let receive = async {
            let (mut received, mut piece) = (Vec::new(), vec![0; 32 << 10]);
            while let length @ 1.. = to.read(&mut piece).await.unwrap() {
                received.extend_from_slice(&piece[..length]);
                // The last part is read slowly, while the tunnel's other hops have already finished.
                if received.len() > LENGTH - (1 << 20) {
                    tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                }
            }
            received
        };
        let both = tokio::time::timeout(DEADLINE, async { tokio::join!(send, receive).1 });
        assert!(both.await.expect("the transfer has not ended") == pattern(LENGTH));
    };
    for client_first in [true, true, true, false] {
        let mut client = TcpStream::connect((V4, port)).await.unwrap();
        let mut server = pod.accept().await.unwrap().0;
        let (first, second) = if client_first { (&mut client, &mut server) } else { (&mut server, &mut client) };
        transfer(first, second).await;
        transfer(second, first).await;
    }
    no_stream_is_left(&relays, &connector).await;
    assert_eq!(relays.metric("buffered_bytes", ""), 0);
    assert_eq!(relays.metric("bytes_total", "sent"), 4 * LENGTH as u64);
}

#[tokio::test]
async fn a_failover_with_no_room_for_health_checks_retries_in_envoy() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, dead, live) = (relays.connector("east").await, Service::new("dead", [0]), Service::new("web", [1]));
    [&dead, &live].into_iter().for_each(|service| service.publish(&connector));
    run_pods(&live, [1]).await;
    let mut model = dead.balancer("TCP");
    model.listener().backends.push(fairlead_proto::Backend { priority: 1, ..live.backend() });
    model.endpoint_limits.unchecked = true;
    rig.serve(&model).await;
    for from in (0..12).map(client) {
        let (mut connection, mut echoed) = (connect(from, model.port()).await.unwrap(), String::new());
        connection.stream.write_all(b"last").await.and(connection.stream.shutdown().await).unwrap();
        connection.stream.read_to_string(&mut echoed).await.unwrap();
        assert_eq!(echoed, "last");
    }
    assert!(rig.stat("cluster_upstream_cx_connect_fail", "Service/shop/dead").await > 0);
    no_stream_is_left(&relays, &connector).await;
}

#[tokio::test]
async fn a_reset_at_either_end_closes_the_other() {
    let rig = Rig::start().await;
    let (relays, connector, pod, port) = port_with_one_pod(&rig).await;
    for client_resets in [true, false] {
        let mut client = TcpStream::connect((V4, port)).await.unwrap();
        let mut server = pod.accept().await.unwrap().0;
        server.write_all(b"x").await.unwrap();
        client.read_u8().await.unwrap();
        let (reset, mut other) = if client_resets { (client, server) } else { (server, client) };
        reset.set_zero_linger().unwrap();
        drop(reset);
        assert!(other.read_u8().await.is_err());
        eventually("it takes no more", async || other.write_all(b"x").await.is_err()).await;
        no_stream_is_left(&relays, &connector).await;
    }
}

#[tokio::test]
async fn a_pods_early_answer_arrives_although_it_takes_no_more_of_the_upload() {
    let rig = Rig::start().await;
    let (_relays, _connector, pod, port) = port_with_one_pod(&rig).await;
    for _ in 0..10 {
        let mut client = TcpStream::connect((V4, port)).await.unwrap();
        let mut server = pod.accept().await.unwrap().0;
        client.write_all(&pattern(100_000)).await.unwrap();
        server.read_u8().await.unwrap();
        server.write_all(b"too large").await.unwrap();
        server.shutdown().await.unwrap();
        drop(server);
        let (mut reading, mut writing) = client.split();
        let (more, mut answer) = (pattern(1_000_000), [0; 9]);
        let (read, _) = tokio::join!(reading.read_exact(&mut answer), writing.write_all(&more));
        assert_eq!((read.ok(), &answer), (Some(9), b"too large"));
    }
}

#[tokio::test]
async fn a_proxy_header_reaches_the_pod_with_the_clients_address() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, service) = (relays.connector("east").await, Service::new("web", 0..2));
    service.publish(&connector);
    run_pods(&service, [0]).await;
    let mut model = service.balancer("TCP");
    model.public_addresses = vec!["192.0.2.7".parse().unwrap()];
    // A failover with no health checks has a TLS handshake after the header.
    model.endpoint_limits.unchecked = true;
    for (limit, backends) in [(None, 1), (Some(100), 1), (None, 2)] {
        model.tenant_connection_limit = limit;
        model.listener().backends.resize(backends, import("missing", 1));
        model.upstream().set_proxy_protocol(ProxyProtocol::V1);
        rig.serve(&model).await;
        let mut connection = connect(client(3), model.port()).await.unwrap();
        let port = connection.stream.get_ref().local_addr().unwrap().port();
        assert_eq!(connection.line().await.unwrap(), format!("PROXY TCP4 {} 192.0.2.7 {port} 80", client(3)));
        assert!(connection.echoes().await);

        model.upstream().set_proxy_protocol(ProxyProtocol::V2);
        rig.serve(&model).await;
        let (mut connection, mut header) = (connect(client(3), model.port()).await.unwrap(), [0; 28]);
        connection.stream.read_exact(&mut header).await.unwrap();
        assert_eq!(header[12..24], [0x21, 0x11, 0, 12, 127, 88, 0, 4, 192, 0, 2, 7]);
        assert!(connection.echoes().await);
    }
}

#[tokio::test]
async fn weights_and_a_tenants_limit_hold_for_pods() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let connector = relays.connector("east").await;
    let (many, one) = (Service::new("many", 0..3), Service::new("one", [3]));
    let mut model = many.balancer("TCP");
    for (service, pods) in [(&many, 0..3), (&one, 3..4)] {
        service.publish(&connector);
        service.announce(&mut model, "east");
        run_pods(service, pods).await;
    }
    model.listener().backends.push(fairlead_proto::Backend { weight: 3, ..one.backend() });
    rig.serve(&model).await;
    let to_one = answers(model.port(), 200).await.iter().filter(|name| *name == "3").count();
    assert!((115..=185).contains(&to_one), "{to_one}");

    model.tenant_connection_limit = Some(2);
    rig.serve(&model).await;
    let held = (connect(V4, model.port()).await, connect(V4, model.port()).await);
    assert!(held.0.is_some() && held.1.is_some() && connect(V4, model.port()).await.is_none());
}

#[tokio::test]
async fn an_external_name_is_dialled_only_if_the_admin_allows_it_and_its_address_may_be() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, mut service) = (relays.connector("east").await, Service::new("vm", []));
    run_pods(&service, 0..2).await;
    greeter("local", (V4, service.pod_port)).await;
    let mut model = service.balancer("TCP");
    model.pod_sets.clear();
    rig.serve(&model).await;
    let mut reach = async |name: String| {
        service.external_name = Some(name);
        service.publish(&connector);
        connect(V4, model.port()).await.map(|connection| connection.name)
    };
    assert_eq!(reach(node_ip(0).to_string()).await.as_deref(), Some("0"));
    assert_eq!(reach(node_ip(1).to_string()).await, None);
    assert_eq!(reach("localhost".into()).await, None);
}

#[tokio::test]
async fn a_connection_that_reaches_no_pod_or_no_relay_is_counted_for_its_port() {
    let rig = Rig::start().await;
    let (mut relays, _connector, pod, port) = port_with_one_pod(&rig).await;
    let labels = r#"tenant="east",origin="Service/shop/web-tcp",port="80/TCP""#;
    let is_closed = async || assert!(TcpStream::connect((V4, port)).await.unwrap().read_u8().await.is_err());
    // A pod that accepts and says nothing has not failed.
    tokio::join!(is_closed(), async { drop(pod.accept().await) });
    drop(pod);
    for _ in 0..3 {
        is_closed().await;
    }
    rig.await_stat("tunnel_connect_fail", labels, 3).await;
    relays.running.clear();
    is_closed().await;
    rig.await_stat("tunnel_connect_fail", labels, 4).await;
    assert_eq!(rig.stat("tunnel_connect_fail", "").await, 4);
}
