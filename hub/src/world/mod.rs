//! The management cluster as the hub sees it, beside its own [`Records`]: the stores, their reverse indexes, and what
//! every replica derives from them.
//!
//! [`ingest`] takes in watch events and names the work that each causes. [`derive`] does the part of it that stays in
//! memory, down to Envoy's resources. Plans only read the world.

pub mod derive;
pub mod external;
pub mod ingest;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use dashmap::DashMap;
use fairlead_api::{ProxySpec, Tenant, Workload, names};
use fairlead_envoy::XdsCache;
use fairlead_proto::{Audience, LoadBalancer};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key, ObjectRef, Revision, Store};
use ipnet::IpNet;

use crate::admit::audience;
pub use crate::admit::node_sets::Admitted;
use crate::admit::policy::Policy;
use crate::admit::quota::Quota;
use crate::allocate::Page;
use crate::cache::Records;
use crate::cache::network::{NodeRecord, PoolRecord};
use crate::cache::services::{Front, ServiceRecord};
use crate::cache::slices::{Endpoint, SliceRecord};
use crate::cache::workloads::{Applied, PodRecord, WorkloadRecord};
use crate::index::{Index, Links};
use crate::task::Derive;

/// The Envoy resources and streams of each Proxy, shared with the xDS server.
pub type XdsCaches = Arc<DashMap<Key, Arc<XdsCache>>>;

/// What some front Services have in common.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FrontGroup {
    pub namespace: Arc<str>,
    /// `None`: a provider gives their addresses.
    pub pool: Option<String>,
    /// Whether they need an Envoy on the node that traffic enters by.
    pub local: bool,
    /// Whether they have cluster IPs alone.
    pub internal: bool,
}

/// See the module.
#[derive(Debug, Default)]
pub struct World {
    /// All Services.
    pub services: Store<ServiceRecord>,
    /// The slices of our Services.
    pub slices: Store<SliceRecord>,
    /// The Envoy pods.
    pub pods: Store<PodRecord>,
    /// Our Deployments.
    pub deployments: Store<WorkloadRecord>,
    /// Our DaemonSets.
    pub daemon_sets: Store<WorkloadRecord>,
    /// Our PodDisruptionBudgets.
    pub budgets: Store<Applied>,
    /// Our NetworkPolicies.
    pub network_policies: Store<Applied>,
    /// Our RoleBindings.
    pub bindings: Store<Applied>,
    /// The management nodes.
    pub nodes: Store<NodeRecord>,
    /// The AddressPools.
    pub pools: Store<PoolRecord>,
    /// The page that each Ledger is, if it is one. Its claims are in the books.
    pub pages: Store<Option<Page>>,
    /// The objects of any kind whose present version cannot be read, with that version and the cause.
    pub unreadable: BTreeMap<ObjectRef, (Revision, String)>,

    /// The names of the load balancers behind each front Service.
    pub members: Index<Key, Arc<str>>,
    /// The front Services that lead to each Proxy.
    pub fronts_of: Index<Key, Key>,
    /// The same, counted.
    pub front_counts: HashMap<Key, BTreeMap<FrontGroup, usize>>,
    /// How many front Services of each namespace take an address of a pool or a provider.
    pub addressed: BTreeMap<Arc<str>, usize>,
    /// The management cluster's NodePorts.
    pub node_ports: crate::cache::node_ports::NodePorts,
    /// The front Services that send to a Proxy's listener port.
    pub targeted: Index<(Key, u16), Key>,
    /// The front Services that have, or ask a provider for, an address.
    pub fronts_at: Index<IpAddr, Key>,
    /// The front Services whose load balancers have yet to reclaim an address that their origins show.
    pub reclaiming: Index<IpAddr, (Key, Arc<str>)>,
    /// The external Proxies that list an address.
    pub external_at: Index<IpAddr, Key>,
    /// The slices of each Service.
    pub slices_of: Index<Key, Key>,
    /// The pods of each Proxy.
    pub pods_of: Index<Key, Key>,
    /// What has an address in the management cluster, and whether that reserves it.
    pub occupants: Index<IpAddr, (Key, bool)>,
    /// Since when which NodeSets have claimed an address.
    pub node_claims: Index<IpAddr, (u64, Key)>,
    /// The management nodes that have each network.
    pub node_networks: Index<IpNet, Arc<str>>,
    /// The Tenants that want each namespace.
    pub wanting: Index<Arc<str>, Arc<str>>,
    /// The Tenants that are back from a backup.
    pub restored: BTreeSet<Arc<str>>,

