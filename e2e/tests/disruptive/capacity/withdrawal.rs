//! Open connections end with the peer, the export or the range that admitted them.

use anyhow::{Context, ensure};
use fairlead_e2e::model::Pod;
use fairlead_e2e::{Connection, Family, PATIENCE, Probe, ScratchTenant, eventually, lab, model, plan};
use fairlead_proto::backend::Target;
use fairlead_proto::{Audience, ExportRef, LoadBalancer, NodeSet};
use ipnet::IpNet;
use serde_json::json;

use super::stage::{SharedProxy, Stage, one_envoy, probe};

fn import(audience: Audience, exporter: &str) -> LoadBalancer {
    let mut listener = model::tcp(80, 0);
    let reference =
        ExportRef { exporter: exporter.into(), namespace: model::NAMESPACE.into(), name: "auth".into(), port: 80 };
    listener.backends[0].target = Some(Target::Export(reference));
    LoadBalancer {
        audience: audience.into(),
        ..model::balancer(audience.as_str_name().to_lowercase().as_str(), [listener])
    }
}

#[track_caller]
fn ends(connection: &Connection) {
    eventually("the connection has ended", PATIENCE, || connection.ping().err().context("it is open"));
}

#[test]
fn a_withdrawn_range_peer_or_export_ends_its_connections_alone() {
    let (pod, proxy) = (Pod::start("withdrawal"), SharedProxy::new("withdrawal", one_envoy()));
    let [exporter, importer] =
        ["withdrawing", "withdrawn"].map(|label| Stage::serving(ScratchTenant::new(label, proxy.users())));
    let client = |node| IpNet::from(plan::address(&format!("client-via-{node}"), Family::V4));
    let hold = |probe: Probe| eventually("it is admitted", PATIENCE, || probe.hold());
    importer.edit(json!({ "egressCIDRs": [client("hub-1")] }));
    exporter.edit(json!({ "peers": [importer.tenant.name(), "hub"] }));
    let offer = exporter.agent.put(model::export("auth", [pod.tcp(80)]));
    let mirror = probe(importer.granted(&importer.agent.put(import(Audience::Importer, exporter.tenant.name()))), 80);
    let inside = Probe::to(exporter.granted(&exporter.agent.put(import(Audience::Management, ""))), 80);
    let own = hold(probe(importer.serve("own", &pod).1, 80));
    let (imported, managed) = (hold(mirror), lab::on_host("hub-2", || hold(inside)));

    importer.edit(json!({ "egressCIDRs": [client("hub-2")] }));
    ends(&imported);
    importer.edit(json!({ "egressCIDRs": [client("hub-1")] }));
    let imported = hold(mirror);
    exporter.edit(json!({ "peers": ["hub"] }));
    ends(&imported);
    managed.assert_open();
    exporter.agent.delete(&offer);
    ends(&managed);
    own.assert_open();
}

#[test]
fn datagrams_stay_in_their_own_cluster_although_its_health_port_never_answers() {
    let ([own, other], proxy) = (["own", "mirror"].map(Pod::start), SharedProxy::new("silent", one_envoy()));
    let [exporter, stage] = ["standby", "silent"].map(|label| Stage::serving(ScratchTenant::new(label, proxy.users())));
    exporter.edit(json!({ "peers": [stage.tenant.name()] }));
    exporter.agent.put(model::export("auth", [other.udp(80)]));
    let mut listener = own.udp(80);
    listener.backends.append(&mut import(Audience::Public, exporter.tenant.name()).listeners[0].backends);
    listener.backends[1].priority = 1;
    // A NodePort that Kubernetes gives out only to a Service that asks for it, so nothing answers there.
    stage.agent.put_nodes(NodeSet { health_port: 30_001, ..Pod::nodes() });
    let dns = probe(stage.agent.address(&stage.agent.put(model::balancer("dns", [listener]))), 80);
    eventually("only its own pod answers", PATIENCE, || {
        for _ in 0..20 {
            let answer = dns.udp()?;
            ensure!(answer.name == "own", "{answer:?}");
        }
        Ok(())
    });
}
