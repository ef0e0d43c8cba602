//! Runs work items, and works out from what each read and did which others must run.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Kind, NameSettings, Offer, Peering, TransportSettings, hub_message};
use fairlead_runtime::{Failures, Key, ObjectRef, Write};
use jiff::Timestamp;
use tokio::time::Instant;

use super::facts::{Changed, FactKey, FactStore};
use super::offers::OfferCache;
use super::outage::Link;
use super::output::{Output, Stated};
use super::reader::{MissingPort, Reads, Wait};
use super::{Dependency, Download, Downloaded, Job, JobContext, ProblemStore, Reader, Registry, WorkItem, outage};
use crate::cache::{Change, ClusterCache, Content, ContentKind, Expiry, Fetch};
use crate::catalog::{Answer, Catalog, Desired, Id, Item};
use crate::notice::Notice;
use crate::options::Options;

/// How long the hub keeps a Secret after its last use, so that whatever replaces it is served first.
const SECRET_LINGER: Duration = Duration::from_secs(5);
/// Withdraws the Secrets that have lingered. The planner does that itself.
const UNUSED_SECRETS: Job = Job::new("unused-secrets", |_, _| {});

/// What surrounds one run of a job.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// The tenant cluster.
    pub cache: &'a ClusterCache,
    /// The UID of its namespace `kube-system`.
    pub cluster_uid: &'a str,
    /// The agent's settings.
    pub options: &'a Options,
    /// The writes that failed.
    pub failures: &'a Failures,
    /// Whether a write to an object would be sent now. `None` in a dry run, whose writes are not sent at all.
    pub is_open: Option<&'a dyn Fn(&ObjectRef) -> bool>,
    /// The time of day.
    pub now: Timestamp,
    /// The time for waits.
    pub instant: Instant,
}

/// What must happen after a run.
#[derive(Debug, Default)]
pub struct Effects {
    /// Writes, after each of which the work item must run again.
    pub writes: Vec<Write>,
    /// Events.
    pub events: Vec<Write>,
    /// The notices of the Events that are told once and kept as no problem. An Event omits whether requests fail.
    pub news: Vec<(ObjectRef, Notice)>,
    /// The ports of Services that the job has looked for in vain.
    pub missing_ports: Vec<MissingPort>,
    /// Objects to read, and to hand to [`Planner::fetched`].
    pub fetches: Vec<Fetch>,
    /// Downloads to carry out, and to answer with [`Planner::downloaded`]. Nothing should wait for them.
    pub downloads: Vec<Download>,
    /// Work items to run.
    pub woken: Vec<WorkItem>,
    /// Work items to run later.
    pub alarms: Vec<(WorkItem, Instant)>,
}

/// What the hub has said of the transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HubTransport {
    /// The hub is of a release that has only NodePorts.
    NoTunnel,
    /// The hub has the tunnel.
    Settings {
        /// Whether LoadBalancer Services should take the tunnel.
        services_by_tunnel: bool,
        /// Whether routes, Ingresses and exports should take the tunnel.
        routes_by_tunnel: bool,
        /// Whether NodePorts would get no traffic, since the hub has admitted no node.
        lacks_admitted_node: bool,
    },
}

/// What jobs read, besides the cluster.
#[derive(Default)]
pub(super) struct SharedState {
    pub catalog: Catalog,
    pub fact_store: FactStore,
    pub contents: HashMap<(TypeId, Key), Content>,
    pub offer_cache: OfferCache,
    /// The jobs that run on the key of each object of a type.
    pub triggers: Vec<(TypeId, Job)>,
    pub peering: Option<Peering>,
    pub tenant: Option<String>,
    pub transport: Option<HubTransport>,
    pub name_settings: Option<NameSettings>,
    pub link: Link,
    /// When the hub last answered about any object.
    pub last_answer: Option<Instant>,
    /// The count behind [`Planner::reads`].
    pub reads: Cell<usize>,
}

