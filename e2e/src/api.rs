//! Blocking requests to a cluster's API server, over one client for each cluster.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result};
use http::header::CONTENT_TYPE;
use http::{Method, Request};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::discovery::{ApiGroup, ApiResource, Scope};
use kube::{Client, Config, Discovery};
use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};

use crate::{Cluster, Family, guard, plan};

const DEADLINE: Duration = Duration::from_secs(30);

pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: OnceLock<Runtime> = OnceLock::new();
    RUNTIME.get_or_init(|| Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("a runtime"))
}

/// Runs on the runtime's own thread, so that requests leave from `client` whichever host the caller is on.
fn finish<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    let task = runtime().spawn(async { tokio::time::timeout(DEADLINE, work).await });
    runtime().block_on(task)?.context("the API server did not answer")?
}

pub(crate) struct Api {
    client: Client,
    kinds: Mutex<Vec<Kind>>,
}

#[derive(Clone)]
pub(crate) struct Kind {
    pub resource: ApiResource,
    pub namespaced: bool,
}

impl Api {
    pub fn of(cluster: Cluster) -> &'static Self {
        static APIS: [OnceLock<Api>; 4] = [const { OnceLock::new() }; 4];
        APIS[cluster as usize].get_or_init(|| {
            guard::permit(plan::address(&format!("{cluster}-api"), Family::V4));
            let client = finish(async move {
                let kubeconfig = Kubeconfig::read_from(format!("{}/{cluster}/kubeconfig", guard::STATE))?;
                let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
                Ok(Client::try_from(config)?)
            });
            Self { client: client.expect("the lab has a kubeconfig"), kinds: Mutex::default() }
        })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn request(&self, method: Method, path: &str, content_type: &str, body: Vec<u8>) -> Result<String> {
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type).body(body)?;
        let client = self.client();
        finish(async move { Ok(client.request_text(request).await?) }).with_context(|| format!("{method} {path}"))
    }

    /// Finds `Kind`, or `Kind.group` where several groups have it. The core group wins a tie.
    pub fn kind(&self, name: &str) -> Result<Kind> {
        let (kind, group) = name.split_once('.').map_or((name, None), |(kind, group)| (kind, Some(group)));
        let find = |kinds: &[Kind]| {
            let mut named = kinds.iter().filter(|known| known.resource.kind == kind);
            named.find(|known| group.is_none_or(|group| known.resource.group == group)).cloned()
        };
        let mut kinds = self.kinds.lock();
        if find(&kinds).is_none() {
            *kinds = self.discover()?;
        }
        find(&kinds).with_context(|| format!("the cluster has no kind {name}"))
    }

    fn discover(&self) -> Result<Vec<Kind>> {
        let discovery = Discovery::new(self.client());
        let discovery = finish(async { Ok(discovery.run_aggregated().await?) })?;
        let resources = discovery.groups_alphabetical().into_iter().flat_map(ApiGroup::resources_by_stability);
        Ok(resources.map(|(resource, can)| Kind { resource, namespaced: can.scope == Scope::Namespaced }).collect())
    }
}
