//! The lab's faults do what they say, and end when they are dropped. None of this needs Fairlead.

use std::time::Duration;

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Echo, Family, Load, Namespace, PATIENCE, Probe, Service, SpareNode, consistently, eventually, fault, plan,
    port, status,
};

const BRIEF: Duration = Duration::from_millis(500);

/// Starts one pod in `west`, and returns its name and its NodePort once that answers.
fn serve(namespace: &Namespace) -> (String, u16) {
    let service = namespace.apply(Service::load_balancer("web").spec("type", "NodePort").tcp(80, port::IDENTITY));
    namespace.start(Echo::new("web"));
    let node_port = status::node_port(&service, "TCP", 80).expect("a NodePort");
    (eventually("the NodePort answers", PATIENCE, || probe(node_port).tcp()).pod, node_port)
}

fn probe(node_port: u16) -> Probe {
    Probe::to(plan::address("west-1", Family::V4), node_port)
}

#[test]
fn traffic_outlives_the_api_server() {
    let namespace = Namespace::new(Cluster::West, "lab-apiserver");
    let probe = probe(serve(&namespace).1);
    let held = probe.hold().unwrap();
    let load = Load::start(move || probe.tcp());

    let outage = fault::stop_apiserver(Cluster::West);
    namespace.objects("Service").get("web").unwrap_err();
    fault::compact(Cluster::West);
    drop(outage);

    namespace.objects("Service").get("web").unwrap();
    load.finish().assert_no_failures();
    held.assert_open();
}

#[test]
fn faults_stop_traffic_until_they_are_dropped() {
    let namespace = Namespace::new(Cluster::West, "lab-faults");
    let (pod, node_port) = serve(&namespace);
    let probe = probe(node_port);
    let faults: [&dyn Fn() -> fault::Fault; 3] =
        [&|| fault::cut(&["west-1"]), &|| fault::drop_packets("west-1", &format!("tcp dport {node_port}")), &|| {
            fault::freeze(Cluster::West, namespace.name(), &pod)
        }];
    for begin in faults {
        let fault = begin();
        probe.timeout(BRIEF).tcp().unwrap_err();
        drop(fault);
        eventually("traffic returns", PATIENCE, || probe.tcp());
    }

    let held = probe.hold().unwrap();
    fault::signal(Cluster::West, namespace.name(), &pod, "KILL");
    eventually("the pod's connection closes", PATIENCE, || {
        ensure!(held.ping().is_err(), "it still answers");
        Ok(())
    });
}

#[test]
fn a_spare_node_is_ready_and_serves_node_ports() {
    let namespace = Namespace::new(Cluster::West, "lab-spare-node");
    let (_, node_port) = serve(&namespace);
    let spare = SpareNode::beside(Cluster::West, "west-1");

    consistently("it is ready", BRIEF, || Cluster::West.objects("Node").condition(spare.name(), "Ready", true));
    Probe::to(spare.address(Family::V4), node_port).tcp().unwrap();
}
