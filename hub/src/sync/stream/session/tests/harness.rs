//! A session with its records, driven as a stream drives it.

use std::sync::LazyLock;

use fairlead_api::names::READY;
use fairlead_proto::agent_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{
    Addressing, AgentMessage, Delete, Export, ExportedPort, Family, Inventory, Listener, LoadBalancer, Node,
    NodeAddress, NodeSet, Origin, Pod, PodSet, Protocol, Put, Route, hub_message, names,
};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Failures, Key, Write};
use jiff::Timestamp;

use crate::cache::CrdCache;
use crate::credentials::fixture;
use crate::credentials::fixture::{NAMESPACE, TENANT};
use crate::sync::stream::item::{Item, Kind};
use crate::sync::stream::session::{Recognition, Session};
use crate::sync::stream::stored::Author;

pub fn author(cluster: &str, epoch: i64) -> Author {
    Author { tenant: TENANT.into(), namespace: NAMESPACE.into(), cluster: cluster.into(), epoch, agent: "agent".into() }
}

fn origin(name: &str) -> Origin {
    Origin { kind: "Service".into(), namespace: "shop".into(), name: name.into(), uid: "1".into() }
}

/// An object of any kind but NodeSet. Those of one name differ by `version`.
pub fn object(kind: Kind, name: &str, version: u32) -> Put {
    static AUTHORITY: LazyLock<String> = LazyLock::new(|| fixture::authority().bundle().to_owned());
    let ports = vec![ExportedPort { port: version, protocol: Protocol::Tcp.into(), ..Default::default() }];
    send(match kind {
        Kind::Secret => Object::Secret(fairlead_pki::secret::from_pem(
            Origin { uid: version.to_string(), ..origin(name) },
            fairlead_proto::SecretContent::Authorities(&AUTHORITY),
        )),
        Kind::Export => Object::Export(Export { origin: Some(origin(name)), ports, ..Default::default() }),
        Kind::PodSet => {
            let pods = vec![Pod { address: format!("10.0.0.{}", version % 256), missing_ports: Vec::new() }];
            Object::PodSet(PodSet { origin: Some(origin(name)), pods, more: version })
        }
        Kind::Route => {
            Object::Route(Route { origin: Some(origin(name)), created: version.into(), ..Default::default() })
        }
        Kind::LoadBalancer | Kind::NodeSet => return balancer(name, version),
    })
}

pub fn balancer(name: &str, port: u32) -> Put {
    offer(LoadBalancer {
        origin: Some(origin(name)),
        addressing: Some(Addressing { families: vec![Family::IPv4.into()], ..Default::default() }),
        listeners: vec![Listener { port, protocol: Protocol::Tcp.into(), ..Default::default() }],
        ..Default::default()
    })
}

pub fn offer(balancer: LoadBalancer) -> Put {
    send(Object::LoadBalancer(balancer))
}

pub fn send(object: Object) -> Put {
    let (name, digest) = (object.name().unwrap(), object.digest().as_bytes().to_vec());
    Put { name, digest, shown_addresses: Vec::new(), object: Some(object) }
}

pub fn nodes(cluster: &str, ips: &[&str]) -> Put {
    let node = |(index, ip): (usize, &&str)| Node {
        name: format!("node-{index}"),
        addresses: vec![NodeAddress { ip: (*ip).into(), since: 1 }],
        ..Default::default()
    };
    let set = NodeSet { nodes: ips.iter().enumerate().map(node).collect(), ..Default::default() };
    let digest = set.digest().as_bytes().to_vec();
    Put { name: names::node_set(cluster), digest, shown_addresses: Vec::new(), object: Some(Object::NodeSet(set)) }
}

pub fn item(put: &Put) -> Item {
    Item::new(Kind::from_wire(put.object.as_ref().unwrap().kind().into()).unwrap(), put.name.as_str())
}

pub fn key(put: &Put) -> Key {
    Key::new(NAMESPACE, put.name.as_str())
}

pub fn inventory(kind: Kind, puts: &[&Put], complete: bool) -> Body {
    let digests = puts.iter().map(|put| (put.name.clone(), put.digest.clone())).collect();
    Body::Inventory(Inventory { kind: kind.wire(), digests, complete })
}

