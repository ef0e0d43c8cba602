//! Serves gRPC over TLS, with bounds on what an anonymous client can hold.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::{Arc, Weak};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use fairlead_pki::identity::Identity;
use fairlead_pki::possession;
use futures::FutureExt;
use futures::future::{BoxFuture, Fuse, FusedFuture};
use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Server;
use tonic::transport::server::Connected;

use crate::credentials::keyring::Keyring;

const HANDSHAKES: usize = 512;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// An anonymous client has shown no certificate of ours. It connects only to join, or to be told why it is refused.
const ANONYMOUS_CONNECTIONS: usize = 512;
const ANONYMOUS_DEADLINE: Duration = Duration::from_secs(30);
const ANONYMOUS_BYTES: usize = 256 * 1024;
/// An agent needs two at most. Its certificate may be revoked, and any further connection counts as anonymous.
const CONNECTIONS_PER_AGENT: usize = 16;
const STREAMS_PER_CONNECTION: u32 = 4;
const PING_EVERY: Duration = Duration::from_secs(3);
const PING_DEADLINE: Duration = Duration::from_secs(4);
/// How long streams get to end by themselves when the hub stops.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// The other end of a connection, found in the extensions of each of its requests.
#[derive(Clone)]
pub struct Peer {
    pub address: IpAddr,
    /// The certificates that the client showed. Nothing is checked yet, except that it holds the key of the first.
    pub chain: Arc<[CertificateDer<'static>]>,
    /// Cancelling this token closes the connection.
    pub close: CancellationToken,
}

/// Serves `routes` until `stop`, and closes every connection soon after.
pub async fn serve(
    listener: TcpListener,
    keyring: Arc<Keyring>,
    routes: Routes,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let close_all = CancellationToken::new();
    let _close_on_return = close_all.clone().drop_guard();
    let (accepted, incoming) = mpsc::channel(1);
    let anonymous = Arc::new(Semaphore::new(ANONYMOUS_CONNECTIONS));
    let tls = TlsAcceptor::from(Arc::new(possession::server_config(keyring.clone(), &[b"h2"])?));
    let acceptor = Arc::new(Acceptor { tls, keyring, anonymous, agents: Mutex::default(), accepted, close_all });
    let server = Server::builder()
        .http2_keepalive_interval(Some(PING_EVERY))
        .http2_keepalive_timeout(Some(PING_DEADLINE))
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .add_routes(routes)
        .serve_with_incoming_shutdown(ReceiverStream::new(incoming), stop.cancelled());
    let accept = async {
        stop.run_until_cancelled(acceptor.accept(listener)).await;
        sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        outcome = server => Ok(outcome?),
        () = accept => Ok(()),
    }
}

struct Acceptor {
    tls: TlsAcceptor,
    keyring: Arc<Keyring>,
    anonymous: Arc<Semaphore>,
    /// The connections of each agent, by the id in its certificate. Each holds one strong reference.
    agents: Mutex<HashMap<String, Weak<()>>>,
    accepted: mpsc::Sender<io::Result<Connection>>,
    close_all: CancellationToken,
}

impl Acceptor {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let mut handshakes = JoinSet::new();
        let mut by_age = VecDeque::<AbortHandle>::new();
        loop {
            match listener.accept().await {
                Ok((stream, address)) => {
                    while handshakes.try_join_next().is_some() {}
                    by_age.retain(|handshake| !handshake.is_finished());
                    // Dropping the oldest, rather than making the newest wait, keeps silent clients from blocking all.
                    if by_age.len() >= HANDSHAKES
                        && let Some(oldest) = by_age.pop_front()
                    {
                        oldest.abort();
                    }
                    by_age.push_back(handshakes.spawn(self.clone().admit(stream, address)));
                }
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn admit(self: Arc<Self>, stream: TcpStream, address: SocketAddr) {
        match self.handshake(stream, address.ip().to_canonical()).await {
            Ok(connection) => drop(self.accepted.send(Ok(connection)).await),
            Err(cause) => tracing::debug!(%address, "dropped a connection: {cause}"),
        }
    }

    async fn handshake(&self, stream: TcpStream, address: IpAddr) -> io::Result<Connection> {
        stream.set_nodelay(true)?;
        let stream = timeout(HANDSHAKE_DEADLINE, self.tls.accept(stream)).await??;
        let chain: Arc<[_]> = stream.get_ref().1.peer_certificates().unwrap_or_default().into();
        let close = self.close_all.child_token();
        let leaf = self.keyring.authority().and_then(|authority| authority.recognise(&chain));
        let end = match leaf.map(|leaf| leaf.identity) {
            Some(Identity::Agent(agent)) => {
                self.agent_slot(agent.id).map(|slot| close.clone().cancelled_owned().map(move |()| drop(slot)).boxed())
            }
            // An agent's stream watches the CA itself, and can say why it ends. An Envoy's stream does not.
            Some(Identity::Envoy { .. }) => {
                let (keyring, chain) = (self.keyring.clone(), chain.clone());
                let distrusted = async move { keyring.await_distrust(&chain).await };
                Some(close.clone().run_until_cancelled_owned(distrusted).map(drop).boxed())
            }
            Some(Identity::Connector(_) | Identity::Relay) | None => None,
        };
        let (end, allowance) = match end {
            Some(end) => (end, None),
            None => {
                let permit = self.anonymous.clone().try_acquire_owned();
                let permit = permit.map_err(|_| io::Error::other("too many connections with no certificate"))?;
                let allowance = Allowance { bytes: ANONYMOUS_BYTES, _permit: permit };
                (timeout(ANONYMOUS_DEADLINE, close.clone().cancelled_owned()).map(drop).boxed(), Some(allowance))
            }
        };
        Ok(Connection { stream, peer: Peer { address, chain, close }, end: end.fuse(), allowance })
    }

    /// Counts one more connection of an agent, until the result is dropped. `None` if the agent has too many.
    fn agent_slot(&self, id: String) -> Option<Arc<()>> {
        let mut agents = self.agents.lock();
        agents.retain(|_, slots| slots.strong_count() > 0);
        let slot = agents.get(&id).and_then(Weak::upgrade).unwrap_or_default();
        agents.insert(id, Arc::downgrade(&slot));
        (Arc::strong_count(&slot) <= CONNECTIONS_PER_AGENT).then_some(slot)
    }
}

/// How much an anonymous client may still send.
struct Allowance {
    bytes: usize,
    _permit: OwnedSemaphorePermit,
}

/// A connection that fails once `end` is ready. tonic offers no other way to close one that has streams open.
struct Connection {
    stream: TlsStream<TcpStream>,
    peer: Peer,
    end: Fuse<BoxFuture<'static, ()>>,
    allowance: Option<Allowance>,
}

impl Connection {
    fn open(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut TlsStream<TcpStream>>> {
        let spent = self.allowance.as_ref().is_some_and(|allowance| allowance.bytes == 0);
        if spent || self.end.is_terminated() || self.end.poll_unpin(cx).is_ready() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(self.open(cx)?.poll_read(cx, buffer))?;
        if let Some(allowance) = &mut self.allowance {
            allowance.bytes = allowance.bytes.saturating_sub(buffer.filled().len() - before);
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Connection {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.open(cx)?.poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open(cx)?.poll_shutdown(cx)
    }
}
