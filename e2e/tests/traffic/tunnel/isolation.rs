//! The tunnel is the only way into `edge`, and it leads nowhere else.

use std::net::IpAddr;

use fairlead_e2e::{
    Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, TunnelEnd, eventually, lab, plan, port, status,
};
use serde_json::Value;

use crate::services::answers::{AMPLE, BRIEF, TCP, await_answers, entrances, sample};
use crate::services::exposed::{Exposed, text};

#[test]
fn nothing_outside_edge_can_dial_it() {
    let namespace = Namespace::new(Cluster::Edge, "undialled");
    let service = Service::load_balancer("web").spec("type", "NodePort").dual_stack().tcp(80, port::IDENTITY);
    let node_port = status::node_port(&namespace.apply(service), "TCP", 80).unwrap();
    namespace.start(Echo::new("web"));

    for family in Family::BOTH {
        let [node, nat] =
            ["edge-1", "nat"].map(|host| Probe::to(plan::address(host, family), node_port).timeout(BRIEF));
        lab::on_host("edge-api", || eventually("the NodePort answers behind the NAT", PATIENCE, || node.tcp()));
        // Only `client` has a route to the node, so its attempt is the one that tests the NAT's filter.
        for (host, probe) in [("client", node), ("hub-1", node), ("hub-1", nat)] {
            lab::on_host(host, || probe.connect()).expect_err(&format!("{host} reaches {probe:?}"));
        }
    }
}

/// Starts a pod, and gives it a further address. The node's route to that address goes with the pod.
fn start_at(namespace: &Namespace, address: IpAddr) {
    let (cluster, address) = (namespace.cluster(), address.to_string());
    let pod = namespace.start(Echo::new("web").answering(cluster.name())).remove(0);
    let own = namespace.objects("Pod").get(&pod).unwrap()["status"]["podIP"].take();
    lab::exec(&namespace.host(&pod), &["ip", "address", "add", &address, "dev", "eth0"]).unwrap();
    let node = cluster.nodes()[0];
    let route: Value =
        serde_json::from_str(&lab::exec(node, &["ip", "-json", "route", "get", text(&own)]).unwrap()).unwrap();
    lab::exec(node, &["ip", "route", "replace", &address, "dev", text(&route[0]["dev"])]).unwrap();
}

#[test]
fn pods_with_the_same_address_in_two_tenants_each_get_their_own_traffic() {
    // It lies in the pod network of both, beyond what their nodes give out.
    let address = plan::range("edge-pods", Family::V4).hosts().next_back().unwrap();
    assert!(plan::range("west-pods", Family::V4).contains(&address));
    let namespaces = [Cluster::West, Cluster::Edge].map(|cluster| Namespace::new(cluster, "overlap"));
    let probes = namespaces.each_ref().map(|namespace| {
        start_at(namespace, address);
        namespace.service_for("web", address, port::IDENTITY);
        // Affinity needs a pod, so west's Service takes the tunnel too.
        let service = Service::load_balancer("web").tcp(80, port::IDENTITY).spec("sessionAffinity", "ClientIP");
        let mut service = Value::from(service);
        service["spec"].as_object_mut().unwrap().remove("selector");
        Exposed::new(namespace, service).probe(80)
    });

    for (namespace, probe) in namespaces.iter().zip(probes) {
        await_answers(probe, TCP, namespace.cluster().name());
    }
    for (namespace, probe) in namespaces.iter().zip(probes) {
        let (tenant, connector) = (namespace.cluster(), TunnelEnd::connector(namespace.cluster()));
        for answer in entrances(probe.timeout(AMPLE)).flat_map(|probe| sample(probe, Probe::tcp, 10).unwrap()) {
            assert!(answer.name == tenant.name() && connector.has_address(answer.peer.ip()).unwrap(), "{answer:?}");
        }
    }
}
