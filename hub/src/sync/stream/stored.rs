//! A tenant's objects as the API server has them: how to read one, and how to write one.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::{
    Export, ExportSpec, LoadBalancer, LoadBalancerSpec, NodeSet, NodeSetSpec, PodSet, PodSetSpec, Route, RouteSpec,
    labels, names,
};
use fairlead_proto::names::is_secret;
use fairlead_proto::put::Object;
use fairlead_proto::{Condition, Digest, Origin, Put, Status};
use fairlead_runtime::{Action, Key, Revision, Store, Write, conditions};
use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde::Serialize;
use serde_json::{Value, json};

use super::item::{Item, Kind};
use crate::cache::{CrdCache, Provenance, TlsRecord};

const SHOWN_ADDRESSES: usize = 16;

/// The agent and the connection on whose behalf a stream writes.
#[derive(Clone, Debug, Default)]
pub struct Author {
    pub tenant: String,
    pub namespace: Arc<str>,
    pub cluster: String,
    pub epoch: i64,
    /// A hash of the agent's id, for the annotation [`labels::AGENT`].
    pub agent: String,
}

/// An object in the API server. If it cannot be read, its cluster and epoch are those of an earlier version.
pub struct StoredObject<'a> {
    pub revision: &'a Revision,
    /// The digest of the stored version. `None` if that cannot be read.
    pub digest: Option<Digest>,
    pub cluster: &'a str,
    pub epoch: i64,
    /// Whether the object is a load balancer whose address the leader has yet to decide on, as after a restore.
    pub undecided: bool,
}

pub fn get<'a>(crds: &'a CrdCache, namespace: &Arc<str>, item: &Item) -> Option<StoredObject<'a>> {
    fn read<'a, T>(store: &'a Store<T>, key: &Key, of: fn(&T) -> &Provenance) -> Option<StoredObject<'a>> {
        let (entry, unreadable) = (store.get(key), store.unreadable(key));
        let provenance = entry.map(|entry| of(entry));
        Some(StoredObject {
            revision: unreadable.map(|(revision, _)| revision).or(entry.map(|entry| &entry.revision))?,
            digest: provenance.filter(|_| unreadable.is_none()).map(|provenance| provenance.digest),
            cluster: provenance.map_or("", |provenance| &provenance.cluster),
            epoch: provenance.map_or(0, |provenance| provenance.epoch),
            undecided: false,
        })
    }
    let key = item.key(namespace);
    match item.kind {
        Kind::NodeSet => read(&crds.node_sets, &key, |record| &record.provenance),
        // Whatever label somebody puts on one of the hub's own Secrets, no stream sees it.
        Kind::Secret => read(&crds.tls, &key, |record| &record.provenance).filter(|_| is_secret(&item.name)),
        Kind::PodSet => read(&crds.pod_sets, &key, |record| &record.provenance),
        Kind::Export => read(&crds.exports, &key, |record| &record.provenance),
        Kind::LoadBalancer => {
            let undecided = crds.balancers.get(&key).is_some_and(|record| record.is_undecided());
            Some(StoredObject { undecided, ..read(&crds.balancers, &key, |record| &record.provenance)? })
        }
        Kind::Route => read(&crds.routes, &key, |record| &record.provenance),
    }
}

/// How much of the quota the last readable version takes. NodeSets take none, so nothing holds up a change of nodes.
pub fn footprint(crds: &CrdCache, namespace: &Arc<str>, item: &Item) -> usize {
    let key = item.key(namespace);
    let bytes = match item.kind {
        Kind::NodeSet => None,
        Kind::Secret => crds.tls.get(&key).map(|record| record.spec.footprint()),
        Kind::PodSet => crds.pod_sets.get(&key).map(|record| record.spec.footprint()),
        Kind::Export => crds.exports.get(&key).map(|record| record.spec.footprint()),
        Kind::LoadBalancer => crds.balancers.get(&key).map(|record| record.spec.footprint()),
        Kind::Route => crds.routes.get(&key).map(|record| record.footprint),
    };
    bytes.unwrap_or_default()
}

