//! Translates the matches of HTTPRoutes and GRPCRoutes. Each error is a clause that says what cannot be read.

use fairlead_proto::text_match::Mode;
use fairlead_proto::{FieldMatch, Match, TextMatch};
use gateway_api::experimental::grpcroutes::{
    GrpcRouteRulesMatches, GrpcRouteRulesMatchesHeadersType, GrpcRouteRulesMatchesMethod,
    GrpcRouteRulesMatchesMethodType,
};
use gateway_api::experimental::httproutes::{
    HttpRouteRulesMatches, HttpRouteRulesMatchesHeadersType, HttpRouteRulesMatchesPath, HttpRouteRulesMatchesPathType,
    HttpRouteRulesMatchesQueryParamsType,
};
use serde_json::{Value, json};

use crate::sources::gateway::decode;

pub(super) fn http(value: &Value) -> Result<Match, String> {
    let HttpRouteRulesMatches { headers, method, path, query_params } = decode::exactly(value)?;
    let headers = headers.into_iter().flatten().map(|one| {
        let regex = one.r#type == Some(HttpRouteRulesMatchesHeadersType::RegularExpression);
        (one.name.to_ascii_lowercase(), regex, one.value)
    });
    let query = query_params
        .into_iter()
        .flatten()
        .map(|one| (one.name, one.r#type == Some(HttpRouteRulesMatchesQueryParamsType::RegularExpression), one.value));
    Ok(Match {
        path: path.map(http_path),
        method: json!(method).as_str().unwrap_or_default().into(),
        headers: fields(headers),
        query: fields(query),
    })
}

pub(super) fn grpc(value: &Value) -> Result<Match, String> {
    let GrpcRouteRulesMatches { headers, method } = decode::exactly(value)?;
    let headers = headers.into_iter().flatten().map(|one| {
        let regex = one.r#type == Some(GrpcRouteRulesMatchesHeadersType::RegularExpression);
        (one.name.to_ascii_lowercase(), regex, one.value)
    });
    Ok(Match { path: method.map(grpc_path), headers: fields(headers), ..Default::default() })
}

/// `path` as the model wants a prefix: with no `/` at its end, unless that is all.
pub(super) fn prefix(path: &str) -> String {
    Some(path.trim_end_matches('/')).filter(|rest| !rest.is_empty()).unwrap_or("/").to_owned()
}

fn text(mode: Mode, value: String) -> TextMatch {
    TextMatch { mode: mode.into(), value }
}

fn http_path(path: HttpRouteRulesMatchesPath) -> TextMatch {
    let value = path.value.unwrap_or_else(|| "/".into());
    match path.r#type {
        Some(HttpRouteRulesMatchesPathType::Exact) => text(Mode::Exact, value),
        Some(HttpRouteRulesMatchesPathType::RegularExpression) => text(Mode::Regex, value),
        Some(HttpRouteRulesMatchesPathType::PathPrefix) | None => text(Mode::Prefix, prefix(&value)),
    }
}

fn grpc_path(GrpcRouteRulesMatchesMethod { method, service, r#type }: GrpcRouteRulesMatchesMethod) -> TextMatch {
    let (service, method) = (service.filter(|name| !name.is_empty()), method.filter(|name| !name.is_empty()));
    // A fully qualified name may be written with a leading dot, which is never sent.
    let plain = |service: String| service.trim_start_matches('.').to_owned();
    match (r#type == Some(GrpcRouteRulesMatchesMethodType::RegularExpression), service, method) {
        (false, Some(service), Some(method)) => text(Mode::Exact, format!("/{}/{method}", plain(service))),
        (false, Some(service), None) => text(Mode::Prefix, format!("/{}", plain(service))),
        // The API allows only letters, digits and `_` in an exact method, so it is a pattern for itself.
        (_, service, method) => text(Mode::Regex, format!("/{}/{}", segment(service), segment(method))),
    }
}

/// A pattern for a part of the path. Anchors would keep it from matching there, and it matches the whole part anyway.
fn segment(pattern: Option<String>) -> String {
    let Some(pattern) = pattern else { return "[^/]+".into() };
    let pattern = pattern.strip_prefix('^').unwrap_or(&pattern);
    format!("(?:{})", pattern.strip_suffix('$').filter(|rest| !rest.ends_with('\\')).unwrap_or(pattern))
}

/// The conditions on headers or on the query. Of several on one name, the API has the first count.
fn fields(given: impl Iterator<Item = (String, bool, String)>) -> Vec<FieldMatch> {
    let mut fields = Vec::<FieldMatch>::new();
    for (name, regex, value) in given {
        if fields.iter().all(|earlier| earlier.name != name) {
            fields.push(FieldMatch { name, value: Some(text(if regex { Mode::Regex } else { Mode::Exact }, value)) });
        }
    }
    fields
}
