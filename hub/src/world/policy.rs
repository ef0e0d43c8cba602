//! The policy in force for each tenant that has a namespace.

use std::collections::BTreeMap;
use std::sync::Arc;

use fairlead_api::{AppliedPolicy, ConnectionPhase, Limits, Records, Tenant, Topology, names};
use fairlead_runtime::Key;
use ipnet::IpNet;

const DEFAULT_NODE_SUBSET: u32 = 16;

/// What the plans of a tenant's load balancers need to know of it. When it changes, all of them are made again.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The Tenant's name.
    pub tenant: Arc<str>,
    /// Its settings.
    pub applied: AppliedPolicy,
    /// The Proxy that should carry it.
    pub proxy: Key,
    /// Where its nodes must be. `None`: anywhere that is not someone else's.
    pub backend_networks: Option<Vec<IpNet>>,
    /// Whether its configuration is frozen.
    pub paused: bool,
    /// Whether its namespace is being deleted, so that nothing can be created there.
    pub closing: bool,
    /// Whether it was restored from a backup and its agent has not yet said what still exists.
    pub unconfirmed: bool,
}

impl Policy {
    /// Its limits.
    pub fn limits(&self) -> Limits {
        self.applied.policy.limits.unwrap_or_default()
    }

    /// The pool for its new load balancers.
    pub fn pool(&self) -> Option<&str> {
        self.applied.policy.address_pool.as_deref().filter(|pool| !pool.is_empty())
    }

    /// How many nodes each of its load balancers uses. Zero: all.
    pub fn node_subset(&self) -> u32 {
        self.applied.policy.node_subset.unwrap_or(DEFAULT_NODE_SUBSET)
    }

    /// Whether its Proxy is one that the hub creates.
    pub fn uses_default_proxy(&self) -> bool {
        *self.proxy.name == *default_proxy(self.applied.policy.topology.unwrap_or_default())
    }
}

fn default_proxy(topology: Topology) -> &'static str {
    match topology {
        Topology::PerTenant => "default",
        Topology::Global => "shared",
    }
}

/// A Tenant's settings over the defaults or, while it is paused, as they were.
pub fn applied(records: &Records, name: &str, tenant: &Tenant) -> AppliedPolicy {
    let frozen = tenant.status.as_ref().and_then(|status| status.applied.as_ref()).filter(|_| records.is_paused(name));
    frozen.cloned().unwrap_or_else(|| {
        let defaults = records.config().and_then(|config| config.tenant.clone()).unwrap_or_default();
        let mut policy = tenant.spec.policy.or(&defaults);
        let topology = *policy.topology.get_or_insert_default();
        policy.proxy.get_or_insert_with(|| default_proxy(topology).to_owned());
        AppliedPolicy { policy, suspended: tenant.spec.suspended }
    })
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

/// The policy of each tenant, by its namespace.
pub fn resolve(records: &Records, hub_namespace: &str) -> BTreeMap<Arc<str>, Policy> {
    let resolve = |name: &Arc<str>, tenant: &Tenant| {
        let namespace: Arc<str> = tenant.wanted_namespace().into();
        records.owner_of(&namespace).filter(|owner| *owner == name)?;
        let applied = applied(records, name, tenant);
        let home = if applied.policy.topology == Some(Topology::Global) { hub_namespace } else { &namespace };
        let cidrs = applied.policy.backend_cidrs.as_ref().filter(|cidrs| !cidrs.is_empty());
        let synced = tenant.connection().is_some_and(|agent| agent.phase == ConnectionPhase::Synced);
        let policy = Policy {
            tenant: name.clone(),
            proxy: Key::new(home, applied.policy.proxy.as_deref()?),
            backend_networks: cidrs.map(super::network::networks),
            paused: records.is_paused(name),
            closing: records.namespace_of(name).is_none(),
            unconfirmed: is_restored(tenant) && !synced,
            applied,
        };
        Some((namespace, policy))
    };
    records.tenants.iter().filter_map(|(key, tenant)| resolve(&key.name, tenant)).collect()
}
