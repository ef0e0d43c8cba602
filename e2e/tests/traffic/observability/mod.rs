//! A real Prometheus scrapes the lab as the charts' PodMonitors say, while there is known traffic and known trouble.
//!
//! These tests own the routed blocks 170 to 173.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod audit;
mod hub;
mod prometheus;

use anyhow::ensure;
use fairlead_e2e::{Cluster, Controller, Family, Namespace, PATIENCE, Service, eventually, lab, plan, port, status};

use self::prometheus::Prometheus;

#[test]
fn the_agent_tells_the_truth_and_every_query_has_its_metrics() {
    let agent = Controller::agent(Cluster::East);
    let prometheus = Prometheus::start(agent);
    let namespace = Namespace::new(Cluster::East, "observed-agent");
    let leader = agent.replicas().remove(0);
    prometheus.shows(&format!(r#"fairlead_agent_leader{{pod="{}"}}"#, status::name(&leader)), 1);
    prometheus.shows("count(fairlead_agent_leader == 0)", 1);
    prometheus.shows("fairlead_agent_connected", 1);
    prometheus.shows("fairlead_agent_certificate_expiry_timestamp_seconds", agent_expiry());
    prometheus.shows(r#"fairlead_agent_tenant_info{tenant="east"}"#, 1);

    // This gives the dashboard its data. Other tests add to the same figures, so `disruptive/agent_metrics.rs` checks
    // what they count.
    let figure = |name: &str| format!(r#"(sum(fairlead_agent_{name}) or vector(0))"#);
    let growing = [r#"warnings_total{reason="AddressUnavailable"}"#, "sync_duration_seconds_count"].map(figure);
    let outside = plan::routed_block(254, Family::V4).network().to_string();
    for round in 1..=2 {
        let before = growing.each_ref().map(|query| prometheus.query(query).unwrap()[0]);
        let service = Service::load_balancer(&format!("misplaced-{round}")).tcp(80, port::HTTP);
        namespace.apply(service.annotation("fairlead.dev/address", &outside));
        growing.iter().zip(before).for_each(|(query, before)| prometheus.shows(&format!("{query} > bool {before}"), 1));
    }
    prometheus
        .shows(r#"fairlead_agent_unserved_objects{kind="LoadBalancer", reason="AddressUnavailable"} >= bool 2"#, 1);
    prometheus.shows(r#"ALERTS{alertname="FairleadAgentLoadBalancersNotServing", reason="AddressUnavailable"}"#, 1);
    prometheus.shows(r#"ALERTS{alertname="FairleadAgentRequestsFailing", kind="Service", reason="NoReadyPods"}"#, 1);

    let pid = lab::run(&["pid", "east", &format!("{}/{}", Controller::NAMESPACE, status::name(&leader))]).unwrap();
    eventually("its memory is as ps says", PATIENCE, || {
        let truth = 1024.0 * lab::exec("client", &["ps", "-o", "rss=", "-p", pid.trim()])?.trim().parse::<f64>()?;
        let shown =
            prometheus.query(&format!(r#"process_resident_memory_bytes{{pod="{}"}}"#, status::name(&leader)))?;
        ensure!(shown.iter().any(|shown| (shown / truth - 1.0).abs() < 0.2), "{shown:?} is not {truth}");
        Ok(())
    });
    audit::queries(&prometheus);
    audit::manual(agent);
}

/// When the certificate that east's agent keeps expires.
fn agent_expiry() -> f64 {
    let identity = Controller::agent(Cluster::East).objects("Secret").get("fairlead-agent-identity").unwrap();
    expiry(&status::secret_text(&identity, "tls.crt").unwrap())
}

/// When a certificate expires, as OpenSSL reads it.
fn expiry(pem: &str) -> f64 {
    let command = ["exec", "client", "--", "openssl", "x509", "-noout", "-enddate", "-dateopt", "iso_8601"];
    let line = lab::run_with_input(&command, pem).unwrap();
    line.trim().strip_prefix("notAfter=").unwrap().parse::<jiff::Timestamp>().unwrap().as_second() as f64
}
