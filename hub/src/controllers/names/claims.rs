//! Keeps one tenant's Ledger of hostnames. All its limits are applied here, in one write.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::{Ledger, NamePurpose, labels};
use fairlead_proto::Reason;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, Write};
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::NamesController;
use super::ownership::Rival;
use crate::admit::policy::Policy;
use crate::cache::name_ledgers::{Claim, Name, NameLedger};
use crate::changes::Change;
use crate::controllers::{Reconciler, Task, labelled};

/// How long a name stays with a tenant that no longer asks for it, so that the tenant can make its object again.
pub(super) const KEPT_FOR: SignedDuration = SignedDuration::from_mins(10);
const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// How often a tenant that contends for a name looks again. A third tenant's change can end the contention.
const CONTENTION_POLL: SignedDuration = SignedDuration::from_secs(10);
/// The most unclaimed names of one tenant that are judged. It is more than the highest limits together.
const JUDGED: usize = 5_000;

const DEFAULT_RECORDS: u32 = 1_000;
const DEFAULT_CERTIFICATES: u32 = 100;
/// A fifth of what Let's Encrypt gives all names under one registered domain.
const DEFAULT_CERTIFICATES_PER_WEEK: u32 = 10;

/// What counts against a tenant's limits.
pub(super) struct Usage {
    records: usize,
    certificates: usize,
    /// When the tenant got each new certificate of the last seven days.
    new_certificates: Vec<Timestamp>,
}

impl Usage {
    pub fn of(ledger: Option<&NameLedger>, policy: &Policy, now: Timestamp) -> Self {
        let is_counted = |name: &Name| policy.names.permits(name) && !is_for_domain(name, policy);
        let counted = || ledger.iter().flat_map(|it| it.claims.keys()).filter(|name| is_counted(name));
        let times = ledger.iter().flat_map(|ledger| &ledger.new_certificates).copied();
        Self {
            records: counted().filter(|name| name.purpose == NamePurpose::Record).count(),
            certificates: counted().filter(|name| name.purpose == NamePurpose::Certificate).count(),
            new_certificates: times.filter(|at| now < *at + WEEK).collect(),
        }
    }

    /// Why the tenant may not have one more name, if it may not.
    fn refusal(&self, name: &Name, policy: &Policy) -> Option<Verdict> {
        let limits = policy.limits();
        let reached =
            |used: usize, limit: Option<u32>, default| Some(limit.unwrap_or(default)).filter(|it| used >= *it as usize);
        let (cause, field) = if is_for_domain(name, policy) {
            return None;
        } else if name.purpose == NamePurpose::Record {
            let most = reached(self.records, limits.dns_records, DEFAULT_RECORDS)?;
            (format!("the tenant may have {most} DNS records: use fewer"), "dnsRecords")
        } else if let Some(most) = reached(self.certificates, limits.certificates, DEFAULT_CERTIFICATES) {
            (format!("the tenant may have {most} certificates from the hub: use fewer"), "certificates")
        } else {
            let times = &self.new_certificates;
            let most = reached(times.len(), limits.certificates_per_week, DEFAULT_CERTIFICATES_PER_WEEK)?;
            let remedy = match times.get(times.len() - most as usize) {
                Some(oldest) => format!("wait until {:.0}", *oldest + WEEK),
                None => "name a Secret".to_owned(),
            };
            (format!("the tenant may get {most} new certificates in seven days: {remedy}"), "certificatesPerWeek")
        };
        Some(Verdict::no(
            Reason::TooManyNames,
            format!("{cause}, or ask the operator to raise the Tenant's limits.{field}"),
        ))
    }
}

/// Whether `name` is the tenant's domain, or the one certificate for it. Both last as long as the tenant has the domain,
/// so neither needs a limit.
fn is_for_domain(name: &Name, policy: &Policy) -> bool {
    name.purpose != NamePurpose::Record && policy.names.is_domain(name)
}

