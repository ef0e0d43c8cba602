//! The order of one hostname's routes, where some are guarded.
//!
//! Each guard has a barrier: the routes that refuse other clients its paths, in any spelling. The barriers are in
//! order of depth. A rule goes before a barrier only if it is more specific than that guard and lies within its paths.
//! All other rules follow the last barrier. Between two barriers, rules keep their usual order.
//!
//! A guard that asks for a proof cannot tell at its barrier who would pass, so that barrier refuses every client. It
//! is left out where any spelling of the guard's paths meets the same proof anyway. If the guard is an expression such as
//! `.*\.php`, its barrier stands before all others, so its own routes move there too. The barriers that they pass by
//! are copied before them.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use super::condition::any_path;
use super::proofs::Proofs;
use super::reach::{EXACT, UNKNOWN};
use super::tree::Step;
use super::{Encoded, Entry, action, encode, spellings};

/// The most guards that a hostname takes over from wider ones, which bounds the size of a table.
const INHERITED_GUARDS: usize = 16;

/// The most barriers that are copied for one guard. Each copy may try the guard's expression once more.
pub const COPIED_BARRIERS: usize = 4;

/// Joined to a route, this leaves it taking all clients.
const EVERY_CLIENT: &[u8] = &[];

/// What a guarded match has beside its own routes.
#[derive(Debug)]
pub struct Barrier {
    pub depth: usize,
    pub routes: Encoded,
    /// What to join to a route so that it takes only the clients outside the guard's ranges, if it has any.
    pub outside: Option<Box<[u8]>>,
}

/// A guarded entry, and its place in the usual order. One from a wider hostname has none.
#[derive(Clone, Copy)]
struct Guard<'a> {
    entry: &'a Entry,
    barrier: &'a Barrier,
    place: Option<usize>,
    /// What to join to a route so that it takes only the clients that the barrier refuses.
    refused: &'a [u8],
}

impl<'a> Guard<'a> {
    /// Whether the barrier would refuse every client before the guard's own routes are reached.
    fn hides_own_routes(&self) -> bool {
        self.barrier.depth == UNKNOWN && self.entry.proof.is_some() && self.refused == EVERY_CLIENT
    }

    /// The steps that keep the barriers of `passed` in force for this guard's requests. None if they are too many.
    fn copies(&self, passed: &[Self], sees_clients: bool) -> Option<Vec<Step<'a>>> {
        let (own, own_paths) = (self.entry, self.barrier.routes.get(..1)?);
        let copy = |other: &Self| {
            let has_other_proof = other.entry.proof.is_some_and(|proof| Some(proof) != own.proof);
            let ranges = other.barrier.outside.as_deref().filter(|_| other.barrier.outside != self.barrier.outside);
            let joined = if has_other_proof {
                EVERY_CLIENT
            } else {
                ranges.map(|it| if sees_clients { it } else { EVERY_CLIENT })?
            };
            // Trying another guard's expression again would exceed its budget, so all of this guard's paths are refused.
            let (routes, narrowed) = match other.entry.reach.is_expression() {
                true => (own_paths, &[][..]),
                false => (&*other.barrier.routes, &*own_paths[0]),
            };
            Some(Step { guards: true, routes, joined, narrowed, ..Step::default() })
        };
        // Of two such expressions that match one request, the first has it.
        let passed = passed.iter().filter(|other| !other.hides_own_routes() && !other.barrier.routes.is_empty());
        let overlapping = passed.filter(|other| own.reach.overlaps(&other.entry.reach));
        let copies = Vec::from_iter(overlapping.filter_map(copy).take(COPIED_BARRIERS + 1));
        (copies.len() <= COPIED_BARRIERS).then_some(copies)
    }

    /// Whether the entry at `place` goes before the barrier.
    fn yields_to(&self, entry: &Entry, place: usize) -> bool {
        let (ours, theirs) = (&self.entry.reach, &entry.reach);
        let wins_tie = || match self.place {
            None => true,
            Some(own) if own == place => true,
            Some(_) if theirs.is_selective() => ours.contains(&theirs.stem),
            Some(own) => !theirs.is_expression() && place < own,
        };
        theirs.overlaps(ours)
            && (theirs.depth > self.barrier.depth || (theirs.depth == self.barrier.depth && wins_tie()))
    }
}

/// The guards of a hostname, by the Services that they keep clients from.
#[derive(Default)]
pub struct Guards<'a>(HashMap<u64, Vec<&'a Entry>>);

impl<'a> Guards<'a> {
    pub fn of(entries: impl Iterator<Item = &'a Entry>) -> Self {
        let mut all = Self::default();
        for entry in entries.filter(|entry| entry.barrier.as_ref().is_some_and(|barrier| barrier.depth > 0)) {
            entry.services.iter().for_each(|service| all.0.entry(*service).or_default().push(entry));
        }
        all
    }
}

