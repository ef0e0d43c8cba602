//! Admits each tenant's nodes, against all that the hub knows of their addresses.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::{RefusedAddress, Tenant};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use ipnet::IpNet;

use super::node_table::Nodes;
use super::nodes::{AddressFacts, Rank};
use super::policy::Policy;
use super::{AdmitStage, nodes, ports, some_of};
use crate::allocate::addresses;
use crate::cache::NodeSetRecord;
use crate::cache::network::networks;
use crate::changes::{Change, address_use};

/// The longest command that a message holds. An Event is cut off after a thousand characters.
const COMMAND_CHARS: usize = 480;

/// The outcome of admission for one NodeSet.
#[derive(Debug, Default, PartialEq)]
pub struct AdmittedNodes {
    /// The nodes that may get traffic.
    pub nodes: Nodes,
    /// How many nodes may get traffic.
    pub count: u32,
    /// The addresses of the admitted nodes.
    pub addresses: Vec<IpAddr>,
    /// The addresses that only the migration from 0.1.0 admits.
    pub kept: Vec<IpAddr>,
    /// The addresses that may not get traffic.
    pub refused: Vec<RefusedAddress>,
    /// Why the health port is not checked, if it may not be.
    pub health_refusal: Option<Verdict>,
    /// Why the cluster has no tunnel, if it needs one and its agent is connected to say so.
    pub tunnel_fault: Option<String>,
    /// The command with which the operator approves the tenant's addresses, if any await that.
    pub approval: Option<String>,
}

impl AdmittedNodes {
    /// Names the refused addresses, a cause, and the remedy, if any address is refused.
    pub fn refusal(&self) -> Option<Verdict> {
        let RefusedAddress { node, address, message, .. } = self.refused.first()?;
        let all = some_of(self.refused.iter().map(|refused| &refused.address));
        let remedy = self.remedy().filter(|_| self.refused.iter().any(nodes::lacks_approval)).unwrap_or_default();
        let message = format!(
            "these node addresses get no traffic: {all}. The hub refuses {address} of {node}, since {message}{remedy}"
        );
        Some(Verdict::no(Reason::NodesRefused, message))
    }

    /// The verdict on whatever needs the cluster's tunnel, if that is down.
    pub fn tunnel_down(&self) -> Option<Verdict> {
        let fault = self.tunnel_fault.as_ref()?;
        Some(Verdict::no(Reason::TunnelDown, format!("no connector has a tunnel to the relay: {fault}")))
    }

    /// A sentence that ends in the command of approval, to be added to the end of a message.
    pub fn remedy(&self) -> Option<String> {
        let lead = ". If the addresses are this tenant's, the operator approves them in the management cluster with";
        self.approval.as_ref().map(|command| match command.len() <= COMMAND_CHARS {
            true => format!("{lead}: {command}"),
            false => format!("{lead} the command in the Tenant's status.approval"),
        })
    }
}

