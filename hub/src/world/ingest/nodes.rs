//! Takes in nodes: those that tenants announce, and the management cluster's own.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fairlead_runtime::Change;
use kube::core::{Selector, SelectorExt};

use super::Ingest;
use crate::cache::NodeSetRecord;
use crate::cache::network::NodeRecord;
use crate::sync::Changed;
use crate::task::{Derive, Task};
use crate::world::proxy_settings;

type Labels = BTreeMap<String, String>;

impl Ingest<'_> {
    pub(super) fn node_set(&mut self, Change { key, old }: Change<NodeSetRecord>) {
        let [old, new] = [old.as_ref(), self.records.node_sets.get(&key)].map(|set| {
            let addresses = set.iter().flat_map(|set| &set.spec.nodes).flat_map(|node| &node.addresses);
            addresses.filter_map(|it| Some((it.ip.parse().ok()?, it.since))).collect::<BTreeSet<(IpAddr, u64)>>()
        });
        for claim @ (address, since) in old.symmetric_difference(&new) {
            self.world.node_claims.set(address, &(*since, key.clone()), new.contains(claim));
        }
        self.out.claimants(self.world, old.symmetric_difference(&new).map(|(address, _)| *address));
        self.out.derive.insert(Derive::Nodes(key.namespace.clone()));
        self.out.tasks.push(Task::NodeSet(key.clone()));
        self.owner(&key.namespace);
        self.changed.push(Changed::NodeSet(key));
    }

    pub(super) fn node(&mut self, Change { key, old }: Change<NodeRecord>) {
        let (old, new) = (old.as_deref(), self.world.nodes.get(&key).map(|new| &new.value));
        match old.zip(new) {
            Some((old, new)) if old.labels == new.labels => {}
            Some((old, new)) if !self.changes_pools(&old.labels, &new.labels) => {
                let selects_by_a_changed_label = |proxy: &&_| {
                    let selector = proxy_settings(self.records, proxy).node_selector.unwrap_or_default();
                    selector.keys().any(|label| old.labels.get(label) != new.labels.get(label))
                };
                let proxies = self.records.proxies.iter().map(|(proxy, _)| proxy).filter(selects_by_a_changed_label);
                self.out.tasks.extend(proxies.cloned().map(Task::Proxy));
            }
            _ => self.out.proxies(self.records, self.world, self.allocations),
        }
        let [old, new] = [old, new].map(|node| node.iter().flat_map(|n| &n.networks).copied().collect::<BTreeSet<_>>());
        for network in old.symmetric_difference(&new) {
            self.world.node_networks.set(network, &key.name, new.contains(network));
            self.out.claimants(self.world, [*network]);
        }
    }

    /// Whether a node with these labels has joined or left the nodes of some pool.
    fn changes_pools(&self, old: &Labels, new: &Labels) -> bool {
        let selectors = self.world.pools.iter().map(|(_, pool)| Selector::try_from(pool.node_selector.clone()));
        selectors.flatten().any(|selector| selector.matches(old) != selector.matches(new))
    }
}
