//! Sending requests on: weighted destinations, rewrites, request mirrors, timeouts and retries.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::route::v3::retry_policy::{RetryBackOff, RetryHostPredicate, retry_host_predicate};
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::{
    ClusterSpecifier, HostRewriteSpecifier, RequestMirrorPolicy,
};
use envoy_types::pb::envoy::config::route::v3::weighted_cluster::{
    ClusterWeight, RandomValueSpecifier, cluster_weight,
};
use envoy_types::pb::envoy::config::route::v3::{
    DirectResponseAction, RetryPolicy, Route, RouteAction, RouteMatch, WeightedCluster,
};
use envoy_types::pb::envoy::extensions::retry::host::previous_hosts::v3::PreviousHostsPredicate;
use envoy_types::pb::envoy::r#type::matcher::v3::RegexMatchAndSubstitute;
use fairlead_proto::{PathChange, Rule, WeightedDestination};

use super::Clusters;
use super::condition::{Condition, is_present};
use super::headers::Changes;
use crate::render::filters::sign_in::MARK_HEADER;
use crate::render::wire::{any, milliseconds, number, per_million, quoted, regex};

/// Failures that show that the backend has not seen the request.
const UNSENT: &str = "connect-failure,refused-stream,reset-before-request";

/// Envoy waits a random time below the backoff before each, so these span close to three seconds. A new NodePort
/// refuses connections for up to 1.3 s.
const CONNECT_RETRIES: u32 = 16;
const BACKOFF_MILLISECONDS: u32 = 350;

const MILLION: u64 = 1_000_000;

/// Envoy draws one number for a request, and takes it modulo a million for a route's fraction and modulo the sum of
/// the weights for a cluster. The two are independent if that sum is prime.
const PRIME: u64 = 1_000_003;

/// One match of a rule.
pub struct Forwarding<'a> {
    pub rule: &'a Rule,
    pub clusters: &'a Clusters<'a>,
    /// What a change of the prefix replaces.
    pub prefix: &'a str,
}

impl Forwarding<'_> {
    /// Routes that divide the requests of `condition` between `destinations`, or else answer with `status`.
    pub fn routes(
        &self,
        condition: &Condition,
        destinations: &[WeightedDestination],
        status: u32,
        strip_segments: u32,
    ) -> Vec<Route> {
        let or_500 = |status| if status == 0 { 500 } else { status };
        let (mut served, mut refused) = (Vec::new(), BTreeMap::<u32, u64>::new());
        for weighted in destinations {
            match self.clusters.get(&*weighted.destination) {
                Some(cluster) => served.push((weighted, cluster)),
                None => *refused.entry(or_500(weighted.status)).or_default() += u64::from(weighted.weight),
            }
        }
        if destinations.is_empty() {
            refused.insert(or_500(status), 1);
        }
        // A weighted cluster cannot answer with a status of its own, so routes take those requests off first.
        let total = destinations.iter().map(|weighted| u64::from(weighted.weight)).sum::<u64>().max(1);
        let (mut routes, mut taken) = (Vec::new(), 0);
        for (&status, weight) in &refused {
            taken += weight;
            let fraction = u32::try_from(taken * MILLION / total).ok().filter(|_| taken < total).and_then(per_million);
            let route = answer(RouteMatch { runtime_fraction: fraction, ..condition.to_match() }, status);
            routes.push(Changes::of(self.rule, None).on_route(route));
        }
        if !served.is_empty() {
            let route = self.forward(condition, &served, !refused.is_empty(), strip_segments);
            routes.extend(sign_ins_without_request_mirrors(&route));
            routes.push(route);
        }
        routes
    }

    fn forward(
        &self,
        condition: &Condition,
        served: &[(&WeightedDestination, &String)],
        after_fraction: bool,
        strip_segments: u32,
    ) -> Route {
        let mut action = self.action(strip_segments);
        let mut route = Route { r#match: Some(condition.to_match()), ..Default::default() };
        let host = |weighted: &WeightedDestination| {
            [&weighted.rewrite_host, &self.rule.rewrite_host].into_iter().find(|host| !host.is_empty()).cloned()
        };
        if let [(weighted, cluster)] = served {
            action.cluster_specifier = Some(ClusterSpecifier::Cluster((*cluster).clone()));
            action.host_rewrite_specifier = host(weighted).map(HostRewriteSpecifier::HostRewriteLiteral);
            route = Changes::of(self.rule, Some(weighted)).on_route(route);
        } else {
            let mut weights: Vec<_> = served.iter().map(|(weighted, _)| weighted.weight).collect();
            if after_fraction {
                scale_to_prime(&mut weights);
            }
            let clusters = served.iter().zip(weights).map(|((weighted, cluster), weight)| {
                Changes::of(self.rule, Some(weighted)).on_cluster(ClusterWeight {
                    name: (*cluster).clone(),
                    weight: number(weight),
                    host_rewrite_specifier: host(weighted)
                        .map(cluster_weight::HostRewriteSpecifier::HostRewriteLiteral),
                    ..Default::default()
                })
            });
            let choice = WeightedCluster {
                clusters: clusters.collect(),
                // Envoy draws a number if the header is missing.
                random_value_specifier: Some(RandomValueSpecifier::HeaderName(MARK_HEADER.into())),
                ..Default::default()
            };
            action.cluster_specifier = Some(ClusterSpecifier::WeightedClusters(choice));
        }
        Route { action: Some(Action::Route(action)), ..route }
    }

    fn action(&self, strip_segments: u32) -> RouteAction {
        let request_mirrors = self.rule.request_mirrors.iter().filter_map(|request_mirror| {
            Some(RequestMirrorPolicy {
                cluster: self.clusters.get(&*request_mirror.destination)?.clone(),
                runtime_fraction: per_million(request_mirror.per_million),
                disable_shadow_host_suffix_append: true,
                ..Default::default()
            })
        });
        RouteAction {
            regex_rewrite: match strip_segments {
                0 => self.rule.rewrite_path.as_ref().map(|change| path_change(change, self.prefix)),
                count => Some(replace(format!("^(?:/[^/]*){{1,{count}}}/?"), "/")),
            },
            timeout: milliseconds(self.rule.timeout_millis),
            retry_policy: retries(self.rule),
            request_mirror_policies: request_mirrors.collect(),
            ..Default::default()
        }
    }
}

