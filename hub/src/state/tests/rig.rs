//! A hub that is fed stored objects by hand, and does all that follows but write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use clap::Parser;
use fairlead_api::{Kept, labels};
use fairlead_proto::{Digest, TraceRequest};
use fairlead_runtime::{Action, Event, Failures, Key, Revision, Write};
use jiff::Timestamp;
use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

use crate::Settings;
use crate::cache::{CrdCache, TlsRecord};
use crate::controllers::Task;
use crate::state::kinds::{Visitor, WatchedKind};
use crate::state::sweep::{Busy, Sweep};
use crate::state::{Environment, Observation, State, kinds};
use crate::sync::Access;
use crate::trace::TracePlan;

pub const SYSTEM: &str = "system";

pub fn settings() -> Settings {
    let flags =
        ["--namespace", SYSTEM, "--pod-name=hub", "--pod-ips=10.0.0.1", "--envoy-image=envoy", "--xds-host=hub"];
    Settings::parse_from(["hub", "--authority-secret=ca"].into_iter().chain(flags))
}

/// An object's kind and key, and its fields. Null: it is gone.
pub type Stored = (&'static str, Key, Value);

pub struct Hub {
    replica: Replica,
    versions: u64,
    objects: BTreeMap<(&'static str, Key), Value>,
    /// The status that the controllers last wanted for each Route and Export, by its name.
    pub statuses: BTreeMap<String, Value>,
}

/// The state of one hub process.
pub struct Replica {
    pub crds: CrdCache,
    pub state: State,
    /// The objects whose last write has failed.
    pub failures: Failures,
    access: Arc<Access>,
}

impl Replica {
    /// A replica that has listed nothing.
    pub fn new() -> Self {
        // A client needs a runtime, although controllers send no request.
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Builder::new_current_thread().build().unwrap());
        let _runtime = RUNTIME.enter();
        let mut nowhere = kube::Config::new("http://127.0.0.1:0".parse().unwrap());
        nowhere.root_cert = Some(Vec::new());
        let identity =
            crate::sync::Settings { replica: "hub".into(), authority: Key::new(SYSTEM, "ca"), version: "0".into() };
        let access = Access::new(nowhere.try_into().unwrap(), identity, Arc::default());
        let mut replica =
            Self { crds: CrdCache::default(), state: State::new(settings()), failures: Failures::new(), access };
        replica.observe("Secret", Event::Listed("".into()));
        replica
    }

    /// Takes in an event of the watch of `kind`.
    pub fn observe(&mut self, kind: &str, event: Event<Value>) {
        struct Decoder<'a>(&'a str, Option<Event<Value>>, Option<Observation>);
        impl Visitor for Decoder<'_> {
            fn visit<K, T>(&mut self, watched: WatchedKind<T>)
            where
                K: Resource<DynamicType = ()> + DeserializeOwned + Into<T>,
                T: Send + 'static,
            {
                if let Some(event) = self.1.take_if(|_| K::kind(&()) == self.0) {
                    self.2 = Some(watched.observation(event.map(|it| serde_json::from_value::<K>(it).unwrap().into())));
                }
            }
        }
        let mut decoder = Decoder(kind, Some(event), None);
        kinds::for_each(SYSTEM, &mut decoder);
        self.state.observe(&mut self.crds, decoder.2.unwrap_or_else(|| panic!("no watch of {kind}")));
    }

    /// Runs a task at the time `now`, and returns its writes.
    pub fn reconcile(&mut self, task: &Task, now: Timestamp) -> Vec<Write> {
        let environment = Environment { access: &self.access, replica: "hub", failures: &self.failures, now };
        self.state.reconcile(&self.crds, environment, task);
        std::mem::take(&mut self.state.effects.writes)
    }

    /// Does a step of `sweep` at the time `now`, with nothing else under way.
    pub fn sweep(&mut self, sweep: &mut Sweep, now: Timestamp) -> Vec<(Task, Write)> {
        let environment = Environment { access: &self.access, replica: "hub", failures: &self.failures, now };
        let idle = Busy { task_due: &|_| None, object: &|_| false };
        sweep.step(&mut self.state, &self.crds, environment, idle, sweep.due)
    }

    /// Makes the delayed work of serving due.
    pub fn end_delays(&mut self) {
        let serving = &mut self.state.serving;
        serving.pending.extend(serving.deferred.drain(..).map(|(work, _)| work));
    }

    /// The version of each Envoy resource, by its Proxy, kind and name.
    pub fn served(&self) -> BTreeMap<String, Digest> {
        let caches = self.state.serving.proxies.xds_caches.iter().map(|cache| (cache.key().clone(), cache.versions()));
        caches.flat_map(|(proxy, all)| all.into_iter().map(move |(name, at)| (format!("{proxy} {name}"), at))).collect()
    }
}

