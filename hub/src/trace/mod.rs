//! Answers `kubectl fairlead explain`. A trace is made on demand and writes nothing.
//!
//! ```text
//! agent ──mTLS──────────┐
//!                       ├─▶ survey (in the control loop) ─▶ probe (NodePorts, Envoy's counts) ─▶ answer
//! operator ─▶ loopback ─┘
//! ```
//!
//! No caller names an address or a port to dial. The probe goes only where Envoy sends the object's own traffic.

mod probe;
mod survey;

use std::net::Ipv4Addr;
use std::sync::Arc;

use fairlead_access::Access;
use fairlead_api::Records;
use fairlead_proto::tracer_server::{Tracer, TracerServer};
use fairlead_proto::{Family, Leg, TRACE_PORT, TraceRequest, TraceResponse};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tonic::transport::Server;
use tonic::{Request, Response, Status};

use self::probe::Prober;
use self::survey::Survey;
use crate::world::World;

const TRACES_AT_ONCE: usize = 8;
const REQUEST_BYTES: usize = 16 << 10;

/// Something to read from the state that the control loop owns.
pub type Look = Box<dyn FnOnce(&Records, &World) + Send>;

/// See the module.
pub struct Traces {
    /// Hands a look to the control loop, or drops it if that is too busy.
    look: Box<dyn Fn(Look) + Send + Sync>,
    families: Vec<Family>,
    prober: Prober,
    room: Semaphore,
}

/// One way in. Without `agents` it is the operator's, who may ask about any tenant.
pub struct Door {
    traces: Arc<Traces>,
    agents: Option<Arc<Access>>,
}

impl Traces {
    /// `families` are those of the management cluster's pods. Looks go to the control loop among its other `inputs`.
    pub fn new<I: Send + 'static>(families: Vec<Family>, inputs: mpsc::Sender<I>, wrap: fn(Look) -> I) -> Arc<Self> {
        let look = Box::new(move |look| drop(inputs.try_send(wrap(look))));
        Arc::new(Self { look, families, prober: Prober::default(), room: Semaphore::new(TRACES_AT_ONCE) })
    }

    /// The service for the agents' port.
    pub fn for_agents(self: Arc<Self>, access: Arc<Access>) -> TracerServer<Door> {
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

    fn service(self: Arc<Self>, agents: Option<Arc<Access>>) -> TracerServer<Door> {
        TracerServer::new(Door { traces: self, agents }).max_decoding_message_size(REQUEST_BYTES)
    }

    async fn trace(&self, request: TraceRequest) -> Result<TraceResponse, Status> {
        if request.name.is_empty() {
            return Ok(TraceResponse { tenant: request.tenant, ..TraceResponse::default() });
        }
        let busy = || Status::resource_exhausted("the hub is too busy for a trace: try again");
        let _turn = self.room.acquire().await.map_err(|_| busy())?;
        let ((answer, answered), families) = (oneshot::channel(), self.families.clone());
        (self.look)(Box::new(move |records, world| drop(answer.send(Survey::of(records, world, &families, &request)))));
        Ok(self.prober.complete(answered.await.map_err(|_| busy())?).await)
    }
}

#[tonic::async_trait]
impl Tracer for Door {
    async fn trace(&self, request: Request<TraceRequest>) -> Result<Response<TraceResponse>, Status> {
        let (_, extensions, mut request) = request.into_parts();
        let Some(access) = &self.agents else { return self.traces.trace(request).await.map(Response::new) };
        let tenant = access.tracing_tenant(&extensions)?;
        if !request.tenant.is_empty() && request.tenant != tenant {
            return Err(Status::permission_denied(format!("this agent may trace only the Tenant {tenant}")));
        }
        request.tenant = tenant;
        let mut response = self.traces.trace(request).await?;
        response.legs.iter_mut().filter(|leg| leg.export.is_some()).for_each(conceal);
        Ok(Response::new(response))
    }
}

/// Leaves of an exporter's nodes only what the importer's own connections would show.
fn conceal(leg: &mut Leg) {
    (leg.node_port, leg.nodes, leg.refused) = (0, 0, String::new());
    leg.attempts.iter_mut().for_each(|attempt| attempt.address.clear());
    leg.attempts.sort_by_key(|attempt| attempt.outcome);
    leg.attempts.dedup();
    if let Some(envoy) = &mut leg.envoy {
        (envoy.shunned, envoy.nodes) = (0, 0);
    }
}
