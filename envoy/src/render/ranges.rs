//! Source ranges, as a matcher that picks a TCP listener's filter chain or a UDP listener's cluster.

use envoy_types::pb::envoy::config::core::v3::CidrRange;
use envoy_types::pb::envoy::extensions::matching::common_inputs::network::v3::SourceIpInput;
use envoy_types::pb::envoy::extensions::matching::input_matchers::ip::v3::Ip;
use envoy_types::pb::xds::core::v3::TypedExtensionConfig;
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::{
    MatchType, SinglePredicate, single_predicate,
};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::{FieldMatcher, Predicate};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherList, MatcherType, OnMatch, on_match};
use ipnet::IpNet;

use super::Plan;
use super::wire::{any, number};

/// A matcher that yields `action` for the clients that may connect, and nothing for the rest.
pub fn matcher(plan: &Plan, action: &impl prost::Name) -> Matcher {
    let action = on_match::OnMatch::Action(extension("admit", action));
    let admit = OnMatch { on_match: Some(action), ..Default::default() };
    let Some(ranges) = plan.balancer.spec.source_ranges.as_ref().filter(|_| plan.balancer.enforce_source_ranges) else {
        return Matcher { matcher_type: None, on_no_match: Some(admit.into()) };
    };
    // In a fixed order, so that reordering the ranges resets no UDP session.
    let mut networks: Vec<IpNet> = ranges.networks().collect();
    networks.sort_unstable();
    networks.dedup();
    if networks.is_empty() {
        return Matcher::default();
    }

    let cidr =
        |net: &IpNet| CidrRange { address_prefix: net.addr().to_string(), prefix_len: number(net.prefix_len().into()) };
    let within = Ip { cidr_ranges: networks.iter().map(cidr).collect(), stat_prefix: "source_ranges".into() };
    let test = SinglePredicate {
        input: Some(extension("client", &SourceIpInput {})),
        matcher: Some(single_predicate::Matcher::CustomMatch(extension("ranges", &within))),
    };
    let predicate = Some(Predicate { match_type: Some(MatchType::SinglePredicate(test)) });
    let list = MatcherList { matchers: vec![FieldMatcher { predicate, on_match: Some(admit) }] };
    Matcher { matcher_type: Some(MatcherType::MatcherList(list)), on_no_match: None }
}

fn extension(name: &str, config: &impl prost::Name) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(any(config)) }
}
