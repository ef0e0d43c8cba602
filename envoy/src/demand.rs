//! What a resource asks of an Envoy's descriptors.

use std::sync::Arc;

use fairlead_proto::Digest;

use crate::StatsName;

/// What one resource takes at rest, and which traffic it carries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    /// The addresses that the resource binds, each once for every worker.
    pub addresses: u32,
    pub endpoints: EndpointDemand,
    pub limited: Option<Limited>,
    /// The cluster that the limit is set on, if the resource may have another name.
    pub cluster: Option<Arc<str>>,
}

/// The endpoints of one cluster, as they would be with no [`EndpointLimits`](crate::EndpointLimits).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct EndpointDemand {
    pub backends: u32,
    /// The most endpoints that one of the cluster's backends has.
    pub per_backend: u32,
    /// Whether each endpoint has a health check, which takes a descriptor.
    pub checked: bool,
    /// Whether each worker keeps an HTTP connection pool for each endpoint. Envoy lets a pool open one connection
    /// whatever the cluster's limit is.
    pub has_pools: bool,
}

/// A port or a destination whose connections the budget limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Limited {
    pub traffic: Traffic,
    /// The limit that the owner of the port or destination has set on its traffic. Zero: none.
    pub stated: u32,
    /// The name of the port or destination in Envoy's statistics.
    pub counted: StatsName,
}

/// A kind of traffic that the budget limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    /// The connections of a TCP port that may go through the gate.
    Gateable,
    /// The connections of a TCP port that has no servers and cannot use the gate.
    Tcp {
        /// How many listeners in Envoy's memory a connection may pass, each of which counts it as a client.
        hops: u8,
    },
    /// The client connections of a port with servers.
    Servers,
    /// The sessions of a UDP port.
    Udp,
    /// The sessions of a UDP port that travel as streams, which Envoy limits as requests.
    UdpStreams,
    /// The connections to a destination.
    Destination {
        endpoints: u32,
        /// Whether the connections may pass through a listener in Envoy's memory, where Envoy counts them as clients.
        isolated: bool,
        /// The version of the destination's cluster. Envoy counts each version from zero. Older connections stay open.
        cluster: Digest,
    },
}
