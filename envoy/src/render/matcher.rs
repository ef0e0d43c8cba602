//! Matchers, which mostly pick a TCP listener's filter chain or a UDP listener's cluster. Changing one closes no connection.

use envoy_types::pb::envoy::extensions::matching::common_inputs::network::v3::{
    DirectSourceIpInput, ServerNameInput, SourceIpInput, SourcePortInput,
};
use envoy_types::pb::envoy::extensions::matching::common_inputs::stats::v3::StatTagValueInput;
use envoy_types::pb::envoy::extensions::matching::input_matchers::consistent_hashing::v3::ConsistentHashing;
use envoy_types::pb::envoy::extensions::matching::input_matchers::ip::v3::Ip;
use envoy_types::pb::google::protobuf::StringValue;
use envoy_types::pb::xds::core::v3::TypedExtensionConfig;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::predicate::{
    MatchType, PredicateList, SinglePredicate, single_predicate,
};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_list::{FieldMatcher, Predicate};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherList, MatcherType, OnMatch, on_match};
use envoy_types::pb::xds::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::xds::r#type::matcher::v3::{Matcher, StringMatcher};
use fairlead_proto::hostnames::Hostname;
use fairlead_proto::{SourceRanges, TrustedProxies};
use ipnet::IpNet;

use super::ListenerContext;
use super::input::Refusal;
use super::wire::{any, cidr};
use crate::resolved::ClientAddress;

pub fn action(action: &impl prost::Name) -> OnMatch {
    OnMatch { on_match: Some(on_match::OnMatch::Action(extension("admit", action))), ..Default::default() }
}

/// Chooses the filter chain `name`.
pub fn chain(name: &str) -> OnMatch {
    action(&StringValue { value: name.into() })
}

/// A matcher that yields `admit` for the clients that may connect, and nothing for the rest.
pub fn source_ranges(context: &ListenerContext, mut admit: OnMatch) -> Matcher {
    let only = |ranges: &SourceRanges, admit| clients(vec![(ranges.networks().collect(), admit)], None);
    let (balancer, own) = (context.balancer, context.listener.source_ranges.as_ref());
    let everyone = |admit: OnMatch| Matcher { matcher_type: None, on_no_match: Some(admit.into()) };
    if let ClientAddress::Hidden { ranges_at_front } = context.client_address {
        // A front Service has one list of ranges for all its ports, so it cannot enforce a port's own.
        let is_enforced = own.is_none() && (ranges_at_front || balancer.source_ranges.is_none());
        return if is_enforced { everyone(admit) } else { Matcher::default() };
    }
    match own {
        Some(own) if own.networks().next().is_none() => return Matcher::default(),
        Some(own) => admit = nested(only(own, admit)),
        None => {}
    }
    match balancer.source_ranges {
        Some(ranges) => only(ranges, admit),
        None => everyone(admit),
    }
}

/// Yields `proxied` for the connections of `proxies`, whatever the source ranges are, and asks `others` about the rest.
pub fn unless_proxied(proxies: &TrustedProxies, proxied: OnMatch, others: Matcher) -> Matcher {
    clients(vec![(proxies.networks().collect(), proxied)], Some(nested(others)))
}

/// Asks `choice` only about the connections that come from `balancers`, whichever client their PROXY header names.
pub fn only_through(balancers: &[IpNet], choice: Matcher) -> Matcher {
    within(&extension("balancer", &DirectSourceIpInput {}), vec![(balancers.to_vec(), nested(choice))], None)
}

/// Asks `choice` only about the connections whose SNI is `name`.
pub fn only_for(name: &str, choice: Matcher) -> Matcher {
    let name = StringMatcher { ignore_case: false, match_pattern: Some(MatchPattern::Exact(name.into())) };
    let test = single_predicate::Matcher::ValueMatch(name);
    let list = MatcherList { matchers: vec![when(extension("sni", &ServerNameInput {}), test, nested(choice))] };
    Matcher { matcher_type: Some(MatcherType::MatcherList(list)), on_no_match: None }
}

/// Yields `otherwise` where `choice` yields nothing.
pub fn or_else(choice: Matcher, otherwise: OnMatch) -> OnMatch {
    nested(Matcher { on_no_match: choice.on_no_match.or(Some(otherwise.into())), ..choice })
}

