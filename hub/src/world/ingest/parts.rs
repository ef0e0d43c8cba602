//! Takes in the Routes, Secrets and Exports that agents send.

use std::collections::BTreeSet;

use fairlead_api::Export;
use fairlead_runtime::{Change, Event, Key, ObjectRef};
use k8s_openapi::api::core::v1::Secret;

use super::Ingest;
use crate::admit::quota::Size;
use crate::cache::{ExportRecord, RouteRecord, SecretRecord, TlsRecord};
use crate::sync::Changed;
use crate::task::{Derive, Task};

/// A Secret in the hub's namespace or a tenant's. One watch brings both sorts.
pub enum AnySecret {
    Own(SecretRecord),
    Sent(TlsRecord),
}

impl From<Secret> for AnySecret {
    fn from(secret: Secret) -> Self {
        if TlsRecord::is_one(&secret) { Self::Sent(secret.into()) } else { Self::Own(secret.into()) }
    }
}

impl Ingest<'_> {
    /// Hands the event to the store of each sort that it concerns. A Secret whose label changes goes from one to the
    /// other.
    pub(super) fn any_secret(&mut self, event: Event<AnySecret>) {
        let (own, sent) = (&self.records.secrets, &self.records.tls);
        let (own, sent) = match event {
            Event::Listing(namespace) => (Some(Event::Listing(namespace.clone())), Some(Event::Listing(namespace))),
            Event::Listed(namespace) => (Some(Event::Listed(namespace.clone())), Some(Event::Listed(namespace))),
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
            self.each::<Secret, _>(event, |i| &mut i.records.tls, Self::tls);
        }
        if let Some(event) = own {
            self.each::<Secret, _>(event, |i| &mut i.records.secrets, Self::secret);
        }
    }

    fn tls(&mut self, Change { key, .. }: Change<TlsRecord>) {
        self.out.derive.insert(Derive::Secret(key.clone()));
        self.changed.push(Changed::Tls(key));
    }

    pub(super) fn route(&mut self, Change { key, old }: Change<RouteRecord>) {
        let new = self.records.routes.get(&key);
        let version = |route: &RouteRecord| (route.provenance.digest, route.provenance.cluster.clone(), route.received);
        if old.as_deref().map(version) != new.map(|new| version(new)) {
            let quota = self.world.route_quotas.entry(key.namespace.clone()).or_default();
            for (record, size) in [(old.as_ref(), None), (new, Some(Size::ROUTE))] {
                record.iter().for_each(|record| quota.count(&key.name, record.received, size));
            }
            self.out.derive.insert(Derive::Quota(key.namespace.clone()));
        }
        self.out.derive.insert(Derive::Route(key.clone()));
        self.out.tasks.push(Task::Route(key.clone()));
        self.changed.push(Changed::Route(key));
    }

    pub(super) fn exports(&mut self, event: Event<ExportRecord>) {
        for Change { key, old } in self.records.exports.apply(event) {
            if !self.note(ObjectRef::of::<Export>(&key), self.records.exports.unreadable(&key).cloned()) {
                continue;
            }
            let (old, new) = (old.as_deref(), self.records.exports.get(&key).map(|new| &new.value));
            let version = |e: &ExportRecord| (e.provenance.digest, e.provenance.cluster.clone(), e.received);
            let differs = old.map(version) != new.map(version);
            let names: BTreeSet<Key> = old.into_iter().chain(new).filter(|_| differs).flat_map(|e| e.names()).collect();
            for name in &names {
                self.out.tasks.extend(self.records.exports.claiming(&key.namespace, name).map(Task::Export));
                let Some(exporter) = self.records.owner_of(&key.namespace) else { continue };
                let users = self.world.imports.sources(&(exporter.clone(), name.clone()));
                self.out.derive.extend(users.cloned());
            }
            self.out.tasks.push(Task::Export(key.clone()));
            self.changed.push(Changed::Export(key, names));
        }
    }
}
