//! Runs jobs, and runs each again when something that it read has changed. The engine knows no feature.
//!
//! A [`Job`] is a synchronous function of one key, and a [`WorkItem`] is a job with its key. The job reads through a
//! [`Reader`], which notes each [`Dependency`], and states what should be in an [`Output`]. The [`Planner`] withdraws
//! whatever a job no longer states. So a reference between objects needs no index of its own.
//!
//! The exceptions are the reads that [`Reader`] calls untracked. Each caller says what runs its job again instead.

mod download;
mod facts;
mod offers;
pub(crate) mod outage;
mod output;
mod planner;
mod problems;
mod reader;
mod registry;

use std::any::TypeId;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::Origin;
use fairlead_runtime::{Key, Write};

pub use self::download::{Download, Downloaded, Request, Server};
pub use self::facts::Fact;
pub use self::offers::offer_key;
pub use self::output::Output;
pub use self::planner::{Effects, Environment, HubTransport, Planner};
pub(crate) use self::problems::KnownProblem;
pub use self::problems::ProblemStore;
pub use self::reader::{MissingPort, Reader};
pub use self::registry::Registry;
use crate::cache::Watched;
use crate::catalog::Id;

/// One kind of planning: a synchronous function of a key. Jobs are told apart by their names.
#[derive(Clone, Copy)]
pub struct Job {
    /// What the log calls the job.
    pub name: &'static str,
    run: fn(&JobContext, &Key),
}

impl Job {
    /// A job that calls `run`.
    pub const fn new(name: &'static str, run: fn(&JobContext, &Key)) -> Self {
        Self { name, run }
    }

    /// This job for one key.
    pub fn on(self, key: &Key) -> WorkItem {
        WorkItem { job: self, key: key.clone() }
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

impl PartialEq for Job {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Job {}

impl PartialOrd for Job {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Job {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(other.name)
    }
}

impl Hash for Job {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// One job for one key, which is what the queue holds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkItem {
    /// What to run.
    pub job: Job,
    /// The key that the job is given.
    pub key: Key,
}

/// What one run of a job is given. It reads as its [`Reader`], so a function that only reads can take that alone.
pub struct JobContext<'a> {
    reader: Reader<'a>,
    /// Where the job states what should be.
    pub out: Output<'a>,
}

impl JobContext<'_> {
    /// Writes an object of one of the chart's own kinds. If that has been failing for a while, returns why.
    pub(crate) fn write_or_explain<T: Watched>(&self, write: Write) -> Option<String> {
        /// How long a write may fail before anybody is told.
        const RETRYING: Duration = Duration::from_secs(3);
        let failure = if self.kind::<T>().is_none() {
            let (plural, group) = (T::SOURCE.plural, T::SOURCE.group);
            Some(format!("the CRD {plural}.{group} is missing. Apply the CRDs of the agent's chart"))
        } else {
            let (target, cause) = (&write.target, self.failures().get(&write.target));
            let failure = cause.map(|cause| format!("{target} cannot be written: {cause}. Remove that obstacle"));
            self.out.write(write);
            failure
        };
        failure.filter(|_| self.has_lasted("a failing write", RETRYING))
    }
}

impl<'a> std::ops::Deref for JobContext<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.reader
    }
}

/// Something that a job can read, and that can change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dependency {
    /// One object of a type.
    Object(TypeId, Key),
    /// The objects of a type in a namespace, or in all if it is empty.
    Namespace(TypeId, Arc<str>),
    /// The objects or facts of a type that have an index key.
    Indexed(TypeId, Key),
    /// The version in which a type's kind is served, or a value of which there is only one.
    Whole(TypeId),
    /// The hub's answer about an object.
    Answer(Id),
}

/// The model's record of the tenant's object that something was made from.
pub(crate) fn origin(kind: &str, key: &Key, uid: &str) -> Origin {
    Origin { kind: kind.into(), namespace: key.namespace.to_string(), name: key.name.to_string(), uid: uid.into() }
}
