//! One rule of a route: what it matches, and what it does.

use super::field::{OPTIONAL_PORTS, distinct, each, inside, known, optional, quoted, unless_empty, within};
use super::filter::{filter, persistence};
use super::text::{
    authority, changed_header, header_value, hostname, lower_case_header, path, precise_hostname, token, upgrade,
};
use super::{Checked, regex};
use crate::filters::FilterRef;
use crate::text_match::Mode;
use crate::{
    Case, FieldMatch, HeaderChanges, Match, PathChange, Redirect, Retry, Rule, TextMatch, WeightedDestination, limits,
};

/// Checks a rule, but not that the destinations which it names exist.
pub fn rule(rule: &Rule) -> Checked {
    each("matches", &rule.matches, limits::MATCHES, one_match)?;
    unless_empty(&rule.hostname, hostname)?;
    shares(&rule.forward_to)?;
    status(rule.status)?;
    each("cases", &rule.cases, limits::CASES, case)?;
    optional("redirect", &rule.redirect, |one| redirect(one, &rule.matches))?;

    optional("requestHeaders", &rule.request_headers, header_changes)?;
    optional("responseHeaders", &rule.response_headers, header_changes)?;
    unless_empty(&rule.rewrite_host, authority).map_err(inside("rewriteHost"))?;
    optional("rewritePath", &rule.rewrite_path, |change| path_change(change, &rule.matches))?;

    each("copies", &rule.request_mirrors, limits::REQUEST_MIRRORS, |copy| {
        within("perMillion", copy.per_million, 0..=1_000_000)?;
        unless_empty(&copy.rewrite_host, authority).map_err(inside("rewriteHost"))
    })?;
    for weighted in rule.forward_to.iter().chain(rule.cases.iter().flat_map(|case| &case.forward_to)) {
        optional("rewritePath", &weighted.rewrite_path, |change| path_change(change, &rule.matches))?;
    }
    optional("retry", &rule.retry, retry)?;
    each("upgrades", &rule.upgrades, limits::UPGRADES, |protocol| upgrade(protocol))?;
    distinct("upgrades", &rule.upgrades)?;
    within("the length of body", rule.body.len(), 0..=limits::VALUE_BYTES)?;
    within("the number of filters", rule.filters.len(), 0..=limits::FILTERS)?;
    let single = rule.all_filters().filter(|filter| !filter.may_repeat());
    distinct("the kinds of filter", single.filter_map(FilterRef::feature))?;
    rule.all_filters().try_for_each(filter)
}

fn one_match(one: &Match) -> Checked {
    one.path.as_ref().map_or(Ok(()), path_match)?;
    unless_empty(&one.method, |method| token("method", method))?;
    each("headers", &one.headers, limits::CONDITIONS, header_match)?;
    each("query", &one.query, limits::CONDITIONS, |parameter| {
        token("parameter name", &parameter.name)?;
        parameter.value.as_ref().map_or(Ok(()), value_match)
    })?;
    let mut values = one.headers.iter().chain(&one.query).filter_map(|field| field.value.as_ref());
    require!(values.all(|value| value.mode() != Mode::Prefix), "a header or parameter cannot be matched by prefix");
    Ok(())
}

fn case(case: &Case) -> Checked {
    case.path.as_ref().map_or(Ok(()), path_match)?;
    each("headers", &case.headers, limits::CONDITIONS, header_match)?;
    shares(&case.forward_to)?;
    status(case.status)?;
    within("stripSegments", case.strip_segments, 0..=limits::STRIPPED_SEGMENTS)
}

fn path_match(condition: &TextMatch) -> Checked {
    text_match(condition, path)
}

fn header_match(condition: &FieldMatch) -> Checked {
    lower_case_header(&condition.name)?;
    condition.value.as_ref().map_or(Ok(()), value_match)
}

fn value_match(condition: &TextMatch) -> Checked {
    text_match(condition, header_value)
}

fn text_match(condition: &TextMatch, plain: fn(&str) -> Checked) -> Checked {
    let value = &condition.value;
    match known("the way to compare", condition.mode)? {
        Mode::Exact => plain(value),
        Mode::Regex => regex(value),
        Mode::Prefix => {
            plain(value)?;
            let whole = value == "/" || !(value.is_empty() || value.ends_with('/'));
            require!(whole, "prefix {} must not be empty or end in '/'", quoted(value));
            Ok(())
        }
    }
}

pub fn shares(shares: &[WeightedDestination]) -> Checked {
    each("shares", shares, limits::WEIGHTED_DESTINATIONS, |share| {
        within("weight", share.weight, 1..=limits::BACKEND_WEIGHT)?;
        let status = share.status;
        require!(matches!(status, 0 | 400 | 500 | 502 | 503), "status must be 400, 500, 502 or 503, not {status}");
        optional("requestHeaders", &share.request_headers, header_changes)?;
        optional("responseHeaders", &share.response_headers, header_changes)?;
        optional("persistence", &share.persistence, persistence)?;
        unless_empty(&share.rewrite_host, authority).map_err(inside("rewriteHost"))
    })
}

fn status(status: u32) -> Checked {
    if status == 0 { Ok(()) } else { within("status", status, 200..=599) }
}

fn header_changes(changes: &HeaderChanges) -> Checked {
    let count = changes.set.len() + changes.add.len() + changes.remove.len();
    within("the number of changes", count, 0..=limits::HEADER_CHANGES)?;
    for name in changes.set.keys().chain(changes.add.keys()).chain(&changes.remove) {
        lower_case_header(name)?;
        changed_header(name)?;
    }
    changes.set.iter().chain(&changes.add).try_for_each(|(name, value)| header_value(value).map_err(inside(name)))
}

fn path_change(change: &PathChange, matches: &[Match]) -> Checked {
    path(&change.value)?;
    let prefixes = matches.iter().filter_map(|one| one.path.as_ref()).all(|path| path.mode() == Mode::Prefix);
    require!(!change.prefix || prefixes, "a prefix can be replaced only if every match of the rule is by prefix");
    Ok(())
}

fn redirect(redirect: &Redirect, matches: &[Match]) -> Checked {
    let status = redirect.status;
    require!(matches!(status, 301..=303 | 307 | 308), "status must be 301, 302, 303, 307 or 308, not {status}");
    let scheme = redirect.scheme.as_str();
    require!(matches!(scheme, "" | "http" | "https"), "scheme must be http or https, not {}", quoted(scheme));
    unless_empty(&redirect.hostname, precise_hostname)?;
    within("port", redirect.port, OPTIONAL_PORTS)?;
    redirect.path.as_ref().map_or(Ok(()), |change| path_change(change, matches))
}

fn retry(retry: &Retry) -> Checked {
    within("attempts", retry.attempts, 0..=limits::RETRIES)?;
    each("statuses", &retry.statuses, limits::LIST_ENTRIES, |status| within("a status", *status, 100..=599))
}
