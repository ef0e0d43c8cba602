//! Describes a tenant cluster to the hub and writes back its answers.
//!
//! ```text
//! watches ──▶ Cluster ──Subject──▶ Planner ──▶ jobs ──Description──▶ Catalog ◀──▶ link ◀──▶ hub
//!                ▲                    ▲         │                       │           │
//!                │                    └─────────┼──────── Answer ───────┘        Identity
//!                └──── API server ◀── Writes ───┘
//! ```
//!
//! Every replica keeps a [`Cluster`](cluster::Cluster). The holder of the Lease also plans, writes and talks to the
//! hub. Planning and the catalog are synchronous; only `controller` and `link` wait for anything.

pub mod annotations;
pub mod backend;
pub mod cache;
pub mod catalog;
pub mod checks;
pub mod engine;
pub mod features;
mod link;
mod metrics;
pub mod nodes;
pub mod notice;
pub mod options;
mod run;
pub mod sources;
pub mod tls;
mod uninstall;

pub use self::run::run;
pub use self::uninstall::Uninstall;

/// The release of this agent.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
