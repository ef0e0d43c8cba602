//! Binds a whole pattern at once, and notes the names in it that may fare differently.
//!
//! A probe takes each open segment of the pattern for one that equals no other, and the name to end with the pattern.
//! Wherever a prefix or a Service fails to match only because of that, it records the narrower pattern with which it
//! would. A name that fits none of those makes all the same matches as the probe, and so has its outcome.

use std::collections::BTreeSet;

use super::limits::{Exceeded, Work};
use super::namer::{NAMER_SEGMENTS, NAMERS, Namer};
use super::trie::Trie;
use super::{Directory, Outcome, Pattern, Segment, Table, Tree, limits};
use crate::Name;

/// The names that requests can have: a prefix, and then segments of their own.
pub struct Names<'a> {
    /// What each name starts with.
    pub prefix: &'a Name,
    /// How many segments follow the prefix.
    pub length: Length,
    /// Whether a request can hold this segment.
    pub admits: &'a dyn Fn(&Segment) -> bool,
}

/// How many segments a request adds to the prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// One segment or none.
    AtMostOne,
    /// Exactly this many segments.
    Exactly(usize),
    /// Any number of segments.
    Any,
}

/// The best that a rule did for any name, from worst to best.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// The rule matched no name, or later rules always answered first.
    Unreached,
    /// The rule was part of a chain that is too long. Any rule that is tried at the end of one is, so this says little.
    Loops,
    /// The rule was negative. These names were among the last tried.
    Negative(Option<Pattern>),
    /// The rule led to `!` or `$`.
    Refuses,
    /// The rule led to a Service.
    Binds,
}

/// A name on its way through the table. Rules replace only the start of a name, so the request's part is at its end.
struct Partial<'a> {
    /// The segments that came from the table.
    written: Vec<&'a Segment>,
    /// The index in the pattern of the segment that follows them.
    from: usize,
}

/// One segment of a [`Partial`].
#[derive(Clone, Copy)]
enum Part<'a> {
    Known(&'a Segment),
    /// The request chooses the segment, at this index of the pattern or beyond its end.
    Open(usize),
    /// No name is this long.
    Missing,
}

/// Runs probes, and gathers what they show about the table.
pub(super) struct Prober<'a> {
    table: &'a Table,
    names: &'a Names<'a>,
    directory: &'a dyn Directory,
    rules: Trie<usize>,
    namers: Trie<Namer>,
    pattern: Pattern,
    exceptions: BTreeSet<Pattern>,
    last_miss: Option<Pattern>,
    pub work: Work,
    pub fates: Vec<Fate>,
    pub misses: BTreeSet<Pattern>,
}

impl<'a> Prober<'a> {
    pub fn new(table: &'a Table, names: &'a Names, directory: &'a dyn Directory) -> Self {
        Self {
            table,
            names,
            directory,
            rules: table.rules.iter().enumerate().map(|(index, rule)| (&rule.prefix, index)).collect(),
            namers: NAMERS.iter().map(|(prefix, namer)| (prefix, *namer)).collect(),
            pattern: Pattern::default(),
            exceptions: BTreeSet::new(),
            last_miss: None,
            work: Work::default(),
            fates: vec![Fate::Unreached; table.rules.len()],
            misses: BTreeSet::new(),
        }
    }

    /// The outcome for the names of `pattern`, but for those of the narrower patterns that come with it.
    pub fn probe(&mut self, pattern: &Pattern) -> Result<(Outcome, BTreeSet<Pattern>), Exceeded> {
        self.pattern = pattern.clone();
        let outcome = self.look_up(&Partial { written: self.names.prefix.0.iter().collect(), from: 0 }, 1)?;
        Ok((outcome, std::mem::take(&mut self.exceptions)))
    }

