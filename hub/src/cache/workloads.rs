//! The objects that make up an Envoy fleet.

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

impl<K: Resource> From<K> for Applied {
    fn from(object: K) -> Self {
        Self::of(object.meta())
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

/// The indexes of the Envoy pods.
#[derive(Debug, Default)]
pub struct PodIndex {
    /// The pods of each Proxy.
    pub by_proxy: Index<Key, Key>,
    /// The pods that have each address.
    pub by_address: Index<IpAddr, Key>,
}

impl Indexes<PodRecord> for PodIndex {
    fn update(&mut self, key: &Key, pod: &PodRecord, present: bool) {
        let Some(proxy) = &pod.proxy else { return };
        self.by_proxy.set(proxy, key, present);
        pod.addresses.iter().for_each(|address| self.by_address.set(address, key, present));
    }
}

/// The key of a Proxy's workload, credentials and bridge Service.
pub fn workload_key(proxy: &Key) -> Key {
    proxy.sibling(names::workload(&proxy.name))
}
