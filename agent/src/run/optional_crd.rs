//! Watches a kind whose CRD may be absent, may come later, and may serve any of several versions.

use std::sync::Arc;

use anyhow::ensure;
use fairlead_runtime::{Event, Kind, Scope, Store, Watch};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use serde::Deserialize;
use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;

use crate::cache::{Registered, Source, Update};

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
    definitions: Store<Option<Kind>>,
    /// The kind in the version that the CRD serves, if any. `None` until the CRDs are listed.
    served: Option<Option<Kind>>,
    objects: Option<Watch>,
    task: JoinSet<()>,
}

/// A CRD without its schemas, which are most of it.
#[derive(Deserialize)]
struct Definition {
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
        let read = move |json: &str| Ok(serde_json::from_str::<Definition>(json)?.choose(&source));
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
    async fn observe(&mut self, event: Event<Option<Kind>>) {
        self.definitions.apply(event);
        let kind = self.definitions.iter().find_map(|(_, entry)| entry.value.clone());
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
