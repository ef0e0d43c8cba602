//! Keeps each Proxy's limits equal to what its resources demand and its status says that it has.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::ProxyCapacity;
use fairlead_envoy::{BUDGET_GROUP, Budget, Capacity, EndpointLimits, Urgency, Usage, XdsCache};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::SignedDuration;

use super::group::Group;
use super::proxies::ProxyResources;
use crate::cache::CrdCache;
use crate::changes::Change;
use crate::serve::{ServeStage, Work};

/// How long a count of open connections waits if no limit is waiting for it.
const COUNT_LATER: SignedDuration = SignedDuration::from_secs(5);

/// A request to count what is open in the Envoys of a Proxy that are connected to this replica.
#[derive(Debug)]
pub struct Count {
    pub proxy: Key,
    pub xds_cache: Arc<XdsCache>,
    /// The names and addresses of the Envoys that are pods. The hub cannot reach the others.
    pub pods: Vec<(String, IpAddr)>,
}

impl ProxyResources {
    /// What a Proxy's Envoys have, once one has said. Every replica reads it from the status, so that all agree.
    pub fn capacity(&self, crds: &CrdCache, proxy: &Key) -> Option<Capacity> {
        let stored = crds.proxies.get(proxy)?.status.as_ref()?.capacity?;
        let ProxyCapacity { descriptors, heap_mib, workers, max_connections } = stored;
        Some(Capacity { descriptors, heap_mib, workers, max_connections })
    }

    /// What the resources of a Proxy demand.
    pub fn budget(&self, proxy: &Key) -> Option<&Budget> {
        self.budgets.get(proxy)
    }

    /// Follows a change to a Proxy, whose capacity may be another.
    pub fn review_budget(&mut self, proxy: &Key) {
        if self.budgets.contains_key(proxy) {
            self.hold(proxy);
        }
    }

    /// Takes the answer to a [`Count`].
    pub fn counted(&mut self, proxy: &Key, usage: &Usage) {
        self.budgets.get_mut(proxy).into_iter().for_each(|budget| budget.end_count(usage));
        self.review_budget(proxy);
    }

    /// How a tenant's backends are cut back. Its destinations are the same in every Proxy, so the fullest decides.
    pub fn endpoint_limits(&self, tenant: &str) -> EndpointLimits {
        let limits = self.endpoint_limits.values().filter_map(|tenants| tenants.get(tenant));
        limits.fold(EndpointLimits::default(), |all, one| all.and(*one))
    }

    /// Says so if the health checks that one of a tenant's `groups` asks for are left out.
    pub fn unchecked(&self, tenant: &str, proxy: &Key, mut groups: impl Iterator<Item = Group>) -> Option<Verdict> {
        let budget = self.budget(proxy).filter(|_| self.endpoint_limits(tenant).unchecked)?;
        let message = "its nodes get no health checks, because those of all this tenant's backends need more file \
                       descriptors than its Envoys have for them: use fewer checked backends, or ask the operator to \
                       raise the Envoys' limit on open files";
        groups
            .any(|group| budget.has_checks(&group.to_string()))
            .then(|| Verdict::yes(Reason::HealthChecksOff, message))
    }
}

