//! Envoy's pods are replaced, and the hub is upgraded, under traffic.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fairlead_e2e::{Cluster, Connection, Controller, PATIENCE, Undo, consistently, eventually};
use serde_json::{Value, json};

use crate::fleet;
use crate::fleet::Fleet;
use crate::frame::{Frame, Site, at_once};

const ENVOY_IMAGE: &str = "fairlead.test/envoy:dev";
/// Every node has it, and it has no Envoy.
const BROKEN_IMAGE: &str = "fairlead.test/echo:dev";

#[test]
fn envoys_roll_only_if_their_pod_changed_or_on_request_and_drain_their_connections() {
    let frame = Frame::begin("upgrade");
    let before = fleet::envoy_processes();
    let upgrade = |image: &str| {
        Controller::HUB.upgrade(&json!({ "envoy": { "image": image } }));
        Controller::HUB.replicas();
    };

    frame.step("an upgrade with a broken Envoy stops at the first fleet, and is taken back", |frame| {
        let _repaired = Undo::by(|| {
            upgrade(ENVOY_IMAGE);
            await_fleets_in_turn(|container| container["image"] == ENVOY_IMAGE);
        });
        upgrade(BROKEN_IMAGE);
        let spared = eventually("one fleet fails and the other waits", PATIENCE, || {
            // Edge has Envoys too if an earlier test has left it a load balancer, and they may be the first to roll.
            let reasons = [Fleet::BOTH[0].reason()?, Fleet::BOTH[1].reason()?, Fleet::of(Cluster::Edge).reason()?];
            let failing = reasons.iter().filter(|reason| *reason == "PodsFailing").count();
            let waiting = reasons[..2].iter().position(|reason| reason == "AwaitingRollout").filter(|_| failing == 1);
            Ok(Fleet::BOTH[waiting.with_context(|| format!("they are {reasons:?}"))?])
        });
        frame.serve_new_services();
        consistently("the waiting fleet is left alone", Duration::from_secs(6), || {
            ensure!(container(&spared.workload()?)["image"] == ENVOY_IMAGE, "it got the broken image");
            Ok(())
        });
    });
    // Both upgrades replaced every hub, and the second left the Envoys' pods as they first were.
    assert_eq!(fleet::envoy_processes(), before);

    let config = Cluster::Hub.objects("HubConfig");
    // No other test minds either value, so the change stays and saves a second roll.
    let seconds = if config.get("default").unwrap()["spec"]["proxy"]["drainSeconds"] == 9 { 10 } else { 9 };
    frame.step("a change to every Envoy's pod rolls the fleets in turn", |frame| {
        frame.without_held_connections(|| {
            let old = container(&Fleet::BOTH[0].workload().unwrap())["lifecycle"].clone();
            config.patch("default", json!({ "spec": { "proxy": { "drainSeconds": seconds } } })).unwrap();
            await_fleets_in_turn(|container| container["lifecycle"] != old);
        });
    });

    let (before, drain) = (fleet::envoy_processes(), Duration::from_secs(seconds));
    frame.step("both fleets restart", |frame| {
        frame.without_held_connections(|| at_once(frame.sites.each_ref(), |site| restart(site, drain)));
    });
    assert!(fleet::envoy_processes().is_disjoint(&before));
}

/// Restarts a tenant's fleet, and checks that each old pod keeps a connection for `drain` after it is told to go.
fn restart(site: &Site, drain: Duration) {
    let fleet = Fleet::of(site.tenant());
    let envoys = fleet.envoys().unwrap();
    let on = |node: &str| envoys.iter().find(|envoy| envoy.0["spec"]["nodeName"] == node).unwrap().name();
    let held = site.probes().into_iter().map(|probe| probe.hold().unwrap());
    let mut draining: Vec<(&str, Connection, Option<Instant>)> =
        Cluster::Hub.nodes().into_iter().zip(held).map(|(node, connection)| (on(node), connection, None)).collect();

    Cluster::Hub
        .kubectl(&["-n", fleet.namespace, "rollout", "restart", &format!("daemonset/{}", fleet.name())])
        .unwrap();
    eventually("the old pods have had their drain time", 2 * PATIENCE, || {
        let staying = fleet.envoys()?;
        draining.retain_mut(|(pod, connection, since)| {
            connection.assert_open();
            staying.iter().any(|envoy| envoy.name() == *pod) || since.get_or_insert_with(Instant::now).elapsed() < drain
        });
        ensure!(draining.is_empty(), "{} have not", draining.len());
        fleet.rolled_out()
    });
}

/// Waits until both fleets run a container that is `wanted`. Panics if both are ever rolling.
fn await_fleets_in_turn(wanted: impl Fn(&Value) -> bool) {
    eventually("both fleets have rolled", 2 * PATIENCE, || {
        // One list, so that both are seen at the same moment.
        let workloads = Cluster::Hub.objects("DaemonSet").labelled("app.kubernetes.io/name=fairlead-envoy")?;
        let outdated =
            |one: &&Value| one["status"]["updatedNumberScheduled"] != one["status"]["desiredNumberScheduled"];
        assert!(workloads.iter().filter(outdated).count() < 2, "two fleets roll at once");
        for fleet in Fleet::BOTH {
            ensure!(wanted(container(&fleet.rolled_out()?)), "{fleet:?} has not begun");
        }
        Ok(())
    });
}

fn container(workload: &Value) -> &Value {
    &workload["spec"]["template"]["spec"]["containers"][0]
}
