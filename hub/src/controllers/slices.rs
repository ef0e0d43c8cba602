//! Keeps the EndpointSlices of one front Service.
//!
//! They follow the front Service as it is stored, so they track a shared Proxy's pods also while the tenant is paused.
//! When a Service gains or loses its selector, the slices of the old path stay until the new path has a ready endpoint.

use std::collections::BTreeMap;

use fairlead_api::labels;
use fairlead_proto::Family;
use fairlead_runtime::{Action, Key, Write};
use k8s_openapi::api::core::v1::{Endpoints, ObjectReference};
use k8s_openapi::api::discovery::v1 as discovery;
use k8s_openapi::api::discovery::v1::EndpointSlice;

use super::{Controller, Task, Wakeups, labelled};
use crate::cache::services::{Front, port_name};
use crate::cache::slices::{Endpoint, content_hash};
use crate::changes::Change;
use crate::controllers::Reconciler;

/// Keeps the EndpointSlices of front Services.
#[derive(Default)]
pub struct SlicesController;

impl Controller for SlicesController {
    fn wake(&mut self, change: &Change, wakeups: &mut Wakeups) {
        let (cluster, services) = (wakeups.cluster, &wakeups.cluster.services);
        match change {
            Change::Service(service) if service.versions().any(|service| service.front.is_some()) => {
                wakeups.now(Task::Slices, [service.key.clone()]);
            }
            Change::Slice(slice) => {
                let is_bridge = |key: &Key| services.get(key).is_some_and(|service| service.applied.proxy.is_some());
                wakeups.now(Task::Slices, slice.versions().map(|it| it.service.clone()).filter(|key| !is_bridge(key)));
            }
            Change::Bridge(proxy) => {
                let has_slices = |key: &&Key| cluster.front(key).is_some_and(|front| !front.needs_forwarder());
                wakeups.now(Task::Slices, services.index.fronts_by_proxy.get(proxy).filter(has_slices).cloned());
            }
            Change::Resync(namespace) => {
                wakeups.now(Task::Slices, cluster.fronts_in(namespace));
                wakeups.now(Task::Slices, cluster.slices.within(namespace).map(|(_, slice)| slice.service.clone()));
            }
            _ => {}
        }
    }
}

impl Reconciler<'_, SlicesController> {
    pub(super) fn slices(&mut self, key: &Key) {
        if self.crds.owner_of(&key.namespace).is_none()
            || self.admissions.policies.get(&key.namespace).is_none_or(|p| p.closing)
        {
            return;
        }
        let front = self.cluster.front(key);
        let serves = |ours: bool, family: Family| {
            let mut slices = self.cluster.slices(key).filter(|(_, slice)| slice.ours == ours && slice.family == family);
            slices.any(|(_, slice)| slice.addresses.iter().any(|(_, ready)| *ready))
        };
        let stale = self.stale_slices(key);
        for (name, slice) in self.cluster.slices(key) {
            let obsolete = match front {
                None => slice.ours,
                Some(front) if front.needs_forwarder() => true,
                Some(front) if !front.families.contains(&slice.family) => slice.ours || front.selector.is_empty(),
                Some(front) => {
                    slice.ours != front.selector.is_empty() && stale.is_empty() && serves(!slice.ours, slice.family)
                }
            };
            if obsolete {
                self.out.writes.push(Write::delete::<EndpointSlice>(name, &slice.revision));
            }
            if obsolete && !slice.ours {
                // Kubernetes would copy it into another slice.
                self.out.writes.push(Write::new::<Endpoints>(key, Action::Delete(None)));
            }
        }

        let Some(front) = front else { return };
        if stale.iter().any(|family| self.failure::<EndpointSlice>(&slice_key(key, *family)).is_some())
            || stale.is_empty()
        {
            self.out.changes.push(Change::SlicesSettled(key.clone()));
        }
        for family in stale {
            let (name, endpoints) = (slice_key(key, family), self.endpoints(front, family).unwrap_or_default());
            let slice = manifest(key, front, family, endpoints);
            self.out.writes.push(match self.cluster.slices.get(&name) {
                Some(old) => Write::update::<EndpointSlice>(&name, &old.revision, slice),
                None => Write::create::<EndpointSlice>(&name, slice),
            });
        }
    }
}

