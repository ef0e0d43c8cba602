//! Reads a shared Proxy's pods from the slices of its bridge Service.

use std::collections::BTreeSet;

use fairlead_runtime::Key;

use crate::cache::slices::Endpoint;
use crate::cache::workloads::workload_key;
use crate::changes::Change;
use crate::serve::ServeStage;

impl ServeStage<'_> {
    /// Works out what the slices of a shared Proxy's front Services should list.
    pub(super) fn bridge(&mut self, proxy: Key) {
        let service = workload_key(&proxy);
        let cluster = self.cluster;
        if !(cluster.services.contains(&service)
            || cluster.pods.index.by_proxy.has(&proxy)
            || cluster.services.index.fronts_by_proxy.has(&proxy))
        {
            return drop(self.serving.bridges.remove(&proxy));
        }
        // A bridge that is being made again has no slices for a moment, which says nothing about the pods.
        if cluster.slices(&service).next().is_none() {
            return;
        }
        let listed = cluster.slices(&service).flat_map(|(_, slice)| &slice.endpoints).filter_map(|endpoint| {
            let pod = cluster.pods(&proxy).map(|(_, pod)| pod).find(|pod| pod.addresses.contains(&endpoint.address))?;
            // A new pod is not ready until it is listed, so it is listed as soon as nothing else keeps it unready.
            let terminating = endpoint.terminating || pod.deleting;
            let ready = !terminating && (pod.ready || pod.awaits_listing_since.is_some());
            let serving = ready || (terminating && endpoint.serving);
            serving.then(|| Endpoint { ready, serving, terminating, ..endpoint.clone() })
        });
        let listed: Vec<Endpoint> = listed.collect::<BTreeSet<_>>().into_iter().collect();
        if self.serving.bridges.get(&proxy) != Some(&listed) {
            self.changes.push(Change::Bridge(proxy.clone()));
            self.serving.bridges.insert(proxy, listed);
        }
    }
}
