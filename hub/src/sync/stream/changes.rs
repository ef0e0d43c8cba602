//! Tells each stream what has changed. Repeated changes to one object become one, so a slow stream costs no memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fairlead_api::names;
use fairlead_runtime::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::item::{Item, Kind};
use super::offers::OfferId;
use crate::cache::CrdCache;
use crate::sync::Changed;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Topic {
    Tenant(Arc<str>),
    Namespace(Arc<str>),
    /// A tenant as an exporter. The streams of its importers subscribe.
    Exporter(Arc<str>),
}

#[derive(Default)]
pub struct PendingChanges {
    /// Whether the Tenant, its agent's identity, the HubConfig, the CA, the replicas or the relay's ports may have changed.
    pub settings: bool,
    /// Whether the HubConfig may have changed, which can change every tenant's peers.
    pub defaults: bool,
    pub items: HashSet<Item>,
    /// The tenants that may have begun or ceased to export to this one.
    pub exporters: HashSet<Arc<str>>,
    pub offers: HashSet<OfferId>,
}

#[derive(Default)]
struct Subscriber {
    changes: Mutex<PendingChanges>,
    notify: Notify,
}

type ByTopic = HashMap<Topic, Vec<Arc<Subscriber>>>;

/// Passes each change in the records to the streams that it concerns.
#[derive(Default)]
pub struct ChangeBus(Mutex<ByTopic>);

impl ChangeBus {
    pub fn subscribe(&self, tenant: &str, namespace: &Arc<str>) -> Subscription<'_> {
        let mut subscription = Subscription { all: self, topics: HashSet::new(), subscriber: Arc::default() };
        subscription.set([Topic::Tenant(tenant.into()), Topic::Namespace(namespace.clone())].into());
        subscription
    }

    pub fn deliver(&self, crds: &CrdCache, change: Changed) {
        match change {
            Changed::Config => self.broadcast(|changes| (changes.settings, changes.defaults) = (true, true)),
            Changed::Replicas | Changed::RelayPorts => self.broadcast(|changes| changes.settings = true),
            Changed::Tenant(tenant) => {
                self.publish(&Topic::Tenant(tenant.clone()), |changes| changes.settings = true);
                let peers = crds.peers_of(&tenant).map(|peer| Topic::Tenant(peer.into()));
                for topic in peers.chain([Topic::Exporter(tenant.clone())]) {
                    self.publish(&topic, |changes| changes.exporters.extend([tenant.clone()]));
                }
            }
            Changed::Secret(key) if &*key.name == names::AGENT_IDENTITY => {
                self.publish(&Topic::Namespace(key.namespace), |changes| changes.settings = true);
            }
            Changed::Secret(_) => {}
            Changed::LoadBalancer(key) => self.publish_item(Kind::LoadBalancer, key),
            Changed::NodeSet(key) => self.publish_item(Kind::NodeSet, key),
            Changed::PodSet(key) => self.publish_item(Kind::PodSet, key),
            Changed::Route(key) => self.publish_item(Kind::Route, key),
            Changed::Tls(key) => self.publish_item(Kind::Secret, key),
            Changed::Export(key, names) => {
                if let Some(exporter) = crds.owner_of(&key.namespace).filter(|_| !names.is_empty()) {
                    let ids = || names.iter().map(|name| (exporter.clone(), name.clone()));
                    self.publish(&Topic::Exporter(exporter.clone()), |changes| changes.offers.extend(ids()));
                }
                self.publish_item(Kind::Export, key);
            }
        }
    }

    fn publish_item(&self, kind: Kind, Key { namespace, name }: Key) {
        self.publish(&Topic::Namespace(namespace), |changes| changes.items.extend([Item::new(kind, name.clone())]));
    }

    fn publish(&self, topic: &Topic, write: impl Fn(&mut PendingChanges)) {
        self.0.lock().get(topic).into_iter().flatten().for_each(|subscriber| subscriber.push(&write));
    }

    fn broadcast(&self, write: impl Fn(&mut PendingChanges)) {
        let all = self.0.lock();
        let streams = all.iter().filter(|(topic, _)| matches!(topic, Topic::Tenant(_)));
        streams.flat_map(|(_, subscribers)| subscribers).for_each(|subscriber| subscriber.push(&write));
    }
}

impl Subscriber {
    fn push(&self, write: impl Fn(&mut PendingChanges)) {
        write(&mut self.changes.lock());
        self.notify.notify_one();
    }
}

/// Collects the changes for one stream, until it is dropped.
pub struct Subscription<'a> {
    all: &'a ChangeBus,
    topics: HashSet<Topic>,
    subscriber: Arc<Subscriber>,
}

impl Subscription<'_> {
    /// Waits for changes, and takes all that are pending. Safe to cancel.
    pub async fn next(&self) -> PendingChanges {
        self.subscriber.notify.notified().await;
        std::mem::take(&mut self.subscriber.changes.lock())
    }

    /// Subscribes to these exporters and no others. So that no change is missed, the records that they were found in
    /// must still be locked.
    pub fn follow<'a>(&mut self, exporters: impl Iterator<Item = &'a Arc<str>>) {
        let own = self.topics.iter().filter(|topic| !matches!(topic, Topic::Exporter(_))).cloned();
        self.set(own.chain(exporters.cloned().map(Topic::Exporter)).collect());
    }

    fn set(&mut self, topics: HashSet<Topic>) {
        let mut all = self.all.0.lock();
        for topic in topics.difference(&self.topics) {
            all.entry(topic.clone()).or_default().push(self.subscriber.clone());
        }
        for topic in self.topics.difference(&topics) {
            let Some(subscribers) = all.get_mut(topic) else { continue };
            subscribers.retain(|subscriber| !Arc::ptr_eq(subscriber, &self.subscriber));
            if subscribers.is_empty() {
                all.remove(topic);
            }
        }
        self.topics = topics;
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        self.set(HashSet::new());
    }
}
