//! Keeps listener ports and sockets in place when the Ledgers that record them have been deleted.
//!
//! A load balancer's front Service and its status name the same ports as its claims do. Where the ledger has no record
//! of such a port, every replica presumes the claim, and so goes on serving it. The leader then writes the page again.

use std::net::IpAddr;

use fairlead_proto::{Port, Protocol};
use fairlead_runtime::Key;

use super::{Allocations, Claim, Page, Slot, Space, sockets};
use crate::cache::{BalancerRecord, Records};
use crate::task::{Derive, Effects};
use crate::world::{World, front_key};

/// A port that a load balancer is known to be served on.
struct Evidence {
    proxy: Key,
    slot: Slot,
    port: Port,
    /// For a socket of an external Proxy, its address.
    address: Option<IpAddr>,
}

impl Allocations {
    /// Presumes the missing claims of each load balancer that `pending` is about to render. Call it before deriving,
    /// so that no Envoy is told of the loss.
    pub fn recover(&mut self, records: &Records, world: &World, pending: &Effects) {
        for work in pending.derive.range(Derive::Resources(Key::default())..) {
            let Derive::Resources(balancer) = work else { break };
            match records.balancers.get(balancer) {
                Some(record) => evidence(records, world, balancer, record).for_each(|it| self.presume(balancer, it)),
                None => self.forget_presumed(balancer),
            }
        }
    }

    /// The pages that lack a presumed claim of this load balancer.
    pub fn unsaved_pages(&self, balancer: &Key) -> impl Iterator<Item = Page> {
        self.proxies_of(balancer).flat_map(move |proxy| {
            let slots = self.ports(proxy).into_iter().flat_map(move |allocator| allocator.presumed_for(balancer));
            slots.map(|slot| Page::holding(Space::Ports(proxy.clone()), slot))
        })
    }

    fn presume(&mut self, balancer: &Key, Evidence { proxy, slot, port, address }: Evidence) {
        let allocator = self.ports.entry(proxy.clone()).or_default();
        if allocator.claim(slot).is_some() || allocator.holder(slot).is_some() {
            return;
        }
        if !allocator.held_by(balancer).any(|(_, claim)| (claim.port, claim.address) == (Some(port), address)) {
            allocator.presume(slot, Claim { owner: balancer.clone(), port: Some(port), address, released: None });
            self.proxies.set(balancer, &proxy, true);
        }
    }

    /// A load balancer that is gone needs no record of what it had.
    fn forget_presumed(&mut self, balancer: &Key) {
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

/// Where the hub's other objects say that a load balancer is served. Its front Service is written before its status,
/// and so comes first. A shared front Service does not say which of its ports is whose.
fn evidence(records: &Records, world: &World, key: &Key, record: &BalancerRecord) -> impl Iterator<Item = Evidence> {
    let mut found = Vec::new();
    if let Some(front) = world.front(key).filter(|_| front_key(key, &record.spec) == *key) {
        let listed = |(port, _): &(&Port, &u16)| record.spec.listeners.iter().any(|listener| listener.key() == **port);
        for (port, listener) in front.ports.iter().filter(listed).filter(|(_, listener)| **listener != 0) {
            found.push(Evidence { proxy: front.proxy.clone(), slot: (*listener).into(), port: *port, address: None });
        }
    }
    let status = &record.status;
    if let Some(proxy) = status.proxy.as_deref().map(Key::parse) {
        let external = match records.proxies.get(&proxy) {
            Some(proxy) => proxy.spec.external.is_some(),
            None => status.front_service.is_none() && !status.addresses.is_empty(),
        };
        for path in &status.ports {
            let Some((listener, protocol)) = path.listener_port.zip(Protocol::from_str_name(&path.protocol)) else {
                continue;
            };
            let port = Port { number: path.port, protocol };
            let on = |slot, address| Evidence { proxy: proxy.clone(), slot, port, address };
            if external {
                let addresses = status.addresses.iter().filter_map(|address| address.parse().ok());
                found.extend(addresses.map(|address| on(sockets::slot(address, port), Some(address))));
            } else {
                found.push(on(listener.into(), None));
            }
        }
    }
    // A page in a namespace that is being deleted cannot be written again.
    let going =
        |proxy: &Key| records.namespaces.get(&Key::cluster(proxy.namespace.clone())).is_some_and(|n| n.deleting);
    found.retain(|evidence| !going(&evidence.proxy));
    found.into_iter()
}
