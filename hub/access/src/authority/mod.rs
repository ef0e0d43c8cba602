//! One version of the CA Secret: it issues certificates, and says whether one is ours.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fairlead_api::SecretRecord;
use fairlead_proto::{HUB_SERVER_NAME, JoinToken};
use jiff::{SignedDuration, Timestamp};
use rcgen::{
    CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    PublicKeyData, SanType,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;
use x509_parser::parse_x509_certificate;

use crate::identity::{Identity, Leaf};
use crate::signing_key::SigningKey;
use crate::tls::provider;

pub const CERTIFICATE: &str = "tls.crt";
pub const PRIVATE_KEY: &str = "tls.key";
pub const BUNDLE: &str = "ca.crt";

/// How far behind ours the clock of a client may be.
pub const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

pub struct Authority {
    issuer: Issuer<'static, SigningKey>,
    signer: CertificateDer<'static>,
    bundle: String,
    clients: Arc<dyn ClientCertVerifier>,
}

impl Authority {
    /// Reads a CA Secret, and proves that what it signs can be verified.
    pub fn load(secret: &SecretRecord, now: Timestamp) -> anyhow::Result<Self> {
        let signer = certificates(secret, CERTIFICATE)?.into_iter().next().context("tls.crt holds no certificate")?;
        let (_, parsed) = parse_x509_certificate(&signer).ok().context("tls.crt is not an X.509 certificate")?;
        ensure!(parsed.is_ca(), "tls.crt must be a CA's certificate (with cert-manager, set isCA)");
        ensure!(now.as_second() <= parsed.validity().not_after.timestamp(), "tls.crt has expired");
        let public = parsed.public_key().subject_public_key.data.to_vec();
        let key = SigningKey::new(secret.text(PRIVATE_KEY).unwrap_or_default(), public)?;

        let mut trusted = certificates(secret, BUNDLE)?;
        if !trusted.contains(&signer) {
            trusted.push(signer.clone());
        }
        let authority = Self {
            issuer: Issuer::from_ca_cert_der(&signer, key).context("tls.crt cannot issue certificates")?,
            clients: WebPkiClientVerifier::builder_with_provider(roots(&trusted)?, provider()).build()?,
            bundle: trusted.iter().map(|certificate| pem(certificate)).collect(),
            signer,
        };
        authority.prove(now).context("what tls.key signs does not verify against tls.crt")?;
        Ok(authority)
    }

    /// Every trusted authority in PEM, the signer included.
    pub fn bundle(&self) -> &str {
        &self.bundle
    }

    /// The certificate that signs, in DER.
    pub fn signer(&self) -> &[u8] {
        &self.signer
    }

    /// What a join token pins.
    pub fn pin(&self) -> [u8; 32] {
        JoinToken::pin(&self.signer)
    }

    /// A certificate in PEM that serves only to prove `identity` to the hub.
    pub fn issue_client(
        &self,
        identity: &Identity,
        key: &impl PublicKeyData,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> anyhow::Result<String> {
        let mut params = params("Fairlead client", now - backdating(lifetime), now + lifetime)?;
        params.subject_alt_names = vec![SanType::URI(identity.to_string().try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        Ok(pem(self.sign(params, key)?.der()))
    }

    /// A key and chain for the hub. The chain has the signer, since a joining agent knows only its hash.
    pub fn issue_server(&self, lifetime: SignedDuration, now: Timestamp) -> anyhow::Result<CertifiedKey> {
        let mut params = params(HUB_SERVER_NAME, now - CLOCK_SKEW, now + lifetime)?;
        params.subject_alt_names = vec![SanType::DnsName(HUB_SERVER_NAME.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        let chain = vec![self.sign(params, &key)?.der().clone(), self.signer.clone()];
        Ok(CertifiedKey::from_der(chain, key.into(), &provider())?)
    }

    /// The claims of a client certificate that a trusted authority has issued. **It may have expired.**
    pub fn recognise(&self, chain: &[CertificateDer<'_>]) -> Option<Leaf> {
        let certificate = chain.first()?;
        let leaf = Leaf::parse(certificate)?;
        // With no intermediates: every signer is in the bundle itself, and a sibling under the same root is not ours.
        self.clients.verify_client_cert(certificate, &[], unix(leaf.not_after)).ok()?;
        Some(leaf)
    }

    /// Whether the present signer, and not merely a trusted one, has issued `certificate`.
    pub fn has_signed(&self, certificate: &[u8]) -> bool {
        match (parse_x509_certificate(certificate), parse_x509_certificate(&self.signer)) {
            (Ok((_, leaf)), Ok((_, signer))) => {
                leaf.issuer() == signer.subject() && leaf.verify_signature(Some(signer.public_key())).is_ok()
            }
            _ => false,
        }
    }

    fn sign(&self, mut params: CertificateParams, key: &impl PublicKeyData) -> anyhow::Result<rcgen::Certificate> {
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer)?)
    }

    fn prove(&self, now: Timestamp) -> anyhow::Result<()> {
        let sample = self.issue_server(CLOCK_SKEW, now)?;
        let signer = roots(std::slice::from_ref(&self.signer))?;
        let verifier = WebPkiServerVerifier::builder_with_provider(signer, provider()).build()?;
        let name = ServerName::try_from(HUB_SERVER_NAME)?;
        verifier.verify_server_cert(sample.end_entity_cert()?, &[], &name, &[], unix(now))?;
        Ok(())
    }
}

/// A P-256 key. rcgen's default, P-384, is several times slower and not among Envoy's default curves.
pub fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// How long before its issue a client certificate begins. It is small, so that half way is still about half its life.
pub fn backdating(lifetime: SignedDuration) -> SignedDuration {
    SignedDuration::from_secs((lifetime.as_secs() / 10).min(300))
}

/// The fields that every certificate has.
pub fn params(name: &str, not_before: Timestamp, not_after: Timestamp) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::default();
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params.serial_number = Some(rand::random::<[u8; 16]>().to_vec().into());
    params.not_before = OffsetDateTime::from_unix_timestamp(not_before.as_second())?;
    params.not_after = OffsetDateTime::from_unix_timestamp(not_after.as_second())?;
    Ok(params)
}

fn certificates(secret: &SecretRecord, key: &str) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let text = secret.data.get(key).map_or(&[][..], Vec::as_slice);
    let all = CertificateDer::pem_slice_iter(text).collect::<Result<Vec<_>, _>>().ok();
    all.filter(|all| !all.is_empty() || text.trim_ascii().is_empty())
        .with_context(|| format!("{key} must hold certificates in PEM"))
}

fn roots(certificates: &[CertificateDer<'static>]) -> anyhow::Result<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates {
        roots.add(certificate.clone()).context("a certificate in ca.crt or tls.crt cannot be read")?;
    }
    Ok(roots.into())
}

fn pem(certificate: &[u8]) -> String {
    let lines: Vec<String> = certificate.chunks(48).map(|line| STANDARD.encode(line)).collect();
    format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
}

fn unix(time: Timestamp) -> UnixTime {
    UnixTime::since_unix_epoch(Duration::from_secs(time.as_second().try_into().unwrap_or_default()))
}

#[cfg(test)]
mod tests;
