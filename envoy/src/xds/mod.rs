//! The delta ADS server.
//!
//! A [`Fleet`] holds one Proxy's `Store` of resources, and a `Session` for each connected Envoy. A session has a `Feed`
//! for each resource type, which knows what that Envoy has and lacks; the session decides the order between them. All
//! of that is synchronous. Only `service` does I/O.

mod feed;
mod fleet;
mod pace;
mod service;
pub(crate) mod session;
pub(crate) mod store;

pub use self::fleet::{Batch, Fleet, Report};
pub use self::pace::Attendance;
pub use self::service::{AdsService, Fleets, ads_service};
