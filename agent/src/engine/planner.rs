//! Runs subjects, and works out from what each read and did which others must run.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Kind, Offer, Peering, hub_message};
use fairlead_runtime::{Failures, Key, ObjectRef, Write};
use jiff::Timestamp;
use tokio::time::Instant;

use super::facts::{Board, Changed, Heading};
use super::offers::Market;
use super::outage::Link;
use super::output::{Output, Stated};
use super::reader::{Reads, Wait};
use super::{Findings, Job, Pass, Reader, Registry, Subject, Topic, outage};
use crate::cache::contents::{Content, Expiry, Fetch, Holder};
use crate::cache::{Change, Cluster};
use crate::catalog::{Answer, Catalog, Description, Id, Item};
use crate::options::Options;

/// How long the hub keeps a Secret after its last use, so that whatever replaces it is served first.
const SECRET_LINGER: Duration = Duration::from_secs(5);
/// Withdraws the Secrets that have lingered. The planner does that itself.
const UNUSED_SECRETS: Job = Job::new("unused-secrets", |_, _| {});

/// What surrounds one run of a job.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// The tenant cluster.
    pub cluster: &'a Cluster,
    /// The UID of its namespace `kube-system`.
    pub cluster_uid: &'a str,
    /// The agent's settings.
    pub options: &'a Options,
    /// The writes that failed.
    pub failures: &'a Failures,
    /// Whether a write to an object would be sent now. `None` in a rehearsal, whose writes are not sent at all.
    pub is_open: Option<&'a dyn Fn(&ObjectRef) -> bool>,
    /// The time of day.
    pub now: Timestamp,
    /// The time for waits.
    pub instant: Instant,
}

/// What must happen after a pass.
#[derive(Debug, Default)]
pub struct Effects {
    /// Writes, after each of which the subject must run again.
    pub writes: Vec<Write>,
    /// Events.
    pub events: Vec<Write>,
    /// Objects to read, and to hand to [`Planner::fetched`].
    pub fetches: Vec<Fetch>,
    /// Subjects to run.
    pub woken: Vec<Subject>,
    /// Subjects to run later.
    pub alarms: Vec<(Subject, Instant)>,
}

/// What jobs read, besides the cluster.
#[derive(Default)]
pub(super) struct Knowledge {
    pub catalog: Catalog,
    pub board: Board,
    pub contents: HashMap<(TypeId, Key), Content>,
    pub market: Market,
    /// The jobs that run on the key of each object of a type.
    pub triggers: Vec<(TypeId, Job)>,
    pub peering: Option<Peering>,
    pub tenant: Option<String>,
    pub link: Link,
    /// When the hub last answered about any object.
    pub last_answer: Option<Instant>,
    /// The count behind [`Planner::reads`].
    pub reads: Cell<usize>,
}

/// What remains of a work item's last run.
#[derive(Default)]
struct Memo {
    reads: Vec<Topic>,
    objects: Vec<Id>,
    facts: Vec<Heading>,
    told: Vec<ObjectRef>,
    waits: Vec<(Wait, Instant)>,
    state: Option<Box<dyn Any + Send>>,
}

impl Memo {
    fn is_empty(&self) -> bool {
        let Self { reads, objects, facts, told, waits, state } = self;
        reads.len() + objects.len() + facts.len() + told.len() + waits.len() == 0 && state.is_none()
    }
}

/// The state of planning during one term.
#[derive(Default)]
pub struct Planner {
    knowledge: Knowledge,
    memos: HashMap<Arc<Subject>, Memo>,
    /// The work items that have read each dependency. Most have one reader and a set takes room for eleven, hence
    /// pointers.
    readers: HashMap<Topic, BTreeSet<Arc<Subject>>>,
    /// How many work items desire each object.
    describers: HashMap<Id, usize>,
    /// When each Secret that no job desires is withdrawn.
    leftovers: HashMap<Id, Instant>,
    checks: Vec<fn(&Pass, &Object)>,
    findings: Findings,
}

