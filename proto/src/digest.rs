//! Hashes of content, equal in every process.

use std::fmt;

use prost::Message;
use ring::digest::{SHA256, digest};

use crate::put::Object;
use crate::{Export, LoadBalancer, NodeSet, PodSet, Route, Secret};

/// The first 128 bits of a SHA-256 hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 16]);

impl Digest {
    /// Hashes `content`.
    pub fn of(content: impl AsRef<[u8]>) -> Self {
        let mut bytes = [0; 16];
        bytes.copy_from_slice(&digest(&SHA256, content.as_ref()).as_ref()[..16]);
        Self(bytes)
    }

    /// Reads a digest from the wire. `None` if it has the wrong length.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        bytes.try_into().ok().map(Self)
    }

    /// The digest as it goes on the wire.
    pub fn as_bytes(&self) -> &[u8; 16] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! digest_of_all_fields {
    ($($message:ty),+) => {$(
        impl $message {
            /// The digest by which agent and hub compare their copies.
            pub fn digest(&self) -> Digest {
                Digest::of(self.encode_to_vec())
            }
        }
    )+};
}

digest_of_all_fields!(LoadBalancer, Route, Secret, Export, PodSet);

impl Object {
    /// The digest by which agent and hub compare their copies.
    pub fn digest(&self) -> Digest {
        match self {
            Self::LoadBalancer(balancer) => balancer.digest(),
            Self::NodeSet(set) => set.digest(),
            Self::Route(route) => route.digest(),
            Self::Secret(secret) => secret.digest(),
            Self::Export(export) => export.digest(),
            Self::PodSet(set) => set.digest(),
        }
    }
}

impl NodeSet {
    /// The digest by which agent and hub compare their copies. It leaves out what the hub adds.
    pub fn digest(&self) -> Digest {
        let mut sent = self.clone();
        sent.nodes.iter_mut().flat_map(|node| &mut node.addresses).for_each(|address| address.since = 0);
        Digest::of(sent.encode_to_vec())
    }
}