impl Hub {
    /// A hub that has listed these objects.
    pub fn with(objects: impl IntoIterator<Item = Stored>) -> Self {
        let mut hub =
            Self { replica: Replica::new(), versions: 0, objects: BTreeMap::new(), statuses: BTreeMap::new() };
        hub.change(objects);
        hub
    }

    /// A hub that starts now.
    pub fn restarted(&self) -> Self {
        Self::with(self.objects.iter().map(|((kind, key), object)| (*kind, key.clone(), object.clone())))
    }

    /// Takes in some changes at once, and returns the tasks that they cause.
    pub fn change(&mut self, objects: impl IntoIterator<Item = Stored>) -> BTreeSet<Task> {
        objects.into_iter().for_each(|object| self.store(object));
        self.replica.state.update(&self.replica.crds);
        let tasks: BTreeSet<Task> = self.replica.state.effects.tasks.drain(..).collect();
        let statuses = tasks.iter().filter(|task| matches!(task, Task::Route(_) | Task::Export(_)));
        for write in statuses.flat_map(|task| self.replica.reconcile(task, Timestamp::UNIX_EPOCH)) {
            let Action::Replace(_, mut fields) = write.action else { panic!("{write:?} is no status") };
            self.statuses.insert(write.target.key.name.to_string(), fields.remove(0).1);
        }
        tasks
    }

    /// Lets all drain times pass.
    pub fn wait(&mut self) {
        self.replica.end_delays();
        self.change([]);
    }

    fn store(&mut self, (kind, key, mut object): Stored) {
        self.objects.insert((kind, key.clone()), object.clone());
        if object.is_null() {
            self.statuses.remove(&*key.name);
        } else {
            object["metadata"]["name"] = json!(*key.name);
            object["metadata"]["namespace"] = json!(*key.namespace);
        }
        self.versions += 1;
        let revision = Revision { uid: "1".into(), version: self.versions.to_string().into() };
        self.replica.observe(kind, if object.is_null() { Event::Gone(key) } else { Event::Put(key, revision, object) });
    }

    /// Makes a hub process count as alive.
    pub fn trust(&mut self, replica: &str) {
        self.replica.crds.replicas.insert(replica.to_owned());
    }

    /// The version of each Envoy resource, by its Proxy, kind and name.
    pub fn served(&self) -> BTreeMap<String, Digest> {
        self.replica.served()
    }

    /// Takes in some changes, and returns the resources that they add, alter or remove.
    pub fn resent(&mut self, objects: impl IntoIterator<Item = Stored>) -> Vec<String> {
        let before = self.served();
        self.change(objects);
        differing(&before, &self.served())
    }

    /// What a trace would try.
    pub fn plan(&self, request: &TraceRequest) -> TracePlan {
        TracePlan::of(&self.replica.crds, &self.replica.state, &settings(), request)
    }

    /// The status and the reason of a Route's or Export's condition.
    pub fn verdict(&self, name: &str) -> String {
        let accepted = &self.statuses[name]["conditions"][0];
        format!("{} {}", accepted["status"].as_str().unwrap(), accepted["reason"].as_str().unwrap())
    }
}

