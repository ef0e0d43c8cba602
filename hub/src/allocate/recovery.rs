//! Keeps listener ports and sockets in place when the Ledgers that record them have been deleted.
//!
//! A load balancer's front Service and its status name the same ports as its claims do. Where the ledger has no record
//! of such a port, every replica presumes the claim, and so goes on serving it. The leader then writes the page again.

use std::net::IpAddr;

use fairlead_proto::Port;
use fairlead_runtime::Key;

use super::{Allocations, Claim, Page, Slot, Space};

/// A port that a load balancer is known to be served on.
pub struct Evidence {
    pub proxy: Key,
    pub slot: Slot,
    pub port: Port,
    /// For a socket of an external Proxy, its address.
    pub address: Option<IpAddr>,
}

impl Allocations {
    /// The pages that lack a presumed claim of this load balancer.
    pub fn unsaved_pages(&self, balancer: &Key) -> impl Iterator<Item = Page> {
        self.proxies_of(balancer).flat_map(move |proxy| {
            let slots = self.ports(proxy).into_iter().flat_map(move |allocator| allocator.presumed_for(balancer));
            slots.map(|slot| Page::holding(Space::Ports(proxy.clone()), slot))
        })
    }

    /// Treats a port as held by `balancer`, unless the ledger has a record of that port.
    pub fn presume(&mut self, balancer: &Key, Evidence { proxy, slot, port, address }: Evidence) {
        let allocator = self.ports.entry(proxy.clone()).or_default();
        if allocator.claim(slot).is_some() || allocator.holder(slot).is_some() {
            return;
        }
        if !allocator.held_by(balancer).any(|(_, claim)| (claim.port, claim.address) == (Some(port), address)) {
            allocator.presume(slot, Claim { owner: balancer.clone(), port: Some(port), address, released: None });
            self.proxies.set(balancer, &proxy, true);
        }
    }

    /// Drops the presumed claims of a load balancer that is gone.
    pub fn forget_presumed(&mut self, balancer: &Key) {
        for proxy in self.proxies_of(balancer).cloned().collect::<Vec<_>>() {
            let allocator = self.ports.entry(proxy.clone()).or_default();
            allocator.forget_presumed(balancer);
            self.proxies.set(balancer, &proxy, allocator.held_by(balancer).next().is_some());
            if allocator.is_blank() {
                self.ports.remove(&proxy);
            }
        }
    }
}
