//! What the connector may dial, from its own watches. Nothing that the hub sends can add to it.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use fairlead_api::labels::SLICE_SERVICE;
use fairlead_api::tenant_cluster::PublishedServiceSpec;
use fairlead_proto::stream_attempt::Outcome;
use fairlead_proto::tunnel::PodId;
use fairlead_proto::{Family, Port, Protocol};
use fairlead_runtime::{Change, Event, Key, Store};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use parking_lot::Mutex;

use crate::messages::Open;

/// What the connector keeps of an EndpointSlice.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SliceRecord {
    service: Option<Arc<str>>,
    /// The number of each port, by its name and protocol.
    ports: Vec<(Box<str>, Port)>,
    /// The endpoints that serve, and whether each is ready. One that is not is stopping.
    endpoints: Vec<(IpAddr, bool)>,
}

impl From<EndpointSlice> for SliceRecord {
    fn from(slice: EndpointSlice) -> Self {
        let ports = slice.ports.into_iter().flatten().filter_map(|port| {
            let protocol = Protocol::from_str_name(port.protocol.as_deref().unwrap_or("TCP"))?;
            Some((port.name.unwrap_or_default().into(), Port { number: port.port?.try_into().ok()?, protocol }))
        });
        let endpoints = slice.endpoints.into_iter().filter_map(|endpoint| {
            let conditions = endpoint.conditions.unwrap_or_default();
            let is_ready = conditions.ready.unwrap_or(true);
            let is_stopping = conditions.serving == Some(true) && conditions.terminating == Some(true);
            let address = endpoint.addresses.first()?.parse::<IpAddr>().ok()?.to_canonical();
            (is_ready || is_stopping).then_some((address, is_ready))
        });
        Self {
            service: slice.metadata.labels.and_then(|mut labels| labels.remove(SLICE_SERVICE)).map(Into::into),
            ports: ports.collect(),
            endpoints: endpoints.collect(),
        }
    }
}

/// Where a stream may lead.
#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    Pods(Arc<Pods>),
    External(String, u16),
}

/// The pods behind one port of a Service, in order of their ids.
#[derive(Debug, Default, PartialEq)]
pub struct Pods {
    /// The pods that take new streams.
    pub chosen: Vec<(PodId, SocketAddr)>,
    /// The ids that ready pods have in the Service's other IP family.
    aliases: Vec<(PodId, SocketAddr)>,
}

impl Pods {
    /// The pods to try for a stream, in order. A named pod that is ready is the only one, unless the stream
    /// `falls_back`. The others always come in the same order for one name, so that a client keeps its pod.
    pub fn candidates(&self, named: Option<PodId>, falls_back: bool) -> impl Iterator<Item = SocketAddr> {
        let find = |pods: &[(PodId, SocketAddr)]| Some(pods[pods.binary_search_by_key(&named?, |it| it.0).ok()?].1);
        let own = find(&self.chosen).or_else(|| find(&self.aliases));
        let first = match named {
            Some(PodId(id)) => usize::try_from(id % self.chosen.len().max(1) as u64).unwrap_or_default(),
            None => rand::random_range(0..self.chosen.len().max(1)),
        };
        let count = if own.is_none() || falls_back { self.chosen.len() } else { 0 };
        let others = self.chosen.iter().cycle().skip(first).take(count).map(|(_, address)| *address);
        own.into_iter().chain(others.filter(move |address| Some(*address) != own))
    }

    pub fn contains(&self, address: SocketAddr) -> bool {
        self.chosen.iter().chain(&self.aliases).any(|(_, known)| *known == address)
    }
}

/// The published Services, and the endpoints of all Services.
#[derive(Default)]
pub struct Directory {
    published: Store<PublishedServiceSpec>,
    has_published_list: bool,
    slices: Store<SliceRecord>,
    /// Each Service with the key of its PublishedService.
    published_by_service: BTreeSet<(Key, Key)>,
    /// Each Service with the keys of its slices.
    slices_by_service: BTreeSet<(Key, Key)>,
    /// The pods of each port that a stream has asked for since its Service last changed.
    pods: Mutex<BTreeMap<Key, BTreeMap<Port, Arc<Pods>>>>,
    /// The API server's address as pods dial it.
    pub api_service: Option<IpAddr>,
}

impl Directory {
    /// Takes in an event about the PublishedServices of the agent's namespace.
    pub fn apply_published(&mut self, event: Event<PublishedServiceSpec>) {
        self.has_published_list |= matches!(event, Event::Listed(_));
        let service = |_: &Key, spec: &PublishedServiceSpec| Some(Key::new(&*spec.namespace, &*spec.service));
        apply(&mut self.published, &mut self.published_by_service, self.pods.get_mut(), service, event);
    }

