//! The pods of the Services that are reached through a tunnel.

use fairlead_api::PodSet;
use fairlead_runtime::Key;

use super::records::trimmed;
use super::{CrdCache, Provenance};

#[derive(Clone, Debug)]
pub struct PodSetRecord {
    pub spec: fairlead_proto::PodSet,
    /// Who sent the PodSet.
    pub provenance: Provenance,
}

impl From<PodSet> for PodSetRecord {
    fn from(PodSet { metadata, spec }: PodSet) -> Self {
        Self { provenance: Provenance::new(spec.0.digest(), &metadata), spec: trimmed(&spec.0) }
    }
}

impl CrdCache {
    /// The key of the PodSet of a tenant's Service, if the tenant has a namespace. The PodSet need not exist.
    pub fn pod_set_key(&self, tenant: &str, namespace: &str, service: &str) -> Option<Key> {
        Some(Key::new(self.tenant(tenant)?.wanted_namespace(), fairlead_proto::names::pod_set(namespace, service)))
    }

    /// Whether the changes in a tenant's cluster with this UID reach the hub at present.
    pub fn is_current(&self, tenant: &str, cluster: &str) -> bool {
        !self.is_paused(tenant) && self.tenant(tenant).and_then(|tenant| tenant.synced_cluster()) == Some(cluster)
    }
}
