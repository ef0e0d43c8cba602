//! The changes that wake the proxy controller.

use std::collections::BTreeMap;

use fairlead_runtime::Key;
use kube::core::{Selector, SelectorExt};

use super::ProxyController;
use crate::allocate::{Page, Space};
use crate::cache::ClusterCache;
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
            Change::Node(node) => match node.old.zip(node.new) {
                Some((old, new)) if old.labels == new.labels => {}
                Some((old, new)) if !changes_pools(cluster, &old.labels, &new.labels) => {
                    let selects_by_a_changed_label = |proxy: &Key| {
                        let selector = crds.proxy_settings(proxy).node_selector.unwrap_or_default();
                        selector.keys().any(|label| old.labels.get(label) != new.labels.get(label))
                    };
                    wakeups.now(Task::Proxy, crds.proxies.keys_in("").filter(selects_by_a_changed_label));
                }
                _ => wake_all(wakeups),
            },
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

/// Whether a node whose labels have changed from `old` to `new` has joined or left the nodes of some pool.
fn changes_pools(cluster: &ClusterCache, old: &BTreeMap<String, String>, new: &BTreeMap<String, String>) -> bool {
    let selectors = cluster.pools.iter().map(|(_, pool)| Selector::try_from(pool.node_selector.clone()));
    selectors.flatten().any(|selector| selector.matches(old) != selector.matches(new))
}
