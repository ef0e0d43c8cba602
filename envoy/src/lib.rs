//! The back end: everything that knows Envoy.
//!
//! [`render`] turns one load balancer into [`Resource`]s. The hub puts them in the [`Fleet`] of the Proxy that carries
//! them, and [`ads_service`] keeps that Proxy's Envoys, started from [`bootstrap`], equal to it over delta xDS.

mod bootstrap;
mod nodes;
mod render;
mod resource;
mod stats;
mod xds;

pub use bootstrap::{Bootstrap, CREDENTIALS_DIR, PROBE_PORT, bootstrap, credential_files};
pub use nodes::{Nodes, reachable};
pub use render::{Balancer, render, render_tenant};
pub use resource::Resource;
pub use xds::{AdsService, Fleet, Fleets, Report, ads_service};

#[cfg(test)]
mod tests;
