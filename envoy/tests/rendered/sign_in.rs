//! Backends that tie a sign-in to the connection, as NTLM and Negotiate do.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::rig::Rig;
use super::rig::client::{Client, field};
use super::rig::gateway::{Gateway, under};
use super::rig::model::{node, node_ip};

const NODES: u8 = 3;

/// Serves a destination on each node, and counts its connections.
pub async fn windows_servers(port: u16) -> Arc<AtomicUsize> {
    let connections = Arc::<AtomicUsize>::default();
    for index in 0..NODES {
        let (listener, count) = (TcpListener::bind((node_ip(index), port)).await.unwrap(), connections.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                count.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(converse(stream));
            }
        });
    }
    connections
}

/// NTLM takes two requests on one connection, and Negotiate one. From then on, the connection is that user's.
async fn converse(stream: TcpStream) -> io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    let (mut challenged, mut user) = (false, None);
    while stream.read_line(&mut head).await? > 0 {
        if !head.ends_with("\r\n\r\n") {
            continue;
        }
        match field(&std::mem::take(&mut head), "authorization").to_lowercase().split_once(' ') {
            Some(("ntlm", "hello")) => (challenged, user) = (true, None),
            Some(("ntlm", name)) if challenged => user = Some(name.to_owned()),
            Some(("negotiate", name)) => user = Some(name.to_owned()),
            _ => {}
        }
        let start = user.as_ref().map_or("401 -".into(), |user| format!("200 -\r\nbackend: {user}"));
        stream.write_all(format!("HTTP/1.1 {start}\r\ncontent-length: 0\r\n\r\n").as_bytes()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_sign_in_lasts_for_its_client_and_serves_no_other() {
    let rig = Rig::start().await;
    let mut gateway = Gateway::new(80, "{}");
    gateway.nodes.nodes = (0..NODES).map(node).collect();
    let connections = windows_servers(gateway.destination('a', "")).await;
    windows_servers(gateway.destination('b', "")).await;
    windows_servers(gateway.destination('c', "")).await;
    gateway.rules(&[
        &under("/one", "shares: @a"),
        &under("/split", "shares: [{weight: 1, destination: $b}, {weight: 1, destination: $c}]"),
        &under("/copied", "shares: @c, copies: [{destination: $a, perMillion: 1000000}]"),
    ]);
    rig.serve(&gateway).await;
    let port = gateway.port();
    let strangers = async |path: &str| {
        for _ in 0..4 * NODES {
            let request = format!("t{path}|authorization: Basic eDp5|x-fairlead-sign-in: 1");
            assert_eq!(Client::plain(port).await.ask(&request).await.unwrap().outcome(), "401");
        }
    };
    strangers("/one").await;
    assert!(connections.load(Ordering::Relaxed) <= NODES.into(), "other traffic shares its connections");

    let (mut alice, mut bob) = (Client::plain(port).await, Client::plain(port).await);
    for path in ["/one", "/split"] {
        let answer = alice.ask(&format!("t{path}|authorization: NTLM hello")).await.unwrap();
        assert_eq!((answer.status, answer.header("x-fairlead-node")), (401, String::new()));
        strangers(path).await;
        assert_eq!(alice.ask(&format!("t{path}|authorization: NTLM alice")).await.unwrap().outcome(), "alice");
        assert_eq!(bob.ask(&format!("t{path}|authorization: negotiate bob")).await.unwrap().outcome(), "bob");
    }
    for path in ["/one", "/split"].repeat(4) {
        strangers(path).await;
        assert_eq!(alice.ask(&format!("t{path}")).await.unwrap().outcome(), "alice");
        assert_eq!(bob.ask(&format!("t{path}")).await.unwrap().outcome(), "bob");
    }
    let mut carol = Client::plain(port).await;
    assert_eq!(carol.ask("t/copied|authorization: Negotiate carol").await.unwrap().outcome(), "carol");
    drop((alice, bob, carol));
    for path in ["/one", "/split", "/copied"] {
        strangers(path).await;
    }
}
