//! Turns state into writes. Each plan is synchronous, reads the stores, and names the next writes that its one
//! [`Task`] needs; it runs again when they have landed, until it names none.

mod export;
mod frontend;
mod ledger;
mod lost;
mod pool;
mod ports;
mod proxy;
mod reports;
mod route;
mod slices;
mod tenant;
#[cfg(test)]
mod tests;
mod unreadable;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::net::IpAddr;

use fairlead_api::{HubConfig, HubConfigStatus, labels, names};
use fairlead_proto::{Digest, Reason};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Entry, Failures, Key, ObjectRef, Revision, Write};
use jiff::{SignedDuration, Timestamp};
use kube::Resource;
use serde::Serialize;
use serde_json::{Value, json};

use crate::admit::policy::Policy;
use crate::allocate::Allocations;
use crate::cache::Records;
use crate::settings::Settings;
use crate::sync::Access;
use crate::task::{COUNT_DELAY, Effects, Task};
use crate::world::World;

/// How long the management nodes get to follow a change to a front Service or its slices.
const NODES_FOLLOW: SignedDuration = SignedDuration::from_secs(5);

/// What the leader remembers between plans. A new leader starts without it, and at worst waits a little longer.
#[derive(Debug, Default)]
pub struct Memory {
    /// The front Services that wait for an address.
    waiting: BTreeSet<Key>,
    /// Those among them that take over an address from a front Service that is going.
    handovers: HashMap<IpAddr, Key>,
    /// Which holders of addresses have lost their load balancers.
    holders: lost::Holders,
    /// The management NodePorts that front Services are about to take.
    reserved: frontend::ReservedNodePorts,
    /// The load balancers that found no free listener port.
    out_of_ports: HashSet<Key>,
    /// Since when each moved load balancer's traffic has gone to its new Proxy alone.
    moved: HashMap<Key, Timestamp>,
    /// Since when each front Service's load balancers have shown an external Proxy's addresses instead of its own.
    superseded: HashMap<Key, Timestamp>,
    /// Until when each external fleet that has lost its last Envoy counts as up.
    no_envoy_until: HashMap<Key, Timestamp>,
    /// Since when each front Service that still guards source ranges has been `Local`.
    turned_local: HashMap<Key, Timestamp>,
    /// How each fleet was when its users were last planned.
    health: HashMap<Key, (proxy::Health, bool, Vec<Key>)>,
    /// The fleets that leave a node of a pool without an Envoy.
    gaps: HashMap<Key, frontend::Gap>,
    /// The fleet last told to take its turn in a rollout, and when: the store may not show that yet.
    rolling: Option<(Key, Timestamp)>,
    /// Since when the leader has waited for the Envoys to serve each Route, and for which generation.
    pub awaited: HashMap<Key, (Option<i64>, Timestamp)>,
    /// The tasks that have lately written a status with counts, and until when those stay as they are.
    counted: HashMap<Task, Timestamp>,
    /// The version of each unreadable object that an Event reports, and when that Event is due again.
    unreadable: HashMap<ObjectRef, (Revision, Timestamp)>,
}

/// All that a plan reads, and where its outcome goes.
pub struct Planner<'a> {
    pub settings: &'a Settings,
    pub records: &'a Records,
    pub world: &'a World,
    pub failures: &'a Failures,
    pub now: Timestamp,
    pub allocations: &'a mut Allocations,
    pub memory: &'a mut Memory,
    pub out: &'a mut Effects,
}

impl<'a> Planner<'a> {
    /// Plans one task. `replica` is this process.
    pub fn plan(&mut self, task: &Task, access: &Access, replica: &str) {
        match task {
            Task::Config => self.config(),
            Task::Tenant(name) => {
                self.recall_lost(name);
                self.tenant(name, access);
            }
            Task::NodeSet(key) => self.node_set(key),
            Task::Route(key) => self.route(key),
            Task::Export(key) => self.export(key),
            Task::Pool(name) => self.pool(name),
            Task::Ports(key) => self.ports_or_keep(key),
            Task::Front(key) => self.front(key),
            Task::Waiting => self.out.tasks.extend(self.memory.waiting.iter().cloned().map(Task::Front)),
            Task::Slices(key) => self.slices(key),
            Task::Proxy(key) => {
                self.follow_gap(key);
                self.proxy(key, access);
            }
            Task::Page(page) => self.page(page),
            Task::Report(key) => self.report(key, replica),
            Task::Unreadable(target) => self.unreadable(target),
        }
    }

