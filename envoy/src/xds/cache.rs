//! One Proxy's resources, the streams that follow them, and what those streams report.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, mem};

use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryResponse;
use fairlead_proto::Digest;
use fairlead_proto::inventory::Inventory;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tonic::Status;

use super::session::Session;
use super::store::Store;
use super::sync_time::{SyncSummary, SyncTimer};
use crate::resource::{Kind, Name};
use crate::{ProcessLimits, Resource, inventory};

/// One Proxy's resources and streams.
#[derive(Default)]
pub struct XdsCache {
    state: Mutex<State>,
}

/// Where one connected Envoy stands.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    /// Each current mark since whose setting this Envoy has been fully in sync once. A resource that it rejected does
    /// not hold a mark back: see `rejected`.
    pub marks: BTreeSet<String>,
    /// Each version that the hub [waits for](XdsCache::set_awaited), once this Envoy has been in sync since it was set.
    pub served: BTreeSet<String>,
    /// Envoy's message for each group with a resource that it refused.
    pub rejected: BTreeMap<String, String>,
    /// The groups in `rejected` of which Envoy refused a route table.
    pub rejected_tables: BTreeSet<String>,
    /// The groups in `rejected` with a listener that Envoy cannot bind.
    pub failed_binds: BTreeSet<String>,
    /// What the Envoy's process may use, if it has said.
    pub limits: Option<ProcessLimits>,
}

#[derive(Default)]
struct State {
    store: Store,
    marks: BTreeSet<String>,
    awaited: BTreeSet<String>,
    /// The open streams, in the order in which they opened.
    streams: BTreeMap<u64, Stream>,
    opened: u64,
    reports: BTreeMap<String, Report>,
    /// The reports have changed, and the hub has not been told.
    unannounced: bool,
    /// How many [`Batch`]es are open.
    batches: usize,
}

/// Holds back the streams of an [`XdsCache`] until the batch is dropped.
#[must_use]
#[derive(Debug)]
pub struct Batch(Arc<XdsCache>);

impl Drop for Batch {
    fn drop(&mut self) {
        let state = &mut *self.0.state.lock();
        state.batches -= 1;
        state.release();
    }
}

struct Stream {
    session: Session,
    sync_time: SyncTimer,
    node: Option<String>,
    report: Report,
    wake: Arc<Notify>,
}

impl XdsCache {
    /// Replaces the resources of `group`. None removes it. To move a resource between groups without a gap, set its
    /// new group first.
    pub fn set(&self, group: &str, resources: Vec<Resource>) {
        let state = &mut *self.state.lock();
        let changed = state.store.set(group, resources);
        if !changed.is_empty() {
            state.tell_streams(&changed);
            state.release();
        }
    }

    /// Makes the calls of [`set`](Self::set) until the result is dropped one change, so that their order is free.
    /// Nothing is sent meanwhile, so do not hold it across I/O.
    pub fn batch(self: &Arc<Self>) -> Batch {
        self.state.lock().batches += 1;
        Batch(self.clone())
    }

    /// Replaces the marks. Set a mark after the resources that it stands for, and look for it in the [`Report`]s.
    pub fn set_marks(&self, marks: BTreeSet<String>) {
        let state = &mut *self.state.lock();
        if state.marks != marks {
            state.keep_only(&marks, |report| &mut report.marks);
            state.marks = marks;
        }
    }

    /// Replaces the versions of objects that the hub waits for the Envoys to serve. They work as marks do.
    pub fn set_awaited(&self, versions: BTreeSet<String>) {
        let state = &mut *self.state.lock();
        if state.awaited != versions {
            state.keep_only(&versions, |report| &mut report.served);
            state.awaited = versions;
        }
    }

    /// The version of every resource, by its type and name.
    pub fn versions(&self) -> BTreeMap<String, Digest> {
        let store = &self.state.lock().store;
        let all = Kind::ALL.into_iter().flat_map(|kind| store.all(kind));
        all.map(|resource| (format!("{:?} {}", resource.kind(), resource.name()), resource.version())).collect()
    }

    /// The connected Envoys, by node id.
    pub fn reports(&self) -> BTreeMap<String, Report> {
        self.state.lock().reports.clone()
    }

