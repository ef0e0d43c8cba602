//! Decides who a request's client is, and tells the rules and the backend.
//!
//! What a client claims about itself is replaced before any rule sees it. Trusted proxies have a filter chain of their
//! own, on which their claims count.

use envoy_types::pb::envoy::config::common::mutation_rules::v3::HeaderMutation;
use envoy_types::pb::envoy::config::common::mutation_rules::v3::header_mutation::{Action, RemoveOnMatch};
use envoy_types::pb::envoy::config::core::v3::header_value_option::HeaderAppendAction;
use envoy_types::pb::envoy::config::core::v3::scheme_header_transformation::Transformation;
use envoy_types::pb::envoy::config::core::v3::{HeaderValueOption, SchemeHeaderTransformation, TypedExtensionConfig};
use envoy_types::pb::envoy::extensions::filters::network::http_connection_manager::v3::HttpConnectionManager;
use envoy_types::pb::envoy::extensions::http::early_header_mutation::header_mutation::v3 as early;
use envoy_types::pb::envoy::extensions::http::original_ip_detection::custom_header::v3::CustomHeaderConfig;
use envoy_types::pb::envoy::extensions::http::original_ip_detection::xff::v3::{XffConfig, XffTrustedCidrs};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use envoy_types::pb::envoy::r#type::v3::{HttpStatus, StatusCode};
use envoy_types::pb::google::protobuf::Any;
use fairlead_proto::{Server, TrustedProxies, server};

use crate::render::filters::sign_in;
use crate::render::routes::{HOST_HEADER, LISTENER_HEADER, OWN_HEADERS, SIZE_HEADER, headers};
use crate::render::wire::{any, cidr, flag, quoted, regex, text};
use crate::render::{ListenerContext, filters, policies};

/// Headers that backends or Envoy believe, and that no proxy is trusted with: a CDN passes on what its client wrote in
/// them. Many servers read `_` as `-`.
const NEVER_BELIEVED: &str = r"forwarded|x[-_]envoy[-_]\C*|x_real[-_]ip|x-real_ip|(?:x_forwarded[-_]|x-forwarded_)\C*";
/// Headers that only a trusted proxy may send.
const BELIEVED_FROM_PROXIES: &str = r"x-real-ip|x-forwarded-\C*";

const PEER: &str = "%DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT%";
const HOST: &str = "%REQ(:authority)%";

/// The settings for clients that connect themselves. Envoy adds X-Forwarded-For and -Proto.
pub fn from_clients(context: &ListenerContext, server: &Server) -> HttpConnectionManager {
    let mut claims = vec![NEVER_BELIEVED.to_owned(), BELIEVED_FROM_PROXIES.to_owned()];
    let named = context.balancer.trusted_proxies.map(|proxies| &proxies.header).filter(|name| !name.is_empty());
    claims.extend(named.map(|name| quoted(&name.replace('_', "-")).replace('-', "[-_]")));
    let facts = [
        headers::add("x-forwarded-host", HOST.into()),
        headers::add("x-forwarded-port", context.listener.port.to_string()),
        headers::add("x-real-ip", PEER.into()),
    ];
    HttpConnectionManager {
        http_filters: filters::DIRECT.clone(),
        use_remote_address: flag(true),
        early_header_mutation_extensions: vec![replace(server, &claims.join("|"), facts)],
        // An HTTP/2 client names the scheme itself.
        scheme_header_transformation: Some(SchemeHeaderTransformation {
            transformation: Some(Transformation::SchemeToOverwrite(scheme(server).into())),
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// The settings for the connections of `proxies`. Envoy finds the client, and `filters/forwarded.lua` writes the headers.
///
/// A request whose client cannot be read gets 400. Envoy would take the proxy for the client, and the proxy's address
/// may well be within some source range.
pub fn from_proxies(context: &ListenerContext, server: &Server, proxies: &TrustedProxies) -> HttpConnectionManager {
    let unless_sent = |name, value: &str| HeaderValueOption {
        append_action: HeaderAppendAction::AddIfAbsent.into(),
        ..headers::add(name, value.into())
    };
    let facts = [
        // A request without it is the proxy's own, such as a health check.
        unless_sent("x-forwarded-for", PEER),
        unless_sent("x-forwarded-host", HOST),
        headers::add(LISTENER_HEADER, format!("{} {}", scheme(server), context.listener.port)),
    ];
    let by_header = |name: &str| {
        let reject_with_status = Some(HttpStatus { code: StatusCode::BadRequest.into() });
        extension(
            "header",
            any(&CustomHeaderConfig { header_name: name.into(), reject_with_status, ..Default::default() }),
        )
    };
    let original_ip_detection_extensions = if proxies.header.is_empty() {
        let xff_trusted_cidrs = Some(XffTrustedCidrs { cidrs: proxies.networks().map(cidr).collect() });
        let by_list = XffConfig { xff_trusted_cidrs, skip_xff_append: flag(true), ..Default::default() };
        // The second reads a header that holds no address, so it refuses whatever the first could not read.
        vec![extension("list", any(&by_list)), by_header(LISTENER_HEADER)]
    } else {
        vec![by_header(&proxies.header)]
    };
    HttpConnectionManager {
        http_filters: filters::proxied(
            context.balancer.source_ranges.into_iter().chain(&context.listener.source_ranges),
        ),
        original_ip_detection_extensions,
        early_header_mutation_extensions: vec![replace(server, NEVER_BELIEVED, facts)],
        ..Default::default()
    }
}

/// Removes the headers that match `claims` and Envoy's own, and then writes `facts` and those that routing needs.
fn replace(server: &Server, claims: &str, facts: [HeaderValueOption; 3]) -> TypedExtensionConfig {
    let claims = text(MatchPattern::SafeRegex(regex(format!("{claims}|{}", OWN_HEADERS.join("|")))));
    // None of these is left, and setting one would search the headers again.
    let for_routing = [
        headers::add(SIZE_HEADER, "%REQUEST_HEADERS_BYTES%".into()),
        headers::add(sign_in::CONNECTION_HEADER, "%CONNECTION_ID% %PROTOCOL%".into()),
        headers::add(HOST_HEADER, format!("{HOST}:+")),
    ];
    let removal = Action::RemoveOnMatch(RemoveOnMatch { key_matcher: Some(claims) });
    let validation = server.client_validation.as_ref();
    let authorities = validation.map(|it| headers::add(policies::AUTHORITIES_HEADER, policies::authorities(it)));
    let actions =
        [removal].into_iter().chain(for_routing.into_iter().chain(facts).chain(authorities).map(Action::Append));
    let mutations = actions.map(|action| HeaderMutation { action: Some(action) }).collect();
    extension("provenance", any(&early::HeaderMutation { mutations }))
}

fn scheme(server: &Server) -> &'static str {
    if server.mode() == server::Mode::Http { "http" } else { "https" }
}

fn extension(name: &str, config: Any) -> TypedExtensionConfig {
    TypedExtensionConfig { name: name.into(), typed_config: Some(config) }
}
