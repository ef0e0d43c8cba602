//! Takes in watch events: each updates a cache, and is announced as a [`Change`].

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_api::{Ledger, names};
use fairlead_runtime::{Event, Key, ObjectRef, Revision};
use k8s_openapi::api::core::v1::{Secret, Service};

use super::{State, Subscribers};
use crate::allocate::{Allocations, PageRecord, SlotAllocator, Space};
use crate::cache::name_ledgers::NameLedger;
use crate::cache::services::ServiceRecord;
use crate::cache::{ClusterCache, CrdCache, SecretRecord, TlsRecord};
use crate::changes::{Change, Claims};
use crate::sync::Changed;

/// An event of one of the hub's watches, ready to be taken in.
pub type Observation = Box<dyn FnOnce(&mut Ingest) + Send>;

/// The state while it takes in an event.
pub struct Ingest<'a> {
    pub(super) crds: &'a mut CrdCache,
    pub(super) cluster: &'a mut ClusterCache,
    pub(super) allocations: &'a mut Allocations,
    pub(super) subscribers: Subscribers<'a>,
    pub(super) outcome: Ingested,
}

/// What the rest of the hub must hear of an event.
#[derive(Default)]
pub struct Ingested {
    /// The objects that have changed, for the writer.
    pub objects: Vec<ObjectRef>,
    /// What the agents' streams must hear.
    pub for_streams: Vec<Changed>,
}

/// Applies a watch event about objects of the type `$kind` to a cache, and announces each update as `$change`.
macro_rules! apply {
    ($ingest:ident, $event:expr, $kind:ty, $group:ident.$cache:ident, $change:path) => {
        for fairlead_runtime::Change { key, old } in $ingest.$group.$cache.apply($event) {
            let unreadable = $ingest.$group.$cache.unreadable(&key).cloned();
            if $ingest.note(fairlead_runtime::ObjectRef::of::<$kind>(&key), unreadable) {
                let new = $ingest.$group.$cache.get(&key);
                let change = $change(crate::changes::Update { key, old: old.as_ref(), new });
                $ingest.outcome.tell_streams(&change, $ingest.crds);
                $ingest.subscribers.announce(&change, $ingest.crds, $ingest.cluster, $ingest.allocations);
            }
        }
    };
}
pub(super) use apply;

impl State {
    /// Takes in one watch event.
    pub fn observe(&mut self, crds: &mut CrdCache, observation: Observation) -> Ingested {
        let Self { settings, cluster, allocations, admissions, serving, controllers, effects } = self;
        let subscribers = Subscribers { settings, admissions, serving, controllers, effects };
        let mut ingest = Ingest { crds, cluster, allocations, subscribers, outcome: Ingested::default() };
        observation(&mut ingest);
        ingest.outcome
    }

    /// Drops the Secrets of a namespace whose watch has ended.
    pub fn forget_secrets(&mut self, crds: &mut CrdCache, namespace: &Arc<str>) {
        crds.secrets.forget(namespace);
        let sent = crds.tls.forget(namespace).into_iter();
        self.serving.pending.extend(sent.map(|gone| crate::serve::Work::Secret(gone.key)));
        self.announce(crds, [Change::SecretsIn(namespace.clone())]);
    }
}

