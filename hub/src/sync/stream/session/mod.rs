//! Brings what is stored in line with what one agent claims. It does no I/O and reads no clock.
//!
//! A session is level-triggered. A message or a change in the records only marks an item. [`Session::review`] then works out
//! the item's [`NextAction`] from scratch, and queues the item for it. Writes and messages are built as they leave
//! their queue, from the state at that moment, so whatever waits is coalesced.

mod barrier;
mod inbound;
mod next_action;
mod outbound;
mod quota;
mod recognition;
mod refusals;

use std::collections::{HashMap, HashSet};

use fairlead_proto::{Digest, Put, Reason};
use fairlead_runtime::{Failures, Revision, Write};
use jiff::Timestamp;
use prost::Message;

use self::barrier::WriteBarrier;
pub use self::inbound::{Flow, check_hello};
use self::next_action::{NextAction, WaitReason};
use self::quota::StorageQuota;
pub use self::recognition::Recognition;
use self::refusals::Refusals;
use super::dedup_queue::DedupQueue;
use super::item::{Item, Kind};
use super::stored;
use super::stored::Author;
use crate::cache::CrdCache;
use crate::sync::metrics::StreamRegistration;

/// The most encoded bytes that wait to be written. What does not fit is asked for again later.
const PENDING_BYTES: usize = 16 * 1024 * 1024;
/// The most items in one review, which bounds how long the records stay locked.
const REVIEW_BATCH: usize = 256;

/// The state of one stream: what the agent wants stored, and what remains to be written and said for that.
#[derive(Default)]
pub struct Session {
    author: Author,
    settings: OperatorSettings,
    recognition: Recognition,
    desired: HashMap<Item, DesiredObject>,
    /// The number of desired objects of each kind.
    named: [usize; Kind::ALL.len()],
    /// The kinds whose inventory is complete.
    complete: HashSet<Kind>,
    /// The kinds whose stored objects are deleted unless they are desired.
    swept: HashSet<Kind>,
    /// What the agent deleted before its kind was swept.
    withdrawn: HashSet<Item>,
    /// What the inventories named, and is neither stored nor refused yet.
    awaited: HashSet<Item>,
    quota: StorageQuota,
    /// For each NodeSet of another cluster, the objects that still use it.
    node_set_users: HashMap<Item, HashSet<Item>>,
    pending_bytes: usize,
    /// A deletion waits here for a fence, which reads the Tenant's epoch. It then moves through the next two maps.
    deletes_waiting: HashMap<Item, Revision>,
    deletes_fencing: HashMap<Item, Revision>,
    deletes_allowed: HashMap<Item, Revision>,
    /// Whatever may name a Secret is written after the Secrets that came before it.
    secrets_first: WriteBarrier,
    /// A Secret is deleted after whatever came before, which may be what stops naming it.
    users_first: WriteBarrier,
    /// What an earlier cluster still serves is taken over after this cluster's first nodes are stored.
    nodes_first: WriteBarrier,
    marked: DedupQueue,
    writes: DedupQueue,
    wants: DedupQueue,
    reports: DedupQueue,
    over_limit: [DedupQueue; Kind::ALL.len()],
    backlog: DedupQueue,
    refusals: Refusals,
}

/// The operator's say in what a session does.
#[derive(Clone, Copy, Default, PartialEq)]
struct OperatorSettings {
    paused: bool,
    /// Whether the operator agrees that this cluster has replaced the earlier ones.
    confirmed: bool,
}

/// An object that the agent says exists.
#[derive(Default)]
struct DesiredObject {
    /// The digest of the desired version. `None` if the agent cannot read the object.
    digest: Option<Digest>,
    content: Content,
    /// The footprint of the desired version, once its content has come.
    footprint: usize,
    /// When the hub first received the object.
    received: Option<Timestamp>,
    /// Why the object is not stored, as of the last review.
    refusal: Option<Box<RefusalCause>>,
    /// A hash of the last Status or Refusal sent.
    sent: Option<Digest>,
    /// Whether a Refusal of this version was sent, which a Status must then supersede.
    refused: bool,
}

