//! The filters of a rule, and the destinations that Envoy provides for them.

use std::collections::BTreeMap;

use super::field::{
    distinct, each, inside, known, label, networks, optional, quoted, source_ranges, unless_empty, within,
};
use super::text::{changed_header, header_name, header_value, lower_case_header, path, token, visible};
use super::{Checked, regex};
use crate::client_certificate::Mode;
use crate::filters::FilterRef;
use crate::{
    AuthRequest, ClientCertificate, Compression, Cors, ErrorPages, ExternalAuth, HeaderRewrites, Persistence,
    RateLimiter, TokenVerifier, limits, template,
};

/// Checks one filter, but not that the destination which it names exists.
pub fn filter(filter: FilterRef) -> Checked {
    let checked = match filter {
        FilterRef::SourceRanges(ranges) => return source_ranges(Some(ranges)),
        FilterRef::Unknown => return Ok(()),
        FilterRef::Cors(settings) => cors(settings),
        FilterRef::Persistence(settings) => persistence(settings),
        FilterRef::ClientCertificate(settings) => client_certificate(settings),
        FilterRef::RateLimit(limit) => unless_empty(&limit.by_header, read_header).and(networks(&limit.exempt)),
        FilterRef::Jwt(jwt) => unless_empty(&jwt.header, read_header)
            .and(unless_empty(&jwt.cookie, |name| token("cookie name", name)))
            .and(identity_headers(&jwt.identity_headers)),
        FilterRef::BasicAuth(auth) => label("file", &auth.file).and(header_value(&auth.realm).map_err(inside("realm"))),
        FilterRef::AuthRequest(settings) => auth_request(settings),
        FilterRef::ExternalAuth(settings) => external_auth(settings),
        FilterRef::SatisfyAny(any) => networks(&any.exempt),
        // The schema of the custom resource takes 19 digits.
        FilterRef::BodyLimit(limit) => within("bytes", limit.bytes, 1..=i64::MAX.unsigned_abs()),
        FilterRef::Compression(settings) => compression(settings),
        FilterRef::ErrorPages(settings) => error_pages(settings),
        FilterRef::HeaderRewrites(settings) => header_rewrites(settings),
    };
    checked.map_err(inside(filter.name()))
}

fn cors(cors: &Cors) -> Checked {
    each("origins", &cors.origins, limits::LIST_ENTRIES, |origin| visible("origin", origin))?;
    each("methods", &cors.methods, limits::LIST_ENTRIES, |method| token("method", method))?;
    each("headers", &cors.headers, limits::LIST_ENTRIES, |name| header_name(name))?;
    each("exposeHeaders", &cors.expose_headers, limits::LIST_ENTRIES, |name| header_name(name))
}

/// Checks the settings of sessions. None of them can end a cookie or add an attribute to it.
pub fn persistence(persistence: &Persistence) -> Checked {
    let Persistence {
        name,
        in_header,
        cookie_path,
        lifetime_seconds,
        permanent,
        scope,
        cookie_domain,
        same_site,
        secure,
    } = persistence;
    visible("scope", scope)?;
    if *in_header {
        lower_case_header(name).and_then(|()| changed_header(name))?;
        let is_taken = name.starts_with("x-fairlead-")
            || ["cookie", "set-cookie", "connection", "keep-alive", "upgrade", "te"].contains(&name.as_str());
        require!(!is_taken, "the header {name} cannot hold a session, since it has another meaning");
        let has_attributes = [cookie_path, cookie_domain, same_site].iter().any(|text| !text.is_empty());
        require!(!has_attributes && !permanent && !secure, "a session in a header has no cookie's path or lifetime");
        return Ok(());
    }
    token("cookie name", name)?;
    unless_empty(cookie_path, path)?;
    require!(!cookie_path.contains(';'), "the cookie's path {} must have no ';'", quoted(cookie_path));
    unless_empty(cookie_domain, |domain| super::text::precise_hostname(domain.strip_prefix('.').unwrap_or(domain)))?;
    require!(
        ["", "Strict", "Lax", "None"].contains(&same_site.as_str()),
        "the cookie's SameSite must be Strict, Lax or None, not {}",
        quoted(same_site)
    );
    require!(!permanent || *lifetime_seconds > 0, "a permanent cookie needs a lifetime");
    Ok(())
}

fn client_certificate(settings: &ClientCertificate) -> Checked {
    known::<Mode>("the mode", settings.mode)?;
    unless_empty(&settings.authorities, |name| label("authorities", name))?;
    unless_empty(&settings.subject_pattern, regex)?;
    unless_empty(&settings.error_url, url)
}

fn auth_request(settings: &AuthRequest) -> Checked {
    let AuthRequest { method, host, path, headers, sign_in_url, .. } = settings;
    unless_empty(method, |method| token("method", method))?;
    require!(method != "CONNECT", "the method cannot be CONNECT");
    let is_rooted = ["/", "${request_uri}", "${uri}"].iter().any(|start| path.starts_with(start));
    require!(!host.is_empty() && is_rooted, "the URL must have a host, and a path that starts with '/'");
    [host, path].into_iter().try_for_each(|part| url(part))?;
    header_templates(headers)?;
    identity_headers(&settings.identity_headers)?;
    unless_empty(sign_in_url, url)
}

