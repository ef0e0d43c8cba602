//! Secrets: a chain with its key, authorities, or a key set. The checks refuse whatever Envoy and BoringSSL would,
//! and `envoy/tests/rendered/secrets` holds them against a real Envoy.

mod der;
mod key;
pub mod key_set;
#[cfg(test)]
mod tests;

use fairlead_proto::validate::{Checked, Invalid, inside, origin, present, quoted, within};
use fairlead_proto::{Origin, Secret, SecretContent, limits, require};
use prost::Message;
use x509_parser::oid_registry::OID_X509_EXT_SUBJECT_ALT_NAME;
use x509_parser::prelude::{FromDer, X509Certificate};

use crate::pem;
use crate::pem::Pem;

/// The object identifier of the TLS Feature extension, 1.3.6.1.5.5.7.1.24.
const MUST_STAPLE: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 1, 24];
/// The tags of the alternative names that Envoy counts: a DNS name, a URI and an IP address.
const HOST_NAMES: [u8; 3] = [der::DNS_NAME, der::URI, der::IP_ADDRESS];

/// Checks a Secret. No message holds any part of its key.
pub fn check(secret: &Secret) -> Checked {
    within("its size in bytes", secret.encoded_len(), 0..=limits::SECRET_BYTES)?;
    origin(present("origin", &secret.origin)?)?;

    match secret.content() {
        SecretContent::KeySet(keys) => {
            require!(
                secret.certificates.is_empty() && secret.key.is_empty(),
                "a key set must have no certificate and no private key beside it"
            );
            key_set::check(keys)
        }
        SecretContent::Authorities(bundle) => certificates(&blocks("certificates", bundle)?).map(drop),
        SecretContent::Certificate { chain, key } => {
            let chain = blocks("certificates", chain)?;
            let chain = certificates(&chain)?;
            within("the number of certificates in the chain", chain.len(), 1..=limits::CHAIN_CERTIFICATES)?;
            let keys = blocks("key", key)?;
            require!(
                keys.len() == 1 && pem::is_key(&keys[0]),
                "the key must be one private key in PEM, and nothing else"
            );
            key::pair(&keys[0], &chain[0])?;
            leaf(&chain[0]).map_err(inside("the first certificate"))
        }
    }
}

fn certificates(blocks: &[Pem]) -> Result<Vec<X509Certificate<'_>>, Invalid> {
    let mut parsed = Vec::new();
    for (number, block) in (1..).zip(blocks) {
        require!(!pem::is_key(block), "the certificates must not hold a private key: remove it");
        require!(block.tag() == "CERTIFICATE", "the certificates must not hold a block {}", quoted(block.tag()));
        parsed.push(certificate(block.contents()).map_err(inside(format_args!("certificate {number}")))?);
    }
    Ok(parsed)
}

/// Reads at least one block of tidy PEM. Libraries disagree on untidy PEM, so Envoy might find other blocks in it.
fn blocks(what: &str, text: &str) -> Result<Vec<Pem>, Invalid> {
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
    let has_host = alternatives.iter().any(|(tag, _)| HOST_NAMES.contains(tag));
    let is_named = has_host && alternatives.into_iter().all(der::is_alternative_name);
    match leaf.subject().iter_common_name().next() {
        Some(common) => require!(!common.as_slice().is_empty(), "its common name must not be empty: issue it again"),
        None => require!(is_named, "it must have a DNS name or a common name, and no malformed name: issue it again"),
    }
    require!(
        leaf.extensions().iter().all(|extension| extension.oid.as_bytes() != MUST_STAPLE),
        "it demands OCSP stapling, which is not supported: issue it without must-staple"
    );
    Ok(())
}

/// A Secret from PEM as people save it: with CRLF, comments, any wrapping, or chain and key together in both texts.
/// A key set is [tidied](key_set::tidy) too. What cannot be read is kept, for [`check`] to explain.
pub fn from_pem(origin: Origin, content: SecretContent) -> Secret {
    let tidy = |text: &str, keep: fn(&Pem) -> bool| match pem::read(text) {
        Ok(blocks) if blocks.iter().any(keep) => pem::write(blocks.iter().filter(|block| keep(block))),
        _ => text.to_owned(),
    };
    match content {
        SecretContent::KeySet(keys) => {
            Secret::new(origin, SecretContent::KeySet(key_set::tidy(keys).as_deref().unwrap_or(keys)))
        }
        SecretContent::Certificate { chain, key } => {
            let (chain, key) = (&tidy(chain, |block| !pem::is_key(block)), &tidy(key, pem::is_key));
            Secret::new(origin, SecretContent::Certificate { chain, key })
        }
        SecretContent::Authorities(bundle) => Secret::new(origin, SecretContent::Authorities(&tidy(bundle, |_| true))),
    }
}
