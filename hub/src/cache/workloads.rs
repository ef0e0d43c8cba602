//! The objects that run a Proxy's Envoys.

use std::net::IpAddr;

use fairlead_api::{labels, names};
use fairlead_runtime::Key;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::ObjectMeta;

use super::indexed::Indexes;
use crate::index::Index;

/// An object that the hub applies whole, and compares by a hash.
#[derive(Debug, Default)]
pub struct Applied {
    /// The Proxy that the object is part of, if it is.
    pub proxy: Option<Key>,
    /// A hash of all that was applied, from [`labels::HASH`].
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

impl<K: Resource> From<K> for Applied {
    fn from(object: K) -> Self {
        Self::of(object.meta())
    }
}

/// A Deployment or DaemonSet of Envoys.
#[derive(Debug, Default)]
pub struct WorkloadRecord {
    pub applied: Applied,
    /// A hash of the pod template, from [`labels::TEMPLATE_HASH`].
    pub template_hash: String,
    /// A hash of the inputs that concern this Proxy alone, from [`labels::OWN_HASH`].
    pub own_hash: String,
    /// The AddressPools on whose nodes the workload runs, from [`labels::POOLS`].
    pub pools: String,
    /// Whether the Proxy is taking its turn in a rollout of all Proxies, from [`labels::ROLLING`].
    pub rolling: bool,
    pub created: Timestamp,
    /// How many pods the workload should have.
    pub wanted: u32,
    /// How many pods are ready.
    pub ready: u32,
    /// Whether all of the workload's pods are of its template and available.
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

#[derive(Debug, Default)]
pub struct PodRecord {
    pub proxy: Option<Key>,
    /// Whether the pod has the forwarder's name. Only those in the forwarder's namespace count.
    pub is_forwarder: bool,
    /// The node that the pod is scheduled on.
    pub node: Option<String>,
    pub addresses: Vec<IpAddr>,
    /// Whether the pod is ready and not being deleted.
    pub ready: bool,
    /// Since when the Envoy has served while only the readiness gate keeps its pod from being ready.
    pub awaits_listing_since: Option<Timestamp>,
    /// Whether the hub has set the condition of the pod's readiness gate.
    pub listed: bool,
    pub deleting: bool,
    /// Why the pod does not run, if Kubernetes says.
    pub trouble: Option<String>,
}

impl From<Pod> for PodRecord {
    fn from(pod: Pod) -> Self {
        let (status, deleting) = (pod.status.unwrap_or_default(), pod.metadata.deletion_timestamp.is_some());
        let condition = |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
        let holding = |kind: &str| condition(kind).filter(|condition| condition.status == "True");
        let awaits_readiness_gate =
            condition("Ready").is_some_and(|ready| ready.reason.as_deref() == Some("ReadinessGatesNotReady"));
        let serving_since = holding("ContainersReady").and_then(|ready| Some(ready.last_transition_time.as_ref()?.0));
        let unscheduled = condition("PodScheduled").and_then(|scheduled| scheduled.message.clone());
        let waiting =
            status.container_statuses.iter().flatten().find_map(|c| c.state.as_ref()?.waiting.as_ref()?.reason.clone());
        Self {
            proxy: Applied::of(&pod.metadata).proxy,
            is_forwarder: labels::get(&pod.metadata.labels, labels::NAME) == Some(names::FORWARDER),
            node: pod.spec.and_then(|spec| spec.node_name),
            addresses: status.pod_ips.iter().flatten().filter_map(|address| address.ip.parse().ok()).collect(),
            ready: holding("Ready").is_some() && !deleting,
            awaits_listing_since: serving_since.filter(|_| awaits_readiness_gate && !deleting),
            listed: holding(labels::LISTED).is_some(),
            deleting,
            trouble: unscheduled.or(waiting.filter(|reason| reason != "ContainerCreating")),
        }
    }
}

#[derive(Debug, Default)]
pub struct PodIndex {
    /// The pods of each Proxy.
    pub by_proxy: Index<Key, Key>,
    /// The pods that have each address.
    pub by_address: Index<IpAddr, Key>,
    /// The ready forwarders of each node.
    pub forwarders: Index<String, Key>,
}

impl Indexes<PodRecord> for PodIndex {
    fn update(&mut self, key: &Key, pod: &PodRecord, present: bool) {
        if let Some(node) = pod.node.as_ref().filter(|_| pod.is_forwarder && pod.ready) {
            self.forwarders.set(node, key, present);
        }
        let Some(proxy) = &pod.proxy else { return };
        self.by_proxy.set(proxy, key, present);
        pod.addresses.iter().for_each(|address| self.by_address.set(address, key, present));
    }
}

/// The key of a Proxy's workload, credentials and bridge Service.
pub fn workload_key(proxy: &Key) -> Key {
    proxy.sibling(names::workload(&proxy.name))
}