fn external_auth(settings: &ExternalAuth) -> Checked {
    unless_empty(&settings.path_prefix, path)?;
    each("requestHeaders", &settings.request_headers, limits::HEADER_CHANGES, |name| read_header(name))?;
    identity_headers(&settings.identity_headers)?;
    within("bodyBytes", settings.body_bytes, 0..=u16::MAX.into())
}

fn compression(settings: &Compression) -> Checked {
    require!(!settings.encodings.is_empty(), "list at least one of br, gzip and zstd");
    each("encodings", &settings.encodings, limits::LIST_ENTRIES, |name| {
        require!(["br", "gzip", "zstd"].contains(&name.as_str()), "{} must be br, gzip or zstd", quoted(name));
        Ok(())
    })?;
    distinct("encodings", &settings.encodings)?;
    each("contentTypes", &settings.content_types, limits::HEADER_CHANGES, |name| {
        let (kind, subtype) = name.split_once('/').filter(|_| !name.contains('*')).unwrap_or_default();
        require!(
            token("", kind).and(token("", subtype)).is_ok(),
            "{} must be a whole media type, such as text/html",
            quoted(name)
        );
        Ok(())
    })
}

fn error_pages(settings: &ErrorPages) -> Checked {
    require!(!settings.statuses.is_empty(), "list at least one status");
    each("statuses", &settings.statuses, 300, |status| within("a status", *status, 300..=599))?;
    unless_empty(&settings.path, path)?;
    require!(template::variables(&settings.path).all(|name| name == "status"), "the path's only variable is status");
    within("the number of headers", settings.headers.len(), 0..=limits::HEADER_CHANGES)?;
    settings.headers.iter().try_for_each(|(name, value)| written_header(name).and(header_value(value)))
}

fn header_rewrites(settings: &HeaderRewrites) -> Checked {
    header_templates(&settings.request)?;
    header_templates(&settings.response)?;
    let HeaderRewrites { location, cookie_domain, cookie_path, .. } = settings;
    for (field, replacement) in [("location", location), ("cookieDomain", cookie_domain), ("cookiePath", cookie_path)] {
        optional(field, replacement, |replacement| {
            require!(!replacement.from.is_empty(), "the text to replace must not be empty");
            text_template(&replacement.from).and(text_template(&replacement.to))
        })?;
    }
    Ok(())
}

/// Checks the numbers of one bucket.
pub fn rate_limiter(limiter: &RateLimiter) -> Checked {
    within("the number of requests", limiter.requests, 1..=limits::RATE)?;
    within("the period in seconds", limiter.period_seconds, 1..=limits::RATE_PERIOD_SECONDS)?;
    within("the burst", limiter.burst, 1..=limits::RATE)
}

pub fn token_verifier(verifier: &TokenVerifier) -> Checked {
    let text = |what: &str, text: &str| {
        within(&format!("the length of {what}"), text.len(), 1..=limits::REFERENCE_BYTES).and(header_value(text))
    };
    within("the number of issuers", verifier.issuers.len(), 1..=limits::TOKEN_ISSUERS)?;
    each("issuers", &verifier.issuers, limits::TOKEN_ISSUERS, |issuer| {
        text("the issuer", &issuer.name)?;
        label("keySet", &issuer.key_set)?;
        each("audiences", &issuer.audiences, limits::CONDITIONS, |audience| text("an audience", audience))
    })?;
    each("requiredClaims", &verifier.required_claims, limits::CONDITIONS, |claim| {
        text("a claim's name", &claim.name)?;
        each("values", &claim.values, limits::LIST_ENTRIES, |value| text("a value", value))
    })?;
    within("the number of claims as headers", verifier.claim_headers.len(), 0..=limits::CONDITIONS)?;
    verifier.claim_headers.iter().try_for_each(|(name, claim)| written_header(name).and(text("a claim's name", claim)))
}

fn identity_headers(names: &[String]) -> Checked {
    each("identityHeaders", names, limits::HEADER_CHANGES, |name| written_header(name))
}

fn header_templates(templates: &BTreeMap<String, String>) -> Checked {
    within("the number of headers", templates.len(), 0..=limits::HEADER_CHANGES)?;
    templates.iter().try_for_each(|(name, value)| written_header(name).and(text_template(value).map_err(inside(name))))
}

/// Checks the name of a header that a filter reads.
fn read_header(name: &str) -> Checked {
    lower_case_header(name)?;
    require!(!name.starts_with("x-fairlead-"), "the header {name} is Fairlead's own");
    Ok(())
}

/// Checks the name of a header that a filter writes.
fn written_header(name: &str) -> Checked {
    read_header(name).and(changed_header(name))?;
    let is_of_hop = ["connection", "keep-alive", "proxy-connection", "te", "upgrade", "expect"].contains(&name);
    require!(!is_of_hop, "the header {name} cannot be changed, since it belongs to one connection");
    Ok(())
}

fn text_template(text: &str) -> Checked {
    header_value(text)?;
    within("the number of variables", template::variables(text).count(), 0..=limits::TEMPLATE_VARIABLES)?;
    template::variables(text).try_for_each(|name| {
        require!(template::is_variable(name), "the variable {} is unknown", quoted(name));
        Ok(())
    })
}

/// Checks a template for a URL, or for a part of one.
fn url(text: &str) -> Checked {
    require!(
        text.chars().all(|c| c.is_ascii_graphic()),
        "the URL {} must have no space or character outside ASCII: percent-encode them",
        quoted(text)
    );
    text_template(text)
}
