//! Claims a front Service's pool addresses.
//!
//! An address that is held is given up only for one that the tenant asks for or already shows, and only once that one
//! is held too.

use std::net::IpAddr;

use fairlead_api::labels;
use fairlead_proto::{Family, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Key};
use jiff::{SignedDuration, Timestamp};

use super::addresses::{Assignment, unavailable};
use super::members::Member;
use super::{FrontPlan, FrontendController};
use crate::allocate::addresses::{Ranges, slot};
use crate::allocate::{Space, addresses};
use crate::cache::services::ServiceRecord;
use crate::controllers::{Reconciler, Task};

/// How long another tenant's request waits for a released address, so that it cannot take one from a Service that is
/// being deleted and made again.
const RESERVED_FOR: SignedDuration = SignedDuration::from_mins(1);

/// An AddressPool. One that does not exist has no ranges.
#[derive(Clone, Copy)]
pub struct Pool<'a> {
    pub name: &'a str,
    pub ranges: &'a Ranges,
    /// Live addresses on their way to this front Service, which the pool may have dropped since it gave them.
    pub brought: &'a [IpAddr],
}

impl Pool<'_> {
    fn offers(&self, address: IpAddr) -> bool {
        self.ranges.contains(address) || self.brought.contains(&address)
    }
}

impl Reconciler<'_, FrontendController> {
    /// Claims the pool addresses again that a front Service shows and that the ledger has no record of, as when a page
    /// was deleted. Says whether there were any.
    pub(super) fn reclaim_addresses(&mut self, key: &Key, service: Option<&Entry<ServiceRecord>>) -> bool {
        let Some((service, front)) = service.zip(self.cluster.front(key).filter(|front| front.pool().is_some())) else {
            return false;
        };
        let allocator = &mut self.allocations.addresses;
        let shown = front.addresses().filter(|address| service.ingress_ips().any(|shown| shown == *address));
        let lost: Vec<_> =
            shown.map(slot).filter(|at| allocator.claim(*at).is_none() && allocator.holder(*at).is_none()).collect();
        for slot in &lost {
            allocator.take(*slot, key, None);
            self.out.flush(Space::Addresses, *slot);
        }
        !lost.is_empty()
    }

    /// Narrows `assignment` to the families in which an address is held, and stages claims for the rest.
    pub(super) fn claim_addresses(
        &mut self,
        plan: &FrontPlan,
        pool: Pool,
        requests: &[IpAddr],
        held: &[IpAddr],
        assignment: &mut Assignment,
    ) {
        if self.allocations.addresses.awaited_by(plan.key).is_some() {
            return;
        }
        let mut claims = Vec::new();
        for request in requests.iter().copied().filter(|request| !held.contains(request)) {
            match self.check_request(plan, pool, request).and_then(|()| self.check_further(plan, pool, request, held)) {
                Ok(()) => claims.push(request),
                Err(problem) => assignment.wait(Family::of(request), problem),
            }
        }
        // A new load balancer gets all that it asked for, or nothing.
        if held.is_empty() && assignment.waiting {
            return assignment.families.clear();
        }

        for family in std::mem::take(&mut assignment.families) {
            let of_family = |address: &IpAddr| Family::of(*address) == family;
            let request = requests.iter().copied().find(of_family);
            let former: Vec<IpAddr> = former_addresses(plan, held.iter().any(of_family)).filter(of_family).collect();
            let present = plan.observed.iter().flat_map(|front| front.addresses()).chain(held.iter().copied());
            let mut preferred = request.iter().chain(&former).copied().chain(present);
            let chosen = preferred.find(|address| of_family(address) && held.contains(address));
            assignment.addresses.extend(chosen);
            assignment.families.extend(chosen.map(Family::of));
            if request.is_some() || chosen.is_some_and(|chosen| former.is_empty() || former.contains(&chosen)) {
                continue;
            }
            let recovered = former.iter().copied().filter(|address| pool.offers(*address)).find_map(|address| {
                if self.reserved_until(plan.key, address).is_some() {
                    return None;
                }
                let obtained = self.obtain(plan.key, address)?;
                Some(obtained.and_then(|()| self.check_further(plan, pool, address, held)).map(|()| address))
            });
            match recovered.or_else(|| chosen.is_none().then(|| self.new_address(plan, pool, family))) {
                Some(Ok(address)) => claims.push(address),
                Some(Err(problem)) => assignment.wait(family, problem),
                None => {}
            }
        }
        for claim in claims {
            self.allocations.addresses.take(slot(claim), plan.key, None);
            self.out.flush(Space::Addresses, slot(claim));
            // Tenants that were over their share now find the pool exhausted.
            if !self.state.waiting.is_empty() && self.is_full(pool, Family::of(claim)) {
                self.out.tasks.push(Task::Waiting);
            }
        }
    }

    fn check_request(&mut self, plan: &FrontPlan, pool: Pool, request: IpAddr) -> Result<(), Verdict> {
        if !pool.offers(request) {
            let has_it = |name: &&str| {
                self.cluster.pools.get(&Key::cluster(*name)).is_some_and(|other| other.ranges.contains(request))
            };
            let other = plan.policy.applied.policy.pools().filter(|name| *name != pool.name).find(has_it);
            let hint = other
                .map(|name| format!(", but in {name}, which fairlead.dev/address-pool can choose"))
                .unwrap_or_default();
            return Err(unavailable(request, &format!("is not in the AddressPool {}{hint}", pool.name)));
        }
        if self.crds.is_restoring() && !former_addresses(plan, false).any(|former| former == request) {
            return Err(restoring());
        }
        if let Some(free) = self.reserved_until(plan.key, request) {
            self.out.revisit(Task::Front(plan.key.clone()), free, self.now);
            return Err(unavailable(request, "has just been released, and is kept for its last holder for a minute"));
        }
        let taken =
            || unavailable(request, "is held by another load balancer, and comes to this one when that lets go");
        self.obtain(plan.key, request).unwrap_or_else(|| Err(taken()))
    }

    /// Until when `address` is kept from `front` for another tenant that has just released it, if it is.
    fn reserved_until(&self, front: &Key, address: IpAddr) -> Option<Timestamp> {
        // A restored ledger may name a holder that let go long ago.
        let last = self.allocations.addresses.claim(slot(address)).filter(|_| !self.crds.is_restoring());
        let released = last.filter(|last| last.owner.namespace != front.namespace).and_then(|last| last.released);
        released.map(|at| at + RESERVED_FOR).filter(|free| self.now < *free)
    }

    /// Whether a particular address fits in the tenant's share. One that replaces the only `held` one adds nothing, and
    /// neither does one that the hub knows the tenant to have. Only during a restore is an agent's word taken for that.
    fn check_further(&mut self, plan: &FrontPlan, pool: Pool, address: IpAddr, held: &[IpAddr]) -> Result<(), Verdict> {
        let family = Family::of(address);
        let at_front = plan.observed.into_iter().flat_map(|front| front.addresses());
        let mut recorded = at_front.chain(plan.members.iter().flat_map(Member::had));
        if held.iter().filter(|held| Family::of(**held) == family).count() == 1
            || recorded.any(|had| had == address)
            || self.crds.is_restoring()
        {
            return Ok(());
        }
        self.check_pool_share(plan, pool, family)
    }

    /// The front Service that waits to take over `address`, if one does.
    pub(super) fn recipient_of(&self, address: IpAddr) -> Option<&Key> {
        self.state.handovers.get(&address).filter(|recipient| self.state.waiting.contains(*recipient))
    }

    /// Whether `front` can claim `address` now, or is to inherit it. `None`: it is someone else's.
    fn obtain(&mut self, front: &Key, address: IpAddr) -> Option<Result<(), Verdict>> {
        match self.allocations.addresses.holder(slot(address)) {
            None => (!self.cluster.is_anothers(self.crds, front, address)).then_some(Ok(())),
            Some(holder) if self.is_leaving(holder, front) => {
                if self.recipient_of(address).is_none() {
                    self.out.tasks.push(Task::Front(holder.clone()));
                    self.state.handovers.insert(address, front.clone());
                }
                Some(Err(Verdict::no(Reason::Allocating, format!("{address} is moving to a new front Service"))))
            }
            Some(_) => None,
        }
    }

    /// Whether `other` is a front Service of the same tenant that is on its way out, as when a share key changes.
    pub(super) fn is_leaving(&self, other: &Key, front: &Key) -> bool {
        other.namespace == front.namespace && !self.crds.balancers.index.by_front.has(other)
    }

    fn new_address(&mut self, plan: &FrontPlan, pool: Pool, family: Family) -> Result<IpAddr, Verdict> {
        if self.crds.is_restoring() {
            return Err(restoring());
        }
        self.check_pool_share(plan, pool, family)?;
        let front = plan.key;
        let taken = |address| self.cluster.is_anothers(self.crds, front, address);
        addresses::choose(&mut self.allocations.addresses, front, pool.ranges, family, self.now, taken).ok_or_else(
            || {
                let remedy = "delete another load balancer, or ask the operator to add addresses";
                Verdict::no(
                    Reason::PoolExhausted,
                    format!("the AddressPool {} has no free {family} address: {remedy}", pool.name),
                )
            },
        )
    }
}

