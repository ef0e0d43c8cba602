//! A connector's checks of passwords, through a tunnel in memory.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::OWN_NAMESPACE;
use fairlead_proto::tunnel::passwords::{CLIENT_HEADER, PORT, SERVICE};
use fairlead_runtime::{Event, Key, Revision};
use futures::future::join_all;
use futures::poll;
use h2::client::SendRequest;
use http::{HeaderMap, Request};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use tokio::io::AsyncReadExt;
use tokio::task::unconstrained;

use super::checker::{REMEMBERED_DENIALS, Verdict, WAITING};
use super::credentials::Credentials;
use crate::connector::{Connector, Settings};
use crate::messages::Open;
use crate::mux::{Budget, Limits, Session, Side};
use crate::pipe;

const VECTORS: &str = include_str!("vectors.htpasswd");
const PASSWORD: &str = "pässword: 1";

fn hash_of(user: &str) -> &'static str {
    VECTORS.lines().find_map(|line| line.strip_prefix(user)?.strip_prefix(':')).unwrap()
}

/// A file whose users `ann` and `bob` have a hash that is cheap to check.
fn cheap() -> String {
    format!("ann:{0}\nbob:{0}\n", hash_of("sha1"))
}

fn connector(files: &[(&str, &str)]) -> Arc<Connector> {
    let connector = Connector::new(Settings {
        limits: Limits::default(),
        external_names: Vec::new(),
        may_dial: |_| false,
        import_addresses: Vec::new(),
        handover: Duration::ZERO,
        drain: Duration::ZERO,
    });
    put(&connector, files);
    connector
}

fn put(connector: &Connector, files: &[(&str, &str)]) {
    let data = files.iter().map(|(name, text)| (name.to_string(), ByteString(text.as_bytes().into())));
    let secret = Secret { data: Some(data.collect()), ..Secret::default() };
    let event = Event::Put(Key::new("own", "passwords"), Revision::default(), secret);
    connector.password_files.send_modify(|files| files.apply(event));
}

async fn check(connector: &Connector, [file, client, user]: [&str; 3], password: impl Into<String>) -> Verdict {
    let credentials = Credentials { user: user.into(), password: password.into().into(), client: client.into() };
    connector.checker.check(connector.password_files.subscribe(), file, Some(&credentials)).await
}

/// The relay's end of a tunnel to `connector`.
fn tunnel(connector: &Arc<Connector>) -> Session {
    let (near, far) = tokio::io::duplex(1 << 16);
    let (relay, connector) = (Session::new(Side::Listener, Budget::new(Limits::default())), connector.clone());
    tokio::spawn(relay.clone().run(near, |_, _| {}));
    let session = Session::new(Side::Dialer, connector.budget.clone());
    tokio::spawn(session.run(far, move |open, stream| drop(tokio::spawn(connector.clone().forward(open, stream)))));
    relay
}

fn open() -> Open {
    Open { namespace: OWN_NAMESPACE.into(), service: SERVICE.into(), port: PORT.into(), ..Open::default() }
}

async fn client(connector: &Arc<Connector>) -> (SendRequest<Bytes>, tokio::task::JoinHandle<Result<(), h2::Error>>) {
    let stream = tunnel(connector).open(&open()).await.unwrap();
    let (client, connection) = h2::client::handshake(pipe::into_io(stream)).await.unwrap();
    (client, tokio::spawn(connection))
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", STANDARD.encode(format!("{user}:{password}")))
}

async fn ask(client: &SendRequest<Bytes>, file: &str, authorization: &str) -> u16 {
    let request = Request::get(format!("http://passwords/{file}")).header("authorization", authorization);
    let (response, _) = client.clone().ready().await.unwrap().send_request(request.body(()).unwrap(), true).unwrap();
    response.await.unwrap().status().as_u16()
}

