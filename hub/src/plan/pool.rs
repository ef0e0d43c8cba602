//! The status of an AddressPool.

use std::sync::Arc;

use fairlead_api::{AddressPool, AddressPoolStatus, Usage, names};
use fairlead_proto::Family;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;

use super::{Planner, count};
use crate::task::Task;

impl Planner<'_> {
    pub(super) fn pool(&mut self, name: &Arc<str>) {
        let key = Key::cluster(name.clone());
        let Some(pool) = self.world.pools.get(&key) else { return };
        let usage = |family: Family| {
            pool.ranges.of(family).next()?;
            let size =
                pool.ranges.of(family).fold(0u128, |sum, range| sum.saturating_add(range.end() - range.start() + 1));
            let used = pool.ranges.of(family).map(|range| self.ledgers.addresses.held_in(range.clone()).count()).sum();
            Some(Usage { used: count(used), free: u32::try_from(size - used as u128).unwrap_or(u32::MAX) })
        };
        let (ipv4, ipv6) = (usage(Family::IPv4), usage(Family::IPv6));
        let full = [(Family::IPv4, ipv4), (Family::IPv6, ipv6)]
            .into_iter()
            .find(|(_, usage)| usage.is_some_and(|u| u.free == 0));
        let verdict = if let Some(cidr) = pool.unreadable.first() {
            Verdict::no(
                "InvalidCIDR",
                format!("{cidr:?} is not used: write it like 192.0.2.0/24, without leading zeros"),
            )
        } else if let Some((family, _)) = full {
            Verdict::no("Exhausted", format!("every {family} address is held: add a network to spec.cidrs"))
        } else {
            Verdict::yes("Available", "")
        };
        let conditions = vec![verdict.condition(names::READY, &pool.status.conditions, pool.generation, self.now)];
        let (old, status) = (&pool.status, AddressPoolStatus { conditions, ipv4, ipv6 });
        let recounted = status != *old && status.conditions == old.conditions;
        if !(recounted && self.counts_wait(Task::Pool(name.clone()))) {
            self.set_status::<AddressPool, _>(&key, &pool.stamp, old, &status);
        }
    }
}
