//! A server with a token bucket for each value of the header `key`. It answers 200, or 429 with Retry-After.

use envoy_types::pb::envoy::config::route::v3::RateLimit;
use envoy_types::pb::envoy::config::route::v3::rate_limit::Action;
use envoy_types::pb::envoy::config::route::v3::rate_limit::action::{ActionSpecifier, RequestHeaders};
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::LocalRateLimitDescriptor;
use envoy_types::pb::envoy::extensions::common::ratelimit::v3::rate_limit_descriptor::Entry;
use envoy_types::pb::envoy::extensions::filters::http::local_ratelimit::v3::LocalRateLimit;
use envoy_types::pb::envoy::r#type::v3::TokenBucket;
use fairlead_proto::RateLimiter;

use super::built_in::{STAT_PREFIX, Server};
use crate::render::filters::filter;
use crate::render::routes::action::answer;
use crate::render::routes::condition::any_path;
use crate::render::wire::{any, flag, number, per_million, seconds};

/// The most keys that a limiter remembers. The one that was seen least recently makes room, and starts afresh.
const KEYS: u32 = 2_048;

pub fn server(limiter: &RateLimiter) -> Server {
    const KEY: &str = "key";
    // Envoy refills a bucket smoothly, and not once in each period.
    let token_bucket = Some(TokenBucket {
        max_tokens: limiter.burst,
        tokens_per_fill: number(limiter.requests),
        fill_interval: seconds(limiter.period_seconds),
    });
    let by_key = RequestHeaders { header_name: KEY.into(), descriptor_key: KEY.into(), skip_if_absent: false };
    let actions = vec![Action { action_specifier: Some(ActionSpecifier::RequestHeaders(by_key)) }];
    let any_value = Entry { key: KEY.into(), value: String::new() };
    let limit = LocalRateLimit {
        stat_prefix: STAT_PREFIX.into(),
        token_bucket,
        always_consume_default_token_bucket: flag(false),
        rate_limits: vec![RateLimit { actions, ..Default::default() }],
        descriptors: vec![LocalRateLimitDescriptor { entries: vec![any_value], token_bucket, ..Default::default() }],
        max_dynamic_descriptors: number(KEYS),
        filter_enabled: per_million(1_000_000),
        filter_enforced: per_million(1_000_000),
        enable_retry_after_header: true,
        ..Default::default()
    };
    Server { filters: vec![filter(("limit", any(&limit)), false)], route: answer(any_path(), 200), fetched: None }
}
