//! Plans one mirror's way to the hub: its place in a load balancer, and the EndpointSlices that lead there.
//!
//! When the transport changes, the mirror has a place on both ways for a while. It gets slices for the new way once
//! that is ready. The old slices then lose their endpoints, and go after the drain time, and their listeners with them.
//! Each stage can be read from the slices, so a new leader carries on where the last one stopped.

use std::net::IpAddr;
use std::sync::Arc;

use fairlead_api::tenant_cluster::{MirrorPlace, carried_port};
use fairlead_proto::ExportRef;
use fairlead_runtime::{Entry, Key, Write};
use k8s_openapi::api::core::v1 as core;
use serde_json::json;

use super::balancer::{Assignment, ListenerRequest};
use super::choice::Mirrored;
use super::numbers::TunnelRequest;
use super::slices::Slices;
use super::way::Way;
use super::{connectors, service, slices};
use crate::backend::mirror;
use crate::backend::mirror::imported;
use crate::cache::{Endpoint, Service, Slice};
use crate::engine::{Job, JobContext, offer_key};
use crate::transport;

pub const JOB: Job = Job::new("mirror", run);

struct Mirror<'a> {
    cx: &'a JobContext<'a>,
    key: &'a Key,
    service: &'a Entry<Service>,
    export: ExportRef,
}

fn run(cx: &JobContext, key: &Key) {
    let Some(service) = cx.service(key) else { return };
    // A finalizer can keep a mirror long after its listeners have gone to others.
    let Some(export) = mirror::source(key, service).filter(|_| !service.deleting) else {
        // Untracked, so that a Service which is no mirror leaves no trace. Each change to it starts this job.
        return slices::remove(cx, cx.untracked().by_index::<Slice>(key).filter(|(_, slice)| slice.of_mirror));
    };
    let [direct, tunnel] = [Way::Direct, Way::Tunnel].map(|way| Slices::read(cx, key, way));
    cx.out.publish(&offer_key(&export.exporter, &export.namespace, &export.name), Mirrored(key.clone()));
    if imported(cx, key, service).is_none() {
        return;
    }

    let transport = transport::in_force(cx);
    let by_tunnel = match transport {
        Some(transport) => transport.routes.is_by_tunnel(),
        // Until the transport is known, a mirror keeps the way that it has.
        None if direct.exist() || tunnel.exist() => tunnel.exist() && !direct.have_endpoints(),
        None => return,
    };
    let (wanted, old) = if by_tunnel { (tunnel, direct) } else { (direct, tunnel) };
    let mirror = Mirror { cx, key, service, export };
    // A hub without the tunnel could not read that way's load balancer.
    let can_be_kept = old.way == Way::Direct || transport.is_none_or(|transport| transport.hub_has_tunnel);
    if old.exist() && can_be_kept {
        mirror.change_way(&old, &wanted);
    } else {
        mirror.leave(&old);
        mirror.lead(&wanted, mirror.ask(&wanted, &old));
    }
}

impl Mirror<'_> {
    fn change_way(&self, old: &Slices, new: &Slices) {
        let cx = self.cx;
        let (leaving, coming) = (self.ask(old, new), self.ask(new, old));
        if new.exist() && (new.have_endpoints() || !old.have_endpoints()) {
            self.lead(new, coming);
            match cx.has_lasted_in(old.way as i64, "drain", cx.options().companion_drain) {
                true => old.remove(cx),
                false => old.relist(cx, &[]),
            }
            return;
        }
        self.lead(old, leaving);
        let Some(assignment) = coming else { return };
        let (endpoints, families) = (self.endpoints(assignment).unwrap_or_default(), self.service.families());
        let is_reachable = families.iter().any(|family| !slices::of_type(&endpoints, family.as_str_name()).is_empty());
        // A way that serves nobody is not worth waiting on.
        let is_usable = is_reachable && (assignment.is_ready || !old.have_endpoints());
        if is_usable && cx.has_lasted_in(new.way as i64, "a prepared way", transport::SETTLE) {
            self.lead(new, coming);
        }
    }

    /// Asks for listeners on the way of `slices`. Returns the answer once it is recorded on the mirror, since a restart
    /// could give a number that is not recorded to another mirror.
    fn ask(&self, slices: &Slices, other: &Slices) -> Option<&Assignment> {
        let (&Self { cx, key, service, .. }, way) = (self, slices.way);
        let import_proxy = service::import_proxy(service);
        let recorded = service.annotations.get(way.annotation());
        let place = recorded.and_then(|text| serde_json::from_str::<MirrorPlace>(text).ok());
        let place = place.filter(|place| place.import_proxy == import_proxy);
        let request = Arc::new(ListenerRequest {
            mirror: key.clone(),
            way,
            import_proxy: import_proxy.into(),
            created: service.created,
            export: self.export.clone(),
            ports: service.ports().iter().filter_map(carried_port).collect(),
            families: service.families(),
            in_use: place.as_ref().map(|place| slices.numbers_in(service, place)).unwrap_or_default(),
            on_other_way: other.numbers(),
            place,
        });
        match way {
            Way::Direct => cx.out.publish(&request.balancer(), request.clone()),
            Way::Tunnel => cx.out.publish(&Key::default(), TunnelRequest(request.clone())),
        }
        let assignment = cx.facts::<Assignment>(key).find(|assignment| assignment.request == request)?;
        if request.place.as_ref() == Some(&assignment.place) {
            return Some(assignment);
        }
        self.record(way, Some(&assignment.place));
        // The address of the load balancer that it leaves may go to somebody else.
        if request.place.as_ref().is_none_or(|place| place.part != assignment.place.part) {
            slices.remove(cx);
        }
        None
    }

    /// Makes `slices` lead to the listeners of `assignment`.
    fn lead(&self, slices: &Slices, assignment: Option<&Assignment>) {
        // Slices to the connectors follow those pods whatever the hub says, and also while it is away.
        let follows = slices.way == Way::Tunnel && slices.exist();
        let ready = || follows.then(|| connectors::ready(self.cx).to_vec());
        match assignment.and_then(|it| Some((self.endpoints(it).or_else(ready)?, &it.place))) {
            Some((endpoints, place)) => slices.lead_to(self.cx, self.service, &endpoints, place),
            None => ready().into_iter().for_each(|endpoints| slices.relist(self.cx, &endpoints)),
        }
    }

    /// Where a mirror sends in order to reach its listeners. `None` while they cannot be reached yet.
    fn endpoints(&self, assignment: &Assignment) -> Option<Vec<Endpoint>> {
        let addresses = assignment.addresses.as_ref()?;
        let endpoint = |address: &IpAddr| Endpoint {
            address: address.to_string().into(),
            node: None,
            ready: true,
            serving: true,
            terminating: false,
        };
        match assignment.request.way {
            Way::Direct => Some(addresses.iter().map(endpoint).collect()),
            Way::Tunnel => (!addresses.is_empty()).then(|| connectors::ready(self.cx).to_vec()),
        }
    }

    /// Removes what is left of a way that the mirror does not take.
    fn leave(&self, slices: &Slices) {
        slices.remove(self.cx);
        if self.service.annotations.contains_key(slices.way.annotation()) {
            self.record(slices.way, None);
        }
    }

    fn record(&self, way: Way, place: Option<&MirrorPlace>) {
        let patch = json!({"metadata": {"annotations": {way.annotation(): place.map(|it| json!(it).to_string())}}});
        self.cx.out.write(Write::merge::<core::Service>(self.key, Some(&self.service.revision), patch));
    }
}
