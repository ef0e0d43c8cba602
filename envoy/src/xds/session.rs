//! One Envoy's stream, as a state machine: requests and changes in, responses out, in an order that breaks nothing.

use std::cell::Cell;
use std::collections::BTreeMap;

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use tonic::Status;

use super::feed::Feed;
use super::store::Store;
use crate::Resource;
use crate::resource::{Kind, Name};

/// The most names of one type that an Envoy may ask for or claim to hold: several for each port there is.
const NAMES: usize = 500_000;

/// What sends traffic to clusters, and so must wait until they are warm.
const SENDERS: [Kind; 2] = [Kind::Filter, Kind::Routes];

pub struct Session {
    feeds: [Feed; Kind::ALL.len()],
    /// Envoy came with endpoints, which have not all been sent again.
    resumed: bool,
    /// Envoy has told us of everything that it kept from an earlier stream and that may use a cluster.
    known: Cell<bool>,
}

enum Step {
    Update(Kind),
    Staged(Kind),
    Remove(Kind),
}

impl Default for Session {
    fn default() -> Self {
        Self { feeds: Kind::ALL.map(Feed::new), resumed: false, known: Cell::new(false) }
    }
}

impl Session {
    pub fn receive(&mut self, request: &DeltaDiscoveryRequest, store: &Store) -> Result<(), Status> {
        let Some(kind) = Kind::from_type_url(&request.type_url) else { return Ok(()) };
        let first = !self.feed(kind).is_open();
        self.feed_mut(kind).receive(request, store);
        if self.feed(kind).names() > NAMES {
            return Err(Status::resource_exhausted(format!("a stream may name up to {NAMES} resources of one type")));
        }
        if first && kind == Kind::Endpoints {
            self.resumed = !request.initial_resource_versions.is_empty();
            // A settled Envoy asks for clusters first. One with a warming cluster holds that request back until it
            // gets the cluster's endpoints, which it reports as current.
            if !self.feed(Kind::Cluster).is_open() {
                self.resend_endpoints(store);
            }
        }
        Ok(())
    }

    /// To be called once, a moment after the stream opens. An Envoy that lost its stream while it was starting may
    /// also wait for endpoints that it reports as current, and shows it only by not asking for listeners.
    pub fn resend_if_stalled(&mut self, store: &Store) {
        if !self.feed(Kind::Listener).is_open() {
            self.resend_endpoints(store);
        }
    }

    pub fn changed(&mut self, kind: Kind, name: &Name, store: &Store) {
        self.feed_mut(kind).review(name, store);
    }

    pub fn has_response(&self, store: &Store) -> bool {
        self.step(store).is_some()
    }

    pub fn respond(&mut self, store: &Store) -> Option<DeltaDiscoveryResponse> {
        Some(match self.step(store)? {
            Step::Update(Kind::Cluster) => {
                let response = self.feed_mut(Kind::Cluster).send_updates(false, store);
                // A changed cluster warms until its endpoints come again, and Envoy does not ask for them.
                let clusters = response.resources.iter().filter_map(|sent| store.get(Kind::Cluster, &sent.name));
                for (_, name) in clusters.flat_map(Resource::needs).filter(|(kind, _)| *kind == Kind::Endpoints) {
                    self.feed_mut(Kind::Endpoints).owe(name, store);
                }
                if !self.feed(Kind::Cluster).has_updates() {
                    SENDERS.into_iter().for_each(|kind| self.feed_mut(kind).stage(store));
                }
                response
            }
            Step::Staged(kind) => self.feed_mut(kind).send_staged(store),
            // Envoy applies a response's removals first, so a port can pass from one listener to another.
            Step::Update(kind) => self.feed_mut(kind).send_updates(kind == Kind::Listener, store),
            Step::Remove(kind) => self.feed_mut(kind).send_removals(store),
        })
    }

    /// Whether nothing waits to be sent or answered.
    pub fn is_settled(&self) -> bool {
        self.feeds.iter().all(Feed::is_settled)
    }

