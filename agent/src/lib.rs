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

pub mod backend;
pub mod catalog;
pub mod cluster;
mod companion;
mod controller;
mod cut_off;
pub mod dtab;
pub mod gateway;
pub mod guard;
mod ingress;
pub mod kept;
mod link;
pub mod marks;
mod metrics;
pub mod nodes;
pub mod notice;
pub mod options;
pub mod planning;
pub mod router;
mod selector;
pub mod service;
pub mod sharing;
pub mod tls;
mod trace;
mod uninstall;
mod values;

pub use self::controller::run;
pub use self::uninstall::Uninstall;

/// The release of this agent.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
