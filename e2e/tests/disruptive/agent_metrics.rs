//! The agent's counters, which name no object. They can be held against one change only while the tenant has no other.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Controller, Family, Namespace, PATIENCE, Service, eventually, monitoring, plan, port};

/// The leader's figures for warnings about addresses, for changes that the hub confirmed, and for unserved objects.
fn figures(agent: Controller) -> Result<[f64; 3]> {
    let scraped = monitoring::scrape(agent, &agent.replicas().remove(0))?;
    let sum = |metric: &str, label: &str| {
        let series = scraped.lines().filter(|line| line.starts_with(metric) && line.contains(label));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    Ok([
        sum("fairlead_agent_warnings_total", r#"reason="AddressUnavailable""#),
        sum("fairlead_agent_sync_duration_seconds_count", ""),
        sum("fairlead_agent_unserved_objects", r#"reason="AddressUnavailable""#),
    ])
}

#[test]
fn the_agent_counts_a_service_that_cannot_have_its_address() {
    let (agent, namespace) = (Controller::agent(Cluster::West), Namespace::new(Cluster::West, "counted"));
    let [warnings, changes, _] = eventually("no other Service lacks its address", PATIENCE, || {
        let figures = figures(agent)?;
        ensure!(figures[2] == 0.0, "{figures:?}");
        Ok(figures)
    });
    let outside = plan::routed_block(254, Family::V4).network().to_string();
    namespace.apply(Service::load_balancer("web").tcp(80, port::HTTP).annotation("fairlead.dev/address", &outside));
    eventually("the Service is counted", PATIENCE, || {
        let now = figures(agent)?;
        ensure!(now[0] > warnings && now[1] > changes && now[2] == 1.0, "{now:?} after {warnings} and {changes}");
        Ok(())
    });
}
