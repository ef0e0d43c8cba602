//! Holds a chart's queries and the manual's table against what is really scraped.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use anyhow::ensure;
use fairlead_e2e::{Controller, PATIENCE, TunnelEnd, eventually, lab, monitoring, status};
use serde_json::Value;

use super::prometheus::Prometheus;

/// Metrics that have series only after trouble, or with objects, that these tests lack. [`manual`] shows that they exist.
const ONLY_IN_TROUBLE: [&str; 8] = [
    "envoy_tunnel_connect_fail",
    "envoy_cluster_upstream_rq_active_overflow",
    "fairlead_relay_opens_total",
    "fairlead_connector_opens_total",
    "fairlead_agent_refused_objects",
    "fairlead_agent_connection_failures_total",
    "fairlead_agent_tls_expiry_timestamp_seconds",
    "fairlead_agent_tls_lifetime_seconds",
];

/// Every query of the alerts and the dashboard runs and names metrics that exist, and every panel has data.
pub fn queries(prometheus: &Prometheus) {
    let dashboard = monitoring::dashboard(&prometheus.chart).unwrap();
    let targets = status::items(&dashboard["panels"]).flat_map(|panel| status::items(&panel["targets"]));
    let mut panels: Vec<_> = targets.map(|target| target["expr"].as_str().unwrap().to_owned()).collect();
    assert!(panels.len() > 10, "{dashboard}");
    for variable in status::items(&dashboard["templating"]["list"]).filter(|variable| variable["type"] == "query") {
        let [name, all, query] = ["name", "allValue", "query"].map(|field| variable[field].as_str().unwrap());
        panels.iter_mut().for_each(|panel| *panel = panel.replace(&format!("${name}"), all));
        let metric = query.strip_prefix("label_values(").and_then(|query| query.strip_suffix(&format!(", {name})")));
        panels.push(format!("{}{{{name}=~\"{all}\"}}", metric.unwrap()));
    }
    for panel in &mut panels {
        *panel = panel.replace("$__rate_interval", "5m");
        assert!(!panel.contains('$'), "{panel}");
        eventually(&format!("{panel} has data"), PATIENCE, || {
            let (values, excused) = (prometheus.query(panel)?, ONLY_IN_TROUBLE.iter().any(|name| panel.contains(name)));
            ensure!(excused || values.iter().any(|value| value.is_finite()), "it gives {values:?}");
            Ok(())
        });
    }

    let alerts = monitoring::alerts(&prometheus.chart);
    let (known, expressions) =
        (prometheus.names().unwrap(), alerts.iter().map(|alert| alert["expr"].as_str().unwrap()));
    for query in expressions.chain(panels.iter().map(String::as_str)) {
        prometheus.query(query).unwrap();
        let words = query.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        for name in words.filter(|word| ["fairlead_", "envoy_", "process_"].iter().any(|own| word.starts_with(own))) {
            assert!(known.contains(name) || ONLY_IN_TROUBLE.contains(&name), "{name} does not exist, in {query}");
        }
    }
    eventually("every alert has been evaluated", PATIENCE, || {
        let loaded = prometheus.get("rules")?;
        let rules = status::items(&loaded["groups"]).flat_map(|group| status::items(&group["rules"]));
        ensure!(rules.filter(|rule| rule["health"] == "ok").count() == alerts.len(), "{loaded}");
        ensure!(!loaded.to_string().contains("error expanding template"), "{loaded}");
        Ok(())
    });
}

/// The metrics follow Prometheus' conventions, and docs/observability.md has exactly their names, types and labels, and
/// knows which of them the leader alone reports.
pub fn manual(controller: Controller) {
    let (end, end_prefix) = match controller {
        Controller::HUB => (TunnelEnd::RELAY, "fairlead_relay"),
        agent => (TunnelEnd::connector(agent.cluster), "fairlead_connector"),
    };
    compare(controller, &controller.name.replace('-', "_"), &controller.replicas(), &[]);
    compare(controller, end_prefix, &end.replicas(), &["leader", "queue_depth", "failing_writes"]);
}

/// Holds what `pods` of the controller's chart serve against the rows for `prefix`, less the metrics that they lack.
fn compare(controller: Controller, prefix: &str, pods: &[Value], lacking: &[&str]) {
    let text = fs::read_to_string(lab::checkout().join("docs/observability.md")).unwrap();
    let mut rows = BTreeMap::new();
    for line in text.lines() {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        if let ["", name, kind @ ("gauge" | "counter" | "histogram"), labels, from, _, ""] = cells[..] {
            let name = name.trim_matches('`').replace("fairlead_*", prefix);
            let is_own = name.strip_prefix(prefix).is_some_and(|rest| !lacking.contains(&&rest[1..]));
            if is_own || name.starts_with("process_") {
                rows.insert(name, (kind, labels.split('`').skip(1).step_by(2).collect::<BTreeSet<_>>(), from));
            }
        }
    }
    let documented: BTreeSet<_> = rows.iter().map(|(name, (kind, ..))| format!("{name} {kind}")).collect();

    for (index, pod) in pods.iter().enumerate() {
        let scraped = eventually("the pod answers a scrape", PATIENCE, || monitoring::scrape(controller, pod));
        monitoring::promtool(&["check", "metrics"], &scraped).unwrap();
        let declared: BTreeSet<_> =
            scraped.lines().filter_map(|l| Some(l.strip_prefix("# TYPE ")?.to_owned())).collect();
        assert!(declared == documented, "the manual and the program differ in {:?}", &declared ^ &documented);
        for sample in scraped.lines().filter(|line| !line.starts_with('#')) {
            // The samples of a histogram have other names.
            let (name, rest) = sample.split_once(['{', ' ']).unwrap();
            let Some((_, labels, from)) = rows.get(name) else { continue };
            let found = rest.split(',').filter_map(|pair| Some(pair.split_once('=')?.0));
            assert_eq!(found.collect::<BTreeSet<_>>(), *labels, "{sample}");
            assert!(index == 0 || *from != "leader", "a follower reports {sample}");
        }
    }
}