    fn config(&mut self) {
        let key = Key::cluster(names::HUB_CONFIG);
        let Some(config) = self.records.configs.get(&key) else { return };
        let verdict = match config.spec.paused {
            true => Verdict::no(Reason::Paused, "no tenant or Proxy changes until spec.paused is removed"),
            false => Verdict::yes(Reason::Applied, ""),
        };
        let old = config.status.clone().unwrap_or_default();
        let conditions = vec![verdict.condition(names::READY, &old.conditions, config.metadata.generation, self.now)];
        self.set_status::<HubConfig, _>(&key, &config.revision, &old, &HubConfigStatus { conditions });
    }

    /// Writes the status of the version `revision`, if it would change.
    fn set_status<K: Resource<DynamicType = ()>, S: PartialEq + Serialize>(
        &mut self,
        key: &Key,
        revision: &Revision,
        old: &S,
        new: &S,
    ) {
        if old != new {
            self.out.writes.push(Write::replace::<K>(key, revision, vec![("/status", json!(new))]).to_status());
        }
    }

    /// Whether `task` is to hold back a status that differs in its counts alone. The echo of each write plans it again,
    /// so in a burst it would be written without pause.
    fn counts_wait(&mut self, task: Task) -> bool {
        let now = self.now;
        if let Some(until) =
            self.memory.counted.get(&task).filter(|until| now < **until && **until <= now + COUNT_DELAY)
        {
            self.out.revisit(task, *until, now);
            return true;
        }
        self.memory.counted.retain(|_, until| now < *until);
        self.memory.counted.insert(task, now + COUNT_DELAY);
        false
    }

    /// Makes an object `wanted`, or absent. `found` is its stamp and the hash that it was applied with.
    fn ensure<K: Resource<DynamicType = ()>>(
        &mut self,
        key: &Key,
        found: Option<(&Revision, &str)>,
        wanted: Option<Value>,
    ) {
        match (wanted, found) {
            (Some(mut manifest), found) => {
                let hash = hash(&manifest);
                if found.is_none_or(|(_, applied)| applied != hash) {
                    manifest["metadata"]["annotations"][labels::HASH] = json!(hash);
                    self.out.writes.push(Write::apply::<K>(key, manifest));
                }
            }
            (None, Some((revision, _))) => self.out.writes.push(Write::delete::<K>(key, revision)),
            (None, None) => {}
        }
    }

    /// Why the last write to an object failed, as a verdict.
    fn failure<K: Resource<DynamicType = ()>>(&self, key: &Key) -> Option<Verdict> {
        self.failure_of(&ObjectRef::of::<K>(key))
    }

    fn failure_of(&self, target: &ObjectRef) -> Option<Verdict> {
        let cause = self.failures.get(target)?;
        let message = format!("the hub cannot write {target} in the management cluster, and keeps trying: {cause}");
        Some(Verdict::no(Reason::WriteFailed, message))
    }

    /// What may be done about the load balancers of a namespace.
    fn allowed_actions(&self, namespace: &str) -> AllowedActions<'a> {
        match self.world.policies.get(namespace) {
            Some(policy) if policy.closing => AllowedActions::Release,
            // Its Secrets are listed once the hub's rights there are in force.
            Some(policy) if !policy.paused && self.records.secrets.is_listed(namespace) => AllowedActions::Full(policy),
            // A namespace without its Tenant may be half way through a restore.
            _ if self.records.namespaces.contains(&Key::cluster(namespace)) => AllowedActions::None,
            _ => AllowedActions::Release,
        }
    }
}

/// What may be done about the load balancers of a namespace.
#[derive(Clone, Copy)]
enum AllowedActions<'a> {
    /// Whatever this policy asks.
    Full(&'a Policy),
    /// The namespace is going or gone: release what is no longer used.
    Release,
    /// Nothing.
    None,
}

impl AllowedActions<'_> {
    /// Whether what has no LoadBalancer is known to be unwanted.
    fn may_release(self) -> bool {
        match self {
            Self::Full(policy) => !policy.unconfirmed,
            Self::Release => true,
            Self::None => false,
        }
    }
}

/// The Accepted verdict on an object: the first remark that refuses it, or else all that say what is left out.
fn summarise(remarks: impl IntoIterator<Item = Verdict>) -> Verdict {
    let join = |first: Verdict, next: Verdict| match (first.holds, next.holds) {
        (false, _) => first,
        (true, false) => next,
        (true, true) => Verdict { message: format!("{}; {}", first.message, next.message), ..first },
    };
    remarks.into_iter().reduce(join).unwrap_or_else(|| Verdict::yes(Reason::Accepted, ""))
}

fn hash(value: &Value) -> String {
    Digest::of(value.to_string()).to_string()
}

fn found<T>(entry: Option<&Entry<T>>, hash: fn(&T) -> &str) -> Option<(&Revision, &str)> {
    entry.map(|entry| (&entry.revision, hash(entry)))
}

fn count(items: usize) -> u32 {
    u32::try_from(items).unwrap_or(u32::MAX)
}
