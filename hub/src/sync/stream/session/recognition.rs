//! Tells a tenant's cluster from a clone of it.
//!
//! A clone has the original's credentials and `kube-system` UID, so only its nodes give it away. Until they are
//! known, a session writes and deletes nothing.

use std::collections::{BTreeSet, HashSet};

use fairlead_proto::put::Object;
use fairlead_proto::{Digest, Node, Put, names};
use prost::Message;

use super::{Content, Session};
use crate::cache::{CrdCache, NodeSetRecord};
use crate::sync::stream::item::{Item, Kind};

/// The length of a confirmation code: enough that no two are equal by chance.
const CODE_CHARS: usize = 12;

/// What the hub takes an agent's cluster for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Recognition {
    /// The agent has yet to send its nodes.
    #[default]
    Pending,
    /// The cluster has none of the known nodes. The operator can let it in with this code.
    Unconfirmed(String),
    /// The cluster counts as the tenant's, for the rest of the stream.
    Recognised,
}

impl Session {
    /// What the hub takes this agent's cluster for.
    pub fn recognition(&self) -> &Recognition {
        &self.recognition
    }

    pub(super) fn own_nodes(&self) -> Item {
        Item::new(Kind::NodeSet, names::node_set(&self.author.cluster))
    }

    /// Compares the nodes that the agent claims with those that are stored for its cluster.
    pub(super) fn recognise(&self, crds: &CrdCache) -> Recognition {
        let item = self.own_nodes();
        // An agent that has joined since they were stored got its token from the operator.
        let stored = crds.node_sets.get(&item.key(&self.author.namespace)).filter(|stored| {
            !stored.spec.nodes.is_empty() && stored.agent.as_ref().is_none_or(|agent| *agent == self.author.agent)
        });
        let Some(stored) = stored else { return Recognition::Recognised };
        let put = match self.desired.get(&item).map(|desired| (desired.digest, &desired.content)) {
            Some((digest, _)) if digest == Some(stored.provenance.digest) => return Recognition::Recognised,
            Some((_, Content::Held(encoded))) => Put::decode(&encoded[..]).unwrap_or_default(),
            Some((None, _) | (_, Content::Invalid(_))) => Put::default(),
            None if self.complete.contains(&Kind::NodeSet) => Put::default(),
            Some(_) | None => return Recognition::Pending,
        };
        let claimed = match put.object {
            Some(Object::NodeSet(set)) => set.nodes,
            _ => Vec::new(),
        };
        if has_known_node(&claimed, &put.shown_addresses, stored) {
            return Recognition::Recognised;
        }
        // The code names both sets of nodes, so a confirmation that is left on the Tenant admits no later clone.
        let addresses: BTreeSet<_> = claimed.iter().flat_map(addresses).collect();
        let code = Digest::of(format!("{} {addresses:?}", stored.provenance.digest)).to_string();
        Recognition::Unconfirmed(code.chars().take(CODE_CHARS).collect())
    }
}

/// Whether one of `claimed` is a stored node, or one of the `further` addresses of ready nodes is a stored one.
///
/// A node must be ready, because a cluster that is restored onto other machines still lists the original's nodes. It
/// must have the stored address, because such machines often get the same names. A name does only for a node whose
/// addresses are all refused, so that an agent can correct which type of address it reports.
fn has_known_node(claimed: &[Node], further: &[String], stored: &NodeSetRecord) -> bool {
    let known: HashSet<_> = stored.spec.nodes.iter().flat_map(addresses).collect();
    let refused: HashSet<_> = stored.status.refused.iter().map(|refused| refused.address.as_str()).collect();
    let unused = stored.spec.nodes.iter().filter(|node| addresses(node).all(|address| refused.contains(address)));
    let unused: HashSet<_> = unused.map(|node| &node.name).collect();
    let is_known = |node: &Node| unused.contains(&node.name) || addresses(node).any(|address| known.contains(address));
    claimed.iter().any(|node| !node.not_ready && is_known(node))
        || further.iter().any(|address| known.contains(address.as_str()))
}

fn addresses(node: &Node) -> impl Iterator<Item = &str> {
    node.addresses.iter().map(|address| address.ip.as_str())
}
