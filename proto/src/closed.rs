//! What stays of a route that cannot be served: the matches of its guarded rules, which answer 403.
//!
//! Without them, a request for a guarded path would fall to a wider rule of another route.

use std::collections::BTreeSet;

use crate::text_match::Mode;
use crate::{Attachment, Match, Names, Route, Rule, SourceRanges, TextMatch, limits, validate};

impl Rule {
    /// A rule that takes the same requests and answers 403. Release 0.1.0 knows all of its fields. A match that is
    /// not valid is replaced with a wider one that is.
    #[must_use]
    pub fn closed(&self) -> Self {
        let close = |one: &Match| {
            let mut one = valid(one);
            if let Some(path) = one.path.as_mut().filter(|path| self.guard_string_prefix && is_below_root(path)) {
                *path = starting_with(&path.value);
            }
            one
        };
        let few = self.matches.len() <= limits::MATCHES;
        let hostname = validate::hostname(&self.hostname).map_or_else(|_| String::new(), |()| self.hostname.clone());
        Self {
            matches: if few { self.matches.iter().map(close).collect() } else { everything() },
            fallback: self.fallback,
            single_label: self.single_label && !hostname.is_empty(),
            hostname,
            status: 403,
            source_ranges: Some(SourceRanges::default()),
            ..Self::default()
        }
    }
}

impl Route {
    /// Whether one of the route's rules, or its stream, keeps some clients out.
    pub fn is_guarded(&self) -> bool {
        self.stream_source_ranges.is_some() || self.rules.iter().any(Rule::is_guarded)
    }

    /// The route with only its guarded rules, each [closed](Rule::closed). None if it is not guarded. A guarded stream
    /// keeps its hostnames and loses its destinations, so its connections are closed. The route keeps what it asks of DNS.
    ///
    /// The result is valid if the origin and the attachments are. If the guarded matches are too many for one route,
    /// it closes the whole of their hostnames.
    pub fn closed(&self) -> Option<Self> {
        let rules: Vec<_> = self.rules.iter().filter(|rule| rule.is_guarded()).map(Rule::closed).collect();
        if !self.is_guarded() {
            return None;
        }
        let hostnames: BTreeSet<_> = rules.iter().map(|rule| (rule.hostname.clone(), rule.single_label)).collect();
        let whole = |(hostname, single_label)| {
            Rule { hostname, single_label, matches: everything(), ..Rule::default() }.closed()
        };
        let route = |rules| Self {
            origin: self.origin.clone(),
            created: self.created,
            attachments: Attachment::for_closed_rules(&self.attachments),
            rules,
            names: self.names.clone().map(|names| match validate::hub_names(&names) {
                Ok(()) => names,
                Err(_) => Names { only_listed_records: names.only_listed_records, ..Names::default() },
            }),
            ..Self::default()
        };
        let mut choices = [rules, hostnames.into_iter().map(whole).collect()].into_iter().map(route);
        Some(
            choices
                .find(|one| validate::route(one).is_ok())
                .unwrap_or_else(|| route(vec![whole((String::new(), false))])),
        )
    }
}

impl Attachment {
    /// Where the closed rules of a route with the attachments `all` apply: on each server, whatever its set of rules.
    pub fn for_closed_rules(all: &[Self]) -> Vec<Self> {
        all.iter().filter(|one| one.stream.is_empty()).map(|one| Self { rule_set: 0, ..one.clone() }).collect()
    }
}

fn everything() -> Vec<Match> {
    vec![Match { path: Some(around("")), ..Match::default() }]
}

fn is_below_root(path: &TextMatch) -> bool {
    path.mode() == Mode::Prefix && path.value != "/"
}

/// Matches every path that starts with `text`, in any case.
fn starting_with(text: &str) -> TextMatch {
    let value = format!("(?i){}.*", regex_syntax::escape(text));
    let short = validate::regex(&value).is_ok();
    if short { TextMatch { mode: Mode::Regex.into(), value } } else { around(text) }
}

/// The match itself if it is valid. Otherwise a match of only its path, or a wider one around that path.
fn valid(one: &Match) -> Match {
    let passes = |one: &Match| validate::rule(&Rule { matches: vec![one.clone()], ..Rule::default() }).is_ok();
    let kept = [one.clone(), Match { path: one.path.clone(), ..Match::default() }].into_iter().find(passes);
    kept.unwrap_or_else(|| Match { path: one.path.as_ref().map(|path| around(&path.value)), ..Match::default() })
}

