use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use fairlead_proto::{Origin, Secret, SecretContent};
use rcgen::{CertificateParams, KeyPair, PKCS_ECDSA_P256_SHA256, PKCS_ECDSA_P384_SHA384, PKCS_ED25519};
use serde_json::json;

use super::*;

fn rsa(modulus: &[u8]) -> Value {
    json!({"kty": "RSA", "n": URL_SAFE_NO_PAD.encode(modulus), "e": "AQAB"})
}

fn elliptic(curve: &str, pair: &KeyPair) -> Value {
    let point = &pair.public_key_raw()[1..];
    let (x, y) = point.split_at(point.len() / 2);
    json!({"kty": "EC", "crv": curve, "x": URL_SAFE_NO_PAD.encode(x), "y": URL_SAFE_NO_PAD.encode(y)})
}

fn with(key: &Value, members: Value) -> Value {
    let mut key = key.clone();
    key.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    key
}

fn set(keys: &[Value]) -> String {
    json!({"keys": keys}).to_string()
}

fn usable() -> [Value; 5] {
    let edwards = KeyPair::generate_for(&PKCS_ED25519).unwrap();
    [
        with(&rsa(&[0xfb; 256]), json!({"kid": "a \"b\" \\", "alg": "PS512"})),
        rsa(&[0xff; 1024]),
        elliptic("P-256", &KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap()),
        with(&elliptic("P-384", &KeyPair::generate_for(&PKCS_ECDSA_P384_SHA384).unwrap()), json!({"alg": "ES384"})),
        json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "x": URL_SAFE_NO_PAD.encode(edwards.public_key_raw())}),
    ]
}

#[test]
fn every_supported_key_is_kept_whole_and_the_order_does_not_matter() {
    let mut keys = usable();
    let canonical = tidy(&set(&keys)).unwrap();
    let read: Value = serde_json::from_str(&canonical).unwrap();
    assert!(keys.iter().all(|key| read["keys"].as_array().unwrap().contains(key)), "{canonical}");
    keys.reverse();
    assert_eq!(tidy(&set(&[keys.clone(), keys].concat())).unwrap(), canonical);
    assert_eq!(check(&canonical), Ok(()));
}

