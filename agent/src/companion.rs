//! The NodePort Service that stands beside a Service without NodePorts of its own.

use std::collections::BTreeMap;

use fairlead_proto::names;
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::core::v1::{self as core, ServicePort};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::{Value, json};

use crate::cluster::{COMPANION_LABEL, Cluster, Endpoint, Service, Slice};

type Stored = Entry<Box<Service>>;

/// The companion of one Service, whether it exists or not.
pub(crate) struct Companion<'a> {
    cluster: &'a Cluster,
    original: &'a Key,
    /// `None` if other Services hold both of the names that it may have.
    pub key: Option<Key>,
    existing: Option<&'a Stored>,
}

impl<'a> Companion<'a> {
    /// Finds it by its label, so that a user's Service of the same name is never taken for it.
    pub fn of(cluster: &'a Cluster, original: &'a Key) -> Self {
        let plain = format!("{}-nodeport", original.name);
        let hashed = names::hashed(&plain, &original.to_string());
        let keys =
            [plain, hashed].into_iter().filter(|name| names::is_dns_label(name)).map(|name| original.sibling(name));
        let ours = |key: Key| {
            let service = cluster.services.get(&key)?;
            (service.companion_of.as_deref() == Some(&original.name)).then_some((Some(key), Some(service)))
        };
        let free = || (keys.clone().find(|key| !cluster.services.contains(key)), None);
        let (key, existing) = keys.clone().find_map(ours).unwrap_or_else(free);
        Self { cluster, original, key, existing }
    }

    /// The NodePort that stands for one of the original's ports.
    pub fn node_port(&self, port: &ServicePort) -> Option<i32> {
        let same = |other: &&ServicePort| other.port == port.port && other.protocol == port.protocol;
        self.existing?.ports().iter().find(same)?.node_port.filter(|number| *number > 0)
    }

    /// The write that deletes it, if it exists. Its slices go with it.
    pub fn removal(&self) -> Option<Write> {
        let existing = self.existing.filter(|existing| !existing.deleting)?;
        Some(Write::delete::<core::Service>(self.key.as_ref()?, &existing.stamp))
    }

    /// The writes that make it match `original`.
    pub fn writes(&self, original: &Stored) -> Vec<Write> {
        let Some(key) = &self.key else { return Vec::new() };
        let owners = owned_by(&self.original.name, &original.stamp.uid);
        let spec = self.spec(original);
        let Some(existing) = self.existing else {
            let spec: BTreeMap<_, _> =
                spec.into_iter().map(|(path, value)| (path.trim_start_matches("/spec/"), value)).collect();
            let body = json!({"metadata": {"labels": self.labels(), "ownerReferences": owners}, "spec": spec});
            return vec![Write::create::<core::Service>(key, body)];
        };
        // The first family cannot be changed, and a Service that loses its selector keeps its old endpoints for ever.
        let lost_selector = existing.has_selector() && !original.has_selector();
        if existing.deleting || lost_selector || existing.families().first() != original.families().first() {
            return self.removal().into_iter().collect();
        }
        let mut writes = self.slice_writes(key, existing, original);
        let same_owner = existing.owner_uid.as_deref() == Some(&original.stamp.uid);
        let same_type = existing.spec.type_.as_deref() == Some("NodePort");
        if !same_owner || !same_type || self.spec(existing) != spec {
            let fields = spec.into_iter().chain([("/metadata/ownerReferences", owners)]).collect();
            writes.push(Write::replace::<core::Service>(key, &existing.stamp, fields));
        }
        writes
    }

    /// The fields that a companion of `service` has. Those of a companion's own companion are the same, which is how
    /// the two are compared whatever else the API server has filled in.
    fn spec(&self, service: &Service) -> Vec<(&'static str, Value)> {
        let served = service.ports().iter().filter(|port| port.protocol.as_deref() != Some("SCTP"));
        let ports: Vec<_> =
            served.map(|port| ServicePort { node_port: self.node_port(port), ..port.clone() }).collect();
        let families: Vec<_> = service.families().iter().map(|family| family.as_str_name()).collect();
        let spec = &service.spec;
        vec![
            ("/spec/type", json!("NodePort")),
            ("/spec/selector", json!(spec.selector.as_ref().filter(|_| service.has_selector()))),
            ("/spec/ports", json!(ports)),
            ("/spec/ipFamilyPolicy", json!(if families.len() > 1 { "RequireDualStack" } else { "SingleStack" })),
            ("/spec/ipFamilies", json!(families)),
            ("/spec/externalTrafficPolicy", json!(if service.is_local() { "Local" } else { "Cluster" })),
            ("/spec/sessionAffinity", json!(spec.session_affinity.as_deref().unwrap_or("None"))),
            ("/spec/sessionAffinityConfig", json!(spec.session_affinity_config)),
            ("/spec/publishNotReadyAddresses", json!(spec.publish_not_ready_addresses.unwrap_or(false))),
        ]
    }

    /// Kubernetes writes no slices for a Service without a selector, so the original's are copied.
    fn slice_writes(&self, key: &Key, companion: &Stored, original: &Service) -> Vec<Write> {
        let mut copies: BTreeMap<_, _> = self.cluster.slices_of(key).filter(|(_, slice)| slice.is_copy).collect();
        let mut writes = Vec::new();
        for (source_key, source) in self.cluster.slices_of(self.original).filter(|_| !original.has_selector()) {
            // A slice's address type cannot be changed, and a re-created companion's old slices are being collected.
            let identity = format!("{}/{}/{}", companion.stamp.uid, source_key.name, source.address_type);
            let copy_key = key.sibling(names::hashed(&key.name, &identity));
            let endpoints: Vec<_> = source.endpoints.iter().map(Endpoint::to_json).collect();
            match copies.remove(&copy_key) {
                Some(copy) if copy.endpoints == source.endpoints && copy.ports == source.ports => {}
                Some(copy) => {
                    let fields = vec![("/endpoints", json!(endpoints)), ("/ports", json!(source.ports))];
                    writes.push(Write::replace::<EndpointSlice>(&copy_key, &copy.stamp, fields));
                }
                None => {
                    let mut labels = self.labels();
                    labels["kubernetes.io/service-name"] = json!(key.name);
                    labels["endpointslice.kubernetes.io/managed-by"] = json!(Slice::MANAGER);
                    let body = json!({
                        "metadata": {"labels": labels, "ownerReferences": owned_by(&key.name, &companion.stamp.uid)},
                        "addressType": source.address_type,
                        "endpoints": endpoints,
                        "ports": source.ports,
                    });
                    writes.push(Write::create::<EndpointSlice>(&copy_key, body));
                }
            }
        }
        writes.extend(copies.into_iter().map(|(key, copy)| Write::delete::<EndpointSlice>(key, &copy.stamp)));
        writes
    }

    fn labels(&self) -> Value {
        let Key { namespace, name } = self.original;
        json!({COMPANION_LABEL: name, "fairlead.dev/origin-namespace": namespace, "fairlead.dev/origin-name": name})
    }
}

fn owned_by(service: &str, uid: &str) -> Value {
    json!([{"apiVersion": "v1", "kind": "Service", "name": service, "uid": uid, "controller": true}])
}
