//! More state than fits the 4 MiB that gRPC allows a message by default.

use fairlead_e2e::model::Pod;
use fairlead_e2e::scripted_agent::IntoPut;
use fairlead_e2e::{Family, ScratchTenant, ScriptedAgent, model, plan};
use fairlead_proto::agent_message::Body;
use fairlead_proto::backend::Target;
use fairlead_proto::{Goodbye, LoadBalancer, Placement, Put, SourceRanges, limits};
use prost::Message;
use serde_json::json;

use super::stage::{Stage, answers, one_envoy, probe};

/// It is large by naming many nodes that do not exist, which costs the lab's Envoys and kube-proxies nothing.
fn large(number: usize, pod: &Pod) -> LoadBalancer {
    let mut listener = pod.tcp(80);
    let absent = (0..800).map(|node| format!("{}.{node}", vec!["a".repeat(60); 4].join(".")));
    let Some(Target::NodePort(node_port)) = &mut listener.backends[0].target else { panic!("not a NodePort") };
    node_port.placement = Some(Placement { nodes: absent.chain(["spare".into()]).map(|name| (name, 1)).collect() });
    model::balancer(&format!("large-{number}"), [listener])
}

#[test]
fn state_over_four_mebibytes_syncs_and_is_not_sent_twice() {
    let pod = Pod::start("large");
    let stage = Stage::serving(ScratchTenant::with_pool("large", 102, json!({})));
    let puts: Vec<Put> = (0..22).map(|number| large(number, &pod).into_put()).collect();
    assert!(puts.iter().map(Message::encoded_len).sum::<usize>() > 4 << 20);

    let reconnect = |earlier: &ScriptedAgent| {
        earlier.say(Body::Goodbye(Goodbye {}));
        earlier.end();
        let agent = earlier.enrolment().connect(earlier.enrolment().hello()).unwrap();
        agent.list([puts.clone(), vec![agent.nodes_put(Pod::nodes())]].concat());
        agent
    };
    let first = reconnect(&stage.agent);
    let addresses: Vec<_> = puts.iter().map(|put| first.address(&put.name)).collect();
    addresses.iter().for_each(|address| answers(probe(*address, 80)));

    let second = reconnect(&first);
    assert_eq!(puts.iter().map(|put| second.address(&put.name)).collect::<Vec<_>>(), addresses);
    assert_eq!(second.wanted(), [] as [String; 0]);
}

#[test]
fn a_new_envoy_takes_listeners_of_over_four_mebibytes_at_once() {
    let pod = Pod::start("large-xds");
    let stage = Stage::serving(ScratchTenant::new("large-xds", json!({})));
    // Each listener repeats these. The front Service is IPv4 only, so kube-proxy sees none of them.
    let unused =
        (1..limits::SOURCE_RANGES).map(|n| format!("2001:db8:aaaa:bbbb:cccc:dddd:eeee:{:x}/128", 0x1000 + 2 * n));
    let client = format!("{}/32", plan::address("client-via-hub-1", Family::V4));
    let ranges = SourceRanges { cidrs: unused.chain([client]).collect() };
    let ports = 1..=100;
    assert!(ranges.encoded_len() * ports.len() > 4 << 20);
    let wide = model::balancer("wide", ports.clone().map(|port| pod.tcp(port)));

    // No Envoy runs until all of it is stored.
    stage.edit_proxy(json!({ "nodeSelector": { "kubernetes.io/hostname": "nowhere" } }));
    let name = stage.agent.put(LoadBalancer { source_ranges: Some(ranges), ..wide });
    stage.granted(&name);
    stage.edit_proxy(one_envoy());
    let address = stage.agent.address(&name);
    ports.for_each(|port| answers(probe(address, port)));
}
