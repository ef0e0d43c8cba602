//! The metrics and alerts of the hub and of its Envoys.

use anyhow::ensure;
use fairlead_e2e::model::Pod;
use fairlead_e2e::{
    Cluster, Connection, Controller, Echo, Enrolment, Family, Namespace, PATIENCE, Probe, ScratchTenant, Service, Web,
    eventually, model, port, status,
};
use fairlead_proto::Listener;
use serde_json::json;

use super::prometheus::Prometheus;
use super::{agent_expiry, audit, expiry};
use crate::gateways::manifests::{await_answers, gateway, listener, on, route};
use crate::tenants::stage::{Stage, probe, unwired};

/// A Service with three open connections, and an HTTPRoute, in the tenant `west`.
struct Traffic {
    _held: [Connection; 3],
    service: Probe,
    web: Web,
    namespace: Namespace,
}

impl Traffic {
    /// Creates the objects, and does not wait for them.
    fn declare(label: &str) -> Namespace {
        let namespace = Namespace::new(Cluster::West, label);
        namespace
            .apply(Service::load_balancer("web").tcp(80, port::HTTP).tcp(81, port::IDENTITY).udp(81, port::IDENTITY));
        namespace.apply(gateway("edge", &[listener("HTTP", 80)]));
        namespace.apply(on("edge", route("HTTPRoute", "shop", "web", 80)));
        namespace.apply(Echo::new("web"));
        namespace
    }

    fn start(namespace: Namespace) -> Self {
        let service = Probe::to(namespace.address("web", Family::V4), 81);
        let web = Probe::to(namespace.gateway_address("edge", Family::V4), 80).timeout(PATIENCE).web("shop.test");
        await_answers(&web, "/", "web");
        let _held = [(); 3].map(|()| eventually("the Service answers", PATIENCE, || service.hold()));
        Self { _held, service, web, namespace }
    }

    /// The selector of the series of one of the namespace's objects.
    fn origin(&self, kind: &str, name: &str) -> String {
        format!(r#"{{tenant="west", origin="{kind}/{}/{name}"}}"#, self.namespace.name())
    }

    /// Sends a datagram, and requests that get 4xx twice and 5xx once.
    fn send(&self) {
        for status in [418, 418, 502] {
            self.web.clone().header("x-echo-status", &status.to_string()).expect("/", status).unwrap();
        }
        eventually("the Service answers datagrams", PATIENCE, || self.service.udp());
    }

    /// Waits until Prometheus has the answers of this many calls of [`send`](Self::send).
    fn await_counted(&self, prometheus: &Prometheus, rounds: u32) {
        let (route, backend) = (self.origin("HTTPRoute", "shop"), self.origin("Backend", "web"));
        prometheus.shows(&format!("sum(envoy_vhost_route_upstream_rq_4xx{route})"), 2 * rounds);
        prometheus.shows(&format!("sum(envoy_cluster_upstream_rq_4xx{backend})"), 2 * rounds);
    }
}

/// A tenant with one load balancer that serves and is at its limit of connections, one that is over the limit of load
/// balancers, and one that is not stored. A second join with its token has been denied.
struct Troubled {
    _only_connection: Connection,
    stage: Stage,
    pod: Pod,
    limited: Probe,
    /// The name of the load balancer that is not stored.
    invalid: String,
}

impl Troubled {
    fn start(label: &str, block: u8) -> Self {
        let pod = Pod::start(label);
        let limits = json!({ "limits": { "loadBalancers": 1, "connections": 1 } });
        let tenant = ScratchTenant::with_pool(label, block, limits);
        let (token, stage) = (tenant.token(), Stage::serving(tenant));
        let limited = probe(stage.serve("served", &pod).1, 80);
        stage.agent.put(model::balancer("surplus", [pod.tcp(80)]));
        let invalid = stage.agent.put(unwired("invalid", &[80, 80]));
        let _only_connection = eventually("there is room for a connection", PATIENCE, || limited.hold());
        assert!(Enrolment::join(&token).is_err(), "the token has been used");
        Self { _only_connection, stage, pod, limited, invalid }
    }

