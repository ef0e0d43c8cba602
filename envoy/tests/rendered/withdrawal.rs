//! Withdrawing a source range or an export ends the connections that it admitted, and no others.

use std::net::IpAddr;

use fairlead_hub::resolve::Nodes;
use fairlead_proto::{Backend, NodeSet, SourceRanges};
use tokio::io::AsyncBufReadExt;

use super::rig::client::Client;
use super::rig::gateway::{Gateway, under, yaml};
use super::rig::model::{Model, node, node_ip};
use super::rig::peers::{Connection, V4, client, connect, exchange};
use super::rig::pki::Authority;
use super::rig::{Rig, backend, eventually, peers};

/// The node of the exporter.
const REMOTE: u8 = 9;

fn only(clients: &[u8]) -> Option<SourceRanges> {
    Some(SourceRanges { cidrs: clients.iter().map(|index| format!("{}/32", client(*index))).collect() })
}

/// Offers an export on `port` of another tenant's node, and returns a backend that leads to it.
fn offer(model: &mut Model, port: u16) -> Backend {
    let nodes = Nodes::new(&NodeSet { nodes: vec![node(REMOTE)], ..NodeSet::default() });
    model.exports.insert("web".into(), (yaml(&format!("{{port: {port}, families: [IPv4]}}")), nodes));
    yaml("{weight: 1, export: {exporter: west, namespace: shop, name: web, port: 80}}")
}

async fn websocket(from: IpAddr, port: u16, path: &str) -> Client {
    let mut client = Client::from(from, port).await;
    let answer = client.ask(&format!("t{path}|connection: upgrade|upgrade: websocket")).await;
    assert_eq!(answer.unwrap().status, 101);
    client
}

async fn ends(mut connection: Connection) {
    assert_eq!(connection.line().await, None);
}

async fn stream_ends(mut client: Client) {
    eventually("the stream has ended", async || !client.echoes().await).await;
}

#[tokio::test]
async fn a_range_of_a_load_balancer_or_a_port_takes_its_connections_along() {
    let rig = Rig::without_drain_time();
    for (name, pooled) in [("balancer", false), ("port", true)] {
        let mut model = Model::new(name, "TCP", 1);
        model.uses_gate = pooled;
        peers::nodes(&model, [0]).await;
        let mut admit = async |ranges| {
            *if pooled { &mut model.listener().source_ranges } else { &mut model.spec.source_ranges } = ranges;
            rig.serve(&model).await;
            model.port()
        };
        let port = admit(None).await;
        let stranger = connect(client(5), port).await.unwrap();
        admit(only(&[0, 1])).await;
        ends(stranger).await;
        let (mut kept, withdrawn) = (connect(client(0), port).await.unwrap(), connect(client(1), port).await.unwrap());
        admit(only(&[2, 1, 0])).await;
        admit(only(&[0, 2])).await;
        ends(withdrawn).await;
        assert!(kept.echoes().await && connect(client(1), port).await.is_none());
        admit(only(&[])).await;
        ends(kept).await;
    }
}

#[tokio::test]
async fn a_client_within_two_ranges_outlasts_the_wider() {
    let rig = Rig::without_drain_time();
    let mut model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    model.spec.source_ranges = Some(yaml(&format!("{{cidrs: [127.88.0.0/16, {}/32]}}", client(0))));
    rig.serve(&model).await;
    let mut kept = connect(client(0), model.port()).await.unwrap();
    let withdrawn = connect(client(1), model.port()).await.unwrap();
    model.spec.source_ranges = only(&[0]);
    rig.serve(&model).await;
    ends(withdrawn).await;
    assert!(kept.echoes().await);
}