/// Every object of one kind in `namespace`, readable or not.
pub fn all(crds: &CrdCache, namespace: &str, kind: Kind) -> Vec<Item> {
    fn list<T>(store: &Store<T>, namespace: &str, kind: Kind) -> Vec<Item> {
        let unreadable = store.unreadable_keys().filter(|key| *key.namespace == *namespace);
        let keys = store.in_namespace(namespace).map(|(key, _)| key).chain(unreadable);
        keys.map(|key| Item::new(kind, key.name.clone())).collect()
    }
    match kind {
        Kind::NodeSet => list(&crds.node_sets, namespace, kind),
        Kind::Secret => list(&crds.tls, namespace, kind).into_iter().filter(|item| is_secret(&item.name)).collect(),
        Kind::PodSet => list(&crds.pod_sets, namespace, kind),
        Kind::Export => list(&crds.exports, namespace, kind),
        Kind::LoadBalancer => list(&crds.balancers, namespace, kind),
        Kind::Route => list(&crds.routes, namespace, kind),
    }
}

/// The epoch of each object in `namespace`.
pub fn epochs<'a>(crds: &'a CrdCache, namespace: &'a Arc<str>) -> impl Iterator<Item = i64> {
    let items = Kind::ALL.into_iter().flat_map(|kind| all(crds, namespace, kind));
    items.filter_map(|item| Some(get(crds, namespace, &item)?.epoch))
}

/// The objects from `cluster` that send to its nodes.
pub fn users_of_nodes(crds: &CrdCache, namespace: &Arc<str>, cluster: &str) -> impl Iterator<Item = Item> {
    let kinds = Kind::ALL.into_iter().filter(|kind| kind.uses_nodes());
    let items = kinds.flat_map(move |kind| all(crds, namespace, kind));
    items.filter(move |item| get(crds, namespace, item).is_some_and(|stored| stored.cluster == cluster))
}

/// What to tell the agent of an object, once the leader has decided on its present spec. Some kinds have no status.
pub fn status(crds: &CrdCache, namespace: &Arc<str>, item: &Item) -> Option<Status> {
    let key = item.key(namespace);
    let mut status = Status { kind: item.kind.wire(), name: item.name.to_string(), ..Status::default() };
    let (provenance, all, verdict) = match item.kind {
        Kind::NodeSet | Kind::Secret | Kind::PodSet => return None,
        Kind::Export => {
            let record = crds.exports.get(&key)?;
            status.importers.clone_from(&record.status.importers);
            (&record.provenance, &record.status.conditions, names::ACCEPTED)
        }
        Kind::LoadBalancer => {
            let record = crds.balancers.get(&key)?;
            status.addresses.clone_from(&record.status.addresses);
            status.addresses_pending = record.status.addresses_pending;
            status.names.extend(record.status.names.iter().map(Into::into));
            (&record.provenance, &record.status.conditions, names::READY)
        }
        Kind::Route => {
            let record = crds.routes.get(&key)?;
            status.names.extend(record.status.names.iter().map(Into::into));
            (&record.provenance, &record.status.conditions, names::ACCEPTED)
        }
    };
    conditions::find(all, verdict).filter(|decided| decided.observed_generation == provenance.generation)?;
    let conditions = all.iter().map(|condition| Condition {
        r#type: condition.type_.clone(),
        holds: condition.status == "True",
        reason: condition.reason.clone(),
        message: condition.message.clone(),
    });
    Some(Status { digest: provenance.digest.as_bytes().to_vec(), conditions: conditions.collect(), ..status })
}

