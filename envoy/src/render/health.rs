//! Active health checks. They are costly, so a cluster has one only where a failed connect cannot do the job.

use envoy_types::pb::envoy::config::cluster::v3::cluster::TransportSocketMatch;
use envoy_types::pb::envoy::config::core::v3::health_check::{HealthChecker, HttpHealthCheck, TcpHealthCheck};
use envoy_types::pb::envoy::config::core::v3::{HealthCheck, TransportSocket};
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::r#type::v3::Int64Range;
use envoy_types::pb::google::protobuf::{Struct, Value, value};

use super::pool::{Pool, Target};
use super::wire::{flag, milliseconds, number, seconds};

const DEFAULT_INTERVAL_SECONDS: u32 = 5;

/// What a cluster checks. Envoy allows it one check.
#[derive(Clone, Copy)]
pub enum Check<'a> {
    /// The NodePort itself, as the tenant asked. That also fails on a node whose local pods are gone.
    Requested(&'a fairlead_proto::HealthCheck),
    /// Whether a node holds a ready pod.
    LocalPods,
    /// Whether a node is alive, which UDP does not show.
    Node,
    /// Whether the NodePort accepts a connection. Traffic alone would take too long to leave a priority and return,
    /// and a failed connect does not show through [the listener of an export](super::export).
    Failover,
}

impl<'a> Check<'a> {
    /// The check that the cluster of `pool` has.
    pub fn of(pool: &Pool<'a>) -> Option<Self> {
        Self::wanted(pool).filter(|_| !pool.tenancy.endpoint_limits.unchecked)
    }

    /// The check that it would have if Envoy had room for it.
    pub fn wanted(pool: &Pool<'a>) -> Option<Self> {
        let targets = || pool.targets.iter();
        let local = |target: &Target| target.node_port.health_check_port != 0;
        if let Some(check) = pool.upstream.and_then(|upstream| upstream.health_check.as_ref()) {
            Some(Self::Requested(check))
        } else if (pool.fails_over() || pool.mixes_exports()) && !pool.udp && !targets().all(local) {
            Some(Self::Failover)
        } else if targets().any(local) {
            Some(Self::LocalPods)
        } else {
            (pool.udp && targets().any(|target| pool.health_port(target) != 0)).then_some(Self::Node)
        }
    }

    pub fn for_cluster(self, pool: &Pool) -> HealthCheck {
        let connect = HealthChecker::TcpHealthCheck(TcpHealthCheck::default());
        let (interval, checker) = match self {
            Self::Requested(check) => {
                let usual = if pool.fails_over() { 1 } else { DEFAULT_INTERVAL_SECONDS };
                let interval = if check.interval_seconds == 0 { usual } else { check.interval_seconds };
                (interval, if check.http_path.is_empty() { connect } else { get(&check.http_path) })
            }
            Self::LocalPods => (1, get("/healthz")),
            Self::Node => (if pool.fails_over() { 1 } else { 2 }, get("/healthz")),
            Self::Failover => (1, connect),
        };
        let requested = matches!(self, Self::Requested(_));
        HealthCheck {
            health_checker: Some(checker),
            interval: seconds(interval),
            // The first client of an idle cluster needs as fresh an answer as any other.
            no_traffic_interval: seconds(interval),
            // How soon a first failure is confirmed.
            unhealthy_edge_interval: milliseconds(250).filter(|_| pool.fails_over()),
            interval_jitter_percent: 10,
            timeout: seconds(if requested { 2 } else { 1 }),
            // This counts timeouts and failed connects. A bad status fails the host at once.
            unhealthy_threshold: number(2),
            healthy_threshold: number(1),
            // A kept connection to a NodePort would ask the same pod for ever.
            reuse_connection: flag(matches!(self, Self::LocalPods | Self::Node)),
            transport_socket_match_criteria: Some(criteria()),
            ..Default::default()
        }
    }

    /// Where the endpoints of `target` are checked, if not at their own port.
    pub fn for_endpoint(self, pool: &Pool, target: &Target) -> Option<HealthCheckConfig> {
        let port_value = match (self, target.node_port.health_check_port) {
            (Self::Requested(_) | Self::Failover, _) => return None,
            (_, 0) if pool.udp => pool.health_port(target),
            (_, port) => port,
        };
        Some(HealthCheckConfig { port_value, disable_active_health_check: port_value == 0, ..Default::default() })
    }
}

/// Gives checks, and only them, a connection with no PROXY header.
pub fn transport(socket: TransportSocket) -> TransportSocketMatch {
    TransportSocketMatch { name: "check".into(), r#match: Some(criteria()), transport_socket: Some(socket) }
}

fn criteria() -> Struct {
    Struct { fields: [("check".to_owned(), Value { kind: Some(value::Kind::BoolValue(true)) })].into() }
}

fn get(path: &str) -> HealthChecker {
    HealthChecker::HttpHealthCheck(HttpHealthCheck {
        // The default is the cluster's name, whose slashes make servers answer 400.
        host: "fairlead-health-check".into(),
        path: path.into(),
        expected_statuses: vec![Int64Range { start: 200, end: 400 }],
        ..Default::default()
    })
}
