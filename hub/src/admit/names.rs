//! Which DNS records and certificates each tenant may have, and which its objects ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_api::{Issuer, NamePurpose, TenantPolicy};
use fairlead_proto::hostnames::Hostname;
use fairlead_proto::{NameSettings, Names, hub_names};
use fairlead_runtime::Key;
use jiff::Timestamp;

use super::AdmitStage;
use crate::cache::CrdCache;
use crate::cache::name_ledgers::Name;
use crate::changes::Change;
use crate::index::{HostnameIndex, Index};

/// What the operator has given a tenant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NameGrant {
    /// The wildcard for all names under the tenant's domain.
    pub domain: Option<String>,
    pub issuer: Option<Issuer>,
    /// That wildcard and the `allowedDomains`. No record and no certificate lies outside them.
    pub domains: Vec<String>,
}

impl NameGrant {
    pub fn of(policy: &TenantPolicy) -> Self {
        let domain = policy.domain.as_ref().filter(|domain| !domain.is_empty()).map(|domain| format!("*.{domain}"));
        Self {
            domains: domain.iter().chain(policy.allowed_domains.iter().flatten()).cloned().collect(),
            issuer: policy.issuer.clone().filter(|issuer| !issuer.name.is_empty()),
            domain,
        }
    }

    /// What the tenant's agent is told.
    pub fn settings(&self) -> NameSettings {
        let domain = self.domain.as_deref().unwrap_or_default().trim_start_matches("*.");
        NameSettings { domain: domain.to_owned(), has_issuer: self.issuer.is_some() }
    }

    /// Whether the tenant has a domain or an issuer.
    pub fn is_any(&self) -> bool {
        self.domain.is_some() || self.issuer.is_some()
    }

    /// Whether the tenant has the domain or the issuer that `purpose` needs.
    pub fn provides(&self, purpose: NamePurpose) -> bool {
        if purpose == NamePurpose::Certificate { self.issuer.is_some() } else { self.domain.is_some() }
    }

    /// Whether the tenant may have `name`, unless another holds it.
    pub fn permits(&self, name: &Name) -> bool {
        self.covers(name) && (name.purpose == NamePurpose::Domain || hub_names::fits(&name.hostname))
    }

    /// Whether `name` lies within what the tenant was given.
    pub fn covers(&self, name: &Name) -> bool {
        match name.purpose {
            NamePurpose::Domain => self.is_domain(name),
            purpose => self.provides(purpose) && Hostname::new(&name.hostname).is_allowed(Some(&self.domains)),
        }
    }

    /// Whether `name` is for the wildcard of the tenant's domain.
    pub fn is_domain(&self, name: &Name) -> bool {
        self.domain.as_deref() == Some(&name.hostname)
    }
}

/// An object that may ask for names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Requester {
    /// The Tenant with this namespace, which asks for its domain.
    Tenant(Arc<str>),
    Balancer(Key),
    Route(Key),
}

/// The least of all values, which an [index](crate::index) needs.
impl Default for Requester {
    fn default() -> Self {
        Self::Tenant(Arc::default())
    }
}

impl Requester {
    pub fn namespace(&self) -> &Arc<str> {
        match self {
            Self::Tenant(namespace) | Self::Balancer(Key { namespace, .. }) | Self::Route(Key { namespace, .. }) => {
                namespace
            }
        }
    }

    /// The names that the object lists, whether or not its tenant may have them.
    pub fn listed(&self, crds: &CrdCache) -> Vec<Name> {
        let Some(Names { records, certificates, .. }) = self.names(crds) else { return Vec::new() };
        let records = records.iter().map(|hostname| self.name(NamePurpose::Record, hostname));
        records.chain(certificates.iter().map(|hostname| self.name(NamePurpose::Certificate, hostname))).collect()
    }

    /// The records for a route's own hostnames, whether or not its tenant may have them.
    pub fn implied(&self, crds: &CrdCache) -> Vec<Name> {
        let Self::Route(key) = self else { return Vec::new() };
        let has_records = !self.has_only_listed_records(crds) && !self.balancers(crds).is_empty();
        let spec = crds.routes.get(key).filter(|_| has_records).map(|route| route.spec());
        spec.iter().flat_map(|spec| spec.hostnames()).map(|hostname| self.name(NamePurpose::Record, hostname)).collect()
    }

    /// The load balancers that the object's records lead to.
    pub fn balancers(&self, crds: &CrdCache) -> BTreeSet<Key> {
        match self {
            Self::Tenant(_) => BTreeSet::new(),
            Self::Balancer(key) => [key.clone()].into(),
            Self::Route(key) => {
                let attachments = crds.routes.get(key).into_iter().flat_map(|route| route.spec().attachments);
                let balancers = attachments.map(|at| key.sibling(&*at.load_balancer));
                balancers.filter(|balancer| !Self::Balancer(balancer.clone()).has_only_listed_records(crds)).collect()
            }
        }
    }

