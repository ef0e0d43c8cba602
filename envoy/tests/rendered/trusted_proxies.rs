//! What a trusted proxy says of a request counts, and what anybody else says does not.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde_json::Value;

use super::rig::client::{Answer, Client};
use super::rig::gateway::{Gateway, under, yaml};
use super::rig::model::{node, node_ip};
use super::rig::peers::{V4, client};
use super::rig::pki::Authority;
use super::rig::{Rig, backend, eventually};

const PROXIES: &str = "cidrs: [127.88.0.0/24]";
const OFFICE: &str = "sourceRanges: {cidrs: [192.0.2.0/24, 2001:db8::/32]}";

async fn gateway(proxies: &str) -> Gateway {
    let mut gateway = Gateway::http("a").await;
    gateway.spec.trusted_proxies = Some(yaml(&format!("{{{proxies}}}")));
    gateway
}

async fn send(gateway: &Gateway, from: IpAddr, request: &str) -> Option<Answer> {
    Client::from(from, gateway.port()).await.ask(request).await
}

/// The backend, the status, or `closed`.
async fn outcome(gateway: &Gateway, from: IpAddr, request: &str) -> String {
    send(gateway, from, request).await.map_or("closed".into(), |answer| answer.outcome())
}

#[tokio::test]
async fn the_client_and_the_scheme_reach_the_backend_and_the_log() {
    let (rig, mut gateway) = (Rig::start().await, gateway(PROXIES).await);
    gateway.listener().access_log = true;
    gateway.rules(&["shares: @a"]);
    rig.serve(&gateway).await;
    let claims = "t/|x-forwarded-for: 10.9.9.9, 192.0.2.7, 127.88.0.9|x-forwarded-proto: HTTPS|x-real-ip: 10.9.9.9|forwarded: for=x";
    for (line, (from, request, expected)) in [
        (client(0), claims, ["192.0.2.7", "https", "443"]),
        ("127.99.0.1".parse().unwrap(), claims, ["127.99.0.1", "http", "80"]),
        (client(0), "t/", ["127.88.0.1", "http", "80"]),
        (client(0), "t/|x-forwarded-for: 2001:db8::7|x-forwarded-port: 8443", ["2001:db8::7", "http", "8443"]),
    ]
    .into_iter()
    .enumerate()
    {
        let answer = send(&gateway, from, request).await.unwrap();
        assert_eq!(
            ["x-forwarded-for", "x-forwarded-proto", "x-forwarded-port"].map(|name| answer.sent(name)),
            expected
        );
        assert_eq!(
            ["x-real-ip", "forwarded", "x-fairlead-listener"].map(|name| answer.sent(name)),
            [expected[0], "", ""]
        );
        eventually("it is logged", async || rig.output("stdout").matches('\n').count() > line).await;
        let logged: Value = serde_json::from_str(rig.output("stdout").lines().last().unwrap()).unwrap();
        assert!(logged["client"].as_str().unwrap().contains(expected[0]), "{logged}");
    }
}

#[tokio::test]
async fn guards_and_redirects_go_by_what_a_trusted_proxy_says() {
    let (rig, mut gateway) = (Rig::start().await, gateway(PROXIES).await);
    gateway.rules(&[
        "shares: @a",
        &under("/admin", &format!("shares: @a, {OFFICE}")),
        &under("/proxies", "shares: @a, sourceRanges: {cidrs: [127.88.0.0/24]}"),
        &under("/secure", "shares: @a, requireTls: true"),
        &under("/moved", "redirect: {status: 302, hostname: b.test}"),
        &under("/login", "redirect: {status: 301, scheme: https}"),
        &under("/other-port", "redirect: {status: 301, scheme: https, port: 8443}"),
    ]);
    rig.serve(&gateway).await;
    for (request, through_proxy, direct) in [
        ("t/admin|x-forwarded-for: 192.0.2.7", "a", "403"),
        ("t//admin|x-forwarded-for: 2001:db8::7", "a", "403"),
        ("t/admin|x-forwarded-for: 192.0.2.7, 198.51.100.1", "403", "403"),
        ("t/admin|x-forwarded-for: 192.0.2.7|x-forwarded-for: 198.51.100.1", "403", "403"),
        ("t/Admin;x|x-forwarded-for: 198.51.100.1", "403", "403"),
        ("t/x/..%2Fadmin|x-forwarded-for: 198.51.100.1", "403", "403"),
        ("t/proxies|x-forwarded-for: 198.51.100.1", "403", "403"),
        ("t/proxies|x-forwarded-for: unknown", "400", "403"),
        ("t/proxies|x-forwarded-for: ::ffff:198.51.100.1", "400", "403"),
        ("t/secure|x-forwarded-proto: https", "a", "308"),
        ("t//secure|x-forwarded-proto: https", "a", "308"),
        ("t/secure|x-forwarded-proto: http", "308", "308"),
        ("t/login|x-forwarded-proto: https", "a", "301"),
        ("t/login|x-forwarded-proto: http", "301", "301"),
        ("t/other-port|x-forwarded-proto: https", "301", "301"),
    ] {
        let outcomes = [outcome(&gateway, client(0), request).await, outcome(&gateway, V4, request).await];
        assert_eq!(outcomes, [through_proxy, direct], "{request}");
    }
    let moved = send(&gateway, client(0), "t/moved|x-forwarded-proto: https").await.unwrap();
    assert_eq!(moved.header("location"), "https://b.test/moved");
}

