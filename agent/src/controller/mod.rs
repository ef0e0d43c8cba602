//! The life of the process: watch always, and lead while the Lease is ours.

mod contention;
mod term;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use fairlead_runtime::{Election, Key, Leadership, Scope, Target, Watch, Write, probes, shutdown};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::term::Term;
use crate::cluster::{Cluster, Node, Service, Slice, Update};
use crate::notice::Notice;
use crate::options::{self, Options};

const UPDATES: usize = 256;
const RETRY: Duration = Duration::from_secs(1);
const READ_DEADLINE: Duration = Duration::from_secs(5);

/// What stays the same for as long as the process runs.
#[derive(Clone)]
pub(crate) struct Process {
    pub client: Client,
    pub hub: options::Hub,
    pub pod: options::Pod,
    /// Random, to tell this process from a clone with the same credentials.
    pub id: String,
    /// The UID of the namespace `kube-system`.
    pub cluster: String,
}

impl Process {
    /// An Event on the agent's own pod, if it runs in one.
    pub fn event(&self, notice: &Notice) -> Option<Write> {
        let pod = Target::of::<core::Pod>(&Key::new(&*self.pod.namespace, self.pod.pod_name.as_deref()?));
        Some(notice.announce(&pod, self.pod.pod_uid.as_deref().unwrap_or_default(), Timestamp::now()))
    }
}

/// The cluster, and the watches that feed it.
struct Feed {
    cluster: Cluster,
    watches: Vec<Watch>,
    updates: mpsc::Receiver<Update>,
    listed: Arc<AtomicBool>,
}

/// Runs the agent until it is told to stop.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = shutdown::on_signal()?;
    tracing::info!(version = crate::VERSION, hub = options.hub.address, "starting");
    let client = Client::try_default().await.context("cannot find the tenant cluster's API server")?;
    let mut tasks = JoinSet::new();
    let mut feed = Feed::start(&client, &mut tasks);

    let listener = probes::listen(options.probe_port).context("cannot listen on --probe-port")?;
    let listed = feed.listed.clone();
    let ready = move || match listed.load(Ordering::Relaxed) {
        true => Ok(()),
        false => Err("Services, EndpointSlices and Nodes have not been listed yet".to_owned()),
    };
    tasks.spawn(async move { drop(probes::serve(listener, ready).await) });

    // A replica that cannot read the cluster must not keep the Lease from one that can.
    let Some(cluster) = stop.run_until_cancelled(feed.follow_until(cluster_uid(&client))).await else { return Ok(()) };
    let id = format!("{:032x}", rand::random::<u128>());
    let holder = format!("{}_{id}", options.pod.pod_name.as_deref().unwrap_or("fairlead-agent"));
    let election = Election::join(client.clone(), Key::new(&*options.pod.namespace, &*options.lease), holder);
    let process = Process { client, hub: options.hub.clone(), pod: options.pod.clone(), id, cluster };

    let terms = async {
        while stop.run_until_cancelled(feed.await_turn(election.leadership())).await.is_some() {
            tracing::info!("leading");
            Term::begin(&process, &options, &mut feed.cluster)
                .run(&mut feed.updates, election.leadership(), &stop)
                .await?;
            tracing::info!("no longer leading");
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = terms => outcome,
        ended = tasks.join_next() => Err(anyhow::anyhow!("a watch or the probe server ended: {ended:?}")),
    };
    election.resign().await;
    outcome
}

impl Feed {
    fn start(client: &Client, tasks: &mut JoinSet<()>) -> Self {
        let (sender, updates) = mpsc::channel(UPDATES);
        let watches = vec![
            watch::<core::Service, _>(client, tasks, &sender, Service::of, Update::Service),
            watch::<EndpointSlice, _>(client, tasks, &sender, Slice::of, Update::Slice),
            watch::<core::Node, _>(client, tasks, &sender, Node::of, Update::Node),
        ];
        Self { cluster: Cluster::default(), watches, updates, listed: Arc::default() }
    }

    /// Keeps the stores warm until they are listed and `goal` is reached.
    async fn follow_until<T>(&mut self, goal: impl Future<Output = T>) -> T {
        let mut goal = std::pin::pin!(goal);
        loop {
            self.listed.store(self.cluster.is_listed(), Ordering::Relaxed);
            tokio::select! {
                Some(update) = self.updates.recv() => drop(self.cluster.apply(update)),
                reached = &mut goal, if self.cluster.is_listed() => return reached,
                else => std::future::pending().await,
            }
        }
    }

    /// Returns once this replica leads and knows all that the last leader can have known. An inventory from older
    /// stores would make the hub delete what was created since.
    async fn await_turn(&mut self, mut leadership: Leadership) {
        let watches = self.watches.clone();
        self.follow_until(async {
            loop {
                leadership.gained().await;
                match futures::future::try_join_all(watches.iter().map(Watch::caught_up)).await {
                    Ok(_) if leadership.is_held() => return,
                    Ok(_) => {}
                    Err(cause) => {
                        tracing::warn!("holding the Lease, but not yet up to date with the API server: {cause:#}");
                        sleep(RETRY).await;
                    }
                }
            }
        })
        .await;
        for _ in 0..self.updates.len() {
            if let Ok(update) = self.updates.try_recv() {
                self.cluster.apply(update);
            }
        }
    }
}

fn watch<K, T>(
    client: &Client,
    tasks: &mut JoinSet<()>,
    updates: &mpsc::Sender<Update>,
    project: fn(K) -> T,
    wrap: fn(fairlead_runtime::Event<T>) -> Update,
) -> Watch
where
    K: Resource<DynamicType = ()> + DeserializeOwned + 'static,
    T: Send + 'static,
{
    let (watch, updates) = (Watch::new::<K>(client, Scope::default()), updates.clone());
    tasks.spawn(watch.clone().run(project, move |event| {
        let (updates, update) = (updates.clone(), wrap(event));
        async move { drop(updates.send(update).await) }
    }));
    watch
}

async fn cluster_uid(client: &Client) -> String {
    let namespaces = Api::<core::Namespace>::all(client.clone());
    let read = async || {
        let namespace = timeout(READ_DEADLINE, namespaces.get("kube-system")).await??;
        namespace.metadata.uid.context("it has no UID")
    };
    loop {
        match read().await {
            Ok(uid) => return uid,
            Err(cause) => {
                tracing::warn!("cannot read the namespace kube-system, which identifies the cluster: {cause:#}")
            }
        }
        sleep(RETRY).await;
    }
}
