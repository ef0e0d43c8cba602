//! The relay: joins Envoy's streams to the tunnels that connectors dial.
//!
//! ```text
//!            ┌─ an Envoy ───▶ envoy ─▶ confirm, check ─┐
//! listener ──┼─ a relay or the hub ────────────────────┼─▶ route ─▶ a tunnel of the tenant, or a peer that has one
//!            └─ a connector ─▶ tunnels ─▶ imports      │
//!                         access ◀── who may do what ──┘
//! ```

mod access;
mod check;
mod confirm;
mod envoy;
mod http2;
mod imports;
mod listener;
mod metrics;
mod peers;
mod route;
mod run;
mod tunnels;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::access::{Access, ProxyGrant, TenantGrant};
pub use self::peers::Peer;
use self::peers::Peers;
pub use self::run::{Options, run};
use self::tunnels::Tunnels;
pub use crate::mux::Limits;

/// How a relay behaves.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The relay's name among its peers.
    pub name: String,
    /// The most that each tenant may have.
    pub limits: Limits,
    /// How long a stopping relay still takes Envoy's new streams, while its Service's rules and the connectors move on.
    pub handover: Duration,
    /// How long a stopping relay serves its open streams.
    pub drain: Duration,
}

/// One relay.
pub struct Relay {
    settings: Settings,
    /// Who may do what. A change applies to open connections too.
    pub access: watch::Sender<Access>,
    peers: Peers,
    tunnels: Tunnels,
    inner_tls: Arc<rustls::ServerConfig>,
    started: Instant,
    /// Cancelled when the relay begins to stop.
    stopping: CancellationToken,
    /// Cancelled when Envoy must take its new streams elsewhere.
    handed_over: CancellationToken,
    refused_connections: AtomicU64,
}

impl Relay {
    /// A relay that admits nobody until its [`access`](Self::access) says so.
    pub fn new(settings: Settings) -> anyhow::Result<Arc<Self>> {
        Ok(Arc::new(Self {
            access: watch::Sender::default(),
            peers: Peers::default(),
            tunnels: Tunnels::new(settings.limits),
            inner_tls: confirm::server_config()?.into(),
            started: Instant::now(),
            stopping: CancellationToken::new(),
            handed_over: CancellationToken::new(),
            refused_connections: AtomicU64::default(),
            settings,
        }))
    }

    /// Says which relays there are, this one included.
    pub fn set_peers(&self, peers: Vec<Peer>) {
        self.peers.set(peers);
    }

    /// Serves until `stop`, and then until the last stream has ended or the drain time is over.
    pub async fn serve(self: Arc<Self>, socket: TcpListener, stop: CancellationToken) -> anyhow::Result<()> {
        // Each connection from an Envoy holds a receiver.
        let envoys = watch::Sender::new(());
        let drain = async {
            stop.cancelled().await;
            self.stopping.cancel();
            let drained = async {
                sleep(self.settings.handover).await;
                self.handed_over.cancel();
                envoys.closed().await;
                self.tunnels.idle().await;
            };
            if timeout(self.settings.drain, drained).await.is_err() {
                tracing::warn!(streams = self.tunnels.streams(), "the drain time is over, and ends the open streams");
            }
        };
        tokio::select! {
            outcome = listener::accept(self.clone(), socket, &envoys) => outcome,
            () = drain => Ok(()),
        }
    }
}
