//! Each test runs its own servers on loopback.

use std::net::SocketAddr;
use std::sync::Arc;

use fairlead_translation::engine::Server;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use super::*;

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nkeys";

fn client() -> Client {
    Client { may_dial: |ip| ip.is_loopback(), proxies: Matcher::builder().build(), ..Client::default() }
}

async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

fn request(url: &str, address: SocketAddr) -> Request {
    let server = Server::Endpoints(vec![address]);
    Request { url: url.parse().unwrap(), server, authorities: None, api_server: Vec::new(), max_bytes: 16 }
}

/// Reads the head of one request, sends `response`, and returns the head.
async fn answer(stream: &mut (impl AsyncRead + AsyncWrite + Unpin), response: &str) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap().into());
    }
    stream.write_all(response.as_bytes()).await.unwrap();
    stream.flush().await.unwrap();
    head
}

/// A server's side of TLS for `name`, and its authority in PEM.
fn tls_server(name: &str, version: &'static rustls::SupportedProtocolVersion) -> (TlsAcceptor, String) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let leaf = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(fairlead_pki::provider())
        .with_protocol_versions(&[version])
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![leaf.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    (TlsAcceptor::from(Arc::new(config)), authority.pem())
}

#[track_caller]
fn assert_fails(outcome: Downloaded, words: &str) {
    let cause = outcome.expect_err(words);
    assert!(cause.contains(words), "{cause:?} lacks {words:?}");
}

async fn get_plain(response: &str) -> (String, Downloaded) {
    let ((listener, address), client) = (listen().await, client());
    let request = request("http://idp.auth.svc:8080/keys?p=1", address);
    tokio::join!(async { answer(&mut listener.accept().await.unwrap().0, response).await }, client.get(&request))
}

#[tokio::test]
async fn a_body_is_read_however_it_is_framed() {
    let chunked = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nke\r\n2\r\nys\r\n0\r\n\r\n";
    for response in [OK, chunked, "HTTP/1.0 200 OK\r\n\r\nkeys"] {
        let (head, body) = get_plain(response).await;
        assert!(head.starts_with("GET /keys?p=1 HTTP/1.1\r\nhost: idp.auth.svc:8080\r\n"), "{head}");
        assert_eq!(body.unwrap(), "keys");
    }
}

#[tokio::test]
async fn a_redirect_an_error_and_a_long_or_broken_body_are_failures() {
    for (response, words) in [
        ("HTTP/1.1 302 Found\r\nLocation: /other\r\n\r\n", "follows no redirect"),
        ("HTTP/1.1 404 Gone Fishing\r\n\r\n", "404 Not Found"),
        ("HTTP/1.1 200 OK\r\n\r\nseventeen bytes..", "over 16 bytes"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nkeys", "broke off"),
        ("no HTTP\r\n\r\n", "exchange failed"),
    ] {
        assert_fails(get_plain(response).await.1, words);
    }
}

#[tokio::test]
async fn a_silent_server_meets_the_deadline() {
    let ((_listener, address), client) = (listen().await, Client { deadline: Duration::from_millis(50), ..client() });
    assert_fails(client.get(&request("http://idp.auth.svc/", address)).await, "no complete answer");
}

#[tokio::test]
async fn an_address_is_judged_after_the_name_is_resolved() {
    let (listener, address) = listen().await;
    let named =
        Request { server: Server::Outside("localhost".into(), address.port()), ..request("https://a/", address) };
    assert_fails(Client { may_dial: egress::is_routable, ..client() }.get(&named).await, "leads only to");
    let api_server = vec![(address.ip(), Some(address.port()))];
    assert_fails(client().get(&Request { api_server, ..request("http://a/", address) }).await, "leads only to");
    assert!(listener.into_std().unwrap().accept().is_err(), "nothing has connected");
}

#[tokio::test]
async fn a_server_must_prove_the_urls_host_from_a_trusted_authority() {
    for version in [&rustls::version::TLS12, &rustls::version::TLS13] {
        let ((listener, address), (acceptor, authority)) = (listen().await, tls_server("idp.auth.svc", version));
        let get = async |url: &str, authorities: Option<&str>| {
            let serve = async {
                if let Ok(mut stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
                    answer(&mut stream, OK).await;
                }
            };
            let (client, request) =
                (client(), Request { authorities: authorities.map(Into::into), ..request(url, address) });
            tokio::join!(serve, client.get(&request)).1
        };
        assert_eq!(get("https://idp.auth.svc", Some(&authority)).await.unwrap(), "keys");
        assert_fails(get("https://other.auth.svc", Some(&authority)).await, "not valid for name");
        assert_fails(get("https://idp.auth.svc", None).await, "no trusted authority");
    }
}

#[tokio::test]
async fn only_an_outside_name_goes_through_the_proxy() {
    let ((proxy, address), (acceptor, authority)) = (listen().await, tls_server("idp.test", &rustls::version::TLS13));
    let client = Client { proxies: Matcher::builder().all(format!("http://{address}")).build(), ..client() };
    let serve = async {
        let mut stream = proxy.accept().await.unwrap().0;
        let head = answer(&mut stream, "HTTP/1.1 200 OK\r\n\r\n").await;
        answer(&mut acceptor.accept(stream).await.unwrap(), OK).await;
        head
    };
    let (server, authorities) = (Server::Outside("idp.test".into(), 443), Some(authority));
    let outside = Request { server, authorities, ..request("https://idp.test/", address) };
    let (head, body) = tokio::join!(serve, client.get(&outside));
    assert!(head.starts_with("CONNECT idp.test:443 ") && body.unwrap() == "keys", "{head}");

    let (pod, address) = listen().await;
    let inside = request("http://idp.auth.svc/", address);
    let (_, body) = tokio::join!(async { answer(&mut pod.accept().await.unwrap().0, OK).await }, client.get(&inside));
    assert_eq!(body.unwrap(), "keys");
}
