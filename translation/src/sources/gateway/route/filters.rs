//! Translates filters. Each error is a clause that says what cannot be honoured.

use std::collections::BTreeMap;

use fairlead_proto::{
    Cors, ExternalAuth, HeaderChanges, PathChange, Redirect, RequestMirror, Rule, WeightedDestination,
};
use gateway_api::experimental::httproutes::{
    HttpRouteRulesFilters as Filter, HttpRouteRulesFiltersCors, HttpRouteRulesFiltersExternalAuth,
    HttpRouteRulesFiltersRequestHeaderModifier, HttpRouteRulesFiltersRequestMirror,
    HttpRouteRulesFiltersRequestRedirect, HttpRouteRulesFiltersType as Type, HttpRouteRulesFiltersUrlRewritePath,
};
use serde::Serialize;
use serde_json::json;

use super::backends::{BackendRef, Backends, Target};
use super::matches;
use crate::backend::{Client, Traffic};
use crate::sources::gateway::decode::recast;

const MILLION: u32 = 1_000_000;
const ONLY_ON_RULES: &str =
    "a backendRef's filters can change only headers, the hostname and the path, so move the others to the rule";

/// Applies a rule's own filter.
pub(super) fn apply(filter: Filter, rule: &mut Rule, backends: &mut Backends) -> Result<(), String> {
    let name = json!(filter.r#type).as_str().unwrap_or_default().to_owned();
    let incomplete = || format!("its {name} filter has no settings");
    match filter.r#type {
        Type::RequestHeaderModifier => {
            let mut changes = headers(&filter.request_header_modifier.ok_or_else(incomplete)?)?;
            // Envoy changes Host only by a rewrite.
            rule.rewrite_host = changes.set.remove("host").unwrap_or(std::mem::take(&mut rule.rewrite_host));
            rule.request_headers = Some(changes);
        }
        Type::ResponseHeaderModifier => {
            rule.response_headers = Some(headers(&filter.response_header_modifier.ok_or_else(incomplete)?)?);
        }
        Type::RequestRedirect => rule.redirect = Some(redirect(filter.request_redirect.ok_or_else(incomplete)?)?),
        Type::UrlRewrite => {
            let rewrite = filter.url_rewrite.ok_or_else(incomplete)?;
            rule.rewrite_host = rewrite.hostname.unwrap_or(std::mem::take(&mut rule.rewrite_host));
            rule.rewrite_path = rewrite.path.map(path);
        }
        Type::RequestMirror => {
            rule.request_mirrors.extend(request_mirror(filter.request_mirror.ok_or_else(incomplete)?, backends)?)
        }
        Type::Cors => rule.cors = Some(cors(filter.cors.ok_or_else(incomplete)?)),
        Type::ExternalAuth => {
            rule.filters.push(external_auth(filter.external_auth.ok_or_else(incomplete)?, backends)?.into())
        }
        Type::ExtensionRef => {
            return Err("Fairlead has no ExtensionRef filter, so target the rule with a RoutePolicy".into());
        }
    }
    Ok(())
}

/// One weighted backend, with its own filters and no destination yet.
pub(super) fn weighted(
    reference: &BackendRef,
    weight: u32,
    backends: &mut Backends,
) -> Result<WeightedDestination, String> {
    let mut rule = Rule::default();
    for filter in reference.filters.iter().flatten() {
        apply(recast(filter)?, &mut rule, backends)?;
    }
    // Every field is named, so that one which a new filter sets cannot be dropped here unnoticed.
    #[rustfmt::skip]
    let Rule {
        request_headers, response_headers, rewrite_host, rewrite_path,
        redirect: None, cors: None, source_ranges: None, request_mirrors, filters,
        matches: _, fallback: _, hostname: _, single_label: _, forward_to: _, cases: _, status: _,
        timeout_millis: _, attempt_timeout_millis: _, retry: _, require_tls: _, guard_string_prefix: _, upgrades: _,
        idle_timeout_millis: _, body: _, rule_set: _,
    } = rule else { return Err(ONLY_ON_RULES.into()) };
    if !request_mirrors.is_empty() || !filters.is_empty() {
        return Err(ONLY_ON_RULES.into());
    }
    Ok(WeightedDestination {
        weight,
        request_headers,
        response_headers,
        rewrite_host,
        rewrite_path,
        ..Default::default()
    })
}

