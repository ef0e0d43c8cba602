//! A tenant's admitted nodes, in the form in which backends are resolved against them.

use std::net::IpAddr;
use std::sync::Arc;

use fairlead_proto::{Digest, Family, NodePort, NodeSet};

use super::ports::AllowedPorts;

/// A tenant's admitted nodes, prepared once and shared by all its load balancers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nodes {
    /// The nodes, ordered by zone.
    nodes: Vec<Node>,
    /// Places in `nodes`, ordered by name.
    by_name: Vec<usize>,
    health_port: u32,
    /// The ports that may be dialled. Absent: any.
    ports: Option<Arc<AllowedPorts>>,
    /// Whether the cluster's agent is connected, so that what it has said of pods still holds.
    pub is_current: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub zone: usize,
    name: String,
    pub hash: u64,
    ips: Vec<IpAddr>,
    pub ready: bool,
}

/// A node that can carry a backend's traffic.
#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub node: &'a Node,
    pub ip: IpAddr,
    pub weight: u32,
}

impl Nodes {
    /// Prepares `set`.
    pub fn new(set: &NodeSet) -> Self {
        let mut sorted: Vec<_> = set.nodes.iter().collect();
        sorted.sort_by_key(|node| (&node.zone, &node.name));
        let zones = sorted.chunk_by(|a, b| a.zone == b.zone).enumerate();
        let nodes = zones.flat_map(|(zone, members)| {
            members.iter().map(move |node| Node {
                zone,
                name: node.name.clone(),
                hash: hash(&node.name),
                ips: node.ips().collect(),
                ready: !node.not_ready,
            })
        });
        let nodes: Vec<_> = nodes.collect();
        let mut by_name: Vec<_> = (0..nodes.len()).collect();
        by_name.sort_by_key(|at| &nodes[*at].name);
        Self { nodes, by_name, health_port: set.health_port, ports: None, is_current: false }
    }

    /// Closes all but `ports`. Every endpoint, health check and probe takes its address from here, so a backend with
    /// another port has no node, and another health port is not checked.
    pub fn limited_to(self, ports: Arc<AllowedPorts>) -> Self {
        let health_port = if ports.allows_checks(self.health_port) { self.health_port } else { 0 };
        Self { health_port, ports: Some(ports), ..self }
    }

    /// Whether the ports of `target` may be dialled on these nodes.
    pub fn allows(&self, target: &NodePort) -> bool {
        self.ports.as_ref().is_none_or(|ports| ports.allows(target))
    }

    /// Whether Envoys that have `families` reach `target` on any of these nodes.
    pub fn reach(&self, target: &NodePort, families: &[Family]) -> bool {
        self.candidates(target, families).next().is_some()
    }

    /// The port on which each node shows that it is alive. Zero: there is none.
    pub fn health_port(&self) -> u32 {
        self.health_port
    }

    /// The nodes on which Envoys that have `families` may dial `target`.
    pub fn candidates<'a>(
        &'a self,
        target: &'a NodePort,
        families: &'a [Family],
    ) -> impl Iterator<Item = Candidate<'a>> {
        let placed = target.placement.iter().flat_map(|placement| &placement.nodes);
        let placed = placed.filter_map(|(name, weight)| Some((self.named(name)?, *weight)));
        let anywhere = if target.placement.is_none() { &self.nodes[..] } else { &[] };
        let allowed = self.allows(target).then(|| placed.chain(anywhere.iter().map(|node| (node, 1))));
        allowed.into_iter().flatten().filter_map(move |(node, weight)| {
            let mut usable = target.families().filter(|family| families.contains(family));
            let ip = usable.find_map(|family| node.ips.iter().copied().find(|ip| Family::of(*ip) == family))?;
            Some(Candidate { node, ip, weight })
        })
    }

    fn named(&self, name: &str) -> Option<&Node> {
        let found = self.by_name.binary_search_by_key(&name, |at| &self.nodes[*at].name).ok()?;
        Some(&self.nodes[self.by_name[found]])
    }
}

/// A hash that is equal in every process and every release, so that replicas and upgrades keep the same subsets.
pub fn hash(text: &str) -> u64 {
    Digest::of(text).as_bytes()[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}