/// What remains of a work item's last run.
#[derive(Default)]
struct LastRun {
    reads: Vec<Dependency>,
    objects: Vec<Id>,
    facts: Vec<FactKey>,
    lasting_events: Vec<ObjectRef>,
    waits: Vec<(Wait, Instant)>,
    state: Option<Box<dyn Any + Send>>,
    /// The serial number of the download that the work item waits for.
    awaited_download: Option<u64>,
    downloaded: Option<Box<Downloaded>>,
}

impl LastRun {
    fn is_empty(&self) -> bool {
        let Self { reads, objects, facts, lasting_events, waits, state, .. } = self;
        reads.len() + objects.len() + facts.len() + lasting_events.len() + waits.len() == 0 && state.is_none()
    }
}

/// The state of planning during one term.
#[derive(Default)]
pub struct Planner {
    shared: SharedState,
    last_runs: HashMap<Arc<WorkItem>, LastRun>,
    /// The work items that have read each dependency. Most have one reader and a set takes room for eleven, hence
    /// pointers.
    readers: HashMap<Dependency, BTreeSet<Arc<WorkItem>>>,
    /// How many work items desire each object.
    owners: HashMap<Id, usize>,
    /// When each Secret that no job desires is withdrawn.
    unused_secrets: HashMap<Id, Instant>,
    checks: Vec<fn(&JobContext, &Object)>,
    problems: ProblemStore,
    /// How many downloads jobs have stated.
    downloads: u64,
}

impl Planner {
    /// A planner, and the work items that it must start with.
    pub fn new(registry: &Registry, cache: &ClusterCache) -> (Self, Vec<WorkItem>) {
        let Registry { before_all, at_start, triggers, checks, .. } = registry;
        let objects = triggers.iter().flat_map(|(id, job)| cache.keys(*id).into_iter().map(|key| job.on(&key)));
        let work_items = before_all.iter().cloned().chain(objects).chain(at_start.iter().cloned());
        let work_items = work_items.chain([outage::JOB.on(&Key::default())]).collect();
        let shared = SharedState { triggers: triggers.clone(), ..SharedState::default() };
        (Self { shared, checks: checks.clone(), ..Self::default() }, work_items)
    }

    /// What the hub should hold.
    pub fn catalog(&mut self) -> &mut Catalog {
        &mut self.shared.catalog
    }

    /// What is wrong in the cluster at present.
    pub fn problems(&self) -> &ProblemStore {
        &self.problems
    }

    /// The period of validity of each certificate that is in use.
    pub fn expiries(&self) -> Vec<Expiry> {
        let holder = |id: &TypeId| {
            if *id == ContentKind::Secret.type_id() { ContentKind::Secret } else { ContentKind::ConfigMap }
        };
        self.shared.contents.iter().flat_map(|((id, key), content)| content.expiries(holder(id), key)).collect()
    }

    /// This tenant's name, once the hub has said it.
    pub fn tenant(&self) -> Option<&str> {
        self.shared.tenant.as_deref()
    }

    /// The work items that a change starts, or that have read what changed.
    pub fn affected_by(&self, change: Change) -> Vec<WorkItem> {
        match change {
            Change::Version(id, key) => {
                let triggered = self.shared.triggers.iter().filter(|(other, _)| *other == id);
                triggered.map(|(_, job)| job.on(&key)).collect()
            }
            Change::Content(id, key, index_keys) => {
                let lists =
                    [key.namespace.clone(), Arc::default()].map(|namespace| Dependency::Namespace(id, namespace));
                let indexed = index_keys.into_iter().map(|key| Dependency::Indexed(id, key));
                self.readers(indexed.chain([Dependency::Object(id, key)]).chain(lists))
            }
            Change::Whole(id) => self.readers([Dependency::Whole(id)]),
        }
    }

    fn readers(&self, dependencies: impl IntoIterator<Item = Dependency>) -> Vec<WorkItem> {
        let readers = dependencies.into_iter().filter_map(|dependency| self.readers.get(&dependency)).flatten();
        readers.map(|work| WorkItem::clone(work)).collect()
    }

