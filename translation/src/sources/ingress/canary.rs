//! Canaries: Ingresses that take some of the requests of the main Ingress with their host and path.
//!
//! A canary has no rules of its own. The main Ingress sends to the canary's backend under its own annotations, and
//! tells the canary what became of that.

use std::time::Duration;

use fairlead_api::tenant_cluster::Policies;
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use k8s_openapi::api::networking::v1::{HTTPIngressPath, IngressBackend};

use super::Site;
use super::annotations::{Behaviour, Split};
use super::conflict::Claim;
use crate::annotations::Guard;
use crate::backend::Client;
use crate::engine::Fact;
use crate::notice::{Notice, quoted};

/// A canary and its main Ingress often come from one file, in either order.
const GRACE: Duration = Duration::from_secs(2);

/// What a canary asks of one host.
#[derive(Clone, PartialEq)]
pub(super) struct Canary {
    pub claim: Claim,
    pub split: Split,
    /// How the canary's pods are chosen.
    pub client: Client,
    guard: Guard,
    proofs: Proofs,
    /// Each backend, by its path.
    backends: Vec<(Place, IngressBackend)>,
}

/// A path as it is written, and its type. Both are empty for the default backend.
pub(super) type Place = (String, String);

/// What the annotations ask a client to prove, and the locations that they refuse.
#[derive(Clone, PartialEq)]
struct Proofs {
    policies: Policies,
    /// The Secrets with the passwords and with the authorities of clients.
    secrets: [Option<Key>; 2],
    refused: Vec<String>,
}

/// What a main Ingress has done with the canary under this key.
#[derive(Default, PartialEq)]
pub(super) struct Outcome {
    /// The hosts and the paths that it has too.
    pub joined: Vec<(String, Place)>,
    pub notices: Vec<Notice>,
}

impl Fact for Outcome {}

pub(super) fn place(path: &HTTPIngressPath) -> Place {
    let text = path.path.as_deref().filter(|text| !text.is_empty()).unwrap_or("/");
    (text.into(), if path.path_type == "Exact" { "Exact" } else { "Prefix" }.into())
}

impl Proofs {
    fn of(ingress: &Key, behaviour: &Behaviour) -> Self {
        let Policies { jwt, basic_auth, external_auth, .. } = behaviour.policies.clone();
        let client_certificate = behaviour.certificate.as_ref().map(|asked| asked.policy.clone());
        let passwords = basic_auth.as_ref().map(|auth| ingress.sibling(&*auth.secret_name));
        Self {
            policies: Policies { jwt, basic_auth, external_auth, client_certificate, ..Policies::default() },
            secrets: [passwords, behaviour.certificate.as_ref().map(|asked| asked.secret.clone())],
            refused: behaviour.locations.iter().filter(|it| it.refuses).map(|it| it.text.clone()).collect(),
        }
    }

    fn are_among(&self, others: &Self) -> bool {
        fn within<T: PartialEq>(own: &Option<T>, other: &Option<T>) -> bool {
            own.is_none() || own == other
        }
        let (own, other) = (&self.policies, &others.policies);
        within(&own.jwt, &other.jwt)
            && within(&own.basic_auth, &other.basic_auth)
            && within(&own.external_auth, &other.external_auth)
            && within(&own.client_certificate, &other.client_certificate)
            && self.secrets.iter().zip(&others.secrets).all(|(own, other)| within(own, other))
            && self.refused.iter().all(|location| others.refused.contains(location))
    }
}

impl Canary {
    /// What an Ingress asks of `host`, if it is a canary.
    pub fn of(site: &Site, host: &str) -> Option<Self> {
        let Site { ingress, behaviour, .. } = *site;
        let split = behaviour.canary.clone()?;
        let paths = ingress.paths(host).map(|path| (place(path), path.backend.clone()));
        Some(Self {
            claim: site.claim(),
            split,
            client: behaviour.backend.client.clone(),
            guard: behaviour.guard.clone().and(&behaviour.host_guard),
            proofs: Proofs::of(site.key, behaviour),
            backends: paths.chain(ingress.spec.default_backend.clone().map(|it| (Place::default(), it))).collect(),
        })
    }

    pub fn backend(&self, place: &Place) -> Option<&IngressBackend> {
        self.backends.iter().find(|(own, _)| own == place).map(|(_, backend)| backend)
    }

    /// Whether the canary, and its Service with the guard `of_service`, admit every client that the main rule does.
    pub fn admits(&self, of_service: &Guard, site: &Site, main: &Behaviour, admitted: &Guard) -> bool {
        let proofs = Proofs::of(site.key, main);
        // The canary's own allowlist is then an exemption too.
        let own = if main.satisfied_by.is_some() && self.proofs == proofs { &main.guard } else { admitted };
        self.guard.covers(own) && of_service.covers(admitted) && self.proofs.are_among(&proofs)
    }
}

/// What to tell a canary with these hosts.
pub(super) fn report<'h>(site: &Site, hosts: impl Iterator<Item = &'h str>) -> Vec<Notice> {
    let outcomes: Vec<&Outcome> = site.cx.facts(site.key).collect();
    let mut notices: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.notices.iter().cloned()).collect();
    for host in hosts {
        for (place, _) in Canary::of(site, host).into_iter().flat_map(|canary| canary.backends) {
            let wanted = (host.to_owned(), place);
            if !outcomes.iter().any(|it| it.joined.contains(&wanted)) && site.cx.has_lasted("no main Ingress", GRACE) {
                let path = if wanted.1.0.is_empty() {
                    "a default backend".into()
                } else {
                    format!("the path {}", quoted(&wanted.1.0))
                };
                let message = format!(
                    "This canary gets no requests, since no other Ingress forwards {path} of {}. Give both the same \
                     host, path and pathType.",
                    super::conflict::named(host)
                );
                notices.push(Notice::warning(Reason::CanaryWithoutMain, message));
            }
        }
    }
    notices
}
