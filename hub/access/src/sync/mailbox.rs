//! Tells each stream what has changed. Repeated changes to one object become one, so a slow stream costs no memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use fairlead_api::names;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::item::{Item, Kind};
use crate::Changed;

#[derive(Clone, PartialEq, Eq, Hash)]
enum Topic {
    Tenant(Arc<str>),
    Namespace(Arc<str>),
}

#[derive(Default)]
pub struct Mail {
    /// Whether the Tenant, its agent's identity, the HubConfig, the CA or the replicas may have changed.
    pub terms: bool,
    pub items: HashSet<Item>,
}

#[derive(Default)]
struct Mailbox {
    mail: Mutex<Mail>,
    bell: Notify,
}

/// The mailboxes of all open streams.
#[derive(Default)]
pub struct Mailboxes(Mutex<HashMap<Topic, Vec<Arc<Mailbox>>>>);

impl Mailboxes {
    pub fn subscribe(&self, tenant: &str, namespace: &Arc<str>) -> Subscription<'_> {
        let mailbox = Arc::<Mailbox>::default();
        let topics = [Topic::Tenant(tenant.into()), Topic::Namespace(namespace.clone())];
        for topic in &topics {
            self.0.lock().entry(topic.clone()).or_default().push(mailbox.clone());
        }
        Subscription { all: self, topics, mailbox }
    }

    pub fn deliver(&self, change: Changed) {
        let (topic, item) = match change {
            Changed::Config | Changed::Replicas => (None, None),
            Changed::Tenant(tenant) => (Some(Topic::Tenant(tenant)), None),
            Changed::Secret(key) if &*key.name == names::AGENT_IDENTITY => {
                (Some(Topic::Namespace(key.namespace)), None)
            }
            Changed::Secret(_) => return,
            Changed::LoadBalancer(key) => {
                (Some(Topic::Namespace(key.namespace)), Some(Item::new(Kind::LoadBalancer, key.name)))
            }
            Changed::NodeSet(key) => (Some(Topic::Namespace(key.namespace)), Some(Item::new(Kind::NodeSet, key.name))),
        };
        let post = |mailbox: &Arc<Mailbox>| {
            let mut mail = mailbox.mail.lock();
            mail.terms |= item.is_none();
            mail.items.extend(item.clone());
            mailbox.bell.notify_one();
        };
        let all = self.0.lock();
        match topic {
            Some(topic) => all.get(&topic).into_iter().flatten().for_each(post),
            None => all.values().flatten().for_each(post),
        }
    }
}

/// One stream's mailbox, until it is dropped.
pub struct Subscription<'a> {
    all: &'a Mailboxes,
    topics: [Topic; 2],
    mailbox: Arc<Mailbox>,
}

impl Subscription<'_> {
    /// Waits for mail. Safe to cancel.
    pub async fn next(&self) -> Mail {
        self.mailbox.bell.notified().await;
        std::mem::take(&mut self.mailbox.mail.lock())
    }
}

impl Drop for Subscription<'_> {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        for topic in &self.topics {
            let Some(mailboxes) = all.get_mut(topic) else { continue };
            mailboxes.retain(|mailbox| !Arc::ptr_eq(mailbox, &self.mailbox));
            if mailboxes.is_empty() {
                all.remove(topic);
            }
        }
    }
}
