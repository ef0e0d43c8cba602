//! What a resource asks of an Envoy's descriptors.

/// What one resource takes at rest, and which traffic it carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Demand {
    /// The addresses that it binds, each once for every worker.
    pub addresses: u32,
    /// The endpoints whose health it checks.
    pub checks: u32,
    pub traffic: Option<Traffic>,
    /// The limit that its owner has set on that traffic. Zero: none.
    pub stated: u32,
    /// Whether its connections may pass through the listener of an export, where Envoy counts them as clients.
    pub via_export: bool,
}

/// A kind of traffic that the budget limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Traffic {
    /// The connections of a TCP port that may go through the gate.
    Poolable,
    /// The connections of any other TCP port without servers.
    Tcp,
    /// The client connections of a port with servers.
    Servers,
    /// The sessions of a UDP port.
    Udp,
    /// The connections to a destination with this many endpoints.
    Destination(u32),
}
