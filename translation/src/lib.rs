//! Translates a tenant cluster's objects into the model, and the hub's answers into their status.
//!
//! ```text
//! ClusterCache ──Change──▶ Planner ──▶ jobs ──Desired──▶ Catalog
//!                             ▲         │ └──▶ Writes       │
//!                             └─────────┴────── Answer ─────┘
//! ```
//!
//! `features` lists the jobs. Most are in `sources`, which build on `backend`, `annotations` and `checks`. No job
//! waits or uses the network: the agent feeds the cache from its watches, and the plugin through `offline`.

mod annotations;
mod backend;
pub mod cache;
pub mod catalog;
mod checks;
pub mod engine;
pub mod features;
mod hub_names;
mod key_sets;
pub mod nodes;
pub mod notice;
pub mod offline;
pub mod options;
mod policies;
mod purge;
pub mod sources;
mod tls;
mod transport;

pub use self::purge::purge;
