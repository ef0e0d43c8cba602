//! Opens TLS to a backend as Envoy would, to find out why Envoy cannot. Envoy's counts say only that a connect failed.
//!
//! The hub's TLS library is not Envoy's, so it reports only faults that every library refuses. Nothing is sent after
//! the handshake, and nothing is trusted because of it.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use fairlead_pki::provider;
use fairlead_proto::BackendTls;
use fairlead_proto::handshake::Outcome;
use parking_lot::Mutex;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, InvalidMessage, SignatureScheme};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509Error};
use x509_parser::public_key::PublicKey;

const DEADLINE: Duration = Duration::from_secs(2);
/// The most signatures that are checked for one backend, which chooses how long its chain is.
const SIGNATURES: usize = 8;

/// The TLS that Envoy opens to a destination.
#[derive(Clone)]
pub struct Expected {
    pub tls: BackendTls,
    /// The PEM of the authorities that `tls` names, if the hub has their Secret.
    pub authorities: Option<String>,
    /// Whether a PROXY protocol header comes first. The hub sends none, so it cannot try such a backend.
    pub proxied: bool,
}

/// A connection to a backend that is yet to be made, to a NodePort or through the relay.
pub trait Connect: Future<Output = io::Result<Self::Stream>> {
    type Stream: AsyncRead + AsyncWrite + Unpin;
}

impl<F: Future<Output = io::Result<S>>, S: AsyncRead + AsyncWrite + Unpin> Connect for F {
    type Stream = S;
}

impl Expected {
    /// Makes one handshake with `target`, if there is a node or a pod that accepts connections.
    pub async fn try_at(&self, target: Option<impl Connect>) -> Outcome {
        if !self.tls.authorities.is_empty() && self.authorities.is_none() {
            return Outcome::NoAuthorities;
        }
        let (Some(target), chain) = (target.filter(|_| !self.proxied), Arc::new(Chain::default())) else {
            return Outcome::Inconclusive;
        };
        let ended = timeout(DEADLINE, self.shake(target, chain.clone())).await;
        // A backend that wants a client certificate shows its own before it gives up.
        let fault = self.fault(&chain.0.lock());
        fault.unwrap_or(match ended {
            Ok(Ok(())) => Outcome::Completed,
            Ok(Err(error)) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(Error::InvalidMessage(InvalidMessage::InvalidContentType)) => Outcome::NotTls,
                _ => Outcome::Inconclusive,
            },
            Err(_) => Outcome::Inconclusive,
        })
    }

    /// Whether `target` shows an RSA certificate that may decrypt but not sign. `None` if it shows none. A certificate
    /// that is to be verified counts only if it passes, so that nobody on the way can weaken the handshake.
    pub async fn only_decrypts(&self, target: impl Connect) -> Option<bool> {
        let shown = Arc::new(Chain::default());
        drop(timeout(DEADLINE, self.shake(target, shown.clone())).await);
        let chain = shown.0.lock();
        let (_, leaf) = X509Certificate::from_der(chain.first()?).ok()?;
        let is_genuine = self.tls.unverified || (self.authorities.is_some() && self.fault(&chain).is_none());
        let is_rsa = matches!(leaf.public_key().parsed(), Ok(PublicKey::RSA(_)));
        let usage = leaf.key_usage().ok()?.map(|usage| *usage.value);
        Some(is_genuine && is_rsa && usage.is_some_and(|usage| usage.key_encipherment() && !usage.digital_signature()))
    }

    async fn shake(&self, target: impl Connect, chain: Arc<Chain>) -> io::Result<()> {
        let versions = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let verified = versions.map_err(io::Error::other)?.dangerous().with_custom_certificate_verifier(chain);
        // No name is sent for an address, as Envoy sends none for an empty name.
        let name = ServerName::try_from(self.tls.server_name.clone()).unwrap_or_else(|_| Ipv4Addr::UNSPECIFIED.into());
        let connector = TlsConnector::from(Arc::new(verified.with_no_client_auth()));
        connector.connect(name, target.await?).await.map(drop)
    }

    /// What Envoy is sure to refuse in a backend's chain.
    fn fault(&self, chain: &[CertificateDer]) -> Option<Outcome> {
        let chain = parsed(chain).filter(|_| !self.tls.unverified)?;
        let leaf = chain.first()?;
        if self.authorities.as_deref().is_some_and(|pem| is_issued_by(&chain, pem) == Some(false)) {
            Some(Outcome::UnknownIssuer)
        } else if !leaf.validity().is_valid() {
            Some(Outcome::OutOfDate)
        } else {
            (!self.is_named_in(leaf)?).then_some(Outcome::WrongName)
        }
    }

    fn is_named_in(&self, leaf: &X509Certificate) -> Option<bool> {
        let BackendTls { server_name, dns_names, uris, .. } = &self.tls;
        let retention =
            if dns_names.is_empty() && uris.is_empty() { std::slice::from_ref(server_name) } else { dns_names };
        let fits = |name: &str, host: &str| match name.split_once('*') {
            Some((_, suffix)) => host.ends_with(&suffix.to_ascii_lowercase()),
            None => name.eq_ignore_ascii_case(host),
        };
        let names = leaf.subject_alternative_name().ok()?;
        Some(names.iter().flat_map(|names| &names.value.general_names).any(|name| match name {
            GeneralName::DNSName(name) => retention.iter().any(|host| fits(name, host)),
            GeneralName::URI(uri) => uris.iter().any(|wanted| wanted == uri),
            _ => false,
        }))
    }
}