#[tokio::test]
async fn widening_or_lifting_ranges_closes_nothing_until_they_narrow_again() {
    let rig = Rig::without_drain_time();
    let mut model = Model::new("web", "TCP", 1);
    peers::nodes(&model, [0]).await;
    let mut admit = async |ranges| {
        model.spec.source_ranges = ranges;
        let rendered = model.render();
        model.admitted_ranges =
            fairlead_envoy::admitted_ranges(model.spec.source_ranges.as_ref(), &model.admitted_ranges);
        assert_eq!(model.render(), rendered);
        rig.serve(&model).await;
        rig.await_stat("listener_manager_total_filter_chains_draining", "", 0).await;
        model.port()
    };
    let port = admit(only(&[0, 1])).await;
    let (mut kept, mut later) = (connect(client(0), port).await.unwrap(), connect(client(1), port).await.unwrap());
    for ranges in [Some(yaml("{cidrs: [127.88.0.0/16]}")), None] {
        admit(ranges).await;
        assert!(kept.echoes().await && later.echoes().await);
    }
    admit(only(&[0])).await;
    ends(later).await;
    assert!(kept.echoes().await);
}

#[tokio::test]
async fn among_very_many_ranges_a_withdrawal_still_ends_its_connections() {
    let rig = Rig::without_drain_time();
    let (mut model, many) = (Model::new("web", "TCP", 1), Vec::from_iter(0..100));
    peers::nodes(&model, [0]).await;
    model.spec.source_ranges = only(&many);
    rig.serve(&model).await;
    let withdrawn = connect(client(0), model.port()).await.unwrap();
    model.spec.source_ranges = only(&many[1..]);
    rig.serve(&model).await;
    ends(withdrawn).await;
    assert!(connect(client(0), model.port()).await.is_none() && connect(client(1), model.port()).await.is_some());
}

#[tokio::test]
async fn a_range_of_a_gateway_or_a_rule_takes_its_websockets_along() {
    let rig = Rig::without_drain_time();
    let mut gateway = Gateway::http("a").await;
    gateway.spec.source_ranges = only(&[0, 1, 2, 3]);
    gateway.rules(&[&under("/guarded", "shares: @a"), "shares: @a"]);
    gateway.routes[0].rules[0].source_ranges = only(&[0, 1]);
    rig.serve(&gateway).await;
    let mut open = Vec::new();
    for (index, path) in (0..).zip(["/guarded", "/guarded", "/", "/"]) {
        open.push(websocket(client(index), gateway.port(), path).await);
    }
    gateway.spec.source_ranges = only(&[0, 1, 2]);
    rig.serve(&gateway).await;
    stream_ends(open.remove(3)).await;
    gateway.routes[0].rules[0].source_ranges = only(&[0]);
    rig.serve(&gateway).await;
    stream_ends(open.remove(1)).await;
    for kept in &mut open {
        assert!(kept.echoes().await);
    }
}

#[tokio::test]
async fn a_rule_that_goes_drains_no_other_hostname_and_none_if_it_admitted_everyone() {
    let (rig, authority) = (Rig::without_drain_time(), Authority::new());
    let server = |hostname: &str| format!("{{hostname: {hostname}, mode: HTTPS, certificates: [tls]}}");
    let mut gateway = Gateway::new(443, &[server("a.test"), server("b.test")].join(", "));
    gateway.listener().shared_routes = true;
    gateway.secrets.insert("tls".into(), authority.issue("a.test b.test"));
    gateway.backends("a").await;
    gateway.rules(&["shares: @a"]);
    for (hostname, range) in [("a.test", "127.0.0.0/8"), ("b.test", "0.0.0.0/0")] {
        gateway.rules(&[&format!("hostname: {hostname}, sourceRanges: {{cidrs: [{range}]}}, shares: @a")]);
    }
    rig.serve(&gateway).await;
    let mut open = Vec::new();
    for hostname in ["a.test", "b.test"] {
        let mut client = Client::tls(gateway.port(), hostname, authority.client(None)).await.unwrap();
        let answer = client.ask(&format!("{hostname}/|connection: upgrade|upgrade: websocket")).await;
        assert_eq!(answer.unwrap().status, 101);
        open.push(client);
    }
    gateway.routes.truncate(1);
    rig.serve(&gateway).await;
    stream_ends(open.remove(0)).await;
    assert!(open[0].echoes().await);
}

