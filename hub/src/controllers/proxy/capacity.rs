//! Records what a Proxy's Envoys have, for every replica to budget from.

use fairlead_api::{Proxy, ProxyCapacity};
use fairlead_runtime::Write;
use serde_json::json;

use super::{ProxyConfig, ProxyController, pod};
use crate::controllers::Reconciler;

impl Reconciler<'_, ProxyController> {
    /// Writes the least that any connected Envoy has, and returns whether that is new. The figures stay while no
    /// Envoy is connected, since those that have lost the hub still serve.
    pub(super) fn record_capacity(&mut self, config: &ProxyConfig) -> bool {
        let (key, spec) = (&config.proxy, &config.spec);
        let Some(status) = self.crds.proxies.get(key).and_then(|proxy| proxy.status.as_ref()) else { return false };
        let descriptors = self.envoy_reports(key).filter_map(|report| report.descriptors).min();
        let affordable = self.envoy_reports(key).filter_map(|report| report.heap_mib).min();
        let Some((descriptors, affordable)) =
            descriptors.zip(affordable).or(status.capacity.map(|old| (old.descriptors, old.heap_mib)))
        else {
            return false;
        };
        let by_limit = pod::max_heap_bytes(spec).and_then(|bytes| u32::try_from(bytes >> 20).ok());
        let capacity = ProxyCapacity {
            descriptors,
            heap_mib: spec.max_heap_mib.unwrap_or(affordable.min(by_limit.unwrap_or(u32::MAX))),
            workers: spec.worker_threads(),
            max_connections: spec.connection_limit(),
        };
        let is_new = status.capacity != Some(capacity);
        if is_new {
            self.out
                .writes
                .push(Write::merge::<Proxy>(key, None, json!({"status": {"capacity": capacity}})).to_status());
        }
        is_new
    }
}
