//! The ConfigMap `service-selector` through edits, restarts and upgrades.

use anyhow::{Context, ensure};
use fairlead_e2e::manual::{Example, Page};
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Cluster, Controller, Load, Namespace, PATIENCE, Service, Undo, eventually, port, sharing, status};
use serde_json::json;

use super::{SELECTOR, keep_selectors, select, selectors};

const AGENT: Controller = Controller::agent(Cluster::West);

#[track_caller]
fn await_event(reason: &str, text: &str) {
    eventually(&format!("an Event says {text}"), PATIENCE, || {
        let mut events = AGENT.objects("ConfigMap").events(SELECTOR)?.into_iter();
        events
            .find(|event| event["reason"] == reason && event["message"].to_string().contains(text))
            .context("none does")
    });
}

#[test]
fn the_last_good_selectors_outlive_a_broken_edit_and_an_upgrade() {
    assert_eq!(selectors(Cluster::West), "- matchLabels:\n    fairlead.dev/export: true\n");
    let _restored = keep_selectors(Cluster::West);
    let pair = Pair::importing(Cluster::West, "selectors");
    let (name, mirrors) = (pair.importer.name(), pair.importer.objects("Service"));
    let unborn = Namespace::new(Cluster::East, "unborn");
    unborn.apply(Service::cluster_ip("db").tcp(80, port::HTTP));
    let _exported = sharing::export(&unborn, "db", Cluster::West);

    let typed = format!("\u{feff}# Ours.\r\n- namespace: {name}\r\n- matchLabels: {{tier: 1}}\r\n");
    select(Cluster::West, &typed);
    await_event("SelectorsApplied", &format!("1: everything in {name}; 2: tier=1"));
    let log = Cluster::West.logs(Controller::NAMESPACE, status::name(&AGENT.replicas()[0])).unwrap();
    assert!(log.contains(&format!("everything in {name}")), "{log}");

    let broken = format!("{typed}- {name}: east\r\n");
    select(Cluster::West, &broken);
    await_event("InvalidSelectors", &format!("line 4: a selector set has no field \\\"{name}"));
    let (before, probe) = (mirrors.get(&pair.mirror).unwrap(), pair.probe.timeout(PATIENCE));
    let load = pair.inside(|| Load::start(move || probe.tcp()));

    // The new flag replaces every replica.
    let _default = Undo::by(|| {
        AGENT.upgrade(&json!({ "imports": { "createNamespaces": false } }));
        Cluster::West.objects("Namespace").delete(unborn.name()).unwrap();
        AGENT.replicas();
    });
    AGENT.upgrade(&json!({ "imports": { "createNamespaces": true } }));
    AGENT.replicas();
    unborn.objects("Service").patch("db", json!({ "metadata": { "labels": { "tier": "1" } } })).unwrap();
    sharing::await_report(Cluster::West, "offers", &[&format!("{}/db", unborn.name()), "2", "Imported"]);
    assert_eq!((selectors(Cluster::West), mirrors.get(&pair.mirror).unwrap()), (broken, before));
    load.finish().assert_no_failures();

    select(Cluster::West, "[]");
    sharing::await_absence(&mirrors, &pair.mirror);
    sharing::await_absence(&Cluster::West.objects("Service").within(unborn.name()), "db-east");
}

#[test]
fn the_selectors_of_the_manual_are_put_in_force() {
    let _restored = keep_selectors(Cluster::West);
    for page in Page::all() {
        for example in page.examples().unwrap() {
            let Example::Selectors(text) = example else { continue };
            select(Cluster::West, &text);
            eventually(&format!("the selectors of {} are the last good ones", page.path), PATIENCE, || {
                let applied = AGENT.objects("ConfigMap").get("service-selector-applied")?["data"].take();
                ensure!(applied["selectorConfiguration"] == text && applied["problem"].is_null(), "{applied}");
                Ok(())
            });
        }
    }
}

#[test]
fn the_chart_has_the_config_map_only_if_its_values_have_selectors() {
    let chart = fairlead_e2e::lab::checkout().join("deploy/fairlead-agent");
    let rendered = |value: &str| {
        let arguments = ["template", chart.to_str().unwrap(), "--set=hub.address=hub.test,hub.token=x", "--set-json"];
        let yaml = Cluster::West.helm(&[&arguments[..], &[&format!("imports.selectors={value}")]].concat()).unwrap();
        let manifests = serde_saphyr::from_multiple::<serde_json::Value>(&yaml).unwrap();
        let found = manifests.into_iter().find(|manifest| manifest["metadata"]["name"] == SELECTOR)?;
        Some(found["data"]["selectorConfiguration"].as_str().unwrap().to_owned())
    };
    assert_eq!(rendered("null"), None);
    assert_eq!(rendered("[]").unwrap(), "[]");
    assert_eq!(rendered(r#"[{"matchLabels": {"tier": 1}}]"#).unwrap(), "- matchLabels:\n    tier: 1");
    assert_eq!(rendered(r#""- namespace: a\n""#).unwrap(), "- namespace: a\n");
}
