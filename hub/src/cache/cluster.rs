//! The caches that only the control loop reads.

use std::collections::BTreeMap;

use fairlead_api::Workload;
use fairlead_runtime::{Entry, Key, ObjectRef, Revision};

use super::certificates::{CertificateIndex, CertificateRecord};
use super::dns_endpoints::{DnsEndpointIndex, DnsEndpointRecord};
use super::indexed::Cache;
use super::name_ledgers::{NameLedger, NameLedgerIndex};
use super::network::{NodeIndex, NodeRecord, PoolRecord};
use super::providers::{EventIndex, EventRecord};
use super::services::{Front, ServiceIndex, ServiceRecord};
use super::slices::{SliceIndex, SliceRecord};
use super::workloads::{Applied, PodIndex, PodRecord, WorkloadRecord, workload_key};
use crate::allocate::Page;

/// The caches of the management cluster's Services, workloads and nodes, and of where its addresses come from.
#[derive(Debug, Default)]
pub struct ClusterCache {
    pub services: Cache<ServiceRecord, ServiceIndex>,
    /// The Events about Services.
    pub events: Cache<EventRecord, EventIndex>,
    /// The EndpointSlices of the hub's Services.
    pub slices: Cache<SliceRecord, SliceIndex>,
    /// The Envoy pods.
    pub pods: Cache<PodRecord, PodIndex>,
    pub deployments: Cache<WorkloadRecord>,
    pub daemon_sets: Cache<WorkloadRecord>,
    /// The PodDisruptionBudgets of Envoys.
    pub budgets: Cache<Applied>,
    pub network_policies: Cache<Applied>,
    /// The RoleBindings that give the hub its rights in tenants' namespaces.
    pub bindings: Cache<Applied>,
    /// The management nodes.
    pub nodes: Cache<NodeRecord, NodeIndex>,
    pub pools: Cache<PoolRecord>,
    /// The page that each Ledger stores, unless the hub did not write that Ledger. The allocators have its claims.
    pub pages: Cache<Option<Page>>,
    /// The Ledgers that hold hostnames.
    pub name_ledgers: Cache<NameLedger, NameLedgerIndex>,
    /// The hub's DNSEndpoints.
    pub dns_endpoints: Cache<DnsEndpointRecord, DnsEndpointIndex>,
    /// The hub's Certificates.
    pub certificates: Cache<CertificateRecord, CertificateIndex>,
    /// The objects of any kind whose present version cannot be read, with that version and the cause.
    pub unreadable: BTreeMap<ObjectRef, (Revision, String)>,
}

impl ClusterCache {
    pub fn front(&self, key: &Key) -> Option<&Front> {
        self.services.get(key)?.front.as_deref()
    }

    /// The keys of the front Services of one namespace, or of all namespaces if it is empty.
    pub fn fronts_in(&self, namespace: &str) -> impl Iterator<Item = Key> + use<'_> {
        self.services.within(namespace).filter(|(_, service)| service.front.is_some()).map(|(key, _)| key.clone())
    }

    pub fn slices(&self, service: &Key) -> impl Iterator<Item = (&Key, &Entry<SliceRecord>)> {
        self.slices.index.by_service.get(service).filter_map(|key| Some((key, self.slices.get(key)?)))
    }

    pub fn pods(&self, proxy: &Key) -> impl Iterator<Item = (&Key, &Entry<PodRecord>)> {
        self.pods.index.by_proxy.get(proxy).filter_map(|key| Some((key, self.pods.get(key)?)))
    }

    /// A Proxy's workload of one kind.
    pub fn workload(&self, proxy: &Key, kind: Workload) -> Option<&Entry<WorkloadRecord>> {
        let store = if kind == Workload::Deployment { &self.deployments } else { &self.daemon_sets };
        store.get(&workload_key(proxy))
    }
}