impl ServeStage<'_> {
    /// Whether a tenant's TCP ports in a Proxy have one limit together.
    pub fn uses_gate(&self, proxy: &Key, tenant: &str) -> bool {
        self.is_shared(proxy) && self.serving.proxies.budget(proxy).is_some_and(|budget| budget.uses_gate(tenant))
    }

    fn is_shared(&self, proxy: &Key) -> bool {
        *proxy.namespace == *self.settings.namespace
    }

    /// Does `change` to a load balancer in a Proxy, and renders its tenant's others again if they now enter or leave
    /// the gate.
    pub fn changing_gate(&mut self, balancer: &Key, proxy: &Key, change: impl FnOnce(&mut Self)) {
        let tenant = self.admissions.policies.get(&balancer.namespace).map(|policy| policy.tenant.clone());
        let uses_gate = |stage: &Self| tenant.as_ref().is_some_and(|tenant| stage.uses_gate(proxy, tenant));
        let before = uses_gate(self);
        change(self);
        if uses_gate(self) != before {
            let place = (proxy.clone(), balancer.namespace.clone());
            let carried = self.serving.proxies.carried.get(&place);
            self.serving.pending.extend(carried.map(|name| Work::Listeners(balancer.sibling(name.clone()))));
        }
    }

    /// Asks for the work that makes routes and endpoints fit in the Proxies that have changed. It must be done before
    /// their Envoys get anything. `judged` has the namespaces whose Routes have been judged in this run.
    pub fn fit(&mut self, judged: &mut BTreeSet<Arc<str>>) {
        let changed: Vec<Key> = self.serving.proxies.held.keys().cloned().collect();
        for proxy in &changed {
            // A Proxy that was deleted keeps the limits that it has.
            let (capacity, shared) = (self.serving.proxies.capacity(self.crds, proxy), self.is_shared(proxy));
            if let Some((budget, capacity)) = self.serving.proxies.budgets.get_mut(proxy).zip(capacity) {
                budget.set_capacity(capacity, shared);
            }
        }
        if !self.fit_routes(&changed, judged) {
            changed.iter().for_each(|proxy| self.fit_endpoints(proxy));
        }
    }

    fn fit_endpoints(&mut self, proxy: &Key) {
        let serving = &mut self.serving.proxies;
        let limits = serving.budget(proxy).into_iter().flat_map(Budget::endpoint_limits);
        let new: BTreeMap<Arc<str>, _> = limits.map(|(tenant, limits)| (tenant.into(), limits)).collect();
        let old = serving.endpoint_limits.remove(proxy).unwrap_or_default();
        serving.endpoint_limits.extend((!new.is_empty()).then(|| (proxy.clone(), new.clone())));
        for tenant in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [before, after] = [&old, &new].map(|limits| limits.get(tenant).copied().unwrap_or_default());
            let Some(namespace) = self.crds.namespace_of(tenant).filter(|_| before != after) else { continue };
            self.changes.push(Change::EndpointLimits { namespace, checks: before.unchecked != after.unchecked });
        }
    }

    /// Puts a Proxy's limits among its resources, and asks for a count of its connections if they need one.
    pub fn limit(&mut self, proxy: &Key) {
        let xds_cache = self.serving.proxies.hold(proxy);
        let Some(budget) = self.serving.proxies.budgets.get_mut(proxy) else { return };
        let Some(mut limits) = budget.render() else { return };
        // These limits hold only in the Envoys of this replica. With none, nothing is open under them.
        if xds_cache.sync_summary().envoys == 0 && budget.urgency().is_some() && budget.begin_count() {
            budget.end_count(&Usage::default());
            limits = budget.render().unwrap_or(limits);
        }
        xds_cache.set(BUDGET_GROUP, limits);
        let delay = |urgency| if urgency == Urgency::Now { SignedDuration::ZERO } else { COUNT_LATER };
        self.serving.deferred.extend(budget.urgency().map(|urgency| (Work::Count(proxy.clone()), delay(urgency))));
    }

    pub fn count(&mut self, proxy: Key) {
        let serving = &mut self.serving.proxies;
        let Some(xds_cache) = serving.xds_caches.get(&proxy).map(|xds_cache| xds_cache.clone()) else { return };
        if serving.budgets.get_mut(&proxy).is_some_and(Budget::begin_count) {
            let connected = xds_cache.reports();
            let pods = self.cluster.pods(&proxy).filter(|(key, _)| connected.contains_key(&*key.name));
            let pods = pods.filter_map(|(key, pod)| Some((key.name.to_string(), *pod.addresses.first()?))).collect();
            self.serving.counts.push(Count { proxy, xds_cache, pods });
        }
    }
}