/// Stored sets have this form, so a change to it makes a hub refuse what an agent of another release sends.
#[test]
fn the_canonical_form_is_fixed() {
    let key = json!({"x": "A".repeat(43), "crv": "Ed25519", "kty": "OKP", "use": "sig", "alg": "EdDSA", "kid": "1"});
    let expected = format!(r#"{{"keys":[{{"kid":"1","alg":"EdDSA","kty":"OKP","crv":"Ed25519","x":{}}}]}}"#, key["x"]);
    assert_eq!(tidy(&key.to_string()).unwrap(), expected);
}

#[test]
fn a_key_is_read_as_providers_and_users_write_it() {
    let key = rsa(&[0xfb; 256]);
    let signed = STANDARD.encode([&[0][..], &[0xfb; 256]].concat());
    for text in [
        format!("\u{feff}{key:#}\r\n"),
        json!([key]).to_string(),
        set(&[with(&key, json!({"n": signed, "e": "AAEAAQ==", "alg": null, "kid": "\u{0}"}))]),
        set(&[with(&key, json!({"d": "private", "x5c": ["junk"], "use": "sig", "key_ops": ["verify"]}))]),
        set(&[json!(7), with(&rsa(&[0xfd; 256]), json!({"use": "enc"})), json!({"kty": "AKP"}), key.clone()]),
    ] {
        assert_eq!(tidy(&text).unwrap(), tidy(&set(std::slice::from_ref(&key))).unwrap(), "{text}");
    }
}

#[test]
fn a_certificate_stands_in_for_missing_numbers() {
    let pair = KeyPair::generate_for(&PKCS_ECDSA_P256_SHA256).unwrap();
    let certificate = CertificateParams::default().self_signed(&pair).unwrap();
    let key = json!({"kty": "EC", "x5c": [STANDARD.encode(certificate.der())]});
    assert_eq!(tidy(&set(&[key])).unwrap(), tidy(&set(&[elliptic("P-256", &pair)])).unwrap());
}

#[test]
fn a_set_without_a_usable_key_says_why() {
    let [good, _, p256, _, edwards] = usable();
    for (text, words) in [
        ("<html>".into(), "not JSON"),
        ("{}".into(), "no list"),
        (json!({"jwks_uri": "x"}).to_string(), "discovery document"),
        (set(&[]), "lists no key"),
        (set(&vec![good.clone(); MAX_KEYS + 1]), "more than 64"),
        (" ".repeat(MAX_BYTES + 1), "larger than"),
        (set(&[json!({"kty": "oct", "k": "c2VjcmV0"})]), "shared secret"),
        (set(&[rsa(&[0x7f; 256])]), "2048 to 8192"),
        (set(&[rsa(&[1; 1025])]), "2048 to 8192"),
        (set(&[rsa(&[0xfe; 256])]), "even"),
        (set(&[with(&good, json!({"e": "Aw"}))]), "65537"),
        (set(&[with(&good, json!({"alg": "RSA-OAEP"}))]), "alg"),
        (set(&[with(&good, json!({"key_ops": ["encrypt"]}))]), "not for signatures"),
        (set(&[with(&p256, json!({"alg": "ES384"}))]), "alg"),
        (set(&[with(&p256, json!({"y": p256["x"]}))]), "not a point"),
        (set(&[with(&p256, json!({"crv": "P-521"}))]), "curve"),
        (set(&[with(&edwards, json!({"x": "AAAA"}))]), "32 bytes"),
    ] {
        let message = tidy(&text).expect_err(words).to_string();
        assert!(message.contains(words), "{message:?} lacks {words:?}");
    }
}

#[test]
fn the_hub_admits_only_the_canonical_form_with_nothing_beside_it() {
    let origin = Origin { kind: "KeySet".into(), namespace: "shop".into(), name: "web".into(), uid: "1".into() };
    let untidy = set(&[with(&rsa(&[0xfb; 256]), json!({"d": "private"}))]);
    let good = crate::secret::from_pem(origin, SecretContent::KeySet(&untidy));
    assert_eq!(crate::secret::check(&good), Ok(()));
    for bad in [
        Secret { key_set: untidy, ..good.clone() },
        Secret { key_set: set(&[]), ..good.clone() },
        Secret { certificates: "chain".into(), ..good.clone() },
        Secret { key: "key".into(), ..good },
    ] {
        assert!(crate::secret::check(&bad).is_err());
    }
}

/// Has a real Envoy validate a configuration with this key set, and returns its complaint.
fn load_in_envoy(keys: &str) -> Result<(), String> {
    let tools = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../e2e/tools")).args(["path", "envoy"]).output();
    let envoy = String::from_utf8(tools.unwrap().stdout).unwrap();
    let filter = |kind: &str, config: Value| {
        let kind = format!("type.googleapis.com/envoy.extensions.filters.{kind}");
        json!({"name": "filter", "typed_config": with(&config, json!({"@type": kind}))})
    };
    let providers = json!({"providers": {"issuer": {"local_jwks": {"inline_string": keys}}}});
    let filters =
        [filter("http.jwt_authn.v3.JwtAuthentication", providers), filter("http.router.v3.Router", json!({}))];
    let manager = json!({"stat_prefix": "http", "route_config": {}, "http_filters": filters});
    let config = json!({"static_resources": {"listeners": [{
        "address": {"socket_address": {"address": "127.0.0.1", "port_value": 0}},
        "filter_chains": [{"filters": [filter("network.http_connection_manager.v3.HttpConnectionManager", manager)]}],
    }]}});
    let arguments = ["--mode", "validate", "--log-level", "error", "--config-yaml", &config.to_string()];
    let output = Command::new(envoy.trim()).args(arguments).output().unwrap();
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

#[test]
fn envoy_accepts_each_kind_of_key_that_the_hub_admits() {
    let keys = usable();
    for keys in keys.chunks(1).chain([&keys[..]]) {
        assert_eq!(load_in_envoy(&tidy(&set(keys)).unwrap()), Ok(()));
    }
    for refused in [rsa(&[0xfe; 256]), with(&keys[2], json!({"y": keys[2]["x"]}))] {
        assert!(load_in_envoy(&set(&[refused])).unwrap_err().contains("invalid local jwks"));
    }
}
