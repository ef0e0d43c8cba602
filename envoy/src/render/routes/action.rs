//! Sending requests on: weighted destinations, rewrites, request mirrors, timeouts and retries.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::config::route::v3::retry_policy::{RetryBackOff, RetryHostPredicate, retry_host_predicate};
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::route_action::{
    ClusterSpecifier, HostRewriteSpecifier, RequestMirrorPolicy, UpgradeConfig,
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
use crate::render::filters::{further_upgrades, persistence};
use crate::render::wire::{any, inline, milliseconds, number, per_million, quoted, regex};
use crate::resolved::Sessions;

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

/// A weighted destination, and its cluster.
type Served<'a> = (&'a WeightedDestination, &'a String);

/// One match of a rule.
pub(super) struct Forwarding<'a> {
    pub rule: &'a Rule,
    pub clusters: &'a Clusters<'a>,
    pub sessions: Option<Sessions<'a>>,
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
        let (mut served, mut refused) = (BTreeMap::<_, Vec<Served>>::new(), BTreeMap::<u32, u64>::new());
        for weighted in destinations {
            let path = weighted.rewrite_path.as_ref().map(|change| (&change.value, change.prefix));
            match self.clusters.by_name.get(&*weighted.destination) {
                Some(cluster) => served.entry(path).or_default().push((weighted, cluster)),
                None => *refused.entry(or_500(weighted.status)).or_default() += u64::from(weighted.weight),
            }
        }
        if destinations.is_empty() {
            refused.insert(or_500(status), 1);
        }
        // A weighted cluster can neither answer with a status nor change the path, so each of those takes a route.
        let total = destinations.iter().map(|weighted| u64::from(weighted.weight)).sum::<u64>().max(1);
        let (mut routes, mut taken) = (self.for_sessions(condition, destinations, strip_segments), 0);
        let mut take = |weight: u64| {
            taken += weight;
            let fraction = u32::try_from(taken * MILLION / total).ok().filter(|_| taken < total).and_then(per_million);
            RouteMatch { runtime_fraction: fraction, ..condition.to_match() }
        };
        for (&status, &weight) in &refused {
            let body = Some(&self.rule.body).filter(|body| !body.is_empty() && status == self.rule.status).map(inline);
            let action = Some(Action::DirectResponse(DirectResponseAction { status, body, ..Default::default() }));
            routes.push(Changes::of(self.rule, None).on_route(Route { action, ..answer(take(weight), status) }));
        }
        let after_fraction = !refused.is_empty() || served.len() > 1;
        for group in served.values() {
            let matched = take(group.iter().map(|(weighted, _)| u64::from(weighted.weight)).sum());
            routes.extend(self.to_group(matched, group, destinations, after_fraction, strip_segments));
        }
        routes
    }

    /// The routes that keep sessions on their destinations, if the weights could choose another.
    fn for_sessions(&self, condition: &Condition, all: &[WeightedDestination], strip_segments: u32) -> Vec<Route> {
        let pinned = |weighted| {
            let (session, mut matched) = (self.sessions?.of(weighted, all)?, condition.to_match());
            matched.headers.splice(..0, session.conditions());
            let group = [(weighted, self.clusters.by_name.get(&*weighted.destination)?)];
            Some(self.to_group(matched, &group, all, false, strip_segments))
        };
        let mut routes: Vec<_> = all.iter().filter(|_| all.len() > 1).filter_map(pinned).flatten().collect();
        routes.iter_mut().for_each(|route| route.response_headers_to_add.push(persistence::flags()));
        routes
    }

    /// The routes for the requests that `group` gets, which is a part of `all`.
    fn to_group(
        &self,
        matched: RouteMatch,
        group: &[Served],
        all: &[WeightedDestination],
        after_fraction: bool,
        strip_segments: u32,
    ) -> Vec<Route> {
        let forward = |matched, group: &[Served]| self.forward(matched, group, all, after_fraction, strip_segments);
        let mut routes = Vec::new();
        if let Some(upgrading) = self.for_upgrades(group) {
            let mut matched = matched.clone();
            matched.headers.insert(0, is_present("upgrade"));
            routes.push(without_request_mirrors(forward(matched, &upgrading)));
        }
        let route = forward(matched, group);
        routes.extend(sign_ins_without_request_mirrors(&route));
        routes.push(route);
        routes
    }

    /// The clusters for the requests that ask for an upgrade, if any differs from those of `served`.
    fn for_upgrades<'s>(&'s self, served: &[Served<'s>]) -> Option<Vec<Served<'s>>> {
        let other = |weighted: &WeightedDestination| self.clusters.for_upgrades.get(&*weighted.destination);
        let all = served.iter().map(|(weighted, cluster)| (*weighted, other(weighted).unwrap_or(cluster)));
        served.iter().any(|(weighted, _)| other(weighted).is_some()).then(|| all.collect())
    }

    /// The route to `served`, which all change the path in the same way.
    fn forward(
        &self,
        matched: RouteMatch,
        served: &[Served],
        all: &[WeightedDestination],
        after_fraction: bool,
        strip_segments: u32,
    ) -> Route {
        let own_path = served.first().and_then(|(weighted, _)| weighted.rewrite_path.as_ref());
        let mut action = self.action(own_path.or(self.rule.rewrite_path.as_ref()), strip_segments);
        let mut route =
            Route { r#match: Some(matched), metadata: further_upgrades(&self.rule.upgrades), ..Default::default() };
        let host = |weighted: &WeightedDestination| {
            [&weighted.rewrite_host, &self.rule.rewrite_host].into_iter().find(|host| !host.is_empty()).cloned()
        };
        let session = |weighted| self.sessions.map(|it| persistence::script_settings(it.of(weighted, all).as_ref()));
        if let [(weighted, cluster)] = served {
            route.typed_per_filter_config.extend(session(*weighted));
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
                    typed_per_filter_config: session(*weighted).into_iter().collect(),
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

    fn action(&self, path: Option<&PathChange>, strip_segments: u32) -> RouteAction {
        let request_mirrors = self.rule.request_mirrors.iter().filter_map(|request_mirror| {
            Some(RequestMirrorPolicy {
                cluster: self.clusters.by_name.get(&*request_mirror.destination)?.clone(),
                runtime_fraction: per_million(request_mirror.per_million),
                disable_shadow_host_suffix_append: true,
                host_rewrite_literal: request_mirror.rewrite_host.clone(),
                ..Default::default()
            })
        });
        RouteAction {
            regex_rewrite: match strip_segments {
                0 => path.map(|change| path_change(change, self.prefix)),
                count => Some(replace(format!("^(?:/+[^/]*){{1,{count}}}/?"), "/")),
            },
            timeout: milliseconds(timeout_millis(self.rule)),
            idle_timeout: milliseconds(self.rule.idle_timeout_millis).filter(|_| self.rule.idle_timeout_millis > 0),
            upgrade_configs: upgrades(&self.rule.upgrades),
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
    Some(without_request_mirrors(Route { r#match: Some(matched), ..route.clone() }))
}

fn without_request_mirrors(mut route: Route) -> Route {
    if let Some(Action::Route(action)) = &mut route.action {
        action.request_mirror_policies.clear();
    }
    route
}

/// What lets a route's requests upgrade to `protocols`.
pub fn upgrades<'a>(protocols: impl IntoIterator<Item = &'a String>) -> Vec<UpgradeConfig> {
    protocols.into_iter().map(|name| UpgradeConfig { upgrade_type: name.clone(), ..Default::default() }).collect()
}

pub fn answer(matched: RouteMatch, status: u32) -> Route {
    let action = Action::DirectResponse(DirectResponseAction { status, ..Default::default() });
    Route { r#match: Some(matched), action: Some(action), ..Default::default() }
}

/// `prefix` is the one that matched, with no final `/`. Envoy's own change of a prefix would double or drop slashes.
pub fn path_change(change: &PathChange, prefix: &str) -> RegexMatchAndSubstitute {
    // The path is the one that was sent, so it may have several slashes where the prefix has one.
    let sent = quoted(prefix).replace('/', "/+");
    match change.value.trim_end_matches('/') {
        _ if !change.prefix => replace(r"^\C+".into(), &change.value),
        "" => replace(format!("^{sent}/?"), "/"),
        new if prefix.is_empty() => replace("^/".into(), &format!("{new}/")),
        new => replace(format!("^{sent}"), new),
    }
}

fn replace(pattern: String, text: &str) -> RegexMatchAndSubstitute {
    RegexMatchAndSubstitute { pattern: Some(regex(pattern)), substitution: text.replace('\\', r"\\") }
}

/// What a route has unless its rule asks for more: a request that reached no backend is sent again, to another node.
/// `filters/repeatable.lua` adds resets and listed statuses, for the requests that are safe to repeat.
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

/// The time for the whole exchange. Envoy takes an attempt that times out for a reset, and would repeat it. So where a
/// rule asks for no retries, the time for its one attempt is the time for all.
fn timeout_millis(rule: &Rule) -> u32 {
    let of_attempt = if rule.retry.is_none() { rule.attempt_timeout_millis } else { 0 };
    [rule.timeout_millis, of_attempt].into_iter().filter(|millis| *millis > 0).min().unwrap_or(0)
}

/// A rule's own retries, if any. Envoy has one count for all causes, so the rule's attempts bound failed connects too.
fn retries(rule: &Rule) -> Option<RetryPolicy> {
    let retry = rule.retry.as_ref()?;
    let mut policy = RetryPolicy {
        retry_on: if retry.only_idempotent { UNSENT.into() } else { format!("{UNSENT},retriable-status-codes") },
        num_retries: number(retry.attempts),
        retriable_status_codes: retry.statuses.clone(),
        per_try_timeout: milliseconds(rule.attempt_timeout_millis).filter(|_| rule.attempt_timeout_millis > 0),
        ..usual_retries()
    };
    if retry.backoff_millis > 0 {
        // Envoy's wait has no lower bound. This makes the first one right on average.
        let base_interval = milliseconds(retry.backoff_millis.saturating_mul(2));
        policy.retry_back_off = Some(RetryBackOff { base_interval, max_interval: None });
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
