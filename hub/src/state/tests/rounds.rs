//! A hub that runs every task, and gets its writes back as its watches would bring them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use fairlead_proto::Digest;
use fairlead_runtime::{Action, Event, Key, Revision, Write};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::rig::{Replica, Stored};
use crate::changes::Change;
use crate::controllers::Task;

/// How long a write takes to come back.
pub const ROUND: SignedDuration = SignedDuration::from_millis(100);

/// Another replica, which is alive.
pub const PEER: &str = "peer";

/// The writes that went side by side, counted by their kind and, for a status, `/status`.
pub type Round = BTreeMap<String, usize>;

pub struct Leader {
    pub replica: Replica,
    alarms: Vec<(Task, Timestamp)>,
    now: Timestamp,
    versions: u64,
    objects: BTreeMap<(String, Key), Value>,
    /// The last manifest of each kind that was applied for a Proxy.
    pub applied: BTreeMap<String, Value>,
    /// The management cluster's NodePorts, which are many unless a test says otherwise.
    pub node_ports: RangeInclusive<u64>,
    /// How many NodePorts have been given out.
    node_ports_given: u64,
    /// How many tasks have run.
    pub tasks_run: usize,
    /// How many pieces of work admission and serving have done.
    pub work_done: usize,
}

impl Leader {
    /// A leader that has listed these objects.
    pub fn with(objects: impl IntoIterator<Item = Stored>) -> Self {
        let mut leader = Self::new();
        objects.into_iter().for_each(|object| leader.put(object));
        leader
    }

    fn new() -> Self {
        let mut leader = Self {
            replica: Replica::new(),
            alarms: Vec::new(),
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            versions: 0,
            objects: BTreeMap::new(),
            applied: BTreeMap::new(),
            node_ports: 11_000..=32_767,
            node_ports_given: 0,
            tasks_run: 0,
            work_done: 0,
        };
        leader.replica.crds.replicas.insert(PEER.to_owned());
        leader
    }

    /// A leader that takes over now.
    pub fn successor(&self) -> Self {
        let (node_ports, node_ports_given) = (self.node_ports.clone(), self.node_ports_given);
        let mut next = Self { now: self.now, node_ports, node_ports_given, ..Self::new() };
        self.objects.iter().for_each(|((kind, key), object)| next.store(kind, key.clone(), object.clone()));
        next.replica.state.announce(&next.replica.crds, [Change::resync_all()]);
        next
    }

    /// Stores an object that another has written.
    pub fn put(&mut self, (kind, key, object): Stored) {
        self.store(kind, key, object);
    }

    /// Stores an object as its author would: counts generations, and keeps the hub's status and finalizers.
    pub fn send(&mut self, (kind, key, mut object): Stored) {
        if let Some(old) = self.objects.get(&(kind.to_owned(), key.clone())).filter(|_| !object.is_null()) {
            let mut kept = json!({"status": old["status"], "metadata": {"finalizers": old["metadata"]["finalizers"]}});
            let generation = old["metadata"]["generation"].as_u64().unwrap_or(1);
            kept["metadata"]["generation"] = json!(generation + u64::from(old["spec"] != object["spec"]));
            merge(&mut kept, object);
            object = kept;
        }
        self.store(kind, key, object);
    }

    /// Takes in a version of an object that cannot be read.
    pub fn spoil(&mut self, kind: &str, key: &str, cause: &str) {
        self.versions += 1;
        let revision = Revision { uid: "1".into(), version: self.versions.to_string().into() };
        self.replica.observe(kind, Event::Unreadable(Key::parse(key), revision, cause.to_owned()));
    }

    /// Deletes all objects at once.
    pub fn clear(&mut self) {
        for (kind, key) in self.objects.keys().cloned().collect::<Vec<_>>() {
            self.store(&kind, key, Value::Null);
        }
    }