    /// The policy in force, by namespace.
    pub policies: BTreeMap<Arc<str>, Policy>,
    /// The namespaces whose policy names each Proxy, as their own or as a gateway.
    pub bound_for: Index<Key, Arc<str>>,
    /// The namespaces whose policy has each network among its `backendCIDRs`.
    pub grants: Index<IpNet, Arc<str>>,
    /// Whether some Tenant is back from a backup, so that the ledger may lack addresses that are in use.
    pub restoring: bool,
    /// The load balancers against their limits, by namespace.
    pub quotas: HashMap<Arc<str>, Quota>,
    /// The Routes against their limit, by namespace.
    pub route_quotas: HashMap<Arc<str>, Quota>,
    /// The admitted nodes of each NodeSet.
    pub admitted: BTreeMap<Key, Admitted>,
    /// What the slices of a shared Proxy's front Services should list. Absent while that is unknown.
    pub bridges: HashMap<Key, Vec<Endpoint>>,
    /// The admitted Routes, and what they refer to.
    pub routing: crate::serve::routes::Routing,
    /// The Proxies that hold each tenant's destinations and Secrets.
    pub retention: crate::serve::retention::Retention,
    /// From the rendering of admitted listeners and destinations to the exports that they refer to.
    pub imports: Links<Derive, crate::resolve::Import>,
    /// The load balancers that are on their way to another Proxy.
    pub moves: crate::serve::moves::Moves,
    /// What Envoy is served.
    pub serving: crate::serve::balancers::Serving,
}

impl World {
    /// Whether every store has been listed. Until then nothing is derived, served or written.
    pub fn is_listed(&self, records: &Records, hub_namespace: &str) -> bool {
        let listed = [
            // Without its defaults, every tenant that relies on them would be changed.
            records.configs.is_listed("")
                && records.configs.unreadable_keys().all(|key| records.configs.get(key).is_some()),
            records.tenants.is_listed(""),
            records.proxies.is_listed(""),
            records.namespaces.is_listed(""),
            records.secrets.is_listed(hub_namespace),
            records.balancers.is_listed(""),
            records.node_sets.is_listed(""),
            records.routes.is_listed(""),
            records.exports.is_listed(""),
            self.services.is_listed(""),
            self.slices.is_listed(""),
            self.pods.is_listed(""),
            self.deployments.is_listed(""),
            self.daemon_sets.is_listed(""),
            self.budgets.is_listed(""),
            self.network_policies.is_listed(""),
            self.bindings.is_listed(""),
            self.nodes.is_listed(""),
            self.pools.is_listed(""),
            self.pages.is_listed(""),
        ];
        listed.into_iter().all(|listed| listed)
    }

    /// The front Service with this key.
    pub fn front(&self, key: &Key) -> Option<&Front> {
        self.services.get(key)?.front.as_deref()
    }

    /// The slices of a Service.
    pub fn slices(&self, service: &Key) -> impl Iterator<Item = (&Key, &Entry<SliceRecord>)> {
        self.slices_of.get(service).filter_map(|key| Some((key, self.slices.get(key)?)))
    }

    /// The pods of a Proxy.
    pub fn pods(&self, proxy: &Key) -> impl Iterator<Item = (&Key, &Entry<PodRecord>)> {
        self.pods_of.get(proxy).filter_map(|key| Some((key, self.pods.get(key)?)))
    }

    /// A Proxy's workload of one kind.
    pub fn workload(&self, proxy: &Key, kind: Workload) -> Option<&Entry<WorkloadRecord>> {
        let store = if kind == Workload::Deployment { &self.deployments } else { &self.daemon_sets };
        store.get(&workload_key(proxy))
    }

