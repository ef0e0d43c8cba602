//! Runs the agent's jobs on objects given as YAML, until none has anything new. Nothing is written anywhere: a test
//! looks at what would be, and puts in whatever it wants the cluster or the hub to answer.
#![allow(dead_code, reason = "each test uses a part")]

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::time::Duration;

use clap::Parser;
use fairlead_proto::backend::Target;
use fairlead_proto::put::Object;
use fairlead_proto::{Backend, Condition, ExportRef, Kind, NodePort, Problem, Status, hub_message};
use fairlead_runtime::{Action, Key, ObjectRef, Write};
use fairlead_translation::catalog::{Desired, Id};
use fairlead_translation::engine::WorkItem;
use fairlead_translation::offline::{Driver, Finding};
use fairlead_translation::options::Options;
use jiff::Timestamp;
use serde_json::{Value, json};

/// A [`Driver`] that panics at an error, and keeps its Events as text.
pub struct Rig {
    driver: Driver,
    /// Every Event so far, as `KIND NAMESPACE/NAME: TYPE REASON: MESSAGE`.
    pub events: BTreeSet<String>,
}

impl Deref for Rig {
    type Target = Driver;

    fn deref(&self) -> &Driver {
        &self.driver
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Driver {
        &mut self.driver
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
        Self { driver: Driver::new(options), events: BTreeSet::new() }
    }

    /// Puts in each document of `yaml`, and plans.
    pub fn load(&mut self, yaml: &str) -> Vec<WorkItem> {
        serde_saphyr::from_multiple::<Value>(yaml).unwrap().into_iter().for_each(|object| self.put(object));
        self.settle()
    }

    /// Creates or replaces an object. Its UID is `uid-` and the start of its name, unless it has one.
    pub fn put(&mut self, object: Value) {
        self.driver.put(object).unwrap();
    }

    /// Deletes the object `namespace/name`.
    pub fn remove(&mut self, kind: &str, key: &str) {
        self.driver.remove(kind, &Key::parse(key)).unwrap();
    }

    /// Has the driver run jobs, and keeps their Events.
    fn run<T>(&mut self, action: impl FnOnce(&mut Driver) -> T) -> T {
        let result = action(&mut self.driver);
        let events = self.driver.take_events();
        let events: Vec<_> = events.iter().map(show_event).filter(|it| self.is_meaningful(it)).collect();
        self.events.extend(events);
        result
    }

    /// Runs what is due, and returns each work item that ran, once for each run.
    pub fn settle(&mut self) -> Vec<WorkItem> {
        self.run(Driver::settle).unwrap()
    }

    /// Runs the next work item that is due, if there is one.
    pub fn step(&mut self) -> Option<WorkItem> {
        self.run(Driver::step)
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
        let all = self.driver.problems().listed;
        let shown = all.into_iter().filter(|it| !["NoReadyPods", "NoDestination"].contains(&&*it.reason)).map(show);
        BTreeSet::from_iter(shown.filter(|it| self.is_meaningful(it))).into_iter().collect()
    }

    /// Lets time pass, and plans.
    pub fn advance(&mut self, time: Duration) -> Vec<WorkItem> {
        self.run(|driver| driver.advance(time)).unwrap()
    }

    /// Starts a new term, which has heard nothing from the hub, with its dry run, and plans.
    pub fn restart(&mut self) {
        self.run(Driver::restart).unwrap();
    }

    /// Opens a stream to the hub, which then knows of every object so far.
    pub fn connect(&mut self) {
        self.run(Driver::connect);
    }

    /// Loses the stream to the hub.
    pub fn disconnect(&mut self) {
        self.disconnect_because("HubUnreachable", "");
    }

    /// Loses the stream to the hub, or fails to open one, with this reason of the link's.
    pub fn disconnect_because(&mut self, reason: &str, message: &str) {
        let cause = Condition { reason: reason.into(), message: message.into(), ..Condition::default() };
        self.run(|driver| driver.disconnect(&cause));
    }

    /// Takes in a message from the hub, and plans. It needs [`connect`](Self::connect).
    pub fn hear(&mut self, message: hub_message::Body) -> Vec<WorkItem> {
        self.driver.hear(message);
        self.settle()
    }

    /// Answers for the present version of an object.
    pub fn answer(&mut self, id: &Id, status: Status) -> Vec<WorkItem> {
        let Some(Desired::Present(digest, _)) = self.hub().remove(id) else { panic!("{id:?} is not described") };
        let (kind, name, digest) = (id.0.into(), id.1.clone(), digest.as_bytes().to_vec());
        self.hear(hub_message::Body::Status(Status { kind, name, digest, ..status }))
    }

    /// Plans again each work item that wants a write, as the writer does once that is sent.
    pub fn written(&mut self) {
        self.run(Driver::written).unwrap();
    }

    /// Puts in each status that is to be written, as the API server would, and returns the objects. It does not plan.
    pub fn store(&mut self) -> Vec<ObjectRef> {
        let writes: Vec<_> = self.writes().into_iter().filter(|write| write.status).cloned().collect();
        for write in &writes {
            assert!(matches!(write.action, Action::Replace(..)), "{write:?} has no precondition");
            self.driver.carry_out(write.clone()).unwrap();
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

fn show_event(Finding { kind, key, notice, .. }: &Finding) -> String {
    format!("{kind} {key}: {} {}: {}", if notice.warning { "Warning" } else { "Normal" }, notice.reason, notice.message)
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
