//! How a node and a pod are chosen. Only `east` has two nodes to choose between.

use std::collections::BTreeSet;

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Echo, Family, Identity, Namespace, PATIENCE, Probe, Service, TunnelEnd, eventually, lab, plan, port,
};
use serde_json::Value;

use super::answers::{AMPLE, TCP, TCP_AND_UDP, await_answers, await_silence, entrances, hold, sample};
use super::exposed::{Exposed, READY, text};
use super::local_policy::{local, place};

const ALGORITHM: &str = "fairlead.dev/algorithm";
const NODE_SELECTOR: &str = "fairlead.dev/node-selector";

in_both_topologies! {
    with_affinity_a_client_stays_on_one_pod,
    a_node_selector_confines_traffic_to_its_nodes,
    health_checks_follow_the_pod_and_carry_no_proxy_header,
}

/// Waits until the answers to a number of connections look as described.
#[track_caller]
fn await_spread(description: &str, probe: Probe, attempts: usize, holds: impl Fn(&[Identity]) -> bool) {
    eventually(description, PATIENCE, || {
        let answers = sample(probe, Probe::tcp, attempts)?;
        ensure!(
            holds(&answers),
            "{:?}",
            answers.iter().map(|answer| (&answer.pod, answer.peer.ip())).collect::<Vec<_>>()
        );
        Ok(())
    });
}

fn pods(answers: &[Identity]) -> usize {
    answers.iter().map(|answer| &answer.pod).collect::<BTreeSet<_>>().len()
}

/// How often Envoy chose the same node three times or more in a row. A pod's peer tells which node that was.
fn streaks(answers: &[Identity]) -> usize {
    answers.chunk_by(|a, b| a.peer.ip() == b.peer.ip()).filter(|run| run.len() > 2).count()
}

/// How many answers entered by a node, which must not be the pod's own.
fn entered_by(answers: &[Identity], node: &str) -> usize {
    answers.iter().filter(|answer| answer.peer.ip() == plan::address(node, Family::V4)).count()
}

fn with_affinity_a_client_stays_on_one_pod(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "affinity");
    namespace.start(Echo::new("web").replicas(2));
    let service = Service::load_balancer("web").tcp(80, port::IDENTITY);
    let web = Exposed::new(&namespace, service.clone());
    await_spread("both pods answer", web.probe(80).via("hub-1"), 30, |answers| pods(answers) == 2);

    namespace.apply(service.spec("sessionAffinity", "ClientIP"));
    for probe in entrances(web.probe(80)) {
        await_spread("one pod answers", probe, 40, |answers| pods(answers) == 1);
    }
    eventually("the front Service has affinity", PATIENCE, || {
        let spec = web.front()["spec"].take();
        ensure!(spec["sessionAffinityConfig"]["clientIP"]["timeoutSeconds"] == 10_800, "{spec}");
        Ok(())
    });
}

fn a_node_selector_confines_traffic_to_its_nodes(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "node-selector");
    let nodes = cluster.nodes();
    namespace.apply(Echo::new("web").on_node(nodes[0]));
    let service = Service::load_balancer("web").tcp(80, port::IDENTITY).udp(80, port::IDENTITY);
    let chosen = nodes[nodes.len() - 1];
    let web =
        Exposed::new(&namespace, service.annotation(NODE_SELECTOR, &format!("kubernetes.io/hostname in ({chosen})")));
    await_answers(web.probe(80), TCP_AND_UDP, "web");
    if chosen != nodes[0] {
        let answers = sample(web.probe(80).timeout(AMPLE), Probe::tcp, 20).unwrap();
        assert_eq!(entered_by(&answers, chosen), 20, "{answers:?}");
    }

    web.annotate(NODE_SELECTOR, "example.com/pool=none");
    web.await_false(READY, "NoMatchingNodes");
    await_silence(web.probe(80), TCP);
    web.annotate(NODE_SELECTOR, Value::Null);
    web.await_true(READY);
    await_answers(web.probe(80), TCP_AND_UDP, "web");
}

