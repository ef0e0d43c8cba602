//! The changes that wake the names controller.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_api::NamePurpose;
use fairlead_runtime::Key;

use super::NamesController;
use crate::admit::names::Requester;
use crate::cache::name_ledgers::{Name, NameLedger};
use crate::cache::{BalancerRecord, is_restored};
use crate::changes::{Change, Update};
use crate::controllers::{Controller, Task, Wakeups};

impl Controller for NamesController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let requests = &wakeups.admissions.names;
        match change {
            Change::NameRequest(name) => wakeups.ownership(name),
            Change::DnsEndpoint(endpoint) => wakeups.object(endpoint, NamePurpose::Record, |it| it.hostname.clone()),
            Change::Certificate(it) => wakeups.object(it, NamePurpose::Certificate, |it| it.hostname.clone()),
            Change::Tls(secret) => {
                let hostnames = secret.versions().filter_map(|it| it.issued_for()).map(|it| secret.key.sibling(it));
                wakeups.now(Task::Name, hostnames.map(|key| Name::new(&key, NamePurpose::Certificate)));
            }
            Change::Secret(secret) => {
                let certificate = wakeups.cluster.certificates.get(&secret.key).and_then(|it| it.hostname.as_ref());
                wakeups.now(Task::Name, certificate.map(|key| Name::new(key, NamePurpose::Certificate)));
            }
            Change::NameLedger(ledger) => {
                let namespace = NameLedger::namespace(&ledger.key.namespace, &ledger.key);
                wakeups.now(Task::NameClaims, namespace.map(Arc::from));
                let names = |version: Option<&'_ fairlead_runtime::Entry<NameLedger>>| {
                    version.into_iter().flat_map(|it| it.claims.keys()).cloned().collect::<BTreeSet<_>>()
                };
                names(ledger.old).symmetric_difference(&names(ledger.new)).for_each(|name| wakeups.ownership(name));
            }
            Change::Balancer(balancer) if balancer.changes(|it| (&it.status.addresses, it.is_undecided())) => {
                wakeups.now(Task::Name, requests.of(&Requester::Balancer(balancer.key.clone())).cloned());
                let has_routes = |it: &BalancerRecord| it.spec.listeners.iter().any(|it| !it.servers.is_empty());
                if balancer.versions().any(|it| has_routes(it)) {
                    wakeups.now(Task::Name, requests.within(&balancer.key.namespace).map(|(_, name)| name.clone()));
                }
            }
            Change::Tenant(tenant) if tenant.changes(|it| is_restored(it)) => wakeups.all_claims(&Arc::default()),
            Change::Tenant(tenant) if tenant.changes(|it| it.synced_cluster()) => {
                tenant.versions().for_each(|it| wakeups.all_claims(&it.wanted_namespace().into()));
            }
            Change::NamespaceGone(namespace) => wakeups.all_claims(namespace),
            Change::Resync(namespace) => {
                wakeups.all_claims(namespace);
                let cluster = wakeups.cluster;
                let records = cluster.dns_endpoints.within(namespace).filter_map(|(_, it)| it.hostname.as_ref());
                let certificates = cluster.certificates.within(namespace).filter_map(|(_, it)| it.hostname.clone());
                let secrets = wakeups.crds.tls.within(namespace);
                let secrets = secrets.filter_map(|(key, secret)| Some(key.sibling(secret.issued_for()?)));
                wakeups.now(Task::Name, records.map(|key| Name::new(key, NamePurpose::Record)));
                wakeups
                    .now(Task::Name, certificates.chain(secrets).map(|key| Name::new(&key, NamePurpose::Certificate)));
                wakeups.now(Task::Name, requests.within(namespace).map(|(_, name)| name.clone()));
            }
            _ => {}
        }
    }
}

impl Wakeups<'_> {
    /// Queues what follows when a tenant takes a name, asks for it or gives it up: its own tasks, and those of every
    /// tenant that asks for an overlapping one or has a claim on one.
    fn ownership(&mut self, name: &Name) {
        let claims = self.cluster.name_ledgers.index.claims.overlapping(&name.hostname).map(|(_, claim)| claim);
        let apex = name.hostname.strip_prefix("*.").filter(|_| name.purpose == NamePurpose::Domain);
        let requests = [&*name.hostname].into_iter().chain(apex).flat_map(|it| self.admissions.names.overlapping(it));
        let rivals = requests.chain(claims).filter(|it| it.namespace != name.namespace);
        for name in [name].into_iter().chain(rivals) {
            self.out.tasks.extend([Task::NameClaims(name.namespace.clone()), Task::Name(name.clone())]);
        }
    }

    /// Queues what follows from a change to a DNSEndpoint or a Certificate.
    fn object<T>(&mut self, update: &Update<T>, purpose: NamePurpose, hostname: fn(&T) -> Option<Key>) {
        for name in update.versions().filter_map(|it| hostname(it)).map(|key| Name::new(&key, purpose)) {
            if update.changes(|it| hostname(it)) { self.ownership(&name) } else { self.now(Task::Name, [name]) }
        }
    }

    /// Queues the claims of one namespace, or of all if it is empty, as far as it has any or asks for any.
    fn all_claims(&mut self, namespace: &Arc<str>) {
        let stored = self.cluster.name_ledgers.iter().filter_map(|(key, _)| NameLedger::namespace(&key.namespace, key));
        let stored = stored.filter(|found| namespace.is_empty() || **found == **namespace).map(Arc::from);
        let asking = self.admissions.names.within(namespace).map(|(_, name)| name.namespace.clone());
        let all: BTreeSet<Arc<str>> = stored.chain(asking).collect();
        self.now(Task::NameClaims, all);
    }
}
