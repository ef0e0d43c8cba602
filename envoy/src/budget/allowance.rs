//! Keeps a tenant within its share while its limits change.
//!
//! A connection outlasts its limit: it stays open when the limit is lowered, and when its port or cluster is replaced.
//! A tenant that filled one port, had its share divided anew and filled the next could therefore hold any number. So
//! what a limit has allowed stays charged to the tenant until the hub has counted what is really open, and a limit
//! rises only as far as those charges leave room.

use std::collections::BTreeMap;

use fairlead_proto::Digest;

use crate::StatsName;
use crate::resource::Name;

/// What a port or destination should get of its tenant's share.
#[derive(Clone, Debug)]
pub(super) struct Part {
    pub name: Name,
    pub counter: Counter,
    pub size: u64,
    /// What the part gets without waiting for a count, unless the last count has left the tenant no room.
    pub at_once: u64,
}

/// What counts a part's connections. When this changes, the open connections are no longer under the part's limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Counter {
    pub counted: StatsName,
    /// How much of the share each connection takes.
    pub weight: u64,
    /// The version of the cluster, for a destination.
    pub cluster: Option<Digest>,
}

/// One tenant's limits on one kind of traffic.
#[derive(Debug, Default)]
pub(super) struct Allowance {
    grants: BTreeMap<Name, Grant>,
    /// The grants that have been removed or replaced since the last count, the oldest first.
    retired: Vec<(Name, Grant)>,
    /// How many of the `retired` grants were retired before the present count began.
    retired_before_count: usize,
    /// What grants that were retired earlier still held at the last count: the weight, and the connections.
    left_open: BTreeMap<StatsName, (u64, u64)>,
    /// Whether a part has shrunk or gone since the last count began.
    has_shrunk: bool,
    is_tight: bool,
}

#[derive(Debug)]
struct Grant {
    counter: Counter,
    size: u64,
    limit: u64,
    /// The grant's highest limit since the last count began.
    peak: u64,
    /// The most connections that the grant can have now.
    charge: u64,
    /// The connections that the grant had at the last count.
    open: u64,
}

impl Allowance {
    /// Moves each limit as near to its part as `ceiling` allows.
    pub fn grant(&mut self, parts: &[Part], ceiling: u64) {
        self.replace(parts);
        let grants = || parts.iter().map(|part| &self.grants[&part.name]);
        let room = |amount: fn(&Grant) -> u64| {
            let retired: u64 = self.retired.iter().map(|(_, grant)| grant.counter.weight * amount(grant)).sum();
            ceiling.saturating_sub(retired + self.left_open())
        };
        let by_count = raise(parts, grants().map(|grant| grant.open).collect(), room(|grant| grant.open));
        let by_charge = raise(parts, grants().map(|grant| grant.charge).collect(), room(|grant| grant.charge));
        for ((part, by_count), by_charge) in parts.iter().zip(by_count).zip(by_charge) {
            let Some(grant) = self.grants.get_mut(&part.name) else { continue };
            grant.limit = part.size.min(by_count).min(by_charge.max(part.at_once));
            (grant.peak, grant.charge) = (grant.peak.max(grant.limit), grant.charge.max(grant.limit));
        }
        let is_held_back = self.grants.values().any(|grant| grant.limit < grant.size);
        self.is_tight = is_held_back || self.sum(|grant| grant.charge) > ceiling || self.grants.is_empty();
    }

    /// Makes the grants those of `parts`, and retires the others.
    fn replace(&mut self, parts: &[Part]) {
        let (mut old, retired) = (std::mem::take(&mut self.grants), self.retired.len());
        for Part { name, counter, size, .. } in parts {
            let kept = match old.remove(name) {
                Some(grant) if grant.counter == *counter => Some(grant),
                replaced => {
                    self.retired.extend(replaced.map(|grant| (name.clone(), grant)));
                    None
                }
            };
            let new = || Grant { counter: counter.clone(), size: 0, limit: 0, peak: 0, charge: 0, open: 0 };
            let grant = kept.unwrap_or_else(new);
            self.has_shrunk |= *size < grant.size;
            self.grants.insert(name.clone(), Grant { size: *size, ..grant });
        }
        self.retired.extend(old);
        self.has_shrunk |= self.retired.len() > retired;
    }

