//! MetalLB moves traffic away from a management node that is lost. Each test prints how long connections failed.

use std::collections::BTreeSet;
use std::fs;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fairlead_e2e::{
    Cluster, Family, Load, LoadReport, Namespace, PATIENCE, Probe, eventually, fault, guard, lab, plan, status,
};
use serde_json::Value;

use crate::addresses::{answering, service, site};
use crate::envoys;
use crate::metallb::{MetalLb, Mode};

/// Agents reach the hub through the other node.
const LOST: &str = "hub-2";
const SURVIVOR: &str = "hub-1";
/// How long a lost connection holds up the next, and so the precision of the times.
const TIMEOUT: Duration = Duration::from_millis(200);

#[test]
fn l2_moves_traffic_from_a_node_that_is_cut_off() {
    moves_traffic(Mode::L2, "node cut off", || fault::cut(&[LOST]));
}

#[test]
fn bgp_moves_traffic_from_a_node_that_is_cut_off() {
    moves_traffic(Mode::Bgp, "node cut off", || fault::cut(&[LOST]));
}

#[test]
fn bgp_with_bfd_moves_traffic_from_a_node_that_is_cut_off() {
    moves_traffic(Mode::BgpWithBfd, "node cut off", || fault::cut(&[LOST]));
}

#[test]
fn l2_moves_traffic_from_a_node_whose_envoy_is_killed() {
    moves_traffic(Mode::L2, "Envoy killed", || envoys::kill_on(LOST, &Cluster::TENANTS));
}

#[test]
fn bgp_with_bfd_moves_traffic_from_a_node_whose_envoy_is_killed() {
    moves_traffic(Mode::BgpWithBfd, "Envoy killed", || envoys::kill_on(LOST, &Cluster::TENANTS));
}

fn moves_traffic<F>(mode: Mode, label: &str, fault: impl FnOnce() -> F) {
    let _metallb = MetalLb::for_tenants(mode);
    let sites = Cluster::TENANTS.map(|tenant| site(tenant, "failover"));
    let probes = sites.each_ref().map(|namespace| served_by_the_node_to_lose(namespace, mode));
    if mode == Mode::BgpWithBfd {
        eventually("the router has BFD sessions with both nodes", PATIENCE, bfd_is_up);
    }

    let loads = probes.map(|probe| Load::start(move || probe.timeout(TIMEOUT).tcp()));
    let broken = fault();
    for probe in probes {
        eventually("all traffic takes the other node", PATIENCE, || {
            let nodes = carriers(probe.timeout(TIMEOUT))?;
            ensure!(nodes == [SURVIVOR].into(), "it takes {nodes:?}");
            Ok(())
        });
    }
    for (tenant, load) in Cluster::TENANTS.into_iter().zip(loads) {
        println!("failover: {mode:?}, {label}, {tenant}: {}", outage(&load.finish()));
    }

    drop(broken);
    eventually("the node is back", PATIENCE, || Cluster::Hub.objects("Node").condition(LOST, "Ready", true));
    for tenant in Cluster::TENANTS {
        eventually("its Envoy is back", PATIENCE, || envoys::ready_on(LOST, tenant));
    }
}

/// In L2 mode a hash of the address picks one node, so this makes Services until one has the right node.
fn served_by_the_node_to_lose(namespace: &Namespace, mode: Mode) -> Probe {
    let probes = (0..16).map(|number| {
        let name = format!("web-{number}");
        // With this policy, the pod sees the address of the management node.
        namespace.apply(service(&name, 80).spec("externalTrafficPolicy", "Local"));
        eventually("both nodes have an Envoy, and the Service answers", PATIENCE, || {
            for node in [LOST, SURVIVOR] {
                envoys::ready_on(node, namespace.cluster())?;
            }
            let probe = Probe::to(answering(namespace, &name, 80, Family::V4)?, 80);
            let nodes = carriers(probe)?;
            ensure!(mode == Mode::L2 || nodes.len() == 2, "the router uses only {nodes:?}");
            Ok((probe, nodes))
        })
    });
    probes.into_iter().find(|(_, nodes)| nodes.contains(LOST)).expect("the node serves one of the addresses").0
}

/// The management nodes that carry 30 new connections, all of which must be answered.
fn carriers(probe: Probe) -> Result<BTreeSet<&'static str>> {
    let carrier = |_| {
        let peer = probe.tcp()?.peer.ip();
        let node = Cluster::Hub.nodes().into_iter().find(|node| plan::address(node, Family::of(peer)) == peer);
        node.with_context(|| format!("the pod sees {peer}"))
    };
    (0..30).map(carrier).collect()
}

fn bfd_is_up() -> Result<()> {
    let frr = fs::read_to_string(format!("{}/pids/router-frr", guard::STATE))?;
    let vtysh = ["nsenter", "--mount", "--target", frr.trim(), "vtysh", "--command", "show bfd peers json"];
    let shown = lab::exec("router", &vtysh)?;
    let peers: Value = serde_json::from_str(&shown).context(shown)?;
    for node in Cluster::Hub.nodes() {
        let address = plan::address(node, Family::V4).to_string();
        // A session starts with slow timers, and changes to those of the profile once it is up.
        let is_up = |peer: &Value| peer["status"] == "up" && peer["remote-transmit-interval"] == 300;
        ensure!(status::items(&peers).any(|peer| peer["peer"] == address && is_up(peer)), "{peers}");
    }
    Ok(())
}

fn outage(report: &LoadReport) -> String {
    let (Some((first, _)), Some((last, _))) = (report.failures.first(), report.failures.last()) else {
        return "no connection failed".into();
    };
    format!("{} connections failed, over {:.1?}", report.failures.len(), last.saturating_sub(*first) + TIMEOUT)
}
