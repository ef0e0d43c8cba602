//! The objects that make up an Envoy fleet.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use fairlead_api::{Workload, labels};
use fairlead_proto::Reason;
use fairlead_runtime::Key;
use fairlead_runtime::conditions::Verdict;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use kube::core::{Selector, SelectorExt};

use crate::world::World;

const NODES_NAMED: usize = 5;

/// An object that the hub applies whole, and compares by a hash.
#[derive(Debug, Default)]
pub struct Applied {
    /// The Proxy that it is part of, if it is.
    pub proxy: Option<Key>,
    /// See [`labels::HASH`].
    pub hash: String,
}

impl Applied {
    /// Reads the marks on an object.
    pub fn of(meta: &ObjectMeta) -> Self {
        Self {
            proxy: labels::get(&meta.labels, labels::PROXY).map(|proxy| Key::of(meta).sibling(proxy)),
            hash: labels::get(&meta.annotations, labels::HASH).unwrap_or_default().to_owned(),
        }
    }
}

/// A Deployment or DaemonSet of Envoys.
#[derive(Debug, Default)]
pub struct WorkloadRecord {
    /// What was applied.
    pub applied: Applied,
    /// See [`labels::TEMPLATE_HASH`].
    pub template_hash: String,
    /// See [`labels::OWN_HASH`].
    pub own_hash: String,
    /// See [`labels::POOLS`].
    pub pools: String,
    /// See [`labels::ROLLING`].
    pub rolling: bool,
    /// When it was created.
    pub created: Timestamp,
    /// How many pods it should have.
    pub wanted: u32,
    /// How many are ready.
    pub ready: u32,
    /// Whether all its pods are of its template and available.
    pub complete: bool,
}

impl WorkloadRecord {
    fn new(
        meta: &ObjectMeta,
        observed: Option<i64>,
        [wanted, ready, available, updated, all]: [Option<i32>; 5],
    ) -> Self {
        let text = |key| labels::get(&meta.annotations, key).unwrap_or_default().to_owned();
        let count = |count: Option<i32>| count.unwrap_or_default().unsigned_abs();
        let settled = [available, updated, all].into_iter().all(|pods| count(pods) == count(wanted));
        Self {
            applied: Applied::of(meta),
            template_hash: text(labels::TEMPLATE_HASH),
            own_hash: text(labels::OWN_HASH),
            pools: text(labels::POOLS),
            rolling: labels::get(&meta.annotations, labels::ROLLING).is_some(),
            created: meta.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            wanted: count(wanted),
            ready: count(ready),
            complete: observed >= meta.generation && settled,
        }
    }
}

impl From<Deployment> for WorkloadRecord {
    fn from(deployment: Deployment) -> Self {
        let (wanted, pods) = (deployment.spec.and_then(|spec| spec.replicas), deployment.status.unwrap_or_default());
        let counts = [wanted, pods.ready_replicas, pods.available_replicas, pods.updated_replicas, pods.replicas];
        Self::new(&deployment.metadata, pods.observed_generation, counts)
    }
}

impl From<DaemonSet> for WorkloadRecord {
    fn from(set: DaemonSet) -> Self {
        let pods = set.status.unwrap_or_default();
        let [wanted, ready, all] =
            [pods.desired_number_scheduled, pods.number_ready, pods.current_number_scheduled].map(Some);
        let counts = [wanted, ready, pods.number_available, pods.updated_number_scheduled, all];
        Self::new(&set.metadata, pods.observed_generation, counts)
    }
}

/// An Envoy pod.
#[derive(Debug, Default)]
pub struct PodRecord {
    /// Its Proxy.
    pub proxy: Option<Key>,
    /// The node that it is scheduled on.
    pub node: Option<String>,
    /// Its addresses.
    pub addresses: Vec<IpAddr>,
    /// Whether it is ready and not being deleted.
    pub ready: bool,
    /// Since when its Envoy has served while only the readiness gate keeps it from being ready.
    pub awaits_gate_since: Option<Timestamp>,
    /// Whether the hub has opened that gate.
    pub listed: bool,
    /// Whether it is being deleted.
    pub deleting: bool,
    /// Why it does not run, if Kubernetes says.
    pub trouble: Option<String>,
}

impl From<Pod> for PodRecord {
    fn from(pod: Pod) -> Self {
        let (status, deleting) = (pod.status.unwrap_or_default(), pod.metadata.deletion_timestamp.is_some());
        let condition = |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        let holding = |kind: &str| condition(kind).filter(|condition| condition.status == "True");
        let gated = condition("Ready").is_some_and(|ready| ready.reason.as_deref() == Some("ReadinessGatesNotReady"));
        let serving_since = holding("ContainersReady").and_then(|ready| Some(ready.last_transition_time.as_ref()?.0));
        let unscheduled = condition("PodScheduled").and_then(|scheduled| scheduled.message.clone());
        let waiting =
            status.container_statuses.iter().flatten().find_map(|c| c.state.as_ref()?.waiting.as_ref()?.reason.clone());
        Self {
            proxy: Applied::of(&pod.metadata).proxy,
            node: pod.spec.and_then(|spec| spec.node_name),
            addresses: status.pod_ips.iter().flatten().filter_map(|address| address.ip.parse().ok()).collect(),
            ready: holding("Ready").is_some() && !deleting,
            awaits_gate_since: serving_since.filter(|_| gated && !deleting),
            listed: holding(labels::LISTED).is_some(),
            deleting,
            trouble: unscheduled.or(waiting.filter(|reason| reason != "ContainerCreating")),
        }
    }
}

impl World {
    /// The nodes that drop a Proxy's traffic because they run none of its Envoys, each with a pool that is routed to
    /// it. There are none during a rollout, when a missing pod is on its way.
    pub fn nodes_without_envoy(&self, proxy: &Key, of_namespace: Option<&str>) -> BTreeMap<&str, &str> {
        let workloads = [Workload::Deployment, Workload::DaemonSet].map(|kind| self.workload(proxy, kind));
        if workloads.iter().all(Option::is_none) || workloads.iter().flatten().any(|workload| !workload.complete) {
            return BTreeMap::new();
        }
        let staying = self.pods(proxy).filter(|(_, pod)| !pod.deleting);
        let covered: BTreeSet<_> = staying.filter_map(|(_, pod)| pod.node.as_deref()).collect();
        let groups = self.front_counts.get(proxy).into_iter().flat_map(BTreeMap::keys);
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

    /// The same as a verdict that names the nodes and the remedy. With a namespace, only that tenant's pools count.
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
