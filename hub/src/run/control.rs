//! The one task that owns the hub's state. It takes in inputs, admits and serves, and while this replica leads,
//! reconciles and writes.

use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use fairlead_api::names;
use fairlead_runtime::{Key, Kind, Leadership, Queue, Writer};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::Client;
use parking_lot::RwLock;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::Input;
use super::usage::Counter;
use super::watches::Watches;
use crate::cache::CrdCache;
use crate::changes::Change;
use crate::controllers::Task;
use crate::metrics;
use crate::metrics::Reading;
use crate::serve::{Work, XdsCaches};
use crate::settings::Settings;
use crate::state::sweep::{Busy, Sweep};
use crate::state::{Environment, Ingested, Observation, State, kinds};
use crate::sync::{Access, Changed};

const WRITES_AT_ONCE: usize = 16;
/// How many inputs, and then tasks, are handled before the other gets its turn.
const BATCH: usize = 128;
/// How long a stopping leader waits for its last writes before it hands the Lease on.
const LAST_WRITES: Duration = Duration::from_millis(500);
const CATCH_UP_DEADLINE: Duration = Duration::from_secs(90);
/// How long a starting replica waits for the Secrets of a tenant, which it may lack the right to list.
const SECRETS_DEADLINE: Duration = Duration::from_secs(15);

enum Role {
    Following,
    /// The replica has the Lease, and waits until it has seen all that the last leader did.
    CatchingUp(oneshot::Receiver<()>, Instant),
    Leading,
}

impl Role {
    fn does(&self, task: &Task) -> bool {
        matches!(self, Self::Leading) || matches!(task, Task::Report(_))
    }
}

pub struct Control {
    replica: String,
    crds: Arc<RwLock<CrdCache>>,
    access: Arc<Access>,
    watches: Watches,
    state: State,
    queue: Queue<Task>,
    /// The work of serving that is due later.
    deferred: Queue<Work>,
    writer: Writer<Task>,
    counter: Counter,
    sweep: Sweep,
    role: Role,
    /// Until when the control loop waits for tenants' Secrets, once it has all else.
    secrets_due: Option<Instant>,
    /// The callers that wait to hear that the hub has caught up.
    caught_up: Vec<oneshot::Sender<()>>,
}

impl Control {
    pub fn new(
        settings: Settings,
        client: Client,
        replica: String,
        crds: Arc<RwLock<CrdCache>>,
        access: Arc<Access>,
        watches: Watches,
    ) -> Self {
        let (queue, caught_up) = Default::default();
        let (writer, role) = (Writer::new(client, WRITES_AT_ONCE), Role::Following);
        Self {
            sweep: Sweep::new(settings.sweep_interval),
            state: State::new(settings),
            replica,
            crds,
            access,
            watches,
            queue,
            deferred: Queue::default(),
            writer,
            counter: Counter::default(),
            role,
            secrets_due: None,
            caught_up,
        }
    }

