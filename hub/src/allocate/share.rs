//! Divides something scarce among the tenants that draw on it, so that none can leave the others with nothing.
//!
//! Half of the supply is divided evenly, and each tenant is guaranteed its part. The other half goes to whoever asks
//! first. The rule only ever refuses more: it takes nothing away.

use std::collections::BTreeMap;
use std::sync::Arc;

/// How much of a supply each tenant's namespace holds.
#[derive(Debug, Default)]
pub struct CountByNamespace {
    total: usize,
    held: BTreeMap<Arc<str>, usize>,
}

impl CountByNamespace {
    /// Adds `amount` to what a namespace holds, or takes it away.
    pub fn count(&mut self, namespace: &Arc<str>, amount: usize, more: bool) {
        let before = self.held.remove(namespace).unwrap_or_default();
        let after = if more { before + amount } else { before.saturating_sub(amount) };
        self.total = self.total - before + after;
        self.held.extend((after > 0).then(|| (namespace.clone(), after)));
    }

    /// What a namespace holds.
    pub fn of(&self, namespace: &str) -> usize {
        self.held.get(namespace).copied().unwrap_or_default()
    }

    /// What all hold together.
    pub fn total(&self) -> usize {
        self.total
    }
}

/// A supply, as one tenant finds it.
#[derive(Clone, Copy, Debug)]
pub struct Supply {
    /// How much there is of the supply.
    pub size: usize,
    /// How much all tenants hold together.
    pub used: usize,
    /// How much this tenant holds.
    pub own: usize,
}

/// Another tenant that draws on a supply.
#[derive(Clone, Copy, Debug)]
pub struct OtherTenant {
    /// How much the tenant holds.
    pub held: usize,
    /// The most that the tenant's own limits let it hold.
    pub limit: Option<u32>,
}

impl Supply {
    /// Whether the tenant may take `wanted` more. The neighbours are read only once half of the supply is used.
    pub fn allows(self, wanted: usize, other_tenants: impl Iterator<Item = OtherTenant>) -> bool {
        let (free, half) = (self.size.saturating_sub(self.used), self.size / 2);
        if free >= half + wanted {
            return true;
        }
        let other_tenants: Vec<OtherTenant> = other_tenants.collect();
        let guaranteed = (half / (other_tenants.len() + 1)).max(1);
        let unfilled = |neighbour: &OtherTenant| {
            let limit = neighbour.limit.map_or(usize::MAX, |limit| limit as usize);
            guaranteed.min(limit).saturating_sub(neighbour.held)
        };
        let reserved = other_tenants.iter().map(unfilled).sum::<usize>().min(half);
        other_tenants.is_empty() || self.own + wanted <= guaranteed || free >= reserved + wanted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What each of some tenants ends up with, if one after the other takes all that it can.
    fn greedy(size: usize, tenants: usize) -> Vec<usize> {
        let mut held = vec![0; tenants];
        for tenant in 0..tenants {
            loop {
                let supply = Supply { size, used: held.iter().sum(), own: held[tenant] };
                let others = held.iter().enumerate().filter(|(other, _)| *other != tenant);
                if supply.used == size || !supply.allows(1, others.map(|(_, &held)| OtherTenant { held, limit: None }))
                {
                    break;
                }
                held[tenant] += 1;
            }
        }
        held
    }

    #[test]
    fn greedy_tenants_use_the_whole_supply_and_each_gets_its_guarantee() {
        assert_eq!([greedy(254, 1), greedy(254, 2), greedy(2, 2)], [vec![254], vec![191, 63], vec![1, 1]]);
        for (size, tenants) in (1..60).flat_map(|size| (1..=size / 2).map(move |tenants| (size, tenants))) {
            let held = greedy(size, tenants);
            assert_eq!(held.iter().sum::<usize>(), size);
            assert!(held.iter().all(|held| *held >= size / 2 / tenants), "{size}: {held:?}");
        }
    }

    #[test]
    fn idle_tenants_never_hold_back_more_than_half() {
        assert_eq!(greedy(254, 300)[0], 127);
    }

    #[test]
    fn nothing_is_kept_for_a_neighbour_beyond_its_limit() {
        let allows =
            |own| Supply { size: 100, used: own, own }.allows(1, [OtherTenant { held: 0, limit: Some(2) }].into_iter());
        assert_eq!([97, 98].map(allows), [true, false]);
    }
}
