//! The settings with which HTTP/1.1 passes through Envoy as it was sent. Both sides need them.

use envoy_types::pb::envoy::config::core::v3::http1_protocol_options::HeaderKeyFormat;
use envoy_types::pb::envoy::config::core::v3::http1_protocol_options::header_key_format::HeaderFormat;
use envoy_types::pb::envoy::config::core::v3::{Http1ProtocolOptions, TypedExtensionConfig};
use envoy_types::pb::envoy::extensions::http::header_formatters::preserve_case::v3::PreserveCaseFormatterConfig;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;

use super::wire::{any, text};

/// The Host of an HTTP/1.0 request that has none, as in ingress-nginx. It is no hostname, so only the rules for any
/// Host take such a request.
const NO_HOST: &str = "_";

/// The settings for connections to backends.
pub fn to_backends() -> Http1ProtocolOptions {
    let keeps_case = PreserveCaseFormatterConfig { forward_reason_phrase: true, ..Default::default() };
    let formatter = TypedExtensionConfig { name: "preserve_case".into(), typed_config: Some(any(&keeps_case)) };
    Http1ProtocolOptions {
        header_key_format: Some(HeaderKeyFormat { header_format: Some(HeaderFormat::StatefulFormatter(formatter)) }),
        enable_trailers: true,
        ..Default::default()
    }
}

/// The settings for connections from clients.
pub fn from_clients() -> Http1ProtocolOptions {
    Http1ProtocolOptions {
        allow_custom_methods: true,
        accept_http_10: true,
        default_host_for_http_10: NO_HOST.into(),
        // Some clients offer this with every plain request, and Envoy answers 403 to an upgrade that it lacks.
        ignore_http_11_upgrade: vec![text(MatchPattern::Prefix("TLS/".into()))],
        ..to_backends()
    }
}
