//! Active health checks. They are costly, so a cluster has one only where a failed connect cannot do the job.

use envoy_types::pb::envoy::config::cluster::v3::cluster::TransportSocketMatch;
use envoy_types::pb::envoy::config::core::v3::health_check::{HealthChecker, HttpHealthCheck, TcpHealthCheck};
use envoy_types::pb::envoy::config::core::v3::{HealthCheck, TransportSocket};
use envoy_types::pb::envoy::config::endpoint::v3::endpoint::HealthCheckConfig;
use envoy_types::pb::envoy::r#type::v3::Int64Range;
use envoy_types::pb::google::protobuf::{Struct, value};
use fairlead_proto::tunnel::{Mode, headers};

use super::input::ClusterInput;
use super::routes::headers::set;
use super::wire::{flag, milliseconds, number, one_field, seconds};
use crate::resolved::Endpoints;

const DEFAULT_INTERVAL_SECONDS: u32 = 5;

/// What a cluster checks. Envoy allows it one check.
#[derive(Clone, Copy)]
pub enum Check<'a> {
    /// The endpoint itself, as the tenant asked. That also fails where nothing is ready behind it.
    Requested(&'a fairlead_proto::HealthCheck),
    /// Whether something is ready behind the endpoint, on its readiness port.
    Readiness,
    /// Whether the endpoint's machine is alive, which UDP does not show.
    Liveness,
    /// Whether the endpoint accepts a connection. Traffic alone would take too long to leave a priority and return,
    /// and a failed connect does not show through [the listener of an isolated backend](super::isolated).
    Failover,
    /// Whether the relay reaches a pod, in place of one of the above, with the tenant's own check if it has one. This is
    /// a request over HTTP, so nodes in the same cluster are checked only where they answer one.
    Pods(Option<&'a fairlead_proto::HealthCheck>),
}

impl<'a> Check<'a> {
    /// The check that the cluster of `input` has.
    pub fn of(input: &ClusterInput<'a>) -> Option<Self> {
        Self::wanted(input).filter(|_| input.tenant.health_checks)
    }

    /// The check that the cluster of `input` would have if Envoy had room for it.
    pub fn wanted(input: &ClusterInput<'a>) -> Option<Self> {
        let all = || input.available().map(|(_, endpoints)| endpoints);
        let has_readiness = |endpoints: &Endpoints| endpoints.readiness_port.is_some();
        let mixes = input.mixes_clusters();
        let requested = input.upstream.and_then(|upstream| upstream.health_check.as_ref());
        let starts_with_pods =
            input.leading().min_by_key(|backend| backend.priority).is_some_and(|it| it.pods().is_some());
        // A check of pods would not notice a mirror's NodePort that refuses.
        let shares_by_health = mixes && input.passes_connections && all().all(has_readiness);
        if starts_with_pods && (requested.is_some() || input.fails_over() || shares_by_health) {
            Some(Self::Pods(requested))
        } else if let Some(check) = requested {
            Some(Self::Requested(check))
        } else if (input.fails_over() || mixes) && !input.udp && !all().all(has_readiness) {
            Some(Self::Failover)
        } else if all().any(has_readiness) {
            Some(Self::Readiness)
        } else {
            (input.udp && all().any(|endpoints| endpoints.liveness_port.is_some())).then_some(Self::Liveness)
        }
    }

    pub fn for_cluster(self, input: &ClusterInput) -> HealthCheck {
        let connect = HealthChecker::TcpHealthCheck(TcpHealthCheck::default());
        let usual = if input.fails_over() { 1 } else { DEFAULT_INTERVAL_SECONDS };
        let interval =
            |check: &fairlead_proto::HealthCheck| Some(check.interval_seconds).filter(|it| *it > 0).unwrap_or(usual);
        let (interval, checker) = match self {
            Self::Requested(check) => {
                (interval(check), if check.http_path.is_empty() { connect } else { get(&check.http_path) })
            }
            Self::Pods(None) => (1, of_pods(if input.udp { Mode::CheckUdp } else { Mode::CheckTcp }, "/healthz")),
            Self::Pods(Some(check)) if check.http_path.is_empty() => {
                (interval(check), of_pods(Mode::CheckTcp, "/healthz"))
            }
            Self::Pods(Some(check)) => (interval(check), of_pods(Mode::CheckHttp, &check.http_path)),
            Self::Readiness => (1, get("/healthz")),
            Self::Liveness => (if input.fails_over() { 1 } else { 2 }, get("/healthz")),
            Self::Failover => (1, connect),
        };
        let is_slow = matches!(self, Self::Requested(_) | Self::Pods(_));
        HealthCheck {
            health_checker: Some(checker),
            interval: seconds(interval),
            // The first client of an idle cluster needs as fresh an answer as any other.
            no_traffic_interval: seconds(interval),
            // How soon a first failure is confirmed.
            unhealthy_edge_interval: milliseconds(250).filter(|_| input.fails_over()),
            // A new Envoy's first check of a pod comes before the listener that the check goes to.
            unhealthy_interval: seconds(1).filter(|_| matches!(self, Self::Pods(_))),
            interval_jitter_percent: 10,
            timeout: seconds(if is_slow { 2 } else { 1 }),
            // This counts timeouts and failed connects. A bad status fails the host at once.
            unhealthy_threshold: number(2),
            healthy_threshold: number(1),
            // A kept connection to the endpoint would ask the same pod for ever.
            reuse_connection: flag(matches!(self, Self::Readiness | Self::Liveness)),
            transport_socket_match_criteria: Some(criteria()),
            ..Default::default()
        }
    }

    /// Where `endpoints` are checked, if not at their own port.
    pub fn for_endpoint(self, input: &ClusterInput, endpoints: &Endpoints) -> Option<HealthCheckConfig> {
        let port_value = match (self, endpoints.readiness_port) {
            (Self::Requested(_) | Self::Failover, _) => return None,
            (Self::Pods(Some(check)), _) if !check.http_path.is_empty() => return None,
            (Self::Pods(_), None) => endpoints.liveness_port.unwrap_or(0),
            (_, None) => endpoints.liveness_port.filter(|_| input.udp).unwrap_or(0),
            (_, Some(port)) => port,
        };
        Some(HealthCheckConfig { port_value, disable_active_health_check: port_value == 0, ..Default::default() })
    }
}

/// Gives checks, and only them, a connection with no PROXY header.
pub fn transport(socket: TransportSocket) -> TransportSocketMatch {
    TransportSocketMatch { name: "check".into(), r#match: Some(criteria()), transport_socket: Some(socket) }
}

fn criteria() -> Struct {
    one_field("check", value::Kind::BoolValue(true))
}

fn get(path: &str) -> HealthChecker {
    HealthChecker::HttpHealthCheck(request(path))
}

fn of_pods(mode: Mode, path: &str) -> HealthChecker {
    let request_headers_to_add = vec![set(headers::MODE, mode.as_str().into())];
    HealthChecker::HttpHealthCheck(HttpHealthCheck { request_headers_to_add, ..request(path) })
}

fn request(path: &str) -> HttpHealthCheck {
    HttpHealthCheck {
        // The default is the cluster's name, whose slashes make servers answer 400.
        host: "fairlead-health-check".into(),
        path: path.into(),
        expected_statuses: vec![Int64Range { start: 200, end: 400 }],
        ..Default::default()
    }
}
