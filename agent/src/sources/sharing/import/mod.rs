//! What the cluster takes from its peers.
//!
//! ```text
//! service-selector ─▶ selectors ─▶ choice ─▶ mirror ─▶ path ──ListenerRequest──▶ balancer ─▶ LoadBalancer
//!                        Offer ──▶   │                  │   ◀───Assignment────      │
//!                                   Row               slices                   BalancerRow
//!                                    └────────────────▶ report ◀────────────────────┘
//! ```
//!
//! Only `choice` judges offers. The load balancers are made from the mirrors as they are stored, so they come out the
//! same after a restart, before the hub has said anything.

mod balancer;
mod choice;
mod config_map;
mod configuration;
mod path;
mod report;
mod selectors;
mod service;

use fairlead_runtime::Key;

use crate::cache::{Namespace, Service};
use crate::engine::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.watch::<Namespace>();
    registry.watch::<config_map::Wanted>();
    registry.watch::<config_map::Applied>();
    registry.watch::<config_map::Status>();
    registry.at_start(selectors::JOB.on(&Key::default()));
    registry.at_start(report::JOB.on(&Key::default()));
    registry.for_each_offer(choice::JOB);
    registry.for_each::<Service>(path::JOB);
}
