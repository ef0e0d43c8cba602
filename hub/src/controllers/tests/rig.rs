//! A hub that is fed stored objects by hand, and does all that follows but write.

use std::collections::{BTreeMap, BTreeSet};

use clap::Parser;
use fairlead_api::{Kept, labels};
use fairlead_proto::{Digest, TraceRequest};
use fairlead_runtime::{Action, Event, Key, Revision};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Namespace, Secret};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::Settings;
use crate::allocate::{Allocations, PageRecord};
use crate::cache::{Records, TlsRecord};
use crate::controllers::{Memory, Planner};
use crate::task::{Effects, Task};
use crate::trace::TracePlan;
use crate::world::World;
use crate::world::derive::Deriver;
use crate::world::ingest::{Ingest, Observation};

pub const SYSTEM: &str = "system";

pub fn settings() -> Settings {
    let flags =
        ["--namespace", SYSTEM, "--pod-name=hub", "--pod-ips=10.0.0.1", "--envoy-image=envoy", "--xds-host=hub"];
    Settings::parse_from(["hub"].into_iter().chain(flags))
}

/// An object's kind and key, and its fields. Null: it is gone.
pub type Stored = (&'static str, Key, Value);

#[derive(Default)]
pub struct Hub {
    records: Records,
    world: World,
    allocations: Allocations,
    out: Effects,
    versions: u64,
    objects: BTreeMap<(&'static str, Key), Value>,
    /// The status last planned for each Route and Export, by its name.
    pub statuses: BTreeMap<String, Value>,
}

fn event<K: DeserializeOwned, T>(key: Key, revision: Revision, object: Value, project: impl Fn(K) -> T) -> Event<T> {
    if object.is_null() {
        Event::Gone(key)
    } else {
        Event::Put(key, revision, project(serde_json::from_value(object).unwrap()))
    }
}

impl Hub {
    /// A hub that has listed these objects.
    pub fn with(objects: impl IntoIterator<Item = Stored>) -> Self {
        let mut hub = Self::default();
        hub.observe(Observation::Secret(Event::Listed("".into())));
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
        let settings = &settings();
        let Self { records, world, allocations, out, statuses, .. } = self;
        Deriver { settings, records, allocations, world, out }.run();

        let tasks: BTreeSet<Task> = out.tasks.drain(..).collect();
        let (failures, memory, now) = (&Default::default(), &mut Memory::default(), Timestamp::UNIX_EPOCH);
        let mut planner = Planner { settings, records, world, failures, now, allocations, memory, out };
        for task in &tasks {
            match task {
                Task::Route(key) => planner.route(key),
                Task::Export(key) => planner.export(key),
                _ => {}
            }
        }
        for write in out.writes.drain(..) {
            let Action::Replace(_, mut fields) = write.action else { panic!("{write:?} is no status") };
            statuses.insert(write.target.key.name.to_string(), fields.remove(0).1);
        }
        tasks
    }

    /// Lets all drain times pass.
    pub fn wait(&mut self) {
        self.out.derive.extend(self.out.deferred.drain(..).map(|(work, _)| work));
        self.change([]);
    }

    fn store(&mut self, (kind, key, mut object): Stored) {
        use Observation as O;
        self.objects.insert((kind, key.clone()), object.clone());
        if object.is_null() {
            self.statuses.remove(&*key.name);
        } else {
            object["metadata"]["name"] = json!(*key.name);
            object["metadata"]["namespace"] = json!(*key.namespace);
        }
        self.versions += 1;
        let revision = Revision { uid: "1".into(), version: self.versions.to_string().into() };
        self.observe(match kind {
            "Tenant" => O::Tenant(event(key, revision, object, |o| o)),
            "Proxy" => O::Proxy(event(key, revision, object, |o| o)),
            "Namespace" => O::Namespace(event(key, revision, object, |o: Namespace| o.into())),
            "Secret" => O::Secret(event(key, revision, object, |o: Secret| o.into())),
            "LoadBalancer" => O::Balancer(event(key, revision, object, |o: fairlead_api::LoadBalancer| o.into())),
            "NodeSet" => O::NodeSet(event(key, revision, object, |o: fairlead_api::NodeSet| o.into())),
            "Route" => O::Route(event(key, revision, object, |o: fairlead_api::Route| o.into())),
            "Export" => O::Export(event(key, revision, object, |o: fairlead_api::Export| o.into())),
            "Ledger" => O::Page(event(key, revision, object, |o| PageRecord::read(o, SYSTEM))),
            other => panic!("no watch of {other}"),
        });
    }

    fn observe(&mut self, observation: Observation) {
        let Self { records, world, allocations, out, .. } = self;
        Ingest { records, world, allocations, out, observed: Vec::new(), changed: Vec::new() }.observe(observation);
    }

    /// Makes a hub process count as alive.
    pub fn trust(&mut self, replica: &str) {
        self.records.replicas.insert(replica.to_owned());
    }

    /// The version of each Envoy resource, by its Proxy, kind and name.
    pub fn served(&self) -> BTreeMap<String, Digest> {
        served(&self.world)
    }

    /// Takes in some changes, and returns the resources that they add, alter or remove.
    pub fn resent(&mut self, objects: impl IntoIterator<Item = Stored>) -> Vec<String> {
        let before = self.served();
        self.change(objects);
        differing(&before, &self.served())
    }

    /// What a trace would try.
    pub fn plan(&self, request: &TraceRequest) -> TracePlan {
        TracePlan::of(&self.records, &self.world, &settings(), request)
    }

    /// The status and the reason of a Route's or Export's condition.
    pub fn verdict(&self, name: &str) -> String {
        let accepted = &self.statuses[name]["conditions"][0];
        format!("{} {}", accepted["status"].as_str().unwrap(), accepted["reason"].as_str().unwrap())
    }
}

/// The version of each Envoy resource, by its Proxy, kind and name.
pub fn served(world: &World) -> BTreeMap<String, Digest> {
    let xds_caches = world.serving.xds_caches.iter().map(|xds_cache| (xds_cache.key().clone(), xds_cache.versions()));
    xds_caches.flat_map(|(proxy, all)| all.into_iter().map(move |(name, at)| (format!("{proxy} {name}"), at))).collect()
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

pub fn secret(tenant: &str, name: &str, key: &str) -> Stored {
    let spec =
        fairlead_proto::Secret { origin: Some(Default::default()), certificates: "chain".into(), key: key.into() };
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
