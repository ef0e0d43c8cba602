//! Answers `kubectl fairlead explain` and `status`. A trace is made on demand and writes nothing.
//!
//! ```text
//! agent ──mTLS──────────┐
//!                       ├─▶ path (in the control loop) ─▶ probe (NodePorts, the tunnel, TLS, Envoy's counts) ─▶ answer
//! operator ─▶ loopback ─┘
//! ```
//!
//! No request names an address or a port to dial. The probe goes only to the object's backends, on admitted nodes or
//! through the relay, in its tenant or in one that offers it the export, and to the Envoys of its Proxy.

mod handshake;
mod limits;
mod path;
mod probe;
mod relay;

use std::collections::{BTreeSet, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;

use fairlead_proto::tracer_server::{Tracer, TracerServer};
use fairlead_proto::{BackendPath, Scope, StreamAttempt, TRACE_PORT, TraceRequest, TraceResponse, TunnelPath};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, mpsc, oneshot};
use tonic::transport::Server;
use tonic::{Request, Response, Status};

pub use self::handshake::Expected;
pub use self::path::TracePlan;
use self::probe::Prober;
pub use self::relay::RelayLink;
use crate::cache::CrdCache;
use crate::settings::Settings;
use crate::state::State;
use crate::sync::Access;

const TRACES_AT_ONCE: usize = 8;
/// The most traces at once for one agent, so that one tenant cannot keep the others and the operator waiting.
const TRACES_PER_AGENT: usize = 2;
const REQUEST_BYTES: usize = 16 << 10;

/// Something to read from the state that the control loop owns.
pub type Query = Box<dyn FnOnce(&CrdCache, &State) + Send>;

/// Answers requests for traces: finds an object's path in the control loop, and then probes it on the network.
pub struct Traces {
    /// Hands a query to the control loop, or drops it if that is too busy.
    query: Box<dyn Fn(Query) + Send + Sync>,
    settings: Arc<Settings>,
    access: Arc<Access>,
    prober: Prober,
    permits: Semaphore,
    shares: TenantPermits,
}

/// Each tenant's share of the traces that may run at once, kept while its agent traces.
#[derive(Default)]
struct TenantPermits(Mutex<HashMap<String, Arc<Semaphore>>>);

impl TenantPermits {
    fn of(&self, tenant: &str) -> Arc<Semaphore> {
        let mut shares = self.0.lock();
        shares.retain(|_, share| Arc::strong_count(share) > 1);
        shares.entry(tenant.to_owned()).or_insert_with(|| Arc::new(Semaphore::new(TRACES_PER_AGENT))).clone()
    }
}

/// One way in. Without `agents` it is the operator's, who may ask about any tenant.
pub struct TraceService {
    traces: Arc<Traces>,
    agents: Option<Arc<Access>>,
}

impl Traces {
    /// Makes the tracer, whose queries go to the control loop among its other `inputs`.
    pub fn new<I: Send + 'static>(
        settings: Arc<Settings>,
        access: Arc<Access>,
        inputs: mpsc::Sender<I>,
        wrap: fn(Query) -> I,
    ) -> Arc<Self> {
        let query = Box::new(move |query| drop(inputs.try_send(wrap(query))));
        let permits = Semaphore::new(TRACES_AT_ONCE);
        Arc::new(Self { query, settings, access, prober: Prober::default(), permits, shares: TenantPermits::default() })
    }

    /// The service for the agents' port.
    pub fn for_agents(self: Arc<Self>) -> TracerServer<TraceService> {
        let access = self.access.clone();
        self.service(Some(access))
    }

    /// Serves whoever may port-forward to this pod. It never returns, since the hub can work without it.
    pub async fn serve_operator(self: Arc<Self>) -> anyhow::Result<()> {
        let served = Server::builder().serve((Ipv4Addr::LOCALHOST, TRACE_PORT).into(), self.service(None));
        if let Err(cause) = served.await {
            tracing::warn!("cannot serve traces to kubectl fairlead explain on port {TRACE_PORT}: {cause:?}");
        }
        std::future::pending().await
    }

    fn service(self: Arc<Self>, agents: Option<Arc<Access>>) -> TracerServer<TraceService> {
        TracerServer::new(TraceService { traces: self, agents }).max_decoding_message_size(REQUEST_BYTES)
    }

    #[tracing::instrument(level = "error", skip_all, fields(tenant = request.tenant, object = request.name))]
    async fn trace(&self, request: TraceRequest) -> Result<TraceResponse, Status> {
        if is_ping(&request) {
            return Ok(TraceResponse { tenant: request.tenant, ..TraceResponse::default() });
        }
        let _turn = self.permits.acquire().await.map_err(|_| busy())?;
        let settings = self.settings.clone();
        let plan = match request.failing.clone() {
            Some(scope) => self.failing(request.tenant, scope).await?,
            None => self.read(move |crds, state| TracePlan::of(crds, state, &settings, &request)).await?,
        };
        Ok(self.prober.complete(plan, &RelayLink::new(self.settings.clone(), self.access.clone())).await)
    }

    /// Plans a trace of a whole tenant. Envoy's counts only rise, so they name suspects, which the probe then tries.
    async fn failing(&self, tenant: String, scope: Scope) -> Result<TracePlan, Status> {
        let mut plan = self.read(move |crds, state| TracePlan::of_tenant(crds, state, tenant)).await?;
        let Some((proxy, envoys)) = plan.envoys.clone() else { return Ok(plan) };
        let Some(suspects) = self.prober.suspects(proxy, &envoys, &plan.response.tenant).await else {
            return Ok(plan);
        };
        plan.response.counted = true;
        if suspects.is_empty() {
            return Ok(plan);
        }
        let settings = self.settings.clone();
        self.read(move |crds, state| plan.with_suspects(crds, state, &settings, &scope, &suspects)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&CrdCache, &State) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (answer, answered) = oneshot::channel();
        (self.query)(Box::new(move |crds, state| drop(answer.send(read(crds, state)))));
        answered.await.map_err(|_| busy())
    }
}

