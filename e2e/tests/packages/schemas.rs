//! Each chart's schema describes its values.yaml, and nothing else.

use serde_json::{Value, json};

use crate::chart::Chart;

/// Handed to Kubernetes as they are, so values.yaml does not list their fields.
const PASSED_ON: [&str; 3] = ["/resources", "/affinity", "/podSecurityContext"];

/// Collects the pointer of each object whose fields the schema lists, and checks that the values have the same.
fn compare(pointer: &str, schema: &Value, values: &Value, found: &mut Vec<String>) {
    // The relay and the connector take such a field as their chart's controller does, where it is checked.
    if schema["$ref"].is_string() {
        return;
    }
    let Some(properties) = schema["properties"].as_object() else {
        let is_map = schema["additionalProperties"].is_object() || PASSED_ON.contains(&pointer);
        assert!(is_map || values.as_object().is_none_or(|fields| fields.is_empty()), "{pointer} is not described");
        return;
    };
    found.push(pointer.into());
    if PASSED_ON.contains(&pointer) {
        return;
    }
    // Helm adds `global` to the values of a subchart.
    let described: Vec<_> = properties.keys().filter(|key| *key != "global").collect();
    let given: Vec<_> = values.as_object().unwrap().keys().collect();
    assert!(
        described.len() == given.len() && given.iter().all(|key| described.contains(key)),
        "{given:?} {described:?}"
    );
    for key in described {
        compare(&format!("{pointer}/{key}"), &properties[key], &values[key], found);
    }
}

#[test]
fn a_misspelt_key_is_refused_at_every_level() {
    for chart in Chart::BOTH {
        let (mut values, mut objects) = (chart.most(), Vec::new());
        compare("", &chart.read("values.schema.json"), &chart.read("values.yaml"), &mut objects);
        assert!(objects.len() > 8, "{objects:?}");
        for (number, pointer) in objects.iter().enumerate() {
            values.pointer_mut(pointer).unwrap()[format!("typo{number}x")] = json!(true);
        }
        let refusal = chart.render(&values, &[]).unwrap_err().to_string();
        for (number, pointer) in objects.iter().enumerate() {
            assert!(refusal.contains(&format!("typo{number}x")), "{chart:?} takes anything in {pointer}: {refusal}");
        }
    }
}

#[test]
fn a_wrong_value_is_refused_by_its_name() {
    let both = [
        "replicas=two",
        "replicas=-1",
        "image.pullPolicy=always",
        "image.digest=abc",
        "log.format=xml",
        "log.level=verbose",
        r"log.level=info\,fairlead_hub=loud",
    ];
    let hub = [
        "agentService.type=Nodeport",
        "agentService.port=70000",
        "authoritySecret=My CA",
        "agentService.relayPort=0",
        "relay.drainSeconds=29",
        "relay.workers=0",
        "relay.tolerations=all",
    ];
    let agent = [
        "classless=no",
        "companionDrain=30",
        "companionDrain=99999999999999999999h",
        "hub.address=hub.test:84430",
        "hub.address=hub.test:8443/agents",
        "identitySecret=a/b",
        "nodes.healthPort=none",
        "hub.relayAddress=relay.test",
        "clusterDomain=.local",
        "connector.drainSeconds=29",
        "connector.externalNames=db.test",
    ];
    let (hub, agent) = (hub.map(|setting| (Chart::HUB, setting)), agent.map(|setting| (Chart::AGENT, setting)));
    let both = Chart::BOTH.into_iter().flat_map(|chart| both.map(|setting| (chart, setting)));
    for (chart, setting) in both.chain(hub).chain(agent) {
        let refusal = chart.render(&chart.least(), &["--set", setting]).unwrap_err().to_string();
        let pointer = setting.split_once('=').unwrap().0.replace('.', "/");
        assert!(refusal.contains(&format!("'/{pointer}'")), "{setting}: {refusal}");
    }
}

#[test]
fn every_documented_spelling_passes_the_schema() {
    for chart in Chart::BOTH {
        chart.render(&chart.least(), &["--set", r"log.level=INFO\,fairlead_runtime::watch=debug"]).unwrap();
    }
    for (address, port) in [("hub.test", "auto"), ("https://192.0.2.1:65535/", "0"), ("[2001:db8::1]:8443", "10256")] {
        let settings = format!("hub.address={address},nodes.healthPort={port}");
        let rendered = Chart::AGENT.render(&Chart::AGENT.least(), &["--set", &settings]).unwrap();
        assert!(rendered.contains(&format!("--node-health-port={port}\n")), "{rendered}");
    }
}

#[test]
fn an_agent_without_its_hub_or_token_says_what_to_set() {
    for (given, missing) in [("hub.token=x", "Set hub.address"), ("hub.address=x", "Set hub.token")] {
        let refusal = Chart::AGENT.render(&json!({}), &["--set", given]).unwrap_err().to_string();
        assert!(refusal.contains(missing), "{refusal}");
    }
}
