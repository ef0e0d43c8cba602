//! How a pool's nodes or pods are chosen, judged and spoken to. It never depends on which ones they are.

use envoy_types::pb::envoy::config::cluster::v3::circuit_breakers::Thresholds;
use envoy_types::pb::envoy::config::cluster::v3::cluster::{
    ClusterDiscoveryType, CommonLbConfig, DiscoveryType, EdsClusterConfig, LbConfig, LbPolicy, MaglevLbConfig,
};
use envoy_types::pb::envoy::config::cluster::v3::{
    CircuitBreakers, Cluster, OutlierDetection, UpstreamConnectionOptions,
};
use envoy_types::pb::envoy::config::core::v3::proxy_protocol_config::Version;
use envoy_types::pb::envoy::config::core::v3::{ProxyProtocolConfig, TransportSocket};
use envoy_types::pb::envoy::r#type::v3::Percent;
use envoy_types::pb::google::protobuf::UInt64Value;
use fairlead_bootstrap::BUFFER_BYTES;
use fairlead_proto::upstream::{Algorithm, ProxyProtocol};

use super::health::Check;
use super::input::ClusterInput;
use super::wire::{flag, from_hub, number, seconds};
use super::{ListenerContext, endpoints, health, isolated, socket, split, tunnel};
use crate::demand::{Limited, Traffic};
use crate::resource::{Kind, Need};
use crate::{Resource, StatsName};

/// A prime. A quarter of Envoy's default, and still over a hundred slots for each of a hundred nodes.
const MAGLEV_SLOTS: u64 = 16_381;

/// Each session takes one of a pod's 28,000 ephemeral ports, and one listener must not take them all.
pub const UDP_SESSIONS: u32 = 14_000;

/// The requests that may wait for a connection to a destination that has all that it may. Further ones get 503.
const WAITING_REQUESTS: u32 = 4_096;

/// The cluster of a listener's own backends.
pub fn of_listener(context: &ListenerContext, input: &ClusterInput) -> Cluster {
    let own_limit =
        Some(context.listener.connection_limit).filter(|limit| *limit > 0).or(input.udp.then_some(UDP_SESSIONS));
    let tenant_limit = input.tenant.connection_limit.filter(|_| input.udp);
    let limit = own_limit.into_iter().chain(tenant_limit).min();
    // As a stream, a session would count twice among the connections, and those in memory would count too. One from the
    // relay is a connection.
    let counts_requests = input.has_streams() && !input.has_relayed_sessions;
    let as_requests = || {
        let thresholds = Thresholds { max_requests: number(limit.unwrap_or(u32::MAX)), ..unlimited() };
        CircuitBreakers { thresholds: vec![thresholds], ..Default::default() }
    };
    Cluster {
        alt_stat_name: context.stat_prefix.clone(),
        circuit_breakers: Some(if counts_requests { as_requests() } else { circuit_breakers(limit) }),
        lb_subset_config: split::subsets(input),
        ..cluster(input, None)
    }
}

/// The resources of a destination with this `cluster`, which `needs` some Secrets. `requests` is its own limit on
/// concurrent requests, or zero.
pub fn of_destination(input: ClusterInput, mut cluster: Cluster, mut needs: Vec<Need>, requests: u32) -> Vec<Resource> {
    for thresholds in cluster.circuit_breakers.iter_mut().flat_map(|breakers| &mut breakers.thresholds) {
        thresholds.max_pending_requests = number(if requests == 0 { WAITING_REQUESTS } else { requests });
        // The budget's runtime key gives the real limit. Once that key has gone with the cluster, the requests that still
        // wait there must not each get a connection.
        thresholds.max_connections = number(1);
    }
    needs.push((Kind::Endpoints, input.endpoints_name()));
    let counted = StatsName::named(&cluster.alt_stat_name);
    let cluster = Resource::encoded(Kind::Cluster, &input.name, tunnel::failures::labelled(&input, &cluster), needs);
    let isolated = input.has_pods() || input.leading().any(|backend| isolated::name(&input, backend).is_some());
    let endpoints = endpoints::of_destination(&input, |endpoints| {
        let traffic = Traffic::Destination { endpoints, isolated, cluster: cluster.version() };
        Limited { traffic, stated: requests, counted }
    });
    [cluster, endpoints].into_iter().chain(isolated::resources(&input)).chain(tunnel::resources(&input)).collect()
}

