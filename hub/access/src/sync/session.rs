//! Brings what is stored in line with what one agent claims. It does no I/O and reads no clock.
//!
//! It is level-triggered. A message or a change in the records only marks an item. [`Session::review`] then works out
//! the item's [`Need`] from scratch, and puts it in the line for that. Writes and messages are built as they leave
//! their line, from the state at that moment, so whatever waits is coalesced.

mod inbound;
mod outbound;
mod room;

use std::collections::{HashMap, HashSet};

use fairlead_api::Records;
use fairlead_proto::{Digest, Put};
use fairlead_runtime::{Failures, Stamp, Write};
use jiff::Timestamp;
use prost::Message;

use self::room::Room;
use super::item::{Item, Kind};
use super::line::Line;
use super::stored::{self, Author};

pub use inbound::{Flow, greeting};

/// The most encoded bytes that wait to be written. What does not fit is asked for again later.
const PENDING_BYTES: usize = 16 * 1024 * 1024;
/// Items in one review, which is how long the records stay locked.
const REVIEW_BATCH: usize = 256;

pub struct Session {
    author: Author,
    terms: Terms,
    claims: HashMap<Item, Claim>,
    /// The kinds whose inventory is complete: of these, what is not claimed does not exist.
    complete: HashSet<Kind>,
    /// What the agent deleted before its inventory was complete.
    withdrawn: HashSet<Item>,
    /// What the inventories named, and is neither stored nor refused yet.
    awaited: HashSet<Item>,
    room: Room,
    /// For each NodeSet of another cluster, the load balancers that still use it.
    holders: HashMap<Item, HashSet<Item>>,
    pending_bytes: usize,
    /// Deletions: waiting for a read of the epoch, covered by the one under way, and allowed by one.
    doomed: HashMap<Item, Stamp>,
    fencing: HashMap<Item, Stamp>,
    cleared: HashMap<Item, Stamp>,
    marked: Line,
    writes: Line,
    wants: Line,
    reports: Line,
    over_limit: Line,
    backlog: Line,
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
    objection: Option<Objection>,
    /// A hash of the last Status or Refusal sent.
    told: Option<Digest>,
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
    Invalid(Objection),
}

#[derive(Clone, Debug, PartialEq)]
struct Objection {
    reason: &'static str,
    message: String,
}

