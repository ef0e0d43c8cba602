//! Runs the agent's jobs with no cluster and no hub, for the plugin's `check` and for tests.
//!
//! The caller puts objects into a [`Driver`] as JSON, lets it settle, and reads what the agent would send, write and
//! report. Nothing is written anywhere, and time passes only when the caller says so.

mod installation;
mod queue;
mod reports;
mod storage;

use std::collections::BTreeMap;
use std::time::Duration;

use fairlead_proto::{Condition, hub_message};
use fairlead_runtime::{Failures, Key, ObjectRef, Write};
use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use self::queue::Queue;
pub use self::reports::{Absent, Finding};
use crate::cache::{ClusterCache, Source, Update};
use crate::catalog::{Desired, Id};
use crate::engine::{Download, Downloaded, Environment, MissingPort, Planner, Registry, WorkItem};
use crate::features;
use crate::options::Options;

/// How often jobs may run in one call, beyond [`RUNS_PER_OBJECT`], before they are taken to wake each other for ever.
const RUNS: usize = 100_000;
const RUNS_PER_OBJECT: usize = 1_000;

/// Why the driver cannot go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What was put in is not a Kubernetes object.
    #[error("{0}")]
    Malformed(String),
    /// The jobs keep waking each other, or keep writing. The text names one of them.
    #[error("the translation does not come to rest, at {0}")]
    Restless(String),
}

/// An agent's jobs, with a cluster in memory that has every CRD installed.
pub struct Driver {
    options: Options,
    registry: Registry,
    cache: ClusterCache,
    planner: Planner,
    queue: Queue,
    alarms: BTreeMap<WorkItem, Instant>,
    instant: Instant,
    version: u64,
    dry_run: bool,
    /// The writes of each work item's last run.
    writes: BTreeMap<WorkItem, Vec<Write>>,
    events: Vec<Finding>,
    news: Vec<Finding>,
    /// The ports that each work item's last run has missed.
    missing_ports: BTreeMap<WorkItem, Vec<MissingPort>>,
    /// The download that each work item waits for.
    downloads: BTreeMap<WorkItem, Download>,
    /// The time of day, which starts in 1970 and stands still unless the caller sets it.
    pub now: Timestamp,
    /// The objects that were put in, by kind and key. Jobs see only the changes that [`put`](Self::put) makes.
    pub objects: BTreeMap<(String, Key), Value>,
    /// The writes that are to count as failed.
    pub failures: Failures,
}

impl Driver {
    /// An empty cluster, and an agent with these options that has not reached its hub.
    pub fn new(options: Options) -> Self {
        let registry = features::registry(&options);
        let mut cache = ClusterCache::new(&registry.kinds);
        for kind in &registry.kinds {
            let served = kind.source.versions.first().map(|version| kind.source.in_version(version));
            cache.apply(Update::Served(kind.id, served));
        }
        let (planner, work_items) = Planner::new(&registry, &cache);
        Self {
            options,
            registry,
            cache,
            planner,
            queue: Queue::of(work_items),
            alarms: BTreeMap::new(),
            instant: Instant::now(),
            version: 0,
            dry_run: false,
            writes: BTreeMap::new(),
            events: Vec::new(),
            news: Vec::new(),
            missing_ports: BTreeMap::new(),
            downloads: BTreeMap::new(),
            now: Timestamp::UNIX_EPOCH,
            objects: BTreeMap::new(),
            failures: Failures::default(),
        }
    }

