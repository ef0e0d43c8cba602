//! How a stream names an object. An item has no namespace, so no message can name another tenant's.

use std::sync::Arc;

use fairlead_api::{Export, LoadBalancer, NodeSet, PodSet, Route};
use fairlead_proto::limits;
use fairlead_runtime::{Key, ObjectRef};
use k8s_openapi::api::core::v1::Secret;

/// The kinds of object, in the order in which they are handled: what others refer to comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    NodeSet,
    Secret,
    PodSet,
    Export,
    LoadBalancer,
    Route,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::NodeSet, Self::Secret, Self::PodSet, Self::Export, Self::LoadBalancer, Self::Route];

    pub fn from_wire(kind: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.wire() == kind)
    }

    pub fn wire(self) -> i32 {
        match self {
            Self::NodeSet => fairlead_proto::Kind::NodeSet.into(),
            Self::Secret => fairlead_proto::Kind::Secret.into(),
            Self::PodSet => fairlead_proto::Kind::PodSet.into(),
            Self::Export => fairlead_proto::Kind::Export.into(),
            Self::LoadBalancer => fairlead_proto::Kind::LoadBalancer.into(),
            Self::Route => fairlead_proto::Kind::Route.into(),
        }
    }

    /// How many objects of this kind a tenant may have, and their name in messages. A cluster has only one NodeSet.
    pub fn limit(self) -> (usize, &'static str) {
        match self {
            Self::NodeSet => (usize::MAX, "node sets"),
            Self::Secret => (limits::SECRETS, "certificates and authorities"),
            Self::PodSet => (limits::POD_SETS, "Services behind its tunnel"),
            Self::Export => (limits::EXPORTS, "exports"),
            Self::LoadBalancer => (limits::LOAD_BALANCERS, "load balancers"),
            Self::Route => (limits::ROUTES, "routes"),
        }
    }

    /// Whether objects of this kind send to the NodePorts of their cluster.
    pub fn uses_nodes(self) -> bool {
        matches!(self, Self::Export | Self::LoadBalancer | Self::Route)
    }

    /// Whether objects of this kind name Secrets.
    pub fn uses_secrets(self) -> bool {
        matches!(self, Self::LoadBalancer | Self::Route)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Item {
    pub kind: Kind,
    pub name: Arc<str>,
}

impl Item {
    pub fn new(kind: Kind, name: impl Into<Arc<str>>) -> Self {
        Self { kind, name: name.into() }
    }

    pub fn key(&self, namespace: &Arc<str>) -> Key {
        Key::new(namespace.clone(), self.name.clone())
    }

    pub fn target(&self, namespace: &Arc<str>) -> ObjectRef {
        let key = self.key(namespace);
        match self.kind {
            Kind::NodeSet => ObjectRef::of::<NodeSet>(&key),
            Kind::Secret => ObjectRef::of::<Secret>(&key),
            Kind::PodSet => ObjectRef::of::<PodSet>(&key),
            Kind::Export => ObjectRef::of::<Export>(&key),
            Kind::LoadBalancer => ObjectRef::of::<LoadBalancer>(&key),
            Kind::Route => ObjectRef::of::<Route>(&key),
        }
    }
}