fn parsed<'a>(all: &'a [CertificateDer]) -> Option<Vec<X509Certificate<'a>>> {
    all.iter().map(|der| Some(X509Certificate::from_der(der).ok()?.1)).collect()
}

/// Whether some certificate of `chain` is one of the authorities, or may have been signed by one.
fn is_issued_by(chain: &[X509Certificate], authorities: &str) -> Option<bool> {
    let encoded: Vec<_> = CertificateDer::pem_slice_iter(authorities.as_bytes()).collect::<Result<_, _>>().ok()?;
    let authorities = parsed(&encoded)?;
    let mut checked = 0;
    for certificate in (chain.len() <= SIGNATURES).then_some(chain)? {
        let issuer = certificate.issuer().to_string();
        for authority in &authorities {
            if authority.signature_value == certificate.signature_value {
                return Some(true);
            }
            if authority.subject().to_string().eq_ignore_ascii_case(&issuer) {
                checked += 1;
                let verdict =
                    (checked <= SIGNATURES).then(|| certificate.verify_signature(Some(authority.public_key())))?;
                if verdict != Err(X509Error::SignatureVerificationError) {
                    return Some(true);
                }
            }
        }
    }
    Some(false)
}

/// Keeps the chain that a backend presents, and lets the handshake go on whatever it is.
#[derive(Debug, Default)]
struct Chain(Mutex<Vec<CertificateDer<'static>>>);

impl ServerCertVerifier for Chain {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        rest: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        *self.0.lock() = [leaf].into_iter().chain(rest).map(|der| der.to_vec().into()).collect();
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        provider().signature_verification_algorithms.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
    use rustls::ServerConfig;
    use rustls::pki_types::PrivatePkcs8KeyDer;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream};
    use tokio_rustls::TlsAcceptor;

    use super::*;

    /// All of these roots have the same name, so only a signature tells them apart.
    fn root() -> CertifiedIssuer<'static, KeyPair> {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    }

    /// Serves one connection on loopback: with a certificate for a name that ends in a year, or else in plain HTTP.
    async fn backend(root: &CertifiedIssuer<'static, KeyPair>, certificate: Option<(&str, i32)>) -> SocketAddr {
        let acceptor = certificate.map(|(name, year)| {
            let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
            params.not_after = rcgen::date_time_ymd(year, 1, 1);
            let chain = vec![params.signed_by(&key, root).unwrap().der().clone()];
            let config = ServerConfig::builder_with_provider(provider());
            let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
            let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
            TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()))
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            match acceptor {
                Some(acceptor) => drop(acceptor.accept(&mut stream).await),
                None => stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap(),
            }
            drop(stream.read_to_end(&mut Vec::new()).await);
        });
        address
    }

    #[tokio::test]
    async fn a_handshake_names_what_is_wrong_with_a_backends_tls() {
        let (own, other) = (root(), root());
        let tls = BackendTls { server_name: "api.shop.test".into(), authorities: "ca".into(), ..BackendTls::default() };
        let verified = Expected { tls, authorities: Some(own.pem()), proxied: false };
        let unverified = Expected {
            tls: BackendTls { unverified: true, ..BackendTls::default() },
            authorities: None,
            proxied: false,
        };
        let lacking = Expected { authorities: None, ..verified.clone() };
        for (expected, issuer, certificate, outcome) in [
            (&verified, &own, Some(("api.shop.test", 4000)), Outcome::Completed),
            (&verified, &own, Some(("*.shop.test", 4000)), Outcome::Completed),
            (&verified, &own, Some(("www.shop.test", 4000)), Outcome::WrongName),
            (&verified, &own, Some(("api.shop.test", 2001)), Outcome::OutOfDate),
            (&verified, &other, Some(("api.shop.test", 4000)), Outcome::UnknownIssuer),
            (&verified, &own, None, Outcome::NotTls),
            (&unverified, &other, Some(("www.shop.test", 2001)), Outcome::Completed),
            (&unverified, &own, None, Outcome::NotTls),
            (&lacking, &own, Some(("api.shop.test", 4000)), Outcome::NoAuthorities),
        ] {
            assert_eq!(
                expected.try_at(Some(TcpStream::connect(backend(issuer, certificate).await))).await,
                outcome,
                "{certificate:?}"
            );
        }
    }
}
