//! How hostnames relate. Each is a name in lower case, `*.` and a suffix for one label or more, or empty for any.

/// Whether every name that `inner` stands for is also one that `outer` stands for.
pub fn covers(outer: &str, inner: &str) -> bool {
    match outer.strip_prefix('*') {
        Some(suffix) => inner.len() > suffix.len() && inner.ends_with(suffix),
        None => outer.is_empty() || outer == inner,
    }
}

/// What stands for the names that both stand for, if there are any.
pub fn intersection<'a>(one: &'a str, other: &'a str) -> Option<&'a str> {
    if covers(one, other) { Some(other) } else { covers(other, one).then_some(one) }
}

/// Every hostname that covers `hostname`, the most specific first: itself, the wildcards above it, the empty one.
pub fn covering(hostname: &str) -> impl Iterator<Item = String> {
    let dots = hostname.match_indices('.').skip(usize::from(hostname.starts_with('*')));
    let wildcards = dots.map(move |(at, _)| format!("*{}", &hostname[at..]));
    (!hostname.is_empty()).then(|| hostname.to_owned()).into_iter().chain(wildcards).chain([String::new()])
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
    fn covering_hostnames_come_best_first() {
        for name in ALL {
            let mut expected: Vec<_> = ALL.into_iter().filter(|outer| covers(outer, name)).collect();
            expected.sort_by_key(|outer| std::cmp::Reverse(specificity(outer)));
            assert_eq!(covering(name).collect::<Vec<_>>(), expected);
        }
    }
}
