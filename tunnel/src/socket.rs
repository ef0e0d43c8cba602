//! The TCP and TLS connections that carry tunnels, and those at the ends of their streams.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::tunnel::RELAY_SERVER_NAME;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::BufReader;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::messages::ALPN;

/// rustls reads 4 KiB at a time, which would cost a system call for each.
const READ_BYTES: usize = 64 * 1024;
/// What rustls encrypts for one write. Its default of 64 KiB would leave the last bytes of a full frame to another.
pub const WRITE_BYTES: usize = 320 * 1024;
/// What the kernel queues beyond the bytes in flight. More would make a short request wait behind a download.
const UNSENT_BYTES: u32 = 256 * 1024;

/// Finds a vanished peer within two minutes.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(60)).with_interval(Duration::from_secs(10)).with_retries(6);

/// Prepares a connection to carry one stream.
pub fn single(tcp: TcpStream) -> io::Result<TcpStream> {
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_keepalive(&KEEPALIVE)?;
    Ok(tcp)
}

/// A connection that many streams share.
pub type Shared = BufReader<TcpStream>;

/// Prepares a connection to be shared by many streams.
pub fn shared(tcp: TcpStream) -> io::Result<Shared> {
    tcp.set_nodelay(true)?;
    SockRef::from(&tcp).set_tcp_notsent_lowat(UNSENT_BYTES)?;
    Ok(BufReader::with_capacity(READ_BYTES, tcp))
}

/// Opens TLS to relays, with the identity in some settings.
#[derive(Clone)]
pub struct RelayDialer(TlsConnector);

impl RelayDialer {
    pub fn new(mut config: ClientConfig) -> Self {
        config.alpn_protocols = vec![ALPN.to_vec()];
        Self(Arc::new(config).into())
    }

    /// Waits for `connect`, and makes the handshake on that connection, both within `deadline`.
    pub async fn dial(
        &self,
        connect: impl Future<Output = io::Result<TcpStream>>,
        deadline: Duration,
    ) -> io::Result<TlsStream<Shared>> {
        let name = ServerName::try_from(RELAY_SERVER_NAME).map_err(io::Error::other)?;
        let attempt = async {
            self.0.connect_with(name, shared(connect.await?)?, |tls| tls.set_buffer_limit(Some(WRITE_BYTES))).await
        };
        let late = |_| io::Error::new(io::ErrorKind::TimedOut, format!("no answer within {deadline:?}"));
        timeout(deadline, attempt).await.map_err(late)?
    }
}
