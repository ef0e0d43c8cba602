//! The tenant cluster as its watches last saw it, and which subjects each change concerns.

mod objects;

use std::collections::{BTreeSet, HashMap};

use fairlead_runtime::{Change, Entry, Event, Key, Store, Target};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;

pub(crate) use objects::COMPANION_LABEL;
pub use objects::{Endpoint, Node, Service, Slice};

use crate::selector::Selector;
use crate::service;

/// Something that is planned as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// All nodes.
    Nodes,
    /// A Service, with its companion.
    Service(Key),
}

/// What one of the watches saw.
#[derive(Debug)]
pub enum Update {
    /// Of Services.
    Service(Event<Box<Service>>),
    /// Of EndpointSlices.
    Slice(Event<Slice>),
    /// Of Nodes.
    Node(Event<Node>),
}

/// What follows from an [`Update`].
#[derive(Debug, Default)]
pub struct Consequences {
    /// The objects that have a new version, among the kinds that we write.
    pub observed: Vec<Target>,
    /// What must be planned again.
    pub subjects: Vec<Subject>,
}

/// The stores, and the indexes that lead from a change to its subjects.
#[derive(Debug, Default)]
pub struct Cluster {
    pub(crate) services: Store<Box<Service>>,
    pub(crate) nodes: Store<Node>,
    slices: Store<Slice>,
    slices_by_service: HashMap<Key, BTreeSet<Key>>,
    node_selectors: HashMap<Key, Selector>,
}

impl Cluster {
    /// Takes in an update.
    pub fn apply(&mut self, update: Update) -> Consequences {
        let mut out = Consequences::default();
        match update {
            Update::Service(event) => {
                self.services.apply(event).into_iter().for_each(|change| self.service_changed(change, &mut out));
            }
            Update::Slice(event) => {
                self.slices.apply(event).into_iter().for_each(|change| self.slice_changed(change, &mut out));
            }
            Update::Node(event) => {
                self.nodes.apply(event).into_iter().for_each(|change| self.node_changed(change, &mut out));
            }
        }
        out
    }

    /// Whether every kind has been listed. Until then, absence means nothing.
    pub fn is_listed(&self) -> bool {
        self.services.is_listed("") && self.slices.is_listed("") && self.nodes.is_listed("")
    }

    /// Every Service that may need planning, including the lost originals of companions.
    pub fn service_keys(&self) -> BTreeSet<Key> {
        let readable = self.services.iter().flat_map(|(key, service)| {
            let original = service.companion_of.as_deref().map(|name| key.sibling(name));
            original.into_iter().chain(service::may_concern_us(service).then(|| key.clone()))
        });
        readable.chain(self.services.unreadable_keys().cloned()).collect()
    }

    /// The EndpointSlices of a Service.
    pub(crate) fn slices_of(&self, service: &Key) -> impl Iterator<Item = (&Key, &Entry<Slice>)> {
        let keys = self.slices_by_service.get(service).into_iter().flatten();
        keys.filter_map(|key| Some((key, self.slices.get(key)?)))
    }

    fn service_changed(&mut self, Change { key, old }: Change<Box<Service>>, out: &mut Consequences) {
        let new = self.services.get(&key);
        match new.and_then(|service| service::node_selector(service)) {
            Some(selector) => self.node_selectors.insert(key.clone(), selector),
            None => self.node_selectors.remove(&key),
        };
        let originals = old.iter().chain(new).filter_map(|service| service.companion_of.as_deref());
        out.subjects.extend(originals.map(|name| Subject::Service(key.sibling(name))));
        out.observed.push(Target::of::<core::Service>(&key));
        out.subjects.push(Subject::Service(key));
    }

    fn slice_changed(&mut self, Change { key, old }: Change<Slice>, out: &mut Consequences) {
        let new = self.slices.get(&key);
        let owner = |slice: &Entry<Slice>| slice.service.as_deref().map(|name| key.sibling(name));
        if let Some(service) = old.as_ref().and_then(owner)
            && let Some(keys) = self.slices_by_service.get_mut(&service)
        {
            keys.remove(&key);
            if keys.is_empty() {
                self.slices_by_service.remove(&service);
            }
        }
        if let Some(service) = new.and_then(owner) {
            self.slices_by_service.entry(service).or_default().insert(key.clone());
        }
        for slice in old.iter().chain(new) {
            let Some(owner) = owner(slice) else { continue };
            let Some(service) = self.services.get(&owner) else { continue };
            match &service.companion_of {
                Some(original) if slice.is_copy => out.subjects.push(Subject::Service(key.sibling(&**original))),
                None if service.depends_on_slices() => out.subjects.push(Subject::Service(owner)),
                _ => {}
            }
        }
        out.observed.push(Target::of::<EndpointSlice>(&key));
    }

    fn node_changed(&self, Change { key, old }: Change<Node>, out: &mut Consequences) {
        // A heartbeat is a new version with nothing new in what we keep.
        let (old, new) = (old.as_deref(), self.nodes.get(&key).map(|entry| &entry.value));
        if old == new {
            return;
        }
        out.subjects.push(Subject::Nodes);
        for (service, selector) in &self.node_selectors {
            let selects = |node: Option<&Node>| node.is_some_and(|node| selector.matches(&node.labels));
            if selects(old) != selects(new) {
                out.subjects.push(Subject::Service(service.clone()));
            }
        }
    }
}
