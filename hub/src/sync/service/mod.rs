//! The three calls that an agent can make.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::{Lifetimes, names};
use fairlead_pki::authority::Authority;
use fairlead_pki::identity::{Agent, Identity, RequestedKey, is_id};
use fairlead_pki::{JoinToken, MalformedToken};
use fairlead_proto::hub_server::Hub;
use fairlead_proto::{AgentMessage, Credentials, HubMessage, JoinRequest, RenewRequest};
use fairlead_runtime::{Key, WriteError};
use futures::stream::BoxStream;
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, Streaming};
use tracing::Instrument;

use crate::credentials::enrolment::{AgentState, Denial, JoinAttempt, NEW_TOKEN};
use crate::credentials::{enrolment, live};
use crate::sync::listener::Peer;
use crate::sync::metrics::Call;
use crate::sync::stream::{Caller, CatchUp};
use crate::sync::{Access, stream};

/// How long the records get to catch up with something that the caller may have seen first.
const LAG: Duration = Duration::from_secs(1);
const LOOK_AGAIN: Duration = Duration::from_millis(50);

pub struct AgentService {
    access: Arc<Access>,
    catch_up: CatchUp,
    stop: CancellationToken,
    /// Each stream's task holds a receiver until it has made its last write.
    streams: watch::Sender<()>,
    serving_since: Timestamp,
}

/// What a certificate is shown for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Renew,
    Sync,
}

#[tonic::async_trait]
impl Hub for AgentService {
    type SyncStream = BoxStream<'static, Result<HubMessage, Status>>;

    async fn join(&self, request: Request<JoinRequest>) -> Result<Response<Credentials>, Status> {
        let address = peer(&request)?.address;
        let JoinRequest { token, csr, cluster } = request.into_inner();
        let malformed = |cause: MalformedToken| Status::unauthenticated(cause.to_string());
        let token: JoinToken = token.parse().map_err(malformed).map_err(|why| self.count_refusal(address, why))?;
        if !is_id(&cluster) {
            return Err(Status::invalid_argument("cluster must be the UID of the namespace kube-system"));
        }
        let key = RequestedKey::from_csr(&csr).map_err(|why| self.count_refusal(address, why))?;
        let attempt = JoinAttempt { token: &token, key_fingerprint: &key.fingerprint, cluster: &cluster };
        let span = tracing::error_span!("join", tenant = &*token.tenant, %address);
        let agent = self.enrol(&attempt, address).instrument(span).await?;
        self.count_call(&agent)?;
        self.credentials(&Identity::Agent(agent), &key)
    }

    async fn renew(&self, request: Request<RenewRequest>) -> Result<Response<Credentials>, Status> {
        let caller = self.authenticate(&peer(&request)?, Purpose::Renew).await;
        let (agent, _) = caller.inspect_err(|status| self.access.metrics.count_denial(Call::Renew, status))?;
        let _span = tracing::error_span!("renew", tenant = &*agent.tenant).entered();
        let RenewRequest { csr, for_connector } = request.into_inner();
        let identity = if for_connector { Identity::Connector(agent) } else { Identity::Agent(agent) };
        self.credentials(&identity, &RequestedKey::from_csr(&csr)?)
    }

    async fn sync(&self, request: Request<Streaming<AgentMessage>>) -> Result<Response<Self::SyncStream>, Status> {
        let peer = peer(&request)?;
        let caller = self.authenticate(&peer, Purpose::Sync).await;
        let (agent, namespace) = caller.inspect_err(|status| self.access.metrics.count_denial(Call::Sync, status))?;
        let (serving_since, catch_up) = (self.serving_since, self.catch_up.clone());
        let caller = Caller { agent, namespace, chain: peer.chain, serving_since, catch_up };
        let (access, stop) = (self.access.clone(), self.stop.clone());
        Ok(Response::new(stream::spawn(access, caller, request.into_inner(), stop, self.streams.subscribe())))
    }
}

impl AgentService {
    pub fn new(access: Arc<Access>, catch_up: CatchUp, stop: CancellationToken, streams: watch::Sender<()>) -> Self {
        Self { access, catch_up, stop, streams, serving_since: Timestamp::now() }
    }

    async fn enrol(&self, attempt: &JoinAttempt<'_>, address: IpAddr) -> Result<Agent, Status> {
        let decide = || enrolment::admit(&self.access.crds.read(), attempt, Timestamp::now());
        let mut decision = decide();
        if let Err(denial) = decision {
            let refusal = self.count_refusal(address, denial.into());
            if refusal.code() == tonic::Code::ResourceExhausted {
                return Err(refusal);
            }
            // A token that was issued a moment ago may not have reached this replica.
            if matches!(denial, Denial::Wrong | Denial::Loading) {
                await_records(|| decide().is_ok()).await;
                decision = decide();
            }
        }
        let accepted = decision.inspect_err(|denial| tracing::debug!("refused a join: {denial}"))?;
        let Some(write) = accepted.write else { return Ok(accepted.agent) };
        match write.send(&self.access.client).await {
            Ok(_) => {
                tracing::info!(cluster = %accepted.agent.cluster, "an agent has joined");
                Ok(accepted.agent)
            }
            // Another join won. Whether it had the same key shows when its write arrives.
            Err(WriteError::Stale(_)) => {
                await_records(|| !decide().is_ok_and(|again| again.write.is_some())).await;
                let again = decide()?;
                again.write.is_none().then_some(again.agent).ok_or_else(catching_up)
            }
            Err(WriteError::Failed(cause)) => {
                tracing::warn!("cannot record a join: {cause}");
                Err(Status::unavailable("the hub cannot record the join: see its log, and try again"))
            }
        }
    }

