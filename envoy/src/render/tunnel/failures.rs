//! Counts the streams that reach no pod, for the clusters that [take every connect for a success](super::for_cluster).
//!
//! The relay ends such a stream with a trailer. The listener in memory then adds to `envoy_tunnel_connect_fail`, with
//! the labels that the cluster has in its metadata.

use envoy_types::pb::envoy::config::accesslog::v3::AccessLog;
use envoy_types::pb::envoy::config::accesslog::v3::access_log::ConfigType;
use envoy_types::pb::envoy::config::cluster::v3::Cluster;
use envoy_types::pb::envoy::extensions::access_loggers::stats::v3::Config;
use envoy_types::pb::envoy::extensions::access_loggers::stats::v3::config::{Counter, Stat, Tag};
use envoy_types::pb::envoy::extensions::matching::actions::transform_stat::v3::TransformStat;
use envoy_types::pb::envoy::extensions::matching::actions::transform_stat::v3::transform_stat::{DropStat, DropTag};
use envoy_types::pb::envoy::r#type::v3::Scope;
use envoy_types::pb::google::protobuf::{UInt64Value, value};
use envoy_types::pb::xds::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::tunnel::headers;
use prost::Message;

use super::needs_confirmation;
use crate::render::input::ClusterInput;
use crate::render::matcher;
use crate::render::wire::{any, metadata, number, one_field};

const ORIGIN: &str = "fairlead.origin";
const PORT: &str = "fairlead.port";
/// The metadata that a cluster must hand to the listener in memory.
pub const LABELS: [&str; 2] = [ORIGIN, PORT];

/// The most ports of one listener that have a counter. Envoy removes those that have long stood still.
const COUNTERS: u32 = 1_000;
/// The flag of a connection whose attempts have all failed to reach a relay.
const NO_RELAY: &str = "URX";

/// Encodes the `cluster` of `input`, with its labels if it needs them. Those are added one at a time to fix their order.
pub fn labelled(input: &ClusterInput, cluster: &Cluster) -> Vec<u8> {
    let mut encoded = cluster.encode_to_vec();
    let parts: Vec<&str> = cluster.alt_stat_name.split('/').collect();
    if let [_tenant, origin @ .., number, protocol] = &parts[..]
        && input.has_pods()
        && !needs_confirmation(input)
    {
        for (key, text) in [(ORIGIN, origin.join("/")), (PORT, format!("{number}/{protocol}"))] {
            let metadata = Some(metadata(key, one_field("value", value::Kind::StringValue(text))));
            encoded.extend(Cluster { metadata, ..Default::default() }.encode_to_vec());
        }
    }
    encoded
}

/// The access log that counts. Envoy's filters cannot see a trailer, so a tag that is always dropped decides.
pub fn counter(tenant: &str) -> AccessLog {
    let skip = || matcher::action(&TransformStat { drop_stat: Some(DropStat {}), ..Default::default() });
    let count = matcher::action(&TransformStat { drop_tag: Some(DropTag {}), ..Default::default() });
    let tag = |name: &str, value_format| Tag { name: name.into(), value_format, rules: None };
    let label = |name, key: &str| tag(name, format!("%DYNAMIC_METADATA({key}:value)%"));
    let ending = "%RESPONSE_FLAGS%%FILTER_STATE(envoy.tcp_proxy.propagate_response_trailers:TYPED)%";
    let failures = [NO_RELAY, headers::FAILURE].map(|sign| MatchPattern::Contains(sign.into()));
    let tags = vec![
        Tag { rules: Some(matcher::by_tag(failures, &count, Some(skip()))), ..tag("ending", ending.into()) },
        tag("tenant", tenant.into()),
        Tag {
            rules: Some(matcher::by_tag([MatchPattern::Exact(String::new())], &skip(), None)),
            ..label("origin", ORIGIN)
        },
        label("port", PORT),
    ];
    let counter = Counter {
        stat: Some(Stat { name: "connect_fail".into(), tags }),
        value_fixed: Some(UInt64Value { value: 1 }),
        ..Default::default()
    };
    let scope =
        Scope { prefix: "tunnel".into(), max_counters: number(COUNTERS), enable_eviction: true, ..Default::default() };
    let config = Config { stats_scope: Some(scope), counters: vec![counter], ..Default::default() };
    AccessLog {
        name: "envoy.access_loggers.stats".into(),
        filter: None,
        config_type: Some(ConfigType::TypedConfig(any(&config))),
    }
}
