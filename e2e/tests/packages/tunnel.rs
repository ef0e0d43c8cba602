//! The relay and the connector in their charts.

use fairlead_e2e::status::items;
use serde_json::{Value, json};

use crate::chart::{Chart, named};

fn pod<'a>(objects: &'a [Value], deployment: &str) -> &'a Value {
    &named(objects, "Deployment", deployment)["spec"]["template"]
}

fn has_argument(pod: &Value, argument: &str) -> bool {
    items(&pod["spec"]["containers"][0]["args"]).any(|found| found == argument)
}

/// `helm upgrade --reuse-values` puts the old chart's defaults in place of the new chart's.
#[test]
fn without_the_values_that_0_1_0_lacks_a_chart_renders_as_with_their_defaults() {
    for (chart, lacking) in [
        (Chart::HUB, &["relay", "agentService.relayPort", "agentService.relayNodePort"][..]),
        (Chart::AGENT, &["connector", "hub.relayAddress", "httpsProxy", "noProxy", "clusterDomain"]),
    ] {
        let removed: Vec<_> = lacking.iter().map(|key| format!("--set={key}=null")).collect();
        let rendered = chart.render(&chart.least(), &removed.iter().map(String::as_str).collect::<Vec<_>>());
        assert!(rendered.unwrap() == chart.render(&chart.least(), &[]).unwrap(), "{chart:?} differs");
    }
}

#[test]
fn each_end_has_its_own_size_and_placement_and_time_to_drain() {
    for chart in Chart::BOTH {
        let ((key, name), mut values) = (chart.tunnel_end(), chart.least());
        let on_nodes = json!({ "preferredDuringSchedulingIgnoredDuringExecution": [] });
        values["nodeSelector"] = json!({ "pool": "system" });
        values["affinity"] = json!({ "nodeAffinity": on_nodes, "podAntiAffinity": on_nodes });
        values[key] =
            json!({ "replicas": 0, "drainSeconds": 300, "workers": 4, "nodeSelector": { "pool": "traffic" } });
        let objects = chart.objects(&values);

        let own = pod(&objects, name);
        assert_eq!(named(&objects, "Deployment", name)["spec"]["replicas"], 0);
        assert!(has_argument(own, "--drain=300s") && has_argument(own, "--workers=4"), "{own}");
        assert_eq!(own["spec"]["terminationGracePeriodSeconds"], 310);
        assert_eq!(own["spec"]["nodeSelector"], json!({ "pool": "traffic" }));
        assert_eq!(own["spec"]["affinity"], json!({ "nodeAffinity": on_nodes }));
        assert_eq!(pod(&objects, chart.0)["spec"]["nodeSelector"], json!({ "pool": "system" }));
    }
}

#[test]
fn each_port_of_the_hub_s_service_leads_to_one_deployment() {
    let objects = Chart::HUB.objects(&json!({ "agentService": { "relayPort": 443, "relayNodePort": 30445 } }));
    let service = &named(&objects, "Service", "fairlead-hub")["spec"];
    let serves = |port: &Value, deployment: &&str| {
        let pod = pod(&objects, deployment);
        service["selector"].as_object().unwrap().iter().all(|(key, value)| pod["metadata"]["labels"][key] == *value)
            && items(&pod["spec"]["containers"][0]["ports"]).any(|own| own["name"] == port["targetPort"])
    };
    let found = items(&service["ports"]).map(|port| {
        let deployments = Vec::from_iter(["fairlead-hub", "fairlead-relay"].into_iter().filter(|it| serves(port, it)));
        json!([port["name"], port["port"], port["nodePort"], deployments])
    });
    let wanted = json!([["agents", 8443, null, ["fairlead-hub"]], ["tunnel", 443, 30445, ["fairlead-relay"]]]);
    assert_eq!(found.collect::<Value>(), wanted);

    let refusal = Chart::HUB.render(&json!({}), &["--set=agentService.port=8445"]).unwrap_err().to_string();
    assert!(refusal.contains("set agentService.relayPort to another port"), "{refusal}");
}

#[test]
fn the_agent_and_the_connector_get_the_same_proxy_and_external_names() {
    let mut values = Chart::AGENT.least();
    values["httpsProxy"] = json!("http://proxy.test:3128");
    values["noProxy"] = json!("a.test,.b.test");
    values["connector"] = json!({ "externalNames": ["db.test", "*.vms.test"] });
    let objects = Chart::AGENT.objects(&values);
    for pod in ["fairlead-agent", "fairlead-agent-connector"].map(|name| pod(&objects, name)) {
        assert!(has_argument(pod, "--external-names=db.test,*.vms.test"), "{pod}");
        for (name, value) in [("HTTPS_PROXY", &values["httpsProxy"]), ("NO_PROXY", &values["noProxy"])] {
            let variable = json!({ "name": name, "value": value });
            assert!(items(&pod["spec"]["containers"][0]["env"]).any(|found| *found == variable), "{pod}");
        }
    }
}