#[tokio::test]
async fn each_hash_that_htpasswd_and_openssl_write_admits_only_its_password() {
    let bcrypt = hash_of("bcrypt");
    let text = format!("{VECTORS}2a:{}\n2b:{}\n", bcrypt.replace("$2y$", "$2a$"), bcrypt.replace("$2y$", "$2b$"));
    let connector = connector(&[("shop", &text)]);
    for (user, _) in text.lines().skip(1).filter_map(|line| line.split_once(':')) {
        let right = if user == "long" { "x".repeat(255) } else { PASSWORD.into() };
        assert_eq!(check(&connector, ["shop", "", user], &right).await, Verdict::Accepted, "{user}");
        for wrong in [&right[1..], "", hash_of("apr1")] {
            assert_eq!(check(&connector, ["shop", "", user], wrong).await, Verdict::Denied, "{user}");
        }
    }
}

#[tokio::test]
async fn a_stream_gets_the_answers_of_the_protocol() {
    let connector = connector(&[("shop", &cheap()), ("empty", "")]);
    let (client, _) = client(&connector).await;
    let right = basic("ann", PASSWORD);
    for accepted in [&right, &right.replace("Basic ", "bASIC  "), right.trim_end_matches('=')] {
        assert_eq!(ask(&client, "shop", accepted).await, 200, "{accepted}");
    }
    let (wrong, unknown, bearer) = (basic("ann", "x"), basic("eve", PASSWORD), right.replace("Basic", "Bearer"));
    for denied in [&wrong, &unknown, &bearer, "", "Basic", "Basic !", "Basic YW5u"] {
        assert_eq!(ask(&client, "shop", denied).await, 401, "{denied}");
    }
    assert_eq!(ask(&client, "empty", &right).await, 401);
    assert_eq!(ask(&client, "wiki", &right).await, 503);
    assert_eq!(connector.checker.outcomes().map(|(_, count)| count).collect::<Vec<_>>(), [3, 8, 0, 1]);
}

#[tokio::test]
async fn an_importer_udp_and_another_port_are_refused() {
    let tunnel = tunnel(&connector(&[]));
    for open in [Open { importer: "west".into(), ..open() }, Open { udp: true, ..open() }, Open { port: 81, ..open() }]
    {
        assert_eq!(tunnel.open(&open).await.err(), Some(Outcome::NotPublished));
    }
}

#[tokio::test]
async fn a_health_check_is_accepted_and_its_stream_ends() {
    let stream = tunnel(&connector(&[])).open(&open()).await.unwrap();
    stream.finish().unwrap();
    pipe::into_io(stream).read_to_end(&mut Vec::new()).await.unwrap();
}

