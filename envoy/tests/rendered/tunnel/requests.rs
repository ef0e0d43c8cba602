//! Routes whose destinations are pods.

use fairlead_tunnel::connector::Connector;

use super::distinct;
use crate::rig::client::{Client, ask};
use crate::rig::gateway::{Gateway, under};
use crate::rig::model::node_ip;
use crate::rig::pki::Authority;
use crate::rig::tunnel::{Relays, Running, Service};
use crate::rig::{Rig, backend};
use crate::sign_in::windows_servers;

/// Adds a destination for a new Service with `pods` pods, on which nothing listens yet.
pub fn destination(
    gateway: &mut Gateway,
    connector: &Running<Connector>,
    letter: char,
    pods: u8,
    settings: &str,
) -> Service {
    let service =
        Service { pod_port: gateway.destination(letter, settings), ..Service::new(&letter.to_string(), 0..pods) };
    gateway.destinations.get_mut(&letter).unwrap().backends = vec![service.backend()];
    service.publish(connector);
    service.announce(gateway, "east");
    service
}

pub async fn run_servers(service: &Service, pods: impl IntoIterator<Item = u8>) {
    for index in pods {
        backend::http1(&index.to_string(), (node_ip(index), service.pod_port), None).await;
    }
}

async fn outcomes(port: u16, request: &str, count: usize) -> String {
    let (mut client, mut seen) = (Client::plain(port).await, Vec::new());
    for _ in 0..count {
        seen.push(client.ask(request).await.unwrap().outcome());
    }
    distinct(seen)
}

#[tokio::test]
async fn requests_are_balanced_retried_and_hashed_by_pod() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 2).await;
    let (connector, mut gateway) = (relays.connector("east").await, Gateway::http("").await);
    run_servers(&destination(&mut gateway, &connector, 'a', 10, ""), 0..9).await;
    let hashed = "upstream: {algorithm: SourceHash}, hashHeader: user";
    run_servers(&destination(&mut gateway, &connector, 'b', 4, hashed), 0..4).await;
    gateway.rules(&["shares: @a", &under("/b", "shares: @b")]);
    rig.serve(&gateway).await;
    assert_eq!(outcomes(gateway.port(), "POST t/", 40).await, "0 1 2 3 4 5 6 7 8");
    rig.await_stat("cluster_membership_healthy", "Backend/shop/a", 9).await;

    let mut chosen = Vec::new();
    for user in 0..16 {
        chosen.push(outcomes(gateway.port(), &format!("t/b|user: {user}"), 4).await);
    }
    assert!(chosen.iter().all(|pod| pod.len() == 1) && distinct(chosen).contains(' '));

    let mut socket = Client::plain(gateway.port()).await;
    assert_eq!(socket.ask("t/|connection: upgrade|upgrade: websocket").await.unwrap().status, 101);
    assert!(socket.echoes().await);
    let answer = ask(gateway.port(), "t/|fairlead-tenant: west").await;
    assert_eq!([answer.sent("fairlead-tenant"), answer.sent("fairlead-mode")], ["west", ""]);
}

#[tokio::test]
async fn a_backends_own_tls_and_http2_pass_through() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, mut gateway) = (relays.connector("east").await, Gateway::http("").await);
    gateway.secrets.insert("ca".into(), authority.secret());
    for (letter, name) in [('a', "pod.test"), ('b', "other.test")] {
        let settings = format!("tls: {{serverName: {name}, authorities: ca}}");
        let service = destination(&mut gateway, &connector, letter, 2, &settings);
        backend::http1("0", (node_ip(0), service.pod_port), Some(authority.server("pod.test", false))).await;
    }
    backend::http2((node_ip(0), destination(&mut gateway, &connector, 'c', 1, "speaks: HTTP2").pod_port)).await;
    gateway.rules(&["shares: @a", &under("/b", "shares: @b"), &under("/c", "shares: @c")]);
    rig.serve(&gateway).await;
    assert_eq!(outcomes(gateway.port(), "POST t/", 6).await, "0");
    assert_eq!(ask(gateway.port(), "t/b").await.status, 503);
    let answer = ask(gateway.port(), "t/c").await;
    assert_eq!((answer.status, answer.header("scheme")), (200, "http".into()));
}

#[tokio::test]
async fn a_subset_leaves_no_pod_idle_unless_clients_must_keep_theirs() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, mut gateway) = (relays.connector("east").await, Gateway::http("").await);
    let service = destination(&mut gateway, &connector, 'a', 4, "");
    run_servers(&service, 0..4).await;
    let mut model = service.balancer("TCP");
    model.endpoint_limits.nodes = Some(2);
    rig.serve(&model).await;
    let mut seen = Vec::new();
    for _ in 0..80 {
        seen.push(ask(model.port(), "t/").await.outcome());
    }
    assert_eq!((distinct(seen), rig.stat("cluster_membership_total", "Service/shop/a").await), ("0 1 2 3".into(), 2));

    model.spec.affinity_seconds = 60;
    rig.serve(&model).await;
    let mut seen = Vec::new();
    for _ in 0..12 {
        seen.push(ask(model.port(), "t/").await.outcome());
    }
    assert_eq!(distinct(seen).len(), 1);
}

#[tokio::test]
async fn a_sign_in_that_is_tied_to_a_connection_keeps_its_pod() {
    let rig = Rig::start().await;
    let mut relays = Relays::start(&rig, 1).await;
    let (connector, mut gateway) = (relays.connector("east").await, Gateway::http("").await);
    windows_servers(destination(&mut gateway, &connector, 'a', 3, "").pod_port).await;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    let mut alice = Client::plain(gateway.port()).await;
    assert_eq!(alice.ask("t/|authorization: NTLM hello").await.unwrap().status, 401);
    assert_eq!(alice.ask("t/|authorization: NTLM alice").await.unwrap().outcome(), "alice");
    for _ in 0..4 {
        assert_eq!(outcomes(gateway.port(), "t/", 3).await, "401");
        assert_eq!(alice.ask("t/").await.unwrap().outcome(), "alice");
    }
}
