//! Answers browsers' preflight requests, and adds the CORS headers to other answers.

use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::ClusterSpecifier;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, Route, RouteAction};
use envoy_types::pb::envoy::extensions::filters::http::cors::v3 as cors;
use envoy_types::pb::envoy::extensions::filters::http::cors::v3::CorsPolicy;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::google::protobuf::Any;
use fairlead_proto::{Cors, Match, Rule};

use super::RuleFilter;
use crate::render::NO_CLUSTER;
use crate::render::routes::condition::{Condition, header, matching};
use crate::render::wire::{any, flag, quoted, text, text_in_any_case};

impl RuleFilter for Cors {
    const NAME: &str = "cors";

    fn on_listener() -> Any {
        any(&cors::Cors::default())
    }

    fn on_route(&self) -> Any {
        any(&policy(self))
    }

    /// A browser asks with OPTIONS, which a match on a method would miss. The filter answers all that this route takes.
    fn extra_route(&self, rule: &Rule, matched: &Match) -> Option<Route> {
        if matches!(&*matched.method, "" | "OPTIONS") {
            return None;
        }
        let mut asking = Condition::new(rule, &Match { method: "OPTIONS".into(), ..matched.clone() })?.to_match();
        let equals = |name, value: &str| header(name, text(MatchPattern::Exact(value.into())));
        asking.headers.push(equals("access-control-request-method", &matched.method));
        asking.headers.push(HeaderMatcher { invert_match: true, ..equals("origin", "") });
        let cluster_specifier = Some(ClusterSpecifier::Cluster(NO_CLUSTER.into()));
        let nowhere = Action::Route(RouteAction { cluster_specifier, ..Default::default() });
        Some(Route { r#match: Some(asking), action: Some(nowhere), ..Default::default() })
    }

    fn expressions(&self) -> Vec<String> {
        self.origins.iter().filter_map(|origin| wildcard_origin(self, origin)).collect()
    }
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

/// The regular expression for one of the origins of `cors`, if it has a wildcard.
fn wildcard_origin(cors: &Cors, origin: &str) -> Option<String> {
    let wildcard = if cors.single_label && origin != "*" { "[a-z0-9-]+" } else { ".*" };
    origin.contains('*').then(|| format!("(?i){}", origin.split('*').map(quoted).collect::<Vec<_>>().join(wildcard)))
}