/// Matches every path that `text` may have been meant to match, whether it is a path or a regular expression.
///
/// The result is wider than the guard was, so a rule with a longer path need not be an exception to that guard. That is
/// why it is no prefix, and does not end in `.*`: only exact paths precede such an expression.
fn around(text: &str) -> TextMatch {
    let is_plain =
        |segment: &str| !segment.is_empty() && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let usable = |rest: &&str| !rest.contains('|') && rest.len() <= limits::PATH_BYTES / 2;
    let segments: Vec<_> = text.strip_prefix('/').filter(usable).unwrap_or("").split('/').collect();
    // A segment is whole only if a slash follows it, and that slash is not optional.
    let whole = segments.windows(2).take_while(|pair| is_plain(pair[0]) && !pair[1].starts_with(['?', '*', '{']));
    let value = format!("(?i)/{}[!-~]*", whole.map(|pair| pair[0]).collect::<Vec<_>>().join("/"));
    TextMatch { mode: Mode::Regex.into(), value }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Origin, WeightedDestination};

    fn guarded(mode: Mode, path: &str) -> Rule {
        Rule {
            matches: vec![Match {
                path: Some(TextMatch { mode: mode.into(), value: path.into() }),
                ..Match::default()
            }],
            forward_to: vec![WeightedDestination {
                weight: 1,
                destination: "missing".into(),
                ..WeightedDestination::default()
            }],
            source_ranges: Some(SourceRanges { cidrs: vec!["192.0.2.0/24".into()] }),
            ..Rule::default()
        }
    }

    fn route(rules: Vec<Rule>) -> Route {
        let origin = Origin { kind: "Ingress".into(), namespace: "shop".into(), name: "web".into(), uid: "1".into() };
        let attachment = Attachment { load_balancer: "edge".into(), port: 80, ..Attachment::default() };
        Route { origin: Some(origin), attachments: vec![attachment], rules, ..Route::default() }
    }

    #[test]
    fn only_the_guarded_matches_stay_and_those_that_are_not_valid_get_wider() {
        assert_eq!(route(vec![Rule::default()]).closed(), None);
        let closed = route(vec![
            Rule::default(),
            guarded(Mode::Exact, "/a"),
            Rule { guard_string_prefix: true, ..guarded(Mode::Prefix, "/a.b") },
            guarded(Mode::Regex, "/a/b/(?!c)"),
            guarded(Mode::Regex, "/a/b/?(?!c)"),
            guarded(Mode::Regex, "/a/(?!b)|/c"),
        ]);
        let closed = closed.closed().unwrap();
        assert_eq!(validate::route(&closed), Ok(()));
        let paths = closed.rules.iter().map(|rule| &*rule.matches[0].path.as_ref().unwrap().value);
        assert_eq!(paths.collect::<Vec<_>>(), ["/a", r"(?i)/a\.b.*", "(?i)/a/b[!-~]*", "(?i)/a[!-~]*", "(?i)/[!-~]*"]);
        for rule in closed.rules {
            assert_eq!(Rule { matches: Vec::new(), ..rule }, Rule::default().closed());
        }
    }

    #[test]
    fn a_closed_route_that_wants_no_records_still_gets_none() {
        let only_listed = |records: &[&str]| Names {
            records: records.iter().map(|it| (*it).into()).collect(),
            only_listed_records: true,
            ..Names::default()
        };
        for (asked, kept) in [(&["a.test"][..], &["a.test"][..]), (&["not a name"], &[])] {
            let open = Route { names: Some(only_listed(asked)), ..route(vec![guarded(Mode::Exact, "/a")]) };
            assert_eq!(open.closed().unwrap().names, Some(only_listed(kept)));
        }
    }

    #[test]
    fn too_many_guarded_matches_close_their_whole_hostname() {
        let rule = |index| Rule { hostname: "a.test".into(), ..guarded(Mode::Prefix, &format!("/{index}")) };
        let closed = route((0..=limits::RULES).map(rule).collect()).closed().unwrap();
        assert_eq!(
            closed.rules,
            [Rule { hostname: "a.test".into(), matches: everything(), ..Rule::default().closed() }]
        );
    }
}
