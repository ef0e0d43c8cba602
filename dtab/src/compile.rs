//! Works out what becomes of every name that requests can have, as a finite list of patterns.

use std::collections::BTreeSet;

use super::limits::Exceeded;
use super::probe::Prober;
use super::trie::Trie;
use super::{Directory, Fate, Length, Names, Outcome, Pattern, Split, Table, limits};

/// Some names, without their prefix, and where their requests go.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// The names, but for those that an earlier entry matches.
    pub pattern: Pattern,
    /// Where the names' requests go.
    pub split: Split,
}

/// A table, worked out for the Services of the moment.
#[derive(Clone, Debug, PartialEq)]
pub struct Compiled {
    /// The entries. The first that matches a name holds for it, and the last matches every name.
    pub entries: Vec<Entry>,
    /// Where the prefix alone goes. Nowhere, if it is not among the names.
    pub bare: Split,
    /// How many names reach a Service. Those that the table does not tell apart count as one.
    pub bound_names: usize,
    /// What each rule did.
    pub fates: Vec<Fate>,
    /// The names that the table spells out for a namer, and that none binds.
    pub misses: BTreeSet<Pattern>,
    /// Some names whose chain of lookups is too long, with their prefix.
    pub too_deep: Option<Pattern>,
    /// How many steps the compilation took.
    pub steps: usize,
}

/// Works out `table` for all of `names`.
pub fn compile(table: &Table, names: &Names, directory: &dyn Directory) -> Result<Compiled, Exceeded> {
    let mut compiler = Compiler {
        prober: Prober::new(table, names, directory),
        done: Trie::default(),
        entries: Vec::new(),
        bound_names: 0,
        too_deep: None,
    };
    let length = match names.length {
        Length::AtMostOne => 1,
        Length::Exactly(length) => length,
        Length::Any => 0,
    };
    let widest = compiler.explore(Pattern(vec![None; length]), None)?;
    let bare = match names.length {
        Length::AtMostOne => compiler.probe(&Pattern::default())?.0,
        Length::Exactly(_) => Outcome::Negative.into_split(),
        Length::Any => widest,
    };
    let entries = compiler.needed_entries();
    let Compiler { prober: Prober { fates, misses, work, .. }, bound_names, too_deep, .. } = compiler;
    let too_deep = too_deep.map(|own| Pattern([Pattern::from(names.prefix).0, own.0].concat()));
    Ok(Compiled { entries, bare, bound_names, fates, misses, too_deep, steps: work.steps })
}

struct Compiler<'a> {
    prober: Prober<'a>,
    /// The patterns all of whose names have an entry.
    done: Trie<()>,
    /// The entries so far, each with whether it fares like the wider pattern that it came from, and so may be needless.
    entries: Vec<(Entry, bool)>,
    bound_names: usize,
    too_deep: Option<Pattern>,
}

impl Compiler<'_> {
    /// Gives every name of `pattern` an entry: first its exceptions, then the rest, whose split it returns.
    fn explore(&mut self, pattern: Pattern, wider: Option<&Split>) -> Result<Split, Exceeded> {
        if pattern.0.len() > limits::NAME_SEGMENTS {
            return Err(Exceeded::NameSegments);
        }
        let (split, exceptions) = self.probe(&pattern)?;
        for exception in exceptions {
            let mut visited = 0;
            let is_done = self.done.covers(&exception.0, &mut visited);
            self.prober.work.spend(visited)?;
            if !is_done {
                self.explore(exception, Some(&split))?;
            }
        }
        self.done.insert(&pattern, ());
        self.entries.push((Entry { pattern, split: split.clone() }, wider == Some(&split)));
        Ok(split)
    }

    fn probe(&mut self, pattern: &Pattern) -> Result<(Split, BTreeSet<Pattern>), Exceeded> {
        let (outcome, exceptions) = self.prober.probe(pattern)?;
        self.bound_names += usize::from(outcome.reaches_a_service());
        if outcome == Outcome::TooDeep {
            self.too_deep.get_or_insert_with(|| pattern.clone());
        }
        Ok((outcome.into_split(), exceptions))
    }

    /// Leaves out each entry whose names would fare the same by the entries after it.
    fn needed_entries(&mut self) -> Vec<Entry> {
        let mut needed: Vec<Entry> = Vec::new();
        // This only shortens the list, so it stops where the work runs out and does not fail.
        let mut spare = limits::STEPS - self.prober.work.steps;
        for (entry, doubtful) in std::mem::take(&mut self.entries).into_iter().rev() {
            if doubtful && let Some(left) = spare.checked_sub(needed.len()) {
                spare = left;
                let mut later = needed.iter().rev().filter(|later| later.pattern.overlaps(&entry.pattern));
                let decisive = later.find(|later| later.split != entry.split || later.pattern.covers(&entry.pattern));
                if decisive.is_some_and(|later| later.split == entry.split) {
                    continue;
                }
            }
            needed.push(entry);
        }
        self.prober.work.steps = limits::STEPS - spare;
        needed.reverse();
        needed
    }
}
