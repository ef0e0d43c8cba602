//! Keeps a stream to the hub open for as long as this replica leads.

mod connector;
mod identity;
mod identity_secret;
mod token;
pub(crate) mod trace;

use std::time::Duration;

use fairlead_pki::dial;
use fairlead_pki::dial::DialError;
use fairlead_proto::hub_client::HubClient;
use fairlead_proto::{
    AgentMessage, Hello, HubMessage, PROTOCOL_VERSION, Reason, Trust, agent_message, hub_message, tunnel,
};
use jiff::Timestamp;
use kube::Client;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};
use tracing::Instrument;

use self::connector::ConnectorSecret;
use self::identity::Identity;
use self::trace::LinkState;
use fairlead_translation::notice::Notice;
use fairlead_translation::options;

const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LAST_BACKOFF: Duration = Duration::from_secs(3);
/// The hub may first have to find out whether another agent process still answers.
const WELCOME_DEADLINE: Duration = Duration::from_secs(20);
/// How long a failure that usually passes must last to be worth an Event.
const EVENT_DELAY: Duration = Duration::from_secs(10);
/// How often a lasting failure is reported again. Events expire.
const REMINDER: Duration = Duration::from_secs(300);
/// How long another process must have held the tenant for this one to be no mere successor.
const CONTENDING: Duration = Duration::from_secs(30);
const OUTBOUND_MESSAGES: usize = 32;

/// What the link tells the leader's loop.
#[allow(clippy::large_enum_variant, reason = "nearly all news is a message")]
pub(crate) enum LinkEvent {
    /// The hub has accepted a new stream. Dropping the sender ends our half of it.
    Connected(mpsc::Sender<AgentMessage>),
    Message(hub_message::Body),
    /// An attempt has ended. If it failed, the process's [`LinkState`] has the cause by now.
    Disconnected,
}

/// Why there is no stream.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
struct Failure {
    reason: Reason,
    message: String,
}

impl Failure {
    fn new(reason: Reason, message: impl ToString) -> Self {
        Self { reason, message: message.to_string() }
    }

    fn join(cause: impl std::fmt::Display) -> Self {
        Self::new(Reason::JoinFailed, format!("cannot join: {cause}"))
    }

    /// The hub has revoked the agent, and has none of its load balancers.
    fn removed() -> Self {
        Self::new(Reason::RemovedFromHub, dial::REMOVED_MESSAGE)
    }
}

impl From<DialError> for Failure {
    fn from(error: DialError) -> Self {
        match error {
            DialError::Untrusted(..) | DialError::Credentials(_) => Self::new(Reason::CredentialsRejected, error),
            DialError::Address(_) | DialError::Unreachable(..) => Self::new(Reason::HubUnreachable, error),
        }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let cause = std::error::Error::source(&status).map_or_else(|| status.message().to_owned(), dial::whole_cause);
        let reason = match status.code() {
            Code::Unauthenticated if status.metadata().contains_key(dial::REMOVED_KEY) => return Self::removed(),
            Code::Unauthenticated | Code::PermissionDenied => Reason::CredentialsRejected,
            Code::AlreadyExists => Reason::TenantOccupied,
            Code::FailedPrecondition | Code::Unimplemented => Reason::HubIncompatible,
            _ if is_tls_alert(&cause) => Reason::CredentialsRejected,
            _ => return Self::new(Reason::HubUnreachable, format!("the call to the hub failed: {cause}")),
        };
        Self::new(reason, format!("the hub refused: {cause}"))
    }
}

/// Connects and reconnects until the receiver of `events` is gone.
pub(crate) async fn run(process: Process, events: mpsc::Sender<LinkEvent>) {
    let (identity, connector) = (Identity::new(&process), ConnectorSecret::new(&process));
    let mut link =
        Link { identity, connector, process, events, failing_since: None, occupied: None, reported: Vec::new() };
    let mut backoff = FIRST_BACKOFF;
    loop {
        let started = Instant::now();
        let span = tracing::error_span!("stream", tenant = tracing::field::Empty, address = link.process.hub.address);
        let outcome = link.connect().instrument(span.clone()).await;
        if let Err(failure) = &outcome {
            link.note(failure);
        }
        if link.events.send(LinkEvent::Disconnected).await.is_err() {
            return;
        }
        // A hub that welcomes us and then fails at once must not be called in a tight loop.
        if link.failing_since.is_none() && started.elapsed() > LAST_BACKOFF {
            backoff = FIRST_BACKOFF;
        }
        let Err(failure) = outcome else { continue };
        link.report(failure).instrument(span).await;
        sleep(backoff.mul_f64(rand::random_range(0.5..1.0))).await;
        backoff = LAST_BACKOFF.min(backoff * 2);
    }
}

struct Link {
    process: Process,
    identity: Identity,
    connector: ConnectorSecret,
    events: mpsc::Sender<LinkEvent>,
    failing_since: Option<Instant>,
    /// The first and the latest time since the last stream that another process held the tenant.
    occupied: Option<(Instant, Instant)>,
    /// The failures since the last stream: when each was logged, and whether it has had its Event.
    reported: Vec<(Failure, Instant, bool)>,
}