/// What the hub has of the desired version.
#[derive(Default)]
enum Content {
    #[default]
    Absent,
    /// The hub has asked the agent for the content.
    Wanted,
    /// A valid `Put`. Encoded, it takes a fraction of the memory.
    Held(Vec<u8>),
    /// The content came while the buffer was full.
    Dropped,
    Invalid(Box<RefusalCause>),
}

#[derive(Clone, Debug, PartialEq)]
struct RefusalCause {
    reason: Reason,
    message: String,
}

impl Session {
    /// Starts a session. `recognition` is what an earlier stream of the same agent process has established.
    pub fn new(author: Author, recognition: Recognition, crds: &CrdCache) -> Self {
        let mut session = Self { author, recognition, ..Self::default() };
        for kind in Kind::ALL {
            stored::all(crds, &session.author.namespace, kind).iter().for_each(|item| session.index(crds, item));
        }
        session.review_recognition(crds);
        session.follow_settings(crds);
        session
    }

    /// Notes that `item` may have changed, or that a write to it has ended.
    pub fn mark(&mut self, item: &Item) {
        self.marked.push(item);
    }

    /// Whether [`review`](Self::review) has work.
    pub fn has_marks(&self) -> bool {
        !self.marked.is_empty()
    }

    /// Whether all inventories are complete, and all that they named is stored or refused.
    pub fn is_synced(&self) -> bool {
        self.recognition == Recognition::Recognised && self.complete.len() == Kind::ALL.len() && self.awaited.is_empty()
    }

    /// Brings the stream's metrics up to date.
    pub fn publish(&self, registration: &StreamRegistration) {
        registration.update(self.writes.len(), &self.refusals.tally);
    }

    /// Works out what some of the marked items need.
    pub fn review(&mut self, crds: &CrdCache, failures: &Failures) {
        self.follow_settings(crds);
        for _ in 0..REVIEW_BATCH {
            let Some(item) = self.marked.pop() else { break };
            self.review_item(crds, failures, &item);
        }
        self.sweep(crds);
        for barrier in [&mut self.secrets_first, &mut self.users_first, &mut self.nodes_first] {
            while let Some(item) = barrier.released() {
                self.marked.push(&item);
            }
        }
        // Each of these marks causes another review, so those that wait come back for as long as there is room.
        for kind in Kind::ALL.map(|kind| kind as usize) {
            if self.over_limit[kind].first().is_some_and(|item| self.fits(item))
                && let Some(item) = self.over_limit[kind].pop()
            {
                self.marked.push(&item);
            }
        }
        if self.can_buffer_more()
            && let Some(item) = self.backlog.pop()
        {
            self.marked.push(&item);
        }
    }

    /// The next write, built from `crds` as they are now.
    pub fn next_write(&mut self, crds: &CrdCache, now: Timestamp) -> Option<(Item, Write)> {
        self.follow_settings(crds);
        while let Some(item) = self.writes.pop() {
            let write = match self.next_action(crds, &item) {
                NextAction::Store if self.takes_over(crds, &item) && !self.nodes_first.admits(&item) => continue,
                NextAction::Store if item.kind.uses_secrets() && !self.secrets_first.admits(&item) => continue,
                NextAction::Delete(_) if item.kind == Kind::Secret && !self.users_first.admits(&item) => continue,
                NextAction::Store => self.store(crds, &item, now),
                NextAction::Delete(revision) if self.deletes_allowed.remove(&item).as_ref() == Some(&revision) => {
                    Some(self.author.delete(&item, revision))
                }
                _ => None,
            };
            match write {
                Some(write) => return Some((item, write)),
                None => self.marked.push(&item),
            }
        }
        None
    }

    /// Whether there are deletions to allow. If so, read the Tenant *from now on*, and call
    /// [`pass_fence`](Self::pass_fence) if it still has this session's epoch.
    pub fn begin_fence(&mut self) -> bool {
        self.deletes_fencing.extend(self.deletes_waiting.drain());
        !self.deletes_fencing.is_empty()
    }

