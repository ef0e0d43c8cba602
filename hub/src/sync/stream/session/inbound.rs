//! Takes in an agent's messages, trusting nothing in them.
//!
//! A bad object gets a Refusal and affects no other. A message that breaks the protocol ends the stream.

use fairlead_proto::agent_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{
    AgentMessage, Delete, Digest, Hello, Inventory, PROTOCOL_VERSION, Put, Reason, limits, names, validate,
};
use jiff::Timestamp;
use prost::Message;
use tonic::Status;

use super::{Content, DesiredObject, PENDING_BYTES, RefusalCause, Session};
use crate::sync::stream::item::{Item, Kind};

/// The most deletions that one stream may send before its inventories are complete.
const EARLY_DELETIONS: usize = 2 * limits::LOAD_BALANCERS;
const HELLO_TEXT_BYTES: usize = 128;

#[derive(Debug, PartialEq)]
pub enum Flow {
    Continue,
    Goodbye,
}

/// Checks the first message of an agent whose certificate is for `cluster`.
pub fn check_hello(message: AgentMessage, cluster: &str) -> Result<Hello, Status> {
    let Some(Body::Hello(hello)) = message.body else {
        return Err(Status::invalid_argument("the first message must be a Hello"));
    };
    if hello.protocol != PROTOCOL_VERSION {
        let older = if hello.protocol > PROTOCOL_VERSION { "hub" } else { "agent" };
        return Err(Status::failed_precondition(format!(
            "the agent speaks protocol {} and the hub speaks {PROTOCOL_VERSION}: upgrade the {older}",
            hello.protocol
        )));
    }
    if hello.cluster != cluster {
        return Err(Status::unauthenticated(format!(
            "this certificate belongs to another cluster, whose kube-system UID is {cluster}: join with a token of \
             this cluster's own"
        )));
    }
    let plain = |text: &str| text.len() <= HELLO_TEXT_BYTES && text.chars().all(|c| c == ' ' || c.is_ascii_graphic());
    if hello.process.is_empty() || !plain(&hello.process) || !plain(&hello.version) {
        return Err(Status::invalid_argument(format!(
            "a Hello must name its process, and its process and version must be up to {HELLO_TEXT_BYTES} visible ASCII \
             characters"
        )));
    }
    Ok(hello)
}

impl Session {
    /// Counts the inventory of PodSets as complete and empty, for an agent that has no tunnel and so sends none.
    pub fn expect_no_pod_sets(&mut self) {
        self.complete.insert(Kind::PodSet);
    }

    /// Takes in a message that follows the Hello. After an error the session must not be used.
    ///
    /// This call needs no records, so they are not locked while a large object is validated.
    pub fn receive(&mut self, message: AgentMessage, now: Timestamp) -> Result<Flow, Status> {
        match message.body.ok_or_else(|| unknown("message"))? {
            Body::Hello(_) => return Err(Status::invalid_argument("only the first message may be a Hello")),
            Body::Inventory(inventory) => self.take_inventory(inventory)?,
            Body::Put(put) => self.take_put(put, now)?,
            Body::Delete(delete) => self.take_delete(delete)?,
            Body::Goodbye(_) => return Ok(Flow::Goodbye),
        }
        // Names over a limit are kept until there is room, but not without end.
        for kind in Kind::ALL {
            let (most, what) = kind.limit();
            let names = most.saturating_mul(2);
            if self.named[kind as usize] > names {
                let message = format!("the agent names over {names} {what}, and a tenant may have {most}");
                return Err(Status::resource_exhausted(message));
            }
        }
        if self.withdrawn.len() > EARLY_DELETIONS {
            return Err(Status::resource_exhausted("the agent deletes too much before its inventories are complete"));
        }
        Ok(Flow::Continue)
    }

    fn take_inventory(&mut self, inventory: Inventory) -> Result<(), Status> {
        let kind = Kind::from_wire(inventory.kind).ok_or_else(|| unknown("kind of object"))?;
        if self.complete.contains(&kind) {
            return Err(Status::invalid_argument("the inventory of this kind was already complete"));
        }
        if inventory.digests.len() > limits::CHUNK_ENTRIES {
            let most = limits::CHUNK_ENTRIES;
            return Err(Status::resource_exhausted(format!("one chunk of an inventory may have {most} entries")));
        }
        for (name, bytes) in &inventory.digests {
            let claimed = if bytes.is_empty() { None } else { Some(digest(bytes)?) };
            self.set_desired(&self.item(kind, name)?, claimed);
        }
        if inventory.complete {
            self.complete.insert(kind);
            if kind == Kind::NodeSet {
                // That it lists no nodes says something about the cluster too.
                self.marked.push(&self.own_nodes());
            }
        }
        Ok(())
    }

