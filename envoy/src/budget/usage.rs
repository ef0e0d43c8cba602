//! The connections and sessions that are open in an Envoy.

use std::collections::HashMap;

use crate::StatsName;

/// What is open for each port, destination and gate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage(HashMap<StatsName, u64>);

impl Usage {
    /// Takes in a line of one Envoy's statistics.
    pub fn read(&mut self, line: &str) {
        if let Some((name, open)) = parse(line).filter(|(_, open)| *open > 0) {
            *self.0.entry(StatsName::named(name)).or_default() += open;
        }
    }

    /// The higher figures of two Envoys, which have the same limits.
    pub fn max(mut self, other: Self) -> Self {
        for (counted, open) in other.0 {
            let highest = self.0.entry(counted).or_default();
            *highest = open.max(*highest);
        }
        self
    }

    pub(super) fn of(&self, counted: &StatsName) -> u64 {
        self.0.get(counted).copied().unwrap_or_default()
    }
}

fn parse(line: &str) -> Option<(&str, u64)> {
    let (statistic, value) = line.split_once(": ")?;
    let (family, rest) = statistic.split_once('.')?;
    let (name, gauge) = rest.rsplit_once('.')?;
    let is_limited = match (family, gauge) {
        ("listener", "downstream_cx_active") | ("udp", "downstream_sess_active") => true,
        // A port's cluster has the same name as its listener, and would count each connection a second time.
        ("cluster", "upstream_cx_active") => matches!(name.split('/').nth(1), Some("Backend" | "gate")),
        _ => false,
    };
    Some((name, value.trim().parse().ok().filter(|_| is_limited)?))
}
