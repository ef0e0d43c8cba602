//! Keeps tenants' DNS records and certificates, by writing DNSEndpoints for external-dns and Certificates for
//! cert-manager.
//!
//! ```text
//! admit::names ──requests──▶ claims ──Ledger──▶ record ──────▶ DNSEndpoint ─┐
//!                              ▲            └─▶ certificate ─▶ Certificate ─┴─▶ status
//!                          ownership
//! ```
//!
//! A tenant gets a record or a certificate only once its claim on the hostname is stored.

mod certificate;
mod claims;
mod ownership;
mod record;
mod status;
mod wake;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fairlead_api::NamePurpose;
use fairlead_runtime::conditions::Verdict;
use jiff::Timestamp;

use crate::admit::policy::Policy;
use crate::cache::name_ledgers::Name;
use crate::changes::Change;
use crate::controllers::{Reconciler, Task};

/// Keeps each tenant's claims on hostnames, its DNSEndpoints and its Certificates.
#[derive(Default)]
pub struct NamesController {
    /// Since when each DNSEndpoint that withdraws an address has been at its generation and at the one that
    /// external-dns has read.
    withdrawing: HashMap<Name, ([Option<i64>; 2], Timestamp)>,
    /// For each tenant's namespace, the names that it was last refused. Their statuses are written only on a change.
    refused: HashMap<Arc<str>, BTreeMap<Name, Verdict>>,
}

/// What should become of a name's DNSEndpoint or Certificate.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    /// The tenant holds the name and asks for it.
    Write,
    /// It stays as it is, if it exists.
    Keep,
    Remove,
}

impl Reconciler<'_, NamesController> {
    pub(super) fn name(&mut self, name: &Name) {
        self.out.changes.push(Change::NameReconciled(name.clone()));
        let withdrawing = self.state.withdrawing.remove(name);
        let Some(policy) = self.unfrozen(&name.namespace) else { return };
        match name.purpose {
            NamePurpose::Domain => {}
            NamePurpose::Record => self.record(name, policy, withdrawing),
            NamePurpose::Certificate => self.certificate(name, policy),
        }
    }

    fn outcome(&mut self, name: &Name, policy: &Policy) -> Outcome {
        let is_held = self.holds(name, policy);
        match self.admissions.names.has(name) {
            true if is_held => Outcome::Write,
            // The Ledger is lost, and the object that exists is the record of who holds the name.
            true if self.rival(name).is_none() => Outcome::Keep,
            // A certificate lasts as long as its claim, so an object that is made again needs no new one.
            false if is_held && name.purpose == NamePurpose::Certificate => {
                if self.has_object(name) {
                    Outcome::Write
                } else {
                    Outcome::Keep
                }
            }
            false if self.is_just_withdrawn(name, policy) => Outcome::Keep,
            false if policy.unconfirmed && policy.names.permits(name) => Outcome::Keep,
            _ => Outcome::Remove,
        }
    }

    /// Whether the operator has taken a certificate from the tenant so recently that it may be a mistake.
    fn is_just_withdrawn(&mut self, name: &Name, policy: &Policy) -> bool {
        let claim = self.name_ledger(&name.namespace).and_then(|ledger| ledger.claims.get(name));
        let claim = claim.filter(|_| name.purpose == NamePurpose::Certificate && !policy.names.permits(name));
        let end =
            claim.map(|claim| claim.released.unwrap_or(self.now) + claims::KEPT_FOR).filter(|end| self.now < *end);
        end.inspect(|end| self.out.revisit(Task::Name(name.clone()), *end, self.now)).is_some()
    }
}

impl<'a, C> Reconciler<'a, C> {
    /// The policy of a tenant whose names may be changed now. A pause does not hold up the end of a deleted Tenant's.
    fn unfrozen(&self, namespace: &str) -> Option<&'a Policy> {
        let policy = self.admissions.policies.get(namespace)?;
        (!policy.closing && (!policy.paused || policy.deleting) && self.crds.secrets.is_listed(namespace))
            .then_some(policy)
    }

    /// Whether the management cluster has the CRD that `purpose` needs.
    fn has_crd(&self, purpose: NamePurpose) -> bool {
        match purpose {
            NamePurpose::Domain => true,
            NamePurpose::Record => self.cluster.dns_endpoints.is_installed(),
            NamePurpose::Certificate => self.cluster.certificates.is_installed(),
        }
    }
}
