//! Who may talk to the hub, and the agents' streams.
//!
//! ```text
//! CA Secret ──▶ keyring ──▶ listener (TLS) ──▶ service ──Join, Renew──▶ enrolment
//!  history ◀──────▶│             │                └───────Sync───────▶ stream: one task and one Session a stream
//!                  ▼             ▼
//!        Envoys' Secrets     the caller's routes, which ask `Access::envoy` who is calling
//! ```
//!
//! Every decision is a synchronous function of [`CrdCache`], which watches feed and which therefore lag. So each write
//! names the version that it was decided on, and the two answers that a retry cannot take back, a deletion and the
//! refusal of a certificate, are first confirmed with the API server.

mod ca_history;
mod listener;
mod metrics;
mod rate;
mod service;
mod stream;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::hub_server::HubServer;
use fairlead_proto::limits;
use fairlead_runtime::Key;
use jiff::Timestamp;
use kube::Client;
use parking_lot::RwLock;
use tokio::net::TcpListener;
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use crate::cache::CrdCache;
use crate::credentials::keyring::Keyring;
use crate::credentials::{Enrolment, Upkeep, enrolment, envoy, relay};
use crate::sync::metrics::{Call, StreamMetrics};
use crate::sync::rate::{Limiter, Rate};
use crate::sync::service::AgentService;
use crate::sync::stream::{ChangeBus, WriteLimiter};

/// How often one address may have a join refused. A NodePort makes all agents look like a few addresses.
const REFUSED_JOINS: Rate = Rate { per_second: 2, burst: 60 };
/// How often one agent may open a stream or get a certificate. Each stream costs writes to its Tenant.
const AGENT_CALLS: Rate = Rate { per_second: 2, burst: 30 };
/// How often one agent may ask for a trace. Each trace costs some dozens of connects.
const AGENT_TRACES: Rate = Rate { per_second: 4, burst: 60 };
/// How long a stopping hub waits for its streams to record that they have ended.
const LAST_WRITES: Duration = Duration::from_secs(1);

/// Closes the connection that the request with these extensions came by. Envoy opens each new stream on the connection
/// that it has, so nothing less sends it to another replica.
pub fn hang_up(extensions: &http::Extensions) {
    if let Some(peer) = extensions.get::<listener::Peer>() {
        peer.close.cancel();
    }
}

/// The identity of this hub replica.
#[derive(Clone, Debug)]
pub struct Settings {
    /// The name of this process, as in [`CrdCache::replicas`].
    pub replica: String,
    /// The CA Secret.
    pub authority: Key,
    /// The hub's release.
    pub version: String,
}

/// What has changed in the records.
#[derive(Clone, Debug)]
pub enum Changed {
    /// The HubConfig.
    Config,
    /// The set of live hub processes.
    Replicas,
    /// The relay's ports at the hub's address.
    RelayPorts,
    /// A Tenant, its namespace, or whether that namespace's Secrets are listed.
    Tenant(Arc<str>),
    /// One of the hub's own Secrets.
    Secret(Key),
    /// A LoadBalancer.
    LoadBalancer(Key),
    /// A NodeSet.
    NodeSet(Key),
    /// A PodSet.
    PodSet(Key),
    /// A Route.
    Route(Key),
    /// A Secret that an agent sent.
    Tls(Key),
    /// An Export, and the names that it had or has for any peer. The set is empty if only the status has changed.
    Export(Key, BTreeSet<Key>),
}

/// Serves the ports for agents and for Envoys, and keeps the credentials with which both authenticate.
pub struct Access {
    client: Client,
    settings: Settings,
    crds: Arc<RwLock<CrdCache>>,
    keyring: Arc<Keyring>,
    changes: ChangeBus,
    metrics: StreamMetrics,
    write_limiter: WriteLimiter,
    refused_joins: Limiter<IpAddr>,
    /// Limits calls by the id in the certificate, so that a revoked agent cannot use up its successor's limit.
    agent_calls: Limiter<String>,
    /// Traces have their own limit, so that tracing never keeps an agent from connecting.
    agent_traces: Limiter<String>,
}

impl Access {
    /// Prepares to serve. The caller must not hold the lock on `crds`.
    pub fn new(client: Client, settings: Settings, crds: Arc<RwLock<CrdCache>>) -> Arc<Self> {
        let keyring = Arc::new(Keyring::new(settings.authority.clone()));
        keyring.refresh(&crds.read(), Timestamp::now());
        Arc::new(Self {
            client,
            settings,
            crds,
            keyring,
            changes: ChangeBus::default(),
            metrics: StreamMetrics::default(),
            write_limiter: WriteLimiter::default(),
            refused_joins: Limiter::new(REFUSED_JOINS),
            agent_calls: Limiter::new(AGENT_CALLS),
            agent_traces: Limiter::new(AGENT_TRACES),
        })
    }

    /// Wakes the streams that `change` concerns. Call it after the records changed, with no lock held.
    pub fn changed(&self, change: Changed) {
        match &change {
            Changed::Secret(key) if self.keyring.follows(key) => self.reload(),
            Changed::Config => self.reload(),
            _ => self.changes.deliver(&self.crds.read(), change),
        }
    }

