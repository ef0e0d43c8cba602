//! Load balancers that an external Proxy carries, and those on their way to or from one.
//!
//! They have sockets in place of a front Service, so such a move changes their addresses. The new ones are shown once
//! every Envoy behind them serves the tenant, and the old ones answer for a drain time after that.

use fairlead_proto::{Audience, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key, Write};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Service;

use super::members::Member;
use super::sockets::SocketOutcome;
use super::status::Outcome;
use super::{FrontPlan, FrontendController};
use crate::admit::policy::Policy;
use crate::allocate::Space;
use crate::cache::BalancerRecord;
use crate::cache::services::{Forwarding, ServiceRecord};
use crate::controllers::proxy::Health;
use crate::controllers::{Reconciler, Task};

const LOOK_AGAIN: SignedDuration = SignedDuration::from_secs(2);

/// What is left to do about a front Service.
pub enum NextStep {
    /// Nothing: the front Service's load balancers need none.
    Nothing,
    /// To keep the front Service, and to say this of its load balancers if they are otherwise ready.
    Keep(Option<Verdict>),
}

impl Reconciler<'_, FrontendController> {
    /// Reconciles the load balancers of the front Service `key` as far as they use an external Proxy. `superseded` is
    /// since when they have shown that Proxy's addresses beside this Service.
    pub(super) fn external(
        &mut self,
        key: &Key,
        policy: &Policy,
        target: &Key,
        superseded: Option<Timestamp>,
    ) -> NextStep {
        self.keep_old_sockets(key, target);
        if !self.is_external(target) {
            return NextStep::Keep(None);
        }
        let service = self.cluster.services.get(key).filter(|service| service.front.is_some());
        self.state.superseded.extend(superseded.filter(|_| service.is_some()).map(|since| (key.clone(), since)));
        let mut members = self.members(key, true);
        let audience = members.first().map_or(Audience::Public, |member| member.record.spec.audience());
        members.iter_mut().for_each(|member| member.admitted &= audience != Audience::Management);
        let outcomes = self.settle(key, target, &mut members);

        let covered = |member: &Member| member.ports.iter().eq(self.allocations.sockets(target, &member.key).keys());
        let rejection = members.iter().find_map(|member| self.rejection_of(target, member));
        let may_move = members.iter().filter(|member| member.admitted).all(covered)
            && rejection.is_none()
            && self.has_arrived(policy, target);
        let cause = outcomes.iter().flatten().find_map(|outcome| outcome.problem.clone());
        let move_blocked =
            cause.or_else(|| self.absence(target)).or(rejection).map(|cause| blocked_move(target, &cause));
        let moved = |member: &Member| member.record.status.proxy.as_deref() == Some(&target.to_string());
        let serves = service.zip(self.cluster.front(key)).is_some_and(|(service, front)| {
            front.proxy != *target && (!service.ingress.is_empty() || front.addresses().next().is_some())
        });
        if serves && !may_move && audience != Audience::Management && !members.iter().any(moved) {
            return NextStep::Keep(move_blocked);
        }
        let Some(outcomes) = outcomes else { return NextStep::Nothing };

        let all_moved = members.iter().all(moved);
        let plan = FrontPlan {
            key,
            policy,
            service: None,
            observed: None,
            proxy: target,
            target,
            audience,
            internal: false,
            wants_local: true,
            local: true,
            forwarding: Forwarding::KubeProxy,
            young: false,
            move_blocked,
            members,
        };
        for (member, SocketOutcome { problem, .. }) in plan.members.iter().zip(outcomes) {
            let home = self.external_proxy_of(&member.key, member.record).filter(|_| member.admitted && !may_move);
            let stays = home.as_ref().is_some_and(|home| home != target);
            let mut outcome = self.at_sockets(&plan, member, home.as_ref().unwrap_or(target));
            if !stays {
                outcome.problem = problem.or(outcome.problem);
                outcome.move_blocked = None;
            }
            // The old front Service may still hide clients from its Envoys.
            outcome.at_front = service.is_some() && member.record.status.source_ranges_at_front;
            self.report_member(&plan, member, outcome);
        }
        match service {
            Some(service) if all_moved => self.retire(key, service),
            Some(_) => {}
            None => self.release_addresses(key, &[]),
        }
        NextStep::Nothing
    }

    /// What to report of a load balancer that is leaving an external Proxy, until its front Service can take over.
    pub(super) fn until_arrival(&self, plan: &FrontPlan, member: &Member, there: Outcome) -> Outcome {
        let Some(home) = self.external_proxy_of(&member.key, member.record).filter(|_| member.admitted) else {
            return there;
        };
        if !there.addresses.is_empty() && self.has_arrived(plan.policy, plan.proxy) {
            return there;
        }
        let move_blocked = there.problem.map(|cause| blocked_move(plan.proxy, &cause));
        Outcome { move_blocked, at_front: there.at_front, ..self.at_sockets(plan, member, &home) }
    }

    /// Keeps the sockets of the load balancers that an external Proxy carries until they have moved to `target`.
    fn keep_old_sockets(&mut self, key: &Key, target: &Key) {
        let home = |this: &Self, balancer: &Key| this.external_proxy_of(balancer, this.crds.balancers.get(balancer)?);
        let mut homes = self.crds.members(key).filter_map(|member| home(self, &member));
        if let Some(found) = homes.find(|home| home != target) {
            drop(homes);
            let mut members = self.members(key, true);
            members.retain(|member| home(self, &member.key).as_ref() == Some(&found));
            self.settle(key, &found, &mut members);
        }
    }

    /// Makes `members` hold what they should in `proxy`. `None` while the ledger is being written.
    fn settle(&mut self, key: &Key, proxy: &Key, members: &mut [Member]) -> Option<Vec<SocketOutcome>> {
        let awaited = |this: &Self, members: &[Member]| {
            members.iter().find_map(|member| this.allocations.ports(proxy)?.awaited_by(&member.key))
        };
        let for_all = |members: &[Member], problem: Verdict| {
            members.iter().map(|_| SocketOutcome { problem: Some(problem.clone()), waiting: false }).collect()
        };
        let Some(external) = self.crds.external(proxy) else {
            let message = format!("the Proxy {proxy} does not exist: ask the operator to create it");
            return Some(for_all(members, Verdict::no(Reason::ProxyNotFound, message)));
        };
        if let Some(slot) = awaited(self, members) {
            return self.page_failure(Space::Ports(proxy.clone()), slot).map(|failure| for_all(members, failure));
        }
        let outcomes = self.claim_sockets(proxy, external, members);
        if outcomes.iter().any(|outcome| outcome.waiting) {
            self.out.delayed.push((Task::Front(key.clone()), LOOK_AGAIN));
        }
        awaited(self, members).is_none().then_some(outcomes)
    }

    /// A load balancer as the external Proxy `proxy` serves it.
    fn at_sockets(&self, plan: &FrontPlan, member: &Member, proxy: &Key) -> Outcome {
        let held = self.allocations.sockets(proxy, &member.key);
        let of_family = |family| held.values().flatten().find(|ip| fairlead_proto::Family::of(**ip) == family);
        let problem = self.absence(proxy).or_else(|| self.rejection_of(proxy, member));
        Outcome {
            proxy: proxy.clone(),
            addresses: member.families().filter_map(of_family).map(ToString::to_string).collect(),
            problem: problem
                .or_else(|| self.backend_problem(plan, member))
                .or_else(|| self.closed_port(member, proxy, false)),
            blocked: false,
            at_front: false,
            move_blocked: plan.move_blocked.clone(),
        }
    }

    fn absence(&self, proxy: &Key) -> Option<Verdict> {
        let message = format!("no Envoy of the external Proxy {proxy} is connected: ask the operator to start one");
        (self.health(proxy) == Health::Down).then(|| Verdict::no(Reason::ProxyNotReady, message))
    }

    /// Deletes a front Service that nothing shows any more, once its clients have had time to follow.
    fn retire(&mut self, key: &Key, service: &Entry<ServiceRecord>) {
        let Some(front) = service.front.as_ref().filter(|_| !service.deleting) else { return };
        let drain = SignedDuration::from_secs(self.crds.proxy_settings(&front.proxy).drain().into());
        let until = *self.state.superseded.entry(key.clone()).or_insert(self.now) + drain;
        if self.now < until {
            self.out.revisit(Task::Front(key.clone()), until, self.now);
        } else if !self.cluster.keeps_address_for_record(key) {
            self.out.writes.push(Write::delete::<Service>(key, &service.revision));
        }
    }
}

impl<C> Reconciler<'_, C> {
    /// The external Proxy whose addresses a load balancer shows, if it does.
    pub(in crate::controllers) fn external_proxy_of(&self, key: &Key, record: &BalancerRecord) -> Option<Key> {
        let shown = record.status.proxy.as_deref()?;
        let home =
            self.allocations.proxies_of(key).find(|proxy| self.is_external(proxy) && proxy.to_string() == shown)?;
        Some(home.clone())
    }
}

fn blocked_move(target: &Key, cause: &Verdict) -> Verdict {
    Verdict::yes(
        Reason::MoveBlocked,
        format!("it serves, but cannot move to the Proxy {target} yet: {}", cause.message),
    )
}
