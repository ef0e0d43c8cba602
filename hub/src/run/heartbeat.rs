//! Each replica renews a Lease of its own, so that the others know whether the streams that it wrote down still exist.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use fairlead_runtime::{Action, Key, Scope, Store, Watch, Write};
use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta};
use kube::Client;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};

use super::Input;

/// Marks the Lease of a replica.
pub const LABEL: &str = "fairlead.dev/heartbeat";
const BEAT_EVERY: Duration = Duration::from_secs(3);
/// A replica whose Lease has stood still for this long, by our own clock, is dead.
const DEAD_AFTER: Duration = Duration::from_secs(10);
const DELETED_AFTER: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct Heartbeat {
    client: Client,
    key: Key,
    replica: String,
}

impl Heartbeat {
    /// The heartbeat of the process `replica`, in the Lease `key`.
    pub fn new(client: Client, key: Key, replica: String) -> Self {
        Self { client, key, replica }
    }

    /// Beats, and reports each change in the set of live replicas. This one leaves it while it is cut off.
    pub async fn run(self, inputs: mpsc::Sender<Input>) -> anyhow::Result<()> {
        tokio::select! {
            failure = self.beat() => Err(failure),
            () = self.listen(inputs) => Ok(()),
        }
    }

    /// Tells the others at once that this replica is gone.
    pub async fn end(&self) {
        if let Err(cause) = Write::new::<Lease>(&self.key, Action::Delete(None)).send(&self.client).await {
            tracing::warn!("cannot delete this replica's Lease; it will expire: {cause}");
        }
    }

    /// Renews the Lease until the API server's history goes back, as when etcd is restored: no watch would notice.
    async fn beat(&self) -> anyhow::Error {
        let mut newest = 0;
        let mut ticks = interval(BEAT_EVERY);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let spec = LeaseSpec {
                holder_identity: Some(self.replica.clone()),
                lease_duration_seconds: DEAD_AFTER.as_secs().try_into().ok(),
                renew_time: Some(MicroTime(Timestamp::now())),
                ..Default::default()
            };
            let metadata = ObjectMeta { labels: Some([(LABEL.into(), "true".into())].into()), ..Default::default() };
            let write = Write::apply::<Lease>(&self.key, Lease { metadata, spec: Some(spec) });
            // A beat that fails shows as one that does not come back.
            let Ok(Ok(answer)) = timeout(BEAT_EVERY, write.send(&self.client)).await else { continue };
            let version = serde_json::from_str::<Lease>(&answer).ok().and_then(|lease| lease.metadata.resource_version);
            let version = version.and_then(|version| version.parse::<u64>().ok()).unwrap_or(newest);
            if version < std::mem::replace(&mut newest, version) {
                return anyhow::anyhow!("the management cluster has gone back to an earlier state: starting afresh");
            }
        }
    }

    async fn listen(&self, inputs: mpsc::Sender<Input>) {
        let scope = Scope { namespace: self.key.namespace.clone(), labels: Some(LABEL.to_owned()), ..Scope::default() };
        let (events, mut inbox) = mpsc::channel(16);
        let holder = |lease: Lease| lease.spec.and_then(|spec| spec.holder_identity).unwrap_or_default();
        let watch = Watch::new::<Lease>(&self.client, scope).run(holder, |event| events.send(event));
        let judge = async {
            let (mut leases, mut seen, mut reported) =
                (Store::<String>::default(), HashMap::<Key, Instant>::new(), None);
            loop {
                if let Ok(Some(event)) = timeout(Duration::from_secs(1), inbox.recv()).await {
                    // What silenced this replica may have silenced the others, so they all get their time anew.
                    let cut_off = seen.get(&self.key).is_some_and(|own| own.elapsed() >= DEAD_AFTER - BEAT_EVERY);
                    for change in leases.apply(event) {
                        if cut_off && change.key == self.key {
                            seen.values_mut().for_each(|at| *at = Instant::now());
                        }
                        seen.insert(change.key, Instant::now());
                    }
                    seen.retain(|key, _| leases.contains(key));
                }
                // Our own beats come through the same watch. While they do not, silence says nothing about the others.
                let Some(&own) = seen.get(&self.key).filter(|_| leases.is_listed(&self.key.namespace)) else {
                    continue;
                };
                let silent_for =
                    |key: &Key| seen.get(key).map_or(Duration::ZERO, |at| own.saturating_duration_since(*at));
                let alive =
                    leases.iter().filter(|(key, _)| silent_for(key) < DEAD_AFTER).map(|(_, lease)| lease.value.clone());
                let mut alive: BTreeSet<String> = alive.collect();
                if own.elapsed() >= DEAD_AFTER {
                    alive.remove(&self.replica);
                }
                if reported.replace(alive.clone()).as_ref() != Some(&alive) {
                    drop(inputs.send(Input::Replicas(alive)).await);
                }
                if let Some((key, lease)) = leases.iter().find(|(key, _)| silent_for(key) > DELETED_AFTER) {
                    // Another replica may be first, and a failure is tried again in a second.
                    drop(Write::delete::<Lease>(key, &lease.revision).send(&self.client).await);
                }
            }
        };
        tokio::join!(watch, judge);
    }
}
