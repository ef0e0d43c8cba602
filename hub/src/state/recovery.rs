//! Finds the ports that load balancers are served on although no Ledger says so.

use fairlead_proto::{Port, Protocol};
use fairlead_runtime::Key;

use super::State;
use crate::allocate::{Evidence, sockets};
use crate::cache::{BalancerRecord, ClusterCache, CrdCache, front_key};

impl State {
    /// Presumes the missing claims of each load balancer that is about to be rendered, so that no Envoy is told of a
    /// deleted Ledger.
    pub(super) fn recover_claims(&mut self, crds: &CrdCache) {
        for balancer in self.serving.pending_balancers() {
            match crds.balancers.get(balancer) {
                Some(record) => evidence(crds, &self.cluster, balancer, record)
                    .for_each(|it| self.allocations.presume(balancer, it)),
                None => self.allocations.forget_presumed(balancer),
            }
        }
    }
}

/// Where the hub's other objects say that a load balancer is served. Its front Service is written before its status,
/// and so comes first. A shared front Service does not say which of its ports is whose.
fn evidence(
    crds: &CrdCache,
    cluster: &ClusterCache,
    key: &Key,
    record: &BalancerRecord,
) -> impl Iterator<Item = Evidence> {
    let mut found = Vec::new();
    if let Some(front) = cluster.front(key).filter(|_| front_key(key, &record.spec) == *key) {
        let listed = |(port, _): &(&Port, &u16)| record.spec.listeners.iter().any(|listener| listener.key() == **port);
        for (port, listener) in front.ports.iter().filter(listed).filter(|(_, listener)| **listener != 0) {
            found.push(Evidence { proxy: front.proxy.clone(), slot: (*listener).into(), port: *port, address: None });
        }
    }
    let status = &record.status;
    if let Some(proxy) = status.proxy.as_deref().map(Key::parse) {
        let external = match crds.proxies.get(&proxy) {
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
    let going = |proxy: &Key| crds.namespaces.get(&Key::cluster(proxy.namespace.clone())).is_some_and(|n| n.deleting);
    found.retain(|evidence| !going(&evidence.proxy));
    found.into_iter()
}
