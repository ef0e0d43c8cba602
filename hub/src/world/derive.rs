//! Brings what every replica derives up to date: policies, admission, bridges, and through them Envoy's resources.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::Records;
use fairlead_envoy::Nodes;
use fairlead_runtime::Key;

use super::slice::Endpoint;
use super::{Admitted, World, fleet_key, policy};
use crate::admission::nodes::{self, Standing};
use crate::admission::quota::Quota;
use crate::ledger::{Ledgers, addresses};
use crate::settings::Settings;
use crate::task::{COUNT_DELAY, Derive, Effects, Task};

/// The state that derivation reads and changes, and where the consequences go.
pub struct Deriver<'a> {
    pub settings: &'a Settings,
    pub records: &'a Records,
    pub ledgers: &'a Ledgers,
    pub world: &'a mut World,
    pub out: &'a mut Effects,
}

impl Deriver<'_> {
    /// Does all the work in `out.derive`, and all that it causes.
    pub fn run(&mut self) {
        while let Some(work) = self.out.derive.pop_first() {
            match work {
                Derive::Policies => self.policies(),
                Derive::Quota(namespace) => self.quota(&namespace),
                Derive::Nodes(namespace) => self.nodes(&namespace),
                Derive::Bridge(proxy) => self.bridge(proxy),
                Derive::SharedResources(namespace) => self.shared_resources(&namespace),
                Derive::Route(key) => self.route(&key),
                Derive::Secret(key) => self.secret(&key),
                Derive::Resources(balancer) => self.resources(&balancer),
                Derive::Listeners(balancer) => self.listeners(&balancer),
                Derive::Servers(balancer, port) => self.servers(&balancer, port),
                Derive::Destination(key) => self.destination(&key),
                Derive::Drained(namespace, proxy, departure) => self.drained(&namespace, &proxy, departure),
                Derive::Arrival(namespace, proxy) => self.arrival(namespace, proxy),
            }
        }
        self.world.serving.send();
    }

    fn policies(&mut self) {
        let restoring = self.records.tenants.iter().any(|(_, tenant)| policy::is_restored(tenant));
        if std::mem::replace(&mut self.world.restoring, restoring) != restoring {
            self.out.tasks.push(Task::Waiting);
        }
        let old = std::mem::replace(&mut self.world.policies, policy::resolve(self.records, &self.settings.namespace));
        let new = &self.world.policies;
        for namespace in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let (old, new) = (old.get(namespace), new.get(namespace));
            if old == new {
                continue;
            }
            if old.map(|policy| &policy.backend_networks) != new.map(|policy| &policy.backend_networks) {
                self.out.all_nodes(self.records);
            }
            let derived = [Derive::Quota, Derive::Nodes, Derive::SharedResources];
            self.out.derive.extend(derived.map(|work| work(namespace.clone())));
            self.out.resources_in(self.records, self.world, namespace);
            for policy in old.into_iter().chain(new) {
                self.out.importers_from(self.records, self.world, &policy.tenant);
                self.out.tasks.push(Task::Tenant(policy.tenant.clone()));
                self.out.tasks.extend(policy.proxies().cloned().map(Task::Proxy));
            }
            self.out.namespace(self.records, self.world, self.ledgers, namespace);
        }
    }

    fn quota(&mut self, namespace: &Arc<str>) {
        let limits = self.world.policies.get(namespace).map(policy::Policy::limits).unwrap_or_default();
        let decide = |quotas: &mut HashMap<Arc<str>, Quota>| {
            let changed = quotas.get_mut(namespace).map(|quota| quota.decide(limits)).unwrap_or_default();
            if quotas.get(namespace).is_some_and(|quota| quota.total() == 0) {
                quotas.remove(namespace);
            }
            changed.into_iter().map(|name| Key::new(namespace.clone(), name))
        };
        for balancer in decide(&mut self.world.quotas) {
            self.out.balancer(self.records, &balancer);
            self.out.derive.insert(Derive::Resources(balancer));
        }
        for route in decide(&mut self.world.route_quotas) {
            self.out.tasks.push(Task::Route(route.clone()));
            self.out.derive.insert(Derive::Route(route));
            let tenant = self.records.owner_of(namespace).cloned();
            self.out.alarms.extend(tenant.map(|tenant| (Task::Tenant(tenant), COUNT_DELAY)));
        }
    }

    fn nodes(&mut self, namespace: &Arc<str>) {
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
        let sets: Vec<(Key, Admitted)> = sets.collect();
        let known = self.world.admitted.keys().filter(|key| key.namespace == *namespace).count();
        if known == sets.len() && sets.iter().all(|(key, new)| self.world.admitted.get(key) == Some(new)) {
            return;
        }
        self.out.tasks.extend(sets.iter().map(|(key, _)| Task::NodeSet(key.clone())));
        self.out.tasks.extend(policy.map(|policy| Task::Tenant(policy.tenant.clone())));
        self.world.admitted.retain(|key, _| key.namespace != *namespace);
        self.world.admitted.extend(sets);
        self.out.endpoints_in(self.records, self.world, namespace);
        self.out.fronts_in(self.records, namespace);
    }

    fn standing(&self, namespace: &Arc<str>, address: IpAddr, since: u64) -> Standing {
        let world = &*self.world;
        let occupied = |reserves: bool| world.occupants.get(&address).any(|(_, kind)| *kind == reserves);
        let pooled = world.pools.iter().flat_map(|(_, pool)| &pool.networks).any(|network| network.contains(&address));
        let others = world.policies.iter().filter(|(other, _)| *other != namespace);
        let may_have = |other: &Arc<str>| {
            let within = |networks: &Vec<_>| nodes::narrowest(networks, address).is_some();
            world.policies.get(other).is_some_and(|policy| policy.backend_networks.as_ref().is_none_or(within))
        };
        let earlier =
            |(at, set): &(u64, Key)| set.namespace != *namespace && (*at, &set.namespace) < (since, namespace);
        Standing {
            reserved: occupied(true) || pooled || self.ledgers.addresses.holder(addresses::slot(address)).is_some(),
            management: occupied(false) || world.is_on_management_node(address),
            granted_to_another: others
                .filter_map(|(_, p)| nodes::narrowest(p.backend_networks.as_ref()?, address))
                .max(),
            claimed_earlier: world
                .node_claims
                .get(&address)
                .any(|claim| earlier(claim) && may_have(&claim.1.namespace)),
        }
    }

    fn bridge(&mut self, proxy: Key) {
        let service = fleet_key(&proxy);
        let world = &*self.world;
        // A bridge that is being made again has no slices for a moment, which says nothing about the pods.
        if world.slices(&service).next().is_none() {
            return;
        }
        let listed = world.slices(&service).flat_map(|(_, slice)| &slice.endpoints).filter_map(|endpoint| {
            let pod = world.pods(&proxy).map(|(_, pod)| pod).find(|pod| pod.addresses.contains(&endpoint.address))?;
            // A new pod is not ready until it is listed, so it is listed as soon as nothing else keeps it unready.
            let terminating = endpoint.terminating || pod.deleting;
            let ready = !terminating && (pod.ready || pod.gated_since.is_some());
            let serving = ready || (terminating && endpoint.serving);
            serving.then(|| Endpoint { ready, serving, terminating, ..endpoint.clone() })
        });
        let listed: Vec<Endpoint> = listed.collect::<BTreeSet<_>>().into_iter().collect();
        if world.bridges.get(&proxy) != Some(&listed) {
            self.out.tasks.extend(world.fronts_of.get(&proxy).cloned().map(Task::Slices));
            self.out.tasks.push(Task::Proxy(proxy.clone()));
            self.world.bridges.insert(proxy, listed);
        }
    }
}
