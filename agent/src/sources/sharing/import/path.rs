//! Plans one mirror's way to the hub: its place in a load balancer, and the EndpointSlices that lead there.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::tenant_cluster::{
    MIRROR_DOMAIN, MIRROR_PLACE, MirrorPlace, SLICE_MANAGER, SLICE_SERVICE, carried_port,
};
use fairlead_proto::{Family, names};
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::discovery::v1::{EndpointPort, EndpointSlice};
use serde_json::json;

use super::balancer::{Assignment, ListenerRequest};
use super::choice::Mirrored;
use super::service;
use crate::backend::mirror;
use crate::backend::mirror::imported;
use crate::backend::slices::{DesiredSlice, owned_by};
use crate::cache::{Endpoint, Service, Slice};
use crate::engine::{Job, JobContext, offer_key};

pub const JOB: Job = Job::new("mirror", run);

type Slices<'a> = BTreeMap<&'a Key, &'a Entry<Slice>>;

fn run(cx: &JobContext, key: &Key) {
    let Some(service) = cx.service(key) else { return };
    // A finalizer can keep a mirror long after its listeners have gone to others.
    let Some(export) = mirror::source(key, service).filter(|_| !service.deleting) else {
        // Untracked, so that a Service which is no mirror leaves no trace. Each change to it starts this job.
        return remove(cx, cx.untracked().by_index::<Slice>(key).filter(|(_, slice)| slice.of_mirror).collect());
    };
    let slices: Slices = cx.by_index::<Slice>(key).into_iter().filter(|(_, slice)| slice.of_mirror).collect();
    cx.out.publish(&offer_key(&export.exporter, &export.namespace, &export.name), Mirrored(key.clone()));
    if imported(cx, key, service).is_none() {
        return;
    }

    let import_proxy = service::import_proxy(service);
    let place = service.annotations.get(MIRROR_PLACE).and_then(|text| serde_json::from_str::<MirrorPlace>(text).ok());
    let place = place.filter(|place| place.import_proxy == import_proxy);
    let request = Arc::new(ListenerRequest {
        mirror: key.clone(),
        created: service.created,
        export,
        ports: service.ports().iter().filter_map(carried_port).collect(),
        families: service.families(),
        in_use: place.as_ref().map(|place| in_use(key, service, &slices, place)).unwrap_or_default(),
        place,
    });
    cx.out.publish(&request.balancer(import_proxy), request.clone());
    let Some(assignment) = cx.facts::<Assignment>(key).find(|assignment| assignment.request == request) else { return };

    // A number is used only once it is recorded, or a restart could give it to another mirror.
    if request.place.as_ref() != Some(&assignment.place) {
        let patch = json!({"metadata": {"annotations": {MIRROR_PLACE: json!(assignment.place).to_string()}}});
        cx.out.write(Write::merge::<core::Service>(key, Some(&service.revision), patch));
        // The address of the load balancer that it leaves may go to somebody else.
        if request.place.as_ref().is_none_or(|place| place.part != assignment.place.part) {
            remove(cx, slices);
        }
    } else if let Some(addresses) = &assignment.addresses {
        lead_to(cx, key, service, slices, addresses, &assignment.place);
    }
}

/// The key of a mirror's slice. It tells which load balancer the slice leads to, and which mirror of that name.
fn slice_key(key: &Key, service: &Entry<Service>, family: Family, place: &MirrorPlace) -> Key {
    let identity = format!("{}/{family}/{}/{}", service.revision.uid, place.import_proxy, place.part);
    key.sibling(names::hashed(&key.name, &identity))
}

/// The listeners that the mirror's slices lead to, in the load balancer of `place`.
fn in_use(key: &Key, service: &Entry<Service>, slices: &Slices, place: &MirrorPlace) -> BTreeSet<u16> {
    let own = service.families().into_iter().filter_map(|family| slices.get(&slice_key(key, service, family, place)));
    own.flat_map(|slice| &slice.ports).filter_map(|port| port.port?.try_into().ok()).collect()
}

fn lead_to(
    cx: &JobContext,
    key: &Key,
    service: &Entry<Service>,
    mut slices: Slices,
    to: &[IpAddr],
    place: &MirrorPlace,
) {
    let ports = service.ports().iter().filter_map(|port| {
        Some(EndpointPort {
            name: Some(port.name.clone().unwrap_or_default()),
            port: Some(place.number(carried_port(port)?)?.into()),
            protocol: port.protocol.clone(),
            app_protocol: port.app_protocol.clone(),
        })
    });
    let ports: Vec<_> = ports.collect();
    for family in service.families() {
        let endpoint = |address: &IpAddr| Endpoint {
            address: address.to_string().into(),
            node: None,
            ready: true,
            serving: true,
            terminating: false,
        };
        let endpoints: Vec<_> = to.iter().filter(|address| Family::of(**address) == family).map(endpoint).collect();
        if endpoints.is_empty() {
            continue;
        }
        let slice_key = slice_key(key, service, family, place);
        let metadata =
            owned_by(&key.name, &service.revision.uid, [(SLICE_SERVICE, &*key.name), (SLICE_MANAGER, MIRROR_DOMAIN)]);
        let slice = DesiredSlice { metadata, address_type: family.as_str_name(), endpoints: &endpoints, ports: &ports };
        slice.write(&slice_key, slices.remove(&slice_key)).into_iter().for_each(|write| cx.out.write(write));
    }
    remove(cx, slices);
}

fn remove(cx: &JobContext, slices: Slices) {
    slices.into_iter().for_each(|(key, slice)| cx.out.write(Write::delete::<EndpointSlice>(key, &slice.revision)));
}
