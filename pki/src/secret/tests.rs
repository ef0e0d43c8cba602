//! Keys and certificates come from `openssl`, as most users' do.

use std::io::Write;
use std::process::{Command, Stdio};

use fairlead_proto::Secret;

use super::*;
use crate::pem;

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";

fn tidied(chain: &str, key: &str) -> Secret {
    let origin = Origin { kind: "Kind".into(), namespace: "shop".into(), name: "web".into(), uid: "1".into() };
    from_pem(
        origin,
        if key.is_empty() { SecretContent::Authorities(chain) } else { SecretContent::Certificate { chain, key } },
    )
}

#[track_caller]
fn assert_refused(outcome: Checked, words: &str) {
    let message = outcome.expect_err(words).to_string();
    assert!(message.contains(words), "{message:?} lacks {words:?}");
}

fn openssl(arguments: &str, input: &str) -> String {
    let mut command = Command::new("openssl");
    command.args(arguments.split_whitespace()).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("openssl is installed");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// A certificate and its key in PKCS #8. A subject in `options` replaces the usual one.
fn issue(options: &str) -> (String, String) {
    let both = openssl(&format!("req -x509 -nodes -subj /CN=example.com -keyout - -newkey {options}"), "");
    let (key, certificate) = both.split_at(both.find("-----BEGIN CERTIFICATE").unwrap());
    (certificate.to_owned(), key.to_owned())
}

/// `block` as text, with some bits of one byte inverted.
fn flipped(block: &Pem, at: usize, bits: u8) -> String {
    let mut der = block.contents().to_vec();
    der[at] ^= bits;
    pem::write([&Pem::new(block.tag(), der)])
}

fn check(certificates: &str, key: &str) -> Checked {
    super::check(&tidied(certificates, key))
}

#[test]
fn each_type_of_key_passes_in_both_encodings_and_only_with_its_own_certificate() {
    let types = ["rsa:2048", "rsa:2048", "rsa:2560", P256, P256, "ec -pkeyopt ec_paramgen_curve:P-384"];
    let pairs = types.map(issue);
    for (own, key) in &pairs {
        let traditional = openssl("pkey -traditional", key);
        assert!(!traditional.contains("BEGIN PRIVATE"));
        for key in [key, &traditional] {
            assert_eq!(check(own, key), Ok(()));
            for (other, _) in pairs.iter().filter(|(other, _)| other != own) {
                assert_eq!(check(&format!("{own}{other}"), key), Ok(()));
                assert!(check(&format!("{other}{own}"), key).is_err());
            }
        }
    }
    assert_refused(check(&pairs[0].0, &pairs[1].1), "does not belong");
    assert_refused(check(&pairs[3].0, &pairs[4].1), "does not belong");
}

#[test]
fn what_envoy_would_not_serve_is_refused() {
    for (options, words) in [
        ("rsa:1024".to_owned(), "must be from 2048"),
        ("rsa:2048 -pkeyopt rsa_keygen_primes:3".to_owned(), "more than two primes"),
        ("ed25519".to_owned(), "P-256 or P-384"),
        ("ec -pkeyopt ec_paramgen_curve:secp256k1".to_owned(), "P-256 or P-384"),
        (format!("{P256} -subj /O=Example"), "a DNS name or a common name"),
        (format!("{P256} -addext tlsfeature=status_request"), "must-staple"),
        (format!("{P256} -addext keyUsage=keyAgreement"), "digital signatures"),
    ] {
        let (certificate, key) = issue(&options);
        assert_refused(check(&certificate, &key), words);
    }
    let (certificate, key) = issue(&format!("{P256} -subj /O=Example -addext subjectAltName=DNS:example.com"));
    assert_eq!(check(&certificate, &key), Ok(()));
    for form in ["", "-traditional"] {
        assert_refused(
            check(&certificate, &openssl(&format!("pkey {form} -aes128 -passout pass:word"), &key)),
            "passphrase",
        );
    }
}

#[test]
fn no_damage_to_a_key_goes_unnoticed() {
    for options in ["rsa:2048", P256] {
        let (certificate, key) = issue(options);
        let key = pem::read(&key).unwrap().remove(0);
        for at in (0..key.contents().len()).filter(|at| *at < 40 || at % 11 == 0) {
            assert!(check(&certificate, &flipped(&key, at, 4)).is_err(), "{options}, byte {at}");
        }
    }
}

#[test]
fn a_certificate_with_any_tag_changed_is_refused() {
    let (certificate, _) = issue(&format!("{P256} -addext subjectAltName=DNS:example.com"));
    let block = pem::read(&certificate).unwrap().remove(0);
    let listing = openssl("asn1parse", &certificate);
    let tags: Vec<usize> = listing.lines().filter_map(|line| line.split_once(":d=")?.0.trim().parse().ok()).collect();
    assert!(tags.len() > 30);
    for (at, bit) in tags.into_iter().flat_map(|at| [(at, 0x20), (at, 0x80)]) {
        assert_refused(check(&flipped(&block, at, bit), ""), "not valid X.509");
    }
}

#[test]
fn authorities_hold_certificates_and_nothing_else() {
    let ((one, key), (other, _)) = (issue(P256), issue("ed25519"));
    let bundle = Secret { certificates: format!("{one}\n{other}"), ..tidied(&one, "") };
    assert_eq!(super::check(&bundle), Ok(()));
    assert_refused(check("", ""), "must be in PEM");
    assert_refused(check(&format!("{one}{key}"), ""), "must not hold a private key");
    assert_refused(check(&one.replace("CERTIFICATE", "X509 CRL"), ""), "X509 CRL");
    assert_refused(check(&key.replace("PRIVATE KEY", "CERTIFICATE"), ""), "certificate 1: it is not valid X.509");
    assert_refused(check(&format!("{one}{}", &other[..200]), ""), "no END line");
    assert_refused(check(&format!("{}{other}", &one[1..]), ""), "no BEGIN line");
}

#[test]
fn pem_is_taken_as_people_save_it_and_only_tidy_pem_reaches_envoy() {
    let (certificate, key) = issue(P256);
    let tidy = tidied(&certificate, &key);
    assert_eq!([&tidy.certificates, &tidy.key], [&certificate, &key], "the text that OpenSSL writes keeps its digest");
    let savings: [fn(&str) -> String; 8] = [
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")),
        |text| format!("Bag Attributes\n    friendlyName: web\n{text}"),
        |text| text.replace('\n', "\n    "),
        |text| text.replace('\n', "\n\n"),
        |text| text.replace('\n', " "),
        |text| text.replace('\n', "\r\n\r\n"),
        |text| text.replace('\n', "\r"),
        |text| format!("# Not ENCRYPTED\n\n{}# The end", text.replace('\n', "")),
    ];
    for save in savings {
        assert_eq!(tidied(&save(&certificate), &save(&key)), tidy);
        assert_refused(super::check(&Secret { certificates: save(&certificate), ..tidy.clone() }), "lines of 64");
    }
    let both = format!("{key}{certificate}");
    assert_eq!(tidied(&both, &both), tidy);
    let with_parameters = openssl("ecparam -name prime256v1", "") + &key;
    assert_eq!(tidied(&certificate, &with_parameters), tidy);
}

#[test]
fn the_message_for_a_damaged_key_names_the_cause_and_quotes_none_of_the_key() {
    let (certificate, key) = issue(P256);
    let line = key.lines().nth(2).unwrap();
    for (damaged, words) in [
        (key.replace(line, &format!("{line}!")), "not base64"),
        (key.replace("END PRIVATE", "END EC PRIVATE"), "do not match"),
        (key.replacen("KEY-----", "KEY", 1), "cut short"),
        (key.trim_end().trim_end_matches('-').to_owned(), "cut short"),
        (key.replace("-----END", "END"), "no END line"),
    ] {
        let message = check(&certificate, &damaged).unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains(&line[..8]), "{message}");
    }
}
