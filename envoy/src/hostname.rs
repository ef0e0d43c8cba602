//! Hostnames with wildcards, and which of them contain which.

use std::cmp::Ordering;
use std::fmt;

/// An exact name, the names that end in a suffix, or any name. It is kept without its `*`, so that the wider ones
/// are its tails: `a.b`, `.b` and the empty string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Hostname<'a>(&'a str);

impl<'a> Hostname<'a> {
    pub const ANY: Hostname<'static> = Hostname("");

    /// Reads the model's form: a name, `*.` and a suffix, or nothing.
    pub fn new(text: &'a str) -> Self {
        Self(text.strip_prefix('*').unwrap_or(text))
    }

    /// What every name within it ends in.
    pub fn tail(self) -> &'a str {
        self.0
    }

    pub fn is_exact(self) -> bool {
        !self.0.is_empty() && !self.0.starts_with('.')
    }

    pub fn covers(self, other: Hostname) -> bool {
        if self.is_exact() { self.0 == other.0 } else { other.0.ends_with(self.0) }
    }

    /// What is within both.
    pub fn intersect(self, other: Self) -> Option<Self> {
        if self.covers(other) { Some(other) } else { other.covers(self).then_some(self) }
    }

    /// All that cover it, from the best fit, which is itself, to the worst.
    pub fn fits(self) -> impl Iterator<Item = Self> {
        let suffixes = self.0.match_indices('.').filter(|(at, _)| *at > 0).map(move |(at, _)| Self(&self.0[at..]));
        [self].into_iter().chain(suffixes).chain((!self.0.is_empty()).then_some(Self("")))
    }

    /// Orders as it does itself, and compares faster.
    pub fn sort_key(self) -> Vec<u8> {
        let mut key = self.0.as_bytes().to_vec();
        key.reverse();
        key
    }

    /// Whether all of it lies within `allowed`, where None allows anything.
    pub fn is_allowed(self, allowed: Option<&[String]>) -> bool {
        allowed.is_none_or(|allowed| allowed.iter().any(|domain| Hostname::new(domain).covers(self)))
    }
}

/// Each wildcard comes directly before all that it covers.
impl Ord for Hostname<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.bytes().rev().cmp(other.0.bytes().rev())
    }
}

impl PartialOrd for Hostname<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// As Envoy writes a domain.
impl fmt::Display for Hostname<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.is_exact() { "" } else { "*" }, self.0)
    }
}

/// What is served of `hostname`, which is empty for any, when only the domains in `allowed` may be.
pub fn confine(hostname: &str, allowed: Option<&[String]>) -> Vec<String> {
    let whole = Hostname::new(hostname);
    if whole.is_allowed(allowed) {
        return vec![hostname.into()];
    }
    allowed.into_iter().flatten().filter(|domain| whole.covers(Hostname::new(domain))).cloned().collect()
}
