//! Reverse indexes.

use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;

/// For each key, an ordered set of values. A key with none takes no room.
#[derive(Debug)]
pub struct Index<K, V>(HashMap<K, BTreeSet<V>>);

impl<K, V> Default for Index<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Clone + Eq + Hash, V: Clone + Ord> Index<K, V> {
    /// Adds `value` under `key`, or removes it.
    pub fn set(&mut self, key: &K, value: &V, present: bool) {
        if present {
            self.0.entry(key.clone()).or_default().insert(value.clone());
        } else if self.0.get_mut(key).is_some_and(|values| values.remove(value) && values.is_empty()) {
            self.0.remove(key);
        }
    }

    /// The values under `key`.
    pub fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a V> + use<'a, K, V> {
        self.0.get(key).into_iter().flatten()
    }

    /// Whether `key` has any value.
    pub fn has(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    /// The keys that have values.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }
}

/// A relation between many and many, which can be read from either side. The default of each type must be its least.
#[derive(Debug, Default)]
pub struct Links<A, B> {
    forward: BTreeSet<(A, B)>,
    backward: BTreeSet<(B, A)>,
}

impl<A: Clone + Default + Ord, B: Clone + Default + Ord> Links<A, B> {
    /// Links `from` to `targets` and no others, and returns those that it gained or lost.
    pub fn replace(&mut self, from: &A, targets: BTreeSet<B>) -> Vec<B> {
        let before: BTreeSet<B> = self.targets(from).cloned().collect();
        let changed: Vec<B> = before.symmetric_difference(&targets).cloned().collect();
        for to in &changed {
            let (forward, backward) = ((from.clone(), to.clone()), (to.clone(), from.clone()));
            if targets.contains(to) {
                self.forward.insert(forward);
                self.backward.insert(backward);
            } else {
                self.forward.remove(&forward);
                self.backward.remove(&backward);
            }
        }
        changed
    }

    /// What `from` is linked to.
    pub fn targets(&self, from: &A) -> impl Iterator<Item = &B> + use<'_, A, B> {
        partners(&self.forward, from.clone())
    }

    /// What is linked to `to`.
    pub fn sources(&self, to: &B) -> impl Iterator<Item = &A> + use<'_, A, B> {
        partners(&self.backward, to.clone())
    }

    /// Each link whose target is `first` or greater, in the order of the targets.
    pub fn sources_from(&self, first: B) -> impl Iterator<Item = &(B, A)> {
        self.backward.range((first, A::default())..)
    }
}

fn partners<A: Clone + Ord, B: Default + Ord>(pairs: &BTreeSet<(A, B)>, of: A) -> impl Iterator<Item = &B> {
    pairs.range((of.clone(), B::default())..).take_while(move |(one, _)| *one == of).map(|(_, other)| other)
}
