//! The back end: everything that knows Envoy.
//!
//! The `render` functions turn the [resolved] form into [`Resource`]s. The hub puts them in the [`XdsCache`] of the
//! Proxy that carries them, and [`ads_service`] keeps that Proxy's Envoys equal to it over delta xDS.

mod budget;
mod counts;
mod demand;
mod inventory;
mod render;
pub mod resolved;
mod resource;
mod stats;
mod xds;

pub use self::budget::{
    BUDGET_GROUP, BackendRoom, Budget, Capacity, EndpointLimits, FEWEST_NODES, HELD_PER_FREE, ProcessLimits, Totals,
    Urgency, Usage,
};
pub use self::counts::{COUNTS_PATH, Counts};
pub use self::render::{
    BUILT_IN_BACKENDS, EncodedRoute, TableCache, admitted_ranges, former_ranges, render_credentials,
    render_destination, render_listener, render_secret, render_servers, render_tenant,
};
pub use self::resource::{Kind, Resource};
pub use self::stats::{COUNTED_ROUTES, StatsName};
pub use self::xds::{AdsService, Authorizer, Batch, Report, SyncSummary, XdsCache, ads_service};

#[cfg(test)]
mod tests;
