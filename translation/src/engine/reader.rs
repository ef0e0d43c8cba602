//! What one run of a job may read: the cluster, other jobs' facts, the hub's answers, and the time.

use std::any::TypeId;
use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fairlead_api::tenant_cluster::PortRef;
use fairlead_proto::put::Object;
use fairlead_proto::{LoadBalancer, NameSettings, Offer, Peering, Protocol};
use fairlead_runtime::{Entry, Failures, Key, Kind, ObjectRef};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use tokio::time::Instant;

use super::facts::Fact;
use super::outage::Link;
use super::planner::{Environment, HubTransport, SharedState};
use super::{Dependency, WorkItem};
use crate::cache::{
    BundleVersions, ClusterCache, Content, ContentKind, Fetch, HealthPortState, Service, TunnelState, Watched,
};
use crate::catalog::{Answer, Desired, Id};
use crate::options::Options;

/// What a job reads through. The job runs again when anything that it has read changes, unless a method says otherwise.
pub struct Reader<'a> {
    pub(super) work: &'a WorkItem,
    pub(super) env: Environment<'a>,
    pub(super) shared: &'a SharedState,
    /// Since when the work item has asked, in every run, about each of its waits.
    pub(super) waits: &'a [(Wait, Instant)],
    pub(super) record: RefCell<Reads>,
}

