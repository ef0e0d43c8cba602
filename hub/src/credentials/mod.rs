//! The hub's Secrets: its CA, each tenant's join token and agent identity, and the certificates of each Proxy and of the relay.

pub mod create_ca;
pub mod enrolment;
pub mod envoy;
#[cfg(test)]
pub mod fixture;
pub mod keyring;
pub mod live;
pub mod relay;
mod secret;
#[cfg(test)]
mod tests;

use fairlead_runtime::Write;
use jiff::Timestamp;

pub use self::create_ca::ensure_authority;
pub use self::enrolment::Enrolment;
pub use self::envoy::envoy_id;

/// The plan for the Secrets of a tenant, a Proxy or the relay.
#[derive(Default)]
pub struct Upkeep {
    /// The writes to send now. They hold keys and tokens, so never log them.
    pub writes: Vec<Write>,
    /// When to plan again, even if nothing changes.
    pub revisit: Option<Timestamp>,
}
