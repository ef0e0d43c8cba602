//! The present CRDs take the objects that the release 0.1.0 stored.

use fairlead_e2e::{Cluster, lab, status};
use serde_json::{Value, json};

#[test]
fn the_api_servers_accept_every_stored_object_with_every_field() {
    let hub = include_str!("../../stored/0.1.0/hub.jsonl");
    let east = include_str!("../../stored/0.1.0/east.jsonl");
    for (cluster, lines) in [(Cluster::Hub, hub), (Cluster::East, east)] {
        let mut stored: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        stored.retain(|object| object["apiVersion"] == "fairlead.dev/v1alpha1");
        for (number, object) in stored.iter_mut().enumerate() {
            let name = if object["kind"] == "HubConfig" { "default".into() } else { format!("stored-{number}") };
            object["metadata"] = json!({ "name": name, "namespace": "default" });
        }
        // A server-side apply refuses a field that the schema lacks, in the status too.
        let apply =
            ["apply", "--server-side", "--force-conflicts", "--dry-run=server", "--output=json", "--filename=-"];
        let list = json!({ "apiVersion": "v1", "kind": "List", "items": stored }).to_string();
        let answer = lab::run_with_input(&[&["kubectl", cluster.name()][..], &apply].concat(), &list).unwrap();
        let answer: Value = serde_json::from_str(&answer).unwrap();
        assert_eq!(status::items(&answer["items"]).count(), stored.len());
        assert!(!stored.is_empty(), "nothing is recorded for {cluster}");
    }
}
