//! What features ask of the engine: kinds to watch, and jobs to run.

use std::any::TypeId;
use std::collections::HashMap;
use std::time::Duration;

use fairlead_proto::Offer;
use fairlead_proto::put::Object;

use super::{Job, JobContext, WorkItem};
use crate::cache::contents::{ConfigMapMetadata, SecretMetadata};
use crate::cache::{Registered, Watched};

/// The kinds and jobs of the features that are switched on.
#[derive(Default)]
pub struct Registry {
    /// The kinds to watch.
    pub kinds: Vec<Registered>,
    pub(super) before_all: Vec<WorkItem>,
    pub(super) at_start: Vec<WorkItem>,
    pub(super) triggers: Vec<(TypeId, Job)>,
    pub(super) checks: Vec<fn(&JobContext, &Object)>,
    /// The least time between two runs of some jobs.
    pub intervals: HashMap<Job, Duration>,
}

impl Registry {
    /// Watches a kind, so that jobs can read it. Asking twice is harmless.
    pub fn watch<T: Watched>(&mut self) {
        if self.kinds.iter().all(|other| other.id != TypeId::of::<T>()) {
            self.kinds.push(Registered::of::<T>());
        }
    }

    /// Watches a kind, and runs `job` on each object's key: at the start, at each new version, and when it is gone.
    pub fn for_each<T: Watched>(&mut self, job: Job) {
        self.watch::<T>();
        self.triggers.push((TypeId::of::<T>(), job));
    }

    /// Runs `job` on the [key](super::offer_key) of every offer that comes, changes or goes.
    pub fn for_each_offer(&mut self, job: Job) {
        self.triggers.push((TypeId::of::<Offer>(), job));
    }

    /// Lets jobs read Secrets and ConfigMaps.
    pub fn watch_contents(&mut self) {
        self.watch::<SecretMetadata>();
        self.watch::<ConfigMapMetadata>();
    }

    /// Runs a work item at the start of each term.
    pub fn at_start(&mut self, work: WorkItem) {
        self.at_start.push(work);
    }

    /// Runs a work item first in each term, so that the many jobs which read its facts need not run twice.
    pub fn before_all(&mut self, work: WorkItem) {
        self.before_all.push(work);
    }

    /// Keeps runs of `job` at least `interval` apart. The first run after a quiet spell does not wait.
    pub fn at_most_every(&mut self, interval: Duration, job: Job) {
        self.intervals.insert(job, interval);
    }

    /// Calls `check` for each object that a job desires at the hub, as a part of that job's run.
    pub fn check_desired(&mut self, check: fn(&JobContext, &Object)) {
        self.checks.push(check);
    }
}
