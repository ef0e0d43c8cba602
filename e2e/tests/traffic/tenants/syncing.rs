//! What a stream carries besides load balancers: routes, Secrets and exports one way, offers the other.

use anyhow::ensure;
use fairlead_e2e::scripted_agent::IntoPut;
use fairlead_e2e::{Authority, PATIENCE, ScratchTenant, ScriptedAgent, eventually, model};
use fairlead_proto::{Case, FieldMatch, Put, TextMatch, validate};
use serde_json::json;
use tonic::Code;

use super::stage::{Stage, assert_says, assert_status};

/// A new stream of the same cluster, whose first has ended. It lists nothing yet.
fn reconnect(agent: ScriptedAgent) -> ScriptedAgent {
    let enrolment = agent.enrolment().clone();
    agent.say(fairlead_proto::agent_message::Body::Goodbye(Default::default()));
    agent.end();
    let hello = enrolment.hello();
    eventually("the hub welcomes the agent", PATIENCE, || enrolment.connect(hello.clone()))
}

#[track_caller]
fn is_offered(importer: &ScriptedAgent, names: &[&str]) {
    eventually(&format!("the offers are {names:?}"), PATIENCE, || {
        let offers = importer.offers()?;
        ensure!(offers.iter().map(|offer| &offer.name).eq(names), "{offers:?}");
        Ok(())
    });
}

#[test]
fn offers_follow_exports_and_peers_and_a_new_stream_lists_them_all() {
    let [exporter, importer] =
        ["offers-from", "offers-to"].map(|label| Stage::dry(ScratchTenant::new(label, json!({}))));
    let export = |name| exporter.agent.put(model::export(name, [model::tcp(80, 30_000)]));
    let auth = export("auth");
    exporter.lacks(&auth, "Accepted", "NoPeer");
    is_offered(&importer.agent, &[]);

    exporter.edit(json!({ "peers": [importer.tenant.name()] }));
    is_offered(&importer.agent, &["auth"]);
    eventually("the exporter hears of its peer", PATIENCE, || {
        ensure!(exporter.agent.peering()?.peers == [importer.tenant.name()], "it has not");
        Ok(())
    });
    export("cart");
    is_offered(&importer.agent, &["auth", "cart"]);

    let agent = reconnect(importer.agent);
    let listed = eventually("the listing is complete", PATIENCE, || agent.offers());
    assert_eq!(listed.len(), 2);
    assert!(listed.iter().all(|offer| offer.ports[0].port == 80 && offer.ports[0].node_port.is_none()));

    exporter.agent.delete(&auth);
    is_offered(&agent, &["cart"]);
    exporter.edit(json!({ "peers": [] }));
    is_offered(&agent, &[]);
}

/// A route within a few percent of the most bytes. Its cases are few and long, since fields cost the API server time.
fn largest_route() -> Put {
    let mut route = model::route("large", "absent", 80, &[], model::tcp(80, 30_000));
    let shares = route.rules[0].forward_to.clone();
    let case = |index| {
        let value = Some(TextMatch { value: format!("{index}{}", "<".repeat(660)), ..TextMatch::default() });
        let headers = vec![FieldMatch { name: "x-service".into(), value }];
        Case { headers, forward_to: shares.clone(), ..Case::default() }
    };
    route.rules[0].cases = (0..260).map(case).collect();
    assert_says(&validate::route(&route).unwrap_err().to_string(), "bytes to store");
    route.rules[0].cases.truncate(250);
    route.into_put()
}

#[test]
fn what_is_stored_reads_back_as_sent_and_a_sweep_spares_the_hubs_own_secrets() {
    let Stage { agent, tenant } = Stage::dry(ScratchTenant::new("sweep", json!({})));
    let certificate = Authority::new().issue(&["shop.test"]);
    let secret = |name| model::secret(name, certificate.pem(), certificate.key_pem()).into_put();
    let kept = vec![secret("kept"), largest_route(), model::export("auth", [model::udp(53, 30_000)]).into_put()];
    let dropped = agent.put(secret("dropped"));
    let names: Vec<_> = kept.iter().map(|put| agent.put(put.clone())).collect();
    for name in &names[1..] {
        eventually(&format!("{name} is stored"), PATIENCE, || agent.status(name));
    }
    let secrets = tenant.objects("Secret");
    secrets.get(&dropped).expect("a Secret is stored before a route that follows it");

    let agent = reconnect(agent);
    agent.list(kept);
    eventually("the unlisted Secret goes", PATIENCE, || {
        ensure!(secrets.find(&dropped)?.is_none(), "it is stored");
        Ok(())
    });
    assert_eq!(agent.wanted(), [""; 0]);

    agent.put(Put { name: "agent-identity".into(), ..secret("kept") });
    assert_status(&agent.end(), Code::InvalidArgument, "the name of a Secret");
    for name in [&names[0], "agent-identity"] {
        secrets.get(name).unwrap();
    }
}
