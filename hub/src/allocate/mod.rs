//! Allocations: the [`SlotAllocator`]s, their stored pages, and the rules for choosing a port or an address.

pub mod addresses;
pub mod ports;
mod recovery;
pub mod share;
mod slots;
pub mod sockets;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};

use fairlead_api::{Ledger, LedgerSpec};
use fairlead_proto::Port;
use fairlead_runtime::Key;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

pub use self::recovery::Evidence;
pub use self::slots::{Claim, Slot, SlotAllocator};
use crate::index::Index;

/// A space of numbers that has one allocator.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    /// The addresses of all pools, so that pools may overlap.
    Addresses,
    /// The listener ports of this Proxy, or the sockets of an external one.
    Ports(Key),
}

/// One page of one space, stored as one Ledger.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Page {
    pub space: Space,
    first: Slot,
}

impl Page {
    /// The page that holds `slot`.
    pub fn holding(space: Space, slot: Slot) -> Self {
        Self { space, first: slots::page_of(slot) }
    }

    pub fn key(&self, hub_namespace: &str) -> Key {
        match (&self.space, addresses::address(self.first)) {
            (Space::Ports(proxy), _) if sockets::SLOTS.contains(&self.first) => {
                proxy.sibling(format!("sockets.{}.{:032x}", proxy.name, self.first))
            }
            (Space::Ports(proxy), _) => proxy.sibling(format!("ports.{}.{}", proxy.name, self.first)),
            (Space::Addresses, IpAddr::V4(first)) => Key::new(hub_namespace, format!("addresses.{first}")),
            (Space::Addresses, IpAddr::V6(_)) => Key::new(hub_namespace, format!("addresses.{:032x}", self.first)),
        }
    }
}

/// A stored page.
#[derive(Debug)]
pub struct PageRecord {
    pub page: Page,
    claims: BTreeMap<Slot, Claim>,
}

impl PageRecord {
    /// Reads a Ledger. `None` if it is not where the hub would have written it.
    pub fn read(ledger: Ledger, hub_namespace: &str) -> Option<Self> {
        let key = Key::of(&ledger.metadata);
        let space = ledger.spec.proxy.map_or(Space::Addresses, |proxy| Space::Ports(key.sibling(proxy)));
        let read = |claim: fairlead_api::Claim| {
            let (port, released) = (claim.port.as_deref().and_then(Port::parse), claim.released_at.map(|time| time.0));
            let address = claim.value.parse().ok().map(|socket: SocketAddr| socket.ip());
            let slot = match (&space, address) {
                (Space::Addresses, _) => addresses::slot(claim.value.parse().ok()?),
                (Space::Ports(_), None) => claim.value.parse::<u16>().ok()?.into(),
                (Space::Ports(_), Some(address)) => sockets::slot(address, port?),
            };
            Some((slot, Claim { owner: Key::parse(&claim.owner), port, address, released }))
        };
        let claims: BTreeMap<_, _> = ledger.spec.claims.into_iter().filter_map(read).collect();
        let page = Page::holding(space, *claims.keys().next()?);
        (page.key(hub_namespace) == key).then_some(Self { page, claims })
    }
}

/// The allocators of all spaces.
#[derive(Debug, Default)]
pub struct Allocations {
    pub addresses: SlotAllocator,
    ports: HashMap<Key, SlotAllocator>,
    /// The Proxies in which each load balancer holds ports.
    proxies: Index<Key, Key>,
}

impl Allocations {
    /// Takes in a stored page (`None`: it is gone), and returns the slots that changed with the owners concerned.
    pub fn load(&mut self, page: &Page, record: Option<&PageRecord>) -> Vec<(Slot, Key)> {
        let none = BTreeMap::new();
        let claims = record.map_or(&none, |record| &record.claims);
        let Space::Ports(proxy) = &page.space else { return self.addresses.load(page.first, claims) };
        let allocator = self.ports.entry(proxy.clone()).or_default();
        let concerned = allocator.load(page.first, claims);
        for (_, owner) in &concerned {
            self.proxies.set(owner, proxy, allocator.held_by(owner).next().is_some());
        }
        if allocator.is_blank() {
            self.ports.remove(proxy);
        }
        concerned
    }

    /// What to write as `page`, if anything on it is staged or presumed.
    pub fn draft(&self, page: &Page) -> Option<LedgerSpec> {
        let (allocator, proxy) = match &page.space {
            Space::Addresses => (&self.addresses, None),
            Space::Ports(proxy) => (self.ports.get(proxy)?, Some(proxy.name.to_string())),
        };
        let claims = allocator.draft(page.first)?.into_iter().map(|(slot, claim)| fairlead_api::Claim {
            value: match claim.address.zip(claim.port) {
                Some((address, port)) => SocketAddr::new(address, port.number).to_string(),
                None if proxy.is_some() => slot.to_string(),
                None => addresses::address(slot).to_string(),
            },
            owner: claim.owner.to_string(),
            port: claim.port.map(|port| port.to_string()),
            released_at: claim.released.map(Time),
        });
        Some(LedgerSpec { claims: claims.collect(), proxy, ..LedgerSpec::default() })
    }

    /// Forgets all that is staged.
    pub fn abandon(&mut self) {
        self.ports.values_mut().chain([&mut self.addresses]).for_each(SlotAllocator::abandon);
    }

    /// Whether anything is held by an owner in `namespace`.
    pub fn is_held_from(&self, namespace: &str) -> bool {
        self.ports.values().chain([&self.addresses]).any(|allocator| allocator.is_held_from(namespace))
    }

    /// A Proxy's allocator, if the Proxy has ever had a claim.
    pub fn ports(&self, proxy: &Key) -> Option<&SlotAllocator> {
        self.ports.get(proxy)
    }

    /// A Proxy's allocator, to stage claims in.
    pub fn ports_mut(&mut self, proxy: &Key) -> &mut SlotAllocator {
        self.ports.entry(proxy.clone()).or_default()
    }

    /// Every Proxy's allocator.
    pub fn all_ports(&self) -> impl Iterator<Item = (&Key, &SlotAllocator)> {
        self.ports.iter()
    }

    /// The Proxies in which a load balancer holds ports: one, or two while it moves.
    pub fn proxies_of(&self, balancer: &Key) -> impl Iterator<Item = &Key> {
        self.proxies.get(balancer)
    }

    /// A load balancer's listener ports in one Proxy. Should two leaders each have given it one, the lower counts.
    pub fn listener_ports(&self, proxy: &Key, balancer: &Key) -> BTreeMap<Port, u16> {
        let mut ports = BTreeMap::new();
        for (slot, claim) in self.ports(proxy).into_iter().flat_map(|allocator| allocator.held_by(balancer)) {
            if let (Some(port), Ok(listener)) = (claim.port, u16::try_from(slot)) {
                ports.entry(port).or_insert(listener);
            }
        }
        ports
    }
}
