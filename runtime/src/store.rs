//! The objects of one kind, as its watch last saw them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::Deref;
use std::sync::Arc;

use crate::{Event, Key, Revision};

/// A stored object, cut down to a `T`.
#[derive(Clone, Debug)]
pub struct Entry<T> {
    /// The version that `value` was read from. If a later one is unreadable, writes planned from it fail.
    pub revision: Revision,
    /// The part of the object that is kept.
    pub value: T,
}

impl<T> Deref for Entry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// An object has a new version, or is gone. The store already holds the outcome.
#[derive(Debug)]
pub struct Change<T> {
    /// The key of the object that changed.
    pub key: Key,
    /// The previous entry. `None` if the object is new, or is unreadable and so replaced nothing.
    pub old: Option<Entry<T>>,
}

/// The objects of one kind, in order of their keys.
#[derive(Debug)]
pub struct Store<T> {
    /// The entries are boxed, since a node of the map has room for about twice as many as it holds.
    entries: BTreeMap<Key, Box<Entry<T>>>,
    unreadable: BTreeMap<Key, (Revision, String)>,
    /// For each listing under way, the keys that it has not named yet.
    unconfirmed: HashMap<Arc<str>, HashSet<Key>>,
    listed: HashSet<Arc<str>>,
    is_installed: bool,
}

impl<T> Default for Store<T> {
    fn default() -> Self {
        let (entries, unreadable, unconfirmed, listed) = Default::default();
        Self { entries, unreadable, unconfirmed, listed, is_installed: true }
    }
}

impl<T> Store<T> {
    /// Takes in an event. Only `Gone` and a complete listing remove anything.
    pub fn apply(&mut self, event: Event<T>) -> Vec<Change<T>> {
        match event {
            Event::Listing(namespace) => {
                let known = self.keys_in(&namespace).collect();
                self.unconfirmed.insert(namespace, known);
                self.is_installed = true;
                Vec::new()
            }
            Event::NotInstalled => {
                self.is_installed = false;
                Vec::new()
            }
            Event::Put(key, revision, value) => {
                self.confirm(&key);
                self.unreadable.remove(&key);
                if self.entries.get(&key).is_some_and(|entry| entry.revision == revision) {
                    return Vec::new();
                }
                let key = self.shared(key);
                let old = self.entries.insert(key.clone(), Box::new(Entry { revision, value })).map(|old| *old);
                vec![Change { key, old }]
            }
            Event::Unreadable(key, revision, cause) => {
                tracing::warn!(object = %key, "cannot read this object, and keep what was known of it: {cause}");
                self.confirm(&key);
                self.unreadable.insert(key.clone(), (revision, cause));
                vec![Change { key, old: None }]
            }
            Event::Gone(key) => vec![self.remove(key)],
            Event::Listed(namespace) => {
                let vanished = self.unconfirmed.remove(&namespace).unwrap_or_default();
                self.listed.insert(namespace);
                vanished.into_iter().map(|key| self.remove(key)).collect()
            }
        }
    }

    /// Drops a namespace whose watch has ended.
    pub fn forget(&mut self, namespace: &str) -> Vec<Change<T>> {
        self.listed.remove(namespace);
        self.unconfirmed.remove(namespace);
        let keys: Vec<Key> = self.keys_in(namespace).collect();
        keys.into_iter().map(|key| self.remove(key)).collect()
    }

    /// Whether a listing of `namespace` (empty: of all) has ever been complete. Until then absence means nothing.
    pub fn is_listed(&self, namespace: &str) -> bool {
        self.listed.contains("") || self.listed.contains(namespace)
    }

    /// Whether the API server has the kind, as far as the watch has said.
    pub fn is_installed(&self) -> bool {
        self.is_installed
    }

    /// The last readable version of an object.
    pub fn get(&self, key: &Key) -> Option<&Entry<T>> {
        self.entries.get(key).map(Box::as_ref)
    }

    /// The revision of an object's current version and why it cannot be read, if it cannot.
    pub fn unreadable(&self, key: &Key) -> Option<&(Revision, String)> {
        self.unreadable.get(key)
    }

    /// The keys of the objects whose current version cannot be read.
    pub fn unreadable_keys(&self) -> impl Iterator<Item = &Key> {
        self.unreadable.keys()
    }

