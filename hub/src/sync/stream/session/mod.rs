//! Brings what is stored in line with what one agent claims. It does no I/O and reads no clock.
//!
//! It is level-triggered. A message or a change in the records only marks an item. [`Session::review`] then works out
//! the item's [`Need`] from scratch, and puts it in the line for that. Writes and messages are built as they leave
//! their line, from the state at that moment, so whatever waits is coalesced.

mod gate;
mod inbound;
mod need;
mod outbound;
mod recognition;
mod refusals;
mod room;

use std::collections::{HashMap, HashSet};

use fairlead_proto::{Digest, Put, Reason};
use fairlead_runtime::{Failures, Revision, Write};
use jiff::Timestamp;
use prost::Message;

use self::gate::Gate;
pub use self::inbound::{Flow, greeting};
use self::need::{Need, Obstacle};
pub use self::recognition::Recognition;
use self::refusals::Refusals;
use self::room::Room;
use super::item::{Item, Kind};
use super::line::Line;
use super::stored;
use super::stored::Author;
use crate::cache::Records;
use crate::sync::metrics::Presence;

/// The most encoded bytes that wait to be written. What does not fit is asked for again later.
const PENDING_BYTES: usize = 16 * 1024 * 1024;
/// Items in one review, which is how long the records stay locked.
const REVIEW_BATCH: usize = 256;

pub struct Session {
    author: Author,
    terms: Terms,
    recognition: Recognition,
    claims: HashMap<Item, Claim>,
    /// The number of claims of each kind.
    named: [usize; Kind::ALL.len()],
    /// The kinds whose inventory is complete.
    complete: HashSet<Kind>,
    /// Those of them of which what is not claimed is deleted.
    swept: HashSet<Kind>,
    /// What the agent deleted before its kind was swept.
    withdrawn: HashSet<Item>,
    /// What the inventories named, and is neither stored nor refused yet.
    awaited: HashSet<Item>,
    room: Room,
    /// For each NodeSet of another cluster, the objects that still use it.
    holders: HashMap<Item, HashSet<Item>>,
    pending_bytes: usize,
    /// Deletions: waiting for a read of the epoch, covered by the one under way, and allowed by one.
    doomed: HashMap<Item, Revision>,
    fencing: HashMap<Item, Revision>,
    cleared: HashMap<Item, Revision>,
    /// Whatever may name a Secret is written after the Secrets that came before it.
    secrets_first: Gate,
    /// A Secret is deleted after whatever came before, which may be what stops naming it.
    users_first: Gate,
    /// What an earlier cluster still serves is taken over after this cluster's first nodes are stored.
    nodes_first: Gate,
    marked: Line,
    writes: Line,
    wants: Line,
    reports: Line,
    over_limit: [Line; Kind::ALL.len()],
    backlog: Line,
    refusals: Refusals,
}

/// The operator's say in what a session does.
#[derive(Clone, Copy, Default, PartialEq)]
struct Terms {
    paused: bool,
    /// Whether the operator agrees that this cluster has replaced the earlier ones.
    confirmed: bool,
}

/// The agent's word that an object exists.
#[derive(Default)]
struct Claim {
    /// `None` if the agent cannot read it.
    digest: Option<Digest>,
    content: Content,
    /// The footprint of that version, once it has come.
    footprint: usize,
    /// When the hub first had it.
    received: Option<Timestamp>,
    /// Why it is not stored, as of the last review.
    objection: Option<Box<Objection>>,
    /// A hash of the last Status or Refusal sent.
    told: Option<Digest>,
    /// Whether a Refusal of this version was sent, which a Status must then supersede.
    refused: bool,
}

/// What we have of the claimed version.
#[derive(Default)]
enum Content {
    #[default]
    Absent,
    /// We have asked for it.
    Wanted,
    /// A valid `Put`. Encoded, it takes a fraction of the memory.
    Held(Vec<u8>),
    /// It came when there was no room to hold it.
    Dropped,
    Invalid(Box<Objection>),
}

#[derive(Clone, Debug, PartialEq)]
struct Objection {
    reason: Reason,
    message: String,
}

