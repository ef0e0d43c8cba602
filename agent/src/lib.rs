//! Describes a tenant cluster to the hub and writes back its answers.
//!
//! ```text
//! watches, probes ──▶ translation ◀──▶ link ◀──▶ hub
//!    ▲                     │
//!    └─ API server ◀─ Writes
//! ```
//!
//! The crate `fairlead-translation` decides what to send and to write, and this one does all that waits. Every replica
//! keeps the cache, and the holder of the Lease also plans, writes and talks to the hub.

mod download;
mod link;
mod metrics;
mod probes;
mod run;
mod uninstall;

pub use self::run::run;
pub use self::uninstall::Uninstall;

/// The release of this agent.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
