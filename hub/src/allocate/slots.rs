//! The claims on one space of numbers: a Proxy's listener ports, or all pool addresses.
//!
//! A claim counts once the watch has brought it back from the API server. Until then it is only *staged*: it keeps
//! other tasks off the slot, and goes out with the next write of its page. So claims made at once share one write.
//! A claim whose page was deleted is [*presumed*](super::recovery): it counts as stored, and is written again.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

use fairlead_proto::Port;
use fairlead_runtime::Key;
use jiff::Timestamp;

use super::share::CountByNamespace;

/// A port, or an address as a number.
pub type Slot = u128;

/// A page is written whole, and the API server's work grows with its claims: 64 cost it about twice what 16 do.
const PAGE_SLOTS: Slot = 16;

/// The first slot of the page that holds `slot`.
pub fn page_of(slot: Slot) -> Slot {
    slot - slot % PAGE_SLOTS
}

fn slots_of(page: Slot) -> RangeInclusive<Slot> {
    page..=page + (PAGE_SLOTS - 1)
}

/// Who holds a slot, or held it last.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// A load balancer for a listener port, a front Service for an address.
    pub owner: Key,
    /// For a listener port, the port that clients dial.
    pub port: Option<Port>,
    /// For a socket of an external Proxy, the address that clients dial.
    pub address: Option<IpAddr>,
    /// When the owner released the slot.
    pub released: Option<Timestamp>,
}

/// The stored, staged and presumed claims on one space of numbers: a Proxy's listener ports, or all pool addresses.
#[derive(Debug, Default)]
pub struct SlotAllocator {
    stored: BTreeMap<Slot, Claim>,
    stored_by_owner: BTreeSet<(Key, Slot)>,
    released: BTreeSet<(Timestamp, Slot)>,
    staged: BTreeMap<Slot, Claim>,
    staged_by_owner: BTreeSet<(Key, Slot)>,
    /// For the start of a range, a slot below which that range has no unused one.
    cursors: HashMap<Slot, Slot>,
    /// The slots among the stored ones that the API server lacks.
    presumed: BTreeSet<Slot>,
    /// The holders within each set of ranges that a controller has asked about, by the set's first slot.
    censuses: HashMap<Slot, (Vec<RangeInclusive<Slot>>, CountByNamespace)>,
}

impl SlotAllocator {
    /// Takes in a stored page, and returns the slots that changed, each with every owner concerned.
    pub fn load(&mut self, page: Slot, claims: &BTreeMap<Slot, Claim>) -> Vec<(Slot, Key)> {
        let mut concerned = Vec::new();
        for slot in slots_of(page) {
            let new = claims.get(&slot);
            self.presumed.remove(&slot);
            if self.stored.get(&slot) == new {
                continue;
            }
            let before = self.tenant_on(slot);
            // Ours has arrived, or another writer came first. Either way the owner is reconciled again.
            if let Some(staged) = self.staged.remove(&slot) {
                self.staged_by_owner.remove(&(staged.owner.clone(), slot));
                concerned.push((slot, staged.owner));
            }
            concerned.extend(self.store(slot, new.cloned()).map(|old| (slot, old.owner)));
            concerned.extend(new.map(|new| (slot, new.owner.clone())));
            self.recount(slot, before);
        }
        concerned
    }

    /// Replaces the stored claim on `slot`, and returns the old one.
    fn store(&mut self, slot: Slot, new: Option<Claim>) -> Option<Claim> {
        let old = self.stored.remove(&slot);
        if let Some(old) = &old {
            self.stored_by_owner.remove(&(old.owner.clone(), slot));
            if let Some(at) = old.released {
                self.released.remove(&(at, slot));
            }
        }
        match new {
            Some(new) => {
                self.stored_by_owner.insert((new.owner.clone(), slot));
                self.released.extend(new.released.map(|at| (at, slot)));
                self.stored.insert(slot, new);
            }
            None => self.cursors.clear(),
        }
        old
    }

    /// Counts a claim as stored, on a slot that has none, until its page is next loaded.
    pub(super) fn presume(&mut self, slot: Slot, claim: Claim) {
        self.store(slot, Some(claim));
        self.presumed.insert(slot);
        self.recount(slot, None);
    }

    /// The slots that `owner` is presumed to hold.
    pub(super) fn presumed_for(&self, owner: &Key) -> impl Iterator<Item = Slot> {
        self.last_held_by(owner).map(|(slot, _)| slot).filter(|slot| self.presumed.contains(slot))
    }

