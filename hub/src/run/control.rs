//! The one task that owns the hub's state. It takes inputs, derives, and, while this replica leads, plans and writes.

use std::sync::Arc;
use std::time::Duration;

use fairlead_api::names;
use fairlead_runtime::metrics::Work;
use fairlead_runtime::{Key, Leadership, Queue, Writer};
use jiff::Timestamp;
use kube::Client;
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Input;
use super::usage::Counter;
use super::watches::Watches;
use crate::allocate::Allocations;
use crate::cache::Records;
use crate::controllers::{Memory, Planner};
use crate::metrics;
use crate::metrics::Reading;
use crate::settings::Settings;
use crate::sync::{Access, Changed};
use crate::task::{Derive, Effects, Task};
use crate::world::derive::Deriver;
use crate::world::ingest::{Ingest, Observation};
use crate::world::{World, XdsCaches};

const WRITES_AT_ONCE: usize = 16;
/// How many inputs, and then plans, are handled before the other gets its turn.
const BATCH: usize = 128;
/// How long a stopping leader waits for its last writes before it hands the Lease on.
const LAST_WRITES: Duration = Duration::from_millis(500);
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(90);
/// How long a starting replica waits for the Secrets of a tenant, which it may lack the right to list.
const SECRETS_DEADLINE: Duration = Duration::from_secs(15);

enum Role {
    Following,
    /// It has the Lease, and waits until it has seen all that the last leader did.
    CatchingUp(oneshot::Receiver<()>, Instant),
    Leading,
}

impl Role {
    fn does(&self, task: &Task) -> bool {
        matches!(self, Self::Leading) || matches!(task, Task::Report(_))
    }
}

/// See the module.
pub struct Control<'a> {
    settings: &'a Settings,
    replica: String,
    records: Arc<RwLock<Records>>,
    access: Arc<Access>,
    watches: Watches,
    world: World,
    allocations: Allocations,
    memory: Memory,
    effects: Effects,
    queue: Queue<Task>,
    /// Used for its alarms alone.
    deferred: Queue<Derive>,
    writer: Writer<Task>,
    counter: Counter,
    role: Role,
    /// Until when it waits for tenants' Secrets, once it has all else.
    secrets_due: Option<Instant>,
    /// Those who wait to hear that the hub has caught up.
    caught_up: Vec<oneshot::Sender<()>>,
}

impl<'a> Control<'a> {
    pub fn new(
        settings: &'a Settings,
        client: Client,
        replica: String,
        records: Arc<RwLock<Records>>,
        access: Arc<Access>,
        watches: Watches,
    ) -> Self {
        let (world, allocations, memory, effects, queue, caught_up) = Default::default();
        let (writer, role) = (Writer::new(client, WRITES_AT_ONCE), Role::Following);
        Self {
            settings,
            replica,
            records,
            access,
            watches,
            world,
            allocations,
            memory,
            effects,
            queue,
            deferred: Queue::default(),
            writer,
            counter: Counter::default(),
            role,
            secrets_due: None,
            caught_up,
        }
    }

    /// The resources that it keeps for the xDS server.
    pub fn xds_caches(&self) -> XdsCaches {
        self.world.serving.xds_caches.clone()
    }

