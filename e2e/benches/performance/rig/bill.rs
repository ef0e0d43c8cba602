//! What a stretch of work cost: each program's processor time, and the API servers' write requests.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use fairlead_e2e::Cluster;

use crate::report::note;

const WRITES: [&str; 5] = ["POST", "PUT", "PATCH", "APPLY", "DELETE"];
/// The Leases, and what kubelets write by themselves.
const ALWAYS_WRITTEN: [&str; 3] = ["leases", "nodes", "serviceaccounts"];
/// Programs and kinds of write below this part of the whole are not listed.
const NOTABLE: f64 = 0.01;

type Counts = BTreeMap<String, f64>;

/// The counters as they stood when it was opened.
pub struct Bill {
    clusters: Vec<Cluster>,
    writes: Counts,
    seconds: Counts,
}

impl Bill {
    pub fn open(clusters: &[Cluster]) -> Result<Self> {
        Ok(Self { clusters: clusters.into(), writes: writes(clusters)?, seconds: processor_seconds()? })
    }

    /// The writes since, by cluster, resource, verb and answer. Unlike a watch, it shows a write that changes nothing.
    pub fn writes(&self) -> Result<Counts> {
        Ok(growth(&self.writes, writes(&self.clusters)?))
    }

    /// Reports the cost of each of `count` things that were done since.
    pub fn present(self, count: usize) -> Result<()> {
        let seconds = growth(&self.seconds, processor_seconds()?);
        note("  processor ms for each", largest(seconds, 1_000.0 / count as f64));
        note("  writes for each", largest(self.writes()?, 1.0 / count as f64));
        Ok(())
    }
}

fn growth(before: &Counts, mut after: Counts) -> Counts {
    after.retain(|name, count| {
        *count -= before.get(name).unwrap_or(&0.0);
        *count > 0.0
    });
    after
}

fn largest(counts: Counts, factor: f64) -> String {
    let whole: f64 = counts.values().sum();
    let mut notable = Vec::from_iter(counts.into_iter().filter(|(_, count)| *count >= whole * NOTABLE));
    notable.sort_by(|a, b| b.1.total_cmp(&a.1));
    Vec::from_iter(notable.iter().map(|(name, count)| format!("{name} {:.1}", count * factor))).join(", ")
}

/// By program. The time of children that have ended is their parent's, which gives kube-proxy that of `nft`.
fn processor_seconds() -> Result<Counts> {
    let mut seconds = Counts::new();
    for process in fs::read_dir("/proc")? {
        let path = process?.path();
        let Ok(stat) = fs::read_to_string(path.join("stat")) else { continue };
        let Some(((_, name), fields)) = stat.rsplit_once(") ").and_then(|(a, b)| Some((a.split_once('(')?, b))) else {
            continue;
        };
        if !path.is_symlink() {
            let ticks: f64 = fields.split(' ').skip(11).take(4).filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
            *seconds.entry(name.into()).or_default() += ticks * super::machine::TICK.as_secs_f64();
        }
    }
    Ok(seconds)
}

fn writes(clusters: &[Cluster]) -> Result<Counts> {
    let mut counts = Counts::new();
    for cluster in clusters {
        let metrics = cluster.kubectl(&["get", "--raw", "/metrics"])?;
        let before = counts.len();
        for sample in metrics.lines().filter_map(|line| line.strip_prefix("apiserver_request_total")) {
            let [resource, part, verb, code] =
                ["resource", "subresource", "verb", "code"].map(|key| label(sample, key));
            if WRITES.contains(&verb) && !ALWAYS_WRITTEN.contains(&resource) {
                let slash = if part.is_empty() { "" } else { "/" };
                let count: f64 = sample.rsplit(' ').next().unwrap_or_default().parse()?;
                *counts.entry(format!("{cluster} {verb} {resource}{slash}{part} ({code})")).or_default() += count;
            }
        }
        ensure!(counts.len() > before, "{cluster} counts no writes");
    }
    Ok(counts)
}

fn label<'a>(sample: &'a str, key: &str) -> &'a str {
    let mut pairs = sample.split(['{', ',', '}']).filter_map(|pair| pair.split_once('='));
    pairs.find(|(name, _)| *name == key).map_or("", |(_, value)| value.trim_matches('"'))
}
