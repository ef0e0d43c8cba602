//! The back end: everything that knows Envoy.
//!
//! The `render` functions turn the model into [`Resource`]s. The hub puts them in the [`Fleet`] of the Proxy that
//! carries them, and [`ads_service`] keeps that Proxy's Envoys, started from [`bootstrap`], equal to it over delta xDS.

mod bootstrap;
mod budget;
mod evidence;
mod inventory;
mod nodes;
mod ports;
mod render;
mod resource;
mod stats;
mod tenancy;
mod xds;

pub use bootstrap::{Bootstrap, CREDENTIALS_DIR, Machine, PROBE_PORT, arguments, bootstrap, credential_files};
pub use budget::{
    BUDGET_GROUP, BackendRoom, Budget, Capacity, EndpointLimits, FEWEST_NODES, HELD_PER_FREE, ProcessLimits, Totals,
    USAGE_PATH, Urgency, Usage,
};
pub use evidence::{COUNTS_PATH, Counted, Counts, dialled};
pub use inventory::{Holding, INVENTORY_PORT, Inventory, SyncState};
pub use nodes::{Nodes, reachable};
pub use ports::AllowedPorts;
pub use render::{
    Balancer, Prepared, destination_id, render, render_destination, render_secret, render_servers, render_tenant,
};
pub use render::{admitted_ranges, former_ranges};
pub use resource::Resource;
pub use tenancy::{Directory, Exported, SecretKind, Tenancy};
pub use xds::{AdsService, Attendance, Batch, Fleet, Fleets, Report, ads_service};

#[cfg(test)]
mod tests;
