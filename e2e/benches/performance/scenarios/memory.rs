//! The RSS of the larger replica of each program.

use anyhow::Result;
use fairlead_e2e::{Cluster, Controller, TunnelEnd};

use super::large_tenant;
use crate::report::{Report, note};
use crate::rig::envoy::Envoy;
use crate::rig::machine;
use crate::rig::machine::{Process, highest};
use crate::stage::{FULL, Stage};

const AGENT: Controller = Controller::agent(Cluster::East);

pub fn idle(stage: &mut Stage, report: &Report) -> Result<()> {
    stage.require_untouched()?;
    report.at_most("idle hub", highest(Controller::HUB, Process::memory)?, 25.0, " MiB");
    report.at_most("idle agent", highest(AGENT, Process::memory)?, 20.0, " MiB");
    let largest = |end| Process::at(end)?.iter().try_fold(0.0, |most, one| anyhow::Ok(one.memory()?.max(most)));
    report.at_most("idle relay", largest(TunnelEnd::RELAY)?, 20.0, " MiB");
    note("idle connector", format!("{:.1} MiB", largest(TunnelEnd::connector(Cluster::Edge))?));
    Ok(())
}

pub fn agent(stage: &mut Stage, report: &Report) -> Result<()> {
    let size @ [services, routes, nodes] = large_tenant(stage);
    stage.east().fill(size)?;
    machine::settle()?;
    let what = format!("agent with {services} Services, {routes} routes and {nodes} nodes");
    report.at_most(&what, highest(AGENT, Process::memory)?, 60.0, " MiB");
    note("its Envoy", format!("{:.0} MiB", Envoy::all(stage.east().proxy())[0].memory()?));
    Ok(())
}

pub fn hub(stage: &mut Stage, report: &Report) -> Result<()> {
    let what = format!("hub with {} load balancers and as many routes", stage.fleet(FULL)?.size());
    report.at_most(&what, highest(Controller::HUB, Process::memory)?, 100.0, " MiB");
    Ok(())
}
