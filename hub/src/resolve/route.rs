//! Gives each rule of a route its filters, in the order in which a request passes them.

use fairlead_envoy::resolved;
use fairlead_envoy::resolved::{Filter, Sessions};
use fairlead_proto::filters::FilterRef;
use fairlead_proto::{DestinationName, Route, Rule, SourceRanges};

use super::destination_id;

/// A route in the resolved form. It need not be valid, but then only its closed rules may be served.
pub fn route(route: &Route) -> resolved::Route<'_> {
    let Route { origin, created, attachments, rules, stream, destinations, stream_source_ranges, names: _ } = route;
    let upgrading = destinations.iter().filter(|one| !one.upgrades_to.is_empty());
    resolved::Route {
        origin: origin.clone().unwrap_or_default(),
        created: *created,
        digest: route.digest(),
        attachments,
        rules: rules.iter().map(rule).collect(),
        stream,
        stream_source_ranges: stream_source_ranges.as_ref(),
        destinations: destinations.iter().map(|one| (&*one.name, destination_id(one))).collect(),
        upgrades_to: upgrading.map(|one| (&*one.name, &*one.upgrades_to)).collect(),
        closed_rules: route.closed().map(|closed| closed.rules),
    }
}

fn rule(spec: &Rule) -> resolved::Rule<'_> {
    let (mut filters, mut policies) = (Vec::new(), Vec::new());
    for filter in spec.all_filters() {
        match filter {
            FilterRef::SourceRanges(ranges) => filters.push(Filter::SourceRanges(ranges.clone())),
            FilterRef::Cors(cors) => filters.push(Filter::Cors(cors)),
            FilterRef::Persistence(settings) => filters.push(Filter::Sessions(Sessions { of_rule: Some(settings) })),
            policy => policies.push(policy),
        }
    }
    // A filter that this hub does not know may be a guard, so the rule admits nobody.
    if policies.contains(&FilterRef::Unknown) {
        (filters, policies) = (vec![Filter::SourceRanges(SourceRanges::default())], Vec::new());
    }
    let weighted = spec.cases.iter().flat_map(|case| &case.forward_to).chain(&spec.forward_to);
    if spec.persistence().is_none() && weighted.clone().any(|to| to.persistence.is_some()) {
        filters.push(Filter::Sessions(Sessions { of_rule: None }));
    }
    filters.sort_by_key(Filter::position);
    let names = weighted.filter_map(|to| DestinationName::parse(&to.destination));
    resolved::Rule { spec, filters, policies, services: names.map(|name| (name.namespace, name.service)).collect() }
}
