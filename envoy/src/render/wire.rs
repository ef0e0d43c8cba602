//! Constructors for the small messages that Envoy's API wraps everything in.

use envoy_types::pb::envoy::config::core::v3::config_source::ConfigSourceSpecifier;
use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::config::core::v3::substitution_format_string::Format;
use envoy_types::pb::envoy::config::core::v3::{
    AggregatedConfigSource, ApiVersion, CidrRange, ConfigSource, DataSource, Metadata, RuntimeFractionalPercent,
    SubstitutionFormatString,
};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::matcher::v3::{RegexMatcher, StringMatcher};
use envoy_types::pb::envoy::r#type::v3::FractionalPercent;
use envoy_types::pb::envoy::r#type::v3::fractional_percent::DenominatorType;
use envoy_types::pb::google::protobuf::{Any, BoolValue, Duration, Struct, UInt32Value, Value, value};
use ipnet::IpNet;
use prost::encoding::{WireType, encode_key, encode_varint};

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

pub fn milliseconds(count: u32) -> Option<Duration> {
    Some(Duration { seconds: (count / 1000).into(), nanos: (count % 1000 * 1_000_000).cast_signed() })
}

pub fn per_million(numerator: u32) -> Option<RuntimeFractionalPercent> {
    let fraction = FractionalPercent { numerator, denominator: DenominatorType::Million.into() };
    Some(RuntimeFractionalPercent { default_value: Some(fraction), ..Default::default() })
}

pub fn one_field(key: impl Into<String>, value: value::Kind) -> Struct {
    Struct { fields: [(key.into(), Value { kind: Some(value) })].into() }
}

pub fn metadata(filter: &str, fields: Struct) -> Metadata {
    Metadata { filter_metadata: [(filter.into(), fields)].into(), ..Default::default() }
}

pub fn cidr(network: IpNet) -> CidrRange {
    CidrRange { address_prefix: network.addr().to_string(), prefix_len: number(network.prefix_len().into()) }
}

pub fn inline(text: impl Into<String>) -> DataSource {
    DataSource { specifier: Some(Specifier::InlineString(text.into())), ..Default::default() }
}

/// `text` as a template that expands to itself.
pub fn literal(text: &str) -> String {
    text.replace('%', "%%")
}

pub fn regex(regex: impl Into<String>) -> RegexMatcher {
    RegexMatcher { regex: regex.into(), engine_type: None }
}

/// A regular expression that matches only `text`.
pub fn quoted(text: &str) -> String {
    let escape = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escape).collect()
}

pub fn text(pattern: MatchPattern) -> StringMatcher {
    StringMatcher { ignore_case: false, match_pattern: Some(pattern) }
}

pub fn text_in_any_case(pattern: MatchPattern) -> StringMatcher {
    StringMatcher { ignore_case: true, match_pattern: Some(pattern) }
}

/// Appends a message that is already encoded, in `parts` that merge, as the field numbered `tag`.
pub fn embed(tag: u32, parts: &[&[u8]], out: &mut Vec<u8>) {
    encode_key(tag, WireType::LengthDelimited, out);
    encode_varint(parts.iter().map(|part| part.len() as u64).sum(), out);
    parts.iter().for_each(|part| out.extend_from_slice(part));
}

/// Text in which Envoy expands `%COMMANDS%`.
pub fn template(text: String) -> SubstitutionFormatString {
    SubstitutionFormatString { format: Some(Format::TextFormatSource(inline(text))), ..Default::default() }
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