    /// Why its tenant may not have a load balancer, if it may not.
    pub fn refusal(&self, records: &Records, balancer: &Key) -> Option<Verdict> {
        let over_limit = self.quotas.get(&balancer.namespace).and_then(|quota| quota.refusal(&balancer.name));
        let withheld = || self.exposure(records, balancer)?.1.filter(|verdict| !verdict.holds);
        over_limit.cloned().or_else(withheld).or_else(|| {
            audience::refusal(records, self.policies.get(&balancer.namespace)?, &records.balancers.get(balancer)?.spec)
        })
    }

    /// Why a Route is over its tenant's limit, if it is.
    pub fn route_over_limit(&self, route: &Key) -> Option<&Verdict> {
        self.route_quotas.get(&route.namespace)?.refusal(&route.name)
    }

    /// The Tenant that has a namespace or will have it again, with its name. One that is being deleted will not.
    pub fn tenant_of<'a>(&'a self, records: &'a Records, namespace: &Arc<str>) -> Option<(&'a Arc<str>, &'a Tenant)> {
        let tenants = self.wanting.get(namespace).filter_map(|name| Some((name, records.tenant(name)?)));
        let owner = records.owner_of(namespace);
        tenants.filter(|(name, _)| owner.is_none_or(|owner| owner == *name)).find(|(_, tenant)| !tenant.is_deleting())
    }

    /// The nodes of the cluster that sent a load balancer.
    pub fn nodes_of(&self, balancer: &Key, cluster: &str) -> Option<&Admitted> {
        self.admitted.get(&balancer.sibling(fairlead_proto::names::node_set(cluster)))
    }

    /// How many of a namespace's front Services take an address of a pool or a provider.
    pub fn fronts_in(&self, namespace: &str) -> usize {
        self.addressed.get(namespace).copied().unwrap_or_default()
    }

    /// Whether a front Service other than `front` has `address`, asks for it, or is about to reclaim it, or an external
    /// Proxy lists it.
    pub fn is_anothers(&self, front: &Key, address: IpAddr) -> bool {
        // Of two that would reclaim one address, the first to be planned gets it.
        let rival = self.reclaiming.has(&address) && self.reclaiming.get(&address).all(|(other, _)| other != front);
        rival || self.external_at.has(&address) || self.fronts_at.get(&address).any(|other| other != front)
    }

    /// Whether `address` is a node's, a pod's or a Service's, in the management cluster or a tenant.
    pub fn is_occupied(&self, address: IpAddr) -> bool {
        self.occupants.has(&address) || self.node_claims.has(&address) || self.is_on_management_node(address)
    }

    pub fn is_on_management_node(&self, address: IpAddr) -> bool {
        self.node_networks.around(address).next().is_some()
    }

    /// The namespaces that a Proxy carries, or should, or may as a gateway.
    pub fn users_of(&self, proxy: &Key) -> BTreeSet<&Arc<str>> {
        let present = self.front_counts.get(proxy).into_iter().flatten().map(|(group, _)| &group.namespace);
        self.bound_for.get(proxy).chain(present).collect()
    }
}

/// The key of a Proxy's workload, credentials and bridge Service.
pub fn workload_key(proxy: &Key) -> Key {
    proxy.sibling(names::workload(&proxy.name))
}

/// The key of the front Service of the load balancer `key`. Only public ones share theirs.
pub fn front_key(key: &Key, spec: &LoadBalancer) -> Key {
    let addressing = spec.addressing.as_ref().filter(|_| spec.audience() == Audience::Public);
    match addressing.map(|addressing| &addressing.share_key).filter(|share| !share.is_empty()) {
        Some(share) => {
            key.sibling(fairlead_proto::names::hashed(&format!("shared-{share}"), &format!("shared:{share}")))
        }
        None => key.clone(),
    }
}

/// A Proxy's settings over the defaults.
pub fn proxy_settings(records: &Records, proxy: &Key) -> ProxySpec {
    let none = ProxySpec::default();
    let defaults = records.config().and_then(|config| config.proxy.as_ref()).unwrap_or(&none);
    records.proxies.get(proxy).map_or(&none, |proxy| &proxy.spec).or(defaults)
}
