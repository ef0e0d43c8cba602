//! What is served in place of a route that is refused: its guarded matches, which answer 403.

use fairlead_proto::text_match::Mode;
use fairlead_proto::{Attachment, FieldMatch, Match, Rule, SourceRanges, TextMatch, validate};

use super::reach::{Reach, UNKNOWN};
use super::{EncodedRoute, services};
use crate::resolved;
use crate::resolved::{Filter, Route};

impl EncodedRoute {
    /// Encodes the [closed rules](Route::closed_rules) of a route of `tenant`, which need not be valid.
    pub fn closed(tenant: &str, route: &Route) -> Option<Self> {
        let closed = Self::in_place_of(tenant, route, route.closed_rules.as_ref()?);
        Some(closed.or_else(|| Self::closed_without_expressions(tenant, route)))
    }

    /// Like [`closed`](Self::closed), but with no regular expression, so it costs nothing and Envoy cannot refuse it.
    /// A match that had one is widened to all paths that start as its own do.
    pub fn closed_without_expressions(tenant: &str, route: &Route) -> Option<Self> {
        let everything = [Match::default()];
        let (mut rules, mut unknown) = (Vec::new(), Vec::new());
        for rule in route.closed_rules.as_ref()? {
            for one in if rule.matches.is_empty() { &everything[..] } else { &rule.matches } {
                let (wide, reach) = (widened(one), Reach::new(one.path.as_ref(), false));
                let same_depth = Reach::new(wide.path.as_ref(), false).depth == reach.barrier_depth();
                unknown.push(!same_depth || wide.headers != one.headers || wide.query != one.query);
                rules.push(Rule {
                    guard_string_prefix: wide.path != one.path,
                    matches: vec![wide],
                    single_label: false,
                    ..rule.clone()
                });
            }
        }
        let mut encoded = Self::in_place_of(tenant, route, &rules);
        // A rule that is more specific than the widened match need not be more specific than the guard was.
        for entry in encoded.entries.iter_mut().filter(|entry| unknown[entry.rule]) {
            if let Some(barrier) = entry.barrier.as_mut().filter(|barrier| barrier.depth < UNKNOWN) {
                barrier.depth = UNKNOWN;
                entry.reach.depth = UNKNOWN;
            }
        }
        Some(encoded)
    }

    /// Encodes `rules`, which admit nobody, so that they keep clients from the Services that the guards of `route` did.
    fn in_place_of(tenant: &str, route: &Route, rules: &[Rule]) -> Self {
        let filters = vec![Filter::SourceRanges(SourceRanges::default())];
        let rules = rules.iter().map(|spec| resolved::Rule {
            spec,
            filters: filters.clone(),
            policies: Vec::new(),
            services: [].into(),
        });
        let attachments = &Attachment::for_closed_rules(route.attachments);
        let closed =
            Route { attachments, rules: rules.collect(), stream: &[], stream_source_ranges: None, ..route.clone() };
        let guarded = services(route.rules.iter().filter(|rule| rule.spec.is_guarded()));
        let mut encoded = Self::of(tenant, &closed);
        encoded.entries.iter_mut().for_each(|entry| entry.services = guarded.iter().copied().take(SERVICES).collect());
        encoded
    }
}

/// The most Services that a closed match remembers, which bounds its memory.
const SERVICES: usize = 64;

fn widened(one: &Match) -> Match {
    let is_plain = |field: &&FieldMatch| field.value.as_ref().is_none_or(|value| value.mode() != Mode::Regex);
    let plain = |fields: &[FieldMatch]| fields.iter().filter(is_plain).cloned().collect();
    let around = |path: &TextMatch| {
        let stem = Reach::new(Some(path), false).stem;
        let value = if validate::path(&stem).is_ok() { stem.into() } else { "/".into() };
        TextMatch { mode: Mode::Prefix.into(), value }
    };
    Match {
        path: one.path.as_ref().map(|path| if path.mode() == Mode::Regex { around(path) } else { path.clone() }),
        method: one.method.clone(),
        headers: plain(&one.headers),
        query: plain(&one.query),
    }
}
