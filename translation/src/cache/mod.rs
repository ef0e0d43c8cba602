//! The tenant cluster as its watches last saw it.

pub mod contents;
mod kind_store;
mod objects;
pub mod validity;

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use fairlead_runtime::{Entry, Event, Key, Kind, Store};
use tokio::sync::oneshot;

pub use self::contents::{Content, ContentKind, Expiry, Fetch};
use self::kind_store::{AnyStore, KindStore};
pub use self::kind_store::{Erased, Part, Registered, Source, Watched};
pub use self::objects::{Endpoint, Namespace, Node, Service, Slice};
pub(crate) use self::objects::{Published, created, is_our_condition, without_tracking};

/// The port on which kube-proxy answers GET /healthz.
pub const KUBE_PROXY_PORT: u16 = 10_256;

/// How many nodes are asked whether they answer on the health port.
const SAMPLED_NODES: usize = 8;

/// What a watch has seen, or what a probe asks or has found.
pub enum Update {
    /// An event from the watch of a [`Watched`] type.
    Objects(TypeId, Event<Erased>),
    /// The version in which a type's kind is served, if it is installed.
    Served(TypeId, Option<Kind>),
    /// The release of Gateway API that the CRD of this kind is of, which is empty if it names none. `None`: no CRD.
    BundleVersion(&'static str, Option<String>),
    /// Asks for some ready nodes. The sender is dropped while the nodes have not been listed.
    SampleNodes(oneshot::Sender<Vec<Node>>),
    /// Whether the nodes answer on kube-proxy's health port.
    HealthPort(HealthPortState),
    /// Asks for the addresses behind a Service, ready or not. The sender is dropped while they have not been listed.
    ListEndpoints(Key, oneshot::Sender<Vec<IpAddr>>),
    /// Whether a connector has a tunnel.
    Tunnel(TunnelState),
}

/// What an [`Update`] has changed.
pub enum Change {
    /// An object has a new version, or is gone.
    Version(TypeId, Key),
    /// An object's new version [differs for readers](Watched::differs_for_readers). The list has the old and new index keys.
    Content(TypeId, Key, Vec<Key>),
    /// The version in which a kind is served has changed, or a value of which there is only one.
    Whole(TypeId),
}

/// What is known of kube-proxy's health port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum HealthPortState {
    /// The first probe is under way.
    Pending,
    /// A node answers, or nothing says otherwise.
    #[default]
    Open,
    /// No node answers.
    Closed,
}

/// What is known of the connectors' tunnels.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum TunnelState {
    /// No tunnel has been seen yet, and no fault has lasted.
    #[default]
    Unknown,
    /// A connector has a tunnel.
    Up,
    /// No connector has had a tunnel for some seconds, for this cause.
    Down(String),
}

/// The release of each installed CRD of Gateway API, by its kind.
pub type BundleVersions = BTreeMap<&'static str, String>;

/// One store for each watched kind. A kind that is not watched reads as empty.
pub struct ClusterCache {
    stores: HashMap<TypeId, Box<dyn AnyStore>>,
    /// Each installed kind, in the version that is watched.
    kinds: HashMap<TypeId, Kind>,
    pub(crate) bundle_versions: BundleVersions,
    pub(crate) health_port: HealthPortState,
    pub(crate) tunnel: TunnelState,
}

impl ClusterCache {
    /// An empty cache for these kinds.
    pub fn new(kinds: &[Registered]) -> Self {
        let stores = kinds.iter().map(|kind| (kind.id, (kind.new_store)())).collect();
        Self {
            stores,
            kinds: HashMap::new(),
            bundle_versions: BundleVersions::new(),
            health_port: HealthPortState::default(),
            tunnel: TunnelState::default(),
        }
    }

    /// Takes in an update, and returns what it has changed.
    pub fn apply(&mut self, update: Update) -> Vec<Change> {
        match update {
            Update::Objects(id, event) => self.stores.get_mut(&id).map(|store| store.apply(event)).unwrap_or_default(),
            Update::Served(id, kind) => {
                self.kinds.remove(&id);
                self.kinds.extend(kind.map(|kind| (id, kind)));
                self.keys(id).into_iter().map(|key| Change::Version(id, key)).chain([Change::Whole(id)]).collect()
            }
            Update::BundleVersion(kind, release) => {
                self.bundle_versions.remove(kind);
                self.bundle_versions.extend(release.map(|release| (kind, release)));
                vec![Change::Whole(TypeId::of::<BundleVersions>())]
            }
            Update::SampleNodes(sender) => {
                if let Some(nodes) = self.store::<Node>().filter(|nodes| nodes.is_listed("")) {
                    let ready = nodes.iter().filter(|(_, node)| node.ready).map(|(_, node)| node.value.clone());
                    drop(sender.send(ready.take(SAMPLED_NODES).collect()));
                }
                Vec::new()
            }
            Update::ListEndpoints(service, sender) => {
                if self.store::<Slice>().is_some_and(|slices| slices.is_listed("")) {
                    let endpoints = self.by_index::<Slice>(&service).flat_map(|(_, slice)| &slice.endpoints);
                    drop(sender.send(endpoints.filter_map(|endpoint| endpoint.address.parse().ok()).collect()));
                }
                Vec::new()
            }
            Update::Tunnel(state) => {
                self.tunnel = state;
                vec![Change::Whole(TypeId::of::<TunnelState>())]
            }
            Update::HealthPort(state) => {
                self.health_port = state;
                vec![Change::Whole(TypeId::of::<HealthPortState>())]
            }
        }
    }

    /// Whether every kind has been listed and the nodes have been probed. Until then, absence means nothing.
    pub fn is_listed(&self) -> bool {
        self.health_port != HealthPortState::Pending && self.stores.values().all(|store| store.is_listed())
    }

    /// The keys of a type's objects, readable or not.
    pub(crate) fn keys(&self, id: TypeId) -> Vec<Key> {
        self.stores.get(&id).map(|store| store.keys()).unwrap_or_default()
    }

    /// A type's kind in the version that is watched. `None` if it is not installed.
    pub fn kind(&self, id: TypeId) -> Option<&Kind> {
        self.kinds.get(&id)
    }

    /// The last readable version of an object.
    pub(crate) fn get<T: Watched>(&self, key: &Key) -> Option<&Entry<T>> {
        self.store()?.get(key)
    }

    /// The objects in `namespace`, or in all namespaces if that is empty.
    pub(crate) fn list<T: Watched>(&self, namespace: &str) -> impl Iterator<Item = (&Key, &Entry<T>)> + use<'_, T> {
        self.store().map(|store| store.within(namespace)).into_iter().flatten()
    }

    /// The objects that have `key` among their [index keys](Watched::index_keys).
    pub(crate) fn by_index<T: Watched>(&self, key: &Key) -> impl Iterator<Item = (&Key, &Entry<T>)> + use<'_, T> {
        self.typed().map(|store| store.by_index(key.clone())).into_iter().flatten()
    }

    pub(crate) fn store<T: Watched>(&self) -> Option<&Store<T>> {
        Some(&self.typed()?.store)
    }

    fn typed<T: Watched>(&self) -> Option<&KindStore<T>> {
        (&**self.stores.get(&TypeId::of::<T>())? as &dyn Any).downcast_ref()
    }
}
