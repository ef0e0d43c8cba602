//! Imports by a tenant that only its tunnel connects to the hub.

use std::time::Duration;

use fairlead_e2e::sharing::{Pair, await_answers, cluster_ip};
use fairlead_e2e::{Cluster, Echo, Namespace, PATIENCE, Probe, TunnelEnd, eventually, lab, status};

#[test]
fn edge_imports_through_its_tunnel_and_the_load_balancer_answers_nobody_else() {
    let tenant = Cluster::Hub.objects("Tenant").get("edge").unwrap();
    assert_eq!(status::items(&tenant["status"]["applied"]["egressCIDRs"]).count(), 0);
    let pair = Pair::importing(Cluster::Edge, "tunnelled-import");
    let (mirror, pod) = (pair.probe, pair.importer.host(&pair.importer.pods("web").unwrap()[0]));
    lab::on_host(&pod, || await_answers(mirror, "east"));

    let selector = format!("kubernetes.io/service-name={}", pair.mirror);
    let slice = pair.importer.objects("EndpointSlice").labelled(&selector).unwrap().remove(0);
    for endpoint in status::items(&slice["endpoints"]) {
        let address = endpoint["addresses"][0].as_str().unwrap().parse().unwrap();
        assert!(TunnelEnd::connector(Cluster::Edge).has_address(address).unwrap(), "{slice}");
    }

    let port = status::items(&slice["ports"]).find(|port| port["name"] == "tcp-7000").unwrap();
    let balancers = Cluster::Hub.objects("LoadBalancer").within("tenant-edge").list().unwrap();
    let balancer = balancers.iter().find(|balancer| balancer["spec"]["throughRelay"] == true).unwrap();
    let front = balancer["status"]["frontService"].as_str().unwrap();
    let front = Cluster::Hub.objects("Service").within("tenant-edge").get(front).unwrap();
    assert_eq!(front["spec"]["type"], "ClusterIP");
    let address = cluster_ip(&front).unwrap();
    let plain = Probe::to(address, port["port"].as_u64().unwrap().try_into().unwrap()).timeout(Duration::from_secs(2));

    let namespace = Namespace::new(Cluster::Hub, "tunnelled-import");
    let neighbour = namespace.host(&namespace.start(Echo::new("web")).remove(0));
    lab::on_host(&neighbour, || {
        eventually("Envoy takes the connection", PATIENCE, || plain.connect());
        plain.tcp().expect_err("a connection without the relay's certificate is answered");
    });
}
