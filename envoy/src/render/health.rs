//! Active health checks. They are costly, so a cluster has one only where a failed connect cannot do the job.

use envoy_types::pb::envoy::config::cluster::v3::cluster::TransportSocketMatch;
use envoy_types::pb::envoy::config::core::v3::HealthCheck;
use envoy_types::pb::envoy::config::core::v3::health_check::{HealthChecker, HttpHealthCheck, TcpHealthCheck};
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::r#type::v3::Int64Range;
use envoy_types::pb::google::protobuf::{Struct, Value, value};
use fairlead_proto::{Backend, NodePort};

use super::wire::{flag, number, seconds};
use super::{Plan, socket};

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
}

impl<'a> Check<'a> {
    pub fn of(plan: &Plan<'a>) -> Option<Self> {
        let mut targets = plan.listener.backends.iter().filter_map(Backend::node_port);
        if let Some(check) = plan.listener.upstream.as_ref().and_then(|upstream| upstream.health_check.as_ref()) {
            Some(Self::Requested(check))
        } else if targets.any(|target| target.health_check_port != 0) {
            Some(Self::LocalPods)
        } else {
            (plan.is_udp() && plan.balancer.nodes.health_port() != 0).then_some(Self::Node)
        }
    }

    pub fn for_cluster(self) -> HealthCheck {
        let (interval, checker) = match self {
            Self::Requested(check) => {
                let interval =
                    if check.interval_seconds == 0 { DEFAULT_INTERVAL_SECONDS } else { check.interval_seconds };
                let connect = HealthChecker::TcpHealthCheck(TcpHealthCheck::default());
                (interval, if check.http_path.is_empty() { connect } else { get(&check.http_path) })
            }
            Self::LocalPods => (1, get("/healthz")),
            Self::Node => (2, get("/healthz")),
        };
        let requested = matches!(self, Self::Requested(_));
        HealthCheck {
            health_checker: Some(checker),
            interval: seconds(interval),
            // The first client of an idle cluster needs as fresh an answer as any other.
            no_traffic_interval: seconds(interval),
            interval_jitter_percent: 10,
            timeout: seconds(if requested { 2 } else { 1 }),
            // This counts timeouts and failed connects. A bad status fails the host at once.
            unhealthy_threshold: number(2),
            healthy_threshold: number(1),
            // A kept connection to a NodePort would ask the same pod for ever.
            reuse_connection: flag(!requested),
            transport_socket_match_criteria: Some(criteria()),
            ..Default::default()
        }
    }

    /// Where the endpoints of `target` are checked, if not at their own port.
    pub fn for_endpoint(self, plan: &Plan, target: &NodePort) -> Option<HealthCheckConfig> {
        let port_value = match (self, target.health_check_port) {
            (Self::Requested(_), _) => return None,
            (_, 0) if plan.is_udp() => plan.balancer.nodes.health_port(),
            (_, port) => port,
        };
        Some(HealthCheckConfig { port_value, disable_active_health_check: port_value == 0, ..Default::default() })
    }
}

/// Gives checks, and only them, a connection with no PROXY header.
pub fn plain_transport() -> TransportSocketMatch {
    TransportSocketMatch { name: "check".into(), r#match: Some(criteria()), transport_socket: Some(socket::plain()) }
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
