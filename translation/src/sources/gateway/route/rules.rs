//! Translates a route's rules. One that cannot be honoured keeps its requests and fails them, since dropping it would
//! hand them to a broader rule that may lack its protection. If it is guarded, they get 403.

use fairlead_proto::text_match::Mode;
use fairlead_proto::{
    FieldMatch, Filter, Match, Persistence, Reason, Retry, Rule, TextMatch, WeightedDestination, filter, names,
    validate,
};
use fairlead_runtime::Key;
use gateway_api::experimental::httproutes::{HttpRouteRules, HttpRouteRulesRetry};
use serde_json::{Value, json};

use super::backends::{BackendRef, Backends, Target};
use super::policies::PolicyFaults;
use super::{RouteKind, backends, filters, matches, persistence, policies};
use crate::annotations::Guard;
use crate::backend;
use crate::backend::{Client, Traffic};
use crate::notice::{Notice, quoted};
use crate::policies::Effects;
use crate::sources::gateway::decode;
use crate::sources::router;

#[derive(Default)]
pub(super) struct Translation {
    /// The rules of an HTTPRoute or a GRPCRoute.
    pub rules: Vec<Rule>,
    /// The backends of any other kind of route: weights, and the Service ports that can be used.
    pub stream: Vec<(u32, Option<(Key, u32)>)>,
    /// What cannot be honoured.
    pub faults: Vec<Notice>,
    /// Whether any rule does what it says.
    pub any_honoured: bool,
    /// Whether a policy asks for the redirect to the route's hostnames from those with or without `www.`.
    pub www_redirect: bool,
}

/// Translates the rules under `guard`, the whole route's. Afterwards `backends` has the stream's guard, if there is
/// one.
/// `effects_of` says what the policies do to the rule with some name.
pub(super) fn translate(
    backends: &mut Backends,
    guard: &Guard,
    upgrades: &[String],
    policy_faults: &mut PolicyFaults,
    mut effects_of: impl FnMut(Option<&str>) -> Effects,
) -> Translation {
    let (kind, route) = (backends.context.kind, backends.context.route);
    let given = route.rules();
    let mut translation = Translation { any_honoured: given.is_empty(), ..Default::default() };
    backends.guard = guard.clone();
    for (index, mut value) in given.into_iter().enumerate() {
        let label = value["name"].as_str().map_or_else(|| format!("spec.rules[{index}]"), quoted);
        let effects = if kind.carries_requests() { effects_of(value["name"].as_str()) } else { Effects::default() };
        if kind.carries_requests() {
            backends.guard = guard.clone().and(&effects.guard);
            policy_faults.add(&label, &effects);
            translation.www_redirect |= effects.www_redirect;
        }
        backends.add_guards_of(&value);
        let mut fault = |what: &str, cause: String| {
            translation
                .faults
                .push(Notice::warning(Reason::UnsupportedValue, format!("Dropped Rule {label}, {what}: {cause}.")));
        };
        // The matches are read first and apart, so that they hold whatever else is wrong.
        let matches = value.as_object_mut().and_then(|fields| fields.remove("matches")).unwrap_or_default();
        // The crate's type has an earlier form of this field.
        let sessions = value.as_object_mut().and_then(|fields| fields.remove("sessionPersistence"));
        let scope = || {
            let rule = value["name"].as_str().map_or_else(|| index.to_string(), |name| format!("name/{name}"));
            names::hashed("rule", &format!("{}/{}/{rule}", kind.name(), backends.context.target.key))
        };
        let sessions = sessions.filter(|given| !given.is_null()).map(|given| persistence::read(&given, scope()));
        let fields = match &route.unknown_field {
            Some(name) => Err(decode::unknown_field(&format!("spec.{name}"))),
            None if sessions.is_some() && !kind.carries_requests() => Err(decode::unknown_field("sessionPersistence")),
            None => decode::exactly::<HttpRouteRules>(&value),
        };
        if !kind.carries_requests() {
            match fields {
                Ok(fields) => {
                    translation.any_honoured = true;
                    translation.stream.extend(stream(&fields.backend_refs.unwrap_or_default(), backends));
                }
                Err(cause) => fault("whose connections are closed", cause),
            }
            continue;
        }
        let matches = matches.as_array().map_or(&[][..], Vec::as_slice);
        let guarded = !backends.guard.is_open() || effects.is_guarded() || may_restrict(&value);
        let (mut kept, mut dropped) = (Vec::new(), Vec::new());
        for (place, one) in matches.iter().enumerate() {
            match read_match(one, place, kind) {
                Ok(one) => kept.push(one),
                Err(cause) => {
                    fault("for one of its matches", cause);
                    dropped.push(outline(one, kind));
                }
            }
        }
        if guarded && !dropped.is_empty() {
            translation.rules.push(Rule { matches: dropped, ..Default::default() }.closed());
        }
        if kept.is_empty() && !matches.is_empty() {
            continue;
        }
        let source_ranges = backends.guard.ranges();
        let failing = Rule { matches: kept, status: failure_status(kind), source_ranges, ..Default::default() };
        match fields.and_then(|fields| complete(failing.clone(), fields, sessions.transpose()?, &effects, backends)) {
            Ok(rule) => {
                translation.any_honoured = true;
                translation.rules.push(Rule { upgrades: upgrades.to_vec(), ..rule });
            }
            Err(cause) if guarded => {
                fault("whose requests get 403", cause);
                translation.rules.push(failing.closed());
            }
            Err(cause) => {
                fault("whose requests fail", cause);
                translation.rules.push(failing);
            }
        }
    }
    if kind == RouteKind::Grpc {
        translation.rules = translation.rules.into_iter().flat_map(for_calls_first).collect();
    }
    translation
}

