//! Tells an Ingress which other Ingress of its load balancer has what it asks for.

use fairlead_runtime::Key;

use crate::annotations::Guard;
use crate::engine::{Fact, JobContext, Reader};

/// One Ingress's claim to a path or to a host's certificate. The claim that sorts first wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    /// Whether the claim has no certificate to serve, and so yields to any claim that has.
    pub empty: bool,
    pub created: i64,
    pub ingress: Key,
    pub certificate: Option<Certificate>,
}

/// A certificate that can be served.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Certificate {
    /// The tenant's Secret.
    pub secret: Key,
    /// The Secret's name at the hub.
    pub name: String,
}

/// One Ingress's guard on a path. It applies whichever Ingress wins the path.
#[derive(PartialEq)]
pub(super) struct PathGuard {
    pub ingress: Key,
    pub guard: Guard,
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

/// Puts the guard of `ingress` on the path `key`, and returns the guards that other Ingresses have on that path.
pub(super) fn exchange_guards<'a>(cx: &JobContext<'a>, key: &Key, ingress: &Key, guard: &Guard) -> Vec<&'a PathGuard> {
    if !guard.is_open() {
        let mut guard = guard.clone();
        // The faults are told where they can be mended.
        guard.faults.clear();
        cx.out.publish(key, PathGuard { ingress: ingress.clone(), guard });
    }
    cx.facts::<PathGuard>(key).filter(|other| other.ingress != *ingress).collect()
}

/// A host as a message names it.
pub(super) fn named(host: &str) -> &str {
    if host.is_empty() { "any host" } else { host }
}
