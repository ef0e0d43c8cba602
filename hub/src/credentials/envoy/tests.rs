use fairlead_runtime::Event;
use serde_json::json;
use tonic::Code;

use super::*;
use crate::credentials::fixture::{NAMESPACE, apply, authority, chain, crds, seconds, set_lifetimes};

fn proxy() -> Key {
    Key::new(NAMESPACE, "default")
}

/// Plans until the Secret rests, and returns its certificate.
fn settle(crds: &mut CrdCache, authority: &Authority, bootstrap: &str, now: Timestamp) -> String {
    let files = [("bootstrap.json", bootstrap.to_owned())];
    for write in plan(crds, authority, &proxy(), &files, now).writes {
        assert!(apply(crds, &write));
    }
    let rest = plan(crds, authority, &proxy(), &files, now);
    assert!(rest.writes.is_empty() && rest.revisit.unwrap() > now);
    let secret = crds.secrets.get(&secret_key(&proxy())).unwrap();
    assert_eq!(secret.text("bootstrap.json"), Some(bootstrap));
    secret.text(CERTIFICATE).unwrap().to_owned()
}

#[test]
fn a_certificate_is_reissued_half_way_for_a_shorter_life_and_for_a_new_signer() {
    let (mut crds, first, now) = (crds(), authority(), Timestamp::now());
    let day = settle(&mut crds, &first, "a", now);
    let id = envoy_id(&crds, &proxy());
    assert_eq!(settle(&mut crds, &first, "b", now + seconds(40_000)), day);

    set_lifetimes(&mut crds, json!({"certificateSeconds": 10}));
    let short = settle(&mut crds, &first, "b", now);
    assert_ne!(short, day);
    assert_eq!(settle(&mut crds, &first, "b", now + seconds(3)), short);
    let renewed = settle(&mut crds, &first, "b", now + seconds(5));
    assert_ne!(renewed, short);
    assert_ne!(settle(&mut crds, &authority(), "b", now + seconds(5)), renewed);
    assert_eq!(envoy_id(&crds, &proxy()), id, "none of which revokes the running Envoys");
}

#[test]
fn an_envoy_is_known_by_a_current_certificate_with_its_secrets_id() {
    let (mut crds, ours, now) = (crds(), authority(), Timestamp::now());
    let shown = chain(&settle(&mut crds, &ours, "", now));
    let code = |outcome: Result<Key, Status>| outcome.unwrap_err().code();
    assert_eq!(admit(&crds, &ours, &shown, now).unwrap(), proxy());
    assert_eq!(code(admit(&crds, &ours, &[], now)), Code::Unauthenticated);
    assert_eq!(code(admit(&crds, &authority(), &shown, now)), Code::Unauthenticated);
    assert_eq!(code(admit(&crds, &ours, &shown, now + seconds(86_401))), Code::Unauthenticated);

    crds.secrets.apply(Event::Gone(secret_key(&proxy())));
    settle(&mut crds, &ours, "", now);
    assert!(admit(&crds, &ours, &shown, now).unwrap_err().message().contains("revoked"));
    crds.secrets.forget(NAMESPACE);
    assert_eq!(code(admit(&crds, &ours, &shown, now)), Code::Unavailable);
}