    /// Whether a usable CA is loaded. A CA Secret that later breaks or goes leaves the last good one in use.
    pub fn has_authority(&self) -> bool {
        self.keyring.authority().is_some()
    }

    /// Keeps a tenant's Secrets `agent-identity` and `join-token`. Plan again when they or the CA change.
    pub fn reconcile_enrolment(&self, crds: &CrdCache, tenant: &str, now: Timestamp) -> (Upkeep, Enrolment) {
        match self.keyring.refresh(crds, now) {
            Some(authority) => enrolment::plan(crds, &authority, tenant, now),
            None => (Upkeep::default(), Enrolment::Preparing),
        }
    }

    /// Keeps the Secret of a Proxy's Envoys: their credentials, and `files`. Plan again when it, the CA or the
    /// HubConfig change.
    pub fn reconcile_envoy_credentials(
        &self,
        crds: &CrdCache,
        proxy: &Key,
        files: &[(&'static str, String)],
        now: Timestamp,
    ) -> Upkeep {
        let authority = self.keyring.refresh(crds, now);
        authority.map(|authority| envoy::plan(crds, &authority, proxy, files, now)).unwrap_or_default()
    }

    /// Keeps the relay's Secret, which is `secret`. Plan again when it, the CA or the HubConfig change.
    pub fn reconcile_relay_credentials(&self, crds: &CrdCache, secret: &Key, now: Timestamp) -> Upkeep {
        let authority = self.keyring.refresh(crds, now);
        authority.map(|authority| relay::plan(crds, &authority, secret, now)).unwrap_or_default()
    }

    /// The TLS settings with which the hub's probes connect to a relay.
    pub fn relay_client_config(&self) -> anyhow::Result<rustls::ClientConfig> {
        relay::probe_config(&*self.keyring.require()?, Timestamp::now())
    }

    /// The Proxy whose Envoy made the request with these extensions. The caller must not hold the records' lock.
    pub fn envoy(&self, extensions: &http::Extensions) -> Result<Key, tonic::Status> {
        let chain = extensions.get::<listener::Peer>().map_or(&[][..], |peer| &peer.chain);
        let authority = self.keyring.require()?;
        envoy::admit(&self.crds.read(), &authority, chain, Timestamp::now())
            .inspect_err(|status| self.metrics.count_denial(Call::Xds, status))
    }

    /// The Tenant whose agent asks for a trace with these extensions. The caller must not hold the records' lock.
    pub fn tracing_tenant(&self, extensions: &http::Extensions) -> Result<String, tonic::Status> {
        let chain = extensions.get::<listener::Peer>().map_or(&[][..], |peer| &peer.chain);
        let (authority, crds) = (self.keyring.require()?, self.crds.read());
        let agent =
            service::certified_agent(&authority, chain, service::Purpose::Sync, crds.lifetimes(), Timestamp::now())?;
        if !matches!(enrolment::agent_state(&crds, &agent), enrolment::AgentState::Enrolled(_)) {
            return Err(enrolment::revoked(&crds, &agent));
        }
        let refusal =
            || tonic::Status::resource_exhausted("this tenant asks for traces too often: wait, and try again");
        self.agent_traces.admits(&agent.id, tokio::time::Instant::now()).then_some(agent.tenant).ok_or_else(refusal)
    }

    /// Serves agents until `stop`, then ends their streams and returns within about a second. The port also serves
    /// `others`, which anybody can reach. Meanwhile it keeps the CA's history.
    ///
    /// `catch_up` must answer when the records hold all that the API server held at the time of the call.
    pub async fn serve_agents(
        self: Arc<Self>,
        listener: TcpListener,
        others: Routes,
        catch_up: impl Fn() -> oneshot::Receiver<()> + Send + Sync + 'static,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        self.reload();
        let streams = watch::Sender::new(());
        let service = AgentService::new(self.clone(), Arc::new(catch_up), stop.clone(), streams.clone());
        let routes = others.add_service(HubServer::new(service).max_decoding_message_size(limits::MESSAGE_BYTES));
        let last_writes = async {
            stop.run_until_cancelled(ca_history::run(&self)).await;
            tokio::time::timeout(LAST_WRITES, streams.closed()).await.ok();
            Ok(())
        };
        tokio::try_join!(listener::serve(listener, self.keyring.clone(), routes, stop.clone()), last_writes).map(drop)
    }

    /// Serves `routes` to Envoys until `stop`, then ends their streams and returns within about a second. Anybody can
    /// reach the routes: each must ask [`envoy`](Self::envoy) who is calling.
    pub async fn serve_envoys(
        self: Arc<Self>,
        listener: TcpListener,
        routes: Routes,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        self.reload();
        listener::serve(listener, self.keyring.clone(), routes, stop).await
    }

    fn reload(&self) {
        let crds = self.crds.read();
        self.keyring.refresh(&crds, Timestamp::now());
        self.changes.deliver(&crds, Changed::Config);
    }
}
