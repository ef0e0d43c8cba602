//! An agent that says to the real hub whatever a test tells it to, and keeps what it hears.
//!
//! ```text
//! join token ─▶ Enrolment ─ connect ─▶ ScriptedAgent      one stream; it never connects again by itself
//! ```
//!
//! An error that came from the hub can be downcast to a [`tonic::Status`].

use std::collections::{BTreeMap, HashMap};
use std::net::{IpAddr, SocketAddr};
use std::process;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use fairlead_pki::dial;
use fairlead_pki::dial::Key;
use fairlead_proto::agent_message::Body;
use fairlead_proto::{
    AgentMessage, Condition, Credentials, Delete, Export, Hello, HubMessage, Inventory, JoinRequest, Kind,
    LoadBalancer, NodeSet, Offer, PROTOCOL_VERSION, Peering, Put, Refusal, RenewRequest, Route, Secret, Status,
    hub_message, limits, names, put,
};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio::sync::mpsc::UnboundedSender;
use tokio::task::JoinHandle;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use crate::{Family, PATIENCE, ScratchTenant, api, eventually, guard, plan};

const CALL_DEADLINE: Duration = Duration::from_secs(60);

/// Where agents reach the hub. It panics outside the lab.
pub fn hub_address() -> String {
    let address = plan::address("hub-1", Family::V4);
    guard::permit(address);
    SocketAddr::new(address, plan::words("agent-port")[0].parse().expect("a port")).to_string()
}

/// Finishes a call to the hub, or to anything else that needs tokio.
pub fn call<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    api::runtime().block_on(async { tokio::time::timeout(CALL_DEADLINE, work).await }).context("no answer")?
}

fn unique(prefix: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{prefix}-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed))
}

/// What an agent holds once it has joined.
#[derive(Clone, Debug)]
pub struct Enrolment {
    /// Its private key.
    pub key: Key,
    /// Its certificate, and whom it trusts.
    pub credentials: Credentials,
    /// The made-up UID of its cluster's `kube-system` namespace.
    pub cluster: String,
}

impl Enrolment {
    /// Joins as a new cluster, with a new key.
    pub fn join(token: &str) -> Result<Self> {
        Self::join_as(token, Key::generate()?, &unique("cluster"))
    }

    /// Joins as a given cluster, with a given key.
    pub fn join_as(token: &str, key: Key, cluster: &str) -> Result<Self> {
        let request = JoinRequest { token: token.into(), csr: key.csr()?, cluster: cluster.into() };
        let answer = call(async { Ok(dial::pinned(&hub_address(), &token.parse()?).await?.join(request).await?) })?;
        Ok(Self { key, credentials: answer.into_inner(), cluster: cluster.into() })
    }

    /// Trades the certificate for a new one.
    pub fn renew(&self) -> Result<Self> {
        Ok(Self { credentials: self.issue(false)?, ..self.clone() })
    }

    /// A certificate for the tenant's connectors, with the agent's key.
    pub fn connector_credentials(&self) -> Result<Credentials> {
        self.issue(true)
    }

    fn issue(&self, for_connector: bool) -> Result<Credentials> {
        let request = RenewRequest { csr: self.key.csr()?, for_connector };
        let answer = call(async {
            Ok(dial::authenticated(&hub_address(), &self.key, &self.credentials).await?.renew(request).await?)
        })?;
        Ok(answer.into_inner())
    }

    /// The Hello of a new agent process.
    pub fn hello(&self) -> Hello {
        Hello {
            contender: false,
            protocol: PROTOCOL_VERSION,
            features: Vec::new(),
            version: "scripted".into(),
            process: unique("process"),
            cluster: self.cluster.clone(),
        }
    }

    /// Opens a stream with a Hello, and waits for the Welcome. It lists nothing yet.
    pub fn connect(&self, hello: Hello) -> Result<ScriptedAgent> {
        let (outbox, outgoing) = mpsc::unbounded_channel();
        outbox.send(AgentMessage { body: Some(Body::Hello(hello)) })?;
        let incoming = call(async {
            let mut hub = dial::authenticated(&hub_address(), &self.key, &self.credentials).await?;
            let mut incoming = hub.sync(UnboundedReceiverStream::new(outgoing)).await?.into_inner();
            match incoming.message().await?.and_then(|message| message.body) {
                Some(hub_message::Body::Welcome(_)) => Ok(incoming),
                other => bail!("the hub began with {other:?}"),
            }
        })?;
        let memory = Arc::new(Mutex::new(Memory::default()));
        let listener = api::runtime().spawn(listen(incoming, outbox.clone(), memory.clone()));
        Ok(ScriptedAgent { enrolment: self.clone(), outbox, memory, listener })
    }
}

