//! Brings what every replica derives up to date: policies, admission, bridges, and through them Envoy's resources.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fairlead_runtime::Key;

use super::{World, workload_key};
use crate::admit::policy;
use crate::admit::quota::Quota;
use crate::allocate::Allocations;
use crate::cache::Records;
use crate::cache::slices::Endpoint;
use crate::settings::Settings;
use crate::task::{COUNT_DELAY, Derive, Effects, Task};

/// The state that derivation reads and changes, and where the consequences go.
pub struct Deriver<'a> {
    pub settings: &'a Settings,
    pub records: &'a Records,
    pub allocations: &'a Allocations,
    pub world: &'a mut World,
    pub out: &'a mut Effects,
}

impl Deriver<'_> {
    /// Does all the work in `out.derive`, and all that it causes.
    pub fn run(&mut self) {
        let mut judged = BTreeSet::new();
        loop {
            while self.step() {}
            self.fit(&mut judged);
            if self.out.derive.is_empty() {
                break self.send();
            }
        }
    }

    /// Does the first piece of that work, and says whether there was one.
    pub fn step(&mut self) -> bool {
        let Some(work) = self.out.derive.pop_first() else { return false };
        match work {
            Derive::Policies => self.policies(),
            Derive::Policy(namespace) => self.policy(&namespace),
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
            Derive::Count(proxy) => self.count(proxy),
        }
        true
    }

    fn policies(&mut self) {
        let namespaces = self.world.policies.keys().chain(self.world.wanting.keys());
        self.out.derive.extend(namespaces.cloned().map(Derive::Policy));
    }

    fn policy(&mut self, namespace: &Arc<str>) {
        let new = policy::resolve(self.records, &self.settings.namespace, namespace);
        if self.world.policies.get(namespace) == new.as_ref() {
            return;
        }
        let old = self.world.policies.remove(namespace);
        self.world.policies.extend(new.clone().map(|new| (namespace.clone(), new)));
        let [before, after] = [&old, &new].map(|policy| policy.as_ref().map(|p| p.backend_networks.as_deref()));
        self.regrant(namespace, before, after);

        let derived = [Derive::Quota, Derive::Nodes, Derive::SharedResources];
        self.out.derive.extend(derived.map(|work| work(namespace.clone())));
        self.out.resources_in(self.records, self.world, namespace);
        for (policy, present) in [(old, false), (new, true)] {
            let Some(policy) = policy else { continue };
            policy.proxies().for_each(|proxy| self.world.bound_for.set(proxy, namespace, present));
            self.out.importers_from(self.world, &policy.tenant);
            self.out.tasks.push(Task::Tenant(policy.tenant.clone()));
            self.out.tasks.extend(policy.proxies().cloned().map(Task::Proxy));
        }
        self.out.tasks.extend(self.records.proxies.in_namespace(namespace).map(|(key, _)| Task::Proxy(key.clone())));
        self.out.namespace(self.records, self.world, self.allocations, namespace);
        // What was kept for this tenant may now be free for others.
        self.out.tasks.push(Task::Waiting);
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

    fn bridge(&mut self, proxy: Key) {
        let service = workload_key(&proxy);
        let world = &*self.world;
        if !(world.services.contains(&service) || world.pods_of.has(&proxy) || world.fronts_of.has(&proxy)) {
            return drop(self.world.bridges.remove(&proxy));
        }
        // A bridge that is being made again has no slices for a moment, which says nothing about the pods.
        if world.slices(&service).next().is_none() {
            return;
        }
        let listed = world.slices(&service).flat_map(|(_, slice)| &slice.endpoints).filter_map(|endpoint| {
            let pod = world.pods(&proxy).map(|(_, pod)| pod).find(|pod| pod.addresses.contains(&endpoint.address))?;
            // A new pod is not ready until it is listed, so it is listed as soon as nothing else keeps it unready.
            let terminating = endpoint.terminating || pod.deleting;
            let ready = !terminating && (pod.ready || pod.awaits_gate_since.is_some());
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
