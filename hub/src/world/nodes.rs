//! Admits each tenant's nodes, against all that the world knows of their addresses.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::RefusedAddress;
use fairlead_envoy::Nodes;
use fairlead_proto::Listener;
use fairlead_runtime::Key;
use ipnet::IpNet;

use super::World;
use super::derive::Deriver;
use crate::admission::nodes::{self, Standing};
use crate::ledger::addresses;
use crate::task::{Derive, Effects, Task};

/// The outcome of admission for one NodeSet.
#[derive(Debug, Default, PartialEq)]
pub struct Admitted {
    /// The nodes that may get traffic.
    pub nodes: Nodes,
    /// How many they are.
    pub count: u32,
    /// Their addresses.
    pub addresses: Vec<IpAddr>,
    /// The addresses that may not.
    pub refused: Vec<RefusedAddress>,
}

impl Effects {
    /// Judges again whoever claims an address in one of these networks: a tenant for a node, or an external Proxy.
    pub fn claimants(&mut self, world: &World, networks: impl IntoIterator<Item = impl Into<IpNet>>) {
        for network in networks.into_iter().map(Into::<IpNet>::into) {
            self.derive.extend(world.node_claims.inside(network).map(|(_, set)| Derive::Nodes(set.namespace.clone())));
            let proxies = world.external_at.inside(network);
            self.tasks.extend(proxies.flat_map(|proxy| [Task::Proxy(proxy.clone()), Task::Waiting]));
        }
    }
}

impl Deriver<'_> {
    pub(super) fn nodes(&mut self, namespace: &Arc<str>) {
        let policy = self.world.policies.get(namespace);
        let sets = self.records.node_sets.in_namespace(namespace).filter_map(|(key, set)| {
            let (allowed, limit) = (policy?.backend_networks.as_deref(), policy?.limits().nodes);
            let decision = nodes::decide(&set.spec, allowed, limit, |ip, since| self.standing(namespace, ip, since));
            let count = u32::try_from(decision.admitted.nodes.len()).unwrap_or(u32::MAX);
            let addresses = decision.admitted.nodes.iter().flat_map(|node| node.ips()).collect();
            Some((
                key.clone(),
                Admitted { nodes: Nodes::new(&decision.admitted), count, addresses, refused: decision.refused },
            ))
        });
        let new: BTreeMap<Key, Admitted> = sets.collect();
        let known = self.world.admitted.range(Key::new(namespace.clone(), "")..);
        let old: BTreeMap<&Key, &Admitted> = known.take_while(|(key, _)| key.namespace == *namespace).collect();
        if old.iter().map(|(key, set)| (*key, *set)).eq(&new) {
            return;
        }
        self.out.tasks.extend(new.keys().cloned().map(Task::NodeSet));
        self.out.tasks.extend(policy.map(|policy| Task::Tenant(policy.tenant.clone())));

        // A load balancer's status speaks of nodes only while some port reaches none.
        let families = self.settings.families();
        for (key, record) in self.records.balancers.in_namespace(namespace) {
            let set = key.sibling(fairlead_proto::names::node_set(&record.provenance.cluster));
            let reached = |admitted: Option<&Admitted>| {
                let reaches =
                    |port: &Listener| admitted.is_some_and(|a| fairlead_envoy::reachable(port, &a.nodes, &families));
                record.spec.listeners.iter().all(reaches)
            };
            if !(reached(old.get(&set).copied()) && reached(new.get(&set))) {
                self.out.front_of(self.records, key);
            }
        }
        for key in old.into_keys().cloned().collect::<Vec<_>>() {
            self.world.admitted.remove(&key);
        }
        self.world.admitted.extend(new);
        self.out.endpoints_in(self.records, self.world, namespace);
    }

    /// Follows a change in where a namespace's nodes may be. The outer `None`: it has no policy.
    pub(super) fn regrant(
        &mut self,
        namespace: &Arc<str>,
        old: Option<Option<&[IpNet]>>,
        new: Option<Option<&[IpNet]>>,
    ) {
        if old == new {
            return;
        }
        for (networks, present) in [(old, false), (new, true)] {
            let networks = networks.flatten().unwrap_or_default();
            networks.iter().for_each(|network| self.world.grants.set(network, namespace, present));
            self.out.claimants(self.world, networks.iter().copied());
        }
        // Its own claims keep others off an address only where it may have that.
        let nodes = self.records.node_sets.in_namespace(namespace).flat_map(|(_, set)| &set.spec.nodes);
        self.out.claimants(self.world, nodes.flat_map(|node| node.ips()));
    }

    fn standing(&self, namespace: &Arc<str>, address: IpAddr, since: u64) -> Standing {
        let world = &*self.world;
        let occupied = |reserves: bool| world.occupants.get(&address).any(|(_, kind)| *kind == reserves);
        let pooled = world.pools.iter().flat_map(|(_, pool)| &pool.networks).any(|network| network.contains(&address));
        let may_have = |other: &Arc<str>| {
            let within = |networks: &Vec<_>| nodes::narrowest(networks, address).is_some();
            world.policies.get(other).is_some_and(|policy| policy.backend_networks.as_ref().is_none_or(within))
        };
        let earlier =
            |(at, set): &(u64, Key)| set.namespace != *namespace && (*at, &set.namespace) < (since, namespace);
        let granted = world.grants.around(address).find(|(_, other)| *other != namespace);
        Standing {
            reserved: occupied(true)
                || pooled
                || world.external_at.has(&address)
                || self.ledgers.addresses.holder(addresses::slot(address)).is_some(),
            management: occupied(false) || world.is_on_management_node(address),
            granted_to_another: granted.map(|(length, _)| length),
            claimed_earlier: world
                .node_claims
                .get(&address)
                .any(|claim| earlier(claim) && may_have(&claim.1.namespace)),
        }
    }
}