/// Makes a GRPCRoute's rule for any method take gRPC calls before an HTTPRoute's rule for any path, and other requests
/// only if no other rule does.
fn for_calls_first(mut rule: Rule) -> impl Iterator<Item = Rule> {
    const CONTENT_TYPE: &str = "content-type";
    if rule.matches.is_empty() {
        rule.matches.push(Match::default());
    }
    let is_open = |one: &&mut Match| one.path.is_none() && one.headers.iter().all(|header| header.name != CONTENT_TYPE);
    let mut others = Vec::new();
    for one in rule.matches.iter_mut().filter(is_open) {
        others.push(one.clone());
        // This leaves out gRPC-Web, which is plain HTTP.
        let value = TextMatch { mode: Mode::Regex.into(), value: "(?i)application/grpc|application/grpc[+;].*".into() };
        one.headers.push(FieldMatch { name: CONTENT_TYPE.into(), value: Some(value) });
    }
    let rest = (!others.is_empty()).then(|| Rule { matches: others, fallback: true, ..rule.clone() });
    [rule].into_iter().chain(rest)
}

/// Whether a rule has a filter that keeps clients out, or one that Fairlead lacks and that may be meant to keep clients out.
fn may_restrict(rule: &Value) -> bool {
    const KNOWN: [&str; 6] =
        ["RequestHeaderModifier", "ResponseHeaderModifier", "RequestRedirect", "URLRewrite", "RequestMirror", "CORS"];
    let holders = rule["backendRefs"].as_array().into_iter().flatten().chain([rule]);
    let mut filters = holders.flat_map(|holder| holder["filters"].as_array().into_iter().flatten());
    filters.any(|filter| !KNOWN.contains(&filter["type"].as_str().unwrap_or_default()))
}

/// As much of a match as can be read. It need not be valid, and takes at least the requests that the match was for.
fn outline(value: &Value, kind: RouteKind) -> Match {
    let read = if kind == RouteKind::Grpc { matches::grpc } else { matches::http };
    let path = if kind == RouteKind::Grpc { "method" } else { "path" };
    read(value).or_else(|_| read(&json!({path: value[path]}))).unwrap_or_default()
}

/// The status of a failing rule. A gRPC client must see UNAVAILABLE, which is 503. Zero stands for 500.
fn failure_status(kind: RouteKind) -> u32 {
    if kind == RouteKind::Grpc { 503 } else { 0 }
}

fn stream(references: &[BackendRef], backends: &mut Backends) -> Vec<(u32, Option<(Key, u32)>)> {
    let check = |reference| match backends.check(reference, false) {
        Some(Target::Service(service, port)) => (backends::weight(reference), Some((service, port))),
        _ => (backends::weight(reference), None),
    };
    references.iter().map(check).filter(|(weight, _)| *weight > 0).collect()
}