impl Planner {
    /// A planner, and the subjects that it must start with.
    pub fn new(registry: &Registry, cluster: &Cluster) -> (Self, Vec<Subject>) {
        let Registry { at_start, triggers, checks, .. } = registry;
        let objects = triggers.iter().flat_map(|(id, job)| cluster.keys(*id).into_iter().map(|key| job.on(&key)));
        let subjects = objects.chain(at_start.iter().cloned()).chain([outage::JOB.on(&Key::default())]).collect();
        let knowledge = Knowledge { triggers: triggers.clone(), ..Knowledge::default() };
        (Self { knowledge, checks: checks.clone(), ..Self::default() }, subjects)
    }

    /// What the hub should hold.
    pub fn catalog(&mut self) -> &mut Catalog {
        &mut self.knowledge.catalog
    }

    /// What is wrong in the cluster at present.
    pub fn findings(&self) -> &Findings {
        &self.findings
    }

    /// The period of validity of each certificate that is in use.
    pub fn expiries(&self) -> Vec<Expiry> {
        let holder = |id: &TypeId| if *id == Holder::Secret.type_id() { Holder::Secret } else { Holder::ConfigMap };
        self.knowledge.contents.iter().flat_map(|((id, key), content)| content.expiries(holder(id), key)).collect()
    }

    /// This tenant's name, once the hub has said it.
    pub fn tenant(&self) -> Option<&str> {
        self.knowledge.tenant.as_deref()
    }

    /// The work items that a change starts, or that have read what changed.
    pub fn affected_by(&self, change: Change) -> Vec<Subject> {
        match change {
            Change::Version(id, key) => {
                let triggered = self.knowledge.triggers.iter().filter(|(other, _)| *other == id);
                triggered.map(|(_, job)| job.on(&key)).collect()
            }
            Change::Content(id, key, index_keys) => {
                let lists = [key.namespace.clone(), Arc::default()].map(|namespace| Topic::Namespace(id, namespace));
                let indexed = index_keys.into_iter().map(|key| Topic::Filed(id, key));
                self.readers(indexed.chain([Topic::Object(id, key)]).chain(lists))
            }
            Change::Whole(id) => self.readers([Topic::Whole(id)]),
        }
    }

    fn readers(&self, topics: impl IntoIterator<Item = Topic>) -> Vec<Subject> {
        let readers = topics.into_iter().filter_map(|topic| self.readers.get(&topic)).flatten();
        readers.map(|subject| Subject::clone(subject)).collect()
    }

    /// How much jobs have read so far: one for each question, and one for each entry of a list that they got.
    pub fn reads(&self) -> usize {
        self.knowledge.reads.get()
    }

    /// How many work items, dependencies, fact keys and objects the planner keeps something for.
    pub fn kept(&self) -> usize {
        let Knowledge { catalog, board, contents, .. } = &self.knowledge;
        let objects = catalog.iter().count() + contents.len() + self.describers.len() + self.leftovers.len();
        self.memos.len() + self.readers.len() + board.headings() + self.findings.subjects() + objects
    }

    /// Starts the exchange over a new stream, and returns the work item that must run.
    pub fn connect(&mut self) -> Option<Subject> {
        self.knowledge.catalog.connect();
        self.knowledge.market.connect();
        self.set_link(Link::Up)
    }

    /// Notes that a stream has ended or could not be opened, and returns the work item that must run.
    pub fn disconnect(&mut self, cause: Option<&Condition>) -> Option<Subject> {
        self.knowledge.catalog.disconnect();
        self.set_link(Link::failed(cause))
    }

    fn set_link(&mut self, link: Link) -> Option<Subject> {
        (std::mem::replace(&mut self.knowledge.link, link) != self.knowledge.link)
            .then(|| outage::JOB.on(&Key::default()))
    }