    fn take_put(&mut self, put: Put, now: Timestamp) -> Result<(), Status> {
        let object = put.object.as_ref().ok_or_else(|| unknown("kind of object"))?;
        let kind = Kind::from_wire(object.kind().into()).ok_or_else(|| unknown("kind of object"))?;
        let (item, claimed) = (self.item(kind, &put.name)?, digest(&put.digest)?);
        let verdict = check(&put.name, claimed, object);

        let freed = std::mem::take(&mut self.set_desired(&item, Some(claimed)).content).bytes();
        self.pending_bytes -= freed;
        // The one NodeSet always fits: objects that cannot be stored must not hold up a change of nodes.
        let fits = kind == Kind::NodeSet || self.pending_bytes + put.encoded_len() <= PENDING_BYTES;
        let footprint = if verdict.is_ok() && kind != Kind::NodeSet { object.footprint() } else { 0 };
        let content = match verdict {
            Err(refusal) => Content::Invalid(refusal.into()),
            Ok(()) if fits => Content::Held(put.encode_to_vec()),
            Ok(()) => Content::Dropped,
        };
        self.pending_bytes += content.bytes();
        self.set_under_way(&item, matches!(content, Content::Held(_)));
        if kind.uses_secrets() {
            // This version may name a Secret that came after the last one.
            self.secrets_first.forget(&item);
        }
        let desired = self.desired.entry(item).or_default();
        desired.content = content;
        desired.footprint = footprint;
        desired.received.get_or_insert(now);
        // An agent that sends an object again may have forgotten what it was told of it.
        desired.sent = None;
        Ok(())
    }

    fn take_delete(&mut self, delete: Delete) -> Result<(), Status> {
        let kind = Kind::from_wire(delete.kind).ok_or_else(|| unknown("kind of object"))?;
        let item = self.item(kind, &delete.name)?;
        if let Some(desired) = self.desired.remove(&item) {
            self.pending_bytes -= desired.content.bytes();
            self.named[kind as usize] -= 1;
        }
        self.marked.push(&item);
        if !self.swept.contains(&kind) {
            self.withdrawn.insert(item);
        }
        Ok(())
    }

    fn set_desired(&mut self, item: &Item, digest: Option<Digest>) -> &mut DesiredObject {
        self.marked.push(item);
        self.withdrawn.remove(item);
        if !self.complete.contains(&item.kind) {
            self.awaited.insert(item.clone());
        }
        self.named[item.kind as usize] += usize::from(!self.desired.contains_key(item));
        let desired = self.desired.entry(item.clone()).or_default();
        if desired.digest != digest {
            self.pending_bytes -= desired.content.bytes();
            *desired = DesiredObject { digest, received: desired.received, ..DesiredObject::default() };
        }
        desired
    }

    /// Checks a name from an agent. No other code turns an agent's text into the name of an object.
    fn item(&self, kind: Kind, name: &str) -> Result<Item, Status> {
        match kind {
            // This keeps an agent from the hub's own Secrets, which share the namespace.
            Kind::Secret if !names::is_secret(name) => {
                Err(Status::invalid_argument("the name of a Secret must be a DNS label of the form tls-NAME-HASH"))
            }
            Kind::NodeSet if name != names::node_set(&self.author.cluster) => Err(Status::invalid_argument(format!(
                "this cluster's one NodeSet must be named {}",
                names::node_set(&self.author.cluster)
            ))),
            _ if !names::is_dns_label(name) => {
                Err(Status::invalid_argument("the name of an object must be a DNS label"))
            }
            _ => Ok(Item::new(kind, name)),
        }
    }
}

fn check(name: &str, claimed: Digest, object: &Object) -> Result<(), RefusalCause> {
    // This comes first, since an object that has lost a field may look invalid for that reason alone.
    if object.digest() != claimed {
        let message = "it uses a feature that this hub does not know: upgrade the hub".to_owned();
        return Err(RefusalCause { reason: Reason::Unsupported, message });
    }
    let invalid = |message| RefusalCause { reason: Reason::Invalid, message };
    let checked = match object {
        Object::LoadBalancer(balancer) => validate::load_balancer(balancer),
        Object::NodeSet(set) => validate::node_set(set),
        Object::PodSet(set) => validate::pod_set(set),
        Object::Route(route) => validate::route(route),
        Object::Secret(secret) => fairlead_pki::secret::check(secret),
        Object::Export(export) => validate::export(export),
    };
    checked.map_err(|cause| invalid(cause.to_string()))?;
    match object.name() {
        Some(proper) if proper != name => Err(invalid(format!("its name must be {proper}, after its origin"))),
        _ => Ok(()),
    }
}

fn digest(bytes: &[u8]) -> Result<Digest, Status> {
    Digest::from_bytes(bytes).ok_or_else(|| Status::invalid_argument("a digest must have 16 bytes"))
}

fn unknown(what: &str) -> Status {
    Status::failed_precondition(format!("the agent sent a {what} that this hub does not know: upgrade the hub"))
}
