//! The task behind one stream: it moves messages, changes and writes to and from a [`Session`].

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::ConnectionPhase;
use fairlead_proto::hub_message::Body;
use fairlead_proto::{AgentMessage, HubMessage, PROTOCOL_VERSION, Trust, Welcome};
use fairlead_runtime::Writer;
use futures::future::{Fuse, FusedFuture};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use prost::Message;
use rustls::pki_types::CertificateDer;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status, Streaming};

use super::item::Item;
use super::session::{Flow, Session, greeting};
use super::stored::Author;
use super::tenure::Tenure;
use crate::Access;
use crate::authority::Authority;
use crate::enrolment::{self, Standing};
use crate::identity::Agent;
use crate::rate::{Bucket, Rate};

const HELLO_DEADLINE: Duration = Duration::from_secs(10);
/// Records that do not show a connection this long after it was written are no basis for serving it.
const ECHO_DEADLINE: Duration = Duration::from_secs(15);
/// Requests to the API server under way. Equal for all streams, which is what shares the server between tenants.
const IN_FLIGHT: usize = 8;
/// A message costs one unit, and another for each whole KiB. An agent that sends more is read more slowly.
const MESSAGES: Rate = Rate { per_second: 2_000, burst: 50_000 };
const OUTBOX: usize = 16;

/// An authenticated agent.
pub struct Caller {
    pub agent: Agent,
    pub namespace: Arc<str>,
    pub chain: Arc<[CertificateDer<'static>]>,
    /// When the replica that it has reached began to serve agents.
    pub serving_since: Timestamp,
}

/// Starts a stream's task, and returns what it says. The task holds `running` until it has made its last write.
pub fn spawn(
    access: Arc<Access>,
    caller: Caller,
    inbound: Streaming<AgentMessage>,
    stop: CancellationToken,
    running: watch::Receiver<()>,
) -> BoxStream<'static, Result<HubMessage, Status>> {
    let (outbound, messages) = mpsc::channel(OUTBOX);
    // The reason for the end has a channel of its own, since the other may be full.
    let (end, reason) = oneshot::channel();
    tokio::spawn(async move {
        let mut tenure = None;
        let outcome = stop.run_until_cancelled(converse(&access, &caller, inbound, outbound, &mut tenure)).await;
        let outcome =
            outcome.unwrap_or_else(|| Err(Status::unavailable("this hub replica is stopping: connect again")));
        let tenant = &caller.agent.tenant;
        match (outcome, tenure) {
            // The stream ends only after the write, so that the agent's successor finds the tenant free.
            (Ok(()), Some(tenure)) => {
                tracing::info!(%tenant, "the agent has said goodbye");
                tenure.enter(ConnectionPhase::Closed).await;
            }
            (Err(reason), Some(tenure)) => {
                tracing::info!(%tenant, "the agent's stream has ended: {}", reason.message());
                end.send(reason).ok();
                tenure.enter(ConnectionPhase::Lost).await;
            }
            (Err(reason), None) => {
                tracing::debug!(%tenant, "refused a stream: {}", reason.message());
                end.send(reason).ok();
            }
            (Ok(()), None) => {}
        }
        drop(running);
    });
    ReceiverStream::new(messages).map(Ok).chain(reason.into_stream().filter_map(|end| ready(end.ok().map(Err)))).boxed()
}

