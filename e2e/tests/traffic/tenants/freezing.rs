//! `suspended` stops a tenant's traffic; `paused` stops its changes.

use std::time::Duration;

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Family, PATIENCE, ScratchTenant, consistently, eventually, model, status};
use fairlead_proto::NodeSet;
use serde_json::json;

use super::stage::{Stage, answers, assert_says, falls_silent, probe, reports};

#[test]
fn a_suspended_tenant_gets_no_traffic_and_keeps_its_addresses() {
    let pod = Pod::start("suspend");
    let stage = Stage::serving(ScratchTenant::with_pool("suspend", 108, json!({})));
    let name = stage.agent.put(model::balancer("web", [pod.tcp(80), pod.udp(80)]));
    let address = stage.agent.address(&name);
    let web = probe(address, 80);
    let held = eventually("TCP is answered", PATIENCE, || web.hold());
    eventually("UDP is answered", PATIENCE, || web.udp());

    stage.edit(json!({ "suspended": true }));
    assert_says(&stage.lacks(&name, "Ready", "Suspended"), "addresses stay reserved");
    reports(|| stage.tenant.get(), "Ready", false, "Suspended");
    falls_silent(web);
    eventually("UDP stops", PATIENCE, || web.udp().err().context("it is answered"));
    eventually("open connections end", PATIENCE, || held.ping().err().context("one is open"));
    assert_eq!(stage.first_address(&name).unwrap(), address);

    stage.edit(json!({ "suspended": false }));
    assert_eq!(stage.agent.address(&name), address);
    answers(web);
}

#[test]
fn a_paused_tenant_serves_as_it_was_and_catches_up_when_resumed() {
    let pod = Pod::start("pause");
    let stage = Stage::serving(ScratchTenant::new("pause", json!({})));
    let [(edited, kept), (deleted, doomed)] = ["edited", "deleted"].map(|name| stage.serve(name, &pod));
    let daemon_set = || stage.tenant.objects("DaemonSet").get("envoy-default");
    let generation = daemon_set().unwrap()["metadata"]["generation"].take();

    stage.edit(json!({ "paused": true }));
    reports(|| stage.tenant.get(), "Ready", false, "Paused");
    // The replica that holds the stream may learn of the pause after the leader has.
    let mut health_port = 30_000;
    eventually("the stream is paused", PATIENCE, || {
        stage.agent.refusal(&stage.agent.node_set()).inspect_err(|_| {
            health_port += 1;
            stage.agent.put_nodes(NodeSet { health_port, ..Pod::nodes() });
        })
    });
    stage.agent.put_nodes(Pod::nodes());
    stage.edit(json!({ "suspended": true, "limits": { "loadBalancers": 0 } }));
    stage.edit_proxy(json!({ "workers": 2 }));
    stage.agent.delete(&deleted);
    stage.agent.put(model::balancer("edited", [pod.tcp(81)]));
    let added = stage.agent.put(model::balancer("added", [pod.tcp(80)]));
    for name in [&edited, &added] {
        assert_eq!(eventually("the change is put off", PATIENCE, || stage.agent.refusal(name)).reason, "Paused");
    }
    consistently("nothing changes", Duration::from_secs(2), || {
        ensure!(stage.tenant.objects("LoadBalancer").list()?.len() == 2, "the load balancers changed");
        ensure!(daemon_set()?["metadata"]["generation"] == generation, "the fleet changed");
        [kept, doomed].into_iter().try_for_each(|address| probe(address, 80).timeout(PATIENCE).tcp().map(drop))
    });

    let fronts = stage.tenant.objects("Service");
    fronts.patch_status(&edited, json!({ "loadBalancer": { "ingress": null } })).unwrap();
    let shown =
        eventually("a lost status is put back", PATIENCE, || status::address(&fronts.get(&edited)?, Family::V4));
    assert_eq!(shown, kept);

    stage.edit(json!({ "paused": false, "suspended": false, "limits": null }));
    assert_eq!(stage.agent.address(&edited), kept);
    answers(probe(kept, 81));
    answers(probe(stage.agent.address(&added), 80));
    eventually("the rest follows", PATIENCE, || {
        ensure!(stage.tenant.objects("LoadBalancer").find(&deleted)?.is_none(), "{deleted} stays");
        ensure!(daemon_set()?["metadata"]["generation"] != generation, "the fleet is unchanged");
        Ok(())
    });
}
