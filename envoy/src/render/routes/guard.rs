//! What stands before a rule's action: its source ranges and CORS. Each is a filter that only such a rule turns on.

use envoy_types::pb::envoy::config::rbac::v3::{Permission, Policy, Principal, Rbac, permission, principal};
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, Route, RouteAction};
use envoy_types::pb::envoy::extensions::filters::http::cors::v3::CorsPolicy;
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3 as filter;
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3::RbacPerRoute;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::{Cors, Match, Rule, SourceRanges};
use prost::Message;

use super::condition::{Condition, header, matching};
use crate::render::NO_CLUSTER;
use crate::render::wire::{any, cidr, flag, quoted, text, text_in_any_case};

pub const RANGES_FILTER: &str = "ranges";
pub const CORS_FILTER: &str = "cors";

/// What to join to each route of `rule`. The filters are a map, so they are encoded one at a time to fix their order.
pub fn encoded(rule: &Rule) -> Vec<u8> {
    let ranges = rule.source_ranges.as_ref().map(|ranges| (RANGES_FILTER, any(&admitting(ranges))));
    let cors = rule.cors.as_ref().map(|cors| (CORS_FILTER, any(&policy(cors))));
    let part = |(name, config): (&str, _)| Route {
        typed_per_filter_config: [(name.into(), config)].into(),
        ..Default::default()
    };
    ranges.into_iter().chain(cors).flat_map(|filter| part(filter).encode_to_vec()).collect()
}

/// A browser asks with OPTIONS, which a match on a method would miss. The filter answers all that this route takes.
pub fn preflight(rule: &Rule, matched: &Match) -> Option<Route> {
    rule.cors.as_ref().filter(|_| !matches!(&*matched.method, "" | "OPTIONS"))?;
    let mut asking = Condition::new(rule, &Match { method: "OPTIONS".into(), ..matched.clone() })?.to_match();
    asking.headers.push(header("access-control-request-method", text(MatchPattern::Exact(matched.method.clone()))));
    asking
        .headers
        .push(HeaderMatcher { invert_match: true, ..header("origin", text(MatchPattern::Exact(String::new()))) });
    let nowhere =
        RouteAction { cluster_specifier: Some(ClusterSpecifier::Cluster(NO_CLUSTER.into())), ..Default::default() };
    Some(Route { r#match: Some(asking), action: Some(Action::Route(nowhere)), ..Default::default() })
}

fn admitting(ranges: &SourceRanges) -> RbacPerRoute {
    let client = |network| Principal { identifier: Some(principal::Identifier::DirectRemoteIp(cidr(network))) };
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: ranges.networks().map(client).collect(),
        ..Default::default()
    };
    let rules = Rbac { policies: [("ranges".into(), policy)].into(), ..Default::default() };
    RbacPerRoute { rbac: Some(filter::Rbac { rules: Some(rules), ..Default::default() }) }
}

fn policy(cors: &Cors) -> CorsPolicy {
    // Envoy answers a lone `*` with what was asked for, as a call with credentials needs.
    let list = |items: &[String]| if items.iter().any(|item| item == "*") { "*".into() } else { items.join(", ") };
    let origin = |origin: &String| match wildcard_origin(cors, origin) {
        Some(expression) => matching(expression),
        None => text_in_any_case(MatchPattern::Exact(origin.clone())),
    };
    CorsPolicy {
        allow_origin_string_match: cors.origins.iter().map(origin).collect(),
        allow_methods: list(&cors.methods),
        allow_headers: list(&cors.headers),
        expose_headers: cors.expose_headers.join(", "),
        max_age: cors.max_age_seconds.to_string(),
        allow_credentials: flag(cors.credentials),
        forward_not_matching_preflights: flag(false),
        ..Default::default()
    }
}

/// The regular expressions that the CORS filter tries for a request that `rule` takes.
pub fn wildcard_origins(rule: &Rule) -> impl Iterator<Item = String> {
    rule.cors.iter().flat_map(|cors| cors.origins.iter().filter_map(|origin| wildcard_origin(cors, origin)))
}

/// The regular expression for one of the origins of `cors`, if it has a wildcard.
fn wildcard_origin(cors: &Cors, origin: &str) -> Option<String> {
    let wildcard = if cors.single_label && origin != "*" { "[a-z0-9-]+" } else { ".*" };
    origin.contains('*').then(|| format!("(?i){}", origin.split('*').map(quoted).collect::<Vec<_>>().join(wildcard)))
}
