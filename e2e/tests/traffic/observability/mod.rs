//! A real Prometheus scrapes the lab as the charts' PodMonitors say, while there is known traffic and known trouble.
//!
//! These tests own the routed block 170.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking, also in the functions that it calls")]

mod audit;
mod prometheus;

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Cluster, Controller, Echo, Enrolment, Family, Namespace, PATIENCE, Probe, ScratchTenant, Service, eventually, lab,
    model, plan, port, status,
};
use fairlead_proto::Listener;
use serde_json::json;

use self::prometheus::Prometheus;
use crate::gateways::manifests::{await_answers, gateway, listener, on, route};
use crate::tenants::stage::{Stage, probe, unwired};

#[test]
fn the_hub_and_the_envoys_tell_the_truth_and_every_query_has_its_metrics() {
    let prometheus = Prometheus::start(Controller::HUB);
    let namespace = Namespace::new(Cluster::West, "observed");
    namespace.apply(Service::load_balancer("web").tcp(80, port::HTTP).tcp(81, port::IDENTITY).udp(81, port::IDENTITY));
    namespace.apply(gateway("edge", &[listener("HTTP", 80)]));
    namespace.apply(on("edge", route("HTTPRoute", "shop", "web", 80)));
    namespace.apply(Echo::new("web"));

    // One load balancer that serves, one over the limit, and one that is not stored.
    let pod = Pod::start("observed");
    let limits = json!({ "limits": { "loadBalancers": 1, "connections": 1 } });
    let tenant = ScratchTenant::with_pool("observed", 170, limits);
    let (token, stage) = (tenant.token(), Stage::serving(tenant));
    let limited = probe(stage.serve("served", &pod).1, 80);
    stage.agent.put(model::balancer("surplus", [pod.tcp(80)]));
    let invalid = stage.agent.put(unwired("invalid", &[80, 80]));
    let _only = eventually("there is room for a connection", PATIENCE, || limited.hold());
    assert!(Enrolment::join(&token).is_err(), "the token has been used");

    let service = Probe::to(namespace.address("web", Family::V4), 81);
    let web = Probe::to(namespace.gateway_address("edge", Family::V4), 80).timeout(PATIENCE).web("shop.test");
    await_answers(&web, "/", "web");
    let _held = [(); 3].map(|()| eventually("the Service answers", PATIENCE, || service.hold()));
    let origin = |kind: &str, name: &str| format!(r#"{{tenant="west", origin="{kind}/{}/{name}"}}"#, namespace.name());
    let (tenant, proxy) = (stage.tenant.name().to_owned(), format!("{}/default", stage.tenant.namespace()));

    // Twice, since a rate needs two samples, and Envoy makes some counters at their first use.
    for round in 1..=2 {
        for status in [418, 418, 502] {
            web.clone().header("x-echo-status", &status.to_string()).expect("/", status).unwrap();
        }
        eventually("the Service answers datagrams", PATIENCE, || service.udp());
        limited.hold().expect_err("the tenant is at its limit");
        stage.agent.put(model::balancer("served", [Listener { idle_timeout_seconds: 600 * round, ..pod.tcp(80) }]));
        prometheus.shows(&format!("sum(envoy_vhost_route_upstream_rq_4xx{})", origin("HTTPRoute", "shop")), 2 * round);
        prometheus.shows(&format!("sum(envoy_cluster_upstream_rq_4xx{})", origin("Backend", "web")), 2 * round);
        let refused = format!(r#"envoy_cluster_gate_upstream_cx_overflow{{tenant="{tenant}", proxy="{proxy}"}}"#);
        prometheus.shows(&format!("{refused} >= bool {round}"), 1);
    }
    eventually("top counts what the tenant's limit has refused", PATIENCE, || {
        let run = Cluster::Hub.fairlead(&["top", "--tenant", &tenant, "--interval=500ms", "-ojson"]);
        let report = run.json()?;
        let errors =
            |rows: &str| status::items(&report[rows]).filter_map(|row| row["total"]["errors"].as_u64()).sum::<u64>();
        ensure!(errors("tenants") >= errors("loadBalancers") + 2, "{run}");
        ensure!(status::items(&report["loadBalancers"]).count() == 1, "{run}");
        Ok(())
    });
    prometheus.shows(&format!("sum(envoy_listener_downstream_cx_active{})", origin("Service", "web")), 3);

    let leader = Controller::HUB.replicas().remove(0);
    let certificate = stage.tenant.secret("envoy-default", "tls.crt").unwrap();
    let authority = stage.tenant.secret("envoy-default", "ca.crt").unwrap();
    let (of_tenant, of_proxy) = (format!(r#"tenant="{tenant}""#), format!(r#"proxy="{proxy}""#));
    let of_pool = format!(r#"pool="{}", family="IPv4""#, stage.tenant.pool().name());
    for (query, truth) in [
        ("sum(fairlead_hub_leader)".to_owned(), 1.0),
        (format!(r#"fairlead_hub_leader{{pod="{}"}}"#, status::name(&leader)), 1.0),
        (format!("fairlead_hub_tenant_connected{{{of_tenant}}}"), 1.0),
        (format!(r#"fairlead_hub_tenant_ready{{{of_tenant}, reason="OverLimit"}}"#), 0.0),
        (format!(r#"fairlead_hub_objects{{{of_tenant}, kind="LoadBalancer"}}"#), 2.0),
        (format!(r#"fairlead_hub_unserved_objects{{{of_tenant}, reason="OverLimit"}}"#), 1.0),
        (format!(r#"fairlead_hub_refused_objects{{{of_tenant}, kind="LoadBalancer", reason="Invalid"}}"#), 1.0),
        (format!(r#"fairlead_hub_tenant_usage{{{of_tenant}, resource="nodes"}}"#), 1.0),
        (format!(r#"fairlead_hub_pool_addresses{{{of_pool}, state="used"}}"#), 1.0),
        (format!(r#"fairlead_hub_pool_addresses{{{of_pool}, state="free"}}"#), 253.0),
        (format!(r#"fairlead_hub_proxy_listener_ports{{{of_proxy}, state="used"}}"#), 1.0),
        (format!("fairlead_hub_proxy_ready_pods{{{of_proxy}}}"), 1.0),
        (format!("sum(fairlead_hub_connected_envoys{{{of_proxy}}})"), 1.0),
        (format!("sum(fairlead_hub_envoy_sync_lag_seconds{{{of_proxy}}})"), 0.0),
        (format!("fairlead_hub_certificate_expiry_timestamp_seconds{{{of_proxy}}}"), expiry(&certificate)),
        (r#"min(fairlead_hub_certificate_expiry_timestamp_seconds{holder="ca"})"#.to_owned(), expiry(&authority)),
        ("sum(fairlead_hub_connected_agents) == bool count(fairlead_hub_agent_queue_depth)".to_owned(), 1.0),
        (r#"fairlead_hub_certificate_expiry_timestamp_seconds{tenant="east"}"#.to_owned(), agent_expiry()),
        (r#"sum(fairlead_hub_denied_calls_total{call="join"}) > bool 0"#.to_owned(), 1.0),
    ] {
        prometheus.shows(&query, truth);
    }
    for alert in
        ["TenantNotReady", "LoadBalancersNotServing", "ObjectsRefused", "TenantNearLimit", "ConnectionLimitReached"]
    {
        prometheus.shows(&format!(r#"ALERTS{{alertname="Fairlead{alert}", {of_tenant}}}"#), 1);
    }
    prometheus.shows(&format!(r#"ALERTS{{alertname="FairleadNodeWithoutEnvoy", {of_proxy}, pool_node="hub-2"}}"#), 1);
    audit::queries(&prometheus);
    audit::manual(Controller::HUB);

    stage.agent.delete(&invalid);
    prometheus.shows(&format!("absent(fairlead_hub_refused_objects{{{of_tenant}}})"), 1);
    drop(stage);
    let left = format!(r#"{{job="fairlead-hub", {of_tenant}}} or {{job="fairlead-hub", {of_proxy}}}"#);
    prometheus.shows(&format!("absent({left})"), 1);
}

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

    // Other tests add to the same figures, so each is only shown to grow.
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
