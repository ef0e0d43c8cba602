//! One Envoy's stream, as a state machine: requests and changes in, responses out, in an order that breaks nothing.

use std::collections::BTreeMap;

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use tonic::Status;

use super::feed::Feed;
use super::store::Store;
use crate::resource::{Kind, Name};

/// The most names of one type that an Envoy may ask for or claim to hold: several for each port there is.
const NAMES: usize = 500_000;

pub struct Session {
    feeds: [Feed; Kind::ALL.len()],
    /// Envoy came with endpoints, which have not all been sent again.
    resumed: bool,
}

enum Step {
    Update(Kind),
    Remove(Kind),
}

impl Default for Session {
    fn default() -> Self {
        Self { feeds: Kind::ALL.map(Feed::new), resumed: false }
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
    pub fn unstick(&mut self, store: &Store) {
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
                for cluster in &response.resources {
                    self.feed_mut(Kind::Endpoints).owe(&store.intern(Kind::Endpoints, &cluster.name), store);
                }
                response
            }
            // Envoy applies a response's removals first, so a port can pass from one listener to another.
            Step::Update(kind) => self.feed_mut(kind).send_updates(kind == Kind::Listener, store),
            Step::Remove(kind) => self.feed_mut(kind).send_removals(store),
        })
    }

    /// Whether Envoy has answered for everything in the store that it uses. A rejection is an answer, so that one bad
    /// resource does not hold up its neighbours.
    pub fn in_sync(&self, store: &Store) -> bool {
        self.feeds.iter().all(Feed::is_settled)
            && [Kind::Cluster, Kind::Listener].into_iter().all(|kind| self.is_complete(kind, store))
    }

    /// Envoy's objections, by the group at fault.
    pub fn rejected(&self, store: &Store) -> BTreeMap<String, String> {
        let mut all = Vec::new();
        for kind in Kind::ALL {
            all.extend(self.feed(kind).rejections(store).map(|(name, message)| (kind, name, message)));
        }
        all.sort_unstable();
        // The last one wins in a map, and a cluster's fault explains more than its listener's.
        let by_group = all.into_iter().rev().filter_map(|(kind, name, why)| Some((store.group_of(kind, name)?, why)));
        by_group.map(|(group, message)| (group.to_owned(), message.clone())).collect()
    }

    /// Make before break: what is referred to comes first and goes last. Envoy applies responses in order, so no step
    /// needs an acknowledgement.
    fn step(&self, store: &Store) -> Option<Step> {
        let [clusters, endpoints, filters, listeners] = &self.feeds;
        if clusters.has_updates() && clusters.has_room() {
            return Some(Step::Update(Kind::Cluster));
        }
        // Endpoints never wait for clusters, since Envoy may withhold those answers until it has endpoints.
        if endpoints.has_updates() {
            return endpoints.has_room().then_some(Step::Update(Kind::Endpoints));
        }
        if !clusters.is_open() || clusters.has_updates() {
            return None;
        }
        for (kind, feed) in [(Kind::Filter, filters), (Kind::Listener, listeners)] {
            if feed.has_updates() {
                return feed.has_room().then_some(Step::Update(kind));
            }
        }
        let order = [Kind::Listener, Kind::Filter, Kind::Cluster, Kind::Endpoints];
        let kind = order.into_iter().find(|kind| self.feed(*kind).has_removals())?;
        // After a reconnect, listeners and filters that Envoy has not told us of yet may still use a cluster.
        let known = kind == Kind::Listener
            || (listeners.is_open() && (filters.is_open() || self.is_complete(Kind::Listener, store)));
        (known && self.feed(kind).has_room()).then_some(Step::Remove(kind))
    }

    /// Whether Envoy has asked for the resources of `kind`, and for all that those need.
    fn is_complete(&self, kind: Kind, store: &Store) -> bool {
        let feed = self.feed(kind);
        let mut held = store.all(kind).filter(|resource| feed.holds(resource.name()));
        feed.is_open() && held.all(|one| one.needs().is_none_or(|needed| self.feed(needed).wants(one.name())))
    }

    fn resend_endpoints(&mut self, store: &Store) {
        if std::mem::take(&mut self.resumed) {
            self.feed_mut(Kind::Endpoints).owe_all(store);
        }
    }

    fn feed(&self, kind: Kind) -> &Feed {
        &self.feeds[kind as usize]
    }

    fn feed_mut(&mut self, kind: Kind) -> &mut Feed {
        &mut self.feeds[kind as usize]
    }
}
