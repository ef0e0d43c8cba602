//! HTTP/1.1, written by hand so that a test's path and headers reach the wire unchanged.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustls::{ClientConnection, StreamOwned};

use super::tls::{Tls, peer_certificate};
use super::{Request, Response};
use crate::Probe;

const WEBSOCKET_HEADERS: [(&str, &str); 4] = [
    ("Connection", "Upgrade"),
    ("Upgrade", "websocket"),
    ("Sec-WebSocket-Version", "13"),
    ("Sec-WebSocket-Key", "c2l4dGVlbiBieXRlcyBvaw=="),
];

trait Stream: Read + Write + Send {}
impl<T: Read + Write + Send> Stream for T {}

pub(super) struct Http1(BufReader<Box<dyn Stream>>);

impl Http1 {
    /// Also returns the server's certificate.
    pub fn open(probe: &Probe, tls: &Tls, timeout: Duration) -> Result<(Self, Option<Vec<u8>>)> {
        let mut socket = probe.connect()?;
        socket.set_read_timeout(Some(timeout))?;
        let Some((config, name)) = tls.client("http/1.1")? else {
            return Ok((Self(BufReader::new(Box::new(socket))), None));
        };
        let mut session = ClientConnection::new(config, name)?;
        while session.is_handshaking() {
            session.complete_io(&mut socket).context("TLS handshake")?;
        }
        let certificate = peer_certificate(&session);
        Ok((Self(BufReader::new(Box::new(StreamOwned::new(session, socket)))), certificate))
    }

    pub fn send(&mut self, request: &Request, path: &str) -> Result<Response> {
        let Request { method, host, headers, body } = request;
        let mut head = format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\n");
        head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        if !body.is_empty() {
            head += &format!("Content-Length: {}\r\n", body.len());
        }
        self.write(&format!("{head}\r\n{body}"))?;
        read_response(&mut self.0, method)
    }

    pub fn upgrade(mut self, request: &Request, path: &str) -> Result<Tunnel> {
        let mut request = request.clone();
        request.headers.extend(WEBSOCKET_HEADERS.map(|(name, value)| (name.into(), value.into())));
        let response = self.send(&request, path)?;
        ensure!(response.status == 101, "the upgrade was answered with {response:?}");
        Ok(Tunnel(self))
    }

    fn write(&mut self, text: &str) -> Result<()> {
        self.0.get_mut().write_all(text.as_bytes())?;
        Ok(self.0.get_mut().flush()?)
    }
}

/// An upgraded connection. It carries plain lines, since a proxy does not look at WebSocket frames.
pub struct Tunnel(Http1);

impl Tunnel {
    /// Sends a line, and returns the line that comes back.
    pub fn exchange(&mut self, line: &str) -> Result<String> {
        self.0.write(&format!("{line}\r\n"))?;
        read_line(&mut self.0.0)
    }
}

fn read_response(reader: &mut impl BufRead, method: &str) -> Result<Response> {
    let status = read_line(reader)?.split(' ').nth(1).context("no status line")?.parse()?;
    let mut headers = BTreeMap::new();
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let bodiless = method == "HEAD" || matches!(status, 100..200 | 204 | 304);
    let body = if bodiless { Vec::new() } else { read_body(reader, &headers)? };
    Ok(Response { status, headers, body: String::from_utf8_lossy(&body).into_owned() })
}

fn read_body(reader: &mut impl BufRead, headers: &BTreeMap<String, String>) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    if headers.contains_key("transfer-encoding") {
        while let length @ 1.. = u64::from_str_radix(&read_line(reader)?, 16)? {
            reader.by_ref().take(length).read_to_end(&mut body)?;
            read_line(reader)?;
        }
        while !read_line(reader)?.is_empty() {}
    } else if let Some(length) = headers.get("content-length") {
        body.resize(length.parse()?, 0);
        reader.read_exact(&mut body).context("the body was cut short")?;
    } else {
        reader.read_to_end(&mut body)?;
    }
    Ok(body)
}

fn read_line(reader: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.strip_suffix("\r\n").context("the connection was closed")?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_response_ends_where_the_next_begins() {
        let wire = concat!(
            "HTTP/1.1 404 Not Found\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n3\r\nne.\r\n0\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n",
            "HTTP/1.1 204 No Content\r\n\r\n",
            "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok",
        );
        let mut wire = wire.as_bytes();
        for (method, status, body) in [("GET", 404, "none."), ("HEAD", 200, ""), ("GET", 204, ""), ("GET", 200, "ok")] {
            let response = read_response(&mut wire, method).unwrap();
            assert_eq!((response.status, response.body.as_str()), (status, body));
        }
    }

    #[test]
    fn a_body_that_is_cut_short_is_an_error() {
        read_response(&mut "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok".as_bytes(), "GET").unwrap_err();
    }
}
