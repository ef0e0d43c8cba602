//! Resolves each kind of backend to endpoints and a transport, and says why one gets no traffic.

use fairlead_envoy::resolved;
use fairlead_envoy::resolved::{Target, Transport};
use fairlead_proto::backend::Target as Kind;
use fairlead_proto::{Backend, ExportRef, Listener, NodePort, Origin, Protocol};

use super::{Exported, Nodes, Resolver};

/// A backend in the resolved form, with what its status and its trace need to know besides.
#[derive(Clone, Debug, PartialEq)]
pub struct Resolved<'a> {
    /// What the renderer gets.
    pub backend: resolved::Backend,
    /// The NodePort, if it is on the tenant's own nodes.
    pub own: Option<&'a NodePort>,
    /// The export, if the backend is one.
    pub export: Option<&'a ExportRef>,
    /// Why traffic cannot reach the backend. `None` if it can, or the backend is meant to refuse its traffic.
    pub obstacle: Option<Obstacle>,
}

/// Why traffic cannot reach a backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// There is no such export or port, or it is not for this tenant. The importer is not told which.
    NotOffered,
    /// The exporter is suspended.
    ExporterSuspended,
    /// The exporter has yet to give the port a backend, or to announce its nodes.
    ExportPending,
    /// The NodePort or its health check port may not be dialled.
    PortNotAllowed,
    /// The traffic policy is `Local`, and no eligible node has a ready pod.
    NoReadyPods,
    /// The backend's placement names no node.
    NoPlacement,
    /// No node of the placement is admitted and has an address in a usable family.
    NoNodes,
    /// No connector of the backend's tenant has a tunnel. Envoy keeps the endpoints, so they serve once one has.
    TunnelDown,
}

impl Resolver<'_> {
    /// The backends of one listener of the load balancer `balancer`.
    pub fn listener<'b>(&self, balancer: &str, listener: &'b Listener) -> Vec<Resolved<'b>> {
        // With one backend, the port's own connections can all go with the export.
        let protocol = listener.backend_protocol();
        let isolate = protocol == Protocol::Tcp && listener.backends.len() > 1;
        listener.backends.iter().map(|backend| self.backend(balancer, backend, protocol, isolate)).collect()
    }

    /// The backends of a route's destination.
    pub fn destination<'b>(&self, destination: &'b fairlead_proto::Destination) -> Vec<Resolved<'b>> {
        destination
            .backends
            .iter()
            .map(|backend| self.backend(&destination.name, backend, Protocol::Tcp, true))
            .collect()
    }

    fn backend<'b>(&self, owner: &str, backend: &'b Backend, protocol: Protocol, isolate: bool) -> Resolved<'b> {
        let (mut own, mut export) = (None, None);
        let (transport, (target, obstacle)) = match &backend.target {
            None => (Transport::Direct, (Target::Refused, None)),
            Some(Kind::NodePort(node_port)) => {
                own = Some(node_port);
                (Transport::Direct, self.node_port(node_port, self.nodes, owner, self.health_port_is_silent))
            }
            Some(Kind::Tunnel(target)) => (Transport::Direct, self.pods(self.tenant, target, protocol)),
            Some(Kind::Export(reference @ ExportRef { exporter, namespace, name, port })) => {
                export = Some(reference);
                let id = format!("export/{exporter}/{namespace}/{name}/{port}");
                let target = match self.exports.find(reference, protocol) {
                    Ok(Exported::NodePort(node_port, nodes)) => {
                        self.node_port(node_port, nodes, if isolate { &id } else { owner }, false)
                    }
                    Ok(Exported::Tunnel(target, exporter)) => self.pods(exporter, target, protocol),
                    Err(obstacle) => (Target::Unavailable, Some(obstacle)),
                };
                let (kind, namespace, name) = ("Export".into(), namespace.clone(), format!("{name}.{exporter}"));
                let counted_as = (Origin { kind, namespace, name, uid: String::new() }, *port);
                (if isolate { Transport::Isolated { id, counted_as } } else { Transport::Revocable { id } }, target)
            }
        };
        let backend = resolved::Backend { weight: backend.weight, priority: backend.priority, transport, target };
        Resolved { backend, own, export, obstacle }
    }

    fn node_port(&self, target: &NodePort, nodes: &Nodes, owner: &str, is_silent: bool) -> (Target, Option<Obstacle>) {
        let mut endpoints = self.endpoints(target, nodes, owner);
        endpoints.liveness_port.take_if(|_| is_silent);
        let obstacle = endpoints.addresses.is_empty().then(|| match &target.placement {
            _ if !nodes.allows(target) => Obstacle::PortNotAllowed,
            Some(only) if only.nodes.is_empty() && endpoints.readiness_port.is_some() => Obstacle::NoReadyPods,
            Some(only) if only.nodes.is_empty() => Obstacle::NoPlacement,
            Some(_) | None => Obstacle::NoNodes,
        });
        (Target::Endpoints(endpoints), obstacle)
    }
}

impl Resolved<'_> {
    /// Whether Envoy has some address to dial for the backend, or a tunnel to send through.
    pub fn is_reachable(&self) -> bool {
        match &self.backend.target {
            Target::Endpoints(endpoints) => !endpoints.addresses.is_empty(),
            Target::Pods(_) => self.obstacle.is_none(),
            Target::Unavailable | Target::Refused => false,
        }
    }

    /// Whether the backend is in the tenant's own cluster.
    pub fn is_own(&self) -> bool {
        self.export.is_none() && self.backend.target != Target::Refused
    }

    /// What the renderer gets of some backends.
    pub fn for_renderer(all: &[Self]) -> Vec<resolved::Backend> {
        all.iter().map(|resolved| resolved.backend.clone()).collect()
    }
}
