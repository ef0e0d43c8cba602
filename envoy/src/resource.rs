//! One encoded xDS resource.

use std::fmt;
use std::sync::Arc;

use envoy_types::pb::google::protobuf::Any;
use fairlead_proto::Digest;
use prost::Message;

use crate::demand::Demand;

/// A resource's name, shared between the store and every stream.
pub(crate) type Name = Arc<str>;

/// The types of resource that we serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "Envoy's own names")]
pub enum Kind {
    Cluster,
    Endpoints,
    Filter,
    Listener,
    Routes,
    Secret,
    /// Envoy takes one resource of this type, so the store serves the sum of them all as [`RUNTIME`].
    Runtime,
}

/// A resource that Envoy must fetch before it can use another.
pub(crate) type Need = (Kind, Name);

impl Kind {
    pub(crate) const ALL: [Self; 7] =
        [Self::Cluster, Self::Endpoints, Self::Filter, Self::Listener, Self::Routes, Self::Secret, Self::Runtime];

    pub(crate) fn type_url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Filter => "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
            Self::Routes => "type.googleapis.com/envoy.config.route.v3.RouteConfiguration",
            Self::Secret => "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret",
            Self::Runtime => "type.googleapis.com/envoy.service.runtime.v3.Runtime",
        }
    }

    pub(crate) fn from_type_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.type_url() == url)
    }

    /// Whether Envoy asks for all resources of this type. It asks for the others by name.
    pub(crate) fn is_root(self) -> bool {
        matches!(self, Self::Cluster | Self::Listener)
    }
}

/// A piece of Envoy's configuration, ready to send. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct Resource(Arc<Encoded>);

#[derive(Clone, PartialEq, Eq)]
struct Encoded {
    kind: Kind,
    version: Digest,
    name: Name,
    needs: Box<[Need]>,
    demand: Option<Arc<Demand>>,
    bytes: Box<[u8]>,
}

impl Resource {
    /// The version is a hash of the encoding, and envoy-types encodes maps in random order. So `message` must hold no
    /// map with more than one entry.
    pub fn new(kind: Kind, name: &Name, message: &impl Message) -> Self {
        Self::needing(kind, name, message, Vec::new())
    }

    /// A resource that Envoy can use only once it has fetched `needs`.
    pub fn needing(kind: Kind, name: &Name, message: &impl Message, needs: Vec<Need>) -> Self {
        Self::encoded(kind, name, message.encode_to_vec(), needs)
    }

    pub(crate) fn encoded(kind: Kind, name: &Name, bytes: Vec<u8>, needs: Vec<Need>) -> Self {
        let (version, name) = (Digest::of(&bytes), name.clone());
        Self(Arc::new(Encoded { kind, version, name, needs: needs.into(), demand: None, bytes: bytes.into() }))
    }

    /// Says what the resource takes of an Envoy's [`Budget`](crate::Budget).
    pub(crate) fn demanding(mut self, demand: Demand) -> Self {
        Arc::make_mut(&mut self.0).demand = (demand != Demand::default()).then(|| Arc::new(demand));
        self
    }

    pub(crate) fn demand(&self) -> Option<&Arc<Demand>> {
        self.0.demand.as_ref()
    }

    /// The resource's type.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    /// The resource's name, which is unique within its type.
    pub fn name(&self) -> &Name {
        &self.0.name
    }

    pub(crate) fn version(&self) -> Digest {
        self.0.version
    }

    /// The resources that Envoy must fetch before it can use this one.
    pub fn needs(&self) -> &[Need] {
        &self.0.needs
    }

    /// The encoded message.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    pub(crate) fn size(&self) -> usize {
        self.0.bytes.len()
    }

    /// The resource as an xDS response carries it.
    pub fn to_any(&self) -> Any {
        Any { type_url: self.kind().type_url().to_owned(), value: self.0.bytes.to_vec() }
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} at {}", self.kind(), self.name(), self.version())
    }
}
