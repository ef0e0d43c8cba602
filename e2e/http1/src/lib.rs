//! The HTTP/1.1 client of the tests, on the lab and on loopback.
//!
//! The caller opens and keeps the stream. So nothing reconnects unnoticed, and after a 101 the same stream carries the
//! upgraded protocol. A wait that outlasts `patience` fails with [`io::ErrorKind::TimedOut`].

use std::io;
use std::time::Duration;

use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use hyper::client::conn::http1::Builder;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

/// More than any test's backend sends. hyper's default is 100.
const RESPONSE_HEADERS: usize = 256;

/// A connection, with or without TLS.
pub trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// Builds a request whose path and header values reach the wire byte for byte. Header names go in lower case.
///
/// Panics if hyper would refuse or change the request. Send such a request with [`send_raw`].
pub fn request<'a>(
    method: &str,
    host: &str,
    path: &str,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    body: &str,
) -> Request<String> {
    let uri = path.parse::<Uri>().ok().filter(|uri| uri.to_string().eq(path));
    let uri = uri.unwrap_or_else(|| panic!("hyper cannot send the path {path:?} unchanged"));
    let head = Request::builder().method(method).uri(uri).header("host", host);
    let head = headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
    head.body(body.to_owned()).expect("the method and the headers are well-formed")
}

/// Sends `request`, and reads the whole response.
pub async fn send(stream: &mut impl Io, request: Request<String>, patience: Duration) -> io::Result<Response<String>> {
    let handshake = Builder::new().max_headers(RESPONSE_HEADERS).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let exchange = async {
        let response = timeout(patience, sender.send_request(request)).await?.map_err(io::Error::other)?;
        let ((head, mut frames), mut body) = (response.into_parts(), Vec::new());
        while let Some(frame) = timeout(patience, frames.frame()).await? {
            body.extend(frame.map_err(io::Error::other)?.into_data().unwrap_or_default());
        }
        Ok(Response::from_parts(head, String::from_utf8_lossy(&body).into_owned()))
    };
    let drive = async {
        // An error of the connection fails the exchange too.
        drop(connection.without_shutdown().await);
        std::future::pending().await
    };
    tokio::select! {
        outcome = exchange => outcome,
        never = drive => never,
    }
}

/// Sends exactly `text`, such as a malformed request, and reads the whole response as that to a GET.
pub async fn send_raw(stream: &mut impl Io, text: &str, patience: Duration) -> io::Result<Response<String>> {
    let (mut near, mut far) = tokio::io::duplex(1 << 16);
    let relay = async move {
        // hyper takes a response only after a request of its own, so it sends one that goes nowhere.
        drop(far.read_u8().await);
        // A server may answer and close before it has read all of the text.
        drop((stream.write_all(text.as_bytes()).await, stream.flush().await));
        drop((tokio::io::copy(stream, &mut far).await, far));
        std::future::pending().await
    };
    tokio::select! {
        outcome = send(&mut near, request("GET", "unused", "/", [], ""), patience) => outcome,
        never = relay => never,
    }
}

/// Sends `text` on an upgraded connection, and returns the next line that comes back, with its line break.
pub async fn exchange_line(stream: &mut impl Io, text: &str, patience: Duration) -> io::Result<String> {
    let exchange = async {
        stream.write_all(text.as_bytes()).await?;
        stream.flush().await?;
        let mut line = Vec::new();
        while !line.ends_with(b"\n") {
            line.push(stream.read_u8().await?);
        }
        Ok(String::from_utf8_lossy(&line).into_owned())
    };
    timeout(patience, exchange).await?
}

#[cfg(test)]
mod tests {
    use tokio::io::{DuplexStream, duplex};

    use super::*;

    const PATIENCE: Duration = Duration::from_secs(60);

    /// Reads the head of one request, answers with `response`, and returns that head.
    async fn answer(server: &mut DuplexStream, response: &str) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &exchange_line(server, "", PATIENCE).await.unwrap();
        }
        server.write_all(response.as_bytes()).await.unwrap();
        head
    }

    #[tokio::test]
    async fn an_odd_path_reaches_the_wire_unchanged_and_no_header_is_added() {
        let (mut client, mut server) = duplex(1024);
        for path in ["//a//b", "/a/../%2e%2E/./b", r"/a\b;c=%c0%af::$x", "/?", "/a?%20&b=/../"] {
            let sending = send(&mut client, request("POST", "A.test:81", path, [("x_y", "")], ""), PATIENCE);
            let (_, head) = tokio::join!(sending, answer(&mut server, "HTTP/1.1 204 No Content\r\n\r\n"));
            assert_eq!(head, format!("POST {path} HTTP/1.1\r\nhost: A.test:81\r\nx_y: \r\n\r\n"));
        }
    }

    #[test]
    #[should_panic(expected = "cannot send the path")]
    fn a_path_that_hyper_would_change_is_refused() {
        request("GET", "t", "/a#b", [], "");
    }

    #[tokio::test]
    async fn a_malformed_request_is_sent_as_it_is_and_its_response_is_read() {
        let ((mut client, mut server), text) = (duplex(1024), "GET /a b#c HTTP/9\r\nNo Colon\r\n\r\n");
        let answering = answer(&mut server, "HTTP/1.1 400 Bad Request\r\nContent-Length: 2\r\n\r\nno");
        let (response, head) = tokio::join!(send_raw(&mut client, text, PATIENCE), answering);
        assert_eq!((head.as_str(), response.unwrap().body().as_str()), (text, "no"));
    }

    #[tokio::test]
    async fn each_response_ends_where_the_next_begins() {
        let (mut client, mut server) = duplex(1024);
        for (method, wire, status, body) in [
            (
                "GET",
                "404 Not Found\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n3\r\nne.\r\n0\r\n\r\n",
                404,
                "none.",
            ),
            ("HEAD", "200 OK\r\nContent-Length: 9\r\n\r\n", 200, ""),
            ("GET", "204 No Content\r\n\r\n", 204, ""),
            ("GET", "200 OK\r\nContent-Length: 2\r\n\r\nok", 200, "ok"),
        ] {
            let (sending, wire) =
                (send(&mut client, request(method, "t", "/", [], ""), PATIENCE), format!("HTTP/1.1 {wire}"));
            let response = tokio::join!(sending, answer(&mut server, &wire)).0.unwrap();
            assert_eq!((response.status().as_u16(), response.body().as_str()), (status, body));
        }
    }

    #[tokio::test]
    async fn a_body_that_is_cut_short_is_an_error() {
        let (mut client, mut server) = duplex(1024);
        tokio::spawn(async move { answer(&mut server, "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nok").await });
        let error = send(&mut client, request("GET", "t", "/", [], ""), PATIENCE).await.unwrap_err();
        assert_ne!(error.kind(), io::ErrorKind::TimedOut);
    }
}
