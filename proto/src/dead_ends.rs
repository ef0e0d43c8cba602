//! Finds the rules under which Envoy answers requests with an error of its own.

use crate::filters::FilterRef;
use crate::{Route, Rule, WeightedDestination};

impl Route {
    /// How many of the route's rules refuse every client, or lead some traffic to no backend.
    pub fn dead_ends(&self) -> usize {
        // A destination has no backend while its companion cannot be made, or its mirror is not imported.
        let bare = self.destinations.iter().filter(|it| it.backends.iter().all(|backend| backend.target.is_none()));
        let bare: Vec<&str> = bare.map(|destination| destination.name.as_str()).chain([""]).collect();
        let any_bare = |all: &[WeightedDestination]| all.iter().any(|it| bare.contains(&it.destination.as_str()));
        let admits_nobody = |filter: FilterRef| match filter {
            FilterRef::SourceRanges(ranges) => ranges.cidrs.is_empty(),
            FilterRef::Cors(_) | FilterRef::Persistence(_) => false,
            FilterRef::Unknown => true,
        };
        // A Router's rule has cases, and refuses by design the names that it does not bind.
        let needs_backend = |rule: &Rule| rule.redirect.is_none() && rule.cases.is_empty() && rule.status != 404;
        let fails = |rule: &&Rule| {
            rule.all_filters().any(admits_nobody)
                || (needs_backend(rule) && (rule.forward_to.is_empty() || any_bare(&rule.forward_to)))
        };
        self.rules.iter().filter(fails).count() + usize::from(any_bare(&self.stream))
    }
}
