//! The annotations that bound requests: their rate, their size, their time and their retries.

use fairlead_api::tenant_cluster::{Policies, RateLimitKey, RateLimitPolicy, RetryPolicy, TimeoutPolicy};
use fairlead_proto::limits;

use super::reader::{Reader, number};
use crate::annotations::{Parsed, values};
use crate::policies::limits::bytes;

/// What ingress-nginx has for a timeout that is not set.
const USUAL_TIMEOUT_SECONDS: u32 = 60;

/// nginx's limits on silence, in seconds.
pub(super) struct IdleTimeouts {
    pub read: Option<u32>,
    pub send: Option<u32>,
}

/// Sets the policies, except for the idle timeout, which a snippet may still change.
pub(super) fn read(reader: &Reader, policies: &mut Policies) -> IdleTimeouts {
    policies.rate_limits = Some(rates(reader)).filter(|limits| !limits.is_empty());
    policies.max_body_size = reader.setting("proxy-body-size", bytes).map(|size| size.to_string());
    policies.retry = retry(reader);

    let seconds = |name| reader.setting(name, |text| values::seconds(text).ok_or("use seconds, such as 60".into()));
    let idle = IdleTimeouts { read: seconds("proxy-read-timeout"), send: seconds("proxy-send-timeout") };
    let request = seconds("request-timeout").map(duration);
    policies.timeouts = Some(TimeoutPolicy { request, ..TimeoutPolicy::default() });
    idle
}

/// Envoy has one timeout for silence in both directions, which must end no exchange that nginx would have kept.
pub(super) fn idle_timeout(IdleTimeouts { read, send }: IdleTimeouts) -> Option<String> {
    send.map(|send| send.max(read.unwrap_or(USUAL_TIMEOUT_SECONDS))).or(read).map(duration)
}

/// A timeout of months is meant as none, so it is cut to what the model holds.
fn duration(seconds: u32) -> String {
    format!("{}s", seconds.min(u32::MAX / 1_000))
}

fn rates(reader: &Reader) -> Vec<RateLimitPolicy> {
    let multiplier = reader.setting("limit-burst-multiplier", number).filter(|times| *times > 0).unwrap_or(5);
    let networks = |text: &str| {
        let network = |item: &str| values::network(item).map(|network| network.to_string());
        values::items(text).map(network).collect::<Option<Vec<_>>>().ok_or("list networks such as 192.0.2.0/24".into())
    };
    let exempt = reader.setting("limit-allowlist", networks).or_else(|| reader.setting("limit-whitelist", networks));
    let (by, header) = reader.setting("limit-by", key).unwrap_or((RateLimitKey::Client, None));
    let rate = |(name, per): (&str, &str)| {
        let requests = reader.setting(name, number).filter(|requests| *requests > 0)?.min(limits::RATE);
        Some(RateLimitPolicy {
            requests,
            per: Some(per.into()),
            // nginx's burst is what may follow the first request.
            burst: Some(requests.saturating_mul(multiplier).saturating_add(1).min(limits::RATE)),
            by: Some(by),
            header: header.clone(),
            exempt: exempt.clone(),
        })
    };
    [("limit-rps", "1s"), ("limit-rpm", "1m")].into_iter().filter_map(rate).collect()
}

fn key(text: &str) -> Parsed<(RateLimitKey, Option<String>)> {
    match text.to_ascii_lowercase().split_once(':') {
        Some(("header", name)) => Ok((RateLimitKey::Header, Some(values::header_name(name.trim())?))),
        _ if values::keyword(text) == "client" => Ok((RateLimitKey::Client, None)),
        _ if values::keyword(text) == "route" => Ok((RateLimitKey::Route, None)),
        _ => Err("use client, route or header:NAME".into()),
    }
}

fn retry(reader: &Reader) -> Option<RetryPolicy> {
    let (conditions, tries) =
        (reader.setting("proxy-next-upstream", conditions), reader.setting("proxy-next-upstream-tries", number));
    let policy = conditions.unwrap_or_default();
    let attempts = match tries {
        Some(0) => Some(limits::RETRIES),
        Some(tries) => Some((tries - 1).min(limits::RETRIES)),
        // For failed connections alone, Fairlead's usual retries do better than nginx's three tries.
        None => policy.codes.is_some().then_some(2),
    };
    Some(RetryPolicy { attempts: Some(policy.attempts.or(attempts)?), ..policy })
}

fn conditions(text: &str) -> Parsed<RetryPolicy> {
    let mut policy = RetryPolicy::default();
    for word in values::items(&text.to_ascii_lowercase()) {
        match (word, word.strip_prefix("http_").and_then(|code| code.parse().ok())) {
            (_, Some(code @ 400..=599)) => policy.codes.get_or_insert_default().push(code),
            ("off", _) => policy.attempts = Some(0),
            ("non_idempotent", _) => policy.non_idempotent = Some(true),
            ("error" | "timeout" | "invalid_header", _) => {}
            _ => return Err("use off, or some of error, timeout, invalid_header, http_502 and non_idempotent".into()),
        }
    }
    Ok(policy)
}
