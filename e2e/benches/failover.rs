//! How soon an address answers from `west` after `east` is cut off, agent included, and from `east` after it is back.
//! Fails if a failover misses the target.
//!
//! The clock starts before the command that cuts or mends. It stops at the first of ten answers in a row from the
//! right cluster, each on a new socket and within half a second.

use std::{
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use fairlead_e2e::{Cluster, Controller, Identity, PATIENCE, Probe, fault, sharing::Pair};

const ROUNDS: usize = 5;
const TARGET: Duration = Duration::from_secs(5);
const IN_A_ROW: usize = 10;
const TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(20);

fn main() -> ExitCode {
    let pair = Pair::importing(Cluster::East, "failover");
    let probe = pair.with_failover().timeout(TIMEOUT);
    let mut outcome = ExitCode::SUCCESS;
    for _ in 0..ROUNDS {
        Controller::agent(Cluster::East).replicas();
        let began = Instant::now();
        let cut = fault::cut(&["east-1", "east-2", "east-api"]);
        let away = settle(probe, "west", began);
        let began = Instant::now();
        drop(cut);
        let back = settle(probe, "east", began);
        let met = away.iter().all(|time| *time <= TARGET);
        println!(
            "TCP and UDP: to west {away:.2?}, target {TARGET:?} {}; back {back:.2?}",
            ["MISSED", "met"][met as usize]
        );
        if !met {
            outcome = ExitCode::FAILURE;
        }
    }
    outcome
}

fn settle(probe: Probe, cluster: &str, began: Instant) -> [Duration; 2] {
    let time = |ask: fn(&Probe) -> Result<Identity>| {
        let mut answers = Vec::new();
        while answers.len() < IN_A_ROW {
            assert!(began.elapsed() < PATIENCE, "{cluster} does not answer");
            match ask(&probe) {
                Ok(answer) if answer.name == cluster => answers.push(began.elapsed()),
                _ => answers.clear(),
            }
            thread::sleep(PAUSE);
        }
        answers[0]
    };
    thread::scope(|scope| {
        let udp = scope.spawn(|| time(Probe::udp));
        [time(Probe::tcp), udp.join().expect("UDP settles")]
    })
}
