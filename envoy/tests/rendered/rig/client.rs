//! HTTP/1.1 requests over loopback, each written as one line.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

pub use fairlead_http1::Io;
use http::HeaderMap;
use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use tokio::io::BufReader;
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::DEADLINE;
use super::peers::V4;

/// The longest path that hyper sends.
const LONGEST_URI: usize = 65_534;

pub struct Client {
    pub stream: BufReader<Box<dyn Io>>,
    /// The server's.
    pub certificate: Option<CertificateDer<'static>>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    headers: HeaderMap,
    pub body: String,
}

impl Client {
    pub async fn plain(port: u16) -> Self {
        Self::from(V4, port).await
    }

    pub async fn from(address: IpAddr, port: u16) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((address, 0).into()).unwrap();
        Self { stream: BufReader::new(Box::new(socket.connect((V4, port).into()).await.unwrap())), certificate: None }
    }

    /// None if the handshake fails.
    pub async fn tls(port: u16, name: &str, config: ClientConfig) -> Option<Self> {
        let stream = TcpStream::connect((V4, port)).await.unwrap();
        let handshake = TlsConnector::from(Arc::new(config)).connect(name.to_owned().try_into().unwrap(), stream);
        let stream = timeout(DEADLINE, handshake).await.unwrap().ok()?;
        let certificate = Some(stream.get_ref().1.peer_certificates()?[0].clone());
        Some(Self { stream: BufReader::new(Box::new(stream)), certificate })
    }

    /// Sends a request such as `GET a.test/path|name: value|name: value`, in which the method may be left out. None if
    /// the connection closes.
    pub async fn ask(&mut self, request: &str) -> Option<Answer> {
        let mut parts = request.split('|');
        let first = parts.next().unwrap();
        let (method, url) = first.split_once(' ').unwrap_or(("GET", first));
        let (host, path) = url.split_at(url.find('/').unwrap());
        let response = if path.len() <= LONGEST_URI {
            let headers = parts.map(|header| header.split_once(": ").unwrap());
            fairlead_http1::send(&mut self.stream, fairlead_http1::request(method, host, path, headers, ""), DEADLINE)
                .await
        } else {
            let headers: String = parts.map(|header| format!("{header}\r\n")).collect();
            let text = format!("{method} {path} HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n");
            fairlead_http1::send_raw(&mut self.stream, &text, DEADLINE).await
        };
        let (head, body) = unless_closed(response)?.into_parts();
        Some(Answer { status: head.status.as_u16(), headers: head.headers, body })
    }

    /// Whether the other end of a WebSocket or stream still echoes.
    pub async fn echoes(&mut self) -> bool {
        let line = fairlead_http1::exchange_line(&mut self.stream, "ping\n", DEADLINE).await;
        unless_closed(line).is_some_and(|line| line == "ping\n")
    }
}

/// None if the connection has closed. Silence must not pass for that, so a timeout panics.
fn unless_closed<T>(outcome: io::Result<T>) -> Option<T> {
    outcome.inspect_err(|error| assert_ne!(error.kind(), io::ErrorKind::TimedOut)).ok()
}

/// One request on a new connection.
pub async fn ask(port: u16, request: &str) -> Answer {
    Client::plain(port).await.ask(request).await.unwrap_or_else(|| panic!("no answer to {request}"))
}

impl Answer {
    /// The backend's name, or else the status.
    pub fn outcome(&self) -> String {
        if self.status == 200 { self.header("backend") } else { self.status.to_string() }
    }

    /// The values of a response header, joined by commas.
    pub fn header(&self, name: &str) -> String {
        let values = self.headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
        values.collect::<Vec<_>>().join(",")
    }

    /// A header as the backend got it.
    pub fn sent(&self, name: &str) -> String {
        field(&self.body, name)
    }

    /// The path as the backend got it.
    pub fn path(&self) -> &str {
        self.body.split(' ').nth(1).unwrap_or_default()
    }
}

/// The values of a header, joined by commas.
pub fn field(head: &str, name: &str) -> String {
    let values =
        head.lines().filter_map(|line| line.split_once(": ")).filter(|(key, _)| key.eq_ignore_ascii_case(name));
    values.map(|(_, value)| value).collect::<Vec<_>>().join(",")
}