    /// Runs until `stop`. `listed` turns true once all stored state has been read.
    pub async fn run(
        mut self,
        mut inputs: mpsc::Receiver<Input>,
        mut reports: mpsc::UnboundedReceiver<Key>,
        mut leadership: Leadership,
        listed: watch::Sender<bool>,
        stop: CancellationToken,
    ) -> anyhow::Result<()> {
        let mut batch = Vec::new();
        let mut scrapes = metrics::SCRAPES.subscribe();
        loop {
            let is_listed = *listed.borrow();
            let busy = is_listed && !self.queue.is_empty() && self.writer.has_room();
            tokio::select! {
                () = stop.cancelled() => break,
                _ = inputs.recv_many(&mut batch, BATCH) => batch.drain(..).for_each(|input| self.take(input)),
                Some(proxy) = reports.recv() => self.effects.tasks.push(Task::Report(proxy)),
                Some(scrape) = scrapes.recv() => drop(scrape.send(self.reading())),
                Some((proxy, usage)) = self.counter.next() => self.world.serving.counted(&proxy, &usage),
                task = self.writer.next() => self.effects.tasks.extend(task),
                task = self.queue.next_due() => self.effects.tasks.push(task),
                work = self.deferred.next_due() => drop(self.effects.derive.insert(work)),
                role = next_role(&mut self.role, &mut leadership, &self.watches), if is_listed => self.assume(role?),
                () = sleep_until(self.secrets_due.unwrap_or_else(Instant::now)), if self.secrets_due.is_some() => {}
                () = tokio::task::yield_now(), if busy => {}
            }
            if is_listed || self.is_listed() {
                self.work(&leadership);
                listed.send_if_modified(|listed| !std::mem::replace(listed, true));
            } else {
                self.schedule();
            }
        }
        if tokio::time::timeout(LAST_WRITES, self.writer.drain()).await.is_err() {
            tracing::debug!("stopping with writes under way");
        }
        Ok(())
    }

    /// Whether all stored state has been read. Without a tenant's Secrets, its Envoys would be told to refuse TLS.
    fn is_listed(&mut self) -> bool {
        let (records, due) = (self.records.read(), self.secrets_due.take());
        if !(self.world.is_listed(&records, &self.settings.namespace) && records.replicas.contains(&self.replica)) {
            return false;
        }
        let Some(namespace) = self.watches.followed().find(|namespace| !records.tls.is_listed(namespace)) else {
            return true;
        };
        let due = due.unwrap_or_else(|| Instant::now() + SECRETS_DEADLINE);
        if due <= Instant::now() {
            tracing::warn!(%namespace, "starting without the Secrets of this namespace, which cannot be listed");
            return true;
        }
        self.secrets_due = Some(due);
        false
    }

    fn reading(&self) -> Reading {
        let leading = matches!(self.role, Role::Leading);
        let work = Work { leading, queued: self.queue.len(), failing: self.writer.failures().len() };
        Reading::new(work, &self.records.read(), &self.world)
    }

