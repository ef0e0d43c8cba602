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

use std::collections::HashMap;

use fairlead_api::NamePurpose;
use jiff::Timestamp;

use crate::admit::policy::Policy;
use crate::cache::name_ledgers::Name;
use crate::changes::Change;
use crate::controllers::Reconciler;

/// Keeps each tenant's claims on hostnames, its DNSEndpoints and its Certificates.
#[derive(Default)]
pub struct NamesController {
    /// Since when each DNSEndpoint that withdraws an address has been at its generation and at the one that
    /// external-dns has read.
    withdrawing: HashMap<Name, ([Option<i64>; 2], Timestamp)>,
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

    fn outcome(&self, name: &Name, policy: &Policy) -> Outcome {
        let is_held = self.holds(name, policy);
        match self.admissions.names.has(name) {
            true if is_held => Outcome::Write,
            // The Ledger is lost, and the object that exists is the record of who holds the name.
            true if self.rival(name).is_none() => Outcome::Keep,
            // A certificate lasts as long as its claim, so an object that is made again needs no new one.
            false if is_held && name.purpose == NamePurpose::Certificate => Outcome::Write,
            false if policy.unconfirmed && policy.names.permits(name) => Outcome::Keep,
            _ => Outcome::Remove,
        }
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
