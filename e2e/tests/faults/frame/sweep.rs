//! Holds the hub to its own count of the writes that only its sweep has caused.

use anyhow::ensure;
use fairlead_e2e::monitoring::figure;
use fairlead_e2e::{Controller, PATIENCE, eventually, status};
use serde_json::Value;

const PASSES: &str = "fairlead_hub_sweeps_total";
const WRITES: &str = "fairlead_hub_sweep_writes_total";

/// A pass of the leader's sweep that has yet to begin, and so covers all that earlier tests have left.
pub struct Pass {
    leader: Value,
    number: f64,
}

impl Pass {
    pub fn next() -> Self {
        let leader = Controller::HUB.replicas().remove(0);
        // One pass is under way already.
        Self { number: read(&leader, PASSES) + 2.0, leader }
    }

    /// Waits until the pass is complete, and fails if any sweep has written.
    pub fn await_end(self) {
        eventually("the leader has swept everything", PATIENCE, || {
            let passes = figure(Controller::HUB, &self.leader, PASSES)?;
            ensure!(passes >= self.number, "it has made {passes} passes");
            Ok(())
        });
        assert_no_lost_wake_up();
    }
}

/// Fails if the sweep of a running replica has ever had to write.
pub fn assert_no_lost_wake_up() {
    for pod in Controller::HUB.replicas() {
        if read(&pod, WRITES) > 0.0 {
            let log = Controller::HUB.cluster.logs(Controller::NAMESPACE, status::name(&pod)).unwrap();
            panic!("a wake-up was lost: {:#?}", log.lines().filter(|line| line.contains("sweep")).collect::<Vec<_>>());
        }
    }
}

fn read(pod: &Value, metric: &str) -> f64 {
    eventually("the hub answers a scrape", PATIENCE, || figure(Controller::HUB, pod, metric))
}