/// The resources that were added, altered or removed.
pub fn differing(before: &BTreeMap<String, Digest>, after: &BTreeMap<String, Digest>) -> Vec<String> {
    let left = before.iter().filter(|(name, version)| after.get(*name) != Some(version)).map(|(name, _)| name);
    left.chain(after.keys().filter(|name| !before.contains_key(*name))).cloned().collect()
}

pub fn home(tenant: &str) -> String {
    format!("tenant-{tenant}")
}

/// A Tenant that this release has stored. It may have nodes anywhere, unless `spec` has `backendCIDRs`, even null.
pub fn tenant(name: &str, mut spec: Value) -> Stored {
    if spec.get("backendCIDRs").is_none() {
        spec["backendCIDRs"] = json!(["0.0.0.0/0", "::/0"]);
    }
    ("Tenant", Key::cluster(name), json!({"metadata": {"annotations": {Kept::ANNOTATION: "{}"}}, "spec": spec}))
}

pub fn namespace(tenant: &str) -> Stored {
    ("Namespace", Key::cluster(home(tenant)), json!({"metadata": {"labels": labels::of(Some(tenant), None)}}))
}

/// An object that a tenant's agent has sent.
pub fn sent(kind: &'static str, tenant: &str, name: &str, mut spec: Value) -> Stored {
    if kind != "NodeSet" {
        spec["origin"] = json!({"kind": kind, "namespace": "shop", "name": name, "uid": "1"});
    }
    (kind, Key::new(home(tenant), name), json!({"metadata": {"annotations": {labels::CLUSTER: tenant}}, "spec": spec}))
}

/// The load balancer `gateway`, which serves HTTP on one port.
pub fn http_gateway(tenant: &str, port: u16) -> Stored {
    let listeners = json!([{"port": port, "protocol": "TCP", "servers": [{}]}]);
    sent("LoadBalancer", tenant, "gateway", json!({"addressing": {"families": ["IPv4"]}, "listeners": listeners}))
}

pub fn nodes(tenant: &str, ips: &[&str]) -> Stored {
    let nodes: Vec<_> = ips.iter().map(|ip| json!({"name": ip, "addresses": [{"ip": ip}]})).collect();
    sent("NodeSet", tenant, &fairlead_proto::names::node_set(tenant), json!({ "nodes": nodes }))
}

/// The pods of a tenant's Service in `shop`.
pub fn pods(tenant: &str, service: &str, ips: &[&str]) -> Stored {
    let pods: Vec<_> = ips.iter().map(|ip| json!({ "address": ip })).collect();
    let (kind, key, object) = sent("PodSet", tenant, service, json!({ "pods": pods }));
    (kind, key.sibling(fairlead_proto::names::pod_set("shop", service)), object)
}

pub fn secret(tenant: &str, name: &str, key: &str) -> Stored {
    let spec = fairlead_proto::Secret {
        origin: Some(Default::default()),
        certificates: "chain".into(),
        key: key.into(),
        ..Default::default()
    };
    ("Secret", Key::new(home(tenant), name), json!(TlsRecord::stored(tenant, &spec)))
}

/// Gives a load balancer's port 443 the first listener port of the `page`th page of a Proxy.
pub fn claim(proxy: &str, page: u32, tenant: &str, balancer: &str) -> Stored {
    let (proxy, port) = (Key::parse(proxy), 10_240 + 64 * page);
    let claims =
        json!([{"value": port.to_string(), "owner": format!("{}/{balancer}", home(tenant)), "port": "443/TCP"}]);
    (
        "Ledger",
        proxy.sibling(format!("ports.{}.{port}", proxy.name)),
        json!({"spec": {"proxy": *proxy.name, "claims": claims}}),
    )
}

pub fn gone((kind, key, _): Stored) -> Stored {
    (kind, key, Value::Null)
}
