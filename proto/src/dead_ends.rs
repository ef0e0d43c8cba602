//! Finds the rules under which Envoy answers requests with an error of its own.

use crate::filters::FilterRef;
use crate::{Route, Rule, WeightedDestination};

impl Route {
    /// How many of the route's rules refuse every client, or lead some traffic to no backend.
    pub fn dead_ends(&self) -> usize {
        // A destination has no backend while its companion cannot be made, or its mirror is not imported.
        let bare = self.destinations.iter().filter(|it| !it.is_built_in());
        let bare = bare.filter(|it| it.backends.iter().all(|backend| backend.target.is_none()));
        let bare: Vec<&str> = bare.map(|destination| destination.name.as_str()).chain([""]).collect();
        let any_bare = |all: &[WeightedDestination]| all.iter().any(|it| bare.contains(&it.destination.as_str()));
        let admits_nobody = |filter: FilterRef| match filter {
            FilterRef::SourceRanges(ranges) => ranges.cidrs.is_empty(),
            FilterRef::Unknown => true,
            other => other.authenticates() && other.destination().is_some_and(|name| bare.contains(&name.as_str())),
        };
        // A Router's rule has cases, and refuses by design the names that it does not bind.
        let needs_backend = |rule: &Rule| rule.redirect.is_none() && rule.cases.is_empty();
        let fails = |rule: &&Rule| {
            rule.all_filters().any(admits_nobody)
                || (needs_backend(rule) && (rule.forward_to.is_empty() || any_bare(&rule.forward_to)))
        };
        self.rules.iter().filter(|rule| !rule.answers_by_design()).filter(fails).count()
            + usize::from(any_bare(&Vec::from_iter(self.streams().cloned())))
    }
}

impl Rule {
    /// Whether the rule's author has asked for its status. Fairlead's own errors are 403, 500 and 503, with no text.
    fn answers_by_design(&self) -> bool {
        ![0, 403, 500, 503].contains(&self.status) || !self.body.is_empty()
    }
}
