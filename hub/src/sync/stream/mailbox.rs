//! Tells each stream what has changed. Repeated changes to one object become one, so a slow stream costs no memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fairlead_api::names;
use fairlead_runtime::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::item::{Item, Kind};
use super::offers::OfferId;
use crate::cache::Records;
use crate::sync::Changed;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Topic {
    Tenant(Arc<str>),
    Namespace(Arc<str>),
    /// A tenant, for those that it exports to.
    Exporter(Arc<str>),
}

#[derive(Default)]
pub struct Mail {
    /// Whether the Tenant, its agent's identity, the HubConfig, the CA or the replicas may have changed.
    pub terms: bool,
    /// Whether the HubConfig may have, which can change every tenant's peers.
    pub defaults: bool,
    pub items: HashSet<Item>,
    /// The tenants that may have begun or ceased to export to this one.
    pub exporters: HashSet<Arc<str>>,
    pub offers: HashSet<OfferId>,
}

#[derive(Default)]
struct Mailbox {
    mail: Mutex<Mail>,
    bell: Notify,
}

type Subscribers = HashMap<Topic, Vec<Arc<Mailbox>>>;

/// The mailboxes of all open streams.
#[derive(Default)]
pub struct Mailboxes(Mutex<Subscribers>);

impl Mailboxes {
    pub fn subscribe(&self, tenant: &str, namespace: &Arc<str>) -> Subscription<'_> {
        let mut subscription = Subscription { all: self, topics: HashSet::new(), mailbox: Arc::default() };
        subscription.set([Topic::Tenant(tenant.into()), Topic::Namespace(namespace.clone())].into());
        subscription
    }

    pub fn deliver(&self, records: &Records, change: Changed) {
        match change {
            Changed::Config => self.broadcast(|mail| (mail.terms, mail.defaults) = (true, true)),
            Changed::Replicas => self.broadcast(|mail| mail.terms = true),
            Changed::Tenant(tenant) => {
                self.post(&Topic::Tenant(tenant.clone()), |mail| mail.terms = true);
                let peers = records.peers_of(&tenant).map(|peer| Topic::Tenant(peer.into()));
                for topic in peers.chain([Topic::Exporter(tenant.clone())]) {
                    self.post(&topic, |mail| mail.exporters.extend([tenant.clone()]));
                }
            }
            Changed::Secret(key) if &*key.name == names::AGENT_IDENTITY => {
                self.post(&Topic::Namespace(key.namespace), |mail| mail.terms = true);
            }
            Changed::Secret(_) => {}
            Changed::LoadBalancer(key) => self.post_item(Kind::LoadBalancer, key),
            Changed::NodeSet(key) => self.post_item(Kind::NodeSet, key),
            Changed::Route(key) => self.post_item(Kind::Route, key),
            Changed::Tls(key) => self.post_item(Kind::Secret, key),
            Changed::Export(key, names) => {
                if let Some(exporter) = records.owner_of(&key.namespace).filter(|_| !names.is_empty()) {
                    let ids = || names.iter().map(|name| (exporter.clone(), name.clone()));
                    self.post(&Topic::Exporter(exporter.clone()), |mail| mail.offers.extend(ids()));
                }
                self.post_item(Kind::Export, key);
            }
        }
    }

    fn post_item(&self, kind: Kind, Key { namespace, name }: Key) {
        self.post(&Topic::Namespace(namespace), |mail| mail.items.extend([Item::new(kind, name.clone())]));
    }

    fn post(&self, topic: &Topic, write: impl Fn(&mut Mail)) {
        self.0.lock().get(topic).into_iter().flatten().for_each(|mailbox| mailbox.take_in(&write));
    }

    fn broadcast(&self, write: impl Fn(&mut Mail)) {
        let all = self.0.lock();
        let streams = all.iter().filter(|(topic, _)| matches!(topic, Topic::Tenant(_)));
        streams.flat_map(|(_, mailboxes)| mailboxes).for_each(|mailbox| mailbox.take_in(&write));
    }
}

impl Mailbox {
    fn take_in(&self, write: impl Fn(&mut Mail)) {
        write(&mut self.mail.lock());
        self.bell.notify_one();
    }
}

/// One stream's mailbox, until it is dropped.
pub struct Subscription<'a> {
    all: &'a Mailboxes,
    topics: HashSet<Topic>,
    mailbox: Arc<Mailbox>,
}

impl Subscription<'_> {
    /// Waits for mail. Safe to cancel.
    pub async fn next(&self) -> Mail {
        self.mailbox.bell.notified().await;
        std::mem::take(&mut self.mailbox.mail.lock())
    }

    /// Hears of these exporters and no others. So that no change is missed, the records that they were found in must
    /// still be locked.
    pub fn follow<'a>(&mut self, exporters: impl Iterator<Item = &'a Arc<str>>) {
        let own = self.topics.iter().filter(|topic| !matches!(topic, Topic::Exporter(_))).cloned();
        self.set(own.chain(exporters.cloned().map(Topic::Exporter)).collect());
    }

    fn set(&mut self, topics: HashSet<Topic>) {
        let mut all = self.all.0.lock();
        for topic in topics.difference(&self.topics) {
            all.entry(topic.clone()).or_default().push(self.mailbox.clone());
        }
        for topic in self.topics.difference(&topics) {
            let Some(mailboxes) = all.get_mut(topic) else { continue };
            mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
            if mailboxes.is_empty() {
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