    /// Whether Envoy has answered for everything in the store that it uses. A rejection is an answer, so that one bad
    /// resource does not hold up its neighbours.
    pub fn in_sync(&self, store: &Store) -> bool {
        self.feeds.iter().all(Feed::is_settled)
            && [Kind::Cluster, Kind::Listener].into_iter().all(|kind| self.is_complete(kind, store))
    }

    /// Envoy's objections, each with the kind of the resource, by the group at fault.
    pub fn rejected(&self, store: &Store) -> BTreeMap<String, (Kind, String)> {
        let mut all = Vec::new();
        for kind in Kind::ALL {
            all.extend(self.feed(kind).rejections(store).map(|(name, message)| (kind, name, message)));
        }
        all.sort_unstable();
        // The last one wins in a map, and a cluster's fault explains more than its listener's.
        let by_group = all
            .into_iter()
            .rev()
            .filter_map(|(kind, name, why)| Some((store.group_of(kind, name)?.to_owned(), (kind, why.clone()))));
        by_group.collect()
    }

    /// Make before break: what is referred to comes first and goes last. Envoy applies responses in order, so only
    /// clusters are waited for: it answers for them once they are warm.
    fn step(&self, store: &Store) -> Option<Step> {
        let clusters = self.feed(Kind::Cluster);
        let pending = |kinds: &[Kind]| kinds.iter().copied().find(|kind| self.feed(*kind).has_updates());
        let update = |kind: Kind| self.feed(kind).has_room().then_some(Step::Update(kind));
        // New clusters wait for what is staged, or a steady flow of them would keep every route from going out.
        let staged = SENDERS.into_iter().find(|kind| self.feed(*kind).has_staged());
        if clusters.has_updates() && clusters.has_room() && staged.is_none() {
            return Some(Step::Update(Kind::Cluster));
        }
        // These never wait for clusters, since Envoy may withhold those answers until it has them.
        if let Some(kind) = pending(&[Kind::Runtime, Kind::Endpoints, Kind::Secret]) {
            return update(kind);
        }
        if !clusters.is_open() {
            return None;
        }
        if let Some(kind) = staged.filter(|_| clusters.is_answered()) {
            let overtaken = !clusters.has_updates() && self.feed(kind).has_updates();
            return if overtaken { update(kind) } else { self.feed(kind).has_room().then_some(Step::Staged(kind)) };
        }
        if clusters.has_updates() {
            return None;
        }
        let sender = pending(&SENDERS);
        if let Some(kind) = sender.filter(|_| clusters.is_answered()).or(pending(&[Kind::Listener])) {
            return update(kind);
        }
        if sender.or(staged).is_some() {
            return None;
        }
        let order =
            [Kind::Listener, Kind::Filter, Kind::Routes, Kind::Cluster, Kind::Endpoints, Kind::Secret, Kind::Runtime];
        let kind = order.into_iter().find(|kind| self.feed(*kind).has_removals())?;
        if kind != Kind::Listener && !self.known.get() {
            self.known.set(self.is_complete(Kind::Listener, store));
        }
        ((kind == Kind::Listener || self.known.get()) && self.feed(kind).has_room()).then_some(Step::Remove(kind))
    }

    /// Whether Envoy has asked for the resources of `kind`, and for all that those need.
    fn is_complete(&self, kind: Kind, store: &Store) -> bool {
        let feed = self.feed(kind);
        let mut needs = store.all(kind).filter(|resource| feed.holds(resource.name())).flat_map(Resource::needs);
        feed.is_open() && needs.all(|(kind, name)| self.feed(*kind).wants(name))
    }

    fn resend_endpoints(&mut self, store: &Store) {
        if std::mem::take(&mut self.resumed) {
            self.feed_mut(Kind::Endpoints).owe_all(store);
        }
    }

    pub fn feed(&self, kind: Kind) -> &Feed {
        &self.feeds[kind as usize]
    }

    fn feed_mut(&mut self, kind: Kind) -> &mut Feed {
        &mut self.feeds[kind as usize]
    }
}
