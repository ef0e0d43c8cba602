//! The CA Secret, as the operator or cert-manager has written it.

use anyhow::{Context, ensure};
use jiff::Timestamp;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::signer::{Signer, has_signed};
use super::{BUNDLE, CERTIFICATE, PRIVATE_KEY, SecretData, roots};

/// One usable version of the CA Secret. It has no `Debug`, to keep the key out of logs.
pub struct CaSecret {
    /// The first certificate in `tls.crt`.
    pub certificate: CertificateDer<'static>,
    /// The private key in `tls.key`, in PEM.
    pub key: String,
    /// The certificates in `ca.crt`.
    pub listed: Vec<CertificateDer<'static>>,
    /// All certificates in `tls.crt`.
    chain: Vec<CertificateDer<'static>>,
}

impl CaSecret {
    /// Reads the CA Secret. It fails unless the certificate and the key make a CA that has not expired.
    pub fn load(secret: &SecretData, now: Timestamp) -> anyhow::Result<Self> {
        let (chain, listed) = (certificates(secret, CERTIFICATE)?, certificates(secret, BUNDLE)?);
        let certificate = chain.first().context("tls.crt holds no certificate")?.clone();
        let key = secret.get(PRIVATE_KEY).map(|key| String::from_utf8_lossy(key).into_owned()).unwrap_or_default();
        ensure!(now <= Signer::new(certificate.clone(), &key, now)?.expires, "tls.crt has expired");
        roots(&listed)?;
        Ok(Self { certificate, key, listed, chain })
    }

    /// The authorities in `ca.crt` that agents and Envoys are to trust. cert-manager puts an intermediate's root there,
    /// and whoever else gets certificates from that root must not pass for the hub.
    pub fn published(&self) -> impl Iterator<Item = &CertificateDer<'static>> {
        self.listed.iter().filter(|listed| !self.chain.iter().any(|link| has_signed(listed, link)))
    }
}

fn certificates(secret: &SecretData, key: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let text = secret.get(key).map_or(&[][..], Vec::as_slice);
    let all = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty() || text.trim_ascii().is_empty())
        .with_context(|| format!("{key} must hold certificates in PEM"))
}
