//! Runs the agent's jobs on objects given as YAML, until none has anything new. Nothing is written anywhere: a test
//! looks at what would be, and puts in whatever it wants the cluster or the hub to answer.
#![allow(dead_code, reason = "each test uses a part")]

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::path::Path;
use std::time::Duration;

use clap::Parser;
use fairlead_proto::backend::Target;
use fairlead_proto::put::Object;
use fairlead_proto::{Backend, Condition, ExportRef, Kind, NodePort, Problem, Scope, Status, hub_message};
use fairlead_runtime::{Action, Event, Failures, Key, ObjectRef, Revision, Write};
use fairlead_translation::cache::{ClusterCache, Content, ContentKind, Part, Update};
use fairlead_translation::catalog::{Desired, Id};
use fairlead_translation::engine::{Environment, Planner, Registry, WorkItem};
use fairlead_translation::features;
use fairlead_translation::options::Options;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::{Value, json};
use tokio::time::Instant;

pub struct Rig {
    options: Options,
    registry: Registry,
    cache: ClusterCache,
    planner: Planner,
    queue: Due,
    alarms: BTreeMap<WorkItem, Instant>,
    instant: Instant,
    version: u32,
    dry_run: bool,
    /// The time of day, which stands still unless a test sets it.
    pub now: Timestamp,
    /// The objects that were put in, by kind and key.
    pub objects: BTreeMap<(String, Key), Value>,
    /// The writes that are to count as failed.
    pub failures: Failures,
    /// The writes of each work item's last run.
    writes: BTreeMap<WorkItem, Vec<Write>>,
    /// Every Event so far, as `KIND NAMESPACE/NAME: TYPE REASON: MESSAGE`.
    pub events: BTreeSet<String>,
}

/// The work items that are due, each once, in order.
#[derive(Default)]
struct Due(VecDeque<WorkItem>, HashSet<WorkItem>);

impl Due {
    fn extend(&mut self, work_items: impl IntoIterator<Item = WorkItem>) {
        self.0.extend(work_items.into_iter().filter(|work| self.1.insert(work.clone())));
    }

    fn pop(&mut self) -> Option<WorkItem> {
        self.0.pop_front().inspect(|work| assert!(self.1.remove(work)))
    }
}

impl Rig {
    /// A cluster with every CRD installed, and an agent with these flags that has recorded the transport NodePort.
    pub fn new(flags: &[&str]) -> Self {
        let mut rig = Self::without_record(flags);
        let metadata = json!({"namespace": "fairlead-system", "name": "fairlead-agent-transport"});
        let data = json!({"services": "NodePort", "routes": "NodePort", "hashes": "NodePort"});
        rig.put(json!({"kind": "ConfigMap", "metadata": metadata, "data": data}));
        rig
    }

    /// An empty cluster with every CRD installed, and an agent with these flags.
    pub fn without_record(flags: &[&str]) -> Self {
        let options = Options::parse_from(["fairlead-agent", "--hub=hub.test"].iter().chain(flags));
        let registry = features::registry(&options);
        let mut cache = ClusterCache::new(&registry.kinds);
        for kind in &registry.kinds {
            cache.apply(Update::Served(kind.id, Some(kind.source.in_version(kind.source.versions[0]))));
        }
        let (planner, work_items) = Planner::new(&registry, &cache);
        let (alarms, objects, failures, writes, events) = Default::default();
        let (mut queue, instant) = (Due::default(), Instant::now());
        queue.extend(work_items);
        Self {
            options,
            registry,
            cache,
            planner,
            queue,
            alarms,
            instant,
            version: 0,
            dry_run: false,
            now: Timestamp::UNIX_EPOCH,
            objects,
            failures,
            writes,
            events,
        }
    }

    /// Puts in each document of `yaml`, and plans.
    pub fn load(&mut self, yaml: &str) -> Vec<WorkItem> {
        serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().for_each(|object| self.put(object));
        self.settle()
    }

