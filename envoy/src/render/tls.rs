//! Secrets, and the TLS on both sides of Envoy that names them. A renewal changes only the secret.

use envoy_types::pb::envoy::config::core::v3::data_source::Specifier;
use envoy_types::pb::envoy::config::core::v3::{DataSource, TransportSocket};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3 as envoy;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::certificate_validation_context::TrustChainVerification;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::common_tls_context::{
    CombinedCertificateValidationContext, ValidationContextType,
};
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::downstream_tls_context::SessionTicketKeysType;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::subject_alt_name_matcher::SanType;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::tls_parameters::TlsProtocol;
use envoy_types::pb::envoy::extensions::transport_sockets::tls::v3::{
    CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig, SubjectAltNameMatcher,
    TlsCertificate, TlsParameters, UpstreamTlsContext, secret,
};
use envoy_types::pb::envoy::r#type::matcher::v3::string_matcher::MatchPattern;
use fairlead_proto::{BackendTls, Secret, SecretContent, SecretKind, Server, server};

use super::socket;
use super::wire::{flag, from_hub, inline, number, text};
use crate::Resource;
use crate::resolved::Tenant;
use crate::resource::{Kind, Name, Need};

pub const TRANSPORT: &str = "envoy.transport_sockets.tls";

/// Where Envoy's images, Debian and Alpine keep the system's authorities.
const SYSTEM_AUTHORITIES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The suites in which a server's key only decrypts.
const RSA_KEY_EXCHANGE: &str = "AES128-GCM-SHA256 AES256-GCM-SHA384 AES128-SHA AES256-SHA";

/// A transport, and the secrets that it waits for.
pub struct Tls {
    pub socket: TransportSocket,
    pub needs: Vec<Need>,
}

