//! The model as Envoy resources.
//!
//! Resources are divided by what a change costs. An edit to a filter chain closes its connections, so a chain only
//! names its proxy, its route table and its certificates. Nodes change often, so only endpoints mention them.

mod access_log;
mod cluster;
mod destination;
mod endpoints;
mod gate;
mod health;
mod matcher;
mod pool;
mod routes;
mod servers;
mod socket;
mod split;
mod tcp;
mod tls;
mod udp;
mod wire;

use std::collections::BTreeMap;
use std::net::IpAddr;

use fairlead_proto::{Listener, LoadBalancer, Origin, Port, Protocol, SourceRanges};

pub use self::destination::{destination_id, render_destination};
use self::pool::Pool;
pub use self::routes::Prepared;
pub use self::servers::render_servers;
pub(crate) use self::socket::{BUFFER_BYTES, wildcard_addresses};
pub use self::tls::render_secret;
use crate::resource::{Kind, Name};
use crate::{Resource, Tenancy, stats};

/// No cluster has this name, so a connection that is sent to it is closed.
const NO_CLUSTER: &str = "none";

/// A validated load balancer, and what the hub decided for it.
#[derive(Clone, Copy, Debug)]
pub struct Balancer<'a> {
    /// Its tenant.
    pub tenancy: Tenancy<'a>,
    /// The load balancer's name, unique within the tenant.
    pub name: &'a str,
    /// What the tenant asked for.
    pub spec: &'a LoadBalancer,
    /// The port that Envoy binds for each listener. A listener with no entry is not rendered.
    pub listener_ports: &'a BTreeMap<Port, u16>,
    /// The addresses that Envoy binds for each listener. With no entry, it binds all that it has.
    pub listener_addresses: &'a BTreeMap<Port, Vec<IpAddr>>,
    /// Who may connect, in place of the spec's ranges. None: everyone.
    pub source_ranges: Option<&'a SourceRanges>,
    /// False where Envoy does not see the client's address, and the front Service enforces the ranges.
    pub enforce_source_ranges: bool,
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

impl<'a> Plan<'a> {
    /// None if Envoy has nothing to bind.
    fn new(balancer: &'a Balancer<'a>, listener: &'a Listener) -> Option<Self> {
        let (tenant, port) = (balancer.tenancy.tenant, listener.key());
        wildcard_addresses(balancer.tenancy.families).next()?;
        let origin = balancer.spec.origin.as_ref()?;
        Some(Self {
            balancer,
            listener,
            origin,
            listener_port: *balancer.listener_ports.get(&port)?,
            name: format!("{tenant}/{}/{port}", balancer.name).into(),
            stat_prefix: stats::prefix(tenant, origin, port),
        })
    }

    fn is_udp(&self) -> bool {
        self.listener.protocol() == Protocol::Udp
    }
}

/// The resources of a load balancer's listeners that have no servers. Like every other `render` function, it gives
/// equal versions for equal input, in any process.
pub fn render(balancer: &Balancer) -> Vec<Resource> {
    let mut resources = Vec::new();
    let listeners = balancer.spec.listeners.iter().filter(|listener| listener.servers.is_empty());
    for plan in listeners.filter_map(|listener| Plan::new(balancer, listener)) {
        let (name, pool) = (&plan.name, Pool::of_listener(&plan));
        let needs = |kind| vec![(kind, name.clone())];
        resources.push(Resource::needing(
            Kind::Cluster,
            name,
            &cluster::of_listener(&plan, &pool),
            needs(Kind::Endpoints),
        ));
        resources.push(Resource::new(Kind::Endpoints, name, &endpoints::assignment(&pool)));
        if plan.is_udp() {
            resources.push(Resource::new(Kind::Listener, name, &udp::listener(&plan, &pool)));
        } else {
            resources.push(Resource::new(Kind::Filter, name, &tcp::filter(&plan, &pool)));
            resources.push(Resource::needing(Kind::Listener, name, &tcp::listener(&plan), needs(Kind::Filter)));
        }
    }
    resources
}

/// The resources that a tenant's load balancers share. They exist with or without a limit, so that setting or lifting
/// one is safe in any order, and closes no connection.
pub fn render_tenant(tenant: &str, connection_limit: Option<u32>) -> Vec<Resource> {
    let name = Name::from(gate::name(tenant));
    vec![
        Resource::new(Kind::Cluster, &name, &gate::cluster(&name, connection_limit)),
        Resource::new(Kind::Listener, &name, &gate::listener(&name)),
    ]
}
