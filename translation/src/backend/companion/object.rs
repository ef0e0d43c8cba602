//! One companion as an object: its name, its fields and its slices.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{
    COMPANION_OF, COMPANION_SLICE_MANAGER, ORIGIN_NAME, ORIGIN_NAMESPACE, SLICE_MANAGER, SLICE_SERVICE, carried_port,
};
use fairlead_proto::{Family, Port, names};
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use serde_json::json;

use super::CompanionKind;
use crate::backend::slices::{DesiredSlice, owned_by};
use crate::cache::{ClusterCache, Service, Slice};
use crate::engine::JobContext;

type Stored = Entry<Service>;

pub(super) struct Companion<'a> {
    cx: &'a JobContext<'a>,
    original: &'a Key,
    kind: CompanionKind,
    /// The companion's key. `None` if other Services hold both of the names that it may have.
    pub key: Option<Key>,
    existing: Option<&'a Stored>,
}

/// The keys that a companion may have, the preferred one first.
pub(super) fn candidates(original: &Key, kind: CompanionKind) -> Vec<Key> {
    let (plain, identity) = match kind {
        CompanionKind::Plain => (format!("{}-nodeport", original.name), original.to_string()),
        CompanionKind::Local => (format!("{}-nodeport-local", original.name), format!("{original}/local")),
    };
    let hashed = names::hashed(&plain, &identity);
    [plain, hashed].into_iter().filter(|name| names::is_dns_label(name)).map(|name| original.sibling(name)).collect()
}

/// Whether `service` is a companion of `original`. The label decides, so that no user's Service is taken for one.
fn belongs_to(service: &Service, original: &Key) -> bool {
    service.companion_of.as_deref() == Some(&original.name)
}

/// The original of a companion, and which of its two companions this is.
pub(crate) fn identify(key: &Key, service: &Service) -> Option<(Key, CompanionKind)> {
    let original = key.sibling(service.companion_of.as_deref()?);
    let kind = [CompanionKind::Plain, CompanionKind::Local]
        .into_iter()
        .find(|kind| candidates(&original, *kind).contains(key))?;
    Some((original, kind))
}

/// The write that deletes a companion, if it exists. Its slices go with it.
pub(super) fn removal(cluster: &ClusterCache, original: &Key, kind: CompanionKind) -> Option<Write> {
    candidates(original, kind).iter().find_map(|key| {
        let service =
            cluster.get::<Service>(key).filter(|service| belongs_to(service, original) && !service.deleting)?;
        Some(Write::delete::<core::Service>(key, &service.revision))
    })
}

impl<'a> Companion<'a> {
    pub fn of(cx: &'a JobContext<'a>, original: &'a Key, kind: CompanionKind) -> Self {
        let keys = candidates(original, kind);
        let ours = |key: &Key| {
            let service = cx.service(key).filter(|service| belongs_to(service, original))?;
            Some((Some(key.clone()), Some(service)))
        };
        let free = || (keys.iter().find(|key| !cx.exists::<Service>(key)).cloned(), None);
        let (key, existing) = keys.iter().find_map(ours).unwrap_or_else(free);
        Self { cx, original, kind, key, existing }
    }

    /// The companion's ports that have a NodePort, each with that NodePort.
    pub fn node_ports(&self) -> Vec<(Port, u32)> {
        let pair = |port: &ServicePort| {
            Some((carried_port(port)?, port.node_port.filter(|number| *number > 0)?.unsigned_abs()))
        };
        self.existing.iter().flat_map(|existing| existing.ports()).filter_map(pair).collect()
    }

    pub fn families(&self) -> Vec<Family> {
        self.existing.map(|existing| existing.families()).unwrap_or_default()
    }

