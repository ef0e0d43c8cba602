//! Takes back what the jobs have written to a cluster's Services, Ingresses and Gateway API objects.

use fairlead_runtime::uninstall::{Found, sweep};
use fairlead_runtime::{Entry, Kind, Revision, Write};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1::Ingress;
use kube::Client;
use serde::Deserialize;

use crate::backend::{companion, mirror};
use crate::cache::{Service, Watched};
use crate::sources::{gateway, ingress, service};

/// Deletes the objects that the agent has made and resets the status of the others. Returns how many it has changed.
pub async fn purge(client: &Client) -> anyhow::Result<usize> {
    let services = sweep(client, &Kind::of::<core::Service>(), "", purge_service).await?;
    let ingresses = sweep(client, &Kind::of::<Ingress>(), "", ingress::purge).await?;
    Ok(services + ingresses + gateway::purge(client).await?)
}

fn purge_service(found: &Found) -> Option<Write> {
    let (key, value) = (&found.target.key, Service::of(core::Service::deserialize(&found.object).ok()?));
    let made = companion::identify(key, &value).is_some()
        || mirror::source(key, &value).is_some()
        || gateway::is_infrastructure(&value);
    if made { found.delete() } else { service::abandon(key, &Entry { revision: Revision::of(&found.meta), value }) }
}
