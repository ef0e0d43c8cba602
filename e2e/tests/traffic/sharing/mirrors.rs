//! Who reaches an export, and for how long.

use std::time::Duration;

use anyhow::{Context, ensure};
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Cluster, PATIENCE, Probe, eventually, lab, sharing};
use serde_json::json;

use super::entry;

#[test]
fn west_reaches_east_and_nobody_else_does() {
    only_the_importer_reaches_an_export_until_it_is_withdrawn(Cluster::West);
}

#[test]
fn east_reaches_west_and_nobody_else_does() {
    only_the_importer_reaches_an_export_until_it_is_withdrawn(Cluster::East);
}

fn only_the_importer_reaches_an_export_until_it_is_withdrawn(importer: Cluster) {
    let mut pair = Pair::importing(importer, &format!("into-{importer}"));
    let (exporter, service) = (pair.exporter.cluster(), format!("{}/web", pair.exporter.name()));
    let pod = pair.importer.host(&pair.importer.pods("web").unwrap()[0]);
    let mirror = pair.probe;
    lab::on_host(&pod, || sharing::await_answers(mirror, exporter.name()));
    let spec = pair.importer.objects("Service").get(&pair.mirror).unwrap()["spec"].take();
    assert!(spec["type"] == "ClusterIP" && spec["selector"].is_null(), "{spec}");

    eventually("the exporter sees its importer", PATIENCE, || {
        let entry = entry(&sharing::sets(exporter), importer.name(), "exportedServices", &service)?;
        ensure!(entry["importers"] == json!([importer.name()]), "{entry}");
        Ok(())
    });
    sharing::await_report(importer, "offers", &[exporter.name(), &service, "1", &pair.mirror, "Imported"]);

    let [tcp, udp] = ["TCP", "UDP"].map(|protocol| pair.listener(protocol).unwrap());
    pair.inside(|| eventually("the listeners answer the importer", PATIENCE, || tcp.tcp().and(udp.udp())));
    let brief = |probe: Probe| probe.timeout(Duration::from_millis(500));
    let answer = move || brief(tcp).tcp().or_else(|_| brief(udp).udp()).ok();
    for outsider in ["client", exporter.nodes()[0]] {
        assert_eq!(lab::on_host(outsider, answer), None, "{outsider} was let in");
    }

    pair.export = None;
    sharing::await_absence(&pair.importer.objects("Service"), &pair.mirror);
    pair.inside(|| {
        eventually("the path is closed", PATIENCE, || answer().is_none().then_some(()).context("it answers"))
    });
}
