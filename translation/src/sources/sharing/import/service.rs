//! The Service that stands for an import, and what is recorded on it.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{
    MIRROR_COPIED_LABELS, MIRROR_IMPORT_PROXY, MIRROR_OF, ORIGIN_NAME, ORIGIN_NAMESPACE,
};
use fairlead_proto::{Offer, names};
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Map, Value, json};

use crate::cache::Service;

/// The import Proxy that carries a mirror's traffic. Empty: the tenant's own Proxy.
pub fn import_proxy(mirror: &Service) -> &str {
    mirror.annotations.get(MIRROR_IMPORT_PROXY).map_or("", String::as_str)
}

/// The write that makes the mirror at `key` match `offer`, if it does not.
pub fn update(key: &Key, existing: Option<&Entry<Service>>, offer: &Offer, import_proxy: &str) -> Option<Write> {
    let mut labels: BTreeMap<_, _> =
        offer.labels.iter().map(|(key, value)| (&**key, &**value)).filter(|(key, _)| is_copied(key)).collect();
    let copied = labels.keys().copied().collect::<Vec<_>>().join(",");
    labels.extend([(MIRROR_OF, &*offer.exporter), (ORIGIN_NAMESPACE, &offer.namespace), (ORIGIN_NAME, &offer.name)]);
    let mut annotations = BTreeMap::from([(MIRROR_IMPORT_PROXY, import_proxy), (MIRROR_COPIED_LABELS, &copied)]);
    annotations.retain(|_, value| !value.is_empty());
    let text = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let ports = offer.ports.iter().map(|port| ServicePort {
        name: text(&port.name),
        port: port.port.try_into().unwrap_or_default(),
        protocol: Some(port.protocol().as_str_name().into()),
        app_protocol: text(&port.app_protocol),
        ..Default::default()
    });
    let ports: Vec<_> = ports.collect();

    let Some(existing) = existing else {
        let owned =
            |map: BTreeMap<&str, &str>| Some(map.into_iter().map(|(key, value)| (key.into(), value.into())).collect());
        let metadata = ObjectMeta { labels: owned(labels), annotations: owned(annotations), ..Default::default() };
        let spec = Some(ServiceSpec { ports: Some(ports), ..Default::default() });
        return Some(Write::create::<core::Service>(key, core::Service { metadata, spec, status: None }));
    };
    let copied_before = existing.annotations.get(MIRROR_COPIED_LABELS).into_iter().flat_map(|keys| keys.split(','));
    let labels = difference(&existing.labels, &labels, copied_before);
    let annotations = difference(&existing.annotations, &annotations, [MIRROR_IMPORT_PROXY, MIRROR_COPIED_LABELS]);
    let bare = |port: &ServicePort| ServicePort { target_port: None, node_port: None, ..port.clone() };
    let same_ports = existing.ports().iter().map(bare).eq(ports.iter().cloned());
    if same_ports && labels.is_empty() && annotations.is_empty() {
        return None;
    }
    let spec = if same_ports { json!({}) } else { json!({"ports": ports}) };
    let patch = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
    Some(Write::merge::<core::Service>(key, Some(&existing.revision), patch))
}

/// Whether a mirror gets this label. An exporter must not steer deployment tools, Kubernetes or this agent.
fn is_copied(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let within = |parent: &&str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let reserved = domain != "app.kubernetes.io" && ["fairlead.dev", "kubernetes.io", "k8s.io"].iter().any(within);
    !reserved && !names::is_tracking_key(key)
}

/// The merge patch that sets `wanted`, and removes the rest of `ours`.
fn difference<'a>(
    stored: &BTreeMap<String, String>,
    wanted: &BTreeMap<&'a str, &str>,
    ours: impl IntoIterator<Item = &'a str>,
) -> Map<String, Value> {
    let keys = ours.into_iter().chain(wanted.keys().copied());
    let changed = keys.filter(|key| stored.get(*key).map(String::as_str) != wanted.get(key).copied());
    changed.map(|key| (key.to_owned(), json!(wanted.get(key)))).collect()
}