impl Ingest<'_> {
    /// Notes that an object has changed, and returns whether its new version can be read. An unreadable version leaves
    /// the last good one in the cache, so it is only reported.
    pub(super) fn note(&mut self, object: ObjectRef, unreadable: Option<(Revision, String)>) -> bool {
        let readable = unreadable.is_none();
        if self.cluster.unreadable.remove(&object).is_some() || !readable {
            self.cluster.unreadable.extend(unreadable.map(|cause| (object.clone(), cause)));
            self.announce(Change::Unreadable(object.clone()));
        }
        self.outcome.objects.push(object);
        readable
    }

    fn announce(&mut self, change: Change) {
        self.subscribers.announce(&change, self.crds, self.cluster, self.allocations);
    }

    /// Has all objects of the tenants with a domain or an issuer reconciled again.
    pub(super) fn resync_named_tenants(&mut self) {
        let named = self.subscribers.admissions.policies.values().filter(|policy| policy.names.is_any());
        for namespace in named.map(|policy| policy.namespace.clone()).collect::<Vec<_>>() {
            self.announce(Change::Resync(namespace));
        }
    }

    /// Takes in an event about Secrets. The hub's own and those that agents sent have a cache each, and a Secret whose
    /// label changes goes from one to the other.
    pub(super) fn secret(&mut self, event: Event<AnySecret>) {
        let listed = if let Event::Listed(namespace) = &event { Some(namespace.clone()) } else { None };
        let (own, sent) = (&self.crds.secrets, &self.crds.tls);
        let (own, sent) = match event {
            Event::Listing(namespace) => (Some(Event::Listing(namespace.clone())), Some(Event::Listing(namespace))),
            Event::Listed(namespace) => (Some(Event::Listed(namespace.clone())), Some(Event::Listed(namespace))),
            Event::NotInstalled => (None, None),
            Event::Put(key, revision, AnySecret::Own(record)) => {
                let left = sent.contains(&key).then(|| Event::Gone(key.clone()));
                (Some(Event::Put(key, revision, record)), left)
            }
            Event::Put(key, revision, AnySecret::Sent(record)) => {
                (own.contains(&key).then(|| Event::Gone(key.clone())), Some(Event::Put(key, revision, record)))
            }
            Event::Unreadable(key, revision, cause) if sent.contains(&key) => {
                (None, Some(Event::Unreadable(key, revision, cause)))
            }
            Event::Unreadable(key, revision, cause) => (Some(Event::Unreadable(key, revision, cause)), None),
            Event::Gone(key) if sent.contains(&key) => (None, Some(Event::Gone(key))),
            Event::Gone(key) => (Some(Event::Gone(key)), None),
        };
        if let Some(event) = sent {
            apply!(self, event, Secret, crds.tls, Change::Tls);
        }
        if let Some(event) = own {
            apply!(self, event, Secret, crds.secrets, Change::Secret);
        }
        if let Some(namespace) = listed {
            self.outcome.for_streams.extend(self.crds.owner_of(&namespace).cloned().map(Changed::Tenant));
            self.announce(Change::SecretsIn(namespace.clone()));
            self.announce(Change::Resync(namespace));
        }
    }

    /// Takes in an event about Services. The agents' streams need the relay's ports, which the hub's own Service has.
    pub(super) fn service(&mut self, event: Event<ServiceRecord>) {
        apply!(self, event, Service, cluster.services, Change::Service);
        let own = self.cluster.services.get(&Key::new(self.subscribers.settings.namespace.as_str(), names::HUB));
        // A Service that is gone is probably being made again, with the ports that it had.
        if let Some(ports) = own.and_then(|own| own.relay_ports.as_deref()).filter(|it| **it != self.crds.relay_ports) {
            self.crds.relay_ports = ports.clone();
            self.outcome.for_streams.push(Changed::RelayPorts);
            self.announce(Change::RelayPorts);
        }
    }

    /// Takes in an event about Ledgers. Those of hostnames have a cache of their own.
    pub(super) fn ledger(&mut self, event: Event<Ledger>) {
        let settings = self.subscribers.settings;
        let tenant = |key: &Key| NameLedger::namespace(&settings.namespace, key).map(str::to_owned);
        let (of_names, of_page) = match event {
            Event::Listing(namespace) => (Some(Event::Listing(namespace.clone())), Some(Event::Listing(namespace))),
            Event::Listed(namespace) => (Some(Event::Listed(namespace.clone())), Some(Event::Listed(namespace))),
            Event::Put(ref key, ..) | Event::Unreadable(ref key, ..) | Event::Gone(ref key) => match tenant(key) {
                Some(namespace) => (Some(event.map(|ledger| NameLedger::read(&namespace, ledger))), None),
                None => (None, Some(event)),
            },
            Event::NotInstalled => (None, None),
        };
        if let Some(event) = of_names {
            apply!(self, event, Ledger, cluster.name_ledgers, Change::NameLedger);
        }
        of_page.into_iter().for_each(|event| self.page(event));
    }

    /// The cache keeps which page each Ledger is, and the allocators keep its claims.
    fn page(&mut self, event: Event<Ledger>) {
        let mut record = None;
        let event = event.map(|ledger| {
            record = PageRecord::read(ledger, &self.subscribers.settings.namespace);
            record.as_ref().map(|record| record.page.clone())
        });
        for fairlead_runtime::Change { key, old } in self.cluster.pages.apply(event) {
            if self.note(ObjectRef::of::<Ledger>(&key), self.cluster.pages.unreadable(&key).cloned()) {
                self.load_page(&key, old.and_then(|old| old.value), record.as_ref());
            }
        }
    }

    fn load_page(&mut self, key: &Key, old: Option<crate::allocate::Page>, new: Option<&PageRecord>) {
        let Some(page) = new.map(|record| record.page.clone()).or(old) else {
            return tracing::warn!(ledger = %key, "ignoring a Ledger that the hub did not write under this name");
        };
        let held = |allocations: &Allocations| match &page.space {
            Space::Addresses => allocations.addresses.held(),
            Space::Ports(proxy) => allocations.ports(proxy).map_or(0, SlotAllocator::held),
        };
        let (before, changed) = (held(self.allocations), self.allocations.load(&page, new));
        let slots = changed.iter().map(|(slot, _)| slot).collect::<BTreeSet<_>>().len();
        let only_taken = held(self.allocations) == before + slots;
        self.announce(Change::Claims(Claims { page, changed, was_empty: before == 0, only_taken }));
    }
}

