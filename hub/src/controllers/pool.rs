//! The status of an AddressPool.

use std::sync::Arc;

use fairlead_api::{AddressPool, AddressPoolStatus, Usage, names};
use fairlead_proto::{Family, Reason};
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{COUNT_DELAY, Controller, Task, Throttle, Wakeups, count};
use crate::allocate::addresses::address;
use crate::allocate::{Slot, Space};
use crate::changes::Change;
use crate::controllers::Reconciler;

/// Keeps the status of each AddressPool.
#[derive(Default)]
pub struct PoolController {
    throttle: Throttle,
}

impl Controller for PoolController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let pools = &wakeups.cluster.pools;
        let all = || pools.iter().map(|(key, _)| key.name.clone());
        match change {
            Change::Pool(pool) => wakeups.now(Task::Pool, [pool.key.name.clone()]),
            Change::Resync(namespace) if namespace.is_empty() => wakeups.now(Task::Pool, all()),
            Change::Claims(claims) if claims.page.space == Space::Addresses => wakeups.soon(Task::Pool, all()),
            // A pool counts the addresses that it has dropped by their front Services.
            Change::Service(service) => {
                for front in service.versions().filter_map(|service| service.front.as_deref()) {
                    let Some(name) = front.pool().map(Key::cluster) else { continue };
                    if pools.get(&name).is_some_and(|pool| !front.addresses().all(|ip| pool.ranges.contains(ip))) {
                        wakeups.soon(Task::Pool, [name.name]);
                    }
                }
            }
            _ => {}
        }
    }
}

impl Reconciler<'_, PoolController> {
    pub(super) fn pool(&mut self, name: &Arc<str>) {
        let key = Key::cluster(name.clone());
        let Some(pool) = self.cluster.pools.get(&key) else { return };
        // An address that the pool has dropped is still its own, by the word of the front Service that holds it.
        let is_own = |front: &Key| self.cluster.front(front).is_some_and(|front| front.pool() == Some(name));
        let held = self.allocations.addresses.held_in(0..=Slot::MAX).map(|(slot, claim)| (address(slot), &claim.owner));
        let outside: Vec<_> = held.filter(|(ip, front)| !pool.ranges.contains(*ip) && is_own(front)).collect();
        let usage = |family: Family| {
            let inside: usize =
                pool.ranges.of(family).map(|range| self.allocations.addresses.held_in(range.clone()).count()).sum();
            let used = inside + outside.iter().filter(|(ip, _)| Family::of(*ip) == family).count();
            let free = pool.ranges.size(family) - inside;
            (used > 0 || free > 0).then(|| Usage { used: count(used), free: count(free) })
        };
        let (ipv4, ipv6) = (usage(Family::IPv4), usage(Family::IPv6));
        let full = [(Family::IPv4, ipv4), (Family::IPv6, ipv6)]
            .into_iter()
            .find(|(family, usage)| pool.ranges.size(*family) > 0 && usage.is_some_and(|usage| usage.free == 0));
        let verdict = if let Some(cidr) = pool.unreadable.first() {
            Verdict::no(
                Reason::InvalidCIDR,
                format!("{cidr:?} is not used: write it like 192.0.2.0/24, without leading zeros"),
            )
        } else if let Some((family, _)) = full {
            Verdict::no(Reason::Exhausted, format!("every {family} address is held: add a network to spec.cidrs"))
        } else if let Some((ip, front)) = outside.first() {
            let cause = format!("load balancers keep addresses that are not in spec.cidrs, such as {ip} of {front}");
            let remedy =
                "keep routing them to the pool's nodes until those load balancers request others or are deleted";
            Verdict::yes(Reason::AddressesOutside, format!("{cause}: {remedy}"))
        } else {
            Verdict::yes(Reason::Available, "")
        };
        let conditions = vec![verdict.condition(names::READY, &pool.status.conditions, pool.generation, self.now)];
        let outside = Some(count(outside.len())).filter(|outside| *outside > 0);
        let (old, status) = (&pool.status, AddressPoolStatus { conditions, ipv4, ipv6, outside });
        let recounted = status != *old && status.conditions == old.conditions;
        if !(recounted && self.state.throttle.holds_back(Task::Pool(name.clone()), COUNT_DELAY, self.now, self.out)) {
            self.set_status::<AddressPool, _>(&key, &pool.revision, old, &status);
        }
    }
}
