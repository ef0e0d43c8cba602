//! How hostnames relate. Each is a name in lower case, `*.` and a suffix for one label or more, or empty for any.

use std::cmp::Ordering;
use std::fmt;

/// An exact name, the names that end in a suffix, or any name. It is kept without its `*`, so that the wider ones
/// are its tails: `a.b`, `.b` and the empty string.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hostname<'a>(&'a str);

impl<'a> Hostname<'a> {
    /// Stands for every name.
    pub const ANY: Hostname<'static> = Hostname("");

    /// Reads the model's form: a name, `*.` and a suffix, or nothing.
    pub fn new(text: &'a str) -> Self {
        Self(text.strip_prefix('*').unwrap_or(text))
    }

    /// The suffix of every name that this hostname stands for.
    pub fn tail(self) -> &'a str {
        self.0
    }

    /// The hostname as Envoy writes a domain, in two parts.
    pub fn as_domain(self) -> [&'a str; 2] {
        [if self.is_exact() { "" } else { "*" }, self.0]
    }

    /// Whether the hostname is one name, and no wildcard.
    pub fn is_exact(self) -> bool {
        !self.0.is_empty() && !self.0.starts_with('.')
    }

    /// Whether every name that `other` stands for is also one that this hostname stands for.
    pub fn covers(self, other: Hostname) -> bool {
        if self.is_exact() { self.0 == other.0 } else { other.0.ends_with(self.0) }
    }

    /// The names that both hostnames stand for, if there are any.
    pub fn intersect(self, other: Self) -> Option<Self> {
        if self.covers(other) { Some(other) } else { other.covers(self).then_some(self) }
    }

    /// Every hostname that covers this one, from the best fit, which is itself, to the worst.
    pub fn fits(self) -> impl Iterator<Item = Self> {
        let suffixes = self.0.match_indices('.').filter(|(at, _)| *at > 0).map(move |(at, _)| Self(&self.0[at..]));
        [self].into_iter().chain(suffixes).chain((!self.0.is_empty()).then_some(Self("")))
    }

    /// Whether the whole hostname lies within `allowed`, where None allows anything.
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

/// Formats the hostname as Envoy writes a domain.
impl fmt::Display for Hostname<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_domain().into_iter().try_for_each(|part| f.write_str(part))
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

/// Whether `outer` stands for every name that `inner` does. Both are in the model's form.
pub fn covers(outer: &str, inner: &str) -> bool {
    Hostname::new(outer).covers(Hostname::new(inner))
}

/// The hostname for the names that both `one` and `other` stand for, if there are any.
pub fn intersection<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    if covers(one, other) { Some(other) } else { covers(other, one).then_some(one) }
}

/// Every hostname that covers `hostname`, the most specific first: itself, the wildcards above it, the empty one.
pub fn covering(hostname: &str) -> impl Iterator<Item = String> {
    Hostname::new(hostname).fits().map(|fit| if fit == Hostname::ANY { String::new() } else { fit.to_string() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: [&str; 9] = ["", "*.com", "*.a.com", "*.b.a.com", "com", "a.com", "ba.com", "b.a.com", "c.b.a.com"];

    /// How well a hostname fits the names that it covers. The greater fits better.
    #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
    enum Specificity {
        /// It stands for any name.
        Any,
        /// It is a wildcard of this length.
        Wildcard(usize),
        /// It is one name.
        Exact,
    }

    /// How well `hostname` fits the names that it covers.
    fn specificity(hostname: &str) -> Specificity {
        match hostname.as_bytes().first() {
            None => Specificity::Any,
            Some(b'*') => Specificity::Wildcard(hostname.len()),
            Some(_) => Specificity::Exact,
        }
    }

    #[test]
    fn a_wildcard_stands_for_one_whole_label_or_more() {
        let covered: Vec<_> = ALL.into_iter().filter(|inner| covers("*.a.com", inner)).collect();
        assert_eq!(covered, ["*.a.com", "*.b.a.com", "b.a.com", "c.b.a.com"]);
    }

    #[test]
    fn an_intersection_covers_what_both_cover() {
        for (one, other) in ALL.into_iter().flat_map(|one| ALL.map(|other| (one, other))) {
            for name in ALL {
                let within = intersection(one, other).is_some_and(|both| covers(both, name));
                assert_eq!(within, covers(one, name) && covers(other, name), "{one} {other} {name}");
            }
        }
    }

    #[test]
    fn a_hostname_is_confined_to_the_allowed_domains() {
        let allowed = ["a.test".to_owned(), "*.b.test".to_owned()];
        assert_eq!(confine("", None), [""]);
        assert_eq!(confine("", Some(&allowed)), allowed);
        assert_eq!(confine("*.x.b.test", Some(&allowed)), ["*.x.b.test"]);
        for outside in ["b.test", "*.a.test", "xb.test"] {
            assert_eq!(confine(outside, Some(&allowed)), [""; 0]);
        }
    }

    #[test]
    fn covering_hostnames_come_best_first() {
        for name in ALL {
            let mut expected: Vec<_> = ALL.into_iter().filter(|outer| covers(outer, name)).collect();
            expected.sort_by_key(|outer| std::cmp::Reverse(specificity(outer)));
            assert_eq!(covering(name).collect::<Vec<_>>(), expected);
        }
    }
}
