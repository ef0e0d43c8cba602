//! The life of the process: watch always, and lead while the Lease is ours.

mod downloader;
mod fetcher;
mod optional_crd;
mod term;
mod watches;

use std::sync::atomic::Ordering;
use std::time::Duration;

use anyhow::Context;
use fairlead_runtime::{Election, Key, probes, shutdown};
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use self::term::Term;
use self::watches::Watches;
use crate::link::Process;
use crate::link::trace::LinkState;
use fairlead_translation::features;
use fairlead_translation::options::Options;

const RETRY: Duration = Duration::from_secs(1);
const READ_DEADLINE: Duration = Duration::from_secs(5);

/// Runs the agent until it is told to stop.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let stop = shutdown::on_signal()?;
    tracing::info!(version = crate::VERSION, hub = options.hub.address, "starting");
    let client = Client::try_default().await.context("cannot find the tenant cluster's API server")?;
    let mut tasks = JoinSet::new();
    let registry = features::registry(&options);
    let mut watches = Watches::start(&client, &registry, &options, &mut tasks);
    watches.probe_nodes(&options.policy, &mut tasks);
    watches.probe_connectors(&options, &mut tasks);

    let listener = probes::listen(options.probe_port).context("cannot listen on --probe-port")?;
    let listed = watches.listed.clone();
    let ready = move || match listed.load(Ordering::Relaxed) {
        true => Ok(()),
        false => Err("not every kind has been listed yet: the log names any that cannot be".to_owned()),
    };
    tasks.spawn(async move { drop(probes::serve(listener, ready).await) });
    let listener = probes::listen(options.metrics_port).context("cannot listen on --metrics-port")?;
    tasks.spawn(async move { drop(crate::metrics::serve(listener).await) });
    let link_state = LinkState::default();
    tasks.spawn(link_state.clone().serve());

    // A replica that cannot read the cluster must not keep the Lease from one that can.
    let Some(cluster) = stop.run_until_cancelled(watches.follow_until(cluster_uid(&client))).await else {
        return Ok(());
    };
    let id = format!("{:032x}", rand::random::<u128>());
    let holder = format!("{}_{id}", options.pod.pod_name.as_deref().unwrap_or("fairlead-agent"));
    let election = Election::join(client.clone(), Key::new(&*options.pod.namespace, &*options.lease), holder);
    let (hub, pod, tunnel) = (options.hub.clone(), options.pod.clone(), options.tunnel.clone());
    let process = Process { client, hub, pod, tunnel, id, cluster, link_state };

    let terms = async {
        while stop.run_until_cancelled(watches.await_turn(election.leadership())).await.is_some() {
            tracing::info!("now the leader");
            Term::begin(&process, &options, &registry, &mut watches.cache)
                .run(&mut watches.updates, election.leadership(), &stop)
                .await?;
            tracing::info!("no longer the leader");
        }
        Ok(())
    };
    let outcome = tokio::select! {
        outcome = terms => outcome,
        ended = tasks.join_next() => Err(anyhow::anyhow!("a watch or a server ended: {ended:?}")),
    };
    election.resign().await;
    outcome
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