    /// Deletes all objects of a kind, or with a namespace, all objects in that.
    pub fn delete_all(&mut self, kind_or_namespace: &str) {
        let chosen = |(kind, key): &&(String, Key)| kind == kind_or_namespace || *key.namespace == *kind_or_namespace;
        for (kind, key) in self.objects.keys().filter(chosen).cloned().collect::<Vec<_>>() {
            self.store(&kind, key, Value::Null);
        }
    }

    /// The time of the next round.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The stored objects of a kind.
    pub fn all(&self, kind: &str) -> impl Iterator<Item = (&Key, &Value)> {
        self.objects.iter().filter(move |((found, _), _)| found == kind).map(|((_, key), object)| (key, object))
    }

    /// The version of each Envoy resource.
    pub fn served(&self) -> BTreeMap<String, Digest> {
        self.replica.served()
    }

    /// How often each field occurs in a dump of the state, without what counts events.
    pub fn state(&self) -> BTreeMap<String, usize> {
        let Replica { crds, state, .. } = &self.replica;
        let indexes = (
            &crds.tenants.index,
            &crds.proxies.index,
            &crds.balancers.index,
            &crds.node_sets.index,
            &crds.exports.index,
        );
        let dump = format!("{:?}", (indexes, &state.cluster, &state.admissions, &state.serving));
        let mut counts = BTreeMap::new();
        let fields = dump.split([',', '{', '}', '(', ')', '[', ']']).map(str::trim);
        for field in fields.filter(|field| !field.starts_with("version: \"") && !field.starts_with("departure")) {
            *counts.entry(field.to_owned()).or_default() += 1;
        }
        counts
    }

    /// Lets time pass until nothing more is written, drained or given up.
    pub fn settle(&mut self) {
        for _ in 0..20 {
            let quiet = self.follow().is_empty() && self.replica.state.serving.deferred.is_empty();
            self.replica.end_delays();
            self.now += SignedDuration::from_mins(1);
            if self.follow().is_empty() && quiet {
                return;
            }
        }
        panic!("it does not come to rest");
    }

    /// Lets time pass in which the hub does nothing.
    pub fn skip(&mut self, time: SignedDuration) {
        self.now += time;
    }

    /// Lets a minute pass, and does what is due then.
    pub fn wait_a_minute(&mut self) {
        self.follow();
        self.skip(SignedDuration::from_mins(1));
        self.follow();
    }

    pub fn get(&self, kind: &str, key: &str) -> &Value {
        &self.objects[&(kind.to_owned(), Key::parse(key))]
    }

    /// Runs rounds until one has no write.
    pub fn follow(&mut self) -> Vec<Round> {
        let rounds: Vec<Round> = (0..20).map(|_| self.round()).take_while(|round| !round.is_empty()).collect();
        assert!(rounds.len() < 20, "it does not stop writing: {rounds:?}");
        rounds
    }

    /// Lets three seconds pass, and returns the sum of their writes.
    pub fn rest(&mut self) -> Round {
        sum((0..30).map(|_| self.round()))
    }

    /// Does the work of admission and serving, which is all that a replica does while it does not lead.
    pub fn update(&mut self) {
        self.work_done += self.replica.state.update(&self.replica.crds);
    }

    /// Reconciles all that is due, and then stores the first write to each object.
    pub fn round(&mut self) -> Round {
        self.update();
        let Self { replica, alarms, now, tasks_run, .. } = self;
        replica.state.effects.tasks.extend(alarms.extract_if(.., |(_, at)| at <= now).map(|(task, _)| task));
        let mut writes = BTreeMap::new();
        let mut waves = 0..100;
        while !replica.state.effects.tasks.is_empty() {
            waves.next().expect("the tasks keep waking each other");
            for task in replica.state.effects.tasks.drain(..).collect::<BTreeSet<_>>() {
                *tasks_run += 1;
                for write in replica.reconcile(&task, *now) {
                    writes.entry(write.target.clone()).or_insert(write);
                }
            }
        }
        alarms.extend(replica.state.effects.delayed.drain(..).map(|(task, delay)| (task, *now + delay)));
        *now += ROUND;
        // What is applied makes up a Proxy's workload, which each test gives by hand.
        sum(writes.into_values().filter_map(|write| match write.action {
            Action::Apply(manifest) => {
                self.applied.insert(write.target.kind.name.to_string(), manifest);
                None
            }
            _ => Some(Round::from([(self.write(write), 1)])),
        }))
    }

