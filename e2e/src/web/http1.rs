//! HTTP/1.1, and WebSocket upgrades.

use std::time::Duration;

use anyhow::{Result, ensure};
use fairlead_http1::Io;

use super::{Request, Response};
use crate::api::runtime;

const WEBSOCKET_HEADERS: [(&str, &str); 4] = [
    ("Connection", "Upgrade"),
    ("Upgrade", "websocket"),
    ("Sec-WebSocket-Version", "13"),
    ("Sec-WebSocket-Key", "c2l4dGVlbiBieXRlcyBvaw=="),
];

pub(super) struct Http1 {
    pub stream: Box<dyn Io>,
    pub timeout: Duration,
}

impl Http1 {
    pub fn send(&mut self, request: &Request, path: &str) -> Result<Response> {
        let Request { method, host, headers, body } = request;
        let headers = headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let request = fairlead_http1::request(method, host, path, headers, body);
        let (head, body) =
            runtime().block_on(fairlead_http1::send(&mut self.stream, request, self.timeout))?.into_parts();
        Ok(Response::new(&head, body))
    }

    pub fn upgrade(mut self, request: &Request, path: &str) -> Result<Tunnel> {
        let mut request = request.clone();
        request.headers.extend(WEBSOCKET_HEADERS.map(|(name, value)| (name.into(), value.into())));
        let response = self.send(&request, path)?;
        ensure!(response.status == 101, "the upgrade was answered with {response:?}");
        Ok(Tunnel(self))
    }
}

/// An upgraded connection. It carries plain lines, since a proxy does not look at WebSocket frames.
pub struct Tunnel(Http1);

impl Tunnel {
    /// Sends a line, and returns the line that comes back.
    pub fn exchange(&mut self, line: &str) -> Result<String> {
        let (Http1 { stream, timeout }, line) = (&mut self.0, format!("{line}\r\n"));
        Ok(runtime().block_on(fairlead_http1::exchange_line(stream, &line, *timeout))?.trim_end_matches("\r\n").into())
    }
}
