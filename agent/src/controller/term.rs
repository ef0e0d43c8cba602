//! One spell as the leader. Nothing here outlives it: the next leader starts from the cluster and the hub.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use fairlead_proto::put::Object;
use fairlead_proto::{AgentMessage, Goodbye, Kind, agent_message, hub_message, names, validate};
use fairlead_runtime::{Key, Leadership, Queue, Target, Write, Writer};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::Process;
use super::contention::{self, Contention, Turn};
use crate::catalog::{Answer, Catalog, Description, Item};
use crate::cluster::{Cluster, Subject, Update};
use crate::link::{self, News};
use crate::notice::Notice;
use crate::options::Options;
use crate::{nodes, service};

const CONCURRENT_WRITES: usize = 16;
const NEWS: usize = 256;
/// The least time between two descriptions of the nodes. The first change after a quiet spell does not wait.
const NODE_BATCH: Duration = Duration::from_millis(500);
const FAREWELL_DEADLINE: Duration = Duration::from_millis(500);

pub(super) struct Term<'a> {
    process: &'a Process,
    options: &'a Options,
    cluster: &'a mut Cluster,
    catalog: Catalog,
    queue: Queue<Subject>,
    /// Events have no owner, since nothing is planned again because of one.
    writer: Writer<Option<Subject>>,
    outbound: Option<mpsc::Sender<AgentMessage>>,
    shortage: Option<Notice>,
    next_node_batch: Instant,
    /// When each companion that is no longer needed goes, by its original. A new term starts the wait again.
    draining: HashMap<Key, Instant>,
    /// The Events already written about objects that have no condition of ours to remember them by.
    told: HashMap<Subject, Vec<Target>>,
    contention: Contention,
}

/// Keeps a flood of one kind of work, such as the answers after a reconnect, from delaying the others.
#[derive(Clone, Copy)]
enum Lane {
    Change,
    Answer,
    Review,
}

impl<'a> Term<'a> {
    /// Describes everything at once, so that the catalog is complete before there is a stream to list it on.
    pub fn begin(process: &'a Process, options: &'a Options, cluster: &'a mut Cluster) -> Self {
        let mut term = Self {
            process,
            options,
            cluster,
            catalog: Catalog::default(),
            queue: Queue::default(),
            writer: Writer::new(process.client.clone(), CONCURRENT_WRITES),
            outbound: None,
            shortage: None,
            next_node_batch: Instant::now(),
            draining: HashMap::new(),
            told: HashMap::new(),
            contention: Contention::default(),
        };
        term.plan_nodes();
        for key in term.cluster.service_keys() {
            term.describe_service(&key);
            term.push(Lane::Review, Subject::Service(key));
        }
        term
    }

    /// Leads until the Lease is lost or the process stops.
    pub async fn run(
        mut self,
        updates: &mut mpsc::Receiver<Update>,
        mut leadership: Leadership,
        stop: &CancellationToken,
    ) -> anyhow::Result<()> {
        let (sender, mut news) = mpsc::channel(NEWS);
        let mut link = JoinSet::new();
        link.spawn(link::run(self.process.clone(), sender));
        let lease = leadership.clone();
        loop {
            let room = self.outbound.clone().filter(|_| self.catalog.has_pending());
            let can_plan = self.writer.has_room() && !self.queue.is_empty();
            // The Lease is checked again before each act, because the process may have been frozen while it waited.
            tokio::select! {
                () = stop.cancelled() => break,
                () = leadership.lost() => break,
                ended = link.join_next() => anyhow::bail!("the link to the hub ended: {ended:?}"),
                Some(update) = updates.recv() => self.observe(update),
                Some(news) = news.recv() => self.hear(news),
                Some(permit) = async { Some(room?.reserve_owned().await) } => match permit {
                    Ok(permit) if lease.is_held() => {
                        if let Some(body) = self.catalog.next_message() {
                            permit.send(AgentMessage { body: Some(body) });
                        }
                    }
                    Ok(_) => break,
                    Err(_) => self.outbound = None,
                },
                owner = self.writer.next() => {
                    if let Some(subject) = owner.flatten() {
                        self.push(Lane::Review, subject);
                    }
                }
                subject = self.queue.alarm() => self.push(Lane::Change, subject),
                () = tokio::task::coop::consume_budget(), if can_plan => match self.queue.pop() {
                    _ if !lease.is_held() => break,
                    Some(Subject::Nodes) => self.plan_nodes(),
                    Some(Subject::Service(key)) => self.plan_service(key),
                    None => {}
                },
            }
        }
        drop(news);
        let farewell = async {
            if let Some(outbound) = self.outbound.take() {
                let _ = outbound.send(AgentMessage { body: Some(agent_message::Body::Goodbye(Goodbye {})) }).await;
                drop(outbound);
                link.join_next().await;
            }
        };
        let _ = timeout(FAREWELL_DEADLINE, futures::future::join(farewell, self.writer.drain())).await;
        Ok(())
    }

