//! Keeps the resources that Envoy is served equal to stored state. Every replica does that, after admission.

mod balancers;
mod bridges;
mod budgets;
pub mod group;
mod imports;
mod moves;
mod nodes;
mod proxies;
mod retention;
pub mod routes;
mod stage;

pub use self::budgets::Count;
pub use self::proxies::XdsCaches;
pub use self::stage::{ServeStage, Serving, Work};
