//! Finds the objects whose backend has no ready pod.
//!
//! No Event is written, since a backend is empty for a while at every first deployment.

use fairlead_proto::backend::Target;
use fairlead_proto::put::Object;
use fairlead_proto::{Backend, DestinationName, Origin, Port, Protocol, Reason, Route};
use fairlead_runtime::Key;

use crate::backend::pods;
use crate::engine::{JobContext, KnownProblem};
use crate::notice::Notice;

/// Calls [`depend`] for each backend of a Route, or of a Service's load balancer, that has no failover.
pub(crate) fn review(cx: &JobContext, object: &Object) {
    let key = |origin: &Origin| Key::new(&*origin.namespace, &*origin.name);
    match object {
        Object::LoadBalancer(balancer) => {
            let Some(service) = balancer.origin.as_ref().filter(|origin| origin.kind == "Service").map(key) else {
                return;
            };
            for listener in balancer.listeners.iter().filter(|listener| is_only_own_pods(&listener.backends)) {
                depend(cx, "Service", &service, &service, listener.key());
            }
        }
        Object::Route(route @ Route { origin: Some(origin), .. }) => {
            let cases = route.rules.iter().flat_map(|rule| &rule.cases).flat_map(|case| &case.forward_to);
            let all = route.rules.iter().flat_map(|rule| &rule.forward_to).chain(cases).chain(&route.stream);
            // A destination that gets only copies of requests fails none.
            let used: std::collections::HashSet<_> = all.map(|weighted| &weighted.destination).collect();
            let own = route.destinations.iter().filter(|it| used.contains(&it.name) && is_only_own_pods(&it.backends));
            for (service, port) in own.filter_map(|destination| service_port(&destination.name)) {
                depend(cx, &origin.kind, &key(origin), &service, port);
            }
        }
        Object::Route(_) | Object::NodeSet(_) | Object::Secret(_) | Object::Export(_) => {}
    }
}

/// Whether all traffic goes to the Service's own pods, with nothing to fail over to.
pub(crate) fn is_only_own_pods(backends: &[Backend]) -> bool {
    let [Backend { target: Some(target), .. }] = backends else { return false };
    match target {
        Target::NodePort(_) => true,
        Target::Export(_) => false,
    }
}

fn service_port(destination: &str) -> Option<(Key, Port)> {
    let DestinationName { namespace, service, port, .. } = DestinationName::parse(destination)?;
    Some((Key::new(namespace, service), Port { number: port.parse().ok()?, protocol: Protocol::Tcp }))
}

/// Gives the `user` of this kind a problem for as long as no ready pod is behind this port of `service`.
pub fn depend(cx: &JobContext, kind: &str, user: &Key, service: &Key, port: Port) {
    if pods::emptiness(cx, service, port).is_some() {
        let message = format!("The Service {service} has no ready pod behind its port {port}.");
        cx.out.report(KnownProblem::of(kind, user, Notice::warning(Reason::NoReadyPods, message)));
    }
}
