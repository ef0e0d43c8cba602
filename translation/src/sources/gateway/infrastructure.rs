//! The Service that carries a Gateway's infrastructure labels and annotations. The Gateway's real infrastructure is in
//! another cluster, so this one has no ports: it is for the tools that look beside a Gateway.

use std::collections::BTreeMap;

use fairlead_api::tenant_cluster::{GATEWAY_API, INFRASTRUCTURE};
use fairlead_proto::{Reason, names};
use fairlead_runtime::{Entry, Key, ObjectRef, Write};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde_json::json;

use super::objects::{GATEWAY, Gateway};
use crate::cache::Service;
use crate::engine::JobContext;
use crate::notice::Notice;

fn service_key(gateway: &Key) -> Key {
    gateway.sibling(names::hashed(&format!("{}-gateway", gateway.name), &gateway.to_string()))
}

/// Whether a Service was made for a Gateway.
pub(crate) fn is_infrastructure(service: &Service) -> bool {
    service.labels.contains_key(INFRASTRUCTURE) && service.ports().is_empty()
}

/// Deletes the Service, if it exists.
pub(super) fn remove(cx: &JobContext, gateway: &Key) {
    let key = service_key(gateway);
    if let Some(service) = cx.service(&key).filter(|it| it.labels.contains_key(INFRASTRUCTURE) && !it.deleting) {
        cx.out.write(Write::delete::<core::Service>(&key, &service.revision));
    }
}

/// Keeps the Service as the Gateway asks, and says so if it cannot.
pub(super) fn keep(cx: &JobContext, key: &Key, gateway: &Entry<Gateway>) -> Option<Notice> {
    let passed_on = |given: &Option<BTreeMap<String, String>>| {
        let mut kept = given.clone().unwrap_or_default();
        kept.retain(|key, _| !names::is_tracking_key(key) && !key.starts_with("fairlead.dev/"));
        kept
    };
    let infrastructure = &gateway.spec.infrastructure;
    let (mut labels, annotations) = (passed_on(&infrastructure.labels), passed_on(&infrastructure.annotations));
    if gateway.meta.deleting || (labels.is_empty() && annotations.is_empty()) {
        remove(cx, key);
        return None;
    }
    labels.insert(format!("{GATEWAY_API}/gateway-name"), names::label_value(&key.name));
    labels.insert(format!("{GATEWAY_API}/gateway-class-name"), names::label_value(&gateway.spec.class));
    let content = names::hashed("v", &json!([labels, annotations, gateway.revision.uid]).to_string());
    labels.insert(INFRASTRUCTURE.into(), content);

    let service_key = service_key(key);
    let within = |part: &BTreeMap<_, _>, whole: &BTreeMap<String, String>| {
        part.iter().all(|(key, value)| whole.get(key) == Some(value))
    };
    let cause = match cx.service(&service_key) {
        Some(service) if !service.labels.contains_key(INFRASTRUCTURE) => "another Service has that name",
        Some(service) if within(&labels, &service.labels) && within(&annotations, &service.annotations) => return None,
        _ => {
            let owner = OwnerReference {
                api_version: format!("{GATEWAY_API}/v1"),
                kind: GATEWAY.into(),
                name: key.name.to_string(),
                uid: gateway.revision.uid.to_string(),
                ..Default::default()
            };
            let (labels, annotations) = (Some(labels), Some(annotations));
            let metadata =
                ObjectMeta { labels, annotations, owner_references: Some(vec![owner]), ..Default::default() };
            let spec = Some(ServiceSpec { cluster_ip: Some("None".into()), ..Default::default() });
            cx.out.write(Write::apply::<core::Service>(&service_key, core::Service { metadata, spec, status: None }));
            cx.failures().get(&ObjectRef::of::<core::Service>(&service_key))?
        }
    };
    let message = format!("The Service {service_key}, which carries spec.infrastructure, cannot be written: {cause}.");
    Some(Notice::warning(Reason::InfrastructureFailed, message))
}