/// `route` without its request mirrors, if it has any, for signed-in clients. Request mirrors share their connections.
fn sign_ins_without_request_mirrors(route: &Route) -> Option<Route> {
    let Some(Action::Route(action)) = &route.action else { return None };
    let mut matched = route.r#match.clone().filter(|_| !action.request_mirror_policies.is_empty())?;
    matched.headers.insert(0, is_present(MARK_HEADER));
    let action = Action::Route(RouteAction { request_mirror_policies: Vec::new(), ..action.clone() });
    Some(Route { r#match: Some(matched), action: Some(action), ..route.clone() })
}

pub fn answer(matched: RouteMatch, status: u32) -> Route {
    let action = Action::DirectResponse(DirectResponseAction { status, ..Default::default() });
    Route { r#match: Some(matched), action: Some(action), ..Default::default() }
}

/// `prefix` is the one that matched, with no final `/`. Envoy's own change of a prefix would double or drop slashes.
pub fn path_change(change: &PathChange, prefix: &str) -> RegexMatchAndSubstitute {
    match change.value.trim_end_matches('/') {
        _ if !change.prefix => replace(r"^\C+".into(), &change.value),
        "" => replace(format!("^{}/?", quoted(prefix)), "/"),
        new if prefix.is_empty() => replace("^/".into(), &format!("{new}/")),
        new => replace(format!("^{}", quoted(prefix)), new),
    }
}

fn replace(pattern: String, text: &str) -> RegexMatchAndSubstitute {
    RegexMatchAndSubstitute { pattern: Some(regex(pattern)), substitution: text.replace('\\', r"\\") }
}

/// What a route has unless its rule asks for more: a request that reached no backend is sent again, to another node.
pub fn usual_retries() -> RetryPolicy {
    let backoff = milliseconds(BACKOFF_MILLISECONDS);
    let elsewhere = RetryHostPredicate {
        name: "envoy.retry_host_predicates.previous_hosts".into(),
        config_type: Some(retry_host_predicate::ConfigType::TypedConfig(any(&PreviousHostsPredicate {}))),
    };
    RetryPolicy {
        retry_on: UNSENT.into(),
        num_retries: number(CONNECT_RETRIES),
        retry_back_off: Some(RetryBackOff { base_interval: backoff, max_interval: backoff }),
        retry_host_predicate: vec![elsewhere],
        host_selection_retry_max_attempts: 5,
        ..Default::default()
    }
}

/// A rule's own retries, if any. Envoy has one count for all causes, so the rule's attempts bound failed connects too.
fn retries(rule: &Rule) -> Option<RetryPolicy> {
    let asked = rule.retry.as_ref().filter(|retry| retry.attempts > 0);
    let per_try_timeout = milliseconds(rule.attempt_timeout_millis).filter(|_| rule.attempt_timeout_millis > 0);
    let mut policy = (asked.is_some() || per_try_timeout.is_some()).then(usual_retries)?;
    policy.per_try_timeout = per_try_timeout;
    if let Some(retry) = asked {
        policy.retry_on = format!("{UNSENT},reset,retriable-status-codes");
        policy.num_retries = number(retry.attempts);
        policy.retriable_status_codes.clone_from(&retry.statuses);
        if retry.backoff_millis > 0 {
            // Envoy's wait has no lower bound. This makes the first one right on average.
            let base_interval = milliseconds(retry.backoff_millis.saturating_mul(2));
            policy.retry_back_off = Some(RetryBackOff { base_interval, max_interval: None });
        }
    }
    Some(policy)
}

fn scale_to_prime(weights: &mut [u32]) {
    let total = weights.iter().copied().map(u64::from).sum::<u64>().max(1);
    let (mut sum, mut given) = (0, 0);
    for weight in weights {
        sum += u64::from(*weight);
        let scaled = sum * PRIME / total - given;
        given += scaled;
        *weight = u32::try_from(scaled).unwrap_or(u32::MAX);
    }
}