    fn write(&mut self, Write { target, status, action }: Write) -> String {
        let mut object = self.objects.remove(&(target.kind.name.to_string(), target.key.clone())).unwrap_or_default();
        let old_spec = object["spec"].clone();
        match action {
            Action::Create(body) => {
                assert!(object.is_null(), "{target} exists");
                object = body;
                object["metadata"]["creationTimestamp"] = json!(self.now.to_string());
            }
            Action::Update(body) => {
                assert_eq!(body["metadata"]["resourceVersion"], object["metadata"]["resourceVersion"]);
                object = body;
            }
            Action::Replace(revision, fields) => {
                assert_eq!(json!(revision.version), object["metadata"]["resourceVersion"]);
                for (path, value) in fields {
                    *path.split('/').skip(1).fold(&mut object, |parent, name| &mut parent[name]) = value;
                }
            }
            Action::Apply(patch) | Action::Merge(patch) | Action::Strategic(patch) => merge(&mut object, patch),
            Action::Delete(_) => object = Value::Null,
        }
        if let Some(generation) = object["metadata"]["generation"].as_u64().filter(|_| object["spec"] != old_spec) {
            object["metadata"]["generation"] = json!(generation + 1);
        }
        if object["spec"]["type"] == "LoadBalancer" {
            self.give_node_ports(&mut object["spec"]);
        }
        self.store(&target.kind.name, target.key, object);
        format!("{}{}", target.kind.name, if status { "/status" } else { "" })
    }

    /// Fills in the NodePorts of a Service's spec. Like the API server, it takes them from all over the range.
    fn give_node_ports(&mut self, spec: &mut Value) {
        const PRIME: u64 = 7_919;
        let (first, size) = (*self.node_ports.start(), self.node_ports.end() - self.node_ports.start() + 1);
        let mut give = |port: &mut Value| {
            if port.is_null() {
                self.node_ports_given += 1;
                *port = json!(first + self.node_ports_given * PRIME % size);
            }
        };
        if spec["externalTrafficPolicy"] == "Local" {
            give(&mut spec["healthCheckNodePort"]);
        } else {
            spec.as_object_mut().unwrap().remove("healthCheckNodePort");
        }
        if spec["allocateLoadBalancerNodePorts"] == true {
            spec["ports"].as_array_mut().unwrap().iter_mut().for_each(|port| give(&mut port["nodePort"]));
        }
    }

    fn store(&mut self, kind: &str, key: Key, mut object: Value) {
        self.versions += 1;
        let place = (kind.to_owned(), key.clone());
        if object.is_null() {
            self.objects.remove(&place);
        } else {
            let version = self.versions.to_string();
            let identity = json!({"name": key.name, "namespace": key.namespace, "resourceVersion": version});
            merge(&mut object["metadata"], identity);
            object["metadata"].as_object_mut().unwrap().entry("generation").or_insert(json!(1));
            self.objects.insert(place, object.clone());
        }
        let revision = Revision { uid: "1".into(), version: self.versions.to_string().into() };
        self.replica.observe(kind, if object.is_null() { Event::Gone(key) } else { Event::Put(key, revision, object) });
    }
}

/// All the writes of some rounds.
pub fn sum(rounds: impl IntoIterator<Item = Round>) -> Round {
    let mut all = Round::new();
    rounds.into_iter().flatten().for_each(|(what, count)| *all.entry(what).or_default() += count);
    all
}

fn merge(object: &mut Value, patch: Value) {
    match patch {
        Value::Object(fields) => {
            if object.is_null() {
                *object = json!({});
            }
            fields.into_iter().for_each(|(name, value)| merge(&mut object[name], value));
            object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        }
        other => *object = other,
    }
}