    fn name(&self, purpose: NamePurpose, hostname: &str) -> Name {
        Name { namespace: self.namespace().clone(), purpose, hostname: hostname.into() }
    }

    fn names(&self, crds: &CrdCache) -> Option<Names> {
        match self {
            Self::Tenant(_) => None,
            Self::Balancer(key) => crds.balancers.get(key)?.spec.names.clone(),
            Self::Route(key) => crds.routes.get(key)?.spec().names,
        }
    }

    fn has_only_listed_records(&self, crds: &CrdCache) -> bool {
        self.names(crds).is_some_and(|names| names.only_listed_records)
    }

    /// When the hub first received the object, and all that it asks for. `None` if it does not exist.
    fn requests(&self, crds: &CrdCache, grant: &NameGrant) -> Option<(Timestamp, Vec<Name>)> {
        let mut names = [self.listed(crds), self.implied(crds)].concat();
        let received = match self {
            Self::Tenant(_) => {
                names.extend(grant.domain.iter().map(|domain| self.name(NamePurpose::Domain, domain)));
                Timestamp::UNIX_EPOCH
            }
            Self::Balancer(key) => crds.balancers.get(key)?.received,
            Self::Route(key) => crds.routes.get(key)?.received,
        };
        Some((received.max(Timestamp::UNIX_EPOCH), names))
    }
}

/// The names that tenants ask for and may have, unless another holds them.
#[derive(Debug, Default)]
pub struct NameRequests {
    by_requester: BTreeMap<Requester, (Timestamp, BTreeSet<Name>)>,
    /// Who asks for each name, the oldest first.
    requesters: Index<Name, (Timestamp, Requester)>,
    by_hostname: HostnameIndex<Name>,
}

impl NameRequests {
    pub fn has(&self, name: &Name) -> bool {
        self.requesters.has(name)
    }

    /// The objects that ask for `name`, the oldest first.
    pub fn requesters(&self, name: &Name) -> impl Iterator<Item = &Requester> + use<'_> {
        self.requesters.get(name).map(|(_, requester)| requester)
    }

    pub fn of(&self, requester: &Requester) -> impl Iterator<Item = &Name> + use<'_> {
        self.by_requester.get(requester).into_iter().flat_map(|(_, names)| names)
    }

    /// The names of one namespace, or of all if it is empty, each with the age of its oldest requester.
    pub fn within<'s>(&'s self, namespace: &'s Arc<str>) -> impl Iterator<Item = (Timestamp, &'s Name)> {
        let pairs = self.requesters.pairs_from(Name { namespace: namespace.clone(), ..Name::default() });
        let pairs = pairs.take_while(|(name, _)| namespace.is_empty() || name.namespace == *namespace);
        let mut last = None;
        pairs.filter(move |(name, _)| last.replace(name) != Some(name)).map(|(name, (since, _))| (*since, name))
    }

    /// The names of any tenant that have a host in common with `hostname`.
    pub fn overlapping(&self, hostname: &str) -> impl Iterator<Item = &Name> + use<'_> {
        self.by_hostname.overlapping(hostname)
    }

    /// Replaces what an object asks for. Returns the names whose oldest requester it is or was.
    fn replace(&mut self, requester: &Requester, new: Option<(Timestamp, BTreeSet<Name>)>) -> BTreeSet<Name> {
        let old = self.by_requester.remove(requester);
        let mut led = BTreeSet::new();
        for ((received, names), present) in old.iter().map(|it| (it, false)).chain(new.iter().map(|it| (it, true))) {
            for name in names {
                let was_first = self.requesters(name).next() == Some(requester);
                self.requesters.set(name, &(*received, requester.clone()), present);
                self.by_hostname.set(&name.hostname, name, self.requesters.has(name));
                led.extend((was_first || self.requesters(name).next() == Some(requester)).then(|| name.clone()));
            }
        }
        self.by_requester.extend(new.filter(|(_, names)| !names.is_empty()).map(|new| (requester.clone(), new)));
        led
    }
}

impl AdmitStage<'_> {
    /// Works out which names an object asks for and may have.
    pub(super) fn names(&mut self, requester: &Requester) {
        let grant = self.admissions.policies.get(requester.namespace()).map(|policy| &policy.names);
        let permitted = grant.and_then(|grant| {
            let (received, names) = requester.requests(self.crds, grant)?;
            Some((received, names.into_iter().filter(|name| grant.permits(name)).collect()))
        });
        self.changes.extend(self.admissions.names.replace(requester, permitted).into_iter().map(Change::NameRequest));
    }
}