impl<C> Reconciler<'_, C> {
    /// The families in which a front Service's own slice is missing or out of date.
    pub(super) fn stale_slices(&self, key: &Key) -> Vec<Family> {
        let has_own = |front: &&Front| front.selector.is_empty() && !front.needs_forwarder();
        let Some(front) = self.cluster.front(key).filter(has_own) else { return Vec::new() };
        let ports = named_ports(front);
        let is_stale = |family: &Family| {
            let content = self.cluster.slices.get(&slice_key(key, *family)).map(|slice| slice.content);
            self.endpoints(front, *family).is_some_and(|wanted| content != Some(content_hash(&ports, &wanted)))
        };
        front.families.iter().copied().filter(is_stale).collect()
    }

    /// Whether all of a front Service's slices lead to the Proxy and ports that it names.
    pub(super) fn has_one_path(&self, key: &Key) -> bool {
        let Some(front) = self.cluster.front(key) else { return true };
        let pods: Vec<_> = self.cluster.pods(&front.proxy).flat_map(|(_, pod)| &pod.addresses).collect();
        self.cluster.slices(key).flat_map(|(_, slice)| &slice.addresses).all(|(address, _)| pods.contains(&address))
    }

    /// What a selectorless front Service should list, if the bridge is known.
    fn endpoints(&self, front: &Front, family: Family) -> Option<Vec<&Endpoint>> {
        let all = self.serving.bridges.get(&front.proxy)?;
        Some(all.iter().filter(|endpoint| Family::of(endpoint.address) == family).collect())
    }
}

/// The key of a front Service's own slice of one family.
pub(super) fn slice_key(front: &Key, family: Family) -> Key {
    front.sibling(format!("{}-{}", front.name, family.as_str_name().to_ascii_lowercase()))
}

fn named_ports(front: &Front) -> BTreeMap<String, u16> {
    front.ports.iter().map(|(port, listener)| (port_name(*port), *listener)).collect()
}

/// The slice of one family for the front Service `key`.
fn manifest(key: &Key, front: &Front, family: Family, endpoints: Vec<&Endpoint>) -> EndpointSlice {
    let mut labels = BTreeMap::from_iter(front.labels.clone());
    labels.insert(labels::SLICE_SERVICE.into(), key.name.to_string());
    labels.insert(labels::SLICE_MANAGER.into(), labels::HUB_SLICE_MANAGER.into());
    let ports = front.ports.iter().map(|(port, listener)| discovery::EndpointPort {
        name: Some(port_name(*port)),
        protocol: Some(port.protocol.as_str_name().into()),
        port: Some((*listener).into()),
        app_protocol: None,
    });
    let endpoints = endpoints.into_iter().map(|endpoint| {
        let [ready, serving, terminating] = [endpoint.ready, endpoint.serving, endpoint.terminating].map(Some);
        discovery::Endpoint {
            addresses: vec![endpoint.address.to_string()],
            node_name: endpoint.node.clone(),
            zone: endpoint.zone.clone(),
            target_ref: endpoint.pod.as_ref().map(|(pod, uid)| ObjectReference {
                kind: Some("Pod".into()),
                namespace: Some(pod.namespace.to_string()),
                name: Some(pod.name.to_string()),
                uid: uid.clone(),
                ..Default::default()
            }),
            conditions: Some(discovery::EndpointConditions { ready, serving, terminating }),
            ..Default::default()
        }
    });
    let (address_type, ports) = (family.as_str_name().into(), Some(ports.collect()));
    EndpointSlice { metadata: labelled(labels), address_type, ports, endpoints: endpoints.collect() }
}
