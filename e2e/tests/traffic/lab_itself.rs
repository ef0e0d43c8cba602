//! What other tests assume about the lab's clusters and network. None of this needs Fairlead.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Echo, Family, Namespace, PATIENCE, Probe, Service, eventually, guard, lab, plan, port, status,
};
use serde_json::json;

#[test]
fn node_ports_answer_from_client_in_both_families() {
    let namespace = Namespace::new(Cluster::East, "lab-node-ports");
    let service = Service::load_balancer("web").spec("type", "NodePort").dual_stack();
    let service = service.tcp(1, port::IDENTITY).udp(2, port::IDENTITY).tcp(3, port::HTTP).tcp(4, port::PROXY_HEADER);
    let service = namespace.apply(service.udp(5, port::ECHO));
    namespace.start(Echo::new("web").on_node("east-1"));

    for host in ["east-1", "east-2", "east-2-spare"] {
        for family in Family::BOTH {
            let address = plan::address(host, family);
            let probe = |protocol, port| Probe::to(address, status::node_port(&service, protocol, port).unwrap());
            assert_eq!(eventually("TCP answers", PATIENCE, || probe("TCP", 1).tcp()).node, "east-1");
            assert_eq!(eventually("UDP answers", PATIENCE, || probe("UDP", 2).udp()).name, "web");
            assert_eq!(probe("TCP", 3).http("/a?b").unwrap()["path"], "/a");
            assert_eq!(probe("TCP", 4).tcp_line("hello").unwrap(), "none");
            assert_eq!(probe("UDP", 5).datagram(&[7; 1200]).unwrap(), [7; 1200]);
        }
    }
}

#[test]
fn routed_addresses_reach_either_hub_node_or_the_chosen_one() {
    let namespace = Namespace::new(Cluster::Hub, "lab-routes");
    let service = Service::load_balancer("web").dual_stack().tcp(80, port::IDENTITY);
    namespace.apply(service.spec("externalTrafficPolicy", "Local"));
    for node in Cluster::Hub.nodes() {
        let mut deployment = serde_json::Value::from(Echo::new("web").on_node(node));
        deployment["metadata"]["name"] = json!(node);
        namespace.apply(deployment);
    }
    let addresses = Family::BOTH.map(|family| plan::routed_block(255, family).broadcast());
    let ingress = addresses.map(|address| json!({ "ip": address }));
    namespace.objects("Service").patch_status("web", json!({ "loadBalancer": { "ingress": ingress } })).unwrap();

    for family in Family::BOTH {
        let probe = Probe::to(namespace.address("web", family), 80);
        for node in Cluster::Hub.nodes() {
            assert_eq!(eventually("the node answers", PATIENCE, || probe.via(node).tcp()).node, node);
        }
        let answers: Vec<_> = (0..40).map(|_| probe.tcp().unwrap()).collect();
        assert_eq!(answers.iter().map(|answer| &answer.node).collect::<BTreeSet<_>>().len(), 2);
        assert!(answers.iter().all(|answer| answer.peer.ip() == plan::address("client", family)));
        for host in ["west-1", "hub-1"] {
            lab::on_host(host, || probe.tcp()).unwrap();
        }
    }
}

#[test]
fn pods_resolve_and_reach_services() {
    let namespace = Namespace::new(Cluster::West, "lab-dns");
    let service = Service::load_balancer("web").spec("type", "ClusterIP").dual_stack().tcp(80, port::HTTP);
    let service = namespace.apply(service);
    let pod = namespace.host(&namespace.start(Echo::new("web"))[0]);
    let addresses: Vec<IpAddr> = serde_json::from_value(service["spec"]["clusterIPs"].clone()).unwrap();

    for address in addresses {
        lab::on_host(&pod, || {
            eventually("the pod resolves its Service", PATIENCE, || {
                let answer = Probe::to(address, 80).request("GET", "/-/resolve/web", &[])?;
                ensure!(answer.body.lines().any(|line| line == address.to_string()), "{answer:?}");
                Ok(())
            });
        });
    }
}

#[test]
fn pods_leave_their_cluster_masqueraded_and_cannot_be_reached_from_another() {
    let [east, west] = Cluster::TENANTS.map(|cluster| Namespace::new(cluster, "lab-masquerade"));
    let service = Service::load_balancer("web").spec("type", "NodePort").spec("externalTrafficPolicy", "Local");
    let service = west.apply(service.dual_stack().tcp(80, port::IDENTITY));
    let server = west.objects("Pod").get(&west.start(Echo::new("web"))[0]).unwrap();
    let caller = east.host(&east.start(Echo::new("caller").on_node("east-2"))[0]);

    for family in Family::BOTH {
        let node_port = Probe::to(plan::address("west-1", family), status::node_port(&service, "TCP", 80).unwrap());
        let pod = server["status"]["podIPs"][family as usize]["ip"].as_str().unwrap().parse().unwrap();
        lab::on_host(&caller, || {
            let answer = eventually("west answers", PATIENCE, || node_port.tcp());
            assert_eq!(answer.peer.ip(), plan::address("east-2", family));
            Probe::to(pod, port::IDENTITY).tcp().unwrap_err();
        });
    }
}

#[test]
fn no_host_has_a_route_out() {
    let mut hosts = vec!["client", "router", "nat", "hub-api", "east-api", "west-api", "edge-api"];
    hosts.extend([Cluster::Hub, Cluster::East, Cluster::West, Cluster::Edge].into_iter().flat_map(Cluster::nodes));
    for host in hosts {
        let routes = lab::exec(host, &["ip", "route", "show", "table", "all"]).unwrap();
        assert!(!routes.contains("default"), "{host} has {routes}");
    }
}

#[test]
#[should_panic(expected = "not an address of the lab")]
fn the_guard_refuses_other_addresses() {
    guard::permit(IpAddr::from([192, 0, 2, 1]));
}