impl Ingested {
    /// Notes what the agents' streams must hear of `change`.
    pub(super) fn tell_streams(&mut self, change: &Change, crds: &CrdCache) {
        let told = &mut self.for_streams;
        match change {
            Change::Config(config) if config.changes(|config| &config.spec) => told.push(Changed::Config),
            Change::Tenant(tenant) => told.push(Changed::Tenant(tenant.key.name.clone())),
            Change::Namespace(namespace) => {
                told.extend(crds.tenants.index.by_namespace.get(&namespace.key.name).cloned().map(Changed::Tenant));
            }
            Change::Secret(secret) => {
                told.extend(crds.owner_of(&secret.key.namespace).cloned().map(Changed::Tenant));
                told.push(Changed::Secret(secret.key.clone()));
            }
            Change::Balancer(balancer) => told.push(Changed::LoadBalancer(balancer.key.clone())),
            Change::NodeSet(set) => told.push(Changed::NodeSet(set.key.clone())),
            Change::PodSet(set) => told.push(Changed::PodSet(set.key.clone())),
            Change::Route(route) => told.push(Changed::Route(route.key.clone())),
            Change::Tls(secret) if fairlead_proto::names::is_secret(&secret.key.name) => {
                told.push(Changed::Tls(secret.key.clone()))
            }
            Change::Export(export) => told.push(Changed::Export(export.key.clone(), export.names())),
            _ => {}
        }
    }
}

/// A Secret in the hub's namespace or a tenant's. One watch brings both sorts.
pub enum AnySecret {
    Own(SecretRecord),
    Sent(TlsRecord),
}

impl From<Secret> for AnySecret {
    fn from(secret: Secret) -> Self {
        match TlsRecord::issued(&secret) {
            Some(issued) => Self::Sent(issued),
            None if TlsRecord::is_one(&secret) => Self::Sent(secret.into()),
            None => Self::Own(secret.into()),
        }
    }
}
