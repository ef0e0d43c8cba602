//! The resolved form: the renderer's input, which the hub makes from the model and from admission.
//!
//! Each backend has become endpoints with a way to reach them, and each rule has an ordered list of filters. The form
//! is never stored or sent, so it can change freely. It borrows the parts of the model that need no resolving.

mod backend;
mod route;

use std::net::IpAddr;

use fairlead_proto::{Family, Origin, SecretKind, SourceRanges, TrustedProxies};
use ipnet::IpNet;

pub use self::backend::{Backend, Destination, Endpoints, Pods, Target, Transport};
pub use self::route::{Filter, Route, Rule, Sessions};

/// What all resources of one tenant have in common.
#[derive(Clone, Copy)]
pub struct Tenant<'a> {
    /// The Tenant's name.
    pub name: &'a str,
    /// The IP families that Envoy binds.
    pub families: &'a [Family],
    /// The limit that was given to [`render_tenant`](crate::render_tenant).
    pub connection_limit: Option<u32>,
    /// The hostnames that the tenant may serve, each a name or `*.` and a suffix. `None`: any.
    pub allowed_domains: Option<&'a [String]>,
    /// Whether the Envoys have room for the tenant's active health checks.
    pub health_checks: bool,
    /// What the tenant's Secret of some name holds, if it is served.
    pub secrets: &'a dyn Fn(&str) -> Option<SecretKind>,
}

/// What all listeners of one load balancer have in common, in one Proxy.
#[derive(Clone, Copy)]
pub struct LoadBalancer<'a> {
    /// The load balancer's tenant.
    pub tenant: Tenant<'a>,
    /// The load balancer's name, unique within the tenant.
    pub name: &'a str,
    /// The tenant's object that the load balancer was made from.
    pub origin: &'a Origin,
    /// Whether each client keeps to one endpoint.
    pub has_affinity: bool,
    /// Who may connect. `None`: everyone.
    pub source_ranges: Option<&'a SourceRanges>,
    /// The proxies in front whose word on a request's client is believed.
    pub trusted_proxies: Option<&'a TrustedProxies>,
    /// The addresses that clients dial, as far as they are known.
    pub public_addresses: &'a [IpAddr],
    /// The [`former_ranges`](crate::former_ranges), whose connections stay open.
    pub former_ranges: &'a [IpNet],
    /// Whether the ranges are single machines that come and go, and take their connections along.
    pub ranges_are_transient: bool,
    /// Whether only the relay may connect, for the tenant's imports. The Proxy then needs its
    /// [credentials](crate::render_credentials).
    pub through_relay: bool,
    /// Whether the tenant's TCP ports go through the gate, as [`Budget::uses_gate`](crate::Budget::uses_gate) says.
    pub uses_gate: bool,
}

/// One port of a load balancer.
pub struct Listener<'a> {
    /// The port's settings and servers. Its backends are resolved in [`backends`](Self::backends).
    pub spec: &'a fairlead_proto::Listener,
    /// The port that Envoy binds.
    pub listener_port: u16,
    /// The addresses that Envoy binds. `None`: all that it has.
    pub addresses: Option<&'a [IpAddr]>,
    /// How Envoy learns who connects.
    pub client_address: ClientAddress<'a>,
    /// Where the port's traffic goes, unless it has servers.
    pub backends: Vec<Backend>,
}

/// How Envoy learns the address of a connection's client.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClientAddress<'a> {
    /// The connection comes from the client.
    Direct,
    /// A balancer names the client in a PROXY header. Nobody else may connect.
    ProxyProtocol {
        /// The networks that the balancer connects from.
        balancers: &'a [IpNet],
    },
    /// The connection comes from a balancer or a node, which says nothing of the client.
    Hidden {
        /// Whether something in front enforces the load balancer's source ranges. Otherwise they admit nobody.
        ranges_at_front: bool,
    },
}

impl ClientAddress<'_> {
    /// Whether Envoy can check a client against source ranges.
    pub fn is_seen(self) -> bool {
        match self {
            Self::Direct | Self::ProxyProtocol { .. } => true,
            Self::Hidden { .. } => false,
        }
    }
}
