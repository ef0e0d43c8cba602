//! What the hub keeps in memory of each of its own resources.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::labels::annotation;
use fairlead_api::{LoadBalancer, LoadBalancerStatus, NodeSet, NodeSetStatus, Route, RouteStatus, labels, names};
use fairlead_proto::{Digest, Reason};
use fairlead_runtime::conditions;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ObjectMeta;
use prost::Message;

#[derive(Clone, Debug, Default)]
pub struct NamespaceRecord {
    /// The tenant that the hub created the namespace for, if it did.
    pub tenant: Option<Arc<str>>,
    /// Whether the namespace is being deleted.
    pub deleting: bool,
}

impl From<Namespace> for NamespaceRecord {
    fn from(namespace: Namespace) -> Self {
        let labels = namespace.metadata.labels.unwrap_or_default();
        let ours = labels.get(labels::MANAGED_BY).is_some_and(|manager| manager == names::HUB);
        Self {
            tenant: labels.get(labels::TENANT).filter(|_| ours).map(|tenant| tenant.as_str().into()),
            deleting: namespace.metadata.deletion_timestamp.is_some(),
        }
    }
}

/// A Secret. It has no `Debug`, to keep it out of logs.
#[derive(Clone, Default)]
pub struct SecretRecord {
    pub data: BTreeMap<String, Vec<u8>>,
}

impl SecretRecord {
    /// The value of `key`, if it is text.
    pub fn text(&self, key: &str) -> Option<&str> {
        std::str::from_utf8(self.data.get(key)?).ok()
    }
}

impl From<Secret> for SecretRecord {
    fn from(secret: Secret) -> Self {
        Self { data: secret.data.into_iter().flatten().map(|(key, value)| (key, value.0)).collect() }
    }
}

/// Who sent an object, and which version of it.
#[derive(Clone, Debug)]
pub struct Provenance {
    /// The digest of the object's spec.
    pub digest: Digest,
    /// The UID of the cluster that sent the object, from [`labels::CLUSTER`].
    pub cluster: Box<str>,
    /// The epoch of the connection that wrote the object, from [`labels::EPOCH`].
    pub epoch: i64,
    /// The object's generation. A Secret has none.
    pub generation: Option<i64>,
}

impl Provenance {
    pub(crate) fn new(digest: Digest, meta: &ObjectMeta) -> Self {
        Self {
            digest,
            cluster: annotation(meta, labels::CLUSTER).unwrap_or_default().into(),
            epoch: annotation(meta, labels::EPOCH).and_then(|epoch| epoch.parse().ok()).unwrap_or_default(),
            generation: meta.generation,
        }
    }
}

#[derive(Clone, Debug)]
pub struct BalancerRecord {
    pub spec: fairlead_proto::LoadBalancer,
    /// The LoadBalancer's status, empty if it has none.
    pub status: LoadBalancerStatus,
    /// Who sent the LoadBalancer.
    pub provenance: Provenance,
    /// When the hub first received the LoadBalancer, from [`labels::RECEIVED`].
    pub received: Timestamp,
    /// The addresses that the origin showed when the spec was written, from [`labels::SHOWN_ADDRESSES`].
    pub shown_addresses: Vec<IpAddr>,
}

impl BalancerRecord {
    /// The addresses that the load balancer's origin shows, for as long as the leader may give them back to it.
    pub fn reclaiming(&self) -> impl Iterator<Item = &IpAddr> {
        self.shown_addresses.iter().filter(|_| self.is_undecided())
    }

    /// Whether the leader has yet to decide on the load balancer's address: it is new, or back from a backup.
    pub fn is_undecided(&self) -> bool {
        conditions::find(&self.status.conditions, names::READY).is_none_or(|ready| ready.reason == Reason::Restoring)
    }
}

impl From<LoadBalancer> for BalancerRecord {
    fn from(LoadBalancer { metadata, spec, status }: LoadBalancer) -> Self {
        let shown = annotation(&metadata, labels::SHOWN_ADDRESSES).unwrap_or_default().split(',');
        Self {
            provenance: Provenance::new(spec.0.digest(), &metadata),
            spec: trimmed(&spec.0),
            status: trimmed(&status.unwrap_or_default()),
            shown_addresses: shown.filter_map(|address| address.parse().ok()).collect(),
            received: received(&metadata),
        }
    }
}

#[derive(Clone, Debug)]
pub struct NodeSetRecord {
    pub spec: fairlead_proto::NodeSet,
    /// The NodeSet's status, empty if it has none.
    pub status: NodeSetStatus,
    /// Who sent the NodeSet.
    pub provenance: Provenance,
    /// A hash of the identity of the agent that sent the NodeSet, from [`labels::AGENT`].
    pub agent: Option<String>,
}

impl NodeSetRecord {
    /// Each address of the NodeSet's nodes, with the time since which the tenant has claimed it.
    pub fn claims(&self) -> impl Iterator<Item = (IpAddr, u64)> {
        let addresses = self.spec.nodes.iter().flat_map(|node| &node.addresses);
        addresses.filter_map(|address| Some((address.ip.parse().ok()?, address.since)))
    }
}

impl From<NodeSet> for NodeSetRecord {
    fn from(NodeSet { metadata, spec, status }: NodeSet) -> Self {
        Self {
            provenance: Provenance::new(spec.0.digest(), &metadata),
            spec: trimmed(&spec.0),
            status: status.unwrap_or_default(),
            agent: annotation(&metadata, labels::AGENT).map(str::to_owned),
        }
    }
}

#[derive(Clone, Debug)]
pub struct RouteRecord {
    /// The spec as protobuf, which takes far less room. It is seldom read once the Route is rendered.
    encoded: Box<[u8]>,
    /// How much of its tenant's quota the spec takes.
    pub footprint: usize,
    /// The Route's status, empty if it has none.
    pub status: RouteStatus,
    /// Who sent the Route.
    pub provenance: Provenance,
    /// When the hub first received the Route, from [`labels::RECEIVED`].
    pub received: Timestamp,
}

impl RouteRecord {
    /// Decodes the spec.
    pub fn spec(&self) -> fairlead_proto::Route {
        fairlead_proto::Route::decode(&*self.encoded).expect("this process has encoded it")
    }
}

impl From<Route> for RouteRecord {
    fn from(Route { metadata, spec, status }: Route) -> Self {
        Self {
            provenance: Provenance::new(spec.0.digest(), &metadata),
            encoded: spec.0.encode_to_vec().into(),
            footprint: spec.0.footprint(),
            status: trimmed(&status.unwrap_or_default()),
            received: received(&metadata),
        }
    }
}

/// A copy without spare capacity. Decoding leaves each list room for at least four items, and most have one.
pub(crate) fn trimmed<T: Clone>(decoded: &T) -> T {
    decoded.clone()
}

pub(crate) fn received(meta: &ObjectMeta) -> Timestamp {
    let stated = annotation(meta, labels::RECEIVED).and_then(|time| time.parse().ok());
    stated.or(meta.creation_timestamp.as_ref().map(|time| time.0)).unwrap_or_default()
}
