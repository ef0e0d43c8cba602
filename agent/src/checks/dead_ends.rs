//! Finds the Routes in which Envoy answers some requests with an error of its own, whatever the cause.

use fairlead_proto::put::Object;
use fairlead_proto::{Route, Rule, WeightedDestination};
use fairlead_runtime::Key;

use crate::engine::Pass;
use crate::engine::problems::Finding;
use crate::notice::Notice;

/// The reason, which gives way to any other failure that the same job reports.
pub const NO_DESTINATION: &str = "NoDestination";

/// How many of a route's rules refuse every client, or lead some traffic to no backend.
pub fn count(route: &Route) -> usize {
    // A destination has no backend while its companion cannot be made, or its mirror is not imported.
    let bare = route.destinations.iter().filter(|it| it.backends.iter().all(|backend| backend.target.is_none()));
    let void: Vec<&str> = bare.map(|destination| destination.name.as_str()).chain([""]).collect();
    let is_void =
        |shares: &[WeightedDestination]| shares.iter().any(|share| void.contains(&share.destination.as_str()));
    let is_closed = |rule: &Rule| rule.source_ranges.as_ref().is_some_and(|ranges| ranges.cidrs.is_empty());
    // A Router's rule has cases, and refuses by design the names that it does not bind.
    let needs_backend = |rule: &Rule| rule.redirect.is_none() && rule.cases.is_empty() && rule.status != 404;
    let fails = |rule: &&Rule| {
        is_closed(rule) || (needs_backend(rule) && (rule.forward_to.is_empty() || is_void(&rule.forward_to)))
    };
    route.rules.iter().filter(fails).count() + usize::from(is_void(&route.stream))
}

pub(crate) fn review(pass: &Pass, object: &Object) {
    if let Object::Route(route @ Route { origin: Some(origin), .. }) = object
        && let rules @ 1.. = count(route)
    {
        let message =
            format!("Traffic is refused under {rules} of its rules, for want of a backend or an admitted client.");
        let key = Key::new(&*origin.namespace, &*origin.name);
        pass.record.borrow_mut().findings.push(Finding::of(
            &origin.kind,
            &key,
            Notice::warning(NO_DESTINATION, message),
        ));
    }
}
