//! Opens a TCP connection out of a cluster, through the proxy that `HTTPS_PROXY` and `NO_PROXY` name.

use std::io;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::TcpStream;
use tonic::transport::Uri;
use tower::ServiceExt;

use super::whole_cause;

/// Connects to `host`, by the proxy settings of this process.
pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    connect_by(&Matcher::from_env(), host, port).await
}

async fn connect_by(proxies: &Matcher, host: &str, port: u16) -> io::Result<TcpStream> {
    let target: Uri = format!("https://{}", address(host, port)).parse().map_err(io::Error::other)?;
    let mut tcp = HttpConnector::new();
    tcp.set_nodelay(true);
    let Some(proxy) = proxies.intercept(&target) else {
        tcp.enforce_http(false);
        return Ok(tcp.oneshot(target).await.map_err(|cause| io::Error::other(whole_cause(&cause)))?.into_inner());
    };
    let failed = |cause: String| io::Error::other(format!("through the proxy {}: {cause}", proxy.uri()));
    if proxy.uri().scheme_str() != Some("http") {
        return Err(failed("HTTPS_PROXY must name a proxy by http://, which then carries the TLS".into()));
    }
    let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
    if let Some(credentials) = proxy.basic_auth() {
        tunnel = tunnel.with_auth(credentials.clone());
    }
    Ok(tunnel.oneshot(target).await.map_err(|cause| failed(whole_cause(&cause)))?.into_inner())
}

/// `host` and `port` as one address, with an IPv6 address in brackets.
pub fn address(host: &str, port: u16) -> String {
    if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
