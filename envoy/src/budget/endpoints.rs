//! Keeps the descriptors that go with endpoints within a budget: those of health checks, and the first connection of
//! each HTTP pool. No limit of Envoy's covers either, so the hub gives it fewer endpoints.

use crate::demand::EndpointDemand;

/// No backend is cut to fewer nodes than this, so that a retry has another node to go to.
pub const FEWEST_NODES: u32 = 2;

/// The limits on a backend's nodes double from [`FEWEST_NODES`], and the last is more than a tenant can have.
const STEPS: usize = 13;
const _: () = assert!((FEWEST_NODES as usize) << (STEPS - 1) >= fairlead_proto::limits::NODES);

/// How a tenant's backends are cut back, so that their endpoints fit in an Envoy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EndpointLimits {
    /// The most nodes that one backend uses. None: as many as it would otherwise.
    pub nodes: Option<u32>,
    /// Whether the tenant's health checks are left out, because they do not fit even with the fewest nodes.
    pub unchecked: bool,
}

impl EndpointLimits {
    /// The limits that satisfy both `self` and `other`.
    pub fn and(self, other: Self) -> Self {
        Self { nodes: self.nodes.into_iter().chain(other.nodes).min(), unchecked: self.unchecked || other.unchecked }
    }
}

/// The descriptors that some endpoints take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Cost {
    pub checks: u64,
    pub pools: u64,
}

impl Cost {
    pub fn total(self) -> u64 {
        self.checks + self.pools
    }
}

/// How many endpoints a tenant has under each limit on a backend's nodes.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Tally {
    checked: [u64; STEPS],
    has_pools: [u64; STEPS],
    /// The number of backends of the tenant's destinations.
    pub backends: u64,
}

impl Tally {
    /// Adds a cluster's endpoints, or takes them away again.
    pub fn count(&mut self, endpoints: EndpointDemand, present: bool) {
        let change = |sum: &mut u64, by: u64| *sum = if present { *sum + by } else { *sum - by };
        let backends = u64::from(endpoints.backends);
        for step in 0..STEPS {
            let number = backends * u64::from(endpoints.per_backend.min(FEWEST_NODES << step));
            change(&mut self.checked[step], number * u64::from(endpoints.checked));
            change(&mut self.has_pools[step], number * u64::from(endpoints.has_pools));
        }
        change(&mut self.backends, backends * u64::from(endpoints.has_pools));
    }

    /// What the endpoints take with the fewest nodes.
    pub fn least(&self, workers: u32) -> Cost {
        self.at(0, workers)
    }

    /// What the endpoints take under `limits`.
    pub fn under(&self, limits: EndpointLimits, workers: u32) -> Cost {
        let step = limits.nodes.map_or(STEPS - 1, |nodes| (nodes / FEWEST_NODES).ilog2() as usize);
        let cost = self.at(step, workers);
        Cost { checks: if limits.unchecked { 0 } else { cost.checks }, ..cost }
    }

    /// The highest limit on nodes whose cost `fits`, or else the lowest. None if the endpoints need no limit.
    pub fn most_nodes(&self, workers: u32, fits: impl Fn(Cost) -> bool) -> Option<u32> {
        let step = (0..STEPS).rev().find(|step| fits(self.at(*step, workers))).unwrap_or(0);
        (self.at(step, workers) != self.at(STEPS - 1, workers)).then_some(FEWEST_NODES << step)
    }

    fn at(&self, step: usize, workers: u32) -> Cost {
        Cost { checks: self.checked[step], pools: self.has_pools[step] * u64::from(workers) }
    }
}

/// The most that one of `wishes` can have of `room`, if the smaller ones get all that they ask for.
pub(super) fn fair_level(mut wishes: Vec<u64>, mut room: u64) -> u64 {
    wishes.sort_unstable();
    for (place, wish) in wishes.iter().enumerate() {
        let equal = room / (wishes.len() - place) as u64;
        if *wish > equal {
            return equal;
        }
        room -= wish;
    }
    u64::MAX
}
