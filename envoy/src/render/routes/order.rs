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

use fairlead_proto::text_match::Mode;
use fairlead_proto::{Match, TextMatch};

use super::condition::any_path;
use super::expression::Beginnings;
use super::tree::Step;
use super::{Encoded, Entry, action, encode, spellings};

/// The depth of an exact path, which is more specific than any other.
const EXACT: usize = usize::MAX;

/// The depth of a guard that only exact paths are known to be more specific than, such as `.*\.php`.
pub const UNKNOWN: usize = EXACT - 1;

/// The most guards that a hostname takes over from wider ones, which bounds the size of a table.
const INHERITED_GUARDS: usize = 16;

/// The most barriers that are copied for one guard. Each copy may try the guard's expression once more.
pub const COPIED_BARRIERS: usize = 4;

/// Which paths a match takes, in their plain spelling.
#[derive(Debug)]
pub struct Reach {
    /// What all the paths start with, with no final slash.
    pub stem: Box<str>,
    /// How many characters of a path the match asks for at least.
    pub depth: usize,
    kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    /// An exact path, or a prefix of whole segments.
    Segments,
    /// A prefix whose guard covers the paths that only start with it.
    StringPrefix,
    /// A regular expression that takes all below paths of one length, as `/(api|app)/.*` does.
    OpenEnded,
    /// Any other regular expression.
    Selective,
}

impl Reach {
    pub fn new(path: Option<&TextMatch>, string_prefix: bool) -> Self {
        let trimmed = |text: &str| Box::<str>::from(spellings::plain(text).trim_end_matches('/'));
        let Some(path) = path else { return Self { stem: "".into(), depth: 0, kind: Kind::Segments } };
        if path.mode() != Mode::Regex {
            let (stem, exact) = (trimmed(&path.value), path.mode() == Mode::Exact);
            let kind = if string_prefix && !exact { Kind::StringPrefix } else { Kind::Segments };
            return Self { depth: if exact { EXACT } else { stem.len() }, stem, kind };
        }
        let beginnings = Beginnings::of(&path.value);
        let depths: BTreeSet<_> = beginnings.texts.iter().map(|text| trimmed(text).len()).collect();
        Self {
            stem: trimmed(beginnings.stem()),
            depth: depths.first().copied().unwrap_or(0),
            kind: if beginnings.open_ended && depths.len() == 1 { Kind::OpenEnded } else { Kind::Selective },
        }
    }

    /// Where the barrier of a guard with this reach stands.
    pub fn barrier_depth(&self) -> usize {
        if self.kind == Kind::Selective { UNKNOWN } else { self.depth }
    }

    fn is_expression(&self) -> bool {
        matches!(self.kind, Kind::OpenEnded | Kind::Selective)
    }

    /// Whether `stem` starts with this reach's stem, as the stem of every guarded path does.
    fn contains(&self, stem: &str) -> bool {
        let rest = stem.strip_prefix(&*self.stem);
        rest.is_some_and(|rest| self.kind != Kind::Segments || rest.is_empty() || rest.starts_with(['/', '.']))
    }

    fn overlaps(&self, guard: &Self) -> bool {
        guard.contains(&self.stem) || (self.is_expression() && guard.stem.starts_with(&*self.stem))
    }
}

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

/// The proofs that the entries of one hostname ask for.
struct Proofs<'a> {
    /// For each stem, the first entry that takes every request below it.
    prefixes: HashMap<&'a str, &'a Entry>,
    /// The entries that forward requests, by the proof that they ask for.
    forwarding: HashMap<Option<u64>, Vec<&'a Entry>>,
}

