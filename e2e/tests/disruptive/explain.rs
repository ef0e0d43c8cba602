//! `kubectl fairlead explain` on breakages that reach a whole tenant, from its own cluster and from the hub's.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use anyhow::ensure;
use fairlead_e2e::{
    Cluster, Controller, Echo, Family, Namespace, PATIENCE, Question, ScratchPool, Service, eventually, fault,
    monitoring, plan, port, status,
};
use ipnet::IpNet;
use serde_json::{Value, json};

use crate::policy::edit;

/// A Service with a pod, and the question about it from each side.
fn serving(tenant: Cluster, label: &str) -> (Namespace, [Question; 2]) {
    let namespace = Namespace::new(tenant, label);
    namespace.apply(Service::load_balancer("web").tcp(80, port::HTTP));
    namespace.start(Echo::new("web"));
    namespace.address("web", Family::V4);
    eventually("it is ready", PATIENCE, || namespace.objects("Service").condition("web", "fairlead.dev/Ready", true));
    let questions = Question::from_both_sides(&namespace, "service/web");
    (namespace, questions)
}

fn envoys(namespace: &str) -> Vec<Value> {
    let pods = Cluster::Hub.objects("Pod").within(namespace).labelled("app.kubernetes.io/name=fairlead-envoy").unwrap();
    pods.into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null()).collect()
}

#[track_caller]
fn assert_says(step: &Value, field: &str, words: &str) {
    assert!(
        step[field].as_str().is_some_and(|text| text.contains(words)),
        "{words:?} is not in the {field} of {step:#}"
    );
}

#[test]
fn each_refusal_by_the_operators_policy_is_found_from_both_sides() {
    let (namespace, both) = serving(Cluster::West, "explain-policy");
    namespace.apply_yaml(
        "
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: edge}
spec: {gatewayClassName: fairlead, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: bank}
spec: {parentRefs: [{name: edge}], hostnames: [bank.test], rules: [{backendRefs: [{name: web, port: 80}]}]}",
    );
    namespace.gateway_address("edge", Family::V4);
    let [inside, on_hub] = both.clone();
    let with_tenant = [inside, on_hub, Question::to(Cluster::Hub, &["tenant/west"])];
    let route = Question::from_both_sides(&namespace, "httproute/bank");

    for (policy, step, reason, remedy) in [
        (json!({ "limits": { "loadBalancers": 0 } }), "Policy", "OverLimit", "spec.limits"),
        (json!({ "suspended": true }), "Policy", "Suspended", "spec.suspended"),
        (json!({ "backendCIDRs": ["192.0.2.0/24"] }), "Nodes", "NodesRefused", "spec.backendCIDRs"),
    ] {
        let _policy = edit("Tenant", "west", policy);
        for answer in Question::each(&with_tenant, |it| it.finds(step, reason)) {
            assert_says(&answer["firstBroken"], "remedy", remedy);
        }
    }
    let domains = edit("Tenant", "west", json!({ "allowedDomains": ["shop.test"] }));
    for answer in Question::each(&route, |it| it.finds("Policy", "DomainNotAllowed")) {
        assert_says(&answer["firstBroken"], "message", "bank.test");
    }
    drop(domains);

    let only = IpNet::from(plan::routed_block(131, Family::V4).hosts().next().unwrap());
    let pool = ScratchPool::new("explain", &[only]);
    // On the same nodes, so that no fleet rolls.
    let usual = Cluster::Hub.objects("AddressPool").get("default").unwrap();
    pool.edit(json!({ "nodeSelector": usual["spec"]["nodeSelector"] }));
    let _pool = edit("Tenant", "west", json!({ "addressPool": pool.name() }));
    let service = |name| Service::load_balancer(name).selecting("web").tcp(80, port::HTTP);
    namespace.apply(service("first"));
    assert!(pool.contains(namespace.address("first", Family::V4)));
    namespace.apply(service("second"));
    let second = Question::from_both_sides(&namespace, "service/second");
    for answer in Question::each(&second, |it| it.finds("Address", "PoolExhausted")) {
        assert_says(&answer["firstBroken"], "message", pool.name());
    }
    let answer = Question::to(Cluster::Hub, &["addresspool", pool.name()]).finds("AddressPool", "Exhausted");
    assert_says(Question::step(&answer, "LoadBalancer"), "message", "/second");

    pool.edit(json!({ "cidrs": [plan::routed_block(131, Family::V4)] }));
    let ([a, b], [c, d], [e, f]) = (both, route, second);
    Question::each(&[a, b, c, d, e, f], |it| it.reaches("NodePort"));
    with_tenant[2].reaches("Nodes");
    Question::to(Cluster::Hub, &["pool", pool.name()]).reaches("AddressPool");
    namespace.objects("Service").delete("first").unwrap();
}

