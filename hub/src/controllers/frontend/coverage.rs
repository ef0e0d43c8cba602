//! Tells load balancers that some node of their pool lacks an Envoy or a forwarder. They stay ready, since the other
//! nodes serve, but their condition names the node where connections fail.

use fairlead_api::names;
use fairlead_proto::Reason;
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Key, conditions};
use jiff::{SignedDuration, Timestamp};

use super::members::Member;
use super::{FrontPlan, FrontendController};
use crate::changes::Change;
use crate::controllers::{Reconciler, Task};

/// How long a node must lack either before its load balancers say so. A shorter gap, as when a node joins, would
/// cost two writes for each of them.
const LASTING: SignedDuration = SignedDuration::from_secs(5);

/// A Proxy's nodes without an Envoy or a forwarder.
#[derive(Debug)]
pub struct Gap {
    since: Timestamp,
    /// What the Proxy's load balancers were last reconciled with.
    told: Option<[Option<Verdict>; 2]>,
}

impl Reconciler<'_, FrontendController> {
    /// Wakes a Proxy's load balancers again when a gap has lasted, changes or closes.
    pub(in crate::controllers) fn follow_gap(&mut self, proxy: &Key) {
        let found = [self.cluster.coverage_gap(proxy, None), self.forwarder_gap(proxy)];
        if found == [None, None] {
            if self.state.gaps.remove(proxy).is_some() {
                self.out.changes.push(Change::ProxyState(proxy.clone()));
            }
            return;
        }
        let gap = self.state.gaps.entry(proxy.clone()).or_insert(Gap { since: self.now, told: None });
        if self.now < gap.since + LASTING {
            self.out.revisit(Task::Coverage(proxy.clone()), gap.since + LASTING, self.now);
        } else if gap.told.replace(found.clone()) != Some(found) {
            self.out.changes.push(Change::ProxyState(proxy.clone()));
        }
    }

    /// What to say of a load balancer that serves, if it does not on every node of its pool.
    pub(super) fn gap(&self, plan: &FrontPlan, member: &Member) -> Option<Verdict> {
        let pool = plan.observed.filter(|front| front.local)?.pool()?;
        // A new leader has yet to see the gap last, and goes by what the one before it wrote.
        let ready = conditions::find(&member.record.status.conditions, names::READY);
        let said = ready.is_some_and(|ready| Reason::parse(&ready.reason).is_gap());
        if !said && self.state.gaps.get(plan.proxy).is_none_or(|gap| gap.told.is_none()) {
            return None;
        }
        let namespace = Some(&*plan.key.namespace);
        let lacks_envoy = self.cluster.nodes_without_envoy(plan.proxy, namespace).into_values().any(|it| it == pool);
        let gap = lacks_envoy.then(|| self.cluster.coverage_gap(plan.proxy, namespace)).flatten();
        let gap =
            gap.or_else(|| plan.observed.filter(|front| front.needs_forwarder()).and(self.forwarder_gap(plan.proxy)));
        gap.map(|gap| Verdict { holds: true, ..gap })
    }
}
