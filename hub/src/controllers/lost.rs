//! Tells a load balancer that its tenant has deleted from one that the hub has lost, as it does when a tenant's
//! namespace is deleted. The addresses of a lost one are kept while its Tenant exists, since its origin still shows
//! them. They are released once the agent has listed all its objects again, if that load balancer is not among them.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use fairlead_api::ConnectionPhase;
use jiff::SignedDuration;

use super::{AllowedActions, Reconciler, Wakeups};
use crate::controllers::Task;

/// How long the watches get to bring what an agent has listed.
const LISTING_ARRIVES: SignedDuration = SignedDuration::from_secs(3);
/// How often the leader looks whether a LoadBalancer can be read again, or is gone. No event names who waits for that.
pub(super) const UNREADABLE_POLL: SignedDuration = SignedDuration::from_secs(5);

/// What a controller knows about the holders of addresses. Each holder is named by the task that reconciles it.
#[derive(Debug, Default)]
pub struct Holders {
    /// The holders that the controller has seen with a load balancer, in a namespace that has not been deleted since.
    seen: HashSet<Task>,
    /// The holders whose load balancers are lost, by their Tenant.
    lost: HashMap<Arc<str>, BTreeSet<Task>>,
}

impl Holders {
    /// Wakes the holders whose load balancers a Tenant may yet bring back.
    pub(super) fn wake_lost(&mut self, tenant: &str, wakeups: &mut Wakeups) {
        wakeups.out.tasks.extend(self.lost.remove(tenant).into_iter().flatten());
    }
}

impl<C: AsMut<Holders>> Reconciler<'_, C> {
    /// Notes that `holder` has a load balancer.
    pub(super) fn note_present(&mut self, holder: Task, allowed_actions: AllowedActions) {
        match allowed_actions {
            AllowedActions::Release => self.note_released(&holder),
            AllowedActions::Full(_) | AllowedActions::None => drop(self.state.as_mut().seen.insert(holder)),
        }
    }

    /// Notes that `holder` holds nothing any more.
    pub(super) fn note_released(&mut self, holder: &Task) {
        self.state.as_mut().seen.remove(holder);
    }

    /// Whether `holder`, which has no load balancer, may get it back. If so, it is woken when that changes.
    pub(super) fn is_lost(&mut self, holder: Task, namespace: &Arc<str>) -> bool {
        let Some((name, tenant)) = self.crds.tenant_of(namespace) else { return false };
        if matches!(self.allowed_actions(namespace), AllowedActions::Release) {
            self.note_released(&holder);
        } else if self.state.as_mut().seen.contains(&holder) {
            return false;
        } else if let Some(agent) = tenant.connection().filter(|agent| agent.phase == ConnectionPhase::Synced) {
            // The Tenant may still show a connection from before the namespace was made again. Every listing has a
            // NodeSet, so one from this connection or an earlier one proves that it does not.
            if self.crds.node_sets.in_namespace(namespace).any(|(_, set)| set.provenance.epoch <= agent.epoch) {
                let arrived = agent.since.0 + LISTING_ARRIVES;
                if arrived <= self.now {
                    return false;
                }
                self.out.revisit(holder.clone(), arrived, self.now);
            }
        }
        self.state.as_mut().lost.entry(name.clone()).or_default().insert(holder);
        true
    }
}
