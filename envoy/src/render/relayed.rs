//! The listeners of imports that come through the relay. They admit it by its certificate, and nobody by address.
//!
//! ```text
//! connector ─▶ relay ── mTLS ──▶ listener ─▶ the export's cluster
//! ```
//!
//! For a UDP port the relay speaks HTTP/2 on the connection, as a UDP listener would, and the port's cluster leads to
//! the same [listeners in memory](super::tunnel::datagrams).

use envoy_types::pb::envoy::config::core::v3::TransportSocket;
use envoy_types::pb::envoy::config::listener::v3::Listener;
use envoy_types::pb::envoy::extensions::filters::listener::tls_inspector::v3::TlsInspector;
use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::{TcpProxy, UpstreamConnectMode};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::common_tls_context::{
    CombinedCertificateValidationContext, ValidationContextType,
};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::downstream_tls_context::SessionTicketKeysType;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::subject_alt_name_matcher::SanType;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::tls_parameters::TlsProtocol;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, Secret,
    SubjectAltNameMatcher, TlsCertificate, TlsParameters, secret,
};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_bootstrap::BUFFER_BYTES;
use fairlead_proto::tunnel::import_server_name;

use super::wire::{flag, from_hub, inline, number, seconds, text};
use super::{ListenerContext, matcher, socket, tcp, tls};
use crate::Resource;
use crate::resource::{Kind, Need};

/// The one name in the client certificate of a relay.
const RELAY_IDENTITY: &str = "fairlead://relay";
/// The names of the Proxy's own secrets. Those of a tenant's Secrets have one more part.
const CERTIFICATE: &str = "proxy/certificate";
const AUTHORITIES: &str = "proxy/authorities";
const HANDSHAKE_SECONDS: u32 = 5;

/// The secrets with which a Proxy's Envoys prove themselves to the relay, and know it. All three texts are PEM.
pub fn render_credentials(certificate: &str, key: &str, authorities: &str) -> Vec<Resource> {
    let own = TlsCertificate {
        certificate_chain: Some(inline(certificate)),
        private_key: Some(inline(key)),
        ..Default::default()
    };
    let trusted = CertificateValidationContext { trusted_ca: Some(inline(authorities)), ..Default::default() };
    let resource = |name: &str, content| {
        Resource::new(Kind::Secret, &name.into(), &Secret { name: name.into(), r#type: Some(content) })
    };
    vec![
        resource(CERTIFICATE, secret::Type::TlsCertificate(own)),
        resource(AUTHORITIES, secret::Type::ValidationContext(trusted)),
    ]
}

/// The secrets that a listener behind the relay waits for.
pub fn needs() -> [Need; 2] {
    [CERTIFICATE, AUTHORITIES].map(|name| (Kind::Secret, name.into()))
}

/// Makes a TCP `listener` admit only the relay, and only for this tenant. An address can pass to another tenant before
/// the relay hears of it.
pub fn for_listener(context: &ListenerContext, mut listener: Listener) -> Listener {
    for chain in &mut listener.filter_chains {
        chain.transport_socket = Some(transport());
        chain.transport_socket_connect_timeout = seconds(HANDSHAKE_SECONDS);
    }
    let name = import_server_name(context.balancer.tenant.name, context.listener.backend_protocol());
    listener.filter_chain_matcher = listener.filter_chain_matcher.map(|choice| matcher::only_for(&name, choice));
    listener.listener_filters.push(tcp::listener_filter("tls_inspector", &TlsInspector::default()));
    listener
}

/// Makes `proxy` wait for the client's certificate. By default it would dial a backend for anyone who connects.
pub fn for_proxy(proxy: TcpProxy) -> TcpProxy {
    TcpProxy {
        upstream_connect_mode: UpstreamConnectMode::OnDownstreamTlsHandshake.into(),
        max_early_data_bytes: number(BUFFER_BYTES),
        ..proxy
    }
}

fn transport() -> TransportSocket {
    let secret = |name: &str| SdsSecretConfig { name: name.into(), sds_config: from_hub() };
    let relay = SubjectAltNameMatcher {
        san_type: SanType::Uri.into(),
        matcher: Some(text(MatchPattern::Exact(RELAY_IDENTITY.into()))),
        ..Default::default()
    };
    let checks = CertificateValidationContext { match_typed_subject_alt_names: vec![relay], ..Default::default() };
    let validation = CombinedCertificateValidationContext {
        default_validation_context: Some(checks),
        validation_context_sds_secret_config: Some(secret(AUTHORITIES)),
        ..Default::default()
    };
    let version = TlsProtocol::TlSv13.into();
    let versions = TlsParameters {
        tls_minimum_protocol_version: version,
        tls_maximum_protocol_version: version,
        ..Default::default()
    };
    let common = CommonTlsContext {
        tls_params: Some(versions),
        tls_certificate_sds_secret_configs: vec![secret(CERTIFICATE)],
        validation_context_type: Some(ValidationContextType::CombinedValidationContext(validation)),
        ..Default::default()
    };
    let context = DownstreamTlsContext {
        common_tls_context: Some(common),
        require_client_certificate: flag(true),
        // A resumed session would carry either certificate past its renewal.
        session_ticket_keys_type: Some(SessionTicketKeysType::DisableStatelessSessionResumption(true)),
        disable_stateful_session_resumption: true,
        ..Default::default()
    };
    socket::transport(tls::TRANSPORT, &context)
}