    /// Creates or replaces an object. Its UID is `uid-` and the start of its name, unless it has one.
    pub fn put(&mut self, mut object: Value) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (kind, meta) = (text(&object["kind"]), &mut object["metadata"]);
        let key = Key::new(text(&meta["namespace"]), text(&meta["name"]));
        let uid = format!("uid-{}", key.name.chars().filter(|c| *c != '.').take(20).collect::<String>());
        self.version += 1;
        meta["uid"] = json!(meta["uid"].as_str().unwrap_or(&uid));
        meta["resourceVersion"] = json!(self.version.to_string());
        self.objects.insert((kind.clone(), key.clone()), object);
        self.show(&kind, key);
    }

    /// Deletes the object `namespace/name`.
    pub fn remove(&mut self, kind: &str, key: &str) {
        self.objects.remove(&(kind.to_owned(), Key::parse(key))).unwrap();
        self.show(kind, Key::parse(key));
    }

    fn show(&mut self, kind: &str, key: Key) {
        fn event<T>(key: &Key, object: Option<&Value>, read: impl Fn(&str) -> serde_json::Result<T>) -> Event<T> {
            let Some(object) = object else { return Event::Gone(key.clone()) };
            let revision = Revision::of(&serde_json::from_value(object["metadata"].clone()).unwrap());
            match read(&object.to_string()) {
                Ok(value) => Event::Put(key.clone(), revision, value),
                Err(cause) => Event::Unreadable(key.clone(), revision, cause.to_string()),
            }
        }
        let object = self.objects.get(&(kind.to_owned(), key.clone()));
        let mut updates = Vec::new();
        for watched in self.registry.kinds.iter().filter(|watched| watched.source.kind == kind) {
            let only = match watched.source.part {
                Part::Own(name) => Some(name),
                Part::TransportRecord => Some(&*self.options.tunnel.transport_config_map),
                _ => None,
            };
            if only.is_none_or(|name| key == Key::new(&*self.options.pod.namespace, name)) {
                updates.push(Update::Objects(watched.id, event(&key, object, watched.read)));
            }
        }
        updates.into_iter().for_each(|update| self.apply(update));
    }

    /// Gives the cache an update, and queues the work that follows from it.
    pub fn apply(&mut self, update: Update) {
        for change in self.cache.apply(update) {
            self.queue.extend(self.planner.affected_by(change));
        }
    }

    /// Runs what is due, and returns each work item that ran, once for each run.
    pub fn settle(&mut self) -> Vec<WorkItem> {
        let mut ran = Vec::new();
        while let Some(work) = self.step() {
            assert!(ran.len() < 100_000, "planning does not settle: {work:?}");
            ran.push(work);
        }
        ran
    }

    /// Runs the next work item that is due, if there is one.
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
        let events: Vec<_> = effects.events.iter().map(show_event).filter(|it| self.is_meaningful(it)).collect();
        self.events.extend(events);
        for fetch in effects.fetches {
            let object = self.objects[&(format!("{:?}", fetch.holder), fetch.key.clone())].clone();
            let content = match fetch.holder {
                ContentKind::Secret => Content::from(serde_json::from_value::<Secret>(object).unwrap()),
                ContentKind::ConfigMap => Content::from(serde_json::from_value::<ConfigMap>(object).unwrap()),
            };
            self.queue.extend(self.planner.fetched(fetch, content));
        }
        match effects.writes.is_empty() {
            true => self.writes.remove(&work),
            false => self.writes.insert(work.clone(), effects.writes),
        };
        Some(work)
    }

    /// The clock starts in 1970, when no certificate is valid yet.
    fn is_meaningful(&self, report: &str) -> bool {
        self.now != Timestamp::UNIX_EPOCH || !report.contains("CertificateNotYetValid")
    }

    /// The present problems that no status shows, as `KIND NAMESPACE/NAME: REASON`, with ` (caution)` if requests are
    /// served. The two that follow from a missing backend or pod are left out, since few tests give theirs any.
    pub fn problems(&self) -> Vec<String> {
        let show = |it: Problem| {
            let caution = if it.fails { "" } else { " (caution)" };
            format!("{} {}: {}{caution}", it.kind, Key::new(it.namespace, it.name), it.reason)
        };
        let all = self.planner.problems().list(&Scope::default()).listed;
        let shown = all.into_iter().filter(|it| !["NoReadyPods", "NoDestination"].contains(&&*it.reason)).map(show);
        BTreeSet::from_iter(shown.filter(|it| self.is_meaningful(it))).into_iter().collect()
    }

    /// Lets time pass, and plans.
    pub fn advance(&mut self, time: Duration) -> Vec<WorkItem> {
        self.instant += time;
        self.queue.extend(self.alarms.extract_if(.., |_, at| *at <= self.instant).map(|(work, _)| work));
        self.settle()
    }

    /// Starts a new term, which has heard nothing from the hub, with its dry run, and plans.
    pub fn restart(&mut self) {
        let (planner, work_items) = Planner::new(&self.registry, &self.cache);
        (self.planner, self.queue) = (planner, Due::default());
        self.queue.extend(work_items);
        self.writes.clear();
        self.dry_run = true;
        self.settle();
        self.dry_run = false;
        self.written();
    }

    /// Opens a stream to the hub, which then knows of every object so far.
    pub fn connect(&mut self) {
        let woken = self.planner.on_connect();
        self.run_at_once(woken);
    }

    /// Loses the stream to the hub.
    pub fn disconnect(&mut self) {
        self.disconnect_because("HubUnreachable", "");
    }

    /// Loses the stream to the hub, or fails to open one, with this reason of the link's.
    pub fn disconnect_because(&mut self, reason: &str, message: &str) {
        let cause = Condition { reason: reason.into(), message: message.into(), ..Condition::default() };
        let woken = self.planner.on_disconnect(Some(&cause));
        self.run_at_once(woken);
    }

    /// Runs a work item ahead of those that are due, so that no test's count of runs includes it.
    fn run_at_once(&mut self, work: Option<WorkItem>) {
        if let Some(work) = work.filter(|work| self.queue.1.insert(work.clone())) {
            self.queue.0.push_front(work);
            self.step();
        }
    }

    /// The planner, for what it counts and what it has to send.
    pub fn planner(&mut self) -> &mut Planner {
        &mut self.planner
    }

    /// Takes in a message from the hub, and plans. It needs [`connect`](Self::connect).
    pub fn hear(&mut self, message: hub_message::Body) -> Vec<WorkItem> {
        while self.planner.catalog().next_message().is_some() {}
        self.queue.extend(self.planner.hear(message, self.instant));
        self.settle()
    }

    /// Answers for the present version of an object.
    pub fn answer(&mut self, id: &Id, status: Status) -> Vec<WorkItem> {
        let Some(Desired::Present(digest, _)) = self.hub().remove(id) else { panic!("{id:?} is not described") };
        let (kind, name, digest) = (id.0.into(), id.1.clone(), digest.as_bytes().to_vec());
        self.hear(hub_message::Body::Status(Status { kind, name, digest, ..status }))
    }

    /// What the hub should hold.
    pub fn hub(&mut self) -> BTreeMap<Id, Desired> {
        self.planner.catalog().iter().map(|(id, item)| (id.clone(), item.desired.clone())).collect()
    }

    /// The writes that are still wanted.
    pub fn writes(&self) -> Vec<&Write> {
        self.writes.values().flatten().collect()
    }

    /// Plans again each work item that wants a write, as the writer does once that is sent.
    pub fn written(&mut self) {
        self.queue.extend(self.writes.keys().cloned());
        self.settle();
    }

    /// Puts in each status that is to be written, as the API server would, and returns the objects. It does not plan.
    pub fn store(&mut self) -> Vec<ObjectRef> {
        let writes: Vec<_> = self.writes().into_iter().filter(|write| write.status).cloned().collect();
        for Write { target, action, .. } in &writes {
            let Action::Replace(_, fields) = action else { panic!("{action:?} has no precondition") };
            let mut object = self.objects[&(target.kind.name.to_string(), target.key.clone())].clone();
            for (pointer, value) in fields {
                *pointer.split('/').skip(1).fold(&mut object, |parent, name| &mut parent[name]) = value.clone();
            }
            self.put(object);
        }
        writes.into_iter().map(|write| write.target).collect()
    }

    /// All that the agent would send and write, but the nodes and the contents of Secrets.
    pub fn outcome(&mut self) -> Value {
        let described = self.hub().into_iter().filter(|((kind, _), _)| *kind != Kind::NodeSet);
        let hub = described.map(|((kind, name), desired)| (format!("{kind:?} {name}"), show_description(desired)));
        let hub: BTreeMap<_, _> = hub.collect();
        let writes: BTreeMap<_, _> = self.writes().into_iter().map(show_write).collect();
        json!({"hub": hub, "writes": writes, "events": self.events})
    }

    /// Compares the outcome with the file `tests/plans/NAME.golden.json`, which `UPDATE_GOLDEN=1` writes again.
    pub fn assert_golden(&mut self, name: &str) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/plans/{name}.golden.json"));
        let mut outcome = self.outcome();
        outcome.sort_all_objects();
        let text = format!("{outcome:#}\n");
        if std::env::var_os("UPDATE_GOLDEN").is_some() {
            std::fs::write(&path, &text).unwrap();
        }
        assert_eq!(std::fs::read_to_string(&path).unwrap(), text, "{}", path.display());
    }
}

