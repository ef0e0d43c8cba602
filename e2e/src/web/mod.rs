//! HTTP clients on top of a [`Probe`], which opens all their sockets.

mod browser;
mod http1;
mod http2;
mod load;
mod tls;

use std::collections::BTreeMap;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result, ensure};
use http::header::{HeaderMap, HeaderValue, SET_COOKIE};
use http::response::Parts;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

pub use self::browser::{Browser, Page};
use self::http1::Http1;
pub use self::http1::Tunnel;
pub use self::http2::GrpcStream;
use self::http2::Http2;
pub use self::load::{HttpLoad, HttpLoadReport};
use self::tls::Tls;
use crate::api::runtime;
use crate::connection::ANSWER_TIMEOUT;
use crate::{Authority, Certificate, PATIENCE, Probe};

/// An HTTP response.
#[derive(Clone, Debug)]
pub struct Response {
    /// The status code.
    pub status: u16,
    /// The headers, by lower-case name. The last of a name wins.
    pub headers: BTreeMap<String, String>,
    /// The value of each `Set-Cookie` header.
    pub cookies: Vec<String>,
    /// The body.
    pub body: String,
}

impl Response {
    fn new(head: &Parts, body: String) -> Self {
        let cookies = head.headers.get_all(SET_COOKIE).iter().map(text).collect();
        Self { status: head.status.as_u16(), headers: by_name(&head.headers), cookies, body }
    }

    /// The JSON of a 200 answer, as [`port::HTTP`](crate::port::HTTP) gives.
    pub fn echo(&self) -> Result<Value> {
        ensure!(self.status == 200, "the answer is {self:?}");
        serde_json::from_str(&self.body).with_context(|| format!("the answer is {self:?}"))
    }
}

/// A request that lacks only its path, and the way to send it. See [`Probe::web`].
#[derive(Clone, Debug)]
pub struct Web {
    probe: Probe,
    request: Request,
    tls: Tls,
    http2: bool,
}

#[derive(Clone, Debug)]
struct Request {
    method: String,
    host: String,
    headers: Vec<(String, String)>,
    body: String,
}

impl Web {
    pub(crate) fn new(probe: Probe, host: &str) -> Self {
        let request = Request { method: "GET".into(), host: host.into(), headers: Vec::new(), body: String::new() };
        Self { probe, request, tls: Tls::for_host(host), http2: false }
    }

    /// Uses another method than GET.
    pub fn method(mut self, method: &str) -> Self {
        self.request.method = method.into();
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.request.headers.push((name.into(), value.into()));
        self
    }

    /// Sends a body.
    pub fn body(mut self, body: &str) -> Self {
        self.request.body = body.into();
        self
    }

    /// Uses TLS, and trusts this authority. Call it again to trust a further one.
    pub fn tls(mut self, authority: &Authority) -> Self {
        self.tls.roots.push(authority.der().clone());
        self
    }

    /// Uses TLS, and trusts the root certificate in this PEM text.
    pub fn trusting(mut self, root: &str) -> Self {
        self.tls.roots.push(CertificateDer::from_pem_slice(root.as_bytes()).expect("the text has a certificate"));
        self
    }

    /// Asks for and verifies another name than the host. For an IP address, no SNI is sent.
    pub fn sni(mut self, name: &str) -> Self {
        self.tls.name = name.into();
        self
    }

    /// Presents a certificate if the server asks for one.
    pub fn client_certificate(mut self, certificate: &Certificate) -> Self {
        self.tls.identity = Some(certificate.clone());
        self
    }

    /// Speaks HTTP/2: by ALPN with TLS, and by prior knowledge without.
    pub fn http2(self) -> Self {
        Self { http2: true, ..self }
    }

    /// Makes the request on a new connection.
    pub fn send(&self, path: &str) -> Result<Response> {
        let response = self.open(self.probe.timeout).and_then(|mut connection| connection.send(path));
        response.with_context(|| format!("HTTP to {} at {}", self.request.host, self.probe.target))
    }

    /// Makes the request, and returns the echo image's description of it.
    pub fn echo(&self, path: &str) -> Result<Value> {
        self.send(path)?.echo()
    }