#[test]
fn each_algorithm_spreads_connections_in_its_own_way() {
    let namespace = Namespace::new(Cluster::East, "algorithms");
    namespace.apply(Echo::new("web").on_node("east-1"));
    let web = Exposed::new(&namespace, Service::load_balancer("web").tcp(80, port::IDENTITY));
    let probe = web.probe(80).via("hub-1");

    // Each of Envoy's two workers takes turns on its own, so a node may come twice in a row.
    await_spread("the nodes take turns", probe, 60, |answers| streaks(answers) == 0);
    let connection = hold(probe);
    web.annotate(ALGORITHM, "Source-Hash");
    await_spread("a hash takes the tunnel, where it picks a pod", probe, 20, |answers| {
        answers.iter().all(|answer| TunnelEnd::connector(Cluster::East).has_address(answer.peer.ip()).unwrap())
    });
    web.annotate(ALGORITHM, "random");
    await_spread("chance decides", probe, 60, |answers| streaks(answers) > 3);

    web.annotate(ALGORITHM, "least connections");
    web.annotate(NODE_SELECTOR, "kubernetes.io/hostname=east-1");
    await_spread("east-1 gets all", probe, 60, |answers| entered_by(answers, "east-2") == 0);
    let _busy: Vec<_> = (0..10).map(|_| hold(probe)).collect();
    web.annotate(NODE_SELECTOR, Value::Null);
    // Of two nodes picked at random, both are the busy one in a quarter of the cases.
    await_spread("the idle node gets most", probe, 200, |answers| entered_by(answers, "east-2") >= 135);
    connection.assert_open();
}

/// Sets what a pod answers to `/-/ready`.
fn set_ready(namespace: &Namespace, pod: &str, state: &str) {
    let pod = namespace.objects("Pod").get(pod).unwrap();
    let probe = Probe::to(text(&pod["status"]["podIP"]).parse().unwrap(), port::HTTP).timeout(AMPLE);
    lab::on_host(text(&pod["spec"]["nodeName"]), || probe.request("POST", &format!("/-/ready/{state}"), &[])).unwrap();
}

/// A Service whose pods stay in its slices when they fail, so that only Envoy's own check can tell.
fn checked(service: Service) -> Service {
    let service = service.tcp(80, port::HTTP).spec("publishNotReadyAddresses", true);
    service.annotation("fairlead.dev/health-check", "/-/ready").annotation("fairlead.dev/health-check-interval", "1s")
}

fn health_checks_follow_the_pod_and_carry_no_proxy_header(cluster: Cluster) {
    let namespace = Namespace::new(cluster, "checks");
    // Neither the HTTP port nor kube-proxy can read a PROXY header, so a check that carried one would fail.
    let expose = |service: Service| Exposed::new(&namespace, service.annotation("fairlead.dev/proxy-protocol", "v2"));
    let web = expose(checked(Service::load_balancer("web")));
    expose(local("local").selecting("web").tcp(80, port::PROXY_HEADER));
    let pod = namespace.start(Echo::new("web")).remove(0);
    let envoy = web.envoys().remove(0);
    let metrics = Probe::to(text(&envoy["status"]["podIP"]).parse().unwrap(), 8002);
    let await_healthy = |service: &str, nodes: usize| {
        eventually(&format!("an Envoy finds {nodes} nodes of {service} healthy"), PATIENCE, || {
            let stats =
                lab::on_host(text(&envoy["spec"]["nodeName"]), || metrics.request("GET", "/stats/prometheus", &[]))?;
            let origin = format!("{}/{service}\"", namespace.name());
            let mut gauges = stats.body.lines().filter(|line| line.starts_with("envoy_cluster_membership_healthy"));
            let gauge = gauges.find(|line| line.contains(&origin));
            ensure!(gauge.is_some_and(|line| line.ends_with(&format!(" {nodes}"))), "{gauge:?}");
            Ok(())
        })
    };

    await_healthy("local", 1);
    await_healthy("web", cluster.nodes().len());
    set_ready(&namespace, &pod, "off");
    await_healthy("web", 0);
    set_ready(&namespace, &pod, "on");
    await_healthy("web", cluster.nodes().len());
}

#[test]
fn a_node_that_fails_its_health_check_gets_no_connections() {
    let namespace = Namespace::new(Cluster::East, "failing-check");
    Cluster::East.nodes().iter().for_each(|node| place(&namespace, node, 1));
    let probe = Exposed::new(&namespace, checked(local("web"))).probe(80);
    let await_pods = |description: &str, wanted: &dyn Fn(&BTreeSet<String>) -> bool| {
        eventually(description, PATIENCE, || {
            let pods = (0..30).map(|_| Ok(text(&probe.http("/")?["pod"]).into())).collect::<anyhow::Result<_>>()?;
            ensure!(wanted(&pods), "{pods:?}");
            Ok(pods)
        })
    };

    let failing = await_pods("both pods answer", &|pods| pods.len() == 2).pop_first().unwrap();
    set_ready(&namespace, &failing, "off");
    await_pods("only the other answers", &|pods| !pods.contains(&failing));
    set_ready(&namespace, &failing, "on");
    await_pods("both answer again", &|pods| pods.len() == 2);
}
