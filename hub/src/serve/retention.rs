//! The Proxies that hold a tenant's destinations and Secrets.
//!
//! These hosts serve one of the tenant's listeners with servers, or did so within their drain time. A connection that
//! outlives its listener still sends requests, each of which needs its destination.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fairlead_runtime::Key;
use jiff::SignedDuration;

use super::group::Group;
use crate::changes::Change;
use crate::serve::{ServeStage, Work};

/// Added to the drain time, for the time that an Envoy takes to hear that a listener is gone.
const DRAIN_MARGIN: SignedDuration = SignedDuration::from_secs(5);

/// The hosts of each namespace: the Proxies that hold its destinations and Secrets.
#[derive(Debug, Default)]
pub struct Retention {
    retained: HashMap<Arc<str>, BTreeMap<Key, Retained>>,
    departures: u64,
}

#[derive(Debug, Default)]
struct Retained {
    listeners: usize,
    /// The number of the latest departure of a listener.
    departure: u64,
}

impl Retention {
    /// The Proxies that hold the destinations and Secrets of one namespace.
    pub fn of(&self, namespace: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.retained.get(namespace).into_iter().flat_map(BTreeMap::keys)
    }
}

impl ServeStage<'_> {
    /// Notes that `proxy` serves one more of a namespace's listeners with servers.
    pub fn enter_host(&mut self, namespace: &Arc<str>, proxy: &Key) {
        let retained = self.serving.retention.retained.entry(namespace.clone()).or_default();
        let is_new = !retained.contains_key(proxy);
        retained.entry(proxy.clone()).or_default().listeners += 1;
        if is_new {
            self.serving.proxies.hosted.set(proxy, namespace, true);
            let routing = &self.serving.routing;
            self.serving.pending.extend(routing.destinations_in(namespace).cloned().map(Work::Destination));
            self.serving.pending.extend(routing.secrets_in(namespace).cloned().map(Work::Secret));
            self.hosts_changed(namespace, proxy);
        }
    }

    /// Notes that `proxy` serves one fewer of a namespace's listeners with servers.
    pub fn leave_host(&mut self, namespace: &Arc<str>, proxy: &Key) {
        let Retention { retained, departures } = &mut self.serving.retention;
        let Some(entry) = retained.get_mut(namespace).and_then(|retained| retained.get_mut(proxy)) else { return };
        *departures += 1;
        *entry = Retained { listeners: entry.listeners - 1, departure: *departures };
        if entry.listeners == 0 {
            let drain = SignedDuration::from_secs(self.crds.proxy_settings(proxy).drain().into());
            let work = Work::Drained(namespace.clone(), proxy.clone(), entry.departure);
            self.serving.deferred.push((work, drain + DRAIN_MARGIN));
        }
    }

    pub fn drained(&mut self, namespace: &Arc<str>, proxy: &Key, departure: u64) {
        let Some(retained) = self.serving.retention.retained.get_mut(namespace) else { return };
        if !retained.get(proxy).is_some_and(|entry| entry.listeners == 0 && entry.departure == departure) {
            return;
        }
        retained.remove(proxy);
        self.serving.proxies.hosted.set(proxy, namespace, false);
        if retained.is_empty() {
            self.serving.retention.retained.remove(namespace);
        }
        let routing = &self.serving.routing;
        let destinations = routing.destinations_in(namespace).cloned().map(Group::Destination);
        for group in destinations.chain(routing.secrets_in(namespace).cloned().map(Group::Secret)) {
            self.serving.proxies.set(proxy, &group, Vec::new());
        }
        self.hosts_changed(namespace, proxy);
    }

    fn hosts_changed(&mut self, namespace: &Arc<str>, proxy: &Key) {
        self.set_shared_resources(namespace, proxy);
        self.changes.push(Change::RouteProxies(namespace.clone()));
    }
}
