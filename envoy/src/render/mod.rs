//! The model as Envoy resources.
//!
//! Each listener of a load balancer becomes a listener, a cluster and its endpoints, and for TCP a filter, all of one
//! name. They are divided by what a change costs: an edit to a TCP listener's filter chain closes its connections, so
//! the chain only names the filter, and nodes change often, so only the endpoints mention them.

mod access_log;
mod cluster;
mod endpoints;
mod gate;
mod health;
mod ranges;
mod socket;
mod tcp;
mod udp;
mod wire;

use std::collections::BTreeMap;

use fairlead_proto::upstream::Algorithm;
use fairlead_proto::{Family, Listener, LoadBalancer, Origin, Port, Protocol};

pub(crate) use self::socket::{BUFFER_BYTES, wildcard_addresses};
use crate::resource::{Kind, Name};
use crate::{Nodes, Resource, stats};

/// A validated load balancer, and what the hub decided for it.
#[derive(Clone, Copy, Debug)]
pub struct Balancer<'a> {
    /// The Tenant's name.
    pub tenant: &'a str,
    /// The load balancer's name, unique within the tenant.
    pub name: &'a str,
    /// What the tenant asked for.
    pub spec: &'a LoadBalancer,
    /// The port that Envoy binds for each listener. A listener with no entry is not rendered.
    pub listener_ports: &'a BTreeMap<Port, u16>,
    /// The tenant's admitted nodes.
    pub nodes: &'a Nodes,
    /// The most nodes that one backend uses. Zero: all.
    pub subset_size: u32,
    /// The families that the Envoy pods have. Envoy binds these, and reaches nodes in these.
    pub families: &'a [Family],
    /// False where Envoy does not see the client's address, and the front Service enforces the ranges.
    pub enforce_source_ranges: bool,
    /// The limit that was given to [`render_tenant`].
    pub tenant_connection_limit: Option<u32>,
}

/// One listener of a load balancer, as every part of the renderer sees it.
struct Plan<'a> {
    balancer: &'a Balancer<'a>,
    listener: &'a Listener,
    origin: &'a Origin,
    listener_port: u16,
    name: Name,
    stat_prefix: String,
}

impl Plan<'_> {
    fn is_udp(&self) -> bool {
        self.listener.protocol() == Protocol::Udp
    }

    fn algorithm(&self) -> Algorithm {
        match &self.listener.upstream {
            _ if self.balancer.spec.affinity_seconds > 0 => Algorithm::SourceHash,
            Some(upstream) => upstream.algorithm(),
            None => Algorithm::RoundRobin,
        }
    }
}

/// The resources of one load balancer. Equal input gives equal versions, in any process.
pub fn render(balancer: &Balancer) -> Vec<Resource> {
    let mut resources = Vec::new();
    let bindable = wildcard_addresses(balancer.families).next().is_some();
    let Some(origin) = balancer.spec.origin.as_ref().filter(|_| bindable) else { return resources };
    for listener in &balancer.spec.listeners {
        let port = listener.key();
        let Some(&listener_port) = balancer.listener_ports.get(&port) else { continue };
        let name = Name::from(format!("{}/{}/{port}", balancer.tenant, balancer.name));
        let stat_prefix = stats::prefix(balancer.tenant, origin, port);
        let plan = Plan { balancer, listener, origin, listener_port, name, stat_prefix };

        resources.push(Resource::new(Kind::Cluster, &plan.name, &cluster::cluster(&plan), Some(Kind::Endpoints)));
        resources.push(Resource::new(Kind::Endpoints, &plan.name, &endpoints::assignment(&plan), None));
        if plan.is_udp() {
            resources.push(Resource::new(Kind::Listener, &plan.name, &udp::listener(&plan), None));
        } else {
            resources.push(Resource::new(Kind::Filter, &plan.name, &tcp::filter(&plan), None));
            resources.push(Resource::new(Kind::Listener, &plan.name, &tcp::listener(&plan), Some(Kind::Filter)));
        }
    }
    resources
}

/// The resources that a tenant's load balancers share. They exist with or without a limit, so that setting or lifting
/// one is safe in any order, and closes no connection.
pub fn render_tenant(tenant: &str, connection_limit: Option<u32>) -> Vec<Resource> {
    let name = Name::from(gate::name(tenant));
    vec![
        Resource::new(Kind::Cluster, &name, &gate::cluster(&name, connection_limit), None),
        Resource::new(Kind::Listener, &name, &gate::listener(&name), None),
    ]
}
