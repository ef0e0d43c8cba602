//! The policy in force for each tenant that has a namespace.

use std::sync::Arc;

use fairlead_api::{AppliedPolicy, Limits, Tenant, Topology, Transport};
use fairlead_proto::{Audience, LoadBalancer, NodePort, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use ipnet::IpNet;

use super::kept::KeptNodes;
use super::names::NameGrant;
use super::nodes::Grant;
use super::ports::AllowedPorts;
use super::{kept, ports, some_of};
use crate::cache::{BalancerRecord, ByTunnel, CrdCache, is_restored};

const DEFAULT_NODE_SUBSET: u32 = 16;
const METALLB_POOL_KEYS: [&str; 2] = ["metallb.io/address-pool", "metallb.universe.tf/address-pool"];

/// What the hub needs to know of a tenant to serve it. A change wakes all of the tenant's load balancers.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    /// The Tenant's name.
    pub tenant: Arc<str>,
    pub namespace: Arc<str>,
    /// The Tenant's settings over the defaults or, while it is paused, as they were.
    pub applied: AppliedPolicy,
    /// The Proxy that should carry the tenant.
    pub proxy: Key,
    /// The shared Proxies that the tenant may choose for its imports.
    pub import_proxies: Vec<Key>,
    /// Where the tenant's nodes must be. `None`: it has no `backendCIDRs`.
    pub backend_networks: Option<Vec<IpNet>>,
    /// The node addresses that the tenant keeps from 0.1.0. `None`: it awaits its migration.
    pub kept: Option<KeptNodes>,
    /// The ports at which the tenant's nodes may be dialled.
    pub ports: Arc<AllowedPorts>,
    /// Whether all of the tenant's traffic takes the tunnel: the transport says so, and the agent has one.
    pub only_by_tunnel: bool,
    /// The DNS records and the certificates that the tenant may have.
    pub names: NameGrant,
    /// Whether the tenant's configuration is frozen.
    pub paused: bool,
    /// Whether the Tenant is being deleted, which ends its exports.
    pub deleting: bool,
    /// Whether the tenant's namespace is being deleted, so that nothing can be created there.
    pub closing: bool,
    /// Whether the Tenant was restored from a backup and its agent has not yet said what still exists.
    pub unconfirmed: bool,
}

impl Policy {
    pub fn limits(&self) -> Limits {
        self.applied.policy.limits.unwrap_or_default()
    }

    /// Whether it is a fault that some of the tenant's nodes, or all, are not admitted.
    pub fn needs_nodes(&self) -> bool {
        !self.only_by_tunnel || self.applied.policy.transport == Some(Transport::NodePort)
    }

    /// Where the tenant may have nodes.
    pub fn grant(&self) -> Grant<'_> {
        let networks = self.backend_networks.as_deref().unwrap_or_default();
        Grant { networks, own: !self.applied.inherits_backend_cidrs, kept: self.kept.as_ref() }
    }

    /// Why one of the tenant's backends gets no traffic, if the backend names a port which may not be dialled.
    pub fn port_refusal(&self, target: &NodePort) -> Option<Verdict> {
        ports::refusal(&self.applied.policy, &self.ports, target)
    }

    /// The pool for the tenant's new load balancers.
    pub fn pool(&self) -> Option<&str> {
        self.applied.policy.address_pool.as_deref().filter(|pool| !pool.is_empty())
    }

    /// Whether the tenant may take addresses from `pool`.
    pub fn may_use(&self, pool: &str) -> bool {
        self.applied.policy.pools().any(|allowed| allowed == pool)
    }

    /// Why the tenant may not have the pool that a load balancer has chosen, if it may not.
    pub fn pool_refusal(&self, crds: &CrdCache, record: &BalancerRecord) -> Option<Verdict> {
        let Some(pool) = record.spec.pool() else {
            let kept = record
                .status
                .chosen_pool()
                .filter(|pool| !self.may_use(pool) && crds.external(&self.proxy).is_none())?;
            let message = format!(
                "its address is from the AddressPool {kept}, which the tenant may no longer use: name another pool, or \
                 make the object again"
            );
            return Some(Verdict::no(Reason::PoolNotAllowed, message));
        };
        let allowed: Vec<_> = self.applied.policy.pools().collect();
        let cause = if crds.external(&self.proxy).is_some() {
            format!("the external Proxy {} has addresses of its own: remove the annotation", self.proxy)
        } else if allowed.contains(&pool) {
            return None;
        } else if allowed.is_empty() {
            "the tenant may use no pool: ask the operator to add this one to the Tenant's addressPools".to_owned()
        } else {
            let remedy = "name one of those, or ask the operator to add this one to the Tenant's addressPools";
            format!("the tenant may use only {}: {remedy}", some_of(allowed.iter()))
        };
        Some(Verdict::no(Reason::PoolNotAllowed, format!("it asks for the AddressPool {pool}, but {cause}")))
    }

    /// Why a new load balancer gets no address, if it names one of the tenant's further pools with MetalLB's key alone.
    /// That key chooses no pool of ours, and the default's address could be a public one.
    pub fn metallb_pool_refusal(&self, record: &BalancerRecord) -> Option<Verdict> {
        let (spec, rules) = (&record.spec, self.applied.policy.annotations.as_ref());
        if spec.pool().is_some() || spec.audience() != Audience::Public || !record.shown_addresses.is_empty() {
            return None;
        }
        let (key, pool) = METALLB_POOL_KEYS.iter().find_map(|key| Some((key, spec.annotations.get(*key)?.trim())))?;
        let reaches_provider = self.pool().is_none() && rules.is_some_and(|rules| rules.passes(key));
        (self.may_use(pool) && self.pool() != Some(pool) && !reaches_provider).then(|| {
            let remedy = "rename the annotation to fairlead.dev/address-pool, or remove it";
            Verdict::no(Reason::PoolNotAllowed, format!("{key} cannot choose the AddressPool {pool}: {remedy}"))
        })
    }

    /// How many nodes each of the tenant's load balancers uses. Zero: all.
    pub fn node_subset(&self) -> u32 {
        self.applied.policy.node_subset.unwrap_or(DEFAULT_NODE_SUBSET)
    }

    /// The hostnames that the tenant may serve. `None`: any.
    pub fn allowed_domains(&self) -> Option<&[String]> {
        self.applied.policy.allowed_domains.iter().flatten().next().map(|_| &*self.names.domains)
    }

    /// The verdict on all that the tenant has, if it is suspended.
    pub fn suspension(&self) -> Option<Verdict> {
        let message = "the operator has suspended this tenant; its addresses stay reserved";
        self.applied.suspended.then(|| Verdict::no(Reason::Suspended, message))
    }

    /// The import Proxy of this name, if the tenant may use it.
    pub fn import_proxy(&self, name: &str) -> Option<&Key> {
        self.import_proxies.iter().find(|proxy| *proxy.name == *name)
    }

    /// The Proxy that should carry one of the tenant's load balancers. A load balancer that has lost its import Proxy
    /// is not served, and waits with its address in the tenant's own Proxy.
    pub fn proxy_for(&self, spec: &LoadBalancer) -> &Key {
        self.import_proxy(&spec.import_proxy).unwrap_or(&self.proxy)
    }

    /// The tenant's own Proxy and its import Proxies.
    pub fn proxies(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.proxy).chain(&self.import_proxies)
    }

    /// Whether `proxy` is the tenant's own Proxy or one of its import Proxies.
    pub fn uses(&self, proxy: &Key) -> bool {
        self.proxies().any(|own| own == proxy)
    }

    /// Whether the tenant's Proxy is one that the hub creates.
    pub fn uses_default_proxy(&self) -> bool {
        *self.proxy.name == *self.applied.policy.topology.unwrap_or_default().default_proxy()
    }
}