    fn assume(&mut self, role: Role) {
        match role {
            Role::Following => {
                tracing::info!("no longer the leader");
                self.allocations.abandon();
                self.memory = Memory::default();
            }
            Role::CatchingUp(..) => {}
            Role::Leading => {
                tracing::info!("now the leader");
                self.effects.everything(&self.records.read(), &self.world, &self.allocations);
            }
        }
        self.role = role;
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Observed(observation) => self.observe(*observation),
            Input::Query(query) => query(&self.records.read(), &self.world),
            Input::SilentHealthPorts(sets) => {
                let before = std::mem::replace(&mut self.world.serving.silent_health_ports, sets);
                for set in before.symmetric_difference(&self.world.serving.silent_health_ports) {
                    self.effects.endpoints_in(&self.records.read(), &self.world, &set.namespace);
                }
            }
            Input::CaughtUp(waiters) => self.caught_up.extend(waiters),
            Input::Replicas(alive) => {
                let mut records = self.records.write();
                if records.replicas.contains(&self.replica) && !alive.contains(&self.replica) {
                    tracing::warn!("cut off from the API server: sending agents and Envoys to another replica");
                    self.world.serving.xds_caches.iter().for_each(|xds_cache| xds_cache.close());
                }
                records.replicas = alive;
                self.effects.tasks.extend(records.tenants.iter().map(|(key, _)| Task::Tenant(key.name.clone())));
                let proxies = records.proxies.iter().map(|(key, _)| key);
                self.effects
                    .tasks
                    .extend(proxies.flat_map(|key| [Task::Proxy(key.clone()), Task::Report(key.clone())]));
                drop(records);
                self.access.changed(Changed::Replicas);
            }
        }
    }

    fn observe(&mut self, observation: Observation) {
        let rights = matches!(observation, Observation::Namespace(_) | Observation::Binding(_));
        let mut records = self.records.write();
        let (world, allocations, out) = (&mut self.world, &mut self.allocations, &mut self.effects);
        let mut ingest =
            Ingest { records: &mut records, world, allocations, out, observed: Vec::new(), changed: Vec::new() };
        ingest.observe(observation);
        let Ingest { observed, changed, .. } = ingest;

        for target in observed {
            if rights {
                let Key { namespace, name } = &target.key;
                let namespace = if namespace.is_empty() { name } else { namespace };
                let bound = self.world.bindings.contains(&Key::new(namespace.clone(), names::HUB));
                let wanted = records
                    .namespaces
                    .get(&Key::cluster(namespace.clone()))
                    .is_some_and(|n| n.tenant.is_some() && !n.deleting);
                // A binding that is deleted comes back, so only the namespace's end stops the watch.
                if wanted && bound {
                    self.watches.follow_secrets(namespace);
                } else if !wanted && self.watches.drop_secrets(namespace) {
                    records.secrets.forget(namespace);
                    self.effects
                        .derive
                        .extend(records.tls.forget(namespace).into_iter().map(|c| Derive::Secret(c.key)));
                    self.world.serving.check_identities(&records, namespace);
                }
            }
            self.writer.observed(&target);
        }
        drop(records);
        for change in changed {
            if let Changed::Tls(key) = &change {
                self.watches.await_secrets(&key.namespace);
            }
            self.access.changed(change);
        }
    }

    fn work(&mut self, leadership: &Leadership) {
        let records = self.records.clone();
        let records = &*records.read();
        let (settings, world, out) = (self.settings, &mut self.world, &mut self.effects);
        self.allocations.recover(records, world, out);
        Deriver { settings, records, allocations: &self.allocations, world, out }.run();
        for waiter in self.caught_up.drain(..) {
            // One that has gone needs no answer.
            let _ = waiter.send(());
        }
        self.schedule();

        for _ in 0..BATCH {
            let Some(task) = self.writer.has_room().then(|| self.queue.pop()).flatten() else { break };
            if matches!(self.role, Role::Leading) && !leadership.is_held() {
                self.assume(Role::Following);
            }
            if !self.role.does(&task) {
                continue;
            }
            let (world, failures, now) = (&self.world, self.writer.failures(), Timestamp::now());
            let (allocations, memory, out) = (&mut self.allocations, &mut self.memory, &mut self.effects);
            Planner { settings, records, world, failures, now, allocations, memory, out }.plan(
                &task,
                &self.access,
                &self.replica,
            );
            for write in self.effects.writes.drain(..) {
                self.writer.submit(task.clone(), write);
            }
            self.schedule();
        }
    }

    /// Queues the tasks that have come up. A follower drops the leader's: on taking over it plans everything.
    fn schedule(&mut self) {
        let mine = |task: &Task| self.role.does(task);
        for task in self.effects.tasks.drain(..).filter(mine) {
            self.queue.push(&task.flow(), task);
        }
        if !self.effects.counts.is_empty() {
            self.counter.retain(|proxy| self.world.serving.budget(proxy).is_some());
            self.effects.counts.drain(..).for_each(|count| self.counter.start(count));
        }
        for (work, delay) in self.effects.deferred.drain(..) {
            self.deferred.push_at(work, Instant::now() + delay.try_into().unwrap_or_default());
        }
        for (task, delay) in self.effects.alarms.drain(..).filter(|(task, _)| mine(task)) {
            self.queue.push_at(task, Instant::now() + delay.try_into().unwrap_or_default());
        }
    }
}

/// Waits until the role changes. Safe to cancel. A holder of the Lease that cannot catch up fails, to free it.
async fn next_role(role: &mut Role, leadership: &mut Leadership, watches: &Watches) -> anyhow::Result<Role> {
    Ok(match role {
        Role::Following => {
            leadership.gained().await;
            Role::CatchingUp(watches.catch_up_to_lead(), Instant::now() + CATCH_UP_DEADLINE)
        }
        Role::CatchingUp(answer, deadline) => tokio::select! {
            biased;
            () = leadership.lost() => Role::Following,
            answer = answer => if answer.is_ok() { Role::Leading } else { Role::Following },
            () = sleep_until(*deadline) => anyhow::bail!("cannot catch up with the API server, and so cannot lead"),
        },
        Role::Leading => {
            leadership.lost().await;
            Role::Following
        }
    })
}
