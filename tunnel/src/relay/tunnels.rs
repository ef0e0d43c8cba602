//! The tunnels that each tenant's connectors have dialled.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::stream_attempt::Outcome;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::Relay;
use super::listener::Connection;
use crate::messages::Notice;
use crate::mux::{Budget, Limits, Session, Side};

/// How long a stopping relay sees no stream on a tunnel before it counts that tunnel as drained.
const IDLE: Duration = Duration::from_millis(500);

/// The most handshakes with Envoys that one tenant has under way, so that a burst leaves time for other tenants.
const DIALS: usize = 128;

/// The tunnels of all tenants.
pub struct Tunnels {
    limits: Limits,
    pub tenants: Mutex<HashMap<String, TenantTunnels>>,
}

/// One tenant's tunnels, and what has passed through them.
pub struct TenantTunnels {
    pub sessions: Vec<Session>,
    pub budget: Arc<Budget>,
    /// How each attempt to open a stream has ended.
    pub outcomes: BTreeMap<Outcome, u64>,
    /// How each attempt to open a stream to an import has ended.
    pub import_outcomes: BTreeMap<Outcome, u64>,
    /// The turns to dial an Envoy for an import.
    dials: Arc<Semaphore>,
    /// When a stream last found a live tunnel, or a tunnel last ended.
    seen_at: Option<Instant>,
    turn: usize,
}

impl Tunnels {
    pub fn new(limits: Limits) -> Self {
        Self { limits, tenants: Mutex::default() }
    }

    fn with<T>(&self, tenant: &str, change: impl FnOnce(&mut TenantTunnels) -> T) -> T {
        let mut tenants = self.tenants.lock();
        if let Some(known) = tenants.get_mut(tenant) {
            return change(known);
        }
        let (sessions, outcomes, import_outcomes, seen_at, turn) = Default::default();
        let (budget, dials) = (Budget::new(self.limits), Semaphore::new(DIALS).into());
        let new = TenantTunnels { sessions, budget, outcomes, import_outcomes, dials, seen_at, turn };
        change(tenants.entry(tenant.to_owned()).or_insert(new))
    }

    pub fn budget(&self, tenant: &str) -> Arc<Budget> {
        self.with(tenant, |it| it.budget.clone())
    }

    pub fn count(&self, tenant: &str, outcome: Outcome) {
        self.with(tenant, |it| *it.outcomes.entry(outcome).or_default() += 1);
    }

    pub fn count_import(&self, tenant: &str, outcome: Outcome) {
        self.with(tenant, |it| *it.import_outcomes.entry(outcome).or_default() += 1);
    }

    pub fn dials(&self, tenant: &str) -> Arc<Semaphore> {
        self.with(tenant, |it| it.dials.clone())
    }

    /// The tenant's next live tunnel in turn. A draining one is chosen only if there is no other.
    pub fn choose(&self, tenant: &str) -> Option<Session> {
        self.with(tenant, |it| {
            it.turn = it.turn.wrapping_add(1);
            let live: Vec<_> = it.sessions.iter().filter(|session| session.is_alive()).collect();
            let fresh: Vec<_> = live.iter().copied().filter(|session| !session.is_draining()).collect();
            let candidates = if fresh.is_empty() { live } else { fresh };
            let chosen = Session::clone(candidates.get(it.turn.checked_rem(candidates.len())?)?);
            it.seen_at = Some(Instant::now());
            Some(chosen)
        })
    }

    /// Whether the tenant has had a tunnel here within `time`, so that its connectors may be dialling again.
    pub fn was_seen_within(&self, tenant: &str, time: Duration) -> bool {
        let is_recent = |it: &mut TenantTunnels| {
            it.seen_at.is_some_and(|at| at.elapsed() < time) || it.sessions.iter().any(|it| it.silent_for() < time)
        };
        self.with(tenant, is_recent)
    }

    pub fn streams(&self) -> usize {
        self.tenants.lock().values().map(|tenant| tenant.budget.streams()).sum()
    }

    /// Returns once no tunnel has a stream.
    pub async fn idle(&self) {
        let sessions: Vec<_> = self.tenants.lock().values().flat_map(|tenant| tenant.sessions.clone()).collect();
        futures::future::join_all(sessions.iter().map(|session| session.idle_for(IDLE))).await;
    }
}

/// Keeps a tunnel among its tenant's until it is dropped.
struct Registration<'a>(&'a Tunnels, &'a str, &'a Session);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.with(self.1, |tenant| {
            tenant.sessions.retain(|session| session != self.2);
            tenant.seen_at = tenant.seen_at.max(Instant::now().checked_sub(self.2.silent_for()));
        });
    }
}

impl Relay {
    /// Serves one tunnel of `tenant` until it ends.
    pub(super) async fn serve_connector(self: &Arc<Self>, tenant: &str, connection: Connection) {
        let session = Session::new(Side::Listener, self.tunnels.budget(tenant));
        let register = async {
            // A connector that already has a tunnel to this relay closes the new one without an answer.
            session.notices().wait_for(Option::is_some).await.ok();
            tracing::info!("a connector has opened a tunnel");
            self.tunnels.with(tenant, |it| it.sessions.push(session.clone()));
            let _registration = Registration(&self.tunnels, tenant, &session);
            std::future::pending::<()>().await;
        };
        let importer = Arc::<str>::from(tenant);
        let opened = |open, stream| drop(tokio::spawn(self.clone().import(importer.clone(), open, stream)));
        let run = session.clone().run(connection, opened);
        tokio::select! {
            cause = run => if session.notices().borrow().is_some() {
                tracing::info!("a tunnel has ended: {cause}");
            },
            () = register => {}
            () = self.announce_state(&session) => {}
        }
    }

    /// Tells a connector which relays there are and whether this one is stopping, now and on each change.
    async fn announce_state(&self, session: &Session) {
        let mut peers = self.peers.subscribe();
        loop {
            let relays = peers.borrow_and_update().iter().filter(|it| it.is_ready).map(|it| it.name.clone()).collect();
            let draining = self.stopping.is_cancelled();
            session.announce(&Notice { relay: self.settings.name.clone(), relays, draining, ..Notice::default() });
            tokio::select! {
                _ = peers.changed() => {}
                () = self.stopping.cancelled(), if !draining => {}
            }
        }
    }
}
