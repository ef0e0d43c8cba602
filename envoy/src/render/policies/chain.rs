//! The policies that Envoy's own filters carry out. A route brings them along, and puts them in the listener's slot.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutationRules;
use envoy_types::pb::envoy::config::core::v3::grpc_service::{EnvoyGrpc, TargetSpecifier};
use envoy_types::pb::envoy::config::core::v3::http_uri::HttpUpstreamType;
use envoy_types::pb::envoy::config::core::v3::{ApiVersion, GrpcService, HttpUri, RetryPolicy, TypedExtensionConfig};
use envoy_types::pb::envoy::config::rbac::v3::{Permission, Policy, Principal, Rbac, permission, principal};
use envoy_types::pb::envoy::extensions::compression::brotli::compressor::v3::Brotli;
use envoy_types::pb::envoy::extensions::compression::gzip::compressor::v3::Gzip;
use envoy_types::pb::envoy::extensions::compression::zstd::compressor::v3::Zstd;
use envoy_types::pb::envoy::extensions::filters::http::body_size_limit::v3::BodySizeLimit;
use envoy_types::pb::envoy::extensions::filters::http::composite::v3::{
    CompositePerRoute, ExecuteFilterAction, FilterChainConfiguration,
};
use envoy_types::pb::envoy::extensions::filters::http::compressor::v3::Compressor;
use envoy_types::pb::envoy::extensions::filters::http::compressor::v3::compressor::{
    CommonDirectionConfig, ResponseDirectionConfig,
};
use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::ext_authz::Services;
use envoy_types::pb::envoy::extensions::filters::http::ext_authz::v3::{
    AuthorizationResponse, BufferSettings, ExtAuthz, HttpService,
};
use envoy_types::pb::envoy::extensions::filters::http::rbac::v3 as rbac;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::matcher::v3::{HttpRequestHeaderMatchInput, ListStringMatcher};
use envoy_types::pb::envoy::r#type::v3::{HttpStatus, StatusCode};
use envoy_types::pb::google::protobuf::{Any, UInt64Value};
use envoy_types::pb::xds::core::v3 as xds;
use envoy_types::pb::xds::r#type::matcher::v3::Matcher;
use envoy_types::pb::xds::r#type::matcher::v3::matcher::matcher_tree::{MatchMap, TreeType};
use envoy_types::pb::xds::r#type::matcher::v3::matcher::{MatcherTree, MatcherType, OnMatch};
use fairlead_proto::filters::FilterRef;
use fairlead_proto::{Compression, ExternalAuth};

use super::ClusterOf;
use crate::render::matcher;
use crate::render::routes::condition::{header, matching};
use crate::render::wire::{any, flag, number, regex, seconds, text, text_in_any_case};

/// The name under which listeners have the slot.
pub const SLOT: &str = "per_route";

const AUTH_SECONDS: u32 = 30;

/// Below this size, compression saves less than its headers cost.
const LEAST_COMPRESSED_BYTES: u32 = 256;

/// The slot's settings for a route, if any of `policies` needs it.
pub fn on_route(policies: &[FilterRef], cluster: ClusterOf) -> Option<Any> {
    let (mut limit, mut guards, mut compressors) = (None, Vec::new(), Vec::new());
    for policy in policies {
        match policy {
            FilterRef::BodyLimit(it) => {
                limit = Some(any(&BodySizeLimit { max_request_bytes: Some(UInt64Value { value: it.bytes }) }));
            }
            FilterRef::ClientCertificate(it) if !it.subject_pattern.is_empty() => {
                guards.insert(0, subject(&it.subject_pattern));
            }
            FilterRef::ExternalAuth(it) => guards.push(external_auth(it, cluster(&it.destination))),
            FilterRef::Compression(it) => compressors.extend(compression(it)),
            _ => {}
        }
    }
    let all: Vec<_> = limit.iter().chain(&guards).chain(&compressors).collect();
    // What follows an upgrade is no body. Envoy passes none of it on before the backend has agreed.
    let for_upgrades = limit.is_some().then(|| if_upgrade(run(&Vec::from_iter(&guards))));
    let matcher = Matcher { matcher_type: for_upgrades, on_no_match: Some(run(&all).into()) };
    (!all.is_empty()).then(|| any(&CompositePerRoute { matcher: Some(matcher) }))
}

fn run(filters: &[&Any]) -> OnMatch {
    // A chain must have a filter, and this one admits every request.
    let nothing = any(&rbac::Rbac::default());
    let named = |(at, config): (usize, &&Any)| TypedExtensionConfig {
        name: format!("{SLOT}_{at}"),
        typed_config: Some((*config).clone()),
    };
    let typed_config = filters.iter().chain(filters.is_empty().then_some(&&nothing)).enumerate().map(named).collect();
    let filter_chain = Some(FilterChainConfiguration { typed_config });
    matcher::action(&ExecuteFilterAction { filter_chain, ..Default::default() })
}

fn if_upgrade(action: OnMatch) -> MatcherType {
    let upgrade = any(&HttpRequestHeaderMatchInput { header_name: "upgrade".into() });
    MatcherType::MatcherTree(MatcherTree {
        input: Some(xds::TypedExtensionConfig { name: "upgrade".into(), typed_config: Some(upgrade) }),
        tree_type: Some(TreeType::PrefixMatchMap(MatchMap { map: [(String::new(), action)].into() })),
    })
}