    /// Takes in an event about EndpointSlices.
    pub fn apply_slice(&mut self, event: Event<SliceRecord>) {
        let service = |key: &Key, slice: &SliceRecord| Some(key.sibling(slice.service.clone()?));
        apply(&mut self.slices, &mut self.slices_by_service, self.pods.get_mut(), service, event);
    }

    /// Whether both kinds have been listed. Until then, absence means nothing.
    pub(super) fn is_listed(&self) -> bool {
        self.has_published_list && self.slices.is_listed("")
    }

    pub(super) fn published(&self) -> usize {
        self.published_by_service.len()
    }

    /// Whether `address` leads to the cluster's API server.
    pub(super) fn is_api_server(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        let leads_there = |slice: &SliceRecord| {
            slice.endpoints.iter().any(|(known, _)| *known == ip)
                && slice.ports.iter().any(|(_, port)| port.number == address.port())
        };
        self.api_service == Some(ip) || self.slices_of(&Key::new("default", "kubernetes")).any(leads_there)
    }

    /// Where the stream `open` may lead.
    pub(super) fn find(&self, open: &Open) -> Result<Destination, Outcome> {
        let (service, port) = (Key::new(&*open.namespace, &*open.service), open.service_port());
        let found = related(&self.published_by_service, &service).find_map(|key| {
            let spec = &self.published.get(key)?.value;
            let published =
                spec.port(port?).filter(|it| open.importer.is_empty() || it.is_exported_to(&open.importer))?;
            Some((spec, published, port?))
        });
        let (spec, published, port) = found.ok_or(Outcome::NotPublished)?;
        if let Some(name) = &spec.external_name {
            return Ok(Destination::External(name.clone(), published.target_port.unwrap_or(port.number)));
        }
        let mut known = self.pods.lock();
        let pods = known.entry(service.clone()).or_default().entry(port);
        let pods = pods.or_insert_with(|| self.list_pods(&service, spec, &published.name, port.protocol).into());
        if pods.chosen.is_empty() { Err(Outcome::NoPod) } else { Ok(Destination::Pods(pods.clone())) }
    }

    fn list_pods(&self, service: &Key, spec: &PublishedServiceSpec, port_name: &str, protocol: Protocol) -> Pods {
        let mut all = Vec::new();
        for slice in self.slices_of(service) {
            let port = slice.ports.iter().find(|(name, port)| **name == *port_name && port.protocol == protocol);
            let Some((_, port)) = port else { continue };
            all.extend(slice.endpoints.iter().map(|(ip, is_ready)| (SocketAddr::new(*ip, port.number), *is_ready)));
        }
        // As for kube-proxy, pods that are stopping get traffic only while no other is ready.
        let has_ready = all.iter().any(|(_, is_ready)| *is_ready);
        all.retain(|(_, is_ready)| *is_ready == has_ready);
        let mut all: Vec<_> = all.into_iter().map(|(at, _)| (PodId::new(&spec.uid, at.ip()), at)).collect();
        all.sort_unstable();
        all.dedup_by_key(|(id, _)| *id);
        let is_preferred = |(_, address): &(PodId, SocketAddr)| Family::of(address.ip()).as_str_name() == spec.family;
        match all.into_iter().partition::<Vec<_>, _>(is_preferred) {
            (chosen, others) if chosen.is_empty() => Pods { chosen: others, aliases: Vec::new() },
            (chosen, aliases) => Pods { chosen, aliases },
        }
    }

    fn slices_of<'a>(&'a self, service: &'a Key) -> impl Iterator<Item = &'a SliceRecord> {
        related(&self.slices_by_service, service).filter_map(|key| Some(&self.slices.get(key)?.value))
    }
}

/// The keys that `index` has for `service`.
fn related<'a>(index: &'a BTreeSet<(Key, Key)>, service: &'a Key) -> impl Iterator<Item = &'a Key> {
    let from_service = index.range((service.clone(), Key::default())..);
    from_service.take_while(move |(owner, _)| owner == service).map(|(_, key)| key)
}

/// Applies an event to a store and its index by Service, and forgets the pods of each Service that it concerns.
fn apply<T, P>(
    store: &mut Store<T>,
    index: &mut BTreeSet<(Key, Key)>,
    pods: &mut BTreeMap<Key, P>,
    service_of: impl Fn(&Key, &T) -> Option<Key>,
    event: Event<T>,
) {
    for Change { key, old } in store.apply(event) {
        if let Some(service) = old.and_then(|old| service_of(&key, &old)) {
            pods.remove(&service);
            index.remove(&(service, key.clone()));
        }
        if let Some(service) = store.get(&key).and_then(|new| service_of(&key, new)) {
            pods.remove(&service);
            index.insert((service, key));
        }
    }
}

#[cfg(test)]
mod tests;
