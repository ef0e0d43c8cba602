//! One CA certificate together with its key.

use anyhow::{Context, bail, ensure};
use fairlead_proto::HUB_SERVER_NAME;
use jiff::{SignedDuration, Timestamp};
use rcgen::string::{BmpString, UniversalString};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PublicKeyData, SanType,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{CertificateDer, ServerName};
use x509_parser::der_parser::asn1_rs::Tag;
use x509_parser::parse_x509_certificate;
use x509_parser::x509::X509Name;

use super::signing_key::SigningKey;
use super::{CLOCK_SKEW, new_key, params, roots, unix};
use crate::{JoinToken, provider};

pub struct Signer {
    pub certificate: CertificateDer<'static>,
    pub expires: Timestamp,
    name: DistinguishedName,
    issuer: Issuer<'static, SigningKey>,
}

impl Signer {
    /// Reads a CA's certificate and its key in PEM, and proves that they belong together. The CA may have expired.
    pub fn new(certificate: CertificateDer<'static>, key: &str, now: Timestamp) -> anyhow::Result<Self> {
        let (_, parsed) = parse_x509_certificate(&certificate).ok().context("tls.crt is not an X.509 certificate")?;
        ensure!(parsed.is_ca(), "tls.crt must be a CA's certificate (with cert-manager, set isCA)");
        let key = SigningKey::new(key, parsed.public_key().subject_public_key.data.to_vec())?;
        let signer = Self {
            expires: Timestamp::from_second(parsed.validity().not_after.timestamp()).unwrap_or(Timestamp::MAX),
            name: distinguished_name(parsed.subject()).context("the subject of tls.crt cannot be read")?,
            issuer: Issuer::from_ca_cert_der(&certificate, key).context("tls.crt cannot issue certificates")?,
            certificate,
        };
        signer.prove(now).context("what tls.key signs does not verify against tls.crt")?;
        Ok(signer)
    }

    /// The hash by which a join token names this CA.
    pub fn pin(&self) -> [u8; 32] {
        JoinToken::pin(&self.certificate)
    }

    /// Whether both CAs have one name and one key, as after a renewal that kept the key. Each then verifies what the
    /// other has signed.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.name == other.name && self.issuer.key().der_bytes() == other.issuer.key().der_bytes()
    }

    /// Issues a certificate that cannot sign others.
    pub fn issue_leaf(
        &self,
        mut params: CertificateParams,
        key: &impl PublicKeyData,
    ) -> anyhow::Result<CertificateDer<'static>> {
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(key, &self.issuer)?.into())
    }

    /// Issues a certificate for the server `name`, with a new key.
    pub fn issue_server(
        &self,
        name: &str,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> anyhow::Result<(CertificateDer<'static>, KeyPair)> {
        let mut params = params(name, now - CLOCK_SKEW, now + lifetime)?;
        params.subject_alt_names = vec![SanType::DnsName(name.try_into()?)];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let key = new_key()?;
        Ok((self.issue_leaf(params, &key)?, key))
    }

    /// Issues a cross-certificate, with which a client that trusts only this CA accepts a server of `other`.
    pub fn cross_sign(
        &self,
        other: &Self,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> anyhow::Result<CertificateDer<'static>> {
        let mut params = params("", now - CLOCK_SKEW, now + lifetime)?;
        params.distinguished_name = other.name.clone();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(other.issuer.key(), &self.issuer)?.into())
    }

    fn prove(&self, now: Timestamp) -> anyhow::Result<()> {
        let (sample, _) = self.issue_server(HUB_SERVER_NAME, CLOCK_SKEW, now)?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots([&self.certificate])?, provider()).build()?;
        verifier.verify_server_cert(&sample, &[], &ServerName::try_from(HUB_SERVER_NAME)?, &[], unix(now))?;
        Ok(())
    }
}

/// Whether the CA with the certificate `issuer` has signed `certificate`. Both are in DER.
pub fn has_signed(issuer: &[u8], certificate: &[u8]) -> bool {
    match (parse_x509_certificate(certificate), parse_x509_certificate(issuer)) {
        (Ok((_, signed)), Ok((_, issuer))) => {
            signed.issuer() == issuer.subject() && signed.verify_signature(Some(issuer.public_key())).is_ok()
        }
        _ => false,
    }
}

/// A name in rcgen's form, with each string type kept, since clients compare names byte by byte. rcgen does not export
/// its own conversion.
fn distinguished_name(name: &X509Name<'_>) -> anyhow::Result<DistinguishedName> {
    let mut converted = DistinguishedName::new();
    for attribute in name.iter_attributes() {
        let oid: Vec<u64> = attribute.attr_type().iter().context("an attribute's type is too large")?.collect();
        let bytes = attribute.attr_value().data;
        let text = || std::str::from_utf8(bytes);
        let value = match attribute.attr_value().header.tag() {
            Tag::Utf8String => DnValue::Utf8String(text()?.to_owned()),
            Tag::PrintableString => DnValue::PrintableString(text()?.try_into()?),
            Tag::Ia5String => DnValue::Ia5String(text()?.try_into()?),
            Tag::T61String => DnValue::TeletexString(text()?.try_into()?),
            Tag::BmpString => DnValue::BmpString(BmpString::from_utf16be(bytes.to_vec())?),
            Tag::UniversalString => DnValue::UniversalString(UniversalString::from_utf32be(bytes.to_vec())?),
            other => bail!("an attribute has the type {other}, which is no string"),
        };
        converted.push(DnType::from_oid(&oid), value);
    }
    Ok(converted)
}
