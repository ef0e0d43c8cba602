//! A Tenant's limits on load balancers, ports and connections.

use anyhow::{Result, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Cluster, Connection, Controller, PATIENCE, Probe, ScratchTenant, eventually, model, monitoring};
use serde_json::json;

use super::stage::{SharedProxy, Stage, answers, assert_says, falls_silent, one_envoy, probe, reports, unwired};

#[test]
fn over_a_limit_the_oldest_load_balancers_keep_their_place() {
    let pod = Pod::start("quota");
    let stage = Stage::serving(ScratchTenant::new("quota", json!({})));
    // Their names sort against their age.
    let [(_, oldest), (middle_name, middle), (newest_name, newest)] =
        ["c", "b", "a"].map(|name| stage.serve(name, &pod));
    let held = probe(oldest, 80).timeout(PATIENCE).hold().unwrap();

    stage.edit(json!({ "limits": { "loadBalancers": 2 } }));
    assert_says(&stage.lacks(&newest_name, "Accepted", "OverLimit"), "limits.loadBalancers");
    reports(|| stage.tenant.get(), "Ready", false, "OverLimit");
    falls_silent(probe(newest, 80));
    answers(probe(middle, 80));

    let late = stage.agent.put(model::balancer("late", [pod.tcp(80), pod.tcp(81)]));
    stage.lacks(&late, "Accepted", "OverLimit");
    assert_eq!(stage.agent.status(&late).unwrap().addresses, [] as [String; 0]);

    stage.agent.delete(&middle_name);
    assert_eq!(stage.agent.address(&newest_name), newest, "it kept its address while it waited");
    answers(probe(newest, 80));

    stage.edit(json!({ "limits": { "loadBalancers": null, "ports": 3 } }));
    eventually("the limit on ports is named", PATIENCE, || {
        let refusal = stage.agent.condition(&late, "Accepted", false)?;
        ensure!(refusal.message.contains("limits.ports"), "{refusal:?}");
        Ok(())
    });
    stage.edit(json!({ "limits": { "ports": 4 } }));
    answers(probe(stage.agent.address(&late), 81));
    reports(|| stage.tenant.get(), "Ready", true, "Serving");
    held.assert_open();
}

#[test]
fn a_tenant_cannot_gather_addresses_by_pushing_load_balancers_over_its_limits() {
    let stage = Stage::dry(ScratchTenant::new("hoarder", json!({ "limits": { "loadBalancers": 1, "ports": 2 } })));
    let first = stage.agent.put(unwired("first", &[80]));
    let address = stage.granted(&first);
    stage.agent.put(unwired("first", &[80, 81, 82]));
    stage.lacks(&first, "Accepted", "OverLimit");
    assert_eq!(stage.first_address(&first).unwrap(), address);

    let second = stage.agent.put(unwired("second", &[80]));
    eventually("the second is told why it has no address", PATIENCE, || {
        let ready = stage.agent.condition(&second, "Ready", false)?;
        ensure!(ready.reason == "OverLimit" && ready.message.contains("already holds"), "{ready:?}");
        Ok(())
    });
    stage.first_address(&second).unwrap_err();
    stage.agent.delete(&first);
    stage.granted(&second);
}

#[test]
fn a_tenant_at_its_connection_limit_does_not_hurt_its_neighbour_on_a_shared_proxy() {
    let pod = Pod::start("crowd");
    let proxy = SharedProxy::new("crowd", one_envoy());
    let [crowded, neighbour] =
        ["crowded", "beside-crowd"].map(|label| Stage::serving(ScratchTenant::new(label, proxy.users())));
    crowded.edit(json!({ "limits": { "connections": 4 } }));
    let [first, second] = ["first", "second"].map(|name| probe(crowded.serve(name, &pod).1, 80));
    let beside = probe(neighbour.serve("web", &pod).1, 80).timeout(PATIENCE);

    // Envoy may still count a connection that was closed a moment ago.
    let hold = |probe: &Probe| eventually("there is room for a connection", PATIENCE, || probe.hold());
    let mut held: Vec<_> = [first, second, first, second].iter().map(hold).collect();
    for full in [first, second] {
        full.hold().expect_err("the limit spans the tenant's load balancers");
    }

    let neighbours = (0..20).map(|_| beside.hold()).collect::<Result<Vec<_>>>().unwrap();
    held.iter().chain(&neighbours).for_each(Connection::assert_open);

    held.pop();
    held.push(hold(&first));
    crowded.edit(json!({ "limits": null }));
    held.push(hold(&second));
    held.iter().chain(&neighbours).for_each(Connection::assert_open);
}

#[test]
fn a_quota_that_refuses_the_front_service_is_a_condition_and_a_metric_until_it_is_lifted() {
    let stage = Stage::dry(ScratchTenant::new("resource-quota", json!({})));
    let quotas = stage.tenant.objects("ResourceQuota");
    let (metadata, spec) =
        (json!({ "namespace": stage.tenant.namespace(), "name": "full" }), json!({ "hard": { "services": "0" } }));
    Cluster::Hub
        .apply(json!({ "apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec }))
        .unwrap();
    eventually("the quota is in force", PATIENCE, || {
        let refusal = Cluster::Hub.kubectl(&[
            "create",
            "service",
            "clusterip",
            "probe",
            "--tcp=80",
            "--dry-run=server",
            "-n",
            &stage.tenant.namespace(),
        ]);
        ensure!(refusal.is_err_and(|error| format!("{error:#}").contains("exceeded quota")), "it is not");
        Ok(())
    });

    let name = stage.agent.put(unwired("web", &[80]));
    assert_says(&stage.lacks(&name, "Ready", "WriteFailed"), "quota");
    eventually("the leader counts the write", PATIENCE, || {
        let count = monitoring::figure(Controller::HUB, &Controller::HUB.replicas()[0], "fairlead_hub_failing_writes")?;
        ensure!(count >= 1.0, "it counts {count}");
        Ok(())
    });
    quotas.delete("full").unwrap();
    stage.granted(&name);
}
