//! Divides what an Envoy has between the tenants, ports and destinations of its Proxy.
//!
//! Envoy crashes when it cannot open a socket, so every socket must fall under some limit, and the limits must add up
//! to less than it has. It has one counter for all client connections, so the tenants' shares of those may overlap. It
//! counts UDP sessions and connections to backends only for each cluster, so those are divided outright.
//!
//! A [`Budget`] is a function of a Proxy's resources and its [`Capacity`], so all replicas of the hub agree on it.

mod capacity;
mod demand;
mod layer;
mod process;

use std::collections::{BTreeMap, HashMap};

pub use self::capacity::{Capacity, Totals};
pub(crate) use self::demand::{Demand, Traffic};
use self::layer::Layer;
pub(crate) use self::layer::{CLIENTS_KEY, HEAP_KEY};
pub use self::process::ProcessLimits;
pub(crate) use self::process::SCRIPT;
use crate::Resource;
use crate::bootstrap::ADMIN_CLUSTER;
use crate::render::{UDP_SESSIONS, gate_name};
use crate::resource::Name;

/// The group in which a fleet holds what [`Budget::render`] gives.
pub const BUDGET_GROUP: &str = "budget layer";

/// Each UDP session takes one of the machine's ephemeral ports, whichever tenant it serves.
const EPHEMERAL_PORTS: u64 = 28_000;

/// What the resources of one Proxy demand.
#[derive(Debug, Default)]
pub struct Budget {
    groups: HashMap<Box<str>, Box<[(Name, Demand)]>>,
    tenants: BTreeMap<Box<str>, Account>,
    addresses: u64,
    checks: u64,
    /// What the limits were last made from. None once a demand has changed that they depend on.
    rendered: Option<(Capacity, Totals, bool)>,
}

/// What one tenant's resources demand.
#[derive(Debug, Default)]
struct Account {
    checks: u64,
    poolable: usize,
    /// What carries traffic, with the number of groups that hold it.
    carriers: BTreeMap<Name, (Demand, usize)>,
}

impl Budget {
    /// Takes note of a group's resources, as they are given to the fleet.
    pub fn note(&mut self, group: &str, resources: &[Resource]) {
        let demanding = resources.iter().filter(|resource| resource.demand() != Demand::default());
        let new: Box<[_]> = demanding.map(|resource| (resource.name().clone(), resource.demand())).collect();
        if self.groups.get(group).map_or(&[][..], |old| old) == &*new {
            return;
        }
        for (name, demand) in self.groups.remove(group).unwrap_or_default() {
            self.count(&name, demand, false);
        }
        new.iter().for_each(|(name, demand)| self.count(name, *demand, true));
        self.groups.extend((!new.is_empty()).then(|| (group.into(), new)));
    }

    /// Whether, on a shared Proxy, a tenant's TCP ports are to go through its gate and have one limit together.
    pub fn pools(&self, tenant: &str) -> bool {
        self.tenants.get(tenant).is_some_and(Account::pools)
    }

    /// How many endpoints are checked: those of all tenants, and those of `tenant`.
    pub fn checks(&self, tenant: &str) -> (u64, u64) {
        (self.checks, self.tenants.get(tenant).map_or(0, |account| account.checks))
    }

    /// The descriptors that listeners and health checks take in an Envoy with this many workers.
    pub fn fixed(&self, workers: u32) -> u64 {
        self.addresses * u64::from(workers) + self.checks
    }

    /// The resources that put the limits in force, unless they are the same as at the last call.
    pub fn render(&mut self, capacity: Capacity, shared: bool) -> Option<Vec<Resource>> {
        let totals = capacity.totals(self.fixed(capacity.workers));
        if self.rendered.replace((capacity, totals, shared)) == self.rendered {
            return None;
        }
        let mut layer = Layer::default();
        layer.set(CLIENTS_KEY.into(), totals.clients);
        layer.set(HEAP_KEY.into(), capacity.heap_bytes());
        layer.limit_cluster(ADMIN_CLUSTER, totals.clients);

        // On a shared Proxy, half is kept for a tenant that is yet to come.
        let users = |kind: fn(Traffic) -> bool| {
            let having = self.tenants.values().filter(|account| account.carrying(kind).next().is_some());
            having.count().max(if shared { 2 } else { 1 }) as u64
        };
        let is_udp = |traffic: Traffic| traffic == Traffic::Udp;
        let is_destination = |traffic: Traffic| matches!(traffic, Traffic::Destination(_));
        let sessions = totals.sessions.min(if shared { EPHEMERAL_PORTS } else { u64::MAX }) / users(is_udp);
        let backends = totals.backends / users(is_destination);
        for (tenant, account) in &self.tenants {
            for (name, demand, part) in divide(sessions, account.carrying(is_udp).collect()).0 {
                layer.limit_cluster(name, if demand.stated == 0 { part.min(UDP_SESSIONS.into()) } else { part });
            }
            let clients = shared.then(|| account.limit_clients(tenant, totals.clients / 4, &mut layer));
            for (name, demand, part) in divide(backends, account.carrying(is_destination).collect()).0 {
                let Some(Traffic::Destination(endpoints)) = demand.traffic else { continue };
                let part = clients.as_ref().and_then(|parts| parts.get(name)).map_or(part, |most| part.min(*most));
                layer.limit_cluster(name, part);
                // Envoy lets each pool have a connection whatever the limit, and a client that signs in gets a pool.
                layer.limit_pools(name, part + u64::from(endpoints) * u64::from(capacity.workers));
            }
        }
        Some(layer.finish())
    }

