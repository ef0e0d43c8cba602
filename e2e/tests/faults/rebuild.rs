//! A tenant's cluster is replaced by a new one. A scripted agent plays both, since no real cluster changes its UID.

use std::time::Duration;

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Enrolment, Load, PATIENCE, Probe, ScratchTenant, ScriptedAgent, consistently, eventually, model, status,
};
use fairlead_proto::NodeSet;
use serde_json::json;

use crate::frame::at_once;

#[test]
fn a_rebuilt_cluster_gets_its_addresses_back_and_deletes_nothing_until_the_operator_agrees() {
    let [old_pod, new_pod] = at_once(["old-cluster", "new-cluster"], Pod::start);
    let tenant = ScratchTenant::new("rebuilt", json!({ "backendCIDRs": Pod::cidrs(), "topology": "Global" }));
    let old = ScriptedAgent::start(&tenant);
    old.put_nodes(Pod::nodes());
    let names = ["web", "forgotten"].map(|name| old.put(model::balancer(name, [old_pod.tcp(80)])));
    let addresses = names.each_ref().map(|name| old.address(name));
    let [web, forgotten] = addresses.map(|address| Probe::to(address, 80).timeout(Duration::from_secs(10)));
    for probe in [web, forgotten] {
        eventually("the old cluster answers through both nodes", PATIENCE, || {
            probe.via("hub-1").tcp().and_then(|_| probe.via("hub-2").tcp())
        });
    }
    let (held, load) = (web.hold().unwrap(), Load::start(move || web.tcp()));

    let spent = tenant.token();
    Enrolment::join(&spent).expect_err("the old token is spent");
    tenant.objects("Secret").delete("join-token").unwrap();
    let new = ScriptedAgent::start(&tenant);
    old.end();
    new.put_nodes(NodeSet::default());
    eventually("the Tenant asks the operator", PATIENCE, || {
        let ready = tenant.condition("Ready", false)?;
        ensure!(
            ready["reason"] == "EarlierCluster" && tenant.get()?["status"]["agent"]["phase"] == "Synced",
            "{ready}"
        );
        Ok(())
    });
    consistently("the old cluster's nodes still serve", Duration::from_secs(2), || forgotten.tcp());

    new.put_nodes(Pod::nodes());
    eventually("the new cluster has a node", PATIENCE, || {
        ensure!(tenant.get()?["status"]["nodes"] == 1, "it has none");
        Ok(())
    });
    let mut recreated = model::balancer("web", [new_pod.tcp(80)]);
    recreated.origin.as_mut().unwrap().uid = "recreated".into();
    assert_eq!(new.address(&new.put(recreated)), addresses[0]);
    eventually("the new cluster answers", PATIENCE, || {
        ensure!(web.tcp()?.name == "new-cluster", "the old one does");
        Ok(())
    });
    assert_eq!(forgotten.tcp().unwrap().name, "old-cluster");

    tenant.annotate("fairlead.dev/confirm-cluster", &new.enrolment().cluster);
    eventually("only the new cluster's objects are left", PATIENCE, || {
        let left = [tenant.objects("LoadBalancer").list()?, tenant.objects("NodeSet").list()?].concat();
        let left: Vec<_> = left.iter().map(status::name).collect();
        ensure!(left == [&names[0], &new.node_set()], "there are {left:?}");
        tenant.condition("Ready", true)
    });
    load.finish().assert_no_failures();
    held.assert_open();
}
