//! Finds the nodes that receive a pool's traffic and lack an Envoy or a forwarder.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::Workload;
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use kube::core::{Selector, SelectorExt};

use super::ClusterCache;

/// How many nodes a message names.
const NODES_NAMED: usize = 5;

/// Which of the nodes with a Proxy's Envoys have a ready forwarder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Forwarders {
    Everywhere,
    InPart,
    Nowhere,
}

impl ClusterCache {
    /// The nodes with a ready Envoy of a Proxy, and whether each has a ready forwarder in the namespace `home`.
    fn envoy_nodes(&self, proxy: &Key, home: Option<&str>) -> BTreeMap<&str, bool> {
        let nodes = self.pods(proxy).filter(|(_, pod)| pod.ready).filter_map(|(_, pod)| pod.node.as_ref());
        nodes.map(|node| (&**node, self.has_forwarder(node, home))).collect()
    }

    fn has_forwarder(&self, node: &String, home: Option<&str>) -> bool {
        self.pods.index.forwarders.get(node).any(|pod| Some(&*pod.namespace) == home)
    }

    /// Where the forwarders of the namespace `home` can carry a Proxy's traffic. Until it has Envoys, any will do.
    pub fn forwarders(&self, proxy: &Key, home: Option<&str>) -> Forwarders {
        let nodes = self.envoy_nodes(proxy, home);
        let runs = || self.pods.index.forwarders.keys().any(|node| self.has_forwarder(node, home));
        match nodes.values().filter(|has| **has).count() {
            0 if !nodes.is_empty() || !runs() => Forwarders::Nowhere,
            covered if covered == nodes.len() => Forwarders::Everywhere,
            _ => Forwarders::InPart,
        }
    }

    /// Whether some front Service of a Proxy has only the forwarder to carry it.
    pub fn needs_forwarder(&self, proxy: &Key) -> bool {
        self.services.index.groups_of(proxy).any(|it| it.needs_forwarder)
    }

    /// Says which nodes have an Envoy of a Proxy and no forwarder, if any do.
    pub fn lack_of_forwarders(&self, proxy: &Key, home: Option<&str>) -> Option<String> {
        let nodes = Vec::from_iter(self.envoy_nodes(proxy, home).into_iter().filter(|it| !it.1).map(|it| it.0));
        match nodes.len() {
            0 => None,
            1 => Some(format!("Node {} runs an Envoy, but no ready forwarder", named(&nodes))),
            _ => Some(format!("Nodes {} run Envoys, but no ready forwarder", named(&nodes))),
        }
    }

    /// Names the nodes at which a Proxy's forwarded front Services fail, and the remedy.
    pub fn forwarder_gap(&self, proxy: &Key, home: Option<&str>) -> Option<Verdict> {
        let cause = self.needs_forwarder(proxy).then(|| self.lack_of_forwarders(proxy, home)).flatten()?;
        let message = format!(
            "{cause}, so connections that arrive there fail. Look at the pods of the DaemonSet fairlead-forwarder, or \
             set the Proxy's poolForwarding to KubeProxy."
        );
        Some(Verdict::no(Reason::NodeWithoutForwarder, message))
    }

    /// The nodes that drop a Proxy's traffic because they run none of its Envoys, each with a pool that is routed to
    /// it. There are none during a rollout, when a missing pod is on its way.
    pub fn nodes_without_envoy(&self, proxy: &Key, of_namespace: Option<&str>) -> BTreeMap<&str, &str> {
        let workloads = [Workload::Deployment, Workload::DaemonSet].map(|kind| self.workload(proxy, kind));
        if workloads.iter().all(Option::is_none) || workloads.iter().flatten().any(|workload| !workload.complete) {
            return BTreeMap::new();
        }
        let staying = self.pods(proxy).filter(|(_, pod)| !pod.deleting);
        let covered: BTreeSet<_> = staying.filter_map(|(_, pod)| pod.node.as_deref()).collect();
        let groups = self.services.index.groups_of(proxy);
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
        let named = named(&nodes);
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

fn named(nodes: &[&str]) -> String {
    let more = nodes.len().checked_sub(NODES_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    nodes[..nodes.len().min(NODES_NAMED)].join(", ") + &more.unwrap_or_default()
}
