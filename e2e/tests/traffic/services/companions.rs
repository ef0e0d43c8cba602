//! Services without NodePorts of their own.

use anyhow::ensure;
use fairlead_e2e::{Cluster, Echo, Load, Namespace, PATIENCE, Service, eventually, port, status};
use serde_json::{Value, json};

use super::answers::{AMPLE, TCP, TCP_AND_UDP, await_answers, hold};
use super::exposed::Exposed;

in_both_topologies! {
    a_companion_follows_its_service_and_never_takes_the_place_of_another,
    a_companion_serves_a_local_policy_and_slices_written_by_hand,
}

fn without_node_ports(name: &str) -> Service {
    Service::load_balancer(name).selecting("web").tcp(80, port::IDENTITY).spec("allocateLoadBalancerNodePorts", false)
}

#[track_caller]
fn await_gone(namespace: &Namespace, companion: &str) {
    eventually(&format!("{companion} is gone"), PATIENCE, || {
        ensure!(namespace.objects("Service").find(companion)?.is_none(), "it is still there");
        Ok(())
    });
}

fn a_companion_follows_its_service_and_never_takes_the_place_of_another(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "companion");
    let services = namespace.objects("Service");
    namespace.apply(Echo::new("web"));
    let users = namespace.apply(Service::load_balancer("taken-nodeport").spec("type", "NodePort").tcp(80, port::HTTP));
    let [web, taken] = ["web", "taken"].map(|name| Exposed::new(&namespace, without_node_ports(name)));
    await_answers(taken.probe(80), TCP, "web");
    let connection = hold(web.probe(80));

    let companion = services.get("web-nodeport").unwrap();
    assert_eq!(companion["metadata"]["ownerReferences"][0]["uid"], web.service().unwrap()["metadata"]["uid"]);
    let node_port = status::node_port(&companion, "TCP", 80).unwrap();
    namespace.apply(without_node_ports("web").udp(80, port::IDENTITY));
    await_answers(web.probe(80), TCP_AND_UDP, "web");
    assert_eq!(web.load_balancer()["status"]["ports"][0]["nodePorts"], json!([node_port]));
    connection.assert_open();

    taken.delete();
    web.delete();
    eventually("only the user's Service is left, as it was", PATIENCE, || {
        let left = services.list()?;
        let versions: Vec<_> = left.iter().map(|service| &service["metadata"]["resourceVersion"]).collect();
        ensure!(versions == [&users["metadata"]["resourceVersion"]], "{}", json!(left));
        Ok(())
    });
}

fn a_companion_serves_a_local_policy_and_slices_written_by_hand(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "companion-kinds");
    let local = Exposed::new(&namespace, without_node_ports("local").spec("externalTrafficPolicy", "Local"));
    let manual = Exposed::new(&namespace, without_node_ports("manual").spec("selector", Value::Null));
    let pod = namespace.objects("Pod").get(&namespace.start(Echo::new("web"))[0]).unwrap();
    namespace.apply(json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": { "name": "manual", "labels": { "kubernetes.io/service-name": "manual" } },
        "addressType": "IPv4",
        "ports": [{ "name": "tcp-80", "port": port::IDENTITY }],
        "endpoints": [{ "addresses": [pod["status"]["podIP"]] }],
    }));

    await_answers(local.probe(80), TCP, "web");
    assert_eq!(namespace.objects("Service").get("local-nodeport").unwrap()["spec"]["externalTrafficPolicy"], "Local");
    await_answers(manual.probe(80), TCP, "web");
}

#[test]
fn a_service_that_gets_node_ports_leaves_its_companion_and_loses_no_request() {
    let namespace = Namespace::new(Cluster::West, "companion-drain");
    namespace.apply(Echo::new("web"));
    let web = Exposed::new(&namespace, without_node_ports("web"));
    let probe = web.probe(80).timeout(AMPLE);
    await_answers(probe, TCP, "web");
    namespace.objects("Service").get("web-nodeport").unwrap();

    let load = Load::start(move || probe.tcp());
    web.patch(json!({ "spec": { "allocateLoadBalancerNodePorts": true } }));
    await_gone(&namespace, "web-nodeport");
    await_answers(probe, TCP, "web");
    load.finish().assert_no_failures();
}
