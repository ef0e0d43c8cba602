//! Finds what the command line means: an object of the hub's by its own name, or by that of its origin.

use std::collections::BTreeSet;
use std::fmt::Debug;

use anyhow::{Error, Result};
use fairlead_api::{Export, LoadBalancer, Proxy, Route, Tenant, labels};
use fairlead_proto::Origin;
use fairlead_proto::names::label_value;
use k8s_openapi::NamespaceResourceScope;
use kube::api::ListParams;
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::key;
use crate::cluster::{Cluster, list};
use crate::exit::Exit;
use crate::explain::target::{Kind, Target};

/// What the hub stores for the object.
pub struct Found {
    pub tenant: Tenant,
    /// The namespace of the object: in the management cluster, or that of its origin.
    pub namespace: String,
    pub stored: Vec<Stored>,
}

#[expect(clippy::large_enum_variant, reason = "a search finds one or two")]
pub enum Stored {
    Balancer(LoadBalancer),
    Route(Route),
    Export(Export),
}

pub struct Search<'a> {
    cluster: &'a Cluster,
    target: &'a Target,
    /// The Tenant that `--tenant` names.
    tenant: Option<Tenant>,
}

impl Stored {
    fn namespace(&self) -> String {
        let meta = match self {
            Self::Balancer(it) => it.meta(),
            Self::Route(it) => it.meta(),
            Self::Export(it) => it.meta(),
        };
        meta.namespace.clone().unwrap_or_default()
    }

    fn origin(&self) -> Option<&Origin> {
        match self {
            Self::Balancer(it) => it.spec.0.origin.as_ref(),
            Self::Route(it) => it.spec.0.origin.as_ref(),
            Self::Export(it) => it.spec.0.origin.as_ref(),
        }
    }
}

impl<'a> Search<'a> {
    pub async fn new(cluster: &'a Cluster, target: &'a Target, tenant: Option<&str>) -> Result<Self> {
        let mut search = Self { cluster, target, tenant: None };
        if let Some(name) = tenant {
            let absent = || Exit::NotFound.because(format!("{} has no Tenant {name}", cluster.name));
            search.tenant = Some(cluster.all().get_opt(name).await?.ok_or_else(absent)?);
        }
        Ok(search)
    }

    pub async fn proxy(&self) -> Result<Proxy> {
        let mut found: Vec<Proxy> = self.named().await?;
        match found.len() {
            0 => Err(self.absent("`kubectl get proxies -A` lists them")),
            1 => Ok(found.remove(0)),
            _ => Err(self.ambiguous(found.iter().map(|proxy| format!("-n {}", proxy.namespace().unwrap_or_default())))),
        }
    }

    pub async fn stored(&self) -> Result<Found> {
        let mut stored: Vec<_> = match self.target.kind {
            Kind::LoadBalancer => self.named().await?.into_iter().map(Stored::Balancer).collect(),
            Kind::Route => self.named().await?.into_iter().map(Stored::Route).collect(),
            Kind::Export => self.named().await?.into_iter().map(Stored::Export).collect(),
            Kind::Service => self.behind_front().await?.into_iter().map(Stored::Balancer).collect(),
            Kind::TcpRoute | Kind::UdpRoute | Kind::RoutePolicy | Kind::Router => {
                let remedy = "Explain it in the tenant cluster, or here the Gateway or HTTPRoute that it is part of";
                return Err(Exit::NotFound.because(format!("the hub stores no {}. {remedy}", self.target.kind.name())));
            }
            _ => Vec::new(),
        };
        let by_origin = stored.is_empty() && self.target.kind.is_a_tenants();
        if by_origin {
            stored = self.made_from_it().await?;
        }
        let place = |it: &Stored| (it.namespace(), it.origin().filter(|_| by_origin).map(|it| it.namespace.clone()));
        let places: BTreeSet<_> = stored.iter().map(place).collect();
        if places.is_empty() {
            return Err(self.absent(match by_origin {
                true => {
                    "Check -n and --tenant. If a tenant has it, its agent has not sent it: explain it in that cluster"
                }
                false => "Name what it was made from instead, such as service/web",
            }));
        }

        let tenants = self.cluster.list_all::<Tenant>().await?;
        let owner = |namespace: &str| tenants.iter().find(|tenant| tenant.wanted_namespace() == namespace);
        let flags = |(home, origin): &(String, Option<String>)| match (owner(home), origin) {
            (Some(tenant), Some(origin)) => format!("--tenant {} -n {origin}", tenant.name_any()),
            _ => format!("-n {home}"),
        };
        let Some((home, origin)) = places.first().filter(|_| places.len() == 1) else {
            return Err(self.ambiguous(places.iter().map(flags)));
        };
        let orphan = || {
            Exit::Problem.because(format!(
                "no Tenant has the namespace {home}, so nothing in it is served. Create or restore its Tenant"
            ))
        };
        Ok(Found {
            tenant: owner(home).ok_or_else(orphan)?.clone(),
            namespace: origin.as_ref().unwrap_or(home).clone(),
            stored,
        })
    }

