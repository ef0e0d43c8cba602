//! One encoded xDS resource.

use std::fmt;
use std::sync::Arc;

use envoy_types::pb::google::protobuf::Any;
use fairlead_proto::Digest;
use prost::Message;

/// A resource's name, shared between the store and every stream.
pub(crate) type Name = Arc<str>;

/// The types of resource that we serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Kind {
    Cluster,
    Endpoints,
    Filter,
    Listener,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Cluster, Self::Endpoints, Self::Filter, Self::Listener];

    pub fn type_url(self) -> &'static str {
        match self {
            Self::Cluster => "type.googleapis.com/envoy.config.cluster.v3.Cluster",
            Self::Endpoints => "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
            Self::Filter => "type.googleapis.com/envoy.config.core.v3.TypedExtensionConfig",
            Self::Listener => "type.googleapis.com/envoy.config.listener.v3.Listener",
        }
    }

    pub fn from_type_url(url: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.type_url() == url)
    }

    /// Whether Envoy asks for all resources of this type. It asks for the others by name.
    pub fn is_root(self) -> bool {
        matches!(self, Self::Cluster | Self::Listener)
    }
}

/// A piece of Envoy's configuration, ready to send. Cheap to clone.
#[derive(Clone, PartialEq, Eq)]
pub struct Resource(Arc<Encoded>);

#[derive(PartialEq, Eq)]
struct Encoded {
    kind: Kind,
    version: Digest,
    name: Name,
    needs: Option<Kind>,
    bytes: Box<[u8]>,
}

impl Resource {
    /// `needs` is the type of the resource of the same name that Envoy must fetch before it can use this one.
    ///
    /// The version is a hash of the encoding, and envoy-types encodes maps in random order. So `message` must hold no
    /// map with more than one entry.
    pub(crate) fn new(kind: Kind, name: &Name, message: &impl Message, needs: Option<Kind>) -> Self {
        let bytes = message.encode_to_vec().into_boxed_slice();
        Self(Arc::new(Encoded { kind, version: Digest::of(&bytes), name: name.clone(), needs, bytes }))
    }

    pub(crate) fn kind(&self) -> Kind {
        self.0.kind
    }

    pub(crate) fn name(&self) -> &Name {
        &self.0.name
    }

    pub(crate) fn version(&self) -> Digest {
        self.0.version
    }

    pub(crate) fn needs(&self) -> Option<Kind> {
        self.0.needs
    }

    pub(crate) fn size(&self) -> usize {
        self.0.bytes.len()
    }

    pub(crate) fn to_any(&self) -> Any {
        Any { type_url: self.kind().type_url().to_owned(), value: self.0.bytes.to_vec() }
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {} at {}", self.kind(), self.name(), self.version())
    }
}