impl Link {
    /// Runs one stream, which ends without a failure only to make way for a stream with a new certificate.
    async fn connect(&mut self) -> Result<(), Failure> {
        self.identity.prepare().await?;
        let channel = self.identity.dial().await?;
        let mut hub = HubClient::new(channel.clone());
        let hello = Hello {
            protocol: PROTOCOL_VERSION,
            features: vec![tunnel::FEATURE.into(), fairlead_proto::hub_names::FEATURE.into()],
            version: crate::VERSION.into(),
            process: self.process.id.clone(),
            cluster: self.process.cluster.clone(),
            contender: self.occupied.is_some_and(|(first, latest)| latest - first >= CONTENDING),
        };
        let (outbound, queued) = mpsc::channel(OUTBOUND_MESSAGES);
        let _ = outbound.try_send(AgentMessage { body: Some(agent_message::Body::Hello(hello)) });
        let opening = async {
            let mut inbound = hub.sync(ReceiverStream::new(queued)).await?.into_inner();
            Ok::<_, Failure>((receive(&mut inbound).await?, inbound))
        };
        let late = |_| Failure::new(Reason::HubUnreachable, "the hub did not answer the agent's greeting");
        let (first, mut inbound) = timeout(WELCOME_DEADLINE, opening).await.map_err(late)??;
        let tenant = match first {
            hub_message::Body::Welcome(welcome) if welcome.protocol == PROTOCOL_VERSION => {
                tracing::info!(tenant = welcome.tenant, hub_version = welcome.version, "connected to the hub");
                tracing::Span::current().record("tenant", &welcome.tenant);
                crate::metrics::connected(&welcome.tenant);
                let tenant = welcome.tenant.clone();
                let _ = self.events.send(LinkEvent::Message(hub_message::Body::Welcome(welcome))).await;
                tenant
            }
            _ => {
                return Err(Failure::new(
                    Reason::HubIncompatible,
                    "the hub speaks another protocol: upgrade the older side",
                ));
            }
        };
        self.identity.accepted();
        let _open = self.process.link_state.open(channel.clone());
        (self.failing_since, self.occupied) = (None, None);
        self.reported.clear();

        // Once the controller has left, the stream is still read to its end, so that the Goodbye gets through.
        let _ = self.events.send(LinkEvent::Connected(outbound)).await;
        let (trust, trusted) = watch::channel(Trust::default());
        let (transport, settings) = watch::channel(None);
        let certificate = self.identity.certificate().to_owned();
        let stream = connector::Stream { channel, certificate, trust: trusted.clone(), settings };
        let listen = async {
            loop {
                match receive(&mut inbound).await? {
                    hub_message::Body::Trust(new) => drop(trust.send_replace(new)),
                    body => {
                        if let hub_message::Body::Transport(new) = &body {
                            transport.send_replace(Some(new.clone()));
                        }
                        drop(self.events.send(LinkEvent::Message(body)).await);
                    }
                }
            }
        };
        tokio::select! {
            outcome = listen => outcome,
            () = self.identity.maintain(trusted) => Ok(()),
            never = self.connector.maintain(stream) => match never {},
            never = token::warn_of_another_tenant(&self.process, &tenant) => match never {},
        }
    }

    /// Makes the cause of a failure known within the process. That the load balancers are gone outweighs later
    /// failures.
    fn note(&mut self, failure: &Failure) {
        if matches!(failure.reason, Reason::CredentialsRejected | Reason::RemovedFromHub) {
            self.identity.rejected(failure);
        }
        let cause = if self.identity.is_removed() { Failure::removed() } else { failure.clone() };
        self.process.link_state.fail(cause.reason, cause.message);
    }

    async fn report(&mut self, failure: Failure) {
        crate::metrics::link_failed(failure.reason.clone());
        if failure.reason == Reason::TenantOccupied {
            self.occupied = Some((self.occupied.map_or_else(Instant::now, |(first, _)| first), Instant::now()));
        }
        let lasting = self.failing_since.get_or_insert_with(Instant::now).elapsed() >= EVENT_DELAY;
        let worth_event = lasting || !matches!(failure.reason, Reason::HubUnreachable | Reason::TenantOccupied);
        self.reported.retain(|(_, at, _)| at.elapsed() < REMINDER);
        if self.reported.iter().all(|(known, ..)| *known != failure) {
            tracing::warn!(reason = %failure.reason, "not connected to the hub, and trying again: {failure}");
            self.reported.push((failure.clone(), Instant::now(), false));
        }
        if let Some((.., announced)) = self.reported.iter_mut().find(|(known, _, done)| *known == failure && !done)
            && worth_event
        {
            let notice = Notice::warning(failure.reason.clone(), format!("Not connected to the hub: {failure}"));
            *announced = self.process.send_event(&notice).await;
        }
    }
}

async fn receive(inbound: &mut Streaming<HubMessage>) -> Result<hub_message::Body, Failure> {
    loop {
        let message =
            inbound.message().await?.ok_or_else(|| Failure::new(Reason::HubUnreachable, "the hub ended the stream"))?;
        // A newer hub's message has no body that we know.
        if let Some(body) = message.body {
            return Ok(body);
        }
    }
}

/// What stays the same for as long as the process runs.
#[derive(Clone)]
pub(crate) struct Process {
    pub client: Client,
    pub hub: options::Hub,
    pub pod: options::Pod,
    pub tunnel: options::Tunnel,
    /// A random ID, which tells this process from a clone with the same credentials.
    pub id: String,
    /// The UID of the namespace `kube-system`.
    pub cluster: String,
    pub link_state: LinkState,
}

impl Process {
    /// Writes an Event on the agent's own pod, if it runs in one. `false` if the write failed.
    async fn send_event(&self, notice: &Notice) -> bool {
        let Some((pod, uid)) = self.pod.identity() else { return true };
        notice.apply_event(&pod, uid, Timestamp::now()).send(&self.client).await.is_ok()
    }
}

/// Whether a call failed on a TLS alert. In TLS 1.3 that is how a server refuses a client's certificate, after the
/// client has finished its handshake. The HTTP/2 library keeps only the text of such an error.
fn is_tls_alert(cause: &str) -> bool {
    cause.contains("received fatal alert")
}
