//! What one Envoy has and lacks of one resource type.
//!
//! A feed queues names, not contents, and reads the store as it sends. So changes coalesce while Envoy is slow.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::mem;

use envoy_types::pb::envoy::service::discovery::v3 as discovery;
use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use fairlead_proto::Digest;
use fairlead_proto::inventory::SyncState;

use super::store::Store;
use crate::Resource;
use crate::resource::{Kind, Name};

/// A response ends with the resource that takes it over this size.
const RESPONSE_BYTES: usize = 1 << 20;
/// A new Envoy is ready once it has its first clusters and listeners, so those responses must hold them all.
const FIRST_RESPONSE_BYTES: usize = 64 << 20;
/// Unanswered responses, beyond which the feed waits.
const WINDOW: usize = 64;
/// The limit on a name's length, which is longer than any name that we serve.
const NAME_BYTES: usize = 512;
const MESSAGE_CHARS: usize = 1_000;

/// A name in a response, and the version sent. None for a removal.
type Entry = (Name, Option<Digest>);

pub struct Feed {
    kind: Kind,
    opened: bool,
    wildcard: bool,
    /// Envoy has none of this type, and waits for a first response even if that is empty.
    awaits_first: bool,
    subscribed: HashSet<Name>,
    /// The version last sent, accepted or not. None for one that Envoy brought along and that is not current.
    sent: HashMap<Name, Option<Digest>>,
    /// Names that must be answered even if the answer has not changed.
    must_answer: BTreeSet<Name>,
    updates: BTreeSet<Name>,
    removals: BTreeSet<Name>,
    /// Halves of rejected responses, each to be sent alone until the culprit is found.
    suspects: VecDeque<Vec<Name>>,
    /// Updates as they were when their clusters went out. They can be sent while newer ones wait for newer clusters.
    staged: Vec<Resource>,
    unanswered: VecDeque<(u64, Vec<Entry>)>,
    /// Envoy's objection to the version last sent.
    rejected: HashMap<Name, String>,
    nonce: u64,
}