    /// The agent that holds `peer`'s certificate, and its tenant's namespace.
    async fn authenticate(&self, peer: &Peer, purpose: Purpose) -> Result<(Agent, Arc<str>), Status> {
        let (authority, lifetimes) = (self.access.keyring.require()?, self.access.crds.read().lifetimes());
        let agent = certified_agent(&authority, &peer.chain, purpose, lifetimes, Timestamp::now())?;
        self.count_call(&agent)?;
        let agent_state = || enrolment::agent_state(&self.access.crds.read(), &agent);
        if agent_state() == AgentState::Revoked && !self.is_enrolled_live(&agent).await? {
            return Err(enrolment::revoked(&self.access.crds.read(), &agent));
        }
        await_records(|| matches!(agent_state(), AgentState::Enrolled(_))).await;
        match agent_state() {
            AgentState::Enrolled(namespace) => Ok((agent, namespace)),
            AgentState::Loading | AgentState::Revoked => Err(catching_up()),
        }
    }

    /// Asks the API server, since lagging records take an agent that has just joined elsewhere for revoked.
    async fn is_enrolled_live(&self, agent: &Agent) -> Result<bool, Status> {
        let client = &self.access.client;
        let Some(tenant) = live::tenant(client, &agent.tenant).await?.filter(|tenant| !tenant.is_deleting()) else {
            return Ok(false);
        };
        let identity = live::secret(client, &Key::new(tenant.wanted_namespace(), names::AGENT_IDENTITY)).await?;
        Ok(identity.is_some_and(|identity| enrolment::names_agent(&identity, agent)))
    }

    fn credentials(&self, identity: &Identity, key: &RequestedKey) -> Result<Response<Credentials>, Status> {
        let (authority, lifetimes) = (self.access.keyring.require()?, self.access.crds.read().lifetimes());
        let certificate = authority
            .issue_client(identity, &key.public, lifetimes.certificate(), Timestamp::now())
            .map_err(|cause| Status::internal(format!("the hub cannot issue a certificate: {cause:#}")))?;
        Ok(Response::new(Credentials { certificate, authorities: authority.bundle().to_owned() }))
    }

    /// Counts a refused join against its address. Valid tokens are not counted, so no neighbour can lock them out.
    fn count_refusal(&self, address: IpAddr, refusal: Status) -> Status {
        self.access.metrics.count_denial(Call::Join, &refusal);
        let source = match address {
            IpAddr::V4(_) => address,
            // One host has a whole /64 to choose from.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        };
        match self.access.refused_joins.admits(&source, Instant::now()) {
            true => refusal,
            false => Status::resource_exhausted("too many refused joins from this address: check the token, and wait"),
        }
    }

    fn count_call(&self, agent: &Agent) -> Result<(), Status> {
        let refusal = || Status::resource_exhausted("this agent connects or renews too often: wait, and try again");
        self.access.agent_calls.admits(&agent.id, Instant::now()).then_some(()).ok_or_else(refusal)
    }
}

/// The agent that `chain` names, if its certificate is good for `purpose`. The agent may have been revoked.
pub fn certified_agent(
    authority: &Authority,
    chain: &[CertificateDer<'_>],
    purpose: Purpose,
    lifetimes: Lifetimes,
    now: Timestamp,
) -> Result<Agent, Status> {
    if chain.is_empty() {
        return Err(Status::unauthenticated("a client certificate is required: join with the tenant's token first"));
    }
    let rejoin = |cause: &str| Status::unauthenticated(format!("{cause}. To join again, {NEW_TOKEN}"));
    let leaf = authority.recognise(chain).ok_or_else(|| rejoin("the client certificate is not from this hub's CA"))?;
    let refuse = |cause| Err(Status::permission_denied(cause));
    let agent = match leaf.identity {
        Identity::Agent(agent) => agent,
        Identity::Envoy { .. } => return refuse("this is an Envoy's certificate, not an agent's: dial the xDS port"),
        Identity::Connector(_) | Identity::Relay => {
            return refuse("this certificate is for the tunnel, and not an agent's: dial the relay's port");
        }
    };
    let expired = format!("the client certificate expired at {}", leaf.not_after);
    if now.duration_since(leaf.not_after) > lifetimes.renewal_grace() {
        return Err(rejoin(&format!("{expired}, too long ago to be renewed")));
    }
    if now > leaf.not_after && purpose != Purpose::Renew {
        return Err(Status::unauthenticated(format!("{expired}: renew it")));
    }
    Ok(agent)
}

fn peer<T>(request: &Request<T>) -> Result<Peer, Status> {
    request.extensions().get().cloned().ok_or_else(|| Status::internal("the request came by no known connection"))
}

fn catching_up() -> Status {
    Status::unavailable("this hub replica is still catching up: try again")
}

/// Waits until `caught_up` returns true, or for [`LAG`] at most.
async fn await_records(caught_up: impl Fn() -> bool) {
    let deadline = Instant::now() + LAG;
    while !caught_up() && Instant::now() < deadline {
        sleep(LOOK_AGAIN).await;
    }
}

#[cfg(test)]
mod tests;
