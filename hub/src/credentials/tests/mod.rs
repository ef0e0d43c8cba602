mod overlap;

use std::process::Command;

use fairlead_pki::authority::{Authority, BUNDLE, CERTIFICATE, PRIVATE_KEY, pem};
use fairlead_pki::identity::{Identity, RequestedKey};
use fairlead_proto::HUB_SERVER_NAME;
use fairlead_runtime::Key;
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, KeyPair};
use rustls::pki_types::CertificateDer;
use x509_parser::parse_x509_certificate;

use super::*;
use crate::credentials::create_ca::generate;
use crate::credentials::fixture::{authority, authority_of, chain, seconds, secret};
use crate::credentials::keyring::Keyring;

fn envoy() -> Identity {
    Identity::Envoy { proxy: Key::new("tenant-east", "default"), id: "1".into() }
}

fn client(authority: &Authority) -> Vec<CertificateDer<'static>> {
    chain(&authority.issue_client(&envoy(), &KeyPair::generate().unwrap(), seconds(10), Timestamp::now()).unwrap())
}

#[test]
fn a_client_certificate_has_only_the_name_and_use_that_the_hub_chose() {
    let mut greedy = CertificateParams::new([HUB_SERVER_NAME.to_owned()]).unwrap();
    greedy.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let csr = greedy.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap();
    let (authority, key) = (authority(), RequestedKey::from_csr(&csr).unwrap());
    let issued = chain(&authority.issue_client(&envoy(), &key.public, seconds(10), Timestamp::now()).unwrap());

    let leaf = authority.recognise(&issued).unwrap();
    assert_eq!(leaf.identity, envoy());
    assert_eq!(leaf.not_after.duration_since(leaf.not_before), seconds(11));
    let (_, parsed) = parse_x509_certificate(&issued[0]).unwrap();
    let usage = parsed.extended_key_usage().unwrap().unwrap().value;
    assert!(usage.client_auth && !usage.server_auth && !parsed.is_ca());
}

#[test]
fn a_request_with_a_bad_signature_is_refused() {
    let request = CertificateParams::default().serialize_request(&KeyPair::generate().unwrap()).unwrap();
    let as_pem = |der: &[u8]| pem(der).replace("CERTIFICATE", "CERTIFICATE REQUEST");
    let mut der = request.der().to_vec();
    assert!(RequestedKey::from_csr(&as_pem(&der)).is_ok());
    *der.last_mut().unwrap() ^= 1;
    assert!(RequestedKey::from_csr(&as_pem(&der)).is_err());
}

#[test]
fn during_an_overlap_both_authorities_are_trusted_and_only_the_new_one_signs() {
    let (old, mut fields) = (authority(), generate(Timestamp::now()).unwrap());
    let alone = authority_of(&fields);
    fields.insert(BUNDLE, old.bundle().to_owned());
    let both = authority_of(&fields);

    assert_eq!(chain(both.bundle()).len(), 2, "the signer joins the bundle by itself");
    assert!(both.recognise(&client(&old)).is_some() && !both.has_signed(&client(&old)[0]));
    assert!(both.recognise(&client(&alone)).is_some() && both.has_signed(&client(&alone)[0]));
    assert!(alone.recognise(&client(&old)).is_none());
}

#[test]
fn an_operators_authority_may_have_its_key_in_any_usual_form() {
    for key in ["rsa:2048", "ec -pkeyopt ec_paramgen_curve:P-256", "ec -pkeyopt ec_paramgen_curve:P-384"] {
        for form in ["", "-traditional"] {
            let script = format!(
                "all=$(openssl req -x509 -newkey {key} -nodes -keyout - -subj /O=Example/CN=CA) && \
                 echo \"$all\" | openssl pkey {form} && echo \"$all\" | openssl x509"
            );
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert!(output.status.success(), "this test needs openssl");
            let text = String::from_utf8(output.stdout).unwrap();
            let fields = [(CERTIFICATE, text.clone()), (PRIVATE_KEY, text)].into();
            let authority = authority_of(&fields);
            assert!(authority.recognise(&client(&authority)).is_some(), "{key} {form}");
            assert!(authority.has_signed(&client(&authority)[0]) && !authority.bundle().contains("KEY"));
        }
    }
}

#[test]
fn a_broken_or_deleted_secret_leaves_the_last_good_authority() {
    let (key, now) = (Key::new("fairlead-system", "fairlead-ca"), Timestamp::now());
    let (keyring, mut crds, good) =
        (Keyring::new(key.clone()), crate::credentials::fixture::crds(), generate(now).unwrap());
    crate::credentials::fixture::put(&mut crds.secrets, &key, secret(&good));
    let first = keyring.refresh(&crds, now).unwrap();
    assert!(keyring.is_secret_usable());

    let other_key = KeyPair::generate().unwrap().serialize_pem();
    for (field, value) in [(PRIVATE_KEY, other_key), (CERTIFICATE, "text".into()), (BUNDLE, "text".into())] {
        let mut broken = good.clone();
        broken.insert(field, value);
        crate::credentials::fixture::put(&mut crds.secrets, &key, secret(&broken));
        assert_eq!(keyring.refresh(&crds, now).unwrap().pin(), first.pin(), "{field}");
        assert!(!keyring.is_secret_usable(), "{field}");
    }
    crds.secrets.apply(fairlead_runtime::Event::Gone(key));
    assert_eq!(keyring.refresh(&crds, now).unwrap().pin(), first.pin());
}

#[test]
fn the_hubs_certificate_is_renewed_half_way_and_when_the_authority_changes() {
    let (key, now) = (Key::new("fairlead-system", "fairlead-ca"), Timestamp::now());
    let (keyring, mut crds) = (Keyring::new(key.clone()), crate::credentials::fixture::crds());
    crate::credentials::fixture::set_lifetimes(&mut crds, serde_json::json!({"certificateSeconds": 10}));
    let mut replace_authority = || {
        crate::credentials::fixture::put(&mut crds.secrets, &key, secret(&generate(now).unwrap()));
        keyring.refresh(&crds, now);
    };
    let at = |offset| keyring.server_certificate(now + seconds(offset)).unwrap().cert.clone();
    replace_authority();
    let (first, early, late) = (at(0), at(4), at(5));
    assert!(first == early && first != late);
    replace_authority();
    assert_ne!(at(5)[1], late[1]);
}
