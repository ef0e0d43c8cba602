//! Opens streams through a relay, as the hub does to probe a backend.

use std::io;
use std::time::Duration;

use fairlead_proto::Protocol;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::StreamTarget;
use rustls::ClientConfig;
use tokio::io::DuplexStream;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::messages::Open;
use crate::mux::{Budget, Limits, Session, Side};
use crate::pipe;
use crate::socket::RelayDialer;

const CONNECT_DEADLINE: Duration = Duration::from_secs(2);
/// Longer than the relay's own deadline, so that the relay's answer names the cause.
const OPEN_DEADLINE: Duration = Duration::from_secs(5);

/// A connection to one relay. Dropping it ends its streams.
pub struct Client(Session);

impl Client {
    /// Connects to the relay at `host`. `tls` must have a certificate for `Identity::Relay`.
    pub async fn connect(host: &str, port: u16, tls: ClientConfig) -> io::Result<Self> {
        let connection = RelayDialer::new(tls).dial(TcpStream::connect((host, port)), CONNECT_DEADLINE).await?;
        let session = Session::new(Side::Dialer, Budget::new(Limits::default()));
        tokio::spawn(session.clone().run(connection, |_, _| {}));
        Ok(Self(session))
    }

    /// Opens a stream as a load balancer or route of the tenant `user` would, and returns once the pod has accepted.
    /// A UDP stream only shows that the connector has a pod.
    pub async fn open(&self, target: &StreamTarget, protocol: Protocol, user: &str) -> Result<DuplexStream, Outcome> {
        match timeout(OPEN_DEADLINE, self.0.open(&Open::new(target, protocol, user))).await {
            Ok(Ok(stream)) => Ok(pipe::into_io(stream)),
            Ok(Err(_)) if self.0.is_closed() => Err(Outcome::NoRelay),
            Ok(Err(outcome)) => Err(outcome),
            Err(_) => Err(Outcome::NoRelay),
        }
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.0.close();
    }
}
