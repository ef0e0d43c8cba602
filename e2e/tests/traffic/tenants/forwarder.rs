//! Pool addresses that the forwarder carries in place of kube-proxy.

use std::net::{IpAddr, UdpSocket};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fairlead_api::labels;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Cluster, Family, Load, PATIENCE, Probe, ScratchTenant, eventually, model, plan, status};
use fairlead_proto::{LoadBalancer, SourceRanges};
use ipnet::IpNet;
use serde_json::json;

use super::stage::{Stage, answers, envoys, falls_silent, probe};

const BRIEFLY: Duration = Duration::from_millis(300);

/// A load balancer in both families that admits only the client which enters by `hub-1`.
fn guarded(pod: &Pod) -> LoadBalancer {
    let admitted = Family::BOTH.map(|family| IpNet::from(plan::address("client-via-hub-1", family)).to_string());
    let mut balancer = model::balancer("web", [pod.tcp(80), pod.udp(53)]);
    let addressing = balancer.addressing.as_mut().unwrap();
    addressing.families = [fairlead_proto::Family::IPv4, fairlead_proto::Family::IPv6].map(Into::into).into();
    LoadBalancer { source_ranges: Some(SourceRanges { cidrs: admitted.into() }), ..balancer }
}

fn await_forwarding(stage: &Stage, name: &str, by_forwarder: bool) {
    eventually("the front Service has passed on", PATIENCE, || {
        let front = stage.front(name)?;
        let labels =
            [labels::FORWARDED, labels::SERVICE_PROXY].map(|label| !front["metadata"]["labels"][label].is_null());
        ensure!(
            labels == [by_forwarder; 2] && front["spec"]["healthCheckNodePort"].is_null() == by_forwarder,
            "{front}"
        );
        let slices = stage.tenant.objects("EndpointSlice").list()?;
        ensure!(slices.is_empty() == by_forwarder, "it has {} slices", slices.len());
        Ok(())
    });
}

/// One exchange on a flow that keeps its source port, and so its entry in the node's connection table.
fn exchange(flow: &UdpSocket) -> Result<()> {
    flow.send(b"\n")?;
    flow.recv(&mut [0; 256]).map(drop).context("no answer")
}

/// The connection table's entries for UDP flows to `address`.
fn flows_to(address: IpAddr) -> Result<String> {
    let family = if address.is_ipv4() { "ipv4" } else { "ipv6" };
    let list = ["conntrack", "--dump", "--family", family, "--proto", "udp", "--orig-dst", &address.to_string()];
    fairlead_e2e::lab::exec("hub-1", &list)
}

#[test]
fn the_forwarder_takes_live_addresses_over_follows_pods_and_hands_them_back_with_no_failed_connection() {
    let pod = Pod::start("forwarded");
    let stage = Stage::serving(ScratchTenant::new("forwarded", json!({})));
    let name = stage.agent.put(guarded(&pod));
    stage.agent.address(&name);
    let addresses = stage.agent.status(&name).unwrap().addresses;
    let addresses: [IpAddr; 2] = [0, 1].map(|at| addresses[at].parse().unwrap());
    addresses.iter().for_each(|address| answers(probe(*address, 80)));
    let loads = addresses.map(|address| Load::start(move || probe(address, 80).timeout(PATIENCE).tcp()));

    stage.edit_proxy(json!({ "poolForwarding": "Forwarder" }));
    await_forwarding(&stage, &name, true);
    let flows = addresses.map(|address| probe(address, 53).timeout(BRIEFLY).udp_socket().unwrap());
    let flows_are_answered =
        || flows.iter().for_each(|flow| eventually("the UDP flow is answered", PATIENCE, || exchange(flow)));
    flows_are_answered();
    // The node's own connections take the forwarder too, and Envoy sees that they are not the admitted client's.
    let from_the_node = Probe::to(addresses[0], 80).timeout(PATIENCE);
    fairlead_e2e::lab::on_host("hub-1", || from_the_node.connect()).unwrap();
    fairlead_e2e::lab::on_host("hub-1", || from_the_node.tcp()).unwrap_err();

    let forwarders = ["--namespace=kube-system", "daemonset/fairlead-forwarder"];
    Cluster::Hub.kubectl(&[&["rollout", "restart"], &forwarders[..]].concat()).unwrap();
    let old = envoys(&stage.tenant.namespace(), "default").unwrap().remove(0);
    stage.edit_proxy(json!({ "maxConnections": 5_000 }));
    eventually("the first Envoy has been replaced", PATIENCE, || {
        flows.iter().for_each(|flow| drop(exchange(flow)));
        stage.tenant.objects("Pod").find(status::name(&old))?.is_none().then_some(()).context("it is still there")
    });
    Cluster::Hub.kubectl(&[&["rollout", "status", "--timeout=90s"], &forwarders[..]].concat()).unwrap();
    flows_are_answered();

    stage.edit_proxy(json!({ "poolForwarding": "KubeProxy" }));
    await_forwarding(&stage, &name, false);
    addresses.iter().for_each(|address| answers(probe(*address, 80)));
    loads.into_iter().for_each(|load| load.finish().assert_no_failures());
}

#[test]
fn a_removed_port_loses_its_udp_flows_and_a_service_without_an_address_in_its_status_gets_no_traffic() {
    let pod = Pod::start("withdrawn");
    let stage = Stage::serving(ScratchTenant::new("withdrawn", json!({})));
    stage.edit_proxy(json!({ "poolForwarding": "Forwarder" }));
    let name = stage.agent.put(model::balancer("web", [pod.tcp(80), pod.tcp(81), pod.udp(53)]));
    let address = stage.agent.address(&name);
    await_forwarding(&stage, &name, true);
    let flow = probe(address, 53).timeout(BRIEFLY).udp_socket().unwrap();
    eventually("UDP is answered", PATIENCE, || exchange(&flow));
    let envoy = envoys(&stage.tenant.namespace(), "default").unwrap().remove(0);
    let to_envoy = format!("src={} ", envoy["status"]["podIP"].as_str().unwrap());
    assert!(flows_to(address).unwrap().contains(&to_envoy));

    // Whoever may create a Service can copy all of a front Service but its status.
    let mut copy = stage.front(&name).unwrap();
    let target_port = status::items(&copy["spec"]["ports"]).find(|it| it["port"] == 80).unwrap()["targetPort"].clone();
    let metadata = json!({
        "namespace": stage.tenant.namespace(),
        "name": "a-copy",
        "labels": { labels::FORWARDED: "true", labels::SERVICE_PROXY: "fairlead-forwarder" },
        "annotations": copy["metadata"]["annotations"].take(),
    });
    let spec = json!({ "ports": [{ "port": 81, "targetPort": target_port }] });
    Cluster::Hub.apply(json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec })).unwrap();

    stage.agent.put(model::balancer("web", [pod.tcp(80)]));
    eventually("the flow has lost its entry", PATIENCE, || {
        drop(exchange(&flow));
        let flows = flows_to(address)?;
        ensure!(!flows.contains(&to_envoy), "{flows}");
        Ok(())
    });
    falls_silent(probe(address, 81).timeout(BRIEFLY));
    answers(probe(address, 80));
}
