//! A session with its records, driven as a stream drives it.

use fairlead_api::Records;
use fairlead_api::names::READY;
use fairlead_proto::agent_message::Body;
use fairlead_proto::put::Object;
use fairlead_proto::{
    Addressing, AgentMessage, Delete, Family, Inventory, Listener, LoadBalancer, Node, NodeAddress, NodeSet, Origin,
    Protocol, Put, hub_message, names,
};
use fairlead_runtime::conditions::Verdict;
use fairlead_runtime::{Failures, Key, Write};
use jiff::Timestamp;

use crate::fixture::{self, NAMESPACE, TENANT};
use crate::sync::item::{Item, Kind};
use crate::sync::session::Session;
use crate::sync::stored::Author;

pub fn author(cluster: &str, epoch: i64) -> Author {
    Author { tenant: TENANT.into(), namespace: NAMESPACE.into(), cluster: cluster.into(), epoch }
}

pub fn balancer(name: &str, port: u32) -> Put {
    let origin = Origin { kind: "Service".into(), namespace: "shop".into(), name: name.into(), uid: "1".into() };
    offer(LoadBalancer {
        origin: Some(origin),
        addressing: Some(Addressing { families: vec![Family::IPv4.into()], ..Default::default() }),
        listeners: vec![Listener { port, protocol: Protocol::Tcp.into(), ..Default::default() }],
        ..Default::default()
    })
}

pub fn offer(balancer: LoadBalancer) -> Put {
    Put {
        name: balancer.origin.as_ref().map(names::load_balancer).unwrap_or_default(),
        digest: balancer.digest().as_bytes().to_vec(),
        shown_addresses: Vec::new(),
        object: Some(Object::LoadBalancer(balancer)),
    }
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
    let kind = if matches!(put.object, Some(Object::NodeSet(_))) { Kind::NodeSet } else { Kind::LoadBalancer };
    Item::new(kind, put.name.as_str())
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

pub struct Bench {
    pub records: Records,
    pub session: Session,
    pub failures: Failures,
    pub now: Timestamp,
    /// What the session has written and said since these were last cleared.
    pub writes: Vec<Write>,
    pub said: Vec<hub_message::Body>,
}

impl Bench {
    /// A session of `cluster` with epoch 10, over objects that earlier authors stored.
    pub fn new(cluster: &str, stored: &[(&Author, &Put)]) -> Self {
        let (mut records, now) = (fixture::records(), Timestamp::from_second(1_000).unwrap());
        for (author, put) in stored {
            let write = author.write(&records, &item(put), (*put).clone(), now, now).unwrap();
            assert!(fixture::apply(&mut records, &write));
            // The leader has seen it, though not this generation, so there is no status to send.
            if let Some(mut record) = records.balancers.get(&key(put)).map(|entry| entry.value.clone()) {
                record.status.conditions = vec![Verdict::yes("Serving", "").condition(READY, &[], Some(-1), now)];
                fixture::put(&mut records.balancers, &key(put), record);
            }
        }
        let (session, now) = (Session::new(author(cluster, 10), &records), now + fixture::seconds(1_000));
        Self { records, session, failures: Failures::new(), now, writes: Vec::new(), said: Vec::new() }
    }

    pub fn receive(&mut self, body: Body) -> Result<(), tonic::Status> {
        self.session.receive(&self.records, AgentMessage { body: Some(body) }, self.now).map(drop)
    }

    pub fn send(&mut self, body: Body) {
        self.receive(body).unwrap();
        self.settle();
    }

    pub fn review(&mut self) {
        self.session.review(&self.records, &self.failures);
        while self.session.has_marks() {
            self.session.review(&self.records, &self.failures);
        }
    }

    /// Applies the next write, if there is one.
    pub fn write(&mut self) -> bool {
        let Some((item, write)) = self.session.next_write(&self.records, self.now) else { return false };
        assert!(fixture::apply(&mut self.records, &write));
        self.session.mark(&item);
        self.writes.push(write);
        true
    }

    pub fn listen(&mut self) {
        self.said.extend(std::iter::from_fn(|| self.session.next_message(&self.records)?.body));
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
            hub_message::Body::Status(status) => format!("Status {}", status.addresses.join(",")),
            other => panic!("{other:?}"),
        };
        self.said.drain(..).map(word).collect()
    }

    pub fn has(&self, put: &Put) -> bool {
        let stored = crate::sync::stored::get(&self.records, &NAMESPACE.into(), &item(put));
        stored.and_then(|stored| stored.digest).is_some_and(|digest| digest.as_bytes()[..] == put.digest)
    }
}
