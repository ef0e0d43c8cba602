//! Envoy's counts of connects, which show whether it reaches a backend.

use crate::StatsName;

/// Where an Envoy's [probe port](fairlead_bootstrap::PROBE_PORT) has the lines that [`Counts::read`] takes.
pub const COUNTS_PATH: &str = "/stats/prometheus";

/// One Envoy's counts for one cluster. `connects` and `failures` only rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The connects that the Envoy has begun.
    pub connects: u64,
    /// The connects that have failed, in TCP or in TLS.
    pub failures: u64,
    /// The cluster's nodes that are neither ejected nor unhealthy.
    pub healthy: u64,
    /// All nodes of the cluster.
    pub nodes: u64,
    /// The connections, sessions and requests that a limit has refused, at the cluster or its listener. It only rises.
    pub refusals: u64,
    /// The requests that wait for a connection to their backend at present.
    pub waiting: u64,
}

impl Counts {
    /// Whether a limit has been reached, or may be at present.
    pub fn meets_limit(&self) -> bool {
        self.refusals > 0 || self.waiting > 0
    }

    /// The cluster that a line of statistics is about, and the counts in that line.
    pub fn read(line: &str) -> Option<(StatsName, Self)> {
        let (metric, rest) = line.strip_prefix("envoy_")?.split_once('{')?;
        let field: fn(&mut Self) -> &mut u64 = match metric {
            "cluster_upstream_cx_total" => |counts| &mut counts.connects,
            "cluster_upstream_cx_connect_fail" | "tunnel_connect_fail" => |counts| &mut counts.failures,
            "cluster_membership_healthy" => |counts| &mut counts.healthy,
            "cluster_membership_total" => |counts| &mut counts.nodes,
            "cluster_upstream_rq_pending_active" => |counts| &mut counts.waiting,
            // A request waits for a free connection to its backend, so that is no refusal.
            "cluster_upstream_cx_overflow" if rest.contains("origin=\"Backend/") => return None,
            "cluster_upstream_cx_overflow"
            | "cluster_gate_upstream_cx_overflow"
            | "cluster_upstream_rq_active_overflow"
            | "cluster_upstream_rq_pending_overflow"
            | "listener_downstream_cx_overflow"
            | "listener_downstream_global_cx_overflow"
            | "listener_downstream_cx_overload_reject" => |counts| &mut counts.refusals,
            _ => return None,
        };
        let (labels, value) = rest.rsplit_once('}')?;
        let mut counts = Self::default();
        *field(&mut counts) = value.trim().parse().ok()?;
        let label = |key: &str| {
            labels.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix("=\"")?.strip_suffix('"'))
        };
        let name = match metric.starts_with("cluster_gate_") {
            true => label("tenant")?.to_owned(),
            false => format!("{}/{}/{}", label("tenant")?, label("origin")?, label("port")?),
        };
        Some((StatsName::named(&name), counts))
    }

    /// Takes in another line about the same cluster.
    pub fn absorb(&mut self, line: Self) {
        self.connects += line.connects;
        self.failures += line.failures;
        self.healthy += line.healthy;
        self.nodes += line.nodes;
        self.refusals += line.refusals;
        self.waiting += line.waiting;
    }
}

#[cfg(test)]
mod tests {
    use fairlead_proto::DestinationName;

    use super::*;

    #[test]
    fn a_line_counts_for_its_own_cluster_alone() {
        let line = r#"envoy_cluster_upstream_cx_connect_fail{tenant="east",origin="Backend/shop/web",port="80/TCP"} 7"#;
        let (cluster, counts) = Counts::read(line).expect("it is counted");
        assert_eq!(cluster, StatsName::destination("east", &DestinationName::parse("shop/web/80").unwrap()));
        assert_eq!(counts, Counts { failures: 7, ..Counts::default() });

        let others =
            ["# TYPE envoy_cluster_membership_total gauge", r#"envoy_cluster_upstream_cx_total{tenant="a"} 1"#];
        assert!(others.into_iter().all(|line| Counts::read(line).is_none()));
    }

    #[test]
    fn a_refusal_counts_for_its_port_or_for_its_whole_tenant() {
        let place = |line: &str| {
            let (counted, counts) = Counts::read(line)?;
            assert!(counted.is_of("east") && counts.refusals == 3, "{line}");
            Some(counted.place().map(|(origin, port)| format!("{origin} {port}")))
        };
        let of = |metric: &str, origin: &str| {
            place(&format!(r#"envoy_{metric}{{tenant="east",origin="{origin}",port="80/TCP"}} 3"#))
        };
        assert_eq!(
            of("listener_downstream_cx_overflow", "Service/shop/web"),
            Some(Some("Service shop/web 80/TCP".into()))
        );
        assert_eq!(
            of("cluster_upstream_rq_active_overflow", "Backend/shop/web~h2"),
            Some(Some("Backend shop/web 80/TCP".into()))
        );
        assert_eq!(of("cluster_upstream_cx_overflow", "Backend/shop/web"), None);
        assert_eq!(place(r#"envoy_cluster_gate_upstream_cx_overflow{tenant="east"} 3"#), Some(None));
    }
}
