//! The Routes whose status waits until the connected Envoys serve them.
//!
//! Every replica derives the same version for such a Route from stored state. It lists in the Proxy's status the
//! versions that all of its Envoys serve, and the leader accepts a Route once every replica with an Envoy lists it. So
//! a replica writes once for any number of Envoys and Routes, and an Envoy or a replica that is gone has no say.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fairlead_api::names;
use fairlead_proto::{Digest, Reason};
use fairlead_runtime::{Key, conditions};

use super::Routing;
use crate::cache::{CrdCache, RouteRecord};

/// How many of a tenant's Routes, and of a Proxy's, are followed at once. The rest take their places in turn.
const OF_A_TENANT: usize = 128;
const OF_A_PROXY: usize = 512;

/// The Routes that wait, by their namespace.
#[derive(Debug, Default)]
pub struct Awaited(BTreeMap<Arc<str>, BTreeSet<Key>>);

impl Awaited {
    /// Whether the leader has yet to say that the present version of a Route is served, or why it is not.
    pub fn is_undecided(record: &RouteRecord) -> bool {
        conditions::find(&record.status.conditions, names::ACCEPTED)
            .is_none_or(|it| it.observed_generation != record.provenance.generation || it.reason == Reason::Pending)
    }

    /// Notes whether a Route waits, and returns whether that changes anything.
    pub fn set(&mut self, route: &Key, waits: bool) -> bool {
        let routes = self.0.entry(route.namespace.clone()).or_default();
        let changed = if waits { routes.insert(route.clone()) } else { routes.remove(route) };
        if routes.is_empty() {
            self.0.remove(&route.namespace);
        }
        changed
    }

    /// The Routes of a namespace whose turn it is.
    pub fn of(&self, namespace: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.0.get(namespace).into_iter().flatten().take(OF_A_TENANT)
    }
}

impl Routing {
    /// The Routes that wait for the Envoys of `proxy`, with their versions. Each tenant has an equal part.
    pub fn awaited_from<'a>(&'a self, crds: &CrdCache, proxy: &Key) -> Vec<(&'a Key, String)> {
        let mut routes = Vec::new();
        for namespace in self.awaited.0.keys() {
            let here = self.awaited.of(namespace).filter(|route| self.proxies_of(route).contains(proxy));
            routes.extend(here.enumerate());
        }
        routes.sort_unstable();
        let versions = routes.into_iter().filter_map(|(_, route)| Some((route, self.version(crds, route)?)));
        versions.take(OF_A_PROXY).collect()
    }

    /// The Proxies that serve a listener to which a Route is attached.
    pub fn proxies_of(&self, route: &Key) -> BTreeSet<&Key> {
        self.attachments.targets(route).flat_map(|socket| self.placed.targets(socket)).collect()
    }

    /// Stands for a Route's generation together with the listeners that it is attached to, as they are now.
    pub fn version(&self, crds: &CrdCache, route: &Key) -> Option<String> {
        let provenance = &crds.routes.get(route)?.provenance;
        let sockets = self.attachments.targets(route);
        let listeners: Vec<_> =
            sockets.map(|socket| (self.listeners.get(socket), self.placed.targets(socket).count())).collect();
        let form = (self.is_costly(route), self.over_capacity.left_out(route));
        let state = (provenance.generation, provenance.digest, form, listeners);
        let mut version = Digest::of(format!("{route} {state:?}")).to_string();
        version.truncate(16);
        Some(version)
    }
}