/// Yields the first choice that has the client among its networks.
pub fn by_client(choices: Vec<(Vec<IpNet>, OnMatch)>, otherwise: Option<OnMatch>) -> OnMatch {
    match otherwise {
        Some(otherwise) if choices.is_empty() => otherwise,
        otherwise => nested(clients(choices, otherwise)),
    }
}

fn clients(choices: Vec<(Vec<IpNet>, OnMatch)>, otherwise: Option<OnMatch>) -> Matcher {
    within(&extension("client", &SourceIpInput {}), choices, otherwise)
}

fn within(address: &TypedExtensionConfig, choices: Vec<(Vec<IpNet>, OnMatch)>, otherwise: Option<OnMatch>) -> Matcher {
    let within = |(mut networks, choice): (Vec<IpNet>, OnMatch)| {
        // In a fixed order, so that reordering the ranges resets no UDP session.
        networks.sort_unstable();
        networks.dedup();
        let ranges = Ip { cidr_ranges: networks.into_iter().map(cidr).collect(), stat_prefix: "source_ranges".into() };
        let test = single_predicate::Matcher::CustomMatch(extension("ranges", &ranges));
        when(address.clone(), test, choice)
    };
    let matchers: Vec<_> = choices.into_iter().filter(|(networks, _)| !networks.is_empty()).map(within).collect();
    let list = (!matchers.is_empty()).then_some(MatcherType::MatcherList(MatcherList { matchers }));
    Matcher { matcher_type: list, on_no_match: otherwise.map(Into::into) }
}

/// Yields nothing for the refused fraction of the clients' ports, so that a session is served wholly or not at all.
pub fn unless_refused(Refusal { refused, served }: Refusal, admit: OnMatch) -> OnMatch {
    let fraction = ConsistentHashing { threshold: refused, modulo: refused + served, seed: 0 };
    nested(only_if(extension("port", &SourcePortInput {}), extension("share", &fraction), admit))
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
        // A client may write the name with a final dot, as it may in the Host.
        let spellings = ["", "."].map(|end| {
            let name =
                StringMatcher { ignore_case: true, match_pattern: Some(pattern(hostname.tail().to_owned() + end)) };
            predicate(extension("sni", &ServerNameInput {}), single_predicate::Matcher::ValueMatch(name))
        });
        let either = MatchType::OrMatcher(PredicateList { predicate: spellings.into() });
        matchers.push(FieldMatcher { predicate: Some(Predicate { match_type: Some(either) }), on_match: Some(choice) });
    }
    let list = (!matchers.is_empty()).then_some(MatcherType::MatcherList(MatcherList { matchers }));
    nested(Matcher { matcher_type: list, on_no_match: otherwise })
}

/// Yields `then` where the value of a statistic's tag fits one of `patterns`.
pub fn by_tag(patterns: impl IntoIterator<Item = MatchPattern>, then: &OnMatch, otherwise: Option<OnMatch>) -> Matcher {
    let fits = |pattern| {
        let value = StringMatcher { ignore_case: false, match_pattern: Some(pattern) };
        when(extension("tag", &StatTagValueInput {}), single_predicate::Matcher::ValueMatch(value), then.clone())
    };
    let list = MatcherList { matchers: patterns.into_iter().map(fits).collect() };
    Matcher { matcher_type: Some(MatcherType::MatcherList(list)), on_no_match: otherwise.map(Into::into) }
}

fn only_if(input: TypedExtensionConfig, test: TypedExtensionConfig, then: OnMatch) -> Matcher {
    let list = MatcherList { matchers: vec![when(input, single_predicate::Matcher::CustomMatch(test), then)] };
    Matcher { matcher_type: Some(MatcherType::MatcherList(list)), on_no_match: None }
}

fn when(input: TypedExtensionConfig, test: single_predicate::Matcher, then: OnMatch) -> FieldMatcher {
    FieldMatcher { predicate: Some(predicate(input, test)), on_match: Some(then) }
}

fn predicate(input: TypedExtensionConfig, test: single_predicate::Matcher) -> Predicate {
    let test = SinglePredicate { input: Some(input), matcher: Some(test) };
    Predicate { match_type: Some(MatchType::SinglePredicate(test)) }
}

fn nested(matcher: Matcher) -> OnMatch {
    OnMatch { on_match: Some(on_match::OnMatch::Matcher(matcher.into())), ..Default::default() }
}

fn extension(name: &str, config: &impl prost::Name) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(any(config)) }
}
