//! One tenant in a Proxy's budget: what its resources demand, and how its shares divide between them.

use std::collections::{BTreeMap, BTreeSet};

use super::allowance::{Allowance, Counter, Part, Urgency};
use super::endpoints::Tally;
use super::layer::Layer;
use super::usage::Usage;
use crate::StatsName;
use crate::demand::{Demand, Limited, Traffic};
use crate::render::UDP_SESSIONS;
use crate::resource::Name;
use crate::stats::gate_name;

/// What a new port or destination may hold before the hub has counted what its tenant's others hold.
const AT_ONCE: u64 = 16;

/// What one tenant gets of each kind of traffic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Shares {
    /// The tenant's client connections. None on its own Proxy, where only Envoy's one limit on all clients applies.
    pub clients: Option<ClientShares>,
    pub sessions: u64,
    pub backends: u64,
}

/// What one tenant gets of a shared Proxy's client connections.
#[derive(Clone, Copy, Debug)]
pub(super) struct ClientShares {
    /// The share for the TCP ports that can use the gate. Envoy counts a connection through the gate twice.
    pub gated: u64,
    /// The share for all other ports.
    pub direct: u64,
}

#[derive(Debug, Default)]
pub(super) struct Account {
    /// The addresses that the tenant's listeners bind.
    pub addresses: u64,
    pub endpoints: Tally,
    /// What carries traffic, with the number of groups that hold it.
    limited: BTreeMap<Name, (Limited, usize)>,
    gateable: usize,
    gated: Allowance,
    direct: Allowance,
    sessions: Allowance,
    backends: Allowance,
}

impl Account {
    /// Adds what the resource `name` demands, or takes it away again.
    pub fn count(&mut self, name: &Name, demand: &Demand, present: bool) {
        let addresses = u64::from(demand.addresses);
        self.addresses = if present { self.addresses + addresses } else { self.addresses - addresses };
        self.endpoints.count(demand.endpoints, present);
        let Some(limited) = &demand.limited else { return };
        let gateable = usize::from(limited.traffic == Traffic::Gateable);
        let (known, holders) = self.limited.entry(name.clone()).or_insert_with(|| (limited.clone(), 0));
        if present {
            (*known, *holders, self.gateable) = (limited.clone(), *holders + 1, self.gateable + gateable);
        } else {
            (*holders, self.gateable) = (*holders - 1, self.gateable - gateable);
            if *holders == 0 {
                self.limited.remove(name);
            }
        }
    }

    /// Whether the tenant demands nothing, and is charged for nothing.
    pub fn is_empty(&self) -> bool {
        let is_idle = self.addresses == 0 && self.endpoints == Tally::default() && self.limited.is_empty();
        is_idle && self.allowances().into_iter().all(Allowance::is_empty)
    }

    pub fn uses_gate(&self) -> bool {
        // The gate costs time and memory for each connection, and a single port can be limited without it.
        self.gateable > 1
    }

    pub fn has_udp(&self) -> bool {
        self.carrying(is_udp).next().is_some()
    }

    pub fn destinations(&self) -> impl Iterator<Item = &Name> {
        self.carrying(is_destination).map(|(name, _)| name)
    }

    /// Puts the limits of the tenant's ports and destinations into `layer`. Returns how far it is over its share of
    /// Envoy's count of clients.
    pub fn limit(&mut self, tenant: &str, shares: Shares, workers: u32, layer: &mut Layer) -> u64 {
        let excess = shares.clients.map_or(0, |ClientShares { gated, direct }| {
            self.limit_gated(tenant, gated, layer);
            self.limit_direct(tenant, direct, layer);
            2 * self.gated.taken().saturating_sub(ceiling(gated, &[]))
                + self.direct.taken().saturating_sub(ceiling(direct, &[]))
        });
        self.limit_sessions(shares.sessions, layer);
        self.limit_backends(shares.backends, workers, layer);
        excess
    }