    /// What each connected Envoy holds. It decodes every resource, so keep it off the threads that serve.
    pub fn inventories(&self) -> Vec<Inventory> {
        use Kind::{Cluster, Endpoints, Filter, Listener, Routes, Runtime, Secret};
        let state = self.state.lock();
        let named = state.streams.values().filter_map(|stream| Some((stream.node.clone()?, &stream.session)));
        let mut envoys = Vec::new();
        for (name, session) in named.collect::<BTreeMap<_, _>>() {
            let mut held = Vec::new();
            for kind in [Listener, Filter, Routes, Cluster, Endpoints, Secret, Runtime] {
                let states = session.feed(kind).states(&state.store).into_iter();
                held.extend(states.map(|one| (kind, state.store.get(kind, &one.0).cloned(), one)));
            }
            envoys.push((name, session.in_sync(&state.store), held));
        }
        drop(state);
        let describe = |(kind, resource, (name, state, why)): (Kind, Option<Resource>, (Name, _, _))| {
            inventory::holding(kind, &name, resource.as_ref(), state, why)
        };
        let inventory = |(name, settled, held): (_, _, Vec<_>)| Inventory {
            name,
            settled,
            resources: held.into_iter().map(describe).collect(),
        };
        envoys.into_iter().map(inventory).collect()
    }

    /// How the connected Envoys stand.
    pub fn sync_summary(&self) -> SyncSummary {
        let state = self.state.lock();
        SyncSummary {
            envoys: state.reports.len(),
            lag: state.streams.values().map(|stream| stream.sync_time.lag()).max().unwrap_or_default(),
            rejected: state.reports.values().map(|report| report.rejected.len()).max().unwrap_or_default(),
        }
    }

    /// Ends the streams that are open now. Their Envoys keep their configuration, and must authenticate again.
    pub fn close(&self) {
        let state = &mut *self.state.lock();
        state.unannounced |= !mem::take(&mut state.reports).is_empty();
        for stream in mem::take(&mut state.streams).into_values() {
            stream.wake.notify_one();
        }
    }

    pub(super) fn attach(self: Arc<Self>) -> Attachment {
        let wake = Arc::new(Notify::new());
        let (session, sync_time) = Default::default();
        let stream = Stream { session, sync_time, node: None, report: Report::default(), wake: wake.clone() };
        let mut state = self.state.lock();
        state.opened += 1;
        let id = state.opened;
        state.streams.insert(id, stream);
        drop(state);
        Attachment { xds_cache: self, id, wake }
    }
}

impl fmt::Debug for XdsCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("XdsCache").finish_non_exhaustive()
    }
}

impl State {
    /// Takes other marks out of the reports at once, so that one that is removed and set again has to be earned again.
    fn keep_only(&mut self, marks: &BTreeSet<String>, earned: fn(&mut Report) -> &mut BTreeSet<String>) {
        for report in self.reports.values_mut() {
            self.unannounced |= !earned(report).is_subset(marks);
            earned(report).retain(|mark| marks.contains(mark));
        }
        for stream in self.streams.values_mut() {
            earned(&mut stream.report).retain(|mark| marks.contains(mark));
            stream.wake.notify_one();
        }
    }

    fn tell_streams(&mut self, changed: &[(Kind, Name)]) {
        for stream in self.streams.values_mut() {
            for (kind, name) in changed {
                stream.session.changed(*kind, name, &self.store);
            }
        }
    }

    /// Lets the streams send what has changed, unless a batch is open.
    fn release(&mut self) {
        if self.batches == 0 {
            let changed = self.store.sum_runtime();
            self.tell_streams(&changed);
            self.streams.values().for_each(|stream| stream.wake.notify_one());
        }
    }

    /// A reconnecting Envoy may have two streams for a while. The newer one speaks for it.
    fn publish(&mut self, node: &str) {
        let newest = self.streams.values().rev().find(|stream| stream.node.as_deref() == Some(node));
        let report = newest.map(|stream| &stream.report);
        if self.reports.get(node) != report {
            self.unannounced = true;
            match report {
                Some(report) => self.reports.insert(node.to_owned(), report.clone()),
                None => self.reports.remove(node),
            };
        }
    }
}

/// A stream's hold on its place in an [`XdsCache`].
pub(super) struct Attachment {
    xds_cache: Arc<XdsCache>,
    id: u64,
    wake: Arc<Notify>,
}

