//! A reverse index.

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
