//! What jobs publish for each other.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fairlead_runtime::Key;

use super::{Job, WorkItem};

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
pub(super) type FactKey = (TypeId, Key);

/// All facts. A work item has at most one under each [`FactKey`].
#[derive(Default)]
pub(super) struct FactStore(HashMap<FactKey, BTreeMap<Arc<WorkItem>, Box<dyn AnyFact>>>);

/// Says that the facts under a [`FactKey`] have changed, and which job of their type must run.
pub(super) struct Changed(pub Option<Job>);

impl FactStore {
    pub fn read<F: Fact>(&self, key: &Key) -> impl Iterator<Item = &F> + use<'_, F> {
        let facts = self.0.get(&(TypeId::of::<F>(), key.clone())).into_iter().flat_map(BTreeMap::values);
        facts.filter_map(|fact| (&**fact as &dyn Any).downcast_ref())
    }

    pub fn count<F: Fact>(&self, key: &Key) -> usize {
        self.0.get(&(TypeId::of::<F>(), key.clone())).map_or(0, BTreeMap::len)
    }

    pub fn fact_keys(&self) -> usize {
        self.0.len()
    }

    pub fn post(&mut self, fact_key: &FactKey, author: &Arc<WorkItem>, fact: Box<dyn AnyFact>) -> Option<Changed> {
        let facts = self.0.entry(fact_key.clone()).or_default();
        if facts.get(author).is_some_and(|old| fact.equals(&**old as &dyn Any)) {
            return None;
        }
        let job = fact.job();
        facts.insert(author.clone(), fact);
        Some(Changed(job))
    }

    pub fn retract(&mut self, fact_key: &FactKey, author: &WorkItem) -> Option<Changed> {
        let facts = self.0.get_mut(fact_key)?;
        let old = facts.remove(author)?;
        if facts.is_empty() {
            self.0.remove(fact_key);
        }
        Some(Changed(old.job()))
    }
}