impl Attachment {
    /// Returns when the xDS cache has changed.
    pub async fn woken(&self) {
        self.wake.notified().await;
    }

    /// Makes the stream appear in the reports.
    pub fn identify(&self, node: String, limits: Option<ProcessLimits>) {
        let state = &mut *self.xds_cache.state.lock();
        if let Some(stream) = state.streams.get_mut(&self.id) {
            stream.node = Some(node.clone());
            stream.report.limits = limits;
            state.publish(&node);
        }
    }

    pub fn has_response(&self) -> Result<bool, Status> {
        self.enter(|session, store, held| !held && session.has_response(store))
    }

    pub fn respond(&self) -> Result<Option<DeltaDiscoveryResponse>, Status> {
        self.enter(|session, store, held| if held { None } else { session.respond(store) })
    }

    /// Runs `act` on the session, and brings the stream's report up to date. Fails once the xDS cache is closed.
    pub fn with<T>(&self, act: impl FnOnce(&mut Session, &Store) -> T) -> Result<T, Status> {
        self.enter(|session, store, _| act(session, store))
    }

    /// Runs `act` as [`with`](Self::with) does, and also tells it whether a batch is open.
    fn enter<T>(&self, act: impl FnOnce(&mut Session, &Store, bool) -> T) -> Result<T, Status> {
        let state = &mut *self.xds_cache.state.lock();
        let closed = || Status::unavailable("the Proxy was deleted or its identity changed");
        let stream = state.streams.get_mut(&self.id).ok_or_else(closed)?;
        let result = act(&mut stream.session, &state.store, state.batches > 0);
        stream.sync_time.note(stream.session.is_settled());
        let Stream { session, report, node, .. } = stream;
        let lacks_some = report.marks.len() < state.marks.len() || report.served.len() < state.awaited.len();
        let earned = state.batches == 0 && lacks_some && session.in_sync(&state.store);
        if earned {
            report.marks.clone_from(&state.marks);
            report.served.clone_from(&state.awaited);
        }
        let rejected = session.rejected(&state.store);
        let groups = |kind, words| {
            let chosen = rejected.iter().filter(|(_, (refused, why))| *refused == kind && why.contains(words));
            chosen.map(|(group, _)| group.clone()).collect()
        };
        // Envoy gives no code for a failed bind, only these words.
        (report.rejected_tables, report.failed_binds) =
            (groups(Kind::Routes, ""), groups(Kind::Listener, "cannot bind"));
        let messages = rejected.into_iter().map(|(group, (_, why))| (group, why)).collect();
        let rejected_before = mem::replace(&mut report.rejected, messages);
        if (earned || report.rejected != rejected_before)
            && let Some(node) = node.clone()
        {
            state.publish(&node);
        }
        Ok(result)
    }

    /// How long Envoy was behind, if it has caught up since the last call.
    pub fn take_sync_time(&self) -> Option<Duration> {
        self.xds_cache.state.lock().streams.get_mut(&self.id)?.sync_time.take_sync_time()
    }

    /// Whether the reports have changed since any stream last asked.
    pub fn take_changed(&self) -> bool {
        mem::take(&mut self.xds_cache.state.lock().unannounced)
    }

    pub fn detach(&self) {
        let state = &mut *self.xds_cache.state.lock();
        if let Some(node) = state.streams.remove(&self.id).and_then(|stream| stream.node) {
            state.publish(&node);
        }
    }
}

#[cfg(test)]
mod tests {
    use envoy_types::pb::envoy::service::discovery::v3::DeltaDiscoveryRequest;

    use super::*;

    #[test]
    fn an_envoy_lags_until_it_has_answered() {
        let xds_cache = Arc::<XdsCache>::default();
        let envoy = xds_cache.clone().attach();
        let say = |response_nonce: String| {
            let request = DeltaDiscoveryRequest {
                type_url: Kind::Cluster.type_url().into(),
                response_nonce,
                ..Default::default()
            };
            envoy.with(|session, store| session.receive(&request, store)).unwrap().unwrap();
        };
        say(String::new());
        let response = envoy.respond().unwrap().unwrap();
        std::thread::sleep(Duration::from_millis(1));
        assert!(xds_cache.sync_summary().lag >= Duration::from_millis(1));
        say(response.nonce);
        assert_eq!(xds_cache.sync_summary().lag, Duration::ZERO);
    }
}
