//! The addresses of Proxies outside Kubernetes, against all else that has addresses.

use std::net::IpAddr;

use fairlead_api::External;
use fairlead_runtime::Key;

use super::World;
use crate::admit::nodes::is_special;
use crate::allocate::{Allocations, sockets};
use crate::cache::Records;
use crate::task::{Effects, Task};

/// What makes a Proxy external, if it exists and is.
pub fn spec<'a>(records: &'a Records, proxy: &Key) -> Option<&'a External> {
    records.proxies.get(proxy)?.spec.external.as_ref()
}

/// Whether a Proxy's Envoys run outside Kubernetes. One that was deleted stays what it was while it serves.
pub fn is_external(records: &Records, allocations: &Allocations, proxy: &Key) -> bool {
    match records.proxies.get(proxy) {
        Some(proxy) => proxy.spec.external.is_some(),
        None => allocations.ports(proxy).is_some_and(|allocator| allocator.claims_in(sockets::SLOTS).next().is_some()),
    }
}

impl World {
    /// Follows a change in the addresses that a Proxy lists.
    pub(super) fn relist(&mut self, out: &mut Effects, proxy: &Key, old: Option<&External>, new: Option<&External>) {
        for (external, present) in [(old, false), (new, true)] {
            for address in external.into_iter().flat_map(External::ips) {
                self.external_at.set(&address, proxy, present);
                out.tasks.extend(self.external_at.get(&address).cloned().map(Task::Proxy));
                out.claimants(self, [address]);
            }
        }
        out.tasks.extend(old.map(|_| Task::Waiting));
    }

    /// Why `proxy` gives out nothing on one of its addresses, as the end of a sentence about that.
    pub fn address_conflict(&self, proxy: &Key, address: IpAddr) -> Option<String> {
        let pool = self.pools.iter().find(|(_, pool)| pool.networks.iter().any(|network| network.contains(&address)));
        if is_special(address) {
            Some("is a loopback, link-local, multicast or unspecified address".to_owned())
        } else if let Some((pool, _)) = pool {
            Some(format!("is in the AddressPool {}", pool.name))
        } else if let Some(other) = self.external_at.get(&address).find(|other| *other != proxy) {
            Some(format!("is listed by the Proxy {other} too"))
        } else if self.occupants.has(&address) || self.is_on_management_node(address) {
            Some("belongs to a node, a pod or a Service of the management cluster".to_owned())
        } else {
            None
        }
    }
}
