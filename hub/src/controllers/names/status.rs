//! What the status of a load balancer, a Route or a Tenant says of its names.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use fairlead_api::{Ledger, NamePurpose, NameStatus};
use fairlead_proto::{Reason, hub_names};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::claims::Usage;
use super::ownership::Rival;
use crate::admit::names::Requester;
use crate::admit::policy::Policy;
use crate::admit::some_of;
use crate::cache::certificates::Certificate;
use crate::cache::dns_endpoints::DnsEndpoint;
use crate::cache::name_ledgers::{Name, NameLedger};
use crate::controllers::Reconciler;

/// The most entries in one status.
const SHOWN: usize = 256;

impl<C> Reconciler<'_, C> {
    /// How each name of a load balancer or a Route is doing. The records that it lists come first, since its origin shows
    /// them, and then whatever is wrong.
    pub(in crate::controllers) fn name_statuses(&self, requester: &Requester, policy: &Policy) -> Vec<NameStatus> {
        let listed = requester.listed(self.crds);
        // Without external-dns, a route that has asked for nothing hears nothing.
        let implied = policy.names.domain.as_ref().map(|_| requester.implied(self.crds)).unwrap_or_default();
        let implied = implied.iter().filter(|name| self.has_crd(name.purpose) && policy.names.covers(name));
        let usage = LazyCell::new(|| Usage::of(self.name_ledger(&policy.namespace), policy, self.now));
        let judge = |name: &Name| {
            let verdict = self.unavailable(name, policy).unwrap_or_else(|| match name.purpose {
                _ if !self.holds(name, policy) && (!self.has_object(name) || self.rival(name).is_some()) => {
                    self.unclaimed(name, policy, &usage)
                }
                NamePurpose::Certificate => self.certificate_verdict(name),
                NamePurpose::Domain | NamePurpose::Record => self.record_verdict(name, requester),
            });
            let Verdict { holds: ready, reason, message } = verdict;
            let hostname = name.hostname.to_string();
            NameStatus { hostname, purpose: name.purpose, ready, reason: reason.to_string(), message }
        };
        let names: BTreeSet<&Name> = listed.iter().chain(implied).collect();
        let is_shown = |name: &Name| name.purpose == NamePurpose::Record && listed.contains(name);
        let mut all: Vec<_> = names.into_iter().map(|name| (!is_shown(name), judge(name))).collect();
        all.sort_by_key(|(is_later, status)| (*is_later, *is_later && status.message.is_empty()));
        all.into_iter().take(SHOWN).map(|(_, status)| status).collect()
    }

    /// Whether a tenant that has a domain or an issuer can use them.
    pub(in crate::controllers) fn names_verdict(&self, policy: &Policy) -> Option<Verdict> {
        let mut purposes = [NamePurpose::Record, NamePurpose::Certificate].into_iter();
        let missing = purposes.find(|purpose| policy.names.provides(*purpose) && !self.has_crd(*purpose));
        let taken = policy.names.domain.as_deref().and_then(|domain| {
            let name = Name::new(&Key::new(policy.namespace.clone(), domain), NamePurpose::Domain);
            let (Rival::Holder(rival) | Rival::Contender(rival)) =
                self.rival(&name).filter(|_| !self.holds(&name, policy))?;
            let rival = self.crds.owner_of(rival).unwrap_or(rival);
            let message = format!(
                "the Tenant {rival} has a domain or a hostname that overlaps {domain}: change the domain of either, or \
                 narrow that Tenant's allowedDomains"
            );
            Some(Verdict::no(Reason::HostnameTaken, message))
        });
        let verdict = missing.map(|purpose| no_crd(purpose, "install it")).or(taken);
        policy.names.is_any().then(|| verdict.unwrap_or_else(|| Verdict::yes(Reason::Serving, "")))
    }

    /// Why the tenant cannot have `name`, whoever else has it.
    fn unavailable(&self, name: &Name, policy: &Policy) -> Option<Verdict> {
        if !policy.names.provides(name.purpose) {
            let field = if name.purpose == NamePurpose::Certificate { "issuer" } else { "domain" };
            let message = format!("the tenant has no {field}: ask the operator to set the Tenant's {field}");
            return Some(Verdict::no(Reason::NamesUnavailable, message));
        }
        if !hub_names::fits(&name.hostname) {
            let message = format!(
                "DNS has no room for the hostname and for what external-dns adds to it: use one of up to {} characters, \
                 with up to {} in its first label and 63 in any other",
                hub_names::HOSTNAME_LENGTH,
                hub_names::FIRST_LABEL_LENGTH
            );
            return Some(Verdict::no(Reason::HostnameTooLong, message));
        }
        if !policy.names.permits(name) {
            let within = match &policy.names.domains[..] {
                [] => String::new(),
                domains => format!("use one within {}, or ", some_of(domains.iter())),
            };
            let remedy = "ask the operator to add it to the Tenant's allowedDomains";
            let message = format!("the hostname is outside the tenant's domains: {within}{remedy}");
            return Some(Verdict::no(Reason::DomainNotAllowed, message));
        }
        (!self.has_crd(name.purpose)).then(|| no_crd(name.purpose, "ask the operator to install it"))
    }

    fn unclaimed(&self, name: &Name, policy: &Policy, usage: &Usage) -> Verdict {
        let failure = || self.failure::<Ledger>(&NameLedger::key(&self.settings.namespace, &name.namespace));
        self.obstacle(name, policy, usage).or_else(failure).unwrap_or_else(|| pending(name))
    }

    fn record_verdict(&self, name: &Name, requester: &Requester) -> Verdict {
        let oldest = self.admissions.names.requesters(name).next().unwrap_or(requester);
        if !requester.balancers(self.crds).is_subset(&oldest.balancers(self.crds)) {
            let origin = match oldest {
                Requester::Balancer(key) => self.crds.balancers.get(key).and_then(|it| it.spec.origin.clone()),
                Requester::Route(key) => self.crds.routes.get(key).and_then(|it| it.spec().origin),
                Requester::Tenant(_) => None,
            };
            let message = format!(
                "the hostname leads to another load balancer, that of the older {}: use another hostname, or remove \
                 it there",
                origin.unwrap_or_default()
            );
            return Verdict::no(Reason::HostnameTaken, message);
        }
        let key = name.object();
        let stored = self.cluster.dns_endpoints.get(&key).filter(|stored| !stored.records.is_empty());
        match (stored.map(|stored| stored.observed_generation.is_some()), self.failure::<DnsEndpoint>(&key)) {
            (is_read, Some(failure)) => Verdict { holds: is_read == Some(true), ..failure },
            (Some(true), None) => Verdict::yes(Reason::Published, ""),
            _ if self.record_targets(name).is_none_or(|targets| targets.is_empty()) => {
                Verdict::no(Reason::RecordPending, "the load balancer has no address yet")
            }
            _ => pending(name),
        }
    }

    fn certificate_verdict(&self, name: &Name) -> Verdict {
        let key = name.object();
        let stored = self.cluster.certificates.get(&key);
        let (is_served, has_expired) = (self.crds.tls.contains(&key), stored.is_some_and(|it| it.has_expired));
        let failed = |cause: &str| {
            let message = format!("ask the operator to look at the Certificate {key}, which {cause}");
            Verdict::no(Reason::IssuanceFailed, message)
        };
        let attempt = stored.and_then(|it| it.failure.as_deref()).map(|cause| format!("has failed: {cause}"));
        let expiry = has_expired.then(|| "has expired, since cert-manager has not renewed it".to_owned());
        let unusable = self.crds.secrets.contains(&key).then(|| "has a Secret that Envoy cannot use".to_owned());
        let failure = self.failure::<Certificate>(&key).or(attempt.or(expiry).or(unusable).as_deref().map(failed));
        match failure {
            Some(failure) => Verdict { holds: is_served && !has_expired, ..failure },
            None if is_served && !stored.is_some_and(|it| it.is_issuing) => Verdict::yes(Reason::Issued, ""),
            None => Verdict { holds: is_served, ..pending(name) },
        }
    }
}

/// The verdict until external-dns or cert-manager has answered. It is the same before the hub has written its object,
/// which saves writes of the status.
fn pending(name: &Name) -> Verdict {
    let (reason, cause) = match name.purpose {
        NamePurpose::Certificate => (Reason::IssuancePending, "cert-manager has yet to issue the Certificate"),
        NamePurpose::Domain | NamePurpose::Record => {
            (Reason::RecordPending, "external-dns has yet to read the DNSEndpoint")
        }
    };
    Verdict::no(reason, format!("{cause} {}: if that lasts, ask the operator to look at it", name.object()))
}

fn no_crd(purpose: NamePurpose, remedy: &str) -> Verdict {
    let crd = match purpose {
        NamePurpose::Certificate => "Certificate of cert-manager",
        NamePurpose::Domain | NamePurpose::Record => "DNSEndpoint of external-dns",
    };
    Verdict::no(Reason::NamesUnavailable, format!("the management cluster lacks the CRD {crd}: {remedy}"))
}