impl Reconciler<'_, NamesController> {
    pub(in crate::controllers) fn name_claims(&mut self, namespace: &Arc<str>) {
        let key = NameLedger::key(&self.settings.namespace, namespace);
        let stored = self.cluster.name_ledgers.get(&key);
        let old = stored.map(|stored| stored.value.clone()).unwrap_or_default();
        let is_gone = self.crds.tenant_of(namespace).is_none()
            && !self.crds.namespaces.contains(&Key::cluster(namespace.clone()));
        let new = match self.unfrozen(namespace) {
            _ if self.cluster.name_ledgers.unreadable(&key).is_some() => return,
            Some(policy) => self.claimed(old.clone(), policy),
            // The Tenant may be on its way back from a backup, so its names are kept as long as any others.
            None if is_gone => {
                self.state.refused.remove(namespace);
                self.released(old.clone(), namespace, |_| Some(KEPT_FOR))
            }
            None => return,
        };
        let is_empty = new.claims.is_empty() && (is_gone || new.new_certificates.is_empty());
        self.out.writes.extend(match stored {
            Some(stored) if is_empty => Some(Write::delete::<Ledger>(&key, &stored.revision)),
            _ if new == old => None,
            Some(stored) => {
                Some(Write::replace_own::<Ledger>(&key, &stored.revision, vec![("/spec", json!(new.spec()))]))
            }
            None => {
                let metadata = labelled(labels::of(self.crds.owner_of(namespace).map(|name| &**name), None));
                Some(Write::create::<Ledger>(&key, Ledger { metadata, spec: new.spec() }))
            }
        });
    }

    /// The ledger without what the tenant has lost or given up, and with all that it asks for and can have.
    fn claimed(&mut self, mut ledger: NameLedger, policy: &Policy) -> NameLedger {
        let (namespace, requests, now) = (&policy.namespace, &self.admissions.names, self.second());
        // The operator may have withdrawn a certificate by mistake. If it comes back within the week it is not new.
        let is_withdrawn = |name: &Name| name.purpose == NamePurpose::Certificate && !policy.names.permits(name);
        // A request that the tenant's domain or record refuses anyway is no reason to give the certificate up.
        let is_refused = |other: &Name| {
            let mut claims = self.cluster.name_ledgers.index.claims.overlapping(&other.hostname);
            claims.any(|(_, own)| own.namespace == *namespace && self.holds(own, policy))
        };
        let is_contested = |name: &Name| {
            requests.overlapping(&name.hostname).any(|other| other.namespace != *namespace && !is_refused(other))
        };
        ledger.claims.retain(|name, _| self.holds(name, policy) || (is_withdrawn(name) && !is_contested(name)));
        // Only an agent that has sent all it has can say that a name is no longer wanted.
        let is_known = self.crds.tenant(&policy.tenant).is_some_and(|tenant| tenant.synced_cluster().is_some());
        let is_wanted = |name: &Name| requests.has(name) || (is_for_domain(name, policy) && !is_withdrawn(name));
        ledger = self.released(ledger, namespace, |name| match is_withdrawn(name) {
            true => Some(WEEK),
            false => (is_known && !is_wanted(name)).then_some(KEPT_FOR),
        });
        ledger.claims.iter_mut().filter(|(name, _)| is_wanted(name)).for_each(|(_, claim)| claim.released = None);

        let mut usage = Usage::of(Some(&ledger), policy, now);
        let is_unclaimed = |name: &Name| self.has_crd(name.purpose) && !ledger.claims.contains_key(name);
        let mut unclaimed: Vec<_> =
            requests.within(namespace).filter(|(_, it)| is_unclaimed(it)).take(JUDGED).collect();
        unclaimed.sort();
        let (reported, mut refused) = (self.state.refused.remove(namespace).unwrap_or_default(), BTreeMap::new());
        for (_, name) in &unclaimed {
            let obstacle = self.obstacle(name, policy, &usage);
            if obstacle.is_none() || obstacle.as_ref() != reported.get(*name) {
                self.out.changes.push(Change::NameReconciled((*name).clone()));
            }
            if let Some(obstacle) = obstacle {
                refused.insert((*name).clone(), obstacle);
                continue;
            }
            ledger.claims.insert((*name).clone(), Claim { since: now, released: None });
            let is_certificate = name.purpose == NamePurpose::Certificate && !is_for_domain(name, policy);
            usage.records += usize::from(name.purpose == NamePurpose::Record);
            usage.certificates += usize::from(is_certificate);
            usage.new_certificates.extend((is_certificate && !self.has_object(name)).then_some(now));
        }
        let mut taken = refused.iter().filter(|(_, obstacle)| obstacle.reason == Reason::HostnameTaken);
        if taken.any(|(name, _)| matches!(self.rival(name), Some(Rival::Contender(_)))) {
            self.out.delayed.push((Task::NameClaims(namespace.clone()), CONTENTION_POLL));
        }
        if !refused.is_empty() {
            self.state.refused.insert(namespace.clone(), refused);
        }
        if let Some(oldest) = usage.new_certificates.first() {
            self.out.revisit(Task::NameClaims(namespace.clone()), *oldest + WEEK, self.now);
        }
        NameLedger { new_certificates: usage.new_certificates, ..ledger }
    }

    /// Marks each claim for which `kept_for` gives a time as released, and drops it once that time has passed.
    fn released(
        &mut self,
        mut ledger: NameLedger,
        namespace: &Arc<str>,
        kept_for: impl Fn(&Name) -> Option<SignedDuration>,
    ) -> NameLedger {
        let (now, mut ends) = (self.second(), Vec::new());
        ledger.claims.retain(|name, claim| {
            let end = kept_for(name).map(|time| *claim.released.get_or_insert(now) + time);
            ends.extend(end.filter(|end| now < *end));
            end.is_none_or(|end| now < end)
        });
        if let Some(first) = ends.into_iter().min() {
            self.out.revisit(Task::NameClaims(namespace.clone()), first, self.now);
        }
        ledger
    }

    /// The time as a Ledger stores it.
    fn second(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap_or(self.now)
    }
}

impl<C> Reconciler<'_, C> {
    /// Why a tenant cannot claim a name that it may have, if it cannot. The tenant learns nothing of who its rival is.
    pub(super) fn obstacle(&self, name: &Name, policy: &Policy, usage: &Usage) -> Option<Verdict> {
        let message = match self.rival(name) {
            Some(Rival::Holder(_)) => "another tenant has this hostname, or one that overlaps it",
            Some(Rival::Contender(_)) => "another tenant asks for an overlapping hostname too, so neither gets it",
            None if self.has_object(name) => return None,
            None if self.crds.is_restoring() => {
                let message = "the hub was restored from a backup, and gives out no hostname until every agent has \
                               reported, or five minutes have passed";
                return Some(Verdict::no(Reason::Restoring, message));
            }
            None => return usage.refusal(name, policy),
        };
        let remedy = "use another, or ask the operator to change the other Tenant's domain or allowedDomains";
        Some(Verdict::no(Reason::HostnameTaken, format!("{message}: {remedy}")))
    }
}