/// Runs until the agent says goodbye, or the stream must end for the reason returned.
async fn converse(
    access: &Arc<Access>,
    caller: &Caller,
    mut inbound: Streaming<AgentMessage>,
    outbound: mpsc::Sender<HubMessage>,
    attempted: &mut Option<Tenure>,
) -> Result<(), Status> {
    let first = timeout(HELLO_DEADLINE, inbound.message()).await;
    let first = received(first.map_err(|_| Status::deadline_exceeded("the agent sent no Hello"))?)?;
    let hello = greeting(first, &caller.agent.cluster)?;
    let tenure = Tenure::take(access, caller, &hello, attempted).await?;
    let Agent { tenant, cluster, .. } = caller.agent.clone();
    tracing::info!(%tenant, epoch = tenure.epoch(), version = %hello.version, "the agent has connected");

    let version = access.settings.version.clone();
    let welcome = Welcome { protocol: PROTOCOL_VERSION, features: Vec::new(), version, tenant: tenant.clone() };
    outbound.send(HubMessage { body: Some(Body::Welcome(welcome)) }).await.ok();

    // Subscribing before the first look at the records leaves no gap in which a change is missed.
    let mailbox = access.mailboxes.subscribe(&tenant, &caller.namespace);
    let author = Author { tenant, namespace: caller.namespace.clone(), cluster, epoch: tenure.epoch() };
    let mut session = Session::new(author, &access.records.read());
    let mut guard = Guard::new(access, caller, &tenure);
    guard.check()?;

    let mut writer = Writer::<Item>::new(access.client.clone(), IN_FLIGHT);
    let mut allowance = Bucket::new(MESSAGES, Instant::now());
    let mut echo_deadline = pin!(sleep(ECHO_DEADLINE));
    let mut fence = pin!(Fuse::terminated());
    let mut record_synced = pin!(tenure.clone().enter(ConnectionPhase::Synced).fuse());
    loop {
        {
            let records = access.records.read();
            session.review(&records, writer.failures());
            while writer.has_room()
                && let Some((item, write)) = session.next_write(&records, Timestamp::now())
            {
                writer.submit(item, write);
            }
        }
        if fence.is_terminated() && session.begin_fence() {
            fence.set(tenure.clone().confirm().fuse());
        }
        let throttle = allowance.wait(Instant::now());
        // An agent that has stopped listening may still have a Goodbye on its way, so that alone ends nothing.
        let may_speak = (guard.news.is_some() || session.has_messages()) && !outbound.is_closed();

        tokio::select! {
            message = inbound.message(), if throttle.is_zero() => {
                let message = received(message)?;
                allowance.spend(u32::try_from(1 + message.encoded_len() / 1024).unwrap_or(u32::MAX), Instant::now());
                if session.receive(&access.records.read(), message, Timestamp::now())? == Flow::Goodbye {
                    return Ok(());
                }
            }
            mail = mailbox.next() => {
                if mail.terms {
                    guard.check()?;
                }
                for item in &mail.items {
                    writer.observed(&item.target(&caller.namespace));
                    session.mark(item);
                }
            }
            Ok(slot) = outbound.reserve(), if may_speak => {
                let trust = guard.news.take().map(|trust| HubMessage { body: Some(Body::Trust(trust)) });
                if let Some(message) = trust.or_else(|| session.next_message(&access.records.read())) {
                    slot.send(message);
                }
            }
            settled = writer.next() => settled.iter().for_each(|item| session.mark(item)),
            held = &mut fence => if held { session.pass_fence() } else { return Err(superseded()) },
            () = &mut record_synced, if session.is_synced() => {}
            () = yield_now(), if session.has_marks() => {}
            () = sleep(throttle), if !throttle.is_zero() => {}
            () = &mut echo_deadline, if !guard.echoed => {
                return Err(Status::unavailable("this hub replica is behind its API server: connect again"));
            }
        }
    }
}

fn received(message: Result<Option<AgentMessage>, Status>) -> Result<AgentMessage, Status> {
    match message {
        Ok(Some(message)) => Ok(message),
        Ok(None) => Err(Status::aborted("the agent closed the stream with no Goodbye")),
        Err(cause) if cause.code() == Code::OutOfRange => Err(Status::resource_exhausted(cause.message())),
        Err(cause) => Err(cause),
    }
}

fn superseded() -> Status {
    Status::aborted("the Tenant no longer names this connection: connect again")
}

/// Decides whether a stream may go on.
struct Guard<'a> {
    access: &'a Access,
    caller: &'a Caller,
    tenure: &'a Tenure,
    /// Whether the records have shown this connection. Until then they describe an earlier one.
    echoed: bool,
    /// Whether the records have shown this replica's heartbeat.
    beating: bool,
    authority: Option<Arc<Authority>>,
    /// What the agent has yet to hear of the CA.
    news: Option<Trust>,
}

impl<'a> Guard<'a> {
    fn new(access: &'a Access, caller: &'a Caller, tenure: &'a Tenure) -> Self {
        Self { access, caller, tenure, echoed: false, beating: false, authority: None, news: None }
    }

    fn check(&mut self) -> Result<(), Status> {
        self.check_records()?;
        let authority = self.access.keyring.require()?;
        if !self.authority.as_ref().is_some_and(|known| Arc::ptr_eq(known, &authority)) {
            // The agent has probably renewed since it opened this stream, so this is no verdict on the agent.
            if authority.recognise(&self.caller.chain).is_none() {
                return Err(Status::aborted(
                    "this stream's certificate is from a CA that has been removed: connect again",
                ));
            }
            let renew = !self.caller.chain.first().is_some_and(|certificate| authority.has_signed(certificate));
            self.news = Some(Trust { authorities: authority.bundle().to_owned(), renew });
            self.authority = Some(authority);
        }
        Ok(())
    }

    fn check_records(&mut self) -> Result<(), Status> {
        let (records, agent) = (self.access.records.read(), &self.caller.agent);
        match enrolment::standing(&records, agent) {
            Standing::Enrolled(namespace) if namespace == self.caller.namespace => {}
            Standing::Revoked => return Err(enrolment::revoked(agent)),
            _ => return Err(Status::unavailable("the hub is reloading this tenant: connect again")),
        }
        let tenant = records.tenant(&agent.tenant).ok_or_else(superseded)?;
        if self.tenure.holds(tenant) {
            self.echoed = true;
        } else if self.echoed || tenant.connection().is_some_and(|other| other.epoch > self.tenure.epoch()) {
            return Err(superseded());
        }
        // A replica that is cut off from its API server lets go, so that the agent can find one that is not.
        let beating = records.replicas.contains(&self.access.settings.replica);
        if std::mem::replace(&mut self.beating, beating) && !beating {
            return Err(Status::unavailable("this hub replica has lost its API server: connect again"));
        }
        Ok(())
    }
}