#[tokio::test]
async fn a_stopping_connector_sends_envoy_away() {
    let connector = connector(&[("shop", &cheap())]);
    let (client, connection) = client(&connector).await;
    assert_eq!(ask(&client, "shop", &basic("ann", PASSWORD)).await, 200);
    connector.stopping.cancel();
    connection.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_check_waits_for_a_file_that_is_on_its_way() {
    let connector = connector(&[]);
    let mut waiting = Box::pin(check(&connector, ["shop", "", "ann"], PASSWORD));
    assert!(poll!(&mut waiting).is_pending());
    put(&connector, &[("shop", &cheap())]);
    assert_eq!(waiting.await, Verdict::Accepted);
}

#[tokio::test]
async fn a_password_is_hashed_once_until_its_own_line_changes() {
    let (connector, ann) = (connector(&[("shop", &cheap())]), ["shop", "", "ann"]);
    let at_once = join_all((0..2 * WAITING).map(|_| check(&connector, ann, PASSWORD))).await;
    assert!(at_once.iter().all(|verdict| *verdict == Verdict::Accepted));
    put(&connector, &[("shop", &format!("ann:{}", hash_of("sha1")))]);
    assert_eq!((check(&connector, ann, PASSWORD).await, connector.checker.hashes()), (Verdict::Accepted, 1));

    let new = "x".repeat(255);
    for _ in 0..2 {
        assert_eq!((check(&connector, ann, &new).await, connector.checker.hashes()), (Verdict::Denied, 2));
    }
    put(&connector, &[("shop", &format!("ann:{}", hash_of("long")))]);
    assert_eq!(check(&connector, ann, PASSWORD).await, Verdict::Denied);
    assert_eq!(check(&connector, ann, new).await, Verdict::Accepted);
}

#[tokio::test]
async fn a_user_who_is_removed_while_the_check_waits_is_denied() {
    let connector = connector(&[("shop", &cheap())]);
    let mut waiting = Box::pin(check(&connector, ["shop", "", "ann"], PASSWORD));
    assert!(poll!(&mut waiting).is_pending());
    put(&connector, &[("shop", &format!("bob:{}", hash_of("sha1")))]);
    assert_eq!(waiting.await, Verdict::Denied);
}

#[tokio::test]
async fn a_flood_beyond_the_bound_is_refused_and_others_get_their_turn() {
    for other in [["wiki", "a", "ann"], ["shop", "b", "ann"], ["shop", "a", "bob"]] {
        let connector = connector(&[("shop", &cheap()), ("wiki", &cheap())]);
        let mut flood: Vec<_> =
            (0..WAITING + 10).map(|n| Box::pin(check(&connector, ["shop", "a", "ann"], n.to_string()))).collect();
        let mut busy = 0;
        for wrong in &mut flood {
            busy += usize::from(poll!(unconstrained(wrong)) == Verdict::Busy.into());
        }
        assert_eq!(busy, 10);
        assert_eq!(unconstrained(check(&connector, other, PASSWORD)).await, Verdict::Accepted);
    }
}

#[tokio::test]
async fn a_check_that_nobody_waits_for_is_not_hashed() {
    let connector = connector(&[("shop", &cheap())]);
    for n in 0..10 {
        assert!(poll!(Box::pin(check(&connector, ["shop", "", "ann"], n.to_string()))).is_pending());
    }
    assert_eq!(check(&connector, ["shop", "", "ann"], PASSWORD).await, Verdict::Accepted);
    assert_eq!(connector.checker.hashes(), 1);
}

#[tokio::test]
async fn wrong_passwords_push_out_each_other_and_no_right_one() {
    let (connector, ann) = (connector(&[("shop", &cheap())]), ["shop", "", "ann"]);
    check(&connector, ann, PASSWORD).await;
    for n in 0..=2 * REMEMBERED_DENIALS {
        check(&connector, ann, n.to_string()).await;
    }
    let hashes = connector.checker.hashes();
    assert_eq!((check(&connector, ann, PASSWORD).await, connector.checker.hashes()), (Verdict::Accepted, hashes));
    assert_eq!((check(&connector, ann, "0").await, connector.checker.hashes()), (Verdict::Denied, hashes + 1));
}

#[tokio::test]
async fn nothing_above_the_limits_on_cost_is_hashed() {
    let (bcrypt, rounds) =
        (hash_of("bcrypt").replace("$04$", "$31$"), hash_of("rounds").replace("=1000", "=999999999"));
    let connector = connector(&[("dear", &format!("ann:{bcrypt}\nbob:{rounds}")), ("shop", VECTORS)]);
    let (client, _) = client(&connector).await;
    for (file, user, password) in
        [("dear", "ann", PASSWORD), ("dear", "bob", PASSWORD), ("shop", "sha512", &"x".repeat(257))]
    {
        assert_eq!(ask(&client, file, &basic(user, password)).await, 401);
    }
    assert_eq!(connector.checker.hashes(), 0);
}

#[test]
fn the_addresses_of_one_ipv6_network_are_one_client() {
    let client = |address: &str| {
        let mut headers = HeaderMap::new();
        headers.insert("authorization", basic("ann", "x").parse().unwrap());
        headers.insert(CLIENT_HEADER, address.parse().unwrap());
        Credentials::read(&headers).unwrap().client
    };
    assert_eq!(client("2001:db8::1"), client("2001:db8::ffff:2"));
    assert_ne!(client("2001:db8::1"), client("2001:db8:0:1::1"));
    assert_ne!(client("::ffff:192.0.2.1"), client("::ffff:192.0.2.2"));
}

#[test]
fn the_files_go_with_the_secret_even_if_its_deletion_was_missed() {
    let connector = connector(&[("shop", &cheap())]);
    let apply = |event| {
        connector.password_files.send_modify(|files| files.apply(event));
        let files = connector.password_files.borrow();
        (files.is_listed(), files.count())
    };
    assert_eq!(apply(Event::Listing("own".into())), (false, 1));
    assert_eq!(apply(Event::Listed("own".into())), (true, 0));
}
