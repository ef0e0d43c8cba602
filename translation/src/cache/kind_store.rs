//! The stores of the kinds that features register.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;

use fairlead_runtime::{Entry, Event, Key, Kind, Store};
use serde::de::DeserializeOwned;

use super::Change;

/// Where the objects of a kind come from.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    /// The API group. Empty: the core group.
    pub group: &'static str,
    /// Such as `HTTPRoute`.
    pub kind: &'static str,
    /// Such as `httproutes`.
    pub plural: &'static str,
    /// The versions that can be read, the preferred one first.
    pub versions: &'static [&'static str],
    /// Whether a CRD defines the kind. A CRD may be absent, or come and go.
    pub custom: bool,
    /// Which objects of the kind to watch.
    pub part: Part,
}

/// What of a kind to watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Every object.
    All,
    /// The metadata of every object.
    Metadata,
    /// The object of this name in the agent's namespace.
    Own(&'static str),
    /// Every object in the agent's namespace.
    OwnNamespace,
    /// The object in the agent's namespace that `--transport-config-map` names.
    TransportRecord,
    /// The object in the agent's namespace that `--password-secret` names.
    PasswordSecret,
    /// The objects that this label selector picks.
    Labelled(&'static str),
}

impl Source {
    /// A kind that every cluster has, in the version `v1`.
    pub const fn built_in(group: &'static str, kind: &'static str, plural: &'static str, part: Part) -> Self {
        Self { group, kind, plural, versions: &["v1"], custom: false, part }
    }

    /// A kind that a CRD defines.
    pub const fn custom(
        group: &'static str,
        kind: &'static str,
        plural: &'static str,
        versions: &'static [&'static str],
    ) -> Self {
        Self { group, kind, plural, versions, custom: true, part: Part::All }
    }

    /// The kind in one of its versions.
    pub fn in_version(&self, version: &str) -> Kind {
        let api_version = if self.group.is_empty() { version.to_owned() } else { format!("{}/{version}", self.group) };
        Kind { name: self.kind.into(), api_version: api_version.into(), plural: self.plural.into() }
    }
}

/// What the agent keeps of each object of a kind.
pub trait Watched: PartialEq + Send + Sized + 'static {
    /// Where the objects come from.
    const SOURCE: Source;

    /// What an object's JSON is read as.
    type Wire: DeserializeOwned;

    /// Cuts an object down to what jobs use.
    fn of(wire: Self::Wire) -> Self;

    /// Whether the jobs that read `old` must run again. Leave out the status, unless others depend on it.
    fn differs_for_readers(&self, old: &Self) -> bool {
        self != old
    }

    /// The keys under which a job can look up the object `key` in the index.
    fn index_keys(&self, _key: &Key) -> Vec<Key> {
        Vec::new()
    }
}

/// A [`Watched`] value, on its way from a watch to its store.
pub type Erased = Box<dyn Any + Send>;

/// A [`Watched`] type, as data.
#[derive(Clone, Copy)]
pub struct Registered {
    /// The type.
    pub id: TypeId,
    /// Where the kind's objects come from.
    pub source: Source,
    /// Reads one object from its JSON. The error names the field.
    pub read: fn(&str) -> serde_json::Result<Erased>,
    pub(super) new_store: fn() -> Box<dyn AnyStore>,
}

impl Registered {
    pub(crate) fn of<T: Watched>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            source: T::SOURCE,
            read: |json| Ok(Box::new(T::of(parse(json)?))),
            new_store: || Box::new(KindStore::<T> { store: Store::default(), index: BTreeSet::new(), listed: false }),
        }
    }
}

/// Keeping track of the path takes time, so only a text that has failed is read that way.
fn parse<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map_err(serde::de::Error::custom)
    })
}

/// The objects of one kind.
pub(super) struct KindStore<T> {
    pub store: Store<T>,
    /// Pairs of an index key and the key of an object that has it.
    index: BTreeSet<(Key, Key)>,
    /// Whether the one watch of the kind has been listed, whichever namespace it covers.
    listed: bool,
}

impl<T> KindStore<T> {
    pub fn by_index(&self, under: Key) -> impl Iterator<Item = (&Key, &Entry<T>)> {
        let pairs = self.index.range((under.clone(), Key::default())..).take_while(move |(first, _)| *first == under);
        pairs.filter_map(|(_, key)| Some((key, self.store.get(key)?)))
    }
}

pub(super) trait AnyStore: Any + Send {
    fn apply(&mut self, event: Event<Erased>) -> Vec<Change>;

    fn is_listed(&self) -> bool;
    fn keys(&self) -> Vec<Key>;
}

impl<T: Watched> AnyStore for KindStore<T> {
    fn apply(&mut self, event: Event<Erased>) -> Vec<Change> {
        self.listed |= matches!(event, Event::Listed(_));
        let typed = event.map(|value| *value.downcast::<T>().expect("each watch reads the type of its own store"));
        let mut changes = Vec::new();
        for fairlead_runtime::Change { key, old } in self.store.apply(typed) {
            changes.push(Change::Version(TypeId::of::<T>(), key.clone()));
            let new = self.store.get(&key);
            let index_keys = |entry: Option<&Entry<T>>| entry.map(|entry| entry.index_keys(&key)).unwrap_or_default();
            let (left, entered) = (index_keys(old.as_ref()), index_keys(new));
            let same = |(old, new): (&Entry<T>, &Entry<T>)| {
                old.revision.uid == new.revision.uid && !new.differs_for_readers(old) && left == entered
            };
            if !old.as_ref().zip(new).is_some_and(same) {
                for under in &left {
                    self.index.remove(&(under.clone(), key.clone()));
                }
                self.index.extend(entered.iter().map(|under| (under.clone(), key.clone())));
                changes.push(Change::Content(TypeId::of::<T>(), key, [left, entered].concat()));
            }
        }
        changes
    }

    fn is_listed(&self) -> bool {
        self.listed
    }

    fn keys(&self) -> Vec<Key> {
        self.store.iter().map(|(key, _)| key).chain(self.store.unreadable_keys()).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cache::Service;

    #[test]
    fn the_listing_of_a_watch_of_one_namespace_counts() {
        let mut store = (Registered::of::<Service>().new_store)();
        store.apply(Event::Listing("own".into()));
        assert!(!store.is_listed());
        store.apply(Event::Listed("own".into()));
        assert!(store.is_listed());
    }
}