#[tokio::test]
async fn the_load_balancers_own_ranges_hold_for_the_named_client_and_only_keeps_others_out() {
    let (rig, mut gateway) = (Rig::start().await, gateway(&format!("{PROXIES}, header: cf-connecting-ip")).await);
    gateway.rules(&["shares: @a"]);
    gateway.spec.source_ranges = Some(yaml("{cidrs: [192.0.2.0/24, 127.0.0.1/32]}"));
    rig.serve(&gateway).await;
    let office = "t/|cf-connecting-ip: 192.0.2.7|x-forwarded-for: 198.51.100.1";
    for (from, request, expected) in [
        (client(0), office, "a"),
        (client(0), "t/|cf-connecting-ip: 198.51.100.1|x-forwarded-for: 192.0.2.7", "403"),
        (client(0), "t/|x-forwarded-for: 192.0.2.7", "400"),
        ("127.99.0.1".parse().unwrap(), office, "closed"),
    ] {
        assert_eq!(outcome(&gateway, from, request).await, expected, "{request} from {from}");
    }
    assert_eq!(send(&gateway, V4, office).await.unwrap().sent("cf-connecting-ip"), "");

    gateway.spec.trusted_proxies.as_mut().unwrap().exclusive = true;
    rig.serve(&gateway).await;
    assert_eq!([outcome(&gateway, client(0), office).await, outcome(&gateway, V4, office).await], ["a", "closed"]);

    // Behind a balancer that hides them, anybody could seem to be a proxy.
    gateway.provider_hides_clients = true;
    rig.serve(&gateway).await;
    assert_eq!(outcome(&gateway, client(0), office).await, "closed");
}

#[tokio::test]
async fn a_hash_of_the_address_takes_the_named_client() {
    let (rig, mut gateway) = (Rig::start().await, gateway(PROXIES).await);
    gateway.nodes.nodes = (0..4).map(node).collect();
    let port = gateway.destination('h', "upstream: {algorithm: SourceHash}");
    for index in 0..4 {
        backend::http1(&index.to_string(), (node_ip(index), port), None).await;
    }
    gateway.rules(&["shares: @h"]);
    rig.serve(&gateway).await;
    let mut nodes = BTreeSet::new();
    for index in 0..20 {
        let request = format!("t/|x-forwarded-for: 192.0.2.{index}");
        let chosen = outcome(&gateway, client(0), &request).await;
        assert_eq!(outcome(&gateway, client(1), &request).await, chosen);
        nodes.insert(chosen);
    }
    assert!(nodes.len() > 1, "{nodes:?}");
}

#[tokio::test]
async fn a_proxy_that_connects_with_tls_can_name_a_plain_request() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut gateway = Gateway::new(443, "{hostname: a.test, mode: HTTPS, certificates: [tls]}");
    gateway.secrets = [("tls".into(), authority.issue("a.test"))].into();
    gateway.spec.trusted_proxies = Some(yaml("{cidrs: [127.0.0.1/32]}"));
    gateway.backends("a").await;
    gateway.route("a.test", "", &format!("rules: [{{shares: @a, requireTls: true, {OFFICE}}}]"));
    rig.serve(&gateway).await;
    let mut proxy = Client::tls(gateway.port(), "a.test", authority.client(None)).await.unwrap();
    for (claims, expected) in
        [("192.0.2.7", "a"), ("192.0.2.7|x-forwarded-proto: http", "308"), ("198.51.100.1", "403")]
    {
        assert_eq!(
            proxy.ask(&format!("a.test/|x-forwarded-for: {claims}")).await.unwrap().outcome(),
            expected,
            "{claims}"
        );
    }
}
