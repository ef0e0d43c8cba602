//! The task behind one stream: it moves messages, changes and writes to and from a [`Session`].

use std::future::ready;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::ConnectionPhase;
use fairlead_pki::dial;
use fairlead_pki::identity::{Agent, fingerprint};
use fairlead_proto::hub_message::Body;
use fairlead_proto::{AgentMessage, HubMessage, PROTOCOL_VERSION, Welcome};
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
use tracing::Instrument;

use super::item::Item;
use super::lease::ConnectionLease;
use super::names::NameSync;
use super::offers::OfferSync;
use super::session::{Flow, Recognition, Session, check_hello};
use super::stored::Author;
use super::transport::{TransportSync, has_tunnel};
use super::validity::{ValidityCheck, superseded};
use super::write_limiter::PER_STREAM;
use crate::sync::Access;
use crate::sync::rate::{Bucket, Rate};

const HELLO_DEADLINE: Duration = Duration::from_secs(10);
/// How long the records may take to show a new lease. After that they are too far behind to serve the stream.
const LEASE_DEADLINE: Duration = Duration::from_secs(15);
/// After this long without catching up, the agent is better off with another replica.
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(30);
/// How often to look whether what keeps the listing of offers from being complete has gone.
const STALLED_RECHECK: Duration = Duration::from_secs(5);
/// A message costs one unit, and another for each whole KiB. An agent that sends more is read more slowly.
const MESSAGES: Rate = Rate { per_second: 2_000, burst: 50_000 };
/// How long a stream works before it lets other tasks run, such as the one that answers its connection's pings.
const TURN: Duration = Duration::from_millis(2);
/// How long a stream stays open for its agent to show that its load balancers are gone, and how much longer for each.
const REMOVAL_PAUSE: Duration = Duration::from_secs(2);
const REMOVAL_PAUSE_EACH: Duration = Duration::from_millis(10);
const OUTBOX: usize = 16;

/// Asks to be told when the records hold all that the API server holds now.
pub type CatchUp = Arc<dyn Fn() -> oneshot::Receiver<()> + Send + Sync>;

/// An authenticated agent.
pub struct Caller {
    pub agent: Agent,
    pub namespace: Arc<str>,
    pub chain: Arc<[CertificateDer<'static>]>,
    /// When the replica that it has reached began to serve agents.
    pub serving_since: Timestamp,
    /// Waits for the records of that replica to catch up.
    pub catch_up: CatchUp,
}

/// Starts a stream's task, and returns its messages to the agent. The task holds `running` until its last write.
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
    let span = tracing::error_span!("sync", tenant = &*caller.agent.tenant);
    let task = async move {
        let mut lease = None;
        let outcome = stop.run_until_cancelled(run(&access, &caller, inbound, outbound, &mut lease)).await;
        let outcome =
            outcome.unwrap_or_else(|| Err(Status::unavailable("this hub replica is stopping: connect again")));
        match (outcome, lease) {
            // The stream ends only after the write, so that the agent's successor finds the tenant free.
            (Ok(()), Some(lease)) => {
                tracing::info!("the agent has said goodbye");
                lease.record_phase(ConnectionPhase::Closed).await;
            }
            (Err(reason), Some(lease)) => {
                tracing::info!("the agent's stream has ended: {}", reason.message());
                end.send(reason).ok();
                lease.record_phase(ConnectionPhase::Lost).await;
            }
            (Err(reason), None) => {
                tracing::debug!("refused a stream: {}", reason.message());
                end.send(reason).ok();
            }
            (Ok(()), None) => {}
        }
        drop(running);
    };
    tokio::spawn(task.instrument(span));
    ReceiverStream::new(messages).map(Ok).chain(reason.into_stream().filter_map(|end| ready(end.ok().map(Err)))).boxed()
}

