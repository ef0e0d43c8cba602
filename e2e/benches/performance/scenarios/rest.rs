//! What a full hub and a full agent do when nothing changes.

use std::{collections::BTreeSet, thread, time::Duration};

use anyhow::{Result, ensure};
use fairlead_e2e::{Cluster, Controller};

use super::large_tenant;
use crate::{
    report::Report,
    rig::machine::{self, Process},
    stage::{FULL, Stage},
};

const SECONDS: usize = 30;
const WRITES: [&str; 5] = ["POST", "PUT", "PATCH", "APPLY", "DELETE"];
/// The Leases, and what kubelets write by themselves.
const ALWAYS_WRITTEN: [&str; 3] = ["leases", "nodes", "serviceaccounts"];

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
    let (written, before) = (writes(controller.cluster)?, spent()?);
    thread::sleep(period);
    let most = spent()?.into_iter().zip(before).map(|(after, before)| after - before).max().unwrap_or_default();
    let grown = Vec::from_iter(&writes(controller.cluster)? - &written);
    report.at_most(&format!("{} at rest", controller.name), most.div_duration_f64(period) * 100.0, 1.0, "% of a core");
    report.none(&format!("kinds of write in {} at rest, but for Leases", controller.cluster), &grown);
    Ok(())
}

/// The API server's counts of write requests. Unlike a watch, they show a write that changes nothing.
fn writes(cluster: Cluster) -> Result<BTreeSet<String>> {
    let metrics = cluster.kubectl(&["get", "--raw", "/metrics"])?;
    let has = |line: &str, label, values: &[&str]| values.iter().any(|v| line.contains(&format!(",{label}=\"{v}\"")));
    let requests = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
    let counted = requests.filter(|line| has(line, "verb", &WRITES) && !has(line, "resource", &ALWAYS_WRITTEN));
    let counts: BTreeSet<_> = counted.map(brief).collect();
    ensure!(!counts.is_empty(), "{cluster} counts no writes");
    Ok(counts)
}

/// A sample's label values and count.
fn brief(sample: &str) -> String {
    let values = sample.split('"').skip(1).step_by(2).filter(|value| !value.is_empty());
    values.chain(sample.rsplit(' ').next()).collect::<Vec<_>>().join(" ")
}
