//! The other relays. One that lacks a tenant's tunnel passes the stream to one that has it.
//!
//! That makes a new relay useful at once, and covers a balancer that leads each connector to one relay only.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::stream_attempt::Outcome;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Relay;
use super::listener::Connection;
use crate::messages::Open;
use crate::mux::{Budget, Session, Side, Stream};
use crate::pipe;

const CONNECT_DEADLINE: Duration = Duration::from_secs(1);
/// How long a peer that could not be reached is left alone.
const REST: Duration = Duration::from_secs(2);
const IDLE: Duration = Duration::from_secs(30);

/// One relay of the Deployment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peer {
    /// The relay's pod.
    pub name: String,
    /// Where other relays reach it.
    pub address: SocketAddr,
    /// Whether new connections to the relays' Service may reach it.
    pub is_ready: bool,
}

/// The outcome of the last attempt to connect to a peer.
enum Link {
    Open(Session),
    Failed(Instant),
}

type Slot = Arc<tokio::sync::Mutex<Option<Link>>>;

#[derive(Default)]
pub struct Peers {
    all: watch::Sender<Vec<Peer>>,
    /// Each tenant has its own connection to each peer, so that it waits behind no other tenant's bytes.
    links: Mutex<HashMap<(SocketAddr, String), Slot>>,
}

impl Peers {
    pub fn set(&self, peers: Vec<Peer>) {
        self.links.lock().retain(|(address, _), _| peers.iter().any(|peer| peer.address == *address));
        self.all.send_if_modified(|known| std::mem::replace(known, peers) != *known);
    }

    pub fn subscribe(&self) -> watch::Receiver<Vec<Peer>> {
        self.all.subscribe()
    }
}

impl Relay {
    /// Opens a stream through the first other relay that has a tunnel from the tenant.
    pub(super) async fn open_by_peer(&self, open: &Open) -> Result<Stream, Outcome> {
        let mut others = self.peers.all.borrow().clone();
        others.retain(|peer| peer.name != self.settings.name);
        others.sort_by_key(|peer| !peer.is_ready);
        let forwarded = Open { forwarded: true, ..open.clone() };
        for peer in others {
            let Some(session) = self.link(peer.address, &open.tenant).await else { continue };
            match session.open_unless_silent(&forwarded).await {
                Err(Outcome::NoTunnel) => {}
                answer => return answer,
            }
        }
        Err(Outcome::NoTunnel)
    }

    async fn link(&self, address: SocketAddr, tenant: &str) -> Option<Session> {
        let slot = self.peers.links.lock().entry((address, tenant.to_owned())).or_default().clone();
        let mut slot = slot.lock().await;
        match &*slot {
            Some(Link::Open(session)) if session.is_alive() => return Some(session.clone()),
            Some(Link::Failed(at)) if at.elapsed() < REST => return None,
            Some(_) | None => {}
        }
        let credentials = self.access.borrow().credentials.clone()?;
        let dialled = credentials.dialer.dial(TcpStream::connect(address), CONNECT_DEADLINE).await;
        let Ok(connection) = dialled.inspect_err(|cause| tracing::debug!(%address, "cannot reach a relay: {cause}"))
        else {
            *slot = Some(Link::Failed(Instant::now()));
            return None;
        };
        let session = Session::new(Side::Forwarder, self.tunnels.budget(tenant));
        *slot = Some(Link::Open(session.clone()));
        let running = session.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = running.clone().run(connection, |_, _| {}) => {}
                () = running.idle_for(IDLE) => {}
            }
        });
        Some(session)
    }

    /// Serves the streams of another relay, or of the hub's probes. Either has already decided who may have them.
    pub(super) async fn serve_peer(self: &Arc<Self>, connection: Connection) {
        let session = Session::new(Side::Listener, Budget::new(self.settings.limits));
        let cause =
            session.run(connection, |open, stream| drop(tokio::spawn(self.clone().pass_on(open, stream)))).await;
        tracing::debug!("a connection from a relay or the hub has ended: {cause}");
    }

    async fn pass_on(self: Arc<Self>, open: Open, stream: Stream) {
        let onward = Box::pin(self.open(&open)).await;
        stream.answer(onward.as_ref().map(drop).map_err(|outcome| *outcome));
        if let Ok(onward) = onward {
            pipe::join((&stream, &stream), (&onward, &onward)).await.ok();
        }
    }
}
