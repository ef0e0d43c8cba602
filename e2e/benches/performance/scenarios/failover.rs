//! How soon an address answers from `west` after `east` is cut off, agent included, and from `east` after it is back.
//!
//! The clock starts before the command that cuts or mends. It stops at the first of ten answers in a row from the
//! right cluster, each on a new socket and within half a second.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use fairlead_e2e::sharing::Pair;
use fairlead_e2e::{Cluster, Controller, PATIENCE, Probe, fault};

use crate::report::{Report, note};
use crate::stage::Stage;

const ROUNDS: usize = 5;
const TARGET_SECONDS: f64 = 5.0;
const IN_A_ROW: usize = 10;
const TIMEOUT: Duration = Duration::from_millis(500);
const PAUSE: Duration = Duration::from_millis(20);

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.vacate_east()?;
    let pair = Pair::importing(Cluster::East, "failover");
    let [balancer, route] = [pair.with_failover(), pair.with_route()].map(|probe| probe.timeout(TIMEOUT));
    settle(balancer, route, "east", Instant::now());
    for _ in 0..ROUNDS {
        Controller::agent(Cluster::East).replicas();
        let began = Instant::now();
        let cut = fault::cut(&["east-1", "east-2", "east-api"]);
        let away = settle(balancer, route, "west", began);
        let began = Instant::now();
        drop(cut);
        let back = settle(balancer, route, "east", began);
        let slowest = away.iter().max().map_or(f64::NAN, Duration::as_secs_f64);
        report.at_most(&format!("to west, slowest of TCP, UDP and HTTP {away:.2?}"), slowest, TARGET_SECONDS, " s");
        note("and back", format!("{back:.2?}"));
    }
    Ok(())
}

/// For TCP, UDP and the route.
fn settle(balancer: Probe, route: Probe, cluster: &str, began: Instant) -> [Duration; 3] {
    let asks: [&(dyn Fn() -> Result<bool> + Sync); 3] =
        [&|| Ok(balancer.tcp()?.name == cluster), &|| Ok(balancer.udp()?.name == cluster), &|| {
            Ok(route.http("/")?["name"] == cluster)
        }];
    let time = |ask: &dyn Fn() -> Result<bool>| {
        let mut answers = Vec::new();
        while answers.len() < IN_A_ROW {
            assert!(began.elapsed() < PATIENCE, "{cluster} does not answer");
            match ask() {
                Ok(true) => answers.push(began.elapsed()),
                _ => answers.clear(),
            }
            thread::sleep(PAUSE);
        }
        answers[0]
    };
    thread::scope(|scope| asks.map(|ask| scope.spawn(move || time(ask))).map(|timer| timer.join().expect("it settles")))
}
