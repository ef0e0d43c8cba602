//! The charts' alerts, PodMonitors and dashboards, as far as they can be tested without a lab.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use std::fs;

use fairlead_e2e::monitoring::{alerts, dashboard, everything, of_kind, promtool, render};
use fairlead_e2e::{lab, status};
use serde_json::{Value, json};

const CHARTS: [&str; 2] = ["fairlead-hub", "fairlead-agent"];

#[test]
fn every_alert_is_valid_has_a_remedy_and_fires_only_when_it_should() {
    let manual = fs::read_to_string(lab::checkout().join("docs/observability.md")).unwrap();
    for chart in CHARTS {
        let (objects, tests) = (render(chart, everything()).unwrap(), format!("e2e/tests/monitoring/{chart}.yaml"));
        let spec = &of_kind(&objects, "PrometheusRule").next().unwrap()["spec"];
        let file = fs::read_to_string(lab::checkout().join(format!("deploy/{chart}/monitoring/alerts.yaml"))).unwrap();
        assert_eq!(*spec, serde_saphyr::from_str::<Value>(&file).unwrap());
        promtool(&["check", "rules", "/dev/stdin"], &spec.to_string()).unwrap();
        promtool(&["test", "rules", &tests], "").unwrap();

        let tests = fs::read_to_string(lab::checkout().join(tests)).unwrap();
        for alert in alerts(&objects) {
            let name = alert["alert"].as_str().unwrap();
            assert!(tests.contains(&format!("alertname=\"{name}\"")), "no test makes {name} fire");
            let row = format!("| `{name}` | {} | ", alert["labels"]["severity"].as_str().unwrap());
            assert!(manual.contains(&row), "docs/observability.md lacks {row}");
            for annotation in ["summary", "description", "remedy"] {
                assert!(alert["annotations"][annotation].is_string(), "{name} has no {annotation}");
            }
        }
    }
}

#[test]
fn monitoring_is_off_until_it_is_asked_for() {
    for chart in CHARTS {
        let objects = render(chart, json!({})).unwrap();
        assert!(objects.iter().all(|object| object["apiVersion"] != "monitoring.coreos.com/v1"));
        dashboard(&objects).unwrap_err();
    }
}

#[test]
fn values_shape_the_objects_and_a_misspelt_alert_is_refused() {
    for (chart, unwanted) in CHARTS.into_iter().zip(["FairleadHTTPErrors", "FairleadAgentLagging"]) {
        let mut values = everything();
        let drop = json!([{ "action": "drop", "sourceLabels": ["origin"], "regex": "Service/noisy/.*" }]);
        values["monitoring"]["labels"] = json!({ "release": "prometheus" });
        values["monitoring"]["podMonitor"] = json!({ "enabled": true, "interval": "1m", "metricRelabelings": drop });
        values["monitoring"]["prometheusRule"]["alertLabels"] = json!({ "team": "edge" });
        values["monitoring"]["prometheusRule"]["disabled"] = json!([unwanted]);
        let objects = render(chart, values.clone()).unwrap();
        for object in of_kind(&objects, "PodMonitor").chain(of_kind(&objects, "PrometheusRule")) {
            assert_eq!(object["metadata"]["labels"]["release"], "prometheus");
        }
        let endpoint = &of_kind(&objects, "PodMonitor").last().unwrap()["spec"]["podMetricsEndpoints"][0];
        assert_eq!((&endpoint["interval"], &endpoint["metricRelabelings"]), (&json!("1m"), &drop));
        let kept = alerts(&objects);
        assert_eq!(kept.len() + 1, alerts(&render(chart, everything()).unwrap()).len());
        assert!(kept.iter().all(|alert| alert["alert"] != unwanted && alert["labels"]["team"] == "edge"));
        assert!(kept.iter().all(|alert| alert["labels"]["severity"].is_string()));

        values["monitoring"]["prometheusRule"]["disabled"] = json!(["FairleadTypo"]);
        let refusal = render(chart, values).unwrap_err().to_string();
        assert!(refusal.contains("no alert named FairleadTypo"), "{refusal}");
    }
}

#[test]
fn a_network_policy_admits_the_chosen_scrapers_and_no_others() {
    let scrapers = json!([{ "namespaceSelector": { "matchLabels": { "kubernetes.io/metadata.name": "monitoring" } } }]);
    for chart in CHARTS {
        let admitted = |policy: Value| {
            let objects = render(chart, json!({ "networkPolicy": policy })).unwrap();
            let pod = &of_kind(&objects, "Deployment").next().unwrap()["spec"]["template"]["spec"];
            let port = status::items(&pod["containers"][0]["ports"]).find(|port| port["name"] == "metrics").unwrap();
            let opens = |one: &Value| [&port["name"], &port["containerPort"]].contains(&&one["port"]);
            let covers = |rule: &&Value| rule["ports"].is_null() || status::items(&rule["ports"]).any(opens);
            let peers = |policy: &Value| {
                let rules = status::items(&policy["spec"]["ingress"]).filter(covers);
                let mut peers: Vec<_> = rules.flat_map(|rule| rule["from"].as_array().unwrap()).cloned().collect();
                peers.dedup();
                peers
            };
            of_kind(&objects, "NetworkPolicy").map(peers).collect::<Value>()
        };
        // One policy is the controller's, and the other the relay's or the connector's.
        let anybody = json!([{ "namespaceSelector": {} }]);
        assert_eq!(admitted(json!({})), json!([anybody, anybody]));
        assert_eq!(admitted(json!({ "metricsFrom": scrapers })), json!([scrapers, scrapers]));
        assert_eq!(admitted(json!({ "metricsFrom": [] })), json!([[], []]));
    }
}

#[test]
fn the_default_network_policies_work_with_a_plugin_that_ignores_port_ranges() {
    for chart in CHARTS {
        let objects = render(chart, json!({})).unwrap();
        let policies: Vec<_> = of_kind(&objects, "NetworkPolicy").map(Value::to_string).collect();
        assert_eq!(policies.len(), 2);
        assert!(!policies.concat().contains("endPort"), "{policies:?}");
    }
}
