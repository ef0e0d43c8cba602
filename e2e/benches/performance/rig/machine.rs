//! Memory and processor time, as the kernel counts them.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use fairlead_e2e::{Cluster, Controller, TunnelEnd, lab, status};
use serde_json::Value;

/// Linux reports processor time in hundredths of a second.
pub const TICK: Duration = Duration::from_millis(10);
pub const GLANCE: Duration = Duration::from_millis(500);
const GLANCES: usize = 120;

static MOST_GLANCES: AtomicUsize = AtomicUsize::new(GLANCES);

/// A pod's main process.
pub struct Process(PathBuf);

impl Process {
    pub fn of(cluster: Cluster, pod: &Value) -> Result<Self> {
        let namespace = pod["metadata"]["namespace"].as_str().context("the pod has no namespace")?;
        let pid = lab::run(&["pid", cluster.name(), &format!("{namespace}/{}", status::name(pod))])?;
        Ok(Self(PathBuf::from("/proc").join(pid.trim())))
    }

    /// A controller's replicas, the leader first.
    pub fn replicas(controller: Controller) -> Result<Vec<Self>> {
        controller.replicas().iter().map(|pod| Self::of(controller.cluster, pod)).collect()
    }

    /// The relays, or a tenant's connectors.
    pub fn at(end: TunnelEnd) -> Result<Vec<Self>> {
        end.replicas().iter().map(|pod| Self::of(end.cluster, pod)).collect()
    }

    /// Its RSS in MiB.
    pub fn memory(&self) -> Result<f64> {
        self.mebibytes("VmRSS:")
    }

    /// The highest that its RSS has been.
    pub fn peak_memory(&self) -> Result<f64> {
        self.mebibytes("VmHWM:")
    }

    pub fn processor_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(self.0.join("stat"))?;
        let user_and_system = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(11).take(2);
        user_and_system.map(|ticks| Ok(TICK * ticks.parse::<u32>()?)).sum()
    }

    /// The processor time of the threads that it has now, to the nanosecond.
    pub fn threads_time(&self) -> Result<Duration> {
        let threads = fs::read_dir(self.0.join("task"))?.flatten();
        let stats = threads.filter_map(|thread| fs::read_to_string(thread.path().join("schedstat")).ok());
        stats.map(|stat| Ok(Duration::from_nanos(stat.split(' ').next().unwrap_or_default().parse()?))).sum()
    }

    fn mebibytes(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(self.0.join("status"))?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next());
        Ok(value.with_context(|| format!("the process has no {field}"))?.parse::<f64>()? / 1024.0)
    }
}

/// The highest reading among a controller's replicas.
pub fn highest(controller: Controller, read: fn(&Process) -> Result<f64>) -> Result<f64> {
    Process::replicas(controller)?.iter().try_fold(0.0, |most, replica| Ok(read(replica)?.max(most)))
}

/// Makes [`settle`] give up sooner, for a trial at a small scale.
pub fn scale_patience(scale: f64) {
    MOST_GLANCES.fetch_min((GLANCES as f64 * scale) as usize + 2, Ordering::Relaxed);
}

/// Waits until less than half a core is busy, so that one step's wake is no part of the next. Gives up after a minute.
pub fn settle() -> Result<()> {
    let mut calm = 0;
    for _ in 0..MOST_GLANCES.load(Ordering::Relaxed) {
        let before = busy_time()?;
        thread::sleep(GLANCE);
        calm = if busy_time()? - before < GLANCE / 2 { calm + 1 } else { 0 };
        if calm == 2 {
            return Ok(());
        }
    }
    println!("          the machine is still busy");
    Ok(())
}

/// User, nice and system time of all cores.
fn busy_time() -> Result<Duration> {
    let stat = fs::read_to_string("/proc/stat")?;
    stat.split_whitespace().skip(1).take(3).map(|ticks| Ok(TICK.mul_f64(ticks.parse()?))).sum()
}
