//! Creates and deletes Services and routes under ever new names. Memory must level off.

use anyhow::Result;
use fairlead_e2e::{Cluster, Controller};

use crate::report::{Report, note};
use crate::rig::machine::{Process, highest};
use crate::stage::Stage;

const ROUNDS: usize = 10;
/// These let the allocator and the tables reach their working size.
const WARM_UP: usize = 3;
const CONTROLLERS: [Controller; 2] = [Controller::HUB, Controller::agent(Cluster::West)];

pub fn run(stage: &mut Stage, report: &Report) -> Result<()> {
    let (count, rounds) = (stage.scaled(200), stage.scaled(ROUNDS).max(WARM_UP + 1));
    stage.vacate_east()?;
    let site = stage.west();
    let mut readings = Vec::new();
    for round in 1..=rounds {
        site.add_services(&format!("churn-{round}"), 0..count)?;
        site.add_routes(&format!("churn-{round}"), 0..count)?;
        site.clear()?;
        let [hub, agent] = CONTROLLERS.map(|controller| highest(controller, Process::memory));
        let reading @ [hub, agent] = [hub?, agent?];
        note(&format!("after {} of each", round * count), format!("hub {hub:.1} MiB, agent {agent:.1} MiB"));
        readings.push(reading);
    }
    for (index, controller) in CONTROLLERS.into_iter().enumerate() {
        let growth = readings[rounds - 1][index] / readings[WARM_UP - 1][index];
        report.at_most(&format!("{} after round {rounds}, against {WARM_UP}", controller.name), growth, 1.1, "×");
    }
    Ok(())
}
