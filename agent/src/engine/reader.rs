//! One run of one job: all that it may read, and all that it may do.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Offer, Peering};
use fairlead_runtime::{Entry, Failures, Key, Kind, ObjectRef, Write};
use jiff::Timestamp;
use tokio::time::Instant;

use super::facts::{AnyFact, Fact, Heading};
use super::planner::{Knowledge, Setting};
use super::problems::Finding;
use super::{Content, Fetch, Holder, Job, Subject, Topic};
use crate::cache::{Cluster, Node, Service, Slice, Watched};
use crate::catalog::{Answer, Description, Id, Item};
use crate::notice::Notice;
use crate::options::Options;

/// See the module. Whatever is read through it makes the job run again when it changes.
pub struct Pass<'a> {
    pub(super) subject: &'a Subject,
    pub(super) setting: Setting<'a>,
    pub(super) knowledge: &'a Knowledge,
    /// Since when the subject has asked, in every pass, about each of its waits.
    pub(super) waits: &'a [(Wait, Instant)],
    pub(crate) record: RefCell<Record>,
}

/// What a subject waits for, and in which round.
pub(super) type Wait = (&'static str, i64);

/// What a pass read and did.
#[derive(Default)]
pub(crate) struct Record {
    pub reads: BTreeSet<Topic>,
    pub objects: BTreeMap<Id, Item>,
    pub facts: BTreeMap<Heading, Box<dyn AnyFact>>,
    pub writes: Vec<Write>,
    /// Events that stand for as long as the job repeats them.
    pub told: Vec<Write>,
    pub announced: Vec<Write>,
    pub findings: Vec<Finding>,
    pub fetches: Vec<Fetch>,
    pub waits: Vec<(Wait, Instant)>,
    pub alarm: Option<Instant>,
    pub waiting: bool,
    /// Whether it read an object that has not been fetched yet, so that nothing it concluded holds.
    pub blind: bool,
}

/// Reading.
impl<'a> Pass<'a> {
    fn note(&self, topic: Topic) {
        self.knowledge.reads.update(|reads| reads + 1);
        self.record.borrow_mut().reads.insert(topic);
    }

    /// Counts the entries that the job looks at.
    fn counted<I: Iterator>(&self, entries: I) -> impl Iterator<Item = I::Item> + use<'a, I> {
        let reads = &self.knowledge.reads;
        entries.inspect(|_| reads.update(|reads| reads + 1))
    }

    /// Notes a topic of `key`, unless it starts this very subject anyway, as one of `jobs`. So a job whose object is
    /// gone leaves nothing behind.
    fn note_unless_own(&self, topic: fn(TypeId, Key) -> Topic, id: TypeId, key: &Key, jobs: &[Job]) {
        if !matches!(self.subject, Subject::Job(job, own) if own == key && jobs.contains(job)) {
            self.note(topic(id, key.clone()));
        }
    }

    /// The agent's settings.
    pub fn options(&self) -> &'a Options {
        self.setting.options
    }

    /// The UID of the namespace `kube-system`.
    pub fn cluster_uid(&self) -> &'a str {
        self.setting.cluster_uid
    }

    /// The time for conditions that change.
    pub fn now(&self) -> Timestamp {
        self.setting.now
    }

    /// The time for waits.
    pub fn instant(&self) -> Instant {
        self.setting.instant
    }

    /// What this term has last described of an object. A change to it runs no job again.
    pub fn described(&self, id: &Id) -> Option<&'a Item> {
        self.knowledge.catalog.get(id)
    }

    /// The writes that failed. A job runs again after each attempt at one of its own.
    pub fn failures(&self) -> &'a Failures {
        self.setting.failures
    }

    /// The stores themselves, for the jobs that [`Cluster::apply`] wakes by indexes of its own.
    pub(crate) fn untracked(&self) -> &'a Cluster {
        self.setting.cluster
    }

    /// The last readable version of an object.
    pub fn get<T: Watched>(&self, key: &Key) -> Option<&'a Entry<T>> {
        self.note_unless_own(Topic::Object, TypeId::of::<T>(), key, T::JOB.as_slice());
        self.setting.cluster.shelf()?.store.get(key)
    }

    /// The UID of an object whose current version cannot be read, and why it cannot.
    pub fn unreadable<T: Watched>(&self, key: &Key) -> Option<(&'a str, &'a str)> {
        self.note_unless_own(Topic::Object, TypeId::of::<T>(), key, T::JOB.as_slice());
        let (revision, cause) = self.setting.cluster.shelf::<T>()?.store.unreadable(key)?;
        Some((&revision.uid, cause))
    }

    /// The objects of a kind in `namespace`, or in all if that is empty, in order of their keys.
    pub fn list<T: Watched>(&self, namespace: &str) -> Vec<(&'a Key, &'a Entry<T>)> {
        self.note(Topic::Namespace(TypeId::of::<T>(), namespace.into()));
        self.setting
            .cluster
            .shelf()
            .map(|shelf| self.counted(shelf.store.within(namespace)).collect())
            .unwrap_or_default()
    }

    /// The objects of a kind that are [filed under](Watched::filed_under) `key`, in order of their keys.
    pub fn filed<T: Watched>(&self, key: &Key) -> Vec<(&'a Key, &'a Entry<T>)> {
        self.note(Topic::Filed(TypeId::of::<T>(), key.clone()));
        self.setting.cluster.shelf().map(|shelf| self.counted(shelf.filed(key.clone())).collect()).unwrap_or_default()
    }

    /// A kind in the version that is watched. `None` if it is not installed.
    pub fn kind<T: Watched>(&self) -> Option<&'a Kind> {
        self.note(Topic::Served(TypeId::of::<T>()));
        self.setting.cluster.shelf::<T>()?.kind.as_ref()
    }

    /// What a write to an object, or an Event about it, is addressed to.
    pub fn target<T: Watched>(&self, key: &Key) -> Option<ObjectRef> {
        Some(ObjectRef { kind: self.kind::<T>()?.clone(), key: key.clone() })
    }

    /// A Service.
    pub fn service(&self, key: &Key) -> Option<&'a Entry<Service>> {
        self.note_unless_own(Topic::Object, TypeId::of::<Service>(), key, &self.setting.cluster.per_service);
        self.setting.cluster.services.get(key)
    }

    /// Whether a Service exists, readable or not.
    pub fn service_exists(&self, key: &Key) -> bool {
        self.service(key).is_some() || self.setting.cluster.services.contains(key)
    }

    /// The Services of `namespace`, or of all if that is empty.
    pub fn services(&self, namespace: &str) -> Vec<(&'a Key, &'a Entry<Service>)> {
        self.note(Topic::Namespace(TypeId::of::<Service>(), namespace.into()));
        self.counted(self.setting.cluster.services.within(namespace)).collect()
    }

    /// The EndpointSlices of a Service.
    pub fn slices_of(&self, service: &Key) -> Vec<(&'a Key, &'a Entry<Slice>)> {
        self.note(Topic::Filed(TypeId::of::<Slice>(), service.clone()));
        self.counted(self.setting.cluster.slices_of(service)).collect()
    }

    /// The Nodes.
    pub fn nodes(&self) -> Vec<(&'a Key, &'a Entry<Node>)> {
        self.note(Topic::Namespace(TypeId::of::<Node>(), "".into()));
        self.counted(self.setting.cluster.nodes.iter()).collect()
    }

    /// What jobs have published under `key`, in order of their subjects.
    pub fn facts<F: Fact>(&self, key: &Key) -> impl Iterator<Item = &'a F> + use<'a, F> {
        self.note_unless_own(Topic::Filed, TypeId::of::<F>(), key, F::JOB.as_slice());
        self.own_facts(key)
    }

    /// How many jobs have published under `key`. It takes no longer for many than for one.
    pub fn count<F: Fact>(&self, key: &Key) -> usize {
        self.note_unless_own(Topic::Filed, TypeId::of::<F>(), key, F::JOB.as_slice());
        self.knowledge.board.count::<F>(key)
    }

    /// The same for a fact's own [job](Fact::JOB), which needs no subscription and so can end without a trace.
    pub fn own_facts<F: Fact>(&self, key: &Key) -> impl Iterator<Item = &'a F> + use<'a, F> {
        self.counted(self.knowledge.board.read(key))
    }

    /// The hub's last answer about an object, which may be about an earlier version. There is none while the hub is
    /// out of reach, so its absence must undo nothing.
    pub fn answer(&self, id: &Id) -> Option<&'a Answer> {
        self.note(Topic::Answer(id.clone()));
        self.knowledge.catalog.answer(id)
    }

    /// All offers, by [key](super::offer_key). `None` until the hub has listed them once.
    pub fn offers(&self) -> Option<&'a BTreeMap<Key, Offer>> {
        self.note(Topic::Namespace(TypeId::of::<Offer>(), "".into()));
        self.listed_offers()
    }

    /// One offer, if it stands. `None` until the hub has listed them once.
    pub fn offer(&self, key: &Key) -> Option<Option<&'a Offer>> {
        self.note_unless_own(Topic::Object, TypeId::of::<Offer>(), key, &self.knowledge.per_offer);
        Some(self.listed_offers()?.get(key))
    }

    fn listed_offers(&self) -> Option<&'a BTreeMap<Key, Offer>> {
        let offers = self.knowledge.market.offers.as_ref();
        if offers.is_none() {
            self.note(Topic::Served(TypeId::of::<Offer>()));
        }
        offers
    }

    /// What the operator allows. `None` until the hub has said.
    pub fn peering(&self) -> Option<&'a Peering> {
        self.note(Topic::Served(TypeId::of::<Peering>()));
        self.knowledge.peering.as_ref()
    }

    /// This tenant's name at the hub. `None` until the hub has said.
    pub fn tenant(&self) -> Option<&'a str> {
        self.note(Topic::Served(TypeId::of::<Peering>()));
        self.knowledge.tenant.as_deref()
    }

    /// The certificates in a Secret or ConfigMap. If it has yet to be fetched, this pass is void and is repeated.
    pub(crate) fn content(&self, holder: Holder, key: &Key) -> Option<&'a Content> {
        self.note(Topic::Object(holder.type_id(), key.clone()));
        let revision = holder.revision(self.setting.cluster, key)?;
        let content = self.knowledge.contents.get(&(holder.type_id(), key.clone()));
        let record = &mut *self.record.borrow_mut();
        if content.is_none_or(|content| content.revision != *revision) {
            record.fetches.push(Fetch { holder, key: key.clone(), revision: revision.clone() });
        }
        record.blind |= content.is_none();
        content
    }
}

