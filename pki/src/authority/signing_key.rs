//! A CA's private key. rcgen reads only PKCS #8, while cert-manager writes PKCS #1 and SEC 1, which rustls reads.

use anyhow::Context;
use rcgen::{PublicKeyData, SignatureAlgorithm};
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::sign::Signer;

pub struct SigningKey {
    signer: Box<dyn Signer>,
    algorithm: &'static SignatureAlgorithm,
    public: Vec<u8>,
}

impl SigningKey {
    /// Reads a key in PEM. `public` is the public key of its certificate; whether the two match is not checked here.
    pub fn new(pem: &str, public: Vec<u8>) -> anyhow::Result<Self> {
        const UNSUPPORTED: &str = "tls.key must be ECDSA (P-256 or P-384) or RSA (2048 to 4096 bits)";
        let schemes = [
            (SignatureScheme::ECDSA_NISTP256_SHA256, &rcgen::PKCS_ECDSA_P256_SHA256),
            (SignatureScheme::ECDSA_NISTP384_SHA384, &rcgen::PKCS_ECDSA_P384_SHA384),
            (SignatureScheme::RSA_PKCS1_SHA256, &rcgen::PKCS_RSA_SHA256),
        ];
        // The parser's own error may quote the key.
        let der = PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok().context("tls.key must be a private key in PEM")?;
        let key = rustls::crypto::ring::sign::any_supported_type(&der).ok().context(UNSUPPORTED)?;
        let usable = |(scheme, algorithm)| Some((key.choose_scheme(&[scheme])?, algorithm));
        let (signer, algorithm) = schemes.into_iter().find_map(usable).context(UNSUPPORTED)?;
        Ok(Self { signer, algorithm, public })
    }
}

impl PublicKeyData for SigningKey {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.algorithm
    }
}

impl rcgen::SigningKey for SigningKey {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.signer.sign(message).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}