    /// Takes in a message from the hub, and returns the work items that must run.
    pub fn hear(&mut self, message: hub_message::Body, now: Instant) -> Vec<Subject> {
        let Knowledge { catalog, market, peering, tenant, last_answer, .. } = &mut self.knowledge;
        if matches!(message, hub_message::Body::Status(_) | hub_message::Body::Refusal(_)) {
            *last_answer = Some(now);
        }
        let policy = Topic::Whole(TypeId::of::<Peering>());
        let topic = match message {
            hub_message::Body::Status(status) => catalog.answered(Answer::Status(status)).map(Topic::Answer),
            hub_message::Body::Refusal(refusal) => catalog.answered(Answer::Refusal(refusal)).map(Topic::Answer),
            hub_message::Body::Peering(new) => (peering.replace(new) != *peering).then_some(policy),
            hub_message::Body::Welcome(welcome) => {
                catalog.hub_features = welcome.features;
                (tenant.replace(welcome.tenant) != *tenant).then_some(policy)
            }
            hub_message::Body::Trust(_) => None,
            hub_message::Body::Want(want) => {
                catalog.want(want);
                None
            }
            hub_message::Body::Offers(offers) => {
                let known = market.offers.is_some();
                let keys = market.hear(offers);
                let id = TypeId::of::<Offer>();
                let listed = (known != market.offers.is_some()).then_some(Change::Whole(id));
                let changes = keys
                    .into_iter()
                    .flat_map(|key| [Change::Version(id, key.clone()), Change::Content(id, key, Vec::new())]);
                return changes.chain(listed).flat_map(|change| self.affected_by(change)).collect();
            }
        };
        self.readers(topic)
    }

    /// Takes in what was fetched, and returns the work items that must run.
    pub fn fetched(&mut self, Fetch { holder, key, revision }: Fetch, mut content: Content) -> Vec<Subject> {
        let readers = self.readers([Topic::Object(holder.type_id(), key.clone())]);
        if !readers.is_empty() {
            content.revision = revision;
            self.knowledge.contents.insert((holder.type_id(), key), content);
        }
        readers
    }

    /// Runs one subject.
    pub fn run(&mut self, subject: &Subject, setting: Setting) -> Effects {
        let Subject { job, key } = subject;
        let _span = tracing::info_span!("job", tenant = self.tenant(), object = %key, job = job.name).entered();
        if *job == UNUSED_SECRETS {
            return self.sweep(setting.instant);
        }
        let (shared, mut memo) =
            self.memos.remove_entry(subject).unwrap_or_else(|| (Arc::new(subject.clone()), Memo::default()));
        let pass = Pass {
            reader: Reader {
                subject,
                setting,
                knowledge: &self.knowledge,
                waits: &memo.waits,
                record: RefCell::default(),
            },
            out: Output { setting, record: RefCell::new(Stated { state: memo.state.take(), ..Stated::default() }) },
        };
        (job.run)(&pass, key);
        let objects = std::mem::take(&mut pass.out.record.borrow_mut().objects);
        for item in objects.values() {
            if let Description::Present(_, object) = &item.description {
                self.checks.iter().for_each(|check| check(&pass, object));
            }
        }
        let Stated { facts, writes, told, announced, findings, waiting, state, .. } = pass.out.record.into_inner();
        let Reads { topics: reads, fetches, waits, alarm, blind } = pass.reader.record.into_inner();
        let alarms = alarm.map(|at| (subject.clone(), at)).into_iter().collect();
        let mut effects = Effects { fetches, alarms, ..Effects::default() };
        let provisional = waiting || blind;
        (memo.waits, memo.state) = (waits, state);
        self.subscribe(&shared, &mut memo, reads, provisional);

        let mut changes = Vec::new();
        if !provisional {
            let (kept, gone) = memo.objects.drain(..).partition(|id| objects.contains_key(id));
            memo.objects = kept;
            gone.into_iter().for_each(|id| self.withdraw(id, setting.instant, &mut effects));
            for heading in memo.facts.extract_if(.., |heading| !facts.contains_key(heading)) {
                changes.extend(self.knowledge.board.retract(&heading, subject).map(|change| (heading, change)));
            }
        }
        for (id, item) in objects {
            if let Err(place) = memo.objects.binary_search(&id) {
                memo.objects.insert(place, id.clone());
                *self.describers.entry(id.clone()).or_default() += 1;
                self.leftovers.remove(&id);
            }
            if !provisional {
                self.knowledge.catalog.set(id, item);
            } else if self.knowledge.catalog.get(&id).is_none() {
                self.knowledge.catalog.set(id, Item { description: Description::Held, ..item });
            }
        }
        if provisional && setting.is_open.is_none() {
            self.leave_to_the_hub(&memo.objects);
        }
        for (heading, fact) in facts.into_iter().filter(|_| !blind) {
            if let Err(place) = memo.facts.binary_search(&heading) {
                memo.facts.insert(place, heading.clone());
            }
            changes.extend(self.knowledge.board.post(&heading, &shared, fact).map(|change| (heading, change)));
        }
        for ((id, key), Changed(job)) in changes {
            effects.woken.extend(job.map(|job| job.on(&key)));
            effects.woken.extend(self.readers([Topic::Filed(id, key)]));
        }

        if !provisional {
            self.findings.set(&shared, findings);
            let targets = told.iter().map(|event| event.target.clone()).collect();
            effects.events =
                told.into_iter().filter(|event| !memo.told.contains(&event.target)).chain(announced).collect();
            effects.writes = writes;
            if setting.is_open.is_some() {
                memo.told = targets;
            }
        }
        if !memo.is_empty() {
            memo.objects.shrink_to_fit();
            memo.facts.shrink_to_fit();
            self.memos.insert(shared, memo);
        }
        effects
    }

