//! The Proxies that hold a tenant's destinations and Secrets.
//!
//! Those are the ones that serve some listener of its with servers, and those that did within their drain time: a
//! connection that outlives its listener still sends requests, each of which needs its destination.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fairlead_runtime::Key;
use jiff::SignedDuration;

use super::group::Group;
use crate::changes::Change;
use crate::serve::{ServeStage, Work};

/// For the time that an Envoy takes to hear that a listener is gone.
const DRAIN_MARGIN: SignedDuration = SignedDuration::from_secs(5);

/// The hosts of each namespace.
#[derive(Debug, Default)]
pub struct Retention {
    stays: HashMap<Arc<str>, BTreeMap<Key, Stay>>,
    departures: u64,
}

#[derive(Debug, Default)]
struct Stay {
    listeners: usize,
    /// The number of the latest departure of a listener.
    departure: u64,
}

impl Retention {
    /// Those of one namespace.
    pub fn of(&self, namespace: &str) -> impl Iterator<Item = &Key> + use<'_> {
        self.stays.get(namespace).into_iter().flat_map(BTreeMap::keys)
    }
}

impl ServeStage<'_> {
    /// Notes that `proxy` serves one more of a namespace's listeners with servers.
    pub fn enter_host(&mut self, namespace: &Arc<str>, proxy: &Key) {
        let stays = self.serving.retention.stays.entry(namespace.clone()).or_default();
        let is_new = !stays.contains_key(proxy);
        stays.entry(proxy.clone()).or_default().listeners += 1;
        if is_new {
            self.serving.proxies.hosted.set(proxy, namespace, true);
            let routing = &self.serving.routing;
            self.serving.pending.extend(routing.destinations_in(namespace).cloned().map(Work::Destination));
            self.serving.pending.extend(routing.secrets_in(namespace).cloned().map(Work::Secret));
            self.hosts_changed(namespace, proxy);
        }
    }

    /// Notes that it serves one fewer.
    pub fn leave_host(&mut self, namespace: &Arc<str>, proxy: &Key) {
        let Retention { stays, departures } = &mut self.serving.retention;
        let Some(stay) = stays.get_mut(namespace).and_then(|stays| stays.get_mut(proxy)) else { return };
        *departures += 1;
        *stay = Stay { listeners: stay.listeners - 1, departure: *departures };
        if stay.listeners == 0 {
            let drain = SignedDuration::from_secs(self.crds.proxy_settings(proxy).drain().into());
            let work = Work::Drained(namespace.clone(), proxy.clone(), stay.departure);
            self.serving.deferred.push((work, drain + DRAIN_MARGIN));
        }
    }

    pub fn drained(&mut self, namespace: &Arc<str>, proxy: &Key, departure: u64) {
        let Some(stays) = self.serving.retention.stays.get_mut(namespace) else { return };
        if !stays.get(proxy).is_some_and(|stay| stay.listeners == 0 && stay.departure == departure) {
            return;
        }
        stays.remove(proxy);
        self.serving.proxies.hosted.set(proxy, namespace, false);
        if stays.is_empty() {
            self.serving.retention.stays.remove(namespace);
        }
        let routing = &self.serving.routing;
        let destinations = routing.destinations_in(namespace).cloned().map(Group::Destination);
        for group in destinations.chain(routing.secrets_in(namespace).cloned().map(Group::Secret)) {
            self.serving.proxies.set(proxy, &group, Vec::new());
        }
        self.hosts_changed(namespace, proxy);
    }

    fn hosts_changed(&mut self, namespace: &Arc<str>, proxy: &Key) {
        self.share(namespace, proxy);
        self.changes.push(Change::RouteProxies(namespace.clone()));
    }
}
