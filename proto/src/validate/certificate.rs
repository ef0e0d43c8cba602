//! Secrets: a chain with its key, or authorities. The rules are those by which Envoy and BoringSSL refuse one.

use prost::Message;
use x509_parser::oid_registry::OID_X509_EXT_SUBJECT_ALT_NAME;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::field::{inside, origin, present, quoted, within};
use super::{Checked, Invalid, der, key};
use crate::pem::{self, Block};
use crate::{Secret, limits};

/// The object identifier of the TLS Feature extension, 1.3.6.1.5.5.7.1.24.
const MUST_STAPLE: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 1, 24];
/// The tags of the alternative names that Envoy counts: a DNS name, a URI and an IP address.
const HOST_NAMES: [u8; 3] = [0x82, 0x86, 0x87];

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

fn certificate(bytes: &[u8]) -> Result<X509Certificate<'_>, Invalid> {
    let parsed = der::is_certificate(bytes).then(|| X509Certificate::from_der(bytes).ok()).flatten();
    parsed.map(|(_, certificate)| certificate).ok_or_else(|| Invalid("it is not valid X.509: issue it again".into()))
}

fn leaf(leaf: &X509Certificate<'_>) -> Checked {
    let alternatives = leaf.get_extension_unique(&OID_X509_EXT_SUBJECT_ALT_NAME).ok().flatten();
    let alternatives = alternatives.and_then(|extension| der::sequence(extension.value)).unwrap_or_default();
    let is_name = |(tag, _): &der::Element<'_>| HOST_NAMES.contains(tag);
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
