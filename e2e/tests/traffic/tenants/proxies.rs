//! The settings of a Proxy.

use std::time::Duration;

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Cluster, Family, Load, PATIENCE, Probe, ScratchTenant, consistently, eventually, lab, model, plan, status,
};
use fairlead_proto::upstream::ProxyProtocol;
use fairlead_proto::{LoadBalancer, SourceRanges};
use ipnet::IpNet;
use serde_json::{Value, json};

use super::stage::{Stage, answers, assert_says, envoys, probe, reports, unwired};

const FLEET: &str = "envoy-default";

fn proxy(stage: &Stage) -> anyhow::Result<Value> {
    stage.tenant.objects("Proxy").get("default")
}

fn await_absence(stage: &Stage, kind: &str) {
    eventually(&format!("the tenant has no {kind}"), PATIENCE, || {
        let found = stage.tenant.objects(kind).list()?;
        ensure!(found.is_empty(), "it has {:?}", found.iter().map(status::name).collect::<Vec<_>>());
        Ok(())
    });
}

#[test]
fn a_fleet_runs_pods_only_while_it_has_something_to_serve() {
    let pod = Pod::start("idle");
    let stage = Stage::serving(ScratchTenant::new("idle", json!({})));
    reports(|| proxy(&stage), "Ready", true, "Idle");
    assert_eq!(stage.tenant.objects("DaemonSet").list().unwrap(), [] as [Value; 0]);

    let (name, _) = stage.serve("web", &pod);
    assert_says(&reports(|| proxy(&stage), "Ready", false, "NodeWithoutEnvoy"), "Node hub-2 receives traffic");
    stage.tenant.objects("PodDisruptionBudget").get(FLEET).unwrap();

    stage.agent.delete(&name);
    reports(|| proxy(&stage), "Ready", true, "Idle");
    ["Pod", "DaemonSet", "PodDisruptionBudget", "Service"].into_iter().for_each(|kind| await_absence(&stage, kind));
    stage.serve("again", &pod);
}

#[test]
fn a_proxys_settings_reach_its_pods_and_a_bad_image_leaves_the_old_ones_serving() {
    let pod = Pod::start("settings");
    let stage = Stage::serving(ScratchTenant::new("settings", json!({})));
    let namespace = stage.tenant.namespace();
    let web = probe(stage.serve("web", &pod).1, 80).timeout(PATIENCE);
    let load = Load::start(move || web.tcp());

    let resources = json!({ "requests": { "cpu": "10m", "memory": "64Mi" }, "limits": { "memory": "512Mi" } });
    let toleration = json!({ "key": "example.com/edge", "operator": "Exists" });
    let secrets = json!([{ "name": "registry" }]);
    stage.edit_proxy(json!({
        "workload": "Deployment",
        "replicas": 2,
        "resources": resources,
        "tolerations": [toleration],
        "imagePullSecrets": secrets,
        "priorityClassName": "system-cluster-critical",
    }));
    await_absence(&stage, "DaemonSet");
    eventually("the Proxy's status has the remedy for a Deployment", PATIENCE, || {
        let ready = status::condition(&proxy(&stage)?, "Ready", false)?;
        ensure!(ready["message"].to_string().contains("use a DaemonSet"), "{ready}");
        Ok(())
    });
    let pods = eventually("only the Deployment's pods are left", PATIENCE, || {
        let pods = envoys(&namespace, "default")?;
        ensure!(pods.len() == 2, "there are {}", pods.len());
        Ok(pods)
    });
    let pool = Cluster::Hub.objects("AddressPool").get("default").unwrap();
    let heap_limit = (512_u64 << 20) / 5 * 4;
    for spec in pods.iter().map(|pod| &pod["spec"]) {
        let affinity = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        assert_eq!(affinity["nodeSelectorTerms"], json!([pool["spec"]["nodeSelector"]]));
        assert_says(&spec["containers"][0]["args"].to_string(), &heap_limit.to_string());
        assert_eq!(spec["priorityClassName"], "system-cluster-critical");
        assert_eq!(spec["nodeName"], "hub-1");
        assert_eq!(spec["containers"][0]["resources"], resources);
        assert_eq!(spec["imagePullSecrets"], secrets);
        assert!(status::items(&spec["tolerations"]).any(|found| *found == toleration), "{spec}");
    }

    let deployments = stage.tenant.objects("Deployment");
    deployments.patch(FLEET, json!({ "spec": { "replicas": 3 } })).unwrap();
    eventually("scaling by hand is undone", PATIENCE, || {
        ensure!(deployments.get(FLEET)?["spec"]["replicas"] == 2, "it stands");
        Ok(())
    });

    // The name is not a valid reference, so no kubelet looks for a registry.
    stage.edit_proxy(json!({ "image": "fairlead.test/NO-SUCH-IMAGE" }));
    assert_says(&reports(|| proxy(&stage), "Ready", false, "PodsFailing"), "InvalidImageName");
    stage.edit_proxy(json!({ "image": null }));
    reports(|| proxy(&stage), "Ready", false, "NodeWithoutEnvoy");
    load.finish().assert_no_failures();
}