fn read_match(value: &Value, place: usize, kind: RouteKind) -> Result<Match, String> {
    let one = if kind == RouteKind::Grpc { matches::grpc(value) } else { matches::http(value) }?;
    // Empty matches before it make an error name its place.
    let matches = std::iter::repeat_n(Match::default(), place).chain([one.clone()]).collect();
    validate::rule(&Rule { matches, ..Default::default() }).map(|()| one).map_err(|cause| cause.to_string())
}

fn complete(
    mut rule: Rule,
    fields: HttpRouteRules,
    sessions: Option<Persistence>,
    effects: &Effects,
    backends: &mut Backends,
) -> Result<Rule, String> {
    let traffic = if sessions.is_some() { Traffic::Sessions } else { Traffic::Requests };
    if let Some(sessions) = sessions {
        if !backend::persistence::is_available(backends.context.cx) {
            return Err("sessionPersistence needs the tunnel, so have the hub upgraded".into());
        }
        validate::persistence(&sessions).map_err(|cause| format!("in sessionPersistence, {cause}"))?;
        rule.filters.push(Filter { kind: Some(filter::Kind::Persistence(sessions)) });
    }
    for filter in fields.filters.into_iter().flatten() {
        filters::apply(filter, &mut rule, backends)?;
    }
    let timeouts = fields.timeouts.unwrap_or_default();
    effects.apply_settings(&mut rule);
    rule.timeout_millis = millis(timeouts.request.as_deref())?.unwrap_or(rule.timeout_millis);
    rule.attempt_timeout_millis = millis(timeouts.backend_request.as_deref())?.unwrap_or(rule.attempt_timeout_millis);
    rule.retry = fields.retry.map(retry).transpose()?.or(rule.retry);

    let mut routers = Vec::new();
    for reference in fields.backend_refs.iter().flatten() {
        let mut weighted = filters::weighted(reference, backends::weight(reference), backends)?;
        match backends.check(reference, true) {
            _ if weighted.weight == 0 => continue,
            Some(Target::Router(router)) => {
                routers.push(router::Reference { router, weighted });
                continue;
            }
            Some(Target::Service(service, port)) => {
                weighted.destination =
                    backends.destination(&service, port, &Client::default(), traffic).unwrap_or_default();
            }
            None => {}
        }
        let status = if weighted.destination.is_empty() { rule.status } else { 0 };
        rule.forward_to.push(WeightedDestination { status, ..weighted });
    }
    if !routers.is_empty() {
        let cx = backends.context.cx;
        let resolve = |bound: &router::Bound| backends.destination(bound.service, bound.port, bound.client, traffic);
        if let Err(refusal) = router::expand(cx, &routers, &mut rule, resolve) {
            backends.found.unresolved.push(Notice::warning(refusal.reason, refusal.message));
        }
    }
    if traffic == Traffic::Requests {
        for weighted in rule.forward_to.iter_mut().chain(rule.cases.iter_mut().flat_map(|case| &mut case.forward_to)) {
            weighted.persistence = backends.found.sessions.get(&weighted.destination).cloned();
        }
    }
    backends.found.outages.extend(policies::apply(effects, &mut rule));
    effects.destinations.iter().for_each(|destination| drop(backends.found.add(destination.clone())));
    // Checked alone, a rule that the hub would refuse does not get its neighbours refused.
    validate::rule(&rule).map(|()| rule).map_err(|cause| cause.to_string())
}

fn retry(retry: HttpRouteRulesRetry) -> Result<Retry, String> {
    let number = |number: i64| u32::try_from(number).map_err(|_| format!("its retry cannot have the number {number}"));
    let mut statuses = retry.codes.into_iter().flatten().map(number).collect::<Result<Vec<_>, _>>()?;
    statuses.sort_unstable();
    statuses.dedup();
    Ok(Retry {
        attempts: number(retry.attempts.unwrap_or(1))?,
        statuses,
        backoff_millis: millis(retry.backoff.as_deref())?.unwrap_or_default(),
        ..Default::default()
    })
}

fn millis(text: Option<&str>) -> Result<Option<u32>, String> {
    let Some(text) = text else { return Ok(None) };
    let millis = text.parse::<gateway_api::Duration>().ok().and_then(|duration| duration.as_millis().try_into().ok());
    millis.map(Some).ok_or_else(|| format!("{} must be a duration such as 1m30s, of 49 days at most", json!(text)))
}
