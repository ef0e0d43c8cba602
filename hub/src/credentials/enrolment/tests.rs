use fairlead_runtime::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;
use crate::credentials::fixture;
use crate::credentials::fixture::{NAMESPACE, TENANT, apply, authority, crds, issue_token, join, seconds};

const DAY: i64 = 86_400;

fn delete(crds: &mut CrdCache, name: &str) {
    crds.secrets.apply(Event::Gone(Key::new(NAMESPACE, name)));
}

#[test]
fn a_token_works_for_one_key_and_may_be_repeated_with_it() {
    let (mut crds, authority, now) = (crds(), authority(), Timestamp::now());
    let token = issue_token(&mut crds, &authority, now);
    assert!(matches!(plan(&crds, &authority, TENANT, now).1, Enrolment::TokenIssued { .. }));

    let agent = join(&mut crds, &token, "first", now).unwrap();
    assert_eq!(agent_state(&crds, &agent), AgentState::Enrolled(NAMESPACE.into()));
    assert_eq!(plan(&crds, &authority, TENANT, now).1, Enrolment::Joined);
    assert_eq!(join(&mut crds, &token, "second", now), Err(Denial::Used));
    assert_eq!(join(&mut crds, &token, "first", now + seconds(2 * DAY)), Ok(agent));
    assert_eq!(join(&mut crds, &token, "first", now + seconds(32 * DAY)), Err(Denial::Used));
}

#[test]
fn of_two_joins_decided_on_the_same_records_only_one_is_stored() {
    let (mut crds, now) = (crds(), Timestamp::now());
    let token = &issue_token(&mut crds, &authority(), now);
    let writes = ["first", "second"]
        .map(|key_fingerprint| admit(&crds, &JoinAttempt { token, key_fingerprint, cluster: "c" }, now).unwrap().write);
    assert_eq!(writes.map(|write| apply(&mut crds, &write.unwrap())), [true, false]);
}

#[test]
fn a_wrong_token_says_nothing_of_whether_the_tenant_exists() {
    let (mut crds, now) = (crds(), Timestamp::now());
    let token = issue_token(&mut crds, &authority(), now);
    let guess = JoinToken { secret: [0; 32], ..token.clone() };
    assert_eq!(join(&mut crds, &guess, "key", now), Err(Denial::Wrong));
    assert_eq!(join(&mut crds, &guess, "key", now + seconds(2 * DAY)), Err(Denial::Wrong));
    assert_eq!(join(&mut crds, &JoinToken { tenant: "nobody".into(), ..token }, "key", now), Err(Denial::Wrong));
}

#[test]
fn an_expired_token_stays_until_its_secret_is_deleted() {
    let (mut crds, now) = (crds(), Timestamp::now());
    let (expired, later) = (issue_token(&mut crds, &authority(), now), now + seconds(DAY));
    assert!(matches!(join(&mut crds, &expired, "key", later), Err(Denial::Expired(_))));
    let (upkeep, enrolment) = plan(&crds, &authority(), TENANT, later);
    assert!(upkeep.writes.is_empty() && matches!(enrolment, Enrolment::TokenExpired { .. }));

    delete(&mut crds, names::JOIN_TOKEN);
    let fresh = issue_token(&mut crds, &authority(), later);
    assert!(join(&mut crds, &fresh, "key", later).is_ok());
}

#[test]
fn a_new_token_revokes_the_agent_only_when_it_is_used() {
    let (mut crds, authority, now) = (crds(), authority(), Timestamp::now());
    let first = issue_token(&mut crds, &authority, now);
    let old = join(&mut crds, &first, "key", now).unwrap();
    delete(&mut crds, names::JOIN_TOKEN);
    let second = issue_token(&mut crds, &authority, now);
    assert_ne!(agent_state(&crds, &old), AgentState::Revoked);

    join(&mut crds, &second, "key", now).unwrap();
    assert_eq!(agent_state(&crds, &old), AgentState::Revoked);
    assert_eq!(join(&mut crds, &first, "key", now), Err(Denial::Wrong));
}

#[test]
fn deleting_the_identity_revokes_the_agent_and_never_revives_its_token() {
    let (mut crds, authority, now) = (crds(), authority(), Timestamp::now());
    let token = issue_token(&mut crds, &authority, now);
    let agent = join(&mut crds, &token, "key", now).unwrap();
    delete(&mut crds, names::AGENT_IDENTITY);
    for _ in 0..3 {
        assert_eq!(agent_state(&crds, &agent), AgentState::Revoked);
        assert_eq!(join(&mut crds, &token, "key", now), Err(Denial::Wrong));
        for write in plan(&crds, &authority, TENANT, now).0.writes {
            apply(&mut crds, &write);
        }
    }
    assert!(matches!(plan(&crds, &authority, TENANT, now).1, Enrolment::TokenIssued { .. }));
}

#[test]
fn the_end_of_its_ca_replaces_an_unused_token_but_not_a_used_one() {
    let (mut crds, next, now) = (crds(), authority(), Timestamp::now());
    issue_token(&mut crds, &authority(), now);
    let token = issue_token(&mut crds, &next, now);
    assert_eq!(token.authority, next.pin());
    join(&mut crds, &token, "key", now).unwrap();
    assert!(plan(&crds, &authority(), TENANT, now).0.writes.is_empty());
}

#[test]
fn a_tenant_that_is_being_deleted_has_no_agent() {
    let (mut crds, now) = (crds(), Timestamp::now());
    let token = issue_token(&mut crds, &authority(), now);
    let agent = join(&mut crds, &token, "key", now).unwrap();
    fixture::edit_tenant(&mut crds, |tenant| tenant.metadata.deletion_timestamp = Some(Time(now)));
    assert_eq!(agent_state(&crds, &agent), AgentState::Revoked);
}

#[test]
fn unlisted_secrets_are_neither_replaced_nor_taken_for_a_revocation() {
    let (mut crds, now) = (crds(), Timestamp::now());
    let token = issue_token(&mut crds, &authority(), now);
    let agent = join(&mut crds, &token, "key", now).unwrap();
    crds.secrets.forget(NAMESPACE);
    assert_eq!(agent_state(&crds, &agent), AgentState::Loading);
    assert!(plan(&crds, &authority(), TENANT, now).0.writes.is_empty());
}
