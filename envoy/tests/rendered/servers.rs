//! Servers that are chosen by SNI, their Secrets, and the limits of a listener with servers.

use fairlead_proto::Secret;

use super::rig::client::Client;
use super::rig::gateway::{Gateway, yaml};
use super::rig::hub::Hub;
use super::rig::model::node_ip;
use super::rig::pki::{Authority, leaf};
use super::rig::{Rig, backend, eventually};

const NAMES: &str = "a.test b.test c.test d.test *.w.test *.x.w.test other.org";

/// A listener with `servers`, and the Secrets `tls` and `ca`.
async fn gateway(authority: &Authority, servers: &str) -> Gateway {
    let mut gateway = Gateway::new(443, &servers.replace("ENDS", "mode: HTTPS, certificates: [tls]"));
    gateway.secrets = [("tls".into(), authority.issue(NAMES)), ("ca".into(), authority.secret())].into();
    gateway.backends("abc").await;
    gateway
}

/// The backend, the status, or `refused`.
async fn outcome(gateway: &Gateway, authority: &Authority, identity: Option<&Secret>, sni: &str, host: &str) -> String {
    let answer =
        async { Client::tls(gateway.port(), sni, authority.client(identity)).await?.ask(&format!("{host}/")).await };
    answer.await.map_or("refused".into(), |answer| answer.outcome())
}

async fn expect(gateway: &Gateway, authority: &Authority, outcomes: &[(&str, &str, &str)]) {
    for (sni, host, expected) in outcomes {
        assert_eq!(outcome(gateway, authority, None, sni, host).await, *expected, "{sni} {host}");
    }
}

#[tokio::test]
async fn a_request_for_another_server_is_misdirected_unless_routes_are_shared() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let servers = "{hostname: a.test, ENDS}, {hostname: '*.w.test', ENDS}, {hostname: y.w.test, ENDS}";
    let mut gateway = gateway(&authority, servers).await;
    gateway.route("a.test", "", "rules: [{shares: @a, requireTls: true}]");
    gateway.route("*.w.test", "", "rules: [{shares: @b}]");
    gateway.route("", "b.test", "rules: [{shares: @c}]");
    rig.serve(&gateway).await;
    let outcomes = [
        ("a.test", "A.test:443", "a"),
        ("a.test", "z.w.test", "421"),
        ("a.test", "b.test", "404"),
        ("z.w.test", "q.x.w.test", "b"),
        ("q.x.w.test", "z.w.test", "b"),
        ("z.w.test", "y.w.test", "421"),
        ("y.w.test", "z.w.test", "421"),
        ("y.w.test", "y.w.test", "404"),
        ("b.test", "b.test", "refused"),
    ];
    expect(&gateway, &authority, &outcomes).await;

    gateway.listener().servers.push(yaml("{mode: HTTPS, certificates: [tls]}"));
    rig.serve(&gateway).await;
    let outcomes = [
        ("a.test", "b.test", "421"),
        ("other.org", "b.test", "c"),
        ("b.test", "a.test", "421"),
        ("b.test", "c.test", "404"),
    ];
    expect(&gateway, &authority, &outcomes).await;
    let mut without_sni = authority.client(None);
    without_sni.enable_sni = false;
    let answer = Client::tls(gateway.port(), "a.test", without_sni).await.unwrap().ask("b.test/").await.unwrap();
    assert_eq!(
        [answer.outcome(), answer.sent("x-forwarded-proto"), answer.sent("x-forwarded-port")],
        ["c", "https", "443"]
    );

    gateway.listener().shared_routes = true;
    rig.serve(&gateway).await;
    expect(&gateway, &authority, &[("a.test", "b.test", "c")]).await;
}

