//! Private keys: their type, their soundness, and whether they belong to a certificate.

use fairlead_proto::require;
use fairlead_proto::validate::{Checked, Invalid, quoted, within};
use rustls::pki_types::PrivateKeyDer;
use x509_parser::num_bigint::BigUint;
use x509_parser::oid_registry::OID_X509_EXT_KEY_USAGE;
use x509_parser::prelude::X509Certificate;

use super::der::{
    BIT_STRING, Element, FIRST_OPTION, INTEGER, OCTET_STRING, SEQUENCE, are_key_attributes, has_first_bit, sequence,
};
use crate::pem::Pem;

// The contents of an AlgorithmIdentifier.
const RSA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";
const P256: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
const P384: &[u8] = b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x05\x2b\x81\x04\x00\x22";

/// Checks that Envoy can serve `leaf` with `key`.
pub fn pair(key: &Pem, leaf: &X509Certificate<'_>) -> Checked {
    require!(
        matches!(key.tag(), "PRIVATE KEY" | "RSA PRIVATE KEY" | "EC PRIVATE KEY"),
        "the key is a block {}, and must be in PKCS #8, PKCS #1 or SEC 1",
        quoted(key.tag())
    );
    let fields = sequence(key.contents()).filter(|_| key.tag() == "PRIVATE KEY").unwrap_or_default();
    require!(
        are_key_attributes(fields.get(3..).unwrap_or_default()),
        "the key's attributes are damaged: export it again"
    );
    match sequence(leaf.public_key().raw).as_deref() {
        Some([(SEQUENCE, RSA), (BIT_STRING, [0, public @ ..])]) => rsa(key, public),
        Some([(SEQUENCE, P256 | P384), _]) => ecdsa(key, leaf),
        _ => Err(Invalid("the first certificate must be for an RSA key, or an ECDSA key on P-256 or P-384".into())),
    }
}

fn mismatch() -> Invalid {
    Invalid("the key does not belong to the first certificate: put the server's own before its issuers".into())
}

/// Checks an RSA key by hand, since ring refuses sizes that Envoy serves, and skips a check that BoringSSL makes.
fn rsa(key: &Pem, public: &[u8]) -> Checked {
    let inner = match (key.tag(), sequence(key.contents()).as_deref()) {
        ("RSA PRIVATE KEY", _) => key.contents(),
        ("PRIVATE KEY", Some([(INTEGER, [0]), (SEQUENCE, RSA), (OCTET_STRING, inner), ..])) => inner,
        _ => return Err(mismatch()),
    };
    let damaged = || Invalid("the RSA key is damaged, or has more than two primes: make a new one".into());
    let numbers: [BigUint; 9] = integers(inner).and_then(|all| all.try_into().ok()).ok_or_else(damaged)?;
    let [version, n, e, d, p, q, dp, dq, inverse] = &numbers;
    if integers(public).is_none_or(|public| public != numbers[1..3]) {
        return Err(mismatch());
    }
    within("the size of the RSA key in bits", n.bits(), 2048..=8192)?;

    let one = BigUint::from(1_u8);
    let fits = |prime: &BigUint, exponent: &BigUint| {
        let order = prime - &one;
        *exponent < order && (d * e) % &order == one && (exponent * e) % &order == one
    };
    let small = version.bits() == 0 && (2..=33).contains(&e.bits()) && e.bit(0) && n.bit(0) && d < n && inverse < p;
    let factors = small && [p, q].iter().all(|prime| one < **prime && *prime < n) && p * q == *n;
    if factors && fits(p, dp) && fits(q, dq) && (inverse * q) % p == one { Ok(()) } else { Err(damaged()) }
}

fn ecdsa(key: &Pem, leaf: &X509Certificate<'_>) -> Checked {
    let der = match (key.tag(), sequence(key.contents()).as_deref()) {
        ("EC PRIVATE KEY", Some([_, _, (FIRST_OPTION, _), ..])) => Some(PrivateKeyDer::Sec1(key.contents().into())),
        ("EC PRIVATE KEY", _) => None,
        ("PRIVATE KEY", Some([_, (SEQUENCE, P256 | P384), ..])) => Some(PrivateKeyDer::Pkcs8(key.contents().into())),
        _ => return Err(mismatch()),
    };
    let Some(signer) = der.and_then(|der| rustls::crypto::ring::sign::any_ecdsa_type(&der).ok()) else {
        return Err(Invalid("the ECDSA key must be on P-256 or P-384, name its curve and hold its public key".into()));
    };
    if signer.public_key().is_none_or(|public| public.as_ref() != leaf.public_key().raw) {
        return Err(mismatch());
    }
    let mut usages = leaf.extensions().iter().filter(|extension| extension.oid == OID_X509_EXT_KEY_USAGE);
    require!(
        usages.all(|usage| has_first_bit(usage.value)),
        "the first certificate must allow digital signatures in its key usage: issue it again"
    );
    Ok(())
}

/// A sequence of integers, none of them negative or padded.
fn integers(der: &[u8]) -> Option<Vec<BigUint>> {
    let integer = |element: Element<'_>| match element {
        (INTEGER, digits @ (&[0] | &[0, 0x80..=0xff, ..] | &[1..=0x7f, ..])) => Some(BigUint::from_bytes_be(digits)),
        _ => None,
    };
    sequence(der)?.into_iter().map(integer).collect()
}