    /// The limit of a part that was given to the last [`grant`](Self::grant).
    pub fn limit(&self, name: &Name) -> Option<u64> {
        self.grants.get(name).map(|grant| grant.limit)
    }

    /// The last limits of the parts that have gone, and that Envoy may not have heard of yet.
    pub fn retired(&self) -> impl Iterator<Item = (&Name, u64)> {
        let gone = self.retired.iter().filter(|(name, _)| !self.grants.contains_key(name));
        gone.map(|(name, grant)| (name, grant.limit))
    }

    /// The most that the tenant is known to take: its limits, or where that is more, what it had open at the last count.
    pub fn taken(&self) -> u64 {
        let live = self.grants.values().map(|grant| grant.counter.weight * grant.limit.max(grant.open));
        let retired = self.retired.iter().map(|(_, grant)| grant.counter.weight * grant.open);
        live.chain(retired).sum::<u64>() + self.left_open()
    }

    /// How soon a count would help.
    pub fn urgency(&self) -> Option<Urgency> {
        match (self.has_shrunk, self.is_tight) {
            (true, true) => Some(Urgency::Now),
            (false, false) => None,
            _ => Some(Urgency::Later),
        }
    }

    pub fn begin_count(&mut self) {
        self.grants.values_mut().for_each(|grant| grant.peak = grant.limit);
        (self.retired_before_count, self.has_shrunk) = (self.retired.len(), false);
    }

    /// Lowers the charges to what is `open`, as counted after Envoy had the limits that
    /// [`begin_count`](Self::begin_count) found.
    ///
    /// A replaced cluster has the same statistics as its successor. Their connections count as the old cluster's until
    /// they fit in the new one's limit, since a busy destination would otherwise be charged twice for ever. So a tenant
    /// can hide as many connections in old clusters as its limits allow, but no more.
    pub fn end_count(&mut self, open: impl Fn(&StatsName) -> u64) {
        for (_, Grant { counter, charge, .. }) in self.retired.drain(..std::mem::take(&mut self.retired_before_count)) {
            let (weight, connections) = self.left_open.entry(counter.counted).or_default();
            (*weight, *connections) = (counter.weight.max(*weight), *connections + charge);
        }
        for Grant { counter, limit, .. } in self.grants.values() {
            if counter.cluster.is_some() && open(&counter.counted) <= *limit {
                self.left_open.remove(&counter.counted);
            }
        }
        self.left_open.retain(|counted, (_, connections)| {
            *connections = open(counted).min(*connections);
            *connections > 0
        });
        for grant in self.grants.values_mut().chain(self.retired.iter_mut().map(|(_, grant)| grant)) {
            let (open, left) = (open(&grant.counter.counted), self.left_open.get(&grant.counter.counted));
            grant.open = (open - left.map_or(0, |(_, connections)| *connections)).min(grant.charge);
            grant.charge = open.min(grant.charge).max(grant.peak);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.grants.is_empty() && self.retired.is_empty() && self.left_open.is_empty()
    }

    fn left_open(&self) -> u64 {
        self.left_open.values().map(|(weight, connections)| weight * connections).sum()
    }

    fn sum(&self, amount: fn(&Grant) -> u64) -> u64 {
        let all = self.grants.values().chain(self.retired.iter().map(|(_, grant)| grant));
        all.map(|grant| grant.counter.weight * amount(grant)).sum::<u64>() + self.left_open()
    }
}

/// How soon the hub should count a Proxy's open connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// No limit waits for the count, or only for connections to end.
    Later,
    /// A limit is lower than it should be, and may only be waiting for the count.
    Now,
}

/// Raises `amounts` in proportion while their weighted sum fits in `room`: first to what each of `parts` should get at
/// once, and then to its size.
fn raise(parts: &[Part], mut amounts: Vec<u64>, room: u64) -> Vec<u64> {
    let goals: [fn(&Part) -> u64; 2] = [|part| part.at_once.min(part.size), |part| part.size];
    for goal in goals {
        let (mut used, mut missing) = (0, 0);
        for (part, amount) in parts.iter().zip(&amounts) {
            used += part.counter.weight * amount;
            missing += part.counter.weight * goal(part).saturating_sub(*amount);
        }
        let given = room.saturating_sub(used).min(missing);
        for (part, amount) in parts.iter().zip(&mut amounts) {
            *amount += goal(part).saturating_sub(*amount) * given / missing.max(1);
        }
    }
    amounts
}
