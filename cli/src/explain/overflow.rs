//! The steps at which Envoy refused connections or requests during a trace, because a limit was reached.

use fairlead_proto::{DestinationName, Origin, Overflow, Port, Protocol, Reason, TraceResponse};

use super::step::{Stage, Step};

/// The refusals that concern the traced object, of all those of its tenant.
pub fn steps(trace: &TraceResponse) -> Vec<Step> {
    trace.overflows.iter().filter(|overflow| concerns(trace, overflow)).map(step).collect()
}

pub fn step(Overflow { origin, port, refused }: &Overflow) -> Step {
    let (place, what) = match origin {
        None => (Step::at(Stage::Policy, ""), "the tenant is at its limit on connections".to_owned()),
        Some(Origin { kind, namespace, name, .. }) if kind == "Backend" => (
            Step::at(Stage::Backend, format!("{namespace}/{name}")),
            format!("its port {port} is at its limit on requests or connections"),
        ),
        Some(_) => (
            Step::at(Stage::ListenerPort, port),
            format!("the port {port}, or Envoy itself, is at a limit on connections"),
        ),
    };
    place.broken(Reason::LimitReached, format!("{what}, so Envoy refused or held back {refused} during the trace"))
}

fn concerns(trace: &TraceResponse, overflow: &Overflow) -> bool {
    let Some(origin) = &overflow.origin else {
        // A port through which Envoy connected meanwhile is outside the tenant's limit.
        let is_idle = |traced: &fairlead_proto::BackendPath| {
            traced.protocol() == Protocol::Tcp && traced.envoy.is_some_and(|it| it.connects == 0)
        };
        return trace.route.is_none() && trace.backends.iter().any(is_idle);
    };
    let Some(Port { number, .. }) = Port::parse(&overflow.port) else { return false };
    if origin.kind == "Backend" {
        let mut names = trace.backends.iter().filter_map(|path| DestinationName::parse(&path.source));
        return names
            .any(|it| it.namespace == origin.namespace && it.service == origin.name && it.port.parse() == Ok(number));
    }
    let is_same =
        |own: &Origin| (&own.kind, &own.namespace, &own.name) == (&origin.kind, &origin.namespace, &origin.name);
    let is_attached = |route: &fairlead_proto::Route| route.attachments.iter().any(|at| at.port == u32::from(number));
    trace.frontends.iter().flat_map(|it| &it.spec).flat_map(|spec| &spec.origin).any(is_same)
        && trace.route.as_ref().is_none_or(is_attached)
}
