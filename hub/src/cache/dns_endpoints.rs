//! The DNSEndpoints that the hub writes for external-dns, one for each hostname.

use std::collections::BTreeSet;
use std::net::IpAddr;

use fairlead_api::labels;
use fairlead_runtime::Key;
use kube::CustomResource;
use serde::{Deserialize, Serialize};

use super::indexed::Indexes;
use crate::index::{HostnameIndex, Index};

/// The part of external-dns's kind that the hub uses.
#[derive(Clone, Debug, Default, CustomResource, Deserialize, Serialize)]
#[kube(group = "externaldns.k8s.io", version = "v1alpha1", kind = "DNSEndpoint", root = "DnsEndpoint", namespaced)]
#[kube(status = "DnsEndpointStatus", schema = "disabled")]
pub struct DnsEndpointSpec {
    #[serde(default)]
    pub endpoints: Vec<RecordSet>,
}

/// The records of one type for one hostname.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RecordSet {
    pub dns_name: String,
    pub record_type: String,
    #[serde(rename = "recordTTL")]
    pub record_ttl: i64,
    pub targets: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DnsEndpointStatus {
    observed_generation: Option<i64>,
}

#[derive(Debug)]
pub struct DnsEndpointRecord {
    /// The object's namespace and its hostname, unless the hub did not write it.
    pub hostname: Option<Key>,
    pub records: Vec<RecordSet>,
    /// The addresses that resolvers may still give out, from [`labels::FORMER_TARGETS`].
    pub former_targets: BTreeSet<IpAddr>,
    pub generation: Option<i64>,
    /// The generation that external-dns has read last, if it has read any.
    pub observed_generation: Option<i64>,
}

impl DnsEndpointRecord {
    /// The addresses that the hostname may resolve to: those of its records, and the former ones.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let present = self.records.iter().flat_map(|set| &set.targets).filter_map(|target| target.parse().ok());
        present.chain(self.former_targets.iter().copied())
    }
}

impl From<DnsEndpoint> for DnsEndpointRecord {
    fn from(DnsEndpoint { metadata, spec, status }: DnsEndpoint) -> Self {
        let key = Key::of(&metadata);
        let hostname = labels::annotation(&metadata, labels::FOR_HOSTNAME);
        let former = labels::annotation(&metadata, labels::FORMER_TARGETS).unwrap_or_default().split(',');
        Self {
            hostname: hostname
                .filter(|it| fairlead_proto::hub_names::record(it) == *key.name)
                .map(|it| key.sibling(it)),
            records: spec.endpoints,
            former_targets: former.filter_map(|address| address.parse().ok()).collect(),
            generation: metadata.generation,
            observed_generation: status.and_then(|status| status.observed_generation).filter(|it| *it > 0),
        }
    }
}

#[derive(Debug, Default)]
pub struct DnsEndpointIndex {
    /// The namespace and the hostname of each DNSEndpoint.
    pub hostnames: HostnameIndex<Key>,
    /// The namespace and the hostname of those that may resolve to each address.
    pub by_address: Index<IpAddr, Key>,
}

impl Indexes<DnsEndpointRecord> for DnsEndpointIndex {
    fn update(&mut self, _: &Key, record: &DnsEndpointRecord, present: bool) {
        let Some(hostname) = &record.hostname else { return };
        self.hostnames.set(&hostname.name, hostname, present);
        record.addresses().for_each(|address| self.by_address.set(&address, hostname, present));
    }
}