    fn count(&mut self, name: &Name, demand: Demand, present: bool) {
        let step = |sum: u64, by: u32| if present { sum + u64::from(by) } else { sum - u64::from(by) };
        let tenant = name.split('/').next().unwrap_or_default();
        let account = self.tenants.entry(tenant.into()).or_default();
        self.addresses = step(self.addresses, demand.addresses);
        self.checks = step(self.checks, demand.checks);
        account.checks = step(account.checks, demand.checks);
        if let Some(traffic) = demand.traffic {
            let pooled = account.pools();
            account.carry(name, demand, present);
            if !(traffic == Traffic::Poolable && pooled && account.pools()) {
                self.rendered = None;
            }
        }
        if account.checks == 0 && account.carriers.is_empty() {
            self.tenants.remove(tenant);
        }
    }
}

impl Account {
    fn pools(&self) -> bool {
        // The gate costs time and memory for each connection, and a single port can be limited without it.
        self.poolable > 1
    }

    fn carry(&mut self, name: &Name, demand: Demand, present: bool) {
        let poolable = usize::from(demand.traffic == Some(Traffic::Poolable));
        let (known, holders) = self.carriers.entry(name.clone()).or_default();
        if present {
            (*known, *holders, self.poolable) = (demand, *holders + 1, self.poolable + poolable);
        } else {
            (*holders, self.poolable) = (*holders - 1, self.poolable - poolable);
            if *holders == 0 {
                self.carriers.remove(name);
            }
        }
    }

    fn carrying(&self, kind: impl Fn(Traffic) -> bool) -> impl Iterator<Item = (&Name, Demand)> {
        let all = self.carriers.iter().map(|(name, (demand, _))| (name, *demand));
        all.filter(move |(_, demand)| demand.traffic.is_some_and(&kind))
    }

    /// Gives `share` to the ports that can use the gate, and as much to the others. Envoy counts a connection through
    /// the gate twice, so the tenant can take three times `share` of all clients.
    ///
    /// Returns the parts of the destinations whose connections count as clients too.
    fn limit_clients(&self, tenant: &str, share: u64, layer: &mut Layer) -> BTreeMap<&Name, u64> {
        if self.pools() {
            layer.limit_cluster(&gate_name(tenant), share.max(1));
        } else if let Some((name, _)) = self.carrying(|traffic| traffic == Traffic::Poolable).next() {
            layer.limit_listener(name, share.max(1));
            layer.limit_cluster(name, share.max(1));
        }
        let is_direct = |(_, demand): &(&Name, Demand)| match demand.traffic {
            Some(Traffic::Tcp | Traffic::Servers) => true,
            Some(Traffic::Destination(_)) => demand.via_export,
            Some(Traffic::Poolable | Traffic::Udp) | None => false,
        };
        let (parts, usual) = divide(share, self.carrying(|_| true).filter(is_direct).collect());
        if parts.iter().any(|(_, demand, _)| demand.traffic == Some(Traffic::Servers) && demand.stated == 0) {
            layer.show(format!("{tenant}/budget"), usual);
        }
        let mut destinations = BTreeMap::new();
        for (name, demand, part) in parts {
            match demand.traffic {
                Some(Traffic::Destination(_)) => _ = destinations.insert(name, part),
                Some(Traffic::Servers) => layer.limit_listener(name, part),
                _ => {
                    let part = if demand.via_export { part.div_ceil(2) } else { part };
                    // The listener's count survives an edit of the cluster, but only a cluster shows what remains.
                    layer.limit_listener(name, part);
                    layer.limit_cluster(name, part);
                }
            }
        }
        destinations
    }
}

/// The part of `share` for each of `carriers`, and the part of one without a stated limit. Stated limits are served
/// first, and are cut in proportion if they would leave the others less than a quarter. No part is zero.
fn divide(share: u64, carriers: Vec<(&Name, Demand)>) -> (Vec<(&Name, Demand, u64)>, u64) {
    let equal = share / carriers.len().max(1) as u64;
    let stated = |demand: &Demand| match (demand.traffic, u64::from(demand.stated)) {
        // This limit is on requests, and must be reached first: a request over it gets 503, but waits for a connection.
        (Some(Traffic::Destination(_)), requests) if 2 * requests <= equal => 0,
        (Some(Traffic::Destination(_)), requests) => (2 * requests).min(share),
        (_, connections) => connections.min(share),
    };
    let asked: u64 = carriers.iter().map(|(_, demand)| stated(demand)).sum();
    let others = carriers.iter().filter(|(_, demand)| stated(demand) == 0).count() as u64;
    let granted = asked.min(if others == 0 { share } else { share - share / 4 });
    let usual = ((share - granted) / others.max(1)).max(1);
    let part =
        |demand: &Demand| if stated(demand) == 0 { usual } else { (stated(demand) * granted / asked.max(1)).max(1) };
    (carriers.into_iter().map(|(name, demand)| (name, demand, part(&demand))).collect(), usual)
}
