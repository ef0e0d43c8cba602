use fairlead_runtime::Event;
use serde_json::json;
use tonic::Code;

use super::*;
use crate::credentials::fixture::{NAMESPACE, apply, authority, chain, records, seconds, set_lifetimes};

fn proxy() -> Key {
    Key::new(NAMESPACE, "default")
}

/// Plans until the Secret rests, and returns its certificate.
fn settle(records: &mut Records, authority: &Authority, bootstrap: &str, now: Timestamp) -> String {
    let files = [("bootstrap.json", bootstrap.to_owned())];
    for write in plan(records, authority, &proxy(), &files, now).writes {
        assert!(apply(records, &write));
    }
    let rest = plan(records, authority, &proxy(), &files, now);
    assert!(rest.writes.is_empty() && rest.revisit.unwrap() > now);
    let secret = records.secrets.get(&secret_key(&proxy())).unwrap();
    assert_eq!(secret.text("bootstrap.json"), Some(bootstrap));
    secret.text(CERTIFICATE).unwrap().to_owned()
}

#[test]
fn a_certificate_is_reissued_half_way_for_a_shorter_life_and_for_a_new_signer() {
    let (mut records, first, now) = (records(), authority(), Timestamp::now());
    let day = settle(&mut records, &first, "a", now);
    let id = envoy_id(&records, &proxy());
    assert_eq!(settle(&mut records, &first, "b", now + seconds(40_000)), day);

    set_lifetimes(&mut records, json!({"certificateSeconds": 10}));
    let short = settle(&mut records, &first, "b", now);
    assert_ne!(short, day);
    assert_eq!(settle(&mut records, &first, "b", now + seconds(3)), short);
    let renewed = settle(&mut records, &first, "b", now + seconds(5));
    assert_ne!(renewed, short);
    assert_ne!(settle(&mut records, &authority(), "b", now + seconds(5)), renewed);
    assert_eq!(envoy_id(&records, &proxy()), id, "none of which revokes the running Envoys");
}

#[test]
fn an_envoy_is_known_by_a_current_certificate_with_its_secrets_id() {
    let (mut records, ours, now) = (records(), authority(), Timestamp::now());
    let shown = chain(&settle(&mut records, &ours, "", now));
    let code = |outcome: Result<Key, Status>| outcome.unwrap_err().code();
    assert_eq!(admit(&records, &ours, &shown, now).unwrap(), proxy());
    assert_eq!(code(admit(&records, &ours, &[], now)), Code::Unauthenticated);
    assert_eq!(code(admit(&records, &authority(), &shown, now)), Code::Unauthenticated);
    assert_eq!(code(admit(&records, &ours, &shown, now + seconds(86_401))), Code::Unauthenticated);

    records.secrets.apply(Event::Gone(secret_key(&proxy())));
    settle(&mut records, &ours, "", now);
    assert!(admit(&records, &ours, &shown, now).unwrap_err().message().contains("revoked"));
    records.secrets.forget(NAMESPACE);
    assert_eq!(code(admit(&records, &ours, &shown, now)), Code::Unavailable);
}
