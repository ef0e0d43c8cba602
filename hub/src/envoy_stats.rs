//! Reads an Envoy's statistics from its probe port.

use std::net::IpAddr;
use std::time::Duration;

use fairlead_bootstrap::PROBE_PORT;
use http_body_util::{BodyExt, Empty};
use hyper::body::Bytes;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// Statistics are rendered by the thread that also takes configuration, and a shared Envoy has many. So each second of
/// reading them is paid for with this many of rest.
pub const REST: u32 = 5;

const DEADLINE: Duration = Duration::from_secs(3);
const LINE_BYTES: usize = 64 << 10;

/// Gives `take` each line at `path` as it arrives, so that memory does not grow with the Proxy.
pub async fn read(envoy: IpAddr, path: &str, take: impl FnMut(&str)) -> anyhow::Result<()> {
    timeout(DEADLINE, read_lines(envoy, path, take)).await?
}

async fn read_lines(envoy: IpAddr, path: &str, mut take: impl FnMut(&str)) -> anyhow::Result<()> {
    let stream = TokioIo::new(TcpStream::connect((envoy, PROBE_PORT)).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    let exchange = async move {
        let request = http::Request::get(path).header(http::header::HOST, "envoy").body(Empty::<Bytes>::new())?;
        let response = sender.send_request(request).await?;
        anyhow::ensure!(response.status().is_success(), "Envoy answers {}", response.status());
        let (mut body, mut line) = (response.into_body(), Vec::new());
        while let Some(frame) = body.frame().await {
            for piece in frame?.into_data().unwrap_or_default().split_inclusive(|byte| *byte == b'\n') {
                line.extend_from_slice(piece);
                anyhow::ensure!(line.len() < LINE_BYTES, "a line is too long");
                if line.ends_with(b"\n") {
                    take(&String::from_utf8_lossy(&line));
                    line.clear();
                }
            }
        }
        Ok(())
    };
    tokio::join!(exchange, connection).0
}
