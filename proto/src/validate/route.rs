//! Routes: their attachments and destinations, and whether their rules name those.

use std::collections::HashMap;

use prost::Message;

use super::field::{
    PORTS, distinct, each, inside, known, label, optional, origin, present, quoted, source_ranges, storable,
    unless_empty, within,
};
use super::text::{hostname, lower_case_header, precise_hostname, visible};
use super::{Checked, backend, filter, rule};
use crate::destination::HttpVersion;
use crate::filters::FilterRef;
use crate::{
    Attachment, Audience, BackendTls, Destination, DestinationName, Protocol, Route, WeightedDestination, limits,
};

/// Checks a route. What it is attached to, and the Secrets and exports that it names, need not exist.
pub fn route(route: &Route) -> Checked {
    within("its size in bytes", route.encoded_len(), 0..=limits::ROUTE_BYTES)?;
    origin(present("origin", &route.origin)?)?;
    // The schema of the custom resource takes 19 digits.
    within("created", route.created, 0..=i64::MAX.unsigned_abs())?;
    each("attachments", &route.attachments, limits::ATTACHMENTS, attachment)?;
    optional("names", &route.names, super::hub_names)?;

    within("the number of destinations", route.destinations.len(), 0..=limits::DESTINATIONS)?;
    for one in &route.destinations {
        destination(one).map_err(inside(format_args!("destination {}", quoted(&one.name))))?;
    }
    distinct("destinations", route.destinations.iter().map(|one| &one.name))?;

    let by_name: HashMap<_, _> = route.destinations.iter().map(|one| (one.name.as_str(), one)).collect();
    let fits = |name: &str, is_right: fn(&Destination) -> bool| {
        let found = by_name.get(name);
        require!(found.is_some(), "{} must be one of the route's destinations", quoted(name));
        require!(found.is_some_and(|it| is_right(it)), "{} is the wrong kind of destination here", quoted(name));
        Ok(())
    };
    let listed = |name: &str| fits(name, |it| !it.is_built_in());
    let called = |filter: FilterRef| match filter {
        FilterRef::RateLimit(limit) => fits(&limit.destination, |it| it.rate_limiter.is_some()),
        FilterRef::Jwt(jwt) => fits(&jwt.destination, |it| it.token_verifier.is_some()),
        other => other.destination().map_or(Ok(()), |name| listed(name)),
    };
    route.destinations.iter().try_for_each(|one| unless_empty(&one.upgrades_to, listed))?;
    let share = |share: &WeightedDestination| unless_empty(&share.destination, listed);
    each("rules", &route.rules, limits::RULES, |one| {
        rule(one)?;
        one.forward_to.iter().chain(one.cases.iter().flat_map(|case| &case.forward_to)).try_for_each(share)?;
        one.all_filters().try_for_each(called)?;
        one.request_mirrors.iter().try_for_each(|copy| listed(&copy.destination))
    })?;
    stream(&route.stream).and_then(|()| route.streams().try_for_each(share)).map_err(inside("stream"))?;
    source_ranges(route.stream_source_ranges.as_ref()).map_err(inside("streamSourceRanges"))?;

    require!(
        route.table_bytes() <= limits::TABLE_BYTES,
        "its hostnames, matches and cases have too many combinations, which would take over {} MiB: use fewer",
        limits::TABLE_BYTES >> 20
    );
    storable(route)
}

fn attachment(attachment: &Attachment) -> Checked {
    label("loadBalancer", &attachment.load_balancer)?;
    within("port", attachment.port, PORTS)?;
    unless_empty(&attachment.server, hostname)?;
    stream(&attachment.stream).map_err(inside("stream"))?;
    each("hostnames", &attachment.hostnames, limits::HOSTNAMES, |name| hostname(name))
}

fn stream(shares: &[WeightedDestination]) -> Checked {
    rule::shares(shares)?;
    let for_requests = |share: &WeightedDestination| {
        let rewrites = !share.rewrite_host.is_empty() || share.rewrite_path.is_some();
        rewrites || share.request_headers.is_some() || share.response_headers.is_some() || share.persistence.is_some()
    };
    require!(!shares.iter().any(for_requests), "a connection has no headers to change");
    Ok(())
}

/// Checks one destination of a route.
pub fn destination(destination: &Destination) -> Checked {
    visible("name", &destination.name)?;
    let is_whole =
        |name: DestinationName| [name.namespace, name.service, name.port].iter().all(|part| !part.is_empty());
    require!(
        DestinationName::parse(&destination.name).is_some_and(is_whole),
        "name must be NAMESPACE/SERVICE/PORT, with an optional /VARIANT"
    );
    optional("rateLimiter", &destination.rate_limiter, filter::rate_limiter)?;
    optional("tokenVerifier", &destination.token_verifier, filter::token_verifier)?;
    let kinds =
        [destination.rate_limiter.is_some(), destination.token_verifier.is_some(), !destination.backends.is_empty()];
    require!(kinds.iter().filter(|it| **it).count() <= 1, "backends, rateLimiter and tokenVerifier exclude each other");
    backend::backends(&destination.backends, Audience::Public)?;
    destination.upstream.as_ref().map_or(Ok(()), |settings| backend::upstream(settings, Protocol::Tcp))?;
    known::<HttpVersion>("the protocol that it speaks", destination.http_version)?;
    optional("tls", &destination.tls, tls)?;
    optional("retryBudget", &destination.retry_budget, |budget| within("percent", budget.percent, 0..=100))?;
    unless_empty(&destination.hash_header, lower_case_header).map_err(inside("hashHeader"))
}

fn tls(tls: &BackendTls) -> Checked {
    if tls.unverified {
        let checks = !tls.authorities.is_empty() || !tls.dns_names.is_empty() || !tls.uris.is_empty();
        require!(!checks, "unverified excludes authorities and names to check");
        unless_empty(&tls.server_name, precise_hostname)?;
    } else {
        precise_hostname(&tls.server_name)?;
    }
    unless_empty(&tls.authorities, |name| label("authorities", name))?;
    unless_empty(&tls.client_certificate, |name| label("clientCertificate", name))?;
    each("dnsNames", &tls.dns_names, limits::LIST_ENTRIES, |name| hostname(name))?;
    each("uris", &tls.uris, limits::LIST_ENTRIES, |uri| visible("URI", uri))
}
