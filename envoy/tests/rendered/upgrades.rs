//! Upgrades to further protocols, and to backends that otherwise speak HTTP/2.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::rig::client::{Client, ask};
use super::rig::gateway::{Gateway, under};
use super::rig::model::node_ip;
use super::rig::{DEADLINE, Rig, backend};

async fn opens(gateway: &Gateway, path: &str, protocol: &str) -> bool {
    let mut client = Client::plain(gateway.port()).await;
    let answer = client.ask(&format!("t{path}|connection: upgrade|upgrade: {protocol}")).await.unwrap();
    answer.status == 101 && client.echoes().await
}

#[tokio::test]
async fn a_rule_adds_protocols_for_its_own_requests() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("a").await);
    gateway.rules(&["shares: @a", &under("/mine", "shares: @a, upgrades: [mine/2]")]);
    rig.serve(&gateway).await;
    for (path, protocol, expected) in [
        ("/mine", "Mine/2", true),
        ("//mine//x", "mine/2", true),
        ("/mine", "websocket", true),
        ("/other", "SPDY/3.1", true),
        ("/other", "mine/2", false),
        ("//other", "WebSocket", true),
        ("//other", "mine/2", false),
        ("/mine/..%2Fother", "mine/2", false),
    ] {
        assert_eq!(opens(&gateway, path, protocol).await, expected, "{protocol} at {path}");
    }
}

#[tokio::test]
async fn no_request_slips_past_the_rules_behind_an_upgrade_that_the_backend_declines() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("").await);
    let seen = gateway.backend('a', "").await;
    gateway.rules(&["shares: @a", &under("/admin", "shares: @a, sourceRanges: {}")]);
    rig.serve(&gateway).await;
    for protocol in ["websocket", "tcp"] {
        let upgrade = format!("GET /decline HTTP/1.1\r\nhost: t\r\nconnection: upgrade\r\nupgrade: {protocol}\r\n\r\n");
        let (mut client, mut answers) = (Client::plain(gateway.port()).await, String::new());
        let hidden = "GET /admin HTTP/1.1\r\nhost: t\r\n\r\n";
        client.stream.write_all((upgrade + hidden).as_bytes()).await.unwrap();
        timeout(DEADLINE, client.stream.read_to_string(&mut answers)).await.unwrap().unwrap();
        assert!(answers.starts_with("HTTP/1.1 200"), "{answers}");
    }
    assert!(seen.lock().iter().all(|head| head.starts_with("GET /decline")), "{:?}", seen.lock());
}

#[tokio::test]
async fn an_upgrade_to_an_http2_destination_goes_to_its_http1_variant() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("b").await);
    backend::http2((node_ip(0), gateway.destination('a', "speaks: HTTP2, upgradesTo: shop/b/80"))).await;
    let variant = gateway.destinations[&'b'].clone();
    gateway.route("", "", "rules: [{shares: @a}]").destinations.push(variant);
    rig.serve(&gateway).await;
    assert!(opens(&gateway, "/", "websocket").await);
    assert_eq!(ask(gateway.port(), "t/").await.header("scheme"), "http", "other requests use HTTP/2");
}

#[tokio::test]
async fn a_request_id_is_kept_and_only_an_ingress_answer_gets_a_server_header() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("a").await);
    gateway.rules(&["shares: @a", &under("/own", "shares: @a, responseHeaders: {set: {server: mine}}")]);
    for (shared_routes, server) in [(false, ""), (true, "fairlead")] {
        gateway.listener().shared_routes = shared_routes;
        rig.serve(&gateway).await;
        let id = "11111111-2222-9333-8444-555555555555";
        let answer = ask(gateway.port(), &format!("t/|x-request-id: {id}")).await;
        assert_eq!([answer.header("server"), answer.sent("x-request-id")], [server, id]);
        let answer = ask(gateway.port(), "t/own").await;
        assert_eq!((&*answer.header("server"), answer.sent("x-request-id").len()), ("mine", 36));
    }
}
