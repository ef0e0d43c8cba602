//! Finds the objects whose backend has no ready pod.
//!
//! ```text
//! any job ── Needed ──▶ count ── Empty ──▶ that job's problem
//! ```
//!
//! Only `count` reads EndpointSlices, so a pod that comes or goes plans nothing else unless it is the first or the last.
//! No Event is written, since a backend is empty for a while at every first deployment.

use fairlead_api::tenant_cluster::carried_port;
use fairlead_proto::backend::Target;
use fairlead_proto::put::Object;
use fairlead_proto::{Backend, DestinationName, Origin, Port, Protocol, Reason, Route};
use fairlead_runtime::Key;

use crate::annotations::Settings;
use crate::cache::Slice;
use crate::engine::{Fact, Job, JobContext, KnownProblem};
use crate::notice::Notice;

const COUNT: Job = Job::new("ready-pods", count);

/// Something sends traffic to this port of this Service.
#[derive(PartialEq)]
struct Needed(Key, Port);

/// A needed port has no pod to take the traffic.
#[derive(PartialEq)]
struct Empty;

impl Fact for Needed {
    const JOB: Option<Job> = Some(COUNT);
}

impl Fact for Empty {}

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

/// Whether all traffic goes to the Service's own pods, with no export to fail over to.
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
    let key = service.sibling(format!("{}/{port}", service.name));
    cx.out.publish(&key, Needed(service.clone(), port));
    if cx.count::<Empty>(&key) > 0 {
        let message = format!("The Service {service} has no ready pod behind its port {port}.");
        cx.out.report(KnownProblem::of(kind, user, Notice::warning(Reason::NoReadyPods, message)));
    }
}

fn count(cx: &JobContext, key: &Key) {
    let Some(Needed(service_key, port)) = cx.facts(key).next() else { return };
    let Some(service) = cx.service(service_key) else { return };
    let Some(found) = service.ports().iter().find(|it| carried_port(it) == Some(*port)) else { return };
    if !Settings::of(&service.annotations).failover_to.is_empty() {
        return;
    }
    let name = found.name.as_deref().unwrap_or_default();
    let slices = cx.by_index::<Slice>(service_key);
    let of_port =
        slices.iter().filter(|(_, it)| it.ports.iter().any(|it| it.name.as_deref().unwrap_or_default() == name));
    // kube-proxy falls back on pods that still serve while they stop.
    if !of_port.flat_map(|(_, slice)| &slice.endpoints).any(|pod| pod.ready || (pod.serving && pod.terminating)) {
        cx.out.publish(key, Empty);
    }
}