/// A Tenant's settings over the defaults or, while it is paused, as they were.
pub fn applied(crds: &CrdCache, name: &str, tenant: &Tenant) -> AppliedPolicy {
    let frozen = tenant.status.as_ref().and_then(|status| status.applied.as_ref()).filter(|_| crds.is_paused(name));
    let mut applied = frozen.cloned().unwrap_or_else(|| {
        let defaults = crds.config().and_then(|config| config.tenant.clone()).unwrap_or_default();
        let mut policy = tenant.spec.policy.or(&defaults);
        let topology = *policy.topology.get_or_insert_default();
        policy.proxy.get_or_insert_with(|| topology.default_proxy().to_owned());
        if tenant.spec.policy.domain.is_none() {
            policy.domain = policy.domain.filter(|domain| !domain.is_empty()).map(|domain| format!("{name}.{domain}"));
        }
        let inherits_backend_cidrs = tenant.spec.policy.backend_cidrs.is_none() && policy.backend_cidrs.is_some();
        AppliedPolicy { policy, inherits_backend_cidrs, suspended: tenant.spec.suspended }
    });
    applied.policy.transport = Some(crds.transport(name));
    applied
}

/// The policy in force in a namespace, if the hub created that for a Tenant that still wants it.
pub fn resolve(crds: &CrdCache, hub_namespace: &str, namespace: &Arc<str>) -> Option<Policy> {
    let name = crds.owner_of(namespace)?;
    let tenant = crds.tenant(name).filter(|tenant| tenant.wanted_namespace() == **namespace)?;
    let applied = applied(crds, name, tenant);
    let home = if applied.policy.topology == Some(Topology::Global) { hub_namespace } else { namespace };
    let cidrs = applied.policy.backend_cidrs.as_ref().filter(|cidrs| !cidrs.is_empty());
    let kept = kept::in_force(tenant, &applied);
    let synced = tenant.synced_cluster().is_some();
    let mut names = NameGrant::of(&applied.policy);
    if tenant.is_deleting() && tenant.confirms_deletion() {
        (names.domain, names.issuer) = (None, None);
    }
    Some(Policy {
        names,
        tenant: name.clone(),
        proxy: Key::new(home, applied.policy.proxy.as_deref()?),
        namespace: namespace.clone(),
        import_proxies: crds
            .import_proxies_of(name)
            .iter()
            .map(|name| Key::new(hub_namespace, name.as_str()))
            .collect(),
        deleting: tenant.is_deleting(),
        backend_networks: cidrs.map(crate::cache::network::networks),
        kept: kept.as_ref().map(KeptNodes::from),
        ports: ports::allowed(&applied.policy, kept.as_ref()).into(),
        only_by_tunnel: crds.by_tunnel(name) == (ByTunnel { services: true, routes: true })
            && tenant.connection().is_some_and(|agent| agent.has_tunnel),
        paused: crds.is_paused(name),
        closing: crds.namespace_of(name).is_none(),
        unconfirmed: is_restored(tenant) && !synced,
        applied,
    })
}