pub fn delete(put: &Put) -> Body {
    Body::Delete(Delete { kind: item(put).kind.wire(), name: put.name.clone() })
}

pub struct Harness {
    pub crds: CrdCache,
    pub session: Session,
    pub failures: Failures,
    pub now: Timestamp,
    /// What the session has written and said since these were last cleared.
    pub writes: Vec<Write>,
    pub said: Vec<hub_message::Body>,
}

impl Harness {
    /// A session of `cluster` with epoch 10, over objects that earlier authors stored.
    pub fn new(cluster: &str, stored: &[(&Author, &Put)]) -> Self {
        let (mut crds, now) = (fixture::crds(), Timestamp::from_second(1_000).unwrap());
        for (author, put) in stored {
            let write = author.write(&crds, &item(put), (*put).clone(), now, now).unwrap();
            assert!(fixture::apply(&mut crds, &write));
            // The leader has seen it, though not this generation, so there is no status to send.
            if let Some(mut record) = crds.balancers.get(&key(put)).map(|entry| entry.value.clone()) {
                record.status.conditions =
                    vec![Verdict::yes(fairlead_proto::Reason::Serving, "").condition(READY, &[], Some(-1), now)];
                fixture::put(&mut crds.balancers, &key(put), record);
            }
        }
        let (session, now) =
            (Session::new(author(cluster, 10), Recognition::Pending, &crds), now + fixture::seconds(1_000));
        Self { crds, session, failures: Failures::new(), now, writes: Vec::new(), said: Vec::new() }
    }

    pub fn receive(&mut self, body: Body) -> Result<(), tonic::Status> {
        self.session.receive(AgentMessage { body: Some(body) }, self.now).map(drop)
    }

    pub fn send(&mut self, body: Body) {
        self.receive(body).unwrap();
        self.settle();
    }

    /// Sends the complete inventory of each of these kinds.
    pub fn list(&mut self, kinds: &[Kind], puts: &[&Put]) {
        for kind in kinds {
            let listed: Vec<_> = puts.iter().copied().filter(|put| item(put).kind == *kind).collect();
            self.send(inventory(*kind, &listed, true));
        }
    }

    pub fn review(&mut self) {
        self.session.review(&self.crds, &self.failures);
        while self.session.has_marks() {
            self.session.review(&self.crds, &self.failures);
        }
    }

    /// Applies the next write, if there is one.
    pub fn write(&mut self) -> bool {
        let Some((item, write)) = self.session.next_write(&self.crds, self.now) else { return false };
        assert!(fixture::apply(&mut self.crds, &write));
        self.session.mark(&item);
        self.writes.push(write);
        true
    }

    pub fn listen(&mut self) {
        self.said.extend(std::iter::from_fn(|| self.session.next_message(&self.crds)?.body));
    }

    /// Lets every write succeed and every fence pass, until the session rests.
    pub fn settle(&mut self) {
        for _ in 0..10 {
            self.review();
            if self.session.begin_fence() {
                self.session.pass_fence();
            }
            while self.write() {}
            if !self.session.has_marks() {
                return self.listen();
            }
        }
        panic!("the session does not come to rest");
    }

    /// What has been said since the last call, in a word each.
    pub fn heard(&mut self) -> Vec<String> {
        let word = |body| match body {
            hub_message::Body::Want(want) => format!("Want {}", want.names.len()),
            hub_message::Body::Refusal(refusal) => refusal.reason,
            hub_message::Body::Status(status) if status.addresses.is_empty() => {
                format!("Status {:?} {}", status.kind(), status.importers.join(","))
            }
            hub_message::Body::Status(status) => format!("Status {}", status.addresses.join(",")),
            other => panic!("{other:?}"),
        };
        self.said.drain(..).map(word).collect()
    }

    pub fn has(&self, put: &Put) -> bool {
        let stored = crate::sync::stream::stored::get(&self.crds, &NAMESPACE.into(), &item(put));
        stored.and_then(|stored| stored.digest).is_some_and(|digest| digest.as_bytes()[..] == put.digest)
    }
}
