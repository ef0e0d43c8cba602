//! Decides whether Envoy reaches this cluster's pods by NodePort or by tunnel, and moves them from one to the other.
//!
//! ```text
//! the hub's TransportSettings ─┐                ┌─▶ Transport ─▶ each job with a backend ─▶ Unprepared ─┐
//! probe ─▶ TunnelState ────────┼─▶ this job ────┼─▶ Fault                                               │
//! the record in a ConfigMap ───┘       ▲        └─▶ the record                                          │
//!                                      └────────────────────────────────────────────────────────────────┘
//! ```
//!
//! The hub says where to go. A move first prepares the new path for every backend, then switches, and lets the old path
//! drain only once the hub has confirmed the switch.

mod record;
mod stage;

use std::time::Duration;

use fairlead_proto::Reason;
use fairlead_runtime::Key;

use self::record::{Record, Stored};
pub(crate) use self::stage::{Class, Need, Stage, Transport};
use crate::cache::{Published, TunnelState};
use crate::engine::{Fact, HubTransport, Job, JobContext, Reader, Registry};
use crate::notice::Notice;

const JOB: Job = Job::new("transport", run);

/// How long a new path must have been prepared before it is used. In that time every job has seen the move begin, and
/// kube-proxy has opened the new NodePorts.
pub(crate) const SETTLE: Duration = Duration::from_secs(3);
/// How long a move may wait before an Event says what it waits for.
const PATIENCE: Duration = Duration::from_secs(30);
/// How often a move looks whether the hub has caught up.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

impl Fact for Transport {}

/// Why no connector has a tunnel.
#[derive(PartialEq)]
struct Fault(String);

impl Fact for Fault {}

/// Why the new path of some backend cannot be used yet.
#[derive(PartialEq)]
struct Unprepared(String);

impl Fact for Unprepared {}

/// Some object shows that an earlier agent has served it.
#[derive(PartialEq)]
struct Served;

impl Fact for Served {}

/// Some backend or import needs the tunnel.
#[derive(PartialEq)]
struct InUse;

impl Fact for InUse {}

pub(crate) fn register(registry: &mut Registry) {
    registry.watch::<Stored>();
    registry.watch::<Published>();
    registry.before_all(JOB.on(&Key::default()));
}

/// The transport in force. `None` while there is no record of it and the hub has not said.
pub(crate) fn in_force<'a>(cx: &Reader<'a>) -> Option<&'a Transport> {
    cx.facts(&Key::default()).next()
}

/// Whether companions and PublishedServices that nothing needs must stay, since the hub may still lead to them.
pub(crate) fn keeps_unused(cx: &Reader) -> bool {
    in_force(cx).is_none_or(|transport| transport.unconfirmed)
}

/// Says that an object has been served before. Without a record, that was by NodePort, and its traffic must not stop.
pub(crate) fn note_served(cx: &JobContext) {
    if in_force(cx).is_none() {
        cx.out.publish(&Key::default(), Served);
    }
}

/// Says that something is published to the connectors.
pub(crate) fn note_use(cx: &JobContext) {
    cx.out.publish(&Key::default(), InUse);
}

/// Holds a move back for as long as the job repeats this. `awaited` completes the sentence "It waits for ...".
pub(crate) fn hold_move(cx: &JobContext, awaited: String) {
    cx.out.publish(&Key::default(), Unprepared(awaited));
}

/// Why no connector has a tunnel, if none has.
pub(crate) fn fault<'a>(cx: &Reader<'a>) -> Option<&'a str> {
    cx.facts(&Key::default()).next().map(|Fault(cause)| cause.as_str())
}

/// Like [`fault`], but only while something is published.
pub(crate) fn fault_in_use<'a>(cx: &Reader<'a>) -> Option<&'a str> {
    fault(cx).filter(|_| cx.count::<InUse>(&Key::default()) > 0)
}

fn run(cx: &JobContext, key: &Key) {
    // This term's own decision is newer than the ConfigMap, whose write may be under way.
    let known = cx.out.recall::<Record>().or_else(|| Record::read(cx));
    let told = cx.hub_transport();
    let Some(mut record) = known.or_else(|| Some(Record { transport: presumed(cx, told?), fault: None })) else {
        return;
    };
    record.fault = match cx.tunnel() {
        TunnelState::Unknown => record.fault,
        TunnelState::Up => None,
        TunnelState::Down(cause) => Some(cause.clone()),
    };
    if let Some(told) = told {
        record.transport = advance(cx, record.transport, told);
    }
    record.fault.take_if(|_| !record.transport.hub_has_tunnel);
    cx.out.publish(key, record.transport);
    record.fault.iter().for_each(|cause| cx.out.publish(key, Fault(cause.clone())));
    record.store(cx);
    cx.out.remember(record);
}

/// The transport of a cluster that has no record: one that an agent of 0.1.0 has served, or else a new one.
fn presumed(cx: &Reader, told: HubTransport) -> Transport {
    // Untracked, since the answer is needed only once. Only an agent that keeps a record writes PublishedServices.
    let lost_its_record = cx.untracked().list::<Published>("").next().is_some();
    match cx.count::<Served>(&Key::default()) > 0 && !lost_its_record {
        true => Transport::default(),
        false if lost_its_record => Transport { hashes: Stage::Tunnel, unconfirmed: true, ..Transport::as_told(told) },
        false => Transport::as_told(told),
    }
}

/// The next step towards what the hub has asked for.
fn advance(cx: &JobContext, before: Transport, told: HubTransport) -> Transport {
    let tunnel = cx.tunnel();
    let mut next = before.heading_for(told, *tunnel == TunnelState::Up);
    if next.is_moving() {
        let awaited = cx.facts(&Key::default()).next().map(|Unprepared(awaited)| awaited.as_str());
        let lacks_node = matches!(told, HubTransport::Settings { lacks_admitted_node: true, .. })
            && next.stages().contains(&Stage::ToNodePort);
        let awaited = lacks_node.then_some("a node within the Tenant's backendCIDRs").or(awaited);
        let prepared = awaited.is_none() && cx.has_lasted_in(next.round(), "a prepared path", SETTLE);
        if cx.hub_is_connected() {
            // A tunnel that is down serves nobody, so the NodePorts need not wait for each other.
            let to_node_ports = prepared || matches!(tunnel, TunnelState::Down(_));
            next = next.switched(prepared && *tunnel == TunnelState::Up, to_node_ports);
        } else {
            cx.wake_at(cx.instant() + LOOK_AGAIN);
        }
        if next.is_moving() && cx.has_lasted_in(next.round(), "a move", PATIENCE) {
            report_wait(cx, awaited);
        }
    }
    if next.round() != before.round() {
        next.unconfirmed = true;
    }
    if next.unconfirmed && cx.has_lasted_in(next.round(), "a switch", SETTLE) {
        next.unconfirmed = !cx.hub_is_current();
        cx.wake_at(cx.instant() + LOOK_AGAIN);
    }
    next
}

fn report_wait(cx: &JobContext, awaited: Option<&str>) {
    let awaited = match (awaited, cx.tunnel()) {
        (Some(awaited), _) => awaited.to_owned(),
        (None, TunnelState::Down(cause)) => format!("a connector to have a tunnel: {cause}"),
        (None, TunnelState::Up | TunnelState::Unknown) => return,
    };
    if let Some((pod, uid)) = cx.options().pod.identity() {
        let message = format!("The change of transport waits for {awaited}. Until then, traffic keeps its old path.");
        cx.out.event_once(&pod, uid, &Notice::caution(Reason::TransportPending, message));
    }
}
