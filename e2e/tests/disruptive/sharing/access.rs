//! What the operator's settings, and a firewall on the exporter's nodes, let through.

use std::fs;
use std::time::Duration;

use anyhow::{Context, ensure};
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Cluster, Controller, Family, PATIENCE, Probe, Undo, eventually, lab, plan, sharing, status};
use serde_json::{Value, json};

use super::{keep_selectors, select};

const BRIEFLY: Duration = Duration::from_millis(500);

/// Sets a field of a Tenant, and clears it when the result is dropped.
fn set(tenant: Cluster, field: &'static str, value: Value) -> Undo<'static> {
    let patch = move |value| {
        drop(Cluster::Hub.objects("Tenant").patch(tenant.name(), json!({ "spec": { field: value } })).unwrap())
    };
    patch(value);
    Undo::by(move || patch(Value::Null))
}

#[track_caller]
fn await_refusal(probe: Probe) {
    eventually("nothing answers", PATIENCE, || probe.timeout(BRIEFLY).tcp().err().context("it answers"));
}

#[test]
fn the_operator_decides_on_gateways_egress_and_peers() {
    let _restored = keep_selectors(Cluster::East);
    let pair = Pair::importing(Cluster::East, "operator");
    let (offer, mirrors) = (format!("{}/web", pair.importer.name()), pair.importer.objects("Service"));

    let listener = pair.listener("TCP").unwrap();
    let egress = set(Cluster::East, "egressCIDRs", json!([format!("{}/32", plan::address("client", Family::V4))]));
    eventually("the listed network is let in", PATIENCE, || listener.timeout(BRIEFLY).tcp());
    pair.inside(|| await_refusal(listener));
    drop(egress);

    let proxies = Controller::HUB.objects("Proxy");
    let _removed = Undo::by(|| proxies.delete("edge").unwrap());
    let metadata = json!({ "name": "edge", "namespace": Controller::NAMESPACE });
    Cluster::Hub
        .apply(json!({ "apiVersion": "fairlead.dev/v1alpha1", "kind": "Proxy", "metadata": metadata }))
        .unwrap();
    select(Cluster::East, "- {clusterName: west, gateway: edge}");
    sharing::await_report(Cluster::East, "offers", &[&offer, "GatewayNotAllowed"]);
    sharing::await_absence(&mirrors, &pair.mirror);

    let _allowed = set(Cluster::East, "gateways", json!(["edge"]));
    sharing::await_report(Cluster::East, "offers", &[&offer, "Imported"]);
    let mirror = Probe::to(sharing::cluster_ip(&mirrors.get(&pair.mirror).unwrap()).unwrap(), 7000);
    pair.inside(|| sharing::await_answers(mirror, "west"));
    eventually("the Proxy edge carries it", PATIENCE, || {
        let balancers = Cluster::Hub.objects("LoadBalancer").within("tenant-east").list()?;
        let carrying = balancers.iter().filter(|found| found["spec"].to_string().contains(pair.importer.name()));
        let proxies: Vec<_> = carrying.map(|found| found["status"]["proxy"].to_string()).collect();
        ensure!(proxies.len() == 1 && proxies[0].contains("edge"), "{proxies:?} do");
        Ok(())
    });
    let listener = pair.listener("TCP").unwrap();
    assert!(listener.timeout(BRIEFLY).tcp().is_err(), "client was let in");

    let _alone = set(Cluster::West, "peers", json!([]));
    sharing::await_absence(&mirrors, &pair.mirror);
    pair.inside(|| await_refusal(listener));
    eventually("the exporter is told", PATIENCE, || {
        let ready = sharing::sets(Cluster::West).condition("east", "Ready", false)?;
        ensure!(ready["reason"] == "PeerNotAllowed", "{ready}");
        Ok(())
    });
}

/// The manual's own text, with the lab's addresses.
fn recipe() -> String {
    let manual = fs::read_to_string(lab::checkout().join("docs/security.md")).unwrap();
    let block = manual.split_once("```nft\n").unwrap().1.split_once("```").unwrap().0;
    let define = |name: &str, family| {
        let nodes: Vec<_> = Cluster::Hub.nodes().iter().map(|node| plan::address(node, family).to_string()).collect();
        format!("define {name} = {{ {} }}\n", nodes.join(", "))
    };
    let rules: Vec<_> = block.lines().filter(|line| !line.starts_with("define hub")).collect();
    define("hub4", Family::V4) + &define("hub6", Family::V6) + &rules.join("\n") + "\n"
}

#[test]
fn the_firewall_recipe_closes_node_ports_to_all_but_the_hub() {
    let pair = Pair::importing(Cluster::East, "firewall");
    let services = pair.exporter.objects("Service");
    services.patch("web", json!({ "spec": { "ipFamilyPolicy": "RequireDualStack" } })).unwrap();
    let direct = Family::BOTH.map(|family| {
        eventually("a NodePort is open to client", PATIENCE, || {
            let companion = services.get("web-nodeport")?;
            let to = |protocol| {
                Ok::<_, anyhow::Error>(Probe::to(
                    plan::address("west-1", family),
                    status::node_port(&companion, protocol, 7000)?,
                ))
            };
            let (tcp, udp) = (to("TCP")?.timeout(BRIEFLY), to("UDP")?.timeout(BRIEFLY));
            tcp.tcp().and(udp.udp()).map(|_| (tcp, udp))
        })
    });

    let _opened = Undo::by(|| drop(lab::exec("west-1", &["nft", "delete table inet fairlead"]).unwrap()));
    lab::run_with_input(&["exec", "west-1", "--", "nft", "-f", "-"], &recipe()).unwrap();
    for (tcp, udp) in direct {
        assert!(tcp.tcp().is_err() && udp.udp().is_err(), "{tcp:?} or {udp:?} is still open");
        lab::on_host("hub-2", || eventually("the hub is let in", PATIENCE, || tcp.tcp().and(udp.udp())));
    }
    pair.await_mirror();
}