impl Feed {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            opened: false,
            wildcard: false,
            awaits_first: false,
            subscribed: HashSet::new(),
            sent: HashMap::new(),
            must_answer: BTreeSet::new(),
            updates: BTreeSet::new(),
            removals: BTreeSet::new(),
            suspects: VecDeque::new(),
            staged: Vec::new(),
            unanswered: VecDeque::new(),
            rejected: HashMap::new(),
            nonce: 0,
        }
    }

    pub fn is_open(&self) -> bool {
        self.opened
    }

    pub fn wants(&self, name: &str) -> bool {
        self.wildcard || self.subscribed.contains(name)
    }

    /// Whether Envoy was sent some version of `name`, and has not objected.
    pub fn holds(&self, name: &str) -> bool {
        self.sent.contains_key(name) && !self.rejected.contains_key(name)
    }

    /// How many names Envoy has made the feed remember.
    pub fn names(&self) -> usize {
        self.subscribed.len().max(self.sent.len())
    }

    pub fn has_updates(&self) -> bool {
        self.awaits_first || !self.updates.is_empty() || !self.suspects.is_empty()
    }

    pub fn has_removals(&self) -> bool {
        !self.removals.is_empty()
    }

    pub fn has_room(&self) -> bool {
        // Envoy builds a table anew for each version that it gets, so a queue of them would only delay the last.
        self.unanswered.len() < if self.kind == Kind::Routes { 1 } else { WINDOW }
    }

    pub fn has_staged(&self) -> bool {
        !self.staged.is_empty()
    }

    pub fn is_answered(&self) -> bool {
        self.unanswered.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        !self.has_updates() && !self.has_removals() && self.is_answered()
    }

    /// The names whose current version Envoy refused, and why.
    pub fn rejections<'a>(&'a self, store: &'a Store) -> impl Iterator<Item = (&'a Name, &'a String)> {
        self.rejected.iter().filter(|(name, _)| self.is_current(name, store))
    }

    /// Every name that Envoy has or is to get, in order, with its objection to each that it refused.
    pub fn states(&self, store: &Store) -> Vec<(Name, SyncState, Option<String>)> {
        let unanswered = self.unanswered.iter().flat_map(|(_, entries)| entries).map(|(name, _)| name);
        let awaited: BTreeSet<_> = unanswered.chain(self.suspects.iter().flatten()).chain(&self.updates).collect();
        let state = |name: &Name| match self.rejected.get(name).filter(|_| self.is_current(name, store)) {
            Some(objection) => (name.clone(), SyncState::Rejected, Some(objection.clone())),
            None if store.get(self.kind, name).is_none() => (name.clone(), SyncState::Removing, None),
            None if awaited.contains(name) => (name.clone(), SyncState::Pending, None),
            None => (name.clone(), SyncState::Synced, None),
        };
        self.sent.keys().chain(awaited.iter().copied()).collect::<BTreeSet<_>>().into_iter().map(state).collect()
    }

    pub fn receive(&mut self, request: &DeltaDiscoveryRequest, store: &Store) {
        let first = !mem::replace(&mut self.opened, true);
        if let Ok(nonce) = request.response_nonce.parse() {
            self.answered(nonce, request.error_detail.as_ref().map(|status| status.message.as_str()), store);
        }
        for name in &request.resource_names_unsubscribe {
            self.unsubscribe(name);
        }
        let names = &request.resource_names_subscribe;
        if first {
            self.wildcard = self.kind.is_root() && (names.is_empty() || names.iter().any(|name| name == "*"));
            self.awaits_first = self.wildcard && request.initial_resource_versions.is_empty();
        }
        for name in names.iter().filter(|name| *name != "*" && name.len() <= NAME_BYTES) {
            let name = store.intern(self.kind, name);
            self.subscribed.insert(name.clone());
            // Envoy forgets a resource when it loses interest, and may have done so without telling us yet.
            if !(first && request.initial_resource_versions.contains_key(&*name)) {
                self.owe(&name, store);
            }
        }
        if first {
            self.resume(&request.initial_resource_versions, store);
        }
    }

    /// Brings the queues up to date with the store for `name`.
    pub fn review(&mut self, name: &Name, store: &Store) {
        self.updates.remove(name);
        self.removals.remove(name);
        if !self.wants(name) {
            return;
        }
        // An owed answer is urgent even if it is "there is none": something in Envoy is warming until it comes.
        if self.must_answer.contains(name) {
            self.updates.insert(name.clone());
        } else if store.get(self.kind, name).is_none() {
            if self.sent.contains_key(name) {
                self.removals.insert(name.clone());
            }
        } else if !self.is_current(name, store) {
            self.updates.insert(name.clone());
        }
    }

    /// Sends `name` again, if Envoy wants it. After a reconnect, the request that says so may still be on its way.
    pub fn owe(&mut self, name: &Name, store: &Store) {
        if self.wants(name) || !self.opened {
            self.must_answer.insert(name.clone());
            self.review(name, store);
        }
    }

    pub fn owe_all(&mut self, store: &Store) {
        for name in self.subscribed.clone() {
            self.owe(&name, store);
        }
    }

    pub fn stage(&mut self, store: &Store) {
        self.staged = self.updates.iter().filter_map(|name| store.get(self.kind, name)).cloned().collect();
    }

    pub fn send_staged(&mut self, store: &Store) -> DeltaDiscoveryResponse {
        let staged = mem::take(&mut self.staged).into_iter();
        self.send_versions(staged.map(|resource| (resource.name().clone(), Some(resource))).collect(), store)
    }

    /// The next response with updates. With `and_removals`, removals go first in it.
    pub fn send_updates(&mut self, and_removals: bool, store: &Store) -> DeltaDiscoveryResponse {
        self.staged.clear();
        if let Some(suspects) = self.suspects.pop_front() {
            return self.send(suspects, store);
        }
        let mut budget = match self.kind {
            // Envoy objects to a secret only the first time, so sending halves again would not find the culprit.
            Kind::Secret => 1,
            _ if mem::take(&mut self.awaits_first) => FIRST_RESPONSE_BYTES,
            _ => RESPONSE_BYTES,
        };
        let mut names = if and_removals { take(&mut self.removals, &mut budget, |_| 0) } else { Vec::new() };
        let size = |name: &str| store.get(self.kind, name).map_or(0, |resource| resource.size());
        names.extend(take(&mut self.updates, &mut budget, size));
        self.send(names, store)
    }

    pub fn send_removals(&mut self, store: &Store) -> DeltaDiscoveryResponse {
        let names = take(&mut self.removals, &mut { RESPONSE_BYTES }, |_| 0);
        self.send(names, store)
    }

    fn send(&mut self, names: Vec<Name>, store: &Store) -> DeltaDiscoveryResponse {
        let current = names.into_iter().map(|name| (name.clone(), store.get(self.kind, &name).cloned()));
        self.send_versions(current.collect(), store)
    }

    fn send_versions(&mut self, mut versions: Vec<(Name, Option<Resource>)>, store: &Store) -> DeltaDiscoveryResponse {
        self.nonce += 1;
        let mut response = DeltaDiscoveryResponse {
            type_url: self.kind.type_url().into(),
            nonce: self.nonce.to_string(),
            ..Default::default()
        };
        versions.retain(|(name, _)| self.wants(name));
        let mut entries = Vec::with_capacity(versions.len());
        for (name, resource) in versions {
            if resource.as_ref().is_none_or(|resource| self.sent.get(&name) != Some(&Some(resource.version()))) {
                self.rejected.remove(&name);
            }
            if let Some(resource) = &resource {
                self.sent.insert(name.clone(), Some(resource.version()));
                response.resources.push(discovery::Resource {
                    name: name.to_string(),
                    version: resource.version().to_string(),
                    resource: Some(resource.to_any()),
                    ..Default::default()
                });
            } else {
                self.sent.remove(&name);
                response.removed_resources.push(name.to_string());
            }
            self.must_answer.remove(&name);
            self.review(&name, store);
            entries.push((name, resource.map(|resource| resource.version())));
        }
        self.unanswered.push_back((self.nonce, entries));
        response
    }

    fn is_current(&self, name: &str, store: &Store) -> bool {
        store.get(self.kind, name).is_some_and(|resource| self.sent.get(name) == Some(&Some(resource.version())))
    }

    /// Takes note of what Envoy kept from an earlier stream.
    fn resume(&mut self, versions: &HashMap<String, String>, store: &Store) {
        self.must_answer.retain(|name| self.subscribed.contains(name));
        for (name, version) in versions {
            if self.wants(name) && name.len() <= NAME_BYTES {
                let current = store.get(self.kind, name).map(|resource| resource.version());
                let name = store.intern(self.kind, name);
                self.sent.insert(name.clone(), current.filter(|current| current.to_string() == *version));
                self.review(&name, store);
            }
        }
        if self.wildcard {
            for resource in store.all(self.kind) {
                self.review(resource.name(), store);
            }
        }
    }

    fn unsubscribe(&mut self, name: &str) {
        if self.subscribed.remove(name) && !self.wildcard {
            self.sent.remove(name);
            self.must_answer.remove(name);
            self.updates.remove(name);
            self.removals.remove(name);
            self.rejected.remove(name);
        }
    }

    fn answered(&mut self, nonce: u64, objection: Option<&str>, store: &Store) {
        let at = self.unanswered.iter().position(|(sent, _)| *sent == nonce);
        let Some((_, mut entries)) = at.and_then(|at| self.unanswered.remove(at)) else { return };
        let alone = entries.len() == 1;
        let freed_a_port = self.kind == Kind::Listener && entries.iter().any(|(_, version)| version.is_none());
        // What was sent again since will have an answer of its own.
        entries.retain(|(name, version)| self.wants(name) && self.sent.get(name).copied().flatten() == *version);

        match (objection, &entries[..]) {
            (None, _) => {
                for (name, _) in &entries {
                    self.rejected.remove(name);
                }
                if freed_a_port {
                    for name in self.rejected.keys().cloned().collect::<Vec<_>>() {
                        self.owe(&name, store);
                    }
                }
            }
            (Some(_), []) => {}
            (Some(message), entries) => self.objected(entries, alone, message),
        }
    }

    /// Envoy refuses a response as a whole, and its message need not name the resource at fault.
    fn objected(&mut self, entries: &[Entry], alone: bool, message: &str) {
        match entries {
            [(name, Some(_))] if alone => {
                let printable = message.trim().chars().map(|c| if c.is_control() { ' ' } else { c });
                self.rejected.insert(name.clone(), printable.take(MESSAGE_CHARS).collect());
            }
            [_] if alone => {}
            _ => {
                let halves = entries.chunks(entries.len().div_ceil(2));
                self.suspects.extend(halves.map(|half| half.iter().map(|(name, _)| name.clone()).collect()));
            }
        }
    }
}

/// Takes names from `queue` until they have used up `budget`.
fn take(queue: &mut BTreeSet<Name>, budget: &mut usize, size: impl Fn(&str) -> usize) -> Vec<Name> {
    /// The version, the type URL and the framing.
    const OVERHEAD: usize = 128;
    let mut names = Vec::new();
    while *budget > 0
        && let Some(name) = queue.pop_first()
    {
        *budget = budget.saturating_sub(name.len() + size(&name) + OVERHEAD);
        names.push(name);
    }
    names
}