#[derive(Default)]
struct Memory {
    /// The latest version of each object, to send when the hub wants it. Names are distinct across the kinds.
    objects: HashMap<String, Put>,
    statuses: HashMap<String, Status>,
    refusals: HashMap<String, Refusal>,
    wanted: Vec<String>,
    peering: Option<Peering>,
    offers: BTreeMap<(String, String, String), Offer>,
    offers_complete: bool,
    end: Option<tonic::Status>,
}

/// One stream to the hub. Dropping it breaks the stream with no Goodbye, as a crash does.
pub struct ScriptedAgent {
    enrolment: Enrolment,
    outbox: UnboundedSender<AgentMessage>,
    memory: Arc<Mutex<Memory>>,
    listener: JoinHandle<()>,
}

impl ScriptedAgent {
    /// Joins a Tenant and connects, as a cluster that has no objects yet.
    #[track_caller]
    pub fn start(tenant: &ScratchTenant) -> Self {
        // A replica that has not yet seen the token, or the join, tells the agent to come again.
        let (token, key, cluster) = (tenant.token(), Key::generate().expect("a key"), unique("cluster"));
        let enrolment = eventually("the token works", PATIENCE, || Enrolment::join_as(&token, key.clone(), &cluster));
        let hello = enrolment.hello();
        let agent = eventually("the hub welcomes the agent", PATIENCE, || enrolment.connect(hello.clone()));
        agent.list(Vec::new());
        agent
    }

    /// Who it is.
    pub fn enrolment(&self) -> &Enrolment {
        &self.enrolment
    }

    /// The name of its NodeSet.
    pub fn node_set(&self) -> String {
        names::node_set(&self.enrolment.cluster)
    }

    /// Sends any message. On a stream that has ended, it does nothing.
    pub fn send(&self, message: AgentMessage) {
        self.outbox.send(message).ok();
    }

    /// Sends a message with this body.
    pub fn say(&self, body: Body) {
        self.send(AgentMessage { body: Some(body) });
    }

    /// Sends the complete inventories of a cluster that has these objects. Each follows when the hub wants it.
    pub fn list(&self, objects: Vec<Put>) {
        objects.iter().for_each(|put| self.memory.lock().remember(put));
        for kind in [Kind::NodeSet, Kind::Secret, Kind::Export, Kind::LoadBalancer, Kind::Route] {
            let listed: Vec<_> = objects.iter().filter(|put| kind_of(put) == kind).collect();
            for chunk in listed.chunks(limits::CHUNK_ENTRIES) {
                let digests = chunk.iter().map(|put| (put.name.clone(), put.digest.clone())).collect();
                self.say(Body::Inventory(Inventory { kind: kind.into(), digests, complete: false }));
            }
            self.say(Body::Inventory(Inventory { kind: kind.into(), digests: BTreeMap::new(), complete: true }));
        }
    }

    /// Sends an object, or a [`Put`] as it is, and returns its name.
    pub fn put(&self, object: impl IntoPut) -> String {
        let put = object.into_put();
        let name = put.name.clone();
        // Under the lock, so that an answer to a Want cannot put an older version after this one.
        let mut memory = self.memory.lock();
        memory.remember(&put);
        self.say(Body::Put(put));
        name
    }

    /// Sends its nodes.
    pub fn put_nodes(&self, nodes: NodeSet) {
        self.put(self.nodes_put(nodes));
    }

    /// The message that sends its nodes, for [`list`](Self::list).
    pub fn nodes_put(&self, nodes: NodeSet) -> Put {
        let digest = nodes.digest().as_bytes().to_vec();
        Put { name: self.node_set(), digest, object: Some(put::Object::NodeSet(nodes)), ..Put::default() }
    }

    /// Withdraws an object. One that this agent never sent is taken for a load balancer.
    pub fn delete(&self, name: &str) {
        let mut memory = self.memory.lock();
        let kind = memory.objects.remove(name).as_ref().map_or(Kind::LoadBalancer, kind_of);
        memory.statuses.remove(name);
        self.say(Body::Delete(Delete { kind: kind.into(), name: name.into() }));
    }

    /// The latest Status of an object, if it is about the version last sent.
    pub fn status(&self, name: &str) -> Result<Status> {
        let memory = self.memory.lock();
        let status = memory.statuses.get(name).filter(|status| memory.is_latest(name, &status.digest));
        status.cloned().with_context(|| format!("{name} has no Status: {}", memory.instead(name)))
    }

