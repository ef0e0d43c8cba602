//! An agent with a valid certificate sends what no agent should.

use fairlead_e2e::model::Pod;
use fairlead_e2e::scripted_agent::{IntoPut, call, hub_address};
use fairlead_e2e::{Load, PATIENCE, ScratchTenant, ScriptedAgent, eventually, model};
use fairlead_pki::dial;
use fairlead_proto::agent_message::Body;
use fairlead_proto::{
    AgentMessage, Delete, Digest, Inventory, Kind, LoadBalancer, Put, RenewRequest, SourceRanges, limits,
};
use prost::Message;
use tonic::Code;

use super::stage::{
    SharedProxy, Stage, answers, asking, assert_says, assert_status, one_envoy, probe, refuses, unwired,
};

const FLOOD: u32 = 5_000;

#[test]
fn a_misbehaving_agent_is_refused_while_its_neighbour_on_a_shared_proxy_keeps_working() {
    let pod = Pod::start("neighbour");
    let proxy = SharedProxy::new("unruly", one_envoy());
    let [neighbour, unruly] =
        ["neighbour", "unruly"].map(|label| Stage::serving(ScratchTenant::new(label, proxy.users())));
    let (web, address) = neighbour.serve("web", &pod);
    let traffic = probe(address, 80).timeout(PATIENCE);
    let (held, load) = (traffic.hold().unwrap(), Load::start(move || traffic.tcp()));

    bad_objects_are_refused_alone(&unruly, &pod);

    // A name means something only within the sender's own tenant.
    unruly.agent.delete(&web);
    assert_ne!(unruly.serve("web", &pod).1, address);
    let envious = asking(model::balancer("envious", [pod.tcp(80)]), Some(address), "");
    unruly.lacks(&unruly.agent.put(envious), "Ready", "AddressUnavailable");

    for version in 1..=FLOOD {
        unruly.agent.put(LoadBalancer { affinity_seconds: version, ..model::balancer("web", [pod.tcp(80)]) });
    }
    neighbour.agent.put(model::balancer("web", [pod.tcp(80), pod.tcp(81)]));
    answers(probe(address, 81));
    unruly.agent.address(&web);

    broken_messages_end_the_stream(&unruly, &neighbour.agent);
    calls_are_rationed(&unruly.agent);

    neighbour.agent.put(model::balancer("web", [pod.tcp(80), pod.tcp(82)]));
    answers(probe(neighbour.agent.address(&web), 82));
    load.finish().assert_no_failures();
    held.assert_open();
}

fn bad_objects_are_refused_alone(stage: &Stage, pod: &Pod) {
    let (name, address) = stage.serve("good", pod);
    let good = || model::balancer("good", [pod.tcp(80)]);
    let ranges = Some(SourceRanges { cidrs: vec!["everyone".into()] });
    let annotations = [("example.com/big".to_owned(), "x".repeat(limits::LOAD_BALANCER_BYTES))].into();
    // What is left of an object from a newer agent once the hub has skipped its field 1000.
    let with_new_field = Digest::of([good().encode_to_vec(), vec![0xc0, 0x3e, 1]].concat()).as_bytes().to_vec();

    for (put, reason, words) in [
        (unwired("good", &[0]).into_put(), "Invalid", "port must be from 1 to 65535"),
        (unwired("good", &[80, 80]).into_put(), "Invalid", "80/TCP twice"),
        (LoadBalancer { source_ranges: ranges, ..good() }.into_put(), "Invalid", "must be a network"),
        (LoadBalancer { annotations, ..good() }.into_put(), "Invalid", "size in bytes"),
        (Put { digest: with_new_field, ..good().into_put() }, "Unsupported", "upgrade the hub"),
        (Put { name: "envoy-default".into(), ..good().into_put() }, "Invalid", "its name must be"),
    ] {
        let sent = stage.agent.put(put);
        let refusal = eventually("the object is refused", PATIENCE, || stage.agent.refusal(&sent));
        assert_eq!(refusal.reason, reason, "{refusal:?}");
        assert_says(&refusal.message, words);
    }

    probe(address, 80).timeout(PATIENCE).tcp().expect("the last good version serves");
    assert_eq!(stage.tenant.objects("LoadBalancer").list().unwrap().len(), 1);
    stage.agent.put(good());
    assert_eq!(stage.agent.address(&name), address);
}

fn broken_messages_end_the_stream(stage: &Stage, neighbour: &ScriptedAgent) {
    let balancers = Kind::LoadBalancer.into();
    let chunk = |names: std::ops::Range<usize>| {
        let digests = names.map(|number| (format!("made-up-{number}"), Vec::new())).collect();
        Some(Body::Inventory(Inventory { kind: balancers, digests, complete: false }))
    };
    let delete = |kind, name| vec![Some(Body::Delete(Delete { kind, name }))];
    let huge = Put { shown_addresses: vec!["x".repeat(limits::MESSAGE_BYTES)], ..unwired("web", &[80]).into_put() };
    let too_many_names = (0..=2 * limits::LOAD_BALANCERS).step_by(limits::CHUNK_ENTRIES);
    let too_many_names = too_many_names.map(|first| chunk(first..first + limits::CHUNK_ENTRIES)).collect();

    // The same process may take over from its own stream, and so need not wait for a turn.
    let enrolment = stage.agent.enrolment();
    let mut hello = enrolment.hello();
    hello.process = stage.tenant.get().unwrap()["status"]["agent"]["process"].as_str().unwrap().into();
    let stored = stage.tenant.objects("LoadBalancer").list().unwrap().len();
    for (bodies, code, words) in [
        (vec![None], Code::FailedPrecondition, "does not know: upgrade the hub"),
        (delete(99, "web".into()), Code::FailedPrecondition, "kind of object"),
        (delete(balancers, "../tenant-east/web".into()), Code::InvalidArgument, "must be a DNS label"),
        (delete(Kind::NodeSet.into(), neighbour.node_set()), Code::InvalidArgument, "one NodeSet must be named"),
        (vec![Some(Body::Put(huge))], Code::ResourceExhausted, "too large"),
        (vec![chunk(0..limits::CHUNK_ENTRIES + 1)], Code::ResourceExhausted, "may have 1000 entries"),
        (too_many_names, Code::ResourceExhausted, "a tenant may have 20000"),
    ] {
        let agent = enrolment.connect(hello.clone()).unwrap();
        bodies.into_iter().for_each(|body| agent.send(AgentMessage { body }));
        assert_status(&agent.end(), code, words);
    }
    assert_eq!(stage.tenant.objects("LoadBalancer").list().unwrap().len(), stored);
}

fn calls_are_rationed(agent: &ScriptedAgent) {
    let enrolment = agent.enrolment();
    let csr = enrolment.key.csr().unwrap();
    let renewals = || {
        call(async {
            let mut hub = dial::authenticated(&hub_address(), &enrolment.key, &enrolment.credentials).await?;
            for _ in 0..200 {
                hub.renew(RenewRequest { csr: csr.clone(), for_connector: false }).await?;
            }
            Ok(())
        })
    };
    refuses(renewals, Code::ResourceExhausted, "too often");
}
