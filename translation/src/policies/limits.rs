//! The policies that bound requests: their rate, their size, their time and their retries.

use fairlead_api::tenant_cluster::{RateLimitKey, RateLimitPolicy, RetryPolicy, TimeoutPolicy};
use fairlead_proto::{Destination, RateLimit, RateLimiter, Retry, names, validate};

use super::{Effects, Owner, auth, invalid};
use crate::notice::{Notice, quoted};

pub(super) fn rates(owner: &Owner, limits: &[RateLimitPolicy]) -> Result<Effects, Notice> {
    limits.iter().try_fold(Effects::default(), |all, limit| Ok(all.and(&rate(owner, limit)?)))
}

fn rate(owner: &Owner, limit: &RateLimitPolicy) -> Result<Effects, Notice> {
    let header = limit.header.as_deref().unwrap_or_default().to_ascii_lowercase();
    let by = limit.by.unwrap_or(if header.is_empty() { RateLimitKey::Client } else { RateLimitKey::Header });
    if (by == RateLimitKey::Header) == header.is_empty() {
        return Err(invalid("`by: Header` and `header` go together"));
    }
    let period = millis(limit.per.as_deref().unwrap_or("1s")).map_err(invalid)?;
    if !period.is_multiple_of(1_000) {
        return Err(invalid("the period must be whole seconds"));
    }
    let limiter = RateLimiter {
        requests: limit.requests,
        period_seconds: period / 1_000,
        burst: limit.burst.unwrap_or(limit.requests),
    };
    validate::rate_limiter(&limiter).map_err(invalid)?;
    // The buckets last as long as this name, so it holds nothing that another limit or a route's edit could change.
    let route = if by == RateLimitKey::Route { owner.route } else { "" };
    let RateLimiter { requests, period_seconds, burst } = limiter;
    let scope = format!("{} {} {route} {header} {requests} {period_seconds} {burst}", owner.kind, owner.key);
    let name = format!("{}/{}/rate-limit", owner.key.namespace, names::hashed(&owner.key.name, &scope));
    let exempt = auth::networks(limit.exempt.as_deref().unwrap_or_default())?;
    let filter = RateLimit {
        destination: name.clone(),
        by_client: by == RateLimitKey::Client,
        by_header: header,
        exempt: exempt.iter().map(ToString::to_string).collect(),
    };
    let destinations = vec![Destination { name, rate_limiter: Some(limiter), ..Destination::default() }];
    Ok(Effects { destinations, ..Effects::filter(filter) })
}

pub(super) fn body(size: &str) -> Result<Effects, Notice> {
    Ok(Effects { body_bytes: Some(bytes(size).map_err(invalid)?).filter(|bytes| *bytes > 0), ..Effects::default() })
}

/// Reads a size as Kubernetes or nginx writes it. Every unit is a power of 1,024, as in nginx.
pub(crate) fn bytes(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (digits, unit) = lower.split_at(lower.find(|c: char| !c.is_ascii_digit()).unwrap_or(lower.len()));
    let unit = unit.trim_start().trim_end_matches('b').trim_end_matches('i');
    let power = (0..).zip(["", "k", "m", "g"]).find_map(|(power, known)| (known == unit).then_some(power));
    let size = digits.parse::<i64>().ok().zip(power).and_then(|(number, power)| number.checked_mul(1 << (10 * power)));
    size.map(i64::unsigned_abs).ok_or_else(|| format!("{} must be a whole size such as 512k, 8m or 1g", quoted(text)))
}

pub(super) fn timeouts(policy: &TimeoutPolicy) -> Result<Effects, Notice> {
    let read = |text: &Option<String>| text.as_deref().map(millis).transpose().map_err(invalid);
    Ok(Effects {
        timeout_millis: read(&policy.request)?,
        attempt_timeout_millis: read(&policy.backend_request)?,
        idle_timeout_millis: read(&policy.idle)?,
        ..Effects::default()
    })
}

pub(super) fn retry(policy: &RetryPolicy) -> Result<Effects, Notice> {
    let retry = Retry {
        attempts: policy.attempts.unwrap_or(1),
        statuses: policy.codes.clone().unwrap_or_default(),
        backoff_millis: policy.backoff.as_deref().map_or(Ok(0), millis).map_err(invalid)?,
        only_idempotent: policy.non_idempotent != Some(true),
    };
    Ok(Effects { retry: Some(retry), ..Effects::default() })
}

/// Reads a duration. The error is a clause.
pub(crate) fn millis(text: &str) -> Result<u32, String> {
    let millis = humantime::parse_duration(text).ok().and_then(|duration| duration.as_millis().try_into().ok());
    millis.ok_or_else(|| format!("{} must be a duration such as 1m30s, of 49 days at most", quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_has_binary_units_in_any_usual_spelling() {
        for (text, size) in
            [("0", 0), ("17", 17), ("2k", 2 << 10), ("8M", 8 << 20), ("8Mi", 8 << 20), ("5 GB", 5 << 30)]
        {
            assert_eq!(bytes(text), Ok(size), "{text}");
        }
        for text in ["", "m", "1.5m", "-1", "1t", "9999999999999g"] {
            assert!(bytes(text).is_err(), "{text}");
        }
    }
}
