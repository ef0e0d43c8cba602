//! Which export a peer gets under which name. What importers are told and what they may reach both come from here.

use std::collections::BTreeSet;
use std::sync::Arc;

use fairlead_api::{Export, ExportStatus};
use fairlead_proto::ExportedName;
use fairlead_proto::names::DEFAULT_PEER;
use fairlead_runtime::Key;
use jiff::Timestamp;

use super::indexed::Indexes;
use super::records::{received, trimmed};
use super::{CrdCache, Provenance};
use crate::index::Index;

#[derive(Clone, Debug)]
pub struct ExportRecord {
    pub spec: fairlead_proto::Export,
    /// The Export's status, empty if it has none.
    pub status: ExportStatus,
    /// Who sent the Export.
    pub provenance: Provenance,
    /// When the hub first received the Export, from [`RECEIVED`].
    pub received: Timestamp,
}

impl From<Export> for ExportRecord {
    fn from(Export { metadata, spec, status }: Export) -> Self {
        Self {
            provenance: Provenance::new(spec.0.digest(), &metadata),
            spec: trimmed(&spec.0),
            status: trimmed(&status.unwrap_or_default()),
            received: received(&metadata),
        }
    }
}

impl ExportRecord {
    /// The namespace and name that the export asks to have for `peer`, unless it is withheld from that peer.
    pub fn name_for(&self, peer: &str) -> Option<Key> {
        as_key(self.spec.names.get(peer).or_else(|| self.spec.names.get(DEFAULT_PEER))?)
    }

    /// Every name that the export asks to have for some peer. A change to it affects the offers of these names alone.
    pub fn names(&self) -> BTreeSet<Key> {
        self.spec.names.values().filter_map(as_key).collect()
    }
}

fn as_key(name: &ExportedName) -> Option<Key> {
    (!name.name.is_empty()).then(|| Key::new(name.namespace.as_str(), name.name.as_str()))
}

#[derive(Debug, Default)]
pub struct ExportIndex {
    /// The Exports of each namespace that ask for each name.
    by_name: Index<(Arc<str>, Key), Key>,
}

impl Indexes<ExportRecord> for ExportIndex {
    fn update(&mut self, key: &Key, export: &ExportRecord, present: bool) {
        export.names().into_iter().for_each(|name| self.by_name.set(&(key.namespace.clone(), name), key, present));
    }
}

impl ExportIndex {
    /// The Exports in `namespace` that ask for `name`, for any peer.
    pub fn claiming(&self, namespace: &Arc<str>, name: &Key) -> impl Iterator<Item = Key> + use<'_> {
        self.by_name.get(&(namespace.clone(), name.clone())).cloned()
    }
}

/// An export that a peer gets.
#[derive(Clone, Debug)]
pub struct Offered<'a> {
    /// The namespace and name that the peer knows it by.
    pub name: Key,
    pub key: Key,
    pub export: &'a ExportRecord,
}

impl CrdCache {
    /// The peers that `exporter` may export to now. It is never its own peer, and has none while it is being deleted.
    pub fn peers_of<'a>(&'a self, exporter: &'a str) -> impl Iterator<Item = &'a str> {
        let present = self.tenant(exporter).is_some_and(|tenant| !tenant.is_deleting());
        let peers = self.in_force(exporter, |policy| policy.peers.as_deref()).filter(|_| present);
        peers.into_iter().flatten().map(String::as_str).filter(move |peer| *peer != exporter)
    }

    /// The shared Proxies that may carry `importer`'s imports now.
    pub fn import_proxies_of(&self, importer: &str) -> &[String] {
        self.in_force(importer, |policy| policy.import_proxies.as_deref()).unwrap_or_default()
    }

    /// The export that `peer` gets from `exporter` under `name`. Of several that ask for the name, one that names the
    /// peer wins over one that has it by default, and then the oldest.
    ///
    /// A suspended exporter's offers stand, so that mirrors keep their addresses. They carry no traffic.
    pub fn offered(&self, exporter: &str, peer: &str, name: &Key) -> Option<Offered<'_>> {
        self.peers_of(exporter).find(|known| *known == peer)?;
        let claimants = self.exports.index.claiming(&self.namespace_of(exporter)?, name);
        let claimants = claimants.filter_map(|key| Some((&self.exports.get(&key)?.value, key)));
        let (export, key) = claimants
            .filter(|(export, _)| export.name_for(peer).as_ref() == Some(name))
            .min_by_key(|(export, _)| (!export.spec.names.contains_key(peer), export.received))?;
        Some(Offered { name: name.clone(), key, export })
    }

    /// All that `peer` gets from `exporter`, in the order of the names.
    #[cfg(test)]
    pub fn offers(&self, exporter: &str, peer: &str) -> Vec<Offered<'_>> {
        let namespace = self.namespace_of(exporter).filter(|_| self.peers_of(exporter).any(|known| known == peer));
        let exports = namespace.iter().flat_map(|namespace| self.exports.in_namespace(namespace));
        let names: BTreeSet<Key> = exports.filter_map(|(_, export)| export.name_for(peer)).collect();
        names.iter().filter_map(|name| self.offered(exporter, peer, name)).collect()
    }
}