#[tokio::test]
async fn streams_share_a_port_with_https() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let servers = "{hostname: a.test, ENDS}, {hostname: b.test, mode: TLSTerminate, certificates: [tls]},
                   {hostname: '*.w.test', mode: TLSPassthrough}, {mode: TLSPassthrough}";
    let mut gateway = gateway(&authority, &servers.replace('\n', "")).await;
    for letter in ['p', 'q'] {
        let address = (node_ip(0), gateway.destination(letter, ""));
        backend::http1(&letter.to_string(), address, Some(authority.server(NAMES, false))).await;
    }
    gateway.route("a.test", "", "rules: [{shares: @a}]");
    gateway.route("b.test", "*.test", "stream: @b");
    gateway.route("*.w.test", "y.w.test *.x.w.test", "stream: @p");
    gateway.route("*.w.test", "y.w.test", "stream: @q");
    gateway.route("", "*.test", "stream: @q");
    gateway.route("", "d.test", "stream: [{weight: 1}]");
    rig.serve(&gateway).await;
    for (sni, expected) in [
        ("a.test", "a"),
        ("b.test", "b"),
        ("y.w.test", "p"),
        ("q.x.w.test", "p"),
        ("z.w.test", "refused"),
        ("c.test", "q"),
        ("d.test", "refused"),
        ("other.org", "refused"),
    ] {
        expect(&gateway, &authority, &[(sni, sni, expected)]).await;
    }

    gateway.routes.pop();
    gateway.allowed_domains = Some(vec!["c.test".into()]);
    rig.serve(&gateway).await;
    expect(&gateway, &authority, &[("c.test", "t", "q"), ("d.test", "t", "refused"), ("a.test", "a.test", "refused")])
        .await;
    gateway.spec.source_ranges = Some(yaml("{cidrs: [127.88.0.0/24]}"));
    rig.serve(&gateway).await;
    expect(&gateway, &authority, &[("c.test", "t", "refused")]).await;
}

#[tokio::test]
async fn clients_are_validated_strictly_or_optionally() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let servers = "{hostname: a.test, ENDS, clientValidation: {authorities: ca}}, \
                   {hostname: b.test, ENDS, clientValidation: {authorities: ca, optional: true}}, \
                   {hostname: c.test, ENDS, clientValidation: {authorities: tls, optional: true}}";
    let mut gateway = gateway(&authority, servers).await;
    for server in ["a.test", "b.test", "c.test"] {
        gateway.route(server, "", "rules: [{shares: @a}]");
    }
    rig.serve(&gateway).await;
    let (trusted, stranger) = (authority.issue("client.test"), Authority::new().issue("client.test"));
    for (name, expected) in [("a.test", ["a", "refused", "refused"]), ("b.test", ["a"; 3]), ("c.test", ["refused"; 3])]
    {
        for (identity, expected) in [Some(&trusted), Some(&stranger), None].into_iter().zip(expected) {
            assert_eq!(outcome(&gateway, &authority, identity, name, name).await, expected, "{name}");
        }
    }
    for (name, identity, told) in [("a.test", &trusted, true), ("b.test", &stranger, false)] {
        let mut client = Client::tls(gateway.port(), name, authority.client(Some(identity))).await.unwrap();
        let answer = client.ask(&format!("{name}/")).await.unwrap();
        assert_eq!(answer.sent("x-forwarded-client-cert").contains("DNS=client.test"), told);
    }
}

#[tokio::test]
async fn a_missing_or_bad_secret_stops_only_its_own_server() {
    let (hub, authority) = (Hub::start(), Authority::new());
    let servers = "{ENDS}, {hostname: a.test, mode: HTTPS, certificates: [unknown]}, \
                   {hostname: b.test, mode: HTTPS, certificates: [promised]}, \
                   {hostname: c.test, mode: HTTPS, certificates: [bad]}";
    let mut gateway = gateway(&authority, servers).await;
    gateway.promised.insert("promised".into());
    gateway.secrets.insert("bad".into(), Secret { key: authority.issue(NAMES).key, ..authority.issue(NAMES) });
    gateway.destination('t', "tls: {serverName: a.test, authorities: ca, clientCertificate: promised}");
    gateway.route("", "", "rules: [{shares: @a}]");
    gateway.route("", "t.test", "rules: [{shares: @t}]");
    hub.xds_cache.set("edge", gateway.render());
    let rig = Rig::launch(hub, |_| {});
    assert!(rig.settle().await.rejected["edge"].contains("private key"));
    let refused = ["a.test", "b.test", "c.test"].map(|name| (name, name, "refused"));
    expect(&gateway, &authority, &refused).await;
    expect(&gateway, &authority, &[("d.test", "d.test", "a")]).await;

    gateway.listener().servers.push(yaml("{hostname: other.org, mode: HTTPS, certificates: [tls]}"));
    gateway.route("other.org", "", "rules: [{shares: @b}]");
    rig.set("edge", gateway.render()).await;
    expect(&gateway, &authority, &[("other.org", "other.org", "b")]).await;

    gateway.secrets.extend(["unknown", "promised", "bad"].map(|name| (name.into(), authority.issue(NAMES))));
    assert_eq!(rig.set("edge", gateway.render()).await.rejected, [].into());
    expect(&gateway, &authority, &refused.map(|(sni, host, _)| (sni, host, "404"))).await;
}

