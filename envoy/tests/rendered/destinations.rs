//! How a destination is spoken to and limited.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use fairlead_hub::resolve::destination_id;
use fairlead_proto::backend::Target;
use tokio::net::TcpStream;

use super::rig::client::{Client, Io, ask};
use super::rig::gateway::{Gateway, under, yaml};
use super::rig::model::{node, node_ip};
use super::rig::peers::V4;
use super::rig::pki::Authority;
use super::rig::{Rig, backend, eventually, peers};

/// Each frame must come back before the next is sent.
async fn converse(connection: impl Io + 'static, scheme: &str) {
    let (mut sender, connection) = h2::client::handshake(connection).await.unwrap();
    tokio::spawn(connection);
    let request = http::Request::post("https://a.test/shop.Cart/Watch").header("content-type", "application/grpc");
    let (response, mut out) = sender.send_request(request.body(()).unwrap(), false).unwrap();
    let response = response.await.unwrap();
    assert_eq!(response.headers()["scheme"], scheme);
    let mut body = response.into_body();
    for frame in ["one", "two"] {
        out.send_data(Bytes::from(frame), false).unwrap();
        assert_eq!(body.data().await.unwrap().unwrap(), frame);
    }
    out.send_data(Bytes::new(), true).unwrap();
    while body.data().await.is_some() {}
    assert_eq!(body.trailers().await.unwrap().unwrap()["grpc-status"], "0");
}

#[tokio::test]
async fn grpc_streams_both_ways_with_and_without_tls() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut gateway = Gateway::http("").await;
    backend::http2((node_ip(0), gateway.destination('g', "speaks: HTTP2"))).await;
    gateway.rules(&["shares: @g"]);
    rig.serve(&gateway).await;
    converse(TcpStream::connect((V4, gateway.port())).await.unwrap(), "http").await;

    gateway.listener().servers = yaml("[{mode: HTTPS, certificates: [tls]}]");
    gateway.secrets.insert("tls".into(), authority.issue("a.test"));
    rig.serve(&gateway).await;
    let mut config = authority.client(None);
    config.alpn_protocols = vec![b"h2".into()];
    let stream = TcpStream::connect((V4, gateway.port())).await.unwrap();
    let stream =
        tokio_rustls::TlsConnector::from(Arc::new(config)).connect("a.test".try_into().unwrap(), stream).await.unwrap();
    assert_eq!(stream.get_ref().1.alpn_protocol(), Some(&b"h2"[..]));
    converse(stream, "https").await;
}

#[tokio::test]
async fn a_backend_must_prove_its_name() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut gateway = Gateway::http("").await;
    let secrets =
        [("ca", authority.secret()), ("other", Authority::new().secret()), ("own", authority.issue("edge.test"))];
    gateway.secrets = secrets.map(|(name, secret)| (name.into(), secret)).into();
    let cases = [
        ('a', "serverName: pod.test, authorities: ca", false, "a"),
        ('b', "serverName: x.test, authorities: ca", false, "503"),
        ('c', "serverName: x.test, authorities: ca, dnsNames: [y.test, pod.test], uris: ['spiffe://x']", false, "c"),
        ('d', "serverName: pod.test, authorities: ca, uris: ['spiffe://x']", false, "503"),
        ('e', "serverName: pod.test, authorities: other", false, "503"),
        ('f', "serverName: pod.test, authorities: missing", false, "503"),
        ('g', "serverName: pod.test", false, "503"),
        ('h', "unverified: true", false, "h"),
        ('i', "serverName: pod.test, authorities: ca, clientCertificate: own", true, "i"),
        ('j', "serverName: pod.test, authorities: ca", true, "503"),
    ];
    for (letter, tls, mutual, outcome) in cases {
        // With no retries a refusal comes at once. A good handshake needs them, since a busy machine can make it late.
        let budget = if outcome == "503" { ", retryBudget: {}" } else { "" };
        let port = gateway.destination(letter, &format!("tls: {{{tls}}}{budget}"));
        backend::http1(&letter.to_string(), (node_ip(0), port), Some(authority.server("pod.test", mutual))).await;
        gateway.rules(&[&under(&format!("/{letter}"), &format!("shares: @{letter}"))]);
    }
    rig.serve(&gateway).await;
    for (letter, .., outcome) in cases {
        gateway.expect(&[(&format!("t/{letter}"), outcome)]).await;
    }
    gateway.secrets.insert("missing".into(), authority.secret());
    gateway.secrets.insert("other".into(), authority.secret());
    gateway.secrets.remove("own");
    rig.serve(&gateway).await;
    for letter in ["e", "f"] {
        let request = format!("t/{letter}");
        eventually("the backend is trusted", async || ask(gateway.port(), &request).await.outcome() == letter).await;
    }
    gateway.expect(&[("t/i", "503")]).await;
}

