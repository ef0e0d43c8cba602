//! Decides which tenant a hostname belongs to.
//!
//! Two hostnames overlap if they have a host in common, as a wildcard has with each name below it. Of tenants that may all
//! serve a hostname, the first to claim it keeps every overlapping one. Where no record says who was first, as when two
//! ask at once or after a restore from an old backup, none of them gets it.

use std::sync::Arc;

use fairlead_api::NamePurpose;
use fairlead_proto::hostnames::covers;

use crate::admit::policy::Policy;
use crate::cache::name_ledgers::{Name, NameLedger};
use crate::controllers::Reconciler;

/// Another tenant that stands in the way of a name, by its namespace.
pub(super) enum Rival<'a> {
    /// It holds an overlapping hostname, or has it as its domain.
    Holder(&'a Arc<str>),
    /// It asks for an overlapping hostname that nobody holds.
    Contender(&'a Arc<str>),
}

impl<'a, C> Reconciler<'a, C> {
    /// The stored claims of the tenant with this namespace.
    pub(super) fn name_ledger(&self, namespace: &str) -> Option<&'a NameLedger> {
        self.cluster.name_ledgers.get(&NameLedger::key(&self.settings.namespace, namespace)).map(|entry| &entry.value)
    }

    /// Whether the tenant has a stored claim on `name`, and may go on having it. Two leaders could each have stored a
    /// claim for another tenant, and then the earlier one counts.
    pub(super) fn holds(&self, name: &Name, policy: &Policy) -> bool {
        let Some(own) = self.name_ledger(&name.namespace).and_then(|ledger| ledger.claims.get(name)) else {
            return false;
        };
        let mut all = self.cluster.name_ledgers.index.claims.overlapping(&name.hostname);
        policy.names.permits(name)
            && !all.any(|(since, other)| other.namespace != name.namespace && (*since, other) < (own.since, name))
    }

    /// Whether the name's DNSEndpoint or Certificate exists.
    pub(super) fn has_object(&self, name: &Name) -> bool {
        match name.purpose {
            NamePurpose::Domain => false,
            NamePurpose::Record => self.cluster.dns_endpoints.contains(&name.object()),
            NamePurpose::Certificate => self.cluster.certificates.contains(&name.object()),
        }
    }

    /// Who keeps the tenant from claiming `name`, if anybody does.
    pub(super) fn rival(&self, name: &Name) -> Option<Rival<'a>> {
        if let Some(holder) = self.holder(name) {
            return Some(Rival::Holder(holder));
        }
        let contends = |other: &&Name| {
            other.namespace != name.namespace
                && (name.purpose != NamePurpose::Domain || other.purpose == NamePurpose::Domain)
                && self.has_crd(other.purpose)
                && self.holder(other).is_none()
        };
        let mut requests = self.admissions.names.overlapping(&name.hostname);
        requests.find(contends).map(|other| Rival::Contender(&other.namespace))
    }

    /// Another tenant that has a hostname which overlaps `name`.
    fn holder(&self, name: &Name) -> Option<&'a Arc<str>> {
        let (cluster, hostname) = (self.cluster, &*name.hostname);
        let claims = || cluster.name_ledgers.index.claims.overlapping(hostname).map(|(_, claim)| claim);
        // An object counts too, since its record or its key is in use until it is gone.
        let objects = [&cluster.dns_endpoints.index.hostnames, &cluster.certificates.index.hostnames];
        let objects = objects.into_iter().flat_map(|index| index.overlapping(hostname)).map(|key| &key.namespace);
        let is_other = |namespace: &&Arc<str>| **namespace != name.namespace;
        claims().map(|claim| &claim.namespace).chain(objects).find(is_other).or_else(|| {
            let has_it = self.has_object(name) || claims().any(|own| covers(&own.hostname, hostname));
            // The domain itself is kept too, since a server there could set cookies for all names under it.
            let (requests, below) = (&self.admissions.names, format!("*.{hostname}"));
            let at_apex = requests.overlapping(&below).filter(|other| *other.hostname == below);
            let domains = requests.overlapping(hostname).chain(at_apex).filter(|it| it.purpose == NamePurpose::Domain);
            domains
                .map(|domain| &domain.namespace)
                .find(is_other)
                .filter(|_| !has_it && name.purpose != NamePurpose::Domain)
        })
    }
}