/// What a work item waits for, and in which round.
pub(super) type Wait = (&'static str, i64);

/// A port that a job has looked for, and that the Service lacks, if there is such a Service at all.
#[derive(Clone, Debug, PartialEq)]
pub struct MissingPort {
    /// The Service's key.
    pub service: Key,
    /// The port's number or name.
    pub port: IntOrString,
    /// TCP or UDP.
    pub protocol: Protocol,
}

/// What one run has read and asked for.
#[derive(Default)]
pub(super) struct Reads {
    pub dependencies: BTreeSet<Dependency>,
    pub fetches: Vec<Fetch>,
    pub missing_ports: Vec<MissingPort>,
    pub waits: Vec<(Wait, Instant)>,
    pub alarm: Option<Instant>,
    /// Whether the run read an object that has not been fetched yet, so that nothing it concluded holds.
    pub missing_input: bool,
}

impl<'a> Reader<'a> {
    fn note(&self, dependency: Dependency) {
        self.shared.reads.update(|reads| reads + 1);
        self.record.borrow_mut().dependencies.insert(dependency);
    }

    /// Counts the entries that the job looks at.
    fn counted<I: Iterator>(&self, entries: I) -> impl Iterator<Item = I::Item> + use<'a, I> {
        let reads = &self.shared.reads;
        entries.inspect(|_| reads.update(|reads| reads + 1))
    }

    /// Notes a dependency on an object, unless each change to the object starts this work item anyway. So a job whose
    /// object is gone leaves nothing behind.
    fn note_object<T: 'static>(&self, key: &Key) {
        let id = TypeId::of::<T>();
        if self.work.key != *key || !self.shared.triggers.contains(&(id, self.work.job)) {
            self.note(Dependency::Object(id, key.clone()));
        }
    }

    /// Notes a dependency on the facts under `key`, unless each change to them starts this work item anyway.
    fn note_facts<F: Fact>(&self, key: &Key) {
        if self.work.key != *key || F::JOB != Some(self.work.job) {
            self.note(Dependency::Indexed(TypeId::of::<F>(), key.clone()));
        }
    }

    /// The agent's settings.
    pub fn options(&self) -> &'a Options {
        self.env.options
    }

    /// The UID of the namespace `kube-system`.
    pub fn cluster_uid(&self) -> &'a str {
        self.env.cluster_uid
    }

    /// The time for conditions that change.
    pub fn now(&self) -> Timestamp {
        self.env.now
    }

    /// The time for waits.
    pub fn instant(&self) -> Instant {
        self.env.instant
    }

    /// The last good version of a load balancer: what this term last desired, which is read untracked, or else what the
    /// hub has stored. Unless `uid` is empty, it must be the origin's. `None` also while the hub has not answered.
    pub fn last_good(&self, id: &Id, uid: &str) -> Option<&'a LoadBalancer> {
        let last = match self.shared.catalog.get(id).map(|item| &item.desired) {
            Some(Desired::Present(_, Object::LoadBalancer(desired))) => desired,
            _ => self.answer(id)?.kept()?.load_balancer.as_ref()?,
        };
        (uid.is_empty() || last.origin.as_ref().is_some_and(|origin| origin.uid == uid)).then_some(last)
    }

    /// The writes that failed. A job runs again after each attempt at one of its own.
    pub fn failures(&self) -> &'a Failures {
        self.env.failures
    }

    /// The cache, read untracked: a change runs no job again, so the caller must have another way to be woken.
    pub(crate) fn untracked(&self) -> &'a ClusterCache {
        self.env.cache
    }

    /// The last readable version of an object.
    pub fn get<T: Watched>(&self, key: &Key) -> Option<&'a Entry<T>> {
        self.note_object::<T>(key);
        self.env.cache.get(key)
    }

    /// The UID of an object whose current version cannot be read, and why it cannot.
    pub fn unreadable<T: Watched>(&self, key: &Key) -> Option<(&'a str, &'a str)> {
        self.note_object::<T>(key);
        let (revision, cause) = self.env.cache.store::<T>()?.unreadable(key)?;
        Some((&revision.uid, cause))
    }

    /// The objects of a kind in `namespace`, or in all if that is empty, in order of their keys.
    pub fn list<T: Watched>(&self, namespace: &str) -> Vec<(&'a Key, &'a Entry<T>)> {
        self.note(Dependency::Namespace(TypeId::of::<T>(), namespace.into()));
        self.counted(self.env.cache.list(namespace)).collect()
    }

    /// The objects of a kind that have `key` among their [index keys](Watched::index_keys), in order of their keys.
    pub fn by_index<T: Watched>(&self, key: &Key) -> Vec<(&'a Key, &'a Entry<T>)> {
        self.note(Dependency::Indexed(TypeId::of::<T>(), key.clone()));
        self.counted(self.env.cache.by_index(key)).collect()
    }

    /// A kind in the version that is watched. `None` if it is not installed.
    pub fn kind<T: Watched>(&self) -> Option<&'a Kind> {
        self.note(Dependency::Whole(TypeId::of::<T>()));
        self.env.cache.kind(TypeId::of::<T>())
    }

    /// What a write to an object, or an Event about it, is addressed to.
    pub fn target<T: Watched>(&self, key: &Key) -> Option<ObjectRef> {
        Some(ObjectRef { kind: self.kind::<T>()?.clone(), key: key.clone() })
    }

    /// The last readable version of a Service.
    pub fn service(&self, key: &Key) -> Option<&'a Entry<Service>> {
        self.get(key)
    }

    /// Notes a port that was not found, so that a run on files can assume a Service which has that port.
    pub(crate) fn note_missing_port(&self, service: &Key, port: PortRef, protocol: Protocol) {
        let port = match port {
            PortRef::Number(number) => IntOrString::Int(number.cast_signed()),
            PortRef::Name(name) => IntOrString::String(name.into()),
        };
        self.record.borrow_mut().missing_ports.push(MissingPort { service: service.clone(), port, protocol });
    }

    /// Whether an object exists, readable or not.
    pub fn exists<T: Watched>(&self, key: &Key) -> bool {
        self.get::<T>(key).is_some() || self.env.cache.store::<T>().is_some_and(|store| store.contains(key))
    }

    /// Whether the nodes answer on kube-proxy's health port.
    pub fn health_port(&self) -> HealthPortState {
        self.note(Dependency::Whole(TypeId::of::<HealthPortState>()));
        self.env.cache.health_port
    }

    /// Whether a connector has a tunnel.
    pub fn tunnel(&self) -> &'a TunnelState {
        self.note(Dependency::Whole(TypeId::of::<TunnelState>()));
        &self.env.cache.tunnel
    }

    /// What the hub last said of the transport. `None` until it has said so in this term.
    pub fn hub_transport(&self) -> Option<HubTransport> {
        self.note(Dependency::Whole(TypeId::of::<HubTransport>()));
        self.shared.transport
    }

    /// The tenant's domain, and whether it has an issuer. `None` until the hub has said so in this term.
    pub fn name_settings(&self) -> Option<&'a NameSettings> {
        self.note(Dependency::Whole(TypeId::of::<NameSettings>()));
        self.shared.name_settings.as_ref()
    }

    /// Whether a stream to the hub is open. This is read untracked.
    pub fn hub_is_connected(&self) -> bool {
        self.shared.link == Link::Up
    }

    /// Whether the hub has confirmed every change so far. This is read untracked.
    pub fn hub_is_current(&self) -> bool {
        self.hub_is_connected() && self.shared.catalog.progress().is_synced()
    }

    /// The releases of Gateway API that the installed CRDs are of.
    pub fn bundle_versions(&self) -> &'a BundleVersions {
        self.note(Dependency::Whole(TypeId::of::<BundleVersions>()));
        &self.env.cache.bundle_versions
    }

    /// What jobs have published under `key`, in order of their work items.
    pub fn facts<F: Fact>(&self, key: &Key) -> impl Iterator<Item = &'a F> + use<'a, F> {
        self.note_facts::<F>(key);
        self.counted(self.shared.fact_store.read(key))
    }

    /// How many jobs have published a fact of this type under `key`. Many take no longer to count than one.
    pub fn count<F: Fact>(&self, key: &Key) -> usize {
        self.note_facts::<F>(key);
        self.shared.fact_store.count::<F>(key)
    }

    /// The hub's last answer about an object, which may be about an earlier version. There is none while the hub is
    /// out of reach, so its absence must undo nothing.
    pub fn answer(&self, id: &Id) -> Option<&'a Answer> {
        self.note(Dependency::Answer(id.clone()));
        self.shared.catalog.answer(id)
    }

    /// All offers, by [key](super::offer_key). `None` until the hub has listed them once.
    pub fn offers(&self) -> Option<&'a BTreeMap<Key, Offer>> {
        self.note(Dependency::Namespace(TypeId::of::<Offer>(), "".into()));
        self.note(Dependency::Whole(TypeId::of::<Offer>()));
        self.shared.offer_cache.offers.as_ref()
    }

    /// One offer, if it is in force. `None` until the hub has listed the offers once.
    pub fn offer(&self, key: &Key) -> Option<Option<&'a Offer>> {
        self.note_object::<Offer>(key);
        let offers = self.shared.offer_cache.offers.as_ref();
        if offers.is_none() {
            self.note(Dependency::Whole(TypeId::of::<Offer>()));
        }
        Some(offers?.get(key))
    }

    /// What the operator allows. `None` until the hub has said.
    pub fn peering(&self) -> Option<&'a Peering> {
        self.note(Dependency::Whole(TypeId::of::<Peering>()));
        self.shared.peering.as_ref()
    }

    /// This tenant's name at the hub. `None` until the hub has said.
    pub fn tenant(&self) -> Option<&'a str> {
        self.note(Dependency::Whole(TypeId::of::<Peering>()));
        self.shared.tenant.as_deref()
    }

    /// The data of a Secret or ConfigMap. If it has yet to be fetched, this run is void and is repeated.
    pub(crate) fn content(&self, holder: ContentKind, key: &Key) -> Option<&'a Content> {
        self.note(Dependency::Object(holder.type_id(), key.clone()));
        let revision = holder.revision(self.env.cache, key)?;
        let content = self.shared.contents.get(&(holder.type_id(), key.clone()));
        let record = &mut *self.record.borrow_mut();
        if content.is_none_or(|content| content.revision != *revision) {
            record.fetches.push(Fetch { holder, key: key.clone(), revision: revision.clone() });
        }
        record.missing_input |= content.is_none();
        content
    }

    /// Whether every run of this work item for `time` has asked about `what`. If not, the job runs again when the time
    /// is over. A new leader starts counting again.
    pub fn has_lasted(&self, what: &'static str, time: Duration) -> bool {
        self.has_lasted_in(0, what, time)
    }

    /// Like [`has_lasted`](Self::has_lasted), but the wait starts again whenever `round` changes.
    pub fn has_lasted_in(&self, round: i64, what: &'static str, time: Duration) -> bool {
        let (now, what) = (self.env.instant, (what, round));
        let since = self.waits.iter().find(|(name, _)| *name == what).map_or(now, |(_, since)| *since);
        self.record.borrow_mut().waits.push((what, since));
        if now < since + time {
            self.wake_at(since + time);
        }
        since + time <= now
    }

    /// Whether the hub has answered about no object for `time`. If it has answered, the job runs again when that may
    /// change.
    pub fn hub_is_quiet_for(&self, time: Duration) -> bool {
        let due = self.shared.last_answer.map(|last| last + time).filter(|due| self.env.instant < *due);
        due.inspect(|due| self.wake_at(*due)).is_none()
    }

    /// Runs this work item again at `at`.
    pub fn wake_at(&self, at: Instant) {
        let alarm = &mut self.record.borrow_mut().alarm;
        *alarm = Some(alarm.map_or(at, |earlier| earlier.min(at)));
    }
}
