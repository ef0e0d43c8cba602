//! The units of the hub's work. Each is keyed by the one thing that it brings up to date.

use std::sync::Arc;

use fairlead_proto::{Audience, LoadBalancer};
use fairlead_runtime::{Key, ObjectRef, Write};
use jiff::{SignedDuration, Timestamp};

use crate::allocate::{Allocations, Page, Slot, Space};
use crate::cache::Records;
use crate::serve::balancers::Count;
use crate::world::{World, front_key};

/// Work that every replica does in memory. All of it is done before any [`Task`] reads the outcome, and in the order
/// of these variants, so that a burst of changes to what comes first costs one run of what comes later.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Derive {
    /// The policy in force for each tenant.
    #[default]
    Policies,
    /// The policy in force in this namespace.
    Policy(Arc<str>),
    /// Which load balancers and Routes of this namespace are within the limits.
    Quota(Arc<str>),
    /// Which nodes of this namespace may get traffic.
    Nodes(Arc<str>),
    /// The pods behind this shared Proxy's bridge Service.
    Bridge(Key),
    /// The Envoy resources that this namespace's load balancers share.
    SharedResources(Arc<str>),
    /// Whether this Route is admitted, its encoding, and what it refers to.
    Route(Key),
    /// The Envoy resource of this Secret.
    Secret(Key),
    /// Where this load balancer is served, and all its Envoy resources.
    Resources(Key),
    /// Those of its listeners that have no servers.
    Listeners(Key),
    /// Those of its listener with servers on this port, with the Routes attached there.
    Servers(Key, u16),
    /// Those of the destination with this namespace and id.
    Destination(Key),
    /// Whether this namespace's load balancers that move to this Proxy have all arrived.
    Arrival(Arc<str>, Key),
    /// What this namespace kept in this Proxy for open connections, since the departure with this number.
    Drained(Arc<str>, Key, u64),
    /// A count of the connections that are open in this Proxy's Envoys.
    Count(Key),
}

/// Work that ends in writes. Only the leader does it, except for `Report`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Task {
    /// The HubConfig's status.
    Config,
    /// This Tenant's namespace, token, status and teardown.
    Tenant(Arc<str>),
    /// This NodeSet's status.
    NodeSet(Key),
    /// This Route's status.
    Route(Key),
    /// This Export's status.
    Export(Key),
    /// This AddressPool's status.
    Pool(Arc<str>),
    /// This load balancer's listener ports.
    Ports(Key),
    /// This front Service, its addresses, and the status of the load balancers behind it.
    Front(Key),
    /// Every front Service that waits for an address.
    Waiting,
    /// This front Service's EndpointSlices.
    Slices(Key),
    /// This Proxy's fleet and status.
    Proxy(Key),
    /// This page's staged claims.
    Page(Page),
    /// What this Proxy's Envoys have told this replica.
    Report(Key),
    /// The Event that says that the hub cannot read this object.
    Unreadable(ObjectRef),
}

impl Task {
    /// The lane in which it queues: a tenant's bulk work delays neither other tenants nor the hub's own.
    pub fn flow(&self) -> Arc<str> {
        match self {
            Self::Ports(key) | Self::Front(key) | Self::Slices(key) | Self::Route(key) | Self::Export(key) => {
                key.namespace.clone()
            }
            _ => Arc::default(),
        }
    }
}

/// How long a count in some status may lag, so that a burst of changes costs it one write.
pub const COUNT_DELAY: SignedDuration = SignedDuration::from_secs(1);

/// What follows from an input or a plan.
#[derive(Debug, Default)]
pub struct Effects {
    /// Work in memory.
    pub derive: std::collections::BTreeSet<Derive>,
    /// Work in memory for later.
    pub deferred: Vec<(Derive, SignedDuration)>,
    /// Tasks to do.
    pub tasks: Vec<Task>,
    /// Tasks to do later.
    pub alarms: Vec<(Task, SignedDuration)>,
    /// Writes to send.
    pub writes: Vec<Write>,
    /// Envoys to read.
    pub counts: Vec<Count>,
}

impl Effects {
    /// Does `task` again at `at`.
    pub fn revisit(&mut self, task: Task, at: Timestamp, now: Timestamp) {
        self.alarms.push((task, at.duration_since(now)));
    }

    /// Plans a load balancer again.
    pub fn balancer(&mut self, records: &Records, key: &Key) {
        self.tasks.push(Task::Ports(key.clone()));
        self.front_of(records, key);
    }

    /// Plans the front Service of a load balancer again.
    pub fn front_of(&mut self, records: &Records, key: &Key) {
        self.tasks.extend(records.balancers.get(key).map(|record| Task::Front(front_key(key, &record.spec))));
    }

    /// Plans all load balancers of a namespace again.
    pub fn fronts_in(&mut self, records: &Records, namespace: &str) {
        records.balancers.in_namespace(namespace).for_each(|(key, _)| self.balancer(records, key));
    }