#[tokio::test]
async fn renewals_and_other_servers_close_no_connection() {
    let (rig, authority) = (Rig::without_drain_time(), Authority::new());
    let mut gateway =
        gateway(&authority, "{hostname: a.test, ENDS}, {hostname: b.test, mode: TLSTerminate, certificates: [tls]}")
            .await;
    gateway.route("a.test", "", "rules: [{shares: @a}]");
    gateway.route("b.test", "", "stream: @b");
    gateway.spec.source_ranges = Some(yaml("{cidrs: [127.0.0.0/8, 10.0.0.0/8]}"));
    rig.serve(&gateway).await;
    let port = gateway.port();
    let connect = async |name| Client::tls(port, name, authority.client(None)).await.unwrap();
    let (mut web, mut socket, mut stream) = (connect("a.test").await, connect("a.test").await, connect("b.test").await);
    assert_eq!(socket.ask("a.test/|connection: upgrade|upgrade: websocket").await.unwrap().status, 101);

    let edits: [&dyn Fn(&mut Gateway); 7] = [
        &|gateway| drop(gateway.secrets.insert("tls".into(), authority.issue(NAMES))),
        &|gateway| gateway.listener().servers.push(yaml("{mode: HTTPS, certificates: [tls]}")),
        &|gateway| gateway.spec.source_ranges = Some(yaml("{cidrs: [127.0.0.0/8]}")),
        &|gateway| gateway.routes[0].destinations[0].max_concurrent_requests = 9,
        &|gateway| gateway.tenant_connection_limit = Some(100),
        &|gateway| _ = gateway.listener().servers.pop(),
        &|gateway| {
            gateway.routes.pop();
            gateway.route("b.test", "", "stream: @c");
        },
    ];
    for edit in edits {
        edit(&mut gateway);
        rig.serve(&gateway).await;
        rig.await_stat("listener_manager_total_filter_chains_draining", "", 0).await;
        assert!(socket.echoes().await);
        assert_eq!(web.ask("a.test/").await.unwrap().outcome(), "a");
        assert_eq!(stream.ask("b.test/").await.unwrap().outcome(), "b");
        assert_eq!(connect("a.test").await.certificate, Some(leaf(&gateway.secrets["tls"])));
    }
    expect(&gateway, &authority, &[("b.test", "t", "c")]).await;
}

#[tokio::test]
async fn a_limit_spans_the_servers_of_a_port_and_can_be_lifted() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut gateway = gateway(&authority, "{hostname: a.test, ENDS}, {hostname: b.test, ENDS}").await;
    let mut other = Gateway::http("").await;
    other.name = "other".into();
    other.listener().connection_limit = 1;
    gateway.tenant_connection_limit = Some(2);
    rig.serve(&other).await;
    rig.serve(&gateway).await;
    let port = gateway.port();
    let connect = async |name| Client::tls(port, name, authority.client(None)).await;
    let mut held =
        [connect("a.test").await.unwrap(), connect("b.test").await.unwrap(), Client::plain(other.port()).await];
    assert!(held[2].ask("t/").await.is_some());
    assert!(connect("a.test").await.is_none());
    assert!(Client::plain(other.port()).await.ask("t/").await.is_none());
    assert_eq!(rig.stat("listener_downstream_cx_overflow", "443/TCP").await, 1);

    gateway.tenant_connection_limit = None;
    rig.serve(&gateway).await;
    assert!(connect("a.test").await.is_some());
    other.listener().connection_limit = 0;
    rig.serve(&other).await;
    eventually("there is room", async || Client::plain(other.port()).await.ask("t/").await.is_some()).await;
}
