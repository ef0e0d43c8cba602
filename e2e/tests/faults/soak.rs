//! Faults in a random order. `SOAK_SECONDS` says for how long, and `SOAK_SEED` picks the order.

use std::env;
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;

use crate::catalogue::{FREEZES, KILLS, PARTITIONS};
use crate::frame::Frame;

#[test]
fn random_faults_cost_no_request() {
    let (seed, length) = (setting("SOAK_SEED", 1), Duration::from_secs(setting("SOAK_SECONDS", 20)));
    println!("SOAK_SEED={seed}");
    let (faults, mut random) = ([&KILLS[..], &FREEZES, &PARTITIONS].concat(), StdRng::seed_from_u64(seed));
    let frame = Frame::begin("soak");
    let began = Instant::now();
    while began.elapsed() < length {
        let (name, fault) = faults.choose(&mut random).unwrap();
        frame.step(name, fault);
    }
}

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}