/// Admits the clients whose subject matches `pattern`. The script has written that header.
fn subject(pattern: &str) -> Any {
    let matches = principal::Identifier::Header(header("ssl-client-subject-dn", matching(pattern.into())));
    let policy = Policy {
        permissions: vec![Permission { rule: Some(permission::Rule::Any(true)) }],
        principals: vec![Principal { identifier: Some(matches) }],
        ..Default::default()
    };
    let rules = Rbac { policies: [("subject".into(), policy)].into(), ..Default::default() };
    any(&rbac::Rbac { rules: Some(rules), ..Default::default() })
}

fn external_auth(settings: &ExternalAuth, cluster: String) -> Any {
    /// What an auth server must not change: Envoy's own headers, and those that say how the body is framed.
    const FIXED: &str = r"x-(?:fairlead|envoy)-\C*|content-length|transfer-encoding|connection|keep-alive|upgrade|te";
    /// The headers of an HTTP answer that are about that answer itself.
    const OF_THE_ANSWER: &str = "content-type|content-encoding|date|server|set-cookie";
    let list = |patterns| Some(ListStringMatcher { patterns });
    let exactly = |names: &[String]| Vec::from_iter(names.iter().map(|name| text(MatchPattern::Exact(name.clone()))));
    let retry_policy = Some(RetryPolicy {
        num_retries: number(5),
        retry_on: "connect-failure,refused-stream,reset".into(),
        ..Default::default()
    });
    let copies_all = !settings.grpc && settings.identity_headers.is_empty();
    let service = if settings.grpc {
        let target =
            EnvoyGrpc { cluster_name: cluster, authority: "fairlead".into(), retry_policy, ..Default::default() };
        let target_specifier = Some(TargetSpecifier::EnvoyGrpc(target));
        Services::GrpcService(GrpcService { target_specifier, timeout: seconds(AUTH_SECONDS), ..Default::default() })
    } else {
        let copied = if copies_all { vec![matching(r"[^:]\C*".into())] } else { exactly(&settings.identity_headers) };
        Services::HttpService(HttpService {
            server_uri: Some(HttpUri {
                uri: "http://fairlead".into(),
                http_upstream_type: Some(HttpUpstreamType::Cluster(cluster)),
                timeout: seconds(AUTH_SECONDS),
            }),
            path_prefix: settings.path_prefix.trim_end_matches('/').into(),
            authorization_response: Some(AuthorizationResponse {
                allowed_upstream_headers: list(copied),
                allowed_client_headers_on_success: list(exactly(&["set-cookie".into()])),
                ..Default::default()
            }),
            retry_policy,
            ..Default::default()
        })
    };
    let fixed = if copies_all { format!("{FIXED}|{OF_THE_ANSWER}") } else { FIXED.into() };
    let sent = [&settings.request_headers[..], &["authorization".into()]].concat();
    any(&ExtAuthz {
        services: Some(service),
        transport_api_version: ApiVersion::V3.into(),
        status_on_error: Some(HttpStatus { code: StatusCode::ServiceUnavailable.into() }),
        allowed_headers: list(exactly(&sent)).filter(|_| !settings.request_headers.is_empty()),
        disallowed_headers: list(vec![matching(r"x-(?:fairlead|envoy)-\C*".into())]),
        with_request_body: (settings.body_bytes > 0).then_some(BufferSettings {
            max_request_bytes: settings.body_bytes,
            allow_partial_message: false,
            pack_as_bytes: true,
        }),
        validate_mutations: true,
        decoder_header_mutation_rules: Some(HeaderMutationRules {
            disallow_system: flag(true),
            disallow_expression: Some(regex(fixed)),
            ..Default::default()
        }),
        enable_dynamic_metadata_ingestion: flag(false),
        ..Default::default()
    })
}

/// A filter for each encoding. The windows are small, since a compressor lasts as long as its answer.
fn compression(settings: &Compression) -> impl Iterator<Item = Any> {
    settings.encodings.iter().enumerate().map(|(at, encoding)| {
        let library = match encoding.as_str() {
            "br" => any(&Brotli {
                quality: number(3),
                window_bits: number(16),
                input_block_bits: number(16),
                ..Default::default()
            }),
            "zstd" => any(&Zstd { compression_level: number(1), ..Default::default() }),
            _ => any(&Gzip { window_bits: number(14), ..Default::default() }),
        };
        let common_config = Some(CommonDirectionConfig {
            min_content_length: number(LEAST_COMPRESSED_BYTES),
            content_type_matcher: settings
                .content_types
                .iter()
                .map(|name| text_in_any_case(MatchPattern::Exact(name.clone())))
                .collect(),
            ..Default::default()
        });
        any(&Compressor {
            compressor_library: Some(TypedExtensionConfig { name: encoding.clone(), typed_config: Some(library) }),
            response_direction_config: Some(ResponseDirectionConfig {
                common_config,
                // A range is counted in the bytes that the backend has sent.
                uncompressible_response_codes: vec![206],
                weaken_etag_on_compress: true,
                ..Default::default()
            }),
            choose_first: at == 0,
            ..Default::default()
        })
    })
}
