//! How a stream names an object. An item has no namespace, so no message can name another tenant's.

use std::sync::Arc;

use fairlead_api::{LoadBalancer, NodeSet};
use fairlead_runtime::{Key, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    NodeSet,
    LoadBalancer,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::NodeSet, Self::LoadBalancer];

    pub fn from_wire(kind: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.wire() == kind)
    }

    pub fn wire(self) -> i32 {
        match self {
            Self::NodeSet => fairlead_proto::Kind::NodeSet.into(),
            Self::LoadBalancer => fairlead_proto::Kind::LoadBalancer.into(),
        }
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

    pub fn target(&self, namespace: &Arc<str>) -> Target {
        match self.kind {
            Kind::NodeSet => Target::of::<NodeSet>(&self.key(namespace)),
            Kind::LoadBalancer => Target::of::<LoadBalancer>(&self.key(namespace)),
        }
    }
}
