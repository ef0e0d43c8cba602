//! A tenant's LoadBalancers and NodeSets as the API server has them: how to read one, and how to write one.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::{BalancerRecord, LoadBalancer, NodeSet, Provenance, Records, names};
use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Digest, Put, Status};
use fairlead_runtime::{Action, Key, Stamp, Store, Write, conditions};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::item::{Item, Kind};

const SHOWN_ADDRESSES: usize = 16;

/// On whose behalf a stream writes.
#[derive(Clone, Debug)]
pub struct Author {
    pub tenant: String,
    pub namespace: Arc<str>,
    pub cluster: String,
    pub epoch: i64,
}

/// An object that exists. Of one that cannot be read, only what an earlier version said is known.
pub struct Stored<'a> {
    pub stamp: &'a Stamp,
    /// `None` if it cannot be read.
    pub digest: Option<Digest>,
    pub cluster: &'a str,
    pub epoch: i64,
    /// Whether it is a load balancer whose address the leader has yet to decide on, as after a restore.
    pub undecided: bool,
}

pub fn get<'a>(records: &'a Records, namespace: &Arc<str>, item: &Item) -> Option<Stored<'a>> {
    fn read<'a, T>(store: &'a Store<T>, key: &Key, of: fn(&T) -> &Provenance) -> Option<Stored<'a>> {
        let (entry, unreadable) = (store.get(key), store.unreadable(key));
        let provenance = entry.map(|entry| of(entry));
        Some(Stored {
            stamp: unreadable.map(|(stamp, _)| stamp).or(entry.map(|entry| &entry.stamp))?,
            digest: provenance.filter(|_| unreadable.is_none()).map(|provenance| provenance.digest),
            cluster: provenance.map_or("", |provenance| &provenance.cluster),
            epoch: provenance.map_or(0, |provenance| provenance.epoch),
            undecided: false,
        })
    }
    match item.kind {
        Kind::NodeSet => read(&records.node_sets, &item.key(namespace), |record| &record.provenance),
        Kind::LoadBalancer => {
            let key = item.key(namespace);
            let undecided = records.balancers.get(&key).is_some_and(|record| record.is_undecided());
            Some(Stored { undecided, ..read(&records.balancers, &key, |record| &record.provenance)? })
        }
    }
}

/// Every object of one kind in `namespace`, readable or not.
pub fn all(records: &Records, namespace: &str, kind: Kind) -> Vec<Item> {
    fn list<T>(store: &Store<T>, namespace: &str, kind: Kind) -> Vec<Item> {
        let unreadable = store.unreadable_keys().filter(|key| *key.namespace == *namespace);
        let keys = store.in_namespace(namespace).map(|(key, _)| key).chain(unreadable);
        keys.map(|key| Item::new(kind, key.name.clone())).collect()
    }
    match kind {
        Kind::NodeSet => list(&records.node_sets, namespace, kind),
        Kind::LoadBalancer => list(&records.balancers, namespace, kind),
    }
}

/// The epoch of each object in `namespace`.
pub fn epochs<'a>(records: &'a Records, namespace: &'a str) -> impl Iterator<Item = i64> {
    let balancers = records.balancers.in_namespace(namespace).map(|(_, record)| record.provenance.epoch);
    balancers.chain(records.node_sets.in_namespace(namespace).map(|(_, record)| record.provenance.epoch))
}

/// What to tell the agent of a load balancer, once the leader has decided on its present spec.
pub fn status(name: &str, record: &BalancerRecord) -> Option<Status> {
    let BalancerRecord { status, provenance, .. } = record;
    conditions::find(&status.conditions, names::READY)
        .filter(|ready| ready.observed_generation == provenance.generation)?;
    let conditions = status.conditions.iter().map(|condition| Condition {
        r#type: condition.type_.clone(),
        holds: condition.status == "True",
        reason: condition.reason.clone(),
        message: condition.message.clone(),
    });
    Some(Status {
        name: name.to_owned(),
        digest: provenance.digest.as_bytes().to_vec(),
        addresses: status.addresses.clone(),
        addresses_pending: status.addresses_pending,
        conditions: conditions.collect(),
    })
}

impl Author {
    /// Stores a valid object: creates it, or replaces the version that `records` have.
    pub fn write(
        &self,
        records: &Records,
        item: &Item,
        put: Put,
        received: Timestamp,
        now: Timestamp,
    ) -> Option<Write> {
        let key = item.key(&self.namespace);
        let mut annotations =
            BTreeMap::from([(names::CLUSTER, self.cluster.clone()), (names::EPOCH, self.epoch.to_string())]);
        let (labels, spec) = match put.object? {
            Object::LoadBalancer(balancer) => {
                let received = records.balancers.get(&key).map_or(received, |record| record.received);
                annotations.insert(names::RECEIVED, format!("{received:.9}"));
                let shown = put.shown_addresses.iter().filter_map(|address| address.parse::<IpAddr>().ok());
                let shown: Vec<_> = shown.take(SHOWN_ADDRESSES).map(|ip| ip.to_canonical().to_string()).collect();
                if !shown.is_empty() {
                    annotations.insert(names::SHOWN_ADDRESSES, shown.join(","));
                }
                (names::labels(Some(&self.tenant), balancer.origin.as_ref()), json!(balancer))
            }
            Object::NodeSet(mut set) => {
                self.date_addresses(records, &mut set, now);
                (names::labels(Some(&self.tenant), None), json!(set))
            }
        };
        let (labels, annotations) = (json!(labels), json!(annotations));
        Some(match get(records, &self.namespace, item) {
            Some(stored) => {
                let fields =
                    vec![("/metadata/labels", labels), ("/metadata/annotations", annotations), ("/spec", spec)];
                self.act(item, Action::Replace(stored.stamp.clone(), fields))
            }
            None => {
                let body: Value = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": spec});
                match item.kind {
                    Kind::NodeSet => Write::create::<NodeSet>(&key, body),
                    Kind::LoadBalancer => Write::create::<LoadBalancer>(&key, body),
                }
            }
        })
    }

    pub fn delete(&self, item: &Item, stamp: Stamp) -> Write {
        self.act(item, Action::Delete(Some(stamp)))
    }

    fn act(&self, item: &Item, action: Action) -> Write {
        Write { target: item.target(&self.namespace), status: false, action }
    }

    /// The earlier claim to an address wins it, so the agent has no say in the date.
    fn date_addresses(&self, records: &Records, set: &mut fairlead_proto::NodeSet, now: Timestamp) {
        let mut known = HashMap::<IpAddr, u64>::new();
        let nodes = records.node_sets.in_namespace(&self.namespace).flat_map(|(_, record)| &record.spec.nodes);
        for address in nodes.flat_map(|node| &node.addresses).filter(|address| address.since != 0) {
            if let Ok(ip) = address.ip.parse() {
                known.entry(ip).and_modify(|since| *since = address.since.min(*since)).or_insert(address.since);
            }
        }
        let now = u64::try_from(now.as_millisecond()).unwrap_or_default();
        for address in set.nodes.iter_mut().flat_map(|node| &mut node.addresses) {
            address.since = address.ip.parse().ok().and_then(|ip: IpAddr| known.get(&ip).copied()).unwrap_or(now);
        }
    }
}
