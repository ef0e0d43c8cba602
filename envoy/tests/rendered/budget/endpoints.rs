//! Backends whose nodes together would take more descriptors than Envoy has.

use fairlead_envoy::EndpointLimits;

use super::{DESCRIPTORS, Streams, limited, serve};
use crate::rig::gateway::{Gateway, under};
use crate::rig::model::{Model, node, node_ip};
use crate::rig::peers::{V4, connect};
use crate::rig::{backend, eventually, peers};

const NODES: u8 = 32;

#[tokio::test]
async fn many_busy_backends_use_fewer_nodes_and_all_answer() {
    let rig = limited(DESCRIPTORS).await;
    let mut gateway = Gateway::http("").await;
    gateway.nodes.nodes = (0..NODES).map(node).collect();
    let letters = 'a'..='p';
    for letter in letters.clone() {
        let port = gateway.destination(letter, "");
        for index in 0..NODES {
            backend::http1(&letter.to_string(), (node_ip(index), port), None).await;
        }
        gateway.rules(&[&under(&format!("/{letter}"), &format!("shares: @{letter}"))]);
    }
    serve(&rig, &mut [&mut gateway]).await;
    assert_eq!(gateway.endpoint_limits, EndpointLimits { nodes: Some(4), unchecked: false });

    // With all nodes, each of these would open a connection and leave it open.
    for letter in letters.clone() {
        for _ in 0..NODES {
            gateway.expect(&[(&format!("t/{letter}"), &letter.to_string())]).await;
        }
    }
    let mut streams = Vec::new();
    for letter in letters {
        streams.push(Streams::open(gateway.port(), (0..NODES).map(|_| format!("http://t/{letter}/hang"))).await);
    }
    rig.await_stat("http_downstream_rq_active", "", 16 * u64::from(NODES)).await;
    assert!(rig.stat("cluster_upstream_cx_active", "Backend").await < u64::from(DESCRIPTORS) / 4);
}

#[tokio::test]
async fn checks_go_to_fewer_nodes_and_at_last_to_none() {
    let rig = limited(DESCRIPTORS).await;
    let health_port = peers::port();
    let mut servers = Vec::new();
    for index in 0..NODES {
        servers.push(peers::healthz((node_ip(index), health_port), 200).await);
    }
    let local = |number: usize, backends: usize| {
        let mut model = Model::new(&format!("local-{number}"), "TCP", NODES);
        model.target(0).health_check_port = health_port.into();
        let first = model.listener().backends[0].clone();
        model.listener().backends.resize(backends, first);
        // Nothing connects to the further ones.
        (1..backends).for_each(|backend| model.target(backend).port = backend as u32);
        model
    };
    let mut models: Vec<_> = (0..14).map(|number| local(number, 1)).collect();
    peers::nodes(&models[0], 0..NODES).await;
    serve(&rig, &mut Vec::from_iter(&mut models)).await;
    assert_eq!(models[0].endpoint_limits, EndpointLimits { nodes: Some(8), unchecked: false });
    let checks = || servers.iter().map(|server| server.requests.lock().len()).sum::<usize>();
    eventually("the nodes are checked", async || checks() >= 14 * 8).await;
    rig.await_stat("cluster_membership_healthy", "", 14 * 8).await;

    models.extend((14..26).map(|number| local(number, 16)));
    serve(&rig, &mut Vec::from_iter(&mut models)).await;
    assert_eq!(models[0].endpoint_limits, EndpointLimits { nodes: Some(2), unchecked: true });
    assert!(connect(V4, models[0].port()).await.is_some());
}