    /// The resources that the control loop keeps for the xDS server.
    pub fn xds_caches(&self) -> XdsCaches {
        self.state.serving.proxies.xds_caches.clone()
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
            let is_idle = matches!(self.role, Role::Leading) && self.queue.is_empty() && self.writer.has_room();
            tokio::select! {
                () = stop.cancelled() => break,
                _ = inputs.recv_many(&mut batch, BATCH) => batch.drain(..).for_each(|input| self.take(input)),
                Some(proxy) = reports.recv() => self.state.announce(&self.crds.read(), [Change::Envoys(proxy)]),
                Some(scrape) = scrapes.recv() => drop(scrape.send(self.reading())),
                Some((proxy, usage)) = self.counter.next() => self.state.serving.proxies.counted(&proxy, &usage),
                task = self.writer.next() => self.state.effects.tasks.extend(task),
                task = self.queue.next_due() => self.state.effects.tasks.push(task),
                work = self.deferred.next_due() => drop(self.state.serving.pending.insert(work)),
                role = next_role(&mut self.role, &mut leadership, &self.watches), if is_listed => self.assume(role?),
                () = sleep_until(self.secrets_due.unwrap_or_else(Instant::now)), if self.secrets_due.is_some() => {}
                () = sleep_until(self.sweep.due), if is_idle => self.sweep(&leadership),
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
        let (crds, due) = (self.crds.read(), self.secrets_due.take());
        if !(kinds::are_listed(&crds, &self.state.cluster, &self.state.settings.namespace)
            && crds.replicas.contains(&self.replica))
        {
            return false;
        }
        let Some(namespace) = self.watches.followed().find(|namespace| !crds.tls.is_listed(namespace)) else {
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
        let work = fairlead_runtime::metrics::Work {
            leading,
            queued: self.queue.len(),
            failing: self.writer.failures().len(),
        };
        Reading::new(work, self.sweep.totals, &self.crds.read(), &self.state)
    }

    fn assume(&mut self, role: Role) {
        match role {
            Role::Following => {
                tracing::info!("no longer the leader");
                self.state.stop_leading();
                self.sweep.restart();
            }
            Role::CatchingUp(..) => {}
            Role::Leading => {
                tracing::info!("now the leader");
                self.state.announce(&self.crds.read(), [Change::resync_all()]);
            }
        }
        self.role = role;
    }

    fn take(&mut self, input: Input) {
        match input {
            Input::Observed(observation) => self.observe(observation),
            Input::Query(query) => query(&self.crds.read(), &self.state),
            Input::SilentHealthPorts(sets) => {
                let before = std::mem::replace(&mut self.state.admissions.silent_health_ports, sets.clone());
                let changed =
                    before.symmetric_difference(&sets).map(|set| Change::AdmittedNodes(set.namespace.clone()));
                self.state.announce(&self.crds.read(), changed);
            }
            Input::KeyUsage(destination, only_decrypts) => {
                let routing = &mut self.state.serving.routing;
                if routing.key_usages.note(&destination, only_decrypts) {
                    let routes: Vec<_> = routing.sends_to.sources(&destination).cloned().collect();
                    self.state.announce(&self.crds.read(), routes.into_iter().map(Change::RouteServed));
                }
            }
            Input::CaughtUp(waiters) => self.caught_up.extend(waiters),
            Input::Replicas(alive) => {
                let mut crds = self.crds.write();
                if crds.replicas.contains(&self.replica) && !alive.contains(&self.replica) {
                    tracing::warn!("cut off from the API server: sending agents and Envoys to another replica");
                    self.state.serving.proxies.xds_caches.iter().for_each(|xds_cache| xds_cache.close());
                }
                crds.replicas = alive;
                self.state.announce(&crds, [Change::Replicas]);
                drop(crds);
                self.access.changed(Changed::Replicas);
            }
        }
    }

    fn observe(&mut self, observation: Observation) {
        let mut crds = self.crds.write();
        let Ingested { objects, for_streams } = self.state.observe(&mut crds, observation);
        for object in objects {
            self.writer.observed(&object);
            let namespace = match &object.kind {
                kind if *kind == Kind::of::<Namespace>() => &object.key.name,
                kind if *kind == Kind::of::<RoleBinding>() => &object.key.namespace,
                _ => continue,
            };
            let found = crds.namespaces.get(&Key::cluster(namespace.clone()));
            let is_a_tenants = found.is_some_and(|found| found.tenant.is_some() && !found.deleting);
            // A binding that is deleted comes back, so only the namespace's end stops the watch of its Secrets.
            if is_a_tenants && self.state.cluster.bindings.contains(&Key::new(namespace.clone(), names::HUB)) {
                self.watches.follow_secrets(namespace);
            } else if !is_a_tenants && self.watches.drop_secrets(namespace) {
                self.state.forget_secrets(&mut crds, namespace);
            }
        }
        drop(crds);
        for change in for_streams {
            if let Changed::Tls(key) = &change {
                self.watches.await_secrets(&key.namespace);
            }
            self.access.changed(change);
        }
    }

    fn work(&mut self, leadership: &Leadership) {
        let crds = self.crds.clone();
        let crds = &*crds.read();
        self.state.update(crds);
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
            self.sweep.clear(&task);
            let (access, replica, failures) = (&*self.access, &*self.replica, self.writer.failures());
            self.state.reconcile(crds, Environment { access, replica, failures, now: Timestamp::now() }, &task);
            for write in self.state.effects.writes.drain(..) {
                task.span(crds).in_scope(|| self.writer.submit(task.clone(), write));
            }
            self.schedule();
        }
    }

    /// Does the next step of the sweep. The queue must be empty.
    fn sweep(&mut self, leadership: &Leadership) {
        if !leadership.is_held() {
            return self.assume(Role::Following);
        }
        let (access, replica, failures) = (&*self.access, &*self.replica, self.writer.failures());
        let environment = Environment { access, replica, failures, now: Timestamp::now() };
        let busy = Busy { task_due: &|task| self.queue.due_at(task), object: &|object| !self.writer.is_open(object) };
        let crds = self.crds.read();
        for (task, write) in self.sweep.step(&mut self.state, &crds, environment, busy, Instant::now()) {
            task.span(&crds).in_scope(|| self.writer.submit(task, write));
        }
    }

    /// Queues the tasks that have come up. A follower drops the leader's: on taking over it reconciles everything.
    fn schedule(&mut self) {
        let mine = |task: &Task| self.role.does(task);
        for task in take(&mut self.state.effects.tasks).into_iter().filter(mine) {
            self.queue.push(&task.flow(), task);
        }
        if !self.state.serving.counts.is_empty() {
            self.counter.retain(|proxy| self.state.serving.proxies.budget(proxy).is_some());
            self.state.serving.counts.drain(..).for_each(|count| self.counter.start(count));
        }
        for (work, delay) in self.state.serving.deferred.drain(..) {
            self.deferred.push_at(work, Instant::now() + delay.try_into().unwrap_or_default());
        }
        for (task, delay) in take(&mut self.state.effects.delayed).into_iter().filter(|(task, _)| mine(task)) {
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
