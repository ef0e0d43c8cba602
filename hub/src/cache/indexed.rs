//! The cache of one kind: a store, and the indexes that follow it.

use std::ops::Deref;

use fairlead_runtime::{Change, Event, Key, Store};

/// The reverse indexes of a [`Cache`] of `T`.
pub trait Indexes<T> {
    /// Adds one version of an object to the indexes, or removes it.
    fn update(&mut self, key: &Key, object: &T, present: bool);
}

impl<T> Indexes<T> for () {
    fn update(&mut self, _: &Key, _: &T, _: bool) {}
}

/// The objects of one kind. It reads like its [`Store`], and keeps `index` equal to that store.
#[derive(Debug)]
pub struct Cache<T, I = ()> {
    store: Store<T>,
    pub index: I,
}

impl<T, I: Default> Default for Cache<T, I> {
    fn default() -> Self {
        Self { store: Store::default(), index: I::default() }
    }
}

impl<T, I> Deref for Cache<T, I> {
    type Target = Store<T>;

    fn deref(&self) -> &Store<T> {
        &self.store
    }
}

impl<T, I: Indexes<T>> Cache<T, I> {
    /// The keys of the readable objects of one namespace, or of all namespaces if it is empty.
    pub fn keys_in(&self, namespace: &str) -> impl Iterator<Item = Key> + use<'_, T, I> {
        self.store.within(namespace).map(|(key, _)| key.clone())
    }

    /// Takes in a watch event, and returns the objects that it has changed.
    pub fn apply(&mut self, event: Event<T>) -> Vec<Change<T>> {
        let changes = self.store.apply(event);
        // An unreadable version leaves the last good one in place, and that is indexed already.
        for Change { key, old } in changes.iter().filter(|change| self.store.unreadable(&change.key).is_none()) {
            old.iter().for_each(|old| self.index.update(key, old, false));
            self.store.get(key).iter().for_each(|new| self.index.update(key, new, true));
        }
        changes
    }
}

impl<T> Cache<T> {
    /// Drops the objects of a namespace whose watch has ended, and returns them.
    pub fn forget(&mut self, namespace: &str) -> Vec<Change<T>> {
        self.store.forget(namespace)
    }
}