#[test]
fn a_blocked_node_port_is_judged_from_where_envoy_is() {
    let (namespace, both) = serving(Cluster::West, "explain-firewall");
    let node_port = status::node_port(&namespace.objects("Service").get("web").unwrap(), "TCP", 80).unwrap();
    let drop_from = |pods: Vec<Value>| {
        let sources: Vec<_> = pods.iter().filter_map(|pod| pod["status"]["podIP"].as_str()).collect();
        let matching = format!("ip saddr {{ {} }} tcp dport {node_port}", sources.join(", "));
        Cluster::Hub.nodes().into_iter().map(|node| fault::drop_packets(node, &matching)).collect::<Vec<_>>()
    };
    Question::each(&both, |it| it.reaches("NodePort"));

    let hub_alone = drop_from(Controller::HUB.pods().unwrap());
    for answer in Question::each(&both, |it| it.reaches("NodePort")) {
        assert_says(Question::step(&answer, "NodePort"), "message", "the hub's own pod cannot");
    }
    drop(hub_alone);

    let firewall = fault::drop_packets("west-1", &format!("tcp dport {node_port}"));
    let answers = Question::each(&both, |it| it.finds("NodePort", "NodePortBlocked"));
    for answer in &answers {
        assert_eq!(answer["firstBroken"]["name"], format!("{node_port}/TCP"));
        assert_says(&answer["firstBroken"], "remedy", "firewall");
    }
    assert_eq!(answers.each_ref().map(|answer| &Question::step(answer, "Pods")["health"]), ["Healthy", "Unknown"]);
    drop(firewall);

    let _envoys_alone = drop_from(envoys(Controller::NAMESPACE));
    Question::each(&both, |it| it.finds("NodePort", "EnvoyCannotConnect"));
}

#[test]
fn a_status_that_no_connected_agent_keeps_current_does_not_pass_as_healthy() {
    let (namespace, both) = serving(Cluster::West, "explain-agent");
    let [inside, on_hub] = &both;
    inside.reaches("Agent");

    let cut = fault::drop_packets("west-1", "tcp dport 30443");
    let answer = inside.finds("Agent", "HubUnreachable");
    namespace.objects("Service").condition("web", "fairlead.dev/Ready", true).unwrap();
    for step in ["Address", "FrontService", "ListenerPort", "NodePort"] {
        assert_eq!(Question::step(&answer, step)["health"], "Unknown", "{answer:#}");
    }
    let answer = on_hub.finds("Agent", "Disconnected");
    assert_eq!(Question::step(&answer, "Address")["health"], "Healthy", "{answer:#}");
    let agent = Controller::agent(Cluster::West);
    eventually("the agent's metrics say so too", PATIENCE, || {
        let leader = agent.replicas().remove(0);
        let connected = monitoring::figure(agent, &leader, "fairlead_agent_connected")?;
        let failures = monitoring::figure(agent, &leader, "fairlead_agent_connection_failures_total")?;
        ensure!(connected == 0.0 && failures >= 1.0, "connected is {connected}, after {failures} failures");
        Ok(())
    });
    drop(cut);

    let stopped = agent.stop();
    inside.finds("Agent", "NotRunning");
    drop(stopped);
    agent.replicas();
    Question::each(&both, |it| it.reaches("Agent"));
}

#[test]
fn statuses_that_no_hub_keeps_current_do_not_pass_as_healthy() {
    let (_namespace, both) = serving(Cluster::West, "explain-hub");
    both[1].reaches("NodePort");

    let stopped = Controller::HUB.stop();
    both[1].finds("Hub", "NotRunning");
    let status = Cluster::Hub.fairlead(&["status"]);
    assert!(status.code == 1 && status.stdout.contains("NotRunning"), "{status}");
    drop(stopped);
    Controller::HUB.replicas();
    Question::each(&both, |it| it.reaches("NodePort"));
    for tenant in Cluster::TENANTS {
        Question::to(Cluster::Hub, &["tenant", tenant.name()]).reaches("Agent");
    }
}

#[test]
fn envoys_that_do_not_run_are_found_from_both_sides() {
    let (_namespace, both) = serving(Cluster::East, "explain-envoy");
    let proxy = Question::to(Cluster::Hub, &["proxy/default", "--tenant", "east"]);
    // By itself the Proxy is healthy also while it is idle and has no pods.
    Question::each(&[both[1].clone(), proxy.clone()], |it| it.reaches("Proxy"));

    let pods = envoys("tenant-east");
    let frozen: Vec<_> = pods.iter().map(|pod| fault::freeze(Cluster::Hub, "tenant-east", status::name(pod))).collect();
    let answer = proxy.finds("Proxy", "Progressing");
    assert_eq!(Question::step(&answer, "Pods")["reason"], "EnvoyNotReady", "{answer:#}");
    // A fleet counts as starting for its first two minutes.
    for answer in Question::each(&both, |it| it.finds("Proxy", "ProxyNotReady|ProxyStarting")) {
        assert_eq!(answer["firstBroken"]["name"], "tenant-east/default");
    }
    drop(frozen);
    proxy.reaches("Proxy");
    Question::each(&both, |it| it.reaches("Proxy"));
}