impl Session {
    /// `recognition` is what an earlier stream of the same agent process has established.
    pub fn new(author: Author, recognition: Recognition, records: &Records) -> Self {
        let mut session = Self {
            author,
            recognition,
            room: Room::default(),
            terms: Terms::default(),
            claims: HashMap::new(),
            named: Default::default(),
            complete: HashSet::new(),
            swept: HashSet::new(),
            withdrawn: HashSet::new(),
            awaited: HashSet::new(),
            holders: HashMap::new(),
            pending_bytes: 0,
            doomed: HashMap::new(),
            fencing: HashMap::new(),
            cleared: HashMap::new(),
            secrets_first: Gate::default(),
            users_first: Gate::default(),
            nodes_first: Gate::default(),
            marked: Line::default(),
            writes: Line::default(),
            wants: Line::default(),
            reports: Line::default(),
            over_limit: Default::default(),
            backlog: Line::default(),
            refusals: Refusals::default(),
        };
        for kind in Kind::ALL {
            stored::all(records, &session.author.namespace, kind).iter().for_each(|item| session.index(records, item));
        }
        session.review_recognition(records);
        session.follow_terms(records);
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
    pub fn publish(&self, presence: &Presence) {
        presence.update(self.writes.len(), &self.refusals.tally);
    }

    /// Works out what some of the marked items need.
    pub fn review(&mut self, records: &Records, failures: &Failures) {
        self.follow_terms(records);
        for _ in 0..REVIEW_BATCH {
            let Some(item) = self.marked.pop() else { break };
            self.review_item(records, failures, &item);
        }
        self.sweep(records);
        for gate in [&mut self.secrets_first, &mut self.users_first, &mut self.nodes_first] {
            while let Some(item) = gate.released() {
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
        if self.has_room_to_hold()
            && let Some(item) = self.backlog.pop()
        {
            self.marked.push(&item);
        }
    }

    /// The next write, built from `records` as they are now.
    pub fn next_write(&mut self, records: &Records, now: Timestamp) -> Option<(Item, Write)> {
        self.follow_terms(records);
        while let Some(item) = self.writes.pop() {
            let write = match self.need(records, &item) {
                Need::Store if self.takes_over(records, &item) && !self.nodes_first.admits(&item) => continue,
                Need::Store if item.kind.uses_secrets() && !self.secrets_first.admits(&item) => continue,
                Need::Delete(_) if item.kind == Kind::Secret && !self.users_first.admits(&item) => continue,
                Need::Store => self.store(records, &item, now),
                Need::Delete(revision) if self.cleared.remove(&item).as_ref() == Some(&revision) => {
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
        self.fencing.extend(self.doomed.drain());
        !self.fencing.is_empty()
    }

    /// Allows the deletion of the versions that had been seen when the fence began.
    pub fn pass_fence(&mut self) {
        for (item, revision) in self.fencing.drain() {
            self.writes.push(&item);
            self.cleared.insert(item, revision);
        }
    }

    fn follow_terms(&mut self, records: &Records) {
        let Author { tenant, cluster, .. } = &self.author;
        let confirms = |value| records.tenant(tenant).is_some_and(|tenant| tenant.confirms_cluster(value));
        let terms = Terms { paused: records.is_paused(tenant), confirmed: confirms(cluster) };
        let admitted = matches!(&self.recognition, Recognition::Unconfirmed(code) if confirms(code));
        if admitted {
            self.recognition = Recognition::Recognised;
        }
        if std::mem::replace(&mut self.terms, terms) != terms || admitted {
            self.mark_all(records);
        }
    }

    fn review_recognition(&mut self, records: &Records) {
        if self.recognition == Recognition::Recognised {
            return;
        }
        let found = self.recognise(records);
        if found != self.recognition {
            self.recognition = found;
            self.follow_terms(records);
            self.mark_all(records);
        }
    }

    fn mark_all(&mut self, records: &Records) {
        let mut claimed: Vec<_> = self.claims.iter().map(|(item, claim)| (claim.received, item)).collect();
        claimed.sort_unstable();
        claimed.into_iter().for_each(|(_, item)| self.marked.push(item));
        Kind::ALL.into_iter().for_each(|kind| self.mark_stored(records, kind));
    }

    /// Starts to delete what complete inventories lack. Secrets wait until the rest is stored, since the versions that
    /// it replaces may still name them.
    fn sweep(&mut self, records: &Records) {
        for kind in Kind::ALL {
            let due = if kind == Kind::Secret { self.is_synced() } else { self.complete.contains(&kind) };
            if due && self.swept.insert(kind) {
                self.withdrawn.retain(|item| item.kind != kind);
                self.awaited.shrink_to_fit();
                self.mark_stored(records, kind);
            }
        }
    }

    /// Notes whether `item` is on its way to the API server, for the writes that must follow it.
    fn set_under_way(&mut self, item: &Item, under_way: bool) {
        let gate = match item.kind {
            Kind::Secret => &mut self.secrets_first,
            kind if kind.uses_secrets() => &mut self.users_first,
            _ => return,
        };
        if under_way { gate.block(item) } else { gate.forget(item) }
    }

    /// Whether storing `item` would move traffic from another cluster's nodes to this one's.
    fn takes_over(&self, records: &Records, item: &Item) -> bool {
        let stored = stored::get(records, &self.author.namespace, item);
        item.kind.uses_nodes() && stored.is_some_and(|stored| stored.cluster != self.author.cluster)
    }

    fn mark_stored(&mut self, records: &Records, kind: Kind) {
        stored::all(records, &self.author.namespace, kind).iter().for_each(|item| self.marked.push(item));
    }

    fn review_item(&mut self, records: &Records, failures: &Failures, item: &Item) {
        self.index(records, item);
        if item.kind == Kind::NodeSet {
            self.review_recognition(records);
        }
        let need = self.need(records, item);

        let cleared = matches!(&need, Need::Delete(revision) if self.cleared.get(item) == Some(revision));
        if !cleared {
            self.cleared.remove(item);
        }
        match &need {
            Need::Delete(revision) if !cleared => drop(self.doomed.insert(item.clone(), revision.clone())),
            _ => drop(self.doomed.remove(item)),
        }
        self.writes.set(item, cleared || need == Need::Store);
        self.over_limit[item.kind as usize].set(item, need == Need::Wait(Obstacle::LimitExceeded));
        self.backlog.set(item, need == Need::Wait(Obstacle::Backlog));

        let failure = (need == Need::Store).then(|| failures.get(&item.target(&self.author.namespace))).flatten();
        let coming = match &need {
            Need::Fetch | Need::Store | Need::Recognition => true,
            Need::Wait(obstacle) => matches!(obstacle, Obstacle::Paused | Obstacle::Backlog),
            Need::Nothing | Need::Report | Need::Delete(_) | Need::Refuse(_) => false,
        };
        if !coming || failure.is_some() {
            self.awaited.remove(item);
        }
        // What cannot be stored must not hold up the rest.
        self.set_under_way(item, need == Need::Store && failure.is_none());
        if item.kind == Kind::NodeSet
            && coming
            && failure.is_none()
            && !records.node_sets.contains(&item.key(&self.author.namespace))
        {
            self.nodes_first.block(item);
        } else if item.kind == Kind::NodeSet || need != Need::Store {
            self.nodes_first.forget(item);
        }
        match (item.kind, &need) {
            (Kind::Secret, Need::Delete(_)) => {}
            (Kind::Secret, _) => self.users_first.forget(item),
            (_, Need::Store) => {}
            _ => self.secrets_first.forget(item),
        }

        let Some(claim) = self.claims.get_mut(item) else {
            self.wants.remove(item);
            self.reports.remove(item);
            self.refusals.set(item, None);
            return;
        };
        self.wants.set(item, need == Need::Fetch && !matches!(claim.content, Content::Wanted));
        if matches!(need, Need::Report | Need::Wait(Obstacle::Paused | Obstacle::LimitExceeded)) {
            self.pending_bytes -= std::mem::take(&mut claim.content).bytes();
        }
        let objection = match &need {
            Need::Refuse(objection) => Some(objection.clone()),
            Need::Wait(obstacle) => Some(obstacle.objection(item.kind)),
            Need::Recognition => match &self.recognition {
                Recognition::Unconfirmed(code) => Some(Objection::unknown_nodes(&self.author.tenant, code)),
                Recognition::Pending | Recognition::Recognised => None,
            },
            _ => failure.map(|cause| Objection::not_stored(cause)),
        };
        claim.objection = objection.map(Box::new);
        self.refusals.set(item, claim.objection.as_ref().map(|objection| objection.reason.clone()));
        let held_back = claim.digest.is_none() && item.kind == Kind::LoadBalancer;
        self.reports.set(item, need == Need::Report || claim.objection.is_some() || held_back);
    }

    /// Keeps `room` and `holders` true of `item`.
    fn index(&mut self, records: &Records, item: &Item) {
        let namespace = &self.author.namespace;
        let stored = stored::get(records, namespace, item);
        match &stored {
            Some(stored) => self.room.set(item, stored.digest, || stored::footprint(records, namespace, item)),
            None => self.room.remove(item),
        }
        match (item.kind, stored.map(|stored| stored.cluster).filter(|cluster| *cluster != self.author.cluster)) {
            (Kind::NodeSet, Some(cluster)) => {
                self.holders.insert(item.clone(), stored::users_of_nodes(records, namespace, cluster).collect());
            }
            (Kind::NodeSet, None) => drop(self.holders.remove(item)),
            (_, Some(_)) => {}
            (_, None) => {
                for (node_set, holders) in &mut self.holders {
                    if holders.remove(item) && holders.is_empty() {
                        self.marked.push(node_set);
                    }
                }
            }
        }
    }

    fn store(&mut self, records: &Records, item: &Item, now: Timestamp) -> Option<Write> {
        let Claim { content: Content::Held(encoded), digest, received, footprint, .. } = self.claims.get(item)? else {
            return None;
        };
        let write = self.author.write(records, item, Put::decode(&encoded[..]).ok()?, received.unwrap_or(now), now)?;
        self.room.set(item, *digest, || *footprint);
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
