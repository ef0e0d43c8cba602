//! What jobs publish for each other.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fairlead_runtime::Key;

use super::{Job, Subject};

/// A value that one job publishes under a key, for others to read. It stands until that job runs without it.
pub trait Fact: PartialEq + Send + 'static {
    /// The job that runs on a key whenever the facts under it change, even if it has never read them.
    const JOB: Option<Job> = None;
}

pub(super) trait AnyFact: Any + Send {
    fn equals(&self, other: &dyn Any) -> bool;
    fn job(&self) -> Option<Job>;
}

impl<F: Fact> AnyFact for F {
    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn job(&self) -> Option<Job> {
        F::JOB
    }
}

/// The type of some facts, and the key that they are published under.
pub(super) type Heading = (TypeId, Key);

/// All facts. A work item has at most one under each [`FactKey`].
#[derive(Default)]
pub(super) struct Board(HashMap<Heading, BTreeMap<Arc<Subject>, Box<dyn AnyFact>>>);

/// Says that the facts under a [`FactKey`] have changed, and which job of their type must run.
pub(super) struct Changed(pub Option<Job>);

impl Board {
    pub fn read<F: Fact>(&self, key: &Key) -> impl Iterator<Item = &F> + use<'_, F> {
        let facts = self.0.get(&(TypeId::of::<F>(), key.clone())).into_iter().flat_map(BTreeMap::values);
        facts.filter_map(|fact| (&**fact as &dyn Any).downcast_ref())
    }

    pub fn count<F: Fact>(&self, key: &Key) -> usize {
        self.0.get(&(TypeId::of::<F>(), key.clone())).map_or(0, BTreeMap::len)
    }

    pub fn headings(&self) -> usize {
        self.0.len()
    }

    pub fn post(&mut self, heading: &Heading, author: &Arc<Subject>, fact: Box<dyn AnyFact>) -> Option<Changed> {
        let facts = self.0.entry(heading.clone()).or_default();
        if facts.get(author).is_some_and(|old| fact.equals(&**old as &dyn Any)) {
            return None;
        }
        let job = fact.job();
        facts.insert(author.clone(), fact);
        Some(Changed(job))
    }

    pub fn retract(&mut self, heading: &Heading, author: &Subject) -> Option<Changed> {
        let facts = self.0.get_mut(heading)?;
        let old = facts.remove(author)?;
        if facts.is_empty() {
            self.0.remove(heading);
        }
        Some(Changed(old.job()))
    }
}
