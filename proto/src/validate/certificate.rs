//! Secrets: a chain with its key, or authorities. The rules are those by which Envoy and BoringSSL refuse one.

use prost::Message;
use x509_parser::asn1_rs::Tag;
use x509_parser::prelude::{FromDer, GeneralName, X509Certificate, X509Name, X509Version};

use super::field::{inside, origin, present, quoted, within};
use super::{Checked, Invalid, key};
use crate::pem::{self, Block};
use crate::{Secret, limits};

/// The object identifier of the TLS Feature extension, 1.3.6.1.5.5.7.1.24.
const MUST_STAPLE: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 1, 24];

/// Checks a Secret. No message holds any part of its key.
pub fn secret(secret: &Secret) -> Checked {
    within("its size in bytes", secret.encoded_len(), 0..=limits::SECRET_BYTES)?;
    origin(present("origin", &secret.origin)?)?;

    let blocks = blocks("certificates", &secret.certificates)?;
    let mut chain = Vec::new();
    for (number, block) in (1..).zip(&blocks) {
        require!(!block.is_key(), "the certificates must not hold a private key: remove it");
        require!(block.label == "CERTIFICATE", "the certificates must not hold a block {}", quoted(&block.label));
        chain.push(certificate(&block.der).map_err(inside(format_args!("certificate {number}")))?);
    }
    if secret.key.is_empty() {
        return Ok(());
    }

    within("the number of certificates in the chain", chain.len(), 1..=limits::CHAIN_CERTIFICATES)?;
    let keys = self::blocks("key", &secret.key)?;
    require!(keys.len() == 1 && keys[0].is_key(), "the key must be one private key in PEM, and nothing else");
    key::pair(&keys[0], &chain[0])?;
    leaf(&chain[0]).map_err(inside("the first certificate"))
}

/// At least one block. Libraries disagree on untidy PEM, so Envoy might read other blocks from it than we do.
fn blocks(what: &str, text: &str) -> Result<Vec<Block>, Invalid> {
    let blocks = pem::read(text).map_err(|cause| Invalid(format!("the {what} cannot be read as PEM: {cause}")))?;
    require!(!blocks.is_empty(), "the {what} must be in PEM, from a line -----BEGIN, and in base64 only once");
    require!(
        pem::write(&blocks).lines().eq(text.replace("\r\n", "\n").replace("-----\n\n", "-----\n").trim_end().lines()),
        "the {what} must be PEM in lines of 64 characters, with no text around the blocks"
    );
    Ok(blocks)
}

fn certificate(der: &[u8]) -> Result<X509Certificate<'_>, Invalid> {
    let (rest, parsed) = X509Certificate::from_der(der).map_err(|_| Invalid("it is not valid X.509".into()))?;
    require!(rest.is_empty() && key::is_der(der), "it is not valid DER");
    let plain = parsed.version() == X509Version::V1 && parsed.extensions().is_empty();
    require!(plain || parsed.version() == X509Version::V3, "it must be of X.509 version 3");
    require!(readable(parsed.subject()) && readable(parsed.issuer()), "its subject or issuer is not valid text");
    Ok(parsed)
}

fn readable(name: &X509Name<'_>) -> bool {
    name.iter_attributes().map(|attribute| attribute.attr_value()).all(|value| match value.tag() {
        Tag::Utf8String => str::from_utf8(value.data).is_ok(),
        Tag::BmpString => value.data.len() % 2 == 0 && value.data.chunks(2).all(|c| !(0xd8..=0xdf).contains(&c[0])),
        tag => {
            matches!(tag, Tag::PrintableString | Tag::Ia5String | Tag::T61String | Tag::NumericString | Tag::BitString)
        }
    })
}

fn leaf(leaf: &X509Certificate<'_>) -> Checked {
    let alternatives =
        leaf.subject_alternative_name().map_err(|_| Invalid("its alternative names cannot be read".into()))?;
    let alternatives = alternatives.map_or(&[][..], |extension| &extension.value.general_names);
    let is_name = |name: &GeneralName<'_>| {
        matches!(name, GeneralName::DNSName(_) | GeneralName::IPAddress(_) | GeneralName::URI(_))
    };
    match leaf.subject().iter_common_name().next() {
        Some(common) => require!(!common.as_slice().is_empty(), "its common name must not be empty: issue it again"),
        None => require!(alternatives.iter().any(is_name), "it must have a DNS name or a common name: issue it again"),
    }
    require!(
        leaf.extensions().iter().all(|extension| extension.oid.as_bytes() != MUST_STAPLE),
        "it demands OCSP stapling, which is not supported: issue it without must-staple"
    );
    Ok(())
}
