//! Takes in watch events: updates the stores and indexes, and names the work that each change causes.

mod nodes;
mod parts;
mod proxy;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_api::{AddressPool, HubConfig, Ledger, LoadBalancer, NodeSet, Proxy, Route, Tenant};
use fairlead_runtime::{Change, Event, ObjectRef, Revision, Store};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::RoleBinding;

pub use self::parts::AnySecret;
use super::{FrontGroup, World, front_key, workload_key};
use crate::admit::policy;
use crate::admit::quota::Size;
use crate::allocate::{Allocations, Page, PageRecord, Space, addresses};
use crate::cache::network::{NodeRecord, PoolRecord};
use crate::cache::services::ServiceRecord;
use crate::cache::slices::SliceRecord;
use crate::cache::workloads::{Applied, PodRecord, WorkloadRecord};
use crate::cache::{BalancerRecord, ExportRecord, NamespaceRecord, NodeSetRecord, Records, RouteRecord, SecretRecord};
use crate::sync::Changed;
use crate::task::{COUNT_DELAY, Derive, Effects, Task};

/// An event of one of the hub's watches.
#[allow(clippy::large_enum_variant, reason = "it travels in a box")]
pub enum Observation {
    Config(Event<HubConfig>),
    Tenant(Event<Tenant>),
    Proxy(Event<Proxy>),
    Balancer(Event<BalancerRecord>),
    NodeSet(Event<NodeSetRecord>),
    Route(Event<RouteRecord>),
    Export(Event<ExportRecord>),
    Pool(Event<PoolRecord>),
    Page(Event<Option<PageRecord>>),
    Namespace(Event<NamespaceRecord>),
    Secret(Event<AnySecret>),
    Service(Event<ServiceRecord>),
    Slice(Event<SliceRecord>),
    Pod(Event<PodRecord>),
    Node(Event<NodeRecord>),
    Deployment(Event<WorkloadRecord>),
    DaemonSet(Event<WorkloadRecord>),
    Budget(Event<Applied>),
    NetworkPolicy(Event<Applied>),
    Binding(Event<Applied>),
}

/// The state that events change, and where the consequences go.
pub struct Ingest<'a> {
    pub records: &'a mut Records,
    pub world: &'a mut World,
    pub allocations: &'a mut Allocations,
    pub out: &'a mut Effects,
    /// The objects that changed, for the writer.
    pub observed: Vec<ObjectRef>,
    /// What the agents' streams must hear of.
    pub changed: Vec<Changed>,
}

