//! Authorities and certificates, as the model's Secrets and as rustls takes them.

use std::sync::Arc;

use fairlead_proto::Secret;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};

/// An issuer, and the intermediate certificates that follow each of its leaves.
pub struct Authority(CertifiedIssuer<'static, KeyPair>, String);

impl Authority {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, "authority");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap(), String::new())
    }

    /// An intermediate authority that this one has signed.
    pub fn intermediate(&self, name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        let issuer = CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &self.0).unwrap();
        let chain = issuer.pem() + &self.1;
        Self(issuer, chain)
    }

    pub fn secret(&self) -> Secret {
        Secret { certificates: self.0.pem(), ..Default::default() }
    }

    /// A certificate for `names`, which are separated by spaces.
    pub fn issue(&self, names: &str) -> Secret {
        let key = KeyPair::generate().unwrap();
        let mut params = CertificateParams::new(names.split(' ').map(String::from).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(DnType::CommonName, names.split(' ').next().unwrap());
        Secret {
            certificates: params.signed_by(&key, &self.0).unwrap().pem() + &self.1,
            key: key.serialize_pem(),
            origin: None,
            ..Default::default()
        }
    }

    /// A client that trusts this authority.
    pub fn client(&self, identity: Option<&Secret>) -> ClientConfig {
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(self.roots());
        match identity {
            Some(identity) => config.with_client_auth_cert(chain(identity), key(identity)).unwrap(),
            None => config.with_no_client_auth(),
        }
    }

    /// A server for `names`. If `mutual`, its clients need a certificate from this authority.
    pub fn server(&self, names: &str, mutual: bool) -> ServerConfig {
        let verifier = if mutual {
            WebPkiClientVerifier::builder_with_provider(self.roots(), provider()).build().unwrap()
        } else {
            WebPkiClientVerifier::no_client_auth()
        };
        let identity = self.issue(names);
        ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(chain(&identity), key(&identity))
            .unwrap()
    }

    fn roots(&self) -> Arc<RootCertStore> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        roots.into()
    }
}

#[allow(deprecated, reason = "ring is the one provider in the workspace")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn leaf(secret: &Secret) -> CertificateDer<'static> {
    CertificateDer::from_pem_slice(secret.certificates.as_bytes()).unwrap()
}

fn chain(secret: &Secret) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(secret.certificates.as_bytes()).map(Result::unwrap).collect()
}

fn key(secret: &Secret) -> PrivateKeyDer<'static> {
    PrivateKeyDer::from_pem_slice(secret.key.as_bytes()).unwrap()
}
