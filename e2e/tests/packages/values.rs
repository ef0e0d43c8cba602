//! The values that a production install sets and the lab does not.

use serde_json::json;

use crate::chart::{Chart, named};

#[test]
fn the_image_and_the_placement_reach_both_deployments_and_the_uninstall_hook() {
    let digest = format!("sha256:{}", "0".repeat(64));
    let placement = [
        ("imagePullSecrets", json!([{ "name": "registry" }])),
        ("nodeSelector", json!({ "pool": "system" })),
        ("tolerations", json!([{ "key": "system", "operator": "Exists" }])),
    ];
    for chart in Chart::BOTH {
        let mut values = chart.least();
        values["image"] = json!({ "repository": "registry.test/fairlead", "tag": "old", "digest": digest });
        placement.iter().for_each(|(key, value)| values[key] = value.clone());
        let objects = chart.objects(&values);
        let pods: Vec<_> = objects.iter().filter_map(|object| object.pointer("/spec/template/spec")).collect();
        assert_eq!(pods.len(), 3, "{chart:?}");
        for pod in pods {
            assert_eq!(pod["containers"][0]["image"], format!("registry.test/fairlead@{digest}"));
            placement.iter().for_each(|(key, value)| assert_eq!(pod[key], *value, "{chart:?}"));
        }
    }
}

#[test]
fn the_agents_port_has_its_source_ranges_or_the_chart_refuses() {
    let ranges = json!(["192.0.2.0/24"]);
    let service = json!({ "loadBalancerClass": "example.com/lb", "loadBalancerSourceRanges": ranges });
    let values = json!({ "agentService": service });
    let objects = Chart::HUB.objects(&values);
    let spec = &named(&objects, "Service", "fairlead-hub")["spec"];
    assert_eq!([&spec["type"], &spec["loadBalancerClass"]], ["LoadBalancer", "example.com/lb"]);
    assert_eq!(spec["loadBalancerSourceRanges"], ranges);

    let refusal = Chart::HUB.render(&values, &["--set=agentService.type=NodePort"]).unwrap_err();
    assert!(refusal.to_string().contains("would not be enforced"), "{refusal}");
}

#[test]
fn the_hub_is_told_which_secret_has_its_authority() {
    let objects = Chart::HUB.objects(&json!({ "authoritySecret": "own-authority" }));
    let container = &named(&objects, "Deployment", "fairlead-hub")["spec"]["template"]["spec"]["containers"][0];
    assert!(container["args"].to_string().contains("--authority-secret=own-authority"), "{container}");
}

#[test]
fn the_forwarder_is_installed_only_on_request_and_the_hub_is_told_where() {
    let hub_args = |objects: &[_]| {
        named(objects, "Deployment", "fairlead-hub")["spec"]["template"]["spec"]["containers"][0]["args"].to_string()
    };
    let usual = Chart::HUB.objects(&json!({}));
    assert!(!json!(usual).to_string().contains("fairlead-forwarder") && !hub_args(&usual).contains("forwarder"));

    let objects = Chart::HUB.objects(&json!({ "forwarder": { "enabled": true, "namespace": "nodes" } }));
    let forwarder = named(&objects, "DaemonSet", "fairlead-forwarder");
    assert_eq!(forwarder["metadata"]["namespace"], "nodes");
    assert!(hub_args(&objects).contains("--forwarder-namespace=nodes"));
    let capabilities = &forwarder["spec"]["template"]["spec"]["containers"][0]["securityContext"]["capabilities"];
    assert_eq!(*capabilities, json!({ "drop": ["ALL"], "add": ["NET_ADMIN"] }));
}