impl AdmitStage<'_> {
    /// Decides which nodes of a namespace may get traffic.
    pub(super) fn nodes(&mut self, namespace: &Arc<str>) {
        let policy = self.admissions.policies.get(namespace);
        let new = policy.map(|policy| self.admit(policy)).unwrap_or_default();
        let known = self.admissions.nodes.range(Key::new(namespace.clone(), "")..);
        let old: BTreeMap<&Key, &AdmittedNodes> = known.take_while(|(key, _)| key.namespace == *namespace).collect();
        if old.iter().map(|(key, set)| (*key, *set)).eq(&new) {
            return;
        }

        for key in old.into_keys().cloned().collect::<Vec<_>>() {
            self.admissions.nodes.remove(&key);
        }
        self.admissions.nodes.extend(new);
        self.changes.push(Change::AdmittedNodes(namespace.clone()));
    }

    /// Judges each of a tenant's NodeSets.
    fn admit(&self, policy: &Policy) -> BTreeMap<Key, AdmittedNodes> {
        let reserved = networks(self.crds.config().iter().flat_map(|config| &config.reserved_cidrs).flatten());
        let connected = self.crds.tenant(&policy.tenant).and_then(Tenant::synced_cluster);
        let admit = |record: &NodeSetRecord| {
            let set = &record.spec;
            let facts = |address, since| self.facts(policy, &reserved, address, since);
            let decision = nodes::decide(set, policy.grant(), policy.limits().nodes, facts);
            let mut nodes = Nodes::new(&decision.admitted).limited_to(policy.ports.clone());
            nodes.is_current = connected == Some(&*record.provenance.cluster);
            AdmittedNodes {
                tunnel_fault: Some(set.tunnel_fault.clone()).filter(|fault| nodes.is_current && !fault.is_empty()),
                nodes,
                count: u32::try_from(decision.admitted.nodes.len()).unwrap_or(u32::MAX),
                addresses: decision.admitted.nodes.iter().flat_map(|node| node.ips()).collect(),
                kept: decision.kept,
                refused: decision.refused,
                health_refusal: ports::health_refusal(&policy.ports, set.health_port),
                approval: None,
            }
        };
        let sets = self.crds.node_sets.in_namespace(&policy.namespace);
        let mut sets: BTreeMap<Key, AdmittedNodes> = sets.map(|(key, set)| (key.clone(), admit(set))).collect();
        let approval = self.approval(policy, &reserved, &sets.values().collect::<Vec<_>>());
        sets.values_mut().for_each(|set| set.approval.clone_from(&approval));
        sets
    }

    /// Follows a change in where a namespace's nodes may be. The outer `None`: it has no policy.
    pub(super) fn regrant(
        &mut self,
        namespace: &Arc<str>,
        old: Option<Option<&[IpNet]>>,
        new: Option<Option<&[IpNet]>>,
    ) {
        for (networks, present) in [(old, false), (new, true)].into_iter().filter(|_| old != new) {
            let networks = networks.flatten().unwrap_or_default();
            networks.iter().for_each(|network| self.admissions.grants.set(network, namespace, present));
            self.changes.extend(address_use(networks.iter().copied()));
        }
        // Its own claims keep others off an address only where it may have that, by its networks or its migration.
        let nodes = self.crds.node_sets.in_namespace(namespace).flat_map(|(_, set)| &set.spec.nodes);
        self.changes.extend(address_use(nodes.flat_map(|node| node.ips())));
    }

    fn facts(&self, policy: &Policy, reserved: &[IpNet], address: IpAddr, since: u64) -> AddressFacts {
        let (cluster, admissions, namespace, grant) =
            (self.cluster, &*self.admissions, &policy.namespace, policy.grant());
        let occupied =
            |reserves: bool| cluster.services.index.by_address.get(&address).any(|(_, kind)| *kind == reserves);
        let pools = cluster.pools.iter().flat_map(|(_, pool)| &pool.networks);
        let alone = AddressFacts {
            reserved: occupied(true)
                || cluster.pods.index.by_address.has(&address)
                || pools.chain(reserved).any(|network| network.contains(&address))
                || self.crds.proxies.index.by_address.has(&address)
                || self.allocations.addresses.holder(addresses::slot(address)).is_some(),
            management: occupied(false) || cluster.is_on_node(address),
            ..AddressFacts::default()
        };
        // Any number of tenants may be given one address singly, and none of them has to look at the others.
        if grant.names(address) {
            return alone;
        }

        let grants = || admissions.grants.around(address).filter(|(_, other)| *other != namespace);
        let claims = || {
            let others =
                self.crds.node_sets.index.by_address.get(&address).filter(|(_, set)| set.namespace != *namespace);
            others.filter_map(|(at, set)| Some((*at, admissions.policies.get(&set.namespace)?)))
        };
        let contested = match grant.rank(address) {
            Some(rank) => claims().any(|(at, other)| match other.grant().rank(address) {
                Some(theirs) if theirs == rank => (at, &other.namespace) < (since, namespace),
                // A kept address that left its tenant may have become another's node meanwhile.
                Some(Rank::Network(_)) => rank == Rank::Kept && at < since,
                _ => false,
            }),
            // Of two tenants that await approval for one address, the hub cannot tell which is lying.
            None => {
                let own = |other| admissions.policies.get(other).is_some_and(|other: &Policy| other.grant().own);
                claims().any(|(_, other)| other.backend_networks.is_none() || other.grant().rank(address).is_some())
                    || grants().any(|(prefix, other)| prefix > 0 && own(other))
            }
        };
        let granted = grants().next().map(|(prefix, _)| Rank::of(prefix, address));
        let rank_of =
            |(at, other): (u64, &Policy)| other.grant().rank(address).filter(|rank| *rank != Rank::Kept || at <= since);
        let claimed = claims().filter_map(rank_of).max();
        AddressFacts { rival: granted.max(claimed), contested, ..alone }
    }
}
