//! The Services and ReferenceGrants that `delegate` has read so far.

use std::collections::BTreeMap;

use anyhow::Result;
use fairlead_api::tenant_cluster::{COMPANION_OF, GATEWAY_API, GrantSpec};
use fairlead_dtab::router;
use fairlead_dtab::router::{Age, ROUTER};
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::ListParams;
use serde::Deserialize;

use crate::cluster::{Cluster, list};

#[derive(Default)]
pub struct Snapshot {
    services: BTreeMap<Key, Service>,
    grants: Vec<(Key, GrantSpec)>,
}

impl Snapshot {
    /// Adds the Services of `namespace`, or of all namespaces, and with `grants` their ReferenceGrants too.
    pub async fn read(&mut self, cluster: &Cluster, namespace: Option<&str>, grants: bool) -> Result<()> {
        let services = list::<Service>(&cluster.within(namespace), ListParams::default()).await?;
        self.services.extend(services.into_iter().map(|service| (Key::of(&service.metadata), service)));
        if grants {
            for grant in cluster.list_optional((GATEWAY_API, "ReferenceGrant"), namespace).await? {
                // The agent honours no grant that it cannot read.
                self.grants
                    .extend(GrantSpec::deserialize(&grant.data["spec"]).map(|spec| (Key::of(&grant.metadata), spec)));
            }
        }
        Ok(())
    }
}

impl router::Cluster for Snapshot {
    fn service(&self, key: &Key) -> Option<router::Service<'_>> {
        let service = self.services.get(key)?;
        let created = service.creation_timestamp().map_or(0, |time| time.0.as_second());
        let companion_of = service.labels().get(COMPANION_OF).map(String::as_str);
        Some(router::Service { created, companion_of, spec: service.spec.as_ref()? })
    }

    fn services(&self, namespace: &str) -> Vec<(&Key, router::Service<'_>)> {
        let keys = self.services.keys().filter(|key| namespace.is_empty() || *key.namespace == *namespace);
        keys.filter_map(|key| Some((key, self.service(key)?))).collect()
    }

    fn ages(&self) -> Vec<Age> {
        self.services("").into_iter().map(|(key, service)| (service.created, key.clone())).collect()
    }

    fn is_granted(&self, namespace: &str, service: &Key) -> bool {
        let mut beside = self.grants.iter().filter(|(key, _)| key.namespace == service.namespace);
        beside.any(|(_, grant)| grant.allows(ROUTER, namespace, ("", "Service"), &service.name))
    }
}