    /// Drops the claims that `owner` is presumed to hold.
    pub(super) fn forget_presumed(&mut self, owner: &Key) {
        for slot in self.presumed_for(owner).collect::<Vec<_>>() {
            let before = self.tenant_on(slot);
            self.presumed.remove(&slot);
            self.store(slot, None);
            self.recount(slot, before);
        }
    }

    /// Whether the allocator has no claim at all: held, released or staged.
    pub(super) fn is_blank(&self) -> bool {
        self.stored.is_empty() && self.staged.is_empty()
    }

    /// How many slots within `ranges` each namespace holds, or is about to. Only the first call for some ranges walks
    /// through them.
    pub fn held_by_namespace(&mut self, ranges: &[RangeInclusive<Slot>]) -> &CountByNamespace {
        let first = ranges.first().map_or(0, |range| *range.start());
        if self.censuses.get(&first).is_none_or(|(counted, _)| counted != ranges) {
            let claims =
                |range: &RangeInclusive<Slot>| self.stored.range(range.clone()).chain(self.staged.range(range.clone()));
            let slots: BTreeSet<Slot> = ranges.iter().flat_map(claims).map(|(slot, _)| *slot).collect();
            let mut by_namespace = CountByNamespace::default();
            slots
                .into_iter()
                .filter_map(|slot| self.tenant_on(slot))
                .for_each(|tenant| by_namespace.count(&tenant, 1, true));
            self.censuses.insert(first, (ranges.to_vec(), by_namespace));
        }
        &self.censuses.entry(first).or_default().1
    }

    fn tenant_on(&self, slot: Slot) -> Option<Arc<str>> {
        self.holder(slot).map(|holder| holder.namespace.clone())
    }

    /// Follows a change to `slot`, which the namespace `before` held, in each census that covers it.
    fn recount(&mut self, slot: Slot, before: Option<Arc<str>>) {
        let after = self.tenant_on(slot);
        let covering =
            self.censuses.values_mut().filter(|(ranges, _)| ranges.iter().any(|range| range.contains(&slot)));
        for (_, by_namespace) in covering {
            before.iter().for_each(|tenant| by_namespace.count(tenant, 1, false));
            after.iter().for_each(|tenant| by_namespace.count(tenant, 1, true));
        }
    }

    /// What to write as `page`, if anything on it is staged or presumed.
    pub fn draft(&self, page: Slot) -> Option<BTreeMap<Slot, &Claim>> {
        self.staged.range(slots_of(page)).map(|(slot, _)| slot).chain(self.presumed.range(slots_of(page))).next()?;
        let claims = self.stored.range(slots_of(page)).chain(self.staged.range(slots_of(page)));
        Some(claims.map(|(slot, claim)| (*slot, claim)).collect())
    }

    /// Forgets all that is staged.
    pub fn abandon(&mut self) {
        self.staged.clear();
        self.staged_by_owner.clear();
        self.censuses.clear();
        self.cursors.clear();
    }

    /// The stored claims that `owner` holds.
    pub fn held_by(&self, owner: &Key) -> impl Iterator<Item = (Slot, &Claim)> {
        self.last_held_by(owner).filter(|(_, claim)| claim.released.is_none())
    }

    /// The stored claims that name `owner`, held or released.
    pub fn last_held_by(&self, owner: &Key) -> impl Iterator<Item = (Slot, &Claim)> {
        let slots = self.stored_by_owner.range((owner.clone(), 0)..=(owner.clone(), Slot::MAX));
        slots.filter_map(|(_, slot)| Some((*slot, self.stored.get(slot)?)))
    }

    /// A slot for which `owner` has a claim or release staged. The owner stages nothing more here until none is.
    pub fn awaited_by(&self, owner: &Key) -> Option<Slot> {
        self.staged_by_owner.range((owner.clone(), 0)..=(owner.clone(), Slot::MAX)).next().map(|(_, slot)| *slot)
    }

    /// Who holds `slot`, or is about to.
    pub fn holder(&self, slot: Slot) -> Option<&Key> {
        let stored = self.stored.get(&slot).filter(|claim| claim.released.is_none());
        self.staged.get(&slot).or(stored).map(|claim| &claim.owner)
    }

    /// The stored claim on `slot`, held or released.
    pub fn claim(&self, slot: Slot) -> Option<&Claim> {
        self.stored.get(&slot)
    }

