//! A model of Envoy's delta xDS client, with the habits that a server must allow for.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use envoy_types::pb::envoy::service::discovery::v3::{DeltaDiscoveryRequest, DeltaDiscoveryResponse};
use envoy_types::pb::google::rpc::Status;

use crate::resource::Kind;

/// The types that the model knows. The others go the same ways as endpoints and filters.
pub const KINDS: [Kind; 4] = [Kind::Cluster, Kind::Endpoints, Kind::Filter, Kind::Listener];

/// A resource whose content holds this is refused.
pub const POISON: &str = "poison";

#[derive(Default)]
pub struct Client {
    /// The version of each resource.
    pub held: [BTreeMap<String, String>; 4],
    /// Clusters that wait for endpoints.
    pub warming: BTreeSet<String>,
    pub outbox: VecDeque<DeltaDiscoveryRequest>,
    /// Requests for clusters, held back while one is warming.
    withheld: Vec<DeltaDiscoveryRequest>,
    has_clusters: bool,
    /// The client's first clusters are warm, so it has asked for listeners.
    started: bool,
    opened: [bool; 4],
}

impl Client {
    /// Starts a new stream.
    pub fn connect(&mut self) {
        self.outbox.clear();
        self.withheld.clear();
        self.opened = [false; 4];
        for kind in [Kind::Cluster, Kind::Endpoints, Kind::Listener, Kind::Filter] {
            let names: Vec<_> =
                parent(kind).into_iter().flat_map(|of| self.held[of as usize].keys().cloned()).collect();
            if kind == Kind::Cluster || (kind == Kind::Listener && self.started) || !names.is_empty() {
                self.send(kind, DeltaDiscoveryRequest { resource_names_subscribe: names, ..Default::default() });
            }
        }
    }

    pub fn receive(&mut self, response: DeltaDiscoveryResponse) {
        let kind = Kind::from_type_url(&response.type_url).unwrap();
        let mut answer = DeltaDiscoveryRequest { response_nonce: response.nonce.clone(), ..Default::default() };
        let contents = response.resources.iter().flat_map(|resource| &resource.resource);
        if contents.into_iter().any(|any| String::from_utf8_lossy(&any.value).contains(POISON)) {
            answer.error_detail = Some(Status { message: "no".into(), ..Default::default() });
        } else {
            self.apply(kind, &response);
        }
        match kind {
            Kind::Cluster => self.has_clusters = true,
            // Any answer ends the wait, even a refused or empty one.
            Kind::Endpoints => {
                for name in response.resources.iter().map(|one| &one.name).chain(&response.removed_resources) {
                    self.warming.remove(name);
                }
            }
            _ => {}
        }
        if self.warming.is_empty() {
            self.outbox.extend(self.withheld.drain(..));
        }
        self.send(kind, answer);
        if !self.started && self.has_clusters && self.warming.is_empty() {
            self.started = true;
            self.send(Kind::Listener, DeltaDiscoveryRequest::default());
        }
    }

    fn apply(&mut self, kind: Kind, response: &DeltaDiscoveryResponse) {
        let mut interest = DeltaDiscoveryRequest::default();
        let child = KINDS.into_iter().find(|child| parent(*child) == Some(kind));
        for name in &response.removed_resources {
            if let (Some(_), Some(child)) = (self.held[kind as usize].remove(name), child) {
                self.held[child as usize].remove(name);
                interest.resource_names_unsubscribe.push(name.clone());
            }
            if kind == Kind::Cluster {
                self.warming.remove(name);
            }
        }
        for resource in &response.resources {
            if parent(kind).is_some_and(|of| !self.held[of as usize].contains_key(&resource.name)) {
                continue;
            }
            let before = self.held[kind as usize].insert(resource.name.clone(), resource.version.clone());
            if before.is_none() {
                interest.resource_names_subscribe.push(resource.name.clone());
            }
            if kind == Kind::Cluster && before.as_ref() != Some(&resource.version) {
                self.warming.insert(resource.name.clone());
            }
        }
        if let Some(child) = child.filter(|_| interest != DeltaDiscoveryRequest::default()) {
            self.send(child, interest);
        }
    }

    fn send(&mut self, kind: Kind, mut request: DeltaDiscoveryRequest) {
        request.type_url = kind.type_url().into();
        if !std::mem::replace(&mut self.opened[kind as usize], true) {
            request.initial_resource_versions = self.held[kind as usize].clone().into_iter().collect();
        }
        if kind == Kind::Cluster && self.started && !self.warming.is_empty() {
            self.withheld.push(request);
        } else {
            self.outbox.push_back(request);
        }
    }
}

fn parent(kind: Kind) -> Option<Kind> {
    match kind {
        Kind::Endpoints => Some(Kind::Cluster),
        Kind::Filter => Some(Kind::Listener),
        _ => None,
    }
}
