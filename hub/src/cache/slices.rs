//! The EndpointSlices of front and bridge Services.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::IpAddr;

use fairlead_api::labels;
use fairlead_proto::Family;
use fairlead_runtime::Key;
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::indexed::Indexes;
use crate::index::Index;

#[derive(Debug)]
pub struct SliceRecord {
    pub service: Key,
    /// Whether the hub wrote the slice, rather than Kubernetes.
    pub ours: bool,
    /// The family of the slice's addresses.
    pub family: Family,
    /// The [`content_hash`] of the slice's ports and endpoints.
    pub content: u64,
    /// Each address, and whether it is ready.
    pub addresses: Box<[(IpAddr, bool)]>,
    /// The endpoints, if Kubernetes wrote the slice. The hub's own slices repeat a bridge's for each front Service.
    pub endpoints: Box<[Endpoint]>,
}

/// Stands for a slice's ports, by name, and its endpoints.
pub fn content_hash(ports: &BTreeMap<String, u16>, endpoints: &[&Endpoint]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one((ports, endpoints))
}

/// An Envoy pod at one of its addresses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub address: IpAddr,
    /// The pod's node.
    pub node: Option<String>,
    /// The zone of the pod's node.
    pub zone: Option<String>,
    /// The pod's namespace and name, and its UID. Some clouds' controllers leave out an endpoint that has none.
    pub pod: Option<(Key, Option<String>)>,
    /// Whether the pod takes new connections.
    pub ready: bool,
    /// Whether the pod answers, though it may be terminating.
    pub serving: bool,
    /// Whether the pod is going away.
    pub terminating: bool,
}

impl From<EndpointSlice> for SliceRecord {
    fn from(slice: EndpointSlice) -> Self {
        let labels = &slice.metadata.labels;
        let ports =
            slice.ports.into_iter().flatten().filter_map(|port| Some((port.name?, port.port?.try_into().ok()?)));
        let endpoints = slice.endpoints.into_iter().filter_map(|endpoint| {
            let conditions = endpoint.conditions.unwrap_or_default();
            Some(Endpoint {
                address: endpoint.addresses.first()?.parse().ok()?,
                node: endpoint.node_name,
                zone: endpoint.zone,
                pod: endpoint.target_ref.and_then(|pod| Some((Key::new(pod.namespace?, pod.name?), pod.uid))),
                ready: conditions.ready.unwrap_or(true),
                serving: conditions.serving.unwrap_or(true),
                terminating: conditions.terminating.unwrap_or(false),
            })
        });
        let endpoints = Vec::from_iter(endpoints);
        let ours = labels::get(labels, labels::SLICE_MANAGER) == Some(labels::HUB_SLICE_MANAGER);
        Self {
            service: Key::of(&slice.metadata).sibling(labels::get(labels, labels::SLICE_SERVICE).unwrap_or_default()),
            ours,
            family: Family::from_str_name(&slice.address_type).unwrap_or_default(),
            content: content_hash(&ports.collect(), &Vec::from_iter(&endpoints)),
            addresses: endpoints.iter().map(|endpoint| (endpoint.address, endpoint.ready)).collect(),
            endpoints: if ours { Box::default() } else { endpoints.into() },
        }
    }
}

#[derive(Debug, Default)]
pub struct SliceIndex {
    /// The slices of each Service.
    pub by_service: Index<Key, Key>,
}

impl Indexes<SliceRecord> for SliceIndex {
    fn update(&mut self, key: &Key, slice: &SliceRecord, present: bool) {
        self.by_service.set(&slice.service, key, present);
    }
}
