//! Sends writes concurrently, one at a time for each object.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Duration;

use kube::Client;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, Span};

use crate::{ObjectRef, Write, WriteError};

/// How long a write's own watch event is awaited. Planning without it is safe, and only wastes a request.
const SETTLE: Duration = Duration::from_secs(2);
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LAST_BACKOFF: Duration = Duration::from_secs(8);
/// How long a failure is remembered after the last attempt.
const MEMORY: Duration = Duration::from_secs(60);

/// Why the last write to each object failed, for plans to report.
pub type Failures = HashMap<ObjectRef, String>;

/// Sends writes on behalf of owners of type `O`, the keys of a controller's plans.
///
/// A write to an object whose last write is not yet in the store is dropped, because it was planned from old state.
/// Its owner comes out of [`next`](Self::next) when planning again makes sense; so does the owner of every write sent.
pub struct Writer<O> {
    client: Client,
    limit: usize,
    slots: HashMap<ObjectRef, Slot<O>>,
    timers: BTreeSet<(Instant, ObjectRef)>,
    running: JoinSet<(ObjectRef, Span, Result<(), WriteError>)>,
    due: VecDeque<O>,
    failures: Failures,
}

struct Slot<O> {
    phase: Phase,
    owners: Vec<O>,
    /// How many writes in a row did not succeed.
    attempts: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Sending {
        observed: bool,
    },
    /// Closed to writes until the object's next watch event, or until this time.
    Waiting(Instant),
    /// Open for the next attempt, and forgotten at this time.
    Open(Instant),
}

impl<O: PartialEq> Writer<O> {
    /// A writer that [has room](Self::has_room) while fewer than `limit` requests are under way.
    pub fn new(client: Client, limit: usize) -> Self {
        let (slots, timers, running, due, failures) = Default::default();
        Self { client, limit, slots, timers, running, due, failures }
    }

    /// Whether to plan more. Planning only when a write can go at once keeps writes fresh and memory flat.
    pub fn has_room(&self) -> bool {
        self.running.len() < self.limit
    }

    /// How many requests are under way.
    pub fn under_way(&self) -> usize {
        self.running.len()
    }

    /// Whether a write to `target` would be sent now.
    pub fn is_open(&self, target: &ObjectRef) -> bool {
        self.slots.get(target).is_none_or(|slot| matches!(slot.phase, Phase::Open(_)))
    }

    /// Why the last write to each object failed, unless one has since succeeded.
    pub fn failures(&self) -> &Failures {
        &self.failures
    }

    /// Sends `write` for `owner`, unless its object is busy.
    pub fn submit(&mut self, owner: O, write: Write) {
        let target = write.target.clone();
        let fresh = || Slot { phase: Phase::Open(Instant::now()), owners: Vec::new(), attempts: 0 };
        let slot = self.slots.entry(target.clone()).or_insert_with(fresh);
        if !slot.owners.contains(&owner) {
            slot.owners.push(owner);
        }
        if matches!(slot.phase, Phase::Open(_)) {
            self.enter(&target, Phase::Sending { observed: false });
            let (client, span) = (self.client.clone(), tracing::error_span!("write", object = %target));
            tracing::debug!(parent: &span, status = write.status, "writing");
            self.running
                .spawn(async move { (target, span.clone(), write.send(&client).instrument(span).await.map(drop)) });
        }
    }

    /// Notes that the store has a new version of `target`, or has lost it.
    pub fn observed(&mut self, target: &ObjectRef) {
        match self.slots.get(target).map(|slot| slot.phase) {
            Some(Phase::Sending { .. }) => self.enter(target, Phase::Sending { observed: true }),
            Some(Phase::Waiting(_)) => self.open(target),
            Some(Phase::Open(_)) | None => {}
        }
    }

    /// Waits for progress: an owner to plan again, or `None` if there is only more room. Safe to cancel.
    pub async fn next(&mut self) -> Option<O> {
        if self.due.is_empty() {
            let timer = self.timers.first().cloned();
            let at = timer.as_ref().map_or_else(Instant::now, |(at, _)| *at);
            tokio::select! {
                Some(Ok((target, span, outcome))) = self.running.join_next() => self.finish(&target, &span, outcome),
                () = sleep_until(at), if timer.is_some() => self.expire(&timer?.1),
                else => std::future::pending().await,
            }
        }
        self.due.pop_front()
    }

    /// Waits until no request is under way.
    pub async fn drain(&mut self) {
        while let Some(Ok((target, span, outcome))) = self.running.join_next().await {
            self.finish(&target, &span, outcome);
        }
    }

    fn finish(&mut self, target: &ObjectRef, span: &Span, outcome: Result<(), WriteError>) {
        let Some(slot) = self.slots.get_mut(target) else { return };
        let observed = slot.phase == Phase::Sending { observed: true };
        slot.attempts = if outcome.is_ok() { 0 } else { slot.attempts + 1 };
        let backoff = LAST_BACKOFF.min(FIRST_BACKOFF * 2u32.pow(slot.attempts.min(8)) / 2);
        let wait = match outcome {
            Ok(()) => {
                self.failures.remove(target);
                (!observed).then_some(SETTLE)
            }
            Err(WriteError::Stale(_)) if observed => None,
            // A conflict that no watch event ever explains is with an object that we do not watch.
            Err(WriteError::Stale(_)) if slot.attempts < 4 => Some(backoff),
            Err(WriteError::Stale(cause) | WriteError::Failed(cause)) => {
                if self.failures.insert(target.clone(), cause.clone()).as_ref() != Some(&cause) {
                    tracing::warn!(parent: span, "cannot write: {cause}");
                }
                Some(backoff)
            }
        };
        match wait {
            Some(wait) => self.enter(target, Phase::Waiting(Instant::now() + wait)),
            None => self.open(target),
        }
    }

    fn expire(&mut self, target: &ObjectRef) {
        match self.slots.get(target).map(|slot| slot.phase) {
            Some(Phase::Waiting(_)) => self.open(target),
            _ => self.forget(target),
        }
    }

    fn open(&mut self, target: &ObjectRef) {
        let Some(slot) = self.slots.get_mut(target) else { return };
        self.due.extend(slot.owners.drain(..));
        if slot.attempts == 0 { self.forget(target) } else { self.enter(target, Phase::Open(Instant::now() + MEMORY)) }
    }

    fn forget(&mut self, target: &ObjectRef) {
        self.enter(target, Phase::Sending { observed: false });
        self.slots.remove(target);
        self.failures.remove(target);
    }

    fn enter(&mut self, target: &ObjectRef, phase: Phase) {
        let Some(slot) = self.slots.get_mut(target) else { return };
        if let Phase::Waiting(at) | Phase::Open(at) = std::mem::replace(&mut slot.phase, phase) {
            self.timers.remove(&(at, target.clone()));
        }
        if let Phase::Waiting(at) | Phase::Open(at) = phase {
            self.timers.insert((at, target.clone()));
        }
    }
}