    /// The label matchers for the tenant, and for its Proxy.
    fn matchers(&self) -> (String, String) {
        let tenant = &self.stage.tenant;
        (format!(r#"tenant="{}""#, tenant.name()), format!(r#"proxy="{}/default""#, tenant.namespace()))
    }

    fn exceed_limit(&self) {
        self.limited.hold().expect_err("the tenant is at its limit");
    }

    /// Waits until Prometheus has at least this many refused connections, and returns how many it has.
    fn await_refusals(&self, prometheus: &Prometheus, count: u32) -> u32 {
        let (of_tenant, of_proxy) = self.matchers();
        let refused = format!("envoy_cluster_gate_upstream_cx_overflow{{{of_tenant}, {of_proxy}}}");
        prometheus.shows(&format!("{refused} >= bool {count}"), 1);
        prometheus.query(&refused).unwrap().first().map_or(count, |shown| *shown as u32)
    }
}

#[test]
fn envoy_counts_requests_and_connections_by_their_origin() {
    let prometheus = Prometheus::start(Controller::HUB);
    let traffic = Traffic::start(Traffic::declare("observed-traffic"));
    traffic.send();
    traffic.await_counted(&prometheus, 1);
    prometheus.shows(&format!("sum(envoy_listener_downstream_cx_active{})", traffic.origin("Service", "web")), 3);
}

#[test]
fn the_hub_reports_its_leader_and_its_agents() {
    let prometheus = Prometheus::start(Controller::HUB);
    let leader = Controller::HUB.replicas().remove(0);
    for (query, truth) in [
        ("sum(fairlead_hub_leader)".to_owned(), 1.0),
        (format!(r#"fairlead_hub_leader{{pod="{}"}}"#, status::name(&leader)), 1.0),
        ("sum(fairlead_hub_connected_agents) == bool count(fairlead_hub_agent_queue_depth)".to_owned(), 1.0),
        (r#"fairlead_hub_certificate_expiry_timestamp_seconds{tenant="east"}"#.to_owned(), agent_expiry()),
    ] {
        prometheus.shows(&query, truth);
    }
}

#[test]
fn the_series_of_a_tenant_are_true_for_as_long_as_it_exists() {
    let prometheus = Prometheus::start(Controller::HUB);
    let troubled = Troubled::start("observed-series", 170);
    let (stage, (of_tenant, of_proxy)) = (&troubled.stage, troubled.matchers());
    let certificate = stage.tenant.secret("envoy-default", "tls.crt").unwrap();
    let authority = stage.tenant.secret("envoy-default", "ca.crt").unwrap();
    let of_pool = format!(r#"pool="{}", family="IPv4""#, stage.tenant.pool().name());
    for (query, truth) in [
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
        (r#"sum(fairlead_hub_denied_calls_total{call="join"}) > bool 0"#.to_owned(), 1.0),
    ] {
        prometheus.shows(&query, truth);
    }

    stage.agent.delete(&troubled.invalid);
    prometheus.shows(&format!("absent(fairlead_hub_refused_objects{{{of_tenant}}})"), 1);
    drop(troubled);
    let left = format!(r#"{{job="fairlead-hub", {of_tenant}}} or {{job="fairlead-hub", {of_proxy}}}"#);
    prometheus.shows(&format!("absent({left})"), 1);
}

#[test]
fn a_troubled_tenant_raises_its_alerts() {
    let prometheus = Prometheus::start(Controller::HUB);
    let troubled = Troubled::start("observed-alerts", 171);
    // A rate needs two samples that differ.
    troubled.exceed_limit();
    let before = troubled.await_refusals(&prometheus, 1);
    troubled.exceed_limit();
    troubled.await_refusals(&prometheus, before + 1);
    let (of_tenant, of_proxy) = troubled.matchers();
    for alert in
        ["TenantNotReady", "LoadBalancersNotServing", "ObjectsRefused", "TenantNearLimit", "ConnectionLimitReached"]
    {
        prometheus.shows(&format!(r#"ALERTS{{alertname="Fairlead{alert}", {of_tenant}}}"#), 1);
    }
    prometheus.shows(&format!(r#"ALERTS{{alertname="FairleadNodeWithoutEnvoy", {of_proxy}, pool_node="hub-2"}}"#), 1);
}

#[test]
fn top_counts_what_a_tenants_limit_has_refused() {
    let troubled = Troubled::start("observed-top", 172);
    troubled.exceed_limit();
    troubled.exceed_limit();
    let tenant = troubled.stage.tenant.name();
    eventually("top counts what the tenant's limit has refused", PATIENCE, || {
        let run = Cluster::Hub.fairlead(&["top", "--tenant", tenant, "--interval=500ms", "-ojson"]);
        let report = run.json()?;
        let errors =
            |rows: &str| status::items(&report[rows]).filter_map(|row| row["total"]["errors"].as_u64()).sum::<u64>();
        ensure!(errors("tenants") >= errors("loadBalancers") + 2, "{run}");
        ensure!(status::items(&report["loadBalancers"]).count() == 1, "{run}");
        Ok(())
    });
}

#[test]
fn the_dashboard_the_alerts_and_the_manual_name_the_metrics_that_exist() {
    let prometheus = Prometheus::start(Controller::HUB);
    let namespace = Traffic::declare("observed-queries");
    let (troubled, traffic) = (Troubled::start("observed-queries", 173), Traffic::start(namespace));
    // Twice, since a rate needs two samples, and Envoy makes some counters at their first use.
    for round in 1..=2 {
        traffic.send();
        troubled.exceed_limit();
        let edited = Listener { idle_timeout_seconds: 600 * round, ..troubled.pod.tcp(80) };
        troubled.stage.agent.put(model::balancer("served", [edited]));
        traffic.await_counted(&prometheus, round);
        troubled.await_refusals(&prometheus, round);
    }
    audit::queries(&prometheus);
    audit::manual(Controller::HUB);
}
