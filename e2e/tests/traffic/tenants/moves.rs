//! The path from a front Service to its Envoys changes under load.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Result, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Cluster, Load, PATIENCE, Probe, ScratchTenant, eventually, model, status};
use serde_json::{Value, json};

use super::stage::{SYSTEM, SharedProxy, Stage, answers, create_proxy, envoys, reports};

fn on_every_node() -> Value {
    json!({ "nodeSelector": null, "workers": 1, "drainSeconds": 1 })
}

/// New connections through each hub node.
fn load(address: IpAddr) -> Vec<Load> {
    let start = |node| {
        let probe = Probe::to(address, 80).via(node);
        answers(probe);
        Load::start(move || probe.timeout(PATIENCE).tcp())
    };
    Cluster::Hub.nodes().into_iter().map(start).collect()
}

/// Succeeds if a front Service's slices list as ready exactly the pods of a Proxy, on their nodes, and no other pod.
fn leads_to(stage: &Stage, name: &str, namespace: &str, proxy: &str) -> Result<BTreeSet<String>> {
    let selector = format!("kubernetes.io/service-name={}", status::name(&stage.front(name)?));
    let slices = stage.tenant.objects("EndpointSlice").labelled(&selector)?;
    let endpoints = slices.iter().flat_map(|slice| status::items(&slice["endpoints"]));
    let listed: BTreeSet<_> = endpoints
        .map(|found| format!("{} {} {}", found["addresses"][0], found["nodeName"], found["conditions"]["ready"]))
        .collect();
    let pods = envoys(namespace, proxy)?;
    let running = pods.iter().map(|pod| format!("{} {} true", pod["status"]["podIP"], pod["spec"]["nodeName"]));
    let running: BTreeSet<_> = running.collect();
    ensure!(listed == running && !listed.is_empty(), "the slices list {listed:?}, and the pods are {running:?}");
    Ok(pods.iter().map(|pod| status::name(pod).to_owned()).collect())
}

/// Moves a tenant through Proxies, each given by its topology and name.
fn tour(stage: &Stage, pod: &Pod, stops: &[(&str, &str)]) {
    let name = stage.agent.put(model::balancer("web", [pod.tcp(80), pod.udp(80)]));
    let address = stage.agent.address(&name);
    let loads = load(address);
    for (topology, proxy) in stops {
        let namespace = if *topology == "Global" { SYSTEM.to_owned() } else { stage.tenant.namespace() };
        stage.edit(json!({ "topology": topology, "proxy": proxy }));
        eventually(&format!("the traffic goes to {proxy}"), PATIENCE, || leads_to(stage, &name, &namespace, proxy));
        // Until then the old Proxy serves too, and could hide that the new one does not.
        reports(|| stage.tenant.get(), "Ready", true, "Serving");
        assert_eq!(stage.agent.address(&name), address);
        eventually("UDP is answered", PATIENCE, || Probe::to(address, 80).udp());
    }
    loads.into_iter().for_each(|load| load.finish().assert_no_failures());
}

#[test]
fn moving_to_a_shared_proxy_to_another_and_back_keeps_the_address_and_fails_no_connection() {
    let pod = Pod::start("move-shared");
    let spec = json!({ "workers": 1, "drainSeconds": 1 });
    let [first, second] = ["move-first", "move-second"].map(|label| SharedProxy::new(label, spec.clone()));
    let stage = Stage::serving(ScratchTenant::with_pool("move-shared", 114, json!({})));
    stage.edit_proxy(on_every_node());
    tour(&stage, &pod, &[("Global", first.name()), ("Global", second.name()), ("PerTenant", "default")]);
}

#[test]
fn moving_between_a_tenants_own_proxies_keeps_the_address_and_fails_no_connection() {
    let pod = Pod::start("move-own");
    let stage = Stage::serving(ScratchTenant::new("move-own", json!({})));
    stage.edit_proxy(on_every_node());
    // With other listener ports, a slice that mixed the two fleets would send to a closed port.
    let other_ports = json!({ "first": 20_000, "last": 20_009 });
    let spec = json!({ "workers": 1, "drainSeconds": 1, "listenerPorts": other_ports });
    create_proxy(&stage.tenant.namespace(), "other", spec);
    tour(&stage, &pod, &[("PerTenant", "other")]);
}

#[test]
fn the_slices_of_a_global_tenant_follow_the_shared_envoys_as_they_come_and_go() {
    let pod = Pod::start("follow");
    let spec = json!({ "preserveClientAddress": false, "replicas": 1, "workers": 1, "drainSeconds": 1 });
    let proxy = SharedProxy::new("follow", spec);
    let stage = Stage::serving(ScratchTenant::new("follow", proxy.users()));
    let (name, address) = stage.serve("web", &pod);
    assert_eq!(stage.front(&name).unwrap()["spec"]["selector"], Value::Null);
    let loads = load(address);
    let listed = |count: usize, without: &str| {
        eventually(&format!("the slices list {count} pods"), PATIENCE, || {
            let pods = leads_to(&stage, &name, SYSTEM, proxy.name())?;
            ensure!(pods.len() == count && !pods.contains(without), "they list {pods:?}");
            Ok(pods)
        })
    };
    let scale = |replicas: u32| {
        let patch = json!({ "spec": { "replicas": replicas } });
        Cluster::Hub.objects("Proxy").within(SYSTEM).patch(proxy.name(), patch).unwrap();
    };

    let first = listed(1, "").pop_first().unwrap();
    scale(2);
    listed(2, "");
    Cluster::Hub.objects("Pod").within(SYSTEM).delete(&first).unwrap();
    listed(2, &first);
    scale(1);
    listed(1, &first);
    loads.into_iter().for_each(|load| load.finish().assert_no_failures());
}