fn show_description(desired: Desired) -> Value {
    match desired {
        Desired::Present(_, Object::LoadBalancer(balancer)) => json!(balancer),
        Desired::Present(_, Object::Route(route)) => json!(route),
        Desired::Present(_, Object::Export(export)) => json!(export),
        Desired::Present(_, Object::Secret(secret)) => json!({"origin": secret.origin}),
        other => json!(format!("{other:?}")),
    }
}

fn show_write(write: &Write) -> (String, Value) {
    let action = match &write.action {
        Action::Create(body) => json!({"create": body}),
        Action::Update(body) => json!({"update": body}),
        Action::Apply(body) => json!({"apply": body}),
        Action::Merge(body) | Action::Strategic(body) => json!({"merge": body}),
        Action::Replace(_, fields) => json!({"set": BTreeMap::from_iter(fields.clone())}),
        Action::Delete(_) => json!("delete"),
    };
    (format!("{}{}", write.target, if write.status { " status" } else { "" }), action)
}

fn show_event(write: &Write) -> String {
    let (Action::Create(event) | Action::Apply(event)) = &write.action else { panic!("{write:?} is no Event") };
    let text = |pointer: &str| event.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let about = Key::new(text("/involvedObject/namespace"), text("/involvedObject/name"));
    format!("{} {about}: {} {}: {}", text("/involvedObject/kind"), text("/type"), text("/reason"), text("/message"))
}

/// What a backend leads to.
pub trait Leads {
    fn to_node_port(&self) -> Option<&NodePort>;
    fn to_export(&self) -> Option<&ExportRef>;
}

impl Leads for Backend {
    fn to_node_port(&self) -> Option<&NodePort> {
        match self.target.as_ref()? {
            Target::NodePort(node_port) => Some(node_port),
            Target::Export(_) | Target::Tunnel(_) => None,
        }
    }

    fn to_export(&self) -> Option<&ExportRef> {
        match self.target.as_ref()? {
            Target::NodePort(_) | Target::Tunnel(_) => None,
            Target::Export(export) => Some(export),
        }
    }
}