/// Whether a request only asks if the hub answers.
fn is_ping(request: &TraceRequest) -> bool {
    request.name.is_empty() && request.failing.is_none()
}

fn busy() -> Status {
    Status::resource_exhausted("the hub is too busy for a trace: try again")
}

#[tonic::async_trait]
impl Tracer for TraceService {
    async fn trace(&self, request: Request<TraceRequest>) -> Result<Response<TraceResponse>, Status> {
        let (_, extensions, mut request) = request.into_parts();
        let Some(access) = &self.agents else { return self.traces.trace(request).await.map(Response::new) };
        let tenant = access.tracing_tenant(&extensions)?;
        if !request.tenant.is_empty() && request.tenant != tenant {
            return Err(Status::permission_denied(format!("this agent may trace only the Tenant {tenant}")));
        }
        let share = self.traces.shares.of(&tenant);
        let _turn = if is_ping(&request) { None } else { share.acquire().await.ok() };
        request.tenant = tenant;
        let mut response = self.traces.trace(request).await?;
        response.backends.iter_mut().filter(|path| path.export.is_some()).for_each(conceal);
        Ok(Response::new(response))
    }
}

/// Leaves of an exporter's nodes and pods only what the importer's own connections would show.
fn conceal(path: &mut BackendPath) {
    (path.node_port, path.nodes, path.refused) = (0, 0, String::new());
    path.attempts.iter_mut().for_each(|attempt| attempt.address.clear());
    path.attempts.sort_by_key(|attempt| attempt.outcome);
    path.attempts.dedup();
    if let Some(tunnel) = &mut path.tunnel {
        let outcomes: BTreeSet<_> = tunnel.attempts.iter().map(|attempt| attempt.outcome).collect();
        let attempts = outcomes.into_iter().map(|outcome| StreamAttempt { outcome, ..StreamAttempt::default() });
        *tunnel = TunnelPath { attempts: attempts.collect(), ..TunnelPath::default() };
    }
    if let Some(envoy) = &mut path.envoy {
        envoy.unhealthy = 0;
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::attempt::Outcome;
    use fairlead_proto::{Attempt, EnvoyCounts};

    use super::*;

    #[test]
    fn a_tenant_that_uses_all_its_share_leaves_anothers_free() {
        let shares = TenantPermits::default();
        let taken: Vec<_> = (0..=TRACES_PER_AGENT).map(|_| shares.of("east").try_acquire_owned().ok()).collect();
        assert_eq!(taken.iter().flatten().count(), TRACES_PER_AGENT);
        assert!(shares.of("west").try_acquire_owned().is_ok());
        drop(taken);
        drop(shares.of("north"));
        assert_eq!(shares.0.lock().len(), 1);
    }

    #[test]
    fn an_importer_learns_neither_where_nor_how_many_its_exporters_nodes_are() {
        let refused = |address: &str| Attempt { address: address.into(), outcome: Outcome::Refused.into() };
        let envoy =
            |shunned| Some(EnvoyCounts { connects: 1, failures: 1, unhealthy: shunned, ..EnvoyCounts::default() });
        let attempts = vec![refused("192.0.2.1"), refused("192.0.2.2")];
        let mut path = BackendPath { node_port: 31_000, nodes: 2, attempts, envoy: envoy(2), ..BackendPath::default() };
        conceal(&mut path);
        assert_eq!(path, BackendPath { attempts: vec![refused("")], envoy: envoy(0), ..BackendPath::default() });
    }

    #[test]
    fn an_importer_learns_neither_the_service_behind_an_export_nor_its_pods() {
        let tried = |address: &str, outcome| StreamAttempt { address: address.into(), outcome };
        let attempts = vec![tried("10.0.0.1", 9), tried("10.0.0.2", 1), tried("10.0.0.3", 9)];
        let tunnel = Some(TunnelPath { service: Some(Default::default()), pods: 3, attempts });
        let mut path = BackendPath { tunnel, ..BackendPath::default() };
        conceal(&mut path);
        assert_eq!(
            path.tunnel,
            Some(TunnelPath { service: None, pods: 0, attempts: vec![tried("", 1), tried("", 9)] })
        );
    }
}
