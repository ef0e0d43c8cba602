//! The caches that the agents' streams share with the control loop. Only the control loop writes to them.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::{
    External, HubConfig, HubConfigSpec, Lifetimes, Proxy, ProxySpec, RelayPorts, Tenant, TenantPolicy, names,
};
use fairlead_proto::Audience;
use fairlead_runtime::Key;

use super::indexed::{Cache, Indexes};
use super::{
    BalancerRecord, ExportIndex, ExportRecord, NamespaceRecord, NodeSetRecord, PodSetRecord, RouteRecord, SecretRecord,
    TlsRecord,
};
use crate::allocate::{Allocations, sockets};
use crate::index::Index;

/// The caches of Fairlead's own resources, with the namespaces and Secrets that belong to them.
#[derive(Default)]
pub struct CrdCache {
    pub configs: Cache<HubConfig>,
    pub tenants: Cache<Tenant, TenantIndex>,
    pub proxies: Cache<Proxy, ProxyIndex>,
    /// The namespaces of the management cluster.
    pub namespaces: Cache<NamespaceRecord>,
    /// The hub's own Secrets, in its namespace and the tenants', each of which is listed on its own.
    pub secrets: Cache<SecretRecord>,
    pub balancers: Cache<BalancerRecord, BalancerIndex>,
    pub node_sets: Cache<NodeSetRecord, NodeSetIndex>,
    pub pod_sets: Cache<PodSetRecord>,
    pub routes: Cache<RouteRecord>,
    /// The Secrets that agents sent, and those that cert-manager has filled for them. A namespace of them is listed together with that of `secrets`.
    pub tls: Cache<TlsRecord>,
    pub exports: Cache<ExportRecord, ExportIndex>,
    /// The relay's ports at the hub's address, from the hub's Service.
    pub relay_ports: RelayPorts,
    /// The hub processes whose heartbeat has not stopped.
    pub replicas: BTreeSet<String>,
}

impl CrdCache {
    /// The hub's settings, if the operator has written any.
    pub fn config(&self) -> Option<&HubConfigSpec> {
        self.configs.get(&Key::cluster(names::HUB_CONFIG)).map(|config| &config.spec)
    }

    /// How long tokens and certificates last.
    pub fn lifetimes(&self) -> Lifetimes {
        self.config().and_then(|config| config.lifetimes).unwrap_or_default()
    }

    pub fn tenant(&self, name: &str) -> Option<&Tenant> {
        self.tenants.get(&Key::cluster(name)).map(|entry| &entry.value)
    }

    /// Whether this tenant's configuration is frozen.
    pub fn is_paused(&self, tenant: &str) -> bool {
        self.config().is_some_and(|config| config.paused)
            || self.tenant(tenant).is_some_and(|tenant| tenant.spec.paused)
    }

    /// One field of a tenant's policy: its own or else the default or, while it is paused, as it was.
    pub(crate) fn in_force<T: ?Sized>(&self, name: &str, field: fn(&TenantPolicy) -> Option<&T>) -> Option<&T> {
        let tenant = self.tenant(name)?;
        match tenant.status.as_ref().and_then(|status| status.applied.as_ref()).filter(|_| self.is_paused(name)) {
            Some(frozen) => field(&frozen.policy),
            None => field(&tenant.spec.policy).or_else(|| field(self.config()?.tenant.as_ref()?)),
        }
    }

    /// A tenant's namespace, if the hub has created it for that tenant and it is not being deleted.
    pub fn namespace_of(&self, tenant: &str) -> Option<Arc<str>> {
        let key = Key::cluster(self.tenant(tenant)?.wanted_namespace());
        let namespace = self.namespaces.get(&key)?;
        (namespace.tenant.as_deref() == Some(tenant) && !namespace.deleting).then_some(key.name)
    }