impl Ingest<'_> {
    /// Takes in one event.
    pub fn observe(&mut self, observation: Observation) {
        use Observation as O;
        match observation {
            O::Config(e) => self.each::<HubConfig, _>(e, |i| &mut i.records.configs, Self::config),
            O::Tenant(e) => self.each::<Tenant, _>(e, |i| &mut i.records.tenants, Self::tenant),
            O::Proxy(e) => self.each::<Proxy, _>(e, |i| &mut i.records.proxies, Self::proxy),
            O::Balancer(e) => self.each::<LoadBalancer, _>(e, |i| &mut i.records.balancers, Self::balancer),
            O::NodeSet(e) => self.each::<NodeSet, _>(e, |i| &mut i.records.node_sets, Self::node_set),
            O::Route(e) => self.each::<Route, _>(e, |i| &mut i.records.routes, Self::route),
            O::Export(e) => self.exports(e),
            O::Pool(e) => self.each::<AddressPool, _>(e, |i| &mut i.world.pools, Self::pool),
            O::Page(e) => {
                let mut record = None;
                let e = e.map(|new| {
                    record = new;
                    record.as_ref().map(|record| record.page.clone())
                });
                self.each::<Ledger, _>(e, |i| &mut i.world.pages, |i, change| i.page(change, record.as_ref()));
            }
            O::Namespace(e) => self.each::<Namespace, _>(e, |i| &mut i.records.namespaces, Self::namespace),
            O::Secret(e) => {
                let listed = if let Event::Listed(namespace) = &e { Some(namespace.clone()) } else { None };
                self.any_secret(e);
                if let Some(namespace) = listed {
                    self.secrets_in(&namespace);
                    self.out.namespace(self.records, self.world, self.allocations, &namespace);
                }
            }
            O::Service(e) => self.each::<Service, _>(e, |i| &mut i.world.services, Self::service),
            O::Slice(e) => self.each::<EndpointSlice, _>(e, |i| &mut i.world.slices, Self::slice),
            O::Pod(e) => self.each::<Pod, _>(e, |i| &mut i.world.pods, Self::pod),
            O::Node(e) => self.each::<Node, _>(e, |i| &mut i.world.nodes, Self::node),
            O::Deployment(e) => self.part::<Deployment, _>(e, |i| &mut i.world.deployments, |w| &w.applied),
            O::DaemonSet(e) => self.part::<DaemonSet, _>(e, |i| &mut i.world.daemon_sets, |w| &w.applied),
            O::Budget(e) => self.part::<PodDisruptionBudget, _>(e, |i| &mut i.world.budgets, |a| a),
            O::NetworkPolicy(e) => self.part::<NetworkPolicy, _>(e, |i| &mut i.world.network_policies, |a| a),
            O::Binding(e) => {
                self.each::<RoleBinding, _>(e, |i| &mut i.world.bindings, |i, c| i.owner(&c.key.namespace))
            }
        }
    }

    fn each<K: kube::Resource<DynamicType = ()>, T>(
        &mut self,
        event: Event<T>,
        store: fn(&mut Self) -> &mut Store<T>,
        react: impl Fn(&mut Self, Change<T>),
    ) {
        for change in store(self).apply(event) {
            let unreadable = store(self).unreadable(&change.key).cloned();
            if self.note(ObjectRef::of::<K>(&change.key), unreadable) {
                react(self, change);
            }
        }
    }

    /// Notes that an object has changed, and returns whether to react. An unreadable version is reported instead: it
    /// leaves the last good one in place, which is already indexed.
    fn note(&mut self, target: ObjectRef, unreadable: Option<(Revision, String)>) -> bool {
        let readable = unreadable.is_none();
        if self.world.unreadable.remove(&target).is_some() || !readable {
            self.out.tasks.push(Task::Unreadable(target.clone()));
            self.world.unreadable.extend(unreadable.map(|cause| (target.clone(), cause)));
        }
        self.observed.push(target);
        readable
    }

    /// An object that is part of a fleet.
    fn part<K: kube::Resource<DynamicType = ()>, T>(
        &mut self,
        event: Event<T>,
        store: fn(&mut Self) -> &mut Store<T>,
        applied: fn(&T) -> &Applied,
    ) {
        self.each::<K, T>(event, store, |this, Change { key, old }| {
            let proxy = store(this).get(&key).or(old.as_ref()).and_then(|part| applied(part).proxy.clone());
            this.out.tasks.extend(proxy.map(Task::Proxy));
        });
    }

    fn owner(&mut self, namespace: &str) {
        self.out.tasks.extend(self.records.owner_of(namespace).cloned().map(Task::Tenant));
    }

    fn config(&mut self, Change { key, old }: Change<HubConfig>) {
        self.out.tasks.push(Task::Config);
        if old.as_ref().map(|old| &old.spec) != self.records.configs.get(&key).map(|new| &new.spec) {
            self.out.derive.insert(Derive::Policies);
            self.out.everything(self.records, self.world, self.allocations);
            self.out.all_imports(self.records);
            self.changed.push(Changed::Config);
        }
        let configs = [old.as_ref(), self.records.configs.get(&key)];
        let [before, after] = configs.map(|config| config?.spec.reserved_cidrs.as_ref());
        if before != after {
            self.out.derive.extend(self.world.policies.keys().cloned().map(Derive::Nodes));
        }
    }

    fn tenant(&mut self, Change { key, old }: Change<Tenant>) {
        let (world, new) = (&mut *self.world, self.records.tenants.get(&key));
        for (tenant, present) in [(old.as_ref(), false), (new, true)] {
            let Some(namespace) = tenant.map(|tenant| Arc::from(tenant.wanted_namespace())) else { continue };
            world.wanting.set(&namespace, &key.name, present);
            self.out.derive.insert(Derive::Policy(namespace));
        }
        world.restored.remove(&key.name);
        world.restored.extend(new.filter(|new| policy::is_restored(new)).map(|_| key.name.clone()));
        if std::mem::replace(&mut world.restoring, !world.restored.is_empty()) != world.restoring {
            self.out.tasks.push(Task::Waiting);
        }
        self.out.tasks.push(Task::Tenant(key.name.clone()));
        self.changed.push(Changed::Tenant(key.name));
    }

    fn namespace(&mut self, Change { key, old }: Change<NamespaceRecord>) {
        self.out.derive.insert(Derive::Policy(key.name.clone()));
        for tenant in self.world.wanting.get(&key.name) {
            self.out.tasks.push(Task::Tenant(tenant.clone()));
            self.changed.push(Changed::Tenant(tenant.clone()));
        }
        if old.is_some_and(|old| old.tenant.is_some()) && !self.records.namespaces.contains(&key) {
            self.out.claim_holders(self.allocations, Some(&key.name));
        }
    }

    fn secret(&mut self, Change { key, old }: Change<SecretRecord>) {
        self.secrets_in(&key.namespace);
        let same = old.as_ref().map(|old| &old.data) == self.records.secrets.get(&key).map(|new| &new.data);
        let of_a_proxy =
            || self.records.proxies.in_namespace(&key.namespace).any(|(proxy, _)| workload_key(proxy) == key);
        if self.records.owner_of(&key.namespace).is_none() && !same && !of_a_proxy() {
            // It may be the authority, which every token and certificate follows.
            self.out.tasks.extend(self.records.tenants.iter().map(|(tenant, _)| Task::Tenant(tenant.name.clone())));
            self.out.proxies(self.records, self.world, self.allocations);
        }
        self.changed.push(Changed::Secret(key));
    }

    fn secrets_in(&mut self, namespace: &str) {
        self.owner(namespace);
        self.out
            .tasks
            .extend(self.records.proxies.in_namespace(namespace).map(|(proxy, _)| Task::Proxy(proxy.clone())));
        self.changed.extend(self.records.owner_of(namespace).cloned().map(Changed::Tenant));
        self.world.serving.check_identities(self.records, namespace);
    }

    fn balancer(&mut self, Change { key, old }: Change<BalancerRecord>) {
        let new = self.records.balancers.get(&key);
        for (record, present) in [(old.as_ref(), false), (new, true)] {
            let Some(record) = record else { continue };
            let front = front_key(&key, &record.spec);
            self.world.members.set(&front, &key.name, present);
            for address in record.shown_addresses.iter().filter(|_| record.is_undecided()) {
                self.world.reclaiming.set(address, &(front.clone(), key.name.clone()), present);
                self.out.tasks.push(Task::Waiting);
            }
            self.out.tasks.extend([Task::Ports(key.clone()), Task::Front(front)]);
        }
        let served = |r: &BalancerRecord| {
            (r.provenance.digest, r.provenance.cluster.clone(), r.received, r.status.source_ranges_at_front)
        };
        if old.as_deref().map(served) != new.map(|new| served(new)) {
            let quota = self.world.quotas.entry(key.namespace.clone()).or_default();
            old.iter().for_each(|old| quota.count(&key.name, old.received, None));
            new.iter().for_each(|new| quota.count(&key.name, new.received, Some(Size::of(&new.spec))));
            self.out.derive.extend([Derive::Quota(key.namespace.clone()), Derive::Resources(key.clone())]);
            old.iter().for_each(|old| self.out.servers_of(&key, &old.spec));
            let tenant = self.records.owner_of(&key.namespace).cloned();
            self.out.alarms.extend(tenant.map(|tenant| (Task::Tenant(tenant), COUNT_DELAY)));
        }
        self.changed.push(Changed::LoadBalancer(key));
    }

    fn pool(&mut self, Change { key, old }: Change<PoolRecord>) {
        self.out.tasks.push(Task::Pool(key.name.clone()));
        let version = |pool: &fairlead_runtime::Entry<PoolRecord>| (pool.revision.uid.clone(), pool.generation);
        if old.as_ref().map(version) != self.world.pools.get(&key).map(version) {
            let pools = old.iter().chain(self.world.pools.get(&key));
            self.out.claimants(self.world, pools.flat_map(|pool| &pool.networks).copied());
            self.out.everything(self.records, self.world, self.allocations);
        }
    }

    fn page(&mut self, Change { key, old }: Change<Option<Page>>, new: Option<&PageRecord>) {
        let Some(page) = new.map(|record| record.page.clone()).or(old.and_then(|old| old.value)) else {
            return tracing::warn!(ledger = %key, "ignoring a Ledger that the hub did not write under this name");
        };
        let was_idle =
            |allocations: &Allocations, proxy| allocations.ports(proxy).is_none_or(|allocator| allocator.held() == 0);
        let idle = if let Space::Ports(proxy) = &page.space { was_idle(self.allocations, proxy) } else { false };
        let mut tenants: Vec<Arc<str>> = Vec::new();
        let (held, concerned) = (self.allocations.addresses.held(), self.allocations.load(&page, new));
        let slots = concerned.iter().map(|(slot, _)| slot).collect::<BTreeSet<_>>().len();
        let only_taken = self.allocations.addresses.held() == held + slots;
        for (slot, owner) in concerned {
            tenants.extend(self.records.owner_of(&owner.namespace).cloned());
            if page.space == Space::Addresses {
                self.out.claimants(self.world, [addresses::address(slot)]);
                self.out.tasks.push(Task::Front(owner));
            } else {
                self.out.balancer(self.records, &owner);
                self.out.derive.insert(Derive::Resources(owner));
            }
        }
        self.out.alarms.extend(tenants.into_iter().map(|tenant| (Task::Tenant(tenant), COUNT_DELAY)));
        match &page.space {
            Space::Addresses => {
                let pools = self.world.pools.iter().map(|(pool, _)| (Task::Pool(pool.name.clone()), COUNT_DELAY));
                self.out.alarms.extend(pools);
                self.out.tasks.extend((!only_taken).then_some(Task::Waiting));
            }
            Space::Ports(proxy) if idle => self.out.tasks.push(Task::Proxy(proxy.clone())),
            Space::Ports(proxy) => self.out.alarms.push((Task::Proxy(proxy.clone()), COUNT_DELAY)),
        }
        self.out.tasks.push(Task::Page(page));
    }

    fn service(&mut self, Change { key, old }: Change<ServiceRecord>) {
        let World { services, occupants, fronts_of, front_counts, addressed, targeted, fronts_at, .. } =
            &mut *self.world;
        let mut touched = Vec::new();
        for (record, present) in [(old.as_ref(), false), (services.get(&key), true)] {
            let Some(record) = record else { continue };
            let cluster_ips = record.cluster_ips.iter().map(|ip| (*ip, true));
            for (ip, reserves) in cluster_ips.chain(record.ingress_ips().map(|ip| (ip, record.front.is_some()))) {
                occupants.set(&ip, &(key.clone(), reserves), present);
                touched.push(ip);
            }
            if let Some(proxy) = &record.applied.proxy {
                self.out.derive.insert(Derive::Bridge(proxy.clone()));
                self.out.tasks.push(Task::Proxy(proxy.clone()));
            }
            let Some(front) = &record.front else { continue };
            fronts_of.set(&front.proxy, &key, present);
            front.ports.values().for_each(|listener| targeted.set(&(front.proxy.clone(), *listener), &key, present));
            record.ingress_ips().chain(front.requested).for_each(|ip| fronts_at.set(&ip, &key, present));
            let counts = front_counts.entry(front.proxy.clone()).or_default();
            let group = FrontGroup {
                namespace: key.namespace.clone(),
                pool: front.pool().map(str::to_owned),
                local: front.local,
                internal: front.internal,
            };
            if tally(counts, group, present) == 0 {
                self.out.alarms.push((Task::Proxy(front.proxy.clone()), COUNT_DELAY));
            }
            if counts.is_empty() {
                front_counts.remove(&front.proxy);
                self.out.derive.insert(Derive::Bridge(front.proxy.clone()));
            }
            if !front.internal {
                tally(addressed, key.namespace.clone(), present);
            }
            self.out.tasks.extend([Task::Front(key.clone()), Task::Slices(key.clone())]);
        }
        let holdings = |record: &ServiceRecord| {
            let front = record.front.as_ref()?;
            let provided = front.pool().is_none().then(|| (record.ingress.clone(), front.requested));
            Some((front.internal, provided))
        };
        let (had, has) = (old.as_deref().and_then(holdings), services.get(&key).and_then(|new| holdings(new)));
        if had.is_some() && had != has {
            self.out.tasks.push(Task::Waiting);
        }
        self.world.recount_service(self.records, self.out, &key, old.as_deref());
        self.out.tasks.extend(self.world.members.get(&key).map(|name| Task::Ports(key.sibling(name.clone()))));
        self.out.claimants(self.world, touched);
    }

    fn slice(&mut self, Change { key, old }: Change<SliceRecord>) {
        for (record, present) in [(old.as_ref(), false), (self.world.slices.get(&key), true)] {
            let Some(SliceRecord { service, .. }) = record.map(|record| &record.value) else { continue };
            self.world.slices_of.set(service, &key, present);
            match self.world.services.get(service).and_then(|service| service.applied.proxy.clone()) {
                Some(proxy) => drop(self.out.derive.insert(Derive::Bridge(proxy))),
                None => self.out.tasks.push(Task::Slices(service.clone())),
            }
        }
    }

    fn pod(&mut self, Change { key, old }: Change<PodRecord>) {
        let mut touched = Vec::new();
        for (record, present) in [(old.as_ref(), false), (self.world.pods.get(&key), true)] {
            let Some((record, proxy)) = record.and_then(|record| Some((record, record.proxy.as_ref()?))) else {
                continue;
            };
            self.world.pods_of.set(proxy, &key, present);
            // A pod's name may be a Service's too.
            let occupant = (key.sibling(format!("pod/{}", key.name)), true);
            record.addresses.iter().for_each(|ip| self.world.occupants.set(ip, &occupant, present));
            touched.extend(record.addresses.iter().copied());
            self.out.derive.insert(Derive::Bridge(proxy.clone()));
            self.out.tasks.push(Task::Proxy(proxy.clone()));
        }
        self.out.claimants(self.world, touched);
    }
}

/// Counts one more under `key`, or one fewer, and returns how many there are.
fn tally<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K, more: bool) -> usize {
    let before = counts.remove(&key).unwrap_or_default();
    let count = if more { before + 1 } else { before - 1 };
    counts.extend((count > 0).then_some((key, count)));
    count
}
