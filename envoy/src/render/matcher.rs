//! Matchers, which pick a TCP listener's filter chain or a UDP listener's cluster. Changing one closes no connection.

use envoy_types::pb::envoy::extensions::matching::common_inputs::network::v3::{
    ServerNameInput, SourceIpInput, SourcePortInput,
};
use envoy_types::pb::envoy::extensions::matching::input_matchers::consistent_hashing::v3::ConsistentHashing;
use envoy_types::pb::envoy::extensions::matching::input_matchers::ip::v3::Ip;
use envoy_types::pb::xds::core::v3::TypedExtensionConfig;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::{
    MatchType, SinglePredicate, single_predicate,
};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::{FieldMatcher, Predicate};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherList, MatcherType, OnMatch, on_match};
use envoy_types::pb::xds::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::xds::r#type::matcher::v3::{Matcher, StringMatcher};
use fairlead_proto::hostnames::Hostname;
use ipnet::IpNet;

use super::Plan;
use super::pool::Refusal;
use super::wire::{any, cidr};

pub fn action(action: &impl prost::Name) -> OnMatch {
    OnMatch { on_match: Some(on_match::OnMatch::Action(extension("admit", action))), ..Default::default() }
}

/// A matcher that yields `admit` for the clients that may connect, and nothing for the rest.
pub fn source_ranges(plan: &Plan, admit: OnMatch) -> Matcher {
    let Some(ranges) = plan.balancer.source_ranges.filter(|_| plan.balancer.enforce_source_ranges) else {
        return Matcher { matcher_type: None, on_no_match: Some(admit.into()) };
    };
    // In a fixed order, so that reordering the ranges resets no UDP session.
    let mut networks: Vec<IpNet> = ranges.networks().collect();
    networks.sort_unstable();
    networks.dedup();
    if networks.is_empty() {
        return Matcher::default();
    }
    let within = Ip { cidr_ranges: networks.into_iter().map(cidr).collect(), stat_prefix: "source_ranges".into() };
    only_if(extension("client", &SourceIpInput {}), extension("ranges", &within), admit)
}

/// Yields nothing for the refused share of the clients' ports, so that a session is served wholly or not at all.
pub fn unless_refused(Refusal { refused, served }: Refusal, admit: OnMatch) -> OnMatch {
    let share = ConsistentHashing { threshold: refused, modulo: refused + served, seed: 0 };
    nested(only_if(extension("port", &SourcePortInput {}), extension("share", &share), admit))
}

/// Yields the choice whose hostname fits a connection's SNI best. `choices` are in the order of their hostnames.
///
/// It is a list, since Envoy's tree of domains is not yet a stable API.
pub fn by_server_name(choices: Vec<(Hostname, OnMatch)>) -> OnMatch {
    let (mut matchers, mut otherwise) = (Vec::new(), None);
    for (hostname, choice) in choices.into_iter().rev() {
        if hostname == Hostname::ANY {
            otherwise = Some(choice.into());
            continue;
        }
        let pattern = if hostname.is_exact() { MatchPattern::Exact } else { MatchPattern::Suffix };
        let name = StringMatcher { ignore_case: true, match_pattern: Some(pattern(hostname.tail().into())) };
        matchers.push(when(extension("sni", &ServerNameInput {}), single_predicate::Matcher::ValueMatch(name), choice));
    }
    let list = (!matchers.is_empty()).then_some(MatcherType::MatcherList(MatcherList { matchers }));
    nested(Matcher { matcher_type: list, on_no_match: otherwise })
}

fn only_if(input: TypedExtensionConfig, test: TypedExtensionConfig, then: OnMatch) -> Matcher {
    let list = MatcherList { matchers: vec![when(input, single_predicate::Matcher::CustomMatch(test), then)] };
    Matcher { matcher_type: Some(MatcherType::MatcherList(list)), on_no_match: None }
}

fn when(input: TypedExtensionConfig, test: single_predicate::Matcher, then: OnMatch) -> FieldMatcher {
    let test = SinglePredicate { input: Some(input), matcher: Some(test) };
    FieldMatcher {
        predicate: Some(Predicate { match_type: Some(MatchType::SinglePredicate(test)) }),
        on_match: Some(then),
    }
}

fn nested(matcher: Matcher) -> OnMatch {
    OnMatch { on_match: Some(on_match::OnMatch::Matcher(matcher.into())), ..Default::default() }
}

fn extension(name: &str, config: &impl prost::Name) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(any(config)) }
}
