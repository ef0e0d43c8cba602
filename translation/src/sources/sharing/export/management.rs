//! The load balancer by which the management cluster reaches a Service that is exported to the peer `hub`.

use fairlead_proto::names::HUB_PEER;
use fairlead_proto::put::Object;
use fairlead_proto::{Addressing, Audience, ExportRef, ExportedPort, Family, Kind, LoadBalancer, names, validate};
use fairlead_runtime::Key;

use super::service::objection;
use super::status::ExportAnswer;
use crate::engine::{JobContext, Reader, origin};
use crate::sources::sharing::listener;

/// Plans the load balancer for the export `name`, and adds what the hub says of it to `answer`.
pub fn plan(cx: &JobContext, name: &Key, created: i64, ports: &[ExportedPort], answered: &mut ExportAnswer) {
    let Some(importers) = &answered.importers else { return hold(cx, name) };
    if !importers.iter().any(|peer| peer == HUB_PEER) {
        return;
    }
    // The origin stands for the name and not for a Service, so the address outlives the Services with that name.
    let origin = origin("Export", name, cx.cluster_uid());
    let id = (Kind::LoadBalancer, names::load_balancer(&origin));
    let export = ExportRef { namespace: origin.namespace.clone(), name: origin.name.clone(), ..Default::default() };
    let listeners = ports.iter().map(|p| listener(p.port, p.protocol(), ExportRef { port: p.port, ..export.clone() }));
    let balancer = LoadBalancer {
        origin: Some(origin),
        addressing: Some(Addressing { families: vec![Family::IPv4.into(), Family::IPv6.into()], ..Default::default() }),
        listeners: listeners.collect(),
        audience: Audience::Management.into(),
        ..Default::default()
    };
    let verdict = match validate::load_balancer(&balancer) {
        Err(cause) => Some(Some(cause.to_string())),
        Ok(()) => {
            cx.out.set_desired(id.clone(), Object::LoadBalancer(balancer), created, Vec::new());
            cx.answer(&id).map(|answer| objection(answer, &[]))
        }
    };
    if answered.objection == Some(None) {
        answered.objection = verdict.map(|cause| cause.map(|cause| format!("In the management cluster: {cause}")));
    }
}

/// Keeps whichever load balancer the hub has for an export.
pub fn hold(cx: &JobContext, export: &Key) {
    cx.out.keep_last((Kind::LoadBalancer, name(cx, export)));
}

/// What the hub calls an export's load balancer, and its Service.
pub fn name(cx: &Reader, export: &Key) -> String {
    names::load_balancer(&origin("Export", export, cx.cluster_uid()))
}
