//! The changes that wake the proxy controller.

use std::collections::BTreeMap;

use fairlead_api::{PoolForwarding, Proxy};
use fairlead_runtime::{Entry, Key};
use kube::core::{Selector, SelectorExt};

use super::ProxyController;
use crate::allocate::{Page, Space};
use crate::cache::ClusterCache;
use crate::cache::network::NodeRecord;
use crate::changes::{Change, Claims, Update};
use crate::controllers::{Controller, Task, Wakeups};

impl Controller for ProxyController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let (crds, cluster) = (wakeups.crds, wakeups.cluster);
        match change {
            Change::Proxy(Update { key, .. }) | Change::Bridge(key) => wakeups.now(Task::Proxy, [key.clone()]),
            Change::Workload(part) => {
                wakeups.now(Task::Proxy, part.versions().filter_map(|it| it.applied.proxy.clone()))
            }
            Change::ProxyPolicy(part) => wakeups.now(Task::Proxy, part.versions().filter_map(|it| it.proxy.clone())),
            Change::Pod(pod) if pod.versions().any(|pod| pod.is_forwarder) => {
                let [was_ready, is_ready] = [pod.old, pod.new].map(|pod| pod.is_some_and(|pod| pod.ready));
                if was_ready != is_ready {
                    let names_it =
                        |proxy: &Key| crds.proxy_settings(proxy).pool_forwarding == Some(PoolForwarding::Forwarder);
                    let concerned = crds.proxies.keys_in("").filter(|it| names_it(it) || cluster.needs_forwarder(it));
                    wakeups.now(Task::Proxy, concerned);
                }
            }
            Change::Pod(pod) => wakeups.now(Task::Proxy, pod.versions().filter_map(|pod| pod.proxy.clone())),
            Change::Service(service) => {
                wakeups.now(Task::Proxy, service.versions().filter_map(|it| it.applied.proxy.clone()));
                // The first front Service of a group, or the end of the last, may change where the pods must run.
                for front in service.versions().filter_map(|service| service.front.as_deref()) {
                    let groups = cluster.services.index.front_groups.get(&front.proxy);
                    if groups.and_then(|groups| groups.get(&front.group(&service.key))).is_none_or(|count| *count == 1)
                    {
                        wakeups.soon(Task::Proxy, [front.proxy.clone()]);
                    }
                }
            }
            Change::Claims(Claims { page: Page { space: Space::Ports(proxy), .. }, was_empty, .. }) => {
                match was_empty {
                    true => wakeups.now(Task::Proxy, [proxy.clone()]),
                    false => wakeups.soon(Task::Proxy, [proxy.clone()]),
                }
            }
            Change::Policy { proxies, .. } => wakeups.now(Task::Proxy, proxies.iter().cloned()),
            Change::AddressUse(network) => {
                wakeups.now(Task::Proxy, crds.proxies.index.by_address.inside(*network).cloned());
            }
            Change::Node(node) if changes_pools(cluster, node) => wake_all(wakeups),
            Change::Node(Update { old: Some(old), new: Some(new), .. }) if old.labels != new.labels => {
                let default = crds.config().and_then(|config| config.proxy.as_ref()?.node_selector.as_ref());
                let selects_by_a_changed_label = |proxy: &Proxy| {
                    let mut labels = proxy.spec.node_selector.as_ref().or(default).into_iter().flat_map(BTreeMap::keys);
                    labels.any(|label| old.labels.get(label) != new.labels.get(label))
                };
                let concerned = crds.proxies.iter().filter(|(_, proxy)| selects_by_a_changed_label(proxy));
                wakeups.now(Task::Proxy, concerned.map(|(key, _)| key.clone()));
            }
            Change::Resync(namespace) if namespace.is_empty() => wake_all(wakeups),
            Change::Resync(namespace) | Change::SecretsIn(namespace) => {
                wakeups.now(Task::Proxy, crds.proxies.keys_in(namespace));
            }
            Change::RelayPorts => {
                wakeups.now(Task::Proxy, crds.proxies.keys_in("").filter(|proxy| crds.external(proxy).is_some()));
            }
            Change::Authority | Change::Replicas => wake_all(wakeups),
            _ => {}
        }
    }
}

/// Wakes every Proxy, also those of which only parts are left.
fn wake_all(wakeups: &mut Wakeups) {
    let (crds, cluster) = (wakeups.crds, wakeups.cluster);
    let workloads = cluster.deployments.iter().chain(cluster.daemon_sets.iter()).map(|(_, it)| &it.applied);
    let policies = cluster.budgets.iter().chain(cluster.network_policies.iter()).map(|(_, it)| &it.value);
    wakeups.now(Task::Proxy, crds.proxies.keys_in(""));
    wakeups.now(Task::Proxy, wakeups.allocations.all_ports().map(|(proxy, _)| proxy.clone()));
    wakeups.now(Task::Proxy, workloads.chain(policies).filter_map(|applied| applied.proxy.clone()));
}

/// Whether a node has joined or left the nodes of some pool.
fn changes_pools(cluster: &ClusterCache, node: &Update<NodeRecord>) -> bool {
    let is_in =
        |version: Option<&Entry<NodeRecord>>, pool: &Selector| version.is_some_and(|it| pool.matches(&it.labels));
    let selectors = cluster.pools.iter().map(|(_, pool)| Selector::try_from(pool.node_selector.clone()));
    node.changes(|node| &node.labels)
        && selectors.flatten().any(|pool| is_in(node.old, &pool) != is_in(node.new, &pool))
}
