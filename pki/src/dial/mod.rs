//! Connects to the hub. Whatever address is dialled, the hub must prove the name [`HUB_SERVER_NAME`].

pub mod egress;

use std::error::Error;
use std::fmt;
use std::net::Ipv6Addr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::hub_client::HubClient;
use fairlead_proto::{Credentials, HUB_SERVER_NAME};
use hyper_util::rt::TokioIo;
use rcgen::{CertificateParams, KeyPair};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tonic::transport::{Channel, Endpoint, Uri};

use crate::authority::new_key;
use crate::{JoinToken, provider};

/// The metadata key with which the hub, in refusing an agent, says that its cluster's load balancers are gone.
pub const REMOVED_KEY: &str = "fairlead-removed";
/// The message that an agent's objects show after a refusal with [`REMOVED_KEY`].
pub const REMOVED_MESSAGE: &str = "the hub has none of this cluster's load balancers, and has revoked its agent, as \
    when the Tenant or its namespace is deleted. Install the agent with a new join token, from: kubectl fairlead \
    tenant token TENANT --install-command";

const DEFAULT_PORT: u16 = 8443;
const CONNECT_DEADLINE: Duration = Duration::from_secs(3);
const PING_EVERY: Duration = Duration::from_secs(3);
const PING_DEADLINE: Duration = Duration::from_secs(4);

/// Why there is no connection. Each message holds its whole cause.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DialError {
    /// The address cannot be read.
    #[error("the hub's address {0:?} must look like hub.example.com:8443, 192.0.2.1:8443 or [2001:db8::1]:8443")]
    Address(String),
    /// Our own key or certificates cannot be used.
    #[error("the credentials cannot be used: {0}")]
    Credentials(String),
    /// What answered did not prove that it is the hub.
    #[error("the server at {0} is not the hub that these credentials trust: {1}")]
    Untrusted(String, String),
    /// Nothing answered, or not with TLS.
    #[error("cannot reach the hub at {0}: {1}")]
    Unreachable(String, String),
}

/// An ECDSA P-256 private key. Its `Debug` form shows nothing of it.
#[derive(Clone)]
pub struct Key(Arc<KeyPair>);

impl Key {
    /// Generates a new key.
    pub fn generate() -> Result<Self, DialError> {
        new_key().map(|pair| Self(pair.into())).map_err(unusable)
    }

    /// Reads what [`pem`](Self::pem) wrote.
    pub fn from_pem(pem: &str) -> Result<Self, DialError> {
        // The parser's own error may quote the key.
        let pair =
            KeyPair::from_pem(pem).map_err(|_| DialError::Credentials("the key is not PKCS #8 in PEM".into()))?;
        Ok(Self(pair.into()))
    }

    /// The key as PKCS #8 in PEM.
    pub fn pem(&self) -> String {
        self.0.serialize_pem()
    }

    /// A certificate signing request in PEM. It asks for no name, since the hub chooses that.
    pub fn csr(&self) -> Result<String, DialError> {
        CertificateParams::default().serialize_request(&*self.0).and_then(|request| request.pem()).map_err(unusable)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

/// Connects with no client certificate, trusting only the authority that `token` pins.
pub async fn pinned(address: &str, token: &JoinToken) -> Result<HubClient<Channel>, DialError> {
    let verifier = Arc::new(Pinned { authority: token.authority, provider: provider() });
    let config = builder()?.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth();
    connect(address, config).await.map(HubClient::new)
}

/// Connects as the holder of `key` and `credentials`.
pub async fn authenticated(
    address: &str,
    key: &Key,
    credentials: &Credentials,
) -> Result<HubClient<Channel>, DialError> {
    channel(address, &credentials.authorities, Some((key, &credentials.certificate))).await.map(HubClient::new)
}

/// Connects to any of the hub's gRPC services, with a key and its certificate chain in PEM, or with neither.
pub async fn channel(
    address: &str,
    authorities_pem: &str,
    identity: Option<(&Key, &str)>,
) -> Result<Channel, DialError> {
    connect(address, client_config(authorities_pem, identity)?).await
}

/// The TLS settings of a client that trusts `authorities_pem`, with a key and its certificate chain or with neither.
pub fn client_config(authorities_pem: &str, identity: Option<(&Key, &str)>) -> Result<ClientConfig, DialError> {
    let mut roots = RootCertStore::empty();
    for authority in certificates(authorities_pem)? {
        roots.add(authority).map_err(unusable)?;
    }
    let trusting = builder()?.with_root_certificates(roots);
    match identity {
        Some((key, chain)) => {
            let key = PrivatePkcs8KeyDer::from(key.0.serialize_der());
            trusting.with_client_auth_cert(certificates(chain)?, key.into()).map_err(unusable)
        }
        None => Ok(trusting.with_no_client_auth()),
    }
}

/// The host and port in an address as people type it: with or without a scheme, a port or a final slash.
pub fn host_and_port(address: &str) -> Result<(String, u16), DialError> {
    let malformed = || DialError::Address(address.to_owned());
    let text = address.trim();
    let text = text.split_once("://").map_or(text, |(_, rest)| rest).trim_end_matches('/');
    let is_ipv6 = |host: &str| host.parse::<Ipv6Addr>().is_ok();
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) if !is_ipv6(text) && !text.ends_with(']') => (host, port.parse().map_err(|_| malformed())?),
        _ => (text, DEFAULT_PORT),
    };
    let is_name = !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'));
    let bare = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
    if port != 0 && (is_name || is_ipv6(bare)) { Ok((bare.to_owned(), port)) } else { Err(malformed()) }
}