    /// The Tenant that has a namespace or will have it again, with its name. One that is being deleted will not.
    pub fn tenant_of<'a>(&'a self, namespace: &Arc<str>) -> Option<(&'a Arc<str>, &'a Tenant)> {
        let tenants =
            self.tenants.index.by_namespace.get(namespace).filter_map(|name| Some((name, self.tenant(name)?)));
        let owner = self.owner_of(namespace);
        tenants.filter(|(name, _)| owner.is_none_or(|owner| owner == *name)).find(|(_, tenant)| !tenant.is_deleting())
    }

    /// Whether some Tenant is back from a backup, so that the ledger may lack addresses that are in use.
    pub fn is_restoring(&self) -> bool {
        !self.tenants.index.restored.is_empty()
    }

    /// A Proxy's settings over the defaults.
    pub fn proxy_settings(&self, proxy: &Key) -> ProxySpec {
        let none = ProxySpec::default();
        let defaults = self.config().and_then(|config| config.proxy.as_ref()).unwrap_or(&none);
        self.proxies.get(proxy).map_or(&none, |proxy| &proxy.spec).or(defaults)
    }

    /// The `spec.external` of a Proxy, if the Proxy exists and has one.
    pub fn external(&self, proxy: &Key) -> Option<&External> {
        self.proxies.get(proxy)?.spec.external.as_ref()
    }

    /// Whether a Proxy's Envoys run outside Kubernetes. A deleted Proxy stays external while it has sockets.
    pub fn is_external(&self, allocations: &Allocations, proxy: &Key) -> bool {
        match self.proxies.get(proxy) {
            Some(proxy) => proxy.spec.external.is_some(),
            None => allocations.ports(proxy).is_some_and(|ports| ports.claims_in(sockets::SLOTS).next().is_some()),
        }
    }

    /// The keys of the load balancers behind a front Service.
    pub fn members<'a>(&'a self, front: &'a Key) -> impl Iterator<Item = Key> {
        self.balancers.index.by_front.get(front).map(|name| front.sibling(name.clone()))
    }

    /// The key of a load balancer's front Service, if the load balancer exists.
    pub fn front_of(&self, balancer: &Key) -> Option<Key> {
        self.balancers.get(balancer).map(|record| front_key(balancer, &record.spec))
    }

    /// The tenant that the hub created this namespace for. That Tenant may be gone.
    pub fn owner_of(&self, namespace: &str) -> Option<&Arc<str>> {
        self.namespaces.get(&Key::cluster(namespace))?.tenant.as_ref()
    }
}

#[derive(Debug, Default)]
pub struct TenantIndex {
    /// The names of the Tenants that want each namespace.
    pub by_namespace: Index<Arc<str>, Arc<str>>,
    restored: BTreeSet<Arc<str>>,
}

impl Indexes<Tenant> for TenantIndex {
    fn update(&mut self, key: &Key, tenant: &Tenant, present: bool) {
        self.by_namespace.set(&tenant.wanted_namespace().into(), &key.name, present);
        self.restored.remove(&key.name);
        self.restored.extend((present && is_restored(tenant)).then(|| key.name.clone()));
    }
}

#[derive(Debug, Default)]
pub struct ProxyIndex {
    /// The external Proxies that list each address.
    pub by_address: Index<IpAddr, Key>,
}

impl Indexes<Proxy> for ProxyIndex {
    fn update(&mut self, key: &Key, proxy: &Proxy, present: bool) {
        proxy.spec.external.iter().flat_map(External::ips).for_each(|ip| self.by_address.set(&ip, key, present));
    }
}

#[derive(Debug, Default)]
pub struct BalancerIndex {
    /// The names of the load balancers behind each front Service.
    pub by_front: Index<Key, Arc<str>>,
    /// The front Service and the name of each load balancer that has yet to reclaim an address which its origin shows.
    pub reclaiming: Index<IpAddr, (Key, Arc<str>)>,
}

impl Indexes<BalancerRecord> for BalancerIndex {
    fn update(&mut self, key: &Key, record: &BalancerRecord, present: bool) {
        let front = front_key(key, &record.spec);
        self.by_front.set(&front, &key.name, present);
        for address in record.reclaiming() {
            self.reclaiming.set(address, &(front.clone(), key.name.clone()), present);
        }
    }
}

#[derive(Debug, Default)]
pub struct NodeSetIndex {
    /// The NodeSets that claim each address, each with the time since which it does.
    pub by_address: Index<IpAddr, (u64, Key)>,
}

impl Indexes<NodeSetRecord> for NodeSetIndex {
    fn update(&mut self, key: &Key, set: &NodeSetRecord, present: bool) {
        set.claims().for_each(|(address, since)| self.by_address.set(&address, &(since, key.clone()), present));
    }
}

/// Whether a Tenant came from a backup and has not been dealt with. The hub writes a new Tenant's status before it adds
/// its finalizer, so only a restore gives the finalizer without the status.
pub fn is_restored(tenant: &Tenant) -> bool {
    let finalized = tenant.metadata.finalizers.iter().flatten().any(|finalizer| finalizer == names::TEARDOWN);
    match tenant.status.as_ref().filter(|status| status.applied.is_some()) {
        Some(status) => status.restored_at.is_some(),
        None => finalized,
    }
}

/// The key of the front Service of the load balancer `key`. Only public ones share theirs.
pub fn front_key(key: &Key, spec: &fairlead_proto::LoadBalancer) -> Key {
    let addressing = spec.addressing.as_ref().filter(|_| spec.audience() == Audience::Public);
    match addressing.map(|addressing| &addressing.share_key).filter(|text| !text.is_empty()) {
        Some(share_key) => {
            key.sibling(fairlead_proto::names::hashed(&format!("shared-{share_key}"), &format!("shared:{share_key}")))
        }
        None => key.clone(),
    }
}