    /// Whether the object exists, readable or not.
    pub fn contains(&self, key: &Key) -> bool {
        self.entries.contains_key(key) || self.unreadable.contains_key(key)
    }

    /// All readable objects.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Entry<T>)> {
        self.entries.iter().map(|(key, entry)| (key, &**entry))
    }

    /// The readable objects whose keys follow `key`.
    pub fn after(&self, key: &Key) -> impl Iterator<Item = (&Key, &T)> + use<'_, T> {
        self.entries.range((Excluded(key), Unbounded)).map(|(key, entry)| (key, &entry.value))
    }

    /// The readable objects of one namespace.
    pub fn in_namespace(&self, namespace: &str) -> impl Iterator<Item = (&Key, &Entry<T>)> + use<'_, T> {
        let first = Key::new(namespace, "");
        let namespace = first.namespace.clone();
        let inside = self.entries.range(first..).take_while(move |(key, _)| key.namespace == namespace);
        inside.map(|(key, entry)| (key, &**entry))
    }

    /// The readable objects of one namespace, or of all if it is empty.
    pub fn within(&self, namespace: &str) -> impl Iterator<Item = (&Key, &Entry<T>)> + use<'_, T> {
        let all = namespace.is_empty().then(|| self.iter());
        let some = (!namespace.is_empty()).then(|| self.in_namespace(namespace));
        all.into_iter().flatten().chain(some.into_iter().flatten())
    }

    fn keys_in<'a>(&'a self, namespace: &'a str) -> impl Iterator<Item = Key> {
        let unreadable = self.unreadable.keys().filter(|key| namespace.is_empty() || *key.namespace == *namespace);
        self.within(namespace).map(|(key, _)| key).chain(unreadable).cloned()
    }

    /// `key`, with the strings that the store already has. Indexes clone it, and so share them too.
    fn shared(&self, key: Key) -> Key {
        let neighbours = self.entries.range(..=&key).next_back().into_iter().chain(self.entries.range(&key..).next());
        match neighbours.map(|(known, _)| known).find(|known| known.namespace == key.namespace) {
            Some(known) if known.name == key.name => known.clone(),
            Some(known) => known.sibling(key.name),
            None => key,
        }
    }

    fn confirm(&mut self, key: &Key) {
        for namespace in ["", &key.namespace] {
            if let Some(keys) = self.unconfirmed.get_mut(namespace) {
                keys.remove(key);
            }
        }
    }

    fn remove(&mut self, key: Key) -> Change<T> {
        self.unreadable.remove(&key);
        Change { old: self.entries.remove(&key).map(|old| *old), key }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(key: &str, version: &str) -> Event<()> {
        Event::Put(Key::parse(key), Revision { uid: "u".into(), version: version.into() }, ())
    }

    fn changed(store: &mut Store<()>, events: impl IntoIterator<Item = Event<()>>) -> Vec<String> {
        events.into_iter().flat_map(|event| store.apply(event)).map(|change| change.key.to_string()).collect()
    }

    fn filled() -> Store<()> {
        let mut store = Store::default();
        changed(&mut store, [Event::Listing("".into()), put("a/1", "1"), put("b/1", "2"), Event::Listed("".into())]);
        store
    }

    #[test]
    fn a_listing_that_fails_half_way_removes_nothing() {
        let mut store = filled();
        assert!(
            changed(&mut store, [Event::Listing("".into()), put("a/1", "1"), Event::Listing("".into())]).is_empty()
        );
        assert_eq!(store.iter().count(), 2);
    }

    #[test]
    fn a_complete_listing_removes_what_vanished_from_its_namespace_alone() {
        let mut store = filled();
        assert_eq!(changed(&mut store, [Event::Listing("a".into()), Event::Listed("a".into())]), ["a/1"]);
        assert!(store.contains(&Key::parse("b/1")) && !store.contains(&Key::parse("a/1")));
    }

    #[test]
    fn an_unreadable_object_keeps_its_last_good_version() {
        let mut store = filled();
        let unreadable = Event::Unreadable(Key::parse("a/1"), Revision::default(), "a new enum value".into());
        changed(&mut store, [Event::Listing("".into()), unreadable, put("b/1", "2"), Event::Listed("".into())]);
        assert_eq!(&*store.get(&Key::parse("a/1")).unwrap().revision.version, "1");
        assert!(store.unreadable(&Key::parse("a/1")).is_some());
    }
}