impl Author {
    /// Stores a valid object: creates it, or replaces the version that `crds` have.
    pub fn write(&self, crds: &CrdCache, item: &Item, put: Put, received: Timestamp, now: Timestamp) -> Option<Write> {
        let key = item.key(&self.namespace);
        let metadata = |origin: Option<&Origin>, annotation: &str, value: String| ObjectMeta {
            labels: Some(labels::of(Some(&self.tenant), origin)),
            annotations: Some([(annotation.to_owned(), value)].into()),
            ..ObjectMeta::default()
        };
        let first_received = |origin: Option<&Origin>, earlier: Option<Timestamp>| {
            metadata(origin, labels::RECEIVED, format!("{:.9}", earlier.unwrap_or(received)))
        };
        Some(match put.object? {
            Object::NodeSet(mut set) => {
                self.date_addresses(crds, &mut set, now);
                let metadata = metadata(None, labels::AGENT, self.agent.clone());
                self.upsert(crds, item, NodeSet { metadata, spec: NodeSetSpec(set), status: None })
            }
            Object::Secret(secret) => self.upsert(crds, item, TlsRecord::stored(&self.tenant, &secret)),
            Object::PodSet(set) => {
                let labels = Some(labels::of(Some(&self.tenant), set.origin.as_ref()));
                let metadata = ObjectMeta { labels, ..ObjectMeta::default() };
                self.upsert(crds, item, PodSet { metadata, spec: PodSetSpec(set) })
            }
            Object::Export(export) => {
                let metadata = first_received(export.origin.as_ref(), crds.exports.get(&key).map(|it| it.received));
                self.upsert(crds, item, Export { metadata, spec: ExportSpec(export), status: None })
            }
            Object::LoadBalancer(balancer) => {
                let earlier = crds.balancers.get(&key).map(|record| record.received);
                let mut metadata = first_received(balancer.origin.as_ref(), earlier);
                let shown = put.shown_addresses.iter().filter_map(|address| address.parse::<IpAddr>().ok());
                let shown: Vec<_> = shown.take(SHOWN_ADDRESSES).map(|ip| ip.to_canonical().to_string()).collect();
                if !shown.is_empty() {
                    metadata
                        .annotations
                        .get_or_insert_default()
                        .insert(labels::SHOWN_ADDRESSES.into(), shown.join(","));
                }
                self.upsert(crds, item, LoadBalancer { metadata, spec: LoadBalancerSpec(balancer), status: None })
            }
            Object::Route(route) => {
                let metadata = first_received(route.origin.as_ref(), crds.routes.get(&key).map(|it| it.received));
                self.upsert(crds, item, Route { metadata, spec: RouteSpec(route), status: None })
            }
        })
    }

    /// Creates `object`, or gives the stored version its labels, annotations and content.
    fn upsert<K: Resource<DynamicType = ()> + Serialize>(&self, crds: &CrdCache, item: &Item, mut object: K) -> Write {
        let provenance = [(labels::CLUSTER, self.cluster.clone()), (labels::EPOCH, self.epoch.to_string())];
        object.annotations_mut().extend(provenance.map(|(key, value)| (key.to_owned(), value)));
        let Some(stored) = get(crds, &self.namespace, item) else {
            // A creation fails if the name is taken, so it cannot overwrite a Secret that no agent sent.
            return Write::create::<K>(&item.key(&self.namespace), object);
        };
        let (mut object, content) = (json!(object), if item.kind == Kind::Secret { "/data" } else { "/spec" });
        let field = |pointer| (pointer, object.pointer_mut(pointer).map(Value::take).unwrap_or_default());
        let fields = ["/metadata/labels", "/metadata/annotations", content].map(field);
        Write::replace::<K>(&item.key(&self.namespace), stored.revision, fields.into())
    }

    pub fn delete(&self, item: &Item, revision: Revision) -> Write {
        Write { target: item.target(&self.namespace), status: false, action: Action::Delete(Some(revision)) }
    }

    /// Sets when each address was first claimed. The earlier claim wins an address, so the agent has no say in this.
    fn date_addresses(&self, crds: &CrdCache, set: &mut fairlead_proto::NodeSet, now: Timestamp) {
        let mut known = HashMap::<IpAddr, u64>::new();
        let nodes = crds.node_sets.in_namespace(&self.namespace).flat_map(|(_, record)| &record.spec.nodes);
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