    /// The same, and also its Routes, its Exports, and what is left of load balancers that are gone.
    pub fn namespace(&mut self, records: &Records, world: &World, allocations: &Allocations, namespace: &str) {
        self.fronts_in(records, namespace);
        self.tasks.extend(records.routes.in_namespace(namespace).map(|(key, _)| Task::Route(key.clone())));
        self.tasks.extend(records.exports.in_namespace(namespace).map(|(key, _)| Task::Export(key.clone())));
        let services = world.services.in_namespace(namespace).map(|(key, _)| key);
        self.tasks.extend(services.flat_map(|key| [Task::Front(key.clone()), Task::Slices(key.clone())]));
        self.claim_holders(allocations, Some(namespace));
    }

    /// Renders all that a namespace has again.
    pub fn resources_in(&mut self, records: &Records, world: &World, namespace: &Arc<str>) {
        self.derive.extend(records.balancers.in_namespace(namespace).map(|(key, _)| Derive::Resources(key.clone())));
        self.derive.extend(records.routes.in_namespace(namespace).map(|(key, _)| Derive::Route(key.clone())));
        self.derive.extend(records.tls.in_namespace(namespace).map(|(key, _)| Derive::Secret(key.clone())));
        self.endpoints_in(records, world, namespace);
    }

    /// Renders again what sends to a namespace's nodes, or admits them as clients.
    pub fn endpoints_in(&mut self, records: &Records, world: &World, namespace: &Arc<str>) {
        self.derive.extend(records.balancers.in_namespace(namespace).map(|(key, _)| Derive::Listeners(key.clone())));
        self.derive.extend(world.routing.destinations_in(namespace).cloned().map(Derive::Destination));
        if let Some(tenant) = records.owner_of(namespace) {
            self.importers_from(world, tenant);
        }
    }

    /// Renders the listeners again that have servers in this version of a load balancer.
    pub fn servers_of(&mut self, key: &Key, spec: &LoadBalancer) {
        let listeners = spec.listeners.iter().filter(|listener| !listener.servers.is_empty());
        self.derive.extend(listeners.map(|listener| Derive::Servers(key.clone(), listener.key().number)));
    }

    /// Admits every tenant's imports again, which depend on their Proxies' settings.
    pub fn all_imports(&mut self, records: &Records) {
        let imports = records.balancers.iter().filter(|(_, record)| record.spec.audience() == Audience::Importer);
        self.derive.extend(imports.map(|(key, _)| Derive::Resources(key.clone())));
    }

    /// Plans the tenants that use a Proxy again, with their load balancers.
    pub fn users_of(&mut self, records: &Records, world: &World, proxy: &Key) {
        for namespace in world.users_of(proxy) {
            self.tasks.extend(records.owner_of(namespace).cloned().map(Task::Tenant));
            self.fronts_in(records, namespace);
        }
    }

    /// Plans again whoever holds a port or an address, in `namespace` if that is given. They may no longer exist.
    pub fn claim_holders(&mut self, allocations: &Allocations, namespace: Option<&str>) {
        let ports = allocations.all_ports().map(|(_, allocator)| (allocator, Task::Ports as fn(Key) -> Task));
        for (allocator, task) in ports.chain([(&allocations.addresses, Task::Front as fn(Key) -> Task)]) {
            self.tasks.extend(allocator.holders(namespace).cloned().map(task));
        }
    }

    /// Plans every Proxy again, also those of which only parts are left.
    pub fn proxies(&mut self, records: &Records, world: &World, allocations: &Allocations) {
        let workloads = world.deployments.iter().chain(world.daemon_sets.iter()).map(|(_, workload)| &workload.applied);
        let others = world.budgets.iter().chain(world.network_policies.iter()).map(|(_, applied)| &applied.value);
        let parts = workloads.chain(others).filter_map(|applied| applied.proxy.as_ref());
        let known =
            records.proxies.iter().map(|(proxy, _)| proxy).chain(allocations.all_ports().map(|(proxy, _)| proxy));
        self.tasks.extend(known.chain(parts).cloned().map(Task::Proxy));
    }

    /// Plans everything again, and so finds every orphan.
    pub fn everything(&mut self, records: &Records, world: &World, allocations: &Allocations) {
        self.tasks.push(Task::Config);
        self.tasks.extend(world.unreadable.keys().cloned().map(Task::Unreadable));
        self.tasks.extend(records.tenants.iter().map(|(key, _)| Task::Tenant(key.name.clone())));
        self.tasks.extend(records.node_sets.iter().map(|(key, _)| Task::NodeSet(key.clone())));
        self.tasks.extend(records.routes.iter().map(|(key, _)| Task::Route(key.clone())));
        self.tasks.extend(records.exports.iter().map(|(key, _)| Task::Export(key.clone())));
        self.tasks.extend(world.pools.iter().map(|(key, _)| Task::Pool(key.name.clone())));
        self.proxies(records, world, allocations);
        records.balancers.iter().for_each(|(key, _)| self.balancer(records, key));
        self.claim_holders(allocations, None);
        let fronts = world.services.iter().filter(|(_, service)| service.front.is_some()).map(|(key, _)| key);
        self.tasks.extend(fronts.flat_map(|key| [Task::Front(key.clone()), Task::Slices(key.clone())]));
        self.tasks.extend(world.slices_of.keys().cloned().map(Task::Slices));
    }

    /// Writes the page on which a claim on `slot` was staged.
    pub fn flush(&mut self, space: Space, slot: Slot) {
        self.tasks.push(Task::Page(Page::holding(space, slot)));
    }
}
