//! What a resource asks of an Envoy's descriptors.

use fairlead_proto::Digest;

use crate::StatsName;

/// What one resource takes at rest, and which traffic it carries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    /// The addresses that it binds, each once for every worker.
    pub addresses: u32,
    pub endpoints: EndpointDemand,
    pub limited: Option<Limited>,
}

/// The endpoints of one cluster, as they would be with no [`EndpointLimits`](crate::EndpointLimits).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct EndpointDemand {
    pub backends: u32,
    /// The most endpoints that one of those backends has.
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
    /// The limit that its owner has set on that traffic. Zero: none.
    pub stated: u32,
    /// Its name in Envoy's statistics.
    pub counted: StatsName,
}

/// A kind of traffic that the budget limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    /// The connections of a TCP port that may go through the gate.
    Gateable,
    /// The connections of any other TCP port without servers.
    Tcp,
    /// The client connections of a port with servers.
    Servers,
    /// The sessions of a UDP port.
    Udp,
    /// The connections to a destination.
    Destination {
        endpoints: u32,
        /// Whether they may pass through the listener of an export, where Envoy counts them as clients.
        isolated: bool,
        /// The version of its cluster. Envoy counts from zero for each version, and leaves the older connections open.
        cluster: Digest,
    },
}
