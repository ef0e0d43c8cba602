//! Tests of the budget's arithmetic, and of the xDS session against a model of Envoy.

mod budget;
mod session;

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
