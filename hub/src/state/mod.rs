//! All that the control loop knows, and the order in which its parts work.
//!
//! A watch event updates a cache, which announces a [`Change`]. That wakes admission, serving and the controllers.
//! Admission works first, then serving, and only then does a controller read the outcome.

mod ingest;
pub mod kinds;
mod recovery;
pub mod sweep;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use fairlead_runtime::Failures;
use jiff::Timestamp;

pub use self::ingest::{Ingest, Ingested, Observation};
use crate::admit::{Admissions, AdmitStage};
use crate::allocate::Allocations;
use crate::cache::{ClusterCache, CrdCache};
use crate::changes::Change;
use crate::controllers::{Controllers, Effects, Reconciler, Task, Wakeups};
use crate::serve::{ServeStage, Serving};
use crate::settings::Settings;
use crate::sync::Access;

/// The hub's state, apart from the [`CrdCache`], which the agents' streams share. It is plain data that one task owns.
pub struct State {
    pub settings: Settings,
    pub cluster: ClusterCache,
    pub allocations: Allocations,
    pub admissions: Admissions,
    pub serving: Serving,
    controllers: Controllers,
    /// What the control loop has to do next.
    pub effects: Effects,
}

/// What a controller needs from outside the state.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub access: &'a Access,
    /// The name of this hub process.
    pub replica: &'a str,
    pub failures: &'a Failures,
    pub now: Timestamp,
}

/// The parts of the state that changes wake. They are apart from the caches, from which a change may borrow.
struct Subscribers<'a> {
    settings: &'a Settings,
    admissions: &'a mut Admissions,
    serving: &'a mut Serving,
    controllers: &'a mut Controllers,
    effects: &'a mut Effects,
}

impl Subscribers<'_> {
    /// Tells every part of `change`, and of the changes that it implies.
    fn announce(&mut self, change: &Change, crds: &CrdCache, cluster: &ClusterCache, allocations: &Allocations) {
        self.admissions.wake(change, crds);
        let (settings, admissions, serving, out) =
            (self.settings, &*self.admissions, &mut *self.serving, &mut *self.effects);
        ServeStage { settings, crds, cluster, allocations, admissions, serving, changes: &mut out.changes }
            .wake(change);
        self.controllers.wake(change, &mut Wakeups { crds, cluster, admissions, serving, allocations, out });
        change.implied(crds, settings).iter().for_each(|implied| self.announce(implied, crds, cluster, allocations));
    }
}

impl State {
    pub fn new(settings: Settings) -> Self {
        let (cluster, allocations, admissions, serving, controllers, effects) = Default::default();
        Self { settings, cluster, allocations, admissions, serving, controllers, effects }
    }

    /// Tells every part of some `changes`, and of those in the effects.
    pub fn announce(&mut self, crds: &CrdCache, changes: impl IntoIterator<Item = Change<'static>>) {
        let Self { settings, cluster, allocations, admissions, serving, controllers, effects } = self;
        let announced = std::mem::take(&mut effects.changes);
        let mut subscribers = Subscribers { settings, admissions, serving, controllers, effects };
        for change in announced.into_iter().chain(changes) {
            subscribers.announce(&change, crds, cluster, allocations);
        }
    }

    /// Does all the work of admission and of serving, and lets the Envoys have the outcome. Every replica does. Returns
    /// how many pieces of work that took.
    pub fn update(&mut self, crds: &CrdCache) -> usize {
        self.recover_claims(crds);
        let (mut pieces, mut judged) = (0, BTreeSet::new());
        loop {
            while self.admit_stage(crds).step() || self.serve_stage(crds).step() {
                self.announce(crds, []);
                pieces += 1;
            }
            self.serve_stage(crds).fit(&mut judged);
            self.announce(crds, []);
            if self.serving.pending.is_empty() {
                self.serve_stage(crds).send();
                return pieces;
            }
        }
    }

    /// Runs one task of a controller. Its writes, and the tasks that follow from it, are in the effects.
    pub fn reconcile(&mut self, crds: &CrdCache, environment: Environment, task: &Task) {
        let Self { settings, cluster, allocations, admissions, serving, controllers: state, effects: out } = self;
        let Environment { access, replica, failures, now } = environment;
        Reconciler {
            settings,
            access,
            replica,
            crds,
            cluster,
            admissions,
            serving,
            failures,
            now,
            allocations,
            out,
            state,
        }
        .reconcile(task);
        self.announce(crds, []);
    }

    /// Every task that the controllers have, with those that would only clean up. Some come more than once.
    pub fn all_tasks(&mut self, crds: &CrdCache) -> Vec<Task> {
        let (Self { cluster, allocations, admissions, serving, controllers, .. }, mut all) = (self, Effects::default());
        let mut wakeups = Wakeups { crds, cluster, admissions, serving, allocations, out: &mut all };
        controllers.wake(&Change::resync_all(), &mut wakeups);
        all.tasks
    }

    /// Forgets all that only a leader knows.
    pub fn stop_leading(&mut self) {
        self.allocations.abandon();
        self.controllers = Controllers::default();
    }

    fn admit_stage<'a>(&'a mut self, crds: &'a CrdCache) -> AdmitStage<'a> {
        let Self { settings, cluster, allocations, admissions, effects, .. } = self;
        AdmitStage { settings, crds, cluster, allocations, admissions, changes: &mut effects.changes }
    }

    fn serve_stage<'a>(&'a mut self, crds: &'a CrdCache) -> ServeStage<'a> {
        let Self { settings, cluster, allocations, admissions, serving, effects, .. } = self;
        ServeStage { settings, crds, cluster, allocations, admissions, serving, changes: &mut effects.changes }
    }
}