    /// The type and key of each object that a job's last run has read by name, whether or not it exists.
    pub(crate) fn objects_read(&self) -> impl Iterator<Item = (TypeId, &Key)> {
        self.readers.keys().filter_map(|dependency| match dependency {
            Dependency::Object(id, key) => Some((*id, key)),
            _ => None,
        })
    }

    /// How much jobs have read so far: one for each question, and one for each entry of a list that they got.
    pub fn reads(&self) -> usize {
        self.shared.reads.get()
    }

    /// How many work items, dependencies, fact keys and objects the planner keeps something for.
    pub fn kept(&self) -> usize {
        let SharedState { catalog, fact_store, contents, .. } = &self.shared;
        let objects = catalog.iter().count() + contents.len() + self.owners.len() + self.unused_secrets.len();
        self.last_runs.len() + self.readers.len() + fact_store.fact_keys() + self.problems.work_items() + objects
    }

    /// Starts the exchange over a new stream, and returns the work item that must run.
    pub fn on_connect(&mut self) -> Option<WorkItem> {
        self.shared.catalog.on_connect();
        self.shared.offer_cache.on_connect();
        self.set_link(Link::Up)
    }

    /// Notes that a stream has ended or could not be opened, and returns the work item that must run.
    pub fn on_disconnect(&mut self, cause: Option<&Condition>) -> Option<WorkItem> {
        self.shared.catalog.on_disconnect();
        self.set_link(Link::failed(cause))
    }

    fn set_link(&mut self, link: Link) -> Option<WorkItem> {
        (std::mem::replace(&mut self.shared.link, link) != self.shared.link).then(|| outage::JOB.on(&Key::default()))
    }

    /// Takes in a message from the hub, and returns the work items that must run.
    pub fn hear(&mut self, message: hub_message::Body, now: Instant) -> Vec<WorkItem> {
        let SharedState { catalog, offer_cache, peering, tenant, transport, name_settings, last_answer, .. } =
            &mut self.shared;
        if matches!(message, hub_message::Body::Status(_) | hub_message::Body::Refusal(_)) {
            *last_answer = Some(now);
        }
        let policy = Dependency::Whole(TypeId::of::<Peering>());
        let mut tell =
            |new| (transport.replace(new) != Some(new)).then(|| Dependency::Whole(TypeId::of::<HubTransport>()));
        let mut grant = |new| {
            (name_settings.replace(new) != *name_settings).then(|| Dependency::Whole(TypeId::of::<NameSettings>()))
        };
        let dependency = match message {
            hub_message::Body::Status(status) => catalog.answered(Answer::Status(status)).map(Dependency::Answer),
            hub_message::Body::Refusal(refusal) => catalog.answered(Answer::Refusal(refusal)).map(Dependency::Answer),
            hub_message::Body::Peering(new) => (peering.replace(new) != *peering).then_some(policy),
            hub_message::Body::Welcome(welcome) => {
                catalog.hub_features = welcome.features;
                let renamed = (tenant.replace(welcome.tenant) != *tenant).then_some(policy);
                let told = (!catalog.hub_has_tunnel()).then(|| tell(HubTransport::NoTunnel)).flatten();
                let has_names =
                    catalog.hub_features.iter().any(|feature| feature == fairlead_proto::hub_names::FEATURE);
                let granted = (!has_names).then(|| grant(NameSettings::default())).flatten();
                return self.readers(renamed.into_iter().chain(told).chain(granted));
            }
            hub_message::Body::Transport(settings) => {
                let TransportSettings { services_by_tunnel, routes_by_tunnel, lacks_admitted_node, .. } = settings;
                tell(HubTransport::Settings { services_by_tunnel, routes_by_tunnel, lacks_admitted_node })
            }
            hub_message::Body::Names(settings) => grant(settings),
            hub_message::Body::Trust(_) => None,
            hub_message::Body::Want(want) => {
                catalog.want(want);
                None
            }
            hub_message::Body::Offers(offers) => {
                let known = offer_cache.offers.is_some();
                let keys = offer_cache.hear(offers);
                let id = TypeId::of::<Offer>();
                let listed = (known != offer_cache.offers.is_some()).then_some(Change::Whole(id));
                let changes = keys
                    .into_iter()
                    .flat_map(|key| [Change::Version(id, key.clone()), Change::Content(id, key, Vec::new())]);
                return changes.chain(listed).flat_map(|change| self.affected_by(change)).collect();
            }
        };
        self.readers(dependency)
    }

