//! Keeps a tenant to its [share](crate::allocate::share) of a pool's addresses and of the management cluster's NodePorts.
//! A Tenant's `limits.loadBalancers` takes the place of its shares.

use std::collections::HashMap;

use fairlead_api::labels;
use fairlead_proto::{Family, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::addresses::Assignment;
use super::pool_addresses::Pool;
use super::{FrontPlan, FrontendController};
use crate::admit::Admissions;
use crate::admit::policy::Policy;
use crate::allocate::share::{CountByNamespace, OtherTenant, Supply};
use crate::cache::services::Forwarding;
use crate::controllers::Reconciler;

/// The NodePorts that front Services have been allowed, and that the cache does not show yet. Without this count, a
/// burst of new load balancers would all find the same ports free.
#[derive(Debug, Default)]
pub struct ReservedNodePorts {
    by_front: HashMap<Key, usize>,
    by_namespace: CountByNamespace,
    /// How many ports there seemed to be when a front Service was last refused some.
    refused_among: Option<usize>,
}

impl ReservedNodePorts {
    /// Takes back what a front Service was promised, and says how many ports that was.
    pub(super) fn withdraw(&mut self, front: &Key) -> usize {
        let ports = self.by_front.remove(front).unwrap_or_default();
        self.by_namespace.count(&front.namespace, ports, false);
        ports
    }

    /// Promises some ports to a front Service that has no promise.
    pub(super) fn give(&mut self, front: &Key, ports: usize) {
        self.by_front.extend((ports > 0).then(|| (front.clone(), ports)));
        self.by_namespace.count(&front.namespace, ports, true);
    }

    /// Whether there are more ports by now than there seemed to be at the last refusal. It says so once.
    pub(super) fn is_outgrown(&mut self, supply: usize) -> bool {
        self.refused_among.take_if(|before| *before < supply).is_some()
    }

    pub(super) fn has(&self, front: &Key) -> bool {
        self.by_front.contains_key(front)
    }
}

/// The tenants other than `own`.
pub(super) fn other_tenants<'a>(admissions: &'a Admissions, own: &'a Policy) -> impl Iterator<Item = &'a Policy> {
    admissions.policies.values().filter(|other| other.namespace != own.namespace && !other.deleting)
}

/// The verdict on a tenant that holds its share of `supply`, which the operator can enlarge by `enlarging`.
pub(super) fn over_share(supply: &str, enlarging: &str) -> Verdict {
    let cause = format!("the tenant holds its share of {supply} and the rest is kept for other tenants");
    let remedy = format!("ask the operator to {enlarging} or to set the Tenant's limits.loadBalancers");
    Verdict::no(Reason::OverShare, format!("{cause}: delete another load balancer, or {remedy}"))
}

impl Reconciler<'_, FrontendController> {
    /// Whether the tenant may take one more address of a pool. A pool that is full is no matter of shares.
    pub(super) fn check_pool_share(&mut self, plan: &FrontPlan, pool: Pool, family: Family) -> Result<(), Verdict> {
        let (crds, ranges) = (self.crds, pool.ranges.of(family).cloned().collect::<Vec<_>>());
        let by_namespace = self.allocations.addresses.held_by_namespace(&ranges);
        let supply = Supply {
            size: pool.ranges.size(family),
            used: by_namespace.total(),
            own: by_namespace.of(&plan.key.namespace),
        };
        let others = other_tenants(self.admissions, plan.policy)
            .filter(|other| other.may_use(pool.name) && crds.external(&other.proxy).is_none())
            .map(|other| OtherTenant { held: by_namespace.of(&other.namespace), limit: other.limits().load_balancers });
        if plan.policy.limits().load_balancers.is_some() || supply.used >= supply.size || supply.allows(1, others) {
            return Ok(());
        }
        Err(over_share(&format!("the {family} addresses of the AddressPool {}", pool.name), "add addresses"))
    }

    /// Whether every address of a pool's family is held, or about to be.
    pub(super) fn is_full(&mut self, pool: Pool, family: Family) -> bool {
        let ranges: Vec<_> = pool.ranges.of(family).cloned().collect();
        self.allocations.addresses.held_by_namespace(&ranges).total() >= pool.ranges.size(family)
    }

    /// How many more NodePorts the front Service takes at its tenant's wish. What the operator turns on for a front
    /// Service that exists does not count.
    pub(super) fn further_node_ports(&self, plan: &FrontPlan, assignment: &Assignment) -> usize {
        if plan.internal {
            return 0;
        }
        let for_each_port = assignment.takes_node_ports(&self.crds.proxy_settings(plan.proxy));
        let ports: usize = plan.members.iter().filter(|member| member.admitted).map(|member| member.ports.len()).sum();
        let new_ports = ports.saturating_sub(plan.observed.map_or(0, |front| front.ports.len()));
        let has_health_check = plan.local && assignment.forwarding(plan) != Forwarding::Forwarder;
        usize::from(plan.observed.is_none() && has_health_check && ports > 0)
            + if for_each_port { new_ports } else { 0 }
    }

    /// Whether a front Service that does not exist takes the place of one that had as many as `wanted` NodePorts, and
    /// so adds none. Of several that leave a shared front Service at once, only the one that it is labelled with does.
    pub(super) fn replaces_front(&self, plan: &FrontPlan, wanted: usize) -> bool {
        plan.members.iter().filter(|member| member.admitted).any(|member| {
            if self.external_proxy_of(&member.key, member.record).is_some() {
                return true;
            }
            let Some(old) = member.record.status.front_service.as_deref().map(|name| plan.key.sibling(name)) else {
                return false;
            };
            let labels =
                labels::of(Some(&plan.policy.tenant), member.record.spec.origin.as_ref()).into_iter().collect();
            let was_its_own = old == member.key || self.cluster.front(&old).is_some_and(|front| front.labels == labels);
            let had = self.cluster.services.get(&old).map_or(1, |service| service.node_ports.len());
            wanted <= had && (old == *plan.key || (was_its_own && self.is_leaving(&old, plan.key)))
        })
    }

    /// Whether the tenant may take `wanted` more of the management cluster's NodePorts.
    pub(super) fn check_node_port_share(&mut self, plan: &FrontPlan, wanted: usize) -> Result<(), Verdict> {
        let (taken, reserved) = (&self.cluster.services.index.node_ports, &self.state.reserved.by_namespace);
        let held = |namespace: &str| taken.fronts.of(namespace) + reserved.of(namespace);
        let used = taken.fronts.total() + reserved.total();
        let supply = Supply { size: taken.supply(), used, own: held(&plan.key.namespace) };
        let others = other_tenants(self.admissions, plan.policy)
            .filter(|other| self.crds.external(&other.proxy).is_none())
            .map(|other| OtherTenant { held: held(&other.namespace), limit: None });
        if plan.policy.limits().load_balancers.is_some() || supply.allows(wanted, others) {
            return Ok(());
        }
        self.state.reserved.refused_among = Some(supply.size);
        Err(over_share("the management cluster's NodePorts", "widen --service-node-port-range"))
    }
}
