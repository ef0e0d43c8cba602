//! Reads the public part of one JSON Web Key.

use base64::Engine;
use base64::alphabet::URL_SAFE;
use base64::engine::GeneralPurpose;
use base64::engine::general_purpose::{NO_PAD, URL_SAFE_NO_PAD};
use ring::agreement::{self, ECDH_P256, ECDH_P384, EphemeralPrivateKey, UnparsedPublicKey};
use ring::rand::SystemRandom;
use serde::Serialize;
use serde_json::Value;
use x509_parser::prelude::{FromDer, X509Certificate};
use x509_parser::public_key::PublicKey as Certified;

const RSA_ALGORITHMS: [&str; 6] = ["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"];
const MAX_ID_BYTES: usize = 256;
/// The first byte of a point that is written with both of its coordinates.
const UNCOMPRESSED: u8 = 4;

/// Why a key is left out, as the rest of a sentence whose subject is the key.
type Flaw = &'static str;

/// A key as Envoy gets it. The order of the fields is a part of the canonical form.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct PublicKey {
    #[serde(skip_serializing_if = "Option::is_none")]
    kid: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    alg: Option<String>,
    #[serde(flatten)]
    material: Material,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kty", rename_all = "UPPERCASE")]
enum Material {
    Rsa { n: String, e: &'static str },
    Ec { crv: &'static str, x: String, y: String },
    Okp { crv: &'static str, x: String },
}

impl PublicKey {
    /// Reads a key that can verify tokens. Private members are never looked at.
    pub fn read(key: &Value) -> Result<Self, Flaw> {
        let signs = |operation: &Value| operation == "verify" || operation == "sign";
        if text(key, "use").is_some_and(|purpose| purpose != "sig")
            || key["key_ops"].as_array().is_some_and(|operations| !operations.iter().any(signs))
        {
            return Err("is not for signatures");
        }
        let (material, algorithms) = match text(key, "kty") {
            Some("RSA") => (rsa(key)?, &RSA_ALGORITHMS[..]),
            Some("EC") => elliptic(key)?,
            Some("OKP") => (edwards(key)?, &["EdDSA"][..]),
            Some("oct") => return Err("is a shared secret"),
            _ => return Err("has no kty that is supported"),
        };
        let alg = text(key, "alg");
        if alg.is_some_and(|alg| !algorithms.contains(&alg)) {
            return Err("has an alg that is no signature of its type");
        }
        // Envoy tries a key without an ID on every token, so the key still works if an odd ID is left out.
        let is_plain = |id: &&str| id.len() <= MAX_ID_BYTES && id.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        Ok(Self { kid: text(key, "kid").filter(is_plain).map(Into::into), alg: alg.map(Into::into), material })
    }
}

fn rsa(key: &Value) -> Result<Material, Flaw> {
    let in_certificate = || {
        certified(key, |certified| match certified {
            Certified::RSA(rsa) => Some((rsa.modulus.to_vec(), rsa.exponent.to_vec())),
            _ => None,
        })
    };
    let (n, e) = bytes(key, "n").zip(bytes(key, "e")).or_else(in_certificate).ok_or("lacks n or e in base64")?;
    let n = significant(&n);
    let bits = n.first().map_or(0, |first| n.len() * 8 - first.leading_zeros() as usize);
    if significant(&e) != [1, 0, 1] {
        Err("has an exponent other than 65537")
    } else if !(2048..=8192).contains(&bits) {
        Err("does not have 2048 to 8192 bits")
    } else if n.last().is_some_and(|last| last % 2 == 0) {
        Err("has an even modulus")
    } else {
        Ok(Material::Rsa { n: URL_SAFE_NO_PAD.encode(n), e: "AQAB" })
    }
}

/// Reads a key on a NIST curve, and returns it with the algorithms that suit the curve.
fn elliptic(key: &Value) -> Result<(Material, &'static [&'static str]), Flaw> {
    let (crv, width, curve, algorithms) = match (text(key, "crv"), text(key, "alg")) {
        (Some("P-256"), _) | (None, None | Some("ES256")) => ("P-256", 32, &ECDH_P256, &["ES256"]),
        (Some("P-384"), _) | (None, Some("ES384")) => ("P-384", 48, &ECDH_P384, &["ES384"]),
        _ => return Err("is on a curve that is not supported"),
    };
    // Some libraries drop a coordinate's leading zeros, and others add one for the sign.
    let coordinate = |name| {
        let number = bytes(key, name)?;
        let number = significant(&number);
        Some([&vec![0; usize::checked_sub(width, number.len())?], number].concat())
    };
    let in_certificate = || {
        certified(key, |certified| match certified {
            Certified::EC(point) => Some(point.data().to_vec()),
            _ => None,
        })
    };
    let point = coordinate("x").zip(coordinate("y")).map(|(x, y)| [vec![UNCOMPRESSED], x, y].concat());
    let point = point.or_else(in_certificate).ok_or("lacks x or y in base64 of the curve's size")?;
    if point.len() != 1 + 2 * width || !is_on(curve, &point) {
        return Err("is not a point on its curve");
    }
    let (x, y) = point[1..].split_at(width);
    Ok((Material::Ec { crv, x: URL_SAFE_NO_PAD.encode(x), y: URL_SAFE_NO_PAD.encode(y) }, algorithms))
}

/// Whether a point is on a curve. ring checks that only as the first step of a key agreement.
fn is_on(curve: &'static agreement::Algorithm, point: &[u8]) -> bool {
    EphemeralPrivateKey::generate(curve, &SystemRandom::new())
        .and_then(|ours| agreement::agree_ephemeral(ours, &UnparsedPublicKey::new(curve, point), |_| ()))
        .is_ok()
}

fn edwards(key: &Value) -> Result<Material, Flaw> {
    if text(key, "crv") != Some("Ed25519") {
        return Err("is on a curve that is not supported");
    }
    let x = bytes(key, "x").filter(|x| x.len() == 32).ok_or("lacks an x of 32 bytes in base64")?;
    Ok(Material::Okp { crv: "Ed25519", x: URL_SAFE_NO_PAD.encode(x) })
}

/// Reads the public key of the first certificate in `x5c`, which some providers give in place of the numbers.
fn certified<T>(key: &Value, read: impl Fn(Certified) -> Option<T>) -> Option<T> {
    let der = decode(key["x5c"][0].as_str()?)?;
    let (_, certificate) = X509Certificate::from_der(&der).ok()?;
    read(certificate.public_key().parsed().ok()?)
}

fn text<'a>(key: &'a Value, member: &str) -> Option<&'a str> {
    key[member].as_str().filter(|text| !text.is_empty())
}

fn bytes(key: &Value, member: &str) -> Option<Vec<u8>> {
    decode(text(key, member)?)
}

/// Decodes base64 in either alphabet, with or without padding and line breaks.
fn decode(text: &str) -> Option<Vec<u8>> {
    const LENIENT: GeneralPurpose = GeneralPurpose::new(&URL_SAFE, NO_PAD.with_decode_allow_trailing_bits(true));
    let text = text.split_whitespace().collect::<String>().replace('+', "-").replace('/', "_");
    LENIENT.decode(text.trim_end_matches('=')).ok()
}

/// A big-endian number without its leading zeros.
fn significant(number: &[u8]) -> &[u8] {
    &number[number.iter().take_while(|byte| **byte == 0).count()..]
}
