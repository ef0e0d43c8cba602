//! Tells one agent what its tenant may export and import. Like the session, it is synchronous and level-triggered.
//!
//! An importer deletes the mirrors of what a complete listing lacks. So the listing starts only when the records have
//! caught up, and is not called complete while something that could add to it cannot be read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_proto::hub_message::Body;
use fairlead_proto::names::HUB_PEER;
use fairlead_proto::{Digest, ExportedPort, Offer, Offers, Peering, limits};
use fairlead_runtime::{Key, Store};
use prost::Message;

use super::changes::{PendingChanges, Subscription};
use crate::cache::CrdCache;

/// The most offers in one review, which bounds how long the records stay locked.
const REVIEW_BATCH: usize = 256;
/// A message takes no further offer beyond this size. With the largest offer, it still fits the limit on messages.
const CHUNK_BYTES: usize = limits::MESSAGE_BYTES - 2 * limits::EXPORT_BYTES;

/// An exporter, and the name that it exports something as.
pub type OfferId = (Arc<str>, Key);

/// Keeps one agent's view of the offers and the peering up to date.
#[derive(Default)]
pub struct OfferSync {
    tenant: Arc<str>,
    /// The tenants that have this one as a peer, with their namespaces.
    exporters: BTreeMap<Arc<str>, Arc<str>>,
    exporters_changed: bool,
    /// The peering that the agent was last sent. `sent` and `complete` say the same of the offers.
    peering: Option<Peering>,
    sent: BTreeMap<OfferId, Digest>,
    complete: bool,
    /// Whether the peering may differ from the one sent. `marked` has the offers that may differ.
    peering_marked: bool,
    marked: BTreeSet<OfferId>,
    /// The offers that a review found to differ. The set never outgrows the offers, however slowly the agent reads.
    due: BTreeSet<OfferId>,
    may_complete: bool,
}

impl OfferSync {
    /// Starts the listing. `crds` must hold all that the API server held when the stream opened.
    pub fn new(tenant: &str, crds: &CrdCache, subscription: &mut Subscription<'_>) -> Self {
        let mut offer_sync = Self { tenant: tenant.into(), peering_marked: true, ..Self::default() };
        offer_sync.follow_all(crds);
        offer_sync.subscribe(subscription);
        offer_sync
    }

    /// Notes what may have changed.
    pub fn take(&mut self, crds: &CrdCache, changes: &PendingChanges, subscription: &mut Subscription<'_>) {
        self.peering_marked |= changes.settings;
        if changes.defaults {
            self.follow_all(crds);
        }
        changes.exporters.iter().for_each(|exporter| self.follow(crds, exporter));
        self.marked.extend(changes.offers.iter().cloned());
        self.subscribe(subscription);
    }

    /// Whether all is listed, but an unreadable object keeps the listing from being complete.
    pub fn is_stalled(&self) -> bool {
        !self.complete && !self.has_marks() && !self.has_messages()
    }

    /// Whether [`review`](Self::review) has work.
    pub fn has_marks(&self) -> bool {
        !self.marked.is_empty()
    }

    /// Works out whether some of the marked offers differ from what the agent has heard.
    pub fn review(&mut self, crds: &CrdCache, subscription: &mut Subscription<'_>) {
        for _ in 0..REVIEW_BATCH {
            let Some(id) = self.marked.pop_first() else { break };
            if self.offer(crds, &id).as_ref().map(digest) == self.sent.get(&id).copied() {
                self.due.remove(&id);
            } else {
                self.due.insert(id);
            }
        }
        self.subscribe(subscription);
        self.may_complete = !self.complete && self.marked.is_empty() && !self.is_in_doubt(crds);
    }

    /// Whether [`next_message`](Self::next_message) may have something.
    pub fn has_messages(&self) -> bool {
        self.peering_marked || self.may_complete || !self.due.is_empty()
    }

    /// The next message, built from `crds` as they are now. Call it only when the message can be sent.
    pub fn next_message(&mut self, crds: &CrdCache, subscription: &mut Subscription<'_>) -> Option<Body> {
        if std::mem::take(&mut self.peering_marked) {
            let peers = crds.peers_of(&self.tenant).map(str::to_owned).collect();
            let peering = Peering { peers, import_proxies: crds.import_proxies_of(&self.tenant).to_vec() };
            if self.peering.replace(peering.clone()).as_ref() != Some(&peering) {
                return Some(Body::Peering(peering));
            }
        }

        let (mut chunk, mut bytes) = (Offers::default(), 0);
        for _ in 0..limits::CHUNK_ENTRIES {
            let Some(id) = (bytes < CHUNK_BYTES).then(|| self.due.pop_first()).flatten() else { break };
            let (list, offer) = match self.offer(crds, &id) {
                Some(offer) if self.sent.insert(id.clone(), digest(&offer)) != Some(digest(&offer)) => {
                    (&mut chunk.offered, offer)
                }
                None if self.sent.remove(&id).is_some() => (&mut chunk.withdrawn, bare(&id)),
                _ => continue,
            };
            bytes += offer.encoded_len();
            list.push(offer);
        }
        let completes = std::mem::take(&mut self.may_complete) && self.confirm_listing(crds);
        self.subscribe(subscription);
        self.complete |= completes;
        chunk.complete = self.complete;
        (completes || bytes > 0).then_some(Body::Offers(chunk))
    }

