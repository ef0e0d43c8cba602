//! One term as the leader. Nothing here outlives the term: the next leader starts from the cluster and the hub.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::{AgentMessage, Goodbye, agent_message};
use fairlead_runtime::metrics::Work;
use fairlead_runtime::{Leadership, ObjectRef, Queue, Writer};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::downloader::Downloader;
use super::fetcher::Fetcher;
use crate::link::{LinkEvent, Process};
use crate::metrics::Snapshot;
use crate::{link, metrics};
use fairlead_translation::cache::{Change, ClusterCache, Update};
use fairlead_translation::engine::{Effects, Environment, Job, Planner, Registry, WorkItem};
use fairlead_translation::options::Options;

const CONCURRENT_WRITES: usize = 16;
const LINK_EVENTS: usize = 256;
const GOODBYE_DEADLINE: Duration = Duration::from_millis(500);

pub(super) struct Term<'a> {
    process: &'a Process,
    options: &'a Options,
    cache: &'a mut ClusterCache,
    planner: Planner,
    queue: Queue<WorkItem>,
    /// Events have no owner, since nothing is planned again because of one.
    writer: Writer<Option<WorkItem>>,
    outbound: Option<mpsc::Sender<AgentMessage>>,
    fetcher: Fetcher,
    /// The dry run does not wait for downloads, since a server may be slow or dead.
    downloader: Downloader,
    registry: &'a Registry,
    /// When each job with a least interval may run again.
    not_before: HashMap<Job, Instant>,
    /// The work items that would have written, until the dry run is over. A term starts with a dry run: jobs run until
    /// none has anything new, and nothing is written or sent. So the catalog is complete before there is a stream.
    dry_run: Option<BTreeSet<WorkItem>>,
}

/// Keeps a flood of one kind of work, such as the answers after a reconnect, from delaying the others.
#[derive(Clone, Copy)]
enum Lane {
    Change,
    Answer,
    Review,
}

impl<'a> Term<'a> {
    pub fn begin(
        process: &'a Process,
        options: &'a Options,
        registry: &'a Registry,
        cache: &'a mut ClusterCache,
    ) -> Self {
        let (planner, work_items) = Planner::new(registry, cache);
        let mut term = Self {
            process,
            options,
            cache,
            planner,
            queue: Queue::default(),
            writer: Writer::new(process.client.clone(), CONCURRENT_WRITES),
            outbound: None,
            fetcher: Fetcher::new(process.client.clone()),
            downloader: Downloader::default(),
            registry,
            not_before: HashMap::new(),
            dry_run: Some(BTreeSet::new()),
        };
        term.push_all(Lane::Review, work_items);
        term
    }

    /// Leads until the Lease is lost or the process stops.
    pub async fn run(
        mut self,
        updates: &mut mpsc::Receiver<Update>,
        mut leadership: Leadership,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let (sender, mut link_events) = mpsc::channel(LINK_EVENTS);
        let mut link = JoinSet::new();
        let lease = leadership.clone();
        let mut scrapes = metrics::SCRAPES.subscribe();
        let mut questions = self.process.link_state.questions();
        loop {
            if let Some(work_items) = self.dry_run.take_if(|_| self.queue.is_empty() && self.fetcher.is_idle()) {
                link.spawn(link::run(self.process.clone(), sender.clone()));
                self.push_all(Lane::Review, work_items);
            }
            let room = self.outbound.clone().filter(|_| self.planner.catalog().has_pending());
            let can_plan = self.writer.has_room() && !self.queue.is_empty();
            // The Lease is checked again before each act, because the process may have been frozen while it waited.
            tokio::select! {
                () = stop.cancelled() => break,
                () = leadership.lost() => break,
                Some(ended) = link.join_next() => anyhow::bail!("the link to the hub ended: {ended:?}"),
                Some(update) = updates.recv() => self.observe(update),
                Some(event) = link_events.recv() => self.hear(event),
                Some(scrape) = scrapes.recv() => drop(scrape.send(self.snapshot())),
                // Before the dry run is over, a missing problem would mean nothing.
                Some((scope, answer)) = questions.recv(), if self.dry_run.is_none() => {
                    drop(answer.send(self.planner.problems().list(&scope)));
                }
                Some(permit) = async { Some(room?.reserve_owned().await) } => match permit {
                    Ok(permit) if lease.is_held() => {
                        if let Some(body) = self.planner.catalog().next_message() {
                            permit.send(AgentMessage { body: Some(body) });
                        }
                    }
                    Ok(_) => break,
                    Err(_) => self.outbound = None,
                },
                owner = self.writer.next() => {
                    if let Some(work) = owner.flatten() {
                        self.push(Lane::Review, work);
                    }
                }
                Some((fetch, content)) = self.fetcher.next() => {
                    let work_items = self.planner.fetched(fetch, content);
                    self.push_all(Lane::Change, work_items);
                }
                Some((download, answer)) = self.downloader.next() => {
                    let work_items = self.planner.downloaded(&download, answer);
                    self.push_all(Lane::Change, work_items);
                }
                work = self.queue.next_due() => self.push(Lane::Change, work),
                () = tokio::task::coop::consume_budget(), if can_plan => match self.queue.pop() {
                    _ if !lease.is_held() => break,
                    Some(work) => self.plan(work),
                    None => {}
                },
            }
        }
        drop(link_events);
        let goodbye = async {
            if let Some(outbound) = self.outbound.take() {
                let _ = outbound.send(AgentMessage { body: Some(agent_message::Body::Goodbye(Goodbye {})) }).await;
                drop(outbound);
                link.join_next().await;
            }
        };
        let _ = timeout(GOODBYE_DEADLINE, futures::future::join(goodbye, self.writer.drain())).await;
        Ok(())
    }

