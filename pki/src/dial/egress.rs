//! Opens a TCP connection out of a cluster, through the proxy that `HTTPS_PROXY` and `NO_PROXY` name.

use std::io;
use std::net::IpAddr;

use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use tokio::net::TcpStream;
use tonic::transport::Uri;
use tower::ServiceExt;

use super::whole_cause;

/// Whether an address is that of some other machine or pod, and no cloud's metadata service.
pub fn is_routable(address: IpAddr) -> bool {
    const METADATA: [IpAddr; 4] = [
        IpAddr::V4(std::net::Ipv4Addr::new(168, 63, 129, 16)),
        IpAddr::V4(std::net::Ipv4Addr::new(100, 100, 100, 200)),
        IpAddr::V6(std::net::Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254)),
        IpAddr::V6(std::net::Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254)),
    ];
    let address = address.to_canonical();
    let is_local = match address {
        IpAddr::V4(v4) => v4.is_link_local() || v4.is_broadcast() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => v6.is_unicast_link_local() || v6.is_unspecified(),
    };
    !is_local && !address.is_loopback() && !address.is_multicast() && !METADATA.contains(&address)
}

/// Connects to `host`, by the proxy settings of this process.
pub async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    connect_by(&Matcher::from_env(), host, port).await
}

/// Whether [`connect_by`] would go through a proxy, which then resolves `host` itself.
pub fn is_proxied(proxies: &Matcher, host: &str, port: u16) -> bool {
    target(host, port).is_ok_and(|target| proxies.intercept(&target).is_some())
}

fn target(host: &str, port: u16) -> io::Result<Uri> {
    format!("https://{}", address(host, port)).parse().map_err(io::Error::other)
}

/// Connects to `host`, by the given proxy settings.
pub async fn connect_by(proxies: &Matcher, host: &str, port: u16) -> io::Result<TcpStream> {
    let target = target(host, port)?;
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

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Dials through a proxy that gives `answer`, and returns the proxy's request with what the client then read.
    async fn through_proxy(host: &str, answer: &str) -> (String, io::Result<u8>) {
        let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxies = Matcher::builder().https(format!("http://me:secret@{}", proxy.local_addr().unwrap())).build();
        let serve = async {
            let (mut client, mut head) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
            while !head.ends_with("\r\n\r\n") {
                client.read_line(&mut head).await.unwrap();
            }
            client.write_all(format!("HTTP/1.1 {answer}\r\n\r\n").as_bytes()).await.unwrap();
            if let Ok(byte) = client.read_u8().await {
                client.write_u8(byte).await.unwrap();
            }
            head
        };
        let dial = async {
            let mut stream = connect_by(&proxies, host, 8445).await?;
            stream.write_u8(7).await?;
            stream.read_u8().await
        };
        tokio::join!(serve, dial)
    }

    #[tokio::test]
    async fn a_connection_goes_through_the_proxy_which_resolves_the_name() {
        let (head, echoed) = through_proxy("hub.invalid", "200 OK").await;
        assert!(
            head.starts_with("CONNECT hub.invalid:8445 HTTP/1.1\r\n") && head.contains("Basic bWU6c2VjcmV0"),
            "{head}"
        );
        assert_eq!(echoed.unwrap(), 7);
        assert!(through_proxy("::1", "200 OK").await.0.starts_with("CONNECT [::1]:8445 "));
    }

    #[tokio::test]
    async fn a_refusal_names_the_proxy_and_not_its_password() {
        let cause = through_proxy("hub.invalid", "403 Forbidden").await.1.unwrap_err().to_string();
        assert!(cause.starts_with("through the proxy http://127.0.0.1:") && !cause.contains("secret"), "{cause}");
    }

    #[tokio::test]
    async fn no_proxy_leaves_a_host_out() {
        let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxies = Matcher::builder().https("socks5://127.0.0.1:1").no("127.0.0.0/8").build();
        connect_by(&proxies, "127.0.0.1", server.local_addr().unwrap().port()).await.unwrap();
        assert!(connect_by(&proxies, "::1", 1).await.unwrap_err().to_string().contains("must name a proxy by http://"));
    }
}