#[tokio::test]
async fn a_tls_stream_ends_with_its_range_and_does_not_fall_to_a_wider_hostname() {
    let rig = Rig::without_drain_time();
    let (mut gateway, authority) = (Gateway::new(443, "{mode: TLSTerminate, certificates: [tls]}"), Authority::new());
    gateway.secrets.insert("tls".into(), authority.issue("a.test"));
    peers::greeter("a", (node_ip(0), gateway.destination('a', ""))).await;
    gateway.route("", "", "stream: @a");
    gateway.route("", "a.test", "stream: @a").stream_source_ranges = Some(yaml("{cidrs: [127.0.0.1/32, 10.0.0.0/8]}"));
    rig.serve(&gateway).await;
    let mut open = Client::tls(gateway.port(), "a.test", authority.client(None)).await.unwrap();
    open.stream.read_line(&mut String::new()).await.unwrap();
    assert!(open.echoes().await);
    gateway.routes[1].stream_source_ranges = Some(yaml("{cidrs: [10.0.0.0/8]}"));
    rig.serve(&gateway).await;
    stream_ends(open).await;
    assert!(Client::tls(gateway.port(), "a.test", authority.client(None)).await.is_none());
}

#[tokio::test]
async fn an_export_takes_its_connections_along_and_leaves_those_of_other_backends() {
    let rig = Rig::without_drain_time();
    let [mut import, mut mixed] = ["import", "mixed"].map(|name| Model::new(name, "TCP", 1));
    peers::nodes(&mixed, [0, REMOTE]).await;
    let port = mixed.node_port();
    import.listener().backends = vec![offer(&mut import, port)];
    let shared = offer(&mut mixed, port);
    mixed.listener().backends.push(shared);
    rig.serve(&import).await;
    rig.serve(&mixed).await;
    let mut open = vec![connect(V4, import.port()).await.unwrap()];
    eventually("both backends have a connection", async || {
        open.extend(connect(V4, mixed.port()).await);
        ["0", "9"].iter().all(|name| open[1..].iter().any(|connection| connection.name == *name))
    })
    .await;
    for model in [&mut import, &mut mixed] {
        model.exports.clear();
        rig.serve(model).await;
    }
    let (own, exported): (Vec<_>, Vec<_>) = open.into_iter().partition(|connection| connection.name == "0");
    for connection in exported {
        ends(connection).await;
    }
    for mut connection in own {
        assert!(connection.echoes().await);
    }
}

#[tokio::test]
async fn a_websocket_to_an_export_outlasts_an_edit_and_ends_with_the_export() {
    let rig = Rig::without_drain_time();
    let mut gateway = Gateway::http("a").await;
    let port = gateway.destination('b', "");
    backend::http1("west", (node_ip(REMOTE), port), None).await;
    let backend = offer(&mut gateway, port);
    gateway.destinations.get_mut(&'b').unwrap().backends = vec![backend];
    gateway.rules(&[&under("/west", "shares: @b"), "shares: @a"]);
    rig.serve(&gateway).await;
    let (mut own, mut exported) =
        (websocket(V4, gateway.port(), "/").await, websocket(V4, gateway.port(), "/west").await);
    gateway.routes[0].destinations[1].max_concurrent_requests = 50;
    rig.serve(&gateway).await;
    assert!(exported.echoes().await);
    gateway.exports.clear();
    rig.serve(&gateway).await;
    stream_ends(exported).await;
    assert!(own.echoes().await);
}

#[tokio::test]
async fn a_udp_session_gets_no_answer_once_its_range_or_its_export_is_withdrawn() {
    let rig = Rig::without_drain_time();
    let mut model = Model::new("dns", "UDP", 1);
    peers::nodes(&model, [REMOTE]).await;
    let port = model.node_port();
    model.listener().backends = vec![offer(&mut model, port)];
    model.listener().source_ranges = only(&[0, 1]);
    rig.serve(&model).await;
    let withdrawn = peers::send(client(1), model.port(), b"?").await;
    rig.await_stat("udp_downstream_sess_active", "", 1).await;
    model.listener().source_ranges = only(&[0]);
    rig.serve(&model).await;
    rig.await_stat("udp_downstream_sess_active", "", 0).await;
    withdrawn.send(b"?").await.unwrap();
    rig.await_stat("udp_downstream_sess_no_route", "", 1).await;
    assert_eq!(exchange(client(0), model.port(), b"?").await, "9?");
    model.exports.clear();
    rig.serve(&model).await;
    rig.await_stat("udp_downstream_sess_active", "", 0).await;
}
