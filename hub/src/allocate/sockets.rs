//! The sockets of an external Proxy: an address, a port and a protocol. They are claimed in its allocator of ports.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use fairlead_api::External;
use fairlead_bootstrap::PROBE_PORT;
use fairlead_proto::{Port, Protocol};
use fairlead_runtime::Key;
use jiff::Timestamp;

use super::share::CountByNamespace;
use super::{Allocations, Claim, Slot, SlotAllocator, addresses};

/// Every socket's slot, and no listener port's.
pub const SLOTS: RangeInclusive<Slot> = 1 << 127..=Slot::MAX;
const PORT_BITS: u32 = 17;

/// The slot of a socket. Two IPv6 addresses that differ only in their first 18 bits share their slots, which can make a
/// free port look taken, and never the reverse.
pub fn slot(address: IpAddr, port: Port) -> Slot {
    slots_on(address).start() | Slot::from(port.protocol == Protocol::Udp) << 16 | Slot::from(port.number)
}

fn slots_on(address: IpAddr) -> RangeInclusive<Slot> {
    let first = SLOTS.start() | addresses::slot(address) << PORT_BITS;
    first..=first | ((1 << PORT_BITS) - 1)
}

/// Whether tenants are kept from a port, on every address of a Proxy.
pub fn is_reserved(external: &External, port: Port) -> bool {
    port.number == PROBE_PORT || external.reserved().contains(&port.number)
}

impl Allocations {
    /// The addresses on which a load balancer holds each port, in one Proxy.
    pub fn sockets(&self, proxy: &Key, balancer: &Key) -> BTreeMap<Port, Vec<IpAddr>> {
        let mut sockets: BTreeMap<Port, Vec<IpAddr>> = BTreeMap::new();
        let claims = self.ports(proxy).into_iter().flat_map(|allocator| allocator.held_by(balancer));
        for (port, address) in claims.filter_map(|(_, claim)| claim.port.zip(claim.address)) {
            sockets.entry(port).or_default().push(address);
        }
        sockets
    }

    /// The port that a Proxy's Envoys bind for each of a load balancer's, whether they are pods or not.
    pub fn bound_ports(&self, proxy: &Key, balancer: &Key) -> BTreeMap<Port, u16> {
        let mut ports = self.listener_ports(proxy, balancer);
        ports.extend(self.sockets(proxy, balancer).into_keys().map(|port| (port, port.number)));
        ports
    }
}

/// Why a load balancer cannot have a socket.
#[derive(Clone, Debug, PartialEq)]
pub enum SocketConflict {
    /// Envoy or its machine keeps this port.
    Reserved(Port),
    /// This load balancer holds the port.
    Held(Port, Key),
    /// Another tenant is on the address, and the Proxy keeps tenants apart.
    AnotherTenant,
    /// Another tenant has let go of the socket or its address so lately that its clients may still come.
    Resting,
}

/// Who has what, as one load balancer finds it.
pub struct SocketUsage<'a> {
    /// The allocators of all external Proxies, since an address can pass from one to another.
    allocators: Vec<&'a SlotAllocator>,
    external: &'a External,
    owner: &'a Key,
    rested_by: Timestamp,
}

impl<'a> SocketUsage<'a> {
    /// The sockets as `owner` finds them. What was released after `rested_by` may still get its last owner's traffic.
    pub fn new(allocations: &'a Allocations, external: &'a External, owner: &'a Key, rested_by: Timestamp) -> Self {
        let allocators = allocations
            .all_ports()
            .map(|(_, allocator)| allocator)
            .filter(|allocator| allocator.claims_in(SLOTS).next().is_some());
        Self { allocators: allocators.collect(), external, owner, rested_by }
    }

    /// The first thing that keeps the load balancer from having all of `ports` on `address`.
    pub fn obstacle(&self, address: IpAddr, ports: impl IntoIterator<Item = Port>) -> Option<SocketConflict> {
        let mut resting = false;
        let is_there = |claim: &Claim| self.is_own_tenants(claim) && claim.released.is_none();
        if !self.external.share_between_tenants && !self.claims(slots_on(address)).any(is_there) {
            for claim in self.claims(slots_on(address)).filter(|claim| !self.is_own_tenants(claim)) {
                let Some(released) = claim.released else { return Some(SocketConflict::AnotherTenant) };
                resting |= released > self.rested_by;
            }
        }
        for port in ports {
            if is_reserved(self.external, port) {
                return Some(SocketConflict::Reserved(port));
            }
            let slot = slot(address, port);
            for claim in self.claims(slot..=slot).filter(|claim| claim.owner != *self.owner) {
                let Some(released) = claim.released else {
                    return Some(SocketConflict::Held(port, claim.owner.clone()));
                };
                resting |= released > self.rested_by && !self.is_own_tenants(claim);
            }
        }
        resting.then_some(SocketConflict::Resting)
    }

    /// Orders addresses from the most fitting: the load balancer's own last one, its tenant's, an unused one, and last
    /// another tenant's.
    pub fn rank(&self, address: IpAddr) -> u8 {
        let rank = |claim: &Claim| match (claim.owner == *self.owner, self.is_own_tenants(claim), claim.released) {
            (true, ..) => 0,
            (_, true, _) => 1,
            (.., Some(_)) => 3,
            (.., None) => 4,
        };
        let ranks = || self.claims(slots_on(address)).map(rank);
        ranks().min().filter(|best| *best < 2).or_else(|| ranks().max()).unwrap_or(2)
    }

    /// On how many of the Proxy's addresses each tenant keeps others from `port`, among those in the family of
    /// `address`. `None` if this load balancer's tenant does so on `address` already, and so takes nothing more there.
    pub fn held_by_namespace(&self, address: IpAddr, port: Port) -> Option<CountByNamespace> {
        let holder = |address: IpAddr| {
            let one = slot(address, port);
            let slots = if self.external.share_between_tenants { one..=one } else { slots_on(address) };
            self.claims(slots).find(|claim| claim.released.is_none())
        };
        if holder(address).is_some_and(|claim| self.is_own_tenants(claim)) {
            return None;
        }
        let mut by_namespace = CountByNamespace::default();
        let holders = self.external.ips().filter(|other| other.is_ipv4() == address.is_ipv4()).filter_map(holder);
        holders.for_each(|claim| by_namespace.count(&claim.owner.namespace, 1, true));
        Some(by_namespace)
    }

    /// Whether no other load balancer holds a port on `address`.
    pub fn is_alone_on(&self, address: IpAddr) -> bool {
        self.claims(slots_on(address)).all(|claim| claim.released.is_some() || claim.owner == *self.owner)
    }

    fn claims(&self, slots: RangeInclusive<Slot>) -> impl Iterator<Item = &'a Claim> {
        self.allocators.iter().flat_map(move |allocator| allocator.claims_in(slots.clone()))
    }

    fn is_own_tenants(&self, claim: &Claim) -> bool {
        claim.owner.namespace == self.owner.namespace
    }
}
