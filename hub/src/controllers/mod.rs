//! The controllers, which turn state into writes.
//!
//! Each controller has a module with three things: a struct with all that it remembers, its [`Controller::wake`], and
//! its methods of [`Reconciler`]. Reconciling is synchronous. It names the next writes that one [`Task`] needs, and
//! runs again when they have landed, until it names none.

mod config;
mod export;
mod frontend;
mod ledger;
mod lost;
mod names;
mod pool;
mod ports;
mod proxy;
mod reconciler;
mod relay;
mod reports;
mod route;
mod slices;
mod task;
mod tenant;
mod unreadable;

use jiff::SignedDuration;

pub use self::reconciler::Reconciler;
use self::reconciler::{AllowedActions, count, found, hash, labelled, summarise};
use self::task::{COUNT_DELAY, Throttle};
pub use self::task::{Effects, Task};
use crate::admit::Admissions;
use crate::allocate::Allocations;
use crate::cache::{ClusterCache, CrdCache};
use crate::changes::Change;
use crate::serve::Serving;

/// How long the management nodes get to follow a change to a front Service or its slices.
const NODES_FOLLOW: SignedDuration = SignedDuration::from_secs(5);

/// A controller's state. A new leader starts without any, and at worst waits a little longer for something.
trait Controller {
    /// Queues the controller's tasks that `change` concerns. On [`Change::Resync`], that is all tasks of the namespace,
    /// with those that would only clean up.
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups);
}

/// What a controller reads to decide which tasks a change concerns, and where it puts them.
pub struct Wakeups<'a> {
    pub crds: &'a CrdCache,
    pub cluster: &'a ClusterCache,
    pub admissions: &'a Admissions,
    pub serving: &'a Serving,
    pub allocations: &'a Allocations,
    pub out: &'a mut Effects,
}

impl Wakeups<'_> {
    /// Queues `task` for each of `keys`.
    fn now<K>(&mut self, task: fn(K) -> Task, keys: impl IntoIterator<Item = K>) {
        self.out.tasks.extend(keys.into_iter().map(task));
    }

    /// Queues `task` for each of `keys` after a short delay, for a change that only alters a count.
    fn soon<K>(&mut self, task: fn(K) -> Task, keys: impl IntoIterator<Item = K>) {
        self.out.delayed.extend(keys.into_iter().map(|key| (task(key), COUNT_DELAY)));
    }
}

#[derive(Default)]
pub struct Controllers {
    config: config::ConfigController,
    tenant: tenant::TenantController,
    pool: pool::PoolController,
    proxy: proxy::ProxyController,
    relay: relay::RelayController,
    ports: ports::PortsController,
    frontend: frontend::FrontendController,
    slices: slices::SlicesController,
    route: route::RouteController,
    export: export::ExportController,
    ledger: ledger::LedgerController,
    names: names::NamesController,
    reports: reports::ReportsController,
    unreadable: unreadable::UnreadableController,
}

impl Controllers {
    /// Lets each controller queue the tasks that `change` concerns.
    pub fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let Self {
            config,
            tenant,
            pool,
            proxy,
            relay,
            ports,
            frontend,
            slices,
            route,
            export,
            ledger,
            names,
            reports,
            unreadable,
        } = self;
        let all: [&mut dyn Controller; _] = [
            config, tenant, pool, proxy, relay, ports, frontend, slices, route, export, ledger, names, reports,
            unreadable,
        ];
        all.into_iter().for_each(|controller| controller.wake(change, wakeups));
    }
}

impl Reconciler<'_, Controllers> {
    /// Hands `task` to its controller.
    pub fn reconcile(self, task: &Task) {
        let _span = task.span(self.crds).entered();
        match task {
            Task::Config => self.of(|all| &mut all.config).config(),
            Task::Tenant(name) => self.of(|all| &mut all.tenant).tenant(name),
            Task::NodeSet(key) => self.of(|all| &mut all.tenant).node_set(key),
            Task::Pool(name) => self.of(|all| &mut all.pool).pool(name),
            Task::Proxy(key) => self.of(|all| &mut all.proxy).proxy(key),
            Task::Relay => self.of(|all| &mut all.relay).relay(),
            Task::Ports(key) => self.of(|all| &mut all.ports).ports_or_keep(key),
            Task::Front(key) => self.of(|all| &mut all.frontend).front(key),
            Task::Waiting => self.of(|all| &mut all.frontend).retry_waiting(),
            Task::Coverage(proxy) => self.of(|all| &mut all.frontend).follow_gap(proxy),
            Task::Slices(key) => self.of(|all| &mut all.slices).slices(key),
            Task::Route(key) => self.of(|all| &mut all.route).route(key),
            Task::Export(key) => self.of(|all| &mut all.export).export(key),
            Task::Page(page) => self.of(|all| &mut all.ledger).page(page),
            Task::NameClaims(namespace) => self.of(|all| &mut all.names).name_claims(namespace),
            Task::Name(name) => self.of(|all| &mut all.names).name(name),
            Task::Report(key) => self.of(|all| &mut all.reports).report(key),
            Task::Unreadable(object) => self.of(|all| &mut all.unreadable).unreadable(object),
        }
    }
}
