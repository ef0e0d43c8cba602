//! Redirects.

use envoy_types::pb::envoy::config::route::v3::redirect_action::{
    PathRewriteSpecifier, RedirectResponseCode, SchemeRewriteSpecifier,
};
use envoy_types::pb::envoy::config::route::v3::route::Action;
use envoy_types::pb::envoy::config::route::v3::{HeaderMatcher, RedirectAction, Route};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::{Redirect, Rule};

use super::Place;
use super::action::path_change;
use super::condition::{Condition, header};
use super::headers::Changes;
use crate::render::wire::text;

pub fn routes(redirect: &Redirect, rule: &Rule, condition: &Condition, place: Place) -> Vec<Route> {
    let usual = |tls| if tls { 443 } else { 80 };
    let tls = if redirect.scheme.is_empty() { place.tls } else { redirect.scheme == "https" };
    let port = match redirect.port {
        0 if redirect.scheme.is_empty() => place.port,
        0 => usual(tls),
        port => port,
    };
    let status = match redirect.status {
        301 => RedirectResponseCode::MovedPermanently,
        303 => RedirectResponseCode::SeeOther,
        307 => RedirectResponseCode::TemporaryRedirect,
        308 => RedirectResponseCode::PermanentRedirect,
        _ => RedirectResponseCode::Found,
    };
    let route = |port_redirect, only: Vec<HeaderMatcher>| {
        let action = RedirectAction {
            response_code: status.into(),
            scheme_rewrite_specifier: Some(SchemeRewriteSpecifier::SchemeRedirect(
                if tls { "https" } else { "http" }.into(),
            )),
            host_redirect: redirect.hostname.clone(),
            port_redirect,
            path_rewrite_specifier: redirect
                .path
                .as_ref()
                .map(|change| PathRewriteSpecifier::RegexRewrite(path_change(change, condition.prefix()))),
            strip_query: redirect.drop_query,
        };
        let mut matched = condition.to_match();
        matched.headers.extend(only);
        let route = Route { r#match: Some(matched), action: Some(Action::Redirect(action)), ..Default::default() };
        Changes::of(rule, None).on_route(route)
    };
    if port != usual(tls) {
        return vec![route(port, Vec::new())];
    }
    if !redirect.hostname.is_empty() {
        return vec![route(0, Vec::new())];
    }
    // Envoy drops a Host's port only if it is the usual one of the old scheme. Any other must be replaced.
    let mut has_port = vec![header(":authority", text(MatchPattern::Contains(":".into())))];
    if tls != place.tls {
        let dropped = header(":authority", text(MatchPattern::Suffix(format!(":{}", usual(place.tls)))));
        has_port.push(HeaderMatcher { invert_match: true, ..dropped });
    }
    vec![route(port, has_port), route(0, Vec::new())]
}
