//! Binds one name, by the plainest reading of the rules.

use super::limits::{Exceeded, Work};
use super::namer::{NAMERS, Namer};
use super::{Directory, Name, Outcome, Segment, Table, Tree, limits};

/// What became of a name, and how.
#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    /// The result.
    pub outcome: Outcome,
    /// The rewrites, in the order in which they were tried. Each is followed by those of its own result.
    pub steps: Vec<Step>,
}

/// One rewrite.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// How many lookups led here, from 1.
    pub depth: usize,
    /// The index of the rule in the table.
    pub rule: usize,
    /// What the rule gave: a whole name, `~`, `!` or `$`.
    pub result: Tree,
    /// What became of the result.
    pub outcome: Outcome,
}

/// Binds `name`.
pub fn evaluate(table: &Table, name: &Name, directory: &dyn Directory) -> Result<Trace, Exceeded> {
    let mut evaluation = Evaluation { table, directory, work: Work::default(), steps: Vec::new() };
    let outcome = evaluation.look_up(name, 1)?;
    Ok(Trace { outcome, steps: evaluation.steps })
}

struct Evaluation<'a> {
    table: &'a Table,
    directory: &'a dyn Directory,
    work: Work,
    steps: Vec<Step>,
}

/// A rule that has matched.
struct Rewrite<'a> {
    depth: usize,
    rule: usize,
    rest: &'a [Segment],
}

impl Evaluation<'_> {
    fn look_up(&mut self, name: &Name, depth: usize) -> Result<Outcome, Exceeded> {
        if depth > limits::LOOKUPS {
            return Ok(Outcome::TooDeep);
        }
        let rules = &self.table.rules;
        self.work.spend(rules.len() + name.0.len())?;
        let matching: Vec<_> =
            (0..rules.len()).rev().filter(|rule| rules[*rule].prefix.strip(name).is_some()).collect();
        if self.table.leaves_to_namer(&matching) {
            return Ok(self.ask_namer(name));
        }
        for rule in matching {
            let rest = &name.0[rules[rule].prefix.0.len()..];
            let outcome = self.bind(&rules[rule].tree, &Rewrite { depth, rule, rest })?;
            if outcome != Outcome::Negative {
                return Ok(outcome);
            }
        }
        Ok(Outcome::Negative)
    }

    fn bind(&mut self, tree: &Tree, rewrite: &Rewrite) -> Result<Outcome, Exceeded> {
        self.work.spend(1)?;
        match tree {
            Tree::Alternatives(trees) => {
                for tree in trees {
                    let outcome = self.bind(tree, rewrite)?;
                    if outcome != Outcome::Negative {
                        return Ok(outcome);
                    }
                }
                Ok(Outcome::Negative)
            }
            Tree::Union(branches) => {
                let mut bound = Vec::new();
                for (weight, tree) in branches {
                    match self.bind(tree, rewrite)? {
                        Outcome::Bound(split) => bound.push((*weight, split)),
                        Outcome::TooDeep => return Ok(Outcome::TooDeep),
                        Outcome::Negative | Outcome::Failed => {}
                    }
                }
                Ok(Outcome::union(bound))
            }
            leaf => self.bind_leaf(leaf, rewrite),
        }
    }

    fn bind_leaf(&mut self, leaf: &Tree, &Rewrite { depth, rule, rest }: &Rewrite) -> Result<Outcome, Exceeded> {
        let result = match leaf {
            Tree::Path(path) => Tree::Path(Name([&path.0, rest].concat())),
            other => other.clone(),
        };
        let index = self.steps.len();
        self.steps.push(Step { depth, rule, result: result.clone(), outcome: Outcome::Negative });
        let outcome = match result {
            Tree::Path(name) => self.look_up(&name, depth + 1)?,
            Tree::Fail => Outcome::Failed,
            Tree::Empty => Outcome::bound_to(None),
            _ => Outcome::Negative,
        };
        self.steps[index].outcome = outcome.clone();
        Ok(outcome)
    }

    fn ask_namer(&self, name: &Name) -> Outcome {
        match NAMERS.iter().find_map(|(prefix, namer)| Some((namer, prefix.strip(name)?))) {
            Some((Namer::Nil, _)) => Outcome::bound_to(None),
            Some((Namer::Fail, _)) => Outcome::Failed,
            Some((Namer::Kubernetes, [namespace, port, service, ..])) => {
                let (Some(namespace), Some(service)) = (namespace.as_str(), service.as_str()) else {
                    return Outcome::Negative;
                };
                let mut ports = self.directory.ports(Some(namespace), Some(service)).into_iter();
                let found = ports.find(|candidate| candidate.spellings().any(|spelling| spelling == *port));
                found.map_or(Outcome::Negative, |port| Outcome::bound_to(Some(port.target)))
            }
            _ => Outcome::Negative,
        }
    }
}