/// Acting. What a job described or published in its last pass, and does not in this one, is withdrawn.
impl Pass<'_> {
    /// Says what the hub should hold. Several jobs may describe one object, if they describe it alike.
    pub fn describe_item(&self, id: Id, item: Item) {
        if let Description::Present(_, object) = &item.description {
            crate::checks::dead_ends::review(self, object);
            crate::checks::pods::review(self, object);
        }
        if item.description != Description::Absent {
            self.record.borrow_mut().objects.insert(id, item);
        }
    }

    /// The same for a valid object whose origin was `created` then and shows these addresses. Returns its digest.
    pub fn describe(
        &self,
        id: Id,
        object: Object,
        created: i64,
        shown_addresses: Vec<String>,
    ) -> fairlead_proto::Digest {
        let digest = object.digest();
        self.describe_item(id, Item { created, shown_addresses, description: Description::Present(digest, object) });
        digest
    }

    /// Says that the hub should keep whichever version of an object it has.
    pub fn hold(&self, id: Id) {
        self.describe_item(id, Item::bare(Description::Held));
    }

    /// Publishes a fact, in place of any of its type that this pass has put under `key`.
    pub fn publish<F: Fact>(&self, key: &Key, fact: F) {
        self.record.borrow_mut().facts.insert((TypeId::of::<F>(), key.clone()), Box::new(fact));
    }

    /// Sends a write, unless one to the same object is under way. Either way the job runs again afterwards.
    pub fn write(&self, write: Write) {
        self.record.borrow_mut().writes.push(write);
    }

    /// Whether a write to `target` would be sent now.
    pub fn can_write(&self, target: &ObjectRef) -> bool {
        self.setting.is_open.is_some_and(|is_open| is_open(target))
    }

    /// Writes an Event, unless this job's last pass told the same. A warning is also a [problem](super::Findings) of
    /// the object for as long as the job repeats it.
    pub fn tell(&self, about: &ObjectRef, uid: &str, notice: &Notice) {
        self.tell_finding(about, uid, Finding::new(about, notice));
    }

    pub(crate) fn tell_finding(&self, about: &ObjectRef, uid: &str, finding: Finding) {
        let record = &mut *self.record.borrow_mut();
        record.told.push(finding.notice.announce_once(about, uid, self.now()));
        record.findings.extend(finding.notice.warning.then_some(finding));
    }

    /// Writes an Event that the job knows to be news, and logs it.
    pub fn announce(&self, about: &ObjectRef, uid: &str, notice: &Notice) {
        if self.setting.is_open.is_some() {
            tracing::info!(object = %about, reason = notice.reason, "{}", notice.message);
        }
        self.record.borrow_mut().announced.push(notice.announce(about, uid, self.now()));
    }

    /// Says that something is about to be ready. The hub keeps this job's objects as they are, its writes and Events
    /// are dropped, and its facts stand beside those of its last pass.
    pub fn wait(&self) {
        self.record.borrow_mut().waiting = true;
    }

    /// Whether every pass of this subject for `time` has asked about `what`. If not, it runs again when that is over.
    /// A new leader starts counting again.
    pub fn has_lasted(&self, what: &'static str, time: Duration) -> bool {
        self.has_lasted_in(0, what, time)
    }

    /// The same for a wait that starts again whenever `round` changes.
    pub fn has_lasted_in(&self, round: i64, what: &'static str, time: Duration) -> bool {
        let (now, what) = (self.setting.instant, (what, round));
        let since = self.waits.iter().find(|(name, _)| *name == what).map_or(now, |(_, since)| *since);
        self.record.borrow_mut().waits.push((what, since));
        if now < since + time {
            self.wake_at(since + time);
        }
        since + time <= now
    }

    /// Whether the hub has answered about no object at all for `time`. If it has, this subject runs again when that
    /// may be so.
    pub fn hub_is_quiet_for(&self, time: Duration) -> bool {
        let due = self.knowledge.last_answer.map(|last| last + time).filter(|due| self.setting.instant < *due);
        due.inspect(|due| self.wake_at(*due)).is_none()
    }

    /// Runs this subject again at `at`.
    pub fn wake_at(&self, at: Instant) {
        let alarm = &mut self.record.borrow_mut().alarm;
        *alarm = Some(alarm.map_or(at, |earlier| earlier.min(at)));
    }
}