impl<'a> Proofs<'a> {
    fn of(entries: &[(&'a Entry, Step<'a>)]) -> Self {
        let mut proofs = Self { prefixes: HashMap::new(), forwarding: HashMap::new() };
        let has_proofs = entries.iter().any(|(entry, _)| entry.proof.is_some());
        let (_, _, no_method, no_headers, no_query) = super::rank(&Match::default());
        for (entry, _) in entries.iter().filter(|(entry, _)| has_proofs && !entry.fallback) {
            let (reach, (_, _, method, headers, query)) = (&entry.reach, entry.rank);
            let has_only_a_path = (method, headers, query) == (no_method, no_headers, no_query);
            if has_only_a_path && !reach.is_expression() && reach.depth != EXACT {
                proofs.prefixes.entry(&reach.stem).or_insert(entry);
            }
            if !entry.services.is_empty() {
                proofs.forwarding.entry(entry.proof).or_default().push(entry);
            }
        }
        proofs
    }

    /// The narrowest prefix that takes every spelling of the paths of `entry`, or refuses it.
    fn around(&self, entry: &Entry) -> Option<&'a Entry> {
        let stem = &*entry.reach.stem;
        let is_whole = entry.reach.depth == EXACT || stem.is_empty();
        let ends = stem.rmatch_indices('/').map(|(end, _)| end);
        is_whole.then_some(stem.len()).into_iter().chain(ends).find_map(|end| self.prefixes.get(&stem[..end]).copied())
    }

    /// The clients that the barrier of `entry` refuses. None if it needs no barrier.
    fn refused_by(&self, entry: &'a Entry) -> Option<&'a [u8]> {
        let is_proved_by = |around: &Entry| {
            let others = self.forwarding.iter().filter(|(proof, _)| **proof != entry.proof);
            let mut others = others.flat_map(|(_, entries)| entries).map(|other| &other.reach);
            let is_within = |other: &Reach| other.is_expression() || other.depth >= around.reach.depth;
            let meets = |other: &Reach| other.overlaps(&entry.reach) || other.contains(&entry.reach.stem);
            around.proof == entry.proof && !others.any(|other| is_within(other) && meets(other))
        };
        let is_implied = entry.proof.is_none() || self.around(entry).is_some_and(is_proved_by);
        if is_implied { entry.barrier.as_ref()?.outside.as_deref() } else { Some(&[]) }
    }
}

impl<'a> Guard<'a> {
    /// Whether the barrier would refuse every client before the guard's own routes are reached.
    fn hides_own_routes(&self) -> bool {
        self.barrier.depth == UNKNOWN && self.entry.proof.is_some() && self.refused.is_empty()
    }

    /// The steps that keep the barriers of `passed` in force for this guard's requests. None if they are too many.
    fn copies(&self, passed: &[Self], sees_clients: bool) -> Option<Vec<Step<'a>>> {
        let (own, own_paths) = (self.entry, self.barrier.routes.get(..1)?);
        let copy = |other: &Self| {
            let has_other_proof = other.entry.proof.is_some_and(|proof| Some(proof) != own.proof);
            let ranges = other.barrier.outside.as_deref().filter(|_| other.barrier.outside != self.barrier.outside);
            let joined =
                if has_other_proof { &[][..] } else { ranges.map(|it| if sees_clients { it } else { &[] })? };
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
            Some(_) if theirs.kind == Kind::Selective => ours.contains(&theirs.stem),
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
    let proofs = Proofs::of(&entries);
    guards.extend(entries.iter().enumerate().filter_map(|(at, (entry, _))| {
        Some(Guard { entry, barrier: entry.barrier.as_deref()?, place: Some(at), refused: proofs.refused_by(entry)? })
    }));
    if guards.is_empty() {
        return entries.into_iter().map(|(_, step)| step).collect();
    }
    let outside = |guard: &Guard<'a>| if sees_clients { guard.refused } else { &[] };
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
    steps.extend(too_many.then(|| refusing(&EVERYTHING, &[])));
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
                let refused = barrier.outside.as_deref().filter(|_| guarded.proof.is_none()).unwrap_or_default();
                found.push(Guard { entry: guarded, barrier, place: None, refused });
            }
        }
    }
    (found, false)
}
