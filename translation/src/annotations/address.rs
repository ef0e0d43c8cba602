//! Builds a load balancer's request for an address, and keeps the address while a setting of it cannot be read.

use std::net::IpAddr;

use fairlead_proto::{Addressing, Family, LoadBalancer, TrustedProxies};

/// The settings of an address whose values cannot be read. Their defaults could move the address, or open it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UnreadableSettings {
    pub address: bool,
    pub families: bool,
    pub share_key: bool,
    pub pool: bool,
    pub trusted_proxies: bool,
}

impl UnreadableSettings {
    pub fn any(self) -> bool {
        self != Self::default()
    }

    /// The trusted proxies: those that were `read`, or those of `last` if they are in doubt.
    pub fn proxies(self, read: &Option<TrustedProxies>, last: Option<&LoadBalancer>) -> Option<TrustedProxies> {
        last.filter(|_| self.trusted_proxies).map_or(read, |last| &last.trusted_proxies).clone()
    }

    /// Gives each setting of the address that is in doubt the value that it has in `last`.
    pub fn restore(self, addressing: &mut Addressing, last: &LoadBalancer) {
        let Some(last) = &last.addressing else { return };
        if self.address {
            addressing.requested.clone_from(&last.requested);
        }
        // A requested address implies its family, so the families stay with it.
        if self.address || self.families {
            addressing.families.clone_from(&last.families);
            addressing.require_all_families = last.require_all_families;
        }
        if self.share_key {
            addressing.share_key.clone_from(&last.share_key);
        }
        if self.pool {
            addressing.pool.clone_from(&last.pool);
        }
        let requested = addressing.requested.clone();
        add_families(addressing, requested.iter().filter_map(|address| address.parse().ok()).map(Family::of));
    }
}

/// The request for `addresses`, in `families` and in those that the addresses imply. All families are required.
pub fn addressing(families: &[Family], addresses: &[IpAddr], share_key: &str, pool: &str) -> Addressing {
    let mut addressing = Addressing {
        families: families.iter().map(|family| (*family).into()).collect(),
        requested: addresses.iter().map(ToString::to_string).collect(),
        share_key: share_key.into(),
        pool: pool.into(),
        require_all_families: false,
    };
    add_families(&mut addressing, addresses.iter().copied().map(Family::of));
    Addressing { require_all_families: addressing.families.len() > 1, ..addressing }
}

/// Appends the families that `addressing` lacks.
pub fn add_families(addressing: &mut Addressing, families: impl Iterator<Item = Family>) {
    for family in families.map(Into::into) {
        if !addressing.families.contains(&family) {
            addressing.families.push(family);
        }
    }
}
