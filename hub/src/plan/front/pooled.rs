//! Claims a front Service's pool addresses.
//!
//! An address that is held is given up only for one that the tenant asks for or already shows, and only once that one
//! is held too.

use std::net::IpAddr;

use fairlead_api::names;
use fairlead_proto::Family;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::SignedDuration;

use super::Site;
use super::addresses::{Grant, unavailable};
use super::members::Member;
use super::status::ALLOCATING;
use crate::ledger::Space;
use crate::ledger::addresses::{self, Ranges, slot};
use crate::marks;
use crate::plan::Planner;
use crate::task::Task;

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

impl Planner<'_> {
    /// Narrows `grant` to the families in which an address is held, and stages claims for the rest.
    pub(super) fn claim_addresses(
        &mut self,
        site: &Site,
        pool: Pool,
        requests: &[IpAddr],
        held: &[IpAddr],
        grant: &mut Grant,
    ) {
        if self.ledgers.addresses.awaited_by(site.key).is_some() {
            return;
        }
        let mut claims = Vec::new();
        for request in requests.iter().copied().filter(|request| !held.contains(request)) {
            match self.check_request(site, pool, request) {
                Ok(()) => claims.push(request),
                Err(problem) => grant.wait(Family::of(request), problem),
            }
        }
        // A new load balancer gets all that it asked for, or nothing.
        if held.is_empty() && grant.waiting {
            return grant.families.clear();
        }

        for family in std::mem::take(&mut grant.families) {
            let of_family = |address: &IpAddr| Family::of(*address) == family;
            let request = requests.iter().copied().find(of_family);
            let former: Vec<IpAddr> = former_addresses(site, held.iter().any(of_family)).filter(of_family).collect();
            let present = site.observed.iter().flat_map(|front| front.addresses()).chain(held.iter().copied());
            let mut preferred = request.iter().chain(&former).copied().chain(present);
            let chosen = preferred.find(|address| of_family(address) && held.contains(address));
            grant.addresses.extend(chosen);
            grant.families.extend(chosen.map(Family::of));
            if request.is_some() || chosen.is_some_and(|chosen| former.is_empty() || former.contains(&chosen)) {
                continue;
            }
            let mut recoverable = former.iter().filter(|address| pool.offers(**address));
            let recovered = recoverable.find_map(|address| Some(self.obtain(site.key, *address)?.map(|()| *address)));
            match recovered.or_else(|| chosen.is_none().then(|| self.new_address(site.key, pool, family))) {
                Some(Ok(address)) => claims.push(address),
                Some(Err(problem)) => grant.wait(family, problem),
                None => {}
            }
        }
        for claim in claims {
            self.ledgers.addresses.take(slot(claim), site.key, None);
            self.out.flush(Space::Addresses, slot(claim));
        }
    }

    fn check_request(&mut self, site: &Site, pool: Pool, request: IpAddr) -> Result<(), Verdict> {
        if !pool.offers(request) {
            return Err(unavailable(request, &format!("is not in the tenant's AddressPool {}", pool.name)));
        }
        if self.world.restoring && !former_addresses(site, false).any(|former| former == request) {
            return Err(restoring());
        }
        // A restored ledger may name a holder that let go long ago.
        let last = self.ledgers.addresses.claim(slot(request)).filter(|_| !self.world.restoring);
        let released = last.filter(|last| last.owner.namespace != site.key.namespace).and_then(|last| last.released);
        if let Some(free) = released.map(|at| at + RESERVED_FOR).filter(|free| self.now < *free) {
            self.out.revisit(Task::Front(site.key.clone()), free, self.now);
            return Err(unavailable(request, "has just been released, and is kept for its last holder for a minute"));
        }
        let taken =
            || unavailable(request, "is held by another load balancer, and comes to this one when that lets go");
        self.obtain(site.key, request).unwrap_or_else(|| Err(taken()))
    }

    /// Whether `front` can claim `address` now, or is to inherit it. `None`: it is someone else's.
    fn obtain(&mut self, front: &Key, address: IpAddr) -> Option<Result<(), Verdict>> {
        match self.ledgers.addresses.holder(slot(address)) {
            None => (!self.world.is_anothers(front, address)).then_some(Ok(())),
            Some(holder) if self.is_leaving(holder, front) => {
                self.memory.heirs.entry(address).or_insert_with(|| front.clone());
                Some(Err(Verdict::no(ALLOCATING, format!("{address} is moving to a new front Service"))))
            }
            Some(_) => None,
        }
    }

    /// Whether `other` is a front Service of the same tenant that is on its way out, as when a share key changes.
    pub(super) fn is_leaving(&self, other: &Key, front: &Key) -> bool {
        other.namespace == front.namespace && !self.world.members.has(other)
    }

    fn new_address(&mut self, front: &Key, pool: Pool, family: Family) -> Result<IpAddr, Verdict> {
        if self.world.restoring {
            return Err(restoring());
        }
        let taken = |address| self.world.is_anothers(front, address);
        addresses::choose(&mut self.ledgers.addresses, front, pool.ranges, family, self.now, taken).ok_or_else(|| {
            let remedy = "delete another load balancer, or ask the operator to add addresses";
            Verdict::no(
                "PoolExhausted",
                format!("the AddressPool {} has no free {family} address: {remedy}", pool.name),
            )
        })
    }
}

/// The addresses that the members had before, by whatever still records them. Two of them displace one that the front
/// Service is `holding`: what a new origin of the same name shows, since the ledger is then from a backup, and what the
/// oldest member brings to a shared front Service that a newer one has just founded.
fn former_addresses<'a>(site: &'a Site, holding: bool) -> impl Iterator<Item = IpAddr> + 'a {
    let shown = |member: &'a Member| member.record.shown_addresses.iter().copied();
    let members = site.members.iter().filter(|member| member.seated);

    let chosen_for = site.observed.and_then(|front| front.annotations.get(marks::ORIGIN_UID));
    let oldest = members.clone().next();
    let replaced = oldest.filter(|m| m.key == *site.key && chosen_for.is_some_and(|uid| *uid != m.origin().uid));
    let arriving = oldest.filter(|m| site.young && m.record.status.front_service.as_deref() != Some(&site.key.name));
    let displacing = replaced.into_iter().flat_map(shown).chain(arriving.into_iter().flat_map(Member::had));

    let own = site.observed.into_iter().flat_map(|front| front.addresses());
    let recorded = own.chain(members.flat_map(move |member| member.had().chain(shown(member))));
    displacing.chain(recorded.filter(move |_| !holding))
}

pub fn restoring() -> Verdict {
    let message = "the hub was restored from a backup, and gives out no address until every agent has said which it has, \
                   or five minutes have passed";
    Verdict::no(names::RESTORING, message)
}
