//! The hub: gives tenants' load balancers their ports and addresses, and programs the Envoys that carry them.
//!
//! ```text
//! agents ─▶ fairlead-access ─▶ API server ─▶ world::ingest ─▶ world::derive ─▶ fairlead-envoy ─▶ Envoys
//!                                  ▲                               │
//!                                  └────────── plan ◀──────────────┘  (the leader only)
//! ```
//!
//! All of that but `run` is synchronous code over plain data, owned by one task.

mod admit;
mod allocate;
mod cache;
mod controllers;
mod credentials;
mod envoy_stats;
mod index;
mod metrics;
pub mod resolve;
mod run;
mod serve;
mod settings;
mod sync;
mod task;
mod trace;
mod uninstall;
mod world;

pub use self::run::run;
pub use self::settings::Settings;
pub use self::uninstall::Uninstall;
