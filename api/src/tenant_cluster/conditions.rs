//! The types of the conditions that the agent writes, and the sentences in them that programs recognise.

pub use crate::names::{ACCEPTED, READY};

/// On a Service: its settings are honoured.
pub const SERVICE_ACCEPTED: &str = "fairlead.dev/Accepted";
/// On a Service: its load balancer serves.
pub const SERVICE_READY: &str = "fairlead.dev/Ready";
/// On a Service: its move from another implementation is complete.
pub const SERVICE_ADOPTED: &str = "fairlead.dev/Adopted";
/// The `error` of an SCTP port in a Service's status.
pub const PORT_ERROR: &str = "fairlead.dev/UnsupportedProtocol";
/// On a Gateway, a ListenerSet or a listener: the hub serves it.
pub const PROGRAMMED: &str = "Programmed";
/// On a Router or an object of Gateway API: all that it refers to can be used.
pub const RESOLVED_REFS: &str = "ResolvedRefs";
/// On a route: some of its rules are dropped.
pub const PARTIALLY_INVALID: &str = "PartiallyInvalid";
/// On a listener: it cannot have its port beside another listener.
pub const CONFLICTED: &str = "Conflicted";
/// On a listener: another listener ends TLS for some of the same hostnames.
pub const OVERLAPPING_TLS: &str = "OverlappingTLSConfig";
/// On a Gateway: clients without a valid certificate are served too.
pub const INSECURE_VALIDATION: &str = "InsecureFrontendValidationMode";
/// On a Gateway: routes that ask for default Gateways attach to it.
pub const DEFAULT_GATEWAY: &str = "DefaultGateway";

/// The message of a Service's [`SERVICE_ACCEPTED`] when there is nothing to remark.
pub const SERVICE_HONOURED: &str = "Every setting is honoured.";
/// How the message of a route's `Accepted` starts when it holds.
pub const ROUTE_ACCEPTED: &str = "The route is accepted.";
/// How the message of a Gateway's `Accepted` starts when it holds.
pub const GATEWAY_SERVED: &str = "Fairlead serves it.";
/// How the message of a Gateway's `Accepted` starts when it does not hold.
pub const GATEWAY_REFUSED: &str = "Fairlead cannot accept it.";

/// Whether the message of an `Accepted` says more than that all is well. Remarks leave the reason as it is, so the
/// message is the only place in which any release stores them.
pub fn has_remarks(message: &str) -> bool {
    ![SERVICE_HONOURED, ROUTE_ACCEPTED, GATEWAY_SERVED].contains(&message)
}

/// Whether the agent wrote this message of a Gateway's or ListenerSet's `Accepted`. Such a status names no controller,
/// so its opening sentence is the only record of the author that survives a restore from a backup.
pub fn is_written_by_agent(message: &str) -> bool {
    message.starts_with(GATEWAY_SERVED) || message.starts_with(GATEWAY_REFUSED)
}
