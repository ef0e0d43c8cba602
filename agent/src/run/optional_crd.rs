//! Watches a kind whose CRD may be absent, may come later, and may serve any of several versions.

use std::sync::Arc;

use anyhow::ensure;
use fairlead_api::labels::annotation;
use fairlead_api::tenant_cluster::GATEWAY_API;
use fairlead_runtime::{Event, Kind, Scope, Store, Watch};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use serde::Deserialize;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use fairlead_translation::cache::{Registered, Source, Update};

/// The watch of one CRD, and that of its objects.
#[derive(Clone)]
pub(super) struct OptionalWatch {
    definition: Watch,
    state: Arc<Mutex<State>>,
}

struct State {
    client: Client,
    registered: Registered,
    scope: Scope,
    updates: mpsc::Sender<Update>,
    definitions: Store<Installed>,
    /// The kind in the version that the CRD serves, if any. `None` until the CRDs are listed.
    served: Option<Option<Kind>>,
    objects: Option<Watch>,
    task: JoinSet<()>,
}

/// What is kept of a CRD.
struct Installed {
    /// The kind in the version to watch, if one is served.
    kind: Option<Kind>,
    /// The release of Gateway API that the CRD names. Empty: none.
    release: String,
}

/// A CRD without its schemas, which are most of it.
#[derive(Deserialize)]
struct Definition {
    metadata: ObjectMeta,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize)]
struct Spec {
    versions: Vec<Version>,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
}

#[derive(Default, Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Deserialize)]
struct Condition {
    r#type: String,
    status: String,
}

impl Definition {
    fn installed(&self, source: &Source) -> Installed {
        let release = annotation(&self.metadata, "gateway.networking.k8s.io/bundle-version").unwrap_or_default();
        Installed { kind: self.choose(source), release: release.into() }
    }

    fn choose(&self, source: &Source) -> Option<Kind> {
        let mut conditions = self.status.conditions.iter().flatten();
        conditions.find(|condition| condition.r#type == "Established" && condition.status == "True")?;
        let served = |name: &&&str| self.spec.versions.iter().any(|version| version.served && version.name == **name);
        let chosen = source.versions.iter().find(served);
        if chosen.is_none() {
            let versions = source.versions.join(", ");
            tracing::warn!(kind = source.kind, "its CRD serves none of {versions}, so its objects are not read");
        }
        chosen.map(|version| source.in_version(version))
    }
}

impl OptionalWatch {
    pub fn start(
        client: &Client,
        registered: Registered,
        scope: Scope,
        updates: &mpsc::Sender<Update>,
        tasks: &mut JoinSet<()>,
    ) -> Self {
        let source = registered.source;
        let fields = Some(format!("metadata.name={}.{}", source.plural, source.group));
        let definition = Watch::new::<CustomResourceDefinition>(client, Scope { fields, ..Scope::default() });
        let state = Arc::new(Mutex::new(State {
            client: client.clone(),
            registered,
            scope,
            updates: updates.clone(),
            definitions: Store::default(),
            served: None,
            objects: None,
            task: JoinSet::new(),
        }));
        let this = Self { definition: definition.clone(), state: state.clone() };
        let read = move |json: &str| Ok(serde_json::from_str::<Definition>(json)?.installed(&source));
        tasks.spawn(definition.run_json(read, move |event| {
            let state = state.clone();
            async move { state.lock().await.observe(event).await }
        }));
        this
    }

    /// Waits until the watches of the CRD and of its objects have [caught up](Watch::caught_up).
    pub async fn caught_up(&self) -> anyhow::Result<()> {
        let (served, objects) = {
            let state = self.state.lock().await;
            (state.served.clone(), state.objects.clone())
        };
        futures::future::try_join_all(objects.iter().chain([&self.definition]).map(Watch::caught_up)).await?;
        ensure!(self.state.lock().await.served == served, "a CRD has just changed");
        Ok(())
    }
}

impl State {
    async fn observe(&mut self, event: Event<Installed>) {
        self.definitions.apply(event);
        let installed = self.definitions.iter().map(|(_, entry)| &entry.value).next();
        let (kind, release) = (installed.and_then(|it| it.kind.clone()), installed.map(|it| it.release.clone()));
        if self.registered.source.group == GATEWAY_API {
            let _ = self.updates.send(Update::BundleVersion(self.registered.source.kind, release)).await;
        }
        if !self.definitions.is_listed("") || self.served.as_ref() == Some(&kind) {
            return;
        }
        let Registered { id, source, .. } = self.registered;
        if self.served.replace(kind.clone()).is_some() {
            tracing::info!(
                kind = source.kind,
                version = kind.as_ref().map(|kind| &*kind.api_version),
                "its CRD has changed"
            );
        }
        self.task.shutdown().await;
        let _ = self.updates.send(Update::Served(id, kind.clone())).await;
        self.objects = kind.map(|kind| Watch::of(&self.client, kind, self.scope.clone()));
        match self.objects.clone() {
            Some(watch) => drop(self.task.spawn(super::watches::follow(watch, self.registered, self.updates.clone()))),
            None => {
                for event in [Event::Listing(Arc::default()), Event::Listed(Arc::default())] {
                    let _ = self.updates.send(Update::Objects(id, event)).await;
                }
            }
        }
    }
}