/// The steps of a hostname. `entries` are its own with their steps, in the usual order, and `wider` has the guards of
/// the hostnames that cover it.
pub fn arrange<'a>(entries: Vec<(&'a Entry, Step<'a>)>, wider: &[&Guards<'a>], sees_clients: bool) -> Vec<Step<'a>> {
    let (mut guards, too_many) = inherited(&entries, wider);
    let proofs = Proofs::of(entries.iter().map(|(entry, _)| *entry));
    guards.extend(entries.iter().enumerate().filter_map(|(at, (entry, _))| {
        let barrier = entry.barrier.as_deref()?;
        let refused = if proofs.can_be_avoided(entry) { EVERY_CLIENT } else { barrier.outside.as_deref()? };
        Some(Guard { entry, barrier, place: Some(at), refused })
    }));
    if guards.is_empty() {
        return entries.into_iter().map(|(_, step)| step).collect();
    }
    let outside = |guard: &Guard<'a>| if sees_clients { guard.refused } else { EVERY_CLIENT };
    let refusing = |routes, joined| Step { guards: true, routes, joined, ..Step::default() };
    let refused: BTreeSet<_> = guards.iter().map(outside).collect();
    let mut steps: Vec<_> = refused.into_iter().map(|clients| refusing(&spellings::AMBIGUOUS, clients)).collect();

    // A fallback rule is less specific than every other, so it needs no barrier.
    guards.retain(|guard| !guard.entry.fallback);
    guards.sort_by_key(|guard| {
        (Reverse(guard.barrier.depth), guard.hides_own_routes(), guard.place.unwrap_or(usize::MAX))
    });
    let mut by_stem = HashMap::<&str, Vec<usize>>::new();
    guards.iter().enumerate().for_each(|(at, guard)| by_stem.entry(&guard.entry.reach.stem).or_default().push(at));
    let hiding = guards.iter().enumerate().filter(|(_, guard)| guard.hides_own_routes());
    let hiding: HashMap<_, _> = hiding.filter_map(|(at, guard)| Some((guard.place?, at))).collect();
    // Each step is sorted by the barrier that it precedes. There the guard's own routes come last.
    let mut sorted = Vec::new();
    for (place, (entry, step)) in entries.into_iter().enumerate() {
        let (stem, yields) = (&*entry.reach.stem, |at: &usize| guards[*at].yields_to(entry, place));
        let slot = match entry.reach.depth {
            _ if entry.fallback => None,
            EXACT => Some(0),
            _ if entry.reach.is_expression() => (0..guards.len()).find(yields),
            _ => (0..=stem.len()).filter_map(|end| by_stem.get(stem.get(..end)?)?.iter().copied().find(yields)).min(),
        };
        let guard = slot.and_then(|slot| guards.get(slot));
        let is_own = guard.is_some_and(|guard| guard.place == Some(place)) && entry.reach.depth != EXACT;
        let mut key = (slot.unwrap_or(usize::MAX), u8::from(is_own));
        if let Some(&at) = hiding.get(&place).filter(|at| **at < key.0)
            && let Some(copies) = guards[at].copies(&guards[at + 1..key.0.min(guards.len())], sees_clients)
        {
            key = (at, 1);
            sorted.extend(copies.into_iter().map(|copy| (key, copy)));
        }
        if let Some((guard, lookalikes)) = guard.filter(|_| !is_own).zip(entry.lookalikes.as_deref()) {
            sorted.push((key, refusing(lookalikes, outside(guard))));
        }
        sorted.push((key, step));
    }
    let barriers = guards.iter().enumerate();
    sorted.extend(barriers.map(|(at, guard)| ((at, 2), refusing(&guard.barrier.routes, outside(guard)))));
    sorted.sort_by_key(|(key, _)| *key);
    steps.extend(too_many.then(|| refusing(&EVERYTHING, EVERY_CLIENT)));
    steps.extend(sorted.into_iter().map(|(_, step)| step));
    steps
}

/// Closes a hostname that would take over more guards than it may.
static EVERYTHING: LazyLock<Encoded> = LazyLock::new(|| encode(&[action::answer(any_path(), 403)], &[]));

/// The guards of wider hostnames whose Service an entry would reach by a wider path, and whether there are too many.
fn inherited<'a>(entries: &[(&'a Entry, Step<'a>)], wider: &[&Guards<'a>]) -> (Vec<Guard<'a>>, bool) {
    let mut found = Vec::<Guard>::new();
    for (entry, _) in entries.iter().filter(|(entry, _)| !entry.fallback) {
        let same_service = wider.iter().flat_map(|all| entry.services.iter().filter_map(|service| all.0.get(service)));
        for guarded in same_service.flatten() {
            let Some(barrier) = guarded.barrier.as_deref() else { continue };
            let (ours, theirs) = (&entry.reach, &guarded.reach);
            let is_wider = ours.depth < barrier.depth && (ours.overlaps(theirs) || ours.contains(&theirs.stem));
            let is_as_strict = entry.proof == guarded.proof
                && entry.barrier.as_ref().is_some_and(|own| own.outside == barrier.outside);
            if is_wider && !is_as_strict && !found.iter().any(|known| std::ptr::eq(known.entry, *guarded)) {
                if found.len() == INHERITED_GUARDS {
                    return (found, true);
                }
                let refused = barrier.outside.as_deref().filter(|_| guarded.proof.is_none()).unwrap_or(EVERY_CLIENT);
                found.push(Guard { entry: guarded, barrier, place: None, refused });
            }
        }
    }
    (found, false)
}