    /// Allows the deletion of the versions that had been seen when the fence began.
    pub fn pass_fence(&mut self) {
        for (item, revision) in self.deletes_fencing.drain() {
            self.writes.push(&item);
            self.deletes_allowed.insert(item, revision);
        }
    }

    fn follow_settings(&mut self, crds: &CrdCache) {
        let Author { tenant, cluster, .. } = &self.author;
        let confirms = |value| crds.tenant(tenant).is_some_and(|tenant| tenant.confirms_cluster(value));
        let settings = OperatorSettings { paused: crds.is_paused(tenant), confirmed: confirms(cluster) };
        let admitted = matches!(&self.recognition, Recognition::Unconfirmed(code) if confirms(code));
        if admitted {
            self.recognition = Recognition::Recognised;
        }
        if std::mem::replace(&mut self.settings, settings) != settings || admitted {
            self.mark_all(crds);
        }
    }

    fn review_recognition(&mut self, crds: &CrdCache) {
        if self.recognition == Recognition::Recognised {
            return;
        }
        let found = self.recognise(crds);
        if found != self.recognition {
            self.recognition = found;
            self.follow_settings(crds);
            self.mark_all(crds);
        }
    }

    fn mark_all(&mut self, crds: &CrdCache) {
        let mut by_age: Vec<_> = self.desired.iter().map(|(item, desired)| (desired.received, item)).collect();
        by_age.sort_unstable();
        by_age.into_iter().for_each(|(_, item)| self.marked.push(item));
        Kind::ALL.into_iter().for_each(|kind| self.mark_stored(crds, kind));
    }

    /// Starts to delete what complete inventories lack. Secrets wait until the rest is stored, since the versions that
    /// it replaces may still name them.
    fn sweep(&mut self, crds: &CrdCache) {
        for kind in Kind::ALL {
            let due = if kind == Kind::Secret { self.is_synced() } else { self.complete.contains(&kind) };
            if due && self.swept.insert(kind) {
                self.withdrawn.retain(|item| item.kind != kind);
                self.awaited.shrink_to_fit();
                self.mark_stored(crds, kind);
            }
        }
    }

    /// Notes whether `item` is on its way to the API server, for the writes that must follow it.
    fn set_under_way(&mut self, item: &Item, under_way: bool) {
        let barrier = match item.kind {
            Kind::Secret => &mut self.secrets_first,
            kind if kind.uses_secrets() => &mut self.users_first,
            _ => return,
        };
        if under_way { barrier.block(item) } else { barrier.forget(item) }
    }

    /// Whether storing `item` would move traffic from another cluster's nodes to this one's.
    fn takes_over(&self, crds: &CrdCache, item: &Item) -> bool {
        let stored = stored::get(crds, &self.author.namespace, item);
        item.kind.uses_nodes() && stored.is_some_and(|stored| stored.cluster != self.author.cluster)
    }

    fn mark_stored(&mut self, crds: &CrdCache, kind: Kind) {
        stored::all(crds, &self.author.namespace, kind).iter().for_each(|item| self.marked.push(item));
    }

