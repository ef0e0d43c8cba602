//! HTTP servers in place of nodes.
//!
//! An answer names its backend in the header `backend`, and its body is the request's head. A path that holds `hang` is
//! never answered, and one that ends in `fail=N` gets 500 the first N times, or a closed connection if it holds
//! `drop`. One that ends in `kib=N` gets N more headers of 1 KiB each.
//!
//! A request tells the backend `web` what to answer with the headers `web-status: 401` and `web-header: NAME: VALUE`.
//! With `web-kib: N`, the body has N KiB more.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;

use super::client::{Io, field};

/// The heads of the requests that a backend has had.
pub type Seen = Arc<Mutex<Vec<String>>>;

/// Serves HTTP/1.1, and echoes after any upgrade whose path does not hold `decline`.
pub async fn http1(name: &str, address: impl Into<SocketAddr>, tls: Option<ServerConfig>) -> Seen {
    let listener = TcpListener::bind(address.into()).await.unwrap();
    let (name, seen, tls) = (name.to_owned(), Seen::default(), tls.map(|config| TlsAcceptor::from(Arc::new(config))));
    let shared = seen.clone();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (name, seen, tls) = (name.clone(), shared.clone(), tls.clone());
            tokio::spawn(async move {
                match tls {
                    Some(tls) => answer(&name, tls.accept(stream).await?, &seen).await,
                    None => answer(&name, stream, &seen).await,
                }
            });
        }
    });
    seen
}

/// Serves HTTP/1.1 until the result is dropped. Then its connections close and new ones are refused.
pub async fn mortal(name: &'static str, address: impl Into<SocketAddr>) -> JoinSet<()> {
    let listener = TcpListener::bind(address.into()).await.unwrap();
    let mut server = JoinSet::new();
    server.spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(async move { answer(name, stream, &Seen::default()).await });
        }
    });
    server
}

async fn answer(name: &str, stream: impl Io, seen: &Seen) -> io::Result<()> {
    let (mut stream, mut lines) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut lines).await? > 0 {
        if !lines.ends_with("\r\n\r\n") {
            continue;
        }
        let head = std::mem::take(&mut lines);
        let path = head.split(' ').nth(1).unwrap_or_default();
        let earlier =
            seen.lock().iter().filter(|other| path.contains("fail=") && other.split(' ').nth(1) == Some(path)).count();
        seen.lock().push(head.clone());
        if path.contains("hang") {
            return stream.read_u8().await.map(drop);
        }
        let upgrade = field(&head, "upgrade");
        if !upgrade.is_empty() && !path.contains("decline") {
            stream
                .write_all(format!("HTTP/1.1 101 -\r\nconnection: upgrade\r\nupgrade: {upgrade}\r\n\r\n").as_bytes())
                .await?;
            let (mut reader, mut writer) = tokio::io::split(stream);
            return tokio::io::copy(&mut reader, &mut writer).await.map(drop);
        }
        let failures = path.rsplit_once("fail=").map_or(0, |(_, count)| count.parse().unwrap());
        if earlier < failures && path.contains("drop") {
            return Ok(());
        }
        let kib = path.rsplit_once("kib=").map_or(0, |(_, size)| size.parse().unwrap());
        let large = format!("large: {}\r\n", "x".repeat(1_014)).repeat(kib);
        let status =
            field(&head, &format!("{name}-status")).parse().unwrap_or(if earlier < failures { 500 } else { 200 });
        let asked = head.lines().filter_map(|line| line.strip_prefix(&format!("{name}-header: ")));
        let asked: String = asked.map(|header| format!("{header}\r\n")).collect();
        let body = head.clone() + &"x".repeat(field(&head, &format!("{name}-kib")).parse().unwrap_or(0) << 10);
        let response = format!(
            "HTTP/1.1 {status} -\r\nbackend: {name}\r\nx-own: 1\r\n{asked}{large}content-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(response.as_bytes()).await?;
    }
    Ok(())
}

/// Serves HTTP/2 without TLS as a gRPC stream does: it echoes each frame at once, and ends with trailers.
pub async fn http2(address: impl Into<SocketAddr>) {
    let listener = TcpListener::bind(address.into()).await.unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut connection = h2::server::handshake(stream).await?;
                while let Some((request, mut respond)) = connection.accept().await.transpose()? {
                    tokio::spawn(async move {
                        let response =
                            http::Response::builder().header("scheme", &request.headers()["x-forwarded-proto"]);
                        let mut out = respond.send_response(response.body(()).unwrap(), false)?;
                        let mut body = request.into_body();
                        while let Some(frame) = body.data().await {
                            out.send_data(frame?, false)?;
                        }
                        out.send_trailers(
                            [(http::HeaderName::from_static("grpc-status"), 0.into())].into_iter().collect(),
                        )
                    });
                }
                Ok::<_, h2::Error>(())
            });
        }
    });
}
