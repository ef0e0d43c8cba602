//! Which ports of a tenant's nodes may be dialled. An agent can name any port, such as that of SSH or of the kubelet.
//!
//! [`Nodes`](super::node_table::Nodes) enforces the outcome. This module works it out, and words the refusals.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use fairlead_api::{Kept, NodePortRange, TenantPolicy};
use fairlead_proto::{NodePort, Reason};
use fairlead_runtime::conditions::Verdict;

/// Kubernetes' default for `--service-node-port-range`.
const DEFAULT_NODE_PORTS: NodePortRange = NodePortRange { first: 30_000, last: 32_767 };
/// kube-proxy's health port.
const DEFAULT_HEALTH_PORTS: [u16; 1] = [10_256];
/// The migration keeps no privileged port.
pub const FIRST_KEPT_PORT: u16 = 1_024;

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

/// The ports that `policy` opens, and those that the Tenant has `kept`. `None`: it awaits its migration.
pub fn allowed(policy: &TenantPolicy, kept: Option<&Kept>) -> AllowedPorts {
    let NodePortRange { first, last } = policy.node_ports.unwrap_or(DEFAULT_NODE_PORTS);
    let unmigrated = (kept.is_none() && policy.node_ports.is_none()).then_some((FIRST_KEPT_PORT, u16::MAX));
    let health = policy.health_ports.as_deref().unwrap_or(&DEFAULT_HEALTH_PORTS).iter();
    AllowedPorts {
        ranges: [(first, last)].into_iter().chain(unmigrated).map(|(first, last)| first.into()..=last.into()).collect(),
        node_ports: kept.iter().flat_map(|kept| &kept.node_ports).copied().map(u32::from).collect(),
        health_ports: health.chain(kept.iter().flat_map(|kept| &kept.health_ports)).copied().map(u32::from).collect(),
    }
}

/// Why a backend gets no traffic, if one of its ports is not `allowed` under `policy`.
pub fn refusal(policy: &TenantPolicy, allowed: &AllowedPorts, target: &NodePort) -> Option<Verdict> {
    if allowed.allows(target) {
        return None;
    }
    let NodePortRange { first, last } = policy.node_ports.unwrap_or(DEFAULT_NODE_PORTS);
    let subject = match allowed.allows_traffic(target.port) {
        true => format!("its health port {}", target.health_check_port),
        false => "it".to_owned(),
    };
    let message = format!(
        "the NodePort {} gets no traffic, since {subject} is outside the Tenant's nodePorts, {first} to {last}: use a \
         port in that range, or ask the operator to set nodePorts to the cluster's --service-node-port-range",
        target.port
    );
    Some(Verdict::no(Reason::PortNotAllowed, message))
}

/// Why a NodeSet's nodes are not checked at its health port, if that is not `allowed`.
pub fn health_refusal(allowed: &AllowedPorts, port: u32) -> Option<Verdict> {
    let message = format!(
        "the nodes' health port {port} is not checked, so UDP may go to a node that is down: ask the operator to add it \
         to the Tenant's healthPorts, or change the agent's nodes.healthPort"
    );
    (!allowed.allows_checks(port)).then(|| Verdict::no(Reason::HealthPortNotAllowed, message))
}
