//! The one table of the kinds that the hub watches.

use std::sync::Arc;

use fairlead_api::{
    AddressPool, Export, HubConfig, Ledger, LoadBalancer, NodeSet, PodSet, Proxy, Route, Tenant, labels, names,
};
use fairlead_runtime::{Event, Scope};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{self as core, Namespace, Node, Pod, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::Resource;
use serde::de::DeserializeOwned;

use super::ingest::{AnySecret, apply};
use super::{Ingest, Observation};
use crate::cache::certificates::Certificate;
use crate::cache::dns_endpoints::DnsEndpoint;
use crate::cache::{ClusterCache, CrdCache};
use crate::changes::Change;

/// How the hub watches one kind, of whose objects it keeps a `T`.
pub struct WatchedKind<T> {
    /// The objects that are watched.
    pub scope: Scope,
    /// Whether the hub must know every object of the kind before it acts.
    pub is_essential: bool,
    ingest: fn(&mut Ingest, Event<T>),
    is_listed: fn(&CrdCache, &ClusterCache) -> bool,
}

impl<T: Send + 'static> WatchedKind<T> {
    /// Prepares an event of the watch for the control loop.
    pub fn observation(&self, event: Event<T>) -> Observation {
        let ingest = self.ingest;
        Box::new(move |state| ingest(state, event))
    }
}

/// Something that is done for each watched kind.
pub trait Visitor {
    /// Visits the kind `K`.
    fn visit<K, T>(&mut self, kind: WatchedKind<T>)
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Into<T> + Send + 'static,
        T: Send + 'static;
}

/// Shows `visitor` every kind that is watched from the start. Tenants' [Secrets](secrets) are watched later.
pub fn for_each(hub_namespace: &str, visitor: &mut impl Visitor) {
    macro_rules! watch {
        ($kind:ty, $scope:expr, $group:ident.$cache:ident, $change:path) => {
            visitor.visit::<$kind, _>(WatchedKind {
                scope: $scope.clone(),
                is_essential: true,
                ingest: |ingest, event| apply!(ingest, event, $kind, $group.$cache, $change),
                is_listed: |crds, cluster| Caches { crds, cluster }.$group.$cache.is_listed(""),
            })
        };
    }
    let all = Scope::default();
    let ours = Scope { labels: Some(format!("{}={}", labels::MANAGED_BY, names::HUB)), ..Scope::default() };
    watch!(HubConfig, all, crds.configs, Change::Config);
    watch!(Tenant, all, crds.tenants, Change::Tenant);
    watch!(Proxy, all, crds.proxies, Change::Proxy);
    watch!(LoadBalancer, all, crds.balancers, Change::Balancer);
    watch!(NodeSet, all, crds.node_sets, Change::NodeSet);
    watch!(PodSet, all, crds.pod_sets, Change::PodSet);
    watch!(Route, all, crds.routes, Change::Route);
    watch!(Export, all, crds.exports, Change::Export);
    watch!(Namespace, all, crds.namespaces, Change::Namespace);
    watch!(AddressPool, all, cluster.pools, Change::Pool);
    watch!(Node, all, cluster.nodes, Change::Node);
    watch!(EndpointSlice, ours, cluster.slices, Change::Slice);
    watch!(Pod, ours, cluster.pods, Change::Pod);
    watch!(Deployment, ours, cluster.deployments, Change::Workload);
    watch!(DaemonSet, ours, cluster.daemon_sets, Change::Workload);
    watch!(PodDisruptionBudget, ours, cluster.budgets, Change::ProxyPolicy);
    watch!(NetworkPolicy, ours, cluster.network_policies, Change::ProxyPolicy);
    watch!(RoleBinding, ours, cluster.bindings, Change::Binding);
    visitor.visit::<Service, _>(WatchedKind {
        scope: all.clone(),
        is_essential: true,
        ingest: |ingest, event| ingest.service(event),
        is_listed: |_, cluster| cluster.services.is_listed(""),
    });
    visitor.visit::<Ledger, _>(WatchedKind {
        scope: all,
        is_essential: true,
        ingest: |ingest, event| ingest.ledger(event),
        is_listed: |_, cluster| cluster.pages.is_listed(""),
    });
    macro_rules! watch_optional {
        ($kind:ty, $cache:ident, $change:path) => {
            visitor.visit::<$kind, _>(WatchedKind {
                scope: Scope { optional: true, ..ours.clone() },
                is_essential: true,
                ingest: |ingest, event| {
                    let was_installed = ingest.cluster.$cache.is_installed();
                    apply!(ingest, event, $kind, cluster.$cache, $change);
                    if ingest.cluster.$cache.is_installed() != was_installed {
                        ingest.resync_named_tenants();
                    }
                },
                is_listed: |_, cluster| cluster.$cache.is_listed(""),
            })
        };
    }
    watch_optional!(DnsEndpoint, dns_endpoints, Change::DnsEndpoint);
    watch_optional!(Certificate, certificates, Change::Certificate);
    // Events only explain, and the API server keeps no cache of them that would make catching up cheap.
    visitor.visit::<core::Event, _>(WatchedKind {
        scope: Scope { fields: Some("involvedObject.kind=Service".to_owned()), ..Scope::default() },
        is_essential: false,
        ingest: |ingest, event| apply!(ingest, event, core::Event, cluster.events, Change::ServiceEvent),
        is_listed: |_, cluster| cluster.events.is_listed(""),
    });
    visitor.visit::<Secret, _>(secrets(hub_namespace.into()));
}

/// The Secrets of one namespace. The hub may read Secrets only in its own namespace and its tenants'.
pub fn secrets(namespace: Arc<str>) -> WatchedKind<AnySecret> {
    let scope = Scope { namespace, fields: Some("type!=helm.sh/release.v1".to_owned()), ..Scope::default() };
    WatchedKind { scope, is_essential: true, ingest: |ingest, event| ingest.secret(event), is_listed: |_, _| true }
}

/// Both groups of caches, under the names that the table uses for them.
struct Caches<'a> {
    crds: &'a CrdCache,
    cluster: &'a ClusterCache,
}

/// Whether every essential watch has delivered a complete listing. Until then nothing is admitted, served or written.
pub fn are_listed(crds: &CrdCache, cluster: &ClusterCache, hub_namespace: &str) -> bool {
    struct Check<'a>(Caches<'a>, bool);
    impl Visitor for Check<'_> {
        fn visit<K, T>(&mut self, kind: WatchedKind<T>) {
            self.1 &= !kind.is_essential || (kind.is_listed)(self.0.crds, self.0.cluster);
        }
    }
    // Without the defaults of an unreadable HubConfig, every tenant that relies on them would be changed.
    let has_config = crds.configs.unreadable_keys().all(|key| crds.configs.get(key).is_some());
    let mut check = Check(Caches { crds, cluster }, has_config && crds.secrets.is_listed(hub_namespace));
    for_each(hub_namespace, &mut check);
    check.1
}