    fn snapshot(&mut self) -> Snapshot {
        let work = Work { leading: true, queued: self.queue.len(), failing: self.writer.failures().len() };
        Snapshot::of(&mut self.planner, work, self.outbound.is_some())
    }

    fn push_all(&mut self, lane: Lane, work_items: impl IntoIterator<Item = WorkItem>) {
        work_items.into_iter().for_each(|work| self.push(lane, work));
    }

    fn push(&mut self, lane: Lane, work: WorkItem) {
        if let Some(due) = self.not_before.get(&work.job).filter(|due| Instant::now() < **due) {
            return self.queue.push_at(work, *due);
        }
        let lane = match lane {
            Lane::Change => "change",
            Lane::Answer => "answer",
            Lane::Review => "review",
        };
        self.queue.push(&Arc::from(lane), work);
    }

    fn observe(&mut self, update: Update) {
        for change in self.cache.apply(update) {
            if let Change::Version(id, key) = &change
                && let Some(kind) = self.cache.kind(*id)
            {
                self.writer.observed(&ObjectRef { kind: kind.clone(), key: key.clone() });
            }
            self.push_all(Lane::Change, self.planner.affected_by(change));
        }
    }

    fn hear(&mut self, event: LinkEvent) {
        match event {
            LinkEvent::Connected(outbound) => {
                self.outbound = Some(outbound);
                let woken = self.planner.on_connect();
                self.push_all(Lane::Change, woken);
            }
            LinkEvent::Disconnected => {
                self.outbound = None;
                let woken = self.planner.on_disconnect(self.process.link_state.failure().as_ref());
                self.push_all(Lane::Change, woken);
            }
            LinkEvent::Message(message) => {
                let work_items = self.planner.hear(message, Instant::now());
                self.push_all(Lane::Answer, work_items);
            }
        }
    }

    fn plan(&mut self, work: WorkItem) {
        if let Some(interval) = self.registry.intervals.get(&work.job).filter(|_| self.dry_run.is_none()) {
            self.not_before.insert(work.job, Instant::now() + *interval);
        }
        let is_open = |target: &ObjectRef| self.writer.is_open(target);
        let env = Environment {
            cache: self.cache,
            cluster_uid: &self.process.cluster,
            options: self.options,
            failures: self.writer.failures(),
            is_open: self.dry_run.is_none().then_some(&is_open as &dyn Fn(&ObjectRef) -> bool),
            now: Timestamp::now(),
            instant: Instant::now(),
        };
        let Effects { writes, events, fetches, downloads, woken, alarms, .. } = self.planner.run(&work, env);
        self.push_all(Lane::Change, woken);
        fetches.into_iter().for_each(|fetch| self.fetcher.ask(fetch, self.planner.tenant()));
        downloads.into_iter().for_each(|download| self.downloader.start(download, self.planner.tenant()));
        alarms.into_iter().for_each(|(work, at)| self.queue.push_at(work, at));
        if let Some(dry_run) = &mut self.dry_run {
            dry_run.extend((!writes.is_empty() || !events.is_empty()).then_some(work));
            return;
        }
        events.iter().for_each(metrics::count_event);
        events.into_iter().for_each(|event| self.writer.submit(None, event));
        writes.into_iter().for_each(|write| self.writer.submit(Some(work.clone()), write));
    }
}
