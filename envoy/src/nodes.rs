//! Which of a tenant's nodes a backend uses.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_proto::{Backend, Digest, Family, Listener, NodePort, NodeSet};

use crate::AllowedPorts;

/// A tenant's admitted nodes, prepared once and shared by all its load balancers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nodes {
    /// Ordered by zone.
    nodes: Vec<Node>,
    /// Places in `nodes`, ordered by name.
    by_name: Vec<usize>,
    health_port: u32,
    /// Absent: any.
    ports: Option<Arc<AllowedPorts>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Node {
    zone: usize,
    name: String,
    hash: u64,
    ips: Vec<IpAddr>,
    ready: bool,
}

/// A node that can carry a backend's traffic.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    node: &'a Node,
    ip: IpAddr,
    weight: u32,
}

/// The nodes that a backend uses.
pub struct Choice {
    /// The addresses at which Envoy reaches the backend, with their weights.
    pub weights: BTreeMap<IpAddr, u32>,
    /// How many nodes it would use if Envoy had room for them.
    pub wanted: u32,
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
        Self { nodes, by_name, health_port: set.health_port, ports: None }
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

    /// The nodes for `target`, of which `seed` picks a subset. `size` is that of the tenant's subsets, or zero, and does
    /// not apply where the nodes are those with a pod. `most` is what Envoy has room for, and always applies.
    pub fn choose(
        &self,
        target: &NodePort,
        families: &[Family],
        (size, most): (u32, Option<u32>),
        seed: u64,
    ) -> Choice {
        let mut candidates: Vec<_> = self.candidates(target, families).collect();
        if candidates.iter().any(|candidate| candidate.node.ready) {
            candidates.retain(|candidate| candidate.node.ready);
        }
        let all = u32::try_from(candidates.len()).unwrap_or(u32::MAX);
        let wanted = if target.health_check_port == 0 && size > 0 { size.min(all) } else { all };
        let size = wanted.min(most.unwrap_or(u32::MAX)) as usize;
        if size < candidates.len() {
            candidates.sort_by_key(|candidate| candidate.node.zone);
            candidates = subset(candidates, size, seed);
        }
        // Two nodes may claim one address, which must be one endpoint.
        let mut weights = BTreeMap::new();
        for candidate in candidates {
            *weights.entry(candidate.ip).or_default() += candidate.weight;
        }
        Choice { weights, wanted }
    }

    fn candidates<'a>(&'a self, target: &'a NodePort, families: &'a [Family]) -> impl Iterator<Item = Candidate<'a>> {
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

/// Whether `listener` has servers, or an endpoint among `nodes` for Envoys that have `families`.
pub fn reachable(listener: &Listener, nodes: &Nodes, families: &[Family]) -> bool {
    let mut targets = listener.backends.iter().filter_map(Backend::node_port);
    !listener.servers.is_empty() || targets.any(|target| nodes.reach(target, families))
}

/// A hash that is equal in every process and every release, so that replicas and upgrades keep the same subsets.
pub fn hash(text: &str) -> u64 {
    Digest::of(text).as_bytes()[..8].iter().fold(0, |hash, byte| hash << 8 | u64::from(*byte))
}

/// Rendezvous hashing within each zone: the best node of every zone, then the second best, and so on. A node that is
/// not among the chosen can leave without changing them.
fn subset(mut candidates: Vec<Candidate<'_>>, size: usize, seed: u64) -> Vec<Candidate<'_>> {
    let score = |candidate: &Candidate| mix(candidate.node.hash ^ seed);
    let mut ranked = Vec::new();
    for mut zone in candidates.chunk_by_mut(|a, b| a.node.zone == b.node.zone) {
        if zone.len() > size {
            zone = zone.select_nth_unstable_by_key(size, score).0;
        }
        zone.sort_unstable_by_key(score);
        ranked.extend(zone.iter().copied().enumerate());
    }
    ranked.sort_unstable_by_key(|(rank, candidate)| (*rank, score(candidate)));
    ranked.into_iter().take(size).map(|(_, candidate)| candidate).collect()
}

/// The finaliser of SplitMix64: every bit of the input affects every bit of the output.
fn mix(value: u64) -> u64 {
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}