    /// Takes in what was fetched, and returns the work items that must run.
    pub fn fetched(&mut self, Fetch { holder, key, revision }: Fetch, mut content: Content) -> Vec<WorkItem> {
        let readers = self.readers([Dependency::Object(holder.type_id(), key.clone())]);
        if !readers.is_empty() {
            content.revision = revision;
            self.shared.contents.insert((holder.type_id(), key), content);
        }
        readers
    }

    /// Takes in the answer to a download, and returns the work items that must run.
    pub fn downloaded(&mut self, download: &Download, answer: Downloaded) -> Vec<WorkItem> {
        match self.last_runs.get_mut(&download.work) {
            Some(last_run) if last_run.awaited_download == Some(download.serial) => {
                (last_run.awaited_download, last_run.downloaded) = (None, Some(answer.into()));
                vec![download.work.clone()]
            }
            _ => Vec::new(),
        }
    }

    /// Runs one work item.
    pub fn run(&mut self, work: &WorkItem, env: Environment) -> Effects {
        let WorkItem { job, key } = work;
        let _span = tracing::error_span!("job", tenant = self.shared.tenant, object = %key, job = job.name).entered();
        if *job == UNUSED_SECRETS {
            return self.sweep(env.instant);
        }
        let (interned, mut last_run) =
            self.last_runs.remove_entry(work).unwrap_or_else(|| (Arc::new(work.clone()), LastRun::default()));
        let (state, downloaded) = (last_run.state.take(), last_run.downloaded.take().map(|answer| *answer));
        let cx = JobContext {
            reader: Reader { work, env, shared: &self.shared, waits: &last_run.waits, record: RefCell::default() },
            out: Output { env, record: RefCell::new(Stated { state, downloaded, ..Stated::default() }) },
        };
        (job.run)(&cx, key);
        let objects = std::mem::take(&mut cx.out.record.borrow_mut().objects);
        for item in objects.values() {
            if let Desired::Present(_, object) = &item.desired {
                self.checks.iter().for_each(|check| check(&cx, object));
            }
        }
        let Stated { facts, writes, lasting_events, new_events, news, problems, incomplete, state, download, .. } =
            cx.out.record.into_inner();
        let Reads { dependencies: reads, fetches, missing_ports, waits, alarm, missing_input } =
            cx.reader.record.into_inner();
        let alarms = alarm.map(|at| (work.clone(), at)).into_iter().collect();
        let mut effects = Effects { fetches, missing_ports, alarms, ..Effects::default() };
        if let Some(request) = download {
            self.downloads += 1;
            last_run.awaited_download = Some(self.downloads);
            effects.downloads.push(Download { work: work.clone(), request, serial: self.downloads });
        }
        let provisional = incomplete || missing_input;
        (last_run.waits, last_run.state) = (waits, state);
        self.subscribe(&interned, &mut last_run, reads, provisional);

        let mut changes = Vec::new();
        if !provisional {
            let (kept, gone) = last_run.objects.drain(..).partition(|id| objects.contains_key(id));
            last_run.objects = kept;
            gone.into_iter().for_each(|id| self.withdraw(id, env.instant, &mut effects));
            for fact_key in last_run.facts.extract_if(.., |fact_key| !facts.contains_key(fact_key)) {
                changes.extend(self.shared.fact_store.retract(&fact_key, work).map(|change| (fact_key, change)));
            }
        }
        for (id, item) in objects {
            if let Err(place) = last_run.objects.binary_search(&id) {
                last_run.objects.insert(place, id.clone());
                *self.owners.entry(id.clone()).or_default() += 1;
                self.unused_secrets.remove(&id);
            }
            if !provisional {
                self.shared.catalog.set(id, item);
            } else if self.shared.catalog.get(&id).is_none() {
                self.shared.catalog.set(id, Item { desired: Desired::Held, ..item });
            }
        }
        if provisional && env.is_open.is_none() {
            self.leave_to_the_hub(&last_run.objects);
        }
        for (fact_key, fact) in facts.into_iter().filter(|_| !missing_input) {
            if let Err(place) = last_run.facts.binary_search(&fact_key) {
                last_run.facts.insert(place, fact_key.clone());
            }
            changes.extend(self.shared.fact_store.post(&fact_key, &interned, fact).map(|change| (fact_key, change)));
        }
        for ((id, key), Changed(job)) in changes {
            effects.woken.extend(job.map(|job| job.on(&key)));
            effects.woken.extend(self.readers([Dependency::Indexed(id, key)]));
        }

        if !provisional {
            self.problems.set(&interned, problems);
            let targets = lasting_events.iter().map(|event| event.target.clone()).collect();
            effects.events = lasting_events
                .into_iter()
                .filter(|event| !last_run.lasting_events.contains(&event.target))
                .chain(new_events)
                .collect();
            (effects.writes, effects.news) = (writes, news);
            if env.is_open.is_some() {
                last_run.lasting_events = targets;
            }
        }
        if !last_run.is_empty() {
            last_run.objects.shrink_to_fit();
            last_run.facts.shrink_to_fit();
            self.last_runs.insert(interned, last_run);
        }
        effects
    }

