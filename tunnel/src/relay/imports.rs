//! Joins the streams that connectors open to the listeners of their tenant's imports in Envoy.
//!
//! A connector names a load balancer and a port. The address comes from its Tenant's status, and whatever answers there
//! must prove that it is one of that tenant's Envoys.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use fairlead_pki::identity::Identity;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::import_server_name;
use fairlead_proto::{Port, Protocol};
use http::Request;
use jiff::Timestamp;
use rustls::pki_types::ServerName;
use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::client::TlsStream;

use super::http2::{FromEnvoy, SEND_BUFFER, ToEnvoy};
use super::listener::GRANT_DELAY;
use super::{ProxyGrant, Relay};
use crate::messages::Open;
use crate::mux::Stream;
use crate::pipe::{self, Io};
use crate::socket;

/// Long enough for a second SYN and the handshake.
const DIAL_DEADLINE: Duration = Duration::from_secs(2);
/// A front Service picks an Envoy for each attempt, and may pick one that has just gone.
const ATTEMPTS: usize = 3;
/// What Envoy may send of one UDP session before the relay has passed it on.
const SESSION_WINDOW: u32 = 256 * 1024;
/// A placeholder: the listener's cluster says where a session leads.
const SESSION_URI: &str = "https://relay/.well-known/masque/udp/pod/1/";

type Connection = Box<TlsStream<TcpStream>>;

impl Relay {
    /// Answers a stream that a connector of `tenant` has opened, and carries it until it ends.
    pub(super) async fn import(self: Arc<Self>, tenant: Arc<str>, open: Open, stream: Stream) {
        let connected = tokio::select! {
            biased;
            connected = Box::pin(self.reach_import(&tenant, &open)) => connected,
            () = stream.reset() => return,
        };
        self.tunnels.count_import(&tenant, connected.as_ref().map_or_else(|outcome| *outcome, |_| Outcome::Connected));
        let (mut connection, envoy) = match connected {
            Ok(connected) => connected,
            Err(Outcome::NotPublished) => return stream.answer(Err(Outcome::NotPublished)),
            // The cause would tell a tenant what else listens on the machines of an external Proxy.
            Err(_) => return stream.answer(Err(Outcome::Unreachable)),
        };
        stream.answer(Ok(()));
        let carried = async {
            if open.udp {
                return Box::pin(carry_session(&mut connection, &stream)).await.is_ok();
            }
            let (read, write) = tokio::io::split(&mut connection);
            pipe::join((&stream, &stream), (Io(read), Io(write))).await.is_ok()
        };
        let mut access = self.access.subscribe();
        let is_complete = tokio::select! {
            is_complete = carried => is_complete,
            _ = access.wait_for(|access| !access.carries(&envoy, &tenant)) => false,
        };
        if !is_complete {
            // Envoy must not take what it has read for all that the client sent.
            SockRef::from(connection.get_ref().0).set_linger(Some(Duration::ZERO)).ok();
        }
    }

    /// Connects to the listener that `open` names, and says which Envoys have it.
    async fn reach_import(&self, tenant: &str, open: &Open) -> Result<(Connection, ProxyGrant), Outcome> {
        let mut access = self.access.subscribe();
        timeout(GRANT_DELAY, access.wait_for(|it| it.import(tenant, &open.load_balancer).is_some())).await.ok();
        let addresses = access.borrow().import(tenant, &open.load_balancer).unwrap_or_default().to_vec();
        let Port { number, protocol } = open.service_port().ok_or(Outcome::NotPublished)?;
        let dials = self.tunnels.dials(tenant);
        let _turn = dials.acquire().await;
        let mut outcome = Outcome::NotPublished;
        for address in addresses.iter().cycle().take(ATTEMPTS).map(|ip| SocketAddr::new(*ip, number)) {
            let dialled = timeout(DIAL_DEADLINE, self.dial_envoy(tenant, address, protocol)).await;
            let cause = match dialled.unwrap_or_else(|late| Err(late.into())) {
                Ok(connected) => return Ok(connected),
                Err(cause) => cause,
            };
            tracing::debug!(tenant, object = open.load_balancer, %address, "cannot reach an import: {cause}");
            outcome = match cause.kind() {
                ErrorKind::ConnectionRefused => Outcome::Refused,
                ErrorKind::TimedOut => Outcome::TimedOut,
                ErrorKind::PermissionDenied => Outcome::Forbidden,
                _ => Outcome::Unreachable,
            };
        }
        Err(outcome)
    }

    async fn dial_envoy(
        &self,
        tenant: &str,
        address: SocketAddr,
        carries: Protocol,
    ) -> io::Result<(Connection, ProxyGrant)> {
        let forbidden = |cause| io::Error::new(ErrorKind::PermissionDenied, cause);
        let credentials = self.access.borrow().credentials.clone().ok_or(ErrorKind::NotConnected)?;
        let name = ServerName::try_from(import_server_name(tenant, carries)).map_err(io::Error::other)?;
        let tcp = socket::single(TcpStream::connect(address).await?)?;
        let connection = Box::new(credentials.to_envoys.connect(name, tcp).await?);
        let (access, chain) = (self.access.borrow(), connection.get_ref().1.peer_certificates().unwrap_or_default());
        let Identity::Envoy { proxy, id } = access.identify(chain, Timestamp::now()).map_err(forbidden)? else {
            return Err(forbidden("the certificate is not an Envoy's"));
        };
        let envoy = ProxyGrant::new(&proxy, &id);
        if !access.carries(&envoy, tenant) {
            return Err(forbidden("the certificate has been revoked, or its Proxy does not carry the tenant"));
        }
        Ok((connection, envoy))
    }
}

/// Carries the capsules of a UDP session, which Envoy takes only on an HTTP stream.
async fn carry_session(connection: &mut Connection, stream: &Stream) -> anyhow::Result<()> {
    let mut builder = h2::client::Builder::new();
    builder
        .initial_window_size(SESSION_WINDOW)
        .initial_connection_window_size(SESSION_WINDOW)
        .max_send_buffer_size(SEND_BUFFER);
    let (client, connection) = builder.handshake::<_, Bytes>(connection).await?;
    let session = async {
        let request = Request::connect(SESSION_URI).header("capsule-protocol", "?1");
        let request = request.extension(h2::ext::Protocol::from_static("connect-udp")).body(())?;
        let mut client = client.ready().await?;
        let (response, to) = client.send_request(request, false)?;
        let response = tokio::select! {
            response = response => response?,
            () = stream.reset() => return Ok(()),
        };
        anyhow::ensure!(response.status().is_success(), "Envoy has refused the session");
        // A session has no half-close, so it ends with the first of its directions.
        let (mut from, mut to) = (FromEnvoy::new(response.into_body()), ToEnvoy(to));
        tokio::select! {
            _ = pipe::copy(&mut from, stream) => {}
            _ = pipe::copy(stream, &mut to) => {}
        }
        Ok(())
    };
    tokio::select! {
        outcome = session => outcome,
        outcome = connection => Ok(outcome?),
    }
}
