//! Finds out whether another spelling of a guarded path could reach a backend without the guard's proof.
//!
//! A proof is what a client must show, such as a password or a token.

use std::collections::{BTreeMap, HashMap};

use super::Entry;
use super::reach::{EXACT, Reach};

/// The proofs that the entries of one hostname ask for.
#[derive(Default)]
pub struct Proofs<'a> {
    /// For each stem, the first entry that takes every request below it.
    prefixes: HashMap<&'a str, &'a Entry>,
    /// The paths whose requests are forwarded, by their stem and by the proof that they ask for.
    forwarded: BTreeMap<&'a str, HashMap<Option<u64>, Vec<&'a Reach>>>,
}

impl<'a> Proofs<'a> {
    /// Takes in a hostname's entries, in their usual order.
    pub fn of(entries: impl Iterator<Item = &'a Entry> + Clone) -> Self {
        let mut proofs = Self::default();
        if entries.clone().all(|entry| entry.proof.is_none()) {
            return proofs;
        }
        for entry in entries.filter(|entry| !entry.fallback) {
            let reach = &entry.reach;
            if entry.has_only_a_path() && !reach.is_expression() && reach.depth != EXACT {
                proofs.prefixes.entry(&reach.stem).or_insert(entry);
            }
            if !entry.services.is_empty() {
                proofs.forwarded.entry(&reach.stem).or_default().entry(entry.proof).or_default().push(reach);
            }
        }
        proofs
    }

    /// Whether `entry` asks for a proof, and some spelling of its paths may meet a rule that does not ask for the same.
    pub fn can_be_avoided(&self, entry: &Entry) -> bool {
        let asks_the_same = |around: &Entry| {
            let is_within = |other: &Reach| other.is_expression() || other.depth >= around.reach.depth;
            let meets = |other: &Reach| other.overlaps(&entry.reach) || other.contains(&entry.reach.stem);
            around.proof == entry.proof && !self.with_another_proof(entry).any(|it| is_within(it) && meets(it))
        };
        entry.proof.is_some() && !self.around(entry).is_some_and(asks_the_same)
    }

    /// The narrowest prefix that takes every spelling of the paths of `entry`, or refuses it.
    fn around(&self, entry: &Entry) -> Option<&'a Entry> {
        let stem = &*entry.reach.stem;
        let is_whole = entry.reach.depth == EXACT || stem.is_empty();
        let ends = stem.rmatch_indices('/').map(|(end, _)| end);
        is_whole.then_some(stem.len()).into_iter().chain(ends).find_map(|end| self.prefixes.get(&stem[..end]).copied())
    }

    /// The forwarded paths with another proof or none, whose stem starts that of `entry` or starts with it.
    fn with_another_proof<'s>(&'s self, entry: &'s Entry) -> impl Iterator<Item = &'s Reach> {
        let stem = &*entry.reach.stem;
        let shorter = (0..stem.len()).filter_map(move |end| self.forwarded.get(stem.get(..end)?));
        let longer = self.forwarded.range(stem..).take_while(move |(other, _)| other.starts_with(stem));
        let by_proof = shorter.chain(longer.map(|(_, by_proof)| by_proof)).flatten();
        by_proof.filter(|(proof, _)| **proof != entry.proof).flat_map(|(_, reaches)| reaches).copied()
    }
}
