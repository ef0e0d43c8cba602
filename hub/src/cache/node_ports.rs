//! The management cluster's NodePorts, and how many of them each tenant's front Services take.

use std::collections::BTreeMap;

use fairlead_runtime::Key;

use super::services::ServiceRecord;
use crate::allocate::share::CountByNamespace;

/// The size of Kubernetes' default range, 30000 to 32767.
const DEFAULT_RANGE: usize = 2_768;
/// How many ports that were chosen at random show the range well enough.
const SAMPLE: usize = 16;

/// The NodePorts in use.
#[derive(Debug, Default)]
pub struct NodePorts {
    /// How many Services have each port. Two can seem to, while a listing is under way.
    in_use: BTreeMap<u16, usize>,
    /// How many ports the front Services of each namespace have.
    pub fronts: CountByNamespace,
    /// How many ports other Services have.
    others: usize,
}

impl NodePorts {
    /// Counts the ports of a Service, or no longer does.
    pub fn count(&mut self, key: &Key, service: &ServiceRecord, present: bool) {
        for port in &service.node_ports {
            let before = self.in_use.remove(port).unwrap_or_default();
            let after = if present { before + 1 } else { before.saturating_sub(1) };
            self.in_use.extend((after > 0).then_some((*port, after)));
        }
        match (service.front.is_some(), present) {
            (true, _) => self.fronts.count(&key.namespace, service.node_ports.len(), present),
            (false, true) => self.others += service.node_ports.len(),
            (false, false) => self.others -= service.node_ports.len(),
        }
    }

    /// How many ports there are for front Services. No API states the range, but the API server picks from all of it at
    /// random, so the lowest and the highest port in use soon mark its ends.
    pub fn supply(&self) -> usize {
        let ends = self.in_use.keys().next().zip(self.in_use.keys().next_back());
        let span = ends.map_or(0, |(lowest, highest)| usize::from(highest - lowest) + 1);
        let range = if self.fronts.total() < SAMPLE { span.max(DEFAULT_RANGE) } else { span };
        range.saturating_sub(self.others)
    }
}
