//! Decides what to plan again, and keeps what the plans have said.
//!
//! A [`Subject`] is a [`Job`] and a key. The job is a synchronous function that reads and acts through a [`Pass`],
//! which notes each [`Topic`] read. The [`Planner`] runs the subject again when one of those changes. So a reference
//! needs no index of its own, and none can be forgotten, among the twenty kinds that refer to each other.

mod facts;
mod offers;
mod outage;
mod planner;
pub(crate) mod problems;
mod reader;
mod registry;

use std::any::TypeId;
use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use fairlead_proto::Origin;
use fairlead_runtime::Key;

pub use self::facts::Fact;
pub use self::offers::offer_key;
pub use self::planner::{Effects, Planner, Setting};
pub use self::problems::Findings;
pub use self::reader::Pass;
pub use self::registry::Registry;
pub use crate::cache::contents::{Content, Expiry, Fetch, Holder};
use crate::catalog::Id;

/// One kind of planning. Its name tells it from the others.
#[derive(Clone, Copy)]
pub struct Job {
    name: &'static str,
    run: fn(&Pass, &Key),
}

impl Job {
    /// A job that calls `run`.
    pub const fn new(name: &'static str, run: fn(&Pass, &Key)) -> Self {
        Self { name, run }
    }

    /// This job for one key.
    pub fn on(self, key: &Key) -> Subject {
        Subject::Job(self, key.clone())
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

/// Something that is planned as a whole.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Subject {
    /// All nodes.
    Nodes,
    /// A Service, as a load balancer.
    Service(Key),
    /// Whatever a feature's job makes of a key.
    Job(Job, Key),
    /// The Secrets at the hub that nothing refers to any more.
    Leftovers,
}

/// Something that a job can read, and that can change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// One object of a type.
    Object(TypeId, Key),
    /// The objects of a type in a namespace, or in all if it is empty.
    Namespace(TypeId, Arc<str>),
    /// The objects or facts of a type that are filed under a key.
    Filed(TypeId, Key),
    /// Whether a type's kind is installed, and in which version.
    Served(TypeId),
    /// The hub's answer about an object.
    Answer(Id),
}

impl Topic {
    /// The topics that a change to one object touches.
    pub(crate) fn around<T: 'static>(key: &Key) -> [Self; 3] {
        let id = TypeId::of::<T>();
        [Self::Object(id, key.clone()), Self::Namespace(id, key.namespace.clone()), Self::Namespace(id, Arc::default())]
    }
}

/// The model's record of the tenant's object that something was made from.
pub(crate) fn origin(kind: &str, key: &Key, uid: &str) -> Origin {
    Origin { kind: kind.into(), namespace: key.namespace.to_string(), name: key.name.to_string(), uid: uid.into() }
}
