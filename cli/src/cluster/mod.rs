//! The one cluster that a command talks to.

mod access;
mod forward;
mod ingress_classes;
mod installation;

use std::collections::HashMap;
use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Context, Result};
use fairlead_api::tenant_cluster::GroupKind;
use k8s_openapi::NamespaceResourceScope;
use kube::api::{DynamicObject, ListParams};
use kube::client::ClientBuilder;
use kube::core::{ApiResource, DynamicResourceScope};
use kube::error::DiscoveryError;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tower::timeout::TimeoutLayer;

pub use self::access::{Access, dns_label, duration, object_name};
pub use self::ingress_classes::{IngressClasses, Treatment};
pub use self::installation::Side;
use crate::exit::Exit;

const PAGE: u32 = 500;

pub struct Cluster {
    pub client: Client,
    /// What a message calls the cluster, such as `context east`.
    pub name: String,
    access: Access,
    /// The plurals that the cluster serves in Fairlead's group.
    kinds: Vec<String>,
    /// The kinds of each API group that has been asked about, each in its most stable version.
    discovered: Mutex<HashMap<String, Vec<ApiResource>>>,
}

impl Cluster {
    /// Reaches the API server, and learns which of Fairlead's kinds it serves. Any user may ask that.
    pub async fn connect(access: &Access) -> Result<Self> {
        let (config, name) = access.config().await?;
        let server = config.cluster_url.to_string();
        let builder = ClientBuilder::try_from(config).with_context(|| format!("cannot use {name}"))?;
        let timeout = Some(access.request_timeout).filter(|timeout| !timeout.is_zero()).unwrap_or(Duration::MAX);
        let client = builder.with_layer(&TimeoutLayer::new(timeout)).build();
        let kinds = match client.list_api_group_resources("fairlead.dev/v1alpha1").await {
            Ok(list) => list.resources.into_iter().map(|resource| resource.name).collect(),
            Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
            Err(error) => return Err(error).context(format!("cannot use {name}, at {}", server.trim_end_matches('/'))),
        };
        Ok(Self { client, name, access: access.clone(), kinds, discovered: Mutex::default() })
    }

    /// Reaches the cluster of another context of the same kubeconfig, as that context's own user.
    pub async fn in_context(&self, context: &str, request_timeout: Duration) -> Result<Self> {
        let (context, as_group, access) = (Some(context.to_owned()), Vec::new(), self.access.clone());
        Self::connect(&Access {
            context,
            cluster: None,
            user: None,
            as_user: None,
            as_group,
            request_timeout,
            ..access
        })
        .await
    }

    /// The namespace of a named object: `-n`, or the context's.
    pub fn namespace(&self) -> Result<&str> {
        if self.access.all_namespaces {
            return Err(Exit::Usage.because("a name cannot be looked up in all namespaces. Pass -n in place of -A"));
        }
        Ok(self.access.namespace.as_deref().unwrap_or(self.client.default_namespace()))
    }

    /// The namespace of a listing: `None` with `-A`, and otherwise `-n` or the context's.
    pub fn scope(&self) -> Option<&str> {
        self.namespace().ok()
    }

    /// The namespace only if `-n` names it, for commands that look everywhere by default.
    pub fn chosen_namespace(&self) -> Option<&str> {
        self.access.namespace.as_deref().filter(|_| !self.access.all_namespaces)
    }

    /// A cluster-scoped kind, or a namespaced one in all namespaces.
    pub fn all<K: Resource<DynamicType = ()>>(&self) -> Api<K> {
        Api::all(self.client.clone())
    }

    /// A kind in one namespace, or with `None` in all.
    pub fn within<'a, K>(&self, namespace: impl Into<Option<&'a str>>) -> Api<K>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
    {
        namespace.into().map_or_else(|| self.all(), |namespace| Api::namespaced(self.client.clone(), namespace))
    }

    /// A kind that is named at run time, or read as a type with fewer fields.
    pub fn dynamic<K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>>(
        &self,
        kind: &ApiResource,
        namespace: Option<&str>,
    ) -> Api<K> {
        match namespace {
            Some(namespace) => Api::namespaced_with(self.client.clone(), namespace, kind),
            None => Api::all_with(self.client.clone(), kind),
        }
    }

    /// Every object of a kind, in all namespaces.
    pub async fn list_all<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>(&self) -> Result<Vec<K>> {
        list(&self.all(), ListParams::default()).await
    }

    /// A kind by its group and name, in the most stable version that the cluster serves. `None` if it serves none.
    pub async fn discover(
        &self,
        (group, kind): GroupKind,
        namespace: Option<&str>,
    ) -> Result<Option<Api<DynamicObject>>> {
        let mut discovered = self.discovered.lock().await;
        if !discovered.contains_key(group) {
            let kinds = match kube::discovery::group(&self.client, group).await {
                Err(kube::Error::Discovery(DiscoveryError::MissingApiGroup(_))) => Vec::new(),
                found => found?.resources_by_stability().into_iter().map(|(resource, _)| resource).collect(),
            };
            discovered.insert(group.into(), kinds);
        }
        Ok(discovered[group]
            .iter()
            .find(|resource| resource.kind == kind)
            .map(|resource| self.dynamic(resource, namespace)))
    }

    /// The objects of a kind that the cluster may lack.
    pub async fn list_optional(&self, kind: GroupKind, namespace: Option<&str>) -> Result<Vec<DynamicObject>> {
        let Some(api) = self.discover(kind, namespace).await? else { return Ok(Vec::new()) };
        list(&api, ListParams::default()).await
    }
}

/// Every object that `selection` picks, fetched in pages.
pub async fn list<K: Clone + Debug + DeserializeOwned>(api: &Api<K>, selection: ListParams) -> Result<Vec<K>> {
    let (mut all, mut selection) = (Vec::new(), selection.limit(PAGE));
    loop {
        let page = api.list(&selection).await?;
        all.extend(page.items);
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => selection = selection.continue_token(&token),
            None => return Ok(all),
        }
    }
}
