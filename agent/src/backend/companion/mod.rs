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
pub(crate) use self::object::is_companion;
use crate::cache::Service;
use crate::engine::{Fact, Job, Pass};
use crate::notice::Notice;

/// How long the jobs that need a NodePort wait for it, if no write fails.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long the jobs that need a NodePort wait while a write fails, so that one error fails no request.
const RETRYING: Duration = Duration::from_secs(3);

pub(super) const SIGHT: Job = Job::new("companion-sight", sight);
const WEIGH: Job = Job::new("companion-port", weigh);
const TEND: Job = Job::new("companion", tend);

/// Which of a Service's two companions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flavour {
    /// The companion with the original's traffic policy.
    Plain,
    /// The companion with the policy `Local`.
    Local,
}

/// One port of one companion, and whether the publishing job needs the port or has only seen it.
#[derive(Clone, PartialEq)]
struct Mention {
    original: Key,
    flavour: Flavour,
    port: Port,
    needed: bool,
}

/// A port that a companion must have: it is needed, or is still draining.
#[derive(PartialEq)]
struct Wanted(Mention);

#[derive(Default, PartialEq)]
pub(crate) struct Standing {
    node_ports: Vec<(Port, u32)>,
    /// The families in which the companion's NodePorts answer.
    pub families: Vec<Family>,
    /// Why the companion is not as it should be, and will not be soon.
    pub obstacle: Option<String>,
}

impl Fact for Mention {
    const JOB: Option<Job> = Some(WEIGH);
}

impl Fact for Wanted {
    const JOB: Option<Job> = Some(TEND);
}

impl Fact for Standing {}

impl Mention {
    fn publish(self, pass: &Pass) {
        let Self { original, flavour, port, .. } = &self;
        pass.out.publish(&original.sibling(format!("{}/{flavour:?}/{port}", original.name)), self);
    }
}

impl Standing {
    /// The NodePort that stands for one of the original's ports.
    pub fn node_port(&self, port: Port) -> Option<u32> {
        self.node_ports.iter().find(|(other, _)| *other == port).map(|(_, number)| *number)
    }
}

/// Asks for a NodePort, for as long as the job repeats this.
pub(crate) fn need(pass: &Pass, original: &Key, flavour: Flavour, port: Port) {
    Mention { original: original.clone(), flavour, port, needed: true }.publish(pass);
}

pub(crate) fn standing<'a>(pass: &Pass<'a>, original: &Key, flavour: Flavour) -> Option<&'a Standing> {
    pass.facts(&standing_key(original, flavour)).next()
}

fn standing_key(original: &Key, flavour: Flavour) -> Key {
    match flavour {
        Flavour::Plain => original.clone(),
        Flavour::Local => original.sibling(format!("{}/local", original.name)),
    }
}

/// Publishes the ports of an existing companion, so that they drain and go even if nothing needs them in this term.
fn sight(pass: &Pass, key: &Key) {
    let Some(companion) = pass.service(key) else { return };
    let Some(original) = companion.companion_of.as_deref().map(|name| key.sibling(name)) else { return };
    let named = |flavour: &Flavour| object::candidates(&original, *flavour).contains(key);
    let Some(flavour) = [Flavour::Plain, Flavour::Local].into_iter().find(named) else { return };
    for port in companion.ports().iter().filter_map(carried_port) {
        Mention { original: original.clone(), flavour, port, needed: false }.publish(pass);
    }
}

fn weigh(pass: &Pass, key: &Key) {
    let mut mentions = pass.facts::<Mention>(key).peekable();
    let Some(first) = mentions.peek().copied() else { return };
    let needed = mentions.any(|mention| mention.needed);
    if needed || !pass.has_lasted("drain", pass.options().companion_drain) {
        pass.out.publish(&first.original, Wanted(Mention { needed, ..first.clone() }));
    }
}

fn tend(pass: &Pass, key: &Key) {
    let wanted: Vec<_> = pass.facts::<Wanted>(key).map(|wanted| &wanted.0).collect();
    for flavour in [Flavour::Plain, Flavour::Local] {
        let ports: Vec<_> = wanted.iter().copied().filter(|port| port.flavour == flavour).collect();
        if !ports.is_empty() {
            keep(pass, key, flavour, &ports);
            // Untracked: while a companion exists, the facts about its ports run this job.
        } else if let Some(removal) = object::removal(pass.untracked(), key, flavour) {
            // What the hub holds of an unreadable Service may still lead here.
            if pass.unreadable::<Service>(key).is_none() {
                pass.out.write(removal);
            }
        }
    }
}

fn keep(pass: &Pass, key: &Key, flavour: Flavour, wanted: &[&Mention]) {
    let companion = Companion::of(pass, key, flavour);
    let mut standing = Standing { node_ports: companion.node_ports(), families: companion.families(), obstacle: None };
    // A companion that only drains stays as it is, whatever has become of its original.
    if let Some(original) = pass.service(key).filter(|_| wanted.iter().any(|port| port.needed)) {
        let ports: Vec<_> = wanted.iter().map(|mention| mention.port).collect();
        let writes = if original.deleting { Vec::new() } else { companion.writes(original, &ports) };
        let lacking = wanted.iter().any(|mention| mention.needed && standing.node_port(mention.port).is_none());
        let (waited, failing) =
            if flavour == Flavour::Plain { ("plain", "plain fails") } else { ("local", "local fails") };
        let failure = writes.iter().find_map(|write| pass.failures().get_key_value(&write.target));
        standing.obstacle = match (&companion.key, failure) {
            (None, _) => Some("other Services have both of the names that its companion may have".to_owned()),
            (_, Some((target, cause))) if pass.has_lasted(failing, RETRYING) => {
                Some(format!("{target} cannot be written: {cause}"))
            }
            _ if lacking && original.deleting => Some("it is being deleted".to_owned()),
            (Some(name), _) => (lacking && pass.has_lasted(waited, PATIENCE))
                .then(|| format!("the Service {name} has got no NodePort in {PATIENCE:?}")),
        };
        // A load balancer has a condition for this.
        let told_by_status = flavour == Flavour::Plain && original.is_marked();
        if let Some(cause) = standing.obstacle.as_ref().filter(|_| !told_by_status && !original.deleting) {
            let message =
                format!("Fairlead needs a NodePort to reach this Service, and {cause}. Remove that obstacle.");
            let notice = Notice::warning(Reason::CompanionFailed, message);
            pass.out.tell(&ObjectRef::of::<core::Service>(key), &original.revision.uid, &notice);
        }
        writes.into_iter().for_each(|write| pass.out.write(write));
    }
    pass.out.publish(&standing_key(key, flavour), standing);
}
