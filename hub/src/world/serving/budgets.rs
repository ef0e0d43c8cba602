//! Keeps each Proxy's limits equal to what its resources demand and its status says that it has.

use fairlead_api::{ProxyCapacity, Records};
use fairlead_envoy::{BUDGET_GROUP, Budget, Capacity};
use fairlead_runtime::Key;

use super::Serving;
use crate::task::Derive;
use crate::world::derive::Deriver;

impl Serving {
    /// What a Proxy's Envoys have, once one has said. Every replica reads it from the status, so that all agree.
    pub fn capacity(&self, records: &Records, proxy: &Key) -> Option<Capacity> {
        let stored = records.proxies.get(proxy)?.status.as_ref()?.capacity?;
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
}

impl Deriver<'_> {
    /// Whether a tenant's TCP ports in a Proxy have one limit together.
    pub(super) fn pools(&self, proxy: &Key, tenant: &str) -> bool {
        *proxy.namespace == *self.settings.namespace
            && self.world.serving.budget(proxy).is_some_and(|budget| budget.pools(tenant))
    }

    /// Does `change` to a load balancer in a Proxy, and renders its tenant's others again if they now enter or leave
    /// the gate.
    pub(super) fn repooling(&mut self, balancer: &Key, proxy: &Key, change: impl FnOnce(&mut Self)) {
        let tenant = self.world.policies.get(&balancer.namespace).map(|policy| policy.tenant.clone());
        let pools = |deriver: &Self| tenant.as_ref().is_some_and(|tenant| deriver.pools(proxy, tenant));
        let before = pools(self);
        change(self);
        if pools(self) != before {
            let place = (proxy.clone(), balancer.namespace.clone());
            let carried = self.world.serving.carried.get(&place);
            self.out.derive.extend(carried.map(|name| Derive::Listeners(balancer.sibling(name.clone()))));
        }
    }

    /// Puts a Proxy's limits among its resources. A Proxy that was deleted keeps those that it has.
    pub(super) fn limit(&mut self, proxy: &Key) {
        let serving = &mut self.world.serving;
        let shared = *proxy.namespace == *self.settings.namespace;
        let capacity = serving.capacity(self.records, proxy);
        let known = serving.budgets.get_mut(proxy).zip(capacity);
        if let Some(limits) = known.and_then(|(budget, capacity)| budget.render(capacity, shared)) {
            serving.hold(proxy).set(BUDGET_GROUP, limits);
        }
    }
}
