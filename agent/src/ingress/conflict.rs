//! Tells an Ingress which other one has what it asks for.

use fairlead_runtime::Key;

use crate::planning::{Fact, Pass};

/// One Ingress's claim to a path or to a host's certificate. The least wins.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    /// Whether it has no certificate to serve, and so yields to any that has.
    pub empty: bool,
    pub created: i64,
    pub ingress: Key,
    /// The certificate's name at the hub.
    pub certificate: Option<String>,
}

impl Fact for Claim {}

/// Claims `what` on `host`, and returns the claim that beats this one.
pub(super) fn stake<'a>(pass: &Pass<'a>, host: &str, what: &str, claim: &Claim) -> Option<&'a Claim> {
    let key = Key::new(host, what);
    pass.publish(&key, claim.clone());
    pass.facts::<Claim>(&key).filter(|other| other.ingress != claim.ingress).min().filter(|other| *other < claim)
}

/// Whether any Ingress claims `what` on `host`.
pub(super) fn is_claimed(pass: &Pass, host: &str, what: &str) -> bool {
    pass.facts::<Claim>(&Key::new(host, what)).next().is_some()
}

/// A host as a message names it.
pub(super) fn named(host: &str) -> &str {
    if host.is_empty() { "any host" } else { host }
}
