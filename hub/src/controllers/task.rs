//! The controllers' units of work, and what comes of doing one.

use std::collections::HashMap;
use std::sync::Arc;

use fairlead_runtime::{Key, ObjectRef, Write};
use jiff::{SignedDuration, Timestamp};
use tracing::Span;

use crate::allocate::{Page, Slot, Space};
use crate::cache::CrdCache;
use crate::cache::name_ledgers::Name;
use crate::changes::Change;

/// How long a count in some status may lag, so that a burst of changes costs it one write.
pub const COUNT_DELAY: SignedDuration = SignedDuration::from_secs(1);

/// A piece of work that may end in writes, named by what it brings up to date. Only the leader does it, except for
/// `Report`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// The HubConfig's status.
    Config,
    /// This Tenant's namespace, token, status and teardown.
    Tenant(Arc<str>),
    /// This NodeSet's status.
    NodeSet(Key),
    /// This Route's status.
    Route(Key),
    /// This Export's status.
    Export(Key),
    /// This AddressPool's status.
    Pool(Arc<str>),
    /// This load balancer's listener ports.
    Ports(Key),
    /// This front Service, its addresses, and the status of the load balancers behind it.
    Front(Key),
    /// Every front Service that waits for an address.
    Waiting,
    /// This front Service's EndpointSlices.
    Slices(Key),
    /// Whether this Proxy has an Envoy on each node of its pools, as its load balancers report it.
    Coverage(Key),
    /// This Proxy's workload, credentials and status.
    Proxy(Key),
    /// The relay's credentials.
    Relay,
    /// This page's staged claims.
    Page(Page),
    /// The claims on hostnames of the tenant with this namespace.
    NameClaims(Arc<str>),
    /// This name's DNSEndpoint or Certificate.
    Name(Name),
    /// What this Proxy's Envoys have told this replica.
    Report(Key),
    /// The Event that says that the hub cannot read this object.
    Unreadable(Box<ObjectRef>),
}

impl Task {
    /// The flow of the queue in which the task waits, so that a tenant's bulk work delays nobody else.
    pub fn flow(&self) -> Arc<str> {
        match self {
            Self::Ports(key) | Self::Front(key) | Self::Slices(key) | Self::Route(key) | Self::Export(key) => {
                key.namespace.clone()
            }
            Self::NameClaims(namespace) | Self::Name(Name { namespace, .. }) => namespace.clone(),
            _ => Arc::default(),
        }
    }

    /// The log span of one run of the task, which names its object and that object's tenant.
    pub fn span(&self, crds: &CrdCache) -> Span {
        let object = match self {
            Self::Tenant(tenant) => return tracing::error_span!("reconcile", tenant = &**tenant),
            Self::Pool(pool) => return tracing::error_span!("reconcile", object = &**pool),
            Self::Config | Self::Relay | Self::Waiting | Self::Page(_) => return tracing::error_span!("reconcile"),
            Self::NameClaims(namespace) => &Key::new(namespace.clone(), "names"),
            Self::Name(name) => &Key::new(name.namespace.clone(), name.hostname.clone()),
            Self::Unreadable(object) => &object.key,
            Self::NodeSet(key)
            | Self::Route(key)
            | Self::Export(key)
            | Self::Ports(key)
            | Self::Front(key)
            | Self::Slices(key)
            | Self::Coverage(key)
            | Self::Proxy(key)
            | Self::Report(key) => key,
        };
        tracing::error_span!("reconcile", tenant = crds.owner_of(&object.namespace).map(|name| &**name), %object)
    }
}

/// What the control loop has to do next.
#[derive(Default)]
pub struct Effects {
    /// The changes to announce.
    pub changes: Vec<Change<'static>>,
    /// The tasks to queue.
    pub tasks: Vec<Task>,
    /// The tasks to queue after a delay.
    pub delayed: Vec<(Task, SignedDuration)>,
    /// The writes to send.
    pub writes: Vec<Write>,
}

impl Effects {
    /// Does `task` again at `at`.
    pub(super) fn revisit(&mut self, task: Task, at: Timestamp, now: Timestamp) {
        self.delayed.push((task, at.duration_since(now)));
    }

    /// Has the page written on which a claim on `slot` was staged.
    pub(super) fn flush(&mut self, space: Space, slot: Slot) {
        self.changes.push(Change::PageStaged(Page::holding(space, slot)));
    }
}

/// Limits how often a status is written for changes that can wait, such as its counts. The watch event of each write
/// wakes its task again, so in a burst the status would be written without pause.
#[derive(Default)]
pub(super) struct Throttle(HashMap<Task, Timestamp>);

impl Throttle {
    /// Whether `task` must hold its status back, since it wrote within `pause`. If so, it is done again once it may write.
    pub(super) fn holds_back(&mut self, task: Task, pause: SignedDuration, now: Timestamp, out: &mut Effects) -> bool {
        if let Some(until) = self.0.get(&task).filter(|until| now < **until && **until <= now + pause) {
            out.revisit(task, *until, now);
            return true;
        }
        self.0.retain(|_, until| now < *until);
        self.0.insert(task, now + pause);
        false
    }
}