    /// What the agent watches. A kind is listed once for each part of it that is watched.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        self.registry.kinds.iter().map(|kind| kind.source)
    }

    /// Gives the cache an update, and queues the work that follows from it.
    pub fn apply(&mut self, update: Update) {
        for change in self.cache.apply(update) {
            self.queue.extend(self.planner.affected_by(change));
        }
    }

    /// Runs what is due, and returns each work item that ran, once for each run.
    pub fn settle(&mut self) -> Result<Vec<WorkItem>, Error> {
        let mut ran = Vec::new();
        while let Some(work) = self.step() {
            if ran.len() > RUNS + RUNS_PER_OBJECT * self.objects.len() {
                return Err(Error::Restless(format!("the job {} of {}", work.job.name, work.key)));
            }
            ran.push(work);
        }
        Ok(ran)
    }

    /// Runs the next work item that is due, if there is one. What it fetches comes from the objects that were put in.
    pub fn step(&mut self) -> Option<WorkItem> {
        let work = self.queue.pop()?;
        let env = Environment {
            cache: &self.cache,
            cluster_uid: "cluster",
            options: &self.options,
            failures: &self.failures,
            is_open: (!self.dry_run).then_some(&|_: &ObjectRef| true),
            now: self.now,
            instant: self.instant,
        };
        let effects = self.planner.run(&work, env);
        self.queue.extend(effects.woken);
        self.alarms.extend(effects.alarms);
        self.events.extend(effects.events.iter().filter_map(Finding::of_event));
        self.news.extend(effects.news.into_iter().map(|(about, notice)| Finding::new(about, notice)));
        match effects.missing_ports.is_empty() {
            true => self.missing_ports.remove(&work),
            false => self.missing_ports.insert(work.clone(), effects.missing_ports),
        };
        self.downloads.extend(effects.downloads.into_iter().map(|download| (work.clone(), download)));
        for fetch in effects.fetches {
            let content = self.content(&fetch);
            self.queue.extend(self.planner.fetched(fetch, content));
        }
        match effects.writes.is_empty() {
            true => self.writes.remove(&work),
            false => self.writes.insert(work.clone(), effects.writes),
        };
        Some(work)
    }

    /// Answers the downloads that jobs wait for, by their URLs. Otherwise none is ever answered.
    pub fn download(&mut self, answer: impl Fn(&str) -> Downloaded) {
        for download in std::mem::take(&mut self.downloads).into_values() {
            self.queue.extend(self.planner.downloaded(&download, answer(&download.request.url.to_string())));
        }
    }

    /// Lets time pass for the jobs that wait, and settles. The time of day stays as it is.
    pub fn advance(&mut self, time: Duration) -> Result<Vec<WorkItem>, Error> {
        self.instant += time;
        self.queue.extend(self.alarms.extract_if(.., |_, at| *at <= self.instant).map(|(work, _)| work));
        self.settle()
    }

    /// Starts a new term, which has heard nothing from the hub, with its dry run, and settles.
    pub fn restart(&mut self) -> Result<(), Error> {
        let (planner, work_items) = Planner::new(&self.registry, &self.cache);
        (self.planner, self.queue) = (planner, Queue::of(work_items));
        self.writes.clear();
        self.dry_run = true;
        let settled = self.settle();
        self.dry_run = false;
        settled.and_then(|_| self.written())
    }

    /// Opens a stream to the hub, which then knows of every object so far.
    pub fn connect(&mut self) {
        let woken = self.planner.on_connect();
        self.run_at_once(woken);
    }

    /// Loses the stream to the hub, or fails to open one, for this cause.
    pub fn disconnect(&mut self, cause: &Condition) {
        let woken = self.planner.on_disconnect(Some(cause));
        self.run_at_once(woken);
    }

    /// Runs a work item ahead of those that are due, so that no count of runs includes it.
    fn run_at_once(&mut self, work: Option<WorkItem>) {
        if work.is_some_and(|work| self.queue.push_front(work)) {
            self.step();
        }
    }

    /// Takes in a message from the hub, and queues the work that follows. It needs [`connect`](Self::connect).
    pub fn hear(&mut self, message: hub_message::Body) {
        while self.planner.catalog().next_message().is_some() {}
        self.queue.extend(self.planner.hear(message, self.instant));
    }

    /// The planner, for what it counts and what it has to send.
    pub fn planner(&mut self) -> &mut Planner {
        &mut self.planner
    }

    /// What the hub should hold.
    pub fn hub(&mut self) -> BTreeMap<Id, Desired> {
        self.planner.catalog().iter().map(|(id, item)| (id.clone(), item.desired.clone())).collect()
    }

    /// The writes that are still wanted.
    pub fn writes(&self) -> Vec<&Write> {
        self.writes.values().flatten().collect()
    }

    /// Runs each work item that wants a write again, as the agent does once that is sent, and settles.
    pub fn written(&mut self) -> Result<(), Error> {
        self.queue.extend(self.writes.keys().cloned());
        self.settle().map(drop)
    }
}
