//! The model as Envoy resources.
//!
//! Resources are divided by what a change costs. An edit to a filter chain closes its connections, so a chain only
//! names its proxy, its route table and its certificates. Nodes change often, so only endpoints mention them.

mod access_log;
mod cluster;
mod destination;
mod endpoints;
mod export;
mod gate;
mod health;
mod internal;
mod matcher;
mod pool;
mod ranges;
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

use fairlead_bootstrap::wildcard_addresses;
use fairlead_proto::{Listener, LoadBalancer, Origin, Port, Protocol, SourceRanges};
use ipnet::IpNet;

pub(crate) use self::cluster::{UDP_SESSIONS, circuit_breakers};
pub use self::destination::{destination_id, render_destination};
pub(crate) use self::gate::name as gate_name;
use self::pool::Pool;
pub use self::ranges::{admitted_ranges, former_ranges};
pub use self::routes::Prepared;
pub use self::servers::render_servers;
pub use self::tls::render_secret;
use crate::budget::{Carrier, Demand, Traffic};
use crate::resource::{Kind, Name};
use crate::{Counted, Resource, Tenancy, stats};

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
    /// The [`former_ranges`] of its spec, whose connections stay open.
    pub former_ranges: &'a [IpNet],
    /// Whether the ranges are the addresses of a cluster's nodes. Those come and go, and take their connections along.
    pub ranges_are_nodes: bool,
    /// Whether the tenant's TCP ports have one limit together, as [`Budget::pools`](crate::Budget::pools) says.
    pub pooled: bool,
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

    /// What its listener takes. A limit that the operator has set for the tenant replaces its share of connections.
    fn demand(&self, traffic: Traffic) -> Demand {
        let (own, tenant) = (self.listener.connection_limit, self.balancer.tenancy.connection_limit);
        let stated = (own > 0).then_some(own).into_iter().chain(tenant).min().unwrap_or_default();
        let carrier = || Carrier { traffic, stated, counted: Counted::named(&self.stat_prefix) };
        Demand {
            addresses: u32::try_from(socket::ips(self).len()).unwrap_or(u32::MAX),
            carrier: (self.is_udp() || tenant.is_none()).then(carrier),
            ..Demand::default()
        }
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
        resources.push(endpoints::resource(&pool));
        resources.extend(export::resources(&pool));
        if plan.is_udp() {
            let listener = Resource::new(Kind::Listener, name, &udp::listener(&plan, &pool));
            resources.push(listener.demanding(plan.demand(Traffic::Udp)));
        } else {
            let traffic = if gate::suits(&plan, &pool) { Traffic::Poolable } else { Traffic::Tcp };
            let listener = Resource::needing(Kind::Listener, name, &tcp::listener(&plan, &pool), needs(Kind::Filter));
            resources.push(Resource::new(Kind::Filter, name, &tcp::filter(&plan, &pool)));
            resources.push(listener.demanding(plan.demand(traffic)));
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
