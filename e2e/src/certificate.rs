//! Certificates for a test's listeners and clients.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

/// A root that exists only for one test.
pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    /// A new root, with a new key.
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        // OpenSSL finds an issuer by its name alone.
        params.distinguished_name.push(DnType::CommonName, format!("root {}", MADE.fetch_add(1, Ordering::Relaxed)));
        Self(CertifiedIssuer::self_signed(params, new_key()).expect("the root is signed"))
    }

    /// A certificate for DNS names, wildcards or IP addresses, with a new key. It suits a server or a client.
    pub fn issue(&self, names: &[&str]) -> Certificate {
        self.sign(names, None)
    }

    /// A certificate like those of [`issue`](Self::issue) that ends at `end`, which may have passed.
    pub fn issue_until(&self, names: &[&str], end: Timestamp) -> Certificate {
        self.sign(names, Some(end))
    }

    fn sign(&self, names: &[&str], end: Option<Timestamp>) -> Certificate {
        let names: Vec<_> = names.iter().map(ToString::to_string).collect();
        let mut params = CertificateParams::new(names.clone()).expect("the names are ASCII");
        params.distinguished_name.push(DnType::CommonName, names.first().map_or("nameless", String::as_str));
        if let Some(end) = end {
            params.not_after = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(end.as_second().unsigned_abs());
        }
        let key = new_key();
        let certificate = params.signed_by(&key, &self.0).expect("the certificate is signed");
        Certificate { der: certificate.der().to_vec(), pem: certificate.pem(), key_pem: key.serialize_pem() }
    }

    /// The root's certificate.
    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A ConfigMap with the root's certificate as `ca.crt`.
    pub fn config_map(&self, name: &str) -> Value {
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": name }, "data": { "ca.crt": self.pem() } })
    }

    pub(crate) fn der(&self) -> &CertificateDer<'static> {
        self.0.der()
    }
}

impl Default for Authority {
    fn default() -> Self {
        Self::new()
    }
}

/// A certificate with its key.
#[derive(Clone, Debug)]
pub struct Certificate {
    der: Vec<u8>,
    pem: String,
    key_pem: String,
}

impl Certificate {
    /// The certificate as [`Web::peer_certificate`](crate::Web::peer_certificate) returns it.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// The certificate.
    pub fn pem(&self) -> &str {
        &self.pem
    }

    /// The key, in PKCS #8.
    pub fn key_pem(&self) -> &str {
        &self.key_pem
    }

    /// This certificate with a key that does not match it.
    pub fn with_key_of(&self, other: &Self) -> Self {
        Self { key_pem: other.key_pem.clone(), ..self.clone() }
    }

    /// A Secret of type `kubernetes.io/tls`.
    pub fn secret(&self, name: &str) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": "kubernetes.io/tls",
            "metadata": { "name": name },
            "stringData": { "tls.crt": self.pem, "tls.key": self.key_pem },
        })
    }

    pub(crate) fn key(&self) -> Result<PrivateKeyDer<'static>> {
        Ok(PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes())?)
    }
}

fn new_key() -> KeyPair {
    KeyPair::generate().expect("the system has randomness")
}