    /// All that is held within `range`.
    pub fn held_in(&self, range: RangeInclusive<Slot>) -> impl Iterator<Item = (Slot, &Claim)> {
        self.stored.range(range).filter(|(_, claim)| claim.released.is_none()).map(|(slot, claim)| (*slot, claim))
    }

    /// Every claim within `range`: held, released or staged.
    pub fn claims_in(&self, range: RangeInclusive<Slot>) -> impl Iterator<Item = &Claim> {
        self.stored.range(range.clone()).chain(self.staged.range(range)).map(|(_, claim)| claim)
    }

    /// Whether anything is held by an owner in `namespace`.
    pub fn is_held_from(&self, namespace: &str) -> bool {
        let owned = self.stored_by_owner.range((Key::new(namespace, ""), 0)..);
        owned.take_while(|(owner, _)| *owner.namespace == *namespace).any(|(_, slot)| self.holder(*slot).is_some())
    }

    /// The owner of each held slot in one namespace, or in all namespaces if it is empty.
    pub fn holders(&self, namespace: &str) -> impl Iterator<Item = &Key> {
        let owned = self.stored_by_owner.range((Key::new(namespace, ""), 0)..);
        let owned = owned.take_while(move |(owner, _)| namespace.is_empty() || *owner.namespace == *namespace);
        owned
            .filter(|(_, slot)| self.claim(*slot).is_some_and(|claim| claim.released.is_none()))
            .map(|(owner, _)| owner)
    }

    /// How many slots are held.
    pub fn held(&self) -> usize {
        self.stored.len() - self.released.len()
    }

    /// When the latest release was.
    pub fn last_release(&self) -> Option<Timestamp> {
        self.released.last().map(|(at, _)| *at)
    }

    /// The released slots that nobody is about to take, the longest free first.
    pub fn released(&self) -> impl Iterator<Item = (Timestamp, Slot)> {
        self.released.iter().copied().filter(|(_, slot)| !self.staged.contains_key(slot))
    }

    /// The lowest slot of `range` that nobody has ever held and that is `usable`.
    pub fn unused(&mut self, range: &RangeInclusive<Slot>, usable: impl Fn(Slot) -> bool) -> Option<Slot> {
        let cursor = self.cursors.entry(*range.start()).or_insert(*range.start());
        let mut unused =
            (*cursor..=*range.end()).filter(|slot| !self.stored.contains_key(slot) && !self.staged.contains_key(slot));
        let first = unused.next();
        *cursor = first.unwrap_or(*range.end()).max(*cursor);
        first.into_iter().chain(unused).find(|slot| usable(*slot))
    }

    /// Stages a claim on a slot that has no [`holder`](Self::holder).
    pub fn take(&mut self, slot: Slot, owner: &Key, port: Option<Port>) {
        debug_assert!(self.holder(slot).is_none());
        self.stage(slot, Claim { owner: owner.clone(), port, address: None, released: None });
    }

    /// Stages a claim on the slot of a [socket](super::sockets) that has no [`holder`](Self::holder).
    pub fn take_socket(&mut self, slot: Slot, owner: &Key, address: IpAddr, port: Port) {
        self.stage(slot, Claim { owner: owner.clone(), port: Some(port), address: Some(address), released: None });
    }

    /// Stages the passing of a held address to `recipient`, so that nobody can come between.
    pub fn hand_over(&mut self, slot: Slot, recipient: &Key) {
        self.stage(slot, Claim { owner: recipient.clone(), port: None, address: None, released: None });
    }

    /// Stages the release of a held slot.
    pub fn release(&mut self, slot: Slot, now: Timestamp) {
        if let Some(held) = self.stored.get(&slot).filter(|claim| claim.released.is_none()) {
            self.stage(slot, Claim { released: Some(now), ..held.clone() });
        }
    }

    /// Stages a record that `owner` has had a slot that has no [`holder`](Self::holder), as if it had just let go.
    pub fn remember(&mut self, slot: Slot, owner: &Key, now: Timestamp) {
        self.stage(slot, Claim { owner: owner.clone(), port: None, address: None, released: Some(now) });
    }

    /// Stages `claim` on `slot`. What is staged first stands, since its write may be under way.
    fn stage(&mut self, slot: Slot, claim: Claim) {
        let before = self.tenant_on(slot);
        if let Entry::Vacant(unstaged) = self.staged.entry(slot) {
            self.staged_by_owner.insert((claim.owner.clone(), slot));
            unstaged.insert(claim);
            self.recount(slot, before);
        }
    }
}
