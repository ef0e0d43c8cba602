//! Accepts connections, learns who is calling, and ends each connection whose caller is no longer admitted.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use fairlead_pki::identity::Identity;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};
use tokio_rustls::server::TlsStream;
use tracing::Instrument;

use super::access::H2;
use super::{ProxyGrant, Relay, envoy};
use crate::messages::ALPN;
use crate::{mux, socket};

const HANDSHAKES: usize = 512;
const HANDSHAKE_DEADLINE: Duration = Duration::from_secs(5);
/// How long a new caller waits for a grant that the hub may be writing at this moment.
pub const GRANT_DELAY: Duration = Duration::from_secs(1);
/// How long a refused connector gets to read why.
const REFUSAL_TIME: Duration = Duration::from_secs(1);
/// Each connector holds one, and another while it replaces a silent one.
const CONNECTIONS_PER_TENANT: usize = 64;
/// Each worker of each Envoy has one for each tenant that it carries.
const CONNECTIONS_PER_PROXY: usize = 4_096;
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

pub type Connection = TlsStream<socket::Shared>;

struct Caller {
    identity: Identity,
    chain: Vec<CertificateDer<'static>>,
    connection: Connection,
}

/// Serves every connection for ever. Each of Envoy's holds a receiver of `envoys`.
pub async fn accept(relay: Arc<Relay>, socket: TcpListener, envoys: &watch::Sender<()>) -> anyhow::Result<()> {
    let (mut handshakes, mut connections) = (JoinSet::new(), JoinSet::new());
    let mut by_age = VecDeque::<AbortHandle>::new();
    // Each connection holds one strong reference to its caller's entry.
    let mut open = HashMap::<String, Weak<()>>::new();
    loop {
        tokio::select! {
            accepted = socket.accept() => match accepted {
                Ok((tcp, address)) => {
                    by_age.retain(|handshake| !handshake.is_finished());
                    // Dropping the oldest, rather than making the newest wait, keeps silent clients from blocking all.
                    if by_age.len() >= HANDSHAKES && let Some(oldest) = by_age.pop_front() {
                        oldest.abort();
                    }
                    by_age.push_back(handshakes.spawn(admit(relay.clone(), tcp, address)));
                }
                Err(cause) => {
                    tracing::warn!("cannot accept a connection: {cause}");
                    sleep(ACCEPT_PAUSE).await;
                }
            },
            Some(admitted) = handshakes.join_next() => {
                let Ok(Some(caller)) = admitted else { continue };
                let (name, most) = match &caller.identity {
                    Identity::Connector(agent) => (format!("tenant {}", agent.tenant), CONNECTIONS_PER_TENANT),
                    Identity::Envoy { proxy, .. } => (format!("Proxy {proxy}"), CONNECTIONS_PER_PROXY),
                    Identity::Relay | Identity::Agent(_) => ("relay".to_owned(), usize::MAX),
                };
                open.retain(|_, slots| slots.strong_count() > 0);
                let slot = open.get(&name).and_then(Weak::upgrade).unwrap_or_default();
                if Arc::strong_count(&slot) > most {
                    tracing::debug!(caller = name, "refused a connection: the caller has {most} already");
                    relay.refused_connections.fetch_add(1, Relaxed);
                    continue;
                }
                let span = tracing::error_span!("connection", caller = name);
                open.insert(name, Arc::downgrade(&slot));
                let running = matches!(caller.identity, Identity::Envoy { .. }).then(|| envoys.subscribe());
                let served = serve(relay.clone(), caller);
                connections.spawn(async move { (served.await, drop((slot, running))) }.instrument(span));
            }
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn admit(relay: Arc<Relay>, tcp: TcpStream, address: SocketAddr) -> Option<Caller> {
    let outcome = timeout(HANDSHAKE_DEADLINE, handshake(&relay, tcp)).await;
    let refused = |cause: &io::Error| {
        tracing::debug!(%address, "refused a connection: {cause}");
        relay.refused_connections.fetch_add(1, Relaxed);
    };
    outcome.unwrap_or_else(|late| Err(late.into())).inspect_err(refused).ok()
}

async fn handshake(relay: &Relay, tcp: TcpStream) -> io::Result<Caller> {
    let mut access = relay.access.subscribe();
    let credentials =
        access.borrow().credentials.clone().ok_or_else(|| io::Error::other("there are no credentials"))?;
    let mut connection = credentials.acceptor.accept(socket::shared(tcp)?).await?;
    connection.get_mut().1.set_buffer_limit(Some(socket::WRITE_BYTES));
    let tls = connection.get_ref().1;
    let (chain, speaks_mux) = (tls.peer_certificates().unwrap_or_default().to_vec(), tls.alpn_protocol() == Some(ALPN));
    let identity = access.borrow().identify(&chain, Timestamp::now()).and_then(|identity| {
        let protocol = if matches!(identity, Identity::Envoy { .. }) { H2 } else { ALPN };
        (tls.alpn_protocol() == Some(protocol)).then_some(identity).ok_or("the certificate is not for this protocol")
    });
    let refusal = match identity {
        Ok(identity) => {
            let granted = timeout(GRANT_DELAY, access.wait_for(|access| access.admits(&identity))).await.is_ok();
            if granted {
                return Ok(Caller { identity, chain, connection });
            }
            "the certificate has been revoked, or the hub has yet to grant it"
        }
        Err(refusal) => refusal,
    };
    if speaks_mux {
        timeout(REFUSAL_TIME, mux::refuse(connection, refusal)).await.ok();
    }
    Err(io::Error::other(refusal))
}

async fn serve(relay: Arc<Relay>, Caller { identity, chain, connection }: Caller) {
    let served = async {
        match &identity {
            Identity::Connector(agent) => relay.serve_connector(&agent.tenant, connection).await,
            Identity::Envoy { proxy, id } => envoy::serve(&relay, &ProxyGrant::new(proxy, id), connection).await,
            Identity::Relay => relay.serve_peer(connection).await,
            Identity::Agent(_) => {}
        }
    };
    tokio::select! {
        () = served => {}
        () = revoked(&relay, &identity, &chain) => tracing::info!("closed a connection, whose certificate is revoked"),
    }
}

/// Returns once the caller's identity or its CA has been revoked.
async fn revoked(relay: &Relay, identity: &Identity, chain: &[CertificateDer<'_>]) {
    let (mut access, mut verified_with) = (relay.access.subscribe(), Weak::new());
    let is_revoked = |access: &super::Access| {
        // Grants change far more often than the CAs, and a signature is slow to verify.
        let credentials = access.credentials.as_ref().map(Arc::downgrade).unwrap_or_default();
        let is_verified = std::mem::replace(&mut verified_with, credentials).ptr_eq(&verified_with);
        !access.admits(identity) || !(is_verified || access.trusts(chain))
    };
    access.wait_for(is_revoked).await.ok();
}
