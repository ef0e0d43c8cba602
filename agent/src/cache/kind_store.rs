//! The stores of the kinds that features register.

use std::any::{Any, TypeId};
use std::collections::BTreeSet;

use fairlead_runtime::{Change, Entry, Event, Key, Kind, ObjectRef, Store};
use serde::de::DeserializeOwned;

use super::Consequences;
use crate::engine::{Job, Subject, Topic};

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
    /// Whether a CRD defines it, which may be absent, or come and go.
    pub custom: bool,
    /// What of it to watch.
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
    /// The objects that this label selector picks.
    Labelled(&'static str),
}

impl Source {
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
    /// The job that runs on an object's key at each new version, and when it is gone.
    const JOB: Option<Job> = None;
    /// What an object's JSON is read as.
    type Wire: DeserializeOwned;

    /// Cuts an object down.
    fn of(wire: Self::Wire) -> Self;

    /// Whether the jobs that read `old` must run again. Leave out the status, unless others depend on it.
    fn differs_for_readers(&self, old: &Self) -> bool {
        self != old
    }

    /// The keys under which [`Pass::filed`](crate::engine::Pass::filed) finds the object `key`.
    fn filed_under(&self, _key: &Key) -> Vec<Key> {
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
    /// Where its objects come from.
    pub source: Source,
    /// Reads one of them.
    pub read: fn(&str) -> serde_json::Result<Erased>,
    shelf: fn() -> Box<dyn AnyShelf>,
}

impl Registered {
    pub(crate) fn of<T: Watched>() -> Self {
        Self {
            id: TypeId::of::<T>(),
            source: T::SOURCE,
            read: |json| Ok(Box::new(T::of(serde_json::from_str(json)?))),
            shelf: || {
                Box::new(Shelf::<T> { store: Store::default(), files: BTreeSet::new(), kind: None, listed: false })
            },
        }
    }

    pub(super) fn shelf(&self) -> Box<dyn AnyShelf> {
        (self.shelf)()
    }
}

/// The objects of one kind.
pub(crate) struct Shelf<T> {
    pub store: Store<T>,
    /// Pairs of a key that objects are filed under, and one of those objects.
    files: BTreeSet<(Key, Key)>,
    /// `None` while its CRD is not installed.
    pub kind: Option<Kind>,
    listed: bool,
}

impl<T> Shelf<T> {
    pub fn filed(&self, under: Key) -> impl Iterator<Item = (&Key, &Entry<T>)> {
        let pairs = self.files.range((under.clone(), Key::default())..).take_while(move |(file, _)| *file == under);
        pairs.filter_map(|(_, key)| Some((key, self.store.get(key)?)))
    }
}

pub(super) trait AnyShelf: Any + Send {
    fn apply(&mut self, event: Event<Erased>, out: &mut Consequences);
    fn serve(&mut self, kind: Option<Kind>, out: &mut Consequences);
    fn is_listed(&self) -> bool;
    fn subjects(&self) -> Vec<Subject>;
}

impl<T: Watched> AnyShelf for Shelf<T> {
    fn apply(&mut self, event: Event<Erased>, out: &mut Consequences) {
        self.listed |= matches!(event, Event::Listed(_));
        let typed = event.map(|value| *value.downcast::<T>().expect("each watch reads the type of its own shelf"));
        for Change { key, old } in self.store.apply(typed) {
            out.subjects.extend(T::JOB.map(|job| job.on(&key)));
            out.observed.extend(self.kind.clone().map(|kind| ObjectRef { kind, key: key.clone() }));
            let new = self.store.get(&key);
            let files = |entry: Option<&Entry<T>>| entry.map(|entry| entry.filed_under(&key)).unwrap_or_default();
            let (left, entered) = (files(old.as_ref()), files(new));
            let same = |(old, new): (&Entry<T>, &Entry<T>)| {
                old.revision.uid == new.revision.uid && !new.differs_for_readers(old) && left == entered
            };
            if old.as_ref().zip(new).is_some_and(same) {
                continue;
            }
            for file in &left {
                self.files.remove(&(file.clone(), key.clone()));
            }
            self.files.extend(entered.iter().map(|file| (file.clone(), key.clone())));
            out.topics.extend(left.into_iter().chain(entered).map(|file| Topic::Filed(TypeId::of::<T>(), file)));
            out.topics.extend(Topic::around::<T>(&key));
        }
    }

    fn serve(&mut self, kind: Option<Kind>, out: &mut Consequences) {
        self.kind = kind;
        out.topics.push(Topic::Served(TypeId::of::<T>()));
        out.subjects.extend(self.subjects());
    }

    fn is_listed(&self) -> bool {
        self.listed
    }

    fn subjects(&self) -> Vec<Subject> {
        let keys = self.store.iter().map(|(key, _)| key).chain(self.store.unreadable_keys());
        keys.filter_map(|key| Some(T::JOB?.on(key))).collect()
    }
}
