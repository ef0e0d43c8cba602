//! The delta ADS server.
//!
//! An [`XdsCache`] holds one Proxy's `Store` of resources, and a `Session` for each Envoy. A session has a `Feed`
//! for each resource type, which knows what that Envoy has and lacks; the session decides the order between them. All
//! of that is synchronous. Only `service` does I/O.

mod cache;
mod feed;
mod service;
pub(crate) mod session;
pub(crate) mod store;
mod sync_time;

pub use self::cache::{Batch, Report, XdsCache};
pub use self::service::{AdsService, Authorizer, ads_service};
pub use self::sync_time::SyncSummary;
