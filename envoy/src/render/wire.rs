//! Constructors for the small messages that Envoy's API wraps everything in.

use envoy_types::pb::envoy::config::core::v3::config_source::ConfigSourceSpecifier;
use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::config::core::v3::substitution_format_string::Format;
use envoy_types::pb::envoy::config::core::v3::{
    AggregatedConfigSource, ApiVersion, ConfigSource, DataSource, SubstitutionFormatString,
};
use envoy_types::pb::google::protobuf::{Any, BoolValue, Duration, UInt32Value};

pub fn any<M: prost::Name>(message: &M) -> Any {
    Any { type_url: M::type_url(), value: message.encode_to_vec() }
}

pub fn number(value: u32) -> Option<UInt32Value> {
    Some(UInt32Value { value })
}

pub fn flag(value: bool) -> Option<BoolValue> {
    Some(BoolValue { value })
}

pub fn seconds(seconds: u32) -> Option<Duration> {
    Some(Duration { seconds: seconds.into(), nanos: 0 })
}

pub fn milliseconds(count: u16) -> Option<Duration> {
    Some(Duration { seconds: (count / 1000).into(), nanos: i32::from(count % 1000) * 1_000_000 })
}

/// Text in which Envoy expands `%COMMANDS%`.
pub fn template(text: String) -> SubstitutionFormatString {
    let source = DataSource { specifier: Some(Specifier::InlineString(text)), ..Default::default() };
    SubstitutionFormatString { format: Some(Format::TextFormatSource(source)), ..Default::default() }
}

/// The ADS stream, with no timeout: Envoy keeps the old configuration in use until the new one is complete.
pub fn from_hub() -> Option<ConfigSource> {
    Some(ConfigSource {
        config_source_specifier: Some(ConfigSourceSpecifier::Ads(AggregatedConfigSource {})),
        resource_api_version: ApiVersion::V3.into(),
        initial_fetch_timeout: seconds(0),
        ..Default::default()
    })
}
