//! Decides whether kube-proxy or the forwarder carries a front Service with pool addresses.
//!
//! A live Service passes from one to the other through a time in which both have it, so no connection finds neither.

use fairlead_runtime::Key;
use jiff::{SignedDuration, Timestamp};

use super::{FrontPlan, FrontendController};
use crate::cache::services::{Forwarding, Front};
use crate::controllers::{NODES_FOLLOW, Reconciler, Task};

impl Reconciler<'_, FrontendController> {
    /// What should carry the front Service now, if its addresses are a pool's. Both have had it `since` then.
    pub(super) fn forwarding(&mut self, plan: &FrontPlan, since: Option<Timestamp>) -> Forwarding {
        // The forwarder enforces no source ranges.
        let envoy_checks_clients =
            plan.local && !plan.members.iter().any(|member| member.record.status.source_ranges_at_front);
        let can_forward = envoy_checks_clients && plan.proxy == plan.target && self.can_forward(plan.proxy);
        let Some(front) = plan.observed else {
            return if can_forward { Forwarding::Forwarder } else { Forwarding::KubeProxy };
        };
        match front.forwarding {
            now if !self.crds.proxies.contains(plan.target) => now,
            Forwarding::KubeProxy if can_forward => Forwarding::Both,
            Forwarding::KubeProxy => Forwarding::KubeProxy,
            // A forwarder that restarts must not send thousands of Services back to kube-proxy.
            Forwarding::Forwarder if self.suits_forwarded(front, plan.target) => Forwarding::Forwarder,
            Forwarding::Forwarder => Forwarding::Both,
            Forwarding::Both => {
                // kube-proxy can take long over many Services, and the operator can give it longer.
                let drain = SignedDuration::from_secs(self.crds.proxy_settings(plan.proxy).drain().into());
                let (next, overlap) = match can_forward {
                    true => (Forwarding::Forwarder, NODES_FOLLOW),
                    false => (Forwarding::KubeProxy, drain.max(NODES_FOLLOW)),
                };
                let since = since.unwrap_or(self.now);
                self.state.overlapping.insert(plan.key.clone(), since);
                if since + overlap <= self.now {
                    return next;
                }
                self.out.revisit(Task::Front(plan.key.clone()), since + overlap, self.now);
                Forwarding::Both
            }
        }
    }

    /// Whether a front Service that the forwarder carries can stay so in the Proxy `target`.
    pub(super) fn suits_forwarded(&self, front: &Front, target: &Key) -> bool {
        if front.proxy == *target { self.asks_for_forwarder(target) } else { self.can_forward(target) }
    }
}
