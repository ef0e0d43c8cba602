//! Chooses pool addresses.

use std::net::{IpAddr, Ipv6Addr};
use std::ops::RangeInclusive;

use fairlead_proto::Family;
use fairlead_runtime::Key;
use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};

use super::{Slot, SlotAllocator};

/// How long a released address waits for its last owner, unless the pool has no other.
const KEPT_FOR: SignedDuration = SignedDuration::from_hours(24);

pub fn slot(address: IpAddr) -> Slot {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped().into(),
        IpAddr::V6(address) => address.into(),
    }
}

pub fn address(slot: Slot) -> IpAddr {
    Ipv6Addr::from(slot).to_canonical()
}

/// The addresses that a pool gives out, as ordered ranges that do not overlap.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ranges(Vec<RangeInclusive<Slot>>);

impl Ranges {
    /// The addresses of these networks, less those that stand for a network itself.
    pub fn new(networks: &[IpNet]) -> Self {
        let mut bounds: Vec<(Slot, Slot)> = Vec::new();
        for network in networks {
            let (first, last) = (slot(network.network()), slot(network.broadcast()));
            let edge = Slot::from(last - first > 1);
            bounds.push((first + edge, if network.addr().is_ipv4() { last - edge } else { last }));
        }
        bounds.sort_unstable();
        let mut ranges: Vec<RangeInclusive<Slot>> = Vec::new();
        for (first, last) in bounds {
            match ranges.last_mut().filter(|before| before.contains(&first)) {
                Some(before) => *before = *before.start()..=last.max(*before.end()),
                None => ranges.push(first..=last),
            }
        }
        Self(ranges)
    }

    /// The ranges of one family.
    pub fn of(&self, family: Family) -> impl Iterator<Item = &RangeInclusive<Slot>> {
        self.0.iter().filter(move |range| Family::of(address(*range.start())) == family)
    }

    /// How many addresses of one family the pool has, up to `usize::MAX`.
    pub fn size(&self, family: Family) -> usize {
        let size = |range: &RangeInclusive<Slot>| usize::try_from(range.end() - range.start()).unwrap_or(usize::MAX);
        self.of(family).fold(0, |sum: usize, range| sum.saturating_add(size(range)).saturating_add(1))
    }

    /// Whether the pool gives out `address`.
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.contains(&slot(address)))
    }
}

/// The address to claim for `owner`, if there is one. In order: its own last one; one that was released long ago; an
/// unused one; one that its tenant released lately; and last, one that another tenant did. `shown` says whether another
/// front Service has an address although the ledger does not say so.
pub fn choose(
    allocator: &mut SlotAllocator,
    owner: &Key,
    pool: &Ranges,
    family: Family,
    now: Timestamp,
    shown: impl Fn(IpAddr) -> bool,
) -> Option<IpAddr> {
    let inside = |slot: &Slot| pool.of(family).any(|range| range.contains(slot)) && !shown(address(*slot));
    let own = allocator.last_held_by(owner).filter(|(slot, _)| inside(slot) && allocator.holder(*slot).is_none());
    let own = own.max_by_key(|(_, claim)| claim.released).map(|(slot, _)| slot);
    let stale = || allocator.released().take_while(|(at, _)| *at + KEPT_FOR <= now).map(|(_, slot)| slot).find(inside);
    let chosen =
        own.or_else(stale).or_else(|| pool.of(family).find_map(|range| allocator.unused(range, |slot| inside(&slot))));
    let recent = || {
        let foreign = |slot: &Slot| allocator.claim(*slot).is_none_or(|claim| claim.owner.namespace != owner.namespace);
        allocator.released().map(|(_, slot)| slot).filter(inside).min_by_key(foreign)
    };
    chosen.or_else(recent).map(address)
}
