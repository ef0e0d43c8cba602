//! The filter that speaks HTTP to clients. A change to it drains its connections, so it holds little of the model.

use envoy_types::pb::envoy::config::core::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::config::listener::v3::Filter;
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::http_connection_manager::{
    ForwardClientCertDetails, PathWithEscapedSlashesAction, RouteSpecifier, ServerHeaderTransformation,
    SetCurrentClientCertDetails, UpgradeConfig,
};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::{
    HttpConnectionManager, Rds, RequestIdExtension,
};
use envoy_types::pb::envoy::extensions::request_id::uuid::v3::UuidRequestIdConfig;
use fairlead_proto::{Server, TrustedProxies};

use super::provenance;
use crate::render::filters::UPGRADES;
use crate::render::wire::{any, flag, from_hub, number, seconds};
use crate::render::{ListenerContext, access_log, http1, socket, tcp};

/// The idle timeout of a connection with no request. A request under way has none unless the listener has one.
const IDLE_SECONDS: u32 = 600;
const HEADERS_SECONDS: u32 = 60;

/// The filter for the connections of `server`, whose requests are routed by `table`. With `proxies`, it is for the
/// connections of those trusted proxies.
pub fn filter(context: &ListenerContext, server: &Server, table: &str, proxies: Option<&TrustedProxies>) -> Filter {
    let idle = context.listener.idle_timeout_seconds;
    let mut manager = HttpConnectionManager {
        stat_prefix: context.stat_prefix.clone(),
        route_specifier: Some(RouteSpecifier::Rds(Rds { config_source: from_hub(), route_config_name: table.into() })),
        // This resolves dot segments and needless escapes. See `routes/sent_path.rs` for `//` and escaped slashes.
        normalize_path: flag(true),
        path_with_escaped_slashes_action: PathWithEscapedSlashesAction::KeepUnchanged.into(),
        strip_trailing_host_dot: true,
        preserve_external_request_id: true,
        // Otherwise Envoy overwrites one digit of an id that looks like a UUID.
        request_id_extension: Some(RequestIdExtension {
            typed_config: Some(any(&UuidRequestIdConfig { pack_trace_reason: flag(false), ..Default::default() })),
        }),
        // All interim answers go by this name, also 103.
        proxy_100_continue: true,
        server_header_transformation: ServerHeaderTransformation::PassThrough.into(),
        upgrade_configs: UPGRADES.map(|name| UpgradeConfig { upgrade_type: name.into(), ..Default::default() }).into(),
        common_http_protocol_options: Some(HttpProtocolOptions {
            idle_timeout: seconds(if idle == 0 { IDLE_SECONDS } else { idle }),
            max_headers_count: number(socket::HEADERS),
            ..Default::default()
        }),
        max_request_headers_kb: number(socket::HEADERS_KIB),
        stream_idle_timeout: seconds(idle),
        request_headers_timeout: seconds(HEADERS_SECONDS),
        http_protocol_options: Some(http1::from_clients()),
        http2_protocol_options: Some(socket::http2()),
        access_log: access_log::request_logs(context),
        ..match proxies {
            Some(proxies) => provenance::from_proxies(context, server, proxies),
            None => provenance::from_clients(context, server),
        }
    };
    // Only Ingresses have shared routes. Their API asks for this header, while an HTTPRoute must be able to remove it.
    if context.listener.shared_routes {
        manager.set_server_header_transformation(ServerHeaderTransformation::AppendIfAbsent);
        manager.server_name = "fairlead".into();
    }
    // Where validation is optional, a backend could not tell a trusted certificate from any other.
    if server.client_validation.as_ref().is_some_and(|validation| !validation.optional) {
        manager.set_forward_client_cert_details(ForwardClientCertDetails::SanitizeSet);
        manager.set_current_client_cert_details =
            Some(SetCurrentClientCertDetails { subject: flag(true), dns: true, uri: true, ..Default::default() });
    }
    tcp::inline("envoy.filters.network.http_connection_manager", &manager)
}
