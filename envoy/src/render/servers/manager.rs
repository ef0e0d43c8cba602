//! The filter that speaks HTTP to clients. A change to it drains its connections, so it holds little of the model.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutation;
use envoy_types::pb::envoy::config::common::mutation_rules::v3::header_mutation::{Action, RemoveOnMatch};
use envoy_types::pb::envoy::config::core::v3::scheme_header_transformation::Transformation;
use envoy_types::pb::envoy::config::core::v3::{
    Http1ProtocolOptions, HttpProtocolOptions, SchemeHeaderTransformation, TypedExtensionConfig,
};
use envoy_types::pb::envoy::config::listener::v3::Filter;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, PathWithEscapedSlashesAction, RouteSpecifier, ServerHeaderTransformation,
    SetCurrentClientCertDetails, UpgradeConfig,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{HttpConnectionManager, Rds};
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3 as early;
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::{Server, server};

use crate::render::filters::sign_in;
use crate::render::routes::{HOST_HEADER, OWN_HEADERS, SIZE_HEADER, headers};
use crate::render::wire::{any, flag, from_hub, number, regex, seconds, text};
use crate::render::{ListenerContext, access_log, filters, socket, tcp};

/// Headers that backends or Envoy believe. Many servers read `_` as `-`.
const TRUSTED_HEADERS: &str = r"forwarded|x[-_]real[-_]ip|x[-_](?:forwarded|envoy)[-_]\C*";

/// The idle timeout of a connection with no request. A request under way has none unless the listener has one.
const IDLE_SECONDS: u32 = 600;
const HEADERS_SECONDS: u32 = 60;

/// The filter for the connections of `server`, whose requests are routed by `table`.
pub fn filter(context: &ListenerContext, server: &Server, table: &str) -> Filter {
    let idle = context.listener.idle_timeout_seconds;
    let scheme = if server.mode() == server::Mode::Http { "http" } else { "https" };
    let mut manager = HttpConnectionManager {
        stat_prefix: context.stat_prefix.clone(),
        route_specifier: Some(RouteSpecifier::Rds(Rds { config_source: from_hub(), route_config_name: table.into() })),
        http_filters: filters::ON_LISTENER.clone(),
        use_remote_address: flag(true),
        early_header_mutation_extensions: vec![provenance(context)],
        // An HTTP/2 client names the scheme itself.
        scheme_header_transformation: Some(SchemeHeaderTransformation {
            transformation: Some(Transformation::SchemeToOverwrite(scheme.into())),
            ..Default::default()
        }),
        // A backend must not read a path otherwise than the rule that let it through.
        normalize_path: flag(true),
        merge_slashes: true,
        path_with_escaped_slashes_action: PathWithEscapedSlashesAction::UnescapeAndRedirect.into(),
        strip_trailing_host_dot: true,
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        upgrade_configs: vec![UpgradeConfig { upgrade_type: "websocket".into(), ..Default::default() }],
        common_http_protocol_options: Some(HttpProtocolOptions {
            idle_timeout: seconds(if idle == 0 { IDLE_SECONDS } else { idle }),
            max_headers_count: number(socket::HEADERS),
            ..Default::default()
        }),
        max_request_headers_kb: number(socket::HEADERS_KIB),
        stream_idle_timeout: seconds(idle),
        request_headers_timeout: seconds(HEADERS_SECONDS),
        http_protocol_options: Some(Http1ProtocolOptions {
            accept_http_10: true,
            // Some clients offer this with every plain request, and Envoy answers 403 to an upgrade that it lacks.
            ignore_http_11_upgrade: vec![text(MatchPattern::Prefix("TLS/".into()))],
            ..Default::default()
        }),
        http2_protocol_options: Some(socket::http2()),
        access_log: access_log::request_logs(context),
        ..Default::default()
    };
    // Where validation is optional, a backend could not tell a trusted certificate from any other.
    if server.client_validation.as_ref().is_some_and(|validation| !validation.optional) {
        manager.set_forward_client_cert_details(ForwardClientCertDetails::SanitizeSet);
        manager.set_current_client_cert_details =
            Some(SetCurrentClientCertDetails { subject: flag(true), dns: true, uri: true, ..Default::default() });
    }
    tcp::inline("envoy.filters.network.http_connection_manager", &manager)
}

/// Replaces what a client claims about itself, before any rule sees it. Envoy then adds X-Forwarded-For and -Proto.
fn provenance(context: &ListenerContext) -> TypedExtensionConfig {
    let claims = RemoveOnMatch {
        key_matcher: Some(text(MatchPattern::SafeRegex(regex(format!("{TRUSTED_HEADERS}|{}", OWN_HEADERS.join("|")))))),
    };
    let facts = [
        (SIZE_HEADER, "%REQUEST_HEADERS_BYTES%".into()),
        (sign_in::CONNECTION_HEADER, "%CONNECTION_ID%".into()),
        ("x-forwarded-host", "%REQ(:authority)%".into()),
        ("x-forwarded-port", context.listener.port.to_string()),
        ("x-real-ip", "%DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT%".into()),
        (HOST_HEADER, "%REQ(:authority)%:".into()),
    ];
    // None of them is left, and setting one would search the headers again.
    let actions = [Action::RemoveOnMatch(claims)]
        .into_iter()
        .chain(facts.map(|(name, value)| Action::Append(headers::add(name, value))));
    let mutations = actions.map(|action| HeaderMutation { action: Some(action) }).collect();
    TypedExtensionConfig { name: "provenance".into(), typed_config: Some(any(&early::HeaderMutation { mutations })) }
}