    /// The objects with the target's name: in the tenant's namespace, or in that of `-n`, or anywhere.
    async fn named<K>(&self) -> Result<Vec<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let home = self.tenant.as_ref().map(Tenant::wanted_namespace);
        let selection = ListParams::default().fields(&format!("metadata.name={}", self.target.name));
        list(&self.cluster.within(self.cluster.chosen_namespace().or(home.as_deref())), selection).await
    }

    /// The load balancers whose front Service the target is.
    async fn behind_front(&self) -> Result<Vec<LoadBalancer>> {
        let mut members = Vec::new();
        for service in self.named::<k8s_openapi::api::core::v1::Service>().await? {
            if service.labels().contains_key(labels::TENANT) {
                let home = self.cluster.within(service.namespace().as_deref());
                let all = list::<LoadBalancer>(&home, ListParams::default());
                let front = |it: &LoadBalancer| it.status.as_ref().and_then(|status| status.front_service.clone());
                members.extend(
                    all.await?.into_iter().filter(|it| key(it) == key(&service) || front(it) == service.metadata.name),
                );
            }
        }
        Ok(members)
    }

    async fn made_from_it(&self) -> Result<Vec<Stored>> {
        let (Target { kind, name }, home) = (self.target, self.tenant.as_ref().map(Tenant::wanted_namespace));
        let (cluster, home) = (self.cluster, home.as_deref());
        let selection = || ListParams::default().labels(&format!("{}={}", labels::ORIGIN_NAME, label_value(name)));
        let mut stored = Vec::new();
        stored.extend(list(&cluster.within(home), selection()).await?.into_iter().map(Stored::Balancer));
        stored.extend(list(&cluster.within(home), selection()).await?.into_iter().map(Stored::Route));
        stored.extend(list(&cluster.within(home), selection()).await?.into_iter().map(Stored::Export));
        stored.retain(|it| {
            // `-n` may name the origin's namespace or the tenant's.
            let within = |origin: &Origin| {
                cluster.chosen_namespace().is_none_or(|n| n == origin.namespace || n == it.namespace())
            };
            it.origin().is_some_and(|origin| origin.kind == kind.name() && origin.name == *name && within(origin))
        });
        Ok(stored)
    }

    fn absent(&self, remedy: &str) -> Error {
        let Target { kind, name } = self.target;
        let namespace = self.cluster.chosen_namespace().map(|it| format!(" in the namespace {it}")).unwrap_or_default();
        let tenant = self.tenant.as_ref().map(|it| format!(" of the tenant {}", it.name_any())).unwrap_or_default();
        Exit::NotFound.because(format!("the hub has no {} {name}{namespace}{tenant}. {remedy}", kind.name()))
    }

    fn ambiguous(&self, choices: impl Iterator<Item = String>) -> Error {
        let choices = choices.take(8).collect::<Vec<_>>().join(", or ");
        Exit::Usage.because(format!(
            "more than one {} is named {}. Add {choices}",
            self.target.kind.name(),
            self.target.name
        ))
    }
}