#[derive(Debug, PartialEq)]
enum Need {
    Nothing,
    /// The claimed version is stored.
    Report,
    Fetch,
    Store,
    Delete(Stamp),
    Wait(Obstacle),
    Refuse(Objection),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Obstacle {
    Paused,
    Superseded,
    LimitExceeded,
    Backlog,
}

impl Session {
    pub fn new(author: Author, records: &Records) -> Self {
        let mut session = Self {
            author,
            room: Room::default(),
            terms: Terms::default(),
            claims: HashMap::new(),
            complete: HashSet::new(),
            withdrawn: HashSet::new(),
            awaited: HashSet::new(),
            holders: HashMap::new(),
            pending_bytes: 0,
            doomed: HashMap::new(),
            fencing: HashMap::new(),
            cleared: HashMap::new(),
            marked: Line::default(),
            writes: Line::default(),
            wants: Line::default(),
            reports: Line::default(),
            over_limit: Line::default(),
            backlog: Line::default(),
        };
        for item in stored::all(records, &session.author.namespace, Kind::LoadBalancer) {
            session.index(records, &item);
        }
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

    /// Whether both inventories are complete, and all that they named is stored or refused.
    pub fn is_synced(&self) -> bool {
        self.complete.len() == Kind::ALL.len() && self.awaited.is_empty()
    }

    /// Works out what some of the marked items need.
    pub fn review(&mut self, records: &Records, failures: &Failures) {
        self.follow_terms(records);
        for _ in 0..REVIEW_BATCH {
            let Some(item) = self.marked.pop() else { break };
            self.review_item(records, failures, &item);
        }
        // Each of these marks causes another review, so those that wait come back for as long as there is room.
        if self.over_limit.first().is_some_and(|item| self.fits(item))
            && let Some(item) = self.over_limit.pop()
        {
            self.marked.push(&item);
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
                Need::Store => self.store(records, &item, now),
                Need::Delete(stamp) if self.cleared.remove(&item).as_ref() == Some(&stamp) => {
                    Some(self.author.delete(&item, stamp))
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
        for (item, stamp) in self.fencing.drain() {
            self.writes.push(&item);
            self.cleared.insert(item, stamp);
        }
    }

    fn follow_terms(&mut self, records: &Records) {
        let Author { tenant, cluster, .. } = &self.author;
        let confirmed = records.tenant(tenant).is_some_and(|tenant| tenant.confirms_cluster(cluster));
        let terms = Terms { paused: records.is_paused(tenant), confirmed };
        if std::mem::replace(&mut self.terms, terms) != terms {
            let mut claimed: Vec<_> = self.claims.iter().map(|(item, claim)| (claim.received, item)).collect();
            claimed.sort_unstable();
            claimed.into_iter().for_each(|(_, item)| self.marked.push(item));
            Kind::ALL.into_iter().for_each(|kind| self.mark_stored(records, kind));
        }
    }

    fn mark_stored(&mut self, records: &Records, kind: Kind) {
        stored::all(records, &self.author.namespace, kind).iter().for_each(|item| self.marked.push(item));
    }

    fn need(&self, records: &Records, item: &Item) -> Need {
        let stored = stored::get(records, &self.author.namespace, item);
        let Some(claim) = self.claims.get(item) else {
            let unwanted = stored.filter(|stored| self.may_delete(records, item, stored));
            return unwanted.map_or(Need::Nothing, |stored| Need::Delete(stored.stamp.clone()));
        };
        if claim.digest.is_none() {
            return Need::Nothing;
        }
        // Only a Put says which addresses the origin shows, so what came back from a backup is fetched once more.
        let current = |stored: &stored::Stored| {
            let restored = stored.undecided && stored.epoch < self.author.epoch && !self.terms.paused;
            stored.digest == claim.digest && stored.cluster == self.author.cluster && !restored
        };
        if stored.as_ref().is_some_and(current) {
            return Need::Report;
        }
        match &claim.content {
            Content::Invalid(objection) => Need::Refuse(objection.clone()),
            _ if self.terms.paused => Need::Wait(Obstacle::Paused),
            _ if stored.is_some_and(|stored| stored.epoch > self.author.epoch) => Need::Wait(Obstacle::Superseded),
            _ if !self.fits(item) => Need::Wait(Obstacle::LimitExceeded),
            Content::Held(_) => Need::Store,
            Content::Dropped if !self.has_room_to_hold() => Need::Wait(Obstacle::Backlog),
            Content::Absent | Content::Wanted | Content::Dropped => Need::Fetch,
        }
    }

    fn may_delete(&self, records: &Records, item: &Item, stored: &stored::Stored<'_>) -> bool {
        let gone = self.complete.contains(&item.kind) || self.withdrawn.contains(item);
        gone && !self.terms.paused
            && stored.epoch <= self.author.epoch
            && (stored.cluster == self.author.cluster
                || match item.kind {
                    Kind::LoadBalancer => self.terms.confirmed,
                    Kind::NodeSet => self.balancers_of(records, stored.cluster).next().is_none(),
                })
    }

    fn balancers_of<'a>(&'a self, records: &'a Records, cluster: &'a str) -> impl Iterator<Item = Item> {
        let all = records.balancers.in_namespace(&self.author.namespace);
        all.filter(move |(_, record)| *record.provenance.cluster == *cluster)
            .map(|(key, _)| Item::new(Kind::LoadBalancer, key.name.clone()))
    }

    fn review_item(&mut self, records: &Records, failures: &Failures, item: &Item) {
        self.index(records, item);
        let need = self.need(records, item);

        let cleared = matches!(&need, Need::Delete(stamp) if self.cleared.get(item) == Some(stamp));
        if !cleared {
            self.cleared.remove(item);
        }
        match &need {
            Need::Delete(stamp) if !cleared => drop(self.doomed.insert(item.clone(), stamp.clone())),
            _ => drop(self.doomed.remove(item)),
        }
        self.writes.set(item, cleared || need == Need::Store);
        self.over_limit.set(item, need == Need::Wait(Obstacle::LimitExceeded));
        self.backlog.set(item, need == Need::Wait(Obstacle::Backlog));

        let failure = (need == Need::Store).then(|| failures.get(&item.target(&self.author.namespace))).flatten();
        let coming = matches!(need, Need::Fetch | Need::Store | Need::Wait(Obstacle::Paused | Obstacle::Backlog));
        if !coming || failure.is_some() {
            self.awaited.remove(item);
        }

        let Some(claim) = self.claims.get_mut(item) else {
            self.wants.remove(item);
            self.reports.remove(item);
            return;
        };
        self.wants.set(item, need == Need::Fetch && !matches!(claim.content, Content::Wanted));
        if matches!(need, Need::Report | Need::Wait(Obstacle::Paused | Obstacle::LimitExceeded)) {
            self.pending_bytes -= std::mem::take(&mut claim.content).bytes();
        }
        claim.objection = match &need {
            Need::Refuse(objection) => Some(objection.clone()),
            Need::Wait(obstacle) => Some(obstacle.objection()),
            _ => failure.map(|cause| Objection::not_stored(cause)),
        };
        self.reports.set(item, need == Need::Report || claim.objection.is_some());
    }

    /// Keeps `room` and `holders` true of `item`.
    fn index(&mut self, records: &Records, item: &Item) {
        let stored = stored::get(records, &self.author.namespace, item);
        let foreign = stored.as_ref().map(|stored| stored.cluster).filter(|cluster| *cluster != self.author.cluster);
        match (item.kind, foreign) {
            (Kind::NodeSet, Some(cluster)) => {
                let holders = self.balancers_of(records, cluster).collect();
                self.holders.insert(item.clone(), holders);
            }
            (Kind::NodeSet, None) => drop(self.holders.remove(item)),
            (Kind::LoadBalancer, _) => {
                let readable = records.balancers.get(&item.key(&self.author.namespace));
                self.room.set(item, stored.map(|_| readable.map_or(0, |record| record.spec.footprint())));
                for (node_set, holders) in self.holders.iter_mut().filter(|_| foreign.is_none()) {
                    if holders.remove(item) && holders.is_empty() {
                        self.marked.push(node_set);
                    }
                }
            }
        }
    }

    fn store(&mut self, records: &Records, item: &Item, now: Timestamp) -> Option<Write> {
        let Claim { content: Content::Held(encoded), received, footprint, .. } = self.claims.get(item)? else {
            return None;
        };
        let write = self.author.write(records, item, Put::decode(&encoded[..]).ok()?, received.unwrap_or(now), now)?;
        if item.kind == Kind::LoadBalancer {
            self.room.set(item, Some(*footprint));
        }
        Some(write)
    }

    fn fits(&self, item: &Item) -> bool {
        item.kind != Kind::LoadBalancer
            || self.room.fits(item, self.claims.get(item).map_or(0, |claim| claim.footprint))
    }

    fn has_room_to_hold(&self) -> bool {
        self.pending_bytes <= PENDING_BYTES / 2
    }
}

impl Content {
    fn bytes(&self) -> usize {
        if let Self::Held(encoded) = self { encoded.len() } else { 0 }
    }
}

#[cfg(test)]
mod tests;
