//! The hub's watches, and the means to know that they have caught up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use fairlead_runtime::{Event, Watch};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::Input;
use crate::state::kinds;
use crate::state::kinds::{Visitor, WatchedKind};

const CATCH_UP_RETRY: Duration = Duration::from_millis(300);
const SECRETS_PATIENCE: Duration = Duration::from_secs(3);

/// The running watches. The hub may read Secrets only in its own namespace and its tenants', so each of those has one.
pub struct Watches {
    client: Client,
    inputs: mpsc::Sender<Input>,
    secrets: HashMap<Arc<str>, (Watch, AbortHandle)>,
    with_tls: TenantSecretWatches,
    for_streams: CatchUp,
    /// Catches up for a new leader, in rounds of its own. A leader that stops sends its streams here just before it
    /// hands on the Lease, and to wait for their round would double the time without a leader.
    for_leading: CatchUp,
}

/// The watches of the Secrets of those tenants that have sent some, and so serve them to Envoy.
type TenantSecretWatches = Arc<DashMap<Arc<str>, Watch>>;

/// Asks to be told when the hub has taken in all that the API server holds now.
#[derive(Clone)]
pub struct CatchUp(mpsc::UnboundedSender<oneshot::Sender<()>>);

impl CatchUp {
    /// Asks to hear when the hub has caught up. The answer comes only once it is true, however long that takes.
    pub fn ask(&self) -> oneshot::Receiver<()> {
        let (done, answer) = oneshot::channel();
        // If nobody listens the hub is stopping, and the receiver says so.
        drop(self.0.send(done));
        answer
    }
}

/// Whether the watches fail to catch up. Each series of rounds has a flag, which only its own success clears.
#[derive(Clone, Default)]
pub struct Behind([Arc<AtomicBool>; 2]);

impl Behind {
    pub fn is_set(&self) -> bool {
        self.0.iter().any(|flag| flag.load(Ordering::Relaxed))
    }
}

struct Starter<'a> {
    client: &'a Client,
    inputs: &'a mpsc::Sender<Input>,
    tasks: &'a mut JoinSet<anyhow::Result<()>>,
    started: Vec<Watch>,
}

impl Visitor for Starter<'_> {
    fn visit<K, T>(&mut self, kind: WatchedKind<T>)
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Into<T> + Send + 'static,
        T: Send + 'static,
    {
        let watch = Watch::new::<K>(self.client, kind.scope.clone());
        self.started.extend(kind.is_essential.then(|| watch.clone()));
        self.tasks.spawn(deliver::<K, T>(watch, kind, self.inputs.clone()));
    }
}

/// Hands the events of a watch to the control loop.
async fn deliver<K, T>(watch: Watch, kind: WatchedKind<T>, inputs: mpsc::Sender<Input>) -> anyhow::Result<()>
where
    K: Resource + DeserializeOwned + Into<T>,
    T: Send + 'static,
{
    let input = |event: Event<T>| Input::Observed(kind.observation(event));
    watch.run(K::into, |event| inputs.send(input(event))).await;
    Ok(())
}

impl Watches {
    /// Starts every watch but those of tenants' Secrets. `behind` is set while they fail to catch up.
    pub fn start(
        client: &Client,
        namespace: &str,
        inputs: mpsc::Sender<Input>,
        behind: Behind,
        tasks: &mut JoinSet<anyhow::Result<()>>,
    ) -> Self {
        let mut start = Starter { client, inputs: &inputs, tasks, started: Vec::new() };
        kinds::for_each(namespace, &mut start);
        let (started, with_tls) = (start.started, TenantSecretWatches::default());
        let [for_streams, for_leading] = behind.0.map(|behind| {
            let (asks, askers) = mpsc::unbounded_channel();
            tasks.spawn(answer(askers, started.clone(), with_tls.clone(), inputs.clone(), behind));
            CatchUp(asks)
        });
        Self { client: client.clone(), inputs, secrets: HashMap::new(), with_tls, for_streams, for_leading }
    }

    /// A handle for new streams to ask with.
    pub fn catch_up(&self) -> CatchUp {
        self.for_streams.clone()
    }

    /// Asks to hear when the hub has caught up, for a replica that is about to lead.
    pub fn catch_up_to_lead(&self) -> oneshot::Receiver<()> {
        self.for_leading.ask()
    }

    /// Stops watching a tenant's Secrets, and says whether they were watched.
    pub fn drop_secrets(&mut self, namespace: &str) -> bool {
        self.with_tls.remove(namespace);
        self.secrets.remove(namespace).inspect(|(_, task)| task.abort()).is_some()
    }

    /// The tenants' namespaces whose Secrets are watched.
    pub fn followed(&self) -> impl Iterator<Item = &Arc<str>> {
        self.secrets.keys()
    }

    /// Makes catching up cover a tenant's Secrets from now on.
    pub fn await_secrets(&self, namespace: &Arc<str>) {
        if let Some((watch, _)) = self.secrets.get(namespace) {
            self.with_tls.entry(namespace.clone()).or_insert_with(|| watch.clone());
        }
    }

    /// Watches a tenant's Secrets.
    pub fn follow_secrets(&mut self, namespace: &Arc<str>) {
        if self.secrets.contains_key(namespace) {
            return;
        }
        let kind = kinds::secrets(namespace.clone());
        let watch = Watch::new::<Secret>(&self.client, kind.scope.clone());
        let task = tokio::spawn(deliver::<Secret, _>(watch.clone(), kind, self.inputs.clone()));
        self.secrets.insert(namespace.clone(), (watch, task.abort_handle()));
    }
}

/// Answers all who have asked so far with one round of checks, begun after they asked.
async fn answer(
    mut askers: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    watches: Vec<Watch>,
    with_tls: TenantSecretWatches,
    inputs: mpsc::Sender<Input>,
    behind: Arc<AtomicBool>,
) -> anyhow::Result<()> {
    let mut waiting = Vec::new();
    loop {
        if waiting.is_empty() && !behind.load(Ordering::Relaxed) {
            let Some(first) = askers.recv().await else { return std::future::pending().await };
            waiting.push(first);
        }
        waiting.extend(std::iter::from_fn(|| askers.try_recv().ok()));
        // A tenant's watch may lack the RoleBinding that a leader would restore, and must not stop all others.
        let tenants: Vec<Watch> = with_tls.iter().map(|watch| watch.clone()).collect();
        let (outcome, _) = tokio::join!(
            futures::future::try_join_all(watches.iter().map(Watch::caught_up)),
            tokio::time::timeout(SECRETS_PATIENCE, futures::future::join_all(tenants.iter().map(Watch::caught_up))),
        );
        behind.store(outcome.is_err(), Ordering::Relaxed);
        match outcome {
            // The control loop is gone only when the hub is stopping.
            Ok(_) => drop(inputs.send(Input::CaughtUp(std::mem::take(&mut waiting))).await),
            Err(cause) => {
                tracing::debug!("not caught up: {cause:#}");
                waiting.retain(|asker| !asker.is_closed());
                tokio::time::sleep(CATCH_UP_RETRY).await;
            }
        }
    }
}
