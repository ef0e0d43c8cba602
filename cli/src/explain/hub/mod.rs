//! Explains an object of the management cluster with only that cluster's credentials.
//!
//! All but the backend paths are read from the API, so that the path is shown also while no hub runs.

mod find;
mod path;
mod policy;
mod proxy;

use anyhow::Result;
use fairlead_api::{AddressPool, Tenant};
use fairlead_proto::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;
use kube::{Resource, ResourceExt};

use self::find::Search;
use super::controller::Controller;
use super::report::{Explanation, Findings};
use super::target::{Kind, Target};
use crate::cluster::{Cluster, Side};
use crate::exit::Exit;

struct Explainer<'a> {
    cluster: &'a Cluster,
    hub: Controller<'a>,
    notes: Vec<String>,
}

pub async fn explain(cluster: &Cluster, target: &Target, tenant: Option<&str>) -> Result<Explanation> {
    let Target { kind, name } = target;
    let begin =
        async || anyhow::Ok(Explainer { cluster, hub: Controller::find(cluster, Side::Hub).await?, notes: Vec::new() });
    let absent = || Exit::NotFound.because(format!("{} has no {} {name}", cluster.name, kind.name()));
    if tenant.is_some() && matches!(kind, Kind::Tenant | Kind::AddressPool) {
        return Err(Exit::Usage.because(format!("a {} belongs to no tenant. Leave out --tenant", kind.name())));
    }
    let (mut namespace, mut owner) = (None, None);
    let mut explainer;
    let steps = match kind {
        Kind::Tenant => {
            let tenant = cluster.all::<Tenant>().get_opt(name).await?.ok_or_else(absent)?;
            explainer = begin().await?;
            owner = Some(tenant.name_any());
            explainer.tenant(&tenant).await?
        }
        Kind::AddressPool => {
            let pool = cluster.all::<AddressPool>().get_opt(name).await?.ok_or_else(absent)?;
            explainer = begin().await?;
            explainer.pool(&pool).await?
        }
        Kind::Proxy => {
            let proxy = Search::new(cluster, target, tenant).await?.proxy().await?;
            explainer = begin().await?;
            namespace = proxy.namespace();
            explainer.proxy(&proxy).await?
        }
        _ => {
            let found = Search::new(cluster, target, tenant).await?.stored().await?;
            explainer = begin().await?;
            (namespace, owner) = (Some(found.namespace.clone()), Some(found.tenant.name_any()));
            explainer.paths(&found).await?
        }
    };
    let Explainer { hub, notes, .. } = explainer;
    let steps = [hub.step].into_iter().chain(steps).collect();
    Ok(Findings { tenant: owner, steps, notes }.about(*kind, namespace.as_deref(), name))
}

/// The conditions of an object that are about its present version.
fn decided(object: &impl Resource, conditions: Option<&Vec<meta::Condition>>) -> Vec<Condition> {
    let current = conditions.into_iter().flatten().filter(|it| it.observed_generation == object.meta().generation);
    let convert = |it: &meta::Condition| Condition {
        r#type: it.type_.clone(),
        holds: it.status == "True",
        reason: it.reason.clone(),
        message: it.message.clone(),
    };
    current.map(convert).collect()
}

fn named(conditions: Vec<Condition>, kind: &str) -> Option<Condition> {
    conditions.into_iter().find(|condition| condition.r#type == kind)
}

/// An object's namespace and name.
fn key(object: &impl Resource) -> String {
    format!("{}/{}", object.namespace().unwrap_or_default(), object.name_any())
}