    fn push(&mut self, lane: Lane, subject: Subject) {
        if subject == Subject::Nodes && Instant::now() < self.next_node_batch {
            return self.queue.set_alarm(subject, self.next_node_batch);
        }
        let lane = match lane {
            Lane::Change => "change",
            Lane::Answer => "answer",
            Lane::Review => "review",
        };
        self.queue.push(&Arc::from(lane), subject);
    }

    fn observe(&mut self, update: Update) {
        let consequences = self.cluster.apply(update);
        consequences.observed.iter().for_each(|target| self.writer.observed(target));
        consequences.subjects.into_iter().for_each(|subject| self.push(Lane::Change, subject));
    }

    fn hear(&mut self, news: News) {
        let answer = match news {
            News::Connected(outbound) => {
                self.outbound = Some(outbound);
                return self.catalog.connect();
            }
            News::Disconnected => {
                self.outbound = None;
                return self.catalog.disconnect();
            }
            News::Message(hub_message::Body::Want(want)) => return self.catalog.want(want),
            News::Message(hub_message::Body::Status(status)) => Answer::Status(status),
            News::Message(hub_message::Body::Refusal(refusal)) => Answer::Refusal(refusal),
            News::Message(hub_message::Body::Welcome(_) | hub_message::Body::Trust(_)) => return,
        };
        if let Some(subject) = self.catalog.answered(answer) {
            self.push(Lane::Answer, subject);
        }
    }

    fn plan_nodes(&mut self) {
        self.next_node_batch = Instant::now() + NODE_BATCH;
        let nodes::Nodes { set, skipped, shortage } = nodes::describe(self.cluster, &self.options.policy);
        let id = (Kind::NodeSet, names::node_set(&self.process.cluster));
        let digest = set.digest();
        let (description, refusal) = match (validate::node_set(&set), self.catalog.answer(&id)) {
            (Err(cause), _) => (Description::Held, Some(cause.to_string())),
            (Ok(()), Some(answer @ Answer::Refusal(refusal))) if answer.describes(digest) => {
                (Description::Present(digest, Object::NodeSet(set)), Some(refusal.message.clone()))
            }
            (Ok(()), _) => (Description::Present(digest, Object::NodeSet(set)), None),
        };
        self.catalog.set(id, Item { subject: Subject::Nodes, created: 0, shown_addresses: Vec::new(), description });

        let refusal = refusal.and_then(|cause| {
            tracing::warn!("the hub keeps its earlier list of nodes: {cause}");
            self.process
                .event(&Notice::warning("NodesRefused", format!("The hub keeps its earlier list of nodes: {cause}")))
        });
        let events = skipped.iter().filter_map(|(key, notice)| {
            let uid = &self.cluster.nodes.get(key)?.stamp.uid;
            Some(notice.announce_once(&Target::of::<core::Node>(key), uid, Timestamp::now()))
        });
        self.tell_once(Subject::Nodes, events.chain(refusal).collect());

        if std::mem::replace(&mut self.shortage, shortage) != self.shortage {
            self.cluster.service_keys().into_iter().for_each(|key| self.push(Lane::Review, Subject::Service(key)));
        }
    }

