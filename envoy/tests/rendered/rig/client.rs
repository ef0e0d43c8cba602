//! An HTTP/1.1 client that sends exactly what a test says, over loopback.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::DEADLINE;
use super::peers::V4;

pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub struct Client {
    pub stream: BufReader<Box<dyn Io>>,
    /// The server's.
    pub certificate: Option<CertificateDer<'static>>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    head: String,
    body: String,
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
        let headers: String = parts.map(|header| format!("{header}\r\n")).collect();
        self.stream
            .write_all(format!("{method} {path} HTTP/1.1\r\nhost: {host}\r\n{headers}\r\n").as_bytes())
            .await
            .ok()?;
        timeout(DEADLINE, self.answer()).await.unwrap()
    }

    async fn answer(&mut self) -> Option<Answer> {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            self.stream.read_line(&mut head).await.ok().filter(|size| *size > 0)?;
        }
        let mut body = vec![0; field(&head, "content-length").parse().unwrap_or(0)];
        self.stream.read_exact(&mut body).await.ok()?;
        Some(Answer { status: head[9..12].parse().unwrap(), head, body: String::from_utf8(body).unwrap() })
    }

    /// Whether the other end of a WebSocket or stream still echoes.
    pub async fn echoes(&mut self) -> bool {
        let mut line = String::new();
        self.stream.write_all(b"ping\n").await.is_ok()
            && timeout(DEADLINE, self.stream.read_line(&mut line)).await.unwrap().is_ok()
            && line == "ping\n"
    }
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

    pub fn header(&self, name: &str) -> String {
        field(&self.head, name)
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
    let values = head.lines().filter_map(|line| line.split_once(": ")).filter(|(key, _)| *key == name);
    values.map(|(_, value)| value).collect::<Vec<_>>().join(",")
}