    /// Makes `work` a reader of `reads`, and of nothing else unless its run was provisional.
    fn subscribe(
        &mut self,
        work: &Arc<WorkItem>,
        last_run: &mut LastRun,
        mut reads: BTreeSet<Dependency>,
        provisional: bool,
    ) {
        for dependency in reads.iter().filter(|dependency| last_run.reads.binary_search(dependency).is_err()) {
            self.readers.entry(dependency.clone()).or_default().insert(work.clone());
        }
        for dependency in std::mem::take(&mut last_run.reads) {
            if provisional {
                reads.insert(dependency);
            } else if !reads.contains(&dependency)
                && self.readers.get_mut(&dependency).is_some_and(|readers| readers.remove(work) && readers.is_empty())
            {
                self.readers.remove(&dependency);
                if let Dependency::Object(id, key) = dependency {
                    self.shared.contents.remove(&(id, key));
                }
            }
        }
        last_run.reads = reads.into_iter().collect();
    }

    /// Keeps the hub's version of these objects, since an earlier run in a dry run may have lacked facts. A Secret is
    /// exempt, because its content depends on no fact.
    fn leave_to_the_hub(&mut self, ids: &[Id]) {
        for id in ids.iter().filter(|id| id.0 != Kind::Secret && self.owners.get(id) == Some(&1)) {
            let created = self.shared.catalog.get(id).map_or(0, |item| item.created);
            self.shared.catalog.set(id.clone(), Item { created, ..Item::bare(Desired::Held) });
        }
    }

    fn withdraw(&mut self, id: Id, now: Instant, effects: &mut Effects) {
        if let Some(count) = self.owners.get_mut(&id).filter(|count| **count > 1) {
            *count -= 1;
            return;
        }
        self.owners.remove(&id);
        if id.0 == Kind::Secret {
            self.unused_secrets.insert(id, now + SECRET_LINGER);
            effects.alarms.push((UNUSED_SECRETS.on(&Key::default()), now + SECRET_LINGER));
        } else {
            self.shared.catalog.set(id, Item::bare(Desired::Absent));
        }
    }

    fn sweep(&mut self, now: Instant) -> Effects {
        for (id, _) in self.unused_secrets.extract_if(|_, due| *due <= now) {
            self.shared.catalog.set(id, Item::bare(Desired::Absent));
        }
        let next = self.unused_secrets.values().min().map(|due| (UNUSED_SECRETS.on(&Key::default()), *due));
        Effects { alarms: next.into_iter().collect(), ..Effects::default() }
    }
}