    /// The writes that make the companion match `original`, with the ports that are `wanted`.
    pub fn writes(&self, original: &Stored, wanted: &[Port]) -> Vec<Write> {
        let is_wanted = |port: &&ServicePort| carried_port(port).is_some_and(|port| wanted.contains(&port));
        let ports: Vec<_> = original.ports().iter().filter(is_wanted).cloned().collect();
        let Some(key) = self.key.as_ref().filter(|_| !ports.is_empty()) else { return Vec::new() };
        let metadata = owned_by(&self.original.name, &original.revision.uid, self.labels());
        // Kubernetes gives such a Service both families even where the cluster has one, and would refuse them here.
        let any_family = original.spec.cluster_ip.as_deref() == Some("None") && !original.has_selector();
        let spec = self.spec(original, &ports, original.is_local() || self.kind == CompanionKind::Local, any_family);
        let Some(existing) = self.existing else {
            return vec![Write::create::<core::Service>(
                key,
                core::Service { metadata, spec: Some(spec), status: None },
            )];
        };
        if existing.deleting {
            return Vec::new();
        }
        // The first family cannot be changed, and a Service that loses its selector keeps its old endpoints for ever.
        let lost_selector = existing.has_selector() && !original.has_selector();
        if lost_selector || (!any_family && existing.families().first() != original.families().first()) {
            return vec![Write::delete::<core::Service>(key, &existing.revision)];
        }
        let mut writes = self.slice_writes(key, existing, original);
        let same_owner = existing.owner_uid.as_deref() == Some(&original.revision.uid);
        let same_type = existing.spec.type_.as_deref() == Some("NodePort");
        let has_any = any_family && existing.spec.ip_family_policy.as_deref() == Some("PreferDualStack");
        if !same_owner || !same_type || self.spec(existing, existing.ports(), existing.is_local(), has_any) != spec {
            let mut fields = vec![
                ("/spec/type", json!(spec.type_)),
                ("/spec/selector", json!(spec.selector)),
                ("/spec/ports", json!(spec.ports)),
                ("/spec/externalTrafficPolicy", json!(spec.external_traffic_policy)),
                ("/spec/sessionAffinity", json!(spec.session_affinity)),
                ("/spec/sessionAffinityConfig", json!(spec.session_affinity_config)),
                ("/spec/publishNotReadyAddresses", json!(spec.publish_not_ready_addresses)),
                ("/spec/ipFamilyPolicy", json!(spec.ip_family_policy)),
                ("/metadata/ownerReferences", json!(metadata.owner_references)),
            ];
            fields.extend(spec.ip_families.map(|families| ("/spec/ipFamilies", json!(families))));
            writes.push(Write::replace::<core::Service>(key, &existing.revision, fields));
        }
        writes
    }

    /// The spec of a companion of `service`. Given a companion, this returns its own spec without what the API server
    /// has filled in, which is how the two are compared.
    fn spec(&self, service: &Service, ports: &[ServicePort], local: bool, any_family: bool) -> ServiceSpec {
        let taken = self.node_ports();
        let node_port = |port: &ServicePort| {
            let (_, number) = taken.iter().find(|(other, _)| Some(*other) == carried_port(port))?;
            i32::try_from(*number).ok()
        };
        let (spec, families) = (&service.spec, service.families());
        let policy = if families.len() > 1 { "RequireDualStack" } else { "SingleStack" };
        ServiceSpec {
            type_: Some("NodePort".into()),
            selector: spec.selector.clone().filter(|_| service.has_selector()),
            ports: Some(ports.iter().map(|port| ServicePort { node_port: node_port(port), ..port.clone() }).collect()),
            external_traffic_policy: Some(if local { "Local" } else { "Cluster" }.into()),
            session_affinity: Some(spec.session_affinity.as_deref().unwrap_or("None").into()),
            session_affinity_config: spec.session_affinity_config.clone(),
            publish_not_ready_addresses: Some(spec.publish_not_ready_addresses.unwrap_or(false)),
            ip_family_policy: Some(if any_family { "PreferDualStack" } else { policy }.into()),
            ip_families: (!any_family).then(|| families.iter().map(ToString::to_string).collect()),
            ..Default::default()
        }
    }

    /// The writes that copy the original's slices. Kubernetes writes none for a Service without a selector.
    fn slice_writes(&self, key: &Key, companion: &Stored, original: &Service) -> Vec<Write> {
        let mut copies: BTreeMap<_, _> =
            self.cx.by_index::<Slice>(key).into_iter().filter(|(_, slice)| slice.is_copy).collect();
        let sources = if original.has_selector() { Vec::new() } else { self.cx.by_index::<Slice>(self.original) };
        let mut writes = Vec::new();
        for (source_key, source) in sources {
            // A slice's address type cannot be changed, and a re-created companion's old slices are being collected.
            let identity = format!("{}/{}/{}", companion.revision.uid, source_key.name, source.address_type);
            let copy_key = key.sibling(names::hashed(&key.name, &identity));
            let labels = [(SLICE_SERVICE, &*key.name), (SLICE_MANAGER, COMPANION_SLICE_MANAGER)];
            let metadata = owned_by(&key.name, &companion.revision.uid, self.labels().into_iter().chain(labels));
            let Slice { address_type, endpoints, ports, .. } = &source.value;
            writes.extend(
                DesiredSlice { metadata, address_type, endpoints, ports }.write(&copy_key, copies.remove(&copy_key)),
            );
        }
        writes.extend(copies.into_iter().map(|(key, copy)| Write::delete::<EndpointSlice>(key, &copy.revision)));
        writes
    }

    fn labels(&self) -> [(&str, &str); 3] {
        let Key { namespace, name } = self.original;
        [(COMPANION_OF, name), (ORIGIN_NAMESPACE, namespace), (ORIGIN_NAME, name)]
    }
}
