//! Counts the connections that are open in a Proxy's Envoys, when its budget asks for that.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;
use std::time::Duration;

use fairlead_bootstrap::USAGE_PATH;
use fairlead_envoy::Usage;
use fairlead_runtime::Key;
use futures::future::join_all;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use crate::envoy_stats;
use crate::envoy_stats::REST;
use crate::serve::Count;

/// How long a count waits for the Envoys to take the limits that it is about. A tenant can keep them busy for ever.
const SYNC_PATIENCE: Duration = Duration::from_secs(2);
const SYNC_POLL: Duration = Duration::from_millis(20);
/// How long a count tries again for an Envoy that has answered before. New limits of every tenant may be waiting for it.
const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);

/// The counts that are under way.
#[derive(Default)]
pub struct Counter {
    running: JoinSet<(Key, Usage, History)>,
    histories: HashMap<Key, History>,
}

/// What the last count of a Proxy's Envoys has shown about them.
#[derive(Default)]
struct History {
    /// The Envoys that have answered, and are therefore waited for.
    answering: BTreeSet<IpAddr>,
    /// The Envoys that have not answered, of which the log has told.
    silent: BTreeSet<IpAddr>,
    rested_at: Option<Instant>,
}

impl Counter {
    pub fn start(&mut self, count: Count) {
        let history = self.histories.remove(&count.proxy).unwrap_or_default();
        self.running.spawn(run(count, history));
    }

    /// Waits for a count to end. Safe to cancel.
    pub async fn next(&mut self) -> Option<(Key, Usage)> {
        let (proxy, usage, history) = self.running.join_next().await?.ok()?;
        self.histories.insert(proxy.clone(), history);
        Some((proxy, usage))
    }

    /// Forgets the Proxies that no longer exist.
    pub fn retain(&mut self, exists: impl Fn(&Key) -> bool) {
        self.histories.retain(|proxy, _| exists(proxy));
    }
}

async fn run(Count { proxy, xds_cache, pods }: Count, history: History) -> (Key, Usage, History) {
    let asked = Instant::now();
    sleep_until(history.rested_at.unwrap_or(asked)).await;
    sleep(SYNC_POLL).await;
    while xds_cache.sync_summary().lag >= asked.elapsed() && asked.elapsed() < SYNC_PATIENCE {
        sleep(SYNC_POLL).await;
    }
    let began = Instant::now();
    let is_connected = |name: &String| xds_cache.reports().contains_key(name);
    let read_pod = async |(name, address): &(String, IpAddr)| loop {
        match read(*address).await {
            // An Envoy that is too busy to answer may be the one that holds too much.
            Err(_)
                if history.answering.contains(address) && began.elapsed() < ANSWER_PATIENCE && is_connected(name) =>
            {
                sleep(RETRY).await;
            }
            outcome => break (outcome, began.elapsed()),
        }
    };
    let (mut usage, mut next, mut spent) = (Usage::default(), History::default(), Duration::ZERO);
    for ((name, address), (outcome, took)) in pods.iter().zip(join_all(pods.iter().map(read_pod)).await) {
        match outcome {
            Ok(open) => {
                (usage, spent) = (usage.max(open), spent.max(took));
                next.answering.insert(*address);
            }
            Err(error) => {
                if !history.silent.contains(address) && is_connected(name) {
                    tracing::warn!(%proxy, %address, "cannot count an Envoy's connections, so let the hub reach its port 8002: {error}");
                }
                next.silent.insert(*address);
            }
        }
    }
    next.rested_at = Some(Instant::now() + spent.min(RETRY) * REST);
    (proxy, usage, next)
}

async fn read(envoy: IpAddr) -> anyhow::Result<Usage> {
    let mut usage = Usage::default();
    envoy_stats::read(envoy, USAGE_PATH, |line| usage.read(line)).await?;
    Ok(usage)
}
