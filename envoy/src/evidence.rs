//! What shows whether Envoy reaches a backend: the nodes that it dials, and its counts of connects.

use std::net::IpAddr;

use fairlead_proto::{Family, NodePort, Origin, Port};

use crate::{Nodes, nodes, stats};

/// Where an Envoy's [probe port](crate::PROBE_PORT) has the lines that [`Counts::read`] takes.
pub const COUNTS_PATH: &str = "/stats/prometheus";

/// A cluster, as Envoy's statistics name it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counted(String);

impl Counted {
    /// The cluster of a listener's own backends.
    pub fn listener(tenant: &str, origin: &Origin, port: Port) -> Self {
        Self(stats::prefix(tenant, origin, port))
    }

    /// The cluster of a route's destination.
    pub fn destination(tenant: &str, name: &str) -> Self {
        Self(stats::destination_prefix(tenant, name))
    }

    /// Whether it is one of this tenant's clusters.
    pub fn is_of(&self, tenant: &str) -> bool {
        self.0.split('/').next() == Some(tenant)
    }
}

/// One Envoy's counts for one cluster. The first two only rise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// The connects that it has begun.
    pub connects: u64,
    /// Those that have failed, in TCP or in TLS.
    pub failures: u64,
    /// Its nodes that are neither ejected nor unhealthy.
    pub healthy: u64,
    /// All its nodes.
    pub nodes: u64,
}

impl Counts {
    /// The cluster that a line of statistics is about, and a function that records the line.
    pub fn read(line: &str) -> Option<(Counted, impl FnOnce(&mut Self))> {
        let (metric, rest) = line.strip_prefix("envoy_cluster_")?.split_once('{')?;
        let field: fn(&mut Self) -> &mut u64 = match metric {
            "upstream_cx_total" => |counts| &mut counts.connects,
            "upstream_cx_connect_fail" => |counts| &mut counts.failures,
            "membership_healthy" => |counts| &mut counts.healthy,
            "membership_total" => |counts| &mut counts.nodes,
            _ => return None,
        };
        let (labels, value) = rest.rsplit_once('}')?;
        let value = value.trim().parse().ok()?;
        let label = |key: &str| {
            labels.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix("=\"")?.strip_suffix('"'))
        };
        let cluster = Counted(format!("{}/{}/{}", label("tenant")?, label("origin")?, label("port")?));
        Some((cluster, move |counts: &mut Self| *field(counts) = value))
    }
}

/// The addresses at which Envoy dials `target` for `owner`, which is a load balancer's or a destination's name.
pub fn dialled(
    nodes: &Nodes,
    target: &NodePort,
    families: &[Family],
    subset_size: u32,
    (tenant, owner): (&str, &str),
) -> Vec<IpAddr> {
    nodes.choose(target, families, subset_size, nodes::hash(&format!("{tenant}/{owner}"))).into_keys().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_counts_for_its_own_cluster_alone() {
        let line = r#"envoy_cluster_upstream_cx_connect_fail{tenant="east",origin="Backend/shop/web",port="80/TCP"} 7"#;
        let (cluster, record) = Counts::read(line).expect("it is one of the four");
        assert_eq!(cluster, Counted::destination("east", "shop/web/80"));
        let mut counts = Counts::default();
        record(&mut counts);
        assert_eq!(counts, Counts { failures: 7, ..Counts::default() });

        let others =
            ["# TYPE envoy_cluster_membership_total gauge", r#"envoy_cluster_upstream_cx_total{tenant="a"} 1"#];
        assert!(others.into_iter().all(|line| Counts::read(line).is_none()));
    }
}
