//! The resolved form as Envoy resources.
//!
//! Resources are divided by what a change costs. An edit to a filter chain closes its connections, so a chain only
//! names its proxy, its route table and its certificates. Addresses change often, so only endpoints have them.

mod access_log;
mod cluster;
mod destination;
mod endpoints;
mod filters;
mod gate;
mod health;
mod http1;
mod input;
mod internal;
mod isolated;
mod matcher;
mod policies;
mod public_address;
mod ranges;
mod relayed;
mod routes;
mod servers;
mod socket;
mod split;
mod tcp;
mod tls;
mod tunnel;
mod udp;
mod wire;

use std::net::IpAddr;

use envoy_types::pb::envoy::extensions::filters::network::tcp_proxy::v3::TcpProxy;
use fairlead_bootstrap::wildcard_addresses;
use fairlead_proto::{Listener, Protocol, TrustedProxies};

pub(crate) use self::cluster::{UDP_SESSIONS, circuit_breakers};
pub use self::destination::render_destination;
use self::input::ClusterInput;
pub use self::policies::BUILT_IN_BACKENDS;
pub use self::ranges::{admitted_ranges, former_ranges};
pub use self::relayed::render_credentials;
pub use self::routes::EncodedRoute;
pub use self::routes::sections::TableCache;
pub use self::servers::render_servers;
pub use self::tls::render_secret;
use crate::demand::{Demand, Limited, Traffic};
use crate::resolved::{ClientAddress, LoadBalancer};
use crate::resource::{Kind, Name};
use crate::{Resource, StatsName, resolved, stats};

/// No cluster has this name, so a connection that is sent to it is closed.
const NO_CLUSTER: &str = "none";

/// One listener of a load balancer, as every part of the renderer sees it.
struct ListenerContext<'a> {
    balancer: &'a LoadBalancer<'a>,
    listener: &'a Listener,
    addresses: Option<&'a [IpAddr]>,
    listener_port: u16,
    client_address: ClientAddress<'a>,
    name: Name,
    stat_prefix: String,
}

impl<'a> ListenerContext<'a> {
    /// The context of one listener of `balancer`. `None` if Envoy has nothing to bind.
    fn new(balancer: &'a LoadBalancer<'a>, listener: &resolved::Listener<'a>) -> Option<Self> {
        let (tenant, port) = (balancer.tenant.name, listener.spec.key());
        wildcard_addresses(balancer.tenant.families).next().map(|_| Self {
            balancer,
            listener: listener.spec,
            addresses: listener.addresses,
            listener_port: listener.listener_port,
            client_address: listener.client_address,
            name: format!("{tenant}/{}/{port}", balancer.name).into(),
            stat_prefix: stats::prefix(tenant, balancer.origin, port),
        })
    }

    fn is_udp(&self) -> bool {
        self.listener.protocol() == Protocol::Udp
    }

    /// The proxies in front of the HTTP servers, if Envoy can tell their connections from others.
    fn trusted_proxies(&self) -> Option<&'a TrustedProxies> {
        self.balancer.trusted_proxies.filter(|_| self.client_address.is_seen())
    }

    /// What the listener takes. A limit that the operator has set for the tenant replaces its share of connections.
    fn demand(&self, traffic: Traffic) -> Demand {
        let (own, tenant) = (self.listener.connection_limit, self.balancer.tenant.connection_limit);
        let stated = (own > 0).then_some(own).into_iter().chain(tenant).min().unwrap_or_default();
        let limited = || Limited { traffic, stated, counted: StatsName::named(&self.stat_prefix) };
        Demand {
            addresses: u32::try_from(socket::ips(self).len()).unwrap_or(u32::MAX),
            limited: (self.is_udp() || tenant.is_none()).then(limited),
            ..Demand::default()
        }
    }
}

/// The resources of a listener that has no servers. Like every other `render` function, it gives equal versions for
/// equal input, in any process.
pub fn render_listener(balancer: &LoadBalancer, listener: &resolved::Listener) -> Vec<Resource> {
    let mut resources = Vec::new();
    if let Some(context) = ListenerContext::new(balancer, listener) {
        let (name, input) = (&context.name, ClusterInput::of_listener(&context, &listener.backends));
        let (cluster, needs) =
            (cluster::of_listener(&context, &input), vec![(Kind::Endpoints, input.endpoints_name())]);
        resources.push(Resource::encoded(
            Kind::Cluster,
            &input.name,
            tunnel::failures::labelled(&input, &cluster),
            needs,
        ));
        resources.push(endpoints::resource(&input));
        resources.extend(isolated::resources(&input));
        resources.extend(tunnel::resources(&input));
        if context.is_udp() {
            let listener = Resource::new(Kind::Listener, name, &udp::listener(&context, &input));
            let demand = context.demand(if input.has_streams() { Traffic::UdpStreams } else { Traffic::Udp });
            resources.push(listener.demanding(Demand { cluster: Some(input.name.clone()), ..demand }));
        } else {
            let hops = u8::from(public_address::is_needed(&context)) + u8::from(input.has_hop());
            let traffic = if gate::suits(&context, &input) { Traffic::Gateable } else { Traffic::Tcp { hops } };
            let (filters, fetched) = if public_address::is_needed(&context) {
                resources.extend(public_address::resources(&context));
                (public_address::filters(&context), public_address::name(&context))
            } else {
                (vec![tcp::fetched::<TcpProxy>(name)], name.clone())
            };
            let (mut listener, mut needs) = (tcp::listener(&context, &input, filters), vec![(Kind::Filter, fetched)]);
            if balancer.through_relay {
                listener = relayed::for_listener(&context, listener);
                needs.extend(relayed::needs());
            }
            let listener = Resource::needing(Kind::Listener, name, &listener, needs);
            resources.push(Resource::new(Kind::Filter, name, &tcp::filter(&context, &input)));
            resources.push(listener.demanding(context.demand(traffic)));
        }
    }
    resources
}

/// The resources that a tenant's load balancers share. They exist with or without a limit, so that setting or lifting
/// one is safe in any order, and closes no connection.
pub fn render_tenant(tenant: &str, connection_limit: Option<u32>) -> Vec<Resource> {
    let name = Name::from(crate::stats::gate_name(tenant));
    vec![
        Resource::new(Kind::Cluster, &name, &gate::cluster(&name, connection_limit)),
        Resource::new(Kind::Listener, &name, &gate::listener(&name)),
        tunnel::of_tenant(tenant),
    ]
}
