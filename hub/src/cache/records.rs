//! What the hub keeps in memory of its own resources. One task feeds [`Records`]; the agents' streams read it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_api::labels::annotation;
use fairlead_api::{
    HubConfig, HubConfigSpec, Lifetimes, LoadBalancer, LoadBalancerStatus, NodeSet, NodeSetStatus, Proxy, Route,
    RouteStatus, Tenant, TenantPolicy, labels, names,
};
use fairlead_proto::{Digest, Reason};
use fairlead_runtime::{Key, Store, conditions};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use kube::api::ObjectMeta;

use super::{Exports, TlsRecord};

/// The stored state that both the planner and the agents' streams need.
#[derive(Default)]
pub struct Records {
    /// The HubConfig.
    pub configs: Store<HubConfig>,
    /// The Tenants.
    pub tenants: Store<Tenant>,
    /// The Proxies.
    pub proxies: Store<Proxy>,
    /// The namespaces of the management cluster.
    pub namespaces: Store<NamespaceRecord>,
    /// The hub's own Secrets, in its namespace and the tenants', each of which is listed on its own.
    pub secrets: Store<SecretRecord>,
    /// The LoadBalancers.
    pub balancers: Store<BalancerRecord>,
    /// The NodeSets.
    pub node_sets: Store<NodeSetRecord>,
    /// The Routes.
    pub routes: Store<RouteRecord>,
    /// The Secrets that agents sent. A namespace of them is listed together with that of `secrets`.
    pub tls: Store<TlsRecord>,
    /// The Exports.
    pub exports: Exports,
    /// The hub processes whose heartbeat has not stopped.
    pub replicas: BTreeSet<String>,
}

impl Records {
    /// The hub's settings, if the operator has written any.
    pub fn config(&self) -> Option<&HubConfigSpec> {
        self.configs.get(&Key::cluster(names::HUB_CONFIG)).map(|config| &config.spec)
    }

    /// How long tokens and certificates last.
    pub fn lifetimes(&self) -> Lifetimes {
        self.config().and_then(|config| config.lifetimes).unwrap_or_default()
    }

    /// The Tenant of this name.
    pub fn tenant(&self, name: &str) -> Option<&Tenant> {
        self.tenants.get(&Key::cluster(name)).map(|entry| &entry.value)
    }

    /// Whether this tenant's configuration is frozen.
    pub fn is_paused(&self, tenant: &str) -> bool {
        self.config().is_some_and(|config| config.paused)
            || self.tenant(tenant).is_some_and(|tenant| tenant.spec.paused)
    }

    /// One field of a tenant's policy: its own or else the default or, while it is paused, as it was.
    pub(crate) fn in_force<T: ?Sized>(&self, name: &str, field: fn(&TenantPolicy) -> Option<&T>) -> Option<&T> {
        let tenant = self.tenant(name)?;
        match tenant.status.as_ref().and_then(|status| status.applied.as_ref()).filter(|_| self.is_paused(name)) {
            Some(frozen) => field(&frozen.policy),
            None => field(&tenant.spec.policy).or_else(|| field(self.config()?.tenant.as_ref()?)),
        }
    }

    /// A tenant's namespace, if the hub has created it for that tenant and it is not being deleted.
    pub fn namespace_of(&self, tenant: &str) -> Option<Arc<str>> {
        let key = Key::cluster(self.tenant(tenant)?.wanted_namespace());
        let namespace = self.namespaces.get(&key)?;
        (namespace.tenant.as_deref() == Some(tenant) && !namespace.deleting).then_some(key.name)
    }

    /// The tenant that the hub created this namespace for. That Tenant may be gone.
    pub fn owner_of(&self, namespace: &str) -> Option<&Arc<str>> {
        self.namespaces.get(&Key::cluster(namespace))?.tenant.as_ref()
    }
}

/// A namespace.
#[derive(Clone, Debug, Default)]
pub struct NamespaceRecord {
    /// The tenant that the hub created it for, if it did.
    pub tenant: Option<Arc<str>>,
    /// Whether it is being deleted.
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
    /// Its data.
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
    /// The digest of its spec.
    pub digest: Digest,
    /// See [`labels::CLUSTER`].
    pub cluster: Box<str>,
    /// See [`labels::EPOCH`].
    pub epoch: i64,
    /// Its generation. A Secret has none.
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

/// A LoadBalancer.
#[derive(Clone, Debug)]
pub struct BalancerRecord {
    /// Its spec.
    pub spec: fairlead_proto::LoadBalancer,
    /// Its status, empty if it has none.
    pub status: LoadBalancerStatus,
    /// Who wrote it.
    pub provenance: Provenance,
    /// See [`labels::RECEIVED`].
    pub received: Timestamp,
    /// See [`labels::SHOWN_ADDRESSES`].
    pub shown_addresses: Vec<std::net::IpAddr>,
}

impl BalancerRecord {
    /// Whether the leader has yet to decide on its address: it is new, or back from a backup.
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

/// A NodeSet.
#[derive(Clone, Debug)]
pub struct NodeSetRecord {
    /// Its spec.
    pub spec: fairlead_proto::NodeSet,
    /// Its status, empty if it has none.
    pub status: NodeSetStatus,
    /// Who wrote it.
    pub provenance: Provenance,
    /// See [`labels::AGENT`].
    pub agent: Option<String>,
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

/// A Route.
#[derive(Clone, Debug)]
pub struct RouteRecord {
    /// Its spec.
    pub spec: Arc<fairlead_proto::Route>,
    /// Its status, empty if it has none.
    pub status: RouteStatus,
    /// Who wrote it.
    pub provenance: Provenance,
    /// See [`labels::RECEIVED`].
    pub received: Timestamp,
}

impl From<Route> for RouteRecord {
    fn from(Route { metadata, spec, status }: Route) -> Self {
        Self {
            provenance: Provenance::new(spec.0.digest(), &metadata),
            spec: Arc::new(trimmed(&spec.0)),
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