/// The addresses that the members had before, by whatever still records them. Two of them displace one that the front
/// Service is `holding`: what a new origin of the same name shows, since the ledger is then from a backup, and what the
/// oldest member brings to a shared front Service that a newer one has just founded.
fn former_addresses<'a>(plan: &'a FrontPlan, holding: bool) -> impl Iterator<Item = IpAddr> + 'a {
    let shown = |member: &'a Member| member.record.shown_addresses.iter().copied();
    let members = plan.members.iter().filter(|member| member.admitted);

    let chosen_for = plan.observed.and_then(|front| front.annotations.get(labels::ORIGIN_UID));
    let oldest = members.clone().next();
    let replaced = oldest.filter(|m| m.key == *plan.key && chosen_for.is_some_and(|uid| *uid != m.origin().uid));
    let arriving = oldest.filter(|m| plan.young && m.record.status.front_service.as_deref() != Some(&plan.key.name));
    let displacing = replaced.into_iter().flat_map(shown).chain(arriving.into_iter().flat_map(Member::had));

    let own = plan.observed.into_iter().flat_map(|front| front.addresses());
    let recorded = own.chain(members.flat_map(move |member| member.had().chain(shown(member))));
    displacing.chain(recorded.filter(move |_| !holding))
}

pub fn restoring() -> Verdict {
    let message = "the hub was restored from a backup, and gives out no address until every agent has said which it has, \
                   or five minutes have passed";
    Verdict::no(Reason::Restoring, message)
}
