//! The EndpointSlices by which one mirror takes one way.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::{
    MIRROR_DOMAIN, MIRROR_TO_CONNECTORS, MirrorPlace, SLICE_MANAGER, SLICE_SERVICE, carried_port,
};
use fairlead_proto::{Family, names};
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::discovery::v1::{EndpointPort, EndpointSlice};

use super::way::Way;
use crate::backend::slices::{DesiredSlice, owned_by};
use crate::cache::{Endpoint, Service, Slice};
use crate::engine::{JobContext, Reader};

/// The stored slices of one mirror and one way. A slice without endpoints still keeps its numbers from other mirrors.
pub struct Slices<'a> {
    mirror: &'a Key,
    pub way: Way,
    stored: BTreeMap<&'a Key, &'a Entry<Slice>>,
}

impl<'a> Slices<'a> {
    pub fn read(cx: &Reader<'a>, mirror: &'a Key, way: Way) -> Self {
        let all = cx.by_index::<Slice>(mirror).into_iter();
        Self { mirror, way, stored: all.filter(|(_, slice)| slice.of_mirror && Way::of(slice) == way).collect() }
    }

    pub fn exist(&self) -> bool {
        !self.stored.is_empty()
    }

    /// Whether new connections can take this way.
    pub fn have_endpoints(&self) -> bool {
        self.stored.values().any(|slice| !slice.endpoints.is_empty())
    }

    /// The listeners that the slices lead to, in the load balancer of `place`.
    pub fn numbers_in(&self, service: &Entry<Service>, place: &MirrorPlace) -> BTreeSet<u16> {
        let keys = service.families().into_iter().map(|family| self.key(service, family, place));
        numbers(keys.filter_map(|key| self.stored.get(&key).copied()))
    }

    /// The listeners that the slices lead to, in any load balancer.
    pub fn numbers(&self) -> BTreeSet<u16> {
        numbers(self.stored.values().copied())
    }

    /// Makes the slices list the endpoints `to`, at the numbers of `place`.
    pub fn lead_to(&self, cx: &JobContext, service: &Entry<Service>, to: &[Endpoint], place: &MirrorPlace) {
        let ports = service.ports().iter().filter_map(|port| {
            Some(EndpointPort {
                name: Some(port.name.clone().unwrap_or_default()),
                port: Some(place.number(carried_port(port)?)?.into()),
                protocol: port.protocol.clone(),
                app_protocol: port.app_protocol.clone(),
            })
        });
        let (ports, mut unused): (Vec<_>, _) = (ports.collect(), self.stored.clone());
        for family in service.families() {
            let (address_type, name) = (family.as_str_name(), &*self.mirror.name);
            let endpoints = of_type(to, address_type);
            if endpoints.is_empty() && self.way == Way::Direct {
                continue;
            }
            let key = self.key(service, family, place);
            let labels = [(SLICE_SERVICE, name), (SLICE_MANAGER, MIRROR_DOMAIN)].into_iter();
            let labels = labels.chain((self.way == Way::Tunnel).then_some((MIRROR_TO_CONNECTORS, "true")));
            let metadata = owned_by(name, &service.revision.uid, labels);
            let slice = DesiredSlice { metadata, address_type, endpoints: &endpoints, ports: &ports };
            slice.write(&key, unused.remove(&key)).into_iter().for_each(|write| cx.out.write(write));
        }
        remove(cx, unused);
    }

    /// Makes the slices that exist list the endpoints `to`, at the numbers that they have.
    pub fn relist(&self, cx: &JobContext, to: &[Endpoint]) {
        for (key, stored) in &self.stored {
            let (address_type, ports) = (&*stored.address_type, &*stored.ports);
            let endpoints = &of_type(to, address_type);
            let slice = DesiredSlice { metadata: Default::default(), address_type, endpoints, ports };
            slice.write(key, Some(stored)).into_iter().for_each(|write| cx.out.write(write));
        }
    }

    pub fn remove(&self, cx: &JobContext) {
        remove(cx, self.stored.clone());
    }

    /// The key of a slice. It tells which load balancer the slice leads to, and which mirror of that name.
    fn key(&self, service: &Entry<Service>, family: Family, place: &MirrorPlace) -> Key {
        let (uid, prefix) = (&service.revision.uid, self.way.prefix());
        let identity = format!("{uid}/{family}/{}/{prefix}{}", place.import_proxy, place.part);
        self.mirror.sibling(names::hashed(&self.mirror.name, &identity))
    }
}

pub fn remove<'a>(cx: &JobContext, slices: impl IntoIterator<Item = (&'a Key, &'a Entry<Slice>)>) {
    slices.into_iter().for_each(|(key, slice)| cx.out.write(Write::delete::<EndpointSlice>(key, &slice.revision)));
}

/// The endpoints that belong in a slice of this `address_type`.
pub fn of_type(endpoints: &[Endpoint], address_type: &str) -> Vec<Endpoint> {
    let fits = |it: &&Endpoint| it.address.parse().is_ok_and(|ip| Family::of(ip).as_str_name() == address_type);
    endpoints.iter().filter(fits).cloned().collect()
}

fn numbers<'a>(slices: impl Iterator<Item = &'a Entry<Slice>>) -> BTreeSet<u16> {
    slices.flat_map(|slice| &slice.ports).filter_map(|port| port.port?.try_into().ok()).collect()
}
