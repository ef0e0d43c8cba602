//! Chooses one replica through a Lease.
//!
//! No two clocks are compared: a follower times how long the Lease has gone unchanged, and the holder stops acting
//! well before that can run out. A Lease does not fence, so the holder's writes still need their preconditions.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::{Api, Client};
use serde_json::json;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::{Key, Revision, Write};

/// How long a Lease must stand still before another replica takes it.
const EXPIRY: Duration = Duration::from_secs(10);
/// How long after the start of a renewal the holder may act.
const TERM: Duration = Duration::from_secs(8);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const POLL_EVERY: Duration = Duration::from_millis(400);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(3);

/// This replica's part in an election.
pub struct Election {
    leadership: Leadership,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

/// Tells whether this replica leads.
#[derive(Clone)]
pub struct Leadership(watch::Receiver<Option<Instant>>);

struct Candidate {
    client: Client,
    key: Key,
    identity: String,
    /// The last version of the Lease, and when we first saw it.
    seen: Option<(Revision, Instant)>,
    /// The version that our last attempt wrote.
    written: Option<Revision>,
}

impl Election {
    /// Competes for the Lease `key` as `identity`, which must be unique to this process.
    pub fn join(client: Client, key: Key, identity: String) -> Self {
        let (until, leadership) = watch::channel(None);
        let stop = CancellationToken::new();
        let candidate = Candidate { client, key, identity, seen: None, written: None };
        let task = tokio::spawn(candidate.run(until, stop.clone()));
        Self { leadership: Leadership(leadership), stop, task }
    }

    /// A handle that tells whether this replica leads.
    pub fn leadership(&self) -> Leadership {
        self.leadership.clone()
    }

    /// Leaves the election, and hands the Lease back if it is ours. Call it after the last write.
    pub async fn resign(self) {
        self.stop.cancel();
        if let Err(cause) = self.task.await {
            tracing::warn!("the election ended badly: {cause}");
        }
    }
}

impl Leadership {
    /// Whether this replica leads now. It reads the clock, so it is right even just after the process was frozen.
    pub fn is_held(&self) -> bool {
        self.0.borrow().is_some_and(|until| Instant::now() < until)
    }

    /// Returns once this replica leads. Safe to cancel.
    pub async fn gained(&mut self) {
        while !self.is_held() {
            if self.0.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Returns once this replica does not lead. Safe to cancel.
    pub async fn lost(&mut self) {
        while self.is_held() {
            let until = self.0.borrow_and_update().unwrap_or_else(Instant::now);
            tokio::select! {
                () = sleep_until(until) => {}
                Ok(()) = self.0.changed() => {}
            }
        }
    }
}

impl Candidate {
    async fn run(mut self, until: watch::Sender<Option<Instant>>, stop: CancellationToken) {
        let mut failing = false;
        loop {
            let started = Instant::now();
            let outcome = timeout(ATTEMPT_DEADLINE, self.attempt()).await.unwrap_or_else(|late| Err(late.into()));
            match &outcome {
                Ok(held) => drop(until.send_replace(held.then(|| started + TERM))),
                Err(cause) if !failing => {
                    tracing::warn!(lease = %self.key, "cannot take part in the election: {cause:#}")
                }
                Err(_) => {}
            }
            failing = outcome.is_err();
            let pause = if matches!(outcome, Ok(true)) { RENEW_EVERY } else { POLL_EVERY };
            if stop.run_until_cancelled(sleep(pause)).await.is_none() {
                break;
            }
        }
        if until.send_replace(None).is_some() && !matches!(timeout(ATTEMPT_DEADLINE, self.release()).await, Ok(Ok(())))
        {
            tracing::warn!(lease = %self.key, "could not hand the Lease back; it will expire");
        }
    }

    /// Takes or renews the Lease if it can be had, and says whether it is ours.
    async fn attempt(&mut self) -> anyhow::Result<bool> {
        let spec = LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: EXPIRY.as_secs().try_into().ok(),
            renew_time: Some(MicroTime(Timestamp::now())),
            ..LeaseSpec::default()
        };
        // A renewal is one request, so that it fits its deadline when the API server is slow.
        if let Some(revision) = self.written.take()
            && self.claim(self.replace(&revision, &spec)).await?
        {
            return Ok(true);
        }
        let write = match self.read().await? {
            None => Write::create::<Lease>(&self.key, Lease { spec: Some(spec), ..Lease::default() }),
            Some((revision, holder)) => {
                let since =
                    self.seen.take().filter(|(seen, _)| *seen == revision).map_or_else(Instant::now, |(_, at)| at);
                self.seen = Some((revision.clone(), since));
                if !holder.is_empty() && holder != self.identity && since.elapsed() < EXPIRY {
                    return Ok(false);
                }
                self.replace(&revision, &spec)
            }
        };
        self.claim(write).await
    }

    /// Sends a write that names us as the holder, and says whether it came first.
    async fn claim(&mut self, write: Write) -> anyhow::Result<bool> {
        match write.send(&self.client).await {
            Ok(answer) => {
                self.written = serde_json::from_str(&answer).ok().map(|lease: Lease| Revision::of(&lease.metadata));
                Ok(true)
            }
            Err(crate::WriteError::Stale(_)) => Ok(false),
            Err(cause) => Err(cause.into()),
        }
    }

    async fn release(&self) -> anyhow::Result<()> {
        if let Some((revision, _)) = self.read().await?.filter(|(_, holder)| *holder == self.identity) {
            self.replace(&revision, &LeaseSpec::default()).send(&self.client).await?;
        }
        Ok(())
    }

    fn replace(&self, revision: &Revision, spec: &LeaseSpec) -> Write {
        Write::replace::<Lease>(&self.key, revision, vec![("/spec", json!(spec))])
    }

    async fn read(&self) -> kube::Result<Option<(Revision, String)>> {
        let lease = Api::<Lease>::namespaced(self.client.clone(), &self.key.namespace).get_opt(&self.key.name).await?;
        Ok(lease.map(|lease| {
            (Revision::of(&lease.metadata), lease.spec.and_then(|spec| spec.holder_identity).unwrap_or_default())
        }))
    }
}
