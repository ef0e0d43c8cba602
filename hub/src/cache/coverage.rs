//! Finds the nodes that receive a pool's traffic and run no Envoy.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::Workload;
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use kube::core::{Selector, SelectorExt};

use super::ClusterCache;

/// How many nodes a message names.
const NODES_NAMED: usize = 5;

impl ClusterCache {
    /// The nodes that drop a Proxy's traffic because they run none of its Envoys, each with a pool that is routed to
    /// it. There are none during a rollout, when a missing pod is on its way.
    pub fn nodes_without_envoy(&self, proxy: &Key, of_namespace: Option<&str>) -> BTreeMap<&str, &str> {
        let workloads = [Workload::Deployment, Workload::DaemonSet].map(|kind| self.workload(proxy, kind));
        if workloads.iter().all(Option::is_none) || workloads.iter().flatten().any(|workload| !workload.complete) {
            return BTreeMap::new();
        }
        let staying = self.pods(proxy).filter(|(_, pod)| !pod.deleting);
        let covered: BTreeSet<_> = staying.filter_map(|(_, pod)| pod.node.as_deref()).collect();
        let groups = self.services.index.front_groups.get(proxy).into_iter().flat_map(BTreeMap::keys);
        let local = groups.filter(|group| group.local && of_namespace.is_none_or(|it| *it == *group.namespace));
        let mut uncovered = BTreeMap::new();
        for pool in local.filter_map(|group| group.pool.as_deref()).collect::<BTreeSet<_>>() {
            let routed = self.pools.get(&Key::cluster(pool)).map(|pool| Selector::try_from(pool.node_selector.clone()));
            let Some(Ok(routed)) = routed else { continue };
            let bare =
                self.nodes.iter().filter(|(key, node)| routed.matches(&node.labels) && !covered.contains(&*key.name));
            uncovered.extend(bare.map(|(key, _)| (&*key.name, pool)));
        }
        uncovered
    }

    /// Names the nodes without an Envoy, and the remedy. With a namespace, only that tenant's pools count.
    pub fn coverage_gap(&self, proxy: &Key, of_namespace: Option<&str>) -> Option<Verdict> {
        let uncovered = self.nodes_without_envoy(proxy, of_namespace);
        let pool = uncovered.values().next()?;
        let nodes: Vec<_> = uncovered.iter().filter(|(_, other)| *other == pool).map(|(node, _)| *node).collect();
        let more =
            nodes.len().checked_sub(NODES_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
        let named = nodes[..nodes.len().min(NODES_NAMED)].join(", ") + &more.unwrap_or_default();
        let cause = match nodes.len() {
            1 => format!("Node {named} receives traffic for the pool {pool}, but runs no Envoy"),
            _ => format!("Nodes {named} receive traffic for the pool {pool}, but run no Envoy"),
        };
        let remedy = match self.workload(proxy, Workload::Deployment) {
            None => "Widen the Proxy's nodeSelector or tolerations",
            Some(_) => "Have the Proxy use a DaemonSet",
        };
        let message = format!(
            "{cause}, so connections that arrive there fail. {remedy}, narrow the pool's nodeSelector, or set \
             preserveClientAddress to false."
        );
        Some(Verdict::no(Reason::NodeWithoutEnvoy, message))
    }
}
