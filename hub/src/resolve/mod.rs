//! Turns the model and admission into the [resolved form](fairlead_envoy::resolved).
//!
//! This is the one place that knows where each kind of backend leads. The renderer, the status of load balancers and
//! the traces all read its result, so they cannot disagree.

mod backend;
mod destination;
mod route;
mod subset;
mod tenant;

use fairlead_proto::{ExportRef, Family, NodePort, Protocol};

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
    /// The most nodes for one backend that the Envoys have room for.
    pub most_nodes: Option<u32>,
    /// The IP families in which the Envoys reach nodes.
    pub families: &'a [Family],
    /// The exports that the tenant may use.
    pub exports: &'a dyn Exports,
}

/// Looks up the exports of other tenants.
pub trait Exports {
    /// The NodePort of an exported port and the exporter's admitted nodes, or why this tenant cannot use them.
    fn find(&self, reference: &ExportRef, protocol: Protocol) -> Result<(&NodePort, &Nodes), Obstacle>;
}