    /// Makes `subscription` follow the present exporters. Call it last, while the records are still locked.
    fn subscribe(&mut self, subscription: &mut Subscription<'_>) {
        if std::mem::take(&mut self.exporters_changed) {
            subscription.follow(self.exporters.keys());
        }
    }

    /// Whether the agent has heard of every offer in `crds`, which may be ahead of the pending changes.
    fn confirm_listing(&mut self, crds: &CrdCache) -> bool {
        if self.has_marks() || !self.due.is_empty() {
            return false;
        }
        self.follow_all(crds);
        for (exporter, namespace) in &self.exporters {
            let names = crds.exports.in_namespace(namespace).filter_map(|(_, export)| export.name_for(&self.tenant));
            self.marked.extend(names.map(|name| (exporter.clone(), name)).filter(|id| !self.sent.contains_key(id)));
        }
        !self.has_marks() && !self.is_in_doubt(crds)
    }

    fn follow_all(&mut self, crds: &CrdCache) {
        let known: Vec<_> = self.exporters.keys().cloned().collect();
        let tenants = crds.tenants.iter().map(|(key, _)| &key.name);
        known.iter().chain(tenants).for_each(|exporter| self.follow(crds, exporter));
    }

    /// Marks all offers of `exporter` if it has begun or ceased to export to this tenant.
    fn follow(&mut self, crds: &CrdCache, exporter: &Arc<str>) {
        // What is exported to the management cluster is not for a Tenant that has its name.
        let peered = &*self.tenant != HUB_PEER && crds.peers_of(exporter).any(|peer| *peer == *self.tenant);
        let namespace = peered.then(|| crds.namespace_of(exporter)).flatten();
        if namespace.as_ref() == self.exporters.get(exporter) {
            return;
        }
        let sent = self.sent.range((exporter.clone(), Key::new("", ""))..).map(|(id, _)| id);
        self.marked.extend(sent.take_while(|id| id.0 == *exporter).cloned());
        let exports = namespace.iter().flat_map(|namespace| crds.exports.in_namespace(namespace));
        let names = exports.filter_map(|(_, export)| export.name_for(&self.tenant));
        self.marked.extend(names.map(|name| (exporter.clone(), name)));
        match namespace {
            Some(namespace) => self.exporters.insert(exporter.clone(), namespace),
            None => self.exporters.remove(exporter),
        };
        self.exporters_changed = true;
    }

    /// The offer as an importer gets it: without its backend. With a NodePort the importer could bypass the hub, and
    /// a tunnel's target is the name that the Service has in the exporter's cluster.
    fn offer(&mut self, crds: &CrdCache, id: &OfferId) -> Option<Offer> {
        // The records may be ahead of the changes. A peering that goes and comes back must be seen to have done both.
        self.follow(crds, &id.0);
        self.exporters.get(&id.0)?;
        let export = &crds.offered(&id.0, &self.tenant, &id.1)?.export.spec;
        let port = |port: &ExportedPort| ExportedPort {
            name: port.name.clone(),
            app_protocol: port.app_protocol.clone(),
            node_port: None,
            tunnel: None,
            ..*port
        };
        Some(Offer { labels: export.labels.clone(), ports: export.ports.iter().map(port).collect(), ..bare(id) })
    }

    /// Whether an object that has never been read could add to the offers.
    fn is_in_doubt(&self, crds: &CrdCache) -> bool {
        fn never_read<T>(store: &Store<T>) -> impl Iterator<Item = &Key> {
            store.unreadable_keys().filter(|key| store.get(key).is_none())
        }
        never_read(&crds.configs).chain(never_read(&crds.tenants)).next().is_some()
            || never_read(&crds.exports).any(|key| self.exporters.values().any(|its| *its == key.namespace))
    }
}

fn bare((exporter, Key { namespace, name }): &OfferId) -> Offer {
    let [exporter, namespace, name] = [exporter, namespace, name].map(|text| text.to_string());
    Offer { exporter, namespace, name, ..Offer::default() }
}

fn digest(offer: &Offer) -> Digest {
    Digest::of(offer.encode_to_vec())
}

#[cfg(test)]
mod tests;