    /// Makes `subject` a reader of `reads`, and of nothing else unless its pass was provisional.
    fn subscribe(&mut self, subject: &Arc<Subject>, memo: &mut Memo, mut reads: BTreeSet<Topic>, provisional: bool) {
        for topic in reads.iter().filter(|topic| memo.reads.binary_search(topic).is_err()) {
            self.readers.entry(topic.clone()).or_default().insert(subject.clone());
        }
        for topic in std::mem::take(&mut memo.reads) {
            if provisional {
                reads.insert(topic);
            } else if !reads.contains(&topic)
                && self.readers.get_mut(&topic).is_some_and(|readers| readers.remove(subject) && readers.is_empty())
            {
                self.readers.remove(&topic);
                if let Topic::Object(id, key) = topic {
                    self.knowledge.contents.remove(&(id, key));
                }
            }
        }
        memo.reads = reads.into_iter().collect();
    }

    /// Keeps the hub's version of these objects, since an earlier run in a dry run may have lacked facts. A Secret is
    /// exempt, because its content depends on no fact.
    fn leave_to_the_hub(&mut self, ids: &[Id]) {
        for id in ids.iter().filter(|id| id.0 != Kind::Secret && self.describers.get(id) == Some(&1)) {
            let created = self.knowledge.catalog.get(id).map_or(0, |item| item.created);
            self.knowledge.catalog.set(id.clone(), Item { created, ..Item::bare(Description::Held) });
        }
    }

    fn withdraw(&mut self, id: Id, now: Instant, effects: &mut Effects) {
        if let Some(count) = self.describers.get_mut(&id).filter(|count| **count > 1) {
            *count -= 1;
            return;
        }
        self.describers.remove(&id);
        if id.0 == Kind::Secret {
            self.leftovers.insert(id, now + SECRET_LINGER);
            effects.alarms.push((UNUSED_SECRETS.on(&Key::default()), now + SECRET_LINGER));
        } else {
            self.knowledge.catalog.set(id, Item::bare(Description::Absent));
        }
    }

    fn sweep(&mut self, now: Instant) -> Effects {
        for (id, _) in self.leftovers.extract_if(|_, due| *due <= now) {
            self.knowledge.catalog.set(id, Item::bare(Description::Absent));
        }
        let next = self.leftovers.values().min().map(|due| (UNUSED_SECRETS.on(&Key::default()), *due));
        Effects { alarms: next.into_iter().collect(), ..Effects::default() }
    }
}
