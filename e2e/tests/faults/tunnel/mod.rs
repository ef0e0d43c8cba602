//! The faults of the tunnel. Each has clients of its own, since a `Frame` checks NodePorts and would be slower.
//!
//! The renewal of the tunnel's certificates is part of `identity.rs`, and its uninstall of `uninstall.rs`.

mod import;
mod losses;
mod moves;
mod replacements;
mod site;

use std::time::Instant;

use fairlead_e2e::{Cluster, TunnelEnd};

pub use self::site::Site;

/// Both ends of edge's tunnel.
pub const ENDS: [TunnelEnd; 2] = [TunnelEnd::RELAY, TunnelEnd::connector(Cluster::Edge)];

/// Runs one step of a scenario, and prints its name and its time.
fn step(name: &str, work: impl FnOnce()) {
    println!("step: {name}");
    let began = Instant::now();
    work();
    println!("  took {:.1?}", began.elapsed());
}
