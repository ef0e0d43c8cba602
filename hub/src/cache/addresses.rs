//! Who has an IP address, going by all caches together.

use std::net::IpAddr;

use fairlead_runtime::Key;

use super::{ClusterCache, CrdCache};

impl ClusterCache {
    /// Whether a front Service other than `front` has `address`, asks for it or is about to reclaim it, an external
    /// Proxy lists it, or another tenant's DNS record leads to it.
    pub fn is_anothers(&self, crds: &CrdCache, front: &Key, address: IpAddr) -> bool {
        // Of two front Services that would reclaim one address, the first to be reconciled gets it.
        let reclaiming = &crds.balancers.index.reclaiming;
        (reclaiming.has(&address) && reclaiming.get(&address).all(|(other, _)| other != front))
            || crds.proxies.index.by_address.has(&address)
            || self.services.index.fronts_by_address.get(&address).any(|other| other != front)
            || self.is_in_anothers_record(&front.namespace, address)
    }

    /// Whether a hostname of another tenant than that of `namespace` may resolve to `address`.
    pub fn is_in_anothers_record(&self, namespace: &str, address: IpAddr) -> bool {
        self.dns_endpoints.index.by_address.get(&address).any(|record| *record.namespace != *namespace)
    }

    /// Whether the front Service `key` must stay, since it has an address that it [must keep](Self::keeps_for_record).
    pub fn keeps_address_for_record(&self, key: &Key) -> bool {
        self.services.get(key).is_some_and(|it| it.ingress_ips().any(|address| self.keeps_for_record(key, address)))
    }

    /// Whether the front Service `key` must keep its provider's `address`, since a hostname may still resolve to it. An
    /// address that another front Service has too stays in use without it.
    pub fn keeps_for_record(&self, key: &Key, address: IpAddr) -> bool {
        self.front(key).is_some_and(|front| front.pool().is_none())
            && self.dns_endpoints.index.by_address.get(&address).any(|record| record.namespace == key.namespace)
            && self.services.index.fronts_by_address.get(&address).all(|front| front == key)
    }

    /// Whether `address` is a node's, a pod's or a Service's in the management cluster.
    pub fn has_address(&self, address: IpAddr) -> bool {
        self.services.index.by_address.has(&address)
            || self.pods.index.by_address.has(&address)
            || self.is_on_node(address)
    }

    /// Whether `address` is a management node's own, or in the network of its pods.
    pub fn is_on_node(&self, address: IpAddr) -> bool {
        self.nodes.index.by_network.around(address).next().is_some()
    }

    /// Why an external Proxy gives out nothing on one of its addresses, as the end of a sentence about that address.
    pub fn address_conflict(&self, crds: &CrdCache, proxy: &Key, address: IpAddr) -> Option<String> {
        let pool = self.pools.iter().find(|(_, pool)| pool.networks.iter().any(|network| network.contains(&address)));
        if is_special(address) {
            Some("is a loopback, link-local, metadata, multicast or unspecified address".to_owned())
        } else if let Some((pool, _)) = pool {
            Some(format!("is in the AddressPool {}", pool.name))
        } else if let Some(other) = crds.proxies.index.by_address.get(&address).find(|other| *other != proxy) {
            Some(format!("is listed by the Proxy {other} too"))
        } else {
            let cause = "belongs to a node, a pod or a Service of the management cluster";
            self.has_address(address).then(|| cause.to_owned())
        }
    }
}

/// Whether an address cannot be a host's own on a network.
pub fn is_special(address: IpAddr) -> bool {
    // `to_ipv4` covers both ways of writing an IPv4 address as IPv6.
    !fairlead_pki::dial::egress::is_routable(address) || matches!(address, IpAddr::V6(v6) if v6.to_ipv4().is_some())
}
