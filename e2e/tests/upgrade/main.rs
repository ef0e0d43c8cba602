//! Upgrades a lab that was started with `e2e/lab up --from VERSION`, under traffic. `make upgrade` runs it.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod applications;
mod manual;
mod scripted;
mod stored;
mod traffic;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Controller, Family, PATIENCE, eventually, plan, status};
use serde_json::Value;

use crate::applications::Applications;
use crate::scripted::ScriptedTenants;
use crate::stored::Assignments;
use crate::traffic::Traffic;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn an_upgrade_fails_no_connection_and_keeps_every_address_and_identity() {
    let release = agent_version(Cluster::East);
    assert_ne!(release, VERSION, "this lab runs the checkout already: start one with `e2e/lab up --from 0.1.0`");

    println!("filling both tenants under {release}");
    let tenants = Cluster::TENANTS.map(Applications::create);
    let mut scripted = ScriptedTenants::create();
    let traffic = tenants.each_ref().map(|tenant| Traffic::start(tenant.requests()));
    let scripted_traffic = Traffic::start(scripted.requests());
    let old_envoys = await_fleets(&[]);
    stored::record_if_asked(&release);
    let (assignments, identities) = (Assignments::read(), stored::identities());

    println!("upgrading the hub");
    manual::upgrade(Controller::HUB);
    manual::upgrade_plugin();
    println!("changing objects through the old agents, while the Envoys are replaced");
    let mut added: Vec<_> = tenants.iter().map(|tenant| Traffic::start(tenant.change(1))).collect();
    await_fleets(&old_envoys);
    added.extend(tenants.iter().map(|tenant| Traffic::start(tenant.change(2))));
    assignments.assert_kept();
    for tenant in Cluster::TENANTS {
        let transport = Cluster::Hub.objects("Tenant").get(tenant.name()).unwrap()["spec"]["transport"].take();
        assert_eq!(transport, "NodePort", "the transport of {tenant}");
        let migrated = Cluster::Hub.objects("Tenant").condition(tenant.name(), "Migrated", true).unwrap();
        for node in tenant.nodes() {
            let address = plan::address(node, Family::V4).to_string();
            assert!(migrated["message"].to_string().contains(&address), "{migrated} does not name {address}");
        }
    }

    println!("restarting the Envoy outside Kubernetes");
    // It is the only one of its Proxy, so it cannot serve while it restarts.
    scripted_traffic.assert_no_failures();
    scripted.restart_outside_envoy();
    added.push(Traffic::start(scripted.requests()));

    for tenant in Cluster::TENANTS {
        assert_eq!(agent_version(tenant), release);
        println!("upgrading the agent of {tenant}");
        manual::upgrade(Controller::agent(tenant));
        eventually("the new agent has reported", PATIENCE, || {
            ensure!(agent_version(tenant) == VERSION, "the old one is still connected");
            Cluster::Hub.objects("Tenant").condition(tenant.name(), "Ready", true)
        });
    }
    added.extend(tenants.iter().map(|tenant| Traffic::start(tenant.change(3))));
    for tenant in Cluster::TENANTS {
        eventually("the tenant has no problem", PATIENCE, || tenant.fairlead(&["status"]).success());
    }

    traffic.into_iter().chain(added).for_each(Traffic::assert_no_failures);
    assignments.assert_kept();
    assert!(stored::identities() == identities, "an agent has joined again, or the hub has a new CA");
}

/// The release of the agent that has last sent all its objects.
fn agent_version(tenant: Cluster) -> String {
    eventually("the agent has sent all its objects", PATIENCE, || {
        let agent = Cluster::Hub.objects("Tenant").get(tenant.name())?["status"]["agent"].take();
        ensure!(agent["phase"] == "Synced", "{agent}");
        Ok(agent["version"].as_str().unwrap_or_default().to_owned())
    })
}

/// Waits until both fleets run only the pods that the present hub wants, and none of `old`. Returns their names.
fn await_fleets(old: &[String]) -> Vec<String> {
    Controller::HUB.replicas();
    eventually("every Proxy is ready", 3 * PATIENCE, || {
        for (namespace, name) in [("tenant-east", "default"), (Controller::NAMESPACE, "shared")] {
            let ready = Cluster::Hub.objects("Proxy").within(namespace).condition(name, "Ready", true)?;
            ensure!(ready["reason"] == "Serving", "{ready}");
        }
        let pods = Cluster::Hub.objects("Pod").labelled("app.kubernetes.io/name=fairlead-envoy")?;
        let name_of_lasting = |pod: &Value| {
            let name = status::name(pod).to_owned();
            ensure!(pod["metadata"]["deletionTimestamp"].is_null() && !old.contains(&name), "{name} has yet to go");
            Ok(name)
        };
        pods.iter().map(name_of_lasting).collect()
    })
}