    fn limit_gated(&mut self, tenant: &str, share: u64, layer: &mut Layer) {
        let sole = self.carrying(|traffic| traffic == Traffic::Gateable).next();
        let part = match sole {
            _ if self.uses_gate() => {
                let counter = Counter { counted: StatsName::gate(tenant), weight: 1, cluster: None };
                Some(Part { name: gate_name(tenant).into(), counter, size: share.max(1), at_once: AT_ONCE })
            }
            sole => sole.map(|(name, limited)| part(name, limited, share.max(1))),
        };
        self.gated.grant(part.as_slice(), ceiling(share, part.as_slice()));
        for (name, limit) in limits(&self.gated, part.as_slice()) {
            layer.limit_cluster(name, limit);
            if !self.uses_gate() {
                layer.limit_listener(name, limit);
            }
        }
    }

    fn limit_direct(&mut self, tenant: &str, share: u64, layer: &mut Layer) {
        let is_direct = |traffic: Traffic| {
            matches!(traffic, Traffic::Tcp { .. } | Traffic::Servers | Traffic::Destination { isolated: true, .. })
        };
        let (parts, usual) = divide(share, self.carrying(is_direct).collect());
        self.direct.grant(&parts, ceiling(share, &parts));
        for (name, limit) in limits(&self.direct, &parts) {
            match self.limited[name].0.traffic {
                Traffic::Servers => layer.limit_listener(name, limit),
                Traffic::Tcp { .. } => {
                    // The listener's count survives an edit of the cluster, but only a cluster shows what remains.
                    layer.limit_listener(name, limit);
                    layer.limit_cluster(name, limit);
                }
                Traffic::Destination { .. } | Traffic::Gateable | Traffic::Udp | Traffic::UdpStreams => {}
            }
        }
        if self.carrying(|traffic| traffic == Traffic::Servers).any(|(_, limited)| limited.stated == 0) {
            layer.show(format!("{tenant}/budget"), usual);
        }
    }

    fn limit_sessions(&mut self, share: u64, layer: &mut Layer) {
        let (mut parts, _) = divide(share, self.carrying(is_udp).collect());
        for part in parts.iter_mut().filter(|part| self.limited[&part.name].0.stated == 0) {
            part.size = part.size.min(UDP_SESSIONS.into());
        }
        self.sessions.grant(&parts, ceiling(share, &parts));
        for (name, limit) in limits(&self.sessions, &parts) {
            match self.limited[name].0.traffic {
                Traffic::UdpStreams => layer.limit_requests(name, limit),
                _ => layer.limit_cluster(name, limit),
            }
        }
    }

    /// Envoy lets each pool have one connection whatever the limit, so a destination's part has those on top.
    fn limit_backends(&mut self, share: u64, workers: u32, layer: &mut Layer) {
        let pools = |name: &Name| match self.limited[name].0.traffic {
            Traffic::Destination { endpoints, .. } => u64::from(endpoints) * u64::from(workers),
            _ => 0,
        };
        let (mut parts, _) = divide(share, self.carrying(is_destination).collect());
        let mut ceiling = ceiling(share, &parts);
        for part in &mut parts {
            let pools = pools(&part.name);
            // After an edit, the old cluster's pools are open beside the new one's.
            (part.size, part.at_once, ceiling) = (part.size + pools, part.at_once + pools, ceiling + 2 * pools);
        }
        self.backends.grant(&parts, ceiling);
        for (name, limit) in limits(&self.backends, &parts) {
            let connections = limit.saturating_sub(pools(name));
            layer.limit_cluster(name, connections.min(self.direct.limit(name).unwrap_or(u64::MAX)));
            // A client that signs in gets a pool of its own.
            layer.limit_pools(name, limit);
        }
        // Routes use the old cluster until the new one is warm.
        self.backends.retired().for_each(|(name, limit)| layer.limit_cluster(name, limit));
    }

    pub fn urgency(&self) -> Option<Urgency> {
        self.allowances().into_iter().filter(|allowance| !allowance.is_empty()).filter_map(Allowance::urgency).max()
    }

    pub fn begin_count(&mut self) {
        self.allowances_mut().into_iter().for_each(Allowance::begin_count);
    }

