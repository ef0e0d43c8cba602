//! What one run of a job states: objects for the hub, facts for other jobs, writes, Events and problems.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::collections::BTreeMap;

use fairlead_proto::Digest;
use fairlead_proto::put::Object;
use fairlead_runtime::{Key, ObjectRef, Write};

use super::facts::{AnyFact, Fact, FactKey};
use super::problems::KnownProblem;
use super::{Downloaded, Environment, Request};
use crate::catalog::{Desired, Id, Item};
use crate::notice::Notice;

/// Collects what a job states. Whatever the job's last run stated and this run does not is withdrawn.
pub struct Output<'a> {
    pub(super) env: Environment<'a>,
    pub(super) record: RefCell<Stated>,
}

/// What one run has stated.
#[derive(Default)]
pub(super) struct Stated {
    pub objects: BTreeMap<Id, Item>,
    pub facts: BTreeMap<FactKey, Box<dyn AnyFact>>,
    pub writes: Vec<Write>,
    /// Events that are written only if the job's last run did not have them.
    pub lasting_events: Vec<Write>,
    pub new_events: Vec<Write>,
    /// What `new_events` say.
    pub news: Vec<(ObjectRef, Notice)>,
    pub problems: Vec<KnownProblem>,
    pub incomplete: bool,
    pub download: Option<Request>,
    /// The answer to an earlier run's download, until the job takes it.
    pub downloaded: Option<Downloaded>,
    /// What the work item keeps from one run to the next.
    pub state: Option<Box<dyn Any + Send>>,
}

impl Output<'_> {
    /// Says what the hub should hold. Several jobs may desire one object, if they desire the same.
    pub fn set_item(&self, id: Id, item: Item) {
        if item.desired != Desired::Absent {
            self.record.borrow_mut().objects.insert(id, item);
        }
    }

    /// Says that the hub should hold a valid object, and returns its digest. `created` dates its origin.
    pub fn set_desired(&self, id: Id, object: Object, created: i64, shown_addresses: Vec<String>) -> Digest {
        let digest = object.digest();
        self.set_item(id, Item { created, shown_addresses, desired: Desired::Present(digest, object) });
        digest
    }

    /// Says that the hub should keep whichever version of an object it has.
    pub fn keep_last(&self, id: Id) {
        self.set_item(id, Item::bare(Desired::Held));
    }

    /// Publishes a fact, in place of any of its type that this run has put under `key`.
    pub fn publish<F: Fact>(&self, key: &Key, fact: F) {
        self.record.borrow_mut().facts.insert((TypeId::of::<F>(), key.clone()), Box::new(fact));
    }

    /// Sends a write, unless one to the same object is under way. Either way the job runs again afterwards.
    pub fn write(&self, write: Write) {
        self.record.borrow_mut().writes.push(write);
    }

    /// Starts a download, in place of any that this work item still waits for. The job runs again with the answer, if
    /// it has [remembered](Self::remember) something.
    pub(crate) fn download(&self, request: Request) {
        self.record.borrow_mut().download = Some(request);
    }

    /// Takes the answer to this work item's last download. Only the first run after the answer can take it.
    pub(crate) fn downloaded(&self) -> Option<Downloaded> {
        self.record.borrow_mut().downloaded.take()
    }

    /// Whether a write to `target` would be sent now.
    pub fn can_write(&self, target: &ObjectRef) -> bool {
        !self.record.borrow().incomplete && self.env.is_open.is_some_and(|is_open| is_open(target))
    }

    /// Writes an Event, unless this job's last run had an equal Event. A warning is also a
    /// [problem](super::ProblemStore) of the object for as long as the job repeats it.
    pub fn event_once(&self, about: &ObjectRef, uid: &str, notice: &Notice) {
        self.event_once_for(about, uid, KnownProblem::new(about, notice));
    }

    pub(crate) fn event_once_for(&self, about: &ObjectRef, uid: &str, problem: KnownProblem) {
        let record = &mut *self.record.borrow_mut();
        record.lasting_events.push(problem.notice.create_event(about, uid, self.env.now));
        record.problems.extend(problem.notice.warning.then_some(problem));
    }

    /// Writes an Event that the job knows to be new, and logs it.
    pub fn event(&self, about: &ObjectRef, uid: &str, notice: &Notice) {
        if self.env.is_open.is_some() {
            tracing::info!(object = %about, reason = %notice.reason, "{}", notice.message);
        }
        let record = &mut *self.record.borrow_mut();
        record.new_events.push(notice.apply_event(about, uid, self.env.now));
        record.news.push((about.clone(), notice.clone()));
    }

    /// Says that something which the job needs is about to be ready. The hub keeps the job's objects as they are, the
    /// writes and Events of this run are dropped, and its facts stand beside those of the last run.
    pub fn mark_incomplete(&self) {
        self.record.borrow_mut().incomplete = true;
    }

    /// Records a problem for the plugin and the metrics, without an Event.
    pub(crate) fn report(&self, problem: KnownProblem) {
        self.record.borrow_mut().problems.push(problem);
    }

    /// Keeps a value for a later run of this work item. No other job can read it.
    pub fn remember(&self, state: impl Any + Send) {
        self.record.borrow_mut().state = Some(Box::new(state));
    }

    /// Takes back what an earlier run has [remembered](Self::remember).
    pub fn recall<T: Any>(&self) -> Option<T> {
        Some(*self.record.borrow_mut().state.take()?.downcast().ok()?)
    }
}