    fn review_item(&mut self, crds: &CrdCache, failures: &Failures, item: &Item) {
        self.index(crds, item);
        if item.kind == Kind::NodeSet {
            self.review_recognition(crds);
        }
        let action = self.next_action(crds, item);

        let deletion = if let NextAction::Delete(revision) = &action { Some(revision) } else { None };
        let may_delete = deletion.is_some() && self.deletes_allowed.get(item) == deletion;
        if !may_delete {
            self.deletes_allowed.remove(item);
        }
        match deletion.filter(|_| !may_delete) {
            Some(revision) => self.deletes_waiting.insert(item.clone(), revision.clone()),
            None => self.deletes_waiting.remove(item),
        };
        let stores = action == NextAction::Store;
        self.writes.set(item, may_delete || stores);
        self.over_limit[item.kind as usize].set(item, action == NextAction::Wait(WaitReason::LimitExceeded));
        self.backlog.set(item, action == NextAction::Wait(WaitReason::Backlog));

        let failure = stores.then(|| failures.get(&item.target(&self.author.namespace))).flatten();
        let coming = match &action {
            NextAction::Fetch | NextAction::Store | NextAction::AwaitRecognition => true,
            NextAction::Wait(reason) => matches!(reason, WaitReason::Paused | WaitReason::Backlog),
            NextAction::Nothing | NextAction::Report | NextAction::Delete(_) | NextAction::Refuse(_) => false,
        };
        if !coming || failure.is_some() {
            self.awaited.remove(item);
        }
        // What cannot be stored must not hold up the rest.
        self.set_under_way(item, stores && failure.is_none());
        let lacks_nodes = item.kind == Kind::NodeSet && !crds.node_sets.contains(&item.key(&self.author.namespace));
        if lacks_nodes && coming && failure.is_none() {
            self.nodes_first.block(item);
        } else if item.kind == Kind::NodeSet || !stores {
            self.nodes_first.forget(item);
        }
        match (item.kind, &action) {
            (Kind::Secret, NextAction::Delete(_)) => {}
            (Kind::Secret, _) => self.users_first.forget(item),
            (_, NextAction::Store) => {}
            _ => self.secrets_first.forget(item),
        }

        let Some(desired) = self.desired.get_mut(item) else {
            self.wants.remove(item);
            self.reports.remove(item);
            self.refusals.set(item, None);
            return;
        };
        self.wants.set(item, action == NextAction::Fetch && !matches!(desired.content, Content::Wanted));
        if matches!(action, NextAction::Report | NextAction::Wait(WaitReason::Paused | WaitReason::LimitExceeded)) {
            self.pending_bytes -= std::mem::take(&mut desired.content).bytes();
        }
        let refusal = match &action {
            NextAction::Refuse(refusal) => Some(refusal.clone()),
            NextAction::Wait(reason) => Some(reason.refusal(item.kind)),
            NextAction::AwaitRecognition => match &self.recognition {
                Recognition::Unconfirmed(code) => Some(RefusalCause::unknown_nodes(&self.author.tenant, code)),
                Recognition::Pending | Recognition::Recognised => None,
            },
            _ => failure.map(|cause| RefusalCause::not_stored(cause)),
        };
        desired.refusal = refusal.map(Box::new);
        self.refusals.set(item, desired.refusal.as_ref().map(|refusal| refusal.reason.clone()));
        let held_back = desired.digest.is_none() && item.kind == Kind::LoadBalancer;
        self.reports.set(item, action == NextAction::Report || desired.refusal.is_some() || held_back);
    }

    /// Keeps `quota` and `node_set_users` true of `item`.
    fn index(&mut self, crds: &CrdCache, item: &Item) {
        let namespace = &self.author.namespace;
        let stored = stored::get(crds, namespace, item);
        match &stored {
            Some(stored) => self.quota.set(item, stored.digest, || stored::footprint(crds, namespace, item)),
            None => self.quota.remove(item),
        }
        match (item.kind, stored.map(|stored| stored.cluster).filter(|cluster| *cluster != self.author.cluster)) {
            (Kind::NodeSet, Some(cluster)) => {
                self.node_set_users.insert(item.clone(), stored::users_of_nodes(crds, namespace, cluster).collect());
            }
            (Kind::NodeSet, None) => drop(self.node_set_users.remove(item)),
            (_, Some(_)) => {}
            (_, None) => {
                for (node_set, users) in &mut self.node_set_users {
                    if users.remove(item) && users.is_empty() {
                        self.marked.push(node_set);
                    }
                }
            }
        }
    }

    fn store(&mut self, crds: &CrdCache, item: &Item, now: Timestamp) -> Option<Write> {
        let desired = self.desired.get(item)?;
        let Content::Held(encoded) = &desired.content else { return None };
        let (put, received) = (Put::decode(&encoded[..]).ok()?, desired.received.unwrap_or(now));
        let write = self.author.write(crds, item, put, received, now)?;
        self.quota.set(item, desired.digest, || desired.footprint);
        Some(write)
    }
}

impl Content {
    fn bytes(&self) -> usize {
        if let Self::Held(encoded) = self { encoded.len() } else { 0 }
    }
}

#[cfg(test)]
mod tests;
