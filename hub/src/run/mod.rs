//! The edges of the hub: everything that waits for the network or the clock.

mod control;
mod health_ports;
mod heartbeat;
mod inventory;
mod key_usage;
mod usage;
mod watches;
mod xds;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use fairlead_api::names;
use fairlead_runtime::{Election, Key, probes, shutdown};
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;

use self::control::Control;
use self::heartbeat::Heartbeat;
pub use self::heartbeat::LABEL as HEARTBEAT_LABEL;
use self::watches::{Behind, Watches};
use crate::cache::CrdCache;
use crate::settings::Settings;
use crate::state::Observation;
use crate::sync::Access;
use crate::trace::{Query, Traces};

/// Bounds the memory of a listing: a watch waits while this many inputs do.
const INPUT_BACKLOG: usize = 256;
const STOP_DEADLINE: Duration = Duration::from_secs(3);

/// All that reaches the control loop, in one order.
enum Input {
    /// A watch event.
    Observed(Observation),
    /// The hub processes that are alive.
    Replicas(BTreeSet<String>),
    /// All that the API server held when these waiters asked has come before this.
    CaughtUp(Vec<oneshot::Sender<()>>),
    /// A trace wants to read the state.
    Query(Query),
    /// The NodeSets whose health port has never answered.
    SilentHealthPorts(BTreeSet<Key>),
    /// Whether the TLS key of this destination may only decrypt.
    KeyUsage(Key, bool),
}

/// Runs a replica of the hub until it is asked to stop.
pub async fn run(settings: Settings) -> anyhow::Result<()> {
    let stop = shutdown::on_signal()?;
    let client = kube::Client::try_default().await.context("cannot configure a client for the management cluster")?;
    let listen = |port| probes::listen(port).with_context(|| format!("cannot listen on port {port}"));
    let replica = format!("{}_{:08x}", settings.pod_name, rand::random::<u32>());
    let home = |name: &str| Key::new(settings.namespace.as_str(), name);
    let (authority, version) = (home(&settings.authority_secret), env!("CARGO_PKG_VERSION").to_owned());
    tracing::info!(version, replica, "starting");

    let crds = Arc::new(RwLock::new(CrdCache::default()));
    let identity = crate::sync::Settings { replica: replica.clone(), authority: authority.clone(), version };
    let access = Access::new(client.clone(), identity, crds.clone());
    let (inputs, inbox) = mpsc::channel(INPUT_BACKLOG);
    let heartbeat = Heartbeat::new(client.clone(), home(&settings.pod_name), replica.clone());
    let (listed, mut is_listed) = watch::channel(false);

    let behind = Behind::default();

    let mut background = JoinSet::new();
    let ready = readiness(is_listed.clone(), access.clone(), crds.clone(), replica.clone(), behind.clone());
    let probes = probes::serve(listen(settings.probe_port)?, ready);
    background.spawn(async { probes.await.context("cannot serve probes") });
    let metrics = crate::metrics::serve(listen(settings.metrics_port)?, crds.clone(), access.clone());
    background.spawn(async { metrics.await.context("cannot serve metrics") });
    let Some(found) = stop.run_until_cancelled(crate::credentials::ensure_authority(&client, &authority)).await else {
        return Ok(());
    };
    found?;
    background.spawn(heartbeat.clone().run(inputs.clone()));

    background.spawn(health_ports::watch(inputs.clone()));
    let shared = Arc::new(settings.clone());
    background.spawn(key_usage::watch(shared.clone(), access.clone(), inputs.clone()));
    let traces = Traces::new(shared, access.clone(), inputs.clone(), Input::Query);
    let watches = Watches::start(&client, &settings.namespace, inputs, behind, &mut background);
    let (reports, report_inbox) = mpsc::unbounded_channel();
    let catch_up = watches.catch_up();
    let election = Election::join(client.clone(), home(names::HUB), replica.clone());
    let control = Control::new(settings.clone(), client, replica, crds.clone(), access.clone(), watches);
    let (envoys, outside) = xds::routes(access.clone(), crds, control.xds_caches(), catch_up.clone(), reports);
    background.spawn(inventory::serve(control.xds_caches()));
    background.spawn(traces.clone().serve_operator());

    let mut servers = JoinSet::new();
    let (agent_port, xds_port, serving) = (listen(settings.agent_port)?, listen(settings.xds_port)?, stop.clone());
    servers.spawn(async move {
        if serving.run_until_cancelled(async { is_listed.wait_for(|listed| *listed).await.is_ok() }).await != Some(true)
        {
            return Ok(());
        }
        let outside = outside.add_service(traces.for_agents());
        let agents = access.clone().serve_agents(agent_port, outside, move || catch_up.ask(), serving.clone());
        tokio::try_join!(agents, access.serve_envoys(xds_port, envoys, serving)).map(drop)
    });

    let outcome = tokio::select! {
        ended = control.run(inbox, report_inbox, election.leadership(), listed, stop.clone()) => ended,
        Some(ended) = background.join_next() => ended.context("a task failed").and_then(|ended| ended),
        Some(ended @ (Err(_) | Ok(Err(_)))) = servers.join_next() => ended.context("a server failed").and_then(|ended| ended),
    };
    stop.cancel();
    let goodbye = async {
        tokio::join!(election.resign(), servers.join_all());
        heartbeat.end().await;
    };
    if tokio::time::timeout(STOP_DEADLINE, goodbye).await.is_err() {
        tracing::warn!("stopping without having told the API server");
    }
    outcome
}

fn readiness(
    listed: watch::Receiver<bool>,
    access: Arc<Access>,
    crds: Arc<RwLock<CrdCache>>,
    replica: String,
    behind: Behind,
) -> impl Fn() -> Result<(), String> + Clone + Send + Sync {
    move || {
        let reasons = [
            (*listed.borrow(), "the stored state has not been read yet"),
            (access.has_authority(), "the certificate authority's Secret is not usable"),
            (crds.read().replicas.contains(&replica), "the API server does not answer"),
            (!behind.is_set(), "a watch cannot catch up with the API server"),
        ];
        reasons.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, reason)| Err(reason.to_owned()))
    }
}