    pub fn end_count(&mut self, tenant: &str, usage: &Usage) {
        // A port's listener also counts the connections that went through the gate, which has been charged for those.
        let gated = self.carrying(|traffic| traffic == Traffic::Gateable).filter(|_| self.uses_gate());
        let gated: BTreeSet<StatsName> = gated.map(|(_, limited)| limited.counted.clone()).collect();
        let at_gated_ports: u64 = gated.iter().map(|counted| usage.of(counted)).sum();
        let beside_gate = at_gated_ports.saturating_sub(usage.of(&StatsName::gate(tenant)));
        let open =
            |counted: &StatsName| usage.of(counted).min(if gated.contains(counted) { beside_gate } else { u64::MAX });
        self.allowances_mut().into_iter().for_each(|allowance| allowance.end_count(open));
    }

    fn carrying(&self, kind: impl Fn(Traffic) -> bool) -> impl Iterator<Item = (&Name, &Limited)> {
        let all = self.limited.iter().map(|(name, (limited, _))| (name, limited));
        all.filter(move |(_, limited)| kind(limited.traffic))
    }

    fn allowances(&self) -> [&Allowance; 4] {
        [&self.gated, &self.direct, &self.sessions, &self.backends]
    }

    fn allowances_mut(&mut self) -> [&mut Allowance; 4] {
        [&mut self.gated, &mut self.direct, &mut self.sessions, &mut self.backends]
    }
}

fn is_udp(traffic: Traffic) -> bool {
    matches!(traffic, Traffic::Udp | Traffic::UdpStreams)
}

fn is_destination(traffic: Traffic) -> bool {
    matches!(traffic, Traffic::Destination { .. })
}

/// The most that a tenant may be charged for: an eighth more than its share, so that a new part has room at once. No
/// part is zero, so very many `parts` come to more than the share.
fn ceiling(share: u64, parts: &[Part]) -> u64 {
    let whole = share.max(parts.iter().map(|part| part.counter.weight * part.size).sum());
    whole + whole / 8
}

fn limits<'a>(allowance: &'a Allowance, parts: &'a [Part]) -> impl Iterator<Item = (&'a Name, u64)> {
    parts.iter().filter_map(|part| Some((&part.name, allowance.limit(&part.name)?)))
}

/// A TCP connection takes two descriptors, where a connection to an HTTP port takes one. With several
/// hops, its places in the count of clients weigh more.
fn weight(limited: &Limited) -> u64 {
    if let Traffic::Tcp { hops } = limited.traffic { u64::from(1 + hops).max(2) } else { 1 }
}

/// The part for `limited` that takes `amount` of a share.
fn part(name: &Name, limited: &Limited, amount: u64) -> Part {
    let cluster = if let Traffic::Destination { cluster, .. } = limited.traffic { Some(cluster) } else { None };
    let counter = Counter { counted: limited.counted.clone(), weight: weight(limited), cluster };
    Part { name: name.clone(), size: (amount / counter.weight).max(1), counter, at_once: AT_ONCE }
}

/// The part of `share` for each of `limited`, and the amount for one without a stated limit. Stated limits are served
/// first, and are cut in proportion if they would leave the others less than a quarter. No part is zero.
fn divide(share: u64, limited: Vec<(&Name, &Limited)>) -> (Vec<Part>, u64) {
    let equal = share / limited.len().max(1) as u64;
    let stated = |limited: &Limited| match (limited.traffic, u64::from(limited.stated)) {
        // This limit is on requests, and must be reached first: a request over it gets 503, but waits for a connection.
        (Traffic::Destination { .. }, requests) if 2 * requests <= equal => 0,
        (Traffic::Destination { .. }, requests) => (2 * requests).min(share),
        (_, connections) => (weight(limited) * connections).min(share),
    };
    let asked: u64 = limited.iter().map(|(_, limited)| stated(limited)).sum();
    let others = limited.iter().filter(|(_, limited)| stated(limited) == 0).count() as u64;
    let granted = asked.min(if others == 0 { share } else { share - share / 4 });
    let usual = ((share - granted) / others.max(1)).max(1);
    let amount =
        |limited: &Limited| if stated(limited) == 0 { usual } else { stated(limited) * granted / asked.max(1) };
    (limited.into_iter().map(|(name, limited)| part(name, limited, amount(limited))).collect(), usual)
}
