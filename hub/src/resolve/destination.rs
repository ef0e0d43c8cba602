//! Makes one destination of those that a tenant's routes name alike.

use fairlead_envoy::resolved;
use fairlead_proto::backend::Target;
use fairlead_proto::{Backend, Destination, DestinationName, Digest, NodePort};
use prost::Message;

use super::Resolved;

/// What identifies a destination within its tenant. It is equal for those that differ only in where their pods are.
pub fn destination_id(destination: &Destination) -> String {
    let mut unplaced = destination.clone();
    for target in unplaced.backends.iter_mut().filter_map(node_port) {
        (target.placement, target.no_pods) = (None, false);
    }
    let mut digest = Digest::of(unplaced.encode_to_vec()).to_string();
    digest.truncate(16);
    format!("{}/{digest}", destination.name)
}

/// One destination with the nodes of all that are `alike` in their [`destination_id`], each at its greatest weight.
pub fn united<'a>(alike: impl IntoIterator<Item = &'a Destination>) -> Option<Destination> {
    let mut alike = alike.into_iter().cloned();
    let mut all = alike.next()?;
    for mut other in alike {
        let pairs = all.backends.iter_mut().zip(&mut other.backends);
        for (ours, theirs) in pairs.filter_map(|(ours, theirs)| node_port(ours).zip(node_port(theirs))) {
            ours.no_pods &= theirs.no_pods;
            let Some((placed, more)) = ours.placement.as_mut().zip(theirs.placement.take()) else {
                ours.placement = None;
                continue;
            };
            for (node, weight) in more.nodes {
                let known = placed.nodes.entry(node).or_default();
                *known = weight.max(*known);
            }
        }
    }
    Some(all)
}

impl Resolved<'_> {
    /// The destination `spec` in the resolved form, from its resolved `backends`.
    pub fn destination<'s>(spec: &'s Destination, backends: &[Self]) -> resolved::Destination<'s> {
        let name = DestinationName::parse(&spec.name).unwrap_or_default();
        resolved::Destination {
            id: destination_id(spec),
            name,
            spec,
            backends: Self::for_renderer(backends),
            is_persistent: false,
            passes_connections: false,
            takes_requests: true,
            needs_rsa_key_exchange: false,
            key_sets: Default::default(),
        }
    }
}

fn node_port(backend: &mut Backend) -> Option<&mut NodePort> {
    match backend.target.as_mut()? {
        Target::NodePort(target) => Some(target),
        Target::Export(_) | Target::Tunnel(_) => None,
    }
}
