//! `externalTrafficPolicy: Local`.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Load, Namespace, PATIENCE, Service, eventually, port, status};
use serde_json::{Value, json};

use super::answers::{AMPLE, TCP_AND_UDP, await_answers, entrances, from_node, sample};
use super::exposed::{ACCEPTED, Exposed, READY};

in_both_topologies! {
    traffic_goes_only_where_pods_are_and_a_rolling_update_loses_none,
}

pub fn local(name: &str) -> Service {
    Service::load_balancer(name).spec("externalTrafficPolicy", "Local")
}

/// Runs pods of the echo `web` on one node, in a Deployment of that node's name.
pub fn place(namespace: &Namespace, node: &str, replicas: u32) {
    let mut deployment = Value::from(Echo::new("web").on_node(node).replicas(replicas));
    deployment["metadata"]["name"] = json!(node);
    namespace.apply(deployment);
}

fn traffic_goes_only_where_pods_are_and_a_rolling_update_loses_none(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "local");
    let web = Exposed::new(&namespace, local("web").tcp(80, port::IDENTITY).udp(80, port::IDENTITY));
    web.await_false(READY, "NoReadyPods");
    web.await_event("ClientAddressNotPreserved", "fairlead.dev/proxy-protocol");
    web.await_true(ACCEPTED);

    let nodes = cluster.nodes();
    let old = namespace.start(Echo::new("web").on_node(nodes[0])).remove(0);
    let probe = web.probe(80);
    await_answers(probe, TCP_AND_UDP, "web");
    web.await_true(READY);
    // A node without a pod drops what it gets, and nothing sends a datagram again.
    for ask in TCP_AND_UDP {
        assert_eq!(from_node(&sample(probe.timeout(AMPLE), *ask, 20).unwrap(), nodes[0]), 20);
    }

    // Where there are two nodes, the only pod moves to the other.
    let loads: Vec<_> = entrances(probe.timeout(AMPLE)).map(|probe| Load::start(move || probe.tcp())).collect();
    let mut next = Value::from(Echo::new("web").answering("next").on_node(nodes[nodes.len() - 1]));
    next["spec"]["strategy"] = json!({ "rollingUpdate": { "maxUnavailable": 0 } });
    namespace.apply(next);
    eventually("the old pod is gone", PATIENCE, || {
        status::rolled_out(&namespace.objects("Deployment").get("web")?)?;
        ensure!(namespace.objects("Pod").find(&old)?.is_none(), "it is still there");
        Ok(())
    });
    await_answers(probe, TCP_AND_UDP, "next");
    loads.into_iter().for_each(|load| load.finish().assert_no_failures());
}

#[test]
fn nodes_are_weighted_by_their_ready_pods() {
    let namespace = Namespace::new(Cluster::East, "weights");
    place(&namespace, "east-1", 2);
    place(&namespace, "east-2", 1);
    let web = Exposed::new(&namespace, local("web").tcp(80, port::IDENTITY).udp(80, port::IDENTITY));
    let probe = web.probe(80);
    await_answers(probe, TCP_AND_UDP, "web");

    for ask in TCP_AND_UDP {
        eventually("east-1 gets two thirds", PATIENCE, || {
            let share = from_node(&sample(probe, *ask, 120)?, "east-1");
            ensure!((74..=86).contains(&share), "it got {share} of 120");
            Ok(())
        });
    }
}