#[tokio::test]
async fn a_request_waits_for_a_new_node_port_and_avoids_a_dead_node() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("").await;
    let (new, half_dead) =
        (gateway.destination('a', ""), gateway.destination('b', "upstream: {algorithm: SourceHash}"));
    gateway.destination('c', "retryBudget: {percent: 0}");
    gateway.nodes.nodes.push(node(1));
    gateway.rules(&["shares: @a", &under("/b", "shares: @b"), &under("/c", "shares: @c")]);
    rig.serve(&gateway).await;
    let waiting: Vec<_> = (0..20).map(|_| tokio::spawn(ask(gateway.port(), "POST t/|content-length: 0"))).collect();
    eventually("they are retried", async || rig.stat("cluster_upstream_rq_retry", "shop/a").await >= 20).await;
    backend::http1("a", (node_ip(0), new), None).await;
    backend::http1("a", (node_ip(1), new), None).await;
    for request in waiting {
        assert_eq!(request.await.unwrap().outcome(), "a");
    }

    backend::http1("b", (node_ip(0), half_dead), None).await;
    let _dead = peers::black_hole((node_ip(1), half_dead)).await;
    let port = gateway.port();
    let from = |index| tokio::spawn(async move { Client::from(peers::client(index), port).await.ask("t/b").await });
    for request in (0..24).map(from).collect::<Vec<_>>() {
        assert_eq!(request.await.unwrap().unwrap().outcome(), "b");
    }
    assert!(rig.stat("cluster_upstream_cx_connect_fail", "shop/b").await > 0);

    gateway.expect(&[("t/c", "503")]).await;
    assert_eq!(rig.stat("cluster_upstream_cx_connect_fail", "shop/c").await, 1);
}

#[tokio::test]
async fn retries_beyond_the_budget_are_not_made() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("").await;
    let late = gateway.destination('a', "retryBudget: {percent: 1}");
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    // A hundred are always allowed.
    let waiting: Vec<_> = (0..140).map(|_| tokio::spawn(ask(gateway.port(), "t/"))).collect();
    eventually("the budget is spent", async || rig.stat("cluster_upstream_rq_retry_overflow", "").await > 0).await;
    backend::http1("a", (node_ip(0), late), None).await;
    let mut outcomes = Vec::new();
    for request in waiting {
        outcomes.push(request.await.unwrap().outcome().to_owned());
    }
    assert!(outcomes.iter().any(|outcome| outcome == "503"), "{outcomes:?}");
    assert!(rig.stat("cluster_upstream_rq_retry", "").await >= 100);
}

#[tokio::test]
async fn routes_to_one_destination_share_its_limit() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("b").await;
    let seen = gateway.backend('a', "maxConcurrentRequests: 2").await;
    gateway.rules(&["shares: @a", &under("/b", "shares: @b")]);
    gateway.rules(&[&under("/second", "shares: @a")]);
    rig.serve(&gateway).await;
    let held = ["t/hang", "t/second/hang"].map(|request| tokio::spawn(ask(gateway.port(), request)));
    eventually("both are open", async || seen.lock().len() == 2).await;
    gateway.expect(&[("t/", "503"), ("t/second", "503"), ("t/b", "b")]).await;
    assert_eq!(rig.stat("cluster_upstream_rq_retry", "").await, 0);
    held[0].abort();
    eventually("there is room", async || ask(gateway.port(), "t/").await.status == 200).await;
}

#[tokio::test]
async fn a_hash_keeps_a_key_on_one_of_the_nodes_of_all_placements() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::http("").await;
    let port = gateway.destination('a', "upstream: {algorithm: SourceHash}, hashHeader: user");
    gateway.nodes.nodes = (0..3).map(node).collect();
    for index in 0..3 {
        backend::http1(&index.to_string(), (node_ip(index), port), None).await;
    }
    for placed in ["node-0", "node-2"] {
        let route = gateway.route("", "", "rules: [{shares: @a}]");
        let Some(Target::NodePort(target)) = &mut route.destinations[0].backends[0].target else { panic!() };
        target.placement = Some(yaml(&format!("{{nodes: {{{placed}: 1}}}}")));
    }
    assert_eq!(destination_id(&gateway.routes[0].destinations[0]), destination_id(&gateway.routes[1].destinations[0]));
    rig.serve(&gateway).await;
    let mut used = BTreeSet::new();
    for request in (0..30).map(|user| format!("t/|user: {user}")) {
        let first = ask(gateway.port(), &request).await.outcome();
        gateway.expect(&[(&*request, &*first); 2]).await;
        used.insert(first);
    }
    assert_eq!(used, ["0".into(), "2".into()].into());
}
