//! The two ways from a mirror to the hub. Each has its own load balancers, and its own record and slices on the mirror.

use fairlead_api::tenant_cluster::{MIRROR_PLACE, MIRROR_TUNNEL_PLACE, MirrorPlace, TUNNEL_IMPORTS_PREFIX};

use crate::cache::Slice;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    /// The mirror's slices list the load balancer's addresses.
    Direct,
    /// The mirror's slices list the connectors, which reach the load balancer through the relay.
    Tunnel,
}

impl Way {
    /// The way that a mirror's slice belongs to.
    pub fn of(slice: &Slice) -> Self {
        if slice.to_connectors { Self::Tunnel } else { Self::Direct }
    }

    pub fn other(self) -> Self {
        match self {
            Self::Direct => Self::Tunnel,
            Self::Tunnel => Self::Direct,
        }
    }

    /// The annotation that records a mirror's place.
    pub fn annotation(self) -> &'static str {
        match self {
            Self::Direct => MIRROR_PLACE,
            Self::Tunnel => MIRROR_TUNNEL_PLACE,
        }
    }

    /// What tells this way's names and keys from the other's.
    pub fn prefix(self) -> &'static str {
        match self {
            Self::Direct => "",
            Self::Tunnel => TUNNEL_IMPORTS_PREFIX,
        }
    }

    /// The name in the origin of the load balancer of `place`.
    pub fn origin_name(self, place: &MirrorPlace) -> String {
        format!("{}{}", self.prefix(), place.origin_name())
    }
}
