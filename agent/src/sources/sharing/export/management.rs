//! The load balancer by which the management cluster reaches a Service that is exported to the peer `hub`.

use fairlead_proto::names::HUB_PEER;
use fairlead_proto::put::Object;
use fairlead_proto::{
    Addressing, Audience, ExportRef, ExportedPort, Family, Kind, LoadBalancer, Origin, names, validate,
};
use fairlead_runtime::Key;

use super::service::objection;
use super::status::Heard;
use crate::engine;
use crate::engine::Pass;
use crate::sources::sharing::listener;

/// Plans the load balancer for the export `name`, and adds what the hub says of it to `answer`.
pub fn plan(pass: &Pass, name: &Key, created: i64, ports: &[ExportedPort], heard: &mut Heard) {
    let Some(importers) = &heard.importers else { return hold(pass, name) };
    if !importers.iter().any(|peer| peer == HUB_PEER) {
        return;
    }
    let origin = origin(pass, name);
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
            pass.out.describe(id.clone(), Object::LoadBalancer(balancer), created, Vec::new());
            pass.answer(&id).map(|answer| objection(answer, &[]))
        }
    };
    if heard.objection == Some(None) {
        heard.objection = verdict.map(|cause| cause.map(|cause| format!("In the management cluster: {cause}")));
    }
}

/// Keeps whichever load balancer the hub has for an export.
pub fn hold(pass: &Pass, export: &Key) {
    pass.out.hold((Kind::LoadBalancer, name(pass, export)));
}

/// What the hub calls an export's load balancer, and its Service.
pub fn name(pass: &Pass, export: &Key) -> String {
    names::load_balancer(&origin(pass, export))
}

/// The origin stands for the exported name and not for a Service, so the address outlives the Services with that name.
fn origin(pass: &Pass, export: &Key) -> Origin {
    engine::origin("Export", export, pass.cluster_uid())
}