/// The resource of a tenant's validated Secret. An Envoy gets it only once something there names it.
pub fn render_secret(tenant: &str, name: &str, secret: &Secret) -> Vec<Resource> {
    let content = match secret.content() {
        SecretContent::Certificate { chain, key } => secret::Type::TlsCertificate(TlsCertificate {
            certificate_chain: Some(inline(chain)),
            private_key: Some(inline(key)),
            ..Default::default()
        }),
        SecretContent::Authorities(bundle) => secret::Type::ValidationContext(CertificateValidationContext {
            trusted_ca: Some(inline(bundle)),
            ..Default::default()
        }),
        // A key set is a part of the verifiers that name it.
        SecretContent::KeySet(_) => return Vec::new(),
    };
    let name = resource_name(tenant, secret.kind(), name);
    vec![Resource::new(Kind::Secret, &name, &envoy::Secret { name: name.to_string(), r#type: Some(content) })]
}

/// How `server` ends TLS. None if it must refuse every client, for lack of a Secret.
pub fn of_server(tenant: &Tenant, server: &Server) -> Option<Tls> {
    let mut secrets = Secrets { tenant, needs: Vec::new() };
    let certificates: Vec<_> =
        server.certificates.iter().filter_map(|name| secrets.get(SecretKind::Certificate, name)).collect();
    if certificates.is_empty() {
        return None;
    }
    let mut common = CommonTlsContext {
        tls_certificate_sds_secret_configs: certificates,
        tls_params: Some(versions()),
        ..Default::default()
    };
    if server.mode() == server::Mode::Https {
        common.alpn_protocols = vec!["h2".into(), "http/1.1".into()];
    }
    let mut context = DownstreamTlsContext::default();
    if let Some(validation) = &server.client_validation {
        let max_verify_depth = number(validation.max_depth).filter(|_| validation.max_depth > 0);
        let mut checks = CertificateValidationContext { max_verify_depth, ..Default::default() };
        if validation.optional {
            checks.set_trust_chain_verification(TrustChainVerification::AcceptUntrusted);
            // In a resumed session, Envoy no longer knows whether the certificate was trusted.
            context.disable_stateful_session_resumption = true;
            context.session_ticket_keys_type = Some(SessionTicketKeysType::DisableStatelessSessionResumption(true));
        }
        common.validation_context_type = Some(secrets.trusting(&validation.authorities, checks)?);
        context.require_client_certificate = flag(!validation.optional);
    }
    context.common_tls_context = Some(common);
    Some(Tls { socket: socket::transport(TRANSPORT, &context), needs: secrets.needs })
}

/// How to open TLS to a backend. None if a Secret is lacking.
pub fn to_backend(tenant: &Tenant, tls: &BackendTls, http2: bool, needs_rsa_key_exchange: bool) -> Option<Tls> {
    let mut secrets = Secrets { tenant, needs: Vec::new() };
    let alpn_protocols = http2.then(|| "h2".into()).into_iter().collect();
    let tls_params = Some(if needs_rsa_key_exchange { rsa_key_exchange() } else { offered_to_backends() });
    let mut common = CommonTlsContext { alpn_protocols, tls_params, ..Default::default() };
    if !tls.client_certificate.is_empty() {
        common.tls_certificate_sds_secret_configs =
            vec![secrets.get(SecretKind::Certificate, &tls.client_certificate)?];
    }
    if !tls.unverified {
        let checks = CertificateValidationContext { match_typed_subject_alt_names: names(tls), ..Default::default() };
        common.validation_context_type = Some(if tls.authorities.is_empty() {
            let file =
                DataSource { specifier: Some(Specifier::Filename(SYSTEM_AUTHORITIES.into())), ..Default::default() };
            ValidationContextType::ValidationContext(CertificateValidationContext { trusted_ca: Some(file), ..checks })
        } else {
            secrets.trusting(&tls.authorities, checks)?
        });
    }
    let context =
        UpstreamTlsContext { common_tls_context: Some(common), sni: tls.server_name.clone(), ..Default::default() };
    Some(Tls { socket: socket::transport(TRANSPORT, &context), needs: secrets.needs })
}

/// The handshake by which the relay confirms that a pod has accepted. It verifies nothing, since mTLS to the relay
/// surrounds it, and it is TLS 1.2, whose resumption needs no key exchange.
pub fn confirming() -> TransportSocket {
    let tls_params =
        Some(TlsParameters { tls_maximum_protocol_version: TlsProtocol::TlSv12.into(), ..Default::default() });
    let common_tls_context = Some(CommonTlsContext { tls_params, ..Default::default() });
    socket::transport(TRANSPORT, &UpstreamTlsContext { common_tls_context, ..Default::default() })
}

/// The names of which a backend's certificate must have one.
fn names(tls: &BackendTls) -> Vec<SubjectAltNameMatcher> {
    let name = |kind: SanType, name: &String| SubjectAltNameMatcher {
        san_type: kind.into(),
        matcher: Some(text(MatchPattern::Exact(name.clone()))),
        ..Default::default()
    };
    let dns = tls.dns_names.iter().map(|dns| name(SanType::Dns, dns));
    let listed: Vec<_> = dns.chain(tls.uris.iter().map(|uri| name(SanType::Uri, uri))).collect();
    if listed.is_empty() { vec![name(SanType::Dns, &tls.server_name)] } else { listed }
}

/// The TLS versions and curves of both sides. Envoy would lack the larger curves, and as a client TLS 1.3 too.
fn versions() -> TlsParameters {
    TlsParameters {
        tls_minimum_protocol_version: TlsProtocol::TlSv12.into(),
        tls_maximum_protocol_version: TlsProtocol::TlSv13.into(),
        ecdh_curves: words("X25519 P-256 P-384 P-521"),
        ..Default::default()
    }
}

/// What curl offers, as far as Envoy has it. Old backends know only CBC suites or the RSA key exchange.
fn offered_to_backends() -> TlsParameters {
    const SUITES: &str = "ECDHE-ECDSA-AES128-GCM-SHA256 ECDHE-RSA-AES128-GCM-SHA256 ECDHE-ECDSA-AES256-GCM-SHA384 \
        ECDHE-RSA-AES256-GCM-SHA384 ECDHE-ECDSA-CHACHA20-POLY1305 ECDHE-RSA-CHACHA20-POLY1305 ECDHE-RSA-AES128-SHA256 \
        ECDHE-ECDSA-AES128-SHA ECDHE-RSA-AES128-SHA ECDHE-ECDSA-AES256-SHA ECDHE-RSA-AES256-SHA";
    const SIGNATURES: &str = "ecdsa_secp256r1_sha256 rsa_pss_rsae_sha256 rsa_pkcs1_sha256 ecdsa_secp384r1_sha384 \
        rsa_pss_rsae_sha384 rsa_pkcs1_sha384 ecdsa_secp521r1_sha512 rsa_pss_rsae_sha512 rsa_pkcs1_sha512 ed25519 \
        rsa_pkcs1_sha1";
    let cipher_suites = [words(SUITES), words(RSA_KEY_EXCHANGE)].concat();
    TlsParameters { cipher_suites, signature_algorithms: words(SIGNATURES), ..versions() }
}

/// The only handshake in which a server signs nothing. TLS 1.3 lacks it.
fn rsa_key_exchange() -> TlsParameters {
    let tls_maximum_protocol_version = TlsProtocol::TlSv12.into();
    TlsParameters { tls_maximum_protocol_version, cipher_suites: words(RSA_KEY_EXCHANGE), ..offered_to_backends() }
}

fn words(list: &str) -> Vec<String> {
    list.split(' ').map(String::from).collect()
}

/// A secret's resource name. It includes the kind, since Envoy cannot take one kind of secret in place of another.
fn resource_name(tenant: &str, kind: SecretKind, name: &str) -> Name {
    let kind = match kind {
        SecretKind::Certificate => "certificate",
        SecretKind::Authorities => "authorities",
        SecretKind::KeySet => "key-set",
    };
    format!("{tenant}/{kind}/{name}").into()
}

/// Looks up a tenant's Secrets, and notes those that it found.
struct Secrets<'a> {
    tenant: &'a Tenant<'a>,
    needs: Vec<Need>,
}

impl Secrets<'_> {
    fn get(&mut self, kind: SecretKind, name: &str) -> Option<SdsSecretConfig> {
        (self.tenant.secrets)(name).filter(|held| *held == kind)?;
        let name = resource_name(self.tenant.name, kind, name);
        self.needs.push((Kind::Secret, name.clone()));
        Some(SdsSecretConfig { name: name.to_string(), sds_config: from_hub() })
    }

    fn trusting(&mut self, name: &str, checks: CertificateValidationContext) -> Option<ValidationContextType> {
        Some(ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
            default_validation_context: Some(checks),
            validation_context_sds_secret_config: Some(self.get(SecretKind::Authorities, name)?),
            ..Default::default()
        }))
    }
}
