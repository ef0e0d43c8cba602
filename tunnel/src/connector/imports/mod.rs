//! Listens on the ports that the tenant's mirrors lead to, and takes their traffic into the tunnel.

mod tcp;
mod udp;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::tenant_cluster::ImportListenersSpec;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::{Port, Protocol};
use fairlead_runtime::{Event, Store};
use parking_lot::Mutex;
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::Connector;
use crate::messages::Open;
use crate::mux::Stream;

const BACKLOG: i32 = 1_024;
/// How often a port that could not be bound is tried again. An outgoing connection may have had its number.
const BIND_PAUSE: Duration = Duration::from_secs(1);
/// Long enough to replace a silent tunnel, or for the relay's attempts at an Envoy.
const OPEN_DEADLINE: Duration = Duration::from_secs(8);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

/// The ports of all ImportListeners.
#[derive(Default)]
pub struct ImportPorts {
    stored: Store<ImportListenersSpec>,
    is_listed: bool,
    /// The load balancer that each port leads to.
    balancers: BTreeMap<Port, Arc<str>>,
}

impl ImportPorts {
    /// Takes in an event about the ImportListeners of the agent's namespace.
    pub fn apply(&mut self, event: Event<ImportListenersSpec>) {
        self.is_listed |= matches!(event, Event::Listed(_));
        self.stored.apply(event);
        self.balancers.clear();
        for (_, spec) in self.stored.iter() {
            let balancer = Arc::<str>::from(spec.load_balancer.as_str());
            self.balancers.extend(spec.listened().map(|port| (port, balancer.clone())));
        }
    }

    pub(super) fn count(&self) -> usize {
        self.balancers.len()
    }
}

/// How the listeners and their streams are doing.
#[derive(Default)]
pub struct ImportState {
    /// The ports that could not be bound. `None` until all have been listed and tried.
    unbound: Mutex<Option<BTreeSet<Port>>>,
    /// How each attempt to open a stream has ended.
    pub outcomes: Mutex<BTreeMap<Outcome, u64>>,
}

impl ImportState {
    pub fn has_started(&self) -> bool {
        self.unbound.lock().is_some()
    }

    pub fn unbound(&self) -> usize {
        self.unbound.lock().as_ref().map_or(0, BTreeSet::len)
    }
}

impl Connector {
    /// Keeps a listener on each of the import ports, for ever. Connections outlive their listener, and UDP sessions end
    /// with it.
    pub(super) async fn keep_listeners(self: &Arc<Self>) {
        let (mut ports, mut listeners) = (self.import_ports.subscribe(), BTreeMap::new());
        ports.wait_for(|ports| ports.is_listed).await.ok();
        loop {
            let wanted: BTreeSet<Port> = ports.borrow_and_update().balancers.keys().copied().collect();
            listeners.retain(|port, _| wanted.contains(port));
            let (known, mut unbound) = (self.imports.unbound.lock().clone().unwrap_or_default(), BTreeSet::new());
            for port in wanted {
                let Entry::Vacant(place) = listeners.entry(port) else { continue };
                match self.listen(port) {
                    Ok(tasks) => drop(place.insert(tasks)),
                    Err(cause) => {
                        if !known.contains(&port) {
                            tracing::error!("cannot listen on port {port} for an import, and keeps trying: {cause}");
                        }
                        unbound.insert(port);
                    }
                }
            }
            let tries_again = !unbound.is_empty();
            *self.imports.unbound.lock() = Some(unbound);
            tokio::select! {
                _ = ports.changed() => {}
                () = sleep(BIND_PAUSE), if tries_again => {}
            }
        }
    }

    /// Serves `port` in each IP family that the pod has, until the result is dropped.
    fn listen(self: &Arc<Self>, port: Port) -> io::Result<JoinSet<()>> {
        let (mut tasks, mut failure) = (JoinSet::new(), ErrorKind::AddrNotAvailable.into());
        for ip in &self.settings.import_addresses {
            match bind(SocketAddr::new(*ip, port.number), port.protocol) {
                Ok(socket) if port.protocol == Protocol::Udp => {
                    tasks.spawn(self.clone().receive_sessions(port, UdpSocket::from_std(socket.into())?));
                }
                Ok(socket) => {
                    tasks.spawn(self.clone().accept_connections(port, TcpListener::from_std(socket.into())?));
                }
                Err(cause) if cause.kind() == ErrorKind::AddrInUse => return Err(cause),
                Err(cause) => failure = cause,
            }
        }
        if tasks.is_empty() { Err(failure) } else { Ok(tasks) }
    }

    /// Opens a stream to the import at `port`, and waits until an Envoy has it.
    async fn open_import(&self, port: Port) -> Option<Stream> {
        let open = Open::import(self.import_ports.borrow().balancers.get(&port)?, port);
        let mut verdict = Outcome::NoTunnel;
        let attempts = async {
            loop {
                if let Some(tunnel) = self.tunnels.choose() {
                    verdict = Outcome::TimedOut;
                    match tunnel.open_unless_silent(&open).await {
                        Err(Outcome::NoTunnel) => verdict = Outcome::NoTunnel,
                        answer => return answer,
                    }
                }
                sleep(LOOK_AGAIN).await;
            }
        };
        let answer = timeout(OPEN_DEADLINE, attempts).await.unwrap_or(Err(verdict));
        let outcome = answer.as_ref().map_or_else(|outcome| *outcome, |_| Outcome::Connected);
        *self.imports.outcomes.lock().entry(outcome).or_default() += 1;
        if answer.is_err() {
            tracing::debug!(object = open.load_balancer, %port, cause = outcome.as_str_name(), "cannot reach an import");
        }
        answer.ok()
    }
}

fn bind(address: SocketAddr, protocol: Protocol) -> io::Result<Socket> {
    let is_tcp = protocol != Protocol::Udp;
    let socket = Socket::new(Domain::for_address(address), if is_tcp { Type::STREAM } else { Type::DGRAM }, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(is_tcp)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    if is_tcp {
        socket.listen(BACKLOG)?;
    }
    Ok(socket)
}
