//! What the parts of the hub tell each other.
//!
//! No part calls another to make it work. A cache, a stage or a controller announces a [`Change`], and each stage and
//! controller has a `wake` method that picks out the changes that concern it.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::{EnvoyReport, External, HubConfig, Proxy, Tenant, names};
use fairlead_pki::authority::History;
use fairlead_runtime::{Entry, Key, ObjectRef};
use ipnet::IpNet;

use crate::allocate::{Page, Slot, Space, addresses};
use crate::cache::certificates::CertificateRecord;
use crate::cache::dns_endpoints::DnsEndpointRecord;
use crate::cache::name_ledgers::{Name, NameLedger};
use crate::cache::network::{NodeRecord, PoolRecord};
use crate::cache::providers::EventRecord;
use crate::cache::services::ServiceRecord;
use crate::cache::slices::SliceRecord;
use crate::cache::workloads::{Applied, PodRecord, WorkloadRecord};
use crate::cache::{
    BalancerRecord, CrdCache, ExportRecord, NamespaceRecord, NodeSetRecord, PodSetRecord, RouteRecord, SecretRecord,
    TlsRecord,
};
use crate::settings::Settings;

/// Something that has happened. The state already shows it.
pub enum Change<'a> {
    // From the caches, one for each watched kind.
    Config(Update<'a, HubConfig>),
    Tenant(Update<'a, Tenant>),
    Proxy(Update<'a, Proxy>),
    Balancer(Update<'a, BalancerRecord>),
    NodeSet(Update<'a, NodeSetRecord>),
    PodSet(Update<'a, PodSetRecord>),
    Route(Update<'a, RouteRecord>),
    Export(Update<'a, ExportRecord>),
    Pool(Update<'a, PoolRecord>),
    Namespace(Update<'a, NamespaceRecord>),
    /// One of the hub's own Secrets has changed.
    Secret(Update<'a, SecretRecord>),
    /// A Secret that an agent sent, or that cert-manager has filled for a tenant, has changed.
    Tls(Update<'a, TlsRecord>),
    Service(Update<'a, ServiceRecord>),
    /// An Event about a Service has been written, or has expired.
    ServiceEvent(Update<'a, EventRecord>),
    Slice(Update<'a, SliceRecord>),
    Pod(Update<'a, PodRecord>),
    Node(Update<'a, NodeRecord>),
    /// A Proxy's Deployment or DaemonSet has changed.
    Workload(Update<'a, WorkloadRecord>),
    /// A Proxy's PodDisruptionBudget or NetworkPolicy has changed.
    ProxyPolicy(Update<'a, Applied>),
    /// The RoleBinding in a tenant's namespace has changed.
    Binding(Update<'a, Applied>),
    /// A Ledger of ports or addresses has changed.
    Claims(Claims),
    /// A Ledger of hostnames has changed.
    NameLedger(Update<'a, NameLedger>),
    DnsEndpoint(Update<'a, DnsEndpointRecord>),
    Certificate(Update<'a, CertificateRecord>),
    /// This object has become unreadable, or readable again.
    Unreadable(ObjectRef),
    /// A hub replica has started or stopped.
    Replicas,

    // Implied by other changes.
    /// Every object of this namespace, or of all namespaces if it is empty, may need something else now.
    Resync(Arc<str>),
    /// The hub's own Secrets in this namespace have changed or have been listed.
    SecretsIn(Arc<str>),
    /// The relay has other ports at the hub's address.
    RelayPorts,
    /// A Secret has changed that may be the certificate authority.
    Authority,
    /// Something has taken or left an address of this network, or some tenant may now have other nodes there.
    AddressUse(IpNet),
    /// This tenant namespace no longer exists, so what its objects hold can be released.
    NamespaceGone(Arc<str>),
    /// What an Envoy says about rejecting the resource group of this name has changed.
    Rejection(String),
    /// What an Envoy says about serving all load balancers of the tenant with this namespace has changed.
    Arrival(Arc<str>),

    // From admission.
    /// The policy in force in `namespace` has changed. The Tenants and Proxies are those of the old and the new policy.
    Policy {
        namespace: Arc<str>,
        tenants: Vec<Arc<str>>,
        proxies: Vec<Key>,
    },
    /// This load balancer has gone over its tenant's limits, or come back within them.
    BalancerQuota(Key),
    /// This Route has gone over its tenant's limit, or come back within it.
    RouteQuota(Key),
    /// The admitted nodes of this namespace have changed, or whether their health port answers.
    AdmittedNodes(Arc<str>),
    /// The oldest object that asks for this name has come, changed or gone.
    NameRequest(Name),

    // From serving.
    /// The pods behind this shared Proxy's bridge Service have changed.
    Bridge(Key),
    /// The way in which Envoy serves this load balancer has changed.
    BalancerServed(Key),
    /// The way in which Envoy serves this Route has changed.
    RouteServed(Key),
    /// The Proxies that serve the Routes of this namespace have changed.
    RouteProxies(Arc<str>),
    /// The number of nodes that a tenant's backends use has changed, and with `checks`, whether Envoy checks them.
    EndpointLimits {
        namespace: Arc<str>,
        checks: bool,
    },
    /// The users of the export `name` from the tenant with this `namespace` have changed.
    Importers {
        namespace: Arc<str>,
        name: Key,
    },
    /// This Proxy's Envoys have said something new, or this replica waits for them to serve other Routes.
    Envoys(Key),

    // From the controllers.
    /// A claim or a release is staged on this page of the ledger.
    PageStaged(Page),
    /// The page with a claim of this owner cannot be written.
    PageFailed(Space, Key),
    /// This load balancer has found no free listener port, or with `false`, has all its ports again.
    OutOfPorts(Key, bool),
    /// This front Service's slices are up to date, or cannot be written.
    SlicesSettled(Key),
    /// This Proxy's settings or health have changed in a way that its tenants and their load balancers show.
    ProxyState(Key),
    /// This Proxy has been reconciled.
    ProxyReconciled(Key),
    /// This name has been reconciled, so the status of those who ask for it may be another.
    NameReconciled(Name),
    /// This Tenant has been reconciled.
    TenantReconciled(Arc<str>),
}

/// An object has appeared, changed or gone.
pub struct Update<'a, T> {
    pub key: Key,
    pub old: Option<&'a Entry<T>>,
    pub new: Option<&'a Entry<T>>,
}

/// A page of the ledger has been stored or deleted.
pub struct Claims {
    pub page: Page,
    /// The slots that have changed, each with its former and its present owner.
    pub changed: Vec<(Slot, Key)>,
    /// Whether nothing was held in the page's space before.
    pub was_empty: bool,
    /// Whether every slot that has changed went from free to held.
    pub only_taken: bool,
}

impl<'a, T> Update<'a, T> {
    /// The old and the new version, as far as they exist.
    pub fn versions(&self) -> impl Iterator<Item = &'a Entry<T>> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }

    /// Whether `part` of the object has changed. It has if the object has appeared or gone.
    pub fn changes<P: PartialEq>(&self, part: impl Fn(&'a Entry<T>) -> P) -> bool {
        self.old.map(&part) != self.new.map(&part)
    }

    /// The `items` that only one of the two versions has.
    fn difference<I: IntoIterator<Item: Ord + Clone>>(&self, items: impl Fn(&'a T) -> I) -> Vec<I::Item> {
        let set = |version: Option<&'a Entry<T>>| version.into_iter().flat_map(|it| items(it)).collect::<BTreeSet<_>>();
        set(self.old).symmetric_difference(&set(self.new)).cloned().collect()
    }
}

impl Update<'_, BalancerRecord> {
    /// Whether the change matters to quotas and to Envoy. Most changes of the status do not.
    pub fn changes_serving(&self) -> bool {
        self.changes(|it| (it.provenance.digest, &it.provenance.cluster, it.received, it.status.source_ranges_at_front))
    }
}

impl Update<'_, ExportRecord> {
    /// The names whose offers may have changed. There are none if only the Export's status has.
    pub fn names(&self) -> BTreeSet<Key> {
        let is_new = self.changes(|it| (it.provenance.digest, &it.provenance.cluster, it.received));
        self.versions().filter(|_| is_new).flat_map(|export| export.names()).collect()
    }
}

impl Update<'_, DnsEndpointRecord> {
    /// The addresses that the hostname can no longer resolve to.
    pub fn freed_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let is_kept = |address: &IpAddr| self.new.is_some_and(|new| new.addresses().any(|kept| kept == *address));
        self.old.into_iter().flat_map(|old| old.addresses()).filter(move |address| !is_kept(address))
    }
}

impl<'a> Update<'a, Proxy> {
    /// The subjects on which some Envoy now tells some replica something else. `said` lists subjects with details.
    fn reported(&self, said: fn(&'a EnvoyReport) -> Vec<(&'a str, &'a str)>) -> BTreeSet<&'a str> {
        let statements = self.difference(|proxy| {
            let by_replica = proxy.status.iter().flat_map(|status| &status.envoys);
            let reports = by_replica.flat_map(|(replica, all)| all.iter().map(move |report| (replica, report)));
            reports
                .flat_map(move |(replica, report)| said(report).into_iter().map(move |it| (it, replica, &report.name)))
        });
        statements.into_iter().map(|((subject, _), ..)| subject).collect()
    }
}

impl Change<'_> {
    /// A [`Change::Resync`] of all namespaces.
    pub fn resync_all() -> Self {
        Self::Resync(Arc::default())
    }

    /// The changes that follow from this one, and that several parts of the hub would otherwise each work out.
    pub fn implied(&self, crds: &CrdCache, settings: &Settings) -> Vec<Change<'static>> {
        match self {
            Self::Config(config) if config.changes(|config| &config.spec) => vec![Change::resync_all()],
            Self::Policy { namespace, .. } => vec![Change::Resync(namespace.clone())],
            Self::Pool(pool) if pool.changes(|pool| (&pool.revision.uid, pool.generation)) => {
                address_use(pool.versions().flat_map(|pool| &pool.networks).copied())
                    .chain([Change::resync_all()])
                    .collect()
            }
            Self::Namespace(Update { key, old: Some(old), new: None }) if old.tenant.is_some() => {
                vec![Change::NamespaceGone(key.name.clone())]
            }
            Self::Secret(secret @ Update { key, .. }) => {
                let authority = Key::new(settings.namespace.as_str(), settings.authority_secret.as_str());
                if *key == authority || *key == History::key(&authority) {
                    return Vec::from_iter(secret.changes(|secret| &secret.data).then_some(Change::Authority));
                }
                // The hub's namespace may hold any Secrets of the operator's, which concern no tenant.
                let is_ours = key.namespace != authority.namespace || names::is_credentials(&key.name);
                Vec::from_iter(is_ours.then(|| Change::SecretsIn(key.namespace.clone())))
            }
            Self::Proxy(proxy) => {
                let arrived = proxy.reported(|report| report.arrived.iter().map(|tenant| (&**tenant, "")).collect());
                let rejected =
                    proxy.reported(|report| report.rejected.iter().map(|(at, why)| (&**at, &**why)).collect());
                let arrivals = arrived.into_iter().filter_map(|tenant| crds.namespace_of(tenant));
                let mut all: Vec<_> = arrivals.map(Change::Arrival).collect();
                all.extend(rejected.into_iter().map(|group| Change::Rejection(group.to_owned())));
                if proxy.changes(|proxy| &proxy.spec) {
                    all.extend(address_use(proxy.versions().flat_map(|it| &it.spec.external).flat_map(External::ips)));
                    all.push(Change::ProxyState(proxy.key.clone()));
                }
                all
            }
            Self::NodeSet(set) => {
                address_use(set.difference(NodeSetRecord::claims).into_iter().map(|it| it.0)).collect()
            }
            Self::Node(node) => address_use(node.difference(|node| node.networks.iter().copied())).collect(),
            Self::Pod(pod) => address_use(pod.versions().flat_map(|pod| &pod.addresses).copied()).collect(),
            Self::Service(service) => {
                address_use(service.versions().flat_map(|it| it.cluster_ips.iter().copied().chain(it.ingress_ips())))
                    .collect()
            }
            Self::Claims(claims) if claims.page.space == Space::Addresses => {
                address_use(claims.changed.iter().map(|(slot, _)| addresses::address(*slot))).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// A [`Change::AddressUse`] for each of some addresses or networks.
pub fn address_use(networks: impl IntoIterator<Item = impl Into<IpNet>>) -> impl Iterator<Item = Change<'static>> {
    networks.into_iter().map(|network| Change::AddressUse(network.into()))
}
