//! Who may become a tenant's agent, and who may not.

use anyhow::ensure;
use fairlead_e2e::{
    Enrolment, PATIENCE, ScratchTenant, eventually,
    scripted_agent::{IntoPut, call, hub_address},
};
use fairlead_proto::{
    AgentMessage, Goodbye, Hello, JoinToken, RenewRequest,
    agent_message::Body,
    dial::{self, Key},
};
use serde_json::json;
use tonic::Code;

use super::stage::{Stage, assert_says, assert_status, refuses, reports, unwired};

fn next_token(tenant: &ScratchTenant, earlier: &str) -> String {
    eventually("the hub issues another token", PATIENCE, || {
        let token = tenant.secret("join-token", "token")?;
        ensure!(token != earlier, "the token is unchanged");
        Ok(token)
    })
}

#[test]
fn a_wrong_expired_or_used_token_is_refused_with_its_remedy() {
    let tenant = ScratchTenant::new("tokens", json!({}));
    let first = tenant.token();
    assert_says(&reports(|| tenant.get(), "Connected", false, "AwaitingAgent"), "join-token");

    let parsed: JoinToken = first.parse().unwrap();
    let wrong_secret = JoinToken { secret: [0; 32], ..parsed.clone() };
    let no_such_tenant = JoinToken { tenant: "nobody".into(), ..parsed.clone() };
    for wrong in [wrong_secret, no_such_tenant] {
        refuses(|| Enrolment::join(&wrong.reveal()), Code::Unauthenticated, "the join token is wrong");
    }

    let secrets = tenant.objects("Secret");
    // A token of its own, so that no replica can still take it for valid.
    let expired = JoinToken { secret: [1; 32], ..parsed }.reveal();
    secrets
        .patch("join-token", json!({ "stringData": { "token": expired, "expires": "2001-01-01T00:00:00Z" } }))
        .unwrap();
    assert_says(&reports(|| tenant.get(), "Connected", false, "TokenExpired"), "to get a new one");
    refuses(|| Enrolment::join(&expired), Code::Unauthenticated, "expired at 2001-01-01T00:00:00Z: delete the Secret");

    secrets.delete("join-token").unwrap();
    let second = next_token(&tenant, &expired);
    let joined = eventually("the new token works", PATIENCE, || Enrolment::join(&second));
    refuses(|| Enrolment::join(&second), Code::Unauthenticated, "has already been used: delete the Secret");

    let repeated = eventually("the same key may join again", PATIENCE, || {
        Enrolment::join_as(&second, joined.key.clone(), &joined.cluster)
    });
    let _agent = eventually("it is let in", PATIENCE, || repeated.connect(repeated.hello()));
    reports(|| tenant.get(), "Connected", true, "Connected");
}

#[test]
fn a_client_with_no_certificate_can_neither_sync_nor_renew() {
    let tenant = ScratchTenant::new("anonymous", json!({}));
    let token: JoinToken = tenant.token().parse().unwrap();
    let mut hub = call(async { Ok(dial::pinned(&hub_address(), &token).await?) }).unwrap();

    let hello = AgentMessage { body: Some(Body::Hello(Hello::default())) };
    let sync = || call(async { Ok(hub.sync(tokio_stream::once(hello.clone())).await?) });
    refuses(sync, Code::Unauthenticated, "a client certificate is required");

    let csr = Key::generate().unwrap().csr().unwrap();
    let renew = || call(async { Ok(hub.renew(RenewRequest { csr: csr.clone() }).await?) });
    refuses(renew, Code::Unauthenticated, "a client certificate is required");
}

#[test]
fn revoking_an_agent_ends_its_stream_and_keeps_its_load_balancers() {
    let stage = Stage::dry(ScratchTenant::new("revoke", json!({})));
    let (first_token, revoked) = (stage.tenant.token(), stage.agent.enrolment());
    let name = stage.agent.put(unwired("web", &[80]));
    let address = stage.granted(&name);

    stage.tenant.objects("Secret").delete("agent-identity").unwrap();
    assert_status(&stage.agent.end(), Code::Unauthenticated, "has been revoked");
    refuses(|| revoked.connect(revoked.hello()), Code::Unauthenticated, "has been revoked");
    refuses(|| revoked.renew(), Code::Unauthenticated, "has been revoked");

    let token = next_token(&stage.tenant, &first_token);
    refuses(|| Enrolment::join(&first_token), Code::Unauthenticated, "has been replaced");
    let successor =
        eventually("the new token works", PATIENCE, || Enrolment::join_as(&token, Key::generate()?, &revoked.cluster));
    let agent = eventually("the successor is let in", PATIENCE, || successor.connect(successor.hello()));
    agent.list(vec![unwired("web", &[80]).into_put()]);
    let status = eventually("it hears of the load balancer", PATIENCE, || agent.status(&name));
    assert_eq!(status.addresses, [address.to_string()]);
    assert!(agent.wanted().is_empty(), "the hub had lost {:?}", agent.wanted());
}

#[test]
fn a_clone_is_refused_until_the_first_agent_says_goodbye() {
    let stage = Stage::dry(ScratchTenant::new("clone", json!({})));
    let name = stage.agent.put(unwired("web", &[80]));
    let address = stage.granted(&name);

    let clone = stage.agent.enrolment();
    refuses(|| clone.connect(clone.hello()), Code::AlreadyExists, "If this cluster is a clone");
    let elsewhere = Hello { cluster: "another-cluster".into(), ..clone.hello() };
    refuses(|| clone.connect(elsewhere.clone()), Code::Unauthenticated, "belongs to another cluster");
    let newer = Hello { protocol: u32::MAX, ..clone.hello() };
    refuses(|| clone.connect(newer.clone()), Code::FailedPrecondition, "upgrade the hub");

    stage.agent.put(unwired("web", &[80, 81]));
    assert_eq!(stage.granted(&name), address);

    stage.agent.say(Body::Goodbye(Goodbye {}));
    assert_eq!(stage.agent.end().code(), Code::Ok);
    clone.connect(clone.hello()).expect("a Goodbye frees the tenant at once");
}
