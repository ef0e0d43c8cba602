//! The NodePort Services that stand beside a Service without suitable NodePorts of its own.
//!
//! ```text
//! any job ─────── need ─────▶ PortUse ─▶ debounce_ports ─▶ WantedPort ─▶ reconcile ─▶ writes
//!    ▲     observe_existing ─────┘                                          │
//!    └─────────────────────────── CompanionStatus ──────────────────────────┘
//! ```
//!
//! A companion has only the ports that something needs, so that exposing one port of a Service opens no other.

mod object;

use std::time::Duration;

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::{Family, Port, Reason};
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1 as core;

use self::object::Companion;
pub(crate) use self::object::identify;
use crate::cache::Service;
use crate::engine::{Fact, Job, JobContext, Reader};
use crate::notice::Notice;
use crate::transport;

/// How long the jobs that need a NodePort wait for it, if no write fails.
const NODE_PORT_DEADLINE: Duration = Duration::from_secs(10);
/// How long the jobs that need a NodePort wait while a write fails, so that one error fails no request.
const RETRYING: Duration = Duration::from_secs(3);

pub(super) const OBSERVE_EXISTING: Job = Job::new("companion-existing", observe_existing);
const DEBOUNCE_PORTS: Job = Job::new("companion-port", debounce_ports);
const RECONCILE: Job = Job::new("companion", reconcile);

/// Which of a Service's two companions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CompanionKind {
    /// The companion with the original's traffic policy.
    Plain,
    /// The companion with the policy `Local`.
    Local,
}

/// One port of one companion, and whether the publishing job needs the port or has only seen it.
#[derive(Clone, PartialEq)]
struct PortUse {
    original: Key,
    kind: CompanionKind,
    port: Port,
    needed: bool,
}

/// A port that a companion must have: it is needed, or is still draining.
#[derive(PartialEq)]
struct WantedPort(PortUse);

#[derive(Default, PartialEq)]
pub(crate) struct CompanionStatus {
    node_ports: Vec<(Port, u32)>,
    /// The families in which the companion's NodePorts answer.
    pub families: Vec<Family>,
    /// Why the companion is not as it should be, and will not be soon.
    pub obstacle: Option<String>,
}

impl Fact for PortUse {
    const JOB: Option<Job> = Some(DEBOUNCE_PORTS);
}

impl Fact for WantedPort {
    const JOB: Option<Job> = Some(RECONCILE);
}

impl Fact for CompanionStatus {}

impl CompanionStatus {
    /// The NodePort that stands for one of the original's ports.
    pub fn node_port(&self, port: Port) -> Option<u32> {
        self.node_ports.iter().find(|(other, _)| *other == port).map(|(_, number)| *number)
    }
}

/// Asks for a NodePort, for as long as the job repeats this.
pub(crate) fn need(cx: &JobContext, original: &Key, kind: CompanionKind, port: Port) {
    publish_use(cx, original, kind, port, true);
}

fn publish_use(cx: &JobContext, original: &Key, kind: CompanionKind, port: Port, needed: bool) {
    let key = original.sibling(format!("{}/{kind:?}/{port}", original.name));
    cx.out.publish(&key, PortUse { original: original.clone(), kind, port, needed });
}

pub(crate) fn status<'a>(cx: &Reader<'a>, original: &Key, kind: CompanionKind) -> Option<&'a CompanionStatus> {
    cx.facts(&status_key(original, kind)).next()
}

fn status_key(original: &Key, kind: CompanionKind) -> Key {
    match kind {
        CompanionKind::Plain => original.clone(),
        CompanionKind::Local => original.sibling(format!("{}/local", original.name)),
    }
}

/// Publishes the ports of an existing companion, so that they drain and go even if nothing needs them in this term.
fn observe_existing(cx: &JobContext, key: &Key) {
    let Some(companion) = cx.service(key) else { return };
    let Some((original, kind)) = identify(key, companion) else { return };
    transport::note_served(cx);
    companion.ports().iter().filter_map(carried_port).for_each(|port| publish_use(cx, &original, kind, port, false));
}

fn debounce_ports(cx: &JobContext, key: &Key) {
    let mut uses = cx.facts::<PortUse>(key).peekable();
    let Some(first) = uses.peek().copied() else { return };
    let needed = uses.any(|port_use| port_use.needed);
    if needed || transport::keeps_unused(cx) || !cx.has_lasted("drain", cx.options().companion_drain) {
        cx.out.publish(&first.original, WantedPort(PortUse { needed, ..first.clone() }));
    }
}

fn reconcile(cx: &JobContext, key: &Key) {
    let wanted: Vec<_> = cx.facts::<WantedPort>(key).map(|wanted| &wanted.0).collect();
    for kind in [CompanionKind::Plain, CompanionKind::Local] {
        let ports: Vec<_> = wanted.iter().copied().filter(|port| port.kind == kind).collect();
        if !ports.is_empty() {
            reconcile_one(cx, key, kind, &ports);
            // Untracked: while a companion exists, the facts about its ports run this job.
        } else if let Some(removal) = object::removal(cx.untracked(), key, kind) {
            // What the hub holds of an unreadable Service may still lead here.
            if cx.unreadable::<Service>(key).is_none() {
                cx.out.write(removal);
            }
        }
    }
}

fn reconcile_one(cx: &JobContext, key: &Key, kind: CompanionKind, wanted: &[&PortUse]) {
    let companion = Companion::of(cx, key, kind);
    let mut status =
        CompanionStatus { node_ports: companion.node_ports(), families: companion.families(), obstacle: None };
    // A companion that only drains stays as it is, whatever has become of its original.
    if let Some(original) = cx.service(key).filter(|_| wanted.iter().any(|port| port.needed)) {
        let ports: Vec<_> = wanted.iter().map(|port_use| port_use.port).collect();
        let writes = if original.deleting { Vec::new() } else { companion.writes(original, &ports) };
        let lacking = wanted.iter().any(|port_use| port_use.needed && status.node_port(port_use.port).is_none());
        let (waited, failing) =
            if kind == CompanionKind::Plain { ("plain", "plain fails") } else { ("local", "local fails") };
        let failure = writes.iter().find_map(|write| cx.failures().get_key_value(&write.target));
        status.obstacle = match (&companion.key, failure) {
            (None, _) => Some("other Services have both of the names that its companion may have".to_owned()),
            (_, Some((target, cause))) if cx.has_lasted(failing, RETRYING) => {
                Some(format!("{target} cannot be written: {cause}"))
            }
            _ if lacking && original.deleting => Some("it is being deleted".to_owned()),
            (Some(name), _) => (lacking && cx.has_lasted(waited, NODE_PORT_DEADLINE))
                .then(|| format!("the Service {name} has got no NodePort in {NODE_PORT_DEADLINE:?}")),
        };
        // A load balancer has a condition for this.
        let told_by_status = kind == CompanionKind::Plain && original.has_our_conditions();
        if let Some(cause) = status.obstacle.as_ref().filter(|_| !told_by_status && !original.deleting) {
            let message =
                format!("Fairlead needs a NodePort to reach this Service, and {cause}. Remove that obstacle.");
            let notice = Notice::warning(Reason::CompanionFailed, message);
            cx.out.event_once(&ObjectRef::of::<core::Service>(key), &original.revision.uid, &notice);
        }
        writes.into_iter().for_each(|write| cx.out.write(write));
    }
    cx.out.publish(&status_key(key, kind), status);
}