    /// Brings the catalog up to date, and returns what else there is to do.
    fn describe_service(&mut self, key: &Key) -> service::Plan {
        let id = service::id(key);
        let context = service::Context {
            cluster: self.cluster,
            policy: &self.options.policy,
            shortage: self.shortage.as_ref(),
            failures: self.writer.failures(),
            answer: self.catalog.answer(&id),
            now: Timestamp::now(),
        };
        let mut plan = service::plan(key, context);
        let service = self.cluster.services.get(key);
        let item = Item {
            subject: Subject::Service(key.clone()),
            created: service.map_or(0, |service| service.created),
            shown_addresses: service.map(|service| service.shown_addresses()).unwrap_or_default(),
            description: std::mem::replace(&mut plan.description, Description::Held),
        };
        self.catalog.set(id, item);
        plan
    }

    fn plan_service(&mut self, key: Key) {
        let mut plan = self.describe_service(&key);
        let (target, now) = (Target::of::<core::Service>(&key), Timestamp::now());
        let uid = self.cluster.services.get(&key).map(|service| service.stamp.uid.clone()).unwrap_or_default();
        let subject = Subject::Service(key.clone());

        // A busy Service drops this status write, and is planned again with whatever is news by then.
        if self.writer.is_open(&target) {
            self.pace(&key, &target, &mut plan);
            for notice in &plan.news {
                tracing::info!(service = %key, reason = notice.reason, "{}", notice.message);
                self.writer.submit(None, notice.announce(&target, &uid, now));
            }
        }
        self.tell_once(
            subject.clone(),
            plan.asides.iter().map(|aside| aside.announce_once(&target, &uid, now)).collect(),
        );

        let removal = self.after_drain(key, plan.after_drain);
        for write in plan.companion.into_iter().chain(plan.status).chain(removal) {
            self.writer.submit(Some(subject.clone()), write);
        }
    }

    /// Holds the status back if another controller keeps undoing the address in it.
    fn pace(&mut self, key: &Key, target: &Target, plan: &mut service::Plan) {
        let Some(service) = self.cluster.services.get(key) else { return self.contention.forget(key) };
        // The writer paces a write that fails, and no rival is to blame for repeating it.
        let Some(ingress) = plan.ingress().filter(|_| !self.writer.failures().contains_key(target)) else { return };
        match self.contention.turn(key, &service.stamp.uid, ingress, Instant::now()) {
            Turn::Write => {}
            Turn::Contested => plan.news.push(contention::notice()),
            Turn::Wait(due) => {
                (plan.status, plan.news) = (None, Vec::new());
                self.queue.set_alarm(Subject::Service(key.clone()), due);
            }
        }
    }

    /// Holds `removal` back until it has been planned for the whole drain time.
    fn after_drain(&mut self, key: Key, removal: Option<Write>) -> Option<Write> {
        if removal.is_none() {
            self.draining.remove(&key);
            return None;
        }
        let now = Instant::now();
        let due = *self.draining.entry(key.clone()).or_insert(now + self.options.companion_drain);
        if due > now {
            self.queue.set_alarm(Subject::Service(key), due);
        }
        removal.filter(|_| due <= now)
    }

    /// Writes those of a subject's current Events that were not among its last ones.
    fn tell_once(&mut self, subject: Subject, events: Vec<Write>) {
        let before = self.told.remove(&subject).unwrap_or_default();
        if !events.is_empty() {
            self.told.insert(subject, events.iter().map(|event| event.target.clone()).collect());
        }
        for event in events.into_iter().filter(|event| !before.contains(&event.target)) {
            self.writer.submit(None, event);
        }
    }
}