/// The cluster of `input`. `tls` is how to open TLS to the backends.
pub fn cluster(input: &ClusterInput, tls: Option<TransportSocket>) -> Cluster {
    let by_pods = input.available().any(|(_, endpoints)| endpoints.readiness_port.is_some());
    let (policy, lb_config) = match input.algorithm {
        // Envoy's random choice ignores weights.
        Algorithm::Random if by_pods || input.leading().count() > 1 => (LbPolicy::RoundRobin, None),
        // Least connections would divide each weight by a count of connections, and so even out the backends.
        Algorithm::LeastConnections if input.divides() => (LbPolicy::RoundRobin, None),
        Algorithm::RoundRobin => (LbPolicy::RoundRobin, None),
        Algorithm::LeastConnections => (LbPolicy::LeastRequest, None),
        Algorithm::Random => (LbPolicy::Random, None),
        Algorithm::SourceHash => {
            let table = MaglevLbConfig { table_size: Some(UInt64Value { value: MAGLEV_SLOTS }) };
            (LbPolicy::Maglev, Some(LbConfig::MaglevLbConfig(table)))
        }
    };
    let service_name = Some(input.endpoints_name()).filter(|name| *name != input.name).unwrap_or_default().to_string();
    let cluster = Cluster {
        name: input.name.to_string(),
        cluster_discovery_type: Some(ClusterDiscoveryType::Type(DiscoveryType::Eds.into())),
        eds_cluster_config: Some(EdsClusterConfig { eds_config: from_hub(), service_name }),
        lb_policy: policy.into(),
        lb_config,
        common_lb_config: Some(CommonLbConfig {
            // The least that is not "never": health is ignored only when no node has it.
            healthy_panic_threshold: Some(Percent { value: 1.0 }),
            // Workers must hear of an ejection before the retry, not up to a second later.
            update_merge_window: seconds(0),
            ..Default::default()
        }),
        health_checks: Check::of(input).map(|check| check.for_cluster(input)).into_iter().collect(),
        ignore_health_on_host_removal: true,
        connect_timeout: seconds(1),
        ..Default::default()
    };
    match input.udp {
        true if input.has_streams() => tunnel::datagrams::for_cluster(cluster),
        true => cluster,
        false => for_tcp(input, tls, cluster),
    }
}

/// Limits connections to `limit`.
pub fn circuit_breakers(limit: Option<u32>) -> CircuitBreakers {
    let thresholds = Thresholds { max_connections: number(limit.unwrap_or(u32::MAX)), ..unlimited() };
    CircuitBreakers { thresholds: vec![thresholds], ..Default::default() }
}

/// Lifts Envoy's limits, which would bind at 1,024 and at 3.
pub fn unlimited() -> Thresholds {
    Thresholds {
        max_connections: number(u32::MAX),
        max_pending_requests: number(u32::MAX),
        max_requests: number(u32::MAX),
        max_retries: number(u32::MAX),
        track_remaining: true,
        ..Default::default()
    }
}

fn for_tcp(input: &ClusterInput, tls: Option<TransportSocket>, cluster: Cluster) -> Cluster {
    let version = input.upstream.and_then(|upstream| match upstream.proxy_protocol() {
        ProxyProtocol::Off => None,
        ProxyProtocol::V1 => Some(Version::V1),
        ProxyProtocol::V2 => Some(Version::V2),
    });
    let header = version.map(|version| ProxyProtocolConfig { version: version.into(), ..Default::default() });
    let options = UpstreamConnectionOptions { tcp_keepalive: socket::keepalive(), ..Default::default() };
    // Only a request to the backend itself is made over its TLS.
    let asks_backend = matches!(Check::of(input), Some(Check::Requested(check)) if !check.http_path.is_empty());
    let for_checks = tls.clone().filter(|_| asks_backend).unwrap_or_else(socket::plain);
    let wrap = header.map(|header| move |inner| socket::with_proxy_header(header.clone(), inner));
    let transport_socket = match &wrap {
        Some(wrap) => Some(wrap(tls.clone().unwrap_or_else(socket::plain))),
        None => tls.clone(),
    };
    let has_socket = transport_socket.is_some() || input.has_pods();
    let cluster = Cluster {
        per_connection_buffer_limit_bytes: number(BUFFER_BYTES),
        upstream_connection_options: Some(options),
        outlier_detection: Some(ejection()),
        transport_socket_matches: has_socket.then(|| health::transport(for_checks)).into_iter().collect(),
        transport_socket,
        ..cluster
    };
    if input.has_pods() { tunnel::for_cluster(input, tls, wrap, cluster) } else { cluster }
}

/// A TCP retry does not avoid the node that just failed, and a hash picks it again. Ejecting it at its first failure
/// is what sends the retry elsewhere. Ejecting all is harmless, since then all are used.
pub fn ejection() -> OutlierDetection {
    OutlierDetection {
        split_external_local_origin_errors: true,
        consecutive_local_origin_failure: number(1),
        enforcing_local_origin_success_rate: number(0),
        enforcing_success_rate: number(0),
        max_ejection_percent: number(100),
        always_eject_one_host: flag(true),
        interval: seconds(2),
        base_ejection_time: seconds(5),
        max_ejection_time: seconds(30),
        ..Default::default()
    }
}
