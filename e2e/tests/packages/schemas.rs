//! Each chart's schema describes its values.yaml, and nothing else.

use serde_json::{Value, json};

use crate::chart::Chart;

/// Handed to Kubernetes as they are, so values.yaml does not list their fields.
const PASSED_ON: [&str; 3] = ["/resources", "/affinity", "/podSecurityContext"];

/// Collects the pointer of each object whose fields the schema lists, and checks that the values have the same.
fn compare(pointer: &str, schema: &Value, values: &Value, found: &mut Vec<String>) {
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
    let both = ["replicas=two", "replicas=-1", "image.pullPolicy=always", "image.digest=abc", "log.format=xml"];
    let hub = ["agentService.type=Nodeport", "agentService.port=70000"].map(|setting| (Chart::HUB, setting));
    let agent = ["classless=no", "companionDrain=30"].map(|setting| (Chart::AGENT, setting));
    let both = Chart::BOTH.into_iter().flat_map(|chart| both.map(|setting| (chart, setting)));
    for (chart, setting) in both.chain(hub).chain(agent) {
        let refusal = chart.render(&chart.least(), &["--set", setting]).unwrap_err().to_string();
        let pointer = setting.split_once('=').unwrap().0.replace('.', "/");
        assert!(refusal.contains(&format!("'/{pointer}'")), "{setting}: {refusal}");
    }
}

#[test]
fn an_agent_without_its_hub_or_token_says_what_to_set() {
    for (given, missing) in [("hub.token=x", "Set hub.address"), ("hub.address=x", "Set hub.token")] {
        let refusal = Chart::AGENT.render(&json!({}), &["--set", given]).unwrap_err().to_string();
        assert!(refusal.contains(missing), "{refusal}");
    }
}
