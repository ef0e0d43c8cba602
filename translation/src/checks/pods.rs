//! Finds the objects whose backend has no ready pod.
//!
//! No Event is written, since a backend is empty for a while at every first deployment.

use fairlead_proto::filters::FilterRef;
use fairlead_proto::put::Object;
use fairlead_proto::{Backend, DestinationName, Origin, Port, Protocol, Reason, Route, Rule};
use fairlead_runtime::Key;

use crate::backend;
use crate::engine::{JobContext, KnownProblem};
use crate::notice::Notice;

/// Calls [`depend`] for each backend of a Route, or of a Service's load balancer.
pub(crate) fn review(cx: &JobContext, object: &Object) {
    let key = |origin: &Origin| Key::new(&*origin.namespace, &*origin.name);
    match object {
        Object::LoadBalancer(balancer) => {
            let Some(service) = balancer.origin.as_ref().filter(|origin| origin.kind == "Service").map(key) else {
                return;
            };
            for listener in &balancer.listeners {
                depend(cx, "Service", &service, (&service, listener.key()), &listener.backends);
            }
        }
        Object::Route(route @ Route { origin: Some(origin), .. }) => {
            let cases = route.rules.iter().flat_map(|rule| &rule.cases).flat_map(|case| &case.forward_to);
            let all = route.rules.iter().flat_map(|rule| &rule.forward_to).chain(cases).chain(route.streams());
            // A destination that gets only copies of requests fails none.
            let filters = route.rules.iter().flat_map(Rule::all_filters).filter(|filter| filter.authenticates());
            let asked = filters.filter_map(FilterRef::destination);
            let used: std::collections::HashSet<_> = all.map(|weighted| &weighted.destination).chain(asked).collect();
            for destination in route.destinations.iter().filter(|it| used.contains(&it.name)) {
                if let Some((service, port)) = service_port(&destination.name) {
                    depend(cx, &origin.kind, &key(origin), (&service, port), &destination.backends);
                }
            }
        }
        Object::Route(_) | Object::NodeSet(_) | Object::Secret(_) | Object::Export(_) | Object::PodSet(_) => {}
    }
}

fn service_port(destination: &str) -> Option<(Key, Port)> {
    let DestinationName { namespace, service, port, .. } = DestinationName::parse(destination)?;
    Some((Key::new(namespace, service), Port { number: port.parse().ok()?, protocol: Protocol::Tcp }))
}

/// Gives the `user` of this kind a problem for as long as no ready pod is behind a port of a Service, and the port's
/// `backends` have nothing to fail over to.
pub fn depend(cx: &JobContext, kind: &str, user: &Key, (service, port): (&Key, Port), backends: &[Backend]) {
    if backend::has_no_pods(cx, service, port, backends) {
        let message = format!("The Service {service} has no ready pod behind its port {port}.");
        cx.out.report(KnownProblem::of(kind, user, Notice::warning(Reason::NoReadyPods, message)));
    }
}
