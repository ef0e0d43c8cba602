//! Resolves and renders models as the hub does, and tries the result on a real Envoy on loopback.
#![cfg(test)]

mod arbitrary;
mod arbitrary_routes;
mod budget;
mod changes;
mod choice;
mod comparison;
mod control;
mod destinations;
mod failover;
mod filter_order;
mod filters;
mod golden;
mod guards;
mod health;
mod ingresses;
mod limits;
mod paths;
mod persistence;
mod precedence;
mod proxy_protocol;
mod repeats;
mod rig;
mod route_policies;
mod secrets;
mod sections;
mod servers;
mod sign_in;
mod traffic;
mod trusted_proxies;
mod tunnel;
mod upgrades;
mod withdrawal;

use rand::SeedableRng;
use rand::rngs::StdRng;

/// One generator for each seed below `count`, or only for the seed in `SEED`. A failing test prints its seed last.
fn seeded(count: u64) -> impl Iterator<Item = StdRng> {
    let chosen = std::env::var("SEED").ok().map(|seed| seed.parse::<u64>().unwrap());
    chosen.map_or(0..count, |seed| seed..seed + 1).map(|seed| {
        println!("SEED={seed}");
        StdRng::seed_from_u64(seed)
    })
}
