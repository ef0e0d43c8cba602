//! Who may become a tenant's agent, and who may not.

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::scripted_agent::{IntoPut, call, hub_address};
use fairlead_e2e::{Cluster, Enrolment, PATIENCE, ScratchTenant, ScriptedAgent, eventually, model, status};
use fairlead_pki::dial::Key;
use fairlead_pki::{JoinToken, dial};
use fairlead_proto::agent_message::Body;
use fairlead_proto::{AgentMessage, Goodbye, Hello, RenewRequest};
use serde_json::json;
use tonic::Code;

use super::stage::{Stage, answers, assert_says, assert_status, host, probe, refuses, reports, unwired};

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
    let renew = || call(async { Ok(hub.renew(RenewRequest { csr: csr.clone(), for_connector: false }).await?) });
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
    assert!(!stage.agent.end().metadata().contains_key(dial::REMOVED_KEY), "its load balancer still serves");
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

#[test]
fn a_clone_that_connects_first_changes_nothing_until_the_operator_confirms_it() {
    let pod = Pod::start("original");
    let stage = Stage::serving(ScratchTenant::new("clone-first", json!({})));
    let (web, address) = stage.serve("web", &pod);
    let (Stage { agent, tenant }, original) = (&stage, vec![model::balancer("web", [pod.tcp(80)]).into_put()]);
    let specs = || {
        let stored = ["NodeSet", "LoadBalancer"].into_iter().flat_map(|kind| tenant.objects(kind).list().unwrap());
        stored.map(|object| (status::name(&object).to_owned(), object["spec"].clone())).collect::<Vec<_>>()
    };
    let leave = |agent: &ScriptedAgent| {
        agent.say(Body::Goodbye(Goodbye {}));
        agent.end();
    };
    // The clone's node lies outside the tenant's backendCIDRs, so nothing is ever sent to it.
    let start_clone = || {
        let clone = agent.enrolment().connect(agent.enrolment().hello()).unwrap();
        let nodes = clone.nodes_put(model::nodes([("spare", host(120, 1))]));
        clone.list(vec![nodes, unwired("test", &[80]).into_put()]);
        (clone, reports(|| tenant.get(), "Ready", false, "UnknownNodes"))
    };
    let before = specs();
    leave(agent);

    let (clone, message) = start_clone();
    let test = unwired("test", &[80]).into_put().name;
    assert_eq!(eventually("the clone is told", PATIENCE, || clone.condition(&test, "Ready", false)).message, message);
    answers(probe(address, 80));

    let returned = agent.enrolment().connect(agent.enrolment().hello()).expect("the original gets in at once");
    returned.list([original, vec![returned.nodes_put(Pod::nodes())]].concat());
    assert_eq!((returned.address(&web), clone.end().code()), (address, Code::Aborted));
    reports(|| tenant.get(), "Ready", true, "Serving");
    assert_eq!(specs(), before);
    leave(&returned);

    let (_clone, message) = start_clone();
    let (_, command) = message.split_once("kubectl ").unwrap();
    Cluster::Hub.kubectl(&command.split(' ').collect::<Vec<_>>()).unwrap();
    eventually("the confirmed cluster takes over", PATIENCE, || {
        let stored = specs();
        ensure!(stored.len() == 2 && stored[0] != before[0] && stored[1].0 == test, "{stored:?}");
        ensure!(tenant.get()?["status"]["agent"]["confirmationCode"].is_null(), "it is still unconfirmed");
        Ok(())
    });
}

#[test]
fn an_agent_learns_that_its_load_balancers_went_with_the_namespace() {
    let stage = Stage::dry(ScratchTenant::new("removed", json!({})));
    let (name, enrolment) = (stage.agent.put(unwired("web", &[80])), stage.agent.enrolment());
    stage.granted(&name);

    Cluster::Hub.objects("Namespace").delete(&stage.tenant.namespace()).unwrap();
    assert_says(&stage.lacks(&name, "Ready", "RemovedFromHub"), "a new join token");
    assert!(stage.agent.status(&name).unwrap().addresses_pending, "the Service would lose its address");
    assert!(stage.agent.end().metadata().contains_key(dial::REMOVED_KEY));
    eventually("an agent that comes later is told too", PATIENCE, || {
        let refusal: tonic::Status = enrolment.connect(enrolment.hello()).err().context("it is let in")?.downcast()?;
        ensure!(refusal.metadata().contains_key(dial::REMOVED_KEY), "{refusal:?}");
        Ok(())
    });
}
