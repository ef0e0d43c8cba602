//! Typed views of the generated model. They assume a validated object, and leave out what is malformed.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::put::Object;
use crate::upstream::ProxyProtocol;
use crate::{
    Audience, Family, Kind, Listener, LoadBalancer, Node, Origin, Protocol, SourceRanges, TextMatch, TrustedProxies,
    names, text_match,
};

/// What identifies a listener within its load balancer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Port {
    /// The number that clients dial.
    pub number: u16,
    /// TCP or UDP.
    pub protocol: Protocol,
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol.as_str_name())
    }
}

impl Port {
    /// Reads the form that `Display` writes, such as `80/TCP`.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, protocol) = text.split_once('/')?;
        Some(Self { number: number.parse().ok()?, protocol: Protocol::from_str_name(protocol)? })
    }
}

impl Kind {
    /// The kind's name as Kubernetes writes kinds, such as `LoadBalancer`.
    pub fn label(self) -> &'static str {
        match self {
            Self::Unspecified => "Unspecified",
            Self::LoadBalancer => "LoadBalancer",
            Self::NodeSet => "NodeSet",
            Self::Route => "Route",
            Self::Secret => "Secret",
            Self::Export => "Export",
            Self::PodSet => "PodSet",
        }
    }
}

impl Object {
    /// The object's kind.
    pub fn kind(&self) -> Kind {
        match self {
            Self::LoadBalancer(_) => Kind::LoadBalancer,
            Self::NodeSet(_) => Kind::NodeSet,
            Self::Route(_) => Kind::Route,
            Self::Secret(_) => Kind::Secret,
            Self::Export(_) => Kind::Export,
            Self::PodSet(_) => Kind::PodSet,
        }
    }

    /// The name that the object gets from its origin. A NodeSet has none.
    pub fn name(&self) -> Option<String> {
        match self {
            Self::LoadBalancer(balancer) => balancer.origin.as_ref().map(names::load_balancer),
            Self::NodeSet(_) => None,
            Self::Route(route) => route.origin.as_ref().map(names::route),
            Self::Secret(secret) => secret.origin.as_ref().map(names::secret),
            Self::Export(export) => export.origin.as_ref().map(names::export),
            Self::PodSet(set) => set.origin.as_ref().map(|origin| names::pod_set(&origin.namespace, &origin.name)),
        }
    }
}

impl LoadBalancer {
    /// The AddressPool that a public load balancer has chosen, if it has.
    pub fn pool(&self) -> Option<&str> {
        let pool = &self.addressing.as_ref()?.pool;
        (!pool.is_empty() && self.audience() == Audience::Public).then_some(pool)
    }

    /// Whether some port tells its backends of the client in a PROXY header.
    pub fn sends_proxy_headers(&self) -> bool {
        self.listeners.iter().any(Listener::sends_proxy_headers)
    }
}

impl Listener {
    /// Whether the port tells its backends of the client in a PROXY header.
    pub fn sends_proxy_headers(&self) -> bool {
        self.upstream.as_ref().is_some_and(|upstream| upstream.proxy_protocol() != ProxyProtocol::Off)
    }

    /// The protocol of the listener's backends, which is not its own if it carries datagrams.
    pub fn backend_protocol(&self) -> Protocol {
        if self.carries_datagrams { Protocol::Udp } else { self.protocol() }
    }

    /// The listener's port and protocol.
    pub fn key(&self) -> Port {
        Port { number: u16::try_from(self.port).unwrap_or_default(), protocol: self.protocol() }
    }
}

impl Family {
    /// The family of `address`.
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::IPv4 } else { Self::IPv6 }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str_name())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl SourceRanges {
    /// The networks that may connect.
    pub fn networks(&self) -> impl Iterator<Item = IpNet> {
        networks(&self.cidrs)
    }
}

impl TrustedProxies {
    /// The networks that the proxies connect from.
    pub fn networks(&self) -> impl Iterator<Item = IpNet> {
        networks(&self.cidrs)
    }
}

fn networks(cidrs: &[String]) -> impl Iterator<Item = IpNet> {
    cidrs.iter().filter_map(|cidr| cidr.parse::<IpNet>().ok()).map(|network| network.trunc())
}

impl Node {
    /// The node's IP addresses.
    pub fn ips(&self) -> impl Iterator<Item = IpAddr> {
        self.addresses.iter().filter_map(|address| address.ip.parse().ok())
    }
}

impl TextMatch {
    /// Whether the match is a regular expression for paths with any first segment, as for a gRPC method of any service.
    pub fn takes_any_first_segment(&self) -> bool {
        self.mode() == text_match::Mode::Regex && self.value.starts_with("/[^/]+/")
    }
}