#[test]
fn without_client_addresses_any_node_takes_traffic_and_source_ranges_still_hold() {
    let pod = Pod::start("masked");
    let stage = Stage::serving(ScratchTenant::new("masked", json!({})));
    stage.edit_proxy(json!({ "workload": "DaemonSet" }));
    let admitted =
        Cluster::Hub.nodes().into_iter().map(|node| plan::address(&format!("client-via-{node}"), Family::V4));
    let source_ranges = Some(SourceRanges { cidrs: admitted.map(|ip| IpNet::from(ip).to_string()).collect() });
    let name = stage.agent.put(LoadBalancer { source_ranges, ..model::balancer("web", [pod.tcp(80)]) });
    let web = Probe::to(stage.agent.address(&name), 80);
    answers(web.via("hub-1"));
    let outsider = web.source(plan::address("client", Family::V4)).timeout(Duration::from_millis(300));
    let kept_out = move || outsider.tcp().err().context("a client outside the ranges was answered");
    let loads = [Load::start(kept_out), Load::start(move || web.via("hub-1").timeout(PATIENCE).tcp())];

    for (preserved, policy) in [(false, "Cluster"), (true, "Local")] {
        stage.edit_proxy(json!({ "preserveClientAddress": preserved }));
        eventually("the front Service follows", PATIENCE, || {
            let spec = &stage.front(&name)?["spec"];
            ensure!(spec["externalTrafficPolicy"] == policy, "{spec}");
            Ok(())
        });
        eventually("the node with no Envoy follows", PATIENCE, || {
            let outcome = web.via("hub-2").tcp();
            ensure!(outcome.is_ok() != preserved, "{outcome:?}");
            Ok(())
        });
        eventually("Envoy checks the ranges only while it sees clients", PATIENCE, || {
            let status = &stage.tenant.objects("LoadBalancer").get(&name)?["status"];
            ensure!((status["sourceRangesAtFront"] == true) != preserved, "{status}");
            Ok(())
        });
        consistently("the ranges hold", Duration::from_secs(1), kept_out);
    }
    loads.into_iter().for_each(|load| load.finish().assert_no_failures());
}

#[test]
fn a_tenant_is_told_that_its_proxy_headers_cannot_name_the_client() {
    let stage = Stage::dry(ScratchTenant::new("masked-header", json!({})));
    let mut web = unwired("web", &[80]);
    web.listeners[0].upstream.get_or_insert_default().set_proxy_protocol(ProxyProtocol::V2);
    let [web, plain] = [web, unwired("plain", &[80])].map(|balancer| stage.agent.put(balancer));
    stage.remarks(&web, "Accepted");

    stage.edit_proxy(json!({ "preserveClientAddress": false }));
    assert_says(&stage.remarks(&web, "ClientAddressHidden"), "preserveClientAddress");
    stage.remarks(&plain, "Accepted");
    stage.edit_proxy(json!({ "preserveClientAddress": true }));
    stage.remarks(&web, "Accepted");
}

#[test]
fn a_full_envoy_refuses_further_connections_and_keeps_those_it_has() {
    const MOST: usize = 8;
    let pod = Pod::start("overload");
    let stage = Stage::serving(ScratchTenant::new("overload", json!({})));
    stage.edit_proxy(json!({ "maxConnections": MOST }));
    let web = probe(stage.serve("web", &pod).1, 80);

    let hold = |_| eventually("there is room for a connection", PATIENCE, || web.hold());
    let mut held: Vec<_> = (0..MOST).map(hold).collect();
    web.hold().expect_err("Envoy is full");
    held.iter().for_each(|connection| connection.assert_open());

    let address = envoys(&stage.tenant.namespace(), "default").unwrap()[0]["status"]["podIP"].take();
    let ready = Probe::to(address.as_str().unwrap().parse().unwrap(), 8002).timeout(PATIENCE);
    let answer = lab::on_host("hub-1", || ready.request("GET", "/ready", &[])).unwrap();
    assert_eq!(answer.status, 200, "a full Envoy still passes its probes");

    held.pop();
    answers(web);
}
