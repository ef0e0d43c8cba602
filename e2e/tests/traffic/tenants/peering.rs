//! Who reaches an export through the hub, whatever the importer's agent claims.

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Family, PATIENCE, Probe, ScratchTenant, eventually, lab, model, plan};
use fairlead_proto::backend::Target;
use fairlead_proto::{Audience, ExportRef, LoadBalancer};
use ipnet::IpNet;
use serde_json::json;

use super::stage::{SharedProxy, Stage, answers, assert_says, falls_silent, one_envoy, probe};

pub fn import(audience: Audience, exporter: &str) -> LoadBalancer {
    let mut listener = model::tcp(80, 0);
    let reference =
        ExportRef { exporter: exporter.into(), namespace: model::NAMESPACE.into(), name: "auth".into(), port: 80 };
    listener.backends[0].target = Some(Target::Export(reference));
    LoadBalancer { audience: audience.into(), ..model::balancer("imports", [listener]) }
}

#[track_caller]
fn imported_by(exporter: &Stage, export: &str, importers: &[&str]) {
    eventually(&format!("the importers are {importers:?}"), PATIENCE, || {
        let status = exporter.agent.status(export)?;
        ensure!(status.importers == importers, "{status:?}");
        Ok(())
    });
}

#[test]
fn an_import_is_open_only_to_its_importer_and_only_while_it_is_offered() {
    let (pod, gateway) = (Pod::start("peering"), SharedProxy::new("peering", one_envoy()));
    let client = |node| [IpNet::from(plan::address(&format!("client-via-{node}"), Family::V4))];
    let exporter = Stage::serving(ScratchTenant::new("exporter", json!({})));
    let importer = Stage::dry(ScratchTenant::new("importer", json!({ "egressCIDRs": client("hub-1") })));
    let (from, to) = (exporter.tenant.name().to_owned(), importer.tenant.name());
    let offer = exporter.agent.put(model::export("auth", [pod.tcp(80)]));
    let name =
        importer.agent.put(LoadBalancer { import_proxy: gateway.name().into(), ..import(Audience::Importer, &from) });
    assert_says(&importer.lacks(&name, "Accepted", "GatewayNotAllowed"), "gateways");

    importer.edit(json!({ "gateways": [gateway.name()] }));
    assert_says(&importer.lacks(&name, "Ready", "ExportNotOffered"), "peers");
    exporter.lacks(&offer, "Accepted", "NoPeer");
    let mirror = probe(importer.granted(&name), 80);
    mirror.tcp().unwrap_err();

    exporter.edit(json!({ "peers": [to] }));
    answers(mirror);
    imported_by(&exporter, &offer, &[to]);
    // With no egressCIDRs and no nodes, nobody is the importer.
    let closings = [
        (&importer, json!({ "egressCIDRs": client("hub-2") }), json!({ "egressCIDRs": client("hub-1") })),
        (&importer, json!({ "egressCIDRs": null }), json!({ "egressCIDRs": client("hub-1") })),
        (&exporter, json!({ "peers": [] }), json!({ "peers": [to] })),
        (&exporter, json!({ "suspended": true }), json!({ "suspended": false })),
    ];
    for (stage, close, open) in closings {
        stage.edit(close);
        falls_silent(mirror);
        stage.edit(open);
        answers(mirror);
    }

    let Stage { agent, tenant } = exporter;
    drop(agent);
    eventually("the exporter is disconnected", PATIENCE, || tenant.condition("Connected", false));
    mirror.timeout(PATIENCE).tcp().unwrap();
    drop(tenant);
    falls_silent(mirror);
}

#[test]
fn the_management_cluster_gets_a_cluster_ip_only_as_a_peer() {
    let pod = Pod::start("to-hub");
    let stage = Stage::serving(ScratchTenant::new("to-hub", json!({ "limits": { "loadBalancers": 0 } })));
    let offer = stage.agent.put(model::export("auth", [pod.tcp(80)]));
    let name = stage.agent.put(import(Audience::Management, ""));
    assert_says(&stage.lacks(&name, "Accepted", "NotAPeer"), "peers");
    imported_by(&stage, &offer, &[]);
    assert!(stage.tenant.objects("Service").list().unwrap().is_empty());

    stage.edit(json!({ "peers": ["hub"] }));
    imported_by(&stage, &offer, &["hub"]);
    let address = stage.agent.address(&name);
    let front = &stage.front(&name).unwrap()["spec"];
    assert_eq!((&front["type"], &front["clusterIP"]), (&json!("ClusterIP"), &json!(address)));
    // That node has no Envoy of this tenant.
    let from_node = || lab::on_host("hub-2", move || Probe::to(address, 80).tcp());
    eventually("a management node reaches it", PATIENCE, from_node);

    stage.agent.delete(&offer);
    stage.lacks(&name, "Ready", "ExportNotOffered");
    eventually("the path closes", PATIENCE, || from_node().err().context("it is open"));
}
