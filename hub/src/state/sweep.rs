//! Reconciles everything again, slowly, to find wake-ups that were lost.
//!
//! Every change should wake the tasks that it concerns, so a task that nothing has woken should write nothing. The
//! sweep runs each task while the queue is empty, and holds back its writes. A wake-up may still be on its way, so the
//! task gets a few seconds to be woken. If it is not and would still write, the writes are sent, logged and counted.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use fairlead_runtime::{ObjectRef, Write};
use tokio::time::Instant;

use super::{Environment, State};
use crate::cache::CrdCache;
use crate::controllers::Task;

/// The least time between two steps.
const STEP: Duration = Duration::from_secs(1);
/// How long a task that would write gets to be woken.
const GRACE: Duration = Duration::from_secs(3);
/// A task that is due within this time has not been forgotten: it polls, or delays a write on purpose.
const DUE_SOON: Duration = Duration::from_secs(15);
/// How often one step runs a task that other tasks wake.
const RUNS_IN_A_STEP: u8 = 4;

/// The progress of the sweep on the leader.
pub struct Sweep {
    /// How long one pass over all tasks takes.
    interval: Duration,
    /// When the next step is due.
    pub due: Instant,
    pub totals: SweepTotals,
    /// The tasks that this pass has yet to run. `None` between passes.
    remaining: Option<Vec<Task>>,
    /// How many tasks each step of this pass runs, and the time between its steps.
    pace: (usize, Duration),
    /// The tasks that would have written, and since when.
    suspects: HashMap<Task, Instant>,
}

/// What the sweep has done since the process started.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SweepTotals {
    /// The complete passes.
    pub passes: u32,
    /// The writes that nothing else would have made.
    pub writes: u32,
}

/// What the control loop has under way. The sweep leaves that alone.
#[derive(Clone, Copy)]
pub struct Busy<'a> {
    /// When a task is due, if it is delayed.
    pub task_due: &'a dyn Fn(&Task) -> Option<Instant>,
    /// Whether a write to an object is under way, or has yet to show in the cache.
    pub object: &'a dyn Fn(&ObjectRef) -> bool,
}

impl Sweep {
    pub fn new(interval: Duration) -> Self {
        let (totals, remaining, suspects) = Default::default();
        Self { interval, due: Instant::now(), totals, remaining, pace: (1, STEP), suspects }
    }

    /// Abandons the pass that is under way.
    pub fn restart(&mut self) {
        *self = Self { totals: self.totals, ..Self::new(self.interval) };
    }

    /// Notes that `task` was woken, and so has not been forgotten.
    pub fn clear(&mut self, task: &Task) {
        self.suspects.remove(task);
    }

    /// Runs the next few tasks, and returns the writes to send. No other task may be waiting.
    pub fn step(
        &mut self,
        state: &mut State,
        crds: &CrdCache,
        environment: Environment,
        busy: Busy,
        now: Instant,
    ) -> Vec<(Task, Write)> {
        let remaining = self.remaining.get_or_insert_with(|| {
            let all = Vec::from_iter(BTreeSet::from_iter(state.all_tasks(crds)));
            let pause = STEP.max(self.interval.div_f64(all.len().max(1) as f64));
            self.pace = ((all.len() as f64 * pause.div_duration_f64(self.interval)).round().max(1.0) as usize, pause);
            all
        });
        let mut tasks = remaining.split_off(remaining.len().saturating_sub(self.pace.0));
        tasks.extend(self.suspects.iter().filter(|(_, since)| **since + GRACE <= now).map(|(task, _)| task.clone()));

        let (mut lost, mut runs) = (Vec::new(), HashMap::<Task, u8>::new());
        while let Some(task) = tasks.pop() {
            // Tasks that keep waking each other must not hold up the control loop.
            let runs = runs.entry(task.clone()).or_default();
            if *runs == RUNS_IN_A_STEP {
                remaining.push(task);
                continue;
            }
            *runs += 1;
            let since = self.suspects.remove(&task);
            if (busy.task_due)(&task).is_some_and(|due| due < now + DUE_SOON) {
                continue;
            }
            state.reconcile(crds, environment, &task);
            // What a task wakes stays in the sweep. In the queue it would write without being counted.
            tasks.append(&mut state.effects.tasks);
            let is_new =
                |write: &Write| !(busy.object)(&write.target) && !environment.failures.contains_key(&write.target);
            let writes: Vec<Write> = state.effects.writes.drain(..).filter(is_new).collect();
            // Staged claims block their owners, and an Event is written only once, so neither can be held back.
            if matches!(task, Task::Page(_) | Task::Unreadable(_)) || since.is_some_and(|since| since + GRACE <= now) {
                lost.extend(writes.into_iter().map(|write| (task.clone(), write)));
            } else if !writes.is_empty() {
                self.suspects.insert(task, since.unwrap_or(now));
            }
        }
        for (task, Write { target, status, .. }) in &lost {
            tracing::warn!(object = %target, status, ?task, "the sweep has found a write that was overdue; please report it");
            self.totals.writes += 1;
        }
        if remaining.is_empty() && self.suspects.is_empty() {
            self.remaining = None;
            self.totals.passes += 1;
        }
        self.due = now + if self.suspects.is_empty() { self.pace.1 } else { self.pace.1.min(GRACE) };
        lost
    }
}
