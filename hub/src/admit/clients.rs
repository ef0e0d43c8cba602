//! What a load balancer's Envoys learn of its clients' addresses, and who checks source ranges where they learn nothing.

use fairlead_api::{ClientAddress, ProxySpec};
use fairlead_proto::{Audience, LoadBalancer, Protocol, SourceRanges};
use fairlead_runtime::Key;
use ipnet::IpNet;

use crate::cache::network::networks;
use crate::cache::services::ServiceRecord;
use crate::cache::{ClusterCache, CrdCache, front_key};

/// How the clients of one port appear to Envoy.
#[derive(Clone, Debug, PartialEq)]
pub enum Clients {
    Direct,
    /// A balancer within these networks names them in a PROXY header.
    ProxyProtocol(Vec<IpNet>),
    Hidden {
        cause: Cause,
        /// Whether the load balancer's source ranges are enforced before Envoy.
        ranges_at_front: bool,
    },
}

/// Why Envoy does not see clients' addresses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The front Service's traffic policy is `Cluster`, so connections come from management nodes.
    Nodes,
    /// The operator has said so of the balancer in front.
    Balancer,
    /// The operator has said nothing, and the front Service looks like that of a balancer which proxies.
    LikelyBalancer,
    /// The balancer's PROXY headers come with TCP alone.
    Udp,
}

/// The way from a load balancer's clients to one Proxy.
pub struct Approach<'a> {
    spec: &'a LoadBalancer,
    settings: ProxySpec,
    service: Option<&'a ServiceRecord>,
}

impl<'a> Approach<'a> {
    pub fn new(crds: &CrdCache, cluster: &'a ClusterCache, key: &Key, spec: &'a LoadBalancer, proxy: &Key) -> Self {
        let settings = crds.proxy_settings(proxy);
        let service = cluster.services.get(&front_key(key, spec)).filter(|_| settings.external.is_none());
        Self { spec, settings, service: service.map(|service| &service.value) }
    }

    /// How the clients of a port appear. `through_nodes`: the front Service's traffic policy is, or may be, `Cluster`.
    pub fn clients(&self, protocol: Protocol, through_nodes: bool) -> Clients {
        let front = self.service.and_then(|service| service.front.as_ref());
        let has_ranges = front.is_some_and(|front| !front.source_ranges.is_empty());
        let hidden = |cause, is_enforced: bool| Clients::Hidden {
            cause,
            ranges_at_front: is_enforced && front_ranges(self.spec).is_some(),
        };
        match (self.balancer(), protocol) {
            (ClientAddress::ProxyProtocol, Protocol::Tcp) => {
                Clients::ProxyProtocol(networks(self.settings.balancer_cidrs.iter().flatten()))
            }
            (ClientAddress::ProxyProtocol, _) => hidden(Cause::Udp, self.enforces() && has_ranges),
            (ClientAddress::Hidden, _) => {
                let cause =
                    if self.settings.client_address.is_some() { Cause::Balancer } else { Cause::LikelyBalancer };
                hidden(cause, self.enforces() && has_ranges)
            }
            (ClientAddress::Direct, _) if through_nodes && self.settings.external.is_none() => {
                hidden(Cause::Nodes, true)
            }
            (ClientAddress::Direct, _) => Clients::Direct,
        }
    }

    /// Whether the provider alone checks source ranges, of which a front Service has one list.
    pub fn relies_on_provider(&self) -> bool {
        self.balancer() == ClientAddress::Hidden && self.enforces()
    }

    fn enforces(&self) -> bool {
        self.settings.provider_enforces_source_ranges.unwrap_or(false)
    }

    /// What the balancer in front does. Pool addresses and ClusterIPs have none.
    fn balancer(&self) -> ClientAddress {
        let front = self.service.and_then(|service| service.front.as_ref());
        if front.is_some_and(|front| front.pool().is_some() || front.internal) {
            return ClientAddress::Direct;
        }
        let seems_proxied = self.service.is_some_and(|service| service.seems_proxied);
        self.settings.client_address.unwrap_or(if seems_proxied {
            ClientAddress::Hidden
        } else {
            ClientAddress::Direct
        })
    }
}

impl Clients {
    /// Why Envoy does not see these clients, if it does not.
    pub fn hidden(&self) -> Option<Cause> {
        match self {
            Self::Hidden { cause, .. } => Some(*cause),
            Self::Direct | Self::ProxyProtocol(_) => None,
        }
    }
}

impl Cause {
    /// The cause as a clause of a message.
    pub fn describe(self, proxy: &Key) -> String {
        match self {
            Self::Nodes => format!("the Proxy {proxy} does not see clients' addresses"),
            Self::Balancer => format!("the balancer in front of the Proxy {proxy} hides clients' addresses"),
            Self::LikelyBalancer => {
                format!(
                    "by its front Service, the provider's balancer may hide clients' addresses from the Proxy {proxy}"
                )
            }
            Self::Udp => format!("the balancer in front of the Proxy {proxy} names no UDP client"),
        }
    }

    /// What the operator can do about it, as the end of "ask the operator to".
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Nodes => "set the Proxy's preserveClientAddress",
            Self::Balancer => "turn on the PROXY protocol there, and set the Proxy's clientAddress to match",
            Self::LikelyBalancer => "say in the Proxy's clientAddress what that balancer does",
            Self::Udp => "offer an AddressPool for it",
        }
    }
}

/// The source ranges that a front Service can enforce. Behind trusted proxies they concern clients that it never sees.
pub fn front_ranges(spec: &LoadBalancer) -> Option<&SourceRanges> {
    spec.source_ranges.as_ref().filter(|_| spec.audience() == Audience::Public && spec.trusted_proxies.is_none())
}

/// The settings of a Proxy that an [`Approach`] reads.
pub fn settings_of(spec: &ProxySpec) -> impl PartialEq {
    (spec.client_address, &spec.balancer_cidrs, spec.provider_enforces_source_ranges)
}

/// What an [`Approach`] reads of a front Service.
pub fn signs_of(service: &ServiceRecord) -> impl PartialEq {
    service.front.as_ref().map(|front| (service.seems_proxied, front.pool().is_some(), front.source_ranges.is_empty()))
}