/// An error and all its sources on one line. tonic's own errors say little more than "transport error".
pub fn whole_cause(error: &(dyn Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

async fn connect(address: &str, mut config: ClientConfig) -> Result<Channel, DialError> {
    config.alpn_protocols = vec![b"h2".to_vec()];
    let tls = TlsConnector::from(Arc::new(config));
    let owned = address.to_owned();
    let connector = tower::service_fn(move |_: Uri| handshake(owned.clone(), tls.clone()));
    // The scheme http keeps tonic from adding TLS of its own.
    let endpoint = Endpoint::from_shared(format!("http://{HUB_SERVER_NAME}"))
        .map_err(unusable)?
        .http2_keep_alive_interval(PING_EVERY)
        .keep_alive_timeout(PING_DEADLINE)
        .keep_alive_while_idle(true);
    endpoint.connect_with_connector(connector).await.map_err(|error| {
        let ours = std::iter::successors(error.source(), |&cause| cause.source()).find_map(|c| c.downcast_ref());
        ours.cloned().unwrap_or_else(|| DialError::Unreachable(address.to_owned(), whole_cause(&error)))
    })
}

async fn handshake(address: String, tls: TlsConnector) -> Result<TokioIo<TlsStream<TcpStream>>, DialError> {
    let (host, port) = host_and_port(&address)?;
    let name = ServerName::try_from(HUB_SERVER_NAME).map_err(unusable)?;
    let attempt = async { tls.connect(name, egress::connect(&host, port).await?).await };
    match tokio::time::timeout(CONNECT_DEADLINE, attempt).await {
        Ok(Ok(stream)) => Ok(TokioIo::new(stream)),
        Ok(Err(error)) => Err(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(_)) => DialError::Untrusted(address, whole_cause(&error)),
            _ => DialError::Unreachable(address, whole_cause(&error)),
        }),
        Err(_) => Err(DialError::Unreachable(address, format!("no answer within {CONNECT_DEADLINE:?}"))),
    }
}

fn builder() -> Result<rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier>, DialError> {
    ClientConfig::builder_with_provider(provider()).with_protocol_versions(&[&rustls::version::TLS13]).map_err(unusable)
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, DialError> {
    match CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(all) if !all.is_empty() => Ok(all),
        _ => Err(DialError::Credentials("expected certificates in PEM".into())),
    }
}

fn unusable(cause: impl Error + 'static) -> DialError {
    DialError::Credentials(whole_cause(&cause))
}

/// Verifies a chain in the usual way, with the one certificate in it that matches the pin as the only root.
#[derive(Debug)]
struct Pinned {
    authority: [u8; 32],
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let authority = chain.iter().find(|certificate| JoinToken::pin(certificate) == self.authority);
        let mut roots = RootCertStore::empty();
        roots.add(authority.ok_or(CertificateError::UnknownIssuer)?.clone())?;
        WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone())
            .build()
            .map_err(|cause| rustls::Error::General(cause.to_string()))?
            .verify_server_cert(leaf, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.provider.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertifiedIssuer, IsCa};
    use tokio::net::TcpListener;

    use super::*;

    #[test]
    fn addresses_are_read_as_people_type_them() {
        for (text, host, port) in [
            ("hub.example.com:443", "hub.example.com", 443),
            (" https://hub.example.com/\n", "hub.example.com", 8443),
            ("grpcs://192.0.2.1:30443", "192.0.2.1", 30443),
            ("[2001:db8::1]:443", "2001:db8::1", 443),
            ("[2001:db8::1]", "2001:db8::1", 8443),
            ("2001:db8::1", "2001:db8::1", 8443),
        ] {
            assert_eq!(host_and_port(text).unwrap(), (host.to_owned(), port), "{text}");
        }
        for text in ["", ":443", "hub:", "hub:0", "hub:99999", "hub/path", "two words"] {
            assert!(host_and_port(text).is_err(), "{text}");
        }
    }

    fn authority() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    /// Dials a server that shows `shown` beside a certificate for `name` from `signer`, with a pin of `pinned`.
    async fn dial(
        name: &str,
        signer: &CertifiedIssuer<'_, KeyPair>,
        shown: &CertificateDer<'static>,
        pin: &CertificateDer<'static>,
    ) -> Result<(), DialError> {
        let key = KeyPair::generate().unwrap();
        let leaf = CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, signer).unwrap();
        let config = rustls::ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(
                vec![leaf.der().clone(), shown.clone()],
                PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
            )
            .unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let token = JoinToken { tenant: "east".into(), secret: [0; 32], authority: JoinToken::pin(pin) };
        let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
        let serve = async { acceptor.accept(listener.accept().await?.0).await };
        tokio::join!(pinned(&address, &token), serve).0.map(drop)
    }

    #[tokio::test]
    async fn only_the_hubs_name_from_the_pinned_authority_is_trusted() {
        let (ours, other) = (authority(), authority());
        dial(HUB_SERVER_NAME, &ours, ours.der(), ours.der()).await.unwrap();
        for outcome in [
            dial("other.example", &ours, ours.der(), ours.der()).await,
            dial(HUB_SERVER_NAME, &other, other.der(), ours.der()).await,
            dial(HUB_SERVER_NAME, &other, ours.der(), ours.der()).await,
        ] {
            assert!(matches!(outcome, Err(DialError::Untrusted(..))), "{outcome:?}");
        }
    }
}
