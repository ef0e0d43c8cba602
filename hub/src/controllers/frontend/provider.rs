//! Decides which addresses the management cluster's provider is asked for, by `loadBalancerIP` or by an annotation.
//!
//! Providers give out whatever they are asked for, even an address that is reserved or in use. So a request passes only
//! within the Tenant's `requestableCIDRs`, or if the hub's own records say that the load balancer had that address.

use std::net::IpAddr;

use fairlead_proto::{Family, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::SignedDuration;

use super::addresses::{Assignment, no_family, unavailable};
use super::annotations::Request;
use super::members::Member;
use super::{FrontPlan, FrontendController, dual_stack};
use crate::allocate::Space;
use crate::allocate::addresses::slot;
use crate::cache::network::networks;
use crate::controllers::{Reconciler, Task};

/// How often a request for an address of a node, a pod or a Service is tried again. No event names who waits for that.
const OCCUPIED_POLL: SignedDuration = SignedDuration::from_secs(10);

impl Reconciler<'_, FrontendController> {
    /// Puts in `assignment` what the provider may be asked for. A front Service with a request that does not pass is not
    /// made. One that exists goes on asking for what it did, if it may.
    pub(super) fn ask_provider(&mut self, plan: &FrontPlan, requests: &[IpAddr], assignment: &mut Assignment) {
        let shown: Vec<IpAddr> = plan.service.iter().flat_map(|service| service.ingress_ips()).collect();
        let mut refused = false;
        for request in requests.iter().copied() {
            if let Err(problem) = self.check_address(plan, request) {
                assignment.wait(Family::of(request), problem);
                refused = true;
                continue;
            }
            assignment.requested.push(request);
            if !shown.contains(&request) && plan.service.is_some_and(|service| !service.ingress.is_empty()) {
                let problem = unavailable(request, "is not what the management cluster's provider gave");
                assignment.problems.push((Family::of(request), problem));
            }
        }
        if refused {
            let old = plan.observed.iter().flat_map(|front| &front.requested).copied();
            assignment.requested = old.filter(|old| self.may_request(plan, *old)).collect();
        }

        for (key, value) in assignment.annotations.clone() {
            let Err(problem) = self.check_annotation(plan, &key, &value) else { continue };
            let old = plan.observed.and_then(|front| front.annotations.get(&key));
            match old.filter(|old| self.check_annotation(plan, &key, old).is_ok()) {
                Some(old) => assignment.annotations.insert(key.clone(), old.clone()),
                None => assignment.annotations.remove(&key),
            };
            let authors = plan.members.iter().filter(|member| member.record.spec.annotations.get(&key) == Some(&value));
            assignment.unmet.extend(authors.map(|member| (member.key.clone(), problem.clone())));
            assignment.families.clone().into_iter().for_each(|family| assignment.wait(family, problem.clone()));
            refused = true;
        }

        // MetalLB refuses a Service that asks in both ways.
        let is_annotated = |address: &IpAddr| {
            let mut requests = assignment.annotations.iter().map(|(key, value)| Request::of(key, value));
            requests.any(|request| matches!(request, Request::Addresses(all) if all.contains(address)))
        };
        if assignment.requested.iter().any(is_annotated) {
            assignment.requested.clear();
        }

        // A hostname may stand for any family.
        if plan.service.is_some_and(|service| !shown.is_empty() && shown.len() == service.ingress.len()) {
            let missing =
                assignment.families.iter().filter(|family| shown.iter().all(|one| Family::of(*one) != **family));
            let cause = |family: &Family| format!("the management cluster's provider gave no {family} address");
            assignment.problems.extend(missing.map(|family| (*family, no_family(cause(family)))));
        }
        dual_stack::fit_requests(plan, assignment);
        if refused && plan.observed.is_none() {
            assignment.families.clear();
        }
    }

    fn check_annotation(&mut self, plan: &FrontPlan, key: &str, value: &str) -> Result<(), Verdict> {
        let allow = plan.policy.applied.policy.annotations.iter().flat_map(|policy| &policy.allow).flatten();
        let is_listed = allow.into_iter().any(|allowed| allowed == key);
        let was_honoured = plan.service.is_some_and(|service| service.was_served())
            && plan.observed.and_then(|front| front.annotations.get(key)).is_some_and(|old| old == value);
        let checked = match Request::of(key, value) {
            Request::Addresses(addresses) => addresses.into_iter().try_for_each(|ip| self.check_address(plan, ip)),
            Request::Named | Request::Malformed if was_honoured => Ok(()),
            Request::Named if is_listed => Ok(()),
            Request::Named => Err(Verdict::no(
                Reason::AddressNotRequestable,
                "an address that is requested by name cannot be checked: remove the annotation, or ask the operator to \
                 list its key in full in the Tenant's annotations.allow",
            )),
            Request::Malformed => Err(Verdict::no(
                Reason::AddressNotRequestable,
                "the requested address cannot be read: write it like 192.0.2.1 or 2001:db8::1",
            )),
        };
        checked
            .map_err(|problem| Verdict { message: format!("in the annotation {key}, {}", problem.message), ..problem })
    }

    /// Whether the provider may be asked for `address` now.
    fn check_address(&mut self, plan: &FrontPlan, address: IpAddr) -> Result<(), Verdict> {
        self.remember(plan, address);
        if plan.service.is_some_and(|service| service.ingress_ips().any(|shown| shown == address)) {
            return Ok(());
        }
        if !self.may_request(plan, address) {
            let cause = format!("the requested address {address} is outside the Tenant's requestableCIDRs");
            let remedy = "request none, or ask the operator to add it there";
            return Err(Verdict::no(Reason::AddressNotRequestable, format!("{cause}: {remedy}")));
        }
        let occupied = self.cluster.has_address(address) || self.crds.node_sets.index.by_address.has(&address);
        self.out.delayed.extend(occupied.then(|| (Task::Front(plan.key.clone()), OCCUPIED_POLL)));
        let pooled = self.cluster.pools.iter().any(|(_, pool)| pool.ranges.contains(address))
            || self.allocations.addresses.claim(slot(address)).is_some_and(|claim| claim.released.is_none());
        if pooled || occupied || self.cluster.is_anothers(self.crds, plan.key, address) {
            return Err(unavailable(address, "belongs to another load balancer, a node or an AddressPool"));
        }
        Ok(())
    }

    fn may_request(&self, plan: &FrontPlan, address: IpAddr) -> bool {
        let requestable = networks(plan.policy.applied.policy.requestable_cidrs.iter().flatten());
        requestable.iter().any(|network| network.contains(&address))
            || self.is_remembered(plan, address)
            || self.having(plan, address).is_some()
    }

    /// The member that has `address` by the word of the front Service or of its own status, which only the hub and the
    /// provider write. An external Proxy's address is that Proxy's, and never the load balancer's.
    fn having<'s>(&self, plan: &'s FrontPlan, address: IpAddr) -> Option<&'s Member<'s>> {
        let of_service = plan.service.iter().flat_map(|service| service.ingress_ips());
        let at_front =
            of_service.chain(plan.observed.iter().flat_map(|front| front.addresses())).any(|ip| ip == address);
        let in_status = |member: &Member| {
            let status = &member.record.status;
            let external = status.proxy.as_deref().is_some_and(|proxy| self.is_external(&Key::parse(proxy)));
            status.front_service.is_some() && !external && member.had().any(|had| had == address)
        };
        plan.members.iter().filter(|member| member.admitted).find(|member| at_front || in_status(member))
    }

    fn is_remembered(&self, plan: &FrontPlan, address: IpAddr) -> bool {
        let last = self.allocations.addresses.claim(slot(address));
        last.is_some_and(|claim| plan.members.iter().any(|member| member.admitted && member.key == claim.owner))
    }

    /// Records in the ledger that a member has the address that it requests. That record outlasts the front Service,
    /// the LoadBalancer and their namespace.
    fn remember(&mut self, plan: &FrontPlan, address: IpAddr) {
        if self.is_remembered(plan, address) || self.allocations.addresses.holder(slot(address)).is_some() {
            return;
        }
        // Two front Services at one address would take the record from each other without end.
        let is_alone = self
            .cluster
            .services
            .index
            .fronts_by_address
            .get(&address)
            .all(|front| front == plan.key || self.is_leaving(front, plan.key));
        if let Some(member) = self.having(plan, address).filter(|_| is_alone) {
            self.allocations.addresses.remember(slot(address), &member.key, self.now);
            self.out.flush(Space::Addresses, slot(address));
        }
    }
}
