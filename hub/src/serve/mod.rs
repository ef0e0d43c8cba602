//! Keeps the resources that Envoy is served equal to stored state.

pub mod balancers;
pub mod budgets;
pub mod group;
pub mod imports;
pub mod moves;
pub mod retention;
pub mod routes;
