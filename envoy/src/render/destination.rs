//! A destination: one cluster for all of a tenant's routes that name it.
//!
//! Its settings are part of its name. So a change makes a new cluster, which is warm before any route moves to it.

use envoy_types::pb::envoy::config::cluster::v3::circuit_breakers::Thresholds;
use envoy_types::pb::envoy::config::cluster::v3::circuit_breakers::thresholds::RetryBudget;
use envoy_types::pb::envoy::config::cluster::v3::{CircuitBreakers, Cluster, OutlierDetection};
use envoy_types::pb::envoy::config::core::v3 as core;
use envoy_types::pb::envoy::config::core::v3::health_check::HealthChecker;
use envoy_types::pb::envoy::config::route::v3::route_action::HashPolicy;
use envoy_types::pb::envoy::config::route::v3::route_action::hash_policy::{
    ConnectionProperties, Header, PolicySpecifier,
};
use envoy_types::pb::envoy::extensions::upstreams::http::v3::HttpProtocolOptions;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::explicit_http_config::ProtocolConfig;
use envoy_types::pb::envoy::extensions::upstreams::http::v3::http_protocol_options::{
    ExplicitHttpConfig, UpstreamProtocolOptions,
};
use envoy_types::pb::envoy::r#type::v3::{CodecClientType, Percent};
use fairlead_proto::destination::HttpVersion;
use fairlead_proto::upstream::Algorithm;
use prost::Name as _;

use super::input::ClusterInput;
use super::wire::{any, number, seconds};
use super::{cluster, http1, policies, socket, tls, tunnel};
use crate::resolved::{Destination, Tenant};
use crate::resource::{Kind, Name};
use crate::{Resource, stats};

const DEFAULT_RETRY_PERCENT: u32 = 20;

/// Retries that are allowed whatever the budget. While a new NodePort refuses connections, every request needs one.
const RETRY_FLOOR: u32 = 100;

/// A request's retry avoids the nodes that failed it, so ejection can wait. It also counts timeouts and resets, which
/// one slow request can cause.
const FAILURES_TO_EJECT: u32 = 3;

const IDLE_SECONDS: u32 = 60;

pub(super) fn cluster_name(tenant: &str, id: &str) -> String {
    format!("{tenant}/{id}")
}

/// The resources of a destination.
pub fn render_destination(tenant: &Tenant, destination: &Destination) -> Vec<Resource> {
    let name = Name::from(cluster_name(tenant.name, &destination.id));
    if let Some(resources) = policies::resources(&name, destination) {
        return resources;
    }
    let alt_stat_name = stats::destination_prefix(tenant.name, &destination.name);
    let Destination { is_persistent, passes_connections, takes_requests, .. } = *destination;
    let (backends, rsa, destination) = (&destination.backends, destination.needs_rsa_key_exchange, destination.spec);
    let http2 = destination.http_version() == HttpVersion::Http2;
    let (transport, needs) = match destination.tls.as_ref().map(|wanted| tls::to_backend(tenant, wanted, http2, rsa)) {
        None => (None, Vec::new()),
        Some(Some(tls)) => (Some(tls.socket), tls.needs),
        // It must not watch endpoints, or it would send to them without TLS while its successor warms.
        Some(None) => {
            let empty = Cluster { name: name.to_string(), alt_stat_name, ..Default::default() };
            return vec![Resource::new(Kind::Cluster, &name, &empty)];
        }
    };
    let upstream = destination.upstream.as_ref();
    let input = ClusterInput {
        is_persistent,
        passes_connections,
        takes_requests,
        ..ClusterInput::new(*tenant, name.clone(), backends, upstream)
    };
    let mut cluster = Cluster {
        alt_stat_name,
        typed_extension_protocol_options: [(HttpProtocolOptions::full_name(), any(&protocol(destination, &input)))]
            .into(),
        circuit_breakers: Some(limits(destination)),
        outlier_detection: Some(OutlierDetection {
            consecutive_local_origin_failure: number(FAILURES_TO_EJECT),
            // A status comes from a pod, and says nothing about the node.
            enforcing_consecutive_5xx: number(0),
            ..cluster::ejection()
        }),
        ..cluster::cluster(&input, transport)
    };
    if let Some(HealthChecker::HttpHealthCheck(check)) =
        cluster.health_checks.first_mut().and_then(|check| check.health_checker.as_mut())
        && http2
        && !input.has_pods()
        && upstream.is_some_and(|upstream| upstream.health_check.is_some())
    {
        check.set_codec_client_type(CodecClientType::Http2);
    }
    cluster::of_destination(input, cluster, needs, destination.max_concurrent_requests)
}

fn protocol(destination: &fairlead_proto::Destination, input: &ClusterInput) -> HttpProtocolOptions {
    let protocol_config = Some(match destination.http_version() {
        HttpVersion::Http1 => ProtocolConfig::HttpProtocolOptions(http1::to_backends()),
        HttpVersion::Http2 => ProtocolConfig::Http2ProtocolOptions(socket::http2()),
    });
    let header = |name: &str| PolicySpecifier::Header(Header { header_name: name.into(), regex_rewrite: None });
    let hashed = match destination.hash_header.as_str() {
        "" => PolicySpecifier::ConnectionProperties(ConnectionProperties { source_ip: true }),
        "host" => header(":authority"),
        name => header(name),
    };
    let hash = HashPolicy { policy_specifier: Some(hashed), terminal: false };
    HttpProtocolOptions {
        upstream_protocol_options: Some(UpstreamProtocolOptions::ExplicitHttpConfig(ExplicitHttpConfig {
            protocol_config,
        })),
        common_http_protocol_options: Some(core::HttpProtocolOptions {
            idle_timeout: seconds(IDLE_SECONDS),
            max_connection_duration: seconds(tunnel::POOLED_SECONDS).filter(|_| input.has_pods()),
            max_headers_count: number(socket::HEADERS),
            max_response_headers_kb: number(socket::HEADERS_KIB),
            ..Default::default()
        }),
        hash_policy: (input.algorithm == Algorithm::SourceHash).then_some(hash).into_iter().collect(),
        ..Default::default()
    }
}

fn limits(destination: &fairlead_proto::Destination) -> CircuitBreakers {
    let mut thresholds: Thresholds = cluster::unlimited();
    if destination.max_concurrent_requests > 0 {
        thresholds.max_requests = number(destination.max_concurrent_requests);
        thresholds.max_pending_requests = thresholds.max_requests;
    }
    let percent = destination.retry_budget.map_or(DEFAULT_RETRY_PERCENT, |budget| budget.percent);
    thresholds.retry_budget = Some(RetryBudget {
        budget_percent: Some(Percent { value: percent.into() }),
        min_retry_concurrency: number(if percent == 0 { 0 } else { RETRY_FLOOR }),
        ..Default::default()
    });
    CircuitBreakers { thresholds: vec![thresholds], ..Default::default() }
}
