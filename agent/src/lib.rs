//! Describes a tenant cluster to the hub and writes back its answers.
//!
//! ```text
//! watches ──▶ ClusterCache ──Change──▶ Planner ──▶ jobs ──Desired──▶ Catalog ◀──▶ link ◀──▶ hub
//!                  ▲                      ▲         │                   │
//!                  │                      └─────────┼───── Answer ──────┘
//!                  └────── API server ◀── Writes ───┘
//! ```
//!
//! `features` lists the jobs. Most are in `sources`, which build on `backend`, `annotations` and `checks`. Every
//! replica keeps the cache, and the holder of the Lease also plans, writes and talks to the hub. Only `run` and `link`
//! wait.

mod annotations;
mod backend;
pub mod cache;
pub mod catalog;
mod checks;
pub mod engine;
pub mod features;
mod link;
mod metrics;
mod nodes;
mod notice;
pub mod options;
mod run;
pub mod sources;
mod tls;
mod transport;
mod uninstall;

pub use self::run::run;
pub use self::uninstall::Uninstall;

/// The release of this agent.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
