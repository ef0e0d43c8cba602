//! Holds each Proxy's Envoy resources, and lets its Envoys have them only as a whole.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use dashmap::DashMap;
use fairlead_envoy::{Batch, Budget, EndpointLimits, Resource, XdsCache};
use fairlead_runtime::Key;

use super::group::Group;
use crate::cache::CrdCache;
use crate::index::Index;

/// The Envoy resources and streams of each Proxy, shared with the xDS server.
pub type XdsCaches = Arc<DashMap<Key, Arc<XdsCache>>>;

/// The Envoy resources of each Proxy, and whose they are.
#[derive(Debug, Default)]
pub struct ProxyResources {
    /// The resources and streams of each Proxy.
    pub xds_caches: XdsCaches,
    /// A batch for each xDS cache that has changed since `send`. Envoys must not see half of a change.
    pub held: HashMap<Key, Batch>,
    /// What the resources of each Proxy demand.
    pub budgets: HashMap<Key, Budget>,
    /// The tenants whose endpoints do not all fit in each Proxy.
    pub endpoint_limits: HashMap<Key, BTreeMap<Arc<str>, EndpointLimits>>,
    /// The Proxies that serve each load balancer.
    pub placed: Index<Key, Key>,
    /// The load balancers that each Proxy serves.
    pub carried: Index<(Key, Arc<str>), Arc<str>>,
    /// The namespaces whose destinations and Secrets each Proxy holds.
    pub hosted: Index<Key, Arc<str>>,
    /// The load balancers with a backend that traffic cannot reach, and the imports that admit no client.
    pub obstructed: BTreeSet<Key>,
    /// The Proxies whose xDS caches have marks.
    pub marked: BTreeSet<Key>,
    /// The id in each Proxy's credentials, as last seen.
    pub identities: BTreeMap<Key, String>,
}

impl ProxyResources {
    /// A Proxy's xDS cache, whose streams wait until the next `send`.
    pub fn hold(&mut self, proxy: &Key) -> Arc<XdsCache> {
        let xds_cache = self.xds_caches.entry(proxy.clone()).or_default().clone();
        self.held.entry(proxy.clone()).or_insert_with(|| xds_cache.batch());
        xds_cache
    }

    /// Replaces a group of a Proxy's resources, which its Envoys get after the next `send`.
    pub fn set(&mut self, proxy: &Key, group: &Group, resources: Vec<Resource>) {
        let group = group.to_string();
        self.budgets.entry(proxy.clone()).or_default().note(&group, &resources);
        self.hold(proxy).set(&group, resources);
    }

    /// Replaces the tenants that a Proxy's Envoys report once they serve all that was set before.
    pub fn mark(&mut self, proxy: &Key, tenants: BTreeSet<String>) {
        self.marked.remove(proxy);
        self.marked.extend((!tenants.is_empty()).then(|| proxy.clone()));
        self.hold(proxy).set_marks(tenants);
    }

    /// Ends the streams of the Proxies in `namespace` whose credentials were deleted or replaced.
    pub fn check_identities(&mut self, crds: &CrdCache, namespace: &str) {
        let served = self.xds_caches.iter().filter(|xds_cache| *xds_cache.key().namespace == *namespace);
        let served = served.map(|xds_cache| xds_cache.key().clone());
        let known = self.identities.range(Key::new(namespace, "")..).map(|(proxy, _)| proxy);
        let known = known.take_while(|proxy| *proxy.namespace == *namespace);
        let stored = crds.proxies.in_namespace(namespace).map(|(proxy, _)| proxy);
        for proxy in served.chain(known.chain(stored).cloned()).collect::<BTreeSet<_>>() {
            self.check_identity(crds, &proxy);
        }
    }

    /// Ends a Proxy's streams if its credentials have changed. An unused xDS cache without credentials is dropped.
    pub fn check_identity(&mut self, crds: &CrdCache, proxy: &Key) {
        let new = crate::credentials::envoy_id(crds, proxy);
        if self.identities.remove(proxy).is_some_and(|old| Some(&old) != new.as_ref()) {
            self.xds_caches.get(proxy).iter().for_each(|xds_cache| xds_cache.close());
        }
        match new {
            Some(id) => drop(self.identities.insert(proxy.clone(), id)),
            None if self.carries(proxy) || self.hosted.has(proxy) || self.marked.contains(proxy) => {}
            None => {
                self.budgets.remove(proxy);
                self.xds_caches.remove(proxy).iter().for_each(|(_, xds_cache)| xds_cache.close());
            }
        }
    }

    fn carries(&self, proxy: &Key) -> bool {
        let first = self.carried.pairs_from((proxy.clone(), Arc::default())).next();
        first.is_some_and(|((carrier, _), _)| carrier == proxy)
    }
}