/// Runs until the agent says goodbye, or the stream must end for the reason returned.
async fn run(
    access: &Arc<Access>,
    caller: &Caller,
    mut inbound: Streaming<AgentMessage>,
    outbound: mpsc::Sender<HubMessage>,
    attempted: &mut Option<ConnectionLease>,
) -> Result<(), Status> {
    let first = timeout(HELLO_DEADLINE, inbound.message()).await;
    let first = received(first.map_err(|_| Status::deadline_exceeded("the agent sent no Hello"))?)?;
    let hello = check_hello(first, &caller.agent.cluster)?;
    let lease = ConnectionLease::acquire(access, caller, &hello, attempted).await?;
    let Agent { tenant, cluster, id } = caller.agent.clone();
    tracing::info!(epoch = lease.epoch(), version = %hello.version, "the agent has connected");

    let (mut features, version) = (fairlead_proto::filters::features(), access.settings.version.clone());
    features.extend([fairlead_proto::tunnel::FEATURE, fairlead_proto::hub_names::FEATURE].map(str::to_owned));
    let welcome = Welcome { protocol: PROTOCOL_VERSION, features, version, tenant: tenant.clone() };
    outbound.send(HubMessage { body: Some(Body::Welcome(welcome)) }).await.ok();

    // Subscribing before the first look at the records leaves no gap in which a change is missed.
    let mut subscription = access.changes.subscribe(&tenant, &caller.namespace);
    let agent = fingerprint(&id);
    let author = Author { tenant, namespace: caller.namespace.clone(), cluster, epoch: lease.epoch(), agent };
    let mut session = Session::new(author, lease.recognition(), &access.crds.read());
    if !has_tunnel(&hello) {
        session.expect_no_pod_sets();
    }
    let mut transport = TransportSync::new(&caller.agent.tenant, &hello, &access.crds.read());
    let mut name_sync = NameSync::new(&caller.agent.tenant, &hello, &access.crds.read());
    let mut validity = ValidityCheck::new(access, caller, &lease);
    validity.check()?;
    let registration = access.metrics.register(&caller.agent.tenant, &caller.chain);

    let mut writer = Writer::<Item>::new(access.client.clone(), PER_STREAM);
    let mut share = access.write_limiter.share();
    let mut allowance = Bucket::new(MESSAGES, Instant::now());
    let mut lease_deadline = pin!(sleep(LEASE_DEADLINE));
    let mut fence = pin!(Fuse::terminated());
    let mut record_recognition = pin!(Fuse::terminated());
    let mut record_synced = pin!(lease.clone().record_phase(ConnectionPhase::Synced).fuse());
    // The agent may come from a replica that was further along, and must not be told that what it has is gone.
    let mut caught_up = pin!(timeout(CATCH_UP_DEADLINE, (caller.catch_up)()).fuse());
    let mut offer_sync: Option<OfferSync> = None;
    let mut turn = Instant::now();
    loop {
        // While messages are buffered, nothing below has to wait.
        if turn.elapsed() > TURN {
            yield_now().await;
            turn = Instant::now();
        }
        {
            let crds = access.crds.read();
            if let Some(offer_sync) = &mut offer_sync {
                offer_sync.review(&crds, &mut subscription);
            }
            session.review(&crds, writer.failures());
            while share.has_room(writer.under_way())
                && let Some((item, write)) = session.next_write(&crds, Timestamp::now())
            {
                writer.submit(item, write);
            }
        }
        session.publish(&registration);
        if lease.note_recognition(session.recognition()) {
            if let Recognition::Unconfirmed(_) = session.recognition() {
                tracing::warn!("the agent's cluster has none of the known nodes");
            }
            record_recognition.set(lease.clone().record_recognition().fuse());
        }
        if fence.is_terminated() && session.begin_fence() {
            fence.set(lease.clone().confirm().fuse());
        }
        let throttle = allowance.wait(Instant::now());
        // An agent that has stopped listening may still have a Goodbye on its way, so that alone ends nothing.
        let offers = |is: fn(&OfferSync) -> bool| offer_sync.as_ref().is_some_and(is);
        let has_messages = transport.has_message()
            || name_sync.has_message()
            || validity.pending_trust.is_some()
            || session.has_messages()
            || offers(OfferSync::has_messages);
        let may_send = has_messages && !outbound.is_closed();
        let (busy, stalled) = (session.has_marks() || offers(OfferSync::has_marks), offers(OfferSync::is_stalled));

        tokio::select! {
            message = inbound.message(), if throttle.is_zero() => {
                let message = received(message)?;
                allowance.spend(u32::try_from(1 + message.encoded_len() / 1024).unwrap_or(u32::MAX), Instant::now());
                if session.receive(message, Timestamp::now())? == Flow::Goodbye {
                    return Ok(());
                }
            }
            changes = subscription.next() => {
                if changes.settings && let Err(end) = validity.check() {
                    if end.metadata().contains_key(dial::REMOVED_KEY) {
                        report_removal(&session, &outbound).await;
                    }
                    return Err(end);
                }
                if changes.settings {
                    let crds = access.crds.read();
                    transport.review(&crds);
                    name_sync.review(&crds);
                }
                for item in &changes.items {
                    writer.observed(&item.target(&caller.namespace));
                    session.mark(item);
                }
                if let Some(offer_sync) = &mut offer_sync {
                    offer_sync.take(&access.crds.read(), &changes, &mut subscription);
                }
            }
            outcome = &mut caught_up => {
                outcome.ok().and_then(Result::ok).ok_or_else(behind)?;
                offer_sync = Some(OfferSync::new(&caller.agent.tenant, &access.crds.read(), &mut subscription));
            }
            Ok(slot) = outbound.reserve(), if may_send => {
                let crds = access.crds.read();
                let body = transport.next_message().map(Body::Transport);
                let body = body.or_else(|| name_sync.next_message().map(Body::Names));
                let body = body.or_else(|| validity.pending_trust.take().map(Body::Trust));
                let body = body.or_else(|| offer_sync.as_mut()?.next_message(&crds, &mut subscription));
                let body = body.map(|body| HubMessage { body: Some(body) });
                if let Some(message) = body.or_else(|| session.next_message(&crds)) {
                    slot.send(message);
                }
            }
            settled = writer.next() => settled.iter().for_each(|item| session.mark(item)),
            held = &mut fence => if held { session.pass_fence() } else { return Err(superseded()) },
            () = &mut record_recognition => {}
            () = &mut record_synced, if session.is_synced() => {}
            () = yield_now(), if busy => {}
            () = sleep(STALLED_RECHECK), if stalled => {}
            () = sleep(throttle), if !throttle.is_zero() => {}
            () = &mut lease_deadline, if !validity.lease_observed => return Err(behind()),
        }
    }
}

/// Tells the agent that none of its load balancers is served any more.
async fn report_removal(session: &Session, outbound: &mpsc::Sender<HubMessage>) {
    let messages = session.final_statuses(fairlead_proto::Reason::RemovedFromHub, dial::REMOVED_MESSAGE.to_owned());
    let count = u32::try_from(messages.len()).unwrap_or(u32::MAX);
    let report = async {
        for message in messages {
            outbound.send(message).await.ok();
        }
        // An agent forgets its answers when the stream ends, so it must have had time to write them.
        outbound.closed().await;
    };
    if count > 0 {
        timeout(REMOVAL_PAUSE + REMOVAL_PAUSE_EACH * count, report).await.ok();
    }
}

fn behind() -> Status {
    Status::unavailable("this hub replica is behind its API server: connect again")
}

fn received(message: Result<Option<AgentMessage>, Status>) -> Result<AgentMessage, Status> {
    match message {
        Ok(Some(message)) => Ok(message),
        Ok(None) => Err(Status::aborted("the agent closed the stream with no Goodbye")),
        Err(cause) if cause.code() == Code::OutOfRange => Err(Status::resource_exhausted(cause.message())),
        Err(cause) => Err(cause),
    }
}
