//! What the cluster takes from its peers.
//!
//! ```text
//! service-selector ─▶ selectors ─▶ choice ─▶ mirror ─▶ path ──ListenerRequest──▶ balancer ─▶ LoadBalancer
//!                        Offer ──▶   │                  │   ◀───Assignment────      │
//!                                   Row               slices                   BalancerRow
//!                                    └────────────────▶ report ◀────────────────────┘
//! ```
//!
//! Behind the tunnel, a request passes through `numbers` first, the slices list the `connectors`, and `listeners` tells
//! those where to listen.
//!
//! Only `choice` judges offers. The load balancers are made from the mirrors as they are stored, so they come out the
//! same after a restart, before the hub has said anything.

mod balancer;
mod choice;
mod config_map;
mod configuration;
mod connectors;
mod listeners;
mod numbers;
mod path;
mod report;
mod selectors;
mod service;
mod slices;
mod way;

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
    registry.before_all(connectors::JOB.on(&Key::default()));
    registry.for_each::<listeners::Stored>(listeners::JOB);
    registry.for_each_offer(choice::JOB);
    registry.for_each::<Service>(path::JOB);
}
