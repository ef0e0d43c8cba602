//! Keeps a load balancer's address while a setting that chooses it cannot be read.

use fairlead_proto::{Addressing, Family, LoadBalancer};

/// The settings of an address whose values cannot be read. Their defaults could move the address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Doubts {
    /// The addresses to request.
    pub address: bool,
    /// The IP families.
    pub families: bool,
    /// The key under which the address is shared.
    pub share_key: bool,
}

impl Doubts {
    /// Whether any setting is in doubt.
    pub fn any(self) -> bool {
        self != Self::default()
    }

    /// Gives each setting in doubt the value that it has in `last`.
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
        for family in addressing.requested.iter().filter_map(|address| address.parse().ok()).map(Family::of) {
            if !addressing.families.contains(&family.into()) {
                addressing.families.push(family.into());
            }
        }
    }
}
