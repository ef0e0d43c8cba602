//! `exports` and `imports`, from all three sides.

use fairlead_e2e::{Cluster, Namespace, PATIENCE, Service, eventually, port, sharing};
use serde_json::json;

use super::{assert_row, assert_run, entry};

#[test]
fn exporter_importer_and_hub_agree_on_what_is_shared() {
    let exporter = Namespace::new(Cluster::East, "listed");
    let (namespace, service) = (exporter.name(), format!("{}/web", exporter.name()));
    exporter.apply(Service::cluster_ip("web").tcp(80, port::HTTP));
    let _export = sharing::export(&exporter, "web", Cluster::West);
    let absent = json!({ "nameSelector": { "namespace": namespace, "name": "absent" } });
    let _in_vain = sharing::add_rules(Cluster::East, "west", vec![absent]);
    let awaits = |cluster: Cluster, command: &str, mut fields: serde_json::Value| {
        fields["service"] = json!(service);
        eventually("it is listed", PATIENCE, || entry(&cluster.fairlead(&[command, "-ojson"]), command, fields.clone()))
    };

    let blocked = awaits(Cluster::West, "imports", json!({ "exporter": "east", "state": "NamespaceMissing" }));
    assert!(blocked["message"].as_str().unwrap().contains(namespace), "{blocked}");
    awaits(Cluster::East, "exports", json!({ "peer": "west", "state": "Offered", "importers": [] }));

    let _importer = Namespace::new(Cluster::West, "listed");
    awaits(Cluster::West, "imports", json!({ "mirror": "web-east", "state": "Imported", "ports": ["80/TCP"] }));
    awaits(Cluster::East, "exports", json!({ "state": "Imported", "importers": ["west"] }));
    awaits(Cluster::Hub, "exports", json!({ "tenant": "east", "exportedAs": service, "importers": ["west"] }));
    awaits(Cluster::Hub, "imports", json!({ "importer": "west", "exporter": "east" }));

    let imported = json!({ "kind": "Import", "tenant": "east", "name": "web", "state": "Ready" });
    eventually("the importer's status lists it", PATIENCE, || {
        entry(&Cluster::West.fairlead(&["status", "-n", namespace, "-ojson"]), "objects", imported.clone())
    });
    eventually("the rule that finds nothing is listed", PATIENCE, || {
        entry(
            &Cluster::East.fairlead(&["exports", "-n", namespace, "-ojson"]),
            "exports",
            json!({ "state": "NotFound" }),
        )
    });

    let elsewhere = |more: &[&str]| {
        let run = Cluster::East.fairlead(&[&["exports", "-n", "kube-public"], more].concat());
        run.stdout.contains(&service)
    };
    assert!(elsewhere(&["-A"]) && !elsewhere(&[]));

    let exports = Cluster::East.fairlead(&["exports", "-n", namespace]);
    assert_row(&exports, &[&service, "west", &service, "west", "Imported"]);
    assert_row(&exports, &[&format!("{namespace}/absent"), "NotFound"]);
    assert_row(&Cluster::West.fairlead(&["imports", "-n", namespace]), &["east", &service, "web-east", "80/TCP"]);
    assert_run(&Cluster::East.fairlead(&["exports", "-n", "kube-public"]), 0, &["No exports found."]);
    assert!(!Cluster::Hub.fairlead(&["imports", "--tenant", "east"]).success().unwrap().contains(&service));
}
