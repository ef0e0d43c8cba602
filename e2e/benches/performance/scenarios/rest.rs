//! What a full hub and a full agent do when nothing changes.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use fairlead_e2e::{Cluster, Controller};

use super::large_tenant;
use crate::report::Report;
use crate::rig::bill::Bill;
use crate::rig::machine;
use crate::rig::machine::Process;
use crate::stage::{FULL, Stage};

const SECONDS: usize = 30;

pub fn hub(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.fleet(FULL)?;
    observe(Controller::HUB, stage, report)
}

pub fn agent(stage: &mut Stage, report: &Report) -> Result<()> {
    let size = large_tenant(stage);
    stage.east().fill(size)?;
    observe(Controller::agent(Cluster::East), stage, report)
}

fn observe(controller: Controller, stage: &Stage, report: &Report) -> Result<()> {
    let period = Duration::from_secs(stage.scaled(SECONDS) as u64);
    let replicas = Process::replicas(controller)?;
    let spent = || replicas.iter().map(Process::processor_time).collect::<Result<Vec<_>>>();
    machine::settle()?;
    let (bill, before) = (Bill::open(&[controller.cluster])?, spent()?);
    thread::sleep(period);
    let most = spent()?.into_iter().zip(before).map(|(after, before)| after - before).max().unwrap_or_default();
    let grown = Vec::from_iter(bill.writes()?.into_keys());
    report.at_most(&format!("{} at rest", controller.name), most.div_duration_f64(period) * 100.0, 1.0, "% of a core");
    report.none(&format!("kinds of write in {} at rest, but for Leases", controller.cluster), &grown);
    bill.present(period.as_secs() as usize)
}
