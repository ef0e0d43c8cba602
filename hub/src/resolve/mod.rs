//! Turns the model and admission into the [resolved form](fairlead_envoy::resolved).
//!
//! This is the one place that knows where each kind of backend leads. The renderer, the status of load balancers and
//! the traces all read its result, so they cannot disagree.

mod backend;
mod destination;
mod pods;
mod route;
mod subset;
mod tenant;

use fairlead_proto::{ExportRef, Family, NodePort, PodSet, Protocol, Tunnel};

pub use self::backend::{Obstacle, Resolved};
pub use self::destination::{destination_id, united};
pub use self::route::route;
pub(crate) use self::tenant::{Import, TenantView};
pub use crate::admit::node_table::Nodes;

/// Resolves the backends that one tenant's cluster has sent.
#[derive(Clone, Copy)]
pub struct Resolver<'a> {
    /// The Tenant's name.
    pub tenant: &'a str,
    /// The cluster's admitted nodes.
    pub nodes: &'a Nodes,
    /// Whether the nodes' health port is closed to the hub, so that a check of it would fail healthy nodes.
    pub health_port_is_silent: bool,
    /// The most nodes that one backend uses by the Tenant's policy. Zero: all.
    pub subset_size: u32,
    /// The most nodes or pods for one backend that the Envoys have room for.
    pub most_nodes: Option<u32>,
    /// The IP families in which the Envoys reach nodes.
    pub families: &'a [Family],
    /// The exports that the tenant may use.
    pub exports: &'a dyn Exports,
    /// What lies behind the tunnels of the tenant and of its exporters.
    pub tunnels: &'a dyn Tunnels,
}

/// Looks up the exports of other tenants.
pub trait Exports {
    /// Where an exported port leads, or why this tenant cannot use it.
    fn find<'a>(&'a self, reference: &'a ExportRef, protocol: Protocol) -> Result<Exported<'a>, Obstacle>;
}

/// Where an exported port leads.
#[derive(Clone, Copy)]
pub enum Exported<'a> {
    /// A NodePort on the exporter's admitted nodes.
    NodePort(&'a NodePort, &'a Nodes),
    /// A Service behind the tunnel of the exporter, which is the Tenant with this name.
    Tunnel(&'a Tunnel, &'a str),
}

/// Looks up what lies behind tenants' tunnels.
pub trait Tunnels {
    /// The stored pods of one of a tenant's Services, and whether its agent keeps them current.
    fn pods(&self, tenant: &str, target: &Tunnel) -> Option<(&PodSet, bool)>;

    /// Whether a tenant's agent reports that none of its connectors has a tunnel.
    fn is_down(&self, tenant: &str) -> bool;
}
