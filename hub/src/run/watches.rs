//! The hub's watches, and the means to know that they have caught up.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use fairlead_api::{
    AddressPool, Export, HubConfig, Ledger, LoadBalancer, NodeSet, Proxy, Route, Tenant, labels, names,
};
use fairlead_runtime::{Event, Scope, Watch};
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Namespace, Node, Pod, Secret, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};
use tokio::task::{AbortHandle, JoinSet};

use super::Input;
use crate::allocate::PageRecord;
use crate::cache::workloads::Applied;
use crate::world::ingest::Observation;

const CATCH_UP_RETRY: Duration = Duration::from_millis(300);
const SECRETS_PATIENCE: Duration = Duration::from_secs(3);

/// The running watches. The hub may read Secrets only in its own namespace and its tenants', so each of those has one.
pub struct Watches {
    client: Client,
    inputs: mpsc::Sender<Input>,
    secrets: HashMap<Arc<str>, (Watch, AbortHandle)>,
    certified: Certified,
    for_streams: CatchUp,
    /// Has rounds of its own. A leader that stops sends its streams here just before it hands on the Lease, and to
    /// wait for their round would double the time without a leader.
    for_leading: CatchUp,
}

/// The watches of the Secrets of those tenants that have sent some, and so serve them to Envoy.
type Certified = Arc<DashMap<Arc<str>, Watch>>;

/// Asks to be told when the hub has taken in all that the API server holds now.
#[derive(Clone)]
pub struct CatchUp(mpsc::UnboundedSender<oneshot::Sender<()>>);

impl CatchUp {
    /// The answer comes only once it is true, however long that takes.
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

impl Starter<'_> {
    fn watch<K, T>(
        &mut self,
        scope: &Scope,
        project: impl Fn(K) -> T + Send + Sync + 'static,
        wrap: fn(Event<T>) -> Observation,
    ) where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + 'static,
        T: Send + 'static,
    {
        let (watch, inputs) = (Watch::new::<K>(self.client, scope.clone()), self.inputs.clone());
        self.started.push(watch.clone());
        self.tasks.spawn(async move {
            watch.run(project, |event| inputs.send(Input::Observed(Box::new(wrap(event))))).await;
            Ok(())
        });
    }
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
        use Observation as O;
        let (all, home) = (Scope::default(), namespace.to_owned());
        let ours = Scope { labels: Some(format!("{}={}", labels::MANAGED_BY, names::HUB)), ..Scope::default() };
        let mut start = Starter { client, inputs: &inputs, tasks, started: Vec::new() };
        start.watch(&all, |o: HubConfig| o, O::Config);
        start.watch(&all, |o: Tenant| o, O::Tenant);
        start.watch(&all, |o: Proxy| o, O::Proxy);
        start.watch(&all, |o: LoadBalancer| o.into(), O::Balancer);
        start.watch(&all, |o: NodeSet| o.into(), O::NodeSet);
        start.watch(&all, |o: Route| o.into(), O::Route);
        start.watch(&all, |o: Export| o.into(), O::Export);
        start.watch(&all, |o: AddressPool| o.into(), O::Pool);
        start.watch(&all, move |o: Ledger| PageRecord::read(o, &home), O::Page);
        start.watch(&all, |o: Namespace| o.into(), O::Namespace);
        start.watch(&all, |o: Service| o.into(), O::Service);
        start.watch(&all, |o: Node| o.into(), O::Node);
        start.watch(&secrets_in(namespace.into()), |o: Secret| o.into(), O::Secret);
        start.watch(&ours, |o: EndpointSlice| o.into(), O::Slice);
        start.watch(&ours, |o: Pod| o.into(), O::Pod);
        start.watch(&ours, |o: Deployment| o.into(), O::Deployment);
        start.watch(&ours, |o: DaemonSet| o.into(), O::DaemonSet);
        start.watch(&ours, |o: PodDisruptionBudget| Applied::of(&o.metadata), O::Budget);
        start.watch(&ours, |o: NetworkPolicy| Applied::of(&o.metadata), O::NetworkPolicy);
        start.watch(&ours, |o: RoleBinding| Applied::of(&o.metadata), O::Binding);

        let (started, certified) = (start.started, Certified::default());
        let [for_streams, for_leading] = behind.0.map(|behind| {
            let (asks, askers) = mpsc::unbounded_channel();
            tasks.spawn(answer(askers, started.clone(), certified.clone(), inputs.clone(), behind));
            CatchUp(asks)
        });
        Self { client: client.clone(), inputs, secrets: HashMap::new(), certified, for_streams, for_leading }
    }

    /// A handle for new streams to ask with.
    pub fn catch_up(&self) -> CatchUp {
        self.for_streams.clone()
    }

    /// Asks for a replica that is about to lead.
    pub fn catch_up_to_lead(&self) -> oneshot::Receiver<()> {
        self.for_leading.ask()
    }

    /// Stops watching a tenant's Secrets, and says whether they were watched.
    pub fn drop_secrets(&mut self, namespace: &str) -> bool {
        self.certified.remove(namespace);
        self.secrets.remove(namespace).inspect(|(_, task)| task.abort()).is_some()
    }

    /// The tenants' namespaces whose Secrets are watched.
    pub fn followed(&self) -> impl Iterator<Item = &Arc<str>> {
        self.secrets.keys()
    }

    /// Makes catching up cover a tenant's Secrets from now on.
    pub fn await_secrets(&self, namespace: &Arc<str>) {
        if let Some((watch, _)) = self.secrets.get(namespace) {
            self.certified.entry(namespace.clone()).or_insert_with(|| watch.clone());
        }
    }

    /// Watches a tenant's Secrets.
    pub fn follow_secrets(&mut self, namespace: &Arc<str>) {
        if self.secrets.contains_key(namespace) {
            return;
        }
        let (watch, inputs) = (Watch::new::<Secret>(&self.client, secrets_in(namespace.clone())), self.inputs.clone());
        let progress = watch.clone();
        let deliver = async move {
            watch
                .run(
                    |secret: Secret| secret.into(),
                    |event| inputs.send(Input::Observed(Box::new(Observation::Secret(event)))),
                )
                .await;
        };
        self.secrets.insert(namespace.clone(), (progress, tokio::spawn(deliver).abort_handle()));
    }
}

fn secrets_in(namespace: Arc<str>) -> Scope {
    Scope { namespace, fields: Some("type!=helm.sh/release.v1".to_owned()), ..Scope::default() }
}

/// Answers all who have asked so far with one round of checks, begun after they asked.
async fn answer(
    mut askers: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
    watches: Vec<Watch>,
    certified: Certified,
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
        let tenants: Vec<Watch> = certified.iter().map(|watch| watch.clone()).collect();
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