    /// A condition in that Status, if it has the given value.
    pub fn condition(&self, name: &str, condition: &str, holds: bool) -> Result<Condition> {
        let status = self.status(name)?;
        let found = status.conditions.iter().find(|found| found.r#type == condition && found.holds == holds);
        found.cloned().with_context(|| format!("{name} has {:?}", status.conditions))
    }

    /// Waits until a load balancer is Ready, and returns its first address.
    #[track_caller]
    pub fn address(&self, name: &str) -> IpAddr {
        eventually(&format!("{name} is ready"), PATIENCE, || {
            self.condition(name, "Ready", true)?;
            Ok(self.status(name)?.addresses.first().context("it has no address")?.parse()?)
        })
    }

    /// The Refusal of the version of an object last sent, unless a Status has followed.
    pub fn refusal(&self, name: &str) -> Result<Refusal> {
        let memory = self.memory.lock();
        let refusal = memory.refusals.get(name).filter(|refusal| memory.is_latest(name, &refusal.digest));
        refusal.cloned().with_context(|| format!("{name} has no Refusal: {}", memory.instead(name)))
    }

    /// What the operator allows, once the hub has said.
    pub fn peering(&self) -> Result<Peering> {
        self.memory.lock().peering.clone().context("the hub has sent no Peering")
    }

    /// What is on offer, by exporter, namespace and name, once the listing is complete.
    pub fn offers(&self) -> Result<Vec<Offer>> {
        let memory = self.memory.lock();
        ensure!(memory.offers_complete, "the listing of offers is not complete");
        Ok(memory.offers.values().cloned().collect())
    }

    /// The names that the hub has asked for.
    pub fn wanted(&self) -> Vec<String> {
        self.memory.lock().wanted.clone()
    }

    /// Succeeds while the stream is open.
    pub fn open(&self) -> Result<()> {
        let end = self.memory.lock().end.clone();
        ensure!(end.is_none(), "the stream has ended: {end:?}");
        Ok(())
    }

    /// Waits until the hub ends the stream, and returns what it said. A clean end has the code `Ok`.
    #[track_caller]
    pub fn end(&self) -> tonic::Status {
        eventually("the stream ends", PATIENCE, || self.memory.lock().end.clone().context("it is open"))
    }
}

impl Drop for ScriptedAgent {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

fn kind_of(put: &Put) -> Kind {
    put.object.as_ref().map_or(Kind::LoadBalancer, put::Object::kind)
}

impl Memory {
    fn remember(&mut self, put: &Put) {
        let earlier = self.objects.insert(put.name.clone(), put.clone());
        let same_kind = earlier.is_none_or(|earlier| kind_of(&earlier) == kind_of(put));
        assert!(same_kind, "{} names objects of two kinds: give them different origins", put.name);
    }

    fn is_latest(&self, name: &str, digest: &[u8]) -> bool {
        self.objects.get(name).is_none_or(|put| put.digest == digest)
    }

    fn instead(&self, name: &str) -> String {
        format!("heard {:?} and {:?}; stream end {:?}", self.statuses.get(name), self.refusals.get(name), self.end)
    }
}

async fn listen(
    mut incoming: Streaming<HubMessage>,
    outbox: UnboundedSender<AgentMessage>,
    memory: Arc<Mutex<Memory>>,
) {
    let end = loop {
        let body = match incoming.message().await {
            Ok(Some(message)) => message.body,
            Ok(None) => break tonic::Status::ok("the hub closed the stream"),
            Err(status) => break status,
        };
        let mut memory = memory.lock();
        match body {
            Some(hub_message::Body::Want(want)) => {
                for put in want.names.iter().filter_map(|name| memory.objects.get(name)) {
                    outbox.send(AgentMessage { body: Some(Body::Put(put.clone())) }).ok();
                }
                memory.wanted.extend(want.names);
            }
            Some(hub_message::Body::Status(status)) => {
                if memory.refusals.get(&status.name).is_some_and(|refusal| refusal.digest == status.digest) {
                    memory.refusals.remove(&status.name);
                }
                memory.statuses.insert(status.name.clone(), status);
            }
            Some(hub_message::Body::Refusal(refusal)) => drop(memory.refusals.insert(refusal.name.clone(), refusal)),
            Some(hub_message::Body::Peering(peering)) => memory.peering = Some(peering),
            Some(hub_message::Body::Offers(offers)) => {
                let id = |offer: &Offer| (offer.exporter.clone(), offer.namespace.clone(), offer.name.clone());
                for offer in &offers.withdrawn {
                    memory.offers.remove(&id(offer));
                }
                memory.offers.extend(offers.offered.into_iter().map(|offer| (id(&offer), offer)));
                memory.offers_complete = offers.complete;
            }
            _ => {}
        }
    };
    memory.lock().end = Some(end);
}

/// What [`ScriptedAgent::put`] can send.
pub trait IntoPut {
    /// The message that sends it.
    fn into_put(self) -> Put;
}

impl IntoPut for Put {
    fn into_put(self) -> Put {
        self
    }
}

macro_rules! named_after_its_origin {
    ($($kind:ident),+) => {$(
        impl IntoPut for $kind {
            fn into_put(self) -> Put {
                let object = put::Object::$kind(self);
                let (name, digest) = (object.name().expect("an origin"), object.digest().as_bytes().to_vec());
                Put { name, digest, shown_addresses: Vec::new(), object: Some(object) }
            }
        }
    )+};
}

named_after_its_origin!(LoadBalancer, Route, Secret, Export);
