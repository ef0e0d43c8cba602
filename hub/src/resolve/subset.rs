//! Picks the nodes on which a NodePort is dialled.

use std::collections::BTreeMap;

use fairlead_envoy::resolved::Endpoints;
use fairlead_proto::NodePort;

use super::Resolver;
use crate::admit::node_table::{Candidate, Nodes, hash};

impl Resolver<'_> {
    /// The endpoints of `target` on some of `nodes`. Backends with one `owner` get the same subset, so that a node's
    /// change touches few owners.
    pub(super) fn endpoints(&self, target: &NodePort, nodes: &Nodes, owner: &str) -> Endpoints {
        let mut candidates: Vec<_> = nodes.candidates(target, self.families).collect();
        if candidates.iter().any(|candidate| candidate.node.ready) {
            candidates.retain(|candidate| candidate.node.ready);
        }
        let readiness_port = Some(target.health_check_port).filter(|port| *port != 0);
        let all = u32::try_from(candidates.len()).unwrap_or(u32::MAX);
        // Where only some nodes reach a pod, none of those can be left out unless the Envoys lack room.
        let wanted = if readiness_port.is_none() && self.subset_size > 0 { self.subset_size.min(all) } else { all };
        let size = wanted.min(self.most_nodes.unwrap_or(u32::MAX)) as usize;
        if size < candidates.len() {
            candidates.sort_by_key(|candidate| candidate.node.zone);
            candidates = subset(candidates, size, hash(&format!("{}/{owner}", self.tenant)));
        }
        // Two nodes may claim one address, which must be one endpoint.
        let mut addresses = BTreeMap::new();
        for candidate in candidates {
            *addresses.entry(candidate.ip).or_default() += candidate.weight;
        }
        let liveness_port = Some(nodes.health_port()).filter(|port| *port != 0);
        let have_no_pods = target.no_pods && nodes.is_current;
        Endpoints { addresses, wanted, have_no_pods, port: target.port, readiness_port, liveness_port }
    }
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