fn headers(modifier: &impl Serialize) -> Result<HeaderChanges, String> {
    let HttpRouteRulesFiltersRequestHeaderModifier { add, remove, set } = recast(modifier)?;
    // Of several entries for one name, the API has the first count.
    let by_name = |pairs: Vec<(String, String)>| -> BTreeMap<_, _> {
        pairs.into_iter().rev().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect()
    };
    let mut remove: Vec<_> = remove.iter().flatten().map(|name| name.to_ascii_lowercase()).collect();
    remove.sort();
    remove.dedup();
    Ok(HeaderChanges {
        set: by_name(set.into_iter().flatten().map(|one| (one.name, one.value)).collect()),
        add: by_name(add.into_iter().flatten().map(|one| (one.name, one.value)).collect()),
        remove,
    })
}

fn path(change: HttpRouteRulesFiltersUrlRewritePath) -> PathChange {
    let rooted = |path: String| if path.starts_with('/') { path } else { format!("/{path}") };
    match change.replace_prefix_match {
        Some(prefix) => PathChange { value: matches::prefix(&rooted(prefix)), prefix: true },
        None => PathChange { value: rooted(change.replace_full_path.unwrap_or_default()), prefix: false },
    }
}

fn redirect(redirect: HttpRouteRulesFiltersRequestRedirect) -> Result<Redirect, String> {
    Ok(Redirect {
        status: redirect.status_code.map_or(302, |code| code.try_into().unwrap_or_default()),
        scheme: json!(redirect.scheme).as_str().unwrap_or_default().into(),
        hostname: redirect.hostname.unwrap_or_default(),
        port: redirect.port.unwrap_or_default().unsigned_abs(),
        path: redirect.path.as_ref().map(recast).transpose()?.map(path),
        drop_query: false,
    })
}

/// Reads a request mirror. If its backend cannot be resolved it is left out, as the API asks, and requests are served.
fn request_mirror(
    mirror: HttpRouteRulesFiltersRequestMirror,
    backends: &mut Backends,
) -> Result<Option<RequestMirror>, String> {
    let (part, whole) = match (mirror.percent, mirror.fraction) {
        (Some(percent), _) => (percent, 100),
        (None, Some(fraction)) => (fraction.numerator, fraction.denominator.unwrap_or(100)),
        (None, None) => (1, 1),
    };
    let exact = (u64::from(part.unsigned_abs()) * u64::from(MILLION)).div_ceil(whole.unsigned_abs().max(1).into());
    let per_million = u32::try_from(exact).unwrap_or(MILLION).min(MILLION);
    Ok(match backends.check(&recast(&mirror.backend_ref)?, false) {
        Some(Target::Service(service, port)) if per_million > 0 => backends
            .destination(&service, port, &Client::default(), Traffic::Copies)
            .map(|destination| RequestMirror { destination, per_million, ..Default::default() }),
        _ => None,
    })
}

fn external_auth(filter: HttpRouteRulesFiltersExternalAuth, backends: &mut Backends) -> Result<ExternalAuth, String> {
    const UNREACHED: &str = "its auth server cannot be used, as the condition ResolvedRefs says";
    let grpc = json!(filter.protocol) == "GRPC";
    let Some(Target::Service(service, port)) = backends.check(&recast(&filter.backend_ref)?, false) else {
        return Err(UNREACHED.into());
    };
    let lower =
        |names: Option<Vec<String>>| names.into_iter().flatten().map(|name| name.to_ascii_lowercase()).collect();
    let (http, of_grpc) = (filter.http.filter(|_| !grpc).unwrap_or_default(), filter.grpc.unwrap_or_default());
    Ok(ExternalAuth {
        destination: backends.auth_destination(&service, port, grpc).ok_or(UNREACHED)?,
        grpc,
        path_prefix: http
            .path
            .filter(|path| !path.is_empty())
            .map(|path| format!("/{}", path.trim_start_matches('/')))
            .unwrap_or_default(),
        request_headers: lower(if grpc { of_grpc.allowed_headers } else { http.allowed_headers }),
        identity_headers: lower(http.allowed_response_headers),
        body_bytes: filter
            .forward_body
            .and_then(|body| body.max_size)
            .unwrap_or_default()
            .try_into()
            .unwrap_or(u32::MAX),
    })
}

fn cors(cors: HttpRouteRulesFiltersCors) -> Cors {
    Cors {
        origins: cors.allow_origins.unwrap_or_default(),
        methods: cors.allow_methods.unwrap_or_default(),
        headers: cors.allow_headers.unwrap_or_default(),
        expose_headers: cors.expose_headers.unwrap_or_default(),
        credentials: cors.allow_credentials.unwrap_or_default(),
        max_age_seconds: cors.max_age.unwrap_or(5).unsigned_abs(),
        single_label: false,
    }
}
