//! The connector: dials the relays, and connects their streams to the pods that its tenant has published. It also takes
//! its tenant's imports into the tunnel.
//!
//! ```text
//! link ──▶ a tunnel to each relay ──▶ stream ──▶ forward ──▶ a pod, or an external name
//!                                                   ▲
//!              PublishedServices, EndpointSlices ──▶ directory
//!
//! a stream to the Service for passwords ──▶ forward ──▶ passwords ◀── the Secret with the password files
//!
//! a pod ──▶ imports, on the ports of the ImportListeners ──▶ stream ──▶ a tunnel
//! ```

mod capsule;
mod directory;
mod ejections;
mod forward;
mod imports;
mod link;
mod metrics;
mod passwords;
mod run;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::stream_attempt::Outcome;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::directory::{Directory, SliceRecord};
use self::ejections::Ejections;
pub use self::imports::ImportPorts;
use self::imports::ImportState;
pub use self::link::Credentials;
use self::link::Tunnels;
use self::passwords::Checker;
pub use self::passwords::PasswordFiles;
pub use self::run::{Options, run};
use crate::mux::{Budget, Limits};

/// How a connector behaves.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The most that the connector's streams may have.
    pub limits: Limits,
    /// The external names that the cluster's admin allows.
    pub external_names: Vec<String>,
    /// Whether an address may be dialled at all. The program uses [`fairlead_pki::dial::egress::is_routable`].
    pub may_dial: fn(IpAddr) -> bool,
    /// The addresses on which the connector listens for imports. Those of a family that the pod lacks are left out.
    pub import_addresses: Vec<IpAddr>,
    /// How long a stopping connector still accepts for imports, while the rules of their mirrors move on.
    pub handover: Duration,
    /// How long a stopping connector serves its open streams.
    pub drain: Duration,
}

/// One connector.
pub struct Connector {
    settings: Settings,
    /// What may be dialled.
    pub directory: watch::Sender<Directory>,
    /// Where the relay is, and how to prove the tenant to it. New tunnels use the latest.
    pub credentials: watch::Sender<Option<Credentials>>,
    /// The ports on which to accept for imports.
    pub import_ports: watch::Sender<ImportPorts>,
    /// The files that passwords are checked against.
    pub password_files: watch::Sender<PasswordFiles>,
    checker: Arc<Checker>,
    imports: ImportState,
    /// Cancelled when the connector begins to stop, which retires every tunnel.
    stopping: CancellationToken,
    /// Cancelled when the connector takes no more connections and UDP sessions for imports.
    handed_over: CancellationToken,
    tunnels: Tunnels,
    ejections: Ejections,
    budget: Arc<Budget>,
    /// How each attempt to open a stream has ended.
    outcomes: Mutex<BTreeMap<Outcome, u64>>,
}

impl Connector {
    /// A connector that dials nothing until it has its credentials and its directory.
    pub fn new(settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            directory: Default::default(),
            credentials: Default::default(),
            import_ports: Default::default(),
            password_files: Default::default(),
            checker: Default::default(),
            imports: Default::default(),
            stopping: Default::default(),
            handed_over: Default::default(),
            tunnels: Default::default(),
            ejections: Default::default(),
            budget: Budget::new(settings.limits),
            outcomes: Default::default(),
            settings,
        })
    }

    /// Keeps a tunnel to each relay until `stop`, and then until the last stream has ended or the drain time is over.
    pub async fn serve(self: Arc<Self>, stop: CancellationToken) {
        tokio::select! {
            () = self.keep_listeners() => {}
            () = self.serve_tunnels(stop) => {}
        }
    }

    async fn serve_tunnels(self: &Arc<Self>, stop: CancellationToken) {
        let mut tasks = tokio::task::JoinSet::new();
        stop.run_until_cancelled(self.keep_tunnels(&mut tasks)).await;
        self.stopping.cancel();
        let drained = async {
            if self.import_ports.borrow().count() > 0 {
                sleep(self.settings.handover).await;
            }
            self.handed_over.cancel();
            tasks.join_all().await
        };
        if timeout(self.settings.drain, drained).await.is_err() {
            tracing::warn!(streams = self.budget.streams(), "the drain time is over, and ends the open streams");
        }
    }

    /// Why the connector holds no tunnel, if it holds none.
    pub fn tunnel_state(&self) -> Result<(), String> {
        self.tunnels.state()
    }

    /// Why the connector cannot replace another yet, if it cannot. With nothing published or imported and no password
    /// file it needs no tunnel, so a tenant that uses only NodePorts need not reach the relay.
    pub fn readiness(&self) -> Result<(), String> {
        let directory = self.directory.borrow();
        if !directory.is_listed() {
            return Err("the PublishedServices and EndpointSlices have not been listed yet".into());
        }
        if !self.imports.has_started() {
            return Err("the ImportListeners have not been listed yet".into());
        }
        let password_files = self.password_files.borrow();
        if !password_files.is_listed() {
            return Err("the Secret with the password files has not been listed yet".into());
        }
        if directory.published() + self.import_ports.borrow().count() + password_files.count() == 0 {
            Ok(())
        } else {
            self.tunnel_state()
        }
    }
}
