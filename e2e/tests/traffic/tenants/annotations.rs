//! Which annotations reach a front Service.

use anyhow::ensure;
use fairlead_e2e::{PATIENCE, ScratchTenant, eventually, status};
use fairlead_proto::LoadBalancer;
use serde_json::{Value, json};

use super::stage::{Stage, unwired};

#[test]
fn policy_passes_adds_and_removes_annotations_and_leaves_those_of_other_controllers() {
    let stage = Stage::dry(ScratchTenant::new("annotations", json!({})));
    let announce = |annotations: &Value| {
        let annotations = serde_json::from_value(annotations.clone()).unwrap();
        stage.agent.put(LoadBalancer { annotations, ..unwired("web", &[80]) })
    };
    let mut sent = json!({
        "cloud.example.com/tier": "gold",
        "cloud.example.com/zone": "tenant's",
        "example.com/exact": "yes",
        "example.com/exactly-not": "no",
        "argocd.argoproj.io/tracking-id": "shop",
        "fairlead.dev/addresses": "192.0.2.1",
    });
    let name = announce(&sent);
    let address = stage.granted(&name);
    let has = |expected: Value| {
        eventually(&format!("the front Service has {expected}"), PATIENCE, || {
            let mut found = stage.front(&name)?["metadata"]["annotations"].take();
            found.as_object_mut().unwrap().retain(|key, _| !key.starts_with("fairlead.dev/"));
            ensure!(found == expected, "{found}");
            Ok(())
        });
    };
    has(json!({}));

    let foreign = json!({ "metadata": { "annotations": { "cloud.example.com/id": "7" } } });
    stage.tenant.objects("Service").patch(status::name(&stage.front(&name).unwrap()), foreign).unwrap();
    let allow = ["cloud.example.com/*", "example.com/exact", "argocd.argoproj.io/*", "fairlead.dev/*"];
    stage.edit(json!({ "annotations": { "allow": allow, "add": { "cloud.example.com/zone": "operator's" } } }));
    has(json!({
        "cloud.example.com/id": "7",
        "cloud.example.com/tier": "gold",
        "cloud.example.com/zone": "operator's",
        "example.com/exact": "yes",
    }));
    let own = &stage.front(&name).unwrap()["metadata"]["annotations"]["fairlead.dev/addresses"];
    assert_eq!(*own, json!(address));

    sent.as_object_mut().unwrap().remove("cloud.example.com/tier");
    announce(&sent);
    has(json!({ "cloud.example.com/id": "7", "cloud.example.com/zone": "operator's", "example.com/exact": "yes" }));

    stage.edit(json!({ "annotations": null }));
    has(json!({ "cloud.example.com/id": "7" }));
    assert_eq!(stage.granted(&name), address);
}
