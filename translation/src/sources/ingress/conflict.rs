//! Tells an Ingress which other Ingress of its load balancer has what it asks for.

use fairlead_proto::Filter;
use fairlead_runtime::Key;

use crate::annotations::Guard;
use crate::engine::{Fact, JobContext, Reader};

/// One Ingress's claim to a path or to a host's certificate. The claim that sorts first wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    /// Whether the claim has no certificate to serve, and so yields to any claim that has.
    pub empty: bool,
    /// Whether the certificate is to come from the hub. It may not exist yet, so it yields to a Secret.
    pub is_issued: bool,
    pub created: i64,
    pub ingress: Key,
    pub certificate: Option<Certificate>,
}

impl Claim {
    /// Whether the claim is for a class's default certificate, so that `ingress` is the key of that class.
    pub fn is_of_class(&self) -> bool {
        self.ingress.namespace.is_empty()
    }
}

/// A certificate that can be served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Certificate {
    /// The tenant's Secret. `None`: the hub has the certificate issued.
    pub secret: Option<Key>,
    /// The Secret's name at the hub.
    pub name: String,
}

/// One Ingress's guard on a path. It applies whichever Ingress wins the path.
#[derive(Clone, PartialEq)]
pub(super) struct PathGuard {
    pub ingress: Key,
    pub guard: Guard,
    /// The filters that ask a client to prove who it is.
    pub proofs: Vec<Filter>,
    /// With `satisfy: any`, the networks whose clients need no proof.
    pub exempt: Option<Vec<String>>,
}

impl PathGuard {
    /// Whether a client that has given the proofs of `other` has given these too.
    pub fn is_proved_by(&self, other: &Self) -> bool {
        let is_as_strict = other.exempt.is_none() || (other.exempt == self.exempt && other.proofs == self.proofs);
        self.proofs.is_empty() || (is_as_strict && self.proofs.iter().all(|proof| other.proofs.contains(proof)))
    }
}

impl Fact for Claim {}

impl Fact for PathGuard {}

/// Claims what `key` stands for, and returns the claim that beats this one.
pub(super) fn submit<'a>(cx: &JobContext<'a>, key: &Key, claim: &Claim) -> Option<&'a Claim> {
    cx.out.publish(key, claim.clone());
    best_rival(cx, key, &claim.ingress).filter(|other| *other < claim)
}

/// The best claim to `key` among those of other Ingresses than `ingress`.
pub(super) fn best_rival<'a>(cx: &Reader<'a>, key: &Key, ingress: &Key) -> Option<&'a Claim> {
    cx.facts::<Claim>(key).filter(|other| other.ingress != *ingress).min()
}

/// Puts an Ingress's `own` guard on the path `key`, and returns the guards that other Ingresses have on that path.
pub(super) fn exchange_guards<'a>(cx: &JobContext<'a>, key: &Key, own: &PathGuard) -> Vec<&'a PathGuard> {
    if !own.guard.is_open() || !own.proofs.is_empty() {
        let mut published = own.clone();
        // The faults are told where they can be mended.
        published.guard.faults.clear();
        cx.out.publish(key, published);
    }
    cx.facts::<PathGuard>(key).filter(|other| other.ingress != own.ingress).collect()
}

/// A host as a message names it.
pub(super) fn named(host: &str) -> &str {
    if host.is_empty() { "any host" } else { host }
}