    fn look_up(&mut self, name: &Partial<'a>, depth: usize) -> Result<Outcome, Exceeded> {
        if depth > limits::LOOKUPS {
            return Ok(Outcome::TooDeep);
        }
        let matching = self.matching_rules(name)?;
        if self.table.leaves_to_namer(&matching) {
            matching.into_iter().for_each(|rule| self.fates[rule] = Fate::Negative(None));
            return self.ask_namer(name);
        }
        for index in matching {
            let rule = &self.table.rules[index];
            let length = rule.prefix.0.len();
            let written = name.written.get(length..).unwrap_or_default().to_vec();
            let rest = Partial { written, from: name.from + length.saturating_sub(name.written.len()) };
            self.last_miss = None;
            let outcome = self.bind(&rule.tree, &rest, depth)?;
            self.note_fate(index, &outcome);
            if outcome != Outcome::Negative {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Negative)
    }

    fn bind(&mut self, tree: &'a Tree, rest: &Partial<'a>, depth: usize) -> Result<Outcome, Exceeded> {
        self.work.spend(1)?;
        match tree {
            Tree::Path(path) => {
                let written = path.0.iter().chain(rest.written.iter().copied()).collect();
                self.look_up(&Partial { written, from: rest.from }, depth + 1)
            }
            Tree::Negative => Ok(Outcome::Negative),
            Tree::Fail => Ok(Outcome::Failed),
            Tree::Empty => Ok(Outcome::bound_to(None)),
            Tree::Alternatives(trees) => self.bind_first(trees, rest, depth),
            Tree::Union(branches) => self.bind_all(branches, rest, depth),
        }
    }

    fn bind_first(&mut self, trees: &'a [Tree], rest: &Partial<'a>, depth: usize) -> Result<Outcome, Exceeded> {
        for tree in trees {
            match self.bind(tree, rest, depth)? {
                Outcome::Negative => {}
                outcome => return Ok(outcome),
            }
        }
        Ok(Outcome::Negative)
    }

    fn bind_all(&mut self, trees: &'a [(f64, Tree)], rest: &Partial<'a>, depth: usize) -> Result<Outcome, Exceeded> {
        let mut bound = Vec::new();
        for (weight, tree) in trees {
            match self.bind(tree, rest, depth)? {
                Outcome::Bound(split) => bound.push((*weight, split)),
                Outcome::TooDeep => return Ok(Outcome::TooDeep),
                Outcome::Negative | Outcome::Failed => {}
            }
        }
        self.work.spend(bound.iter().map(|(_, split)| split.len()).sum())?;
        Ok(Outcome::union(bound))
    }

    /// The indexes of the rules that match `name`, the last rule first.
    fn matching_rules(&mut self, name: &Partial) -> Result<Vec<usize>, Exceeded> {
        let mut matching = self.take(self.search(&self.rules, name))?;
        self.work.spend(name.written.len() + matching.len())?;
        matching.sort_unstable_by(|a, b| b.cmp(a));
        Ok(matching)
    }

    fn ask_namer(&mut self, name: &Partial) -> Result<Outcome, Exceeded> {
        let outcome = match self.take(self.search(&self.namers, name))?.first() {
            Some(Namer::Kubernetes) => self.ask_directory(name)?,
            Some(Namer::Nil) => Outcome::bound_to(None),
            Some(Namer::Fail) => Outcome::Failed,
            None => Outcome::Negative,
        };
        if outcome == Outcome::Negative {
            self.note_miss(name);
        }
        Ok(outcome)
    }

    fn ask_directory(&mut self, name: &Partial) -> Result<Outcome, Exceeded> {
        let pattern = self.pattern.clone();
        let parts = [0, 1, 2].map(|offset| self.part(name, &pattern, NAMER_SEGMENTS + offset));
        let text = |part| match part {
            // No namespace and no Service has an empty name.
            Part::Known(segment) => Some(segment.as_str().unwrap_or_default()),
            _ => None,
        };
        if matches!(parts[2], Part::Missing) {
            return Ok(Outcome::Negative);
        }
        for port in self.directory.ports(text(parts[0]), text(parts[2])) {
            self.work.spend(1 + pattern.0.len())?;
            let key = &port.target.service;
            for spelling in port.spellings() {
                let wanted = [Segment::new(&*key.namespace), spelling, Segment::new(&*key.name)];
                let narrow = |so_far: Pattern, (part, wanted): (&Part, &Segment)| match *part {
                    Part::Known(segment) => (segment == wanted).then_some(so_far),
                    Part::Open(index) => (self.names.admits)(wanted).then(|| so_far.with(index, Some(wanted))),
                    Part::Missing => None,
                };
                match parts.iter().zip(&wanted).try_fold(pattern.clone(), narrow) {
                    Some(same) if same == pattern => return Ok(Outcome::bound_to(Some(port.target.clone()))),
                    narrower => self.exceptions.extend(narrower),
                }
            }
        }
        Ok(Outcome::Negative)
    }

    fn part<'b>(&self, name: &Partial<'b>, pattern: &'b Pattern, position: usize) -> Part<'b> {
        if let Some(segment) = name.written.get(position) {
            return Part::Known(segment);
        }
        let index = name.from + position - name.written.len();
        match pattern.0.get(index) {
            Some(Some(segment)) => Part::Known(segment),
            None if self.names.length != Length::Any => Part::Missing,
            _ => Part::Open(index),
        }
    }

    /// Finds the prefixes in `trie` that match `name`, and the narrower patterns with which others would.
    fn search<T: Copy>(&self, trie: &Trie<T>, name: &Partial) -> Found<T> {
        let mut found = Found { values: Vec::new(), exceptions: Vec::new(), steps: 0 };
        let mut pending = vec![(trie, 0, None::<Pattern>)];
        while let Some((node, position, narrowed)) = pending.pop() {
            found.steps += 1;
            match &narrowed {
                None => found.values.extend(&node.values),
                Some(narrowed) if !node.values.is_empty() => found.exceptions.push(narrowed.clone()),
                Some(_) => {}
            }
            let so_far = narrowed.as_ref().unwrap_or(&self.pattern);
            match self.part(name, &self.pattern, position) {
                Part::Known(segment) => {
                    let next = node.exact.get(segment).into_iter().chain(node.any.as_deref());
                    pending.extend(next.map(|next| (next, position + 1, narrowed.clone())));
                }
                Part::Open(index) => {
                    found.steps += node.exact.len();
                    for (segment, next) in node.exact.iter().filter(|(segment, _)| (self.names.admits)(segment)) {
                        pending.push((next, position + 1, Some(so_far.with(index, Some(segment)))));
                    }
                    if let Some(next) = &node.any {
                        let longer = (index >= so_far.0.len()).then(|| so_far.with(index, None));
                        pending.push((next, position + 1, longer.or(narrowed)));
                    }
                }
                Part::Missing => {}
            }
        }
        found
    }

    fn take<T>(&mut self, found: Found<T>) -> Result<Vec<T>, Exceeded> {
        self.work.spend(found.steps)?;
        self.exceptions.extend(found.exceptions);
        Ok(found.values)
    }

    fn note_fate(&mut self, rule: usize, outcome: &Outcome) {
        let fate = match outcome {
            // The first miss is that of the widest pattern, which says most.
            Outcome::Negative if matches!(self.fates[rule], Fate::Negative(_)) => return,
            Outcome::Negative => Fate::Negative(self.last_miss.clone()),
            Outcome::TooDeep => Fate::Loops,
            _ if outcome.reaches_a_service() => Fate::Binds,
            _ => Fate::Refuses,
        };
        if fate > self.fates[rule] {
            self.fates[rule] = fate;
        }
    }

    /// Notes a name that binds nothing. A request's own name may well be unknown, but a namer's is probably a mistake.
    fn note_miss(&mut self, name: &Partial) {
        let written = Pattern(name.written.iter().map(|segment| Some((*segment).clone())).collect());
        let for_namer = name.written.first().is_some_and(|root| matches!(root.as_str(), Some("#" | "$")));
        let needed = NAMER_SEGMENTS + if super::has_namer(&written) { 3 } else { 0 };
        if let Some(spelt_out) = written.0.get(..needed).filter(|_| for_namer) {
            self.misses.insert(Pattern(spelt_out.to_vec()));
        }
        self.last_miss = Some(Pattern([&written.0, self.pattern.0.get(name.from..).unwrap_or_default()].concat()));
    }
}

struct Found<T> {
    values: Vec<T>,
    exceptions: Vec<Pattern>,
    steps: usize,
}
