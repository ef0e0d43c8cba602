//! The hub: gives tenants' load balancers their ports and addresses, and programs the Envoys that carry them.
//!
//! ```text
//! agents ─▶ sync ─▶ API server ─▶ cache ─▶ admit ─▶ serve ─▶ resolve ─▶ fairlead-envoy ─▶ Envoys
//!                       ▲                            │
//!                       └──── controllers ◀──────────┘  (the leader only)
//! ```
//!
//! `changes` is how those parts wake each other, `state` holds them, and `run` drives them. From `cache` to
//! `controllers`, all is synchronous code over plain data that one task owns.

mod admit;
mod allocate;
mod cache;
mod changes;
mod controllers;
mod credentials;
mod envoy_stats;
mod index;
mod metrics;
pub mod resolve;
mod run;
mod serve;
mod settings;
mod state;
mod sync;
mod trace;
mod uninstall;

pub use self::run::run;
pub use self::settings::Settings;
pub use self::uninstall::Uninstall;
