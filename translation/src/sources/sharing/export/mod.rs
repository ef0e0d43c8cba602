//! What may leave the cluster.
//!
//! ```text
//! ExportedServiceSet ─▶ set ──InForce──▶ service ──▶ Export, and a LoadBalancer for the peer `hub`
//!         ▲              │  ◀──Outcome──  │   ▲
//!         └─── status ◀──┘                └───┘ NameClaim: who else wants the name (`naming`)
//! ```

mod management;
mod naming;
mod rules;
mod service;
mod set;
mod status;

use crate::cache::Service;
use crate::engine::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.for_each::<set::Set>(set::JOB);
    registry.for_each::<Service>(service::JOB);
}
