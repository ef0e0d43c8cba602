//! The ports at which Envoy may dial a tenant's nodes.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use fairlead_proto::NodePort;

/// The ports at which Envoy may dial a tenant's nodes. The default allows none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllowedPorts {
    /// The ranges that are open to traffic and to health checks.
    pub ranges: Vec<RangeInclusive<u32>>,
    /// Single ports that are open to traffic and to health checks.
    pub node_ports: BTreeSet<u32>,
    /// Single ports that are open to health checks alone.
    pub health_ports: BTreeSet<u32>,
}

impl AllowedPorts {
    /// Whether traffic may go to `port`.
    pub fn allows_traffic(&self, port: u32) -> bool {
        self.ranges.iter().any(|range| range.contains(&port)) || self.node_ports.contains(&port)
    }

    /// Whether health checks may go to `port`. Zero stands for no check, and is always allowed.
    pub fn allows_checks(&self, port: u32) -> bool {
        port == 0 || self.allows_traffic(port) || self.health_ports.contains(&port)
    }

    /// Whether both the port and the health port of `target` are allowed.
    pub fn allows(&self, target: &NodePort) -> bool {
        self.allows_traffic(target.port) && self.allows_checks(target.health_check_port)
    }
}