    /// Makes the request, and fails unless the answer has this status.
    pub fn expect(&self, path: &str, status: u16) -> Result<Response> {
        let response = self.send(path)?;
        ensure!(response.status == status, "wanted {status} from {}{path}, and got {response:?}", self.request.host);
        Ok(response)
    }

    /// The verified certificate that a new connection gets, in DER.
    pub fn peer_certificate(&self) -> Result<Vec<u8>> {
        self.open(self.probe.timeout)?.certificate.context("the connection has no TLS")
    }

    /// Opens a connection to keep.
    pub fn connect(&self) -> Result<HttpConnection> {
        self.open(self.patience())
    }

    /// Makes the request in the background, for an answer that the echo image holds back.
    pub fn begin(&self, path: &str) -> Pending {
        let (web, path) = (self.clone(), path.to_owned());
        Pending(thread::spawn(move || web.open(PATIENCE)?.send(&path)))
    }

    /// Makes a WebSocket handshake over HTTP/1.1.
    pub fn upgrade(&self, path: &str) -> Result<Tunnel> {
        self.open_http1(self.patience())?.0.upgrade(&self.request, path)
    }

    /// Starts a bidirectional gRPC call.
    pub fn grpc(&self, path: &str) -> Result<GrpcStream> {
        self.open_http2(self.patience())?.0.grpc(&self.request, path)
    }

    /// Starts repeating the request, and returns after the first round.
    #[track_caller]
    pub fn load(&self, path: &str) -> HttpLoad {
        HttpLoad::start(Self { probe: self.probe.timeout(self.patience()), ..self.clone() }, path.into())
    }

    fn patience(&self) -> Duration {
        self.probe.timeout.max(ANSWER_TIMEOUT)
    }

    fn open(&self, timeout: Duration) -> Result<HttpConnection> {
        let (protocol, certificate) = if self.http2 {
            self.open_http2(timeout).map(|(client, peer)| (Protocol::Http2(client), peer))?
        } else {
            self.open_http1(timeout).map(|(client, peer)| (Protocol::Http1(client), peer))?
        };
        Ok(HttpConnection { protocol, certificate, request: self.request.clone() })
    }

    /// Opens a connection, and also returns the server's certificate.
    fn open_http1(&self, timeout: Duration) -> Result<(Http1, Option<Vec<u8>>)> {
        let (stream, certificate) = within(timeout, self.tls.wrap(self.probe.connect()?, "http/1.1"))?;
        Ok((Http1 { stream, timeout }, certificate))
    }

    /// Opens a connection, and also returns the server's certificate.
    fn open_http2(&self, timeout: Duration) -> Result<(Http2, Option<Vec<u8>>)> {
        let (stream, certificate) = within(timeout, self.tls.wrap(self.probe.connect()?, "h2"))?;
        Ok((Http2::over(stream, if certificate.is_some() { "https" } else { "http" }, timeout)?, certificate))
    }
}

/// One connection for many requests. It never reconnects, so an answer shows that it stayed open.
pub struct HttpConnection {
    protocol: Protocol,
    certificate: Option<Vec<u8>>,
    request: Request,
}

enum Protocol {
    Http1(Http1),
    Http2(Http2),
}

impl HttpConnection {
    /// Makes the request.
    pub fn send(&mut self, path: &str) -> Result<Response> {
        match &mut self.protocol {
            Protocol::Http1(client) => client.send(&self.request, path),
            Protocol::Http2(client) => client.send(&self.request, path),
        }
    }

    /// Makes the request, and returns the echo image's description of it.
    pub fn echo(&mut self, path: &str) -> Result<Value> {
        self.send(path)?.echo()
    }

    /// The server's certificate, in DER.
    pub fn peer_certificate(&self) -> Option<&[u8]> {
        self.certificate.as_deref()
    }
}

/// A request whose answer may not have come yet.
pub struct Pending(JoinHandle<Result<Response>>);

impl Pending {
    /// Waits for the answer.
    pub fn finish(self) -> Result<Response> {
        self.0.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    }
}

fn within<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime().block_on(async { tokio::time::timeout(timeout, work).await.context("no answer in time")? })
}

fn by_name(headers: &HeaderMap) -> BTreeMap<String, String> {
    headers.iter().map(|(name, value)| (name.to_string(), text(value))).collect()
}

fn text(value: &HeaderValue) -> String {
    String::from_utf8_lossy(value.as_bytes()).into()
}
