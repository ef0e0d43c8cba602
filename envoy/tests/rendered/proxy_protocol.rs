//! A balancer in front of Envoy, which nginx plays: one that names the client in a PROXY header, and one that hides it.

use fairlead_proto::upstream::ProxyProtocol;
use tokio::io::AsyncWriteExt;

use super::rig::Rig;
use super::rig::client::Client;
use super::rig::gateway::{Gateway, under, yaml};
use super::rig::model::Model;
use super::rig::nginx::Nginx;
use super::rig::peers::{self, V4, client, connect};
use super::rig::pki::Authority;

const BALANCER: &str = "127.99.0.1";
const INSIDE: &str = "{cidrs: [127.88.0.1/32]}";

/// Serves `model` behind nginx, and returns nginx and its port.
async fn behind_balancer(rig: &Rig, model: &mut Model) -> (Nginx, u16) {
    model.balancers = Some(vec![format!("{BALANCER}/32")]);
    rig.serve(model).await;
    let port = peers::port();
    (Nginx::balancer(port, model.port(), BALANCER).await, port)
}

#[tokio::test]
async fn a_tcp_port_checks_the_named_client_and_takes_a_header_only_from_the_balancer() {
    let (rig, mut model) = (Rig::start().await, Model::new("web", "TCP", 1));
    peers::nodes(&model, [0]).await;
    model.spec.source_ranges = Some(yaml(INSIDE));
    let (_nginx, port) = behind_balancer(&rig, &mut model).await;
    for uses_gate in [false, true] {
        (model.uses_gate, model.tenant_connection_limit) = (uses_gate, uses_gate.then_some(10));
        rig.serve(&model).await;
        assert!(connect(client(0), port).await.unwrap().echoes().await, "the backend gets no header");
        assert!(connect(client(1), port).await.is_none());
    }
    // nginx sends only version 1. The second header says the same in version 2.
    let version_2 = [&b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c"[..], &[127, 88, 0, 1, 192, 0, 2, 7, 0, 1, 0, 80]].concat();
    for header in [&b"PROXY TCP4 127.88.0.1 192.0.2.7 1 80\r\n"[..], &version_2] {
        for (from, is_believed) in [(BALANCER.parse().unwrap(), true), (client(0), false)] {
            let mut sender = Client::from(from, model.port()).await;
            sender.stream.write_all(header).await.unwrap();
            let greeting = fairlead_http1::exchange_line(&mut sender.stream, "", super::rig::DEADLINE).await;
            assert_eq!(greeting.is_ok_and(|line| line == "0\n"), is_believed, "{from}: {}", header.escape_ascii());
        }
    }

    model.upstream().set_proxy_protocol(ProxyProtocol::V1);
    for (addresses, dialled) in
        [(Vec::new(), ("127.0.0.1", port)), (vec!["192.0.2.7".parse().unwrap()], ("192.0.2.7", 80))]
    {
        model.public_addresses = addresses;
        rig.serve(&model).await;
        let mut connection = connect(client(0), port).await.unwrap();
        let own = connection.stream.get_ref().local_addr().unwrap().port();
        assert_eq!(
            connection.line().await.unwrap(),
            format!("PROXY TCP4 127.88.0.1 {} {own} {}", dialled.0, dialled.1)
        );
    }
}

#[tokio::test]
async fn an_http_port_has_the_named_client_in_headers_and_guards_and_may_trust_it_as_a_proxy() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("a").await);
    gateway.spec.trusted_proxies = Some(yaml("{cidrs: [127.88.0.3/32]}"));
    gateway.rules(&["shares: @a", &under("/admin", &format!("shares: @a, sourceRanges: {INSIDE}"))]);
    let (_nginx, port) = behind_balancer(&rig, &mut gateway).await;
    for (index, seen, at_admin) in [(0, "127.88.0.1", "a"), (1, "127.88.0.2", "403"), (2, "127.88.0.1", "a")] {
        let mut client = Client::from(client(index), port).await;
        let answer = client.ask("t/|x-forwarded-for: 127.88.0.1").await.unwrap();
        assert_eq!([answer.sent("x-forwarded-for"), answer.sent("x-real-ip")], [seen; 2]);
        for path in ["/admin", "/Admin;x"] {
            let outcome = client.ask(&format!("t{path}|x-forwarded-for: 127.88.0.1")).await.unwrap().outcome();
            assert_eq!(outcome, at_admin, "{path} from client {index}");
        }
    }
    assert!(Client::plain(gateway.port()).await.ask("t/").await.is_none(), "a connection with no header is closed");
}

#[tokio::test]
async fn a_tls_port_reads_the_header_before_the_server_name() {
    let (rig, authority) = (Rig::start().await, Authority::new());
    let mut gateway = Gateway::new(
        443,
        "{hostname: a.test, mode: HTTPS, certificates: [tls]}, {hostname: b.test, mode: TLSPassthrough}",
    );
    gateway.secrets = [("tls".into(), authority.issue("a.test"))].into();
    gateway.backends("a").await;
    let address = (super::rig::model::node_ip(0), gateway.destination('b', ""));
    super::rig::backend::http1("b", address, Some(authority.server("b.test", false))).await;
    gateway.route("a.test", "", "rules: [{shares: @a}]");
    gateway.route("b.test", "", &format!("stream: @b, streamSourceRanges: {{cidrs: [{V4}/32]}}"));
    let (_nginx, port) = behind_balancer(&rig, &mut gateway).await;
    let ask = async |name: &str| Client::tls(port, name, authority.client(None)).await?.ask(&format!("{name}/")).await;
    assert_eq!(ask("a.test").await.unwrap().sent("x-real-ip"), "127.0.0.1");
    assert_eq!(ask("b.test").await.unwrap().outcome(), "b");

    gateway.routes[1].stream_source_ranges = Some(yaml(&format!("{{cidrs: [{BALANCER}/32]}}")));
    rig.serve(&gateway).await;
    assert!(ask("b.test").await.is_none(), "the balancer's own address admits nobody");
}

#[tokio::test]
async fn behind_a_balancer_that_hides_clients_no_range_is_checked_against_its_address() {
    let (rig, mut gateway) = (Rig::start().await, Gateway::http("a").await);
    let everything_here = "{cidrs: [127.0.0.0/8]}";
    gateway.rules(&["shares: @a", &under("/admin", &format!("shares: @a, sourceRanges: {everything_here}"))]);
    gateway.provider_hides_clients = true;
    rig.serve(&gateway).await;
    gateway.expect(&[("t/", "a"), ("t/admin", "403")]).await;

    gateway.spec.source_ranges = Some(yaml(everything_here));
    rig.serve(&gateway).await;
    assert!(Client::plain(gateway.port()).await.ask("t/").await.is_none());
}
