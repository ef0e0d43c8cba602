//! The tenant cluster as its watches last saw it, and which subjects each change concerns.

pub mod contents;
mod kind_store;
mod objects;

use std::any::TypeId;
use std::collections::{BTreeSet, HashMap};

use fairlead_runtime::{Change, Entry, Event, Key, Kind, ObjectRef, Store};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use tokio::sync::oneshot;

use self::kind_store::AnyShelf;
pub(crate) use self::kind_store::Shelf;
pub use self::kind_store::{Erased, Part, Registered, Source, Watched};
pub use self::objects::{Endpoint, Namespace, Node, Service, Slice};
use crate::annotations::selector::Selector;
use crate::engine::{Job, Registry, Subject, Topic};
use crate::nodes;
use crate::sources::service;

/// How many nodes are asked whether they answer on the health port.
const SAMPLED_NODES: usize = 8;

/// What one of the watches saw, or what the probe of the nodes asks or has found.
#[derive(Debug)]
pub enum Update {
    /// Of Services.
    Service(Event<Service>),
    /// Of EndpointSlices.
    Slice(Event<Slice>),
    /// Of Nodes.
    Node(Event<Node>),
    /// Of a registered kind.
    Registered(TypeId, Event<Erased>),
    /// The version in which a registered kind is served, if it is installed.
    Served(TypeId, Option<Kind>),
    /// Asks for some ready nodes. The sender is dropped while the nodes have not been listed.
    SampleNodes(oneshot::Sender<Vec<Node>>),
    /// Whether the nodes answer on kube-proxy's health port.
    HealthPort(nodes::Finding),
}

/// What follows from an [`Update`].
#[derive(Debug, Default)]
pub struct Consequences {
    /// The objects that have a new version, among the kinds that we write.
    pub observed: Vec<ObjectRef>,
    /// What must be planned again.
    pub subjects: Vec<Subject>,
    /// What has changed for those who read it.
    pub topics: Vec<Topic>,
}

/// The stores, and the indexes that lead from a change to its subjects.
#[derive(Default)]
pub struct Cluster {
    pub(crate) services: Store<Service>,
    pub(crate) nodes: Store<Node>,
    pub(crate) health_port: nodes::Finding,
    slices: Store<Slice>,
    slices_by_service: HashMap<Key, BTreeSet<Key>>,
    node_selectors: HashMap<Key, Selector>,
    shelves: HashMap<TypeId, Box<dyn AnyShelf>>,
    pub(crate) per_service: Vec<Job>,
}

impl Cluster {
    /// An empty cluster, with a store for each kind in `registry`.
    pub fn new(registry: &Registry) -> Self {
        let shelves = registry.kinds.iter().map(|kind| (kind.id, kind.shelf())).collect();
        Self { shelves, per_service: registry.per_service.clone(), ..Self::default() }
    }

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
            Update::Registered(id, event) => {
                if let Some(shelf) = self.shelves.get_mut(&id) {
                    shelf.apply(event, &mut out);
                }
            }
            Update::Served(id, kind) => {
                if let Some(shelf) = self.shelves.get_mut(&id) {
                    shelf.serve(kind, &mut out);
                }
            }
            Update::SampleNodes(sender) if self.nodes.is_listed("") => {
                let ready = self.nodes.iter().filter(|(_, node)| node.ready).map(|(_, node)| node.value.clone());
                drop(sender.send(ready.take(SAMPLED_NODES).collect()));
            }
            Update::SampleNodes(_) => {}
            Update::HealthPort(finding) => {
                self.health_port = finding;
                out.subjects.push(Subject::Nodes);
            }
        }
        out
    }

    /// Whether every kind has been listed and the nodes have been probed. Until then, absence means nothing.
    pub fn is_listed(&self) -> bool {
        let built_in = self.services.is_listed("") && self.slices.is_listed("") && self.nodes.is_listed("");
        built_in && self.health_port != nodes::Finding::Pending && self.shelves.values().all(|shelf| shelf.is_listed())
    }

    /// The subjects of all the objects.
    pub fn subjects(&self) -> BTreeSet<Subject> {
        let services = self.services.iter().map(|(key, _)| key).chain(self.services.unreadable_keys());
        let jobs = services.flat_map(|key| self.per_service.iter().map(|job| job.on(key)));
        let shelved = self.shelves.values().flat_map(|shelf| shelf.subjects());
        self.service_keys().into_iter().map(Subject::Service).chain(jobs).chain(shelved).collect()
    }

    /// The store of a kind, if it is registered.
    pub(crate) fn shelf<T: Watched>(&self) -> Option<&Shelf<T>> {
        let shelf: &dyn std::any::Any = &**self.shelves.get(&TypeId::of::<T>())?;
        shelf.downcast_ref()
    }

    /// Every Service that may be, or have been, our load balancer.
    fn service_keys(&self) -> BTreeSet<Key> {
        let readable = self.services.iter().filter(|(_, service)| service::may_concern_us(service));
        let readable = readable.map(|(key, _)| key.clone());
        readable.chain(self.services.unreadable_keys().cloned()).collect()
    }

    /// The EndpointSlices of a Service.
    pub(crate) fn slices_of(&self, service: &Key) -> impl Iterator<Item = (&Key, &Entry<Slice>)> + use<'_> {
        let keys = self.slices_by_service.get(service).into_iter().flatten();
        keys.filter_map(|key| Some((key, self.slices.get(key)?)))
    }

    fn service_changed(&mut self, Change { key, .. }: Change<Service>, out: &mut Consequences) {
        let new = self.services.get(&key);
        match new.and_then(|service| service::node_selector(service)) {
            Some(selector) => self.node_selectors.insert(key.clone(), selector),
            None => self.node_selectors.remove(&key),
        };
        out.observed.push(ObjectRef::of::<core::Service>(&key));
        out.topics.extend(Topic::around::<Service>(&key));
        out.subjects.extend(self.per_service.iter().map(|job| job.on(&key)));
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
        let owners = old.iter().chain(new).filter_map(owner);
        out.topics.extend(owners.map(|owner| Topic::Filed(TypeId::of::<Slice>(), owner)));
        out.observed.push(ObjectRef::of::<EndpointSlice>(&key));
    }

    fn node_changed(&self, Change { key, old }: Change<Node>, out: &mut Consequences) {
        // A heartbeat is a new version with nothing new in what we keep.
        let (old, new) = (old.as_deref(), self.nodes.get(&key).map(|entry| &entry.value));
        if old == new {
            return;
        }
        out.subjects.push(Subject::Nodes);
        out.topics.extend(Topic::around::<Node>(&key));
        for (service, selector) in &self.node_selectors {
            let selects = |node: Option<&Node>| node.is_some_and(|node| selector.matches(&node.labels));
            if selects(old) != selects(new) {
                out.subjects.push(Subject::Service(service.clone()));
            }
        }
    }
}
