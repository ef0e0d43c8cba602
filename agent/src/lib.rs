//! Describes a tenant cluster to the hub and writes back its answers.
//!
//! ```text
//! watches ──▶ Cluster ──Subject──▶ service::plan ──Description──▶ Catalog ◀──▶ link ◀──▶ hub
//!                ▲                 nodes::describe                   │           │
//!                │                    │      ▲                       │        Identity
//!                └─── API server ◀─ Writes   └──────── Answer ───────┘
//! ```
//!
//! Every replica keeps a [`Cluster`](cluster::Cluster). The holder of the Lease also plans, writes and talks to the
//! hub. Planning and the catalog are synchronous; only `controller` and `link` wait for anything.

pub mod catalog;
pub mod cluster;
mod companion;
mod controller;
mod link;
pub mod nodes;
pub mod notice;
pub mod options;
mod selector;
pub mod service;

pub use controller::run;

/// The release of this agent.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
