//! The hub: gives tenants' load balancers their ports and addresses, and programs the Envoys that carry them.
//!
//! ```text
//! agents ─▶ fairlead-access ─▶ API server ─▶ world::ingest ─▶ world::derive ─▶ fairlead-envoy ─▶ Envoys
//!                                  ▲                               │
//!                                  └────────── plan ◀──────────────┘  (the leader only)
//! ```
//!
//! All of that but `run` is synchronous code over plain data, owned by one task.

mod admission;
mod envoy_stats;
mod index;
mod ledger;
mod marks;
mod metrics;
mod plan;
mod run;
mod settings;
mod task;
mod trace;
mod uninstall;
mod world;

pub use run::run;
pub use settings::Settings;
pub use uninstall::Uninstall;
